"""Natural cubic splines, column for column as R's `splines::ns`."""

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.formula.functions import HIGHEST_DEGREE, column_of, present, whole
from rlmem.formula.scope import Scope
from rlmem.formula.values import Value, as_numbers, number


def natural_spline(
    scope: Scope, x: Value, df: Value | None = None, *, knots: Value | None = None, Boundary_knots: Value | None = None
) -> Value:
    """Cubic between the knots, which lie at evenly spaced quantiles, and straight beyond the outer two."""
    numbers = column_of(scope, x)

    def place_knots() -> Floats:
        known = present(numbers)
        if (df is None) == (knots is None):
            raise RlmemError(
                f"{scope.call} needs either its df, as in ns(x, 3), or knots, as in ns(x, knots = c(1, 2))."
            )
        if len(np.unique(known)) < 2 or np.isinf(known).any():
            raise RlmemError(f'{scope.call} needs finite values of "{x.name}" that vary.')
        ends = np.array([known.min(), known.max()]) if Boundary_knots is None else _listed(scope, Boundary_knots)
        inside = known[(known >= ends[0]) & (known <= ends[-1])]
        if len(ends) != 2 or not len(inside):
            raise RlmemError(f"In {scope.call}, Boundary.knots must be two numbers with some of the data between them.")
        if knots is not None:
            inner = _listed(scope, knots)
        else:
            assert df is not None
            inner = np.quantile(inside, np.linspace(0, 1, whole(scope, df, "df", 1, HIGHEST_DEGREE) + 1)[1:-1])
        placed = np.concatenate([ends[:1], inner, ends[1:]])
        if not (np.diff(placed) > 0).all() or len(np.unique(known)) < len(placed):
            raise RlmemError(
                f'The knots of {scope.call} must differ, lie inside the range of "{x.name}" and be fewer than its '
                "values. Lower the df, or choose the knots."
            )
        return placed

    return number(_basis(numbers, scope.learn(place_knots)))


def _listed(scope: Scope, value: Value) -> Floats:
    numbers = as_numbers(value)
    if (numbers.ndim and not value.listed) or not np.isfinite(numbers).all() or numbers.size > HIGHEST_DEGREE:
        raise RlmemError(f"In {scope.call}, the knots must be up to {HIGHEST_DEGREE} numbers, as in c(1, 2).")
    return np.sort(numbers, axis=None)


def _basis(x: Floats, knots: Floats) -> Floats:
    from scipy.interpolate import BSpline

    padded = np.pad(knots, 3, mode="edge")
    # The first B-spline is left out, for the intercept. The rest are combined so as not to bend at the ends.
    splines = BSpline(padded, np.eye(len(knots) + 2)[:, 1:], 3)
    straight = np.linalg.qr(splines(knots[[0, -1]], nu=2).T, mode="complete")[0][:, 2:]
    inside = np.clip(x, knots[0], knots[-1])
    return (splines(inside) + splines(inside, nu=1) * (x - inside)[:, None]) @ straight
