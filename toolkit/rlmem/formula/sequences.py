"""The functions of the expression language that go along the rows of each group, in a stated order."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.wording import count
from rlmem.formula.categories import on_one_scale
from rlmem.formula.functions import TRUE, Function, column_of, whole
from rlmem.formula.operators import by_row
from rlmem.formula.scope import Scope
from rlmem.formula.values import Value, level_numbers, number

# These arguments take a column, or several in c().
KEY_ARGUMENTS = ("by", "order_by")
Keys = tuple[Value, ...]


def _sortable(scope: Scope, key: Value) -> Floats:
    """Text goes by the numbers in it, so that "trial 10" follows "trial 9"."""
    data = by_row(key).data
    if key.kind == "text" and np.isnan(spelt := level_numbers(key.levels)).any():
        padded = [re.sub(r"\d+", lambda found: found[0].zfill(30), level) for level in key.levels]
        data = key.per_level(np.argsort(np.argsort(padded)))
    elif key.kind == "text":
        data = key.per_level(spelt)
    return np.broadcast_to(data, len(scope.data))


def _grouped(scope: Scope, values: Floats, by: Keys, order_by: Keys = ()) -> SeriesGroupBy:
    """The values by group and in order, without the rows that lack a group or a place."""
    if scope.is_new:
        raise RlmemError(f"{scope.call} has no meaning for new rows. Make it a column of the data before fitting.")
    rows = len(scope.data)
    groups = [np.broadcast_to(by_row(key).data, rows) for key in by] or [np.zeros(rows)]
    keys = pd.DataFrame(dict(enumerate([*groups, *(_sortable(scope, key) for key in order_by)]))).dropna()
    if order_by:
        if len(tied := keys.index[keys.duplicated()]):
            raise RlmemError(
                f"In {scope.call}, row {tied[0] + 1} has the same place as an earlier row of its group. "
                "Add a column to by or to order_by, as in order_by = c(block, trial)."
            )
        keys = keys.sort_values(list(keys))
    return pd.Series(np.broadcast_to(values, rows)).loc[keys.index].groupby([keys[at] for at in range(len(groups))])


def _in_rows(scope: Scope, values: pd.Series) -> Floats:
    return values.reindex(range(len(scope.data))).to_numpy(dtype=float)


def _shift(direction: int) -> Function:
    def shift(
        scope: Scope, x: Value, n: Value = TRUE, default: Value | None = None, *, by: Keys = (), order_by: Keys
    ) -> Value:
        steps, x = direction * whole(scope, n, "n", 0, 1_000_000), by_row(x)
        fill = np.nan
        if default is not None:
            if default.data.ndim:
                raise RlmemError(f"In {scope.call}, default must be a single value.")
            x, default = on_one_scale([x, default])
            fill = float(default.data)
        distances = _grouped(scope, _sortable(scope, order_by[-1]), by, order_by).diff()
        if (distances == 1).sum() > (gaps := int((distances > 1).sum())) > 0:
            scope.notes.append(f'{scope.call} reaches over {count(gaps, "gap")} in "{order_by[-1].name}".')
        return replace(x, data=_in_rows(scope, _grouped(scope, x.data, by, order_by).shift(steps, fill_value=fill)))

    return shift


def _row_number(scope: Scope, *, by: Keys = (), order_by: Keys = ()) -> Value:
    return number(_in_rows(scope, _grouped(scope, np.zeros(1), by, order_by).cumcount() + 1))


def _cumsum(scope: Scope, x: Value, *, by: Keys = (), order_by: Keys) -> Value:
    return number(_in_rows(scope, _grouped(scope, column_of(scope, x), by, order_by).cumsum()))


def _rank(scope: Scope, x: Value, *, by: Keys = ()) -> Value:
    return number(_in_rows(scope, _grouped(scope, x.data if x.kind == "ordered" else column_of(scope, x), by).rank()))


ALONG_ROWS: dict[str, Function] = {
    "lag": _shift(1),
    "lead": _shift(-1),
    "row_number": _row_number,
    "cumsum": _cumsum,
    "rank": _rank,
}
