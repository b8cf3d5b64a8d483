"""Cutting the trials into cells: the groups and conditions that are fitted apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rlmem.core.array_types import Integers
from rlmem.core.columns import is_blank
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.wording import label, name_values
from rlmem.learning.kernel.compiled_model import Batch
from rlmem.learning.task.trials import Trials, ranks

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


def split_cells(trials: Trials, by: str | Sequence[str] | None) -> tuple[Trials, list[Cell]]:
    """The trials, with someone who is in several cells once for each; and the cells, in sorted order."""
    columns = cell_columns(by)
    require_columns(trials.data, columns)
    if trials.task.participant in columns:
        raise RlmemError(f'by names groups or conditions, not "{trials.task.participant}". Everyone gets estimates.')
    batch = trials.batch
    if not columns:
        return trials, _checked(trials, [Cell({}, np.arange(len(batch.sizes)))])
    table, person = trials.data[columns].take(trials.rows), batch.person
    for column in columns:
        for row in trials.rows[is_blank(table[column])][:1]:
            raise RlmemError(f'by: "{column}" is blank in row {row + 1}. Fill it in, or remove the row.')
    codes = np.column_stack([_level_ranks(table[column]) for column in columns])
    _, examples, cell = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    cell = cell.ravel()
    if len(examples) > MOST_CELLS:
        raise RlmemError(f"by makes {len(examples):,} cells; the limit is {MOST_CELLS}. Name groups or conditions.")
    for at in np.flatnonzero((np.diff(cell) != 0) & (batch.records["position"][1:] > 1))[:1]:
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
        batch=Batch(batch.records[order], batch.offers[order], np.append(firsts, len(order)), batch.sizes[whose]),
    )
    cells = [
        Cell({column: table[column].iloc[row] for column in columns}, np.flatnonzero(cell[order[firsts]] == index))
        for index, row in enumerate(examples)
    ]
    return split, _checked(split, cells)


def cell_columns(by: str | Sequence[str] | None) -> list[str]:
    columns = [] if by is None else [by] if isinstance(by, str) else by
    if not isinstance(columns, list | tuple) or not all(isinstance(column, str) for column in columns):
        raise RlmemError(f"by must name a column or a list of columns, not {by!r}.")
    return list(dict.fromkeys(columns))


def _level_ranks(column: pd.Series) -> Integers:
    """The order of a categorical's levels is kept, since it decides which way differences are taken."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return ranks(column)
    # Levels that differ only in their spacing are one cell, as they are in text.
    return column.cat.codes.groupby(ranks(column)).transform("min").to_numpy(np.int64)


def _checked(trials: Trials, cells: list[Cell]) -> list[Cell]:
    answered = trials.batch.totals(trials.batch.records["scored"]) > 0
    for cell in cells:
        if answered[cell.members].sum() < 2:
            where = ", ".join(name_values(column, [level]) for column, level in cell.levels.items()) or "the data"
            raise RlmemError(
                f"Fewer than two people have responses in {where}, so there is no group to describe. "
                'Merge or remove the cell, or use method="map".'
            )
    return cells
