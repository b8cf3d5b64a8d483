"""One Markov chain: where it stands, and the compiled iteration."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from rlmem.core.array_types import Floats, Integers, Records
from rlmem.learning.hierarchical.sampler import approximate_moves, centred_moves, curve_moves, state
from rlmem.learning.hierarchical.sampler.approximate_moves import Approximation, move_person, move_together
from rlmem.learning.hierarchical.sampler.curve_moves import NODES, Lattice
from rlmem.learning.hierarchical.sampler.state import GROUP, OWN, State, Walk
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.kernel.machine_code import compiled, copy_into, lean, variant
from rlmem.learning.kernel.people import CUBE, INDEX_MATRIX, INDICES, MATRIX, MODEL, VECTOR, likelihood_of
from rlmem.learning.kernel.space import SPACE
from rlmem.learning.task.batch import Batch

REST, LINE, LEAP, EXCHANGE, LATTICE = range(5)
WANTED_PERSON, WANTED_LINE, WANTED_LEAP = 0.3, 0.5, 0.25  # acceptance rates that warm-up aims for
MOST_STARTS = 5000
GOLDEN = (5**0.5 - 1) / 2
CALLED_MODULES = (state, centred_moves, approximate_moves, curve_moves)


class Tuning(NamedTuple):
    """What the chains of a cell have learnt about their posterior, for k free parameters."""

    approximations: Floats  # (k + 3, k, people)
    frame: Floats  # of w, for leaps
    lines: Floats  # (6k, 2k): directions for w, of which the last third are logarithmic
    curves: Integers  # (curves, 2)
    knots: Floats  # (curves, people, knots)
    tries: Floats  # (people, curves + 1): a person's moves in an iteration, along each curve and by their approximation
    piles: Floats  # (k,): how often in an iteration people who are piled at a bound get the moves for that
    moves: Integers  # (moves, 2), of group and people together: a kind, and the row of its line or curve
    shares: Floats  # (moves,): of the iterations, that end with each
    effort: Floats  # (2k,): what those moves cost for each entry of w, in moves of every person


class Position(NamedTuple):
    """What a chain keeps between runs: the parts of its `State`, and the sizes of its steps."""

    w: Floats
    u: Floats
    results: Floats
    person_steps: Floats
    line_steps: Floats
    leap_step: Floats  # (1,)


class Schedule(NamedTuple):
    turns: Integers  # a row of `Tuning.moves` for each iteration
    thin: int
    gain: float  # how fast the step sizes adapt; 0 after warm-up


class Draws(NamedTuple):
    people: Floats  # (draws, people, k + parameters + 1): u, the parameters and the log-likelihood
    group: Floats  # (draws, k, 4): the two entries of w, the location and the precision
    jumps: Floats  # (moves, 2k + 1): each move's sum of the squared changes in w, and its count


ADVANCE = types.void(
    MODEL,
    SPACE,
    types.NamedTuple((CUBE, CUBE, MATRIX, INDEX_MATRIX, CUBE, MATRIX, VECTOR, INDEX_MATRIX, VECTOR, VECTOR), Tuning),
    types.NamedTuple((INDICES, types.int64, types.float64), Schedule),
    types.NamedTuple((VECTOR, MATRIX, MATRIX, VECTOR, VECTOR, VECTOR), Position),
    types.NamedTuple((CUBE, CUBE, MATRIX), Draws),
    numba.typeof(np.random.default_rng(0)),
)


class Chain:
    """It starts at a random place."""

    def __init__(self, engine: Engine, batch: Batch, space: Records, rng: np.random.Generator) -> None:
        self.engine, self.batch, self.space, self.rng, self.done = engine, batch, space, rng, 0
        people, k = len(batch.sizes), len(space)
        w = rng.uniform(-1, 1, 2 * k) - np.tile([0, 1], k)  # precisions start low, so that people can roam
        u = w[::2] + rng.uniform(-1, 1, (people, k))
        results = np.column_stack([engine.specification.at_lower_bounds(people), np.zeros(people)])
        self.position = Position(w, u, results, np.full(people, 0.5), np.ones(6 * k), np.full(1, 0.5))

    def run(self, tuning: Tuning, draws: int, thin: int, gain: float) -> Draws:
        (people, columns), k = self.position.results.shape, len(self.space)
        jumps = np.zeros((len(tuning.moves), 2 * k + 1))
        kept = Draws(np.empty((draws, people, k + columns)), np.empty((draws, k, 4)), jumps)
        evenly = (np.arange(self.done, self.done + draws * thin) * GOLDEN) % 1
        schedule = Schedule(np.searchsorted(np.cumsum(tuning.shares)[:-1], evenly, side="right"), int(thin), gain)
        code = compiled(variant(advance, CALLED_MODULES), ADVANCE)
        self.engine.call(
            code, self.batch, self.position.results, self.space, tuning, schedule, self.position, kept, self.rng
        )
        self.done += draws * thin
        return kept


def advance(
    model: Any, space: Records, tuning: Tuning, schedule: Schedule, at: Position, kept: Draws, rng: Any
) -> None:
    """Move a chain's position in place, and fill `kept`."""
    (n, k), columns, gain = at.u.shape, at.results.shape[1], schedule.gain
    now = State(at.w, np.empty(k, GROUP), np.empty((n, k), OWN), at.results)
    new = State(np.empty(2 * k), np.empty(k, GROUP), np.empty((n, k), OWN), np.empty((n, columns)))
    walk = Walk(likelihood_of(model), space, now, new, rng)
    factors = np.empty((2, k + 5, k, n))
    work = Approximation(tuning.approximations, factors[0], factors[1], np.empty(2 * k))
    nodes, results = np.empty((NODES, n, k), OWN), np.empty((NODES, n, columns))
    lattice = Lattice(nodes, results, np.empty((n, NODES)), np.empty(NODES), np.empty(2 * k))
    order, new_order, before = np.empty(k, np.int64), np.empty(k, np.int64), np.empty(2 * k)
    _resume(walk, at.u)
    for t, turn in enumerate(schedule.turns):
        for j in range(k):  # shuffled, since which parameter should answer to which depends on where the chain is
            other = int((j + 1) * rng.random())
            order[j] = order[other]
            order[other] = j
        for entry in range(2 * k):
            if entry % 2 == 0 or space[entry // 2].root == 0:
                centred_moves.move_centred(walk, entry)
        for j in range(k):
            if rng.random() < tuning.piles[j] and centred_moves.is_piled(now.group[j]):
                centred_moves.redraw_pile(walk, j)
                centred_moves.stretch_tails(walk, 2 * j + 1 if rng.random() < 0.3 else 2 * j)
        # The group now stays as it is until the last move, so one approximation serves that and the people's own.
        approximate_moves.approximate(space, now.group, work.people, order, work.now)
        _move_people(walk, tuning, work, order, at.person_steps, gain)

        copy_into(before, now.w)
        kind, row = tuning.moves[turn, 0], tuning.moves[turn, 1]
        if kind == LINE:
            step = at.line_steps[row] * (0.4 + 1.2 * rng.random())
            jacobian = state.step_along(walk, tuning.lines[row], row >= 4 * k, step)
            accepted = move_together(walk, work, order, order, jacobian)
            # A step keeps its sign until a move is refused, which covers more ground than a random walk.
            at.line_steps[row] *= math.exp(2 * gain * (accepted - WANTED_LINE)) * (1 if accepted else -1)
        elif kind == LEAP:
            ratio = approximate_moves.leap(walk, work, tuning.frame, at.leap_step[0])
            accepted = move_together(walk, work, order, order, ratio)
            at.leap_step[0] = min(1.0, at.leap_step[0] * math.exp(2 * gain * (accepted - WANTED_LEAP)))
        elif kind == EXCHANGE:
            approximate_moves.exchange(walk, order, new_order, tuning.curves[row, 0], tuning.curves[row, 1])
            move_together(walk, work, order, new_order, 0.0)
        elif kind == LATTICE:
            j, other = tuning.curves[row, 0], tuning.curves[row, 1]
            curve_moves.move_on_lattice(walk, lattice, tuning.knots[row], tuning.lines, j, other)
        for entry in range(2 * k):
            kept.jumps[turn, entry] += (now.w[entry] - before[entry]) ** 2
        kept.jumps[turn, -1] += 1

        if (t + 1) % schedule.thin == 0:
            people, group = kept.people[t // schedule.thin], kept.group[t // schedule.thin]
            for j in range(k):
                copy_into(group[j], (now.w[2 * j], now.w[2 * j + 1], now.group[j].location, now.group[j].precision))
            for i in range(n):
                for j in range(k):
                    people[i, j] = at.u[i, j] = now.people[i, j].u
                copy_into(people[i, k:], now.results[i])


@lean
def _resume(walk: Walk, u: Floats) -> None:
    """Complete the state from w and u. A user's model may have a likelihood in only a part of its range."""
    _, space, now, new, rng = walk
    for j in range(len(space)):
        state.set_group(space, now, j)
    for i in range(len(u)):
        for j in range(len(space)):
            now.people[i, j].u = u[i, j]
        attempts = 0
        while state.evaluate(walk, now, i) == -math.inf and attempts < MOST_STARTS:
            attempts += 1
            for j in range(len(space)):
                now.people[i, j].u = rng.standard_normal() * (4 if space[j].root > 0 else 1.2)
        state.copy_person(now, new, i)


@lean
def _move_people(walk: Walk, tuning: Tuning, work: Approximation, order: Integers, steps: Floats, gain: float) -> None:
    for i in range(len(steps)):
        due = walk.rng.random()
        for row in range(len(tuning.curves) + 1):
            due += tuning.tries[i, row]
            while due >= 1:
                due -= 1
                if row < len(tuning.curves):
                    curve_moves.slide_person(walk, tuning.knots[row], i, tuning.curves[row, 0], tuning.curves[row, 1])
                elif walk.rng.random() < 0.15:  # short steps free a person from where their approximation is poor
                    move_person(walk, work, order, i, 0.4 * steps[i])
                else:
                    accepted = move_person(walk, work, order, i, steps[i])
                    steps[i] = min(1.0, steps[i] * math.exp(gain * (accepted - WANTED_PERSON)))
