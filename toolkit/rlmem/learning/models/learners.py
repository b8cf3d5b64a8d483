"""The built-in learning rules. They are written as a user's own are: see `LearningModel`."""

import math
from typing import Any

from numba.extending import register_jitable

from rlmem.core.array_types import Floats

Update = tuple[float, float]  # the prediction error and the learning rate


@register_jitable(error_model="numpy")
def _move(values: Floats, chosen: int, pe: float, rate: float) -> Update:
    values[chosen] += rate * pe
    return pe, rate


@register_jitable(error_model="numpy")
def _utility(outcome: float, trial: Any, rho: float) -> float:
    """outcome^rho on a scale whose largest outcome keeps its size, so that beta's unit does not depend on rho."""
    largest = max(abs(trial.low), abs(trial.high))
    return 0.0 if outcome == 0 else math.copysign(largest * abs(outcome / largest) ** rho, outcome)


def plain_start(values: Floats, memory: Floats, trial: Any, p: Floats) -> None:
    """The task's start value and an empty memory are all that most learners need."""


def td_step(values: Floats, memory: Floats, trial: Any, p: Floats) -> Update:
    return _move(values, trial.chosen, trial.outcome - values[trial.chosen], p[0])


def rstd_step(values: Floats, memory: Floats, trial: Any, p: Floats) -> Update:
    pe = trial.outcome - values[trial.chosen]
    return _move(values, trial.chosen, pe, p[0] if pe > 0 else p[1])


def four_lr_step(values: Floats, memory: Floats, trial: Any, p: Floats) -> Update:
    pe = trial.outcome - values[trial.chosen]
    pair = 2 if trial.forced else 0
    return _move(values, trial.chosen, pe, p[pair] if pe > 0 else p[pair + 1])


def utility_start(values: Floats, memory: Floats, trial: Any, p: Floats) -> None:
    for option in range(len(values)):
        values[option] = _utility(trial.start, trial, p[1])


def utility_step(values: Floats, memory: Floats, trial: Any, p: Floats) -> Update:
    # Powers are slow and outcomes repeat, so each option remembers its last outcome other than 0, with its utility.
    chosen, utility = trial.chosen, 0.0
    if trial.outcome != 0:
        if trial.outcome != memory[chosen, 0]:
            memory[chosen, 0], memory[chosen, 1] = trial.outcome, _utility(trial.outcome, trial, p[1])
        utility = memory[chosen, 1]
    return _move(values, chosen, utility - values[chosen], p[0])


def memory_start(values: Floats, memory: Floats, trial: Any, p: Floats) -> None:
    """Each option's variance or associability starts at the learner's last parameter."""
    for option in range(len(values)):
        memory[option, 0] = p[len(p) - 1]


def kalman_step(values: Floats, memory: Floats, trial: Any, p: Floats) -> Update:
    variance = memory[trial.chosen, 0]
    gain = variance / (variance + 1)
    memory[trial.chosen, 0] = gain + p[0]  # (1 - gain) * variance is the gain itself
    return _move(values, trial.chosen, trial.outcome - values[trial.chosen], gain)


def pearce_hall_step(values: Floats, memory: Floats, trial: Any, p: Floats) -> Update:
    kappa, eta, associability = p[0], p[1], memory[trial.chosen, 0]
    pe = trial.outcome - values[trial.chosen]
    memory[trial.chosen, 0] = eta * abs(pe) / (trial.high - trial.low) + (1 - eta) * associability
    return _move(values, trial.chosen, pe, kappa * associability)
