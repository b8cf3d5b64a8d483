"""What was on offer on each trial, and which offer was chosen."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.wording import count, label
from rlmem.learning.task import doubts
from rlmem.learning.task.labels import Labels, setting
from rlmem.learning.task.task import Task

MOST_SHARED = 200
# Beyond these, the choices are more likely coded in another way than slips of the finger.
MOST_STRAY_KEYS, LARGEST_STRAY_SHARE = 100, 0.1


class Offers(NamedTuple):
    """`codes` (trials, slots) index `labels`, with -1 for an empty slot. `slot` is the one chosen, or -1."""

    labels: Labels
    codes: Integers
    slot: Integers


def numbered(keys: Integers, person: Integers) -> tuple[Integers, Integers]:
    """Number the distinct keys in ascending order, alike for everyone. Returns the numbers, and the keys so numbered.

    Where there are very many, those that only one person meets are numbered after the rest, for that person alone. So
    a person's values do not grow with the sample.
    """
    distinct, number = np.unique(keys, return_inverse=True)
    if len(distinct) <= MOST_SHARED:
        return number, distinct
    met, meeting = np.unique(person * len(distinct) + number, return_inverse=True)
    who, what = np.divmod(met, len(distinct))
    shared = np.bincount(what) > 1
    own = shared.sum() + pd.Series(~shared[what]).groupby(who).cumsum().to_numpy() - 1
    return np.where(shared[what], np.cumsum(shared)[what] - 1, own)[meeting], distinct[shared]


def read_offers(
    data: pd.DataFrame, task: Task, person: Integers, block: Integers, where: Callable[[int], str]
) -> Offers:
    """The offers of a choice task. `where` words a row's place for a message."""
    labels = Labels()
    choice = data[task.choice] if task.choice in data else pd.Series(np.nan, index=data.index)
    if task.options:
        codes = np.column_stack([labels.encode(data[column]) for column in task.options])
    else:
        fixed = task.choices or doubts.choices_made(data, task, person, block)
        codes = np.tile(np.array([labels.code(value) for value in fixed], dtype=np.int64), (len(data), 1))

    by_position = isinstance(task.choice_coding, tuple)
    if by_position:
        given = Labels(task.choice_coding).encode(choice)
        chosen = np.where(given < codes.shape[1], codes[np.arange(len(data)), given % codes.shape[1]], -1)
    else:
        chosen = given = labels.encode(choice)
    matches = (codes == chosen[:, None]) & (codes >= 0)
    stray = (given >= 0) & ~matches.any(axis=1)
    if stray.any():
        row = int(stray.argmax())
        offered = ", ".join(f'"{label(labels.values[code])}"' for code in codes[row] if code >= 0) or "nothing"
        remedy = _remedy_for_strays(choice, stray, np.isin(chosen, codes[codes >= 0]), task)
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
    if task.response not in task.trust and (slot >= 0).any():
        doubts.refuse_unchosen_offers(labels, codes, np.where(slot >= 0, chosen, -1), task)
        if not task.options and codes.shape[1] > 2:
            doubts.refuse_changing_offers(data, task, labels, chosen, person)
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


def _remedy_for_strays(choice: pd.Series, stray: Flags, is_option: Flags, task: Task) -> str:
    """About the first `stray` choice; or about all stray keys at once, so that one edit settles them."""
    first = int(stray.argmax())
    keys = choice[stray & ~is_option]
    if is_option[first] or not 1 < keys.nunique() <= MOST_STRAY_KEYS or stray.mean() > LARGEST_STRAY_SHARE:
        code = setting("missed", [*task.missed, *choice.iloc[[first]].tolist()])
        return f"Correct it or, if it stands for a missed trial, add {code} to the task."
    code = setting("missed", [*task.missed, *keys.drop_duplicates().tolist()])
    return (
        f"In all, {count(len(keys), 'row')} hold {keys.nunique()} values that are never on offer. Correct them or, if "
        f"they stand for missed trials, add {code} to the task."
    )
