"""The functions of the expression language that make, choose between and convert categories."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, suggest
from rlmem.core.wording import name_values
from rlmem.formula.functions import FALSE, TRUE, Function, column_of, present, single, whole
from rlmem.formula.operators import by_row
from rlmem.formula.scope import Scope
from rlmem.formula.values import Kind, Value, alphabetical, as_categories, as_numbers, level_numbers, number

MOST_INTERVALS = 1000


def on_one_scale(values: list[Value]) -> list[Value]:
    """The values as one kind, so that they can be mixed: text if any is text, else numbers if any is a number."""
    if not any(value.has_levels for value in values):
        kind: Kind = "logical" if all(value.kind == "logical" for value in values) else "number"
        return [replace(value, kind=kind) for value in values]
    values = [as_categories(value) for value in values]
    used = {level for value in values for level in value.used_levels()}
    declared = next((value for value in values if value.kind != "text" and used <= set(value.levels)), None)
    levels = declared.levels if declared else sorted(used, key=alphabetical)
    return [replace(value.with_levels(levels), kind=declared.kind if declared else "text") for value in values]


def _combine(scope: Scope, first: Value, *others: Value) -> Value:
    values = on_one_scale([first, *others])
    if any(value.data.ndim and not value.listed for value in values):
        raise RlmemError(f"{scope.call} must list constants, not columns. Text goes in quotes.")
    return replace(values[0], data=np.concatenate([value.data.ravel() for value in values]), listed=True)


def _names(scope: Scope, value: Value, argument: str) -> list[str]:
    names = value.labels() if value.listed or not value.data.ndim else [None]
    if None in names:
        raise RlmemError(f'In {scope.call}, {argument} must be a list such as c("a", "b"), without NA.')
    return [str(name) for name in names]


def _relabelled(scope: Scope, value: Value, labels: Value) -> Value:
    names = _names(scope, labels, "labels")
    if len(names) != len(value.levels):
        raise RlmemError(f"{scope.call} has {len(value.levels)} levels but {len(names)} labels.")
    distinct = tuple(dict.fromkeys(names))
    return replace(value, data=value.per_level([distinct.index(name) for name in names]), levels=distinct)


def _factor(
    scope: Scope, x: Value, levels: Value | None = None, labels: Value | None = None, *, ordered: Value | None = None
) -> Value:
    value = as_categories(by_row(x))
    used = value.used_levels()
    names = list(scope.learn(lambda: used)) if levels is None else _names(scope, levels, "levels")
    if len(set(names)) < len(names):
        raise RlmemError(f"{scope.call} lists a level twice.")
    # R turns these into blanks, so that a misspelt level silently loses its rows.
    if unlisted := sorted(set(used) - set(names), key=alphabetical):
        remedy = "It was not in the fitted data." if scope.is_new else "List it, or leave out its rows."
        raise RlmemError(f"{scope.call} has no level for {name_values(x.name, unlisted)}. {remedy}")
    is_ordered = x.kind == "ordered" if ordered is None else single(scope, ordered, "ordered")
    value = replace(value.with_levels(names), kind="ordered" if is_ordered else "factor")
    return value if labels is None else _relabelled(scope, value, labels)


def _relevel(scope: Scope, x: Value, ref: Value) -> Value:
    value = as_categories(by_row(x))

    def choose() -> str:
        if ref.data.size != 1:
            raise RlmemError(f"In {scope.call}, ref must be one level.")
        if ref.kind != "number":
            name = _names(scope, ref, "ref")[0]
            if name not in value.levels:
                raise RlmemError(f'{scope.call}: "{name}" is not a level. {suggest(name, value.levels)}')
            return name
        name = value.levels[whole(scope, ref, "ref, a position unless it is in quotes,", 1, len(value.levels)) - 1]
        if (written := _names(scope, ref, "ref")[0]) in value.levels and written != name:
            raise RlmemError(f'{scope.call} could mean the level "{written}" or, as in R, "{name}". Put it in quotes.')
        return name

    first = scope.learn(choose)
    return replace(value.with_levels([first, *(level for level in value.levels if level != first)]), kind="factor")


def _cut(
    scope: Scope,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    *,
    right: Value = TRUE,
    include_lowest: Value = FALSE,
    ordered_result: Value = FALSE,
) -> Value:
    numbers, edges = column_of(scope, x), scope.learn(lambda: _edges(scope, x, breaks))
    closed_right, both_ends = bool(single(scope, right, "right")), bool(single(scope, include_lowest, "include.lowest"))
    codes = np.searchsorted(edges, numbers, side="left" if closed_right else "right").astype(float) - 1
    if both_ends:
        codes[numbers == edges[0]], codes[numbers == edges[-1]] = 0, len(edges) - 2
    codes[(codes < 0) | (codes > len(edges) - 2)] = np.nan
    if outside := int((np.isnan(codes) & ~np.isnan(numbers)).sum()):
        scope.notes.append(
            f"{scope.call} leaves {outside:,} of its values blank, since they lie in no interval. "
            "Widen the breaks, or add include.lowest = TRUE, to keep them."
        )
    kind: Kind = "ordered" if single(scope, ordered_result, "ordered_result") else "factor"
    value = Value(kind, codes, _interval_names(edges, closed_right, both_ends))
    if labels is not None and labels.kind == "logical" and not labels.data.any():
        return number(codes + 1)
    return value if labels is None else _relabelled(scope, value, labels)


def _edges(scope: Scope, x: Value, breaks: Value) -> Floats:
    if breaks.data.size == 1:
        known = present(column_of(scope, x))
        if len(np.unique(known)) < 2 or np.isinf(known).any():
            raise RlmemError(f'{scope.call} needs finite values of "{x.name}" that vary.')
        edges = np.linspace(known.min(), known.max(), whole(scope, breaks, "breaks", 2, MOST_INTERVALS) + 1)
        edges[[0, -1]] += np.array([-1, 1]) * np.ptp(known) / 1000
        return edges
    edges = np.sort(as_numbers(breaks), axis=None)
    if not breaks.listed or not (np.diff(edges) > 0).all() or len(edges) > MOST_INTERVALS:
        raise RlmemError(f"In {scope.call}, breaks must list up to {MOST_INTERVALS:,} different numbers.")
    return edges


def _interval_names(edges: Floats, closed_right: bool, both_ends: bool) -> tuple[str, ...]:
    for digits in range(3, 18):
        ends = [f"{edge + 0.0:.{digits}g}".replace("-inf", "-Inf").replace("inf", " Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    names = [f"({low},{high}]" if closed_right else f"[{low},{high})" for low, high in pairwise(ends)]
    if both_ends:
        index = 0 if closed_right else -1
        names[index] = f"[{names[index][1:-1]}]"
    return tuple(names)


def _as_numeric(scope: Scope, x: Value) -> Value:
    if by_row(x).kind in ("number", "logical", "text"):
        return number(as_numbers(x))
    levels = scope.learn(lambda: x.levels)
    spelt = level_numbers(levels)
    if not np.isnan(spelt).any() and (spelt != np.arange(1, len(levels) + 1)).any():
        raise RlmemError(
            f"In R, {scope.call} gives the positions 1, 2, ... of the levels, not the numbers that they spell. "
            f"For those numbers write as.numeric(as.character({x.name})), and for positions use labels in factor()."
        )
    return number(as_categories(x).with_levels(levels).data + 1)


def _as_character(scope: Scope, x: Value) -> Value:
    value = as_categories(by_row(x))
    return replace(value.with_levels(sorted(value.used_levels(), key=alphabetical)), kind="text")


def _str_extract(scope: Scope, x: Value, pattern: Value, *, group: Value | None = None) -> Value:
    value = as_categories(by_row(x))
    if pattern.kind != "text" or pattern.data.ndim:
        raise RlmemError(f"In {scope.call}, pattern must be a regular expression in quotes.")
    try:
        compiled = re.compile(pattern.levels[0])
    except re.error as error:
        raise RlmemError(f"In {scope.call}, pattern is not a regular expression: {error}.") from None
    part = min(compiled.groups, 1) if group is None else whole(scope, group, "group", 0, compiled.groups)
    parts = [(found[part] or "").strip() if (found := compiled.search(level)) else "" for level in value.levels]
    levels = sorted(set(parts) - {""}, key=alphabetical)
    places = {level: place for place, level in enumerate(levels)}
    data = value.per_level([places.get(text, np.nan) for text in parts])
    if lost := int((np.isnan(data) & ~value.blank).sum()):
        scope.notes.append(f"{scope.call} finds nothing in {lost:,} of its values, which are blank.")
    return Value("text", data, tuple(levels))


CATEGORICAL: dict[str, Function] = {
    "c": _combine,
    "factor": _factor,
    "as.factor": lambda scope, x: _factor(scope, x),
    "ordered": lambda scope, x, levels=None, labels=None: _factor(scope, x, levels, labels, ordered=TRUE),
    "relevel": _relevel,
    "cut": _cut,
    "as.numeric": _as_numeric,
    "as.integer": lambda scope, x: number(np.trunc(_as_numeric(scope, x).data)),
    "as.character": _as_character,
    "str_extract": _str_extract,
}
