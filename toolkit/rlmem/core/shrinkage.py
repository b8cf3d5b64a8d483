"""Refusing a test between cells on people's estimates that were shrunk within those cells.

Shrinking draws each cell's people together, so such a test finds a difference wherever the cells' means differ by
chance. A column marks the cells, even in a saved file. In a table without it, the estimates are known by their values,
since nothing else survives every selection, merge and pivot.
"""

from collections.abc import Collection, Sequence

import pandas as pd

from rlmem.core.errors import RlmemError

SHRUNK_WITHIN = "shrunk_within"
SEPARATED = 0.5  # of a column's variance lies between the cells, if it stands for them
DECIMALS = 9  # these outlast a mean of equal values
ROUND = 4  # a value with no more decimals could be anything's

_CELLS: dict[float, object] = {}  # of each shrunken estimate that this process has met


def remember_shrunken(table: pd.DataFrame) -> None:
    if SHRUNK_WITHIN in table and table[SHRUNK_WITHIN].nunique() > 1:
        for name in _medians(table):
            _remember(table[name], table[SHRUNK_WITHIN])


def remember_derived(values: pd.Series, data: pd.DataFrame, sources: Collection[str]) -> None:
    """What is computed from shrunken estimates alone is shrunken too."""
    cells = [_known_cells(data[name]) for name in sources] if _CELLS and values.dtype.kind == "f" else []
    if cells and all(cell is not None for cell in cells):
        _remember(values, cells[0])


def may_be_shrunken(data: pd.DataFrame) -> bool:
    return bool(_CELLS) or SHRUNK_WITHIN in data


def refuse_test_between_cells(
    data: pd.DataFrame, outcomes: Collection[str], tested: Collection[str], held: Sequence[str]
) -> None:
    """`tested` are all columns of the test, `outcomes` those that may be explained, and `held` those kept constant."""
    data = data.loc[:, ~data.columns.duplicated()]
    for outcome in (name for name in outcomes if name in data):
        cell = _cells_of(data, outcome)
        if cell is None or cell.nunique() < 2:
            continue
        rows, cell = data[cell.notna().to_numpy()], cell.dropna()
        if any(_stands_for(rows, name, cell) for name in held if name in rows):
            continue
        for other in (name for name in tested if name in rows and name != outcome):
            if _separates(rows[other], cell):
                raise RlmemError(
                    f'"{outcome}" was shrunk towards the mean of each cell of a hierarchical fit, and "{other}" '
                    "differs between those cells, so this test would find an effect where there is none. Use the fit's "
                    'details["differences"], or fit without by. To follow a paper that made this test, give the table '
                    f'a column "{SHRUNK_WITHIN}" that is 0 in every row.'
                )


def _remember(values: pd.Series, cells: pd.Series) -> None:
    telling = (values.notna() & (values.round(DECIMALS) != values.round(ROUND))).to_numpy(dtype=bool)
    _CELLS.update(zip(values[telling].round(DECIMALS), cells[telling], strict=True))


def _known_cells(values: pd.Series) -> pd.Series | None:
    if values.dtype.kind != "f" or _CELLS.keys().isdisjoint(values.dropna().head(20).round(DECIMALS)):
        return None
    cells = values.round(DECIMALS).map(_CELLS)
    return cells if cells.count() > values.count() / 2 else None


def _medians(data: pd.DataFrame) -> list[str]:
    return [name for name in data if f"{name}_hdi_low" in data and data[name].dtype.kind == "f"]


def _cells_of(data: pd.DataFrame, outcome: str) -> pd.Series | None:
    """Each row's cell, if the outcome is a shrunken estimate or in the same order as one."""
    if data[outcome].dtype.kind != "f":
        return None
    known = {name: cells for name in data if (cells := _known_cells(data[name])) is not None}
    if SHRUNK_WITHIN in data:
        known = dict.fromkeys([*known, *_medians(data)], data[SHRUNK_WITHIN])
    for name, cells in known.items():
        varies = min(data[name].nunique(), data[outcome].nunique()) > 1
        if varies and abs(data[outcome].corr(data[name], "spearman")) > 0.9999:
            return cells
    return None


def _separates(column: pd.Series, cell: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        return bool(column.groupby(cell, observed=True).transform("mean").var() > SEPARATED * column.var())
    return column.nunique() > 1 and column.groupby(cell, observed=True).nunique().max() == 1


def _stands_for(data: pd.DataFrame, name: str, cell: pd.Series) -> bool:
    return data[name].nunique() == cell.nunique() and _separates(data[name].astype(str), cell)
