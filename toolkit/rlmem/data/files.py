"""The files that a path or pattern stands for, the same on every system, and what their names say."""

import fnmatch
import glob
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from rlmem.core.errors import RlmemError

HIDDEN = (".", "~$")  # the second is what Excel leaves beside a workbook that is open


def matching_files(path: Path, folder: Path) -> list[Path]:
    """Letter case and the spelling of accents do not matter, and `**` stands for any depth of folders."""
    path = path.expanduser()
    if not (folder / path).exists():
        path = Path(str(path).replace("\\", "/"))
    whole = folder / path
    if whole.is_dir():
        raise RlmemError(f"{whole} is a folder. Name a file in it, or a pattern such as {whole / '*.csv'}.")
    if whole.exists():
        return [whole]
    found = [folder]
    for part in path.parts:
        found = [entry for parent in found for entry in _matches(parent, part)]
    if not (files := [file for file in found if file.is_file()]):
        raise RlmemError(f"No file {'matches' if glob.has_magic(str(path)) else 'is at'} {whole}.")
    return sorted(files, key=_natural_order)


def _matches(parent: Path, part: str) -> list[Path]:
    if (parent / part).exists():
        return [parent / part]
    if not parent.is_dir() or not os.access(parent, os.R_OK):
        return []
    entries = [entry for entry in parent.iterdir() if not entry.name.startswith(HIDDEN)]
    if part == "**":
        folders = (entry for entry in entries if entry.is_dir() and not entry.is_symlink())
        return [parent, *(below for entry in folders for below in _matches(entry, part))]
    return [entry for entry in entries if fnmatch.fnmatchcase(_folded(entry.name), _folded(part))]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _natural_order(file: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", _folded(file.as_posix()))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], file.as_posix()


def unpacked_name(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() == ".gz" else file


def name_columns(files: Sequence[Path], file_column: str | Mapping[str, str] | None) -> dict[str, list[str]]:
    """For each column to add, each file's value: its name, or the part of it that a regular expression finds."""
    if not file_column:
        return {}
    paths = [unicodedata.normalize("NFC", unpacked_name(file.absolute()).with_suffix("").as_posix()) for file in files]
    names = [path.rpartition("/")[2] for path in paths]
    if isinstance(file_column, str):
        # Where each person has a folder, their files can all have the same name.
        shared = len(os.path.commonprefix(paths).rpartition("/")[0]) + 1  # noqa: RUF071 (letter by letter is meant)
        return {file_column: names if len(set(names)) == len(names) else [path[shared:] for path in paths]}
    return {column: [_part_of(path, column, pattern) for path in paths] for column, pattern in file_column.items()}


def _part_of(path: str, column: str, pattern: str) -> str:
    """From the file's name, or failing that from the nearest folder."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise RlmemError(f'file_column: "{pattern}" is not a regular expression ({error}).') from None
    for name in reversed(path.split("/")[-4:]):
        if (found := compiled.search(name)) and (part := found[min(compiled.groups, 1)]):
            return part
    raise RlmemError(f'file_column: "{pattern}" finds no "{column}" in the name of {path}.')
