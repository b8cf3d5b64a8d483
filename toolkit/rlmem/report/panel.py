"""A figure as plain data: plots make panels, results.json stores them, and figures/canvas/ draws them."""

import string
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

Mark = Literal[
    "points",
    "line",
    "band",
    "whiskers",
    "forest",
    "links",
    "bars",
    "boxes",
    "tiles",
    "paths",
    "curve",
    "ticks",
    "headings",
    "diamonds",
    "columns",
    "cloud",
    "dots",
    "errors",
]
Position = int | float  # with float alone, a stored 0 would load as 0.0, and results.json change by being rendered


@dataclass(frozen=True)
class Layer:
    """One kind of mark. Its table has `x` and `y`, and as the mark needs `low`, `high`, `text` and `series`."""

    mark: Mark
    table: pd.DataFrame


@dataclass(frozen=True)
class Outline:
    """A path: x and y in turn, in points, and matplotlib's code for each vertex."""

    points: list[float]
    codes: list[int]


@dataclass(frozen=True)
class Shapes:
    """One outline at several places (x and y in turn), each with its own colours."""

    outline: Outline
    places: list[float]
    fills: list[str]
    strokes: list[str]
    width: float
    dashes: list[float]
    hatch: str
    clip: Outline | None


@dataclass(frozen=True)
class Words:
    """A line of text, from the left end of its baseline."""

    text: str
    place: list[float]
    angle: float
    size: float
    colour: str
    weight: str | int
    slant: str


@dataclass(frozen=True)
class Bitmap:
    """A PNG file in base 64, and its left, bottom, width and height."""

    png: str
    box: list[float]
    clip: Outline | None


@dataclass(frozen=True)
class Sketch:
    """What a user's function drew, from back to front. Drawing it again runs no code. Sizes are in points."""

    width: float
    height: float
    parts: list[Shapes | Words | Bitmap]


@dataclass(frozen=True)
class Panel:
    """One set of axes. `x_ticks` and `y_ticks` name the positions 0, 1, 2 and so on.

    Attributes:
        notes: Sentences for the caption, on what the marks stand for.
        x_group, y_group: Panels of a figure with the same name here get the same range on that axis.
        square: Both axes are drawn equally long.
        sketch: It takes the place of layers and axes.
    """

    layers: list[Layer]
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    legend: str = ""
    x_ticks: list[str] = field(default_factory=list)
    y_ticks: list[str] = field(default_factory=list)
    y_limits: tuple[Position, Position] | None = None
    x_reference: Position | None = None
    y_reference: Position | None = None
    diagonal: bool = False
    log_x: bool = False
    notes: list[str] = field(default_factory=list)
    x_group: str = ""
    y_group: str = ""
    square: bool = False
    sketch: Sketch | None = None


@dataclass(frozen=True)
class Style:
    """The look of a figure. Lengths are in millimetres and sizes in points; None leaves the choice to the layout.

    Attributes:
        fonts: The first that is installed is used.
        colors: Those of the series in turn, unless `named_colors` has one for its name.
    """

    width: float | None = None
    panel_height: float | None = None
    columns: int | None = None
    fonts: tuple[str, ...] = ("Arial", "Liberation Sans", "DejaVu Sans")
    font_size: float = 8.0
    line_width: float = 1.2
    point_size: float = 3.5
    # Okabe and Ito's palette, without its yellow.
    colors: tuple[str, ...] = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
    named_colors: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    panels: list[Panel]
    style: Style = field(default_factory=Style)


def panel_letter(index: int) -> str:
    return string.ascii_uppercase[index % 26] * (index // 26 + 1)
