"""Tests of several combinations of coefficients at once."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.formula.term_hypotheses import term_hypotheses
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.inference.hypotheses import estimable_part
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.standardising import depends_on

ANOVA_COLUMNS = ["term", "statistic", "df_term", "df", "p"]


class JointTest(NamedTuple):
    """F on `df_term` and `df` degrees of freedom or, where `df` is infinite, chi-square on `df_term`."""

    statistic: float
    df_term: int
    df: float
    p: float


def anova_table(model: Model, estimates: Estimates) -> pd.DataFrame:
    """The type III test of each term. It is blank if separation or empty cells leave nothing to test."""
    rows = []
    for term, hypothesis in term_hypotheses(model.design).items():
        weights = estimable_part(model, hypothesis, model.arrays.basis.null)
        own = len(model.family.own_coefficients)
        if not len(weights) or (model.separation and depends_on(model.separation.unbounded, weights[:, own:]).any()):
            rows.append((term, np.nan, len(weights), np.nan, np.nan))
        else:
            rows.append((term, *wald_test(estimates.under_null(weights), weights)))
    return pd.DataFrame(rows, columns=ANOVA_COLUMNS)


def wald_test(estimates: Estimates, weights: Floats) -> JointTest:
    if estimates.errors is not None and estimates.has_df:
        f, df = estimates.errors.joint(weights, estimates.coefficients)
        return JointTest(f, len(weights), df, special.fdtrc(len(weights), df, f))
    axes = _independent(weights, estimates.covariance)
    squares, size = float(np.sum((axes @ estimates.coefficients) ** 2)), len(axes)
    if estimates.variation is None:
        return JointTest(squares, size, np.inf, special.chdtrc(size, squares))
    df, scaling = _kenward_roger(estimates, weights) if estimates.kenward_roger else (_pooled(estimates.df(axes)), 1.0)
    return JointTest(scaling * squares / size, size, df, special.fdtrc(size, df, scaling * squares / size))


def likelihood_ratio_test(statistic: float, size: int, larger: Estimates, weights: Floats) -> JointTest:
    """The test of `size` parameters, among them the combinations `weights` of the larger model's coefficients.

    Under small-sample inference, p is that of the F which the statistic stands for. In a balanced linear model it is
    exactly N log(1 + size F / df), where maximum likelihood takes df / N of the variance that REML does.
    """
    if larger.uncorrected is None or not len(weights):
        return JointTest(statistic, size, np.inf, special.chdtrc(size, statistic))
    axes = _independent(weights, larger.covariance)
    df = _pooled(larger.df(axes))
    units = df * len(axes) / np.trace(axes @ larger.uncorrected @ axes.T)
    return JointTest(statistic, size, df, special.fdtrc(size, df, np.expm1(min(statistic / units, 700)) * df / size))


def variance_p(statistic: float, size: int) -> float:
    """p for a variance and its `size - 1` covariances. It cannot fall below 0 (Stram and Lee, 1994)."""
    fewer = special.chdtrc(size - 1, statistic) if size > 1 else float(statistic < 1e-6)
    return float(fewer + special.chdtrc(size, statistic)) / 2


def _independent(weights: Floats, covariance: Floats) -> Floats:
    """The same hypothesis on its principal axes, each with a variance of 1."""
    variances, axes = np.linalg.eigh(weights @ covariance @ weights.T)
    if variances[0] < 1e-10 * variances[-1]:
        # Columns in very different units, as of a raw polynomial, would drown the smaller axes.
        weights = weights / np.sqrt(np.einsum("ki,ki->k", weights @ covariance, weights))[:, None]
        variances, axes = np.linalg.eigh(weights @ covariance @ weights.T)
    real = variances > 1e-14 * variances[-1]
    return (axes[:, real] / np.sqrt(variances[real])).T @ weights


def _pooled(dfs: Floats) -> float:
    """The df of the F whose mean is that of the axes' mean t², as in lmerTest."""
    if dfs.min() <= 2:
        return float(dfs.min())
    return float(2 + len(dfs) / np.sum(1 / (dfs - 2)))


def _kenward_roger(estimates: Estimates, weights: Floats) -> tuple[float, float]:
    """The df and the factor on F of Kenward and Roger (1997), in their symbols."""
    assert estimates.variation is not None
    axes = _independent(weights, estimates.varying_covariance)
    q, changes = len(axes), axes @ estimates.variation @ axes.T
    a1, a2 = np.sum(np.einsum("kii->k", changes) ** 2), np.sum(changes**2)
    if a1 > (1 - 1e-6) * q * a2:
        # All axes share one error term, so F is exact. The formulas below agree, but are 0/0 at 2 df.
        return float(2 * q / a2), 1.0
    b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
    c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
    rho = ((1 - a2 / q) / (1 - c2 * b)) ** 2 * (1 + c1 * b) / (1 - c3 * b) / q
    df = 4 + (q + 2) / (q * rho - 1)
    return float(df), float(df * (1 - a2 / q) / (df - 2))
