"""Arithmetic, comparison and logic, with blanks propagating as in R."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, suggest
from rlmem.core.wording import count, name_values
from rlmem.formula.scope import Scope
from rlmem.formula.values import Value, as_categories, as_numbers, as_truth, level_numbers, logical, number

LONGEST_SEQUENCE = 100_000

_ARITHMETIC: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def compute(scope: Scope, function: Callable[..., Floats], operands: list[Value], reason: str) -> Value:
    """A numeric function row by row, flagging the rows where finite numbers go in and none comes out."""
    listed = all(operand.listed or operand.data.ndim == 0 for operand in operands)
    listed = listed and sum(operand.listed for operand in operands) == 1
    numbers = [as_numbers(operand if listed else by_row(operand)) for operand in operands]
    answer = np.asarray(function(*numbers), dtype=float)
    undefined = ~np.isfinite(answer)
    if undefined.any():
        for operand in numbers:
            undefined = undefined & np.isfinite(operand)
        scope.flag(undefined, f"{scope.call} has no finite value", f": {reason}")
    return Value("number", answer, listed=listed)


def by_row(value: Value) -> Value:
    """Refuse what cannot stand beside a column. R would recycle a list along the rows."""
    if value.listed:
        raise RlmemError(f"{value.name} is a list, where one value a row is needed. To match any of it, use %in%.")
    if value.data.ndim == 2:
        raise RlmemError(f"{value.name} makes several columns, so it can only stand on its own in a formula.")
    return value


def unary(scope: Scope, symbol: str, operand: Value) -> Value:
    if symbol == "!":
        return Value("logical", 1 - as_truth(by_row(operand)))
    return compute(scope, np.negative if symbol == "-" else np.positive, [operand], "")


def binary(scope: Scope, symbol: str, left: Value, right: Value) -> Value:
    if symbol in _ARITHMETIC:
        reason = "it divides by 0" if symbol in ("/", "%%", "%/%") else "it is undefined or too large"
        return compute(scope, _ARITHMETIC[symbol], [left, right], reason)
    if symbol == ":":
        return _sequence(scope, left, right)
    if symbol == "%in%":
        cells, wanted = _comparable(scope, by_row(left), right if right.listed else by_row(right))
        if left.data.ndim and left.blank.any() and not np.isnan(wanted).any():
            blanks = count(int(left.blank.sum()), "blank")
            scope.notes.append(f"As in R, %in% gives FALSE, and not a blank, for the {blanks} of {left.name}.")
        return logical(np.isin(cells, wanted) | (np.isnan(cells) & np.isnan(wanted).any()))
    left, right = by_row(left), by_row(right)
    if symbol in _COMPARISONS:
        first, second = _comparable(scope, left, right) if symbol in ("==", "!=") else _rankable(left, right)
        return logical(_COMPARISONS[symbol](first, second), left.blank | right.blank)
    # One side can settle the answer although the other is blank: FALSE for &, TRUE for |.
    first, second, decisive = as_truth(left), as_truth(right), float(symbol.startswith("|"))
    return Value("logical", np.where((first == decisive) | (second == decisive), decisive, np.maximum(first, second)))


def _sequence(scope: Scope, left: Value, right: Value) -> Value:
    if left.data.ndim or right.data.ndim:
        raise RlmemError(f'In {scope.call}, ":" needs a single number on each side. To multiply, write *.')
    first, last = float(as_numbers(left)), float(as_numbers(right))
    if not abs(last - first) < LONGEST_SEQUENCE:
        raise RlmemError(f"{scope.call} must list between 1 and {LONGEST_SEQUENCE:,} numbers.")
    return replace(number(first + np.sign(last - first) * np.arange(int(abs(last - first)) + 1)), listed=True)


def _comparable(scope: Scope, left: Value, right: Value) -> tuple[Floats, Floats]:
    """Two arrays that are equal where the values are."""
    if left.has_levels and right.has_levels:
        for column, written in ((left, right), (right, left)):
            if column.data.ndim and not column.listed and (written.listed or not written.data.ndim):
                _check_occurs(scope, column, written.levels)
        levels = list(dict.fromkeys(left.levels + right.levels))
        return left.with_levels(levels).data, right.with_levels(levels).data
    return _beside(left, right), _beside(right, left)


def _beside(value: Value, other: Value) -> Floats:
    """`value` as numbers, to be matched with `other`. Text that spells no number matches nothing."""
    if not value.has_levels or other.blank.all():
        return value.data
    spelt = level_numbers(value.levels)
    if other.kind == "logical" and np.isnan(spelt).all():
        return as_truth(value)
    if len(spelt) and np.isnan(spelt).all():
        raise RlmemError(f"{value.name} is text and {other.name} is numeric, so they can never be equal.")
    return value.per_level(np.nan_to_num(spelt, nan=-np.finfo(float).max))


def _check_occurs(scope: Scope, column: Value, written: tuple[str, ...]) -> None:
    """A misspelt value matches no row, which would quietly empty or disable a filter."""
    if scope.is_new:
        return
    plain = {level.strip().casefold() for level in written}
    alike = [level for level in column.levels if level not in written and level.strip().casefold() in plain]
    absent = [level for level in written if level not in column.levels]
    if alike and (absent or column.kind == "text"):
        raise RlmemError(
            f"{scope.call} would miss {name_values(column.name, alike)}, which differs only by spaces or letter case. "
            "Spell it as the data do, list every spelling with %in%, "
            "or put the column in factor() if they really differ."
        )
    if absent:
        scope.notes.append(f"No row has {name_values(column.name, absent)}, which an expression looks for.")


def _rankable(left: Value, right: Value) -> tuple[Floats, Floats]:
    """Two arrays in the order of the values."""
    ordered = next((value for value in (left, right) if value.kind == "ordered"), None)
    if ordered is None:
        return as_numbers(left), as_numbers(right)
    sides = as_categories(left), as_categories(right)
    for level in sides[0].levels + sides[1].levels:
        if level not in ordered.levels:
            raise RlmemError(f'"{level}" is not a level of "{ordered.name}". {suggest(level, ordered.levels)}')
    return sides[0].with_levels(ordered.levels).data, sides[1].with_levels(ordered.levels).data
