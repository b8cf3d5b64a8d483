"""Panels as pictures: their layout, axes and legends."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, FormatStrFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox

from rlmem.report.figures.curve_marks import GUIDE, round_ticks
from rlmem.report.figures.marks import MARKS, Look
from rlmem.report.panel import Panel

WIDTH, PLOT_HEIGHT, CURVE_HEIGHT, LINE = 4.2, 2.2, 2.3, 0.17  # inches
MOST_LETTERS, MOST_LINES = 80, 6  # of a wrapped text
# Without a date, the same results give the same bytes.
SAVING: dict[str, dict[str, Any]] = {
    "svg": {"dpi": 130, "metadata": {"Date": None, "Creator": None}},
    "pdf": {"dpi": 300, "metadata": {"CreationDate": None}},
}
STYLE: Any = {
    "font.size": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "figure.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.title_fontsize": 9,
    "savefig.format": "svg",  # the layout measures text as this format sets it
    "svg.fonttype": "none",
    "svg.hashsalt": "rlmem",
    "text.parse_math": False,  # a "$" in a user's label is a dollar sign
}


def draw(panels: Sequence[Panel], formats: Sequence[str], stamp: str = "") -> tuple[list[bytes], dict[str, bytes]]:
    """An SVG of each panel, and all panels in rows as a file of each format. `stamp` is printed under each panel."""
    columns = min(len(panels), 2 if len(panels) <= 8 else 4)
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # An SVG stores text as text, so the reader's own fonts supply any script that ours lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        panels = [_with_text_wrapped(panel) for panel in panels]
        heights = [_height(panel) for panel in panels]
        rows = [max(heights[at : at + columns]) for at in range(0, len(panels), columns)]
        figure = Figure(figsize=(WIDTH * columns, sum(rows)), dpi=72)
        grid, crops = figure.add_gridspec(len(rows), columns, height_ratios=rows), []
        for at, (panel, height) in enumerate(zip(panels, heights, strict=True)):
            row, cell = at // columns, figure.add_subfigure(grid[at])
            # A panel keeps its own height beside a taller one. Its last line is left for the stamp.
            shares = cell.add_gridspec(2, height_ratios=[height - LINE, rows[row] - height + LINE])
            _draw_panel(cell.add_subfigure(shares[0]), panel)
            cell.text(0.99, 1 - height / rows[row], stamp, ha="right", va="bottom", fontsize=8, color="#8a4b00")
            crops.append(Bbox.from_bounds(WIDTH * (at % columns), sum(rows[row:]) - height, WIDTH, height))
        # Laid out once for all files. A figure that owned the engine would repeat that, and draw twice, for each.
        ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.05, wspace=0, hspace=0).execute(figure)
        whole = {name: _saved(figure, name) for name in formats}
        if len(panels) == 1 and "svg" in whole:
            return [whole["svg"]], whole
        singles = []
        for cell, crop in zip(figure.subfigs, crops, strict=True):
            for other in figure.subfigs:
                other.set_visible(other is cell)
            singles.append(_saved(figure, "svg", crop))
    return singles, whole


def _saved(figure: Figure, kind: str, crop: Bbox | None = None) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, bbox_inches=crop, **SAVING[kind])
    return picture.getvalue()


@lru_cache(maxsize=1000)
def _inches(text: str) -> float:
    font = FontProperties(family="DejaVu Sans", size=STYLE["font.size"])
    return text_to_path.get_text_width_height_descent(text.replace("\n", " "), font, ismath=False)[0] / 72


def _wrapped(text: str, room: float) -> str:
    """In lines that are at most `room` inches long."""
    lines = textwrap.wrap(text, MOST_LETTERS)
    while (widest := max(map(_inches, lines), default=0)) > room:
        letters = int(max(map(len, lines)) * room / widest)
        lines = textwrap.wrap(text, max(letters, 2), max_lines=MOST_LINES, placeholder="…")
    return "\n".join(lines)


def _with_text_wrapped(panel: Panel) -> Panel:
    """The layout moves text into view, but does not shorten it."""
    across = 1.9 if panel.y_ticks else 3.0
    return replace(
        panel,
        title=_wrapped(panel.title, 3.3),  # bold is wider
        x_label=_wrapped(panel.x_label, across),
        y_label=_wrapped(panel.y_label, PLOT_HEIGHT),
        legend=_wrapped(panel.legend, 3.3),
        x_ticks=[_wrapped(name, max(0.6, across / len(panel.x_ticks))) for name in panel.x_ticks],
        y_ticks=[_wrapped(name, 2.0) for name in panel.y_ticks],
    )


def _lines(*texts: str) -> int:
    return max((len(text.splitlines()) for text in texts), default=0)


def _plot_heights(panel: Panel) -> list[float]:
    """Of each set of axes. A specification curve stands above its rows, which are set closer."""
    row = 0.14 * _lines(*panel.y_ticks)
    if panel.layers[0].mark == "curve":
        return [CURVE_HEIGHT, len(panel.y_ticks) * (row + 0.04)]
    return [max(PLOT_HEIGHT, len(panel.y_ticks) * (row + 0.12))]


def _height(panel: Panel) -> float:
    """The layout finds the margins, but needs to be given room for them."""
    lines = 2.5 + _lines(" ", panel.title) + _lines(panel.x_label) + _lines(" ", *panel.x_ticks)
    if names := _series(panel).values():
        lines += 1 + _lines(panel.legend) + _lines(*names) * math.ceil(len(names) / _legend_columns(names))
    return sum(_plot_heights(panel)) + LINE * lines


def _series(panel: Panel) -> dict[str, str]:
    """Each one's text in the legend."""
    columns = [layer.table.series for layer in panel.layers if "series" in layer.table]
    return {name: _wrapped(name, 3.3) for column in columns for name in column.unique()}


def _legend_columns(names: Iterable[str]) -> int:
    return max(1, int(WIDTH / (max(map(_inches, names)) + 0.5)))


def _draw_panel(area: SubFigure, panel: Panel) -> None:
    heights, series = _plot_heights(panel), _series(panel)
    stacked = area.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    axes = stacked[-1]
    axes.spines[:].set_in_layout(False)  # their ticks are measured anyway
    area.suptitle(panel.title, x=0.02, ha="left", fontweight="bold")
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    if panel.x_ticks:
        axes.set_xticks(range(len(panel.x_ticks)), panel.x_ticks)
    if panel.y_ticks:
        axes.set_yticks(range(len(panel.y_ticks)), panel.y_ticks, fontsize=9)
    for layer in panel.layers:
        parts = layer.table.groupby("series", sort=False) if "series" in layer.table else [(None, layer.table)]
        for name, part in parts:
            look = Look.number(0 if name is None else list(series).index(name))
            MARKS[layer.mark](stacked[0] if layer.mark == "curve" else axes, part, look)
    _scales(axes, panel)
    if series:
        keys, across = _keys(panel, list(series)), _legend_columns(series.values())
        area.legend(keys, series.values(), title=panel.legend or None, ncols=across, loc="outside lower center")


def _scales(axes: Axes, panel: Panel) -> None:
    if panel.x_reference is not None:
        axes.axvline(panel.x_reference, **GUIDE)
    if panel.y_reference is not None:
        axes.axhline(panel.y_reference, **GUIDE)
    if panel.diagonal:
        start = max(axes.get_xlim()[0], axes.get_ylim()[0])
        axes.axline((start, start), slope=1, **GUIDE)
    if panel.log_x:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        base = 2 if high / low < 60 else 10
        axes.xaxis.set_major_locator(round_ticks(6) if high / low < 5 else LogLocator(base, numticks=5))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    elif not panel.x_ticks:
        axes.xaxis.set_major_locator(round_ticks(3 if panel.y_ticks else 6))
    if panel.y_ticks:
        axes.set_ylim(len(panel.y_ticks) - 0.5, -0.5)
    else:
        axes.yaxis.set_major_locator(round_ticks(6))
    if panel.y_limits:
        # Limits only ever widen the view: no point or band may be cut off unseen.
        axes.set_ylim(min(panel.y_limits[0], axes.dataLim.y0), max(panel.y_limits[1], axes.dataLim.y1))
    for axis in (axes.xaxis, axes.yaxis):
        # Found once, not at each measuring and drawing, and without those that lie outside the view.
        low, high = sorted(axis.get_view_interval())
        slack = 1e-9 * (high - low)
        axis.set_major_locator(FixedLocator([at for at in axis.get_majorticklocs() if low - slack < at < high + slack]))


def _keys(panel: Panel, series: list[str]) -> list[Line2D]:
    keys = []
    for index, name in enumerate(series):
        look = Look.number(index)
        marks = {layer.mark for layer in panel.layers if name in set(layer.table.get("series", ()))}
        dashes: Any = look.dashes if "line" in marks else ""
        marker = look.marker if marks & {"points", "whiskers"} else ""
        keys.append(Line2D([], [], color=look.colour, linestyle=dashes, marker=marker))
    return keys
