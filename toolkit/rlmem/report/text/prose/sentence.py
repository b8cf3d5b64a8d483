"""One sentence of a Results section, and the phrases that every kind of result shares."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.result import Result
from rlmem.report.text.sentences import slope_text, test_text


class Sentence(NamedTuple):
    """`found` says whether a test found an effect, and is None for a description.

    `term` is its row, and `effect` the label under which it can stand in a list of a model's effects.
    A `minor` one only details a test that has its own sentence.
    """

    text: str
    found: bool | None = None
    p: float | None = None
    term: str | None = None
    effect: str = ""
    minor: bool = False


def described(words: str) -> Sentence:
    return Sentence(f"{opening(words)}.")


def tested(words: str, result: Result, row: pd.Series) -> Sentence:
    """The words, and then the row's statistics."""
    term = str(row["term"]) if "term" in row else None
    doubt = slope_text(row)  # such a test counts neither way
    text = f"{opening(words)}, {test_text(result, row)}.{doubt}"
    return Sentence(text, None if doubt else is_significant(row), float(row["p"]), term)


def tests_in(table: pd.DataFrame) -> list[pd.Series]:
    """The rows that have a p value."""
    if "p" not in table or table["p"].dtype.kind != "f":
        return []
    return [row for _, row in table[table["p"].between(0, 1)].iterrows()]


def is_significant(row: pd.Series) -> bool:
    return bool(row["p"] < ALPHA)


def verdict(row: pd.Series) -> str:
    return "was significant" if is_significant(row) else "was not significant"


def signed_verdict(row: pd.Series) -> str:
    if not is_significant(row):
        return "was not significant"
    return f"was significant and {'positive' if row['estimate'] > 0 else 'negative'}"


def slope_words(outcome: str, predictor: str, row: pd.Series) -> str:
    if not is_significant(row):
        return f"{outcome} did not change significantly with {predictor}"
    return f"{outcome} {'increased' if row['estimate'] > 0 else 'decreased'} significantly with {predictor}"


def difference_words(outcome: str, first: str, second: str, row: pd.Series, sign: float) -> str:
    """`outcome` is singular, as "mean X" is whatever X may be."""
    if not is_significant(row):
        return f"{outcome} did not differ significantly between {first} and {second}"
    return f"{outcome} was significantly {'higher' if sign > 0 else 'lower'} for {first} than for {second}"


def listed(phrases: Sequence[str], joint: str = "and") -> str:
    if len(phrases) <= 2:
        return f" {joint} ".join(phrases)
    return f"{', '.join(phrases[:-1])}, {joint} {phrases[-1]}"


def opening(words: str) -> str:
    """A capital for a plain word, but not for a symbol or a column's name such as `rt` or `hit_rate`."""
    return words[0].upper() + words[1:] if re.match(r"[a-z]{3,}(?![\w(])", words) else words
