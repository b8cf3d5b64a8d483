"""A `Result` of the user's own, put into the form that reports and files expect."""

from dataclasses import replace
from typing import Any

import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.errors import RlmemError
from rlmem.core.result import Result


def tidied(result: Result) -> Result:
    return replace(
        result,
        table=as_table(result.table, "a result's table"),
        details={str(name): as_table(table, f'the detail "{name}"') for name, table in result.details.items()},
        notes=tuple(as_list(result.notes)),
        caveats=tuple(as_list(result.caveats)),
        id_columns=tuple(as_list(result.id_columns)),
    )


def as_table(table: Any, what: str) -> pd.DataFrame:
    """Only columns are shown and stored, so an index that labels the rows becomes one."""
    if isinstance(table, pd.Series):
        table = table.to_frame("value" if table.name is None else table.name)
    if not isinstance(table, pd.DataFrame):
        raise RlmemError(f"{what} must be a DataFrame, not {type(table).__name__}.")
    if isinstance(table.columns, pd.MultiIndex):
        table = table.set_axis([" ".join(map(str, names)).strip() for names in table.columns], axis=1)
    names = table.index.names
    has_labels = any(names) or (len(table) > 0 and table.index.dtype.kind not in "iu")
    return table.reset_index(drop=not has_labels or set(names) <= set(table)).rename(columns=str)
