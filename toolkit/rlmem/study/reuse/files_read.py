"""The files that a user's own function opens, which no key of the study names."""

import functools
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_OPENED: ContextVar[set[str] | None] = ContextVar("opened", default=None)
# Libraries count by their versions. Compiled code and the system's own files change without changing a result.
_LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
_IGNORED_FOLDERS = tuple(f"{folder}{os.sep}" for folder in (*_LIBRARIES, "/proc", "/sys", "/dev"))


@contextmanager
def watching() -> Iterator[set[str]]:
    _listen()
    opened: set[str] = set()
    token = _OPENED.set(opened)
    try:
        yield opened
    finally:
        _OPENED.reset(token)


def checksums(files: Iterable[str | Path]) -> dict[str, str | None]:
    """A file that is not there has none: its coming would be a change too."""
    return {str(file): _checksum(Path(file)) for file in sorted(files)}


def _checksum(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() and os.access(file, os.R_OK) else None


@functools.cache
def _listen() -> None:
    """Once, since Python cannot remove such a hook."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or (opened := _OPENED.get()) is None:
            return
        path, _, flags = arguments
        if not isinstance(path, int) and not flags & os.O_WRONLY:
            file = str(Path(os.fsdecode(path)).absolute())
            if not file.startswith(_IGNORED_FOLDERS) and not file.endswith((".pyc", ".nbi", ".nbc")):
                opened.add(file)

    sys.addaudithook(note)
