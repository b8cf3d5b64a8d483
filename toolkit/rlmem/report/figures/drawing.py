"""Panels as pictures: their layout, axes and legends."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullLocator

from rlmem.report.figures.curve_marks import CURVE_HEIGHT
from rlmem.report.figures.marks import GREY, MARKS, Look
from rlmem.report.panel import Panel

WIDTH, PLOT_HEIGHT, LINE = 4.2, 2.2, 0.16
# Without a date, the same results give the same bytes.
SAVING: dict[str, dict[str, Any]] = {
    "svg": {"dpi": 130, "metadata": {"Date": None, "Creator": None}},
    "pdf": {"dpi": 300, "metadata": {"CreationDate": None}},
}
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
class _Frame:
    """A panel's wrapped text, and the margins in inches that it needs.

    Margins that follow from the text align neighbouring panels, and spare the second drawing of an automatic layout.
    """

    title: str
    x_label: str
    x_ticks: list[str]
    y_ticks: list[str]
    series: list[str]
    legend_columns: int
    left: float
    top: float
    bottom: float
    footer: float
    height: float


def draw(panels: Sequence[Panel], formats: Sequence[str], stamp: str = "") -> dict[str, bytes]:
    """Panels in rows, as a file of each format. `stamp` is printed on each, so that it travels with the picture."""
    frames = [_measure(panel, stamp) for panel in panels]
    columns = min(len(panels), 2 if len(panels) <= 8 else 4)
    heights = [max(frame.height for frame in frames[at : at + columns]) for at in range(0, len(frames), columns)]
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # An SVG stores text as text, so the reader's own fonts supply any script that ours lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(WIDTH * columns, sum(heights)))
        grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
        for at, (panel, frame) in enumerate(zip(panels, frames, strict=True)):
            axes = _canvas(figure.add_subfigure(grid[at]), heights[at // columns], panel, frame, stamp)
            for layer in panel.layers:
                parts = layer.table.groupby("series", sort=False) if "series" in layer.table else [(None, layer.table)]
                for name, part in parts:
                    MARKS[layer.mark](axes, part, Look.number(0 if name is None else frame.series.index(name)))
            _scales(axes, panel)
        pictures = {name: io.BytesIO() for name in formats}
        for name, picture in pictures.items():
            figure.savefig(picture, format=name, **SAVING[name])
    return {name: picture.getvalue() for name, picture in pictures.items()}


def _measure(panel: Panel, stamp: str) -> _Frame:
    series = list(dict.fromkeys(name for layer in panel.layers for name in layer.table.get("series", ())))
    title, x_label = _wrapped(panel.title, 46), _wrapped(panel.x_label, 26 if panel.y_ticks else 42)
    x_ticks = [_wrapped(name, max(7, (28 if panel.y_ticks else 36) // len(panel.x_ticks))) for name in panel.x_ticks]
    y_ticks = [_wrapped(name, 26) for name in panel.y_ticks]
    across = max(1, min(len(series), 48 // (max(map(len, series), default=0) + 6)))
    footer = 0.2 * (-(-len(series) // across) + bool(series and panel.legend)) + 0.14 * bool(stamp)
    top, bottom = 0.2 + LINE * max(1, _lines(title)), 0.25 + LINE * (_lines(x_label) + _lines("0", *x_ticks)) + footer
    longest = max((len(line) for name in y_ticks for line in name.split("\n")), default=0)
    left = 0.2 + 0.073 * longest + 0.25 * bool(panel.y_label) if y_ticks else 0.9
    left = 0.15 if panel.layers[0].mark == "paths" else left
    inner = max(PLOT_HEIGHT, len(y_ticks) * (0.12 + 0.14 * _lines(*y_ticks)))
    if panel.layers[0].mark == "curve":
        # The estimates and their legend stand above the rows, which are set closer.
        top, left = top + CURVE_HEIGHT + 0.3, max(left, 0.9)
        inner = len(y_ticks) * (0.04 + 0.14 * _lines(*y_ticks))
    return _Frame(title, x_label, x_ticks, y_ticks, series, across, left, top, bottom, footer, top + inner + bottom)


def _canvas(area: SubFigure, height: float, panel: Panel, frame: _Frame, stamp: str) -> Axes:
    below = height - frame.height
    size = (1 - (frame.left + 0.15) / WIDTH, (frame.height - frame.top - frame.bottom) / height)
    axes = area.add_axes((frame.left / WIDTH, (below + frame.bottom) / height, *size))
    area.text(0.02, 1 - 0.06 / height, frame.title, va="top", fontweight="bold")
    axes.set(xlabel=frame.x_label, ylabel=_wrapped(panel.y_label, 30))
    if frame.x_ticks:
        axes.set_xticks(range(len(frame.x_ticks)), frame.x_ticks)
    if frame.y_ticks:
        axes.set_yticks(range(len(frame.y_ticks)), frame.y_ticks, fontsize=9)
    if frame.series:
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.55, (below + frame.footer + 0.1) / height)}
        keys = _keys(panel, frame.series)
        area.legend(
            keys, frame.series, title=panel.legend or None, ncols=frame.legend_columns, borderaxespad=0, **place
        )
    if stamp:
        area.text(0.99, below / height + 0.005, stamp, ha="right", va="bottom", fontsize=8, color="#8a4b00")
    return axes


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="…")


def _lines(*texts: str) -> int:
    return max((len(text.splitlines()) for text in texts), default=0)


def _scales(axes: Axes, panel: Panel) -> None:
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
            _round_ticks(6) if high / low < 5 else LogLocator(2 if high / low < 60 else 10, numticks=5)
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
        dashes: Any = look.dashes if "line" in marks else ""
        marker = look.marker if marks & {"points", "whiskers"} else ""
        keys.append(Line2D([], [], color=look.colour, linestyle=dashes, marker=marker))
    return keys
