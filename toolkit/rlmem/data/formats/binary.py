"""Parquet, SPSS, Stata and R files, which have names and types of their own."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.data.formats.sheet import Labels, NoRowsError, Record, Sheet, readable, require_size


def read_parquet(file: Path, record: Record) -> Sheet:
    from pyarrow import parquet

    with readable("a Parquet file"):
        opened = parquet.ParquetFile(io.BytesIO(file.read_bytes()))
        require_size(opened.metadata.num_rows, opened.metadata.num_columns)
        data = opened.read().to_pandas()
    return typed_sheet(data.reset_index(drop=not any(data.index.names)), record)


def read_labelled(file: Path, record: Record) -> Sheet:
    """SPSS or Stata. Declared missing values are blank. The labels wait until the files are stacked."""
    import pyreadstat

    is_stata = file.suffix.lower() == ".dta"
    read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    with readable("a Stata file" if is_stata else "an SPSS file"):
        _, header = read(file, metadataonly=True)
        require_size(header.number_rows or 0, header.number_columns or 0)
        data, header = read(file)
        declared = read(file, user_missing=True)[0].count() - data.count()
    for name, cells in declared.items():
        record.changed("Blanked as the file's own missing codes", name, cells)
    sheet = typed_sheet(data, record)
    for name, labels in header.variable_value_labels.items():
        if (measure := header.variable_measure.get(name)) != "scale":
            sheet.labels[name] = Labels(labels, ordered=measure == "ordinal")
    return sheet


def read_rds(file: Path, record: Record) -> Sheet:
    import rdata

    with readable("an R data file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of classes such as a tibble's, which is read as the data frame that it is
        data = rdata.read_rds(file, default_encoding="utf-8")
    if not isinstance(data, pd.DataFrame):
        raise RlmemError("it holds no data frame. Save one with saveRDS().")
    require_size(*data.shape)
    # R's integers come as a type that can hold blanks, whether or not they do.
    integers = {name: float if values.hasnans else np.int64 for name, values in data.select_dtypes("integer").items()}
    named_rows = not all(str(name).isdigit() for name in data.index)
    return typed_sheet(data.astype(integers).reset_index(drop=not named_rows, names="column_1"), record)


def typed_sheet(data: pd.DataFrame, record: Record) -> Sheet:
    """Text follows the same rules for spaces as in any file."""
    names = pd.Index([str(name).strip() for name in data])
    if names.has_duplicates:
        raise RlmemError(f'it has the column "{names[names.duplicated()][0]}" twice. Rename one of them.')
    if data.empty:
        raise NoRowsError("it has no rows of data.")
    columns = {}
    for name, (_, values) in zip(names, data.items(), strict=True):
        if pd.api.types.infer_dtype(values) == "string":
            written = pd.Series(values.to_numpy(dtype=object, na_value=None).tolist())
            values = written.str.strip()
            record.changed("Trimmed of spaces", name, (written.notna() & (values != written)).sum())
            values = values.str.normalize("NFC").mask(values == "")
        columns[name] = values
    return Sheet(columns, np.arange(len(data)) + 1)
