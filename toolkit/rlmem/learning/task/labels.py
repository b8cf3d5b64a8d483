"""The values of a column as codes, whatever their dtype."""

import json
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Integers
from rlmem.core.wording import label


class Labels:
    """Codes for the values of several columns. Values that read the same, such as 1, 1.0 and "1", share a code."""

    def __init__(self, values: Any = ()) -> None:
        self.codes: dict[str, int] = {}
        self.values: list[Any] = []
        for value in values:
            self.code(value)

    def code(self, value: Any) -> int:
        """The value's code, or -1 for a blank."""
        text = label(value).strip()
        if text and text not in self.codes:
            self.codes[text] = len(self.values)
            self.values.append(value)
        return self.codes.get(text, -1)

    def encode(self, column: pd.Series) -> Integers:
        codes, levels = pd.factorize(column)
        # A missing cell has the code -1, which picks the final -1.
        return np.array([*map(self.code, levels.tolist()), -1], dtype=np.int64)[codes]

    def order(self) -> list[int]:
        """The codes, sorted by their values: numbers first, then text."""
        keys = [(0, v, "") if isinstance(v, int | float) else (1, 0, str(v).strip()) for v in self.values]
        return sorted(range(len(keys)), key=keys.__getitem__)


def ranks(column: pd.Series) -> Integers:
    """Each value's place among the sorted distinct values, or -1 for a blank."""
    labels = Labels()
    codes = labels.encode(column)
    return np.append(np.argsort(labels.order()), -1).astype(np.int64)[codes]


def holds(column: pd.Series, values: Any) -> Flags:
    """Which cells read as one of `values`."""
    labels = Labels(values)
    listed, codes = len(labels.values), labels.encode(column)
    return (codes >= 0) & (codes < listed)


def setting(key: str, values: Any) -> str:
    """A line of a task, which reads the same in Python and in a study file: `missed = [0]`."""
    written = (label(v) if type(v) in (int, float) else json.dumps(label(v), ensure_ascii=False) for v in values)
    return f"{key} = [{', '.join(written)}]"
