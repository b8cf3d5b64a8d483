"""The reference grid behind marginal means: every combination of the predictors' levels, and how cells are averaged."""

import math
import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Literal

import numpy as np
import pandas as pd

from rlmem.core.arguments import Names, as_list
from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.errors import RlmemError, suggest
from rlmem.core.result import Mention
from rlmem.core.wording import name_values
from rlmem.formula import Design, evaluate
from rlmem.formula.syntax import number_text
from rlmem.formula.values import Value, as_categories, as_numbers, level_numbers, level_text, read_column

Weights = Literal["equal", "proportional", "cells"]
WEIGHTS = {"equal": "equal weights", "proportional": "their overall frequencies", "cells": "the cells' frequencies"}
MOST_CELLS = 100_000


@dataclass(frozen=True)
class Axis:
    """The values that one column takes in the grid.

    Attributes:
        shown: The values as tables show them: text for levels, else numbers.
        codes: The index of each fitted row's value (-1 if it is left out), or None for chosen points of a covariate.
    """

    values: list
    shown: list
    codes: np.ndarray | None = None

    @cached_property
    def labels(self) -> list[str]:
        for digits in range(4, 18):
            labels = [value if isinstance(value, str) else _short(value, digits) for value in self.shown]
            if len(set(labels)) == len(labels):
                break
        return labels


def explains_itself(label: str) -> bool:
    """Whether a contrast can name this level without its predictor."""
    return bool(np.isnan(level_numbers([label])[0])) and label not in ("TRUE", "FALSE")


def _short(number: float, digits: int = 4) -> str:
    """Rounded, but never before the decimal point."""
    return number_text(number, max(digits, len(f"{abs(number):.0f}")))


@dataclass(frozen=True)
class Grid:
    """Cells ordered so that those of one mean are adjacent, and so are the means of one `by` group.

    Attributes:
        cells: The predictors' values in each cell.
        weights: Each cell's share of its mean, (means, 1, cells of a mean). NaN where no row gives a weight.
        axes: All predictors, slowest first: `by`, `factors`, then those averaged over.
    """

    cells: pd.DataFrame
    weights: Floats
    axes: dict[str, Axis]
    factors: list[str]
    by: list[str]
    notes: list[str]

    def combinations(self, names: list[str]) -> list[dict[str, int]]:
        """Each combination of the values of `names`, as indices, with the first name varying fastest."""
        sizes = [len(self.axes[name].values) for name in reversed(names)]
        return [dict(zip(names, index[::-1], strict=True)) for index in np.ndindex(*sizes)]

    def describe(self, combination: dict[str, int]) -> str:
        return ", ".join(f"{name} = {self.axes[name].labels[index]}" for name, index in combination.items())

    @property
    def mentions(self) -> tuple[Mention, ...]:
        """Each value as terms and contrasts name it: after its predictor, or alone if it is a word."""
        levels = [(name, label) for name, axis in self.axes.items() for label in axis.labels]
        named = [Mention(name, (f"{name} = ", label)) for name, label in levels]
        return (*named, *(Mention(name, ("", label)) for name, label in levels if explains_itself(label)))


def predictor_columns(design: Design) -> list[str]:
    """The columns that the fixed effects and offsets are made from."""
    variables = (*design.formula.fixed.variables, *design.formula.fixed.offsets)
    return list(dict.fromkeys(name for variable in variables for name in variable.columns if name in design.data))


def named_columns(design: Design, argument: str, names: Names | None) -> list[str]:
    """Columns by their own name, or as the formula writes a factor: "period" or "factor(period)"."""
    columns = predictor_columns(design)
    factors = [variable for variable in design.formula.fixed.variables if variable.text in design.codings]
    known = {factor.text: factor.columns[0] for factor in factors} | {column: column for column in columns}
    listed = as_list(names)
    for name in listed:
        if not isinstance(name, str) or name not in known:
            raise RlmemError(f'{argument}: "{name}" is not a column of the fixed effects. {suggest(name, columns)}')
    return [known[name] for name in listed]


def build_grid(
    design: Design,
    counts: Floats,
    factors: Names | None,
    by: Names | None,
    at: Mapping[str, object] | None,
    weights: Weights,
    unnoted: Collection[str] = (),
) -> Grid:
    """The grid for means by `factors` within `by`. `counts` is the number of observations in each fitted row."""
    compared, within = named_columns(design, "factors", factors), named_columns(design, "by", by)
    shown = [*reversed(within), *reversed(compared)]
    if len(set(shown)) < len(shown):
        raise RlmemError(f'"{max(shown, key=shown.count)}" is named twice among the predictors to show.')
    chosen = dict(zip(named_columns(design, "at", list(at or {})), (at or {}).values(), strict=True))
    others = [name for name in predictor_columns(design) if name not in shown]
    axes = {name: _axis(design, name, chosen.get(name), name in shown) for name in shown + others}
    sizes = [len(axis.values) for axis in axes.values()]
    if math.prod(sizes) > MOST_CELLS:
        raise RlmemError(
            f"The predictors make {math.prod(sizes):,} combinations, and the limit is {MOST_CELLS:,}. "
            "Hold some at one value with the argument at."
        )
    index = np.indices(sizes).reshape(len(sizes), math.prod(sizes))
    cells = pd.DataFrame(
        {name: np.array(axis.values, dtype=object)[row] for (name, axis), row in zip(axes.items(), index, strict=True)},
        index=range(math.prod(sizes)),
    )
    frequencies = np.ones(sizes) if weights == "equal" else _frequencies(list(axes.values()), counts)
    frequencies = frequencies.reshape(math.prod(sizes[: len(shown)]), -1)
    if weights == "proportional":
        frequencies = np.broadcast_to(frequencies.sum(axis=0), frequencies.shape)
    possible, nestings = _possible_cells(axes, index)
    frequencies = frequencies * possible.reshape(frequencies.shape)
    with np.errstate(invalid="ignore"):
        shares = frequencies / frequencies.sum(axis=1, keepdims=True)
    notes = _notes(design, axes, others, chosen, weights, unnoted) + nestings
    return Grid(cells, shares[:, None], axes, compared, within, notes)


def _possible_cells(axes: dict[str, Axis], index: Integers) -> tuple[Flags, list[str]]:
    """The cells that could have rows, and notes. Each level of a nested factor belongs to one level of the outer."""
    possible, notes = np.ones(index.shape[1], dtype=bool), []
    places = dict(zip(axes, index, strict=True))
    for (inner_name, inner), (outer_name, outer) in permutations(axes.items(), 2):
        if inner.codes is None or outer.codes is None or not 1 < len(outer.values) < len(inner.values):
            continue
        known = (inner.codes >= 0) & (outer.codes >= 0)
        occurs = np.zeros((len(inner.values), len(outer.values)), dtype=bool)
        occurs[inner.codes[known], outer.codes[known]] = True
        if (occurs.sum(axis=1) == 1).all():
            possible &= occurs[places[inner_name], places[outer_name]]
            notes.append(f"{inner_name} is nested in {outer_name}, so only their combinations in the data are used.")
    return possible, notes


def interaction_notes(design: Design, grid: Grid, focus: list[str]) -> list[str]:
    """Warn when the effect of a predictor in `focus` varies with one that is held or averaged over."""
    shown, moderators = {*focus, *grid.by}, dict[str, None]()
    for term in design.formula.fixed.terms:
        columns = [name for variable in term for name in variable.columns if name in grid.axes]
        if set(columns) & set(focus):
            moderators |= dict.fromkeys(name for name in columns if name not in shown)
    if not moderators:
        return []
    return [
        f"In the model, the effect of {' and '.join(focus)} varies with {', '.join(moderators)}. These results hold "
        "only for the averages or values stated; the argument by gives them level by level."
    ]


def is_straight(design: Design, name: str) -> bool:
    """Whether the model is plainly linear in this column."""
    fixed = design.formula.fixed
    users = {variable.text for variable in (*fixed.variables, *fixed.offsets) if name in variable.columns}
    return users in ({name}, {f"scale({name})"})


def _axis(design: Design, name: str, chosen: object, is_shown: bool) -> Axis:
    users = [variable for variable in design.formula.fixed.variables if name in variable.columns]
    if any(node.kind == "call" and node.value == "ave" for variable in users for node in variable.walk()):
        raise RlmemError(f'The formula uses "{name}" in ave(). Make that a column of the data, and fit again.')
    wanted = None if chosen is None else list(np.ravel(np.array(chosen, dtype=object)))
    if wanted is not None and (not wanted or len(set(map(level_text, wanted))) < len(wanted)):
        raise RlmemError(f'at: give "{name}" one or more different values.')
    value = read_column(design.data[name], name)
    if users and all(variable.text in design.codings for variable in users):
        if len(users) == 1 and users[0].columns == (name,):
            # In a factor such as cut(age, 3), one fitted value stands for each level.
            value = read_column(evaluate(users[0].text, design.source).iloc[design.rows], name)
        elif value.kind == "number" and len(np.unique(value.data)) > 2:
            raise RlmemError(
                f"Make {users[-1].text} a column of the data and fit again, so that it has its own levels."
            )
        return _levels(design, name, as_categories(value), wanted)
    if value.kind == "text" and not np.isnan(level_numbers(value.levels)).any():
        return _points(name, as_numbers(value), wanted, is_shown)
    if value.kind == "number":
        return _points(name, value.data, wanted, is_shown)
    return _levels(design, name, as_categories(value), wanted)


def _levels(design: Design, name: str, value: Value, wanted: list | None) -> Axis:
    levels = list(value.used_levels())
    for level in map(level_text, wanted or []):
        if level not in levels:
            raise RlmemError(f'at: "{level}" is not a level of "{name}". {suggest(level, levels)}')
    levels = levels if wanted is None else [level_text(level) for level in wanted]
    codes = value.with_levels(levels).codes
    return Axis([design.data[name].iloc[np.argmax(codes == code)] for code in range(len(levels))], levels, codes)


def _points(name: str, fitted: Floats, wanted: list | None, is_shown: bool) -> Axis:
    distinct = np.unique(fitted[~np.isnan(fitted)])
    if wanted is not None:
        if not all(isinstance(point, numbers.Real) and math.isfinite(point) for point in wanted):
            raise RlmemError(f'at: "{name}" is numeric, so its values must be numbers.')
        points = [float(point) for point in wanted]
    elif len(distinct) <= 2:
        points = distinct.tolist()
    else:
        mean, sd = float(np.nanmean(fitted)), float(np.nanstd(fitted, ddof=1))
        mean = 0.0 if abs(mean) < 1e-12 * sd else mean
        points = (mean + sd * np.array([-1, 0, 1] if is_shown else [0])).tolist()
    if len(distinct) > 2 or not set(points) <= set(distinct):
        return Axis(points, points)
    return Axis(points, points, pd.Index(points).get_indexer(fitted))


def _frequencies(axes: list[Axis], counts: Floats) -> Floats:
    """The observations in each cell. Chosen points of a covariate all share them."""
    codes = np.array([np.zeros(len(counts), dtype=np.intp) if axis.codes is None else axis.codes for axis in axes])
    table = np.zeros([1 if axis.codes is None else len(axis.values) for axis in axes] + [1])
    inside = (codes >= 0).all(axis=0) if axes else np.ones(len(counts), dtype=bool)
    np.add.at(table, (*(row[inside] for row in codes), np.zeros(inside.sum(), dtype=np.intp)), counts[inside])
    return np.broadcast_to(table[..., 0], [len(axis.values) for axis in axes])


def _notes(
    design: Design, axes: dict[str, Axis], others: list[str], chosen: Mapping, weights: str, unnoted: Collection[str]
) -> list[str]:
    notes = []
    averaged = [name for name in others if len(axes[name].values) > 1 and name not in unnoted]
    if averaged:
        notes.append(f"Averaged over the values of {', '.join(averaged)}, with {WEIGHTS[weights]}.")
    held = [
        f"{name} = {axes[name].labels[0]} (its mean)"
        if name not in chosen and axes[name].codes is None
        else name_values(name, axes[name].labels)
        for name in others
        if name not in (*averaged, *unnoted)
    ]
    if held:
        notes.append(f"Held at {', '.join(held)}.")
    for name, axis in axes.items():
        if axis.codes is not None:
            continue
        if name not in others and name not in chosen:
            notes.append(f"{name} is shown at its mean over rows and one SD either side. Choose other values with at.")
        fitted = pd.to_numeric(design.data[name], errors="coerce")
        if min(axis.values) < fitted.min() or max(axis.values) > fitted.max():
            ends = name_values(name, [_short(fitted.min()), _short(fitted.max())])
            notes.append(f"Values beyond the lowest and highest in the data ({ends}) are extrapolated.")
    return notes
