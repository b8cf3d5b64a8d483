"""Exchanging one run's files for the next's, so that whenever it stops, a report is there and no work is lost.

The new files wait in .rlmem/new, and the old ones gather in .rlmem/old. Once .rlmem/next.json is written, what is left
to do can be read from the disk, so the next run finishes an exchange that was killed.
"""

import errno
import filecmp
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlmem.report.ledger import LEDGER_FILE, PAGE_FILE, Ledger, checksum
from rlmem.report.storage import RESULTS_FILE

WORK, NEW, OLD, NEXT = ".rlmem", ".rlmem/new", ".rlmem/old", ".rlmem/next.json"
EARLIER = "earlier"
ALWAYS_THERE = (RESULTS_FILE, PAGE_FILE)
PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.5, 2)  # seconds


def patiently(action: Callable[..., Any], *arguments: object) -> Any:
    """OneDrive, a virus scanner or a search index can hold any file for a moment."""
    for pause in PAUSES:
        try:
            return action(*arguments)
        except OSError as error:
            if not isinstance(error, PermissionError) and error.errno != errno.EBUSY:
                raise
            time.sleep(pause)
    return action(*arguments)


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        patiently((folder / name).write_bytes, content)


def swap(files: Mapping[str, bytes], out: Path, new: Ledger) -> None:
    """Put `files` in place of the last run's. After an error or Ctrl-C, those are back in theirs."""
    try:
        write_files(files, out / NEW)
        write_files({NEXT: new.model_dump_json().encode()}, out)
        _exchange(out, new)
    except BaseException:
        if not _files_in(out / OLD):  # otherwise they could not all be put back, and the next run goes on from here
            (out / NEXT).unlink(missing_ok=True)
            _remove(out / NEW, out / OLD)
        raise
    with suppress(OSError):  # the outputs are in place, and the next run can tidy up
        _conclude(out, new)


def recover(out: Path) -> None:
    """Finish the swap of a run that was killed, or drop its files if it had not written them all."""
    try:
        new = Ledger.model_validate_json(patiently((out / NEXT).read_bytes))
    except (FileNotFoundError, ValueError):
        _remove(out / NEW)
        _keep(out / OLD, out, "files that a stopped run had put aside")
    else:
        _exchange(out, new)
        _conclude(out, new)


def retire(folder: Path, old: Ledger, new: Ledger, out: Path) -> None:
    """Empty a folder of the `old` run's files. What the `new` run does not make up for goes to earlier/N."""
    if reason := old.reason_to_keep(new):
        _keep(folder, out, f"the last outputs, which {reason}")
        return
    for name in _files_in(folder):
        file, as_written = folder / name, (old.files.get(name), new.files.get(name))
        # Windows would never let us delete a file that the user has protected.
        if os.access(file, os.R_OK | os.W_OK) and checksum(patiently(file.read_bytes)) in as_written:
            patiently(file.unlink)
    edited = textwrap.shorten(", ".join(_files_in(folder)), 200, placeholder=" ...")
    _keep(folder, out, f"what may have been edited since the last run ({edited})")


def _exchange(out: Path, new: Ledger) -> None:
    """All old files leave before a new one comes, so that the tables are never a mixture of two runs."""
    old = patiently(Ledger.of, out)
    waiting = [name for name in new.files if (out / NEW / name).exists()]
    staying = {*new.spared, *new.files}.difference(waiting)
    leaving = [name for name in old.files | new.files if name not in staying]
    moves: list[tuple[Path, Path]] = []
    try:
        for name in leaving:
            if (out / name).exists():
                moves.append((out / name, out / OLD / name))
                _transfer(shutil.copyfile if name in ALWAYS_THERE else Path.replace, *moves[-1])
        for name in sorted(waiting, key=lambda name: (name == PAGE_FILE, name == RESULTS_FILE)):
            moves.append((out / NEW / name, out / name))
            _transfer(Path.replace, *moves[-1])
    except BaseException:
        for source, target in reversed(moves):
            if not source.exists():
                _transfer(Path.replace, target, source)
            elif target.is_relative_to(out / OLD):
                target.unlink(missing_ok=True)  # a copy
        raise


def _conclude(out: Path, new: Ledger) -> None:
    # A folder without a ledger has its list in the results.json that has just left.
    old = patiently(Ledger.of, out if (out / LEDGER_FILE).exists() else out / OLD)
    retire(out / OLD, old, new, out)
    _transfer(Path.replace, out / NEXT, out / LEDGER_FILE)
    _remove(out / NEW)
    for folder in {(out / name).parent for name in old.files} - {out}:
        with suppress(OSError):  # it is not empty
            folder.rmdir()


def _keep(folder: Path, out: Path, what: str) -> None:
    """Make the folder the next earlier/N, unless one of those has all its files already."""
    if names := _files_in(folder):
        kept = {int(each.name): each for each in (out / EARLIER).glob("*") if each.name.isdecimal()}
        same = (each for each in kept.values() if filecmp.cmpfiles(folder, each, names, shallow=False)[0] == names)
        target = next(same, out / EARLIER / str(max(kept, default=0) + 1))
        if not target.exists():
            _transfer(Path.replace, folder, target)
        print(f"Kept in {target}: {what}.", file=sys.stderr)
    _remove(folder)


def _transfer(how: Callable[[Path, Path], object], source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    patiently(how, source, target)


def _files_in(folder: Path) -> list[str]:
    names = (file.relative_to(folder) for file in sorted(folder.rglob("*")) if file.is_file())
    return [name.as_posix() for name in names if WORK not in name.parts]


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
