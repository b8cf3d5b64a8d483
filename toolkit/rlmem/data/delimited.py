"""From the bytes of a delimited text file to a table of text cells under the right header."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd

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
_NUMERAL = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?|NA|NaN")


def read_cells(
    content: bytes, separator: str | None = None, names: Sequence[str] = ()
) -> tuple[pd.DataFrame, str, list[str]]:
    """The cells as text, indexed by their row in the file (from 1); the separator; and notes on skipped rows.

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
    try:
        top = list(islice(_records(text, separator), SAMPLE_LINES))
        widths = np.fromiter(map(len, _records(text, separator)), dtype=np.int64)
    except csv.Error as error:
        raise RlmemError(f"it is not a well-formed table ({error}). Look for a stray quotation mark.") from None
    require_size(len(widths), int(widths.max()))
    header = -1 if names else _header_row(top)
    headings = list(names or top[header])
    if names and widths.max() < len(names):
        raise RlmemError(f"it has {count(int(widths.max()), 'column')}, but header names {len(names)}.")
    cells = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        header=None,
        names=range(widths.max()),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells.index += 1
    names = [name.strip() for name in headings]
    titles = sum(_extent(row) > 0 for row in top[: max(header, 0)])
    notes = [f"Skipped {count(titles, 'line')} of text above the header."] if titles else []
    body = _data_rows(cells.iloc[header + 1 :], headings, notes)
    short = int((widths[body.index - 1] < _extent(names)).sum())
    if short:
        notes.append(f"Filled {count(short, 'row')} that ended before the last column with blanks.")
    return _under_names(body, names), separator, notes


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
    from clevercsv.consistency import ConsistencyDetector

    sample = "\n".join(text[:SAMPLE_CHARACTERS].split("\n")[:SAMPLE_LINES])
    dialect = ConsistencyDetector().detect(sample, delimiters=SEPARATORS)
    if dialect is None:
        raise RlmemError('its separator is unclear. Add a first line that states it, such as "sep=;".')
    return dialect.delimiter or ","


def _records(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)


def _extent(row: list[str]) -> int:
    """The position of the last cell that holds something."""
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=0)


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
        # Under a narrower row, one with numbers or with a value that recurs below it is data with a field too many.
        below = [row for row in rows[index + 1 :] if row != rows[index]]
        recurs = any(
            cell.strip() and cell == other for row in below for cell, other in zip(rows[index], row, strict=False)
        )
        return filled[0] if any(numerals) or recurs else index
    return filled[0]


def _data_rows(body: pd.DataFrame, header: list[str], notes: list[str]) -> pd.DataFrame:
    """Leave out empty rows, copies of the header, totals, and the two rows of labels that Qualtrics puts under it."""
    grid = body.to_numpy()
    keep = np.ones(len(grid), dtype=bool)
    first = pd.Series(grid[:, 0]).str.strip().to_numpy()
    empty = [row for row in np.flatnonzero(first == "").tolist() if not "".join(grid[row]).strip()]
    repeated = [
        row for row in np.flatnonzero(first == header[0].strip()).tolist() if list(grid[row, : len(header)]) == header
    ]
    labels = [0, 1] if len(first) > 1 and first[1].startswith('{"ImportId"') else []
    totals = _totals(first, set(empty))
    skipped: dict[str, list[int]] = {
        "empty row": empty,
        "repeated header row": repeated,
        "Qualtrics label row": labels,
        "row of totals": totals,
    }
    for what, rows in skipped.items():
        keep[rows] = False
        if rows:
            notes.append(f"Skipped {count(len(rows), what, what.replace('row', 'rows'))}.")
    if not keep.any():
        raise RlmemError("it has a header but no rows of data.")
    return body if keep.all() else body[keep]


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


def _under_names(body: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    columns = {}
    for position, cells in body.items():
        name = names[position] if position < len(names) else ""
        if name in columns:
            raise RlmemError(f'the header has "{name}" twice. Rename one of them.')
        used = cells.index if name else cells.index[cells.str.strip() != ""]
        if len(used) and position >= _extent(names):
            raise RlmemError(
                f'line {used[0]} has the value "{cells[used[0]]}" beyond the {count(_extent(names), "column")} '
                "that the header names. Look for a separator inside a cell."
            )
        if len(used):
            columns[name or f"column_{position + 1}"] = cells
    return pd.DataFrame(columns)
