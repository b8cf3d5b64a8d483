"""The one trial loop. It serves the likelihood, simulation and trial-by-trial output of every model.

Each model gets a copy of `run_trials` in which the names below stand for its own rules and sizes. A rule that is None
leaves no trace in the compiled code, so a model pays only for what it uses. So that a likelihood does not pay for
simulating and recording, each of the three purposes has a copy of its own.
"""

# numba drops only a branch that tests a constant alone, so such tests are not joined to others.
# ruff: noqa: SIM102

import math
import random
from typing import Any

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.learning.kernel.softmax import FIRST_GAP, GUESS, LAPSES
from rlmem.learning.kernel.views import as_outputs, copy_of, copy_to, named, state_at, trial_at
from rlmem.learning.task.batch import NONE

TRACED = ("value", "probability", "inverse_temperature", "loglik")  # the step's outputs follow
VALUE, PROBABILITY, INVERSE_TEMPERATURE, LOGLIK, FIRST_OUTPUT = range(5)
VECTOR = np.empty(1)

_UNSET: Any = None
START = BEFORE = STEP = ENVIRONMENT = _UNSET  # the model's rules
LOG_ODDS = TEMPERATURE = LIKELIHOOD = DRAW = SOLVE = _UNSET  # the response's
EXTRA_BEFORE = EXTRA_START = EXTRA_LOG_ODDS = EXTRA_STEP = LAPSE = _UNSET  # the extras'
SIMULATING = RECORDING = _UNSET  # with neither, it gives only the likelihood
EVERY_TRIAL = LEARNS_FORGONE = SHOWS_FORGONE = CHOICES = SEEDED = DRAWS_CUE = RETURNS = _UNSET  # true or false
TRIAL = MEMORY = EXTRA_MEMORY = RESPONSE_MEMORY = P = EXTRA_P = RESPONSE_P = OUTPUTS = _UNSET  # examples, for `views`
# For the learner, the extras and the response: where its parameters start, and where its memory does in `work`, as a
# number plus so much for each option. Then where `work` is cleared to at a reset, and at the start.
FIRST_P = PLACES = _UNSET
STARTS_CUES = OPENING = _UNSET  # whether the start serves several cues at once, and an example of its trial then
BY_TRIAL = WIDTH = _UNSET  # whether each trial has parameters of its own, and how many
SLOTS = CUES = _UNSET  # how many offers a trial has room for; the levels of a cue that is drawn


def run_trials(
    rows: Any, parameters: Floats, work: Floats, options: int, choices: Floats, payoffs: Floats, output: Floats
) -> float:
    """One person's log-likelihood, but for the part of a choice rule.

    Args:
        rows: The bytes of their n records.
        parameters: Those that are profiled are written here, unless it simulates. With `BY_TRIAL`, those of each
            trial in turn.
        work: Space for `options` values, and all else that `PLACES` lays out.
        choices: The table in which that part is noted, for `softmax` to finish.
        payoffs: Empty, or (n, slots) outcomes with which to simulate, and overwrite `rows`. NaN stands for the next
            card of the option's deck, and each option's cards are a further column. With no columns, the model pays.
        output: Empty, or (n, columns) to fill with `TRACED` and the step's outputs. A choice's probability is left
            at 1, to be divided by its odds.
    """
    values = state_at(work, 0, options, VECTOR)
    memory = state_at(work, PLACES[0][0] + PLACES[0][1] * options, options, MEMORY)
    extra_memory = state_at(work, PLACES[1][0] + PLACES[1][1] * options, options, EXTRA_MEMORY)
    response_memory = state_at(work, PLACES[2][0] + PLACES[2][1] * options, options, RESPONSE_MEMORY)
    passing, lasting = PLACES[3][0] + PLACES[3][1] * options, PLACES[4][0] + PLACES[4][1] * options
    weights, dealt = state_at(work, lasting, SLOTS, VECTOR), state_at(work, lasting + SLOTS, options, VECTOR)
    p, extra_p = named(parameters, FIRST_P[0], P), named(parameters, FIRST_P[1], EXTRA_P)
    response_p = named(parameters, FIRST_P[2], RESPONSE_P)
    cleared = state_at(work, passing, lasting + SLOTS + options - passing, VECTOR)
    for at in range(len(cleared) if SIMULATING else lasting - passing):
        cleared[at] = 0.0
    lapse = 0.0
    if LAPSE:
        lapse = extra_p.lapse
    if SEEDED:
        if SIMULATING:
            _seed(trial_at(rows, 0, TRIAL).noise)

    loglik = 0.0
    for t in range(len(rows)):
        trial = copy_of(trial_at(rows, t, TRIAL))
        if BY_TRIAL:
            first = t * WIDTH if len(parameters) > WIDTH else 0
            p, extra_p = named(parameters, first + FIRST_P[0], P), named(parameters, first + FIRST_P[1], EXTRA_P)
            response_p = named(parameters, first + FIRST_P[2], RESPONSE_P)
            if LAPSE:
                lapse = extra_p.lapse
        if DRAWS_CUE:
            if SIMULATING:
                _follow_cue(trial)
        if EXTRA_BEFORE is not None:
            EXTRA_BEFORE(values, extra_memory, trial, extra_p)
        if trial.position == 1:
            for at in range(passing):
                work[at] = trial.start if at < options else 0.0
            if START is not None:
                if STARTS_CUES:
                    opening = copy_of(trial_at(rows, t, OPENING))
                    opening.start = trial.start  # an extra may have moved it
                    START(values, memory, opening, p)
                else:
                    START(values, memory, trial, p)
            if EXTRA_START is not None:
                EXTRA_START(values, extra_memory, trial, extra_p)
        if not CHOICES:
            if trial.anchor:
                values[trial.chosen] = trial.estimate
        if BEFORE is not None:
            BEFORE(values, memory, trial, p)

        responds = SIMULATING and not (trial.missed or trial.anchor or (CHOICES and trial.forced))
        if LOG_ODDS is not None:
            for rival in range(SLOTS - 1):
                choices[FIRST_GAP + rival, t] = -math.inf  # a choice that does not count is noted as a certain one
            if LAPSE:
                choices[LAPSES, t] = choices[GUESS, t] = 0.0
            if trial.counted or responds:
                offered, temperature = 0, 1.0
                if TEMPERATURE is not None:
                    temperature = TEMPERATURE(values, response_memory, trial, response_p)
                for slot in range(SLOTS):
                    weights[slot] = -math.inf
                    if trial.offers[slot] >= 0:
                        weight = LOG_ODDS(values, response_memory, trial, response_p, trial.offers[slot])
                        weight = temperature * weight  # a None fails here, which NumPy would store as NaN
                        if EXTRA_LOG_ODDS is not None:
                            weight += EXTRA_LOG_ODDS(values, extra_memory, trial, extra_p, trial.offers[slot])
                        weights[slot], offered = weight, offered + 1
                if SIMULATING:
                    if responds:
                        _draw_choice(trial, weights, lapse / offered, lapse)
                if trial.counted:
                    for rival in range(SLOTS - 1):
                        weight = weights[rival + (rival >= trial.slot)]
                        if weight != -math.inf:
                            choices[FIRST_GAP + rival, t] = weight - weights[trial.slot]
                    if LAPSE:
                        choices[LAPSES, t], choices[GUESS, t] = lapse, lapse / offered
                    if RECORDING:
                        output[t, PROBABILITY] = 1.0
                        if TEMPERATURE is not None:
                            output[t, INVERSE_TEMPERATURE] = temperature
        if DRAW is not None:
            if SIMULATING:
                if responds:
                    DRAW(values, response_memory, trial, response_p)
                    if CHOICES:
                        _find_slot(trial)
        if SIMULATING:
            shown = trial.chosen >= 0 and not math.isnan(trial.outcome)
            if shown:
                _pay(trial, payoffs, t, dealt)
            if SHOWS_FORGONE:
                _show_forgone(trial, payoffs, t)
            if ENVIRONMENT is not None:
                if trial.chosen >= 0:
                    ENVIRONMENT(memory, trial, trial_at(rows, t + 1, TRIAL) if t + 1 < len(rows) else copy_of(trial))
            if not shown:
                trial.outcome = math.nan
            copy_to(trial_at(rows, t, TRIAL), trial)
        if LIKELIHOOD is not None:
            if trial.counted:
                density = LIKELIHOOD(values, response_memory, trial, response_p)
                loglik += density
                if RECORDING:
                    output[t, LOGLIK] = density

        if RECORDING:
            if trial.chosen >= 0:
                output[t, VALUE] = values[trial.chosen]
        if EVERY_TRIAL or (trial.chosen >= 0 and not math.isnan(trial.outcome)):
            returned = STEP(values, memory, trial, p)
            if RETURNS:
                if RECORDING:
                    outputs = as_outputs(returned, OUTPUTS)
                    for column in range(len(OUTPUTS)):
                        output[t, FIRST_OUTPUT + column] = outputs[column]
        if LEARNS_FORGONE:
            for slot in range(SLOTS):
                if not math.isnan(trial.forgone[slot]):
                    other = copy_of(trial)
                    other.chosen, other.slot, other.outcome = trial.offers[slot], slot, trial.forgone[slot]
                    other.counterfactual = True
                    returned = STEP(values, memory, other, p)
                    if RETURNS:
                        if RECORDING and SLOTS == 2:
                            output[t, FIRST_OUTPUT + len(OUTPUTS)] = as_outputs(returned, OUTPUTS)[0]
        if EXTRA_STEP is not None:
            EXTRA_STEP(values, extra_memory, trial, extra_p)

    if SOLVE is not None:
        first = trial_at(rows, 0, TRIAL)
        solved = SOLVE(response_memory, first.high - first.low)
        if not SIMULATING:
            for column in range(1, len(solved)):
                parameters[FIRST_P[2] + column - 1] = solved[column]
        return solved[0]
    return loglik


def _draw_choice(trial: Any, weights: Floats, guess: float, lapse: float) -> None:
    """Each offer has the probability `guess` of being picked in a lapse."""
    best, total = 0, 0.0
    for slot in range(1, SLOTS):
        if weights[slot] > weights[best]:
            best = slot
    for slot in range(SLOTS):
        total += np.exp(weights[slot] - weights[best])
    trial.slot, left = best, trial.noise * total
    for slot in range(SLOTS):
        if trial.offers[slot] >= 0 and left >= 0:
            left -= (1 - lapse) * np.exp(weights[slot] - weights[best]) + guess * total
            if left < 0:
                trial.slot = slot
    for slot in range(SLOTS):
        if slot == trial.slot:
            trial.chosen = trial.offers[slot]


def _find_slot(trial: Any) -> None:
    trial.slot = NONE
    for slot in range(SLOTS):
        if trial.offers[slot] == trial.chosen and trial.chosen >= 0:
            trial.slot = slot
    if trial.slot < 0:
        raise ValueError("its draw must set trial.chosen to one of trial.offers")


def _pay(trial: Any, payoffs: Floats, t: int, dealt: Floats) -> None:
    trial.outcome = math.nan
    if payoffs.shape[1]:
        trial.outcome = payoffs[t, trial.slot]
        if math.isnan(trial.outcome):
            trial.outcome = payoffs[int(dealt[trial.chosen]), SLOTS + trial.chosen]
            dealt[trial.chosen] += 1


def _show_forgone(trial: Any, payoffs: Floats, t: int) -> None:
    """A trial that showed any forgone outcome shows them all."""
    shown = False
    for slot in range(SLOTS):
        shown = shown or not math.isnan(trial.forgone[slot])
    for slot in range(SLOTS):
        trial.forgone[slot] = math.nan
        if shown and payoffs.shape[1] and slot != trial.slot and trial.offers[slot] >= 0:
            trial.forgone[slot] = payoffs[t, slot]


def _follow_cue(trial: Any) -> None:
    """Point the trial's indices at the values of its cue, which the environment may have changed."""
    if trial.cue_index < 0:
        return
    for cue in range(len(CUES)):
        if CUES[cue] == trial.drawn_cue:
            shift, trial.cue_index = (cue - trial.cue_index) * SLOTS, cue
            trial.chosen += shift
            for slot in range(SLOTS):
                trial.offers[slot] += shift
            for at in range(len(trial.option_indices)):
                trial.option_indices[at] += shift
            return
    raise ValueError("its environment set the cue to a level that the trials do not have")


def _seed(noise: float) -> None:
    seed = int(abs(noise) * 2.0**52) % 2**32
    random.seed(seed)
    np.random.seed((seed + 1) % 2**32)  # noqa: NPY002
