"""The series within which AR(1) errors are correlated."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import numeric_column
from rlmem.core.errors import RlmemError
from rlmem.core.wording import name_values
from rlmem.formula import Design
from rlmem.formula.values import read_categories
from rlmem.mixed.families.base.outcome import require_values


def read_ar1(ar1: object) -> tuple[str, tuple[str, ...]]:
    """The time column and the columns that mark a series, from the `ar1` argument."""
    if isinstance(ar1, Mapping) and set(ar1) == {"time", "group"}:
        ar1 = (ar1["time"], ar1["group"])
    if isinstance(ar1, list | tuple) and len(ar1) == 2:
        time, groups = ar1[0], tuple(ar1[1]) if isinstance(ar1[1], list | tuple) else (ar1[1],)
        if groups and all(isinstance(name, str) for name in (time, *groups)) and time not in groups:
            return time, groups
    raise RlmemError(
        'ar1: name the trial number and the series, as in ("trial", "subject") or ("trial", ["subject", "block"]).'
    )


@dataclass(frozen=True)
class Series:
    """Each row's series and trial number."""

    codes: Integers
    count: int
    time: Integers

    def gaps(self, order: Integers) -> Integers:
        """For rows sorted by series and time, the distance from the row before; 0 where a series begins."""
        time = self.time[order]
        return np.where(np.diff(self.codes[order], prepend=-1) == 0, np.diff(time, prepend=0), 0)


def series_of(design: Design, time: str, groups: tuple[str, ...]) -> Series:
    times = numeric_column(design.source, time)[design.rows]
    require_values(
        time, times, design.rows, (times == np.round(times)) & (np.abs(times) <= 2**53), "whole numbers for ar1"
    )
    codes = np.zeros(design.n, dtype=np.int64)
    for group in groups:
        value = read_categories(design.source[group], group)
        codes = pd.factorize(codes * len(value.levels) + value.data[design.rows].astype(np.int64), sort=True)[0]
    series = Series(codes, int(codes.max()) + 1, times.astype(np.int64))
    order = np.lexsort((series.time, codes))
    repeated = order[1:][(np.diff(codes[order]) == 0) & (np.diff(series.time[order]) == 0)]
    if len(repeated):
        row = repeated[0]
        where = ", ".join(name_values(group, [design.source[group].iloc[design.rows[row]]]) for group in groups)
        raise RlmemError(
            f"ar1: {time} {series.time[row]} occurs twice for {where}. If the numbers start again in each block, add "
            f'the block to the series: ar1=("{time}", ["{groups[0]}", "block"]).'
        )
    if series.count == design.n:
        raise RlmemError(f"ar1: every series ({', '.join(groups)}) has a single row, so no errors can be correlated.")
    return series


def correlate(noise: Floats, gaps: Integers, phi: float) -> Floats:
    """Turn independent normal noise into AR(1) errors of the same variance."""
    from scipy.linalg import solve_banded

    correlation = np.where(gaps > 0, phi**gaps, 0)
    bands = np.array([np.ones(len(gaps)), -np.roll(correlation, -1)])
    return solve_banded((1, 0), bands, noise * np.sqrt(1 - correlation**2))
