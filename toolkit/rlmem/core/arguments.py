"""Reading and checking the arguments that several analyses share."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError

Names = str | Sequence[str]
Fit = TypeVar("Fit")


def as_list(value: object) -> list:
    """An argument that may be one value, several or None, as a list."""
    if value is None:
        return []
    return list(value) if pd.api.types.is_list_like(value) else [value]  # type: ignore[call-overload]


def as_floats(value: object) -> Floats:
    """Numbers, or rows of them, as a matrix. Anything else, or a number that is not finite, gives an empty one."""
    try:
        matrix = np.array(value, dtype=float, ndmin=2)
    except (TypeError, ValueError):
        return np.empty((0, 0))
    return matrix if np.isfinite(matrix).all() else np.empty((0, 0))


def require_distinct(columns: Sequence[str]) -> None:
    """Refuse a column that is given two roles."""
    for index, column in enumerate(columns):
        if column in columns[:index]:
            raise RlmemError(f'The column "{column}" is named twice. Each column can play one part in the analysis.')


def named_fits(fits: object, kind: type[Fit] | tuple[type[Fit], ...], made_by: str) -> list[tuple[str, Fit]]:
    """Two or more fits with their names. Those in a list go by their formulas, numbered where these repeat."""
    given = list(fits.values()) if isinstance(fits, Mapping) else fits
    if not isinstance(given, list | tuple) or len(given) < 2 or not all(isinstance(fit, kind) for fit in given):
        raise RlmemError(f"fits: give two or more results of {made_by}, in a list or by name.")
    names = list(map(str, fits)) if isinstance(fits, Mapping) else [str(fit.design.formula) for fit in given]
    names = [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
    return list(zip(names, given, strict=True))
