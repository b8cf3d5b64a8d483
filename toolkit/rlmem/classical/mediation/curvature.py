"""Where m and y both curve over x, m stands in for the bend that a straight line misses, and b is spurious."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from rlmem.classical.mediation.paths import M, X, Y
from rlmem.classical.smoothing import MOST_KNOTS, knots_for, spline_basis
from rlmem.core.array_types import Floats, Integers
from rlmem.core.numerics.least_squares import centre, independent_columns
from rlmem.core.numerics.p_values import ALPHA, two_sided_p

FEWEST_KNOTS = 3
# With less left over, a person's b has no finite variance.
SPARE_ROWS = 2
# A shift of ab by this many standard errors is worth reporting even if its verdict stands.
LARGE_SHIFT = 0.5


@dataclass(frozen=True)
class Bends:
    """Columns that let m and y curve over x, and the smallest p of the tests that either does.

    Within each person they are orthogonal to x and the covariates. As further covariates they change b, but not a or c.
    """

    columns: Floats
    p: float


def find_bends(values: Floats, person: Integers) -> Bends:
    """`values` has the columns covariates, x, m, y. Each person gets a natural spline of their own."""
    columns = np.zeros((len(values), MOST_KNOTS - 2))
    squares, df = np.zeros((2, 2)), np.zeros(2)  # explained by the bends, then left; for m, then for y given m
    quadratic = []  # a weak bend of m that everyone shares escapes the F test, but not a t test of these
    for own in np.split(np.argsort(person, kind="stable"), np.bincount(person).cumsum()[:-1]):
        if len(own) < values.shape[1] + SPARE_ROWS:
            continue
        bends, pair = _bends_of(centre(values[own]))
        if not bends.size:
            continue
        columns[own, : bends.shape[1]] = bends
        square = bends.T @ (values[own, X] - values[own, X].mean()) ** 2
        quadratic.append(square @ bends.T @ pair[:, 0] / (np.linalg.norm(square) or 1))
        left = pair - bends @ (bends.T @ pair)
        squares += [_unexplained(pair) - _unexplained(left), _unexplained(left)]
        df += [bends.shape[1], len(own) - values.shape[1] - bends.shape[1]]
    with np.errstate(divide="ignore", invalid="ignore"):
        p = special.fdtrc(*df, (squares[0] / df[0]) / (squares[1] / df[1]))
        if len(quadratic) > 2:
            t = np.mean(quadratic) / np.std(quadratic, ddof=1) * np.sqrt(len(quadratic))
            p = np.append(p, two_sided_p(t, len(quadratic) - 1))
    return Bends(columns[:, columns.any(axis=0)], np.fmin.reduce(p))


def matters(straight: pd.DataFrame, curved: pd.DataFrame) -> bool:
    """Whether allowing for the bends moves ab, or its slope on a moderator, far or across the threshold."""
    before, after = (table[table["term"].str.startswith("ab")] for table in (straight, curved))
    shifted = (before["estimate"] - after["estimate"]).abs() > LARGE_SHIFT * after["se"]
    return bool((shifted | ((before["p"] < ALPHA) != (after["p"] < ALPHA))).any())


def _bends_of(values: Floats) -> tuple[Floats, Floats]:
    """One person's orthonormal bends, and what x and the covariates leave of m and y."""
    n, x = len(values), values[:, X]
    straight = np.column_stack([np.ones(n), values[:, :M]])
    room = n - independent_columns(straight).sum() - 1 - SPARE_ROWS
    knots = knots_for(x, min(math.ceil(math.sqrt(n)) + 1, MOST_KNOTS, room + 2))
    if len(knots) < FEWEST_KNOTS:
        return np.empty((n, 0)), np.empty((n, 2))
    together = np.column_stack([straight, spline_basis(x, knots)])
    new = independent_columns(together)
    line, bends = np.hsplit(np.linalg.qr(together[:, new])[0], [new[: straight.shape[1]].sum()])
    pair = values[:, [M, Y]]
    return bends, pair - line @ (line.T @ pair)


def _unexplained(pair: Floats) -> Floats:
    """The sums of squares of m, and of y given m."""
    (mm, my), (_, yy) = pair.T @ pair
    return np.array([mm, yy - my**2 / mm if mm else yy])
