"""The state of a chain: the unbounded scales on which it moves, and the densities on them."""

import math
from typing import Any, NamedTuple

import numpy as np

from rlmem.core.array_types import Floats, Records
from rlmem.learning.kernel.machine_code import copy_into, lean
from rlmem.learning.kernel.people import Likelihood, person_loglik
from rlmem.learning.kernel.space import plus_log_prior

# A parameter's distribution over people: its mean or scale, its precision, the beta's shapes (a is the log scale of a
# half-Cauchy), its log normaliser, the centre and 1 / variance of its normal approximation, and its log prior.
GROUP = np.dtype(
    [(name, "f8") for name in ("location", "precision", "a", "b", "normaliser", "middle", "weight", "prior")]
)
# A person's parameter: u, and for a beta distribution log(x), log(1 - x) and the log of d logit(x) / du.
OWN = np.dtype([(name, "f8") for name in ("u", "log_place", "log_other", "log_slope")])

LEAST_PRECISION, MOST_PRECISION = 2.0, 600.0
LEAST_SIGMA = 1e-4  # of the outcome range; without it, estimates that a model fits exactly have no posterior


class State(NamedTuple):
    """A point of the posterior, for k free parameters."""

    w: Floats  # (2k,): two entries for each parameter
    group: Records  # (k,) of GROUP, which follows from w
    people: Records  # (people, k) of OWN
    results: Floats  # (people, parameters + 1), with the log-likelihood last


class Walk(NamedTuple):
    """What every move needs. It proposes in `new`, and copies that to `now` if it is accepted."""

    likelihood: Likelihood
    space: Records
    now: State
    new: State
    rng: Any


@lean
def to_logit(u: Any) -> Any:
    """The logit of the place x between the bounds. x is nearly the normal CDF of u, but its logs cannot underflow."""
    return u * np.sqrt(2.5 + 0.25 * u * u)


@lean
def from_logit(logit: Any) -> Any:
    return logit / np.sqrt(1.25 + np.sqrt(1.5625 + 0.25 * logit * logit))


@lean
def unit(u: float) -> tuple[float, float, float, float]:
    """x, log(x), log(1 - x) and log(d logit(x) / du)."""
    logit, root = to_logit(u), math.sqrt(2.5 + 0.25 * u * u)
    small = math.exp(-abs(logit))
    near, slope = -math.log(1 + small), math.log(root + 0.25 * u * u / root)
    if logit > 0:
        return 1 / (1 + small), near, near - logit, slope
    return small / (1 + small), near + logit, near, slope


@lean
def set_group(space: Records, state: State, j: int) -> None:
    """Work out the distribution of parameter `j` from its two entries in w."""
    free, group = space[j], state.group[j]
    x, log_x, log_rest, slope = unit(state.w[2 * j])
    location = group.location = free.low + (free.high - free.low) * x
    prior = plus_log_prior(log_x + log_rest + slope, free, location)
    if free.root > 0:
        group.a = group.middle = math.log(location)
        group.precision, group.normaliser, group.weight, group.prior = math.nan, 0.0, 0.45, prior
        return
    place, log_place, log_other, slope = unit(state.w[2 * j + 1])
    precision = group.precision = LEAST_PRECISION * math.exp(place * math.log(MOST_PRECISION / LEAST_PRECISION))
    a, b = group.a, group.b = precision * x, precision * math.exp(log_rest)
    group.normaliser = math.lgamma(precision) - math.lgamma(a) - math.lgamma(b)
    group.prior = prior + log_place + log_other + slope
    # Roughly the 16th and 84th percentiles of logit(x), from the digamma and trigamma functions.
    middle = math.log((a + 0.5) / (b + 0.5)) - 1 / a + 1 / b
    reach = math.sqrt(1 / (a + 0.3) + 1 / (b + 0.3) + 0.7 / (a * a) + 0.7 / (b * b))
    low, high = from_logit(middle - reach), from_logit(middle + reach)
    group.middle, group.weight = (low + high) / 2, 4 / (high - low) ** 2


@lean
def log_density(free: Any, group: Any, own: Any) -> float:
    """Of a person's u for one parameter, in the group's distribution."""
    if free.root > 0:
        distance = abs(own.u - group.a)
        return -distance - math.log(1 + math.exp(-2 * distance))
    return group.normaliser + (group.a * own.log_place + group.b * own.log_other) + own.log_slope


@lean
def log_prior(space: Records, group: Records, person: Records) -> float:
    total = 0.0
    for j in range(len(space)):
        total += log_density(space[j], group[j], person[j])
    return total


@lean
def evaluate(walk: Walk, state: State, i: int) -> float:
    """Complete person i from their u, and return their log-likelihood."""
    results = state.results[i]
    for j in range(len(walk.space)):
        free, own = walk.space[j], state.people[i, j]
        if free.root > 0:
            value = math.exp(own.u / free.root)
            results[free.column] = max(value, LEAST_SIGMA * walk.likelihood.span) if free.root == 2 else value
        else:
            x, own.log_place, own.log_other, own.log_slope = unit(own.u)
            results[free.column] = free.low + (free.high - free.low) * x
    loglik = person_loglik(walk.likelihood, i, results)
    results[-1] = loglik if math.isfinite(loglik) else -math.inf
    return results[-1]


@lean
def copy_person(source: State, target: State, i: int) -> None:
    copy_into(target.people[i], source.people[i])
    copy_into(target.results[i], source.results[i])


@lean
def settle_person(walk: Walk, i: int, ratio: float) -> bool:
    """Accept or refuse person i's new u. `ratio` is the proposal's part of the log acceptance ratio."""
    _, space, now, new, rng = walk
    ratio += evaluate(walk, new, i) - now.results[i, -1]
    ratio += log_prior(space, now.group, new.people[i]) - log_prior(space, now.group, now.people[i])
    accepted = math.log(rng.random()) < ratio
    if accepted:
        copy_person(new, now, i)
    return accepted


@lean
def settle_everyone(walk: Walk, ratio: float) -> bool:
    """Accept or refuse the new group with its people, by the whole log acceptance `ratio`."""
    accepted = math.log(walk.rng.random()) < ratio
    if accepted:
        adopt_group(walk)
        for i in range(len(walk.now.people)):
            copy_person(walk.new, walk.now, i)
    return accepted


@lean
def adopt_group(walk: Walk) -> None:
    copy_into(walk.now.w, walk.new.w)
    for j in range(len(walk.space)):
        set_group(walk.space, walk.now, j)


@lean
def step_along(walk: Walk, line: Floats, logarithmic: bool, step: float) -> float:
    """Propose a new w, and return the log Jacobian. A `logarithmic` line is straight in the logs of the means and
    scales, as is a ridge along which a product stays the same."""
    w, new_w, jacobian = walk.now.w, walk.new.w, 0.0
    for entry in range(len(w)):
        new_w[entry] = w[entry] + step * line[entry]
        if logarithmic and entry % 2 == 0 and line[entry] != 0:
            _, log_x, log_rest, slope = unit(w[entry])
            log_x += step * line[entry]
            if not log_x < 0:
                return -math.inf
            new_w[entry] = from_logit(log_x - math.log(-math.expm1(log_x)))
            _, _, new_log_rest, new_slope = unit(new_w[entry])
            jacobian += log_rest + slope - new_log_rest - new_slope
    return jacobian
