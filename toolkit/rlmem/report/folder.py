"""Putting a run's files into its folder, so that a failed or interrupted run leaves the last good ones whole."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rlmem.core.errors import RlmemError
from rlmem.report.storage import RESULTS_FILE

PAGE_FILE = "report.html"
FAILURES_FILE = "failures.txt"
UNFINISHED = "unfinished"
# Windows keeps some names for devices, whatever follows them: con.csv cannot exist there.
_UNSAFE = re.compile(r"[^\w.-]|^(?=(?:con|prn|aux|nul|com\d|lpt\d)\.).", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The run that made a report: its study file and data folder, if it had them, and every file that it read."""

    study: Path | None = None
    data: Path | None = None
    robustness: bool = False
    inputs: Collection[Path] = ()


def file_name(name: str) -> str:
    """A name that is one file on every system."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)


def require_writable(out: Path) -> None:
    """Refuse, before any fitting, a folder that would refuse the results."""
    with _explained(out):
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        if not nearest.is_dir():
            raise RlmemError(f"{nearest} is a file. The outputs need a folder.")
        if not os.access(nearest, os.W_OK):
            raise RlmemError(f"{nearest} cannot be written to. Choose another output folder.")
        for file in _replaceable(out, [PAGE_FILE, RESULTS_FILE], ()):
            if os.access(file, os.W_OK):
                file.open("r+b").close()  # fails on Windows while Excel or Word shows it


def install(files: Mapping[str, bytes], out: Path, inputs: Collection[Path]) -> Path:
    """Returns the folder used. A run with failures goes beside a complete one, and the next complete one clears it."""
    earlier, aside = stored_outputs(out), out / UNFINISHED
    if FAILURES_FILE in files and earlier and FAILURES_FILE not in earlier:
        _swap(files, aside, inputs)
        return aside
    _swap(files, out, inputs)
    if FAILURES_FILE in stored_outputs(aside):
        stale = _replaceable(aside, (), inputs)
        for remove in [file.unlink for file in stale] + [at.rmdir for at in [*{file.parent for file in stale}, aside]]:
            with suppress(OSError):  # a file is open, or a folder holds the user's own
                remove()
    return out


def _swap(files: Mapping[str, bytes], out: Path, inputs: Collection[Path]) -> None:
    """Stage every file, then swap them for the last run's; on any failure, swap back."""
    with _explained(out):
        earlier = _replaceable(out, files, inputs)
        # On Windows, files from a `tempfile` folder would stay unreadable to the user's colleagues.
        stage = out / f".rlmem-{uuid.uuid4().hex[:8]}"
        stage.mkdir(parents=True)
        moves = [(file, stage / f"old{number}") for number, file in enumerate(earlier)]
        moves += [(stage / f"new{number}", out / name) for number, name in enumerate(files)]
        begun = []
        try:
            for number, content in enumerate(files.values()):
                (stage / f"new{number}").write_bytes(content)
            for source, target in moves:
                target.parent.mkdir(exist_ok=True)
                begun.append((source, target))
                source.replace(target)
        except BaseException:
            for source, target in reversed(begun):
                if target.exists():
                    target.replace(source)
            shutil.rmtree(stage, ignore_errors=True)
            raise
        shutil.rmtree(stage, ignore_errors=True)


def _replaceable(out: Path, names: Collection[str], inputs: Collection[Path]) -> list[Path]:
    """The last run's files, less any that this run read. Any other file at one of `names` is refused."""
    folder, read = out.resolve(), {path.resolve() for path in inputs}
    listed = {out / name: (out / name).resolve() for name in sorted(stored_outputs(out))}
    earlier = [file for file, real in listed.items() if folder in real.parents and real not in read and file.is_file()]
    for file in {out / name for name in names}.difference(earlier):
        # On Windows and macOS, Memory.csv is the last run's memory.csv.
        if file.exists() and not any(map(file.samefile, earlier)):
            raise RlmemError(
                f"{file} is an input, or was not written by rlmem, so it stays. Choose another output folder."
            )
    return earlier


@contextmanager
def _explained(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RlmemError(
            f"{error.filename or out} cannot be written: {error.strerror}. Is it open in another program?"
        ) from None


def stored_outputs(folder: Path) -> set[str]:
    """The files that the last run wrote into `folder`. Their list comes first, so the rest need not be read."""
    try:
        with (folder / RESULTS_FILE).open("rb") as file:
            listed = re.match(rb'[^{]*\{\s*"rlmem_results":\s*\d+,\s*"outputs":\s*(\[[^]]*\])', file.read(2**22))
        return set(map(str, json.loads(listed[1]))) if listed else set()
    except (OSError, ValueError):
        return set()
