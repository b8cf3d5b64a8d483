"""Moves that use a *site*: a normal approximation of one person's likelihood.

Site times group distribution gives an approximate posterior of that person, and `z` is where they stand within it. A
move of the group that keeps every `z` is non-centred where a person's data say little, centred where they say much,
and follows their parameters' correlations.
"""

import math
from typing import Any

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.learning.hierarchical.sampler.scales import (
    MIDDLE,
    PRIOR,
    ROOT,
    WEIGHT,
    State,
    U,
    adopt_group,
    copy_person,
    evaluate,
    lean,
    log_prior,
    set_group,
    settle_person,
    to_logit,
)

TAIL = 8  # degrees of freedom of the proposals for people
REACH = 1.3  # SDs each way, over which a feature's slope is taken
TILT = 1e-6  # keeps that slope above zero
# Features are the scales on which log-likelihoods are nearly quadratic. For a beta parameter it is logarithmic, so that
# the ridge of a product is straight, and levels off at the bounds, as the likelihood does.
GRID = np.linspace(-6, 6, 241)
FEATURE = np.log(0.05 + 1 / (1 + np.exp(-to_logit(GRID))))


def fit_sites(space: Floats, u: Floats, loglik: Floats) -> Floats:
    """From (draws, people, k) and (draws, people). Each site is (k + 3, k): its precision matrix, that times its mean,
    and the median and SD of the person's u."""
    features = np.where(space[:, ROOT] > 0, u, np.interp(u, GRID, FEATURE) + TILT * u)
    quadratics = [_concave_quadratic(features[:, i], loglik[:, i]) for i in range(u.shape[1])]
    return np.concatenate([quadratics, np.median(u, axis=0)[:, None], u.std(axis=0)[:, None] + 1e-3], axis=1)


def _concave_quadratic(u: Floats, loglik: Floats) -> Floats:
    """The concave quadratic that is nearest to one person's log-likelihood where the chains have been."""
    k, finite = u.shape[1], np.isfinite(loglik)
    if finite.sum() < 2:
        return np.zeros((k + 1, k))
    u, loglik = u[finite], loglik[finite]
    mean, sd = u.mean(axis=0), u.std(axis=0) + 1e-9
    x = (u - mean) / sd
    rows, columns = np.triu_indices(k)
    terms = np.column_stack([np.ones(len(x)), x, x[:, rows] * x[:, columns]])
    # Far out, a likelihood levels off, and such draws would flatten the fit where most of them lie.
    weighted = terms.T / (1 + (x * x).sum(axis=1) / (2 * k)) ** 2
    fitted = np.linalg.solve(weighted @ terms + 1e-3 * np.eye(terms.shape[1]), weighted @ (loglik - loglik.mean()))
    curvature = np.zeros((k, k))
    curvature[rows, columns] = -fitted[k + 1 :]
    values, vectors = np.linalg.eigh(curvature + curvature.T)
    precision = (vectors * values.clip(0)) @ vectors.T / np.outer(sd, sd)
    return np.vstack([precision, fitted[1 : k + 1] / sd + precision @ mean])


@lean
def _feature(space: Floats, j: int, u: float) -> float:
    if space[j, ROOT] > 0:
        return u
    place = (u - GRID[0]) * (1 / (GRID[1] - GRID[0]))
    if not 0 < place < len(GRID) - 1:
        return FEATURE[-1 if place > 0 else 0] + TILT * u
    below = int(place)
    return FEATURE[below] + (place - below) * (FEATURE[below + 1] - FEATURE[below]) + TILT * u


@lean
def _approximate(space: Floats, group: Floats, work: Any, i: int, order: Integers) -> float:
    """Person i's approximate posterior, such that z = L'u - y with the parameters in `order`. Returns det L.

    The features are taken as straight over the bulk of that posterior, which a few Gauss-Newton steps find.
    """
    sites, factor, _ = work
    k, determinant = len(space), 1.0
    y, slope, intercept, mean, sd = k, k + 1, k + 2, k + 3, k + 4  # the rows of `factor` below L
    for j in range(k):
        factor[mean, j], factor[sd, j] = sites[i, k + 1, order[j]], sites[i, k + 2, order[j]]
    for _step in range(2):
        for j in range(k):
            low = _feature(space, order[j], factor[mean, j] - REACH * factor[sd, j])
            high = _feature(space, order[j], factor[mean, j] + REACH * factor[sd, j])
            factor[slope, j] = (high - low) / (2 * REACH * factor[sd, j])
            factor[intercept, j] = (high + low) / 2 - factor[slope, j] * factor[mean, j]
        determinant = 1.0
        for j in range(k):
            own, pull = order[j], sites[i, k, order[j]]
            for row in range(k):
                pull -= sites[i, own, order[row]] * factor[intercept, row]
            for row in range(j, k + 1):
                if row == y:
                    total = factor[slope, j] * pull + group[own, WEIGHT] * group[own, MIDDLE]
                else:
                    total = sites[i, own, order[row]] * factor[slope, j] * factor[slope, row]
                for before in range(j):
                    total -= factor[row, before] * factor[j, before]
                if row == j:
                    factor[j, j] = math.sqrt(total + group[own, WEIGHT])
                    factor[sd, j] = 1 / factor[j, j]
                else:
                    factor[row, j] = total * factor[sd, j]
            determinant *= factor[j, j]
        for j in range(k - 1, -1, -1):
            total = factor[y, j]
            for row in range(j + 1, k):
                total -= factor[row, j] * factor[mean, row]
            factor[mean, j] = total * factor[sd, j]
    return determinant


@lean
def _transform(space: Floats, work: Any, order: Integers, people: Floats, i: int, to_z: bool) -> float:
    """Fill z from person i's u, or their u from z, after `_approximate`. Returns the squared length of z.

    Each parameter answers to the true features of those placed before it, so a curved ridge is followed. The map is
    triangular all the same, and its Jacobian is det L.
    """
    _, factor, z = work
    k, length = len(z), 0.0
    for j in range(k - 1, -1, -1):
        total = factor[k, j]
        for row in range(j + 1, k):
            total -= factor[row, j] * factor[k + 3, row]
        if to_z:
            z[j] = factor[j, j] * people[i, order[j], U] - total
        else:
            people[i, order[j], U] = (z[j] + total) / factor[j, j]
        factor[k + 3, j] = (_feature(space, order[j], people[i, order[j], U]) - factor[k + 2, j]) / factor[k + 1, j]
        length += z[j] * z[j]
    return length


@lean
def move_person(
    problem: Any, space: Floats, now: State, new: State, work: Any, order: Integers, i: int, step: float, rng: Any
) -> bool:
    """Person i's z takes a Crank-Nicolson step that keeps a Student t. A `step` of 1 forgets the present z."""
    k, z = len(space), work[2]
    _approximate(space, now.group, work, i, order)
    before = TAIL + _transform(space, work, order, now.people, i, True)
    kept, fresh = math.sqrt(1 - step * step), step * math.sqrt(before / (2 * rng.standard_gamma((TAIL + k) / 2)))
    for j in range(k):
        z[j] = kept * z[j] + fresh * rng.standard_normal()
    ratio = (TAIL + k) / 2 * math.log((TAIL + _transform(space, work, order, new.people, i, False)) / before)
    return settle_person(problem, space, now, new, i, ratio, rng)


@lean
def exchange(w: Floats, new_w: Floats, order: Integers, new_order: Integers, first: int, second: int) -> None:
    """Propose that two parameters trade roles. Where mostly their product counts, each way round is a mode."""
    for j in range(len(order)):
        other = second if order[j] == first else first if order[j] == second else order[j]
        new_order[j], new_w[2 * other], new_w[2 * other + 1] = other, w[2 * order[j]], w[2 * order[j] + 1]


@lean
def move_together(
    problem: Any, space: Floats, now: State, new: State, work: Any, order: Integers, new_order: Integers, ratio: float,
    rng: Any,
) -> bool:  # fmt: skip
    """Move the group to `new.w`, and every person with it. `ratio` starts as the proposal's log Jacobian."""
    if ratio == -math.inf:
        return False
    for j in range(len(space)):
        set_group(space, new.w, new.group, j)
        ratio += new.group[j, PRIOR] - now.group[j, PRIOR]
    for i in range(len(now.people)):
        jacobian = _approximate(space, now.group, work, i, order)
        _transform(space, work, order, now.people, i, True)
        jacobian /= _approximate(space, new.group, work, i, new_order)
        _transform(space, work, new_order, new.people, i, False)
        ratio += math.log(jacobian) + evaluate(problem, space, new.people, new.results, i) - now.results[i, -1]
        ratio += log_prior(space, new.group, new.people, i) - log_prior(space, now.group, now.people, i)
    if not math.log(rng.random()) < ratio:
        return False
    adopt_group(space, now, new.w)
    for i in range(len(now.people)):
        copy_person(new.people, new.results, now.people, now.results, i)
    return True
