"""p values and 95% intervals that allow for a family of tests, by the methods of emmeans."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.core.numerics.p_values import ALPHA, critical_value, two_sided_p

Adjustment = Literal["none", "tukey", "dunnett", "bonferroni", "sidak", "scheffe", "holm", "fdr"]
ADJUSTMENTS = {
    "none": "no adjustment for multiple tests",
    "tukey": "Tukey's adjustment",
    "dunnett": "Dunnett's adjustment (emmeans' approximation)",
    "bonferroni": "Bonferroni's adjustment",
    "sidak": "Šidák's adjustment",
    "scheffe": "Scheffé's adjustment",
    "holm": "Holm's adjustment for p and Bonferroni's for intervals",
    "fdr": "Benjamini and Hochberg's false discovery rate for p and Bonferroni's adjustment for intervals",
}
_NORMAL_STEP = 0.25
_NORMAL_NODES = np.arange(-7, 13, _NORMAL_STEP)


def adjusted(statistic: Floats, df: Floats, adjust: Adjustment, rank: int) -> tuple[Floats, Floats]:
    """Two-sided p values and critical values for one family of t statistics, which span `rank` dimensions."""
    size, tests = np.abs(statistic), len(statistic)
    p = two_sided_p(size, df)
    bonferroni = critical_value(df, ALPHA / tests)
    if adjust == "none" or tests == 1:
        return p, critical_value(df)
    if adjust == "bonferroni":
        return np.minimum(tests * p, 1), bonferroni
    if adjust == "sidak":
        return _sidak(p, tests), critical_value(df, _sidak(np.array(ALPHA), 1 / tests))
    if adjust == "scheffe":
        finite = np.minimum(df, 1e9)
        return special.fdtrc(rank, finite, size**2 / rank), np.sqrt(rank * special.fdtri(rank, finite, 1 - ALPHA))
    if adjust == "holm":
        # statsmodels runs the garbage collector for each family, which takes about 0.08 s.
        order = np.argsort(p)
        p[order] = np.maximum.accumulate(p[order] * np.arange(tests, 0, -1))
        return np.minimum(p, 1), bonferroni
    if adjust == "fdr":
        from statsmodels.stats.multitest import fdrcorrection

        return fdrcorrection(p)[1], bonferroni
    means = (1 + np.sqrt(1 + 8 * tests)) / 2
    weight = 1 if adjust == "tukey" else 1 - 1 / tests

    def tail(at: Floats, df: Floats) -> Floats:
        single = two_sided_p(at, df)
        blend = weight * range_tail(at * np.sqrt(2), means, df) + (1 - weight) * _sidak(single, tests)
        return np.clip(blend, single, np.minimum(tests * single, 1))

    distinct, position = np.unique(np.round(df, 6), return_inverse=True)
    return tail(size, df), _solve(tail, distinct, tests)[position]


def range_tail(q: Floats, means: float, df: Floats) -> Floats:
    """P(Q > q) for the studentised range, by the trapezoid rule over the largest mean and over the log of the SD.

    scipy.stats.studentized_range takes about 0.08 s for each critical value, and each contrast has its own df.
    """
    z, tails = _NORMAL_NODES, np.empty(len(q))
    below = special.ndtr(z)
    largest = _NORMAL_STEP * means * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * below ** (means - 1)
    for index, (width, nu) in enumerate(zip(q, np.minimum(df, 1e9), strict=True)):
        ends = np.log(special.gammaincinv(nu / 2, [1e-12, 1 - 1e-12]) / (nu / 2)) / 2
        log_sd = np.linspace(ends[0], ends[1], 40 + int(12 * (ends[1] - ends[0])))
        density = np.exp(nu * (log_sd - np.expm1(2 * log_sd) / 2))
        too_low = special.ndtr(z - width * np.exp(log_sd)[:, None]) / below
        tails[index] = density @ _sidak(too_low, means - 1) @ largest / density.sum()
    return tails


def _sidak(p: Floats, tests: float) -> Floats:
    with np.errstate(divide="ignore"):
        return -np.expm1(tests * np.log1p(-np.minimum(p, 1)))


def _solve(tail: Callable[[Floats, Floats], Floats], df: Floats, tests: int) -> Floats:
    """Where `tail` is 5%. It is nearly proportional to the level of one test, so rescaling that converges."""
    level = np.full(len(df), ALPHA / tests)
    for _ in range(30):
        correction = ALPHA / tail(critical_value(df, level), df)
        level *= correction
        if np.abs(correction - 1).max() < 1e-5:
            break
    return critical_value(df, level)
