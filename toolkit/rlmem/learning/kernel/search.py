"""The compiled multi-start search for the maximum of each person's posterior.

Each free parameter is searched as an angle u. Its place between the bounds is sin(u)^2, so a bound is an ordinary
point at which an optimum can lie, and `stretch` spreads the places so that the prior's centre is in the middle.
"""

import math
from typing import Any

import numpy as np
from numba import types

from rlmem.core.array_types import Floats, Integers
from rlmem.learning.kernel.loop import MATRIX, MEMORY_SLOTS, PEOPLE, Records, helper

# A row of the space: the parameter's index, bounds and stretch, then the terms of its prior.
INDEX, LOW, HIGH, STRETCH, CONSTANT, LOG_X, LOG_REST, LINEAR, CENTRE, SQUARE, CAUCHY = range(11)
SEARCH_PEOPLE = types.boolean[::1](*PEOPLE, MATRIX, types.float64[:, :, ::1], types.int64, MATRIX)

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


@helper
def _cost(problem: Any, u: Floats) -> float:
    """Minus the log posterior at the angles `u`. Leaves the parameters in the problem's `p`."""
    loop, step, start, response, learned, trials, offers, p, values, memory, nothing, none, space = problem
    total = 0.0
    for j in range(len(u)):
        place = math.sin(u[j]) ** 2
        if space[j, STRETCH] != 0:
            place = math.expm1(space[j, STRETCH] * place) / math.expm1(space[j, STRETCH])
        x = min(space[j, LOW] + (space[j, HIGH] - space[j, LOW]) * place, space[j, HIGH])
        p[int(space[j, INDEX])] = x
        total += space[j, CONSTANT] + space[j, LINEAR] * x + space[j, SQUARE] * (x - space[j, CENTRE]) ** 2
        if space[j, LOG_X] != 0:
            total += space[j, LOG_X] * math.log(x)
        if space[j, LOG_REST] != 0:
            total += space[j, LOG_REST] * math.log(1 - x)
        if space[j, CAUCHY] != 0:
            total -= math.log(1 + space[j, CAUCHY] * x * x)
    total += loop(step, start, response, learned, trials, offers, p, values, memory, nothing, none, none)
    return -total if math.isfinite(total) else math.inf


@helper
def _joins(trail: Floats, visits: Integers, u: Floats, cost: float, reach: float) -> bool:
    """Add `u` and its cost to the `trail` of all searches, unless a better point of it lies within `reach`."""
    k, here = len(u), trail[visits[0] % len(trail)]
    for i in range(k):
        here[i] = math.asin(abs(math.sin(u[i])))  # u and -u are one place
    here[k] = cost
    for point in range(min(visits[0], len(trail))):
        if trail[point, k] < cost:
            distance = 0.0
            for i in range(k):
                distance += (trail[point, i] - here[i]) ** 2
            if distance < reach**2:
                return True
    visits[0] += 1
    return False


@helper
def _descend(
    problem: Any, u: Floats, cost: float, radius: float, reach: float, trail: Floats, visits: Integers, work: Floats
) -> tuple[float, int]:
    """BFGS from `u`, in place. Returns the cost reached and why it ended: KNOWN if it joined an earlier search."""
    k = len(u)
    gradient, change, move, trial, bent, inverse = work[0], work[1], work[2], work[3], work[4], work[5:]
    for iteration in range(MOST_STEPS):
        if _joins(trail, visits, u, cost, reach):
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
def _polish(problem: Any, u: Floats, work: Floats) -> bool:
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
                for i in range(k):
                    simplex[worst, i] = trial[i]
            elif factor == 0.5:
                for vertex in range(k + 1):
                    for i in range(k):
                        simplex[vertex, i] = (simplex[vertex, i] + u[i]) / 2
                    costs[vertex] = _cost(problem, simplex[vertex])
            factor = 0.0 if factor > 0 else 2.0 if reached < costs[best] else 0.5 if reached >= second else 0.0
    return False


@helper
def _kinked(problem: Any, u: Floats, point: Floats) -> bool:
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


def search_people(
    loop: Any,
    step: Any,
    start: Any,
    response: int,
    learned: int,
    trials: Records,
    offers: Integers,
    edges: Integers,
    sizes: Integers,
    space: Floats,
    candidates: Floats,
    starts: int,
    parameters: Floats,
) -> Any:
    """Write each person's MAP estimates into `parameters`, and return whose search converged.

    `candidates` holds angles, (searches, draws, free parameters). Of the first `starts` searches, every other one
    begins at the best of its draws; the rest take any, since a narrow peak may have poor surroundings. Further searches
    run only if those found several peaks, and the last `NEARBY_SEARCHES` only if there is a kink near the best.
    """
    k = len(space)
    converged = np.empty(len(sizes), np.bool_)
    work, none = np.empty((k + 8, k)), np.empty((0, 0))
    u, best, drawn, nothing = work[k + 5], work[k + 6], work[k + 7], np.empty(0)
    trail, visits = np.empty((TRAIL_LENGTH, k + 1)), np.empty(1, np.int64)
    for person in range(len(sizes)):
        visits[0] = 0
        a, b = edges[person], edges[person + 1]
        values, memory = np.empty(sizes[person]), np.empty((sizes[person], MEMORY_SLOTS))
        problem = (
            loop, step, start, response, learned, trials[a:b], offers[a:b], parameters[person], values, memory,
            nothing, none, space,
        )  # fmt: skip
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
                    for i in range(k):
                        u[i] = drawn[i]
            if cost < math.inf:
                reach = NEARBY_REACH * radius if nearby >= 0 else REACH
                cost, reason = _descend(problem, u, cost, radius, reach, trail, visits, work)
                if reason != KNOWN and lowest < math.inf:
                    gap = max(gap, abs(cost - lowest))
                if cost < lowest:
                    lowest, ending = cost, reason
                    for i in range(k):
                        best[i] = u[i]
        if lowest == math.inf:
            for i in range(k):
                best[i] = math.nan
        converged[person] = lowest < math.inf and (ending == CONVERGED or _polish(problem, best, work))
        _cost(problem, best)
    return converged
