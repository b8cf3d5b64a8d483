"""Plots of a finished analysis. Each returns panels, with column and term names as labels."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.core.wording import format_number, label, p_text
from rlmem.report.figures.data_plots import histogram, matrix
from rlmem.report.panel import Layer, Panel

MOST_ROWS_NAMED, MOST_COLUMNS = 30, 4
AUXILIARY = re.compile(r"df\w*|se|\w*ci_(low|high)")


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


def overview(fit: Result) -> list[Panel]:
    """Any result's table, with a panel for each column of measurements: its rows by name, or how they are spread."""
    table = fit.table.drop(columns=list(fit.id_columns), errors="ignore").reset_index(drop=True)
    numbers = table.select_dtypes("number").replace([np.inf, -np.inf], np.nan).dropna(axis=1, how="all")
    if numbers.empty:
        raise RlmemError("fit: this result's table has no numbers to draw.")
    if fit.kind == "model_recovery":
        return matrix(fit.details.get("confusion", table))
    measured = [name for name in numbers.select_dtypes(float) if not AUXILIARY.fullmatch(str(name))] or list(numbers)
    names = table.select_dtypes(exclude=["number", "bool"]).map(label)
    enough = [size for size in range(1, names.shape[1] + 1) if not names.iloc[:, :size].duplicated().any()]
    if len(table) > MOST_ROWS_NAMED or not enough:
        return [histogram(numbers, name)[0] for name in measured[:MOST_COLUMNS]]
    ticks = [", ".join(row[: enough[0]]) for row in names.itertuples(index=False)]
    rows = [pd.DataFrame({"x": numbers[name], "y": table.index}) for name in measured[:MOST_COLUMNS]]
    return [
        Panel([Layer("points", each)], x_label=name, y_ticks=ticks) for name, each in zip(measured, rows, strict=False)
    ]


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


def roc(fit: Result, z: bool = False) -> list[Panel]:
    """The mean ROC curve of each condition; with `z`, of the rates' normal scores. Guessing gives the diagonal."""
    curve = fit.details["curve"]
    by = list(curve.columns.drop(["rating", "hit_rate", "false_alarm_rate"]))
    points = pd.DataFrame({"x": curve.false_alarm_rate, "y": curve.hit_rate})
    if by:
        points["series"] = [", ".join(map(label, row)) for row in curve[by].itertuples(index=False)]
    shared: dict[str, Any] = {"legend": ", ".join(by), "diagonal": True, "square": True}
    if z:
        inside = points[points.x.between(0, 1, "neither") & points.y.between(0, 1, "neither")]
        scores = inside.assign(x=special.ndtri(inside.x), y=special.ndtri(inside.y))
        layers = [Layer("line", scores), Layer("points", scores)]
        notes = ["Normal scores of the mean rates; rates of 0 or 1 have none."]
        return [Panel(layers, x_label="z(False-alarm rate)", y_label="z(Hit rate)", notes=notes, **shared)]
    origins = points[points.x.eq(1) & points.y.eq(1)].drop_duplicates().assign(x=0.0, y=0.0)
    layers = [Layer("line", pd.concat([origins, points])), Layer("points", points[(points.x < 1) | (points.y < 1)])]
    return [Panel(layers, x_label="False-alarm rate", y_label="Hit rate", y_limits=(0, 1), **shared)]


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
