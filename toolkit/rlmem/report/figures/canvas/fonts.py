"""The fonts that a figure's text needs, and how wide that text is in them."""

import functools
import logging
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, findSystemFonts, fontManager, ttfFontProperty
from matplotlib.ft2font import FT2Font
from matplotlib.textpath import text_to_path

SHIPPED = "DejaVu Sans"  # with matplotlib
MOST_LETTERS, MOST_LINES = 160, 6  # of a wrapped text


class Fonts(NamedTuple):
    """`families` in the order that they are tried for each letter, and the letters that no font has."""

    families: tuple[str, ...]
    missing: str
    truetype: bool


def font_names() -> list[str]:
    return sorted({font.name for font in fontManager.ttflist})


def installed(names: Iterable[str]) -> list[str]:
    known = {name.casefold(): name for name in font_names()}
    return [known[name.casefold()] for name in names if name.casefold() in known]


def fonts_for(text: str, wanted: Iterable[str]) -> Fonts:
    """The first of `wanted` that is installed, and then whichever others it takes to write `text`."""
    families = list(dict.fromkeys([*installed(wanted)[:1], SHIPPED]))
    files: list[str] = [findfont(FontProperties(family=[family])) for family in families]
    needed = {ord(letter) for letter in text if unicodedata.category(letter)[0] not in "CZ"}
    needed = needed.difference(*map(_letters_in, files))
    for file, family in _system_fonts() if needed else ():
        if not needed.isdisjoint(_letters_in(file)):
            if not installed([family]):  # matplotlib's list is that of the day when it was first run
                fontManager.addfont(file)
            families.append(family)
            files.append(file)
            needed -= _letters_in(file)
        if not needed:
            break
    truetype = not any(map(_is_postscript, files))
    return Fonts(tuple(families), "".join(map(chr, sorted(needed))), truetype)


def lacking_font(letters: str) -> str:
    return f'No installed font has "{letters[:20]}". For a PDF or PNG, install one that does, such as a Noto font.'


@contextmanager
def quiet_substitutions() -> Iterator[None]:
    """A font for another script seldom has a bold face, and matplotlib would say so at each text."""
    logger = logging.getLogger("matplotlib.font_manager")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def inches(text: str) -> float:
    """The width of the widest line, in the current font."""
    settings = matplotlib.rcParams
    widths = (_width(line, tuple(settings["font.family"]), settings["font.size"]) for line in text.splitlines())
    return max(widths, default=0.0)


def wrapped(text: str, room: float) -> str:
    """In lines that are at most `room` inches long."""
    lines = textwrap.wrap(text, MOST_LETTERS)
    while (widest := inches("\n".join(lines))) > room and (longest := max(map(len, lines))) > 2:
        letters = max(2, int(longest * room / widest))
        lines = textwrap.wrap(text, letters, max_lines=MOST_LINES, placeholder="…")
    return "\n".join(lines)


@functools.lru_cache(maxsize=2000)
def _width(line: str, families: tuple[str, ...], size: float) -> float:
    font = FontProperties(family=list(families), size=size)
    return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] / 72


def _open(file: str) -> FT2Font:
    return FT2Font(str(file))


@functools.lru_cache(maxsize=16)
def _letters_in(file: str) -> frozenset[int]:
    return frozenset(_open(file).get_charmap())


def _is_postscript(file: str) -> bool:
    """Such outlines have the short version of this table."""
    table = _open(file).get_sfnt_table("maxp")
    return table is None or table["version"][0] == 0


def _system_fonts() -> list[tuple[str, str]]:
    """The file and family of each upright font, those of normal weight and without serifs first."""
    found = []
    for file in findSystemFonts():
        try:
            font = ttfFontProperty(_open(file))
        except (OSError, RuntimeError, NotImplementedError):  # damaged, or made of bitmaps
            continue
        # Apple's Last Resort has a box for every letter.
        if font.style == "normal" and "lastresort" not in font.name.casefold().replace(" ", ""):
            rank = (font.weight != 400, "Serif" in font.name or "Mono" in font.name)
            found.append((rank, font.name, file))
    return [(file, family) for _, family, file in sorted(found)]
