"""Moves that use a normal approximation of each person's likelihood.

Times the group's distribution it gives an approximate posterior, and `z` is where the person stands within that. A
move of the group that keeps every `z` is non-centred where a person's data say little, centred where they say much,
and follows their parameters' correlations.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rlmem.core.array_types import Floats, Integers, Records
from rlmem.learning.hierarchical.sampler import state
from rlmem.learning.hierarchical.sampler.state import Walk, log_prior, to_logit
from rlmem.learning.kernel.machine_code import lean

TAIL = 8  # degrees of freedom of the proposals for people
REACH = 1.3  # SDs each way, over which a feature's slope is taken
TILT = 1e-6  # keeps that slope above zero
# Features are the scales on which log-likelihoods are nearly quadratic. For a beta parameter it is logarithmic, so that
# the ridge of a product is straight, and levels off at the bounds, as the likelihood does.
GRID = np.linspace(-6, 6, 241)
FEATURE = np.log(0.05 + 1 / (1 + np.exp(-to_logit(GRID))))


class Approximation(NamedTuple):
    people: Floats  # from `fit_approximations`
    factor: Floats  # (k + 5, k) and (k,): working space for one person
    z: Floats


def fit_approximations(space: Records, u: Floats, loglik: Floats) -> Floats:
    """From (draws, people, k) and (draws, people). Each person's is (k + 3, k): a precision matrix, that times the
    mean, and the median and SD of their u."""
    features = np.where(space["root"] > 0, u, np.interp(u, GRID, FEATURE) + TILT * u)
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
def _feature(free: Any, u: float) -> float:
    if free.root > 0:
        return u
    place = (u - GRID[0]) * (1 / (GRID[1] - GRID[0]))
    if not 0 < place < len(GRID) - 1:
        return FEATURE[-1 if place > 0 else 0] + TILT * u
    below = int(place)
    return FEATURE[below] + (place - below) * (FEATURE[below + 1] - FEATURE[below]) + TILT * u


@lean
def _approximate(space: Records, group: Records, work: Approximation, i: int, order: Integers) -> float:
    """Person i's approximate posterior, such that z = L'u - y with the parameters in `order`. Returns det L.

    The features are taken as straight over the bulk of that posterior, which a few Gauss-Newton steps find.
    """
    fitted, factor, _ = work
    k, determinant = len(space), 1.0
    y, slope, intercept, mean, sd = k, k + 1, k + 2, k + 3, k + 4  # the rows of `factor` below L
    for j in range(k):
        factor[mean, j], factor[sd, j] = fitted[i, k + 1, order[j]], fitted[i, k + 2, order[j]]
    for _step in range(2):
        for j in range(k):
            low = _feature(space[order[j]], factor[mean, j] - REACH * factor[sd, j])
            high = _feature(space[order[j]], factor[mean, j] + REACH * factor[sd, j])
            factor[slope, j] = (high - low) / (2 * REACH * factor[sd, j])
            factor[intercept, j] = (high + low) / 2 - factor[slope, j] * factor[mean, j]
        determinant = 1.0
        for j in range(k):
            own, pull = order[j], fitted[i, k, order[j]]
            for row in range(k):
                pull -= fitted[i, own, order[row]] * factor[intercept, row]
            for row in range(j, k + 1):
                if row == y:
                    total = factor[slope, j] * pull + group[own].weight * group[own].middle
                else:
                    total = fitted[i, own, order[row]] * factor[slope, j] * factor[slope, row]
                for before in range(j):
                    total -= factor[row, before] * factor[j, before]
                if row == j:
                    factor[j, j] = math.sqrt(total + group[own].weight)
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
def _transform(space: Records, work: Approximation, order: Integers, person: Records, to_z: bool) -> float:
    """Fill z from a person's u, or their u from z, after `_approximate`. Returns the squared length of z.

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
            z[j] = factor[j, j] * person[order[j]].u - total
        else:
            person[order[j]].u = (z[j] + total) / factor[j, j]
        factor[k + 3, j] = (_feature(space[order[j]], person[order[j]].u) - factor[k + 2, j]) / factor[k + 1, j]
        length += z[j] * z[j]
    return length


@lean
def move_person(walk: Walk, work: Approximation, order: Integers, i: int, step: float) -> bool:
    """Person i's z takes a Crank-Nicolson step that keeps a Student t. A `step` of 1 forgets the present z."""
    (_, space, now, new, rng), k = walk, len(order)
    _approximate(space, now.group, work, i, order)
    before = TAIL + _transform(space, work, order, now.people[i], True)
    kept, fresh = math.sqrt(1 - step * step), step * math.sqrt(before / (2 * rng.standard_gamma((TAIL + k) / 2)))
    for j in range(k):
        work.z[j] = kept * work.z[j] + fresh * rng.standard_normal()
    after = TAIL + _transform(space, work, order, new.people[i], False)
    return state.settle_person(walk, i, (TAIL + k) / 2 * math.log(after / before))


@lean
def exchange(walk: Walk, order: Integers, new_order: Integers, first: int, second: int) -> None:
    """Propose that two parameters trade roles. Where mostly their product counts, each way round is a mode."""
    for j, own in enumerate(order):
        other = new_order[j] = first + second - own if own in (first, second) else own
        walk.new.w[2 * other], walk.new.w[2 * other + 1] = walk.now.w[2 * own], walk.now.w[2 * own + 1]


@lean
def move_together(walk: Walk, work: Approximation, order: Integers, new_order: Integers, ratio: float) -> bool:
    """Move the group to the new w, and every person with it. `ratio` starts as the proposal's log Jacobian."""
    _, space, now, new, _ = walk
    if ratio == -math.inf:
        return False
    for j in range(len(space)):
        state.set_group(space, new, j)
        ratio += new.group[j].prior - now.group[j].prior
    for i in range(len(now.people)):
        jacobian = _approximate(space, now.group, work, i, order)
        _transform(space, work, order, now.people[i], True)
        jacobian /= _approximate(space, new.group, work, i, new_order)
        _transform(space, work, new_order, new.people[i], False)
        ratio += math.log(jacobian) + state.evaluate(walk, new, i) - now.results[i, -1]
        ratio += log_prior(space, new.group, new.people[i]) - log_prior(space, now.group, now.people[i])
    return state.settle_everyone(walk, ratio)
