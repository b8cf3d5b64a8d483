"""Cutting the trials into cells: the groups and conditions that are fitted apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Integers
from rlmem.core.columns import is_blank
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.result import Mention
from rlmem.core.wording import label, name_values
from rlmem.learning.learning_fit import keyed
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.batch import Batch
from rlmem.learning.task.labels import ranks
from rlmem.learning.task.task import Task
from rlmem.learning.task.trials import Trials

MOST_CELLS = 100
EVERYONE = "all"


@dataclass(frozen=True, eq=False)
class Cell:
    """`levels` has its value in each column of `by`, and `members` its rows in the table of participants."""

    levels: dict[str, object]
    members: Integers

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(label(level).strip() for level in self.levels.values())

    @property
    def name(self) -> str:
        return ", ".join(self.labels) or EVERYONE

    @property
    def where(self) -> str:
        """For a note: ` in age "adults"`, or nothing if this cell is everyone."""
        named = [name_values(column, [text]) for column, text in zip(self.levels, self.labels, strict=True)]
        return f" in {', '.join(named)}" if named else ""

    def mentions(self, before: str = "", between: str = ", ", after: str = "") -> list[Mention]:
        """Of its name, or of its labels as part of a term or phrase."""
        return level_mentions(dict(zip(self.levels, zip(self.labels), strict=True)), before, between, after)


def level_mentions(levels: Mapping[str, Sequence[str]], before: str, between: str, after: str = "") -> list[Mention]:
    """For a text that has each column's label in turn, or its two labels as "a - b"."""
    texts, found = [" - ".join(labels) for labels in levels.values()], []
    for at, (column, labels) in enumerate(levels.items()):
        head, tail = before + between.join([*texts[:at], ""]), between.join(["", *texts[at + 1 :]]) + after
        spelt = labels if len(labels) == 1 else (labels[0], " - ", labels[1])
        found.append(Mention(column, (head, *spelt, tail)))
    return found


def checked_cells(
    specification: Specification, trials: Trials, by: str | Sequence[str] | None
) -> tuple[Trials, list[Cell]]:
    """The trials, with someone who is in several cells once for each; and the cells, in sorted order."""
    trials, cells = _split(trials, cell_columns(by, trials.task))
    keyed(trials.roster, dict.fromkeys(["term", "parameter", "quantity", "cell", "measure", "position", "median"]))
    responses = trials.batch.responses
    for cell in cells:
        if np.count_nonzero(responses[cell.members]) < 2:
            raise RlmemError(
                f"Fewer than two people have responses{cell.where or ' in the data'}, so there is no group to "
                'describe. Merge or remove the cell, or use method="map".'
            )
    if specification.response.profiled and (few := (responses > 0) & (responses <= specification.k)).any():
        raise RlmemError(
            f"With {specification.k} responses or fewer, a regression can fit exactly, and would distort its group: "
            f'{trials.name(few)}. Remove those people, or use response="gaussian".'
        )
    return trials, cells


def _split(trials: Trials, columns: list[str]) -> tuple[Trials, list[Cell]]:
    require_columns(trials.data, columns)
    batch = trials.batch
    if not columns:
        return trials, [Cell({}, np.arange(len(batch.sizes)))]
    table, person = trials.data[columns].take(trials.rows), batch.person
    for column in columns:
        if (blank := is_blank(table[column])).any():
            where = trials.where(int(blank.argmax()))
            raise RlmemError(f'by: "{column}" is blank {where}. Fill it in, or remove the row.')
    codes = np.column_stack([_level_ranks(table[column]) for column in columns])
    _, examples, cell = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    cell = cell.ravel()
    if len(examples) > MOST_CELLS:
        raise RlmemError(f"by makes {len(examples):,} cells; the limit is {MOST_CELLS}. Name groups or conditions.")
    changes_within_block = (np.diff(cell) != 0) & (batch.records["position"][1:] > 1)
    if changes_within_block.any():
        at = changes_within_block.argmax()
        column = columns[(codes[at] != codes[at + 1]).argmax()]
        raise RlmemError(
            f'by: "{column}" changes in row {trials.rows[at + 1] + 1}, while values carry over. Cells are fitted '
            f'apart, so values must restart between them: add "{column}" to task.reset, or remove it from by.'
        )
    order = np.lexsort((cell, person))
    firsts = np.flatnonzero(np.diff((person * len(examples) + cell)[order], prepend=-1))
    whose = person[order[firsts]]
    split = replace(
        trials,
        by=tuple(columns),
        people=trials.people.take(whose).reset_index(drop=True),
        rows=trials.rows[order],
        offers=trials.offers._replace(codes=trials.offers.codes[order], slot=trials.offers.slot[order]),
        batch=Batch(batch.records[order], np.append(firsts, len(order)), batch.sizes[whose]),
    )
    cells = [
        Cell({column: table[column].iloc[row] for column in columns}, np.flatnonzero(cell[order[firsts]] == index))
        for index, row in enumerate(examples)
    ]
    return split, cells


def cell_columns(by: str | Sequence[str] | None, task: Task) -> list[str]:
    columns = as_list(by)
    if not all(isinstance(column, str) for column in columns) or isinstance(by, Mapping | set):
        raise RlmemError(f"by must name a column or a list of columns, not {by!r}.")
    if task.participant in columns:
        raise RlmemError(f'by names groups or conditions, not "{task.participant}". Everyone gets estimates.')
    return list(dict.fromkeys(columns))


def _level_ranks(column: pd.Series) -> Integers:
    """The order of a categorical's levels is kept, since it decides which way differences are taken."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return ranks(column)
    # Levels that differ only in their spacing are one cell, as they are in text.
    return column.cat.codes.groupby(ranks(column)).transform("min").to_numpy(np.int64)
