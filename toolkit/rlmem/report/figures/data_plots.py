"""Plots of a table's columns. Each returns panels, with column names as labels."""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from rlmem.core.columns import complete_rows, numeric_column, with_columns
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.numerics.p_values import critical_value
from rlmem.core.wording import label
from rlmem.report.panel import Layer, Panel

GRID_POINTS = 40
POWERS = np.linspace(-5, 5, 1000)  # an even number of them, which leaves out 0
MOST_SERIES = 14
MOST_CATEGORIES = 60
MOST_FACETS = 12
Interval = Literal["se", "ci"]
INTERVALS = {"se": "one standard error", "ci": "95% confidence intervals"}


def scatter(
    data: pd.DataFrame,
    x: str,
    y: str,
    color: str | None = None,
    trend: Literal["linear", "quadratic"] | None = None,
    diagonal: bool = False,
) -> list[Panel]:
    """A point for each row. `trend` adds a least-squares curve with its 95% band, and `diagonal` the line y = x."""
    points = plotted_rows(data, x, y, color)
    curves = [_with_series(_trend(part, trend), name) for name, part in _by_series(points)] if trend else []
    layers = [Layer(mark, pd.concat(curves)) for mark in ("band", "line")] if curves else []
    layers.insert(0, Layer("points", points))
    notes = [f"Lines are {trend} least-squares fits, with 95% confidence bands."] if trend else []
    return [Panel(layers, x_label=x, y_label=y, legend=color or "", diagonal=diagonal, notes=notes)]


def means(
    data: pd.DataFrame,
    x: str,
    y: str,
    color: str | None = None,
    group: str | None = None,
    trend: Literal["power"] | None = None,
    reference: str | None = None,
    interval: Interval = "se",
    *,
    all_rows: pd.DataFrame | None = None,
) -> list[Panel]:
    """The mean of `y` at each `x`, with its `interval`. With `group`, each participant is averaged first.

    `trend` draws a + b x^c, fitted to the means, in place of lines between them. `reference` is a column whose mean
    over all rows is drawn as a further line, such as the optimal value.
    """
    require_columns(data, [x])
    ticks: list[str] = []
    if data[x].dtype.kind not in "iuf":
        data, ticks = as_categories(data, x, data if all_rows is None else all_rows)
    points = plotted_rows(data, x, y, color, group)
    cells = ["series", "x"] if color else ["x"]
    if group:
        points = points.groupby([*cells, "group"], sort=False, as_index=False).y.mean()
    table = mean_table(points, interval)
    if trend and (ticks or table.x.min() <= 0):
        raise RlmemError(f'trend: a power function needs "{x}" to be numbers above 0.')
    lines = pd.concat([_with_series(_power_curve(part), name) for name, part in _by_series(table)]) if trend else table
    layers = [Layer("whiskers", table), Layer("line", lines)]
    if reference:
        line = plotted_rows(data, x, reference).groupby("x", as_index=False).y.mean().assign(series=reference)
        layers = [
            *(layers if color else [Layer(m.mark, m.table.assign(series=y)) for m in layers]),
            Layer("line", line),
        ]
    note = f"Points are means over {'participants' if group else 'rows'}, with {INTERVALS[interval]}."
    return [Panel(layers, x_label=x, y_label=y, legend=color or "", x_ticks=ticks, notes=[note])]


def trace(
    data: pd.DataFrame, x: str, points: Sequence[str] = (), lines: Sequence[str] = (), block: str | None = None
) -> list[Panel]:
    """Columns as they are against `x`, such as one participant's trials. Lines break, at a rule, between blocks."""
    require_columns(data, [*points, *lines])
    points, lines = ([column for column in named if data[column].notna().any()] for named in (points, lines))
    if not 0 < len(points) + len(lines) <= MOST_SERIES:
        raise RlmemError(f"points and lines must name from 1 to {MOST_SERIES} columns that are not wholly blank.")
    drawn = {column: plotted_rows(data, x, column, group=block).sort_values("x") for column in [*points, *lines]}
    if any(rows.x.duplicated().any() for rows in drawn.values()):
        raise RlmemError(
            f'Several rows have the same "{x}". Select one participant with where, and count x across blocks.'
        )
    layers = [Layer("points", drawn[column][["x", "y"]].assign(series=column)) for column in points]
    for column in lines:
        gaps = _block_starts(drawn[column]).assign(y=np.nan)
        layers.append(
            Layer("line", pd.concat([drawn[column][["x", "y"]], gaps]).sort_values("x").assign(series=column))
        )
    everything = pd.concat(drawn.values()).sort_values("x")
    if len(starts := _block_starts(everything)):
        layers.append(Layer("links", starts.assign(y=everything.y.min(), x_end=starts.x, y_end=everything.y.max())))
    return [Panel(layers, x_label=x)]


def boxes(data: pd.DataFrame, columns: Sequence[str], paired: bool = False) -> list[Panel]:
    """A box for each column: median, quartiles, and whiskers to 1.5 times the box. `paired` joins each row's values."""
    if not columns:
        raise RlmemError("columns: name at least one.")
    values = np.column_stack([numeric_column(data, column) for column in columns])
    values[np.isinf(values)] = np.nan
    if (empty := np.isnan(values).all(axis=0)).any():
        raise RlmemError(f'No row has "{columns[int(empty.argmax())]}", so there is nothing to draw.')
    q1, median, q3 = np.nanquantile(values, [0.25, 0.5, 0.75], axis=0)
    inside = np.where((values >= q1 - 1.5 * (q3 - q1)) & (values <= q3 + 1.5 * (q3 - q1)), values, np.nan)
    positions = np.arange(len(columns))
    extents = {"low": np.nanmin(inside, axis=0), "high": np.nanmax(inside, axis=0)}
    layers = [Layer("boxes", pd.DataFrame({"x": positions, "y": median, "q1": q1, "q3": q3, **extents}))]
    x = positions + even_spread(np.arange(len(values)))[:, None] * (0.3 if paired else 0)
    dotted = ~np.isnan(values) & (paired | np.isnan(inside))
    layers.append(Layer("points", pd.DataFrame({"x": x[dotted], "y": values[dotted]})))
    if paired:
        ends = {"x": x[:, :-1], "y": values[:, :-1], "x_end": x[:, 1:], "y_end": values[:, 1:]}
        layers.insert(0, Layer("links", pd.DataFrame({name: part.ravel() for name, part in ends.items()}).dropna()))
    note = "Boxes show the median and quartiles, with whiskers to the last value within 1.5 times their height."
    return [Panel(layers, x_ticks=list(columns), notes=[note])]


def histogram(data: pd.DataFrame, x: str, *, all_rows: pd.DataFrame | None = None) -> list[Panel]:
    """How many rows fall in each of 20 equal ranges of `x`."""
    edges = np.histogram_bin_edges(plotted_rows(data if all_rows is None else all_rows, x, x).x, bins=20)
    counts = np.histogram(plotted_rows(data, x, x).x, edges)[0]
    bars = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "y": counts})
    return [Panel([Layer("bars", bars)], x_label=x, y_label="Count")]


def spreads(data: pd.DataFrame, x: str, y: str, group: str) -> list[Panel]:
    """Each participant's mean of `y`, with one SD each way, against their mean of `x`."""
    table = (
        plotted_rows(data, x, y, group=group)
        .groupby("group")
        .agg(x=("x", "mean"), y=("y", "mean"), spread=("y", "std"))
    )
    note = "Points are participants’ means, with one standard deviation."
    return [Panel([Layer("whiskers", _with_limits(table))], x_label=x, y_label=y, notes=[note])]


def matrix(data: pd.DataFrame) -> list[Panel]:
    """A table of numbers as shaded cells, such as a confusion matrix. Its first column names the rows."""
    names, columns = str(data.columns[0]), data.columns[1:]
    x_ticks, y_ticks = category_ticks(columns, "the table's header"), category_ticks(data[names], names)
    if not x_ticks:
        raise RlmemError("A matrix needs a column of names, then at least one column of numbers.")
    values = np.column_stack([numeric_column(data, column) for column in columns])
    y, x = np.indices(values.shape).reshape(2, -1)
    cells = pd.DataFrame({"x": x, "y": y, "value": values.ravel()})
    cells["text"] = ["" if np.isnan(value) else f"{value:.2f}" for value in cells.value]
    return [Panel([Layer("tiles", cells)], y_label=names, x_ticks=x_ticks, y_ticks=y_ticks)]


def mean_table(points: pd.DataFrame, interval: Interval) -> pd.DataFrame:
    """The mean of y at each x of each series, from `low` to `high`."""
    cells = ["series", "x"] if "series" in points else ["x"]
    table = points.groupby(cells, sort=False).y.agg(y="mean", spread="sem", n="size").reset_index()
    if interval == "ci":
        table["spread"] *= critical_value(np.maximum(table.n.to_numpy() - 1, 1))
    return _with_limits(pd.concat([part.sort_values("x") for _, part in _by_series(table)]))


def as_categories(data: pd.DataFrame, x: str, all_rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The table with `x` as places on an axis, and their names. These are the same in every facet of `all_rows`."""
    require_columns(data, [x])
    levels = pd.Index(list(pd.factorize(all_rows[x], sort=True)[1]))
    places = levels.get_indexer(data[x].astype(object))
    return with_columns(data, {x: np.where(places < 0, np.nan, places)}), category_ticks(levels, x)


def require_order(column: str, present: Collection[str], order: Collection[object]) -> None:
    if lacking := [level for level in present if level not in map(label, order)]:
        raise RlmemError(f'order.{column} must list every level, and lacks "{lacking[0]}".')


def even_spread(numbers: np.ndarray) -> np.ndarray:
    """From -0.5 to 0.5. Steps of the golden ratio spread points evenly, so that they hide each other least."""
    return (0.5 + numbers * 0.618034) % 1 - 0.5


def _block_starts(rows: pd.DataFrame) -> pd.DataFrame:
    """The x halfway between each two neighbouring rows of different groups."""
    changes = rows.get("group", pd.Series(0, index=rows.index)).diff().fillna(0).to_numpy() != 0
    return pd.DataFrame({"x": (rows.x - rows.x.diff() / 2).to_numpy()[changes]})


def _power_curve(points: pd.DataFrame) -> pd.DataFrame:
    """a + b x^c by least squares, which is a straight line at each c."""
    if len(points) < 3:
        return points[["x", "y"]]
    x, y = points.x.to_numpy() / points.x.max(), points.y.to_numpy()
    powers = x ** POWERS[:, None]
    centred = powers - powers.mean(axis=1, keepdims=True)
    slopes = centred @ y / (centred**2).sum(axis=1)
    best = np.argmax(slopes * (centred @ y))
    grid = np.geomspace(x.min(), 1, GRID_POINTS)
    fitted = y.mean() + slopes[best] * (grid ** POWERS[best] - powers[best].mean())
    return pd.DataFrame({"x": grid * points.x.max(), "y": fitted})


def _with_limits(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(low=table.y - table.spread, high=table.y + table.spread).drop(columns="spread")


def plotted_rows(
    data: pd.DataFrame, x: str, y: str, color: str | None = None, group: str | None = None
) -> pd.DataFrame:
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


def category_ticks(levels: Collection[object], column: str) -> list[str]:
    if len(levels) > MOST_CATEGORIES:
        raise RlmemError(f'"{column}" has {len(levels)} values; an axis has room for {MOST_CATEGORIES}.')
    return [label(level) for level in levels]


def _by_series(points: pd.DataFrame) -> list[tuple[str | None, pd.DataFrame]]:
    return list(points.groupby("series", sort=False)) if "series" in points else [(None, points)]


def _with_series(table: pd.DataFrame, name: str | None) -> pd.DataFrame:
    return table if name is None else table.assign(series=name)


def _trend(points: pd.DataFrame, shape: str) -> pd.DataFrame:
    """Least squares with the 95% band of the mean, from NumPy: statsmodels takes longer to import than to draw."""
    terms = 2 if shape == "linear" else 3
    if points.x.nunique() < terms or len(points) <= terms:
        raise RlmemError(
            f"trend: a {shape} fit needs {terms} different values of x and {terms + 1} rows in each colour."
        )
    grid = np.linspace(points.x.min(), points.x.max(), GRID_POINTS)
    observed, wanted = ((x - points.x.mean()) / points.x.std() for x in (points.x, grid))
    coefficients, covariance = np.polyfit(observed, points.y, terms - 1, cov=True)
    powers = np.vander(wanted, terms)
    spread = critical_value(len(points) - terms) * np.sqrt((powers @ covariance * powers).sum(axis=1))
    return _with_limits(pd.DataFrame({"x": grid, "y": powers @ coefficients, "spread": spread}))
