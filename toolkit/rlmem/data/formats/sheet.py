"""What every format is read into, and the limits on its size."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from rlmem.core.errors import RlmemError
from rlmem.core.wording import count, name_values

SAMPLE_ROWS = 100
MOST_COLUMNS = 20_000
MOST_CELLS = 200_000_000

Cells: TypeAlias = pa.ChunkedArray


class SeveralTablesError(RlmemError):
    """A file holds several tables, and `sheet` must be one of these `names`."""

    def __init__(self, kind: str, names: list[str]) -> None:
        super().__init__(f"it has data in {name_values(kind, names)}. Set sheet to one.")
        self.names = names


class NoRowsError(RlmemError):
    """A file holds no data, as when an experiment was closed before its first trial."""


class Grid(NamedTuple):
    """Rows of text before a header is found, with each row's line in the file and the number of cells it had."""

    cells: pa.Table
    lines: np.ndarray
    widths: np.ndarray
    separator: str = ","
    quoted: bool = False


class Labels(NamedTuple):
    """The value labels of an SPSS or Stata variable."""

    by_code: dict[Any, str]
    ordered: bool


@dataclass
class Sheet:
    """One file's columns: cells of text, or values where the file has types of its own.

    Attributes:
        lines: Each row's line in the file.
        respelt: Columns of numerals with the file's decimal mark made a point; None for one that cannot have that mark.
    """

    columns: dict[str, Cells | pd.Series]
    lines: np.ndarray
    respelt: dict[str, Cells | None] = field(default_factory=dict)
    labels: dict[str, Labels] = field(default_factory=dict)

    def rows(self, kept: np.ndarray) -> "Sheet":
        """Of a sheet of text."""
        table = pa.table(self.columns).filter(kept)
        return Sheet(dict(zip(self.columns, table.columns, strict=True)), self.lines[kept])


@dataclass
class Record:
    """What was done to a table: sentences, the cells that were changed by kind and column, and doubts by column.

    `counts` has each file's number for a sentence that counts something, by its text and noun.
    """

    notes: list[str] = field(default_factory=list)
    counts: dict[tuple[str, str, str], list[int]] = field(default_factory=lambda: defaultdict(list))
    changes: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    doubts: dict[str, str] = field(default_factory=dict)

    def counted(self, sentence: str, number: int, noun: str, plural: str = "") -> None:
        """The number and noun will stand in place of the sentence's `{}`."""
        self.counts[sentence, noun, plural or f"{noun}s"].append(int(number))

    def sentences(self, of_several_files: bool) -> list[str]:
        """The notes and the counts, each once, with its total over the files."""
        told = Counter(self.notes)
        for (sentence, noun, plural), numbers in self.counts.items():
            told[sentence.format(count(sum(numbers), noun, plural))] = len(numbers)
        if not of_several_files:
            return list(told)
        return [f"{note[:-1]}, in {count(files, 'file')}." for note, files in told.items()]

    def changed(self, what: str, column: str, cells: int) -> None:
        if cells:
            self.changes[what][column] += int(cells)


def grid_of(rows: Sequence[Sequence[str]]) -> pa.Table:
    columns = zip_longest(*rows, fillvalue="")
    return pa.table({str(position): pa.array(cells, pa.string()) for position, cells in enumerate(columns)})


def repeated(text: str, rows: int) -> Cells:
    return pa.chunked_array([pa.repeat(text, rows)])


def require_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise RlmemError(f"it is past the limit of {MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells.")


@contextmanager
def readable(kind: str) -> Iterator[None]:
    # Each library has its own exceptions for a damaged file, with no common base.
    try:
        yield
    except RlmemError:
        raise
    except Exception as error:
        raise RlmemError(f"it cannot be read as {kind} ({error}).") from None
