"""The terms of a model, taken apart into variables and levels."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from rlmem.core.result import Result
from rlmem.formula.syntax import quote_name
from rlmem.report.privacy import WITHHELD
from rlmem.report.text.labels import term_parts
from rlmem.report.text.own_notes import Factor, factors_of

INTERCEPT = "(Intercept)"


class Piece(NamedTuple):
    """One side of an interaction, or a whole main effect. With a `level`, it sets that against `reference`."""

    text: str
    variable: str
    factor: Factor | None = None
    level: str | None = None
    reference: str | None = None

    @property
    def is_factor(self) -> bool:
        return self.factor is not None

    @property
    def is_dummy(self) -> bool:
        """It is 1 for its level and 0 for all others, so that other effects hold only at its reference."""
        return self.factor is not None and self.level is not None and self.factor.first is None


def pieces_of(result: Result) -> dict[str, list[Piece]]:
    """Each effect among a model's coefficients. The intercept and an ordinal model's thresholds are not effects."""
    terms = [term for term in map(str, result.table["term"]) if term != INTERCEPT and not is_threshold(result, term)]
    texts = list(dict.fromkeys(part for term in terms for part in term_parts(term)))
    pieces = {text: Piece(text, text) for text in texts}
    columns = set(re.findall(r"[\w.]+", str(result.summary.get("formula", ""))))
    unclaimed = [text for text in texts if text not in columns]
    for factor in sorted(factors_of(result), key=lambda factor: len(factor.name), reverse=True):
        pieces |= (own := _of_factor(factor, unclaimed))
        unclaimed = [text for text in unclaimed if text not in own]
    return {term: [pieces[part] for part in term_parts(term)] for term in terms}


def variables_of(pieces: list[Piece]) -> set[str]:
    return {piece.variable for piece in pieces}


def reference_levels(pieces: list[Piece], effects: dict[str, list[Piece]]) -> dict[str, str | None]:
    """The level of each treatment-coded factor at which the coefficient of these pieces holds."""
    own = variables_of(pieces)
    others = (piece for other in effects.values() if own < variables_of(other) for piece in other)
    return {piece.variable: piece.reference for piece in others if piece.is_dummy and piece.variable not in own}


def averaged(term: str, effects: dict[str, list[Piece]], estimates: Mapping[str, float]) -> float:
    """A coefficient as the equal average over the levels of the factors that it interacts with, or NaN if unknown."""
    own, total = set(effects[term]), 0.0
    counts: Counter[frozenset[Factor]] = Counter()
    for other, pieces in effects.items():
        further = set(pieces) - own
        if not own <= set(pieces) or any(not piece.is_factor for piece in further):
            continue
        if any(piece.level is None for piece in further):
            return math.nan
        if all(piece.is_dummy for piece in further):
            factors = frozenset(piece.factor for piece in further if piece.factor)
            counts[factors] += 1
            total += estimates[other] / math.prod(factor.levels for factor in factors)
    is_complete = all(count == math.prod(each.levels - 1 for each in factors) for factors, count in counts.items())
    return total if is_complete else math.nan


def is_threshold(result: Result, term: str) -> bool:
    return result.summary.get("family") == "ordinal" and "|" in term


def _of_factor(factor: Factor, texts: list[str]) -> dict[str, Piece]:
    endings = {
        text: text.removeprefix(start).strip()
        for start in (factor.name, quote_name(factor.name))
        for text in texts
        if text.startswith(start)
    }
    # Without an intercept or a main effect, every level has a term, and none of them is a comparison.
    has_every_level = len(endings) >= factor.levels or (factor.first is None and factor.reference in endings.values())
    if factor.reference is None or has_every_level or factor.reference.startswith(WITHHELD):
        return {text: Piece(text, factor.name, factor) for text in endings}
    return {
        text: Piece(text, factor.name, factor, factor.first or level, factor.reference)
        for text, level in endings.items()
    }
