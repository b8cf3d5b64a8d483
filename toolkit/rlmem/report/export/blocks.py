"""What a manuscript is made of. Word and LaTeX each set the same list of these."""

import re
from typing import NamedTuple

from rlmem.report.text.emphasis import Run
from rlmem.report.text.tables import Printed

TEXT_WIDTH, TALLEST_FIGURE = 6.5, 7.0  # inches
TABLE_POINTS = (10, 9, 8)
CELL_PADDING = 0.12  # inches, both sides together
LETTER_WIDTH = 0.52  # of the font's size, for a digit and a little to spare
LONGEST_LINE = 26  # letters of a text cell, which wraps beyond them
# Word's XML cannot hold these, and LaTeX stops at them.
CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffe\uffff]")


class Heading(NamedTuple):
    """Level 0 is the title."""

    level: int
    text: str
    new_page: bool = False


class Paragraph(NamedTuple):
    """`lead` opens it in bold, and a reference is `hanging`."""

    runs: list[Run]
    lead: str = ""
    hanging: bool = False


class TableBlock(NamedTuple):
    number: str
    title: str
    printed: Printed
    note: str


class FigureBlock(NamedTuple):
    """`file` is the best picture of it beside the manuscript. Without `png`, that is an SVG, which neither can show."""

    number: str
    title: str
    caption: str
    png: bytes | None
    file: str


Block = Heading | Paragraph | TableBlock | FigureBlock


class Strip(NamedTuple):
    """Columns that fit across the page together, with their widths in inches and the size of their type."""

    columns: list[int]
    widths: list[float]
    points: int


def strips(table: Printed) -> list[Strip]:
    """The table in the largest type that fits. One that is too wide for any continues below, with its rows' names."""
    everything = list(range(len(table.headings)))
    for points in TABLE_POINTS:
        widths = [_width(table, column, points) for column in everything]
        if sum(widths) <= TEXT_WIDTH:
            return [_filled(table, Strip(everything, widths, points))]
    naming = everything[: table.naming] if sum(widths[: table.naming]) <= TEXT_WIDTH * 0.6 else [0]
    groups = [list(naming)]
    for column in everything[len(naming) :]:
        if len(groups[-1]) > len(naming) and sum(widths[each] for each in [*groups[-1], column]) > TEXT_WIDTH:
            groups.append(list(naming))
        groups[-1].append(column)
    return [_filled(table, Strip(group, [widths[each] for each in group], points)) for group in groups]


def _width(table: Printed, column: int, points: int) -> float:
    longest = max(len(line) for row in table.rows for line in row[column].split("\n"))
    letters = max(longest + 0.3 if table.numeric[column] else min(longest * 0.9, LONGEST_LINE), 1)
    heading = max((len(word) + 0.5 for word in table.headings[column].split()), default=0)
    return max(letters, min(heading, LONGEST_LINE)) * LETTER_WIDTH * points / 72 + CELL_PADDING


def _filled(table: Printed, strip: Strip) -> Strip:
    """The room to spare goes to the columns by the length of what they hold."""
    lengths = [max(len(row[column]) for row in [table.headings, *table.rows]) + 1 for column in strip.columns]
    spare = min(TEXT_WIDTH - sum(strip.widths), sum(strip.widths))
    widths = [width + spare * length / sum(lengths) for width, length in zip(strip.widths, lengths, strict=True)]
    return strip._replace(widths=widths)
