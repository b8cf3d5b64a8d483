"""Tests of a task's settings against the values. Each refuses a reading that could change a result unseen."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.id_names import people_columns
from rlmem.core.wording import count, label, name_values
from rlmem.learning.task.labels import Labels, setting
from rlmem.learning.task.task import Task

MOST_FIXED_CHOICES = 200
MOST_LEVELS = 100  # of a column that could say what was on offer
TELLING = 30  # so many choices were to be expected where there is none
USUAL_CODES = {"none", "na", "nan", "null", "-1", "99", "-99", "999", "-999"}
USUAL_WORDS = ("miss", "resp", "time", "late", "slow", "omit", "skip")


def choices_made(table: pd.DataFrame, task: Task, person: Integers, block: Integers) -> list[Any]:
    """The fixed set of options, in sorted order, where the choices leave no doubt about it."""
    labels = Labels()
    chosen = labels.encode(table[task.choice]) if task.choice in table else np.full(len(table), -1)
    options = [labels.values[code] for code in labels.order()]
    if doubt := _doubt_about_set(labels, chosen, person, block):
        raise RlmemError(
            f'The column "{task.choice}" does not show what was on offer: {doubt}. List the fixed set in '
            "task.choices, or name the columns with each trial's offers in task.options."
        )
    outcome = Labels().encode(table[task.outcome]) if task.outcome in table else np.arange(len(table))
    for code in np.argsort(np.bincount(chosen[chosen >= 0], outcome[chosen >= 0] >= 0), kind="stable"):
        value = labels.values[code]
        if reason := _sign_of_a_miss(value, chosen == code, outcome, len(options), chosen >= 0):
            raise RlmemError(
                f"{name_values(task.response, [value])} {reason}, so it may stand for a missed trial. If it does, add "
                f"{setting('missed', [*task.missed, value])} to the task. If it is an option, add "
                f"{setting('choices', options)}."
            )
    return options


def _doubt_about_set(labels: Labels, chosen: Integers, person: Integers, block: Integers) -> str:
    size, answered = len(labels.values), chosen >= 0
    if size < 2:
        return "it holds fewer than two options"
    if size > MOST_FIXED_CHOICES:
        return "it holds too many"
    by_block = np.zeros((block[-1] + 1, size), dtype=np.float32)
    by_block[block[answered], chosen[answered]] = 1
    apart = np.argwhere(by_block.T @ by_block == 0)
    if len(apart):
        first, second = (label(labels.values[code]) for code in apart[0])
        return f'"{first}" and "{second}" never occur in the same block of one person'
    people = np.bincount(np.unique(person[answered] * size + chosen[answered]) % size)
    if size > 2 and 2 * people.min() < len(np.unique(person[answered])):
        rare = labels.values[people.argmin()]
        return (
            f'"{label(rare)}" occurred for fewer than half of the people (if it stands for a missed trial, add '
            f"{setting('missed', [rare])} to the task)"
        )
    return ""


def _sign_of_a_miss(value: Any, rows: Flags, outcome: Integers, options: int, answered: Flags) -> str:
    if (outcome[rows] < 0).all():
        return "never led to an outcome"
    if options == 2:  # then not responding would itself be one of the two options
        return ""
    text = label(value).strip().lower()
    if text in USUAL_CODES or any(word in text for word in USUAL_WORDS):
        return "reads like a code"
    if len(np.unique(outcome[rows & (outcome >= 0)])) == 1:
        return "always has the same outcome"
    if 2 * options * rows.sum() < answered.sum():
        return f"is only {rows.sum() / answered.sum():.1%} of the responses"
    return ""


def refuse_unchosen_offers(labels: Labels, codes: Integers, chosen: Integers, task: Task) -> None:
    """An offer that nobody ever takes is a code for an empty slot, or was not there."""
    offered = (codes >= 0) & (chosen >= 0)[:, None]
    by_chance = np.repeat(1 / offered.sum(axis=1).clip(1), offered.sum(axis=1))
    expected = np.bincount(codes[offered], by_chance, len(labels.values))
    expected[chosen[chosen >= 0]] = 0
    if expected.max() >= 2 * TELLING:
        code = expected.argmax()
        remedy = "If it stands for an empty slot, leave those cells blank" if task.options else "Correct task.choices"
        raise RlmemError(
            f'"{label(labels.values[code])}" is on offer on {count(int((codes[offered] == code).sum()), "trial")}, but '
            f"was never chosen. {remedy}. {overruled(task, task.response)}"
        )


def refuse_changing_offers(table: pd.DataFrame, task: Task, labels: Labels, chosen: Integers, person: Integers) -> None:
    """A fixed set must be on offer on every trial. Another column may show that it was not."""
    answered = chosen >= 0
    others = table.loc[answered, ~table.columns.duplicated()]
    others = others.drop(columns=[task.response, task.outcome, task.participant], errors="ignore")
    chosen, person, size = chosen[answered], person[answered], len(labels.values)
    claim = f'The task says that all {size} options of "{task.response}" are always on offer, but'
    levels, shown = {}, {}
    for name, column in others.items():
        try:
            codes, values = pd.factorize(column)
        except TypeError:  # its cells are lists
            continue
        if 1 < len(values) <= max(MOST_LEVELS, size):
            levels[name] = codes
            option = np.array([*(labels.codes.get(label(value).strip(), -1) for value in values.tolist()), -1])[codes]
            if 0.1 < np.mean(option == chosen) < 0.9:
                shown[name] = option == chosen
    for pair in itertools.combinations(shown, 2):
        if len(chosen) >= TELLING and (shown[pair[0]] | shown[pair[1]]).all():
            raise RlmemError(
                f'{claim} the choice is always that in "{pair[0]}" or "{pair[1]}". Put {setting("options", pair)} in '
                f"the task, without choices. {overruled(task, task.response)}"
            )
    outcome = pd.factorize(table[task.outcome])[0][answered] + 1 if task.outcome in table else 0
    for name, codes in levels.items():
        if _limits_the_choice(codes + 1, chosen, outcome * size + chosen, person, name in (*task.cues, *task.reset)):
            raise RlmemError(
                f'{claim} some were never chosen at some levels of "{name}". Name the columns with each trial\'s '
                f"offers in task.options. {overruled(task, task.response)}"
            )


def _limits_the_choice(level: Integers, chosen: Integers, event: Integers, person: Integers, planned: bool) -> bool:
    """Whether each level has its own few options. A column that follows from the choice and its outcome, the `event`,
    can look the same. So that must be `planned`, or come to everyone about equally often, as a schedule's does."""
    counts, by_person = pd.crosstab(level, chosen).to_numpy(), pd.crosstab(person, level).to_numpy()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    lacking = ((counts == 0) & (expected >= TELLING / 3)) & ((counts > 0).sum(axis=1) > 1)[:, None]
    if expected[lacking].sum() < TELLING or len(by_person) < 3:
        return False
    if planned:
        return True
    if counts.sum(axis=1)[lacking.any(axis=1)].sum() < counts.sum() / 2:
        return False
    if pd.Series(level).groupby(event).nunique().max() > 1:
        return True
    even = np.outer(by_person.sum(axis=1), by_person.sum(axis=0)) / counts.sum()
    df = (even.shape[0] - 1) * (even.shape[1] - 1)
    return bool(((by_person - even) ** 2 / even).sum() < df + 4 * np.sqrt(2 * df))


def stray_code(estimates: Floats, low: float, high: float) -> float | None:
    """A whole number among the estimates that stands apart from the scale `low` to `high`, as a code does."""
    values, counts = np.unique(estimates[np.isfinite(estimates)], return_counts=True)
    if len(values) < 3:
        return None
    span, gaps = high - low, np.diff(values)
    for end, beside, gap in ((0, values[1], gaps[0]), (-1, values[-2], gaps[-1])):
        value = float(values[end])
        outside = max(low - value, value - high)
        alone_outside = outside > 0 and low <= beside <= high
        could_be_code = outside >= 0 or value == 0 or label(value) in USUAL_CODES
        apart = could_be_code and gap > max(0.1 * span, 5 * np.median(gaps))
        repeated = counts[end] >= 3 and (apart or (alone_outside and value <= 0))
        usual = label(value) in USUAL_CODES and (alone_outside or (outside > 0 and apart))
        if value.is_integer() and (repeated or usual or (outside > span and gap > 0.1 * span)):
            return value
    return None


def refuse_coded_estimates(estimates: Floats, task: Task) -> None:
    code = stray_code(estimates, *task.outcome_range)
    if code is not None:
        raise RlmemError(
            f'"{task.response}" is {code:g} on {count(int((estimates == code).sum()), "trial")}, apart from all other '
            f"estimates. If that stands for a missed trial or a slip, add {setting('missed', [*task.missed, code])} "
            f"to the task. {overruled(task, task.response)}"
        )


def refuse_idle_roles(table: pd.DataFrame, task: Task, person: Integers) -> None:
    """A participant's column that is the same for everyone, and a cue that never recurs, so that nothing is learnt."""
    if person[-1] == 0 and task.participant not in task.trust:
        for name in people_columns(table):
            if table[name].nunique() > 1:
                raise RlmemError(
                    f'"{task.participant}" is the same in every row, while "{name}" varies. Make that the '
                    f"participant. {overruled(task, task.participant)}"
                )
    for cue in (name for name in task.cues if name not in task.trust):
        shown = pd.DataFrame({"person": person, "cue": table[cue].array}).dropna()
        if len(shown) >= TELLING and shown.duplicated().mean() < 0.1:
            raise RlmemError(
                f'The levels of "{cue}" hardly ever recur for a person, so nothing could be learnt about them. '
                f"Name the column that does in task.cue, or remove it. {overruled(task, cue)}"
            )


def overruled(task: Task, column: str) -> str:
    return f"If the task is right as it stands, add {setting('trust', [*task.trust, column])}."
