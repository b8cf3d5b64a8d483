"""Values that the reader took for undeclared codes. They travel with their table, and no analysis takes them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.wording import count, label

ATTRIBUTE = "suspected_codes"


class Suspect(NamedTuple):
    """The `codes` in a file's `column`, and the `values` that they have become where they are now."""

    column: str
    codes: list[Any]
    values: list[Any]

    def sentence(self, name: str, held: pd.Series) -> str | None:
        """With the line to add, if the column `name` still holds them."""
        if not (rows := int(held.isin(self.values).sum())):
            return None
        key = json.dumps(self.column, ensure_ascii=False)
        listed = ", ".join(json.dumps(c, ensure_ascii=False) if isinstance(c, str) else label(c) for c in self.codes)
        subject = f'The column "{name}"' if name == self.column else f'"{name}" comes from {key}, which'
        return (
            f"{subject} has {listed}, in {count(rows, 'row')}: that looks like a code for no response. If it is, read "
            f"the file with missing = {{ {key} = [{listed}] }}; if it is a value, with missing = {{ {key} = [] }}."
        )


def suspects_of(data: pd.DataFrame) -> dict[str, Suspect]:
    return {name: Suspect(*fields) for name, fields in json.loads(data.attrs.get(ATTRIBUTE, "{}")).items()}


def with_suspects(data: pd.DataFrame, suspects: Mapping[str, Suspect]) -> pd.DataFrame:
    if not suspects and ATTRIBUTE not in data.attrs:
        return data
    data = data.copy(deep=False)
    # As text, since pandas copies a table's attributes at every step and writes them into Parquet files.
    data.attrs[ATTRIBUTE] = json.dumps(dict(suspects))
    return data


def code_doubts(data: pd.DataFrame, columns: Iterable[str]) -> dict[str, str]:
    suspects = suspects_of(data)
    named = (name for name in columns if name in suspects and name in data)
    return {name: doubt for name in named if (doubt := suspects[name].sentence(name, data[name]))}


def refuse_codes(data: pd.DataFrame, columns: Iterable[str]) -> None:
    """A time of -1 that reached an analysis would pass for a measurement."""
    if doubts := code_doubts(data, columns):
        raise RlmemError(" ".join(doubts.values()))
