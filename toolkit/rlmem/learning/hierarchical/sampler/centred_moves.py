"""Moves of one entry of w that leave people's parameters as they are, or nearly so."""

import math
from typing import Any

from rlmem.core.array_types import Floats
from rlmem.learning.hierarchical.sampler.scales import (
    LOG_OTHER,
    LOG_PLACE,
    LOG_SLOPE,
    PRIOR,
    A,
    B,
    State,
    U,
    adopt_group,
    copy_person,
    evaluate,
    from_logit,
    lean,
    log_density,
    set_group,
    settle_person,
    unit,
)

PILED = 0.5  # the shape of a beta distribution below which people pile up at a bound


@lean
def move_centred(space: Floats, now: State, entry: int, rng: Any) -> None:
    """Slice-sample one entry of w, given the people."""
    w, group, people = now.w, now.group, now.people
    j, here = entry // 2, w[entry]
    left = here - 2 * rng.random()
    right, level = left + 2, math.nan
    for attempt in range(60):
        set_group(space, w, group, j)
        density = group[j, PRIOR]
        for i in range(len(people)):
            density += log_density(space, group, people, i, j)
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
    set_group(space, w, group, j)


@lean
def is_piled(group: Floats, j: int) -> bool:
    return min(group[j, A], group[j, B]) < PILED


@lean
def stretch_tails(problem: Any, space: Floats, now: State, new: State, entry: int, rng: Any) -> None:
    """Move one entry of a beta distribution, and with it the people who are at a bound.

    A shape near 0 piles people up there, with logits that are exponential at that shape's rate. Those logits would
    hold the shape in place, though the data hardly tell them apart. So they are scaled to the new rate.
    """
    j = entry // 2
    for other in range(len(now.w)):
        new.w[other] = now.w[other]
    new.w[entry] += rng.standard_normal() * math.exp(0.5 - 2 * rng.random())
    set_group(space, new.w, new.group, j)
    if not is_piled(new.group, j):  # there would be no way back
        return
    ratio = new.group[j, PRIOR] - now.group[j, PRIOR]
    deep = 2 + 8 * rng.random()  # the logit at which a likelihood levels off is not known
    for i in range(len(now.people)):
        copy_person(now.people, now.results, new.people, new.results, i)
        logit = now.people[i, j, LOG_PLACE] - now.people[i, j, LOG_OTHER]
        if abs(logit) > deep:
            shape = B if logit > 0 else A
            factor = now.group[j, shape] / new.group[j, shape]
            new.people[i, j, U] = from_logit(math.copysign(deep + (abs(logit) - deep) * factor, logit))
            ratio += evaluate(problem, space, new.people, new.results, i) - now.results[i, -1]
            ratio += math.log(factor) + now.people[i, j, LOG_SLOPE] - new.people[i, j, LOG_SLOPE]
        ratio += log_density(space, new.group, new.people, i, j) - log_density(space, now.group, now.people, i, j)
    if math.log(rng.random()) < ratio:
        adopt_group(space, now, new.w)
        for i in range(len(now.people)):
            copy_person(new.people, new.results, now.people, now.results, i)


@lean
def redraw_pile(problem: Any, space: Floats, now: State, new: State, j: int, rng: Any) -> None:
    """Offer each person a fresh value from the group, so that they join and leave the pile at its bound."""
    a, b = now.group[j, A], now.group[j, B]
    for i in range(len(now.people)):
        copy_person(now.people, now.results, new.people, new.results, i)
        # Gamma(a) is Gamma(a + 1) U^(1 / a), whose log cannot underflow.
        logit = math.log(rng.standard_gamma(a + 1) / rng.standard_gamma(b + 1))
        u = new.people[i, j, U] = from_logit(logit - rng.standard_exponential() / a + rng.standard_exponential() / b)
        _, new.people[i, j, LOG_PLACE], new.people[i, j, LOG_OTHER], new.people[i, j, LOG_SLOPE] = unit(u)
        ratio = log_density(space, now.group, now.people, i, j) - log_density(space, now.group, new.people, i, j)
        settle_person(problem, space, now, new, i, ratio, rng)
