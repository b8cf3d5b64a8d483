"""What a model predicts, averaged as its marginal means are."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Flags
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.result import Result
from rlmem.core.wording import label, true_minus
from rlmem.mixed.post.reference_grid import WEIGHTS, Grid, Weights, build_grid, predictor_columns
from rlmem.report.figures.data_plots import GRID_POINTS, MOST_FACETS, MOST_SERIES, category_ticks, require_order
from rlmem.report.figures.specs import Value
from rlmem.report.panel import Layer, Panel
from rlmem.report.text.own_notes import modelled_event

MOST_LEVELS_UNASKED = 7
LIMITS = {"estimate": "y", "ci_low": "low", "ci_high": "high"}
Lines = str | Mapping[str, Sequence[Value]] | None
NameOf = Callable[[object], str]


def predictions(
    fit: Result,
    x: str,
    lines: Lines = None,
    at: Mapping[str, Value] | None = None,
    average: str | Sequence[str] = (),
    weights: Weights = "equal",
    *,
    facet: str | None = None,
    order: Mapping[str, Sequence[Value]] | None = None,
    name_of: NameOf = str,
) -> list[Panel]:
    """The model's marginal means over the range of `x`, with 95% confidence intervals.

    `lines` is a column, or a column and its values; an ordinal model draws a line for each response instead. `at`
    fixes predictors. A factor that interacts with `x` gets lines or panels of its own, unless it is in `average`.
    Other factors are averaged over, and other numbers are held at their means.
    """
    model: Any = fit
    if not hasattr(model, "design"):
        raise RlmemError("fit: this plot needs a mixed model or a regression, and not one that was loaded from a file.")
    design, ordinal = model.design, bool(getattr(model, "predicted_levels", ()))
    check_grid({"x": x, "lines": lines, "at": at, "average": average}, facet, predictor_columns(design), ordinal)
    by_line, by_panel = _line_columns(lines), as_list(facet)
    values: dict[str, Any] = {**(at or {}), **(lines if isinstance(lines, Mapping) else {})}

    first = build_grid(design, np.ones(design.n), x, None, values, "equal")
    stated = {x, *by_line, *by_panel, *values, *as_list(average), *fit.id_columns}
    for name in _moderators(design, first, x):
        size = len(first.axes[name].values)
        if name in stated or not 1 < size <= MOST_LEVELS_UNASKED:
            continue
        if not by_line and not ordinal:
            by_line.append(name)
        elif size * np.prod([len(first.axes[other].values) for other in by_panel]) <= MOST_FACETS:
            by_panel.append(name)
    for name, levels in (order or {}).items():
        require_choice("order", name, [x, *by_line, *by_panel])
        require_order(name, first.axes[name].labels, levels)
        values[name] = list(levels)
    continuous = first.axes[x].codes is None
    if continuous:
        seen = pd.to_numeric(design.data[x])
        values[x] = np.linspace(seen.min(), seen.max(), GRID_POINTS).tolist()

    grid = build_grid(design, np.ones(design.n), x, by_line + by_panel, values, weights)
    cells = pd.DataFrame(grid.combinations([x, *by_line, *by_panel]))
    means = _means(model, grid, values, weights)
    cells = cells.loc[cells.index.repeat(len(means) // len(cells))].reset_index(drop=True)
    curves = means[list(LIMITS)].rename(columns=LIMITS).reset_index(drop=True)
    if curves.y.isna().all():
        raise RlmemError(
            'A cell has no data, so no mean can be estimated. Leave such cells out with weights = "cells".'
        )
    curves.insert(0, "x", np.array(grid.axes[x].values, dtype=float)[cells[x]] if continuous else cells[x])
    response = str(design.formula.response.text)
    legend = response if ordinal else "".join(by_line)
    if legend:
        curves["series"] = means.level.map(label).to_numpy() if ordinal else _labels(grid, legend, cells[legend])
    if legend and curves.series.nunique() > MOST_SERIES:
        raise RlmemError(f'lines: "{legend}" has more than the {MOST_SERIES} values that can be told apart.')
    is_drawn = _near_data(curves.x, cells, grid, seen) if continuous else np.ones(len(curves), dtype=bool)
    curves, cells = curves[is_drawn], cells[is_drawn]
    parts = list(curves.groupby([cells[name] for name in by_panel])) if by_panel else [((), curves)]
    if len(parts) > MOST_FACETS:
        raise RlmemError(f'facet: "{facet}" has {len(parts)} values; a figure has room for {MOST_FACETS}.')

    notes = _notes(model, grid, set(at or {}), weights, name_of)
    notes += [] if is_drawn.all() else [f"Each line covers the values of {name_of(x)} that its own data have."]
    notes += ["Means that the data cannot give are left out."] if curves.y.isna().any() else []
    return [
        Panel(
            [Layer("band" if continuous else "whiskers", rows), Layer("line", rows)],
            title=", ".join(
                f"{name_of(name)}: {name_of(grid.axes[name].labels[place])}"
                for name, place in zip(by_panel, places, strict=True)
            ),
            x_label=x,
            y_label="Probability" if ordinal else _outcome(fit, response),
            legend=legend,
            x_ticks=[] if continuous else category_ticks(grid.axes[x].labels, x),
            notes=notes,
        )
        for places, rows in parts
    ]


def marginal(fit: Result) -> list[Panel]:
    """Marginal means with their intervals: the first factor along x, the second in colours, and the rest in panels."""
    table = fit.table
    converted = [name.removesuffix("_ci_low") for name in table if name.endswith("_ci_low")]
    shown = [converted[0], f"{converted[0]}_ci_low", f"{converted[0]}_ci_high"] if converted else list(LIMITS)
    factors = [name for name in table.columns[table.columns.get_loc("ci_high") + 1 :] if name not in shown] or ["term"]
    names = table[factors].map(lambda value: f"{value:.4g}" if isinstance(value, float) else label(value))
    places, ticks = pd.factorize(names[factors[0]])
    points = table[shown].set_axis(list(LIMITS.values()), axis=1).assign(x=places)
    if len(factors) > 1:
        points["series"] = names[factors[1]]
    parts = points.groupby([names[name] for name in factors[2:]], sort=False) if factors[2:] else [((), points)]
    return [
        Panel(
            [Layer("whiskers", rows)],
            title=", ".join(levels),
            x_label="" if factors[0] == "term" else factors[0],
            y_label=_outcome(fit, str(fit.summary["response"]))
            if converted or fit.scale.link == "identity"
            else "Linear predictor",
            legend="".join(factors[1:2]),
            x_ticks=category_ticks(ticks, factors[0]),
            notes=["Points are estimated marginal means, with 95% confidence intervals."],
        )
        for levels, rows in parts
    ]


def check_grid(keys: Mapping[str, Any], facet: str | None, columns: Collection[str], ordinal: bool) -> None:
    """Refuse keys of `predictions` that a model of these columns cannot meet."""
    lines = keys.get("lines")
    named = [keys["x"], *_line_columns(lines), *(keys.get("at") or {}), *as_list(keys.get("average")), *as_list(facet)]
    for column in named:
        require_choice("the model's columns", column, columns)
    if len(set(named)) < len(named) or (isinstance(lines, Mapping) and not all(lines.values())):
        raise RlmemError("x, lines, facet, at and average must name different columns, and lines needs a value.")
    if len(_line_columns(lines)) > (0 if ordinal else 1):
        raise RlmemError("lines takes one column, and none for an ordinal model. Fix the others with at, or use facet.")


def _line_columns(lines: Lines) -> list[str]:
    return [lines] if isinstance(lines, str) else list(lines or {})


def _labels(grid: Grid, name: str, places: pd.Series) -> list[str]:
    return [grid.axes[name].labels[place] for place in places]


def _near_data(points: pd.Series, cells: pd.DataFrame, grid: Grid, seen: pd.Series) -> Flags:
    """Which points lie within a step of the values `seen` at their own levels. A line without data is drawn whole."""
    codes = pd.DataFrame({name: grid.axes[name].codes for name in grid.by if grid.axes[name].codes is not None})
    if codes.empty:
        return np.ones(len(points), dtype=bool)
    ends = pd.Series(seen.to_numpy(dtype=float)).groupby([codes[name] for name in codes]).agg(["min", "max"])
    own = ends.reindex(cells.set_index(list(codes)).index)
    step = (seen.max() - seen.min()) / (GRID_POINTS - 1)
    return ~((points.to_numpy() <= own["min"].to_numpy() - step) | (points.to_numpy() >= own["max"].to_numpy() + step))


def _moderators(design: Any, grid: Grid, x: str) -> list[str]:
    """The predictors that share a term with `x`."""
    terms = [[name for variable in term for name in variable.columns] for term in design.formula.fixed.terms]
    return list(dict.fromkeys(name for term in terms if x in term for name in term if name != x and name in grid.axes))


def _means(model: Any, grid: Grid, values: Mapping[str, Any], weights: Weights) -> pd.DataFrame:
    """A row for each of the grid's means and, if the outcome is ordinal, for each of its levels."""
    from rlmem.mixed.post.marginal import marginal_means  # it loads the compiled engine

    scale: Any = "link" if model.scale.link == "identity" else "response"
    means = marginal_means(model, grid.factors, by=grid.by, at=values, weights=weights, scale=scale)
    return means.details.get("probabilities", means.table)


def _notes(model: Any, grid: Grid, chosen: set[str], weights: Weights, name_of: NameOf) -> list[str]:
    whom = " for a typical participant" if model.scale.link != "identity" and model.design.random else ""
    notes = [f"The model’s predictions{whom} are shown with 95% confidence intervals."]
    others = {name: axis for name, axis in grid.axes.items() if name not in (*grid.factors, *grid.by)}
    averaged = [name for name, axis in others.items() if len(axis.values) > 1]
    if averaged:
        notes.append(f"They are averaged over {' and '.join(map(name_of, averaged))}, with {WEIGHTS[weights]}.")
    held = {name: f"{name_of(name)} = {true_minus(name_of(others[name].labels[0]))}" for name in others}
    held |= {name: f"one level of {name_of(name)}" for name in others if name in model.id_columns}
    if fixed := [text for name, text in held.items() if name in chosen]:
        notes.append(f"Held at {' and '.join(fixed)}.")
    if usual := [text for name, text in held.items() if name not in chosen and name not in averaged]:
        notes.append(f"Held at the mean: {'; '.join(usual)}.")
    x = grid.factors[0]
    if hidden := [name_of(name) for name in _moderators(model.design, grid, x) if name in others.keys() - chosen]:
        notes.append(f"In the model, the effect of {name_of(x)} also varies with {' and '.join(hidden)}.")
    for name in grid.axes:
        seen, points = pd.to_numeric(model.design.data[name], errors="coerce"), grid.axes[name].values
        if grid.axes[name].codes is None and (min(points) < seen.min() or max(points) > seen.max()):
            notes.append(f"Values of {name_of(name)} beyond those in the data are extrapolated.")
    return notes


def _outcome(fit: Result, response: str) -> str:
    """A rate of misses under the label of its column, "Accuracy", would read upside down."""
    event = modelled_event(fit)
    return f"Probability of {' or '.join(f'“{level}”' for level in event)}" if event else response
