"""Log Γ for the families with a shape or two. A "series" is a value with its first three derivatives, (4, n)."""

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.mixed.engine import kernels
from rlmem.mixed.engine.rows import ByExtra, Rows
from rlmem.mixed.families.base.links import NORMAL_PEAK, Link


def remainder(x: Floats | float) -> Floats:
    """The series, in log x, of what Stirling's formula leaves of log Γ(x)."""
    x = np.array(x, dtype=float, ndmin=1)
    out = np.empty((4, len(x)))
    kernels.stirling_remainder(x, out)
    return out


def rising(x: Floats | float, steps: Floats) -> Floats:
    """The series, in log x, of log(Γ(x + steps) / (Γ(x) x^steps)). It stays precise as it vanishes with a large x."""
    growth, added, kept = np.log1p(steps / x), steps / (x + steps), x / (x + steps)
    after, both = remainder(x + steps), added * kept
    return np.array([
        (x + steps - 0.5) * growth - steps + after[0],
        x * growth - steps + added / 2 + kept * after[1],
        x * (growth - added) - both / 2 + both * after[1] + kept**2 * after[2],
        x * (growth - 2 * added + both) + both * (kept - added) * (0.5 - after[1])
        + 3 * both * kept * after[2] + kept**3 * after[3],
    ]) - remainder(x)  # fmt: skip


def log_shares(link: Link, eta: Floats) -> tuple[Floats, Floats]:
    """The series, in η, of the log of the mean and of the log of 1 - mean."""
    if link.name == "probit":
        return _log_normal_share(eta), _log_normal_share(-eta) * np.array([[1], [-1], [1], [-1]])
    log_share = np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))
    share, rest = np.exp(log_share), np.exp(log_share - eta)
    bends = [-share * rest, share * rest * (share - rest)]
    return np.array([log_share, rest, *bends]), np.array([log_share - eta, -share, *bends])


def _log_normal_share(eta: Floats) -> Floats:
    log_share = special.log_ndtr(eta)
    first = NORMAL_PEAK * np.exp(-(eta**2) / 2 - log_share)
    second = -first * (first + eta)
    return np.array([log_share, first, second, -second * (first + eta) - first * (second + 1)])


def rows_of_shapes(parts: tuple[Floats, Floats], shares: tuple[Floats, Floats], whole: Floats) -> Rows:
    """The rows of a likelihood with the shapes mean x precision and (1 - mean) x precision.

    It is the sum of two `parts`, each a series in the log of its shape, and of a series in the log of the `whole`
    precision, which is the one extra parameter. `shares` are the `log_shares`.
    """
    loglik, by_loglik = whole[0], whole[1]
    score = weight = slope = by_score = by_weight = np.zeros(shares[0].shape[1])
    for (value, first, second, third), (_, step, bend, twist) in zip(parts, shares, strict=True):
        loglik, by_loglik = loglik + value, by_loglik + first
        score, by_score = score + first * step, by_score + second * step
        weight = weight - second * step**2 - first * bend
        through_shape = third * step**2 + second * bend
        by_weight = by_weight - through_shape
        slope = slope - (through_shape + 2 * second * bend) * step - first * twist
    return Rows(loglik, score, weight, weight, slope, ByExtra(by_loglik, by_score, by_weight))
