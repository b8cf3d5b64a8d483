"""From text cells to numbers, truth values and labels."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rlmem.data.formats.delimited import plain_text
from rlmem.data.formats.sheet import Cells

BLANK = ("NA", "N/A", "n/a", "#N/A", "NaN", "NULL", "#NULL!")
# These are also words, so among labels they are blank only in a table that has them among numbers too.
BLANK_BY_EVIDENCE = ("null", "nan", "undefined")
NO_NUMBER = r"(?i:|none|na|#?n/a|-?nan|null|undefined|\.|--?|\[\]|#(?:div/0|value|num|ref|null)!|#name\?)"
_LIST_OF_ONE = r"""\[(?:u?'([^',]*)'|"([^",]*)"|(-?[0-9][0-9.e+-]*|True|False|true|false))?\]"""
_OUT_OF_LIST = (rf"\A{_LIST_OF_ONE}\z", r"\1\2\3")
_ID = re.compile(r"\s*-?\d+(\.0*)?\s*")
TRUTH = {"true": True, "false": False, "wahr": True, "falsch": False, "vrai": True, "faux": False}
UNPADDED = "Read as numbers, without their leading zeros"
GLANCE = 8  # cells that are looked at to spare most columns of labels a full search


def _numeral(mark: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}' \u00a0\u202f][0-9]{{3}})+"
    digits = rf"(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return rf"[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf(?:inity)?))"


NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_EITHER = re.compile("|".join(NUMERALS.values()))
_NOT_A_WORD = re.compile(f"{_EITHER.pattern}|{NO_NUMBER}")
_WITH_POINT, _BLANK_NUMBER = re.compile(NUMERALS["."]), re.compile(NO_NUMBER)
_ASCII = str.maketrans("０１２３４５６７８９．，＋－−", "0123456789.,+--")


def matches(cells: Cells, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, rf"\A(?:{pattern})\z").to_numpy()


def trimmed(cells: Cells) -> Cells:
    return pc.utf8_trim_whitespace(cells)


def is_numeral(text: str) -> bool:
    return bool(_EITHER.fullmatch(text.translate(_ASCII)))


def is_word(text: str) -> bool:
    """Whether a cell keeps its column from being read as numbers."""
    return not _NOT_A_WORD.fullmatch(text.translate(_ASCII))


def holds_numerals(cells: Cells) -> bool:
    cells = trimmed(cells)
    return bool(matches(cells, _NOT_A_WORD.pattern).all() and matches(cells, _EITHER.pattern).any())


def starts_with_words(cells: Cells) -> bool:
    return any(is_word(text.strip()) for text in cells[:GLANCE].to_pylist())


def contains(cells: Cells, sign: str) -> bool:
    # A search of the bytes rules most columns out at a tenth of the cost.
    possible = any(sign.encode() in chunk.buffers()[2].to_pybytes() for chunk in cells.chunks)
    return possible and bool(pc.any(pc.match_substring(cells, sign)).as_py())


class Column:
    """A column as its distinct `texts`, which are all that needs parsing, and the `places` of its rows among them."""

    def __init__(self, name: str, cells: Cells) -> None:
        self.name, self.texts, self.places = name, cells, np.arange(len(cells))
        self.changes: dict[str, int] = {}
        if len(cells[:10_000].unique()) < 5_000:  # or there is little to gain
            encoded = cells.dictionary_encode().combine_chunks()
            self.texts, self.places = pa.chunked_array([encoded.dictionary]), encoded.indices.to_numpy()
        # PsychoPy writes a single key or time as ['left'] or [0.53]. A column with longer lists stays as it is.
        if contains(self.texts, "["):
            lists = matches(self.texts, r"(?s)\[.*\]")
            if (lists == matches(self.texts, _LIST_OF_ONE)).all():
                self._replace("Taken out of a list of one", pc.replace_substring_regex(self.texts, *_OUT_OF_LIST))

    def _count(self, what: str, changed: np.ndarray) -> None:
        if changed.any():
            self.changes[what] = int(changed[self.places].sum())

    def _replace(self, what: str, texts: Cells) -> None:
        if not texts.equals(self.texts):
            self._count(what, pc.not_equal(texts, self.texts).to_numpy())
            self.texts = texts

    def _count_blanks(self, blank: np.ndarray) -> set[str]:
        spellings = self.texts.filter(blank).unique().to_pylist() if blank.any() else []
        for text in filter(str.strip, spellings):
            self._count(f'Read "{text}" as blank', pc.equal(self.texts, text).to_numpy())
        return set(spellings)

    def numbers(self, is_id: bool) -> tuple[np.ndarray, set[str]] | None:
        """Its values and how it spells blanks; or None if it holds a label, or an ID that a number would change."""
        if starts_with_words(self.texts) or (values := self._floats()) is None:
            return None
        blank = np.isnan(values)
        if blank.all() and not matches(self.texts, "|".join([r"\s*", *BLANK, *BLANK_BY_EVIDENCE])).all():
            return None
        if is_id and not all(_ID.fullmatch(text) for text in self.texts.filter(~blank).to_pylist()):
            return None
        if (np.abs(values) >= 1e15).any() and matches(self.texts, r"\s*[0-9]{16,}\s*").any():
            return None
        if not (np.trunc(values) < values).any():
            self._count(UNPADDED, matches(self.texts, r"\s*0[0-9]+\s*"))
            values = values.astype(np.int64) if (np.abs(values) < 2**53).all() and not (values % 1).any() else values
        return values[self.places], self._count_blanks(blank)

    def _floats(self) -> np.ndarray | None:
        short = pc.binary_length(self.texts).to_numpy() <= 4
        blank = np.zeros(len(short), dtype=bool)
        blank[short] = matches(self.texts.filter(short), NO_NUMBER)
        plain = pc.if_else(blank, None, self.texts) if blank.any() else self.texts
        with suppress(pa.ArrowInvalid):
            plain[:100].cast(pa.float64())  # Arrow is slow to fail on many cells
            return plain.cast(pa.float64()).to_numpy()
        values, unusual = [], []
        for text in map(str.strip, self.texts.to_pylist()):
            spelt = text.translate(_ASCII)
            is_number = "," not in spelt and _WITH_POINT.fullmatch(spelt)
            if not is_number and not _BLANK_NUMBER.fullmatch(spelt):
                return None
            spelt = re.sub(r"['\s]", "", spelt)
            values.append(float(spelt) if is_number else np.nan)
            unusual.append(spelt != text)
        self._count("Read as numbers, from other digits, signs or spacing", np.array(unusual))
        return np.array(values)

    def labels(self, blanks: Iterable[str], space_bar: bool) -> pd.Series:
        """Text without surrounding spaces, or truth values. jsPsych writes the `space_bar` as a space."""
        if space_bar and not matches(self.texts, " .").any():
            pressed = pc.equal(self.texts, " ")
            self._replace('Read a single space as the key "space"', pc.if_else(pressed, "space", self.texts))
        if contains(self.texts, "\r") or not pc.all(pc.string_is_ascii(self.texts)).as_py():
            self.texts = pa.chunked_array([list(map(plain_text, self.texts.to_pylist()))])
        self._replace("Trimmed of spaces", trimmed(self.texts))
        blank = pc.is_in(self.texts, pa.array(["", *blanks])).to_numpy()
        self._count_blanks(blank)
        truth = pc.index_in(pc.utf8_lower(self.texts), pa.array(list(TRUTH)))
        if truth.null_count == blank.sum() < len(blank):
            values = pa.array(list(TRUTH.values())).take(truth).take(self.places).to_pandas()
            return values.astype("boolean" if blank.any() else bool)
        return pc.if_else(blank, None, self.texts).take(self.places).to_pandas()
