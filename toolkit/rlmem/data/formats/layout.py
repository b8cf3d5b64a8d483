"""Finding the table among the rows of a text file or worksheet: its header, and the rows that hold no data."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlmem.core.errors import RlmemError
from rlmem.core.wording import count, name_values
from rlmem.data.formats.cell_types import holds_numerals, is_numeral, is_word, matches, trimmed
from rlmem.data.formats.delimited import plain_text
from rlmem.data.formats.sheet import SAMPLE_ROWS, Cells, Grid, NoRowsError, Record, Sheet, repeated

_TOTAL = re.compile(r"(?i)(grand )?(?:(?P<sum>totals?|sum|summe|gesamt)|mean|average|sd|stdev)\W*")
_REMARK = r"(#|```|\S+ +\S).*"
_UNIT = re.compile(
    r"(?i)|-+|[–—]|\[.*\]|\(.*\)|(?P<named>(in )?(%|[$€£°]|[mµ]?s|m?secs?|(milli)?seconds|min(utes|s)?|h|hours|days|"
    r"months|y|yrs?|years|[cm]?m|k?g|px|pixels|deg(rees)?|hz|bpm|[mµ]v|points|pts|cents|eur|usd|gbp|percent|count|n))"
)
_EPRIME_TYPES = {"STRING", "INTEGER", "LONG", "FLOAT", "DOUBLE", "SINGLE", "DATE", "TIME", ""}


def find_table(grid: Grid, header: Sequence[str], at_top: bool, record: Record) -> Sheet:
    """`header` names the columns of a file that has no such row. With `at_top`, the user has said where it starts."""
    if header and grid.widths.max() < len(header):
        raise RlmemError(f"it has {count(int(grid.widths.max()), 'column')}, but header names {len(header)}.")
    top = [list(map(str.strip, row)) for row in _rows(grid.cells.slice(0, SAMPLE_ROWS))]
    at = -1 if header else _header_row(top, grid, at_top)
    names = [name.strip() for name in header] or top[at][: _extent(top[at])]
    if titles := sum(any(row) for row in top[: max(at, 0)]):
        record.counted("Skipped {} of text above the header.", titles, "line")
    cells, lines, widths = grid.cells.slice(at + 1), grid.lines[at + 1 :], grid.widths[at + 1 :]
    if not header and grid.widths[at] == len(names) and _has_row_names(grid, cells, len(names)):
        names = ["", *names]
        record.notes.append('Read the first value of each row as R\'s row name, "column_1".')
    first = trimmed(cells[0])
    # PsychoPy writes the participant and the date under the table.
    end, details = pc.index(first, "extraInfo").as_py(), []
    if end > 0 and cells.num_columns > 1 and not any(any(row[2:]) for row in _rows(cells.slice(end))):
        details = [row[:2] for row in _rows(cells.slice(end + 1)) if row[0]]
        cells, first, lines, widths = cells.slice(0, end), first[:end], lines[:end], widths[:end]
        record.notes.append(f"Made a column of each of the {count(len(details), 'line')} under extraInfo.")
    keep = _data_rows(cells, first, lines, names, record)
    if short := (keep & (widths < len(names))).nonzero()[0].tolist():
        if grid.separator == " ":
            raise RlmemError(f"line {lines[short[0]]} lacks a value, and with spaces between them it is unclear which.")
        record.counted("Filled {} that ended before the last column with blanks.", len(short), "row")
    if not keep.all():
        cells, lines = cells.filter(keep), lines[keep]
    sheet = Sheet(_under_names(cells, lines, names), lines)
    for name, value in details:
        sheet.columns[f"extraInfo.{name}" if name in sheet.columns else name] = repeated(value, len(lines))
    return sheet


def _rows(cells: pa.Table) -> list[tuple[str, ...]]:
    return list(zip(*(column.to_pylist() for column in cells.columns), strict=True))


def _extent(row: Sequence[str]) -> int:
    """The position of the last cell that holds something."""
    return next((end for end in range(len(row), 0, -1) if row[end - 1]), 0)


def _header_row(rows: list[list[str]], grid: Grid, at_top: bool) -> int:
    """The first row that spans the data and names most of it; titles above it are narrower or mostly empty."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise RlmemError(f"its first {SAMPLE_ROWS} rows are empty.")
    if at_top:
        return filled[0]

    def recurs(index: int) -> bool:
        below = (row for row in rows[index + 1 :] if row != rows[index])
        words = [(place, cell) for place, cell in enumerate(rows[index]) if is_word(cell)]
        return any(row[place] == cell for row in below for place, cell in words)

    extents = Counter(_extent(rows[index]) for index in filled)
    usual = max(extents, key=lambda extent: (extents[extent], extent))
    for index in filled:
        cells = [cell for cell in rows[index] if cell]
        if _extent(rows[index]) < usual or 2 * len(cells) <= usual - 1 or len(cells) == 1 < usual - 1:
            continue
        if set(cells) <= _EPRIME_TYPES and len(rows) > index + 3:
            return index + 3  # under E-DataAid's three rows of flags
        numerals = [cell for cell in cells if is_numeral(cell)]
        # Under a narrower row, one with numbers or with a value that recurs below it is data with a field too many.
        if index > filled[0]:
            return filled[0] if numerals or recurs(index) else index
        if not any(map(is_word, cells)) or (numerals and (recurs(index) or not _has_numbered_columns(rows[index:]))):
            raise RlmemError(
                f"line {grid.lines[index]} looks like data. Add a header row, or name the columns with header; "
                f"if it is the header, set skip to {grid.lines[index] - 1}."
            )
        break
    return filled[0]


def _has_numbered_columns(rows: list[list[str]]) -> bool:
    """Whether the numbers in a first row are names: they count up, or other numbers have a word above them."""
    numerals = [cell for cell in rows[0] if is_numeral(cell)]
    if len(numerals) > 1 and all(map(str.isdecimal, numerals)) and (np.diff(list(map(int, numerals))) > 0).all():
        return True
    columns = (column for column in zip(*rows, strict=True) if is_word(column[0]))
    return any(any(map(is_numeral, column[1:])) and not any(map(is_word, column[1:])) for column in columns)


def _has_row_names(grid: Grid, cells: pa.Table, named: int) -> bool:
    """R's write.table puts no name above them."""
    if cells.num_columns != named + 1 or not (grid.quoted or grid.separator in " \t"):
        return False
    unique = len(cells[0].unique()) == len(cells) and matches(cells[named], r".*\S.*").any()
    return bool(unique and (grid.quoted or grid.separator == " " or matches(cells[0], r"\d+").all()))


def _data_rows(cells: pa.Table, first: Cells, lines: np.ndarray, names: list[str], record: Record) -> np.ndarray:
    """All but empty rows, copies of the header, labels and units under it, and remarks and totals at the foot."""
    keep = np.ones(len(cells), dtype=bool)

    def skip(what: str, rows: Sequence[int] | np.ndarray) -> None:
        if len(rows):
            keep[rows] = False
            record.counted("Skipped {}.", len(rows), what, what.replace("row", "rows"))

    def equal_to(values: Sequence[str]) -> np.ndarray:
        rows = np.flatnonzero(pc.equal(first, values[0]).to_numpy())
        for column, value in zip(cells.columns[1:], values[1:], strict=False):
            if len(rows):
                rows = rows[pc.equal(trimmed(column.take(rows)), value).to_numpy()]
        return rows

    skip("empty row", equal_to([""] * cells.num_columns))
    skip("repeated header row", equal_to(names))
    if names[0] == "Event Index":
        skip('row with Gorilla\'s "END OF FILE"', equal_to(["END OF FILE"]))
    skip("Qualtrics label row", [0, 1] if len(first) > 1 and first[1].as_py().startswith('{"ImportId"') else [])
    skip("row of text under the table", _remarks(cells, first, keep.nonzero()[0]) if len(names) > 2 else [])
    skip("row of totals", _totals(cells, first, keep.nonzero()[0], record))
    skip("row of units under the header", _units(cells, keep.nonzero()[0], names, lines))
    if not keep.any():
        raise NoRowsError("it has a header but no rows of data.")
    return keep


def _remarks(cells: pa.Table, first: Cells, rows: np.ndarray) -> np.ndarray:
    """The rows at the foot with nothing but a remark in their first cell, as in "Exported on 3 May"."""
    end = len(rows)
    while end and re.fullmatch(_REMARK, first[rows[end - 1]].as_py()):
        if "".join(_rows(cells.slice(rows[end - 1], 1))[0][1:]).strip():
            break
        end -= 1
    # Among IDs such as "Anna Berg", it is a person without data.
    return rows[:0] if end == len(rows) or matches(first.take(rows[:end]), _REMARK).any() else rows[end:]


def _totals(cells: pa.Table, first: Cells, rows: np.ndarray, record: Record) -> np.ndarray:
    """The rows at the foot that are labelled "Total" or "Mean", and whose numbers are those of the rows above."""
    end = len(rows)
    while end and _TOTAL.fullmatch(first[rows[end - 1]].as_py()):
        end -= 1
    if end == len(rows) or end < 2:
        return rows[:0]
    above, foot = cells.take(rows[:end]), _rows(cells.take(rows[end:]))
    # Among labels, "average" may be a level and "SD" somebody's initials, unless the row stands apart or has gaps.
    stand_out = (
        holds_numerals(above[0])
        or rows[end] > rows[end - 1] + 1
        or any(not all(row) or re.match("(?i)total|sum|ges|grand", row[0]) for row in foot)
    )
    pairs = [(cell, column) for row in foot for cell, column in zip(row[1:], above.columns[1:], strict=True) if cell]
    if stand_out and all(_sums_up(cell.strip(), column) for cell, column in pairs):
        return rows[end:]
    if stand_out and len({row[0] for row in foot}) == len(foot):
        record.doubts["(last row)"] = (
            "A last row is labelled like a total, but does not sum up the rows above it, so it was kept as data."
        )
    return rows[:0]


def _sums_up(cell: str, column: Cells) -> bool:
    plain = re.compile(r"-?\d+(?:[.,](\d+))?")
    values = [float(text.replace(",", ".")) for text in trimmed(column).to_pylist() if plain.fullmatch(text)]
    if not (found := plain.fullmatch(cell)) or len(values) < 2:
        return False
    summaries = np.array([np.sum(values), np.mean(values), np.std(values, ddof=1), np.std(values)])
    return bool(np.isclose(summaries, float(cell.replace(",", ".")), 1e-9, 0.51 / 10 ** len(found[1] or "")).any())


def _units(cells: pa.Table, rows: np.ndarray, names: list[str], lines: np.ndarray) -> np.ndarray:
    """A first row of units. Other words there, above numbers, could be data and are refused."""
    first = [column[rows[0]].as_py().strip() for column in cells.columns[: len(names)]] if len(rows) > 1 else []
    if len(first) < 2 or any(map(is_numeral, first)):
        return rows[:0]
    filled = [place for place, cell in enumerate(first) if cell]
    numeric = [place for place in filled if holds_numerals(cells[place].take(rows[1:]))]
    units = {place: found for place in filled if (found := _UNIT.fullmatch(first[place]))}
    labels = [place for place in filled if place not in numeric and (place not in units or units[place]["named"])]
    words = [place for place in numeric if is_word(first[place])]
    if numeric and not labels and units.keys() >= set(numeric):
        return rows[:1]
    if len(words) > (1 if labels else 0) and len(labels) < len(words):
        raise RlmemError(
            f'line {lines[rows[0]]} has words, such as "{first[words[0]]}", above the numbers in '
            f"{name_values('columns', [names[place] for place in words])}. If it is the header, set skip; if it is "
            "part of one, delete it; if the words stand for no value, list them in missing."
        )
    return rows[:0]


def _under_names(cells: pa.Table, lines: np.ndarray, names: list[str]) -> dict[str, Cells]:
    columns: dict[str, Cells] = {}
    for position, column in enumerate(cells.columns):
        name = plain_text(names[position]) if position < len(names) else ""
        if name in columns and not column.equals(columns[name]):
            raise RlmemError(f'the header has "{name}" twice, with different values. Rename one of them.')
        used = [0] if name else np.flatnonzero(pc.not_equal(trimmed(column), ""))
        if len(used) and position >= len(names):
            raise RlmemError(
                f'line {lines[used[0]]} has the value "{column[used[0]]}" beyond the {count(len(names), "column")} '
                "that the header names. Look for a separator inside a cell; if the header is further down, set skip."
            )
        if len(used):
            columns[name or f"column_{position + 1}"] = column
    return columns
