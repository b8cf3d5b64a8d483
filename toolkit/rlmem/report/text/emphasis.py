"""The italics of statistical symbols, the same on the page, in Word and in LaTeX."""

import re
from typing import NamedTuple

from rlmem.core.wording import true_minus

_SYMBOLS = "Mdn|SD|SE|OR|ab|rs|df|c′|[abctzpFMrRdfVWHNn]"
_BEFORE_VALUE = r"²?(?:\([\d., ]+\))?(?: difference| in log odds| in probits| on the log scale)?(?: per unit)? [=<>≥] "
_IN_SENTENCE = re.compile(rf"(?<![\w.’'-])({_SYMBOLS})(?={_BEFORE_VALUE}|(?<![abc]) tests?\b)")
_AS_HEADING = re.compile(rf"(?<![\w.’'-])({_SYMBOLS})(?=²?$)")


class Run(NamedTuple):
    text: str
    italic: bool = False


def runs(text: str, heading: bool = False) -> list[Run]:
    """The text in upright and italic stretches, with true minus signs."""
    stretches = (_AS_HEADING if heading else _IN_SENTENCE).split(true_minus(text))
    return [Run(stretch, place % 2 == 1) for place, stretch in enumerate(stretches) if stretch]
