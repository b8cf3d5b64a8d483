"""The parts of Z'WZ that involve the other factors: B, which crosses the leading one with them, and their own D.

A cell is one leading level with one of the m other effects in its bin, and B is an array (terms, cells). Where everyone
meets most items, every cell is kept and BLAS does the work. Where few cells have rows, only those are kept,
and D is a sparse matrix.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine import kernels
from rlmem.mixed.engine.algebra.layout import Layout

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A product of two scattered cells takes as long as this many within BLAS. In narrow bins neither takes long.
SCATTERED_COST = 20
NARROW = 100


@dataclass(frozen=True)
class AllCells:
    """Cells in the order (levels, m). `of_rows` (k, n) has the cell of each of Z's entries for the other factors."""

    layout: Layout
    of_rows: Integers

    @property
    def size(self) -> int:
        return self.layout.leading_shape[1] * self.layout.width

    def products(self, leading: Floats, values: Floats, columns: Integers, weight: Floats) -> tuple[Floats, Floats]:
        """B and D (bins, m, m), from the parts of a `RandomMatrix`."""
        width = self.layout.width
        cross, others = np.zeros((len(leading), self.size)), np.zeros((self.layout.bins, width, width))
        if width:
            kernels.gram_others(leading, self.of_rows, values, columns, weight, cross, others.reshape(-1, width))
        return cross, others

    def times_others(self, others: Floats, vectors: Floats) -> Floats:
        """D v, for v (..., bins, m)."""
        return times_bins(others, vectors)

    def scaled_others(self, matrix: Floats, others: Floats) -> Floats:
        """A D A' as a new array (bins, m, m), where A is `Layout.transform_others`."""
        half = self.layout.transform_others(matrix, others)
        return np.ascontiguousarray(self.layout.transform_others(matrix, half.swapaxes(1, 2)))

    def across(self, cross: Floats, others: Floats) -> Floats:
        """B v, for v (..., bins, m)."""
        stacked = others.reshape(-1, *others.shape[-2:]).transpose(1, 2, 0)
        product = (self._binned(cross) @ stacked).transpose(3, 0, 1, 2)
        return product.reshape(others.shape[:-2] + self.layout.leading_shape)

    def back(self, cross: Floats, leading: Floats) -> Floats:
        """B' v, for v (..., terms, levels)."""
        layout, count = self.layout, math.prod(leading.shape[:-2])
        stacked = leading.reshape(count, layout.terms[0], layout.bins, layout.per_bin[0]).transpose(1, 2, 0, 3)
        product = (stacked @ self._binned(cross)).sum(axis=0).swapaxes(0, 1)
        return product.reshape((*leading.shape[:-2], layout.bins, layout.width))

    def transform(self, matrix: Floats, cross: Floats) -> Floats:
        """`Layout.transform_others` of each of B's rows."""
        return self.layout.transform_others(matrix, self._by_level(cross)).reshape(cross.shape)

    def times_blocks(self, blocks: Floats, cross: Floats) -> Floats:
        """Each level's block (terms, terms, levels) times its rows of B."""
        return np.einsum("ijg,jgm->igm", blocks, self._by_level(cross)).reshape(cross.shape)

    def level_products(self, left: Floats, right: Floats) -> Floats:
        """Each level's block of `left` times the transpose of `right`."""
        return np.einsum("igm,jgm->ijg", self._by_level(left), self._by_level(right))

    def subtract_overlap(self, left: Floats, right: Floats, out: Floats) -> None:
        """Take the transpose of `left` times `right` from `out` (bins, m, m)."""
        for first, second in zip(self._binned(left), self._binned(right), strict=True):
            out -= first.swapaxes(1, 2) @ second

    def spread(self, cross: Floats, matrices: Floats) -> Floats:
        """B times each bin's symmetric matrix (bins, m, m), in the cells that are kept."""
        return (self._binned(cross) @ matrices).reshape(cross.shape)

    def spread_at(self, cross: Floats, matrices: Floats, levels: Integers, columns: Integers) -> Floats:
        """The same in any cells (terms, k, n), given by their level (n) and their places in its bin (k, n)."""
        return self.spread(cross, matrices).take(levels * self.layout.width + columns, axis=1)

    def _by_level(self, cross: Floats) -> Floats:
        return cross.reshape((*self.layout.leading_shape, self.layout.width))

    def _binned(self, cross: Floats) -> Floats:
        return cross.reshape(self.layout.terms[0], self.layout.bins, self.layout.per_bin[0], self.layout.width)


@dataclass(frozen=True)
class FilledCells:
    """The same for the cells that have rows, sorted by their `levels` and then by their `places` in a bin."""

    layout: Layout
    of_rows: Integers
    levels: Integers
    places: Integers

    @property
    def size(self) -> int:
        return len(self.levels)

    def products(
        self, leading: Floats, values: Floats, columns: Integers, weight: Floats
    ) -> tuple[Floats, "csr_array"]:
        weighted, cross = values * weight, np.empty((len(leading), self.size))
        for term, sums in zip(leading, cross, strict=True):
            sums[:] = np.bincount(self.of_rows.ravel(), (term * weighted).ravel(), self.size)
        return cross, self._square(weighted[:, None] * values, columns[:, None], columns)

    def times_others(self, others: "csr_array", vectors: Floats) -> Floats:
        return (others @ vectors.reshape(-1, others.shape[0]).T).T.reshape(vectors.shape)

    def scaled_others(self, matrix: Floats, others: "csr_array") -> Floats:
        layout, parts = self.layout, []
        for number, span in enumerate(layout.spans[1:], start=1):
            at = layout.positions(number) - layout.leading_size
            parts.append(self._square(matrix[span, span, None], at[:, None], at))
        scaling = sum(parts[1:], parts[0])
        scaled, out = (scaling @ others @ scaling.T).tocoo(), np.zeros((layout.bins, layout.width, layout.width))
        out[scaled.row // layout.width, scaled.row % layout.width, scaled.col % layout.width] = scaled.data
        return out

    def across(self, cross: Floats, others: Floats) -> Floats:
        product = self._sparse(cross) @ others.reshape(-1, self.layout.bins * self.layout.width).T
        return product.T.reshape(others.shape[:-2] + self.layout.leading_shape)

    def back(self, cross: Floats, leading: Floats) -> Floats:
        stacked = leading.reshape(math.prod(leading.shape[:-2]), self.layout.leading_size)
        return (self._sparse(cross).T @ stacked.T).T.reshape((*leading.shape[:-2], self.layout.bins, self.layout.width))

    def transform(self, matrix: Floats, cross: Floats) -> Floats:
        out = np.empty(cross.shape)
        for span, cells in zip(self.layout.spans[1:], self._by_term, strict=True):
            out[:, cells] = matrix[span, span] @ cross.take(cells, axis=1)
        return out

    def times_blocks(self, blocks: Floats, cross: Floats) -> Floats:
        return np.einsum("ijc,jc->ic", blocks.take(self.levels, axis=2), cross)

    def level_products(self, left: Floats, right: Floats) -> Floats:
        terms, levels = self.layout.leading_shape
        sums = [np.bincount(self.levels, first * second, levels) for first in left for second in right]
        return np.reshape(sums, (terms, terms, levels))

    def subtract_overlap(self, left: Floats, right: Floats, out: Floats) -> None:
        order, levels, columns = self._by_column
        rows = out.reshape(-1, self.layout.width)
        kernels.subtract_overlap(*self._runs, levels, columns, left.take(order, axis=1), right, rows)

    def spread(self, cross: Floats, matrices: Floats) -> Floats:
        order, levels, columns = self._by_column
        out = np.empty(cross.shape)
        out[:, order] = self._spread(cross, matrices, levels, columns)
        return out

    def spread_at(self, cross: Floats, matrices: Floats, levels: Integers, columns: Integers) -> Floats:
        return np.stack(
            [self._spread(cross, matrices, levels, self._columns(levels, each)) for each in columns], axis=1
        )

    def _spread(self, cross: Floats, matrices: Floats, levels: Integers, columns: Integers) -> Floats:
        out = np.empty((len(cross), len(levels)))
        kernels.spread_cells(*self._runs, levels, columns, cross, matrices.reshape(-1, self.layout.width), out)
        return out

    def _columns(self, levels: Integers, places: Integers) -> Integers:
        """From places in the bins of these levels to those among all other effects."""
        return levels // self.layout.per_bin[0] * self.layout.width + places

    def _square(self, entries: Floats, rows: Integers, columns: Integers) -> "csr_array":
        """A matrix over all other effects, in which the entries for one place add up."""
        from scipy.sparse import csr_array

        flat = [part.ravel() for part in np.broadcast_arrays(entries, rows, columns)]
        return csr_array((flat[0], (flat[1], flat[2])), shape=(self.layout.bins * self.layout.width,) * 2)

    def _sparse(self, cross: Floats) -> "csr_array":
        from scipy.sparse import csr_array

        shape = self.layout.leading_size, self.layout.bins * self.layout.width
        return csr_array((cross.ravel(), *self._sparse_indices), shape=shape)

    @cached_property
    def _sparse_indices(self) -> tuple[Integers, Integers]:
        terms, levels = self.layout.leading_shape
        counts = np.tile(np.bincount(self.levels, minlength=levels), terms)
        return np.tile(self._columns(self.levels, self.places), terms), np.append(0, np.cumsum(counts))

    @cached_property
    def _runs(self) -> tuple[kernels.Offsets, kernels.Offsets]:
        starts = np.searchsorted(self.levels, np.arange(self.layout.leading_shape[1] + 1))
        return starts.astype(np.uint64), self.places.view(np.uint64)

    @cached_property
    def _by_column(self) -> tuple[Integers, Integers, Integers]:
        """An order of the cells that keeps a row of an (m, m) matrix in the cache, with their levels and columns."""
        columns = self._columns(self.levels, self.places)
        order = np.argsort(columns, kind="stable")
        return order, self.levels[order], columns[order]

    @cached_property
    def _by_term(self) -> list[Integers]:
        """For each other factor, its cells as (terms, pairs of levels). All its terms have cells for the same pairs."""
        found = []
        for place, levels in zip(self.layout.places, self.layout.per_bin[1:], strict=True):
            firsts = range(place.start, place.stop, levels)
            found.append(np.array([np.flatnonzero((self.places >= at) & (self.places < at + levels)) for at in firsts]))
        return found


Cells = AllCells | FilledCells


def times_bins(matrices: Floats, vectors: Floats) -> Floats:
    """Each bin's symmetric matrix (bins, m, m) times its part of the vectors (..., bins, m)."""
    stacked = vectors.reshape(-1, *matrices.shape[:2]).swapaxes(0, 1)
    return (stacked @ matrices).swapaxes(0, 1).reshape(vectors.shape)


def cells_of(layout: Layout, slot: Integers, columns: Integers) -> Cells:
    """Whichever is quicker for rows with these leading levels (n) and other `columns` (k, n)."""
    every = AllCells(layout, slot * layout.width + (columns % layout.width if layout.bins > 1 else columns))
    if layout.width < NARROW:
        return every
    keys = np.sort(every.of_rows, axis=None)
    filled = keys[np.diff(keys, prepend=-1) > 0]
    levels, places = np.divmod(filled, layout.width)
    if SCATTERED_COST * np.sum(np.bincount(levels) ** 2) > every.size * layout.width:
        return every
    return FilledCells(layout, np.searchsorted(filled, every.of_rows), levels, places)
