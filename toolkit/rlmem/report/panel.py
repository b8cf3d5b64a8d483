"""A figure as plain data: plots make panels, results.json stores them, and `drawing` turns them into pictures."""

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
]
Position = int | float  # with float alone, a stored 0 would load as 0.0, and results.json change by being rendered


@dataclass(frozen=True)
class Layer:
    """One kind of mark. Its table has `x` and `y`, and as the mark needs `low`, `high`, `text` and `series`."""

    mark: Mark
    table: pd.DataFrame


@dataclass(frozen=True)
class Panel:
    """One set of axes. `x_ticks` and `y_ticks` name the positions 0, 1, 2 and so on."""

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


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    panels: list[Panel]


def panel_letter(index: int) -> str:
    return string.ascii_uppercase[index % 26] * (index // 26 + 1)
