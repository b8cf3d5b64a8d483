"""Whether the rows of a table are independent, or repeat within participants."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Integers
from rlmem.core.columns import is_blank
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.id_names import people_columns, words_of
from rlmem.core.wording import count, quoted

# A column; None to look for one; or False if the rows are independent, whatever their IDs.
Participant = str | Literal[False] | None

_DECLARED = "rlmem_participants"


@dataclass(frozen=True)
class Repeats:
    """Rows that share participants. `person` numbers each row's, and `guessed` says that only a name points to them."""

    column: str
    person: Integers
    guessed: bool

    @property
    def people(self) -> int:
        return int(self.person.max()) + 1

    @property
    def description(self) -> str:
        return f'{count(len(self.person), "row")} come from {self.people:,} values of "{self.column}"'

    @property
    def notes(self) -> list[str]:
        if not self.guessed:
            return []
        return [
            f"The {self.description}, which were taken to be participants. If they are not, name the right column as "
            "participant, or set participant to false."
        ]


def with_participants(data: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """The table, marked with its participant columns. The mark also reaches a call in a user's own function."""
    marked = data.assign()
    marked.attrs[_DECLARED] = tuple(columns)
    return marked


def people_among(data: pd.DataFrame, used: int) -> int | None:
    """How many declared participants are behind `used` of the rows, if that can be told without knowing which."""
    columns = [column for column in data.attrs.get(_DECLARED, ()) if column in data]
    if not columns:
        return None
    sizes = data[columns[0]].value_counts()
    sizes = sizes[sizes > 0]
    if sizes.sum() < len(data):
        return None
    if len(sizes) == len(data):
        return used
    return len(sizes) if len(data) - used < sizes.min() else None


def require_participant(participant: Participant) -> None:
    if participant is True or pd.api.types.is_list_like(participant):
        raise RlmemError("participant: name one column, or set it to false if the rows are independent.")


def find_repeats(data: pd.DataFrame, participant: Participant, rows: Integers | Flags) -> Repeats | None:
    """How the `rows` of `data` repeat within participants. None if each has one row, or all rows are one person's."""
    if participant is False:
        return None
    columns, guessed = _candidates(data, participant)
    found: dict[bytes, Repeats] = {}
    for column in columns:
        ids = data[column].iloc[rows]
        blank = is_blank(ids)
        person = pd.factorize(ids[~blank])[0]
        sizes = np.bincount(person)
        # A name alone is weak evidence, so the values must bear it out: two people can share their initials.
        needed = len(ids) / 2 if guessed else 1
        if len(sizes) < 2 or sizes[sizes > 1].sum() < needed:
            continue
        if blank.any():
            row = np.arange(len(data))[rows][blank.argmax()] + 1
            raise RlmemError(f'Rows repeat within "{column}", but row {row} has none. Fill it in, or drop that row.')
        found.setdefault(person.tobytes(), Repeats(column, person, guessed))
    if guessed and len(found) > 1:
        names = quoted((repeats.column for repeats in found.values()), " and ")
        raise RlmemError(f"Rows repeat within {names}. Name the participants' column, or drop the other.")
    return next(iter(found.values()), None)


def _candidates(data: pd.DataFrame, participant: str | None) -> tuple[list[str], bool]:
    if participant is not None:
        require_columns(data, [participant])
        return [participant], False
    if declared := [column for column in data.attrs.get(_DECLARED, ()) if column in data]:
        return declared[:1], False
    named = people_columns(data)
    # Beside a column of codes, a bare "name" is more likely a stimulus's.
    return [column for column in named if words_of(column) != "name"] or named, True
