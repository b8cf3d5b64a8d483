"""What an expression computes with, and how a column of any dtype becomes that."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import is_blank
from rlmem.core.errors import RlmemError
from rlmem.core.wording import label
from rlmem.formula.syntax import number_text

Kind = Literal["number", "logical", "text", "factor", "ordered"]

_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*")
_PUNCTUATION = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
# What `infer_dtype` calls a column of Python objects that are all numbers or all truth values.
_NUMERIC_OBJECTS = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}


@dataclass(frozen=True)
class Value:
    """Numbers, truth values or categories, all held as floats so that NaN is the one blank.

    Attributes:
        kind: A "factor" or an "ordered" one was declared to be categorical; "text" merely is not numeric.
        data: No dimension for a constant, one for rows, two for `poly` and `cbind`. Categories index `levels`.
        name: What messages call it.
        listed: It is a list made by `c()`, which is never lined up with the rows.
    """

    kind: Kind
    data: Floats
    levels: tuple[str, ...] = ()
    name: str = ""
    listed: bool = False

    @property
    def has_levels(self) -> bool:
        return self.kind not in ("number", "logical")

    @property
    def blank(self) -> Flags:
        missing = np.isnan(self.data)
        return np.asarray(missing.any(axis=1)) if missing.ndim == 2 else missing

    @cached_property
    def codes(self) -> Integers:
        """Each row's index into `levels`, or -1."""
        return np.fmax(self.data, -1).astype(np.intp)

    def per_level(self, table: ArrayLike) -> Floats:
        """For each row, the entry of `table` for its level."""
        return np.append(np.asarray(table, dtype=float), np.nan)[self.codes]

    def with_levels(self, levels: Sequence[str]) -> "Value":
        """The same categories under another list of levels. One that is not listed turns blank."""
        if tuple(levels) == self.levels:
            return self
        position = {level: index for index, level in enumerate(levels)}
        codes = self.per_level([position.get(level, np.nan) for level in self.levels])
        return replace(self, data=codes, levels=tuple(levels))

    def used_levels(self) -> tuple[str, ...]:
        counts = np.bincount(np.ravel(self.codes) + 1, minlength=len(self.levels) + 1)[1:]
        return tuple(level for level, count in zip(self.levels, counts, strict=True) if count)

    def labels(self) -> list[str | None]:
        categories = as_categories(self)
        return [None if np.isnan(code) else categories.levels[int(code)] for code in categories.data.ravel()]


def number(data: ArrayLike) -> Value:
    return Value("number", np.asarray(data, dtype=float))


def logical(truth: ArrayLike, blank: ArrayLike = False) -> Value:
    return Value("logical", np.where(blank, np.nan, np.asarray(truth, dtype=float)))


def level_text(value: object) -> str:
    """A cell as the name of a level, spelt as in R."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating) and not float(value).is_integer():
        return number_text(float(str(value)))
    return label(float(value) if isinstance(value, np.floating) else value)


def alphabetical(text: str) -> tuple:
    """The key by which R sorts levels in an English locale: punctuation, digits, letters; then accents; then case."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    letters = [char for char in decomposed if not unicodedata.combining(char)]
    return (
        [_PUNCTUATION.find(char) - 100 if char in _PUNCTUATION else ord(char) for char in letters],
        decomposed,
        text.swapcase(),
    )


def holds_numbers(column: pd.Series) -> bool:
    """Whether every cell that is not blank is a number or a truth value."""
    return column.dtype.kind in "biuf" or (column.dtype == np.dtype(object) and _objects_in(column) in _NUMERIC_OBJECTS)


def has_two_values(values: Floats) -> bool:
    """Whether the values are binary, in any coding."""
    return bool(np.ptp(values) > 0 and ((values == values.min()) | (values == values.max())).all())


def _objects_in(column: pd.Series) -> str:
    # Empty text among numbers is a blank, and must not turn them into levels.
    found = pd.api.types.infer_dtype(column)
    if found in ("mixed", "mixed-integer"):
        return pd.api.types.infer_dtype([cell for cell in column if not isinstance(cell, str) or cell.strip()])
    return found


def read_column(column: pd.Series, name: str) -> Value:
    """A column as numbers if it holds numbers, else as categories."""
    dtype = column.dtype
    if dtype.kind in "mMc":
        raise RlmemError(f'The column "{name}" holds {dtype} values. Turn it into plain numbers or text first.')
    if not holds_numbers(column):
        return read_categories(column, name)
    holds = _objects_in(column) if dtype == np.dtype(object) else ""
    data = (column.mask(is_blank(column)) if holds else column).to_numpy(dtype=float, na_value=np.nan)
    # Floats would merge very long whole numbers, which are IDs.
    if (dtype.kind in "iu" or holds == "integer") and (np.abs(data) >= 2.0**53).any():
        return read_categories(column, name)
    return Value("logical" if dtype.kind == "b" or holds == "boolean" else "number", data, name=name)


def read_categories(column: pd.Series, name: str) -> Value:
    """A column as categories in R's order. Long whole numbers, such as IDs, keep all their digits."""
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    try:
        codes, cells = (column.array.codes, column.array.categories) if declared else pd.factorize(column)
    except TypeError:
        raise RlmemError(f'The column "{name}" must hold one number or word in each cell.') from None
    cells = list(cells) if column.dtype == np.float32 else cells.tolist()
    texts = [level_text(cell) for cell in cells]
    kind: Kind = "text"
    if declared:
        order = texts
        kind = "ordered" if column.array.ordered else "factor"
    elif all(isinstance(cell, int | float | np.number) for cell in cells):
        order = [texts[index] for index in sorted(range(len(cells)), key=cells.__getitem__)]
    else:
        order = sorted(texts, key=alphabetical)
    position = {text: index for index, text in enumerate(text for text in dict.fromkeys(order) if text.strip())}
    places = np.array([*(position.get(text, np.nan) for text in texts), np.nan])
    return Value(kind, places[codes], tuple(position), name)


def as_categories(value: Value) -> Value:
    if value.has_levels:
        return value
    if value.kind == "logical":
        return replace(value, kind="factor", levels=("FALSE", "TRUE"))
    read = read_categories(pd.Series(value.data.ravel()), value.name)
    return replace(value, kind="factor", data=read.data.reshape(value.data.shape), levels=read.levels)


def level_numbers(levels: Sequence[str]) -> Floats:
    """The number that each level spells, or NaN."""
    return np.array([float(level) if _NUMBER.fullmatch(level) else np.nan for level in levels])


def as_numbers(value: Value) -> Floats:
    """The value as numbers. Text must spell numbers, and the first cell that does not is named."""
    if not value.has_levels:
        return value.data
    numbers = value.per_level(level_numbers(value.levels))
    words = np.isnan(numbers) & ~value.blank
    if words.any():
        row = words.argmax()
        cell = value.levels[int(value.data.flat[row])]
        if value.data.ndim == 0 or value.listed:
            raise RlmemError(f'"{cell}" is text where a number is needed. A column name goes bare or in backticks.')
        raise RlmemError(f'"{value.name}" must hold numbers here, but row {row + 1} holds "{cell}".')
    return numbers


def as_truth(value: Value) -> Floats:
    """1, 0 or NaN. As in R, any number but 0 is true."""
    if value.has_levels and {level.lower() for level in value.levels} <= {"true", "false"}:
        return value.per_level([level.lower() == "true" for level in value.levels])
    if value.has_levels:
        raise RlmemError(f'"{value.name}" is text where TRUE or FALSE is needed. Compare it with == or %in%.')
    return np.abs(np.sign(value.data))


def as_series(value: Value, index: pd.Index) -> pd.Series:
    data = np.array(np.broadcast_to(value.data, len(index)))
    if value.kind == "number":
        return pd.Series(data, index, name=value.name)
    if value.kind == "logical":
        return pd.Series(pd.arrays.BooleanArray(data == 1, np.isnan(data)), index, name=value.name)
    codes = np.broadcast_to(value.codes, len(index))
    if value.kind == "text":
        return pd.Series(np.array([*value.levels, None], dtype=object)[codes], index, name=value.name)
    return pd.Series(pd.Categorical.from_codes(codes, value.levels, value.kind == "ordered"), index, name=value.name)
