"""Refusing a test between cells on people's estimates that were shrunk within those cells.

Shrinking draws each cell's people together, so such a test finds a difference wherever the cells' means differ by
chance. The mark is a column, so that it survives a merge and a saved file.
"""

from collections.abc import Collection, Sequence

import pandas as pd

from rlmem.core.errors import RlmemError

SHRUNK_WITHIN = "shrunk_within"
SEPARATED = 0.5  # of a column's variance lies between the cells, if it stands for them


def refuse_test_between_cells(
    data: pd.DataFrame, outcomes: Collection[str], tested: Collection[str], held: Sequence[str]
) -> None:
    """`tested` are all columns of the test, `outcomes` those that may be explained, and `held` those kept constant."""
    data = data.loc[data[SHRUNK_WITHIN].notna().to_numpy(), ~data.columns.duplicated()]
    cell = data[SHRUNK_WITHIN]
    if cell.nunique() < 2 or any(_stands_for(data, name, cell) for name in held if name in data):
        return
    for outcome in (name for name in outcomes if name in data and _shrunken(data, name)):
        for other in (name for name in tested if name in data and name != outcome):
            if _separates(data[other], cell):
                raise RlmemError(
                    f'"{outcome}" was shrunk towards the mean of each cell of a hierarchical fit, and "{other}" '
                    "differs between those cells, so this test would find an effect where there is none. Use the fit's "
                    'details["differences"], or fit without by. To follow a paper that made this test, leave out the '
                    f'column "{SHRUNK_WITHIN}".'
                )


def _shrunken(data: pd.DataFrame, name: str) -> bool:
    """Whether it is a posterior median, or in the same order as one."""
    if not pd.api.types.is_float_dtype(data[name]):
        return False
    medians = [column for column in data if f"{column}_hdi_low" in data and data[column].nunique() > 1]
    return data[name].nunique() > 1 and any(abs(data[name].corr(data[each], "spearman")) > 0.9999 for each in medians)


def _separates(column: pd.Series, cell: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        return bool(column.groupby(cell, observed=True).transform("mean").var() > SEPARATED * column.var())
    return column.nunique() > 1 and column.groupby(cell, observed=True).nunique().max() == 1


def _stands_for(data: pd.DataFrame, name: str, cell: pd.Series) -> bool:
    return data[name].nunique() == cell.nunique() and _separates(data[name].astype(str), cell)
