"""Descriptive statistics."""

import numpy as np
import pandas as pd

from rlmem.core.arguments import Names, as_list, require_distinct
from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import is_blank, rows_to_analyse
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.registry import analysis
from rlmem.core.result import Mention, Result
from rlmem.core.wording import count, label, name_values, quoted
from rlmem.formula.variables import beside, finite_column, is_text, level_codes, split_rows

STATISTICS = ["n", "mean", "sd", "se", "median", "min", "max", "sum"]
MOST_CELLS = 1_000_000


def _check(columns: Names, by: Names | None) -> None:
    if not as_list(columns):
        raise RlmemError("columns: name at least one column to describe.")
    require_distinct(as_list(columns) + as_list(by))


@analysis(columns=("columns", "by"), check=_check, quick=True, tests=False)
def describe(data: pd.DataFrame, columns: Names, *, by: Names | None = None) -> Result:
    """Summarise columns, overall or within the groups of `by`.

    Args:
        columns: The name of a column, or a list of names.
        by: Columns whose groups are each summarised apart.

    Returns:
        A table with `term`, the `by` columns, `n`, `mean`, `sd` (divisor n − 1), `se`, `median`, `min`, `max` and
        `sum`: a row for each column and group. A text or categorical column gives a row for each level, with a
        term such as `sex "F"`, its count as `n` and its `share` of the group's non-blank cells. `summary` has the
        numbers of rows, `n`, and of `groups`.
    """
    names, groups = as_list(columns), as_list(by)
    require_columns(data, names + groups)
    keep, notes = rows_to_analyse(data, groups)
    keys, positions = split_rows(data.loc[keep, groups], groups)
    by_group, mentions = [], []
    for name in names:
        values = data[name][keep]
        filled = ~is_blank(values)
        if not filled.all():
            notes.append(f'Left out {count(int((~filled).sum()), "blank cell")} of "{name}".')
        used = [rows[filled[rows]] for rows in positions]
        if is_text(values) and filled.any():
            if values.dtype != "category" and pd.to_numeric(values[filled], errors="coerce").notna().mean() > 0.5:
                finite_column(data, name)  # mostly numbers: name the cell that is not one, rather than count each value
            codes = np.zeros(len(values), dtype=int)
            codes[filled], levels = level_codes(values[filled])
            if len(levels) * len(positions) > MOST_CELLS:
                raise RlmemError(f'columns: "{name}" has too many levels ({len(levels):,}) to count in each group.')
            by_group += [_counts(name, levels, codes[rows]) for rows in used]
            mentions += [Mention(name, (f'{name} "', label(level), '"')) for level in levels]
        else:
            numbers = finite_column(data, name)[keep]
            by_group += [[{"term": str(name), **summarise(numbers[rows])}] for rows in used]
    shares = ["share"] if mentions else []
    table = pd.DataFrame([row for rows in by_group for row in rows], columns=["term", *STATISTICS, *shares])
    row_groups = np.repeat(np.tile(keys.index, len(names)), [len(rows) for rows in by_group])
    within = f" by {quoted(groups, ' and ')}" if groups else ""
    return Result(
        table=beside(table[["term"]], keys.iloc[row_groups], table.drop(columns="term")),
        summary={"n": int(keep.sum()), "groups": len(positions)},
        method=f"Descriptive statistics{within}; standard deviations use n − 1.",
        notes=tuple(notes),
        mentions=tuple(mentions),
    )


def _counts(name: str, levels: list, codes: Integers) -> list[dict]:
    return [
        {"term": name_values(name, [level]), "n": n, "share": n / len(codes) if len(codes) else np.nan}
        for level, n in zip(levels, np.bincount(codes, minlength=len(levels)), strict=True)
    ]


def summarise(values: Floats) -> dict[str, float]:
    """The `STATISTICS` that a sample without blanks has."""
    n = len(values)
    if n == 0:
        return {"n": 0}
    sd = values.std(ddof=1) if n > 1 else np.nan
    found = [n, values.mean(), sd, sd / np.sqrt(n), np.median(values), values.min(), values.max(), values.sum()]
    return dict(zip(STATISTICS, found, strict=True))
