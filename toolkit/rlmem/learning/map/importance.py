"""Importance sampling of one person's posterior, where a normal that is fitted at its peak will not do."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import betaln, logsumexp, softmax, stdtrit

from rlmem.core.array_types import Floats
from rlmem.core.seeds import DEFAULT_SEED, stream

AT_ONCE = 64
ROUNDS = (4, 4, 4, 8, 24)  # times AT_ONCE draws
DEGREES = 3
T_PEAK = -np.log(DEGREES) / 2 - betaln(0.5, DEGREES / 2)  # the log density of the t distribution at 0


def weighted_draws(
    height: Callable[[Floats], Floats], centre: Floats, covariance: Floats
) -> tuple[float, Floats, Floats]:
    """The log integral of exp(`height`), and draws with weights that sum to 1.

    Each round moves the proposal to the last one's draws. It has a t distribution of its own along each principal
    axis, so that it can widen along one alone. Everyone gets the same random numbers, in a Latin hypercube.
    """
    generator, k = stream(DEFAULT_SEED, "importance"), len(centre)
    covariance = _stretched(height, centre, covariance)
    for size in AT_ONCE * np.array(ROUNDS):
        strata = generator.permuted(np.tile(np.arange(size)[:, None], k), axis=0)
        t = _quantiles(size)[strata]
        variances, axes = np.linalg.eigh(covariance)
        draws = centre + (t * np.sqrt(variances)) @ axes.T
        proposal = (T_PEAK - (DEGREES + 1) / 2 * np.log1p(t**2 / DEGREES) - np.log(variances) / 2).sum(axis=1)
        ratios = height(draws) - proposal
        # No weight may be so large that the next proposal collapses on a few draws.
        capped = softmax(np.minimum(ratios, np.sort(ratios)[-k - 2]))
        centre = capped @ draws
        covariance = covariance / 10 + (capped * (draws - centre).T) @ (draws - centre)
    return float(logsumexp(ratios) - np.log(size)), draws, softmax(ratios)


@cache
def _quantiles(size: int) -> Floats:
    """The middles of that many equally likely slices of the t distribution."""
    return stdtrit(DEGREES, (np.arange(size) + 0.5) / size)


def _stretched(height: Callable[[Floats], Floats], centre: Floats, covariance: Floats) -> Floats:
    """The covariance with the spread that the surface has along each principal axis, up to 1,000 times as wide."""
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(variances)
    steps = np.outer([-1, 1], np.geomspace(0.1, 1000, AT_ONCE // 2)).ravel()
    squares = [softmax(height(centre + steps[:, None] * axis) + np.log(np.abs(steps))) @ steps**2 for axis in root.T]
    return (root * np.fmax(squares, 1)) @ root.T
