"""What `extras=` adds to any learner. They have the rules of a `LearningModel`, and share one memory."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice
from rlmem.learning.models.contract import Rule
from rlmem.learning.models.parameter import Parameter
from rlmem.learning.task.task import FIRST_ESTIMATE, Task

EXTRAS = ("stickiness", "lapse", "bias", "forgetting", "start_value", "forgone")
LAST_CHOICE, RESTING_VALUE, SLOTS = range(3)  # of the memory: the first by cue, the second by option


@dataclass(frozen=True)
class Extra:
    """`before` runs ahead of the learner's start, and `start` after it. `log_odds` is added to the choice rule's, and
    `step` follows the learner's on every trial."""

    description: str
    parameters: tuple[Parameter, ...] = ()
    on_choices: bool = False
    before: Rule | None = None
    start: Rule | None = None
    log_odds: Rule | None = None
    step: Rule | None = None


def read_extras(names: str | Sequence[str] | None, task: Task) -> list[Extra]:
    return [_extra(name, task) for name in as_list(names)]


def joined(extras: Sequence[Extra], rule: str) -> Rule | None:
    """One function that runs that rule of each extra."""
    rules = [getattr(extra, rule) for extra in extras if getattr(extra, rule)]
    return functools.reduce(_summed if rule == "log_odds" else _in_turn, rules) if rules else None


def _extra(name: str, task: Task) -> Extra:
    kind, _, label = name.partition(":") if str(name).startswith("bias:") else (name, "", "")
    require_choice("extras", kind, EXTRAS)
    if kind == "stickiness":
        bonus = Parameter("stickiness", (-5, 5), "normal(0, 1)")
        return Extra("a bonus for the last choice", (bonus,), True, log_odds=_sticky, step=_remember_choice)
    if kind == "lapse":
        return Extra("a share of random choices", (Parameter("lapse", (0, 1), "beta(1, 9)"),), True)
    if kind == "bias":
        bonus, label = Parameter("bias", (-5, 5), "normal(0, 1)"), label.strip()
        if not (label or task.options or task.choices or task.estimate):
            raise RlmemError(
                'extras: say which option the bias favours, as "bias:risky", or list it first in task.choices.'
            )
        favoured = f'"{label}"' if label else "the first offer"
        return Extra(f"a bias towards {favoured}", (bonus,), True, log_odds=_towards(label) if label else _first)
    if kind == "forgetting":
        rate = Parameter("forgetting", (0, 1), "beta(1.2, 3)")
        return Extra("forgetting of unchosen values", (rate,), start=_remember_start, step=_forget)
    if kind == "start_value":
        if task.start == FIRST_ESTIMATE:
            raise RlmemError(f'extras: "start_value" has no effect when task.start is "{FIRST_ESTIMATE}". Remove one.')
        return Extra("a free start value", (Parameter("start_value", task.outcome_range),), before=_set_start)
    if not task.forgone:
        raise RlmemError('extras: "forgone" needs task.forgone, the column with the outcome of the option not taken.')
    return Extra("learning from forgone outcomes")


def _sticky(values: Floats, memory: Floats, trial: Any, p: Any, option: int) -> float:
    return p.stickiness if memory[trial.cue_index, LAST_CHOICE] == option + 1 else 0.0


def _remember_choice(values: Floats, memory: Floats, trial: Any, p: Any) -> None:
    if trial.cue_index >= 0:
        memory[trial.cue_index, LAST_CHOICE] = trial.chosen + 1  # so 0, or a miss, is no option


def _first(values: Floats, memory: Floats, trial: Any, p: Any, option: int) -> float:
    return p.bias if option == trial.offers[0] else 0.0


def _towards(label: str) -> Rule:
    def log_odds(values: Floats, memory: Floats, trial: Any, p: Any, option: int) -> float:
        return p.bias if option == trial.option[label] else 0.0

    return log_odds


def _remember_start(values: Floats, memory: Floats, trial: Any, p: Any) -> None:
    for option in range(len(values)):
        memory[option, RESTING_VALUE] = values[option]


def _forget(values: Floats, memory: Floats, trial: Any, p: Any) -> None:
    if trial.anchor:
        memory[trial.chosen, RESTING_VALUE] = trial.estimate
    for option in range(len(values)):
        if option != trial.chosen:
            values[option] += p.forgetting * (memory[option, RESTING_VALUE] - values[option])


def _set_start(values: Floats, memory: Floats, trial: Any, p: Any) -> None:
    trial.start = p.start_value


def _in_turn(first: Rule, second: Rule) -> Rule:
    def both(values: Floats, memory: Floats, trial: Any, p: Any) -> None:
        first(values, memory, trial, p)
        second(values, memory, trial, p)

    return both


def _summed(first: Rule, second: Rule) -> Rule:
    def both(values: Floats, memory: Floats, trial: Any, p: Any, option: int) -> float:
        return first(values, memory, trial, p, option) + second(values, memory, trial, p, option)

    return both
