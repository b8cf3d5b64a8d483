"""The unequal-variance model of confidence ratings, by maximum likelihood (Dorfman & Alf, 1969)."""

import numpy as np
from scipy.special import ndtr, ndtri

from rlmem.core.array_types import Floats

# Of the gradient of the mean log-likelihood: what the search aims for, and what counts as a maximum.
AIM, TOLERANCE = 1e-8, 1e-5


def fit_binormal(counts: Floats) -> tuple[float, float]:
    """The mean and SD of old items' strength, where that of new items is standard normal. NaN if the search fails.

    `counts` is (old then new, ratings from surely new to surely old), and has no zero. Then the maximum exists.
    """
    from scipy.optimize import minimize

    old, new = ndtri(counts.cumsum(axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True))
    # On z scores the model is a line, z(old) = slope · criterion − intercept.
    slope = old.std() / new.std()
    start = [slope * new.mean() - old.mean(), np.log(slope), new[0], *np.log(np.diff(new))]
    with np.errstate(all="ignore"):
        found = minimize(_misfit, start, args=(counts / counts.sum(),), jac=True, method="BFGS", options={"gtol": AIM})
    if not np.abs(found.jac).max() < TOLERANCE:
        return np.nan, np.nan
    sigma = np.exp(-found.x[1])
    return found.x[0] * sigma, sigma


def _misfit(at: Floats, observed: Floats) -> tuple[float, Floats]:
    """Minus the mean log-likelihood, and its gradient in the intercept, log slope, first criterion and log gaps."""
    intercept, slope, gaps = at[0], np.exp(at[1]), np.exp(at[3:])
    criteria = np.cumsum([at[2], *gaps])
    z = np.array([slope * criteria - intercept, criteria])
    # Each difference is taken in the nearer tail, where it is precise.
    from_below, from_above = np.diff(ndtr(z), prepend=0, append=1), -np.diff(ndtr(-z), prepend=1, append=0)
    shares = np.maximum(np.where(np.pad(z, [(0, 0), (1, 0)]) > 0, from_above, from_below), 1e-300)
    by_old, by_new = np.diff(observed / shares, axis=1) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    # A gap moves every criterion above it.
    by_gap = np.cumsum((slope * by_old + by_new)[::-1])[::-1] * [1, *gaps]
    return -(observed * np.log(shares)).sum(), np.array([-by_old.sum(), slope * by_old @ criteria, *by_gap])
