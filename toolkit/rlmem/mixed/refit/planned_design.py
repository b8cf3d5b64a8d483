"""The design of a planned study, with other numbers of people and trials, drawn from that of a real one."""

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.formula import RandomBlock
from rlmem.mixed.model.autocorrelation import Series
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.other_rows import combinations_of, fitted_series, on_rows, within

# A column with no more values than this marks conditions or groups, whose shares a sample should keep.
MOST_CELL_VALUES = 10


def even_sample(cells: Integers, size: int, generator: np.random.Generator) -> tuple[Integers, Integers]:
    """Draw units so that each, and each of their `cells`, has its share to within one. Also numbers the repeats."""
    order = np.lexsort((generator.random(len(cells)), cells))
    places, repeats = _evenly(np.array([len(cells)]), size, generator.random())
    return order[places[0]], repeats[0]


def _evenly(lengths: Integers, size: int, start: float) -> tuple[Integers, Integers]:
    """For lists of these lengths, `size` evenly spaced places in each, and how often each place has come before."""
    places = ((np.arange(size) + start) * lengths[:, None] / size).astype(np.intp).clip(max=lengths[:, None] - 1)
    fresh = np.diff(places, prepend=-1) > 0
    return places, np.arange(size) - np.maximum.accumulate(fresh * np.arange(size), axis=1)


def cells_of(matrix: Floats, block: RandomBlock | None = None) -> Integers:
    """The group or condition of each row; with `block`, of each of its levels, from what is constant within them."""
    columns = list(matrix.T) if block is None else [within(block, column) for column in matrix.T]
    few = [column for column in columns if column is not None and len(np.unique(column)) <= MOST_CELL_VALUES]
    return combinations_of(few, len(matrix) if block is None else len(block.levels))


class Planner:
    """Draws people, and rows for each, from a fitted model's design.

    A copy of a person is a new level of every grouping that is nested in people. A repeat of a row is a new level of
    every grouping that is crossed with them, such as items. Groupings that contain people keep their levels.
    """

    def __init__(self, model: Model, block: RandomBlock) -> None:
        self.model, self.block, self.series = model, block, fitted_series(model)
        design = model.design
        self.person_cells, self.row_cells = cells_of(design.matrix, block), cells_of(design.matrix)
        self.lengths = np.bincount(block.codes)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.nested = [within(other, block.codes) is not None for other in design.random]
        self.crossed = [
            not nested and within(block, other.codes) is None
            for other, nested in zip(design.random, self.nested, strict=True)
        ]
        crossed = [other for other, is_crossed in zip(design.random, self.crossed, strict=True) if is_crossed]
        self.items = max(crossed, key=lambda other: len(other.levels), default=None)
        if self.items is not None:
            self.item_cells = cells_of(design.matrix, self.items)

    def sample(self, people: int, trials: int | None, generator: np.random.Generator) -> Model:
        chosen, copies = even_sample(self.person_cells, people, generator)
        if trials is None:
            lengths = self.lengths[chosen]
            places = np.arange(lengths.sum()) + np.repeat(self.starts[chosen] - np.cumsum(lengths) + lengths, lengths)
            rows, repeats = np.argsort(self.block.codes, kind="stable")[places], np.zeros(len(places), dtype=np.intp)
        else:
            lengths, (rows, repeats) = np.full(people, trials), self._rows(chosen, trials, generator)
        copies = np.repeat(copies, lengths)
        groups = []
        for other, nested, crossed in zip(self.model.design.random, self.nested, self.crossed, strict=True):
            versions = np.where(nested, copies, 0) + np.where(crossed, repeats, 0)
            groups.append(other.codes[rows] + len(other.levels) * versions)
        series = self.series
        if series is not None:
            later = repeats * (np.ptp(series.time) + 1)
            series = Series(series.codes[rows] + series.count * copies, 0, series.time[rows] + later)
        return on_rows(self.model, rows, groups, series)

    def _rows(self, chosen: Integers, trials: int, generator: np.random.Generator) -> tuple[Integers, Integers]:
        people, lengths = self.block.codes, self.lengths[chosen]
        if self.series is not None:
            # Neighbours in time must stay neighbours, so the series is cut short or run again.
            order = np.lexsort((self.series.time, self.series.codes, people))
            repeats, places = np.divmod(np.arange(trials), lengths[:, None])
        else:
            keys = [generator.random(len(people)), self.row_cells]
            if self.items is not None:
                # Items take one order for everyone, so that fewer trials mean fewer items.
                codes = self.items.codes
                keys += [generator.random(len(self.items.levels))[codes], self.item_cells[codes]]
            order = np.lexsort((*keys, people))
            places, repeats = _evenly(lengths, trials, generator.random())
        return order[(self.starts[chosen][:, None] + places).ravel()], repeats.ravel()

    def notes(self, most_trials: int | None) -> list[str]:
        notes = []
        for other, nested, crossed in zip(self.model.design.random, self.nested, self.crossed, strict=True):
            if crossed and most_trials is not None:
                notes.append(f'Trials beyond a person\'s real ones bring new levels of "{other.group}".')
            elif not (nested or crossed):
                notes.append(f'Further people join the same {len(other.levels):,} levels of "{other.group}".')
        return list(dict.fromkeys(notes))
