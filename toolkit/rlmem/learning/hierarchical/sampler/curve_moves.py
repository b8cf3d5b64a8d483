"""Moves along a *curve* through one person's parameters, on which either one of them changes (j, -1), or two
change and keep their product (j, other). They need no approximation, so they cross spikes, plateaus and modes.

*Knots* map a person's place on a curve to a share from 0 to 1, over which their posterior is nearly even. Shifting the
share by equal steps, around the circle, gives a lattice of nodes, and every node gives the same lattice. So the group
can move with everyone's node summed out, and each node is then drawn anew: an ensemble move (Neal, 2011).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from rlmem.core.array_types import Floats, Integers, Records
from rlmem.learning.hierarchical.sampler import state
from rlmem.learning.hierarchical.sampler.state import State, Walk, copy_person, from_logit, log_density, to_logit, unit
from rlmem.learning.kernel.machine_code import lean

NODES = 12
STEPS = 30  # of the group on one lattice, for each parameter of the curve
KNOTS = np.arange(-4.0, 5.0)  # logits of the share; places are linear between and beyond them
STRAIGHT = 2.5  # beyond this logit, places spread out as a Cauchy's do: a chain sticks in a tail that shares miss
WIDENING = 1.2
FAR = 30.0  # exp(-FAR) is negligible beside 1


class Lattice(NamedTuple):
    people: Records  # these two as in a `State`, for each node
    results: Floats
    heights: Floats  # (people, nodes): the log of the likelihood times the volume that the node stands for
    weights: Floats  # (nodes,) and (2k,): working space
    line: Floats


def places(curve: Integers, u: Floats) -> Floats:
    """Where on the curve (..., k) of u lie."""
    j, other = curve
    return u[..., j] if other < 0 else _depth(u[..., j]) - _depth(u[..., other])


def fit_knots(curve: Integers, drawn: Floats) -> Floats:
    """(people, knots), from (draws, people) of `places`."""
    if curve[1] >= 0:  # the two parameters may have to trade roles
        drawn = np.vstack([drawn, -drawn[::3]])
    quantiles = np.quantile(drawn, expit(KNOTS), axis=0).T
    knots = np.cumsum(np.pad((np.diff(quantiles) + 1e-3) * WIDENING, ((0, 0), (1, 0))), axis=1)
    return knots + (quantiles - knots)[:, [len(KNOTS) // 2]]


@lean
def _softplus(x: Any) -> Any:
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


@lean
def _depth(u: Any) -> Any:
    """log(-log(x)). Two parameters keep their product while the sum of exp(depth) stays the same."""
    logit = to_logit(u)
    return np.log(_softplus(-np.minimum(logit, FAR))) - np.maximum(logit - FAR, 0.0)


@lean
def _from_depth(depth: float) -> float:
    return from_logit(-depth if depth < -FAR else -math.exp(depth) - math.log(-math.expm1(-math.exp(depth))))


@lean
def _locate(knots: Floats, person: Records, j: int, other: int) -> tuple[float, float, float]:
    """A person's share, the depth of their product, and the log of du / d share."""
    place, product = person[j].u, 0.0
    if other >= 0:
        place = _depth(person[j].u) - _depth(person[other].u)
        product = _depth(person[other].u) + _softplus(place)
    piece = 0
    while piece < len(KNOTS) - 2 and place > knots[piece + 1]:
        piece += 1
    width = knots[piece + 1] - knots[piece]
    logit = KNOTS[piece] + (place - knots[piece]) / width
    beyond = math.log(1 + max(abs(logit) - STRAIGHT, 0.0))
    logit = math.copysign(min(abs(logit), STRAIGHT) + beyond, logit)
    volume = math.log(width) + beyond + 2 * _softplus(logit) - logit
    return 1 / (1 + math.exp(-logit)), product, volume + _bend(person, j, other, place)


@lean
def _place(knots: Floats, person: Records, j: int, other: int, share: float, product: float) -> float:
    """Put a person at `share`, around the circle. Returns the log of du / d share."""
    share = min(max(share % 1, 1e-15), 1 - 1e-15)
    logit = math.log(share / (1 - share))
    beyond = max(abs(logit) - STRAIGHT, 0.0)
    logit = math.copysign(min(abs(logit), STRAIGHT) + math.exp(beyond) - 1, logit)
    piece = int(min(max(logit - KNOTS[0], 0), len(KNOTS) - 2))
    width = knots[piece + 1] - knots[piece]
    place = person[j].u = knots[piece] + (logit - KNOTS[piece]) * width
    if other >= 0:
        person[j].u = _from_depth(product - _softplus(-place))
        person[other].u = _from_depth(product - _softplus(place))
    return math.log(width / (share * (1 - share))) + beyond + _bend(person, j, other, place)


@lean
def _bend(person: Records, j: int, other: int, place: float) -> float:
    """The log Jacobian from a place to the two u, but for a term that is the same all along the curve."""
    if other < 0:
        return 0.0
    jacobian = place - 2 * _softplus(place)
    for own in (j, other):
        _, _, log_rest, slope = unit(person[own].u)
        jacobian -= log_rest + slope
    return jacobian


@lean
def slide_person(walk: Walk, knots: Floats, i: int, j: int, other: int) -> None:
    """Move person i along a curve: to anywhere on it, or by a shorter step."""
    copy_person(walk.now, walk.new, i)
    share, product, volume = _locate(knots[i], walk.now.people[i], j, other)
    share += (walk.rng.random() - 0.5) * min(1.0, math.exp(4 - 7 * walk.rng.random()))
    state.settle_person(walk, i, _place(knots[i], walk.new.people[i], j, other, share, product) - volume)


@lean
def _weigh(space: Records, group: Records, lattice: Lattice, i: int, j: int, other: int) -> float:
    """Fill the weights with running sums over person i's nodes, and return the log of their total."""
    weights, highest, total = lattice.weights, -math.inf, 0.0
    for node in range(NODES):
        weights[node] = lattice.heights[i, node] + log_density(space[j], group[j], lattice.people[node, i, j])
        if other >= 0:
            weights[node] += log_density(space[other], group[other], lattice.people[node, i, other])
        highest = max(highest, weights[node])
    for node in range(NODES):
        if weights[node] > highest - FAR:
            total += math.exp(weights[node] - highest)
        weights[node] = total
    return highest + math.log(total)


@lean
def move_on_lattice(walk: Walk, lattice: Lattice, knots: Floats, lines: Floats, j: int, other: int) -> None:
    """Move the group distributions of a curve's parameters, and everyone along that curve."""
    _, space, now, new, rng = walk
    n, k = now.people.shape
    for i in range(n):
        share, product, volume = _locate(knots[i], now.people[i], j, other)
        for node in range(NODES):
            moved = State(now.w, now.group, lattice.people[node], lattice.results[node])
            copy_person(now, moved, i)
            if node > 0:
                volume = _place(knots[i], moved.people[i], j, other, share + node / NODES, product)
                state.evaluate(walk, moved, i)
            lattice.heights[i, node] = moved.results[i, -1] + volume

    here = -math.inf  # so that the first step, of length 0, is taken
    for step in range(STEPS * (2 if other >= 0 else 1)):
        own = other if other >= 0 and rng.random() < 0.5 else j
        kind, row = int(3 * rng.random()), 2 * own + (0 if space[own].root > 0 else int(2 * rng.random()))
        for entry in range(2 * k):
            lattice.line[entry] = lines[2 * k * kind + row, entry] if entry // 2 in (j, other) else 0.0
        size = rng.standard_normal() * math.exp(1 - 2 * rng.random())
        jacobian = state.step_along(walk, lattice.line, kind == 2 and step > 0, size if step > 0 else 0.0)
        if jacobian == -math.inf:
            continue
        there = 0.0
        for own in (j, other):
            if own >= 0:
                state.set_group(space, new, own)
                there += new.group[own].prior
        for i in range(n):
            there += _weigh(space, new.group, lattice, i, j, other)
        if math.log(rng.random()) < there - here + jacobian:
            here = there
            state.adopt_group(walk)

    for i in range(n):
        _weigh(space, now.group, lattice, i, j, other)
        level, node = rng.random() * lattice.weights[-1], 0
        while lattice.weights[node] < level:
            node += 1
        copy_person(State(now.w, now.group, lattice.people[node], lattice.results[node]), now, i)
