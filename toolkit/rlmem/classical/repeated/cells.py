"""From trial rows to one mean for each participant and cell, in the form that pingouin takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from unittest.mock import patch

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import is_constant
from rlmem.core.wording import count, name_values, quoted
from rlmem.formula.variables import group_codes, usable_rows

FEWEST_PEOPLE = 3
MOST_CELLS = 400


@dataclass(frozen=True)
class Cells:
    """`table` has the mean `y`, its `person`, and the code of its level of each factor: `f0`, `f1`, ...

    `levels` holds each factor's values, by its name in the data.
    """

    table: pd.DataFrame
    levels: dict[str, list]
    notes: list[str]

    @property
    def factors(self) -> list[str]:
        return [f"f{place}" for place in range(len(self.levels))]

    @property
    def people(self) -> int:
        return int(self.table["person"].nunique())


def cell_means(data: pd.DataFrame, column: str, participant: str, within: list[str], between: list[str]) -> Cells:
    """Factors come in the order `between`, `within`. Anyone who lacks a cell is dropped, and named."""
    rows, notes = usable_rows(data, [column], [participant, *between, *within])
    person, ids = group_codes(rows[participant])
    coded, levels = pd.DataFrame({"person": person}), {}
    for place, name in enumerate([*between, *within]):
        coded[f"f{place}"], levels[name] = group_codes(rows[name])
        if len(levels[name]) < 2:
            raise RlmemError(f'"{name}" has only one level, so there is nothing to compare.')
        several = coded.groupby("person")[f"f{place}"].nunique().to_numpy() > 1
        if name in between and several.any():
            named = name_values(participant, (ids[index] for index in np.flatnonzero(several)))
            raise RlmemError(f'between: "{name}" varies within {named}. Name it as within, or give each their own ID.')
        if name in within and not several.any():
            raise RlmemError(f'"{name}" does not vary within any "{participant}", so it is not a repeated measure.')
    size = int(np.prod([len(levels[name]) for name in within]))
    if size > MOST_CELLS:
        raise RlmemError(f"The levels of {quoted(within, ' and ')} make {size:,} cells, and the limit is {MOST_CELLS}.")
    table = coded.assign(y=rows[column]).groupby(list(coded), as_index=False).mean()
    if len(table) < len(rows):
        notes.append(f"The {len(rows):,} rows were averaged within each participant and cell.")
    whole = np.bincount(table["person"]) == size
    if whole.sum() < max(FEWEST_PEOPLE, len(ids) / 2):
        raise RlmemError(
            f"Only {whole.sum()} of {count(len(ids), 'participant')} have every cell of {quoted(within, ' and ')}, and "
            f"this needs half of them and at least {FEWEST_PEOPLE}. mixed_model can use incomplete data."
        )
    if not whole.all():
        lacking = name_values(participant, (ids[index] for index in np.flatnonzero(~whole)))
        notes.append(f"Dropped {count(int((~whole).sum()), 'participant')} with an empty cell: {lacking}.")
    table = table[whole[table["person"]]].reset_index(drop=True)
    if is_constant(table["y"].to_numpy()):
        raise RlmemError(f'"{column}" does not vary.')
    return Cells(table, levels, notes)


@contextmanager
def unrounded_pingouin() -> Iterator[ModuleType]:
    """pingouin rounds intervals to two decimals, and whatever else the user's script has told it to."""
    import pingouin

    with patch.dict(pingouin.options, {"round": None}, clear=True), np.errstate(divide="ignore", invalid="ignore"):
        yield pingouin
