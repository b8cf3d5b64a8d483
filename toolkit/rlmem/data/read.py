"""Reading a table from one file, or from many that a pattern matches."""

import gzip
import hashlib
import os
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from rlmem.core.errors import RlmemError, require_choice, require_count
from rlmem.core.suspects import code_doubts
from rlmem.core.wording import count, name_values
from rlmem.data.copies import refuse_copies
from rlmem.data.files import matching_files, name_columns, unpacked_name
from rlmem.data.formats import binary, nested
from rlmem.data.formats.decimals import apply_decimal_mark
from rlmem.data.formats.delimited import as_utf8, read_grid
from rlmem.data.formats.layout import find_table
from rlmem.data.formats.psychopy import without_idle_rows
from rlmem.data.formats.sheet import NoRowsError, Record, Sheet, readable, repeated
from rlmem.data.formats.workbook import WORKBOOKS, read_worksheet
from rlmem.data.missing import Missing, as_written, blank_codes, require_named_columns
from rlmem.data.screening import screened
from rlmem.data.stacking import stack

MOST_BYTES = 2**30
MOST_FILES = 100_000
JSON = (".json", ".jsonl", ".ndjson")
TYPED = {".parquet": binary.read_parquet, ".rds": binary.read_rds} | dict.fromkeys(
    (".sav", ".zsav", ".dta"), binary.read_labelled
)

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `read_table` after the path."""

    missing: Missing = ()
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    header: Sequence[str] = ()
    file_column: str | Mapping[str, str] | None = None
    encoding: str | None = None
    skip: int | None = None

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, [None, ".", ","])
        require_count("skip", self.skip or 0, most=1_000_000, least=0)

    def allow(self, kind: str, *allowed: str) -> None:
        """Refuse a setting that this kind of file would ignore."""
        for setting in fields(self):
            if getattr(self, setting.name) and setting.name not in ("missing", "file_column", *allowed):
                raise RlmemError(f"{setting.name} does not apply to {kind}.")


@dataclass(frozen=True)
class Source:
    """A table as read, with what was skipped, the SHA-256 of each file, and doubts about values by column.

    Where a study has replaced IDs, `real_ids` has the ID behind each replacement, under each name of their column.
    """

    data: pd.DataFrame
    notes: list[str]
    checksums: dict[Path, str]
    doubts: dict[str, str]
    real_ids: Mapping[str, Mapping[str, object]] = field(default_factory=dict)


def read_table(
    path: PathLike | Sequence[PathLike],
    *,
    missing: Missing = (),
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
    header: Sequence[str] = (),
    file_column: str | Mapping[str, str] | None = None,
    encoding: str | None = None,
    skip: int | None = None,
) -> pd.DataFrame:
    r"""Read a data file; or stack the files of a list, or of a pattern such as `raw/*.csv`, by column name.

    It reads delimited text, workbooks, JSON, and MATLAB, R, SPSS, Stata and Parquet files. The separator, header row
    and decimal mark are found from the file. Whatever is skipped, blanked or converted is counted in `attrs["notes"]`,
    and an undeclared code such as a time of -1 gets a warning; analyses refuse a column that still holds it.

    Args:
        missing: Further cell values that mean "no value": by column, `{"rt": [-1]}`, or a list for all columns.
            `{"affect": []}` says that a column has no codes, so that its "NA" or 99 is a value.
        decimal: The decimal mark, for a file that leaves it open.
        sheet: The worksheet, or the variable of a MATLAB or JSON file, if several hold data.
        header: The names of the columns, for a file or matrix that has none.
        file_column: A column to add with each row's file name, less its extension; or columns with the part of that
            name which a regular expression finds: `{"subject": r"sub-(\d+)"}`.
        encoding: That of a text file which is neither Unicode nor Windows-1252, such as "cp1251".
        skip: The number of lines above the header.
    """
    settings = Settings(
        missing=missing,
        decimal=decimal,
        sheet=sheet,
        header=header,
        file_column=file_column,
        encoding=encoding,
        skip=skip,
    )
    source = read_source(path, settings, with_checksums=False)
    data = screened(source.data, source.data.columns, as_written(missing))
    doubts = [*source.doubts.values(), *code_doubts(data, data.columns).values()]
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    if source.notes or doubts:
        data.attrs["notes"] = (*source.notes, *doubts)
    return data


def read_source(
    path: PathLike | Sequence[PathLike],
    settings: Settings,
    folder: Path = Path(),
    ids: Collection[str] = (),
    *,
    with_checksums: bool = True,
) -> Source:
    """`read_table` with its record. `path` is taken from `folder`, whose own name is never read as a pattern.

    `ids` are columns that hold IDs, besides those whose names say so.
    """
    patterns: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise RlmemError(f"Expected the path of a file, or a list of paths, not {path!r}.")
    files = list(dict.fromkeys(file for pattern in patterns for file in matching_files(Path(pattern), folder)))
    if len(files) > MOST_FILES or sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise RlmemError(f"{patterns[0]} is past the limit for one table: 1 GiB, in at most {MOST_FILES:,} files.")
    from_names = name_columns(files, settings.file_column)
    sheets, checksums, record, room = {}, {}, Record(), MOST_BYTES
    for number, file in enumerate(files):
        try:
            content = file.read_bytes()
            if with_checksums:
                checksums[file] = hashlib.sha256(content).hexdigest()
            content = _unpacked(file, room) if unpacked_name(file) != file else content
            room -= len(content)
            sheet = sheets[file] = _read_file(file, content, settings, record)
            for column, values in from_names.items():
                if column in sheet.columns:
                    raise RlmemError(f'it already has a column "{column}". Choose another file_column.')
                sheet.columns[column] = repeated(values[number], len(sheet.lines))
        except OSError as error:
            raise RlmemError(f"{file} cannot be read: {error.strerror}.") from None
        except RlmemError as error:
            error.args = (f"{file}: {error}",)
            if not isinstance(error, NoRowsError) or (file == files[-1] and not sheets):
                raise
    notes, record.notes = record.sentences(len(files) > 1), []
    if empty := [file.name for file in files if file not in sheets]:
        notes.append(f"Skipped {count(len(empty), 'file')} without any rows of data: {name_values('file', empty)}.")
    if isinstance(settings.file_column, str):  # a whole name stays text
        for sheet in sheets.values():
            sheet.respelt[settings.file_column] = None
    known_ids = {name.casefold() for name in ids}
    data = stack(sheets, known_ids, as_written(settings.missing) | {name.casefold() for name in from_names}, record)
    require_named_columns(settings.missing, data.columns)
    if len(files) > 1:
        sizes = {file: len(sheet.lines) for file, sheet in sheets.items()}
        record.doubts |= refuse_copies(data.drop(columns=list(from_names)), sizes, bool(from_names), known_ids)
    changes = [
        f"{what}: " + ", ".join(f'{count(cells, "cell")} of "{name}"' for name, cells in counts.items()) + "."
        for what, counts in record.changes.items()
    ]
    return Source(data, notes + record.notes + changes, checksums, record.doubts)


def joint_checksum(checksums: Sequence[str]) -> str:
    """A file's own SHA-256, or for several the SHA-256 of theirs."""
    return checksums[0] if len(checksums) == 1 else hashlib.sha256("".join(checksums).encode()).hexdigest()


def _unpacked(file: Path, room: int) -> bytes:
    with readable("a gzip file"), gzip.open(file) as packed:
        if packed.seek(room + 1) > room:  # which keeps nothing in memory
            raise RlmemError("it unpacks to more than the limit for one table, 1 GiB.")
        packed.seek(0)
        return packed.read()


def _read_file(file: Path, content: bytes, settings: Settings, record: Record) -> Sheet:
    suffix, skip = unpacked_name(file).suffix.lower(), settings.skip or 0
    if suffix in TYPED:
        settings.allow("a file with names and types of its own")
        sheet = TYPED[suffix](file, record)
    elif suffix == ".mat":
        settings.allow("a MATLAB file", "sheet", "header")
        sheet = nested.read_mat(content, settings.sheet, settings.header, record)
    elif suffix in WORKBOOKS:
        settings.allow("a workbook", "sheet", "header", "decimal", "skip")
        grid = read_worksheet(content, settings.sheet, settings.decimal, skip)
        sheet = without_idle_rows(find_table(grid, settings.header, settings.skip is not None, record), record)
    elif suffix in JSON or re.match(rb'\s*\[?\s*\{\s*"', content):
        settings.allow("a JSON file", "sheet", "header", "encoding")
        text = as_utf8(content, settings.encoding, record.notes).decode()
        sheet = nested.read_json(text, settings.sheet, settings.header, record)
    else:
        settings.allow("a text file", "header", "decimal", "encoding", "skip")
        grid = read_grid(as_utf8(content, settings.encoding, record.notes), skip)
        sheet = without_idle_rows(find_table(grid, settings.header, settings.skip is not None, record), record)
        blank_codes(sheet, settings.missing, record)
        if grid.separator != "," or settings.decimal or b'"' in content:  # or no cell can hold a comma
            apply_decimal_mark(sheet, settings.decimal, grid.separator)
        return sheet
    blank_codes(sheet, settings.missing, record)
    return sheet
