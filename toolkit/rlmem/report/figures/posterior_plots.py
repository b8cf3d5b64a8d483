"""Plots of a hierarchical fit, or of `winning_models`. Whatever did not converge says so in its name."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.result import Result
from rlmem.report.panel import Layer, Panel

NOT_CONVERGED = " (not converged)"
MEASURES = {"rate": "Model learning rate", "inverse_temperature": "Inverse temperature"}


def posteriors(fit: Result, parameters: str | Sequence[str] | None = None) -> list[Panel]:
    """For each parameter, the posterior of each cell's group mean or scale, shaded over its 95% HDI."""
    return _densities(fit, parameters, difference=False)


def differences(fit: Result, parameters: str | Sequence[str] | None = None) -> list[Panel]:
    """Likewise for the differences between cells, with a rule at zero."""
    return _densities(fit, parameters, difference=True)


def curves(fit: Result, measure: str = "rate") -> list[Panel]:
    """Each cell's mean learning rate or inverse temperature over a block, with a 95% HDI."""
    table = _detail(fit, "curves")
    require_choice("measure", measure, table["measure"].unique())
    table = table[table["measure"] == measure]
    lines = table[["position", "median", "hdi_low", "hdi_high"]].set_axis(["x", "y", "low", "high"], axis=1)
    lines = lines.assign(series=_series(table))
    return [Panel([Layer("band", lines), Layer("line", lines)], x_label="Trial", y_label=MEASURES[measure])]


def criteria(fit: Result) -> list[Panel]:
    """For each cell of a comparison, every model's criterion above the lowest, with twice its Monte Carlo error."""
    winners, panels = _detail(fit, "winners", "compare_learning of hierarchical fits"), []
    models, criterion = fit.table["model"].nunique(), "marginal" if "marginal" in fit.table else "dic"
    for index, cell in enumerate(winners["cell"]):
        rows = fit.table.iloc[index * models : (index + 1) * models]
        above, error = rows[f"{criterion}_difference"], 2 * rows[f"{criterion}_mcse"]
        forest = pd.DataFrame({"x": above, "low": above - error, "high": above + error, "filled": rows["converged"]})
        panels.append(
            Panel(
                [Layer("forest", forest.assign(y=range(models)))],
                title=cell if rows["converged"].all() else f"{cell} (hollow: not converged)",
                x_label=f"{'Marginal deviance' if criterion == 'marginal' else 'DIC'} above the lowest",
                y_ticks=list(rows["model"]),
                x_reference=0.0,
            )
        )
    return panels


def _densities(fit: Result, parameters: str | Sequence[str] | None, difference: bool) -> list[Panel]:
    table = _detail(fit, "densities")
    table = table[table["difference"] == difference]
    if table.empty:
        raise RlmemError("fit: there are no differences to draw. Fit the model with by, to two cells or more.")
    known, cells, panels = list(table["parameter"].unique()), list(_series(table).unique()), []
    for parameter in as_list(parameters) or known:
        require_choice("parameters", parameter, known)
        rows = table[table["parameter"] == parameter]
        lines = pd.DataFrame({"x": rows["x"], "y": rows["density"], "series": _series(rows)})
        # Widths can differ a hundredfold, and a common height keeps the wide ones in sight.
        lines["y"] /= lines.groupby("series")["y"].transform("max")
        shaded = lines[rows["inside"]].assign(low=0.0, high=lines["y"])
        # A cell without this parameter keeps its place in the order, so that every cell keeps its colour.
        earlier = cells[: cells.index(lines["series"].iloc[0])]
        lines = pd.concat([*(pd.DataFrame({"x": [np.nan], "y": np.nan, "series": name}) for name in earlier), lines])
        quantity = rows["quantity"].iloc[0]
        panels.append(
            Panel(
                [Layer("line", lines), Layer("band", shaded)],
                title=parameter,
                x_label=f"Difference in the group {quantity}" if difference else f"Group {quantity}",
                y_label="Density (peak = 1)",
                x_reference=0.0 if difference else None,
                log_x=quantity == "scale" and not difference,
            )
        )
    return panels


def _detail(fit: Result, name: str, needed: str = "a hierarchical fit, or winning_models") -> pd.DataFrame:
    if name not in fit.details:
        raise RlmemError(f"fit: this plot needs {needed}.")
    return fit.details[name]


def _series(table: pd.DataFrame) -> pd.Series:
    return table["cell"].where(table["converged"], table["cell"] + NOT_CONVERGED)
