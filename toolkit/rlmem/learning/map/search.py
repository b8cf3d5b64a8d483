"""The multi-start search for the maximum of each person's posterior.

Each free parameter is searched as an angle u. Its place between the bounds is sin(u)^2, so a bound is an ordinary
point at which an optimum can lie, and `stretch` spreads the places so that the prior's centre is in the middle.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from rlmem.core.array_types import Flags, Floats, Integers, Records
from rlmem.core.seeds import stream
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.kernel.machine_code import compiled, copy_into, helper, lean, variant
from rlmem.learning.kernel.people import CUBE, MATRIX, MODEL, Likelihood, likelihood_of, person_loglik
from rlmem.learning.kernel.space import FREE_PARAMETER, SPACE, plus_log_prior
from rlmem.learning.task.batch import Batch

SEARCH_PEOPLE = types.boolean[::1](MODEL, SPACE, CUBE, types.int64, MATRIX)

DRAWS_PER_START = 4
MORE_STARTS = 8  # times as many again, for a person whose surface has several optima
DIFFERENCE = 1e-7  # step of the forward differences
GAIN = 1e-12  # a search has converged when it expects to gain less log posterior than this
LONGEST_STEP = 0.4
# A search this close to a better point of an earlier one would only follow it, so it stops. On real data, a reach of
# 0.04 missed a peak beside a kink in about one fit in 2,000, and these missed none in 15,000.
REACH, NEARBY_REACH = 0.02, 0.005
TRAIL_LENGTH = 4096  # points remembered
OTHER_PEAK = 1e-3  # optima that differ less in log posterior are ripples on one peak
NEARBY_SEARCHES = 56
MOST_STEPS = 300
MOST_SIMPLEX_STEPS = 5000
CONVERGED, KNOWN, STALLED = range(3)


class Search:
    """Finds the MAP estimates of one model. Everyone gets the same starts."""

    def __init__(self, engine: Engine, starts: int, seed: int) -> None:
        self.engine, self.starts = engine, starts
        rows = [
            (column, *p.bounds, p.stretch, 0, *p.density.terms()) for column, p in engine.specification.free.items()
        ]
        self.space, generator = np.array(rows, FREE_PARAMETER), stream(seed, "starts")
        rounds = (starts, MORE_STARTS * starts, NEARBY_SEARCHES)
        self.candidates = np.concatenate([_spread_angles(size, len(rows), generator) for size in rounds])
        # The narrowest peaks lie near the bounds, so every other start crowds there.
        self.candidates[1::2] = math.pi / 2 * np.sin(self.candidates[1::2]) ** 2
        _compiled_search()  # before any threads race to compile it

    def __call__(self, batch: Batch) -> tuple[Floats, Flags]:
        """Each person's estimates, and whose search converged."""
        parameters = self.engine.specification.at_lower_bounds(len(batch.sizes))
        if not len(self.space):
            return parameters, np.ones(len(parameters), dtype=bool)
        arguments = self.space, self.candidates, self.starts, parameters
        converged = self.engine.call(_compiled_search(), batch, parameters, *arguments)
        return parameters, converged


def _compiled_search() -> Any:
    return compiled(variant(search_people), SEARCH_PEOPLE)


def _spread_angles(starts: int, dimensions: int, generator: np.random.Generator) -> Floats:
    """Candidate starts that cover the space evenly: a Latin hypercube."""
    total = starts * DRAWS_PER_START
    strata = generator.permuted(np.tile(np.arange(total)[:, None], dimensions), axis=0)
    angles = (strata + generator.random(strata.shape)) * (math.pi / 2 / total)
    return np.ascontiguousarray(angles.reshape(starts, DRAWS_PER_START, dimensions))


class Problem(NamedTuple):
    """One person's posterior, and the `trail` of `visits[0]` points searched, each a column of angles above its cost.

    The array `p` holds their parameters at the last `angles`, whose log `priors` are kept too.
    """

    likelihood: Likelihood
    space: Records
    person: int
    p: Floats
    angles: Floats
    priors: Floats
    trail: Floats
    visits: Integers


@lean
def _cost(problem: Problem, u: Floats) -> float:
    """Minus the log posterior at the angles `u`. Leaves the parameters in the problem's `p`."""
    total = 0.0
    for j in range(len(u)):
        if u[j] != problem.angles[j]:  # for a slope, most stay as they were
            free, place = problem.space[j], math.sin(u[j]) ** 2
            if free.stretch != 0:
                place = math.expm1(free.stretch * place) / math.expm1(free.stretch)
            x = problem.p[free.column] = min(free.low + (free.high - free.low) * place, free.high)
            problem.angles[j], problem.priors[j] = u[j], plus_log_prior(0.0, free, x)
        total += problem.priors[j]
    total += person_loglik(problem.likelihood, problem.person, problem.p)
    return -total if math.isfinite(total) else math.inf


@helper
def _joins(problem: Problem, u: Floats, cost: float, reach: float) -> bool:
    """Add `u` and its cost to the trail of all searches, unless a better point of it lies within `reach`."""
    trail, visits = problem.trail, problem.visits
    k, here = len(u), visits[0] % TRAIL_LENGTH
    for i in range(k):
        trail[i, here] = abs(u[i] - math.pi * np.rint(u[i] / math.pi))  # u, -u and u + pi are one place
    trail[k, here] = cost
    for point in range(min(visits[0], TRAIL_LENGTH)):
        if abs(trail[0, point] - trail[0, here]) < reach and trail[k, point] < cost:
            distance = 0.0
            for i in range(k):
                distance += (trail[i, point] - trail[i, here]) ** 2
            if distance < reach**2:
                return True
    visits[0] += 1
    return False


@helper
def _descend(problem: Problem, u: Floats, cost: float, radius: float, reach: float, work: Floats) -> tuple[float, int]:
    """BFGS from `u`, in place. Returns the cost reached and why it ended: KNOWN if it joined an earlier search."""
    k = len(u)
    gradient, change, move, trial, bent, inverse = work[0], work[1], work[2], work[3], work[4], work[5:]
    for iteration in range(MOST_STEPS):
        if _joins(problem, u, cost, reach):
            return cost, KNOWN

        curvature = 0.0
        for i in range(k):
            here = u[i]
            u[i] = here + DIFFERENCE
            slope = (_cost(problem, u) - cost) / DIFFERENCE
            u[i] = here
            change[i], gradient[i] = slope - gradient[i], slope
            curvature += move[i] * change[i]
        if iteration == 0:
            for i in range(k):
                for j in range(k):
                    inverse[i, j] = 0.03 if i == j else 0.0
        elif curvature > 0:
            weight = curvature
            for i in range(k):
                bent[i] = 0.0
                for j in range(k):
                    bent[i] += inverse[i, j] * change[j]
                weight += change[i] * bent[i]
            for i in range(k):
                for j in range(k):
                    inverse[i, j] += (
                        weight / curvature * move[i] * move[j] - bent[i] * move[j] - move[i] * bent[j]
                    ) / curvature
        else:  # the surface curves downwards here, so longer steps are safe
            for i in range(k):
                for j in range(k):
                    inverse[i, j] *= 2

        gain = longest = steepest = 0.0
        for i in range(k):
            move[i] = 0.0
            for j in range(k):
                move[i] -= inverse[i, j] * gradient[j]
            gain -= move[i] * gradient[i]
            longest, steepest = max(longest, abs(move[i])), max(steepest, abs(gradient[i]))
        length = min(1.0, radius * LONGEST_STEP / longest * (1.0 if iteration else 0.25))
        while length * gain > GAIN and length * longest > 0.1 * DIFFERENCE:
            for i in range(k):
                trial[i] = u[i] + length * move[i]
            reached = _cost(problem, trial)
            if reached <= cost - 1e-4 * length * gain:
                break
            length *= max(0.1, 0.5 * length * gain / (reached - cost + length * gain))
        else:
            return cost, CONVERGED if steepest < 1e-4 else STALLED
        cost = reached
        for i in range(k):
            move[i] *= length
            u[i] = trial[i]
    return cost, STALLED


@helper
def _polish(problem: Problem, u: Floats, work: Floats) -> bool:
    """Nelder-Mead from `u`, in place, for an optimum on a kink, where a prediction error changes sign."""
    k = len(u)
    centre, trial, simplex, costs = work[0], work[1], work[2 : k + 3], np.empty(k + 1)
    for vertex in range(k + 1):
        for i in range(k):
            simplex[vertex, i] = u[i] + (0.01 if i == vertex else 0.0)
        costs[vertex] = _cost(problem, simplex[vertex])
    for _ in range(MOST_SIMPLEX_STEPS):
        best = worst = 0
        for vertex in range(k + 1):
            best = vertex if costs[vertex] < costs[best] else best
            worst = vertex if costs[vertex] > costs[worst] else worst
        for i in range(k):
            u[i], centre[i] = simplex[best, i], 0.0
        if costs[worst] - costs[best] < 10 * GAIN:
            return True
        second = costs[best]
        for vertex in range(k + 1):
            if vertex != worst:
                second = max(second, costs[vertex])
                for i in range(k):
                    centre[i] += simplex[vertex, i] / k
        factor = -1.0  # reflect; then, by how that went, expand or contract
        while factor != 0:
            for i in range(k):
                trial[i] = centre[i] + factor * (simplex[worst, i] - centre[i])
            reached = _cost(problem, trial)
            if reached < costs[worst]:
                costs[worst] = reached
                copy_into(simplex[worst], trial)
            elif factor == 0.5:
                for vertex in range(k + 1):
                    for i in range(k):
                        simplex[vertex, i] = (simplex[vertex, i] + u[i]) / 2
                    costs[vertex] = _cost(problem, simplex[vertex])
            if factor < 0 and reached < costs[best]:
                factor = 2.0
            elif factor < 0 and reached >= second:
                factor = 0.5
            else:
                factor = 0.0
    return False


@helper
def _kinked(problem: Problem, u: Floats, point: Floats) -> bool:
    """Whether the surface has a kink near `u`. Along a line, sixth differences of a smooth one all but vanish."""
    costs = np.empty(19)
    for j in range(len(costs)):
        for i in range(len(u)):
            point[i] = u[i] + 0.002 * (j - 9) * (-0.8) ** i
        costs[j] = _cost(problem, point)
    for order in range(1, 7):
        for j in range(len(costs) - order):
            costs[j] = costs[j + 1] - costs[j]
            if order == 6 and abs(costs[j]) > 1e-6:
                return True
    return False


def search_people(model: Any, space: Records, candidates: Floats, starts: int, parameters: Floats) -> Any:
    """Write each person's MAP estimates into `parameters`, and return whose search converged.

    `candidates` holds angles, (searches, draws, free parameters). Of the first `starts` searches, every other one
    begins at the best of its draws; the rest take any, since a narrow peak may have poor surroundings. Further searches
    run only if those found several peaks, and the last `NEARBY_SEARCHES` only if there is a kink near the best.
    """
    k, likelihood = len(space), likelihood_of(model)
    converged, work = np.empty(len(parameters), np.bool_), np.empty((k + 10, k))
    u, best, drawn, angles, priors = work[k + 5], work[k + 6], work[k + 7], work[k + 8], work[k + 9]
    trail, visits = np.empty((k + 1, TRAIL_LENGTH)), np.empty(1, np.int64)
    for person in range(len(parameters)):
        visits[0] = 0
        angles.fill(math.nan)
        problem = Problem(likelihood, space, person, parameters[person], angles, priors, trail, visits)
        lowest, ending, gap = math.inf, STALLED, 0.0  # the gap is the widest between two optima
        for attempt in range(len(candidates)):
            # The last searches look around the best optimum, ever closer, since kinks leave small dips beside it.
            nearby = attempt - (len(candidates) - NEARBY_SEARCHES)
            if attempt >= starts and nearby < 0 and gap < OTHER_PEAK:
                continue
            if nearby == 0 and not _kinked(problem, best, drawn):
                break
            radius = 0.2 * 0.9**nearby if nearby >= 0 else 1.0
            cost = math.inf
            for draw in range(candidates.shape[1] if attempt < starts and attempt % 2 == 0 else 1):
                for i in range(k):
                    angle = candidates[attempt, draw, i]
                    drawn[i] = angle if nearby < 0 else best[i] + radius * (angle - math.pi / 4)
                reached = _cost(problem, drawn)
                if reached < cost:
                    cost = reached
                    copy_into(u, drawn)
            if cost < math.inf:
                reach = NEARBY_REACH * radius if nearby >= 0 else REACH
                cost, reason = _descend(problem, u, cost, radius, reach, work)
                if reason != KNOWN and lowest < math.inf:
                    gap = max(gap, abs(cost - lowest))
                if cost < lowest:
                    lowest, ending = cost, reason
                    copy_into(best, u)
        if lowest == math.inf:
            best.fill(math.nan)
        converged[person] = lowest < math.inf and (ending == CONVERGED or _polish(problem, best, work))
        _cost(problem, best)
    return converged
