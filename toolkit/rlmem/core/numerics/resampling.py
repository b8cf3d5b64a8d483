"""The nonparametric bootstrap: who is drawn, and what interval and p value the draws give."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_count
from rlmem.core.numerics.p_values import TAILS
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.seeds import stream

# Counts for this many (resample, unit) pairs are held at a time: they stay in the processor's cache.
CHUNK_CELLS = 2**17
FEWEST_PER_CHUNK = 8
# Fewer chunks than this are done before threads could start.
CHUNKS_PER_TASK = 32
FEWEST_RESAMPLES, MOST_RESAMPLES = 100, 2_000_000
LARGEST_FAILED_SHARE = 0.1
MOST_CELLS = 2e10


def require_resamples(resamples: int) -> None:
    require_count("resamples", resamples, MOST_RESAMPLES, least=FEWEST_RESAMPLES)


def resample_counts(generator: np.random.Generator, resamples: int, units: int) -> Floats:
    """How often each unit occurs in each resample, (resamples, units). A unit drawn twice counts as two."""
    drawn = generator.integers(units, size=(resamples, units))
    drawn += units * np.arange(resamples)[:, None]
    counts = np.zeros(drawn.size)
    np.add.at(counts, drawn.ravel(), 1.0)
    return counts.reshape(drawn.shape)


def bootstrap(
    statistic: Callable[[Floats], Floats],
    values: Floats,
    resamples: int,
    seed: int,
    jobs: int | None = 1,
    purpose: int = 0,
) -> tuple[Floats, int]:
    """Draws (statistics, resamples) of a function of column sums, and how many resamples had to be redrawn.

    `values` has a row for each unit. `statistic` turns its sums over resampled units, (columns, resamples), into
    (statistics, resamples), with NaN where a resample is singular. The draws do not depend on `jobs`; each
    `purpose` has its own.
    """
    units = len(values)
    require_resamples(resamples)
    if units * resamples > MOST_CELLS:
        raise RlmemError(f"resamples: {resamples:,} resamples of {units:,} are too many. Ask for fewer.")
    size = max(CHUNK_CELLS // units, FEWEST_PER_CHUNK)

    def draw(start: int) -> tuple[Floats, int]:
        generator = stream(seed, "bootstrap", purpose, start)
        wanted, failed, parts = min(size, resamples - start), 0, []
        while wanted and failed <= resamples:
            draws = statistic(values.T @ resample_counts(generator, wanted, units).T)
            good = np.isfinite(draws).all(axis=0)
            wanted = int((~good).sum())
            failed += wanted
            parts.append(draws[:, good] if wanted else draws)
        return np.hstack(parts), failed

    starts = range(0, resamples, size)
    tasks = [starts[first : first + CHUNKS_PER_TASK] for first in range(0, len(starts), CHUNKS_PER_TASK)]
    done = run_tasks(lambda task: [draw(start) for start in task], tasks, jobs=jobs, threads=True)
    chunks = [chunk for task in done for chunk in task]
    failed = sum(failures for _, failures in chunks)
    if failed > LARGEST_FAILED_SHARE * (resamples + failed):
        raise RlmemError(
            f"{failed / (resamples + failed):.0%} of the bootstrap resamples were singular, and the limit is "
            f"{LARGEST_FAILED_SHARE:.0%}. The sample is too small, or a variable has the same value for nearly "
            "everyone: leave that variable out or merge its rare levels."
        )
    return np.hstack([draws for draws, _ in chunks]), failed


def redrawn_notes(failed: int) -> list[str]:
    """The note that counts singular resamples, if there were any."""
    return [f"Singular bootstrap resamples were drawn again: {failed:,}."] if failed else []


class Interval(NamedTuple):
    """What the draws say of one estimate. With `p_is_bound`, no draw crossed zero and p is less than stated."""

    se: float
    p: float
    ci_low: float
    ci_high: float
    p_is_bound: bool


def bootstrap_interval(draws: Floats, estimate: float, leave_one_out: Floats | None = None) -> Interval:
    """The percentile interval or, given the leave-one-out estimates, the BCa interval (Efron, 1987).

    With G the distribution of the draws, z0 = Φ⁻¹(G(estimate)) and the acceleration A = Σd³ / (6 (Σd²)^1.5), the
    limits are the quantiles at Φ(z0 + (z0 + q) / (1 − A (z0 + q))). p is the level at which a limit reaches zero,
    so the two agree. The percentile interval is the case z0 = A = 0.
    """
    ordered = np.sort(draws)
    total = len(ordered)
    if ordered[-1] - ordered[0] <= 1e-12 * np.abs(ordered[[0, -1]]).max():
        return Interval(np.nan, np.nan, np.nan, np.nan, False)

    def share_below(value: float) -> float:
        return float(np.searchsorted(ordered, value, "left") + np.searchsorted(ordered, value, "right")) / (2 * total)

    def quantile_of(share: float) -> float:
        return ndtri(np.clip(share, 1 / total, 1 - 1 / total))

    bias = acceleration = 0.0
    if leave_one_out is not None:
        bias = quantile_of(share_below(estimate))
        influence = leave_one_out.mean() - leave_one_out
        if influence.any():
            acceleration = (influence**3).sum() / (6 * (influence**2).sum() ** 1.5)
    shifted = bias + ndtri(TAILS)
    levels = ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-12))
    # Limits are draws, never between two: then zero is outside them exactly when p is below 5%.
    low, high = ordered[np.minimum((levels * total).astype(int), total - 1)]
    below = share_below(0)
    u = quantile_of(below) - bias
    p = 2 * ndtr(-abs(u / max(1 + acceleration * u, 1e-12) - bias))
    return Interval(float(ordered.std(ddof=1)), max(p, 2 / total), low, high, not ordered[0] <= 0 <= ordered[-1])
