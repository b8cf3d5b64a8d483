"""The marks of a figure, in colours and line styles that stay apart for colour-blind readers and in grey print."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from rlmem.report.figures import curve_marks
from rlmem.report.panel import Mark

# Okabe and Ito's palette, without its yellow.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = ["-", "--", "-.", ":"]
MARKERS = ["o", "s", "^", "D", "v", "P", "X"]
GREY = "#666666"
MOST_VECTOR_POINTS = 500


@dataclass(frozen=True)
class Look:
    colour: str
    dashes: Any
    marker: str

    @staticmethod
    def number(index: int) -> "Look":
        return Look(COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)], MARKERS[index % len(MARKERS)])


def _points(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    many = len(part) > MOST_VECTOR_POINTS
    size, alpha = (2, 0.2) if many else (4.5, 0.65)
    axes.plot(part.x, part.y, look.marker, color=look.colour, ms=size, alpha=alpha, mew=0, rasterized=many)


def _line(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    axes.plot(part.x, part.y, color=look.colour, linestyle=look.dashes, linewidth=1.8)


def _band(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    axes.fill_between(part.x, part.low, part.high, color=look.colour, alpha=0.16, linewidth=0)


def _whiskers(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    axes.vlines(part.x, part.low, part.high, color=look.colour, linewidth=1)
    axes.plot(part.x, part.y, look.marker, color=look.colour, ms=4)


def _forest(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    """Filled where the interval leaves out the null, hollow where it does not."""
    axes.hlines(part.y, part.low, part.high, color=look.colour, linewidth=1.5)
    fills = np.where(part.filled, look.colour, "white")
    axes.scatter(part.x, part.y, s=28, facecolors=fills, edgecolors=look.colour, zorder=3)


def _links(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    segments = part[["x", "y", "x_end", "y_end"]].to_numpy(dtype=float).reshape(-1, 2, 2)
    many = len(part) > MOST_VECTOR_POINTS
    axes.add_collection(LineCollection(list(segments), colors=GREY, linewidths=0.5, alpha=0.3, rasterized=many))
    axes.autoscale_view()


def _bars(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    axes.bar(part.low, part.y, part.high - part.low, align="edge", color=look.colour, edgecolor="white")


def _boxes(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    boxes = part.rename(columns={"y": "med", "low": "whislo", "high": "whishi"}).to_dict("records")
    median = {"color": COLOURS[1], "linewidth": 2}
    axes.bxp(boxes, part.x.tolist(), widths=0.5, showfliers=False, manage_ticks=False, medianprops=median)
    axes.set_xlim(-0.6, len(part) - 0.4)


def _tiles(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    grid = part.pivot(index="y", columns="x", values="value").to_numpy(dtype=float)
    top = np.nanmax(grid)
    axes.pcolormesh(np.arange(grid.shape[1] + 1) - 0.5, np.arange(len(grid) + 1) - 0.5, grid, cmap="Blues", vmin=0)
    for tile in part.itertuples():
        axes.text(tile.x, tile.y, tile.text, ha="center", va="center", color="white" if tile.value > 0.6 * top else "k")


def _paths(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    """A path diagram: a row with an end is a labelled arrow between two of the other rows' boxes."""
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set_axis_off()
    frame = {"boxstyle": "round,pad=0.45", "facecolor": "#eaf3f9", "edgecolor": look.colour}
    boxes = {
        (node.x, node.y): axes.text(node.x, node.y, textwrap.fill(node.text, 13), ha="center", va="center", bbox=frame)
        for node in part[part.x_end.isna()].itertuples()
    }
    for path in part.dropna(subset="x_end").itertuples():
        start, end = (path.x, path.y), (path.x_end, path.y_end)
        arrow = {"arrowstyle": "-|>", "color": "black", "linestyle": "-" if path.filled else "--"}
        ends = {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
        axes.annotate("", end, start, arrowprops=arrow | ends)
        x, y = (path.x + path.x_end) / 2, (path.y + path.y_end) / 2
        if path.y == path.y_end:
            axes.text(x, y - 0.12, path.text, ha="center", va="top", fontsize=9)
        else:
            axes.text(x + np.sign(x - 0.5) * 0.03, y + 0.03, path.text, ha="right" if x < 0.5 else "left", fontsize=9)


MARKS: dict[Mark, Callable[[Axes, pd.DataFrame, Look], None]] = {
    "points": _points,
    "line": _line,
    "band": _band,
    "whiskers": _whiskers,
    "forest": _forest,
    "links": _links,
    "bars": _bars,
    "boxes": _boxes,
    "tiles": _tiles,
    "paths": _paths,
    "curve": curve_marks.curve,
    "ticks": curve_marks.ticks,
    "headings": curve_marks.headings,
    "diamonds": curve_marks.diamonds,
}
