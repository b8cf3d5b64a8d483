"""What was on offer on each trial, and which offer was chosen."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.array_types import Integers
from rlmem.core.errors import RlmemError
from rlmem.core.wording import label, name_values
from rlmem.learning.task.task import Task

MOST_FIXED_CHOICES = 200


class Labels:
    """Codes for the values of several columns. Values that read the same, such as 1, 1.0 and "1", share a code."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        self.values: list[Any] = []

    def code(self, value: Any) -> int:
        """The value's code, or -1 for a blank."""
        text = label(value).strip()
        if text and text not in self.codes:
            self.codes[text] = len(self.values)
            self.values.append(value)
        return self.codes.get(text, -1)

    def encode(self, column: pd.Series) -> Integers:
        codes, levels = pd.factorize(column)
        # A missing cell has the code -1, which picks the final -1.
        return np.array([*map(self.code, levels.tolist()), -1], dtype=np.int64)[codes]


class Offers(NamedTuple):
    """`codes` (trials, slots) index `labels`, with -1 for an empty slot. `slot` is the one chosen, or -1."""

    labels: Labels
    codes: Integers
    slot: Integers


def read_offers(
    data: pd.DataFrame, task: Task, person: Integers, block: Integers, where: Callable[[int], str]
) -> Offers:
    """The offers of a choice task. `where` words a row's place for a message."""
    labels = Labels()
    choice = data[task.choice] if task.choice in data else pd.Series(np.nan, index=data.index)
    if task.options:
        codes = np.column_stack([labels.encode(data[column]) for column in task.options])
    else:
        fixed = task.choices or _choices_made(data, task, person, block)
        codes = np.tile(np.array([labels.code(value) for value in fixed], dtype=np.int64), (len(data), 1))

    by_position = isinstance(task.choice_coding, tuple)
    if by_position:
        places = Labels()
        for value in task.choice_coding or ():
            places.code(value)
        given = places.encode(choice)
        chosen = np.where(given < codes.shape[1], codes[np.arange(len(data)), given % codes.shape[1]], -1)
    else:
        chosen = given = labels.encode(choice)
    matches = (codes == chosen[:, None]) & (codes >= 0)
    stray = (given >= 0) & ~matches.any(axis=1)
    if stray.any():
        row = int(stray.argmax())
        offered = ", ".join(f'"{label(labels.values[code])}"' for code in codes[row] if code >= 0) or "nothing"
        remedy = "Correct it, or leave it blank for a missed trial."
        if by_position:
            remedy += f" task.choice_coding allows {list(task.choice_coding or ())}."
        elif task.options:
            remedy += f' If "{task.choice}" holds positions, list their codes in task.choice_coding, such as [1, 2].'
        raise RlmemError(f'The choice "{label(choice.iloc[row])}" was not on offer ({offered}) {where(row)}. {remedy}')
    slot = np.where(given >= 0, matches.argmax(axis=1), -1)
    if task.options and task.choice_coding is None:
        _refuse_two_readings(labels, codes, chosen, task)
    for later in range(1, codes.shape[1]):  # an option that is listed twice counts once
        codes[(codes[:, :later] == codes[:, [later]]).any(axis=1), later] = -1
    return Offers(labels, codes, slot)


def _refuse_two_readings(labels: Labels, codes: Integers, chosen: Integers, task: Task) -> None:
    answered = np.flatnonzero(chosen >= 0)
    slots = range(codes.shape[1])
    for places in ([str(i) for i in slots], [str(i + 1) for i in slots], list(task.options)):
        slot = np.array([places.index(text) if text in places else -1 for text in labels.codes], int)[chosen[answered]]
        if (slot >= 0).all() and (codes[answered, slot] != chosen[answered]).any():
            raise RlmemError(
                f'The column "{task.choice}" could hold the chosen option\'s label or its position, and the two '
                f'readings differ. Set task.choice_coding to "label", or to the positions, {places}.'
            )


def _choices_made(data: pd.DataFrame, task: Task, person: Integers, block: Integers) -> list[Any]:
    """The fixed set of options, where the choices leave no doubt about it."""
    labels = Labels()
    chosen = labels.encode(data[task.choice]) if task.choice in data else np.full(len(data), -1)
    if doubt := _doubt_about_options(data, task, labels, chosen, person, block):
        raise RlmemError(
            f'The column "{task.choice}" does not show what was on offer: {doubt}. List the fixed set in '
            "task.choices, or name the columns with each trial's offers in task.options."
        )
    return [labels.values[labels.codes[text]] for text in sorted(labels.codes)]


def _doubt_about_options(
    data: pd.DataFrame, task: Task, labels: Labels, chosen: Integers, person: Integers, block: Integers
) -> str:
    size, answered = len(labels.values), chosen >= 0
    if size < 2:
        return "it holds fewer than two options"
    if size > MOST_FIXED_CHOICES:
        return "it holds too many"
    paid = answered & (Labels().encode(data[task.outcome]) >= 0) if task.outcome in data else answered
    by_person, by_block = (np.zeros((group[-1] + 1, size), dtype=np.float32) for group in (person, block))
    by_person[person[answered], chosen[answered]] = by_block[block[answered], chosen[answered]] = 1
    apart = np.argwhere(by_block.T @ by_block == 0)
    rare = np.flatnonzero(2 * by_person.sum(axis=0) < by_person.any(axis=1).sum())
    for codes, reason in (
        (np.setdiff1d(np.arange(size), chosen[paid]), "never led to an outcome (leave missed trials blank)"),
        (apart[:1].ravel(), "never occur in the same block of one person"),
        (rare if size > 2 else (), "occurred for fewer than half of the people"),
    ):
        if len(codes):
            return f"{name_values(task.response, [labels.values[code] for code in codes])} {reason}"
    return ""
