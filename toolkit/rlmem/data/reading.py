"""Reading a table from one file, or from many that a pattern matches."""

import glob
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.wording import count, label, name_values
from rlmem.data.delimited import read_cells
from rlmem.data.values import parse_cells

MOST_BYTES = 2**30
MOST_FILES = 100_000


@dataclass(frozen=True)
class Source:
    """A table as read, with what was skipped and the SHA-256 of each file."""

    data: pd.DataFrame
    notes: list[str]
    checksums: dict[Path, str]


def read_table(
    path: str | os.PathLike[str],
    *,
    missing: Sequence[str | float] = (),
    decimal: Literal[".", ","] | None = None,
    file_column: str | None = None,
) -> pd.DataFrame:
    """Read a delimited text file, or stack all files that match a pattern such as `raw/sub-*.csv`.

    The encoding, separator, header row and decimal mark are found from the file. Files are stacked by column name.

    Args:
        missing: Further cell values that mean "no value", such as -1.
        decimal: The decimal mark, for a file that leaves it open.
        file_column: A column to add with each row's file name, less its extension.
    """
    return read_source(Path(path), missing=missing, decimal=decimal, file_column=file_column).data


def read_source(
    path: Path,
    *,
    missing: Sequence[str | float] = (),
    decimal: str | None = None,
    file_column: str | None = None,
    folder: Path = Path(),
) -> Source:
    """`read_table` with its record. `path` is taken from `folder`, whose own name is never read as a pattern."""
    require_choice("decimal", decimal, [None, ".", ","])
    tables, notes, checksums = {}, [], {}
    for file in _matching_files(path.expanduser(), folder):
        try:
            content = file.read_bytes()
            cells, skipped = read_cells(content)
            tables[file] = parse_cells(cells, missing, decimal)
        except OSError as error:
            raise RlmemError(f"{file} cannot be read: {error.strerror}.") from None
        except RlmemError as error:
            raise RlmemError(f"{file}: {error}") from None
        if file_column in cells:
            raise RlmemError(f'file_column: {file} already has a column "{file_column}". Choose another name.')
        if file_column:
            tables[file][file_column] = file.stem
        notes += skipped
        checksums[file] = hashlib.sha256(content).hexdigest()
    if len(tables) > 1:
        notes = [f"{note[:-1]} ({count(notes.count(note), 'file')})." for note in dict.fromkeys(notes)]
    return Source(_stack(tables, notes), notes, checksums)


def _matching_files(path: Path, folder: Path) -> list[Path]:
    whole = folder / path
    if whole.is_dir():
        raise RlmemError(f"{whole} is a folder. Name a file in it, or a pattern such as {whole / '*.csv'}.")
    if whole.exists():
        files = [whole]
    else:
        # Path.glob takes no absolute pattern.
        files = [folder / name for name in glob.glob(str(path), root_dir=folder, recursive=True)]  # noqa: PTH207
        files = sorted((file for file in files if file.is_file()), key=_natural_order)
    if not files:
        raise RlmemError(f"No file {'matches' if glob.has_magic(str(path)) else 'is at'} {whole}.")
    if len(files) > MOST_FILES or sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise RlmemError(f"{whole} is past the limit for one table: 1 GiB, in at most {MOST_FILES:,} files.")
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
