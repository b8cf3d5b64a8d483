"""The one compiled trial loop. It serves the likelihood, simulation and trial-by-trial output of every model.

Learners reach the loop as function pointers of one fixed signature, and the loop reaches its callers in the same
way. So each piece is compiled once, whatever it is combined with.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from rlmem.core.array_types import Floats, Integers, Records
from rlmem.learning.kernel.machine_code import helper, inlined, lean
from rlmem.learning.models.responses import DYNAMIC_SOFTMAX, GAUSSIAN, REGRESSION
from rlmem.learning.task.batch import TRIAL, Batch

MEMORY_SLOTS = 4
OUTPUTS = ("value", "pe", "rate", "probability", "inverse_temperature")
LARGE = 1e150  # two such numbers can be multiplied without overflow

VECTOR, MATRIX, CUBE = types.float64[::1], types.float64[:, ::1], types.float64[:, :, ::1]
INDICES, INDEX_MATRIX = types.int64[::1], types.int64[:, ::1]
_LEARNER_ARGUMENTS = (VECTOR, MATRIX, numba.from_dtype(TRIAL), VECTOR)
STEP = types.UniTuple(types.float64, 2)(*_LEARNER_ARGUMENTS)
START = types.void(*_LEARNER_ARGUMENTS)
_RULES = (types.FunctionType(STEP), types.FunctionType(START), types.int64, types.int64)
_TRIALS = (numba.from_dtype(TRIAL)[::1], INDEX_MATRIX)
LOOP = types.float64(*_RULES, *_TRIALS, VECTOR, VECTOR, MATRIX, VECTOR, MATRIX, MATRIX)
# The loop's first four arguments, and the loop. numba warns at each call if a tuple starts with a function.
MODEL = types.Tuple((*_RULES[2:], *_RULES[:2], types.FunctionType(LOOP)))
BATCH = types.NamedTuple((*_TRIALS, INDICES, INDICES), Batch)
RUN_PEOPLE = VECTOR(MODEL, BATCH, MATRIX, VECTOR, MATRIX, MATRIX)


class Likelihood(NamedTuple):
    """A model on a batch, with the working space that `person_loglik` needs."""

    model: Any
    batch: Batch
    values: Floats
    memory: Floats
    no_draws: Floats
    no_table: Floats


def run_trials(
    step: Any,
    start: Any,
    response: int,
    learned: int,
    trials: Records,
    offers: Integers,
    p: Floats,
    values: Floats,
    memory: Floats,
    draws: Floats,
    payoffs: Floats,
    output: Floats,
) -> float:
    """One person's log-likelihood.

    Args:
        step, start: The learner.
        response: One of the response codes.
        learned: How many of the parameters are the learner's. The response's follow.
        trials, offers: (n,) records, and (n, slots) indices into `values`, -1 for an empty slot.
        p: The parameters. The regression response writes its intercept, slope and SD here, unless it simulates.
        values, memory: (options,) and (options, MEMORY_SLOTS) working space.
        draws, payoffs: Empty, or (n,) random numbers and (n, slots) outcomes with which to overwrite the responses
            and outcomes in `trials`. The numbers are uniform for choices and standard normal for estimates. An
            outcome of NaN stands for the next card of the option's deck; each option's cards are a further column.
        output: Empty, or (n, OUTPUTS) to fill.
    """
    own = p[:learned]
    simulating, recording = len(draws) > 0, len(output) > 0
    loglik = 0.0
    odds = 1.0  # a running product of 1 / probability saves a logarithm on each trial
    growth, known = np.empty(len(trials)), 0  # powers are slow, and every block needs the same ones
    dealt = np.zeros(len(values) if simulating else 0, np.int64)
    n = x0 = y0 = sx = sy = sxx = sxy = syy = 0.0
    for t in range(len(trials)):
        trial = trials[t]
        if trial.position == 1:
            for option in range(len(values)):
                values[option] = trial.start
                for slot in range(MEMORY_SLOTS):
                    memory[option, slot] = 0.0
            start(values, memory, trial, own)
        if trial.chosen < 0:
            continue

        if response >= GAUSSIAN:
            if trial.anchor:
                values[trial.chosen] = trial.estimate
            elif simulating and not math.isnan(trial.estimate):
                value = values[trial.chosen]
                if response == GAUSSIAN:
                    trial.estimate = value + p[learned] * draws[t]
                else:
                    trial.estimate = p[learned] + p[learned + 1] * value + p[learned + 2] * draws[t]
            if trial.scored:
                if n == 0:  # sums about the first point keep their precision when values barely move
                    x0, y0 = values[trial.chosen], trial.estimate
                x, y = values[trial.chosen] - x0, trial.estimate - y0
                if response == GAUSSIAN:
                    y = trial.estimate - values[trial.chosen]
                n, sx, sy, sxx, sxy, syy = n + 1, sx + x, sy + y, sxx + x * x, sxy + x * y, syy + y * y
        elif trial.scored:
            beta = p[learned]
            if response == DYNAMIC_SOFTMAX:
                while known < trial.position:
                    growth[known] = ((known + 1) / 10) ** p[learned + 1]
                    known += 1
                beta *= growth[trial.position - 1]
            if simulating:
                trial.slot = _draw_slot(values, offers, t, beta, draws[t])
                trial.chosen = offers[t, trial.slot]
            total, shift = _weights(values, offers, t, beta, trial.slot), 0.0
            if total > LARGE:
                best = _best_slot(values, offers, t, beta)
                total = _weights(values, offers, t, beta, best)
                shift = beta * (values[offers[t, best]] - values[trial.chosen])
                loglik -= shift
            odds *= total
            if odds > LARGE:
                loglik, odds = loglik - math.log(odds), 1.0
            if recording:
                output[t, 3], output[t, 4] = math.exp(-shift) / total, beta

        if recording:
            output[t, 0] = values[trial.chosen]
        if not math.isnan(trial.outcome):
            if simulating:
                trial.outcome = payoffs[t, trial.slot]
                if math.isnan(trial.outcome):
                    trial.outcome = payoffs[dealt[trial.chosen], offers.shape[1] + trial.chosen]
                    dealt[trial.chosen] += 1
            pe, rate = step(values, memory, trial, own)
            if recording:
                output[t, 1], output[t, 2] = pe, rate

    if n == 0:
        return loglik - math.log(odds)
    variance = p[learned] ** 2
    if response == REGRESSION:
        sxx, sxy, syy = sxx - sx * sx / n, sxy - sx * sy / n, syy - sy * sy / n
        tiny = n * (1e-9 * (trials[0].high - trials[0].low)) ** 2
        slope = 0.0 if sxx < tiny else sxy / sxx
        syy -= slope * sxy
        variance = max(syy, 1e6 * tiny) / n  # a perfect fit must not have an infinite likelihood
        if not simulating:
            p[learned] = y0 + sy / n - slope * (x0 + sx / n)
            p[learned + 1], p[learned + 2] = slope, math.sqrt(variance)
    return -0.5 * (n * math.log(2 * math.pi * variance) + syy / variance)


@register_jitable(error_model="numpy", forceinline=True)
def _weights(values: Floats, offers: Integers, t: int, beta: float, unit: int) -> float:
    """The sum of the softmax weights on trial `t`, when the weight of the slot `unit` is 1."""
    total = 1.0
    for slot in range(offers.shape[1]):
        if slot != unit and offers[t, slot] >= 0:
            total += math.exp(beta * (values[offers[t, slot]] - values[offers[t, unit]]))
    return total


@helper
def _best_slot(values: Floats, offers: Integers, t: int, beta: float) -> int:
    best, highest = 0, -math.inf
    for slot in range(offers.shape[1]):
        if offers[t, slot] >= 0 and beta * values[offers[t, slot]] > highest:
            best, highest = slot, beta * values[offers[t, slot]]
    return best


@helper
def _draw_slot(values: Floats, offers: Integers, t: int, beta: float, uniform: float) -> int:
    best = _best_slot(values, offers, t, beta)
    left = uniform * _weights(values, offers, t, beta, best)
    for slot in range(offers.shape[1]):
        if offers[t, slot] >= 0:
            left -= math.exp(beta * (values[offers[t, slot]] - values[offers[t, best]]))
            if left < 0:
                return slot
    return best


def run_people(model: Any, batch: Batch, parameters: Floats, draws: Floats, payoffs: Floats, output: Floats) -> Floats:
    """`run_trials` for each person."""
    response, learned, step, start, loop = model
    logliks = np.empty(len(batch.sizes))
    for i, size in enumerate(batch.sizes):
        a, b = batch.edges[i], batch.edges[i + 1]
        logliks[i] = loop(
            step, start, response, learned, batch.records[a:b], batch.offers[a:b], parameters[i],
            np.empty(size), np.empty((size, MEMORY_SLOTS)), draws[a:b], payoffs[a:b], output[a:b],
        )  # fmt: skip
    return logliks


@helper
def likelihood_of(model: Any, batch: Batch) -> Likelihood:
    most = batch.sizes.max()
    return Likelihood(model, batch, np.empty(most), np.empty((most, MEMORY_SLOTS)), np.empty(0), np.empty((0, 0)))


@lean
def person_loglik(likelihood: Likelihood, i: int, p: Floats) -> float:
    (response, learned, step, start, loop), batch, values, memory, no_draws, no_table = likelihood
    a, b, size = batch.edges[i], batch.edges[i + 1], batch.sizes[i]
    return loop(
        step, start, response, learned, batch.records[a:b], batch.offers[a:b], p, values[:size], memory[:size],
        no_draws, no_table, no_table,
    )  # fmt: skip


_run_inlined = inlined(run_trials)
BUILT_IN_STEP: Any = None


def run_built_in(
    step: Any, start: Any, response: int, learned: int, trials: Records, offers: Integers, p: Floats,
    values: Floats, memory: Floats, draws: Floats, payoffs: Floats, output: Floats,
) -> float:  # fmt: skip
    """`run_trials` with one step built in. Each learner gets a copy of this function with its own `BUILT_IN_STEP`."""
    return _run_inlined(
        BUILT_IN_STEP, start, response, learned, trials, offers, p, values, memory, draws, payoffs, output
    )
