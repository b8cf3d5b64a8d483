"""Rows that are not trials, and values that cannot be measurements."""

import json
import re

import numpy as np
import pandas as pd

from rlmem.core.wording import count, label

_TIME = re.compile(r"(?i:(^|[\W_])(rt|latency|(reaction|response)[\W_]?time)($|[\W_]))|[a-z]RT$")
_CODES = (-99, -999, -9999, 99, 999, 9999)
# How many times further out than every other value a code must lie.
_FAR = 5


def psychopy_trials(cells: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Leave out PsychoPy's rows for instructions and the ends of loops, which no innermost loop counts."""
    counters = [
        cells[name].str.contains(r"^\s*\d").to_numpy() for name in cells if name.endswith((".thisN", ".thisTrialN"))
    ]
    counters = [rows for rows in counters if rows.any()]
    innermost = [
        rows for rows in counters if not any((inner <= rows).all() and (inner < rows).any() for inner in counters)
    ]
    trials = np.any(innermost, axis=0)
    if not counters or trials.all():
        return cells, []
    note = f"Set apart {count(int((~trials).sum()), 'row')} outside PsychoPy's trial loops; they are not missed trials."
    return cells[trials], [note]


def missing_code(name: str, values: pd.Series) -> str | None:
    """A sentence if the column seems to hold a code for "no value", such as a time of -1 or a rating of -99."""
    if values.dtype.kind not in "iuf":
        return None
    distinct = np.sort(values.dropna().unique().astype(float))
    if len(distinct) < 3:
        return None
    low, high = distinct[0], distinct[-1]
    if _TIME.search(name) and low < 0 <= distinct[1] and low.is_integer():
        code, what = low, "an impossible time"
    elif low in _CODES and low < 0 <= distinct[1]:
        code, what = low, "its only negative value"
    elif high in _CODES and high > _FAR * np.abs(distinct[:-1]).max():
        code, what = high, "far above all its other values"
    else:
        return None
    return (
        f'The column "{name}" has {label(float(code))}, {what}, in {count(int((values == code).sum()), "row")}. '
        f"If it stands for no value, read the file with missing = {{ {json.dumps(name)} = [{label(float(code))}] }}."
    )
