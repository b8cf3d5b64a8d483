"""From the bytes of a delimited text file to a table of text cells under the right header."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlmem.core.errors import RlmemError
from rlmem.core.wording import count

# With fewer candidates, a short Western file is never taken for another script.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
SEPARATORS = [",", ";", "\t", "|"]
SAMPLE_LINES = 100
SAMPLE_CHARACTERS = 100_000
MOST_COLUMNS = 20_000
MOST_CELLS = 200_000_000
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average|sd|stdev)\W*", re.IGNORECASE)
_REMARK = re.compile(r"(#|```|\S+ +\S).*")
_NUMERAL = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?|NA|NaN")


class Text(NamedTuple):
    """A file's cells by column, and each row's line. A DataFrame takes longer to make than a small file to read."""

    columns: dict[str, NDArray[np.object_]]
    lines: NDArray[np.intp]

    def rows(self, kept: slice | NDArray[np.bool_]) -> "Text":
        return Text({name: cells[kept] for name, cells in self.columns.items()}, self.lines[kept])


def read_cells(content: bytes, separator: str | None = None, names: Sequence[str] = ()) -> tuple[Text, str, list[str]]:
    """The cells, the separator, and notes on skipped rows.

    `names` are the columns of a file that has no header.
    """
    text = decode(content)
    if text.lstrip().startswith("*** Header Start ***"):
        raise RlmemError("it is a raw E-Prime log, not a table. Export it from E-DataAid as text.")
    declared = re.match(r'"?sep=([^\n])"?[,;\t]*\n', text, flags=re.IGNORECASE)
    if declared:
        # An empty line in its place keeps the row numbers true.
        text = text[declared.end() - 1 :]
    separator = declared[1] if declared else separator or _separator(text)
    grid, widths = _grid(text, separator)
    top = [row[:width] for row, width in zip(grid[:SAMPLE_LINES].tolist(), widths, strict=False)]
    header = -1 if names else _header_row(top)
    headings = list(names or top[header])
    if names and widths.max() < len(names):
        raise RlmemError(f"it has {count(int(widths.max()), 'column')}, but header names {len(names)}.")
    names = [name.strip() for name in headings]
    titles = sum(_extent(row) > 0 for row in top[: max(header, 0)])
    notes = [f"Skipped {count(titles, 'line')} of text above the header."] if titles else []
    rows = header + 1 + _data_rows(grid[header + 1 :], headings, notes)
    short = int((widths[rows] < _extent(names)).sum())
    if short:
        notes.append(f"Filled {count(short, 'row')} that ended before the last column with blanks.")
    return _under_names(grid[rows], rows + 1, names), separator, notes


def require_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise RlmemError(f"it is past the limit of {MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells.")


def decode(content: bytes) -> str:
    """A text file's content, with one spelling for line ends and for accented letters."""
    from charset_normalizer import from_bytes

    # A threshold of 1 turns off the judgement of whether the text reads like a language: a table does not.
    decoded = from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    text = "\0" if decoded is None else str(decoded)
    if "\0" in text:
        raise RlmemError("it is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text (a table: as CSV).")
    if not text.strip():
        raise RlmemError("it is empty.")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def _separator(text: str) -> str:
    lines = text[:SAMPLE_CHARACTERS].split("\n")[:SAMPLE_LINES]
    sample = "\n".join(lines)
    # Weighing rivals takes longer than reading a participant's file, and most files have none.
    present = [separator for separator in SEPARATORS if separator in sample]
    if len(present) == 1 and present[0] in lines[0]:
        return present[0]
    from clevercsv.consistency import ConsistencyDetector

    dialect = ConsistencyDetector().detect(sample, delimiters=SEPARATORS)
    if dialect is None:
        raise RlmemError('its separator is unclear. Add a first line that states it, such as "sep=;".')
    return dialect.delimiter or ","


def _grid(text: str, separator: str) -> tuple[NDArray[np.object_], NDArray[np.intp]]:
    """Every row's cells, filled out with blanks, and how many it had."""
    cells: list[str] = []
    counts, once = [], dict[str, str]().setdefault  # equal cells share their memory
    usual_limit = csv.field_size_limit(len(text) + 1)  # one cell of a jsPsych file can hold a whole recording
    try:
        for row in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True):
            cells += map(once, row, row)
            counts.append(len(row))
    except csv.Error as error:
        raise RlmemError(
            f"it is not a well-formed table ({error}). Look for a stray quotation mark in line {len(counts) + 1}."
        ) from None
    finally:
        csv.field_size_limit(usual_limit)
    widths = np.array(counts)
    require_size(len(widths), int(widths.max()))
    grid = np.full((len(widths), widths.max()), "", dtype=object)
    grid[np.arange(widths.max()) < widths[:, None]] = np.array(cells, dtype=object)
    return grid, widths


def _extent(row: list[str]) -> int:
    """The position of the last cell that holds something."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return end


def _header_row(rows: list[list[str]]) -> int:
    """The first row that spans the data and names most of it; titles above it are narrower or mostly empty."""
    filled = [index for index, row in enumerate(rows) if _extent(row)]
    if not filled:
        raise RlmemError(f"its first {SAMPLE_LINES} rows are empty.")
    extents = Counter(_extent(rows[index]) for index in filled)
    usual = max(extents, key=lambda extent: (extents[extent], extent))
    for index in filled:
        cells = [cell.strip() for cell in rows[index] if cell.strip()]
        if _extent(rows[index]) < usual or 2 * len(cells) <= usual - 1 or len(cells) == 1 < usual - 1:
            continue
        numerals = [bool(_NUMERAL.fullmatch(cell)) for cell in cells]
        if index == filled[0] and all(numerals):
            raise RlmemError(f"row {index + 1} holds only numbers. Add a header row, or name the columns with header.")
        if index == filled[0]:
            break
        # Under a narrower row, one with numbers or with a value that recurs below it is data with a field too many.
        below = [row for row in rows[index + 1 :] if row != rows[index]]
        recurs = any(
            cell.strip() and cell == other for row in below for cell, other in zip(rows[index], row, strict=False)
        )
        return filled[0] if any(numerals) or recurs else index
    return filled[0]


def _data_rows(grid: NDArray[np.object_], header: list[str], notes: list[str]) -> NDArray[np.intp]:
    """All but empty rows, copies of the header, totals, footers, and the two rows of labels that Qualtrics adds."""
    keep = np.ones(len(grid), dtype=bool)
    first = np.array(list(map(str.strip, grid[:, 0])), dtype=object)
    empty = [row for row in np.flatnonzero(first == "").tolist() if not "".join(grid[row]).strip()]
    repeated = [
        row for row in np.flatnonzero(first == header[0].strip()).tolist() if list(grid[row, : len(header)]) == header
    ]
    labels = [0, 1] if len(first) > 1 and first[1].startswith('{"ImportId"') else []
    footers = _footers(grid, set(empty)) if len(header) > 2 else []
    totals = _totals(first, {*empty, *footers})
    skipped: dict[str, list[int]] = {
        "empty row": empty,
        "repeated header row": repeated,
        "Qualtrics label row": labels,
        "row of totals": totals,
        "row of text under the table": footers,
    }
    for what, rows in skipped.items():
        keep[rows] = False
        if rows:
            notes.append(f"Skipped {count(len(rows), what, what.replace('row', 'rows'))}.")
    if not keep.any():
        raise RlmemError("it has a header but no rows of data.")
    return np.flatnonzero(keep)


def _footers(grid: np.ndarray, empty: set[int]) -> list[int]:
    """The rows at the foot with nothing but a remark in their first cell, as in "Exported on 3 May"."""
    foot = []
    for row in (row for row in reversed(range(len(grid))) if row not in empty):
        if not _REMARK.fullmatch(grid[row, 0].strip()) or "".join(grid[row, 1:]).strip():
            break
        foot.append(row)
    # Among IDs such as "Anna Berg", it is a person without data.
    return [] if foot and any(map(_REMARK.fullmatch, set(grid[: foot[-1], 0]))) else foot


def _totals(first_cells: np.ndarray, empty: set[int]) -> list[int]:
    """The rows at the foot that a spreadsheet user labelled "Total" or "Mean", if no row above has such a label."""
    foot = []
    for row in reversed(range(len(first_cells))):
        if _TOTAL.fullmatch(first_cells[row]):
            foot.append(row)
        elif row not in empty:
            break
    # A label on several rows, or "SD" with no total beside it, is somebody's initials.
    labels = [first_cells[row].casefold() for row in foot]
    if len(set(labels)) < len(labels) or set(labels) <= {"sd"}:
        return []
    return [] if any(map(_TOTAL.fullmatch, set(first_cells[: foot[-1]]))) else foot


def _under_names(grid: NDArray[np.object_], lines: NDArray[np.intp], names: list[str]) -> Text:
    columns, named = {}, _extent(names)
    for position, cells in enumerate(grid.T):
        name = names[position] if position < named else ""
        if name in columns:
            raise RlmemError(f'the header has "{name}" twice. Rename one of them.')
        used = 0 if name else next((row for row, cell in enumerate(cells) if cell.strip()), None)
        if used is not None and position >= named:
            raise RlmemError(
                f'line {lines[used]} has the value "{cells[used]}" beyond the {count(named, "column")} '
                "that the header names. Look for a separator inside a cell."
            )
        if used is not None:
            columns[name or f"column_{position + 1}"] = cells
    return Text(columns, lines)
