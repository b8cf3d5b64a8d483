"""Excel and OpenDocument workbooks, through calamine."""

import io
import re
import zipfile
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.wording import label
from rlmem.data.formats.cell_types import NUMERALS
from rlmem.data.formats.sheet import Grid, NoRowsError, SeveralTablesError, grid_of, readable

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MOST_UNPACKED_BYTES = 400 * 2**20
MOST_CELLS = 20_000_000
_CELL = rb"<(?:\w+:)?c\b"
_LAST_VALUE = re.compile(rb"(?s).*" + _CELL + rb"([^>]*)>\s*<(?:\w+:)?(?:v|is|f)\b")
_WITH_COMMA = re.compile(NUMERALS[","])


def read_worksheet(content: bytes, sheet: str | None, decimal: str | None, skip: int) -> Grid:
    """Its cells as text with decimal points, so that titles and blanks follow the same rules as in a text file."""
    from python_calamine import CalamineWorkbook

    with readable("a workbook"):
        if zipfile.is_zipfile(io.BytesIO(content)):
            _require_small(zipfile.ZipFile(io.BytesIO(content)))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        load = partial(workbook.get_sheet_by_name, load_merged_cells=False)
        names = workbook.sheet_names if sheet is None else [sheet]
        require_choice("sheet", names[0], workbook.sheet_names)
        if len(names) > 1:
            names = [name for name in names if load(name).height] or names[:1]
        if len(names) > 1:
            raise SeveralTablesError("sheets", names)
        found: Any = load(names[0])
    if not found.height or found.total_height < skip:
        raise RlmemError(f"it has nothing below row {skip}.") if skip else NoRowsError("it is empty.")
    # Of a run of empty rows only the first is kept, since one stray cell can have a million above it.
    lines, batches, rows, was_empty = [], [], [], False
    for line, row in islice(enumerate(found.iter_rows(preserve_errors=True), 1), skip, None):
        is_empty = row.count("") == len(row)
        if not (is_empty and was_empty):
            lines.append(line)
            rows.append([_cell_text(cell, decimal) for cell in row])
        was_empty = is_empty
        if len(rows) * len(row) > 100_000:
            batches.append(grid_of(rows))
            rows = []
    cells = pa.concat_tables([*batches, grid_of(rows)] if rows else batches).combine_chunks()
    return Grid(cells, np.array(lines), np.full(len(cells), cells.num_columns))


def _require_small(archive: zipfile.ZipFile) -> None:
    """calamine takes memory for the whole rectangle up to the last value, whatever size the sheet claims to have."""
    if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED_BYTES:
        raise RlmemError("it unpacks to more than the limit of 400 MiB for a workbook. Save the sheet as CSV.")
    for part in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)):
        xml, start, height, width = archive.read(part), 0, 0, 0
        for row, end in enumerate(re.finditer(rb"</(?:\w+:)?row>", xml), 1):
            if last := _LAST_VALUE.match(xml, start, end.start()):
                if place := re.search(rb"""\br=["']([A-Z]+)([0-9]+)""", last[1]):
                    column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(place[1])))
                    height, width = max(height, int(place[2])), max(width, column)
                else:
                    height, width = row, max(width, len(re.findall(_CELL, last[0])))
            if height * width > MOST_CELLS:
                raise RlmemError(
                    f"a sheet has values as far as row {height:,} and column {width:,}, past the limit of "
                    f"{MOST_CELLS:,} cells for a workbook. Delete any stray cell, or save the sheet as CSV."
                )
            start = end.end()


def _cell_text(cell: object, decimal: str | None) -> str:
    """A numeric cell is exact. Only a number that was typed as text can have another decimal mark."""
    if not isinstance(cell, str):
        return label(getattr(cell, "value", cell))  # that of an error, such as #DIV/0!
    if decimal == "." or not _WITH_COMMA.fullmatch(cell.strip()):
        return cell
    if decimal is None and "," in cell:
        raise RlmemError(f'a text cell holds "{cell}". Set decimal to "," if that is a number, or to "." if not.')
    return cell.replace(".", "").replace(",", ".") if decimal == "," else cell
