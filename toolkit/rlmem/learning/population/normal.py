"""The normal population that weighted points support, and how well they determine it.

Person i's q values are normal around `design[i] @ coefficients`, with the covariance LL'. Steps and uncertainty are
stated in local coordinates: a change in the coefficients, then a symmetric S for the covariance L exp(S) L'.

The estimate maximises the marginal likelihood with two adjustments. REML's allows for the coefficients that were
estimated. A weak Wishart prior keeps the covariance from becoming singular (Chung et al., 2015).
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.learning.population.points import BLOCK, Normals, Points

# The priors, for predictors with an SD of 1: a coefficient's SD, and the most probable SD over people.
COEFFICIENT_SD, USUAL_SD = 5.0, 2.5
LONGEST_STEP = 1.0  # in population SDs, or in log variances; further away the points are sparse
LEAST_CURVATURE, LEAST_SHARE_OF_EXPECTED = 0.02, 0.5
DAMPINGS = (0, 1, 4, 16, 64, 256, 1024)
NUMBERS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Population:
    """`design` is (people, q, p), `coefficients` (p,) and `factor` (q, q) lower triangular."""

    design: Floats
    coefficients: Floats
    factor: Floats

    @property
    def normals(self) -> Normals:
        return Normals(self.design @ self.coefficients, self.factor)

    @property
    def covariance(self) -> Floats:
        return self.factor @ self.factor.T

    @property
    def size(self) -> int:
        """The number of local coordinates."""
        return len(self.coefficients) + len(symmetric_basis(len(self.factor)))

    @property
    def log_prior(self) -> float:
        spread = np.log(self.factor.diagonal()).sum() - np.sum(self.factor**2) / (2 * USUAL_SD**2)
        return float(
            prior_weight(len(self.factor)) * spread - self.coefficients @ self.coefficients / (2 * COEFFICIENT_SD**2)
        )

    def moved(self, step: Floats) -> "Population":
        logs, axes = np.linalg.eigh(self._change_of_spread(step))
        root = self.factor @ (axes * np.exp(logs / 2))
        return Population(
            self.design, self.coefficients + step[: self.design.shape[2]], np.linalg.cholesky(root @ root.T)
        )

    def length_of(self, step: Floats) -> float:
        """In the units of `LONGEST_STEP`."""
        shifts = np.linalg.solve(self.factor, (self.design @ step[: self.design.shape[2]]).T)
        return float(max(np.sqrt(np.mean(shifts**2, axis=1)).max(), np.linalg.norm(self._change_of_spread(step), 2)))

    def _change_of_spread(self, step: Floats) -> Floats:
        return np.tensordot(step[self.design.shape[2] :], symmetric_basis(len(self.factor)), axes=1)


class Slope(NamedTuple):
    """The shape of the objective at a population, in its local coordinates.

    Attributes:
        value: The marginal log-likelihood plus the log prior.
        gradient: With `restriction`, which is REML's part of it.
        information: The negative Hessian of `value`.
        learnt: (people, q, p) how much each person's data say about the coefficients: their reliability matrix times
            their design, both on the scale on which the population is standard normal.
    """

    value: float
    gradient: Floats
    restriction: Floats
    information: Floats
    learnt: Floats

    @property
    def covariance(self) -> Floats:
        return positive_inverse(self.information)

    @property
    def distance(self) -> float:
        """From the maximum, as a sum of squared standard errors."""
        return float(self.gradient @ self.covariance @ self.gradient)

    @property
    def is_peak(self) -> bool:
        return bool(np.linalg.eigvalsh(self.information)[0] > 0)

    def variation(self) -> Floats:
        """Matrices V (k, p, p) such that the sampling variance of a combination's estimated variance is Σ (c'Vc)²."""
        _, q, p = self.learnt.shape
        covariance = self.covariance
        moved = self.learnt @ covariance[:p, :p]
        derivatives = np.tensordot(symmetric_basis(q), np.tensordot(moved, moved, axes=(0, 0)), axes=([1, 2], [0, 2]))
        return np.tensordot(np.linalg.cholesky(covariance[p:, p:]).T, derivatives, axes=1)


def prior_weight(q: int) -> float:
    """Near 0, the prior of an SD is this power of it. A larger covariance is sooner singular."""
    return max(q / 6, 0.5)


@functools.cache
def symmetric_basis(q: int) -> Floats:
    """(k, q, q) orthonormal, in the order of `np.tril_indices`."""
    rows, columns = np.tril_indices(q)
    basis = np.zeros((len(rows), q, q))
    basis[np.arange(len(rows)), rows, columns] = basis[np.arange(len(rows)), columns, rows] = 1
    return basis / np.linalg.norm(basis, axis=(1, 2), keepdims=True)


def positive_inverse(information: Floats) -> Floats:
    """Away from a peak, a direction that curves upwards counts as if it curved down."""
    curvatures, axes = np.linalg.eigh(information)
    return (axes / np.maximum(np.abs(curvatures), LEAST_CURVATURE)) @ axes.T


def slope_at(population: Population, points: Points) -> Slope:
    """By Louis's identity: the information is the expected one of known values, less the variance of their score."""
    people, q, p = population.design.shape
    basis, design = symmetric_basis(q), np.linalg.inv(population.factor) @ population.design
    weights, logliks = points.weighed(population.normals)
    means, with_z, of_squares = _score_moments(population, points, weights)
    z, squares = means[:, :q], 2 * np.tensordot(means[:, q:].sum(axis=0), basis, axes=1)
    reliabilities = np.eye(q) - with_z[:, :, :q]
    learnt = reliabilities @ design
    gram = prior_weight(q) * population.factor.T @ population.factor / USUAL_SD**2

    of_means = np.tensordot(design, learnt, axes=([0, 1], [0, 1])) + np.eye(p) / COEFFICIENT_SD**2
    across = np.tensordot(design, np.einsum("aqr,ir->iqa", basis, z) - with_z[:, :, q:], axes=([0, 1], [0, 1]))
    of_spread = np.tensordot(basis @ (squares + gram), basis, axes=([1, 2], [1, 2])) / 2 - of_squares
    through_means = across.T @ positive_inverse(of_means) @ across
    of_spread = _steadied(of_spread - through_means, reliabilities) + through_means
    information = np.block([[of_means, across], [across.T, of_spread]])

    unknown = np.tensordot(learnt @ positive_inverse(of_means), learnt, axes=([0, 2], [0, 2]))
    restriction = np.append(np.zeros(p), np.tensordot(basis, unknown) / 2)
    gradient = np.append(
        np.einsum("iqp,iq->p", design, z) - population.coefficients / COEFFICIENT_SD**2,
        np.tensordot(basis, squares - (people - prior_weight(q)) * np.eye(q) - gram) / 2,
    )
    value = float(logliks.sum()) + population.log_prior
    return Slope(value, gradient + restriction, restriction, (information + information.T) / 2, learnt)


def _steadied(observed: Floats, reliabilities: Floats) -> Floats:
    """The information on the covariance, in no direction far below what normal likelihoods would be expected to give.

    Where people hardly differ, the observed one is a small difference of large terms, and mostly Monte Carlo error.
    """
    basis, (shares, axes) = symmetric_basis(reliabilities.shape[1]), np.linalg.eigh(reliabilities)
    reliabilities = (axes * shares.clip(0)[:, None]) @ axes.swapaxes(1, 2)
    products = np.tensordot(basis, np.tensordot(reliabilities, reliabilities, axes=(0, 0)), axes=([1, 2], [0, 2]))
    root = np.linalg.cholesky(
        (np.tensordot(products, basis, axes=([1, 2], [1, 2])) + prior_weight(basis.shape[1]) * np.eye(len(basis))) / 2
    )
    inverse = np.linalg.inv(root)
    ratios, directions = np.linalg.eigh(inverse @ observed @ inverse.T)
    root = root @ directions * np.sqrt(ratios.clip(LEAST_SHARE_OF_EXPECTED))
    return root @ root.T


def _score_moments(population: Population, points: Points, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Posterior moments of the standardised values z and of their products z'Ez / 2, for E in the symmetric basis.

    They are each person's means of both, each person's covariances of z with both, and the covariance of the products,
    summed over people.
    """
    q, normals = len(population.factor), population.normals
    rows, columns = np.tril_indices(q)
    scales, size = np.where(rows == columns, 0.5, np.sqrt(0.5))[:, None], q + len(rows)
    sums, with_z = np.empty((len(weights), size)), np.empty((len(weights), q, size))
    of_squares, at_once = np.zeros((len(rows), len(rows))), max(1, NUMBERS_AT_ONCE // (size * BLOCK))
    for first in range(0, len(weights), at_once):
        blocks = slice(first, first + at_once)
        z = normals.take(points.owners[blocks]).standardised(points.values[blocks])
        scores = np.concatenate([z, z[:, rows] * z[:, columns] * scales], axis=1)
        weighted = scores * weights[blocks, None]
        products = weighted @ scores.swapaxes(1, 2)
        sums[blocks], with_z[blocks] = weighted.sum(axis=2), products[:, :q]
        of_squares += products[:, q:, q:].sum(axis=0)
    means = points.totals(sums)
    return (
        means,
        points.totals(with_z) - means[:, :q, None] * means[:, None],
        of_squares - means[:, q:].T @ means[:, q:],
    )


def sampling_noise(population: Population, points: Points, slope: Slope) -> float:
    """The largest Monte Carlo error of a coefficient, in its standard errors, from each half of people's points."""
    q, p = population.design.shape[1:]
    design, weights = np.linalg.inv(population.factor) @ population.design, points.weighed(population.normals)[0]
    places = np.arange(len(points.owners)) - points.firsts[points.owners]
    is_early, scores = 2 * places < np.bincount(points.owners)[points.owners], []
    for half in (is_early, ~is_early):
        own = Points(points.owners[half], points.values[half], points.log_ratios[half])
        totals = own.totals(weights[half].sum(axis=1)).clip(1e-300)
        means = _score_moments(population, own, weights[half] / totals[own.owners, None])[0]
        scores.append(np.hstack([np.einsum("iqp,iq->ip", design, means[:, :q]), means[:, q:]]))
    covariance = slope.covariance
    shifts = (scores[0] - scores[1]) / 2 @ covariance[:, :p]
    return float(np.sqrt(np.max(np.sum(shifts**2, axis=0) / covariance.diagonal()[:p])))


def typical_size(population: Population, points: Points) -> float:
    """The geometric mean of people's effective numbers of points."""
    return _typical_size(points, points.weighed(population.normals)[0])


def _typical_size(points: Points, weights: Floats) -> float:
    return float(np.exp(np.log(points.effective_sizes(weights)).mean()))


def climbed(population: Population, points: Points, slope: Slope, least_size: float) -> Population:
    """After one step of Newton's method, damped until it leads uphill.

    The `typical_size` must stay above `least_size`: a population can fit a few single points without limit.
    """
    curvatures, axes = np.linalg.eigh(slope.information)
    for damping in DAMPINGS:
        step = axes @ (slope.gradient @ axes / (np.maximum(np.abs(curvatures), LEAST_CURVATURE) + damping))
        if population.length_of(step) > LONGEST_STEP and damping < len(population.design) / 4:
            continue
        step *= LONGEST_STEP / max(population.length_of(step), LONGEST_STEP)
        moved = population.moved(step)
        weights, logliks = points.weighed(moved.normals)
        rises = logliks.sum() + moved.log_prior + slope.restriction @ step >= slope.value
        if rises and _typical_size(points, weights) >= least_size:
            return moved
    return population
