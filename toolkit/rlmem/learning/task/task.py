"""What the columns of a trial table mean."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.wording import label

FIRST_ESTIMATE = "first_estimate"
ROW_NUMBER = "trial_number"
_CHOICE_SETTINGS = ("options", "choices", "choice_coding", "forgone")


@dataclass(frozen=True, kw_only=True)
class Task:
    """The column roles and settings of a choice task or an estimation task.

    Attributes:
        participant: The column of participant IDs.
        trial: The column of trial numbers; or several, such as ["block", "trial"]; or [] if the rows are in order.
            A fit's trials then get a "trial_number", which counts each person's rows from 1.
        outcome: The column of outcomes. A blank means that none was shown, so nothing is learnt.
        choice: The column with the chosen option. A blank is a missed trial.
        options: The columns that hold what is on offer; blank where fewer are offered. A trial with only one
            option is forced.
        choices: Instead of `options`: the fixed set of options. By default, those that occur in `choice`.
        choice_coding: "label" if `choice` names the option, or the codes that stand for the columns of `options`,
            such as [1, 2] or ["left", "right"]. By default labels, unless the data could be read both ways.
        estimate: Instead of `choice`: the column with the estimate given before each outcome.
        missed: The codes that stand for no response in `choice` or `estimate`, such as [0] or ["none"].
        cue: A column, or several, whose levels each have their own values.
        forced: A true/false column that marks trials which teach, but add nothing to the likelihood.
        scored: A true/false column. Where it is false, a trial adds nothing to the likelihood, but is not forced.
        forgone: The column with the outcome shown for the option not taken; blank where none was. With more than two
            offers, a column for each position.
        reset: Values restart whenever one of these columns changes. Trial numbers may restart with them.
        outcome_range: The lowest and highest possible outcome. Default priors and bounds are scaled to it.
        start: The start value: a number, or "first_estimate" of each block. By default the middle of the range.
        covariates: Further columns that a model of your own reads by name, as `trial.rt`, or as `trial.covariates[0]`.
        payoffs: For simulation, what each option pays: a table by label, or a list by position. Each entry is a
            number, {"values": [...], "probabilities": [...]} or {"mean": ..., "sd": ...}, and a column name can
            stand for any number. {"deck": [...]} deals those outcomes in a random order, again and again.
        trust: Columns that mean what the task says, though their values raise a doubt. A refusal names them.
    """

    participant: str = ""
    trial: str | Sequence[str] = ""
    outcome: str = ""
    choice: str | None = None
    options: Sequence[str] = ()
    choices: Sequence[Any] = ()
    choice_coding: str | Sequence[Any] | None = None
    estimate: str | None = None
    missed: Any = ()
    cue: str | Sequence[str] | None = ()
    forced: str | None = None
    scored: str | None = None
    forgone: str | Sequence[str] = ()
    reset: str | Sequence[str] = ()
    outcome_range: Sequence[float] = (0.0, 1.0)
    start: float | str | None = None
    covariates: Sequence[str] = ()
    payoffs: Mapping[Any, Any] | Sequence[Any] | None = None
    trust: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        for role in ("participant", "outcome", "choice", "estimate", "forced", "scored"):
            name = getattr(self, role)
            if not (isinstance(name, str) and name) and (name is not None or role in ("participant", "outcome")):
                raise RlmemError(f"task.{role} must name one column, not {name!r}.")
        object.__setattr__(self, "cue", () if self.cue is None else self.cue)
        for role in ("trial", "options", "cue", "forgone", "reset", "covariates", "trust"):
            given = getattr(self, role)
            names = (given,) if isinstance(given, str) else given
            if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name for name in names):
                order = " Give [] if the rows are in order." if role == "trial" else ""
                raise RlmemError(f"task.{role} must name a column or a list of columns, not {given!r}.{order}")
            object.__setattr__(self, role, tuple(dict.fromkeys(names)))
        self._check_responses()
        self._check_scale()

    def _check_responses(self) -> None:
        if (self.choice is None) == (self.estimate is None):
            raise RlmemError("A task needs either choice or estimate, the column of responses, and not both.")
        object.__setattr__(self, "choices", _distinct("choices", self.choices))
        object.__setattr__(self, "missed", _distinct("missed", as_list(self.missed)))
        for setting in _CHOICE_SETTINGS:
            if self.estimate and getattr(self, setting):
                raise RlmemError(f"task.{setting} has no meaning in an estimation task. Remove it, or use cue.")
        if self.options and self.choices:
            raise RlmemError("Give task.options (columns of offers) or task.choices (a fixed set), not both.")
        if 1 in (len(self.options), len(self.choices)):
            raise RlmemError("task.options or task.choices must list at least two options.")
        if self.choice_coding not in (None, "label"):
            codes = () if isinstance(self.choice_coding, str) else _distinct("choice_coding", self.choice_coding)
            if len(codes) != len(self.options) or not codes:
                raise RlmemError('task.choice_coding must be "label", or a code for each of task.options, like [1, 2].')
            object.__setattr__(self, "choice_coding", codes)
        answers = self.choice_coding if isinstance(self.choice_coding, tuple) else self.choices
        if both := set(map(label, answers)).intersection(map(label, as_list(self.missed))):
            raise RlmemError(f'task.missed has "{both.pop()}", which the task also lists as a response. Remove one.')

    def _check_scale(self) -> None:
        low, high = number_pair("task.outcome_range", self.outcome_range)
        if low == high:
            raise RlmemError("task.outcome_range must have two different ends.")
        object.__setattr__(self, "outcome_range", (low, high))
        if self.start is None or (self.start == FIRST_ESTIMATE and self.estimate):
            return
        if not is_number(self.start):
            raise RlmemError(f'task.start must be a number or, for estimates, "{FIRST_ESTIMATE}", not {self.start!r}.')
        if not low <= self.start_value <= high:
            raise RlmemError(
                f"task.start, {self.start_value:g}, lies outside task.outcome_range, {low:g} to {high:g}. "
                "Give both in the units of the outcomes."
            )

    @property
    def span(self) -> float:
        return self.outcome_range[1] - self.outcome_range[0]

    @property
    def start_value(self) -> float:
        return sum(self.outcome_range) / 2 if self.start is None or self.start == FIRST_ESTIMATE else float(self.start)

    @property
    def response(self) -> str:
        """The column of choices or estimates."""
        return self.choice or self.estimate or ""

    @property
    def cues(self) -> list[str]:
        return list(self.cue or ())

    @property
    def keys(self) -> list[str]:
        """The columns that together name a trial."""
        return list(dict.fromkeys([self.participant, *self.reset, *self.trial]))

    def key_table(self, data: pd.DataFrame) -> pd.DataFrame:
        """The `keys` of each row. Where no column numbers the trials, each person's rows are counted from 1."""
        keys = data[self.keys]
        if self.trial or ROW_NUMBER in keys:
            return keys
        return keys.assign(**{ROW_NUMBER: keys.groupby(self.participant, observed=True).cumcount() + 1})

    @property
    def schedule_columns(self) -> list[str]:
        """The columns that say what a trial was, apart from its response and outcome."""
        return [*self.keys, *self.options, *self.cues, *self.covariates, *filter(None, [self.forced, self.scored])]

    def outside(self, outcomes: Floats) -> NDArray[np.bool_]:
        """Which outcomes leave the range by more than rounding."""
        return np.abs(outcomes - sum(self.outcome_range) / 2) > self.span * (0.5 + 1e-6)


def as_task(task: Task | Mapping[str, Any]) -> Task:
    """The task itself, or one built from the keys of a study's `[task]`."""
    if isinstance(task, Task):
        return task
    if not isinstance(task, Mapping):
        raise RlmemError(f"task must be an rlmem.Task or a dict of its settings, not {type(task).__name__}.")
    for key in task:
        require_choice("task", key, [field.name for field in fields(Task)])
    return Task(**task)


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def number_pair(argument: str, pair: Any) -> tuple[float, float]:
    """A range given as [low, high]."""
    if not (isinstance(pair, list | tuple) and len(pair) == 2 and all(map(is_number, pair)) and pair[0] <= pair[1]):
        raise RlmemError(f"{argument} must be two finite numbers, [low, high], not {pair!r}.")
    return float(pair[0]), float(pair[1])


def _distinct(setting: str, values: Any) -> tuple[Any, ...]:
    if not isinstance(values, list | tuple) or len({label(value).strip() for value in values}) < len(values):
        raise RlmemError(f"task.{setting} must be a list of different values, not {values!r}.")
    return tuple(values)
