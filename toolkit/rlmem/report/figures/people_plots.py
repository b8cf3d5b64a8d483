"""Means with each person's own value beside them: bars and rainclouds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.report.figures.data_plots import (
    INTERVALS,
    Interval,
    as_categories,
    even_spread,
    mean_table,
    plotted_rows,
)
from rlmem.report.panel import Layer, Panel

CLUSTER = 0.8  # the width of all series at one x
WIDEST_CELL = 0.45  # as a share of the axis
CLOUD_POINTS = 60
MOST_PARAMETERS = 12


class People(NamedTuple):
    """`points` has a row for each person (`group`) in each cell: y, the cell's middle `x`, and its tick's `place`."""

    points: pd.DataFrame
    cell_width: float
    names: dict
    whose: str


def bars(
    data: pd.DataFrame,
    y: str | Sequence[str],
    x: str | None = None,
    color: str | None = None,
    group: str | None = None,
    interval: Interval = "ci",
    paired: bool = True,
    *,
    all_rows: pd.DataFrame | None = None,
) -> list[Panel]:
    """A bar for the mean of `y` in each cell, with a point for each participant in `group`, or else for each row.

    `y` may be a list of columns in place of `x`. With `paired`, lines join a person's points in neighbouring cells.
    """
    people = _people(data, all_rows, y, x, color, group)
    means = mean_table(people.points, interval)
    dots = people.points.assign(x=people.points.x + 0.5 * people.cell_width * people.points.spread)
    layers = [
        Layer("columns", means.assign(width=0.85 * people.cell_width)),
        *_dots(dots, paired),
        Layer("errors", means),
    ]
    note = f"Bars are means, with {INTERVALS[interval]}; points are {people.whose}."
    return [Panel(layers, notes=[note], **people.names)]


def raincloud(
    data: pd.DataFrame,
    y: str | Sequence[str],
    x: str | None = None,
    color: str | None = None,
    group: str | None = None,
    interval: Interval = "ci",
    paired: bool = False,
    *,
    all_rows: pd.DataFrame | None = None,
) -> list[Panel]:
    """In each cell: the points, their mean with its interval, and their density. The keys are those of `bars`."""
    people = _people(data, all_rows, y, x, color, group)
    points, width = people.points, people.cell_width
    dots = points.assign(x=points.x + width * (0.25 * points.spread - 0.25))
    layers = [*_dots(dots, paired), Layer("errors", mean_table(points, interval))]
    clouds = [_cloud(cell) for _, cell in points.groupby("x", sort=False) if cell.y.nunique() > 2]
    if clouds:
        table = pd.concat(clouds)
        # Each has the same peak, or one narrow cloud would flatten the others.
        layers.append(Layer("cloud", table.assign(x=table.x + 0.07 * width, width=0.4 * width * table.width)))
    note = f"Points are {people.whose}, beside their density; open circles are means, with {INTERVALS[interval]}."
    return [Panel(layers, notes=[note], **people.names)]


def parameters(fit: Result) -> list[Panel]:
    """A raincloud of each parameter of a learning model, over participants."""
    people = fit.details["participants"]
    listed = fit.table["parameter"] if "parameter" in fit.table else [x for x in people if f"{x}_ci_low" in people]
    names = [name for name in dict.fromkeys(listed) if name in people and people[name].notna().any()]
    panels = [raincloud(people, name)[0] for name in names[:MOST_PARAMETERS]]
    note = f"Points are participants, beside their density; open circles are means, with {INTERVALS['ci']}."
    return [replace(panel, notes=[note]) for panel in panels]


def _people(
    data: pd.DataFrame,
    all_rows: pd.DataFrame | None,
    y: str | Sequence[str],
    x: str | None,
    color: str | None,
    group: str | None,
) -> People:
    all_rows, data = data if all_rows is None else all_rows, data.reset_index(drop=True)
    columns = [y] if isinstance(y, str) else list(y)
    if not columns or (x and len(columns) > 1):
        raise RlmemError("y: name one column, or several and no x.")
    if x:
        placed, ticks = as_categories(data, x, all_rows)
        points = plotted_rows(placed, x, columns[0], color, group)
    else:
        ticks = columns if len(columns) > 1 else [""]
        parts = [plotted_rows(data, name, name, color, group).assign(x=at) for at, name in enumerate(columns)]
        points = pd.concat(parts)
    cells = ["series", "x"] if color else ["x"]
    if group:
        points = points.groupby([*cells, "group"], sort=False, as_index=False).y.mean()
    else:
        points["group"] = points.index
    # Series stand side by side only where they share a place.
    series = list(plotted_rows(all_rows, columns[0], columns[0], color).series.unique()) if color else []
    beside = bool(color) and (points.groupby("x").series.nunique() > 1).any()
    width = min(CLUSTER / len(series) if beside else CLUSTER, WIDEST_CELL * len(ticks))
    points = points.assign(place=points.x, spread=even_spread(points.groupby(cells).cumcount().to_numpy()))
    if beside:
        points["x"] = points.x + width * (points.series.map(series.index) - (len(series) - 1) / 2)
    names = {"x_label": x or "", "y_label": columns[0] if len(columns) == 1 else "", "legend": color or ""}
    return People(points, width, names | {"x_ticks": ticks}, "participants" if group else "the table’s rows")


def _dots(dots: pd.DataFrame, paired: bool) -> list[Layer]:
    """A person is followed across the series at one x, if they are in several, and otherwise along x."""
    layers = [Layer("dots", dots.filter(["x", "y", "series"]))]
    if not paired:
        return layers
    ordered = dots.sort_values("x")
    within = ["group", "place"] if ordered.duplicated(["group", "place"]).any() else ["group"]
    following = ordered.groupby(within)[["x", "y"]].shift(-1).to_numpy()
    links = ordered[["x", "y"]].assign(x_end=following[:, 0], y_end=following[:, 1]).dropna()
    return [Layer("links", links), *layers] if len(links) else layers


def _cloud(cell: pd.DataFrame) -> pd.DataFrame:
    """It ends at the lowest and highest values, since a rate has none below 0 or above 1."""
    from matplotlib.mlab import GaussianKDE  # SciPy's takes longer to import than a figure to draw

    heights = np.linspace(cell.y.min(), cell.y.max(), CLOUD_POINTS)
    density = GaussianKDE(cell.y.to_numpy()).evaluate(heights)
    return pd.DataFrame({"y": heights, "width": density / density.max(), **cell.filter(["x", "series"]).iloc[0]})
