"""The interval of a correlation, which both the classical tests and the recovery studies report."""

from statistics import NormalDist

import numpy as np

from rlmem.core.array_types import Floats


def fisher_interval(r: Floats | float, df: Floats | int, inflation: Floats | float = 1) -> tuple[Floats, Floats]:
    """95% limits, tanh(atanh(r) ± 1.96 √(inflation / (df − 1))), where `df` is that of the test: n − 2 for a pair."""
    with np.errstate(divide="ignore", invalid="ignore"):
        margin = NormalDist().inv_cdf(0.975) * np.sqrt(inflation / np.where(df > 1, df - 1, np.nan))
        return np.tanh(np.arctanh(r) - margin), np.tanh(np.arctanh(r) + margin)
