"""One table from those of several files, matched by column name."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.wording import label, name_values
from rlmem.data.formats.cell_types import Cells, rival_spellings, typed
from rlmem.data.keys import is_id_name


class Sheet(NamedTuple):
    """One file's columns: cells of text, or values where the file has types of its own."""

    rows: int
    columns: Mapping[str, Cells | pd.Series]


def stack(sheets: Mapping[Path, Sheet], ids: Collection[str]) -> tuple[pd.DataFrame, list[str], dict[str, str]]:
    """The table, notes on the columns that some files lack, and doubts by column. `ids` are known to be IDs."""
    by_name: dict[str, dict[Path, Cells | pd.Series]] = {}
    spelling: dict[str, str] = {}
    for file, sheet in sheets.items():
        tells_case_apart = len({name.casefold() for name in sheet.columns}) < len(sheet.columns)
        for name, column in sheet.columns.items():
            first = spelling.setdefault(name.casefold(), name)
            by_name.setdefault(name if tells_case_apart else first, {})[file] = column
    columns, notes, doubts = {}, [], {}
    for name, found in by_name.items():
        is_id = is_id_name(name) or name.casefold() in map(str.casefold, ids)
        if lacking := [file.name for file in sheets if file not in found]:
            notes.append(f'The column "{name}" is blank where a file lacks it: {name_values("file", lacking)}.')
        parts = {file: found[file] if file in found else Cells.blank(sheet.rows) for file, sheet in sheets.items()}
        cells = {file: part for file, part in parts.items() if isinstance(part, Cells)}
        if len(cells) < len(parts):
            columns[name] = _concatenated(found, sheets, is_id)
            continue
        columns[name] = typed(list(cells.values()), is_id)
        if len(cells) > 1 and columns[name].dtype.kind in "if" and (doubt := _spelt_two_ways(name, cells, is_id)):
            doubts[name] = doubt
    return pd.DataFrame(columns), notes, doubts


def _spelt_two_ways(name: str, cells: Mapping[Path, Cells], is_id: bool) -> str | None:
    """Trial 07 is trial 7. But participant 07 could be 7 in another session, or somebody else in another lab."""
    files = {text: file for file, part in cells.items() for text in part.numerals or ()}
    if (rivals := rival_spellings(list(files), is_id)) is None:
        return None
    if is_id:
        one, other = (f'"{text}" in {files[text]}' for text in rivals)
        raise RlmemError(
            f'The column "{name}" has {one} and {other}. '
            "Spell them alike if they are the same, or clearly apart if they are not."
        )
    return (
        f'The column "{name}" has a number with leading zeros in one file and without them in another, as in 07 and 7. '
        "They were read as the same."
    )


def _concatenated(found: Mapping[Path, Cells | pd.Series], sheets: Mapping[Path, Sheet], is_id: bool) -> pd.Series:
    """Files with types of their own can differ in what a column holds: numbers in one, text or nothing in another."""
    tables = {
        file: (typed([part], is_id) if isinstance(part, Cells) else part).to_frame("values")
        for file, part in found.items()
    }
    parts = [tables.get(file, pd.DataFrame(index=range(sheet.rows))) for file, sheet in sheets.items()]
    values = pd.concat(parts, ignore_index=True)["values"]
    if len(parts) == 1 or values.dtype != object:
        return values
    if pd.api.types.infer_dtype(values) == "boolean":
        return values.astype("boolean")
    return values.map(label, na_action="ignore")
