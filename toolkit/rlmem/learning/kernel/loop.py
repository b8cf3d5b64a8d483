"""The one compiled trial loop. It serves the likelihood, simulation and trial-by-trial output of every model.

Learners reach the loop as function pointers of one fixed signature, and the loop reaches its callers in the same
way. So each piece is compiled once, whatever it is combined with, and numba's disk cache of one file never holds
stale code from another.
"""

import functools
import hashlib
import inspect
import math
import warnings
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaExperimentalFeatureWarning
from numba.extending import register_jitable
from numpy.typing import NDArray

from rlmem.core.array_types import Floats, Integers
from rlmem.core.compiling import cached_njit

Records = NDArray[np.void]

MOST_COVARIATES = 4
MEMORY_SLOTS = 4
TRIAL = np.dtype(
    [
        ("chosen", "i8"),  # index into the values: the option chosen, or the cue; -1 on a missed choice
        ("outcome", "f8"),  # NaN where none was shown
        ("estimate", "f8"),
        ("start", "f8"),
        ("low", "f8"),  # the task's outcome range
        ("high", "f8"),
        ("covariates", "f8", (MOST_COVARIATES,)),
        ("slot", "i4"),  # where the chosen option stands among the offers
        ("position", "i4"),  # counts from 1 at each reset
        ("forced", "?"),
        ("scored", "?"),  # adds to the likelihood
        ("anchor", "?"),  # this estimate is the start value
    ],
    align=True,
)
SOFTMAX, DYNAMIC_SOFTMAX, GAUSSIAN, REGRESSION = range(4)
OUTPUTS = ("value", "pe", "rate", "probability", "inverse_temperature")
LARGE = 1e150  # two such numbers can be multiplied without overflow

VECTOR, MATRIX, INDICES = types.float64[::1], types.float64[:, ::1], types.int64[::1]
_LEARNER_ARGUMENTS = (VECTOR, MATRIX, numba.from_dtype(TRIAL), VECTOR)
STEP = types.UniTuple(types.float64, 2)(*_LEARNER_ARGUMENTS)
START = types.void(*_LEARNER_ARGUMENTS)
MODEL = (types.FunctionType(STEP), types.FunctionType(START), types.int64, types.int64)
TRIALS = (numba.from_dtype(TRIAL)[::1], types.int64[:, ::1])
LOOP = types.float64(*MODEL, *TRIALS, VECTOR, VECTOR, MATRIX, VECTOR, MATRIX, MATRIX)
PEOPLE = (types.FunctionType(LOOP), *MODEL, *TRIALS, INDICES, INDICES)
RUN_PEOPLE = VECTOR(*PEOPLE, MATRIX, VECTOR, MATRIX, MATRIX)

helper = register_jitable(error_model="numpy")


@functools.cache
def compiled(function: Callable[..., Any], signature: Any, checked: bool = False) -> Any:
    """`function` as machine code, from the disk cache where possible. `checked` adds index checks."""
    with warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning):  # function pointers
        return cached_njit(function, signature, boundscheck=checked)


@functools.cache
def variant(function: Any, modules: tuple[ModuleType, ...] = (), step: Any = None) -> Any:
    """A copy of a function that is safe to cache, though it calls other `modules`, or `step` as its `BUILT_IN_STEP`.

    numba files its cache under a function's name, and watches only the date of that function's file, which may be
    newer than the code in memory. So the copy's name stands for all the code that goes into it.
    """
    held: list[Any] = [inspect.getsource(module) for module in modules]
    for part in (function, step.py_func) if step else (function,):
        held += [part.__code__.co_code, part.__code__.co_consts, part.__code__.co_names, part.__defaults__]
    names = function.__globals__ | {"BUILT_IN_STEP": step}
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{hashlib.sha256(repr(held).encode()).hexdigest()[:16]}"
    return copy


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
    dealt = np.zeros(len(values) * simulating, np.int64)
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


def run_people(
    loop: Any,
    step: Any,
    start: Any,
    response: int,
    learned: int,
    trials: Records,
    offers: Integers,
    edges: Integers,
    sizes: Integers,
    parameters: Floats,
    draws: Floats,
    payoffs: Floats,
    output: Floats,
) -> Floats:
    """`run_trials` for each person i, who has the rows `edges[i]:edges[i + 1]` and `sizes[i]` options."""
    logliks = np.empty(len(sizes))
    for i in range(len(sizes)):
        a, b = edges[i], edges[i + 1]
        values, memory = np.empty(sizes[i]), np.empty((sizes[i], MEMORY_SLOTS))
        logliks[i] = loop(
            step, start, response, learned, trials[a:b], offers[a:b], parameters[i], values, memory,
            draws[a:b], payoffs[a:b], output[a:b],
        )  # fmt: skip
    return logliks


_run_inlined = numba.njit(error_model="numpy", forceinline=True)(run_trials)
BUILT_IN_STEP: Any = None


def run_built_in(
    step: Any, start: Any, response: int, learned: int, trials: Records, offers: Integers, p: Floats,
    values: Floats, memory: Floats, draws: Floats, payoffs: Floats, output: Floats,
) -> float:  # fmt: skip
    """`run_trials` with one step built in. Each learner gets a copy of this function with its own `BUILT_IN_STEP`."""
    return _run_inlined(
        BUILT_IN_STEP, start, response, learned, trials, offers, p, values, memory, draws, payoffs, output
    )
