"""Text and progress for a stream that may lack some letters, as a pipe or a log file on Windows does."""

import codecs
import io
import logging
import sys
import threading
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO, cast

if TYPE_CHECKING:
    from rich.progress import Progress

LOG = logging.getLogger("rlmem")  # how a run is going, which the command line prints
PATIENCE = 10.0  # seconds
STILL = "Still working on"
_SPELL_OUT = "rlmem_spell_out"
_PLAIN = {"−": "-", "‑": "-", "–": "-", "—": "-", "×": "x", "²": "^2", "′": "'", "≥": ">=", "≤": "<=", "±": "+/-"}
_PLAIN |= {"“": '"', "”": '"', "‘": "'", "’": "'", "…": "...", "∞": "inf", "\N{NO-BREAK SPACE}": " "}


def printable(text: str, stream: TextIO | None = None) -> str:
    """The text, with whatever the stream (standard output) cannot encode spelt out: `χ²` becomes `chi²`, or `chi^2`."""
    encoding = getattr(stream or sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, _SPELL_OUT).decode(encoding)


def spell_out_on_streams() -> None:
    """Do the same to all that this process prints. That is for the command line: a script's streams are its own."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_SPELL_OUT)


def progress_bar(shown: bool = True) -> "Progress":
    """A bar on standard error, or under a notebook's cell, that vanishes when done. Logs and pipes get none."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    from rlmem.core.notebook_progress import NotebookProgress

    console = Console(file=cast(TextIO, _SpellingStream(sys.stderr or io.StringIO())))
    label = TextColumn("{task.description}", markup=False)  # it can hold a user's names, and so brackets
    columns = (label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    if shown and console.is_jupyter:
        return NotebookProgress(*columns)
    watched = shown and console.is_terminal
    console.quiet = not watched
    # rich would otherwise send what a script prints to the terminal, even if its output goes to a file.
    redirect = sys.stdout is not None and sys.stdout.isatty()
    return Progress(*columns, console=console, transient=True, redirect_stdout=redirect, disable=not watched)


@contextmanager
def sign_of_life(doing: str) -> Iterator[None]:
    """If this takes long, and no bar shows it, say so in the `LOG` now and then."""
    if not LOG.isEnabledFor(logging.INFO) or (sys.stderr is not None and sys.stderr.isatty()):
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def watch() -> None:
        wait = PATIENCE
        while not done.wait(wait):
            LOG.info(f"{STILL} {doing} ({time.monotonic() - start:.0f} s so far)")
            wait = 6 * PATIENCE

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


class _SpellingStream:
    def __init__(self, stream: TextIO) -> None:
        self.stream: TextIO = getattr(stream, "rich_proxied_file", stream)  # another bar may have redirected it

    def write(self, text: str) -> int:
        return self.stream.write(printable(text, self.stream))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _spelt_out(letter: str) -> str:
    if letter in _PLAIN:
        return _PLAIN[letter]
    if "α" <= letter <= "ω" or "Α" <= letter <= "Ω":
        name = unicodedata.name(letter, "?").split()[-1].replace("LAMDA", "LAMBDA")
        return name.capitalize() if letter.isupper() else name.lower()
    # An escape, not "?", so that two labels in another script can still be told apart.
    return letter.encode("ascii", "backslashreplace").decode()


def _replacement(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_spelt_out, error.object[error.start : error.end])), error.end


codecs.register_error(_SPELL_OUT, _replacement)
