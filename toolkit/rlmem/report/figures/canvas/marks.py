"""The marks of a figure, in colours and line styles that stay apart for colour-blind readers and in grey print."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from rlmem.core.wording import true_minus
from rlmem.report.figures.canvas import curve_marks
from rlmem.report.panel import Mark, Style

DASHES = ["-", "--", "-.", ":"]
MARKERS = ["o", "s", "^", "D", "v", "P", "X"]
GREY = "#666666"
MOST_VECTOR_POINTS = 500


@dataclass(frozen=True)
class Look:
    colour: str
    dashes: Any
    marker: str
    line: float
    point: float

    @staticmethod
    def of(style: Style, index: int = 0, name: str = "") -> "Look":
        """That of the series with this place and name."""
        colour = style.named_colors.get(name, style.colors[index % len(style.colors)])
        dashes, marker = DASHES[index % len(DASHES)], MARKERS[index % len(MARKERS)]
        return Look(colour, dashes, marker, style.line_width, style.point_size)


def _points(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    many = len(part) > MOST_VECTOR_POINTS
    size, alpha = (0.45 * look.point, 0.25) if many else (look.point, 0.65)
    axes.plot(part.x, part.y, look.marker, color=look.colour, ms=size, alpha=alpha, mew=0, rasterized=many)


def _line(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    axes.plot(part.x, part.y, color=look.colour, linestyle=look.dashes, linewidth=look.line)


def _band(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    axes.fill_between(part.x, part.low, part.high, color=look.colour, alpha=0.16, linewidth=0)


def _whiskers(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    axes.vlines(part.x, part.low, part.high, color=look.colour, linewidth=0.7 * look.line)
    axes.plot(part.x, part.y, look.marker, color=look.colour, ms=look.point, mew=0)


def _forest(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    """Filled where the interval leaves out the null, hollow where it does not."""
    axes.hlines(part.y, part.low, part.high, color=look.colour, linewidth=look.line)
    fills = np.where(part.filled, look.colour, "white")
    axes.scatter(part.x, part.y, (1.2 * look.point) ** 2, facecolors=fills, edgecolors=look.colour, zorder=3)


def _links(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    segments = part[["x", "y", "x_end", "y_end"]].to_numpy(dtype=float).reshape(-1, 2, 2)
    many = len(part) > MOST_VECTOR_POINTS
    axes.add_collection(LineCollection(list(segments), colors=GREY, linewidths=0.4, alpha=0.3, rasterized=many))
    axes.autoscale_view()


def _bars(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    axes.bar(part.low, part.y, part.high - part.low, align="edge", color=look.colour, edgecolor="white", lw=0.5)


def _boxes(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    boxes = part.rename(columns={"y": "med", "low": "whislo", "high": "whishi"}).to_dict("records")
    thin = {"linewidth": 0.6 * look.line}
    median = {"color": "black", "linewidth": 1.5 * look.line, "zorder": 3}
    lines: dict[str, Any] = {"boxprops": thin, "whiskerprops": thin, "capprops": thin, "medianprops": median}
    axes.bxp(boxes, part.x.tolist(), widths=0.5, showfliers=False, manage_ticks=False, **lines)


def _columns(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    axes.bar(part.x, part.y, part.width, color=(look.colour, 0.3), edgecolor=look.colour, linewidth=0.6 * look.line)


def _cloud(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    for _, cloud in part.groupby("x"):
        axes.fill_betweenx(cloud.y, cloud.x, cloud.x + cloud.width, color=look.colour, alpha=0.35, linewidth=0)


def _dots(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    _points(axes, part, replace(look, point=0.75 * look.point))


def _errors(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    """In black, above the people whom they summarise."""
    axes.vlines(part.x, part.low, part.high, color="black", linewidth=look.line, zorder=4)
    axes.plot(part.x, part.y, "o", color="black", mfc="white", ms=look.point, mew=0.7 * look.line, zorder=5)


def _tiles(axes: Axes, part: pd.DataFrame, look: Look) -> None:
    grid = part.pivot(index="y", columns="x", values="value").to_numpy(dtype=float)
    top = np.nanmax(grid)
    axes.pcolormesh(np.arange(grid.shape[1] + 1) - 0.5, np.arange(len(grid) + 1) - 0.5, grid, cmap="Blues", vmin=0)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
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
    for path in part.assign(text=part.text.map(true_minus)).dropna(subset="x_end").itertuples():
        start, end = (path.x, path.y), (path.x_end, path.y_end)
        arrow = {
            "arrowstyle": "-|>",
            "color": "black",
            "lw": 0.7 * look.line,
            "linestyle": "-" if path.filled else "--",
        }
        ends = {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
        axes.annotate("", end, start, arrowprops=arrow | ends)
        x, y = (path.x + path.x_end) / 2, (path.y + path.y_end) / 2
        if path.y == path.y_end:
            axes.text(x, y - 0.12, path.text, ha="center", va="top")
        else:
            axes.text(x + np.sign(x - 0.5) * 0.03, y + 0.03, path.text, ha="right" if x < 0.5 else "left")


MARKS: dict[Mark, Callable[[Axes, pd.DataFrame, Look], None]] = {
    "points": _points,
    "line": _line,
    "band": _band,
    "whiskers": _whiskers,
    "forest": _forest,
    "links": _links,
    "bars": _bars,
    "boxes": _boxes,
    "columns": _columns,
    "cloud": _cloud,
    "dots": _dots,
    "errors": _errors,
    "tiles": _tiles,
    "paths": _paths,
    "curve": curve_marks.curve,
    "ticks": curve_marks.ticks,
    "headings": curve_marks.headings,
    "diamonds": curve_marks.diamonds,
}
