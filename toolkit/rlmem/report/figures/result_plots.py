"""Plots of a finished analysis. Each returns panels, with column and term names as labels."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.result import Result
from rlmem.core.wording import format_number, label, p_text
from rlmem.report.figures.data_plots import GRID_POINTS
from rlmem.report.panel import Layer, Panel

Value = bool | int | float | str


def coefficients(fit: Result) -> list[Panel]:
    """Each term's estimate and 95% interval, without intercept and thresholds; odds ratios for a logit model."""
    if not {"term", "estimate", "ci_low", "ci_high"} <= set(fit.table):
        raise RlmemError("fit: this plot needs an analysis that estimates terms, such as a mixed model.")
    table = fit.table[~fit.table.term.str.contains(r"^\(Intercept\)$|\|")]
    table = table if len(table) else fit.table
    # Odds ratios past e^20 fit on no axis; the log odds do.
    ratios = fit.scale.log_odds_ratios and not (table[["ci_low", "ci_high"]].abs() > 20).any(axis=None)
    shown = table[["estimate", "ci_low", "ci_high"]].set_axis(["x", "low", "high"], axis=1)
    forest = (np.exp(shown) if ratios else shown).assign(y=range(len(table)), filled=table.ci_low * table.ci_high > 0)
    x_label = f"{'Odds ratio' if ratios else 'Estimate'} (95% CI)"
    layers = [Layer("forest", forest)]
    return [Panel(layers, x_label=x_label, y_ticks=list(table.term), x_reference=float(ratios), log_x=ratios)]


def predictions(
    fit: Result, x: str, lines: Mapping[str, Sequence[Value]] | None = None, at: Mapping[str, Value] | None = None
) -> list[Panel]:
    """What the model predicts for a typical participant over the range of `x`, with 95% confidence bands.

    `lines` gives one column and the values to draw a line for; an ordinal model draws one for each response instead.
    `at` fixes other predictors. The rest are held at their mean or, if they are not numbers, their commonest value.
    """
    model: Any = fit
    if not hasattr(model, "predict"):
        raise RlmemError("fit: this plot needs a mixed model or a regression.")
    rows = model.design.data
    lines, at = dict(lines or {}), dict(at or {})
    ordinal = bool(getattr(model, "predicted_levels", ()))
    check_grid(x, lines, at, rows.columns, ordinal)
    continuous = _is_continuous(rows[x], model)
    levels = (
        np.linspace(rows[x].min(), rows[x].max(), GRID_POINTS)
        if continuous
        else rows[x].drop_duplicates().sort_values()
    )
    grid = pd.MultiIndex.from_product([*lines.values(), levels], names=[*lines, x]).to_frame(index=False)
    typical = {
        name: column.mean() if _is_continuous(column, model) else column.mode().iloc[0]
        for name, column in rows.items()
        if name not in grid
    }
    predicted = model.predict(with_columns(grid, typical | at))
    grid = grid.loc[grid.index.repeat(len(predicted) // len(grid))]
    curves = pd.DataFrame({
        "x": grid[x].to_numpy(dtype=float) if continuous else pd.factorize(grid[x])[0],
        "y": predicted.estimate.to_numpy(),
        "low": predicted.ci_low.to_numpy(),
        "high": predicted.ci_high.to_numpy(),
    })  # fmt: skip
    response = str(model.design.formula.response.text)
    legend = response if ordinal else next(iter(lines), "")
    if legend:
        curves["series"] = [label(value) for value in (predicted.level if ordinal else grid[legend])]
    layers = [Layer("band" if continuous else "whiskers", curves), Layer("line", curves)]
    ticks = [] if continuous else [label(level) for level in levels]
    return [Panel(layers, x_label=x, y_label="Probability" if ordinal else response, legend=legend, x_ticks=ticks)]


def check_grid(
    x: str, lines: Mapping[str, Any], at: Mapping[str, Any], columns: Collection[str], ordinal: bool
) -> None:
    """Refuse settings of `predictions` that a model of these columns cannot meet."""
    for column in (x, *lines, *at):
        require_choice("the model's columns", column, columns)
    if x in {*lines, *at} or lines.keys() & at.keys() or not all(lines.values()):
        raise RlmemError("x, lines and at must name different columns, and lines needs at least one value.")
    if len(lines) > (0 if ordinal else 1):
        raise RlmemError("lines takes one column, and none for an ordinal model. Fix the others with at.")


def _is_continuous(column: pd.Series, model: Any) -> bool:
    as_factor = rf"(factor|ordered)\(\s*`?{re.escape(str(column.name))}`?\s*[,)]"
    return column.dtype.kind in "iuf" and not re.search(as_factor, model.design.formula.text)


def two_lines(fit: Result) -> list[Panel]:
    """The data, the two lines, and the breakpoint between them."""
    slopes = {row.term: f"b = {format_number(row.estimate, 2)}, {p_text(row.p)}" for row in fit.table.itertuples()}
    lines = fit.details["lines"]
    layers = [
        Layer("points", fit.details["points"][["x", "y"]]),
        Layer("line", lines[["x", "y"]].assign(series=lines.term.map(slopes))),
    ]
    x, y, split = (fit.summary[key] for key in ("x", "y", "breakpoint"))
    return [Panel(layers, x_label=str(x), y_label=str(y), x_reference=float(split or 0))]


def roc(fit: Result) -> list[Panel]:
    """The mean ROC curve of each condition. Guessing gives the diagonal."""
    curve = fit.details["curve"]
    by = list(curve.columns.drop(["rating", "hit_rate", "false_alarm_rate"]))
    points = pd.DataFrame({"x": curve.false_alarm_rate, "y": curve.hit_rate})
    if by:
        points["series"] = [", ".join(map(label, row)) for row in curve[by].itertuples(index=False)]
    origins = points[points.x.eq(1) & points.y.eq(1)].drop_duplicates().assign(x=0.0, y=0.0)
    layers = [Layer("line", pd.concat([origins, points])), Layer("points", points[(points.x < 1) | (points.y < 1)])]
    return [Panel(layers, x_label="False-alarm rate", y_label="Hit rate", legend=", ".join(by), diagonal=True)]


def paths(fit: Result) -> list[Panel]:
    """A mediation as a diagram. A path whose interval includes zero is dashed."""
    rows = fit.table.set_index("term")
    places = {"x": (0.12, 0.34), "m": (0.5, 0.88), "y": (0.88, 0.34)}

    def text(term: str, name: str) -> str:
        return f"{name} = {format_number(rows.estimate[term])}"

    def interval(term: str) -> str:
        return f"[{format_number(rows.ci_low[term])}, {format_number(rows.ci_high[term])}]"

    direct = f"{text('c_prime', 'Direct c′')}; {text('c', 'total c')}\n{text('ab', 'Indirect ab')} {interval('ab')}"
    arrows = [
        ("a", "x", "m", f"{text('a', 'a')}\n{p_text(rows.p['a'])}"),
        ("b", "m", "y", f"{text('b', 'b')}\n{p_text(rows.p['b'])}"),
        ("c_prime", "x", "y", direct),
    ]
    nodes = [(*place, np.nan, np.nan, str(fit.summary[role]), False) for role, place in places.items()]
    edges = [
        (*places[start], *places[end], words, bool(rows.ci_low[term] * rows.ci_high[term] > 0))
        for term, start, end, words in arrows
    ]
    return [
        Panel([Layer("paths", pd.DataFrame(nodes + edges, columns=["x", "y", "x_end", "y_end", "text", "filled"]))])
    ]
