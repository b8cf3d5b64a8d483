"""Sorting a lab's files into tables, and passing over those that hold no data."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_high

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.id_names import people_columns
from rlmem.data.files import matching_files, unpacked_name
from rlmem.data.formats.sheet import SeveralTablesError
from rlmem.data.formats.workbook import WORKBOOKS
from rlmem.data.read import JSON, TYPED, Settings, read_source
from rlmem.data.reshape import stack_tables
from rlmem.study.init.lines import Line, left_open

FILE_COLUMN = "source_file"
_TEXT = (".csv", ".tsv", ".txt", ".dat", ".iqdat")
DATA_SUFFIXES = (*_TEXT, ".mat", *JSON, *TYPED, *WORKBOOKS)
_PROSE_NAME = re.compile(r"(?i)(.*[\W_])?(read[\W_]?me|notes?|licen[cs]e|codebook|changelog)([\W_].*)?")
_PROSE = "by its name, it holds no data."
_NOTHING = re.compile("holds no (data|table)|it is empty|no rows of data|raw E-Prime log")
_REMEDIES = ("decimal", "encoding", "header", "skip", "missing", "sheet")
ABORTED = 0.25  # of the usual number of rows


@dataclass(eq=False)
class Part:
    file: Path
    sheet: str | None
    data: pd.DataFrame


@dataclass(eq=False)
class Table:
    """Files with much the same columns. `data` has FILE_COLUMN.

    `from_name` is its `file_column` in the study file, and `lines` are its further lines there.
    """

    files: list[Path]
    sheet: str | None
    data: pd.DataFrame
    name: str = ""
    participant: str | None = None
    from_name: dict[str, str] = field(default_factory=dict)
    lines: list[Line] = field(default_factory=list)


def survey(named: Sequence[Path]) -> tuple[list[Table], dict[str, str]]:
    """The tables, and why each other file was passed over."""
    files = list(dict.fromkeys(file for name in named for file in _data_files(name)))
    passed = {file.as_posix(): _PROSE for file in files if file not in named and _PROSE_NAME.fullmatch(file.stem)}
    groups = _grouped([part for file in files if file.as_posix() not in passed for part in _parts(file, None, passed)])
    faulty = [file for file in files if not _NOTHING.search(passed.get(file.as_posix(), _PROSE))]
    if not groups and not faulty:
        raise RlmemError(
            " ".join(["Found no table of data.", *(f"{name}: {passed[name]}" for name in list(passed)[:3])])
        )
    if not groups:
        alike = [file for file in faulty if passed[file.as_posix()][:20] == passed[faulty[0].as_posix()][:20]]
        reason, *_ = [passed.pop(file.as_posix()) for file in alike]
        if (key := next((key for key in _REMEDIES if key in reason), None)) is None:
            raise RlmemError(f"{alike[0]}: {reason}")
        unread = pd.DataFrame({FILE_COLUMN: list(map(str, alike))})
        return [Table(alike, None, unread, lines=[left_open(key, f"{alike[0].name}: {reason}")])], passed
    tables = []
    for group in groups:
        usual = median_high(len(part.data) for part in group)
        aborted = [part for part in group if len(part.data) < ABORTED * usual or _is_start_of_another(part, groups)]
        passed |= {part.file.as_posix(): "it has few rows, as if the session was aborted." for part in aborted}
        if whole := {part.file: part.data for part in group if part not in aborted}:
            # One participant's damaged file must not go missing unseen: `check` will say what is wrong with it.
            shapes = set(map(_shape, whole))
            siblings = [
                file for file in faulty if _is_sibling(file, shapes, group[0]) and passed.pop(file.as_posix(), "")
            ]
            frames = {str(file): data.drop(columns=FILE_COLUMN, errors="ignore") for file, data in whole.items()}
            tables.append(Table([*whole, *siblings], group[0].sheet, _stacked(frames)))
    return tables, passed


def _data_files(name: Path) -> list[Path]:
    """A folder also holds logs, programs and our own reports."""
    if not name.is_dir():
        return matching_files(name, Path())
    files = matching_files(Path("**/*"), name)
    reports = tuple(file.parent for file in files if file.name == "report.html")
    data = (file for file in files if unpacked_name(file).suffix.lower() in DATA_SUFFIXES)
    return [file for file in data if not any(file.is_relative_to(report) for report in reports if report != name)]


def _parts(file: Path, sheet: str | None, passed: dict[str, str]) -> list[Part]:
    title = file.as_posix() + (f", sheet {sheet}" if sheet else "")
    if sheet and _PROSE_NAME.fullmatch(sheet):
        passed[title] = _PROSE
        return []
    try:
        return [Part(file, sheet, read_source(file, Settings(sheet=sheet), with_checksums=False).data)]
    except RlmemError as error:
        if isinstance(error, SeveralTablesError) and sheet is None:
            return [part for name in error.names for part in _parts(file, name, passed)]
        passed[title] = str(error).removeprefix(f"{file}: ")
        return []


def _names(part: Part) -> set[str]:
    return {name.casefold() for name in part.data}


def _grouped(parts: list[Part]) -> list[list[Part]]:
    """A participant's file may lack columns, say because they never missed a trial or ran an earlier version."""
    identical: dict[tuple[str | None, frozenset[str]], list[Part]] = {}
    for part in parts:
        identical.setdefault((part.sheet, frozenset(_names(part))), []).append(part)
    groups: list[list[Part]] = []
    for group in sorted(identical.values(), key=len, reverse=True):
        if (larger := next((other for other in groups if _alike(other, group)), None)) is None:
            groups.append(group)
        else:
            larger += group
    order = {part: place for place, part in enumerate(parts)}
    return [sorted(group, key=order.__getitem__) for group in groups]


def _alike(larger: list[Part], group: list[Part]) -> bool:
    ours, theirs = _names(larger[0]), _names(group[0])
    shared = len(ours & theirs) / len(ours | theirs)
    if larger[0].sheet != group[0].sheet or shared < (0.5 if _shape(larger[0].file) == _shape(group[0].file) else 0.8):
        return False
    # Many files of the same people, with other columns, are from another part of the study.
    return _people(larger).isdisjoint(_people(group)) or (shared >= 0.8 and 3 * len(group) <= len(larger))


def _people(parts: list[Part]) -> set[object]:
    ids = (part.data[name] for part in parts for name in people_columns(part.data))
    return {value for values in ids for value in values.dropna().unique()}


def _is_sibling(file: Path, shapes: set[str], first: Part) -> bool:
    """By its name, or by starting as the table's files do."""
    with suppress(OSError), file.open("rb") as own, first.file.open("rb") as theirs:
        start = own.readline(1000)
        return _shape(file) in shapes or (file.suffix.lower() in _TEXT and start == theirs.readline(1000))
    return _shape(file) in shapes


def _shape(file: Path) -> str:
    return re.sub(r"\d+", "0", file.name.casefold())


def _is_start_of_another(part: Part, groups: list[list[Part]]) -> bool:
    """PsychoPy writes only the columns that a session has reached."""
    firsts = (group[0] for group in groups if "psychopyVersion" in group[0].data)
    return any(_names(part) < _names(other) and len(part.data) < ABORTED * len(other.data) for other in firsts)


def _stacked(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    spelling = {name.casefold(): name for data in reversed(frames.values()) for name in data}
    for file, data in frames.items():
        if data.columns.str.casefold().is_unique:
            frames[file] = data.rename(columns=lambda name: spelling[name.casefold()])
    return stack_tables(frames, FILE_COLUMN, [])


def file_setting(files: list[Path], folder: Path) -> str | list[str]:
    """A pattern if one matches just these files, so that later participants are found too; else their names."""
    near = [file.resolve() for file in files]
    names = [Path(os.path.relpath(file, folder) if file.drive == folder.drive else file).as_posix() for file in near]
    if len(names) > 1 and len({name.count("/") for name in names}) == 1:
        pattern = "/".join(_wildcards(zip(*(name.split("/") for name in names), strict=True)))
        if {file.resolve() for file in matching_files(Path(pattern), folder)} == set(near):
            return pattern
    return names if len(names) > 1 else names[0]


def _wildcards(levels: Iterator[tuple[str, ...]]) -> Iterator[str]:
    for names in levels:
        start = re.sub(r"\d+$", "", shared_start(names))
        end = re.sub(r"^[^\W_]+", "", shared_start([name[len(start) :][::-1] for name in names])[::-1])
        yield glob.escape(names[0]) if len(set(names)) == 1 else f"{glob.escape(start)}*{glob.escape(end)}"


def shared_start(texts: Sequence[str]) -> str:
    return os.path.commonprefix(list(texts))  # noqa: RUF071 (letter by letter is meant)
