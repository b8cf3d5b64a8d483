"""Running the chains of one cell: warm-up, then sampling until they agree or reach the cap."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_count
from rlmem.core.parallel.workers import run_tasks
from rlmem.learning.convergence import diagnose, shortfall
from rlmem.learning.hierarchical.populations import space_of
from rlmem.learning.hierarchical.sampler.chain import Chain, Draws, Tuning
from rlmem.learning.hierarchical.sampler.tuning import retrained, untrained, used_entries
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.task.batch import Batch

WINDOWS = (0.06, 0.06, 0.13, 0.25, 0.5)  # shares of the warm-up, after each of which the moves are tuned anew
LONGEST_WINDOW = 1000  # in a longer one, the draws that fit in memory would be too far apart to show how they mix
LEAST_WARMUP, LEAST_DRAWS = 200, 20
DRAWS_KEPT = 2500  # by a chain; past that, or past the number asked for, every other one is dropped
MOST_CHAINS, MOST_ITERATIONS = 64, 10_000_000
MOST_VALUES = 250_000_000
TRIALS_AT_ONCE = 10_000_000  # compiled code cannot be interrupted, so it returns about twice a second
# Told the iterations that each chain has run, and those that it is now expected to need.
Watcher = Callable[[int, int], None]


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How long to sample. Lengths are iterations of each chain, and only `warmup` counts those that are discarded."""

    chains: int = 4
    warmup: int = 1000
    iterations: int = 3000
    thin: int = 3
    max_iterations: int = 200_000

    @classmethod
    def stated(cls, **settings: int | None) -> "Sampling":
        """From the settings that are not None. The default of each length yields to the other, if that is stated."""
        given = {name: value for name, value in settings.items() if value is not None}
        for name, value in given.items():
            require_count(name, value, MOST_CHAINS if name == "chains" else MOST_ITERATIONS)
        usual = {
            "iterations": min(cls.iterations, given.get("max_iterations", cls.iterations)),
            "max_iterations": max(cls.max_iterations, given.get("iterations", 0)),
        }
        return cls(**usual | given)

    def at_most_default(self) -> "Sampling":
        """For refits by the hundred, which must converge but need no longer chains than that takes."""
        usual = Sampling()
        return replace(
            self, **{name: min(getattr(self, name), getattr(usual, name)) for name in ("warmup", "iterations", "thin")}
        )

    def __post_init__(self) -> None:
        if self.chains < 2:
            raise RlmemError("chains must be at least 2, since convergence is judged by comparing them.")
        if self.warmup < LEAST_WARMUP:
            raise RlmemError(f"warmup must be at least {LEAST_WARMUP}.")
        if self.iterations > self.max_iterations:
            raise RlmemError(f"iterations, {self.iterations:,}, exceeds max_iterations, {self.max_iterations:,}.")
        if self.iterations < LEAST_DRAWS * self.thin:
            raise RlmemError(f"iterations must be at least {LEAST_DRAWS} times thin, which is {self.thin}.")


@dataclass(frozen=True)
class Posterior:
    """One cell's draws.

    Attributes:
        people: (people, parameters, chains, draws), with the parameters of `Specification.names`.
        loglik: (people, chains, draws).
        group: (free parameters, 2, chains, draws): the mean and precision, or the scale and NaN.
        people_checks, group_checks: R-hat, bulk and tail effective size: (3, people, free parameters), and
            (3, free parameters, 2).
        iterations: Of each chain, after warm-up.
    """

    people: Floats
    loglik: Floats
    group: Floats
    people_checks: Floats
    group_checks: Floats
    iterations: int

    @property
    def checks(self) -> Floats:
        """(3, quantities), for everything that was sampled."""
        return np.hstack([self.group_checks[:, ~np.isnan(self.group[:, :, 0, 0])], self.people_checks.reshape(3, -1)])

    @property
    def converged(self) -> bool:
        return bool(shortfall(self.checks).max() < 1)

    def spaced(self, number: int) -> Floats:
        """Up to `number` joint draws, evenly spaced over the chains: (draws, people, parameters)."""
        draws = self.people.reshape(*self.people.shape[:2], -1)
        picked = np.linspace(0, draws.shape[2] - 1, min(number, draws.shape[2])).astype(int)
        return np.ascontiguousarray(draws[:, :, picked].transpose(2, 0, 1))


def _windows(warmup: int) -> list[int]:
    parts = [(share * warmup, math.ceil(share * warmup / LONGEST_WINDOW)) for share in WINDOWS]
    return [round(length / pieces) for length, pieces in parts for _ in range(pieces)]


def _advanced(tuning: Tuning, draws: int, thin: int, gain: float, chain: Chain) -> tuple[Chain, Draws]:
    """The chain comes back with its draws, since on a cluster it is a copy that has moved on."""
    return chain, chain.run(tuning, draws, thin, gain)


def sample(
    engine: Engine,
    batch: Batch,
    sampling: Sampling,
    generators: Sequence[np.random.Generator],
    jobs: int | None = 1,
    watch: Watcher | None = None,
) -> Posterior:
    """Sample one cell, with a chain for each generator. The draws do not depend on `jobs`."""
    space, k = space_of(engine.specification), len(engine.specification.free)
    size, most_kept = len(batch.sizes), max(DRAWS_KEPT, sampling.iterations // sampling.thin)
    if sampling.chains * most_kept * size * (len(engine.specification.names) + 1) > MOST_VALUES:
        raise RlmemError(f"The draws for {size:,} people would not fit in memory. Use fewer chains, or raise thin.")
    chains = [Chain(engine, batch, space, generator) for generator in generators]
    used, tuning = used_entries(space), untrained(space, size)
    expected = sampling.warmup + sampling.iterations

    def run(draws: int, thin: int, gain: float = 0.0) -> Draws:
        at_once, parts = max(1, TRIALS_AT_ONCE // (2 * thin * len(batch.records))), []
        for done in range(0, draws, at_once):
            now = min(at_once, draws - done)
            ran = run_tasks(partial(_advanced, tuning, now, thin, gain), chains, jobs=jobs, threads=True)
            chains[:], kept = zip(*ran, strict=True)
            parts.append(kept)
            if watch:
                watch(chains[0].done, expected)
        people, group = (np.concatenate([[kept[i] for kept in part] for part in parts], axis=1) for i in (0, 1))
        return Draws(people, group, np.sum([kept.jumps for part in parts for kept in part], axis=0))

    for window, length in enumerate(_windows(sampling.warmup)):
        thin = 1 + length // 400
        people, group, jumps = run(length // thin, thin, gain=0.2 if window < 3 else 0.1)
        settled = slice(people.shape[1] // 2 if window < 3 else 0, None)
        draws = Draws(people[:, settled], group[:, settled], jumps)
        tuning = retrained(tuning, space, draws, thin)

    thin, iterations, more = sampling.thin, 0, sampling.iterations // sampling.thin
    results, locations = np.empty((*chains[0].position.results.shape, len(chains), 0)), np.empty((k, 2, len(chains), 0))
    while True:
        people, group, _ = run(more, thin)
        iterations += more * thin
        results = np.concatenate([results, people[..., k:].transpose(2, 3, 0, 1)], axis=3)
        locations = np.concatenate([locations, group[..., 2:].transpose(2, 3, 0, 1)], axis=3)
        # Where a likelihood is never finite, no length of chain will help.
        room = sampling.max_iterations - iterations if np.isfinite(results[:, -1]).all() else 0
        checks = np.full((3, k, 2), np.nan)
        checks[:, used] = diagnose(locations[used])
        needed = shortfall(checks[:, used]).max()
        if needed < 1 or room < thin:  # people are many and mix faster, so they are checked last
            everyone = diagnose(results[:, space["column"]].reshape(size * k, len(chains), -1))
            needed = max(needed, shortfall(everyone).max())
            if needed < 1 or room < thin:
                everyone = everyone.reshape(3, size, k)
                return Posterior(results[:, :-1], results[:, -1], locations, everyone, checks, iterations)
        extra = min(room, iterations * (min(max(1.1 * needed, 1.25), 1.5) - 1))
        while results.shape[3] + extra / thin > most_kept and room >= 2 * thin:
            results, locations, thin = results[..., 1::2], locations[..., 1::2], 2 * thin
        more = min(math.ceil(extra / thin), room // thin)
        expected = chains[0].done + more * thin
