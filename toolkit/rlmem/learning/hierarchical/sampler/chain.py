"""One Markov chain: its state, and the compiled iteration."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from rlmem.core.array_types import Floats, Integers
from rlmem.learning.hierarchical.sampler import approximate_moves as sites
from rlmem.learning.hierarchical.sampler import centred_moves as centred
from rlmem.learning.hierarchical.sampler import curve_moves as fibres
from rlmem.learning.hierarchical.sampler import scales
from rlmem.learning.hierarchical.sampler.approximate_moves import exchange, move_person, move_together
from rlmem.learning.hierarchical.sampler.centred_moves import is_piled, move_centred, redraw_pile, stretch_tails
from rlmem.learning.hierarchical.sampler.curve_moves import NODES, Lattice, move_on_lattice, slide_person
from rlmem.learning.hierarchical.sampler.scales import (
    LOCATION,
    PRECISION,
    ROOT,
    State,
    U,
    copy_person,
    evaluate,
    set_group,
    step_along,
)
from rlmem.learning.kernel.compiled_model import Batch, Engine
from rlmem.learning.kernel.loop import (
    INDICES,
    MATRIX,
    MEMORY_SLOTS,
    PEOPLE,
    VECTOR,
    Records,
    compiled,
    variant,
)

REST, LINE, EXCHANGE, LATTICE = range(4)
WANTED_PERSON, WANTED_GROUP = 0.3, 0.5  # acceptance rates that warm-up aims for
MOST_STARTS = 5000
GOLDEN = (5**0.5 - 1) / 2
CUBE, PAIRS = types.float64[:, :, ::1], types.int64[:, ::1]
ADVANCE = types.void(
    *PEOPLE, MATRIX, CUBE, MATRIX, PAIRS, CUBE, MATRIX, VECTOR, PAIRS, INDICES, types.int64, types.float64,
    numba.typeof(np.random.default_rng(0)), VECTOR, MATRIX, MATRIX, VECTOR, VECTOR, CUBE, CUBE, MATRIX,
)  # fmt: skip


class Tuning(NamedTuple):
    """What the chains of a cell have learnt about their posterior, for k free parameters.

    Attributes:
        sites: (people, k + 3, k).
        lines: (6k, 2k) directions for w, of which the last third are logarithmic.
        fibres, knots: (fibres, 2) and (fibres, people, knots).
        tries: (people, fibres + 1): how often in an iteration a person moves along each fibre, and by their site.
        piles: (k,): how often in an iteration a parameter gets the moves for people piled at a bound, while they are.
        moves, shares: (moves, 2) and (moves,): the moves of group and people together, each a kind and the row of its
            line or fibre; and the share of the iterations that end with each.
        effort: (2k,): what those moves cost for each entry of w, in moves of every person.
    """

    sites: Floats
    lines: Floats
    fibres: Integers
    knots: Floats
    tries: Floats
    piles: Floats
    moves: Integers
    shares: Floats
    effort: Floats


class Draws(NamedTuple):
    """Attributes:
    people: (draws, people, k + parameters + 1): u, the parameters and the log-likelihood.
    group: (draws, k, 4): the two entries of w, the location and the precision.
    jumps: (moves, 2k + 1): each move's sum of the squared changes in w, and its count.
    """

    people: Floats
    group: Floats
    jumps: Floats


class Chain:
    """It starts at a random place."""

    def __init__(self, engine: Engine, batch: Batch, space: Floats, rng: np.random.Generator) -> None:
        self.engine, self.batch, self.space, self.rng, self.done = engine, batch, space, rng, 0
        people, k, specification = len(batch.sizes), len(space), engine.specification
        self.w = rng.uniform(-1, 1, 2 * k) - np.tile([0, 1], k)  # precisions start low, so that people can roam
        self.u = self.w[::2] + rng.uniform(-1, 1, (people, k))
        self.results = np.zeros((people, len(specification.names) + 1))
        self.results[:, : len(specification.parameters)] = [p.bounds[0] for p in specification.parameters]
        self.person_steps, self.line_steps = np.full(people, 0.5), np.ones(6 * k)

    def run(self, tuning: Tuning, draws: int, thin: int, gain: float) -> Draws:
        """`gain` is how fast the step sizes adapt; 0 after warm-up."""
        people, k = self.u.shape
        kept = Draws(
            np.empty((draws, people, k + self.results.shape[1])),
            np.empty((draws, k, 4)),
            np.zeros((len(tuning.moves), 2 * k + 1)),
        )
        *learnt, shares, _ = tuning
        evenly = (np.arange(self.done, self.done + draws * thin) * GOLDEN) % 1
        turns = np.searchsorted(np.cumsum(shares)[:-1], evenly, side="right")
        state = self.w, self.u, self.results, self.person_steps, self.line_steps
        code = compiled(variant(advance, (scales, centred, sites, fibres)), ADVANCE)
        self.engine.call(code, *self.batch, self.space, *learnt, turns, thin, gain, self.rng, *state, *kept)
        self.done += len(turns)
        return kept


def advance(
    loop: Any, step: Any, start: Any, response: int, learned: int,
    trials: Records, offers: Integers, edges: Integers, sizes: Integers, space: Floats,
    sites: Floats, lines: Floats, fibres: Integers, knots: Floats, tries: Floats, piles: Floats, moves: Integers,
    turns: Integers, thin: int, gain: float, rng: Any,
    w: Floats, u: Floats, results: Floats, person_steps: Floats, line_steps: Floats,
    kept_people: Floats, kept_group: Floats, jumps: Floats,
) -> None:  # fmt: skip
    """Run a `Chain` in place, under a `Tuning`, and fill `Draws`. `turns` has a row of `moves` for each iteration."""
    n, k = u.shape
    most = 0
    for i in range(n):
        most = max(most, sizes[i])
    problem = (
        loop, step, start, response, learned, trials, offers, edges, sizes,
        np.empty(most), np.empty((most, MEMORY_SLOTS)), np.empty(0), np.empty((0, 0)),
    )  # fmt: skip
    now = State(w, np.empty((k, 8)), np.empty((n, k, 4)), results)
    new = State(np.empty(2 * k), np.empty((k, 8)), np.empty((n, k, 4)), np.empty(results.shape))
    work = (sites, np.empty((k + 5, k)), np.empty(k))
    nodes = np.empty((NODES, n, k, 4)), np.empty((NODES, n, results.shape[1]))
    lattice = Lattice(nodes[0], nodes[1], np.empty((n, NODES)), np.empty(NODES), np.empty(2 * k))
    order, new_order, before = np.empty(k, np.int64), np.empty(k, np.int64), np.empty(2 * k)
    for j in range(k):
        set_group(space, w, now.group, j)
    for i in range(n):
        for j in range(k):
            now.people[i, j, U] = u[i, j]
        attempts = 0
        while evaluate(problem, space, now.people, results, i) == -math.inf and attempts < MOST_STARTS:
            attempts += 1  # a user's model may have a likelihood in only a part of its range
            for j in range(k):
                now.people[i, j, U] = rng.standard_normal() * (4 if space[j, ROOT] > 0 else 1.2)
        copy_person(now.people, results, new.people, new.results, i)

    for t in range(len(turns)):
        for j in range(k):  # shuffled, since which parameter should answer to which depends on where the chain is
            other = int((j + 1) * rng.random())
            order[j] = order[other]
            order[other] = j
        for i in range(n):
            due = rng.random()
            for row in range(len(fibres) + 1):
                due += tries[i, row]
                while due >= 1:
                    due -= 1
                    if row < len(fibres):
                        slide_person(problem, space, now, new, knots[row], i, fibres[row, 0], fibres[row, 1], rng)
                    elif rng.random() < 0.15:  # short steps free a person from where their site is poor
                        move_person(problem, space, now, new, work, order, i, 0.4 * person_steps[i], rng)
                    else:
                        accepted = move_person(problem, space, now, new, work, order, i, person_steps[i], rng)
                        person_steps[i] = min(1.0, person_steps[i] * math.exp(gain * (accepted - WANTED_PERSON)))
        for entry in range(2 * k):
            if entry % 2 == 0 or space[entry // 2, ROOT] == 0:
                move_centred(space, now, entry, rng)
        for j in range(k):
            if rng.random() < piles[j] and is_piled(now.group, j):
                redraw_pile(problem, space, now, new, j, rng)
                stretch_tails(problem, space, now, new, 2 * j + (rng.random() < 0.3), rng)
        for entry in range(2 * k):
            before[entry] = w[entry]

        kind, row = moves[turns[t], 0], moves[turns[t], 1]
        if kind == LINE:
            jacobian = step_along(w, new.w, lines[row], row >= 4 * k, line_steps[row] * (0.4 + 1.2 * rng.random()))
            accepted = move_together(problem, space, now, new, work, order, order, jacobian, rng)
            # A step keeps its sign until a move is refused, which covers more ground than a random walk.
            line_steps[row] *= math.exp(2 * gain * (accepted - WANTED_GROUP)) * (1 if accepted else -1)
        elif kind == EXCHANGE:
            exchange(w, new.w, order, new_order, fibres[row, 0], fibres[row, 1])
            move_together(problem, space, now, new, work, order, new_order, 0.0, rng)
        elif kind == LATTICE:
            move_on_lattice(problem, space, now, new, lattice, knots[row], lines, fibres[row, 0], fibres[row, 1], rng)
        for entry in range(2 * k):
            jumps[turns[t], entry] += (w[entry] - before[entry]) ** 2
        jumps[turns[t], -1] += 1

        if (t + 1) % thin == 0:
            draw = t // thin
            for j in range(k):
                kept_group[draw, j, 0], kept_group[draw, j, 1] = w[2 * j], w[2 * j + 1]
                kept_group[draw, j, 2], kept_group[draw, j, 3] = now.group[j, LOCATION], now.group[j, PRECISION]
            for i in range(n):
                for j in range(k):
                    kept_people[draw, i, j] = u[i, j] = now.people[i, j, U]
                for column in range(results.shape[1]):
                    kept_people[draw, i, k + column] = results[i, column]
