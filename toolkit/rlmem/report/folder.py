"""Where a run's files go: into its folder, one run at a time, or else wherever the work is safe."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import locket

from rlmem.core.errors import RlmemError
from rlmem.report.ledger import FAILURES_FILE, LEDGER_FILE, PAGE_FILE, Ledger
from rlmem.report.swap import ALWAYS_THERE, WORK, patiently, recover, retire, swap, write_files

UNFINISHED = "unfinished"
REUSE = f"{WORK}/reuse"  # finished fits, which are written before the folder is taken
# All that tells a folder of rlmem 0.1.0 once its results.json is gone.
_PAGE_MARK = b"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'\""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The run that made a report: its study file and data folder, if it had them, and every file that it read."""

    study: Path | None = None
    data: Path | None = None
    robustness: bool = False
    inputs: Collection[Path] = ()


def require_writable(out: Path) -> None:
    """Refuse, before any fitting, a folder that would refuse the results. Mend one that a killed run left."""
    try:
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        if not nearest.is_dir():
            raise RlmemError(f"{nearest} is a file. The outputs need a folder.")
        if not os.access(nearest, os.W_OK):
            raise RlmemError(f"{nearest} cannot be written to. Choose another output folder.")
        _require_room(out, ALWAYS_THERE, set())
        if _holds_a_run(out):
            with _turn(out):
                for file in (out / name for name in patiently(Ledger.of, out).files):
                    if file.is_file() and os.access(file, os.W_OK):
                        patiently(file.open, "r+b").close()  # fails on Windows while Excel or Word shows it
    except OSError as error:
        raise RlmemError(_explained(error, out)) from None


def reuse_folder(out: Path) -> Path | None:
    """Where a run may keep its fits as it goes. A folder that may yet refuse the run is left as it is."""
    may_refuse = not _holds_a_run(out) and any((out / name).exists() for name in ("tables", "figures", "manuscript"))
    return None if may_refuse else out / REUSE


def install(files: Mapping[str, bytes], out: Path, new: Ledger, inputs: Collection[Path]) -> tuple[Path | None, str]:
    """The folder that took the files, if any did, and what kept them out of `out`, if anything did."""
    read = set(map(_identity, inputs))
    try:
        _require_room(out, files, read)
        with _turn(out):
            return _install(files, out, new, read), ""
    except RlmemError as refusal:
        obstacle = str(refusal)
    except OSError as error:
        obstacle = _explained(error, out)
        with suppress(OSError):
            return _set_aside(files, out, new), obstacle
    with suppress(OSError):
        return _set_aside(files, Path(tempfile.mkdtemp(prefix="rlmem-")), new), obstacle
    return None, obstacle


def _install(files: Mapping[str, bytes], out: Path, new: Ledger, read: set[str]) -> Path:
    """A run with failures goes beside a complete one, until the next run."""
    old = patiently(Ledger.of, out)
    if FAILURES_FILE in files and FAILURES_FILE not in old.files and (out / PAGE_FILE).exists():
        _clear_unfinished(out, new, read)
        return _set_aside(files, out, new)
    if new.study is None and old.has_results_of(new):  # rendered again, they are still that run's results
        new = old.model_copy(update={"files": new.files})
    spared = [name for name in old.files if _identity(out / name) in read]
    swap(files, out, new.model_copy(update={"spared": spared}))
    _clear_unfinished(out, new, read)
    return out


def _set_aside(files: Mapping[str, bytes], parent: Path, new: Ledger) -> Path:
    """Write into a new folder, where nothing can be locked or overwritten."""
    for number in itertools.count(1):
        folder = parent / (UNFINISHED if number == 1 else f"{UNFINISHED}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    try:
        write_files({LEDGER_FILE: new.model_dump_json().encode(), **files}, folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder


def _clear_unfinished(out: Path, new: Ledger, read: set[str]) -> None:
    for folder in [*out.glob(UNFINISHED), *sorted(out.glob(f"{UNFINISHED}-[0-9]*"))]:
        with suppress(OSError):  # a file of it is open, so it waits for another run
            old = Ledger.of(folder)
            if old.files and read.isdisjoint(map(_identity, folder.rglob("*"))):
                retire(folder, old, new, out)


@contextmanager
def _turn(out: Path) -> Iterator[None]:
    """Wait for any other run to leave the folder in order. The system lifts the lock of a run that dies."""
    (out / WORK).mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        with suppress(OSError):  # some clusters' file systems have no locks
            held.enter_context(locket.lock_file(out / WORK / "lock"))
        recover(out)
        yield


def _require_room(out: Path, names: Collection[str], read: set[str]) -> None:
    """An input never makes way for an output, nor does any file in a folder that rlmem has not used."""
    for file in [out / name for name in names if (out / name).exists()]:
        if _identity(file) in read or not _holds_a_run(out):
            raise RlmemError(
                f"{file} is an input, or was not written by rlmem, so it stays. Choose another output folder."
            )


def _holds_a_run(out: Path) -> bool:
    page = out / PAGE_FILE
    records = [*out.glob(f"{WORK}?*"), *out.glob(f"{WORK}/*")]
    if any(record != out / REUSE for record in records) or patiently(Ledger.of, out).files:
        return True
    return page.is_file() and _PAGE_MARK in patiently(page.read_bytes)


def _identity(file: Path) -> str:
    """On Windows and macOS, Memory.csv is memory.csv."""
    return str(file.resolve()).casefold()


def _explained(error: OSError, out: Path) -> str:
    files = [file for file in (error.filename, error.filename2) if file and WORK not in Path(file).parts]
    hint = " Is it open in another program?" if isinstance(error, PermissionError) else ""
    return f"{files[0] if files else out} cannot be written: {error.strerror or error}.{hint}"
