"""Reading a table from one file, or from many that a pattern matches."""

import glob
import hashlib
import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.wording import count, label, name_values
from rlmem.data import formats
from rlmem.data.delimited import read_cells
from rlmem.data.missing import Missing, blanked, require_named_columns
from rlmem.data.screening import missing_code, psychopy_trials
from rlmem.data.values import parse_cells, tidied

MOST_BYTES = 2**30
MOST_FILES = 100_000
LOCK_FILE = "~$"  # what Excel leaves beside a workbook that is open

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Source:
    """A table as read, with what was skipped, the SHA-256 of each file, and doubts about values by column."""

    data: pd.DataFrame
    notes: list[str]
    checksums: dict[Path, str]
    doubts: dict[str, str] = field(default_factory=dict)


def read_table(
    path: PathLike | Sequence[PathLike],
    *,
    missing: Missing = (),
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
    header: Sequence[str] = (),
    file_column: str | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, Parquet or SPSS file; or stack the files of a list, or of a pattern such as `raw/*.csv`.

    The encoding, separator, header row and decimal mark are found from the file. Files are stacked by column name.
    Skipped rows are counted in `attrs["notes"]`, and an undeclared code such as a time of -1 gets a warning.

    Args:
        missing: Further cell values that mean "no value": by column, `{"rt": [-1]}`, or a list for all columns.
        decimal: The decimal mark, for a file that leaves it open.
        sheet: The worksheet, if several hold data.
        header: The names of the columns, for a file that has no header.
        file_column: A column to add with each row's file name, less its extension.
    """
    source = read_source(path, missing=missing, decimal=decimal, sheet=sheet, header=header, file_column=file_column)
    doubts = list(filter(None, (missing_code(str(name), values) for name, values in source.data.items())))
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    if source.notes or doubts:
        source.data.attrs["notes"] = (*source.notes, *doubts)
    return source.data


def read_source(
    path: PathLike | Sequence[PathLike],
    *,
    missing: Missing = (),
    decimal: str | None = None,
    sheet: str | None = None,
    header: Sequence[str] = (),
    file_column: str | None = None,
    folder: Path = Path(),
) -> Source:
    """`read_table` with its record. `path` is taken from `folder`, whose own name is never read as a pattern."""
    require_choice("decimal", decimal, [None, ".", ","])
    patterns: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise RlmemError(f"Expected the path of a file, or a list of paths, not {path!r}.")
    files = list(dict.fromkeys(file for pattern in patterns for file in matching_files(Path(pattern), folder)))
    if len(files) > MOST_FILES or sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise RlmemError(f"{patterns[0]} is past the limit for one table: 1 GiB, in at most {MOST_FILES:,} files.")
    tables, notes, checksums = {}, [], {}
    for file in files:
        try:
            content = file.read_bytes()
            tables[file], skipped = _read_file(file, content, missing, decimal, sheet, header)
            if file_column in tables[file]:
                raise RlmemError(f'it already has a column "{file_column}". Choose another file_column.')
        except OSError as error:
            raise RlmemError(f"{file} cannot be read: {error.strerror}.") from None
        except RlmemError as error:
            raise RlmemError(f"{file}: {error}") from None
        if file_column:
            tables[file] = tables[file].assign(**{file_column: file.stem})
        notes += skipped
        checksums[file] = hashlib.sha256(content).hexdigest()
    if len(tables) > 1:
        notes = [f"{note[:-1]} ({count(times, 'file')})." for note, times in Counter(notes).items()]
    data = _stack(tables, notes)
    require_named_columns(missing, data.columns)
    return Source(data, notes, checksums)


def _read_file(
    file: Path,
    content: bytes,
    missing: Missing,
    decimal: str | None,
    sheet: str | None,
    header: Sequence[str],
) -> tuple[pd.DataFrame, list[str]]:
    suffix = file.suffix.lower()
    if sheet is not None and suffix not in formats.WORKBOOKS:
        raise RlmemError("it is not a workbook, so sheet does not apply.")
    if suffix in (".parquet", ".sav", ".zsav"):
        if header or decimal:
            raise RlmemError("it has names and types of its own, so header and decimal do not apply.")
        data, notes = formats.read_parquet(content) if suffix == ".parquet" else formats.read_spss(file)
        data, coded = blanked(tidied(data), missing, None)
        return data, notes + coded
    if suffix in formats.WORKBOOKS:
        cells, separator, notes = read_cells(formats.sheet_as_text(content, sheet, decimal), ",", header)
        decimal = "."
    else:
        cells, separator, notes = read_cells(content, None, header)
    cells, apart = psychopy_trials(cells)
    cells, coded = blanked(cells, missing, "")
    return parse_cells(cells, decimal, separator), notes + apart + coded


def matching_files(path: Path, folder: Path) -> list[Path]:
    path = path.expanduser()
    whole = folder / path
    if whole.is_dir():
        raise RlmemError(f"{whole} is a folder. Name a file in it, or a pattern such as {whole / '*.csv'}.")
    if whole.exists():
        files = [whole]
    else:
        # Path.glob takes no absolute pattern.
        files = [folder / name for name in glob.glob(str(path), root_dir=folder, recursive=True)]  # noqa: PTH207
        files = sorted(
            (file for file in files if file.is_file() and not file.name.startswith(LOCK_FILE)), key=_natural_order
        )
    if not files:
        raise RlmemError(f"No file {'matches' if glob.has_magic(str(path)) else 'is at'} {whole}.")
    return files


def _natural_order(file: Path) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(file)))]


def _stack(tables: dict[Path, pd.DataFrame], notes: list[str]) -> pd.DataFrame:
    """Stack by name, whatever its letter case. A column that some files lack is blank there, and is noted."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    spelling: dict[str, str] = {}
    for file, table in tables.items():
        if not table.columns.str.casefold().has_duplicates:
            tables[file] = table.rename(columns=lambda name: spelling.setdefault(name.casefold(), name))
    stacked = pd.concat(tables.values(), ignore_index=True)
    for column in stacked:
        lacking = [file.name for file, table in tables.items() if column not in table]
        if lacking:
            notes.append(f'The column "{column}" is blank where a file lacks it: {name_values("file", lacking)}.')
        if stacked[column].dtype == object:
            stacked[column] = _one_kind(stacked[column])
    return stacked


def _one_kind(values: pd.Series) -> pd.Series:
    """Files can differ in what a column holds: numbers in one, text or nothing in another."""
    if pd.api.types.infer_dtype(values) == "boolean":
        return values.astype("boolean")
    return values.map(label, na_action="ignore")
