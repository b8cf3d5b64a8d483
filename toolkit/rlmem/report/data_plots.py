"""Plots of a table's columns. Each returns panels, with column names as labels."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from rlmem.core.columns import complete_rows, numeric_column
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.wording import label
from rlmem.report.panel import Layer, Panel

GRID_POINTS = 40
MOST_SERIES = 14
MOST_CATEGORIES = 60


def scatter(
    data: pd.DataFrame,
    x: str,
    y: str,
    color: str | None = None,
    trend: Literal["linear", "quadratic"] | None = None,
    diagonal: bool = False,
) -> list[Panel]:
    """A point for each row. `trend` adds a least-squares curve with its 95% band, and `diagonal` the line y = x."""
    points = _xy(data, x, y, color)
    curves = [_with_series(_trend(part, trend), name) for name, part in _by_series(points)] if trend else []
    layers = [Layer(mark, pd.concat(curves)) for mark in ("band", "line")] if curves else []
    return [Panel([Layer("points", points), *layers], x_label=x, y_label=y, legend=color or "", diagonal=diagonal)]


def means(
    data: pd.DataFrame,
    x: str,
    y: str,
    color: str | None = None,
    group: str | None = None,
) -> list[Panel]:
    """The mean of `y` at each `x`, with one standard error. With `group`, each participant is averaged first."""
    require_columns(data, [x])
    ticks: list[str] = []
    if not pd.api.types.is_numeric_dtype(data[x]):
        codes, levels = pd.factorize(data[x], sort=True)
        ticks = _ticks(levels, x)
        data = data.assign(**{x: np.where(codes < 0, np.nan, codes)})
    points = _xy(data, x, y, color, group)
    cells = ["series", "x"] if color else ["x"]
    if group:
        points = points.groupby([*cells, "group"], sort=False, as_index=False).y.mean()
    table = points.groupby(cells, sort=False).y.agg(y="mean", spread="sem").reset_index()
    table = _with_limits(pd.concat([part.sort_values("x") for _, part in _by_series(table)]))
    layers = [Layer("whiskers", table), Layer("line", table)]
    return [Panel(layers, x_label=x, y_label=y, legend=color or "", x_ticks=ticks)]


def boxes(data: pd.DataFrame, columns: Sequence[str], paired: bool = False) -> list[Panel]:
    """A box for each column: median, quartiles, and whiskers to 1.5 times the box. `paired` joins each row's values."""
    values = np.column_stack([numeric_column(data, column) for column in columns])
    q1, median, q3 = np.nanquantile(values, [0.25, 0.5, 0.75], axis=0)
    inside = np.where((values >= q1 - 1.5 * (q3 - q1)) & (values <= q3 + 1.5 * (q3 - q1)), values, np.nan)
    positions = np.arange(len(columns))
    extents = {"low": np.nanmin(inside, axis=0), "high": np.nanmax(inside, axis=0)}
    layers = [Layer("boxes", pd.DataFrame({"x": positions, "y": median, "q1": q1, "q3": q3, **extents}))]
    x = np.broadcast_to(positions, values.shape)
    dotted = ~np.isnan(values) & (paired | np.isnan(inside))
    layers.append(Layer("points", pd.DataFrame({"x": x[dotted], "y": values[dotted]})))
    if paired:
        ends = {"x": x[:, :-1], "y": values[:, :-1], "x_end": x[:, 1:], "y_end": values[:, 1:]}
        layers.insert(0, Layer("links", pd.DataFrame({name: part.ravel() for name, part in ends.items()}).dropna()))
    return [Panel(layers, x_ticks=list(columns))]


def histogram(data: pd.DataFrame, x: str) -> list[Panel]:
    """How many rows fall in each of 20 equal ranges of `x`."""
    counts, edges = np.histogram(_xy(data, x, x).x, bins=20)
    bars = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "y": counts})
    return [Panel([Layer("bars", bars)], x_label=x, y_label="Count")]


def spreads(data: pd.DataFrame, x: str, y: str, group: str) -> list[Panel]:
    """Each participant's mean of `y`, with one SD each way, against their mean of `x`."""
    table = _xy(data, x, y, group=group).groupby("group").agg(x=("x", "mean"), y=("y", "mean"), spread=("y", "std"))
    return [Panel([Layer("whiskers", _with_limits(table))], x_label=x, y_label=y)]


def matrix(data: pd.DataFrame) -> list[Panel]:
    """A table of numbers as shaded cells, such as a confusion matrix. Its first column names the rows."""
    names, columns = str(data.columns[0]), data.columns[1:]
    x_ticks, y_ticks = _ticks(columns, "the table's header"), _ticks(data[names], names)
    if not x_ticks:
        raise RlmemError("A matrix needs a column of names, then at least one column of numbers.")
    values = np.column_stack([numeric_column(data, column) for column in columns])
    y, x = np.indices(values.shape).reshape(2, -1)
    cells = pd.DataFrame({"x": x, "y": y, "value": values.ravel()})
    cells["text"] = ["" if np.isnan(value) else f"{value:.2f}" for value in cells.value]
    return [Panel([Layer("tiles", cells)], y_label=names, x_ticks=x_ticks, y_ticks=y_ticks)]


def _with_limits(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(low=table.y - table.spread, high=table.y + table.spread).drop(columns="spread")


def _xy(data: pd.DataFrame, x: str, y: str, color: str | None = None, group: str | None = None) -> pd.DataFrame:
    """The rows that can be drawn, as x, y, series and group, with the series in their natural order."""
    keep, _ = complete_rows(data, [column for column in (x, y, color, group) if column])
    points = pd.DataFrame({"x": numeric_column(data, x), "y": numeric_column(data, y)})
    keep &= np.isfinite(points).all(axis=1).to_numpy()
    if not keep.any():
        raise RlmemError(f'No row has both "{x}" and "{y}", so there is nothing to draw.')
    if group:
        points["group"] = pd.factorize(data[group])[0]
    if not color:
        return points[keep]
    codes, levels = pd.factorize(data[color], sort=True)
    if len(levels) > MOST_SERIES:
        raise RlmemError(f'color: "{color}" has {len(levels)} values; at most {MOST_SERIES} can be told apart.')
    points["series"] = np.array([label(level) for level in levels])[codes]
    return points[keep].iloc[np.argsort(codes[keep], kind="stable")]


def _ticks(levels: pd.Index | pd.Series, column: str) -> list[str]:
    if len(levels) > MOST_CATEGORIES:
        raise RlmemError(f'"{column}" has {len(levels)} values; an axis has room for {MOST_CATEGORIES}.')
    return [label(level) for level in levels]


def _by_series(points: pd.DataFrame) -> list[tuple[str | None, pd.DataFrame]]:
    return list(points.groupby("series", sort=False)) if "series" in points else [(None, points)]


def _with_series(table: pd.DataFrame, name: str | None) -> pd.DataFrame:
    return table if name is None else table.assign(series=name)


def _trend(points: pd.DataFrame, shape: str) -> pd.DataFrame:
    from rlmem.stats.regression import regression

    grid = pd.DataFrame({"x": np.linspace(points.x.min(), points.x.max(), GRID_POINTS)})
    curve = regression("y ~ x" if shape == "linear" else "y ~ poly(x, 2)", points).predict(grid)
    return grid.assign(y=curve.estimate, low=curve.ci_low, high=curve.ci_high)
