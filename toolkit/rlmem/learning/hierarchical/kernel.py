"""The compiled Markov chain. All of it is in one file, since numba's cache notices changes to that file only.

People's parameters `u` and the group's `w` move on unbounded scales on which their priors are close to normal. Each
person's likelihood has a normal approximation, the *site*. Site times group distribution gives an approximate posterior
of that person, and `z` is where they stand within it. An iteration has three Metropolis-Hastings or slice moves:

1. Every person moves, with the group fixed.
2. One parameter's group distribution moves, with every `u` fixed (centred).
3. The group moves and carries the people along, with every `z` fixed. This is non-centred where a person's data say
   little, centred where they say much, and follows a ridge between two parameters.

The exact likelihood decides every acceptance, so a poor site costs time and never changes the posterior.
"""

import math
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from rlmem.learning.loop import INDICES, MATRIX, MEMORY_SLOTS, PEOPLE, VECTOR, Floats, Integers, Records

# A row of the space: a free parameter's column, bounds and root (0 for a beta distribution; else the power of it that
# is half-Cauchy), then the terms of the prior on the group's mean or scale.
INDEX, LOW, HIGH, ROOT, CONSTANT, LOG_X, LOG_REST, LINEAR, CENTRE, SQUARE, CAUCHY = range(11)
# A row of a group: its mean or scale, its precision, the beta's shapes (A is the log scale of a half-Cauchy), the log
# of its normalising constant, the centre and weight (1 / variance) of its normal approximation, and its own log prior.
LOCATION, PRECISION, A, B, NORMALISER, MIDDLE, WEIGHT, PRIOR = range(8)
# A person's parameter: u, and for a beta distribution log(x), log(1 - x) and the log of d logit(x) / du.
U, LOG_PLACE, LOG_OTHER, LOG_SLOPE = range(4)

LEAST_PRECISION, MOST_PRECISION = 2.0, 600.0
LEAST_SIGMA = 1e-4  # of the outcome range; without it, estimates that a model fits exactly have no posterior
TAIL = 8  # degrees of freedom of the proposals for people
WANTED_PERSON, WANTED_GROUP = 0.3, 0.5  # acceptance rates that warm-up aims for
REACH = 1.3  # SDs each way, over which a feature's slope is taken
TILT = 1e-6  # keeps that slope above zero
GRID = np.linspace(-6, 6, 241)
CUBE = types.float64[:, :, ::1]
GENERATOR = numba.typeof(np.random.default_rng(0))
ADVANCE = types.void(
    *PEOPLE, MATRIX, CUBE, MATRIX, INDICES, types.int64, types.float64, GENERATOR,
    VECTOR, MATRIX, MATRIX, VECTOR, VECTOR, CUBE, CUBE,
)  # fmt: skip

# These allocate nothing, and counting references to their many arrays would take longer than their arithmetic.
lean = register_jitable(error_model="numpy", _nrt=False)


def place_logit(u: Floats) -> Floats:
    """The logit of the place between the bounds that `u` stands for."""
    return u * np.sqrt(2.5 + 0.25 * u * u)


FEATURE = np.log(0.05 + 1 / (1 + np.exp(-place_logit(GRID))))


def features(space: Floats, u: Floats) -> Floats:
    """The scales on which log-likelihoods are nearly quadratic. For a beta parameter it is logarithmic, so that the
    ridge of a product is straight, and levels off at the bounds, as the likelihood does."""
    return np.where(space[:, ROOT] > 0, u, np.interp(u, GRID, FEATURE) + TILT * u)


@lean
def _unit(u: float) -> tuple[float, float, float, float]:
    """x in (0, 1), log(x), log(1 - x) and log(d logit(x) / du). Nearly the normal CDF, but it cannot underflow."""
    root = math.sqrt(2.5 + 0.25 * u * u)
    logit = u * root
    small = math.exp(-abs(logit))
    near, slope = -math.log(1 + small), math.log(root + 0.25 * u * u / root)
    if logit > 0:
        return 1 / (1 + small), near, near - logit, slope
    return small / (1 + small), near + logit, near, slope


@lean
def _from_logit(logit: float) -> float:
    return logit / math.sqrt(1.25 + math.sqrt(1.5625 + 0.25 * logit * logit))


@lean
def _set_group(space: Floats, w: Floats, group: Floats, j: int) -> None:
    """Work out row `j` of `group` from its two entries in `w`."""
    x, log_x, log_rest, slope = _unit(w[2 * j])
    location = space[j, LOW] + (space[j, HIGH] - space[j, LOW]) * x
    prior = log_x + log_rest + slope + space[j, LINEAR] * location
    prior += space[j, SQUARE] * (location - space[j, CENTRE]) ** 2 - math.log(1 + space[j, CAUCHY] * location**2)
    if space[j, LOG_X] != 0:
        prior += space[j, LOG_X] * math.log(location)
    if space[j, LOG_REST] != 0:
        prior += space[j, LOG_REST] * math.log(1 - location)
    group[j, LOCATION] = location
    if space[j, ROOT] > 0:
        group[j, A] = group[j, MIDDLE] = math.log(location)
        group[j, PRECISION], group[j, NORMALISER], group[j, WEIGHT], group[j, PRIOR] = math.nan, 0.0, 0.45, prior
        return
    place, log_place, log_other, slope = _unit(w[2 * j + 1])
    precision = LEAST_PRECISION * (MOST_PRECISION / LEAST_PRECISION) ** place
    a, b = precision * x, precision * math.exp(log_rest)
    group[j, PRECISION], group[j, A], group[j, B] = precision, a, b
    group[j, NORMALISER] = math.lgamma(precision) - math.lgamma(a) - math.lgamma(b)
    group[j, PRIOR] = prior + log_place + log_other + slope
    # Roughly the 16th and 84th percentiles of logit(x), from the digamma and trigamma functions.
    middle = math.log((a + 0.5) / (b + 0.5)) - 1 / a + 1 / b
    reach = math.sqrt(1 / (a + 0.3) + 1 / (b + 0.3) + 0.7 / (a * a) + 0.7 / (b * b))
    low, high = _from_logit(middle - reach), _from_logit(middle + reach)
    group[j, MIDDLE], group[j, WEIGHT] = (low + high) / 2, 4 / (high - low) ** 2


@lean
def _log_density(space: Floats, group: Floats, people: Floats, i: int, j: int) -> float:
    """Of person i's u for parameter j, in the group's distribution."""
    if space[j, ROOT] > 0:
        distance = abs(people[i, j, U] - group[j, A])
        return -distance - math.log(1 + math.exp(-2 * distance))
    shape = group[j, A] * people[i, j, LOG_PLACE] + group[j, B] * people[i, j, LOG_OTHER]
    return group[j, NORMALISER] + shape + people[i, j, LOG_SLOPE]


@lean
def _log_prior(space: Floats, group: Floats, people: Floats, i: int) -> float:
    total = 0.0
    for j in range(len(space)):
        total += _log_density(space, group, people, i, j)
    return total


@lean
def _evaluate(problem: Any, space: Floats, people: Floats, results: Floats, i: int) -> float:
    """Complete person i from their u. Their row of `results` gets the parameters and, last, the log-likelihood."""
    loop, step, start, response, learned, trials, offers, edges, sizes, values, memory, nothing, none = problem
    for j in range(len(space)):
        if space[j, ROOT] > 0:
            value = math.exp(people[i, j, U] / space[j, ROOT])
            if space[j, ROOT] == 2:
                value = max(value, LEAST_SIGMA * (trials[0].high - trials[0].low))
        else:
            x, people[i, j, LOG_PLACE], people[i, j, LOG_OTHER], people[i, j, LOG_SLOPE] = _unit(people[i, j, U])
            value = space[j, LOW] + (space[j, HIGH] - space[j, LOW]) * x
        results[i, int(space[j, INDEX])] = value
    a, b = edges[i], edges[i + 1]
    loglik = loop(
        step, start, response, learned, trials[a:b], offers[a:b], results[i], values[: sizes[i]], memory[: sizes[i]],
        nothing, none, none,
    )  # fmt: skip
    results[i, -1] = loglik if math.isfinite(loglik) else -math.inf
    return results[i, -1]


@lean
def _feature(space: Floats, j: int, u: float) -> float:
    """`features` of one value."""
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
def _adopt(state: Any, i: int) -> None:
    """Person i takes their proposed values."""
    _, _, people, results, _, _, new_people, new_results = state
    for j in range(people.shape[1]):
        for field in range(people.shape[2]):
            people[i, j, field] = new_people[i, j, field]
    for column in range(results.shape[1]):
        results[i, column] = new_results[i, column]


@lean
def _move_person(
    problem: Any, space: Floats, state: Any, work: Any, order: Integers, i: int, j: int, partner: int, step: float,
    rng: Any,
) -> bool:  # fmt: skip
    """Move person i, in one of three ways.

    If j < 0, all of z takes a Crank-Nicolson step that keeps a Student t; a `step` of 1 forgets the present z.
    Otherwise parameter j trades its value with a `partner`, or without one is redrawn from about the group's
    distribution. These two reach tails and other modes.
    """
    _, group, people, results, _, _, new_people, new_results = state
    k, z = len(space), work[2]
    for other in range(k):
        new_people[i, other, U] = people[i, other, U]
    if j >= 0 and partner >= 0:
        new_people[i, j, U], new_people[i, partner, U], ratio = people[i, partner, U], people[i, j, U], 0.0
    elif j >= 0:
        scale, place = 0.65 / math.sqrt(group[j, WEIGHT]), rng.random()
        new_people[i, j, U] = group[j, MIDDLE] + scale * math.log(place / (1 - place))
        distance = abs(people[i, j, U] - group[j, MIDDLE]) / scale
        ratio = -distance - math.log((1 + math.exp(-distance)) ** 2 * place * (1 - place))
    else:
        _approximate(space, group, work, i, order)
        before, chi_square = TAIL + _transform(space, work, order, people, i, True), 0.0
        for _draw in range(TAIL + k):
            chi_square += rng.standard_normal() ** 2
        kept, fresh = math.sqrt(1 - step * step), step * math.sqrt(before / chi_square)
        for other in range(k):
            z[other] = kept * z[other] + fresh * rng.standard_normal()
        ratio = (TAIL + k) / 2 * math.log((TAIL + _transform(space, work, order, new_people, i, False)) / before)
    ratio += _evaluate(problem, space, new_people, new_results, i) - results[i, -1]
    ratio += _log_prior(space, group, new_people, i) - _log_prior(space, group, people, i)
    accepted = math.log(rng.random()) < ratio
    if accepted:
        _adopt(state, i)
    return accepted


@lean
def _move_centred(space: Floats, state: Any, entry: int, rng: Any) -> None:
    """Slice-sample one entry of w, given the people."""
    w, group, people = state[0], state[1], state[2]
    j, here = entry // 2, w[entry]
    left = here - 2 * rng.random()
    right, level = left + 2, math.nan
    for attempt in range(60):
        _set_group(space, w, group, j)
        density = group[j, PRIOR]
        for i in range(len(people)):
            density += _log_density(space, group, people, i, j)
        if attempt == 0:
            level = density + math.log(rng.random())
        elif density > level:
            return
        elif w[entry] < here:
            left = w[entry]
        else:
            right = w[entry]
        w[entry] = left + (right - left) * rng.random()
    w[entry] = here
    _set_group(space, w, group, j)


@lean
def _step_along(w: Floats, new_w: Floats, line: Floats, logarithmic: bool, step: float) -> float:
    """Propose `new_w`, and return the log Jacobian. A `logarithmic` line is straight in the logs of the means and
    scales, as is a ridge along which a product stays the same."""
    jacobian = 0.0
    for entry in range(len(w)):
        new_w[entry] = w[entry] + step * line[entry]
        if logarithmic and entry % 2 == 0:
            _, log_x, log_rest, slope = _unit(w[entry])
            log_x += step * line[entry]
            if not log_x < 0:
                return -math.inf
            new_w[entry] = _from_logit(log_x - math.log(-math.expm1(log_x)))
            _, _, new_log_rest, new_slope = _unit(new_w[entry])
            jacobian += log_rest + slope - new_log_rest - new_slope
    return jacobian


@lean
def _exchange(w: Floats, new_w: Floats, order: Integers, new_order: Integers, first: int, second: int) -> None:
    """Propose that two parameters trade roles. Where mostly their product counts, each way round is a mode."""
    for j in range(len(order)):
        other = second if order[j] == first else first if order[j] == second else order[j]
        new_order[j], new_w[2 * other], new_w[2 * other + 1] = other, w[2 * order[j]], w[2 * order[j] + 1]


@lean
def _move_together(
    problem: Any, space: Floats, state: Any, work: Any, order: Integers, new_order: Integers, ratio: float, rng: Any
) -> bool:
    """Move the group to the proposed w, and every person with it. `ratio` starts as the proposal's log Jacobian."""
    w, group, people, results, new_w, new_group, new_people, new_results = state
    if ratio == -math.inf:
        return False
    for j in range(len(space)):
        _set_group(space, new_w, new_group, j)
        ratio += new_group[j, PRIOR] - group[j, PRIOR]
    for i in range(len(people)):
        jacobian = _approximate(space, group, work, i, order)
        _transform(space, work, order, people, i, True)
        jacobian /= _approximate(space, new_group, work, i, new_order)
        _transform(space, work, new_order, new_people, i, False)
        ratio += math.log(jacobian) + _evaluate(problem, space, new_people, new_results, i) - results[i, -1]
        ratio += _log_prior(space, new_group, new_people, i) - _log_prior(space, group, people, i)
    if not math.log(rng.random()) < ratio:
        return False
    for entry in range(len(w)):
        w[entry] = new_w[entry]
    for j in range(len(space)):
        _set_group(space, w, group, j)
    for i in range(len(people)):
        _adopt(state, i)
    return True


def advance(
    loop: Any, step: Any, start: Any, response: int, learned: int,
    trials: Records, offers: Integers, edges: Integers, sizes: Integers,
    space: Floats, sites: Floats, lines: Floats, turns: Integers, thin: int, gain: float, rng: Any,
    w: Floats, u: Floats, results: Floats, person_steps: Floats, group_steps: Floats,
    kept_people: Floats, kept_group: Floats,
) -> None:  # fmt: skip
    """Run a chain for `len(turns)` iterations, in place.

    Args:
        space, sites: (k, 11) and (people, k + 3, k). A site holds its precision matrix, that times its mean, and
            the mean and SD of the person's u.
        lines: (6k, 2k) directions for w, of which the last third are logarithmic.
        turns: For each iteration a line; or (6 + a) k + b, to exchange the parameters a and b.
        gain: How fast the step sizes adapt; 0 after warm-up.
        w, u, results: The state: (2k,), (people, k) and (people, parameters + 1).
        person_steps, group_steps: (people,) and (6k,). A group step keeps its sign until a move is refused.
        kept_people: (draws, people, k + parameters + 1), for u and `results` after every `thin` iterations.
        kept_group: (draws, k, 4), for the two entries of w, the location and the precision.
    """
    n, k = u.shape
    most = 0
    for i in range(n):
        most = max(most, sizes[i])
    problem = (
        loop, step, start, response, learned, trials, offers, edges, sizes,
        np.empty(most), np.empty((most, MEMORY_SLOTS)), np.empty(0), np.empty((0, 0)),
    )  # fmt: skip
    group, people, new_results = np.empty((k, 8)), np.empty((n, k, 4)), np.empty(results.shape)
    new_w = np.empty(2 * k)
    state = (w, group, people, results, new_w, np.empty((k, 8)), np.empty((n, k, 4)), new_results)
    work = (sites, np.empty((k + 5, k)), np.empty(k))
    for j in range(k):
        _set_group(space, w, group, j)
    for i in range(n):
        for j in range(k):
            people[i, j, U] = u[i, j]
        _evaluate(problem, space, people, results, i)
        for column in range(results.shape[1]):
            new_results[i, column] = results[i, column]

    order, new_order = np.empty(k, np.int64), np.empty(k, np.int64)
    for t in range(len(turns)):
        for j in range(k):  # shuffled, since which parameter should answer to which depends on where the chain is
            other = int((j + 1) * rng.random())
            order[j] = order[other]
            order[other] = j
        turn = turns[t]
        j, partner = (turn % (2 * k) // 2, -1) if turn < 6 * k else (turn // k - 6, turn % k)
        for i in range(n):
            kind = rng.random()
            size = person_steps[i] * (0.5 if kind < 0.4 else 1.0)  # short steps free a person whose site is poor
            accepted = _move_person(problem, space, state, work, order, i, j if kind < 0.3 else -1, partner, size, rng)
            if gain > 0 and kind >= 0.4:
                person_steps[i] = min(1.0, size * math.exp(gain * (accepted - WANTED_PERSON)))
        for entry in range(2 * j, 2 * j + (1 if space[j, ROOT] > 0 else 2)):
            _move_centred(space, state, entry, rng)
        if turn < 6 * k:
            size = group_steps[turn] * (0.4 + 1.2 * rng.random())
            jacobian = _step_along(w, new_w, lines[turn], turn >= 4 * k, size)
            accepted = _move_together(problem, space, state, work, order, order, jacobian, rng)
            group_steps[turn] *= math.exp(2 * gain * (accepted - WANTED_GROUP)) * (1 if accepted else -1)
        else:
            _exchange(w, new_w, order, new_order, j, partner)
            _move_together(problem, space, state, work, order, new_order, 0.0, rng)

        if (t + 1) % thin == 0:
            draw = t // thin
            for j in range(k):
                kept_group[draw, j, 0], kept_group[draw, j, 1] = w[2 * j], w[2 * j + 1]
                kept_group[draw, j, 2], kept_group[draw, j, 3] = group[j, LOCATION], group[j, PRECISION]
            for i in range(n):
                for j in range(k):
                    kept_people[draw, i, j] = u[i, j] = people[i, j, U]
                for column in range(results.shape[1]):
                    kept_people[draw, i, k + column] = results[i, column]
