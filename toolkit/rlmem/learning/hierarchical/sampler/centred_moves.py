"""Moves of one entry of w that leave people's parameters as they are, or nearly so."""

import math
from typing import Any

from rlmem.learning.hierarchical.sampler import state
from rlmem.learning.hierarchical.sampler.state import Walk, copy_person, from_logit, log_density, set_group
from rlmem.learning.kernel.machine_code import copy_into, lean

PILED = 0.5  # the shape of a beta distribution below which people pile up at a bound


@lean
def move_centred(walk: Walk, entry: int) -> None:
    """Slice-sample one entry of w, given the people."""
    _, space, now, _, rng = walk
    j, here = entry // 2, now.w[entry]
    left = here - 2 * rng.random()
    right, level = left + 2, math.nan
    for attempt in range(60):
        set_group(space, now, j)
        density = now.group[j].prior
        for i in range(len(now.people)):
            density += log_density(space[j], now.group[j], now.people[i, j])
        if attempt == 0:
            level = density + math.log(rng.random())
        elif density > level:
            return
        elif now.w[entry] < here:
            left = now.w[entry]
        else:
            right = now.w[entry]
        now.w[entry] = left + (right - left) * rng.random()
    now.w[entry] = here
    set_group(space, now, j)


@lean
def is_piled(group: Any) -> bool:
    return min(group.a, group.b) < PILED


@lean
def stretch_tails(walk: Walk, entry: int) -> None:
    """Move one entry of a beta distribution, and with it the people who are at a bound.

    A shape near 0 piles people up there, with logits that are exponential at that shape's rate. Those logits would
    hold the shape in place, though the data hardly tell them apart. So they are scaled to the new rate.
    """
    (_, space, now, new, rng), j = walk, entry // 2
    copy_into(new.w, now.w)
    new.w[entry] += rng.standard_normal() * math.exp(0.5 - 2 * rng.random())
    set_group(space, new, j)
    group, new_group = now.group[j], new.group[j]
    if not is_piled(new_group):  # there would be no way back
        return
    ratio = new_group.prior - group.prior
    deep = 2 + 8 * rng.random()  # the logit at which a likelihood levels off is not known
    for i in range(len(now.people)):
        copy_person(now, new, i)
        own, new_own = now.people[i, j], new.people[i, j]
        logit = own.log_place - own.log_other
        if abs(logit) > deep:
            factor = group.b / new_group.b if logit > 0 else group.a / new_group.a
            new_own.u = from_logit(math.copysign(deep + (abs(logit) - deep) * factor, logit))
            ratio += state.evaluate(walk, new, i) - now.results[i, -1]
            ratio += math.log(factor) + own.log_slope - new_own.log_slope
        ratio += log_density(space[j], new_group, new_own) - log_density(space[j], group, own)
    state.settle_everyone(walk, ratio)


@lean
def redraw_pile(walk: Walk, j: int) -> None:
    """Offer each person a fresh value from the group, so that they join and leave the pile at its bound."""
    _, space, now, new, rng = walk
    group = now.group[j]
    for i in range(len(now.people)):
        copy_person(now, new, i)
        # Gamma(a) is Gamma(a + 1) U^(1 / a), whose log cannot underflow.
        logit, own = math.log(rng.standard_gamma(group.a + 1) / rng.standard_gamma(group.b + 1)), new.people[i, j]
        own.u = from_logit(logit - rng.standard_exponential() / group.a + rng.standard_exponential() / group.b)
        _, own.log_place, own.log_other, own.log_slope = state.unit(own.u)
        state.settle_person(walk, i, log_density(space[j], group, now.people[i, j]) - log_density(space[j], group, own))
