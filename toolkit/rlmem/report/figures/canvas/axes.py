"""Panels in their axes: marks, ranges and the keys of legends. Where the axes stand is left to the caller."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullLocator

from rlmem.core.wording import true_minus
from rlmem.report.figures.canvas.curve_marks import GUIDE, round_ticks
from rlmem.report.figures.canvas.marks import MARKS, Look
from rlmem.report.figures.canvas.sketches import replay
from rlmem.report.panel import Panel, Style

LEGEND: dict[str, Any] = {"frameon": False, "columnspacing": 1, "handletextpad": 0.4, "labelspacing": 0.3}
DODGE, MOST_DODGE = 0.12, 0.5  # between two series, and over all of them, as shares of a step along x


def draw_panels(panels: Sequence[Panel], stacks: Sequence[Sequence[Axes]], style: Style) -> list[dict[str, Line2D]]:
    """Each panel in the last axes of its stack; a specification curve goes above. Returns each one's legend."""
    keys = []
    for panel, stack in zip(panels, stacks, strict=True):
        looks = _looks(panel, panels, style)
        _draw_layers(panel, stack, looks, style)
        keys.append(_keys(panel, looks))
    plain = [(panel, stack[-1]) for panel, stack in zip(panels, stacks, strict=True) if panel.sketch is None]
    for panel, axes in plain:
        _ranges(panel, axes)
    for group in {panel.x_group for panel in panels} - {""}:
        _share([axes for panel, axes in plain if panel.x_group == group], "xlim")
    for group in {panel.y_group for panel in panels} - {""}:
        _share([axes for panel, axes in plain if panel.y_group == group and not panel.y_ticks], "ylim")
    for panel, axes in plain:
        _ticks(panel, axes)
    return keys


def series_of(panel: Panel) -> list[str]:
    columns = [layer.table.series for layer in panel.layers if "series" in layer.table]
    return list(dict.fromkeys(name for column in columns for name in column.unique()))


def _looks(panel: Panel, panels: Sequence[Panel], style: Style) -> dict[str, Look]:
    """A series looks the same in all panels that have the same legend, though one may lack some."""
    alike = [other for other in panels if other.legend == panel.legend] if panel.legend else [panel]
    fullest_first = sorted(map(series_of, alike), key=len, reverse=True)
    names = list(dict.fromkeys(name for series in fullest_first for name in series))
    return {name: Look.of(style, names.index(name), name) for name in series_of(panel)}


def _draw_layers(panel: Panel, stack: Sequence[Axes], looks: dict[str, Look], style: Style) -> None:
    axes, shifts = stack[-1], _shifts(panel)
    if panel.sketch is not None:
        replay(panel.sketch, axes)
        return
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    if panel.x_ticks:
        axes.set_xticks(range(len(panel.x_ticks)), list(map(true_minus, panel.x_ticks)))
    if panel.y_ticks:
        axes.set_yticks(range(len(panel.y_ticks)), list(map(true_minus, panel.y_ticks)))
    for layer in panel.layers:
        parts = layer.table.groupby("series", sort=False) if "series" in layer.table else [(None, layer.table)]
        for name, part in parts:
            shifted = part.assign(x=part.x + shifts[name]) if name in shifts else part
            MARKS[layer.mark](
                stack[0] if layer.mark == "curve" else axes, shifted, looks.get(name or "") or Look.of(style)
            )


def _shifts(panel: Panel) -> dict[str, float]:
    """Intervals at the same x are set side by side, since one would hide the other."""
    tables = [layer.table for layer in panel.layers if layer.mark == "whiskers" and "series" in layer.table]
    if not tables or not (points := pd.concat(tables)).x.duplicated().any():
        return {}
    names, places = points.series.unique(), np.unique(points.x)
    step = np.diff(places).min() if len(places) > 1 and not panel.x_ticks else 1
    gap = step * min(DODGE, MOST_DODGE / len(names))
    return {name: gap * (at - (len(names) - 1) / 2) for at, name in enumerate(names)}


def _ranges(panel: Panel, axes: Axes) -> None:
    if panel.x_reference is not None:
        axes.axvline(panel.x_reference, **GUIDE)
    if panel.y_reference is not None:
        axes.axhline(panel.y_reference, **GUIDE)
    if panel.log_x:
        axes.set_xscale("log")
    if panel.x_ticks:
        axes.set_xlim(-0.5, len(panel.x_ticks) - 0.5)
    if panel.y_ticks:
        axes.set_ylim(len(panel.y_ticks) - 0.5, -0.5)
    if panel.y_limits:
        # Limits only ever widen the view: no point or band may be cut off unseen.
        low, high = panel.y_limits
        margin = 0.02 * (high - low)
        lowest, highest = axes.dataLim.intervaly
        stands = any(layer.mark in ("bars", "columns") for layer in panel.layers) and lowest == 0
        axes.set_ylim(min(low, lowest if stands else lowest - margin), max(high, highest + margin))
    if panel.square:
        ends = [*axes.get_ylim(), *(axes.dataLim.intervalx if panel.y_limits else axes.get_xlim())]
        axes.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
    if panel.diagonal:
        start = max(axes.get_xlim()[0], axes.get_ylim()[0])
        axes.axline((start, start), slope=1, **GUIDE)


def _share(group: list[Axes], limits: str) -> None:
    ends = [end for axes in group for end in getattr(axes, f"get_{limits}")()]
    for axes in group:
        axes.set(**{limits: (min(ends), max(ends))})


def _ticks(panel: Panel, axes: Axes) -> None:
    if panel.log_x:
        low, high = axes.get_xlim()
        steps = LogLocator(subs=(1, 2, 5)) if high / low < 60 else LogLocator(numticks=5)
        axes.xaxis.set_major_locator(round_ticks(5) if high / low < 5 else steps)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    elif not panel.x_ticks:
        # Trials and people come in whole numbers.
        places = [layer.table.x.dropna().to_numpy(dtype=float) for layer in panel.layers if "x" in layer.table]
        whole = bool(places) and all((each % 1 == 0).all() for each in places)
        axes.xaxis.set_major_locator(round_ticks(4 if panel.y_ticks else 6, whole))
    if not panel.y_ticks:
        axes.yaxis.set_major_locator(round_ticks(6, whole=panel.layers[0].mark == "bars"))


def _keys(panel: Panel, looks: dict[str, Look]) -> dict[str, Line2D]:
    keys = {}
    for name, look in looks.items():
        marks = {layer.mark for layer in panel.layers if name in set(layer.table.get("series", ()))}
        dashes: Any = look.dashes if "line" in marks else ""
        marker = look.marker if marks & {"points", "whiskers", "dots"} else ""
        key = Line2D([], [], color=look.colour, linestyle=dashes, marker=marker, linewidth=look.line, ms=look.point)
        keys[true_minus(name)] = key
    return keys
