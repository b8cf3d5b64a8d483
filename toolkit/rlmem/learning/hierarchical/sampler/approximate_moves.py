"""Moves that use a normal approximation of each person's likelihood.

Times the group's distribution it gives an approximate posterior, and `z` is where the person stands within that. A
move of the group that keeps every `z` is non-centred where a person's data say little, centred where they say much,
and follows their parameters' correlations. Such a move costs everyone's likelihood whether it follows one line or
*leaps* in all directions at once, so where the approximation is good, leaps go much further for their cost.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rlmem.core.array_types import Flags, Floats, Integers, Records
from rlmem.learning.hierarchical.sampler import state
from rlmem.learning.hierarchical.sampler.state import Walk, log_prior, to_logit
from rlmem.learning.kernel.machine_code import copy_into, lean

TAIL = 8  # degrees of freedom of the proposals
REACH = 1.3  # SDs each way, over which a feature's slope is taken
TILT = 1e-6  # keeps that slope above zero
# Features are the scales on which log-likelihoods are nearly quadratic. For a beta parameter it is logarithmic, so that
# the ridge of a product is straight, and levels off at the bounds, as the likelihood does.
GRID = np.linspace(-6, 6, 241)
FEATURE = np.log(0.05 + 1 / (1 + np.exp(-to_logit(GRID))))


class Approximation(NamedTuple):
    people: Floats  # from `fit_approximations`
    now: Floats  # (k + 5, k, people): from `approximate`, under the present group and under a proposed one
    new: Floats
    z: Floats  # (2k,): working space


def fit_approximations(space: Records, u: Floats, loglik: Floats) -> Floats:
    """From (draws, people, k) and (draws, people). It is (k + 3, k, people): a precision matrix, that times the
    mean, and the median and SD of the person's u."""
    features = np.where(space["root"] > 0, u, np.interp(u, GRID, FEATURE) + TILT * u)
    quadratics = [_concave_quadratic(features[:, i], loglik[:, i]) for i in range(u.shape[1])]
    fitted = np.concatenate([quadratics, np.median(u, axis=0)[:, None], u.std(axis=0)[:, None] + 1e-3], axis=1)
    return np.ascontiguousarray(fitted.transpose(1, 2, 0))


def fit_frame(w: Floats, used: Flags) -> Floats:
    """(3, used entries, 2k), from (draws, 2k): their centre, their principal axes, and what reads w off along those."""
    centre, own = w.mean(axis=0), np.eye(len(used))[used]
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(w[:, used].T)))
    sds, directions = np.sqrt(variances.clip(1e-12))[:, None], directions.T @ own
    return np.array([np.broadcast_to(centre, own.shape), directions * sds, directions / sds])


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
def _subtract(target: Floats, first: Floats, second: Floats) -> None:
    for i in range(len(target)):
        target[i] -= first[i] * second[i]


@lean
def _scale(target: Floats, by: Floats) -> None:
    for i in range(len(target)):
        target[i] *= by[i]


@lean
def approximate(space: Records, group: Records, fitted: Floats, order: Integers, factor: Floats) -> None:
    """Fill `factor` with everyone's approximate posterior, such that z = L'u - y with the parameters in `order`.

    The features are taken as straight over the bulk of that posterior, which a few Gauss-Newton steps find. People are
    the last axis, so that the processor takes several at once.
    """
    k, people = factor.shape[1:]
    y, slope, intercept, mean, sd = factor[k], factor[k + 1], factor[k + 2], factor[k + 3], factor[k + 4]  # below L
    for j in range(k):
        copy_into(mean[j], fitted[k + 1, order[j]])
        copy_into(sd[j], fitted[k + 2, order[j]])
    for _step in range(2):
        for j in range(k):
            free = space[order[j]]
            for i in range(people):
                reach = REACH * sd[j, i]
                low, high = _feature(free, mean[j, i] - reach), _feature(free, mean[j, i] + reach)
                slope[j, i] = (high - low) / (2 * reach)
                intercept[j, i] = (high + low) / 2 - slope[j, i] * mean[j, i]
        for j in range(k):
            own = order[j]
            weight, middle = group[own].weight, group[own].middle
            copy_into(y[j], fitted[k, own])
            for row in range(k):
                _subtract(y[j], fitted[own, order[row]], intercept[row])
            for i in range(people):
                y[j, i] = slope[j, i] * y[j, i] + weight * middle
            for row in range(j, k + 1):
                if row < k:
                    for i in range(people):
                        factor[row, j, i] = fitted[own, order[row], i] * slope[j, i] * slope[row, i]
                for before in range(j):
                    _subtract(factor[row, j], factor[row, before], factor[j, before])
                if row == j:
                    for i in range(people):
                        factor[j, j, i] = math.sqrt(factor[j, j, i] + weight)
                        sd[j, i] = 1 / factor[j, j, i]
                else:
                    _scale(factor[row, j], sd[j])
        for j in range(k - 1, -1, -1):
            copy_into(mean[j], y[j])
            for row in range(j + 1, k):
                _subtract(mean[j], factor[row, j], mean[row])
            _scale(mean[j], sd[j])


@lean
def _transform(
    space: Records, factor: Floats, order: Integers, i: int, person: Records, z: Floats, to_z: bool
) -> float:
    """Fill z from person i's u, or their u from z. Returns the Jacobian of the first, det L.

    Each parameter answers to the true features of those placed before it, so a curved ridge is followed. The map is
    triangular all the same.
    """
    k, determinant = len(z), 1.0
    for j in range(k - 1, -1, -1):
        total, own = factor[k, j, i], person[order[j]]
        for row in range(j + 1, k):
            total -= factor[row, j, i] * factor[k + 3, row, i]
        if to_z:
            z[j] = factor[j, j, i] * own.u - total
        else:
            own.u = (z[j] + total) * factor[k + 4, j, i]
        factor[k + 3, j, i] = (_feature(space[order[j]], own.u) - factor[k + 2, j, i]) * (1 / factor[k + 1, j, i])
        determinant *= factor[j, j, i]
    return determinant


@lean
def _step_within_t(z: Floats, step: float, rng: Any) -> float:
    """A Crank-Nicolson step that keeps a Student t; one of 1 forgets z. Returns the proposal's log ratio."""
    before = after = float(TAIL)
    for j in range(len(z)):
        before += z[j] * z[j]
    shape = (TAIL + len(z)) / 2
    kept, fresh = math.sqrt(1 - step * step), step * math.sqrt(before / (2 * rng.standard_gamma(shape)))
    for j in range(len(z)):
        z[j] = kept * z[j] + fresh * rng.standard_normal()
        after += z[j] * z[j]
    return shape * math.log(after / before)


@lean
def move_person(walk: Walk, work: Approximation, order: Integers, i: int, step: float) -> bool:
    _, space, now, new, rng = walk
    z = work.z[: len(order)]
    _transform(space, work.now, order, i, now.people[i], z, True)
    ratio = _step_within_t(z, step, rng)
    _transform(space, work.now, order, i, new.people[i], z, False)
    return state.settle_person(walk, i, ratio)


@lean
def leap(walk: Walk, work: Approximation, frame: Floats, step: float) -> float:
    """Propose all of w at once, within the `frame` from `fit_frame`. Returns the proposal's log ratio."""
    centre, axes, readings = frame[0, 0], frame[1], frame[2]
    w, new_w, z = walk.now.w, walk.new.w, work.z[: len(axes)]
    for axis in range(len(z)):
        z[axis] = 0.0
        for entry in range(len(w)):
            z[axis] += readings[axis, entry] * (w[entry] - centre[entry])
    ratio = _step_within_t(z, step, walk.rng)
    for entry in range(len(w)):
        new_w[entry] = centre[entry]
        for axis in range(len(z)):
            new_w[entry] += z[axis] * axes[axis, entry]
    return ratio


@lean
def exchange(walk: Walk, order: Integers, new_order: Integers, first: int, second: int) -> None:
    """Propose that two parameters trade roles. Where mostly their product counts, each way round is a mode."""
    for j, own in enumerate(order):
        other = new_order[j] = first + second - own if own in (first, second) else own
        walk.new.w[2 * other], walk.new.w[2 * other + 1] = walk.now.w[2 * own], walk.now.w[2 * own + 1]


@lean
def move_together(walk: Walk, work: Approximation, order: Integers, new_order: Integers, ratio: float) -> bool:
    """Move the group to the new w, and every person with it. `ratio` starts as the proposal's own log ratio."""
    _, space, now, new, _ = walk
    if ratio == -math.inf:
        return False
    for j in range(len(space)):
        state.set_group(space, new, j)
        ratio += new.group[j].prior - now.group[j].prior
    approximate(space, new.group, work.people, new_order, work.new)
    z = work.z[: len(order)]
    for i in range(len(now.people)):
        jacobian = _transform(space, work.now, order, i, now.people[i], z, True)
        jacobian /= _transform(space, work.new, new_order, i, new.people[i], z, False)
        ratio += math.log(jacobian) + state.evaluate(walk, new, i) - now.results[i, -1]
        ratio += log_prior(space, new.group, new.people[i]) - log_prior(space, now.group, now.people[i])
    return state.settle_everyone(walk, ratio)
