"""Summaries of draws, for hundreds of quantities at once. Arrays are (quantities, chains, draws).

R-hat and effective size follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). ArviZ gives the same numbers one
quantity at a time, which would take longer than the sampling that they steer.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.special import ndtri

from rlmem.core.array_types import Floats

RHAT_BELOW = 1.01
LEAST_ESS = 400
VALUES_AT_ONCE = 500_000


def diagnose(draws: Floats) -> Floats:
    """(3, quantities): rank-normalised split R-hat, and the bulk and tail effective sizes. NaN for a constant."""
    parts = np.array_split(draws, min(len(draws), 1 + draws.size // VALUES_AT_ONCE))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.concatenate([_diagnose(part) for part in parts], axis=1)


def shortfall(diagnostics: Floats) -> Floats:
    """About how many times as long each quantity's chains must be. Below 1, it has converged."""
    rhat, bulk, tail = diagnostics
    needed = np.maximum((rhat - 1) / (RHAT_BELOW - 1), np.nextafter(LEAST_ESS, 0) / np.minimum(bulk, tail))
    return np.nan_to_num(needed, nan=np.inf, posinf=np.inf)


def effective_size(chains: Floats) -> Floats:
    """Of the mean, with Geyer's initial monotone sequence of autocorrelations. NaN for a constant."""
    _, m, n = chains.shape
    means = chains.mean(axis=2, keepdims=True)
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(chains - means, length)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), length)[:, : n - n % 2] / n
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    correlation = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / np.where(total > 0, total, np.nan)
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    return m * n / np.maximum(2 * pairs.clip(0).sum(axis=1) - 1, 1 / np.log10(m * n))


def intervals(draws: Floats) -> dict[str, Floats]:
    """The median, and the narrowest interval that holds 95% of each quantity's draws."""
    ordered = np.sort(draws.reshape(len(draws), -1), axis=1)
    rows, n = np.arange(len(ordered)), ordered.shape[1]
    inside = int(0.95 * n)
    first = (ordered[:, inside:] - ordered[:, : n - inside]).argmin(axis=1)
    median = (ordered[:, (n - 1) // 2] + ordered[:, n // 2]) / 2
    return {"median": median, "hdi_low": ordered[rows, first], "hdi_high": ordered[rows, first + inside]}


def _diagnose(draws: Floats) -> Floats:
    half = draws.shape[2] // 2
    split = np.concatenate([draws[:, :, :half], draws[:, :, -half:]], axis=1)
    scores, ordered = _normal_scores(split)
    low, median, high = np.quantile(ordered, [0.05, 0.5, 0.95], axis=1)[:, :, None, None]
    rhat = np.maximum(_rhat(scores), _rhat(_normal_scores(np.abs(split - median))[0]))
    # A quantile that many draws share, as at a bound, has no Monte Carlo error.
    tail = np.fmin(*(effective_size((split <= edge).astype(np.float32)) for edge in (low, high)))
    return np.array([rhat, effective_size(scores), tail])


def _normal_scores(chains: Floats) -> tuple[NDArray[Any], Floats]:
    """The normal quantile of each draw's rank, with ties sharing their mean rank; and the sorted draws."""
    flat = chains.reshape(len(chains), -1)
    n, order = flat.shape[1], flat.argsort(axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    begins = np.ones(flat.shape, dtype=bool)
    begins[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(begins)
    lengths = np.diff(firsts, append=flat.size)
    table = ndtri((np.arange(2 * n) / 2 + 5 / 8) / (n + 1 / 4)).astype(np.float32)
    scores = np.empty(flat.shape, dtype=np.float32)
    np.put_along_axis(scores, order, table[2 * (firsts % n) + lengths - 1].repeat(lengths).reshape(flat.shape), axis=1)
    return scores.reshape(chains.shape), ordered


def _rhat(chains: Floats) -> Floats:
    n = chains.shape[2]
    between, within = chains.mean(axis=2).var(axis=1, ddof=1), chains.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between.astype(float) / within + (n - 1) / n)
