"""Taking columns out of a user's table: as numbers, and with every dropped row counted."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.wording import count


def numeric_column(data: pd.DataFrame, column: str) -> NDArray[np.float64]:
    """The column as floats, with NaN for blanks. Text is refused with its row, counted from 1."""
    require_columns(data, [column])
    values = data[column]
    if not pd.api.types.is_numeric_dtype(values):
        parsed = pd.to_numeric(values.astype(object), errors="coerce")
        words = parsed.isna().to_numpy() & ~is_blank(values)
        if words.any():
            row = words.argmax()
            raise RlmemError(f'The column "{column}" must hold numbers, but row {row + 1} holds "{values.iloc[row]}".')
        values = parsed
    return values.to_numpy(dtype=float, na_value=np.nan)


def is_blank(values: pd.Series) -> NDArray[np.bool_]:
    """Which cells are missing, or are text with nothing but spaces."""
    if pd.api.types.is_numeric_dtype(values):
        return np.isnan(values.to_numpy(dtype=float, na_value=np.nan))  # a nullable column can hold NaN beside NA
    codes, levels = pd.factorize(values)
    # A missing cell has the code -1, which picks the final True.
    return np.array([isinstance(level, str) and not level.strip() for level in levels] + [True])[codes]


def with_columns(data: pd.DataFrame, columns: Mapping[Any, Any]) -> pd.DataFrame:
    """`data.assign`, for names that users choose: that method refuses a column called "self", or 3."""
    data = data.assign()  # a copy, which pandas 3 puts off until it is needed
    for name, values in columns.items():
        data[name] = values
    return data


def complete_rows(data: pd.DataFrame, columns: Iterable[str]) -> tuple[NDArray[np.bool_], list[str]]:
    """Which rows have a value in all `columns`, and a note that counts the others by the first column they lack."""
    names = list(dict.fromkeys(columns))
    require_columns(data, names)
    return rows_without({name: is_blank(data[name]) for name in names}, len(data))


def rows_to_analyse(data: pd.DataFrame, columns: Iterable[str]) -> tuple[NDArray[np.bool_], list[str]]:
    """`complete_rows`, of which there must be some."""
    keep, notes = complete_rows(data, columns)
    if not keep.any():
        raise RlmemError(" ".join(["There are no rows to analyse.", *notes]))
    return keep, notes


def rows_without(blanks: Mapping[str, NDArray[np.bool_]], rows: int) -> tuple[NDArray[np.bool_], list[str]]:
    """`complete_rows`, from the rows in which each variable is blank."""
    keep = np.ones(rows, dtype=bool)
    causes = []
    for name, blank in blanks.items():
        lost = keep & blank
        if lost.any():
            causes.append(f'{lost.sum():,} with no "{name}"')
            keep &= ~lost
    dropped = int((~keep).sum())
    return keep, [f"Dropped {count(dropped, 'row')} of {rows:,}: {', '.join(causes)}."] if dropped else []
