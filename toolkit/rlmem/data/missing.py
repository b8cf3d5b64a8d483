"""Codes that the user declares to mean "no value"."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.arguments import as_list
from rlmem.core.errors import require_choice
from rlmem.core.wording import count, label

Codes = Sequence[str | float]
Missing = Codes | Mapping[str, Codes]


def coded_cells(columns: Mapping[str, Any], missing: Missing) -> tuple[dict[str, NDArray[np.bool_]], list[str]]:
    """Where each column holds a code, and their counts: -1 may be a code in one column and real in another."""
    by_column = {name.casefold(): codes for name, codes in missing.items()} if isinstance(missing, Mapping) else None
    found, notes = {}, []
    for name, values in columns.items():
        codes = missing if by_column is None else by_column.get(name.casefold(), ())
        if keys := {_key(code) for code in as_list(codes)}:
            places, distinct = pd.factorize(values)
            hits = np.array([_key(value) in keys for value in distinct] + [False])[places]
            if hits.any():
                found[name] = hits
                notes.append(f'Blanked {count(int(hits.sum()), "cell")} of "{name}" that held a missing code.')
    return found, notes


def require_named_columns(missing: Missing, columns: pd.Index) -> None:
    if not isinstance(missing, Mapping):
        return
    for name in missing:
        if name.casefold() not in columns.str.casefold():
            require_choice("missing", name, columns)


def _key(value: object) -> str:
    """-1, "-1.0" and "-1,00" are one code."""
    return re.sub(r"^(-?[0-9]+)[.,]0{1,2}$", r"\1", label(value).strip())
