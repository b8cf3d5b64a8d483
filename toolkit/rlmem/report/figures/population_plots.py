"""Plots of a mixed-effects learning model."""

import math
from collections.abc import Sequence

import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.result import Result
from rlmem.report.figures.posterior_plots import NOT_CONVERGED
from rlmem.report.panel import Layer, Panel

NOTE = "The median participant’s parameter with its 95% interval, the other predictors being averaged."
LEFT_OPEN = "Not determined by the data"


def effects(fit: Result, parameters: str | Sequence[str] | None = None, x: str | None = None) -> list[Panel]:
    """Each parameter over each of its predictors, or over `x` alone."""
    if "effects" not in fit.details:
        raise RlmemError('fit: this plot needs a result of fit_learning with method="mixed" and effects.')
    table = fit.details["effects"]
    for column, argument, wanted in (("parameter", "parameters", parameters), ("predictor", "x", x)):
        for name in as_list(wanted):
            require_choice(argument, name, table[column].unique())
        table = table[table[column].isin(as_list(wanted))] if wanted else table
    title = NOT_CONVERGED.strip() if fit.unconverged else ""
    return [_panel(rows, title) for _, rows in table.groupby(["parameter", "predictor"], sort=False)]


def _panel(rows: pd.DataFrame, title: str) -> Panel:
    curve = rows[["x", "estimate", "ci_low", "ci_high"]].set_axis(["x", "y", "low", "high"], axis=1)
    if curve.low.isna().any():  # part of a band would make the rest look exact
        curve, title = curve.assign(low=math.nan, high=math.nan), title or LEFT_OPEN
    layers, ticks = [Layer("band", curve), Layer("line", curve)], []
    if curve.x.isna().all():
        curve, ticks = curve.assign(x=range(len(curve))), list(rows.level)
        layers = [Layer("whiskers", curve), Layer("points", curve)]
    return Panel(layers, title, rows.predictor.iloc[0], rows.parameter.iloc[0], x_ticks=ticks, notes=[NOTE])
