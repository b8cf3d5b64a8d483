"""Rows that are not trials, and values that cannot be measurements."""

import json
import re

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.wording import count, label, name_values
from rlmem.data.formats.cell_types import is_numeral, is_word
from rlmem.data.formats.delimited import Text

_TIME = re.compile(r"(?i:(^|[\W_])(rt|latency|(reaction|response)[\W_]?time)($|[\W_]))|[a-z]RT$")
_REMARK = re.compile(r"|-+|[–—]|\[.*\]|\(.*\)")
_UNIT = re.compile(
    r"(?i)(in )?(%|[$€£°]|[mµ]?s|m?secs?|(milli)?seconds|min(utes|s)?|h|hours|days|months|y|yrs?|years|[cm]?m|k?g|px|"
    r"pixels|deg(rees)?|hz|bpm|[mµ]v|points|pts|cents|eur|usd|gbp|percent|count|n|a\.?u\.?)"
)
_CODES = (-99, -999, -9999, 99, 999, 9999)
# How many times further out than every other value a code must lie.
_FAR = 5


def psychopy_trials(text: Text) -> tuple[Text, list[str]]:
    """Leave out PsychoPy's rows for instructions and the ends of loops, which no innermost loop counts."""
    counters = [
        np.array([cell.lstrip()[:1].isdigit() for cell in cells])
        for name, cells in text.columns.items()
        if name.endswith((".thisN", ".thisTrialN"))
    ]
    counters = [rows for rows in counters if rows.any()]
    innermost = [
        rows for rows in counters if not any((inner <= rows).all() and (inner < rows).any() for inner in counters)
    ]
    trials = np.any(innermost, axis=0)
    if not counters or trials.all():
        return text, []
    note = f"Set apart {count(int((~trials).sum()), 'row')} outside PsychoPy's trial loops; they are not missed trials."
    return text.rows(trials), [note]


def without_units(text: Text) -> tuple[Text, list[str]]:
    """Leave out a row of units under the header. Other words there, above numbers, could be data and are refused."""
    first = {name: cells[0].strip() for name, cells in text.columns.items()}
    if any(map(is_numeral, first.values())):
        return text, []
    below = {name: set(cells[1:]) for name, cells in text.columns.items() if first[name]}
    numeric = [name for name, texts in below.items() if any(map(is_numeral, texts)) and not any(map(is_word, texts))]
    labels = [name for name in below if name not in numeric and not _REMARK.fullmatch(first[name])]
    words = [name for name in numeric if is_word(first[name])]
    units = [name for name in numeric if _REMARK.fullmatch(first[name]) or _UNIT.fullmatch(first[name])]
    if units and units == numeric and not labels and len(first) > 1:
        return text.rows(slice(1, None)), ["Skipped 1 row of units under the header."]
    if len(words) > (1 if labels else 0):
        raise RlmemError(
            f'line {text.lines[0]} has words, such as "{first[words[0]]}", above the numbers in '
            f"{name_values('columns', words)}. Delete it if it belongs to the header; if the words stand for no value, "
            "list them in missing."
        )
    return text, []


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
