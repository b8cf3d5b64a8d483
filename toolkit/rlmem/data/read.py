"""Reading a table from one file, or from many that a pattern matches."""

import glob
import hashlib
import os
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.wording import count, name_values
from rlmem.data.formats import binary
from rlmem.data.formats.cell_types import Cells, parse_cells, tidied
from rlmem.data.formats.delimited import read_cells
from rlmem.data.missing import Missing, coded_cells, require_named_columns
from rlmem.data.screening import missing_code, psychopy_trials, without_units
from rlmem.data.stacking import Sheet, stack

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
    doubts: dict[str, str]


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
    codes = (missing_code(str(name), values) for name, values in source.data.items())
    doubts = [*source.doubts.values(), *filter(None, codes)]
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
    ids: Collection[str] = (),
) -> Source:
    """`read_table` with its record. `path` is taken from `folder`, whose own name is never read as a pattern.

    `ids` are columns that hold IDs, besides those whose names say so.
    """
    require_choice("decimal", decimal, [None, ".", ","])
    patterns: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise RlmemError(f"Expected the path of a file, or a list of paths, not {path!r}.")
    files = list(dict.fromkeys(file for pattern in patterns for file in matching_files(Path(pattern), folder)))
    _require_within_limits(files, patterns[0])
    sheets, notes, checksums = {}, [], {}
    for file in files:
        with _naming(file):
            content = file.read_bytes()
            (rows, columns), skipped = _read_file(file, content, missing, decimal, sheet, header)
            if file_column in columns:
                raise RlmemError(f'it already has a column "{file_column}". Choose another file_column.')
        stem = {file_column: Cells(np.zeros(rows, dtype=np.intp), [file.stem], None)} if file_column else {}
        sheets[file] = Sheet(rows, {**columns, **stem})
        notes += skipped
        checksums[file] = hashlib.sha256(content).hexdigest()
    if len(sheets) > 1:
        notes = [f"{note[:-1]} ({count(times, 'file')})." for note, times in Counter(notes).items()]
    data, lacking, doubts = stack(sheets, ids)
    require_named_columns(missing, data.columns)
    originals: dict[str, Path] = {}
    for file, checksum in checksums.items():
        if (original := originals.setdefault(checksum, file)) == file:
            continue
        if not file_column:
            raise RlmemError(f"{original} and {file} are copies, so their rows would count twice. Leave one out.")
        # Where only the name tells people apart, two can have given the same answers.
        doubts[file_column] = f"Two files have the same content: {name_values('file', [original.name, file.name])}."
    return Source(data, notes + lacking, checksums, doubts)


def joint_checksum(checksums: Sequence[str]) -> str:
    """A file's own SHA-256, or for several the SHA-256 of theirs."""
    return checksums[0] if len(checksums) == 1 else hashlib.sha256("".join(checksums).encode()).hexdigest()


def column_names(file: Path) -> list[str]:
    with _naming(file):
        _require_within_limits([file], "it")
        return list(_read_file(file, file.read_bytes(), (), None, None, ())[0].columns)


def _require_within_limits(files: list[Path], named: object) -> None:
    if len(files) > MOST_FILES or sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise RlmemError(f"{named} is past the limit for one table: 1 GiB, in at most {MOST_FILES:,} files.")


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RlmemError(f"{file} cannot be read: {error.strerror}.") from None
    except RlmemError as error:
        raise RlmemError(f"{file}: {error}") from None


def _read_file(
    file: Path,
    content: bytes,
    missing: Missing,
    decimal: str | None,
    sheet: str | None,
    header: Sequence[str],
) -> tuple[Sheet, list[str]]:
    suffix = file.suffix.lower()
    if sheet is not None and suffix not in binary.WORKBOOKS:
        raise RlmemError("it is not a workbook, so sheet does not apply.")
    if suffix in (".parquet", ".sav", ".zsav"):
        if header or decimal:
            raise RlmemError("it has names and types of its own, so header and decimal do not apply.")
        data, notes = binary.read_parquet(content) if suffix == ".parquet" else binary.read_spss(file)
        columns = tidied(data)
        hits, coded = coded_cells(columns, missing)
        return Sheet(len(data), columns | {name: columns[name].mask(hits[name]) for name in hits}), notes + coded
    if suffix in binary.WORKBOOKS:
        cells, separator, notes = read_cells(binary.sheet_as_text(content, sheet, decimal), ",", header)
        decimal = "."
    else:
        cells, separator, notes = read_cells(content, None, header)
    cells, apart = psychopy_trials(cells)
    hits, coded = coded_cells(cells.columns, missing)
    for name, rows in hits.items():
        cells.columns[name][rows] = ""
    cells, units = without_units(cells)
    return Sheet(len(cells.lines), parse_cells(cells, decimal, separator)), notes + apart + coded + units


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
