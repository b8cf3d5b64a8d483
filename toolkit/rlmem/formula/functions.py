"""The numeric functions of the expression language. Each takes the scope, then R's arguments under R's names."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice
from rlmem.formula.operators import by_row, compute
from rlmem.formula.scope import Scope
from rlmem.formula.values import Value, as_categories, as_numbers, as_truth, logical, number

HIGHEST_DEGREE = 20
TRUE, FALSE = logical(True), logical(False)
_NOT_POSITIVE = "a logarithm needs a number above 0"

Function = Callable[..., Value]


def single(scope: Scope, value: Value, argument: str) -> float:
    """An argument that must be one number."""
    if value.data.size != 1 or value.has_levels or not np.isfinite(value.data).all():
        raise RlmemError(f"In {scope.call}, {argument} must be a single number, TRUE or FALSE.")
    return float(value.data.item())


def whole(scope: Scope, value: Value, argument: str, lowest: int, highest: int) -> int:
    chosen = single(scope, value, argument)
    if not chosen.is_integer() or not lowest <= chosen <= highest:
        raise RlmemError(f"In {scope.call}, {argument} must be a whole number from {lowest} to {highest:,}.")
    return int(chosen)


def column_of(scope: Scope, value: Value) -> Floats:
    """One number for every row."""
    return np.broadcast_to(as_numbers(by_row(value)), len(scope.data))


def present(numbers: Floats) -> Floats:
    return numbers[~np.isnan(numbers)]


def _rowwise(function: Callable[[Floats], Floats], reason: str = "it is undefined or too large") -> Function:
    return lambda scope, x: compute(scope, function, [x], reason)


def _log(scope: Scope, x: Value, base: Value | None = None) -> Value:
    divisor = 1.0 if base is None else np.log(single(scope, base, "base"))
    return compute(scope, lambda numbers: np.log(numbers) / divisor, [x], _NOT_POSITIVE)


def _round(scope: Scope, x: Value, digits: Value = FALSE) -> Value:
    places = whole(scope, digits, "digits", -15, 15)

    def nearest(numbers: Floats) -> Floats:
        # R picks the nearer of the two candidates as they are stored, and the even one in a tie.
        below = np.floor(numbers * 10.0**places)
        down, up = below / 10.0**places, np.ceil(numbers * 10.0**places) / 10.0**places
        lean = (up - numbers) - (numbers - down)
        return np.where((lean > 0) | ((lean == 0) & (below % 2 == 0)), down, up)

    return compute(scope, nearest, [x], "it is too large")


def _extreme(with_blanks: np.ufunc, without_blanks: np.ufunc) -> Function:
    def extreme(scope: Scope, x: Value, *others: Value, na_rm: Value = FALSE) -> Value:
        pick = without_blanks if single(scope, na_rm, "na.rm") else with_blanks
        return number(reduce(pick, (as_numbers(by_row(value)) for value in (x, *others))))

    return extreme


def _reduce(scope: Scope, function: Callable[[Floats], Floats], values: list[Value], na_rm: Value) -> Value:
    def summarise() -> Floats:
        numbers = np.concatenate([as_numbers(value).ravel() for value in values])
        if not len(present(numbers)):
            raise RlmemError(f"{scope.call} has no values to work on: all are blank.")
        return function(present(numbers) if single(scope, na_rm, "na.rm") else numbers)

    answer = number(scope.learn(summarise))
    return replace(answer, listed=answer.data.ndim > 0)


def _summary(function: Callable[[Floats], Floats]) -> Function:
    return lambda scope, x, *, na_rm=TRUE: _reduce(scope, function, [x], na_rm)


def _pooled(function: Callable[[Floats], Floats]) -> Function:
    return lambda scope, x, *others, na_rm=TRUE: _reduce(scope, function, [x, *others], na_rm)


def _sd(numbers: Floats) -> Floats:
    return np.sqrt(np.sum((numbers - numbers.mean()) ** 2) / np.float64(len(numbers) - 1))


def _quantile(scope: Scope, x: Value, probs: Value, *, na_rm: Value = TRUE) -> Value:
    shares = as_numbers(probs)
    if (shares.ndim and not probs.listed) or not ((shares >= 0) & (shares <= 1)).all():
        raise RlmemError(f"In {scope.call}, probs must be numbers from 0 to 1.")
    return _reduce(scope, lambda numbers: np.quantile(numbers, shares), [x], na_rm)


def _scale(scope: Scope, x: Value, center: Value = TRUE, scale: Value = TRUE) -> Value:
    numbers = column_of(scope, x)

    def measure() -> tuple[float, float]:
        known = present(numbers)
        middle, spread = single(scope, center, "center"), single(scope, scale, "scale")
        if not len(known):
            raise RlmemError(f"{scope.call} has no values to work on: all are blank.")
        if center.kind == "logical" and middle:
            middle = float(known.mean())
        if scale.kind == "logical":
            # Without centring this is the root mean square, as in R.
            spread = float(np.sqrt(np.sum((known - middle) ** 2) / max(len(known) - 1, 1))) if spread else 1.0
        if not spread > (1e-14 * abs(middle) if scale.kind == "logical" and scale.data else 0):
            raise RlmemError(f'{scope.call} would divide by 0: "{x.name}" does not vary.')
        return middle, spread

    middle, spread = scope.learn(measure)
    return number((numbers - middle) / spread)


def _poly(scope: Scope, x: Value, degree: Value = TRUE, *, raw: Value = FALSE) -> Value:
    numbers, highest = column_of(scope, x), whole(scope, degree, "the degree", 1, HIGHEST_DEGREE)
    if single(scope, raw, "raw"):
        return number(numbers[:, None] ** np.arange(1, highest + 1))

    def measure() -> tuple[Floats, Floats]:
        if len(np.unique(present(numbers))) <= highest:
            raise RlmemError(f'{scope.call} needs more than {highest} distinct values of "{x.name}". Lower the degree.')
        return polynomial_recurrence(present(numbers), highest)

    return number(orthogonal_polynomials(numbers, *scope.learn(measure)))


def polynomial_recurrence(x: Floats, degree: int) -> tuple[Floats, Floats]:
    """Centres a and norms b such that b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1] is orthonormal over `x`."""
    centres, norms = np.zeros(degree), np.full(degree + 1, np.sqrt(len(x)))
    before, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for k in range(degree):
        centres[k] = x @ current**2
        following = (x - centres[k]) * current - norms[k] * before
        norms[k + 1] = np.linalg.norm(following)
        before, current = current, following / norms[k + 1]
    return centres, norms


def orthogonal_polynomials(x: Floats, centres: Floats, norms: Floats) -> Floats:
    columns = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for k, centre in enumerate(centres):
        columns.append(((x - centre) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
    return np.column_stack(columns[2:])


def _ntile(scope: Scope, x: Value, n: Value) -> Value:
    """dplyr's bins: sizes differ by one at most, the larger come first, and ties are split in row order."""
    if scope.is_new:
        raise RlmemError(f"{scope.call} has no meaning for new rows. Make it a column of the data before fitting.")
    ranks = pd.Series(x.data if x.kind == "ordered" else column_of(scope, x)).rank(method="first").to_numpy()
    bins = whole(scope, n, "n", 1, 100_000)
    size, larger = divmod(len(present(ranks)), bins)
    ends = np.cumsum(size + (np.arange(bins) < larger))
    return number(np.where(np.isnan(ranks), np.nan, np.searchsorted(ends, ranks) + 1))


def _ave(scope: Scope, x: Value, group: Value, *others: Value, FUN: Value | None = None) -> Value:
    numbers, summary = column_of(scope, x), "mean" if FUN is None else ", ".join(FUN.levels)
    require_choice(f"FUN in {scope.call}", summary, ["mean", "median", "sd", "min", "max", "sum"])
    factors = [as_categories(by_row(value)) for value in (group, *others)]
    codes = [np.broadcast_to(value.codes, len(numbers)) for value in factors]
    cells = pd.MultiIndex([value.levels for value in factors], codes)
    known = np.min(codes, axis=0) >= 0
    grouped = pd.Series(numbers).groupby(codes)
    own = grouped.transform(summary.replace("sd", "std")).where(known & (grouped.transform("count") > 0)).to_numpy()
    fitted = scope.learn(lambda: pd.Series(own, cells)[known & ~cells.duplicated()])
    if not scope.is_new:
        return number(own)
    # A group that was fitted keeps its mean, whichever of its rows are asked about.
    stored = fitted.reindex(cells).to_numpy()
    return number(np.where(np.isnan(stored), own, stored))


def _cbind(scope: Scope, first: Value, second: Value) -> Value:
    return number(np.column_stack([column_of(scope, first), column_of(scope, second)]))


ROWWISE: dict[str, Function] = {
    "I": lambda scope, x: x,
    "abs": _rowwise(np.abs),
    "sign": _rowwise(np.sign),
    "floor": _rowwise(np.floor),
    "ceiling": _rowwise(np.ceil),
    "exp": _rowwise(np.exp),
    "sin": _rowwise(np.sin),
    "cos": _rowwise(np.cos),
    "atanh": _rowwise(np.arctanh, "it needs a number between -1 and 1"),
    "qlogis": _rowwise(lambda p: np.log(p / (1 - p)), "it needs a number between 0 and 1"),
    "plogis": _rowwise(lambda x: 1 / (1 + np.exp(-x))),
    "sqrt": _rowwise(np.sqrt, "a square root needs a number of 0 or more"),
    "log": _log,
    "log2": _rowwise(np.log2, _NOT_POSITIVE),
    "log10": _rowwise(np.log10, _NOT_POSITIVE),
    "log1p": _rowwise(np.log1p, "it needs a number above -1"),
    "round": _round,
    "pmin": _extreme(np.minimum, np.fmin),
    "pmax": _extreme(np.maximum, np.fmax),
    "is.na": lambda scope, x: logical(by_row(x).blank),
    "as.logical": lambda scope, x: Value("logical", as_truth(by_row(x))),
    "cbind": _cbind,
}
ACROSS_ROWS: dict[str, Function] = {
    "mean": _summary(np.mean),
    "sd": _summary(_sd),
    "median": _summary(np.median),
    "min": _pooled(np.min),
    "max": _pooled(np.max),
    "sum": _pooled(np.sum),
    "quantile": _quantile,
    "scale": _scale,
    "poly": _poly,
    "ntile": _ntile,
    "ave": _ave,
}
