"""Looking for a second peak in each person's posterior.

A proposal settles on one peak, and its points then look sound although they miss the other. Learning models often have
two, such as fast learning with noisy choices and slow learning with sharp ones.
"""

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.learning.population.points import BLOCK, Normals, Sampler

SURVEY_BLOCKS, SURVEY_WIDENING = 2, 1.3
# Squared distances from a proposal, in its SDs. Within the first, a point may still be on the known peak's flank.
FAR, VERY_FAR = 30, 150
FIRST_SIZE = 0.25  # of a scout's proposal, in SDs of the population
ROUNDS = 6
LEAST_MASS = 1e-3  # beside the known peak's
SECOND_WIDENING = 1.3


def add_second_peaks(
    sampler: Sampler, population: Normals, logliks: Floats, generators: list[np.random.Generator]
) -> None:
    """Give the sampler the peaks that it misses. `logliks` are people's marginal ones without them.

    A scout climbs from each person's best point that is far from their proposal. Most come back to the known peak.
    """
    values, heights = _survey(sampler, population, generators)
    distances, everyone = _distances(sampler.proposals, values), np.arange(len(generators))
    for least in (FAR, VERY_FAR):
        open_heights = np.where(distances > least, heights, -np.inf)
        starts = Normals(values[everyone, :, open_heights.argmax(axis=1)], FIRST_SIZE * population.factors)
        people = np.flatnonzero(np.isfinite(open_heights.max(axis=1)) & ~sampler.has_second)
        scout = Sampler(sampler.loglik, generators, starts)
        found = _climbed_elsewhere(scout, people, sampler.proposals, population, logliks)
        sampler.seconds.means[found] = scout.proposals.means[found]
        sampler.seconds.factors[found] = SECOND_WIDENING * scout.proposals.factors[found]
        sampler.has_second[found] = True


def _survey(sampler: Sampler, population: Normals, generators: list[np.random.Generator]) -> tuple[Floats, Floats]:
    """Points (people, q, points) from all over the population, and the log posterior at each."""
    people, q = np.arange(len(generators)), population.means.shape[1]
    z = np.array([generator.standard_normal((q, SURVEY_BLOCKS * BLOCK)) for generator in generators])
    values = population.means[:, :, None] + SURVEY_WIDENING * population.factors @ z
    loglik = np.hstack([sampler.loglik(people, block) for block in np.split(values, SURVEY_BLOCKS, axis=2)])
    return values, np.where(np.isfinite(loglik), loglik, -np.inf) + population.log_density(values)


def _climbed_elsewhere(
    scout: Sampler, people: Integers, known: Normals, population: Normals, logliks: Floats
) -> Integers:
    """Those of the `people` whose scout ends on a peak that matters, away from the `known` one."""
    is_heavy = np.zeros(len(logliks), dtype=bool)
    for _ in range(ROUNDS):
        if not len(people):
            break
        points = scout.draw(people, 1, population)
        scout.adapt(people, points, population)
        is_heavy[people] = points.weighed(population.take(people))[1] > logliks[people] + np.log(LEAST_MASS)
        people = people[_distances(known.take(people), scout.proposals.means[people, :, None])[:, 0] > FAR]
    return people[is_heavy[people]]


def _distances(proposals: Normals, values: Floats) -> Floats:
    """Squared, and less that of a typical point."""
    return proposals.squared_distances(values) - values.shape[1]
