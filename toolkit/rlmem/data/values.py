"""From text cells to numbers, truth values and labels, under one decimal mark for the whole file."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.errors import RlmemError

BLANK = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "#NULL!"})
# These can be labels, so they are blanks only among numbers.
BLANK_AMONG_NUMBERS = frozenset({"none", "na", "n/a", "nan", "null", "undefined", ".", "-", "--", "[]", "#div/0!"})
TRUTH = {"true": True, "false": False, "wahr": True, "falsch": False, "vrai": True, "faux": False}
MOST_EXACT_DIGITS = 15


def _numeral(mark: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}' \u00a0\u202f][0-9]{{3}})+"
    return rf"[-+\u2212]?(?:(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[Ii]nf)"


NUMERALS = {".": re.compile(_numeral(".", ",")), ",": re.compile(_numeral(",", "."))}
_EITHER = re.compile(f"{NUMERALS['.'].pattern}|{NUMERALS[','].pattern}")
_ID_NAME = re.compile(r"(?i)p?id|.*[\W_]id|(participant|subject|subj|sub|ppt|person)[\W_]?(id|code|number|nr)?")
_LONG_INTEGER = re.compile(rf"[-+]?[0-9]{{{MOST_EXACT_DIGITS + 1},}}")


@dataclass(frozen=True)
class _Column:
    """A column as its distinct texts, which are all that needs parsing."""

    name: str
    rows: pd.Index
    codes: NDArray[np.intp]
    texts: list[str]
    numerals: list[str] | None  # the texts that are not blank, if all of them can be numbers

    def example(self, text: str) -> str:
        row = self.rows[np.argmax(self.codes == self.texts.index(text))]
        return f'"{text}" (column "{self.name}", line {row})'


def parse_cells(cells: pd.DataFrame, decimal: str | None, separator: str) -> pd.DataFrame:
    """Give each column of text its type."""
    columns = [_distinct(str(name), values) for name, values in cells.items()]
    mark = decimal or _decimal_mark(columns, separator)
    return pd.DataFrame({column.name: _typed(column, mark).take(column.codes).array for column in columns})


def tidied(data: pd.DataFrame) -> pd.DataFrame:
    """A table whose file gave it types, under the same rules for spaces and blanks."""
    names = pd.Index([str(name).strip() for name in data])
    for name in names[names.duplicated()]:
        raise RlmemError(f'it has the column "{name}" twice. Rename one of them.')
    columns = {}
    for name, (_, values) in zip(names, data.items(), strict=True):
        if pd.api.types.infer_dtype(values) == "string":
            values = values.str.strip().str.normalize("NFC")
            values = values.mask(values == "")
        columns[name] = values
    return pd.DataFrame(columns)


def _distinct(name: str, values: pd.Series) -> _Column:
    codes, distinct = pd.factorize(values.to_numpy())
    texts = ["" if text in BLANK else text for text in map(str.strip, distinct)]
    numerals = []
    for text in texts:
        if _EITHER.fullmatch(text):
            numerals.append(text)
        elif text and text.casefold() not in BLANK_AMONG_NUMBERS:
            return _Column(name, values.index, codes, texts, None)
    return _Column(name, values.index, codes, texts, numerals if numerals or not any(texts) else None)


def _decimal_mark(columns: list[_Column], separator: str) -> str:
    """The mark that some number can only be read with. In 1,304 and 1.304 either could be meant."""
    proof: dict[str, str] = {}
    seen: dict[str, str] = {}
    for column in columns:
        for mark, other in (".,", ",."):
            marked = [text for text in column.numerals or () if mark in text]
            if marked and mark not in seen:
                seen[mark] = column.example(marked[0])
            # 1,234,567 has a comma and proves the point.
            for rejected, proved in ((other, mark), (mark, other)):
                if proved not in proof and (
                    text := next((t for t in marked if not NUMERALS[rejected].fullmatch(t)), "")
                ):
                    proof[proved] = column.example(text)
    if len(proof) == 2:
        raise RlmemError(
            f"it mixes decimal marks: {proof['.']} and {proof[',']}. Use one mark throughout; "
            "or, if one of these columns is text, state the mark with the setting decimal."
        )
    # Semicolons come from countries where a point marks thousands.
    for mark in ",." if separator == ";" else ",":
        if not proof and mark in seen:
            raise RlmemError(
                f'the "{mark}" in {seen[mark]} could mark decimals or thousands. Set decimal to "," or ".".'
            )
    return next(iter(proof), ".")


def _typed(column: _Column, mark: str) -> pd.Series:
    """The value of each distinct text."""
    if column.numerals is not None and (numbers := _numbers(column, column.numerals, mark)) is not None:
        whole = numbers.notna().all() and (numbers % 1 == 0).all() and numbers.abs().max() < 2**53
        return numbers.astype(np.int64) if whole else numbers
    if all(text.casefold() in TRUTH for text in column.texts if text):
        truth = pd.Series([TRUTH.get(text.casefold()) for text in column.texts], dtype="boolean")
        return truth if truth.hasnans else truth.astype(bool)
    return pd.Series([text or None for text in column.texts])


def _numbers(column: _Column, numerals: list[str], mark: str) -> pd.Series | None:
    """The column's numbers, or None where reading them as numbers would merge IDs."""
    plain = str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(".,' \u00a0\u202f".replace(mark, "")))
    if not all(map(NUMERALS[mark].fullmatch, numerals)):
        wrong = next(text for text in numerals if not NUMERALS[mark].fullmatch(text))
        if any(mark in text and NUMERALS[mark].fullmatch(text) for text in numerals):
            raise RlmemError(f'it mixes decimal marks: the mark is "{mark}", but there is {column.example(wrong)}.')
        return None
    digits = {text for text in numerals if text.isdigit()}
    if len({text.lstrip("0") for text in digits}) < len(digits) or any(map(_LONG_INTEGER.fullmatch, digits)):
        return None
    values = {text: float(text.translate(plain)) for text in numerals}
    # 1.1 and 1.10 are one measurement, but two people.
    distinct_ids = {text.removesuffix(".0") for text in values} if _ID_NAME.fullmatch(column.name) else set()
    if len(distinct_ids) > len(set(values.values())):
        return None
    return pd.Series([values.get(text, np.nan) for text in column.texts], dtype=float)
