"""Each person's posterior as weighted points, by importance sampling.

A likelihood is evaluated once at each point. Any population near the one that the points were drawn for then only
changes their weights. Points come in blocks of one size, and someone with an awkward posterior has more blocks.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from rlmem.core.array_types import Flags, Floats, Integers

BLOCK = 128
BITS = 30
# Points from the population itself keep every weight bounded, whatever a person's own proposal misses.
SHARE_OF_POPULATION, SHARE_WIDE, SHARE_NARROW = 1 / 8, 1 / 4, 5 / 8
SHARE_OF_SECOND = SHARE_NARROW / 2  # taken from the narrow part, for someone with a second peak
LEAST_SHARE_IN_USE = 0.15
HALVINGS = 7

# From each block's person (blocks,) and its points (blocks, q, BLOCK) to their log-likelihoods (blocks, BLOCK).
Loglik = Callable[[Integers, Floats], Floats]


class Normals(NamedTuple):
    """A normal distribution for each person: `means` (people, q), and Cholesky `factors` (people, q, q) or (q, q)."""

    means: Floats
    factors: Floats

    def take(self, people: Integers) -> "Normals":
        return Normals(self.means[people], self.factors if self.factors.ndim == 2 else self.factors[people])

    def standardised(self, values: Floats) -> Floats:
        return np.linalg.inv(self.factors) @ (values - self.means[:, :, None])

    def squared_distances(self, values: Floats) -> Floats:
        z = self.standardised(values)
        return np.einsum("bqm,bqm->bm", z, z)

    def log_density(self, values: Floats, widening: float = 1) -> Floats:
        """Of values (people, q, points), less the constant that all normal densities share."""
        sizes = np.log(widening * np.diagonal(self.factors, axis1=-2, axis2=-1)).sum(axis=-1, keepdims=True)
        return -0.5 / widening**2 * self.squared_distances(values) - sizes


@dataclass(frozen=True, eq=False)
class Points:
    """The points of people 0, 1, ..., in that order.

    Attributes:
        owners: (blocks,) whose each block is.
        values: (blocks, q, BLOCK).
        log_ratios: (blocks, BLOCK) the likelihood over the density that a point was drawn from, in logs.
    """

    owners: Integers
    values: Floats
    log_ratios: Floats

    @functools.cached_property
    def firsts(self) -> Integers:
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @property
    def sizes(self) -> Integers:
        return np.bincount(self.owners) * BLOCK

    def totals(self, by_block: Floats) -> Floats:
        return np.add.reduceat(by_block, self.firsts)

    def log_weights(self, population: Normals) -> Floats:
        return self.log_ratios + population.take(self.owners).log_density(self.values)

    def weighed(self, population: Normals) -> tuple[Floats, Floats]:
        """Weights that sum to 1 for each person, and each person's marginal log-likelihood."""
        return self.normalised(self.log_weights(population))

    def normalised(self, log_weights: Floats) -> tuple[Floats, Floats]:
        highest = np.maximum.reduceat(log_weights.max(axis=1), self.firsts)
        weights = np.exp(log_weights - highest[self.owners, None])
        totals = self.totals(weights.sum(axis=1))
        return weights / totals[self.owners, None], highest + np.log(totals / self.sizes)

    def effective_sizes(self, weights: Floats) -> Floats:
        return 1 / self.totals(np.einsum("bm,bm->b", weights, weights))

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each person's mean (people, q) and covariance (people, q, q)."""
        means = self.totals(np.einsum("bqm,bm->bq", self.values, weights))
        deviations = self.values - means[self.owners, :, None]
        return means, self.totals((deviations * weights[:, None]) @ deviations.swapaxes(1, 2))

    def replacing(self, people: Integers, other: "Points") -> "Points":
        """With the `other` points for these people."""
        kept = ~np.isin(self.owners, people)
        owners = np.concatenate([self.owners[kept], people[other.owners]])
        order = np.argsort(owners, kind="stable")
        values = np.concatenate([self.values[kept], other.values])
        return Points(owners[order], values[order], np.concatenate([self.log_ratios[kept], other.log_ratios])[order])


class Sampler:
    """Draws points from a proposal for each person, which it moves towards their posterior.

    Each person has a generator, which scrambles a Sobol sequence for them. So their errors are independent, and they
    get the same points whatever their place in the table. Someone who `has_second` peak also has points from
    their normal in `seconds`, which stays where it is.
    """

    def __init__(self, loglik: Loglik, generators: list[np.random.Generator], start: Normals) -> None:
        self.loglik, self.generators = loglik, generators
        self.proposals = Normals(start.means.copy(), np.tile(start.factors, (len(generators), 1, 1)))
        self.seconds = Normals(self.proposals.means.copy(), self.proposals.factors.copy())
        self.has_second = np.zeros(len(generators), dtype=bool)

    def draw(self, people: Integers, blocks: int, population: Normals) -> Points:
        """So many blocks for each of these people, who are numbered from 0 in the answer."""
        q, owners = population.means.shape[1], np.repeat(people, blocks)
        scrambles = np.array([self.generators[person].integers(2**BITS, size=q + 1) for person in people])
        digits = _sobol(q + 1, blocks) ^ scrambles[:, None, :, None]
        uniform = (digits.reshape(len(owners), q + 1, BLOCK) + 0.5) / 2**BITS
        part, z = uniform[:, :1], ndtri(uniform[:, 1:])
        own, common, widening = self.proposals.take(owners), population.take(owners), 1 + 1.7 / np.sqrt(q)
        values = np.where(
            part < SHARE_OF_POPULATION,
            common.means[:, :, None] + common.factors @ z,
            own.means[:, :, None] + own.factors @ (z * np.where(part > 1 - SHARE_WIDE, widening, 1)),
        )
        two = np.flatnonzero(self.has_second[owners])
        second = self.seconds.take(owners[two])
        is_second = (part[two] >= SHARE_OF_POPULATION) & (part[two] < SHARE_OF_POPULATION + SHARE_OF_SECOND)
        values[two] = np.where(is_second, second.means[:, :, None] + second.factors @ z[two], values[two])
        narrow = np.log(SHARE_NARROW) + own.log_density(values)
        narrow[two] = np.logaddexp(
            np.log(1 - SHARE_OF_SECOND / SHARE_NARROW) + narrow[two],
            np.log(SHARE_OF_SECOND) + second.log_density(values[two]),
        )
        parts = [
            np.log(SHARE_OF_POPULATION) + common.log_density(values),
            np.log(SHARE_WIDE) + own.log_density(values, widening),
            narrow,
        ]
        highest = np.max(parts, axis=0)
        log_density = highest + np.log(np.exp(parts - highest).sum(axis=0))
        loglik = self.loglik(owners, values)
        log_ratios = np.where(np.isfinite(loglik), loglik, -np.inf) - log_density
        return Points(np.repeat(np.arange(len(people)), blocks), values, log_ratios)

    def adapt(self, people: Integers, points: Points, population: Normals) -> Flags:
        """Move these people's proposals to the moments of their `points`, and say whose were already close.

        Where a few points carry all the weight, the weights are flattened, and the proposal goes only part of the way.
        """
        q = population.means.shape[1]
        log_weights = points.log_weights(population.take(people))
        two = np.flatnonzero(self.has_second[people[points.owners]])
        first, second = (each.take(people[points.owners[two]]) for each in (self.proposals, self.seconds))
        is_second = second.log_density(points.values[two]) > first.log_density(points.values[two])
        log_weights[two] = np.where(is_second, -np.inf, log_weights[two])
        wanted = np.minimum(LEAST_SHARE_IN_USE * points.sizes, 15 * q)
        weights = points.normalised(log_weights)[0]
        close = points.effective_sizes(weights) >= wanted
        if not close.all():
            low, high = np.where(close, 0, np.log(1e-6)), np.zeros(len(people))
            for _ in range(HALVINGS):
                middle = (low + high) / 2
                enough = points.effective_sizes(_flattened(points, log_weights, middle)) >= wanted
                low, high = np.where(enough, middle, low), np.where(enough, high, middle)
            weights = _flattened(points, log_weights, low)
        means, covariances = points.moments(weights)
        old = self.proposals.factors[people]
        # A trace of the old shape keeps the new one invertible.
        self.proposals.factors[people] = np.linalg.cholesky(covariances + old @ old.swapaxes(1, 2) / 100)
        self.proposals.means[people] = means
        return close


def _flattened(points: Points, log_weights: Floats, log_powers: Floats) -> Floats:
    return points.normalised(log_weights * np.exp(log_powers)[points.owners, None])[0]


@functools.cache
def _sobol(dimensions: int, blocks: int) -> Integers:
    """(blocks, dimensions, BLOCK) as integers of `BITS` bits."""
    from scipy.stats import qmc

    sequence = qmc.Sobol(dimensions, bits=BITS, seed=0).random(blocks * BLOCK)
    return (sequence * 2**BITS).astype(np.int64).reshape(blocks, BLOCK, dimensions).swapaxes(1, 2)
