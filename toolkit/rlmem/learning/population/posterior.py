"""People's posteriors when the population is not known either: a mixture over the populations that the data allow."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from rlmem.core.array_types import Floats
from rlmem.core.seeds import stream
from rlmem.learning.population.estimation import Solution, generators_of

POPULATIONS = 100
DRAWS_PER_VALUE = 4  # with fewer, their covariance is too rough to adjust


def weighted_points(solution: Solution, seed: int) -> Iterator[tuple[Floats, Floats]]:
    """Each person's points (points, q) and their weights."""
    for values, weights in _under_populations(solution, POPULATIONS, seed):
        yield values, weights.mean(axis=0, dtype=float)


def joint_draws(solution: Solution, number: int, seed: int) -> Floats:
    """(number, people, q). In each draw everyone has the same population.

    A person's draws are then moved a little, to have exactly their posterior's mean and covariance. So an average over
    few draws is nearly free of Monte Carlo error.
    """
    people, q, _ = solution.population.design.shape
    draws, generators = np.empty((number, people, q)), generators_of(solution.keys, seed, "draws")
    for person, (values, weights) in enumerate(_under_populations(solution, number, seed)):
        totals = weights.cumsum(axis=1)
        own = values[(totals < generators[person].random((number, 1)) * totals[:, -1:]).sum(axis=1)]
        if number >= DRAWS_PER_VALUE * q:
            own = _with_moments(own, values, weights.mean(axis=0, dtype=float))
        draws[:, person] = own
    return draws


def _under_populations(solution: Solution, number: int, seed: int) -> Iterator[tuple[Floats, Floats]]:
    """Each person's points, and their weights (number, points) under each of so many likely populations."""
    population, points, generator = solution.population, solution.points, stream(seed, "populations")
    size, q = population.size, len(population.factor)
    z = ndtri((generator.permuted(np.tile(np.arange(number), (size, 1)), axis=1).T + 0.5) / number)
    if number >= 2 * size:
        z = z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / number)).T
    others = [population.moved(step) for step in z @ np.linalg.cholesky(solution.slope.covariance).T]
    precisions = np.linalg.inv([other.covariance for other in others])
    coefficients = np.array([other.coefficients for other in others])
    rows, columns = np.tril_indices(q)
    on_squares = -precisions[:, rows, columns] * np.where(rows == columns, 0.5, 1)
    for design, first, length in zip(population.design, points.firsts, np.bincount(points.owners), strict=True):
        values = points.values[first : first + length].swapaxes(1, 2).reshape(-1, q)
        on_values = np.einsum("kqr,kr->kq", precisions, coefficients @ design.T)
        logs = np.hstack([on_values, on_squares]) @ np.hstack([values, values[:, rows] * values[:, columns]]).T
        logs += points.log_ratios[first : first + length].ravel()
        logs -= logs.max(axis=1, keepdims=True)
        weights = np.exp(logs.clip(-80).astype(np.float32))
        yield values, weights / weights.sum(axis=1, keepdims=True)


def _with_moments(draws: Floats, values: Floats, weights: Floats) -> Floats:
    mean = weights @ values / weights.sum()
    wanted, deviations = (values - mean).T * weights @ (values - mean), draws - draws.mean(axis=0)
    try:
        stretch = np.linalg.cholesky(wanted) @ np.linalg.inv(np.linalg.cholesky(deviations.T @ deviations / len(draws)))
    except np.linalg.LinAlgError:  # a few points have all the weight, for which this person is flagged
        return draws
    return mean + deviations @ stretch.T


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """(levels, columns) of values (points, columns)."""
    order = values.argsort(axis=0)
    totals = weights[order].cumsum(axis=0)
    places = (totals < levels[:, None, None] * totals[-1]).sum(axis=1)
    return np.take_along_axis(values, np.take_along_axis(order, places, axis=0), axis=0)
