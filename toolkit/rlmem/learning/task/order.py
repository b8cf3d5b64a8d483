"""The order in which each person lived through the rows, and where their values restart."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import is_blank, numeric_column
from rlmem.core.errors import RlmemError
from rlmem.core.wording import count, label, name_values, quoted
from rlmem.learning.task.doubts import overruled
from rlmem.learning.task.labels import ranks, setting
from rlmem.learning.task.task import Task

INTERLEAVED = 4  # levels that recur after runs shorter than this are no blocks


class Order(NamedTuple):
    """The `rows` of the data in order, whose each is, the IDs, and the rows on which values restart."""

    rows: Integers
    person: Integers
    people: pd.Series
    restart: Flags


def read_order(data: pd.DataFrame, task: Task, results: list[str]) -> Order:
    """A row without all keys is left out, unless it has one of the `results`."""
    keyed = np.ones(len(data), dtype=bool)
    for column in task.keys:
        blank = is_blank(data[column])
        for result in results:
            if blank.any() and (stray := blank & ~is_blank(data[result])).any():
                row = int(stray.argmax())
                known = place(data, task, row)
                raise RlmemError(
                    f'"{column}" is blank in {count(int(stray.sum()), "row")} with a "{result}", first in row {row + 1}'
                    f"{f' ({known})' if known else ''}. Fill it in, or remove those rows. If the table is stacked from "
                    "several files or tables, each of them needs that column."
                )
        keyed &= ~blank
    rows = np.flatnonzero(keyed)
    if not len(rows):
        raise RlmemError("The data hold no trials.")
    person = ranks(data[task.participant].take(rows))
    numbers = [numeric_column(data, column)[rows] for column in task.trial] or [rows.astype(float)]
    blocks = [ranks(data[column].take(rows)) for column in task.reset]

    order, repeated = _sort([person, *numbers])
    if repeated.any() and blocks:
        # Whoever repeats trial numbers must have restarted them by block. Blocks share nothing, so any order serves.
        restarts = np.isin(person, person[order][repeated])
        order, repeated = _by_block(task, person, [block * restarts for block in blocks], numbers)
    if repeated.any():
        at = repeated.argmax()
        first, second = rows[order[at - 1]], rows[order[at]]
        raise RlmemError(
            f"A trial number is repeated: rows {first + 1} and {second + 1} are both {place(data, task, first)}. "
            "Remove one. If the numbers restart with each block, name the block's column in task.reset (values "
            "restart too) or first in task.trial (they carry over)."
        )
    rows, person, blocks = rows[order], person[order], [block[order] for block in blocks]
    restart = ~_as_before([person, *blocks])
    if blocks and not set(task.reset) & set(task.trust):
        _refuse_doubtful_restarts(task, [person, *blocks], [outer[order] for outer in numbers[:-1]], restart)
    people = data[task.participant].take(rows[~_as_before([person])]).reset_index(drop=True)
    return Order(rows, person, people, restart)


def place(data: pd.DataFrame, task: Task, row: int) -> str:
    """A row by those of its keys that are not blank."""
    cells = {column: data[column].iloc[row] for column in task.keys if not is_blank(data[column].iloc[[row]])[0]}
    return ", ".join(
        name_values(column, [cell]) if column == task.participant else f"{column} {label(cell)}"
        for column, cell in cells.items()
    )


def _by_block(task: Task, person: Integers, blocks: list[Integers], numbers: list[Floats]) -> tuple[Integers, Flags]:
    """Where a block recurs in several sessions, either holds the other, and only the file's own order says which."""
    outer, blocks_first = numbers[:-1], _sort([person, *blocks, *numbers])
    as_filed = np.argsort(person, kind="stable")

    def runs(keys: list[Any], order: Integers) -> int:
        return int((~_as_before([key[order] for key in (person, *keys)])).sum())

    if blocks_first[1].any() or runs([*blocks, *outer], blocks_first[0]) == runs(blocks, blocks_first[0]):
        return blocks_first
    sessions_first = _sort([person, *outer, *blocks, numbers[-1]])
    if runs(blocks, sessions_first[0]) == runs(blocks, blocks_first[0]):
        return blocks_first
    if runs([*blocks, *outer], as_filed) == runs([*blocks, *outer], blocks_first[0]):
        for keys, reading in ((outer, sessions_first), (blocks, blocks_first)):
            if runs(keys, as_filed) == runs(keys, reading[0]):
                return reading
    sessions = [name for name in task.trial[:-1] if name not in task.reset]
    raise RlmemError(
        f"The levels of {quoted(task.reset)} recur in each {quoted(sessions)}, and the order of the rows does not show "
        f"which holds which. If values restart with both, set {setting('reset', [*sessions, *task.reset])}. If they "
        f"carry over within {quoted(task.reset)}, name it first in task.trial as well."
    )


def _refuse_doubtful_restarts(task: Task, blocks: list[Integers], outer: list[Floats], restart: Flags) -> None:
    """A level that recurs may be a cue, or a block's number that starts again in each session."""
    firsts = np.flatnonzero(restart)
    returns = int(_sort([key[firsts] for key in blocks])[1].sum())
    if not returns:
        return
    if np.median(np.diff(firsts, append=len(restart))) < INTERLEAVED and not outer:
        raise RlmemError(
            f"The levels of {quoted(task.reset)} are interleaved, so values would restart {count(returns, 'time')} on "
            f"returning to one. If each level keeps its own values, name it in task.cue and not in task.reset. "
            f"{overruled(task, task.reset[0])}"
        )
    if outer and (carried := ~_as_before(outer[:1]) & ~restart).any():
        raise RlmemError(
            f"The levels of {quoted(task.reset)} recur, and {count(int(carried.sum()), 'time')} a new "
            f'"{task.trial[0]}" begins with the level that ended the last, so values would carry over. If not, '
            f"set {setting('reset', [task.trial[0], *task.reset])}. {overruled(task, task.reset[0])}"
        )


def _sort(keys: list[NDArray[Any]]) -> tuple[Integers, Flags]:
    order = np.lexsort(keys[::-1])
    return order, _as_before([key[order] for key in keys])


def _as_before(keys: list[NDArray[Any]]) -> Flags:
    """Which rows equal the previous one in all keys."""
    return np.concatenate([[False], np.all([key[1:] == key[:-1] for key in keys], axis=0)])
