"""From text cells to numbers, truth values and labels: one decimal mark for each file, and one type for each column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.errors import RlmemError
from rlmem.data.formats.delimited import Text

BLANK = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "#NULL!"})
# These can be labels, so they are blanks only among numbers.
BLANK_AMONG_NUMBERS = frozenset(
    {"", "none", "na", "n/a", "nan", "null", "undefined", ".", "-", "--", "[]"}
    | {"#div/0!", "#value!", "#num!", "#ref!", "#name?"}
)
TRUTH = {"true": True, "false": False, "wahr": True, "falsch": False, "vrai": True, "faux": False}
MOST_EXACT_DIGITS = 15


def _numeral(mark: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}' \u00a0\u202f][0-9]{{3}})+"
    digits = rf"(?:[0-9]++|{grouped})(?:[{mark}][0-9]*+)?|[{mark}][0-9]+"
    return rf"[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?ai:inf(?:inity)?))"


NUMERALS = {".": re.compile(_numeral(".", ",")), ",": re.compile(_numeral(",", "."))}
_EITHER = re.compile(f"{NUMERALS['.'].pattern}|{NUMERALS[','].pattern}")
_ASCII = str.maketrans("０１２３４５６７８９．，＋－−", "0123456789.,+--")
_PLAIN = {mark: str.maketrans(dict.fromkeys(".,' \u00a0\u202f") | {mark: "."}) for mark in ".,"}


@dataclass(frozen=True)
class Cells:
    """A column as its distinct texts, which are all that needs parsing.

    If it can be read as numbers, `numerals` has each text as Python spells a number, or "" for a blank.
    """

    codes: NDArray[np.intp]
    texts: list[str]
    numerals: list[str] | None

    @staticmethod
    def blank(rows: int) -> "Cells":
        return Cells(np.zeros(rows, dtype=np.intp), [""], [""])


def parse_cells(file: Text, decimal: str | None, separator: str) -> dict[str, Cells]:
    """The columns of one file."""
    columns = {name: _distinct(cells) for name, cells in file.columns.items()}

    def example(name: str, numeral: str) -> str:
        column = columns[name]
        row = file.lines[np.argmax(column.codes == (column.numerals or []).index(numeral))]
        return f'"{numeral}" (column "{name}", line {row})'

    found = {name: column.numerals for name, column in columns.items() if column.numerals is not None}
    # A numeral that cannot be read with one mark proves the other, as 0,5 and 1.234.567 prove the comma.
    unreadable = {mark: {name: _unreadable(texts, mark) for name, texts in found.items()} for mark in ".,"}
    proof = {
        mark: example(*first)
        for mark, other in (".,", ",.")
        if (first := next((pair for pair in unreadable[other].items() if pair[1]), None))
    }
    if decimal is None and len(proof) == 2:
        raise RlmemError(
            f"it mixes decimal marks: {proof['.']} and {proof[',']}. Use one mark throughout; "
            "or, if one of these columns is text, state the mark with the setting decimal."
        )
    # Semicolons come from countries where a point marks thousands.
    signs = ",." if separator == ";" else ","
    doubtful = ((sign, name, text) for sign in signs for name in found for text in found[name] if sign in text)
    if not decimal and not proof and (doubt := next(doubtful, None)):
        sign, name, text = doubt
        raise RlmemError(
            f'the "{sign}" in {example(name, text)} could mark decimals or thousands. Set decimal to "," or ".".'
        )
    mark = decimal or next(iter(proof), ".")
    for name, texts in found.items():
        wrong = unreadable[mark][name]
        if wrong and any(mark in text and NUMERALS[mark].fullmatch(text) for text in texts):
            raise RlmemError(f'it mixes decimal marks: the mark is "{mark}", but there is {example(name, wrong)}.')
        plain = None if wrong else "\n".join(texts).translate(_PLAIN[mark]).split("\n")
        columns[name] = Cells(columns[name].codes, columns[name].texts, plain)
    return columns


def is_numeral(text: str) -> bool:
    return bool(_as_numeral(text.strip()))


def is_word(text: str) -> bool:
    """Whether a cell keeps its column from being read as numbers."""
    return text.strip() not in BLANK and _as_numeral(text.strip()) is None


def typed(parts: Sequence[Cells], is_id: bool) -> pd.Series:
    """One column from its cells in each file. It stays text where reading it as numbers would merge IDs."""
    texts = [text for part in parts for text in part.texts]
    starts = np.cumsum([0, *(len(part.texts) for part in parts[:-1])])
    codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=True)])
    numerals = [text for part in parts for text in part.numerals or ()]
    numeric = len(numerals) == len(texts) and (any(numerals) or not any(texts))
    if numeric and not any(_merges_ids(part.numerals or [], is_id) for part in parts):
        numbers = np.array([float(text or "nan") for text in numerals])
        whole = (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all()
        values = pd.Series(numbers.astype(np.int64) if whole else numbers)
    elif all(text.casefold() in TRUTH for text in texts if text):
        values = pd.Series([TRUTH.get(text.casefold()) for text in texts], dtype="boolean" if "" in texts else bool)
    else:
        values = pd.Series([text or None for text in texts])
    return values.take(codes).reset_index(drop=True)


def rival_spellings(numerals: Sequence[str], is_id: bool) -> tuple[str, str] | None:
    """Two spellings of one number that could be two people: 007 and 7, or among IDs 1.1 and 1.10."""
    seen: dict[float, str] = {}
    for text in filter(None if is_id else str.isdigit, numerals):
        first = seen.setdefault(float(text), text)
        if first.removesuffix(".0") != text.removesuffix(".0"):
            return first, text
    return None


def tidied(data: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns of a table whose file gave it types, under the same rules for spaces and blanks."""
    names = pd.Index([str(name).strip() for name in data])
    if names.has_duplicates:
        raise RlmemError(f'it has the column "{names[names.duplicated()][0]}" twice. Rename one of them.')
    columns = {}
    for name, (_, values) in zip(names, data.items(), strict=True):
        if pd.api.types.infer_dtype(values) == "string":
            values = values.str.strip().str.normalize("NFC")
            values = values.mask(values == "")
        columns[name] = values
    return columns


def _distinct(values: NDArray[np.object_]) -> Cells:
    """Its numerals still have the file's decimal mark."""
    codes, distinct = pd.factorize(values)
    texts = ["" if text in BLANK else text for text in map(str.strip, distinct)]
    numerals = []
    for text in texts:
        if (numeral := _as_numeral(text)) is None:
            return Cells(codes, texts, None)
        numerals.append(numeral)
    return Cells(codes, texts, numerals)


def _as_numeral(text: str) -> str | None:
    """The text in ASCII digits, "" for a blank, or None for a word."""
    text = text if text.isascii() else text.translate(_ASCII)
    if _EITHER.fullmatch(text):
        return text
    return "" if text.casefold() in BLANK_AMONG_NUMBERS else None


def _unreadable(numerals: list[str], mark: str) -> str:
    """The first numeral that cannot have this decimal mark, or ""."""
    other = "," if mark == "." else "."
    doubtful = (text for text in numerals if other in text or text.count(mark) > 1)
    return next((text for text in doubtful if not NUMERALS[mark].fullmatch(text)), "")


def _merges_ids(numerals: list[str], is_id: bool) -> bool:
    too_long = any(len(text) > MOST_EXACT_DIGITS for text in filter(str.isdigit, numerals))
    return too_long or rival_spellings(numerals, is_id) is not None
