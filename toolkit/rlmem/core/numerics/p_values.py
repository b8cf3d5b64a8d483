"""From estimates and test statistics to p values and 95% intervals."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rlmem.core.array_types import Floats, Integers

ALPHA = 0.05
TAILS = np.array([ALPHA / 2, 1 - ALPHA / 2])
# Beyond this the noncentral series are slow or fail, and the noise of the numerator no longer matters.
LARGEST_NONCENTRALITY = 1e8


def critical_value(df: ArrayLike, alpha: float | Floats = ALPHA) -> Floats:
    """Half the width of a t interval, in standard errors."""
    return -np.where(np.isinf(df), special.ndtri(alpha / 2), special.stdtrit(df, alpha / 2))


def two_sided_p(statistic: Floats, df: Floats | int) -> Floats:
    return 2 * special.stdtr(df, -np.abs(statistic))


def term_columns(terms: Sequence[str], estimate: ArrayLike, se: ArrayLike, df: ArrayLike, null: float = 0) -> dict:
    """The `TERM_COLUMNS` of two-sided t tests against `null`. An infinite `df` gives z tests."""
    estimate, se, df = np.broadcast_arrays(*(np.array(part, dtype=float, ndmin=1) for part in (estimate, se, df)))
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = (estimate - null) / se
    margin = critical_value(df) * se
    return {
        "term": list(terms),
        "estimate": estimate,
        "se": se,
        "statistic": statistic,
        "df": df,
        "p": two_sided_p(statistic, df),
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
    }


def f_columns(terms: Sequence[str], statistic: Floats, df1: Integers, df2: int | Floats) -> dict:
    """The columns of a table of F tests."""
    return {
        "term": list(terms),
        "statistic": statistic,
        "df1": df1,
        "df2": df2,
        "p": special.fdtrc(df1, df2, statistic),
    }


def t_noncentrality_limits(t: float, df: float) -> Floats:
    """The noncentralities under which `t` is the 97.5th and the 2.5th percentile."""
    if t * t > LARGEST_NONCENTRALITY:
        return np.sort(t * np.sqrt(_variance_ratio_limits(df)))
    step = np.sqrt(1 + t * t / (2 * df))
    return np.array([_invert(lambda ncp: special.nctdtr(df, ncp, t), tail, t, step) for tail in TAILS[::-1]])


def f_noncentrality_limits(f: float, df1: float, df2: float) -> Floats:
    """The noncentralities under which `f` is the 97.5th and the 2.5th percentile, or 0 where there is none."""
    centre = f * df1
    if centre > LARGEST_NONCENTRALITY:
        return centre * _variance_ratio_limits(df2)

    def cdf(ncp: float) -> float:
        return special.ncfdtr(df1, df2, ncp, f) if ncp > 0 else special.fdtr(df1, df2, f)

    step = 1 + np.sqrt(4 * centre + 2 * centre**2 / df2)
    return np.array([_invert(cdf, tail, centre, step) if cdf(0) > tail else 0.0 for tail in TAILS[::-1]])


def _variance_ratio_limits(df: float) -> Floats:
    return special.chdtri(df, TAILS[::-1]) / df


def _invert(cdf: Callable[[float], float], target: float, centre: float, step: float) -> float:
    """The noncentrality at which `cdf`, which falls from 1 to 0 around `centre`, equals `target`."""
    from scipy.optimize import brentq

    def excess(ncp: float) -> float:
        # SciPy gives NaN far out in the tails.
        return (float(ncp < centre) if math.isnan(share := cdf(ncp)) else share) - target

    side = np.sign(excess(centre))
    while math.isfinite(step) and side * excess(centre + side * step) > 0:
        step *= 2
    return brentq(excess, centre, centre + side * step) if side else centre
