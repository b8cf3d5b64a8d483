"""Excel, Parquet and SPSS files, each through its library."""

import csv
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.wording import label, name_values
from rlmem.data.formats.cell_types import NUMERALS
from rlmem.data.formats.delimited import require_size

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MOST_UNPACKED_BYTES = 2**31


def sheet_as_text(content: bytes, sheet: str | None, decimal: str | None) -> bytes:
    """A worksheet as CSV with decimal points, so that titles and empty rows follow the same rules as there."""
    from python_calamine import CalamineWorkbook

    with _readable("a workbook"):
        if zipfile.is_zipfile(io.BytesIO(content)):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
            if sum(part.file_size for part in parts) > MOST_UNPACKED_BYTES:
                raise RlmemError("it unpacks to more than the limit of 2 GiB.")
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None:
            require_choice("sheet", sheet, workbook.sheet_names)
        names = [sheet] if sheet is not None else workbook.sheet_names
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        filled = [found for found in sheets if found.height]
    if len(filled) > 1:
        raise RlmemError(f"it has data in {name_values('sheets', [found.name for found in filled])}. Set sheet to one.")
    if not filled:
        raise RlmemError("it is empty.")
    require_size(filled[0].total_height, filled[0].total_width)
    text = io.StringIO()
    csv.writer(text).writerows(
        [[_cell_text(cell, decimal) for cell in row] for row in filled[0].to_python(skip_empty_area=False)]
    )
    return text.getvalue().encode()


def _cell_text(cell: object, decimal: str | None) -> str:
    """A numeric cell is exact. Only a number that was typed as text can have another decimal mark."""
    if not isinstance(cell, str) or decimal == "." or not NUMERALS[","].fullmatch(cell.strip()):
        return label(cell)
    if decimal is None and "," in cell:
        raise RlmemError(f'a text cell holds "{cell}". Set decimal to "," if that is a number, or to "." if not.')
    return cell.replace(".", "").replace(",", ".") if decimal == "," else cell


def read_parquet(content: bytes) -> tuple[pd.DataFrame, list[str]]:
    from pyarrow import parquet

    with _readable("a Parquet file"):
        file = parquet.ParquetFile(io.BytesIO(content))
        require_size(file.metadata.num_rows, file.metadata.num_columns)
        data = file.read().to_pandas()
    return data.reset_index(drop=not any(data.index.names)), []


def read_spss(file: Path) -> tuple[pd.DataFrame, list[str]]:
    """Declared missing values are blank. A variable with a label for every value is categorical, unless Scale."""
    import pyreadstat

    with _readable("an SPSS file"):
        _, header = pyreadstat.read_sav(file, metadataonly=True)
        require_size(header.number_rows or 0, header.number_columns or 0)
        data, header = pyreadstat.read_sav(file)
    labelled = []
    for column, labels in header.variable_value_labels.items():
        used = sorted(data[column].dropna().unique())
        names = [labels.get(code) for code in used]
        measure = header.variable_measure.get(column)
        if measure != "scale" and None not in names and len(set(names)) == len(names):
            data[column] = pd.Categorical(data[column].map(labels), names, ordered=measure == "ordinal")
            labelled.append(column)
    note = f"Read by their value labels, in the order of the codes: {name_values('columns', labelled)}."
    return data, [note] if labelled else []


@contextmanager
def _readable(kind: str) -> Iterator[None]:
    # Each library has its own exceptions for a damaged file, with no common base.
    try:
        yield
    except RlmemError:
        raise
    except Exception as error:
        raise RlmemError(f"it cannot be read as {kind} ({error}).") from None
