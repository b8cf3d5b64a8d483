"""Fitting a normal population, given only each person's log-likelihood at any points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.seeds import stream
from rlmem.learning.population.normal import Population, Slope, climbed, sampling_noise, slope_at, typical_size
from rlmem.learning.population.peaks import add_second_peaks
from rlmem.learning.population.points import BLOCK, Loglik, Points, Sampler

FIRST_SD = 1.5
MOST_ROUNDS, MOST_REPAIRS, MOST_STEPS = 40, 4, 10
SHARE_SETTLED = 0.8
FINAL_BLOCKS, MOST_BLOCKS_EACH = 8, 32  # the second on average
# Effective numbers of points: below the first a person gets more, and below the second their posterior is in doubt.
AMPLE, TOO_FEW = 200, 40
# In squared standard errors.
EXACT, NEAR = 1e-4, 1.0
SHARE_KEPT = 0.4  # of the effective number of points, when the population moves
# A coefficient's Monte Carlo error in its standard errors: what is aimed at, and what needs a caveat.
WANTED_NOISE, MOST_NOISE = 0.02, 0.1
# What that aim may cost: blocks for each person times the square of their number of values, and blocks in all.
MOST_WORK_EACH, MOST_BLOCKS = 2048, 16_384


class NoLikelihoodError(Exception):
    """Some `people` have no finite likelihood at any of their points."""

    def __init__(self, people: Flags) -> None:
        self.people = people


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted population, with the points of its people. `keys` seed each person's random numbers."""

    population: Population
    points: Points
    slope: Slope
    keys: Integers

    @cached_property
    def _weighed(self) -> tuple[Floats, Floats]:
        return self.points.weighed(self.population.normals)

    @property
    def weights(self) -> Floats:
        return self._weighed[0]

    @property
    def logliks(self) -> Floats:
        """Each person's marginal log-likelihood."""
        return self._weighed[1]

    @property
    def effective_sizes(self) -> Floats:
        return self.points.effective_sizes(self.weights)

    @property
    def loglik_error(self) -> float:
        """The Monte Carlo error of their sum, had the points been independent. Sobol points do better."""
        return float(np.sqrt(np.sum(1 / self.effective_sizes - 1 / self.points.sizes)))

    @cached_property
    def noise(self) -> float:
        return sampling_noise(self.population, self.points, self.slope)

    @property
    def converged(self) -> bool:
        return self.slope.is_peak and self.slope.distance < (NEAR + self.population.size / 20) / 4


def fit_population(loglik: Loglik, design: Floats, keys: Integers, seed: int, noise: float | None = None) -> Solution:
    """The population for a `design` (people, q, p) whose columns have about unit size.

    Rounds of a few points bring the population and each person's proposal close together. Many points are then drawn
    once, and the population is fitted to those. That is repeated with more points while they leave more Monte Carlo
    error in its coefficients than any given `noise`.
    """
    people, q, p = design.shape
    everyone, blocks = np.arange(people), 2 ** int(np.log2(max(q * q // 16, 1)))
    population = Population(design, np.zeros(p), FIRST_SD * np.eye(q))
    sampler = Sampler(loglik, generators_of(keys, seed, "points"), population.normals)
    for done in range(MOST_ROUNDS):
        points = _drawn(sampler, everyone, blocks if done else 2 * blocks, population)
        slope = slope_at(population, points)
        population = climbed(population, points, slope, SHARE_KEPT * typical_size(population, points))
        settled = sampler.adapt(everyone, points, population.normals)
        if slope.distance < NEAR + population.size / 20 and settled.mean() >= SHARE_SETTLED:
            break
        if done % 8 == 7:
            blocks = min(2 * blocks, FINAL_BLOCKS)

    blocks, most = max(FINAL_BLOCKS, 2 * blocks), min(MOST_WORK_EACH / max(q, 4) ** 2, MOST_BLOCKS / people)
    solution = _finished(sampler, population, blocks, keys)
    add_second_peaks(sampler, solution.population.normals, solution.logliks, generators_of(keys, seed, "peaks"))
    if sampler.has_second.any():
        solution = _finished(sampler, solution.population, blocks, keys)
    while noise and 2 * blocks <= most and solution.converged and solution.noise > noise:
        blocks *= 4 if 4 * blocks <= most else 2
        sampler.adapt(everyone, solution.points, solution.population.normals)
        solution = _finished(sampler, solution.population, blocks, keys)
    return solution


def _finished(sampler: Sampler, population: Population, blocks: int, keys: Integers) -> Solution:
    """From so many blocks each, and from more for anyone whose posterior they cover poorly."""
    people, everyone = len(keys), np.arange(len(keys))
    solution = _maximised(population, _drawn(sampler, everyone, blocks, population), keys)
    for _ in range(MOST_REPAIRS):
        poor = np.flatnonzero(solution.effective_sizes < AMPLE) if solution.converged else everyone
        if not len(poor):
            break
        population = solution.population
        for _ in range(2):
            sampler.adapt(poor, _drawn(sampler, poor, blocks // 2, population), population.normals)
        if len(poor) * blocks <= people * MOST_BLOCKS_EACH / 2:
            blocks *= 2
        solution = _maximised(
            population, solution.points.replacing(poor, _drawn(sampler, poor, blocks, population)), keys
        )
    return solution


def generators_of(keys: Integers, seed: int, purpose: str) -> list[np.random.Generator]:
    return [stream(seed, purpose, int(key)) for key in keys]


def _drawn(sampler: Sampler, people: Integers, blocks: int, population: Population) -> Points:
    points = sampler.draw(people, blocks, population.normals)
    if (lost := np.isneginf(points.log_ratios).reshape(len(people), blocks * BLOCK).all(axis=1)).any():
        raise NoLikelihoodError(np.isin(np.arange(len(population.design)), people[lost]))
    return points


def _maximised(population: Population, points: Points, keys: Integers) -> Solution:
    slope, least_size = slope_at(population, points), SHARE_KEPT * typical_size(population, points)
    for _ in range(MOST_STEPS):
        if slope.distance < EXACT or (moved := climbed(population, points, slope, least_size)) is population:
            break
        population, slope = moved, slope_at(moved, points)
    return Solution(population, points, slope, keys)
