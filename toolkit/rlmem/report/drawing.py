"""Panels as SVG, in colours and line styles that stay apart for colour-blind readers and in grey print."""

import io
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullLocator

from rlmem.report.panel import Mark, Panel

# Okabe and Ito's palette, without its yellow.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = ["-", "--", "-.", ":"]
MARKERS = ["o", "s", "^", "D", "v", "P", "X"]
GREY = "#666666"
WIDTH, PLOT_HEIGHT, LINE = 4.2, 2.2, 0.16
MOST_VECTOR_POINTS = 500
STYLE: Any = {
    "font.size": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.title_fontsize": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "rlmem",
    "text.parse_math": False,  # a "$" in a user's label is a dollar sign
}


@dataclass(frozen=True)
class Look:
    colour: str
    dashes: Any
    marker: str

    @staticmethod
    def number(index: int) -> "Look":
        return Look(COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)], MARKERS[index % len(MARKERS)])


def draw(panel: Panel, stamp: str = "", file_format: str = "svg") -> bytes:
    """The panel as an SVG or PDF file. `stamp` is printed in a corner, so that it travels with the picture."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # An SVG stores text as text, so the reader's own fonts supply any script that ours lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        series = list(dict.fromkeys(name for layer in panel.layers for name in layer.table.get("series", ())))
        figure, axes = _canvas(panel, series, stamp)
        for layer in panel.layers:
            parts = layer.table.groupby("series", sort=False) if "series" in layer.table else [(None, layer.table)]
            for name, part in parts:
                MARKS[layer.mark](axes, part, Look.number(0 if name is None else series.index(name)))
        _frame(axes, panel)
        picture = io.BytesIO()
        undated = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
        figure.savefig(picture, format=file_format, dpi=130, metadata=undated[file_format])
    return picture.getvalue()


def _canvas(panel: Panel, series: list[str], stamp: str) -> tuple[Figure, Axes]:
    """Margins, in inches, follow from the wrapped text: neighbouring panels align, and each is drawn only once."""
    title, x_label = _wrapped(panel.title, 46), _wrapped(panel.x_label, 26 if panel.y_ticks else 42)
    x_ticks = [_wrapped(name, max(7, (28 if panel.y_ticks else 36) // len(panel.x_ticks))) for name in panel.x_ticks]
    y_ticks = [_wrapped(name, 26) for name in panel.y_ticks]
    across = max(1, min(len(series), 48 // (max(map(len, series), default=0) + 6)))
    legend_rows = -(-len(series) // across) + bool(series and panel.legend)
    footer = 0.2 * legend_rows + 0.14 * bool(stamp)
    top, bottom = 0.2 + LINE * max(1, _lines(title)), 0.25 + LINE * (_lines(x_label) + _lines("0", *x_ticks)) + footer
    longest = max((len(line) for name in y_ticks for line in name.split("\n")), default=0)
    left = 0.2 + 0.073 * longest + 0.25 * bool(panel.y_label) if y_ticks else 0.9
    left = 0.15 if panel.layers[0].mark == "paths" else left
    inner = max(PLOT_HEIGHT, len(y_ticks) * (0.12 + 0.14 * _lines(*y_ticks)))
    height = top + inner + bottom
    figure = Figure(figsize=(WIDTH, height))
    axes = figure.add_axes((left / WIDTH, bottom / height, 1 - (left + 0.15) / WIDTH, inner / height))
    figure.text(0.02, 1 - 0.06 / height, title, va="top", fontweight="bold")
    axes.set(xlabel=x_label, ylabel=_wrapped(panel.y_label, 30))
    if x_ticks:
        axes.set_xticks(range(len(x_ticks)), x_ticks)
    if y_ticks:
        axes.set_yticks(range(len(y_ticks)), y_ticks, fontsize=9)
    if series:
        place = {"loc": "upper center", "bbox_to_anchor": (0.55, (footer + 0.1) / height), "borderaxespad": 0}
        figure.legend(_keys(panel, series), series, title=panel.legend or None, ncols=across, **place)
    if stamp:
        figure.text(0.99, 0.005, stamp, ha="right", va="bottom", fontsize=8, color="#8a4b00", style="italic")
    return figure, axes


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="…")


def _lines(*texts: str) -> int:
    return max((len(text.splitlines()) for text in texts), default=0)


def _frame(axes: Axes, panel: Panel) -> None:
    guide: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 3)), "zorder": 0.5}
    if panel.x_reference is not None:
        axes.axvline(panel.x_reference, **guide)
    if panel.y_reference is not None:
        axes.axhline(panel.y_reference, **guide)
    if panel.diagonal:
        start = max(axes.get_xlim()[0], axes.get_ylim()[0])
        axes.axline((start, start), slope=1, **guide)
    if panel.log_x:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(
            _round_ticks(4) if high / low < 5 else LogLocator(2 if high / low < 60 else 10, numticks=5)
        )
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    elif not panel.x_ticks:
        axes.xaxis.set_major_locator(_round_ticks(3 if panel.y_ticks else 6))
    if panel.y_ticks:
        axes.set_ylim(len(panel.y_ticks) - 0.5, -0.5)
    else:
        axes.yaxis.set_major_locator(_round_ticks(6))
    if panel.y_limits:
        # Limits only ever widen the view: no point or band may be cut off unseen.
        axes.set_ylim(min(panel.y_limits[0], axes.dataLim.y0), max(panel.y_limits[1], axes.dataLim.y1))


def _round_ticks(most: int) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10])


def _keys(panel: Panel, series: list[str]) -> list[Line2D]:
    keys = []
    for index, name in enumerate(series):
        look = Look.number(index)
        marks = {layer.mark for layer in panel.layers if name in set(layer.table.get("series", ()))}
        dashes, marker = look.dashes if "line" in marks else "", look.marker if marks & {"points", "whiskers"} else ""
        keys.append(Line2D([], [], color=look.colour, linestyle=dashes, marker=marker))
    return keys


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
}
