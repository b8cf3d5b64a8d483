"""Panels in rows, with their letters, titles and legends.

Each margin is measured once. Matplotlib's constrained layout measures everything twice, and does not line up the axes
of panels that have their own titles and legends.
"""

import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Bbox, ScaledTranslation

from rlmem.core.errors import RlmemError
from rlmem.core.wording import true_minus
from rlmem.report.figures.canvas.axes import LEGEND, draw_panels
from rlmem.report.figures.canvas.curve_marks import round_ticks
from rlmem.report.figures.canvas.fonts import inches, wrapped
from rlmem.report.figures.canvas.look import MILLIMETRES, Grid, grid_of
from rlmem.report.panel import Panel, Style

PAD = 0.04  # inches, like every length here
DPI = 72
STAMP_COLOUR = "#8a4b00"


@dataclass
class Cell:
    """A panel, and the room that it needs on each side of its axes."""

    panel: Panel
    stack: list[Axes]
    heights: list[float]
    left: float = 0
    right: float = 0
    top: float = 0
    bottom: float = 0
    legend: Legend | None = None
    legend_width: float = 0
    legend_height: float = 0
    heading: Sequence[tuple[Text, float, float]] = ()

    @property
    def height(self) -> float:
        return self.top + sum(self.heights) + self.bottom + self.legend_height


def lay_out(figure: Figure, panels: Sequence[Panel], style: Style, stamp: str = "") -> list[Bbox]:
    """Draw the panels and size the figure to them. Returns where each one is. `stamp` is printed under each."""
    grid, renderer = grid_of(panels, style), RendererSVG(1, 1, io.StringIO())
    figure.set_dpi(DPI)
    figure.set_size_inches(grid.width, grid.height)
    cells = [_cell(figure, panel, grid, number) for number, panel in enumerate(panels)]
    keys = draw_panels([cell.panel for cell in cells], [cell.stack for cell in cells], style)
    plain = [cell for cell in cells if cell.stack[-1].axison]
    for cell in plain:
        _measure_left(cell, renderer)
    rows = _rows(cells, grid.columns)
    for column in range(grid.columns):
        _align([row[column] for row in rows if column < len(row) and not row[column].panel.y_ticks], "left")
    for cell in plain:
        _measure_bottom(cell, grid, renderer)
        _fix_labels(cell)
    for cell, own in zip(cells, keys, strict=True):
        _add_heading(cell, grid, renderer)
        _add_legend(cell, own, grid, renderer)

    for row in rows:
        _align(row, "top")
    foot = PAD + (1.2 * _em() if stamp else 0)
    row_heights = [foot + max(cell.height for cell in row) for row in rows]
    figure.set_size_inches(grid.width * grid.columns, sum(row_heights))
    frames = []
    for line, row in enumerate(rows):
        for column, cell in enumerate(row):
            height = cell.height + foot
            frames.append(Bbox.from_bounds(grid.width * column, sum(row_heights[line:]) - height, grid.width, height))
            _place(figure, cell, frames[-1], foot)
            corner = (frames[-1].corners()[2] + [-PAD, PAD]) / figure.get_size_inches()
            _text(cell, stamp, ha="right", va="bottom", fontsize="small", color=STAMP_COLOUR).set_position(corner)
    return frames


def _rows(cells: list[Cell], columns: int) -> list[list[Cell]]:
    """A model's coefficients stand alone in the first row, if that keeps the panels after them side by side."""
    first, *others = cells
    alone = first.panel.y_ticks and len(others) % columns == 0 and not any(cell.panel.y_ticks for cell in others)
    rows, rest = ([[first]], others) if alone else ([], cells)
    return rows + [rest[at : at + columns] for at in range(0, len(rest), columns)]


def panel_id(number: int) -> str:
    return f"panel{number + 1}"


def _em() -> float:
    return matplotlib.rcParams["font.size"] / 72


def _cell(figure: Figure, panel: Panel, grid: Grid, number: int) -> Cell:
    """A specification curve stands above its rows, which are set closer."""
    y_ticks = [wrapped(name, 0.47 * grid.width) for name in panel.y_ticks]
    row = 1.15 * _em() * max((len(name.splitlines()) for name in y_ticks), default=0)
    if panel.sketch is not None:
        heights = [panel.sketch.height / 72]
    elif panel.layers[0].mark == "curve":
        heights = [grid.height, len(y_ticks) * (row + 0.25 * _em())]
    elif y_ticks:
        heights = [max(min(grid.height, (len(y_ticks) + 1) * 3 * _em()), len(y_ticks) * (row + 0.6 * _em()))]
    else:
        heights = [min(1.2 * grid.height, grid.width - 6 * _em()) if panel.square else grid.height]
    stack = [figure.add_axes((0, 0, 1, height / grid.height)) for height in heights]
    for at, axes in enumerate(stack):
        axes.set_gid(f"{panel_id(number)}_{at}")
        axes.set_title("", y=1)  # or its place would be worked out at each drawing
    if len(stack) > 1:
        stack[1].sharex(stack[0])
    y_label = wrapped(panel.y_label, max(heights[-1] + _em(), 8 * _em()))
    return Cell(replace(panel, y_ticks=y_ticks, y_label=y_label), stack, heights)


def _align(cells: Sequence[Cell], side: str) -> None:
    plain = [cell for cell in cells if cell.stack[-1].axison]
    for cell in plain:
        setattr(cell, side, max(getattr(other, side) for other in plain))


def _measure_left(cell: Cell, renderer: Any) -> None:
    boxes = [axes.yaxis.get_tightbbox(renderer) for axes in cell.stack]
    cell.left = PAD + max((-box.x0 / DPI for box in boxes if box), default=0)


def _measure_bottom(cell: Cell, grid: Grid, renderer: Any) -> None:
    """Also the right margin, which the last label on the x axis reaches into."""
    axes, cell.right = cell.stack[-1], PAD + _em()
    if grid.width - cell.left - cell.right < 3 * _em():
        raise RlmemError(
            f"A panel {grid.width * MILLIMETRES:.0f} mm wide has no room beside its labels. Use fewer columns, a "
            "greater width or a smaller font_size."
        )
    if cell.panel.square:
        cell.right = max(cell.right, grid.width - cell.left - cell.heights[-1])
    room = grid.width - cell.left - cell.right
    if cell.panel.x_ticks:
        _fit_names(axes, room / len(cell.panel.x_ticks))
    else:
        _fit_numbers(axes, room, cell.panel.log_x)
        cell.right = max(cell.right, PAD + inches(axes.get_xticklabels()[-1].get_text()) / 2)
        room = grid.width - cell.left - cell.right
    axes.set_xlabel(wrapped(cell.panel.x_label, room + 2 * (min(cell.left, cell.right) - PAD)))
    axes.set_position((0, 0, room / grid.width, cell.heights[-1] / grid.height))
    box = axes.xaxis.get_tightbbox(renderer)
    cell.bottom = -box.y0 / DPI if box else 0


def _fix_labels(cell: Cell) -> None:
    """At the edges of the margins, so that they line up from panel to panel and are not placed again for each file."""
    axes = cell.stack[-1]
    inch = axes.figure.dpi_scale_trans
    for each in cell.stack:
        each.yaxis.label.set_verticalalignment("top")
        each.yaxis.set_label_coords(0, 0.5, each.transAxes + ScaledTranslation(PAD - cell.left, 0, inch))
    axes.xaxis.label.set_verticalalignment("bottom")
    axes.xaxis.set_label_coords(0.5, 0, axes.transAxes + ScaledTranslation(0, -cell.bottom, inch))


def _fit_names(axes: Axes, slot: float) -> None:
    """Names are wrapped between words; where a word is too long for that, they are turned."""
    names, room = [label.get_text() for label in axes.get_xticklabels()], slot - 0.3 * _em()
    if all(inches(word) <= room for name in names for word in name.split()):
        axes.set_xticklabels([wrapped(name, room) for name in names])
        return
    size = min(72 * _em(), 72 * slot / 1.1)
    for length in (12, 18, 24, 40):
        turned = [wrapped(name, length * _em()) for name in names]
        if 1.25 * _em() * max(len(name.splitlines()) for name in turned) <= slot:
            break
    axes.set_xticklabels(turned, rotation=90, size=size)


def _fit_numbers(axes: Axes, room: float, logarithmic: bool) -> None:
    """Fewer ticks, where their numbers would touch."""
    for most in (4, 3, 2):
        labels = axes.get_xticklabels()
        if (len(labels) - 1.5) * (max(inches(label.get_text()) for label in labels) + 0.6 * _em()) <= room:
            return
        if logarithmic:
            axes.set_xticks([at for at in axes.get_xticks() if axes.viewLim.containsx(at)][::2])
        else:
            axes.xaxis.set_major_locator(round_ticks(most))


def _text(cell: Cell, text: str, **look: Any) -> Text:
    axes = cell.stack[0]
    return axes.text(0, 0, text, transform=axes.figure.transFigure, zorder=1e6, **look)


def _add_heading(cell: Cell, grid: Grid, renderer: Any) -> None:
    """The letter and the title, each with its distance from the panel's left and top edges."""
    lettered = re.fullmatch(r"(?s)(?:\(([A-Z]+)\)(?: |$))?(.*)", cell.panel.title)
    assert lettered is not None
    letter, title = lettered[1] or "", true_minus(lettered[2])
    indent = PAD + (len(letter) + 0.7) * _em() if letter else PAD
    if not cell.panel.y_ticks and inches(title) <= grid.width - cell.left - PAD:
        indent = max(indent, cell.left)
    cell.heading = [
        (_text(cell, letter, va="top", fontweight="bold", fontsize="large"), PAD, PAD),
        (_text(cell, wrapped(title, grid.width - indent - PAD), va="top"), indent, PAD + 0.15 * _em()),
    ]
    cell.top = max(down + (text.get_window_extent(renderer).height / DPI) for text, _, down in cell.heading)
    if cell.stack[-1].axison:
        # The highest number on the y axis stands out above the axes, and its power of ten higher still.
        cell.top += (1.7 if cell.stack[0].yaxis.get_offset_text().get_text() else 0.6) * _em()
    if own := cell.stack[0].get_legend():
        cell.top += own.get_window_extent(renderer).height / DPI


def _add_legend(cell: Cell, keys: dict[str, Line2D], grid: Grid, renderer: Any) -> None:
    if not keys:
        return
    handle = 2.2 if any(key.get_linestyle() != "None" for key in keys.values()) else 1
    room = grid.width - 2 * PAD
    names = [wrapped(name, room - (handle + 0.6) * _em()) for name in keys]
    handles, title = list(keys.values()), cell.panel.legend
    entry = (handle + 1.4) * _em()
    if title and sum(inches(text) + entry for text in [f"{title}:", *names]) <= room + _em():
        # In line with its keys, it cannot be taken for a second line of the axis label.
        handles, names, title = [Line2D([], [], visible=False), *handles], [f"{title}:", *names], ""
    one_row = sum(inches(name) + entry for name in names) <= room + _em()
    fitting = len(names) if one_row else max(1, int((room + _em()) / (max(map(inches, names)) + entry)))
    cell.legend = cell.stack[-1].legend(
        handles,
        names,
        title=wrapped(title, room) or None,
        alignment="left",
        ncols=math.ceil(len(names) / math.ceil(len(names) / fitting)),
        loc="lower center",
        handlelength=handle,
        borderpad=0,
        borderaxespad=0,
        **LEGEND,
    )
    box = cell.legend.get_window_extent(renderer)
    cell.legend_width, cell.legend_height = box.width / DPI, box.height / DPI + 0.6 * _em()


def _place(figure: Figure, cell: Cell, frame: Bbox, foot: float) -> None:
    width, height = figure.get_size_inches()
    left, room, top = frame.x0 + cell.left, frame.width - cell.left - cell.right, frame.y1 - cell.top
    for at, (axes, tall) in enumerate(zip(cell.stack, cell.heights, strict=True)):
        top -= tall
        gap = 0.5 * _em() if at < len(cell.stack) - 1 else 0
        axes.set_position((left / width, (top + gap) / height, room / width, (tall - gap) / height))
    for text, across, down in cell.heading:
        text.set_position(((frame.x0 + across) / width, (frame.y1 - down) / height))
    if cell.legend is not None:
        centre = min(left + room / 2, frame.x1 - PAD - cell.legend_width / 2)
        centre = max(centre, frame.x0 + PAD + cell.legend_width / 2)
        cell.legend.set_bbox_to_anchor((centre / width, (frame.y0 + foot) / height), figure.transFigure)
