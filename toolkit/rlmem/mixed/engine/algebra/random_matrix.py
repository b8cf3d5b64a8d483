"""The random-effects matrix Z, stored so that its cross-products are cheap."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine import kernels
from rlmem.mixed.engine.algebra.cells import Cells, cells_of
from rlmem.mixed.engine.algebra.layout import Factor, Layout
from rlmem.mixed.engine.kernels import Offsets


@dataclass(frozen=True)
class Gram:
    """Z'WZ: `leading` (terms, terms, levels), and `cross` and `others` as the `cells` store them."""

    layout: Layout
    cells: Cells
    leading: Floats
    cross: Floats
    others: Any

    def times(self, vectors: Floats) -> Floats:
        layout = self.layout
        leading = times_blocks(self.leading, layout.leading(vectors))
        if not layout.width:
            return layout.joined(leading)
        others = layout.others(vectors)
        return layout.joined(
            leading + self.cells.across(self.cross, others),
            self.cells.times_others(self.others, others) + self.cells.back(self.cross, layout.leading(vectors)),
        )


def times_blocks(blocks: Floats, vectors: Floats) -> Floats:
    """Each level's block (terms, terms, levels) times its part of the vectors (..., terms, levels)."""
    return np.einsum("ijg,...jg->...ig", blocks, vectors)


@dataclass(frozen=True)
class RandomMatrix:
    """Z, with its rows sorted by the leading factor.

    Attributes:
        slot: Each row's level of the leading factor, and `starts` the first row of each level.
        leading: That factor's terms (terms, n).
        values: The other factors' entries (k, n), and `columns` their places among the bins * m other effects.
    """

    layout: Layout
    slot: Integers
    starts: Offsets
    leading: Floats
    values: Floats
    columns: Integers

    @classmethod
    def of(cls, layout: Layout, factors: list[Factor], order: Integers) -> RandomMatrix:
        """Z for the rows `order`, which must be sorted by the leading factor's slots."""
        slot = layout.slots[0][factors[0].codes[order]]
        starts = np.searchsorted(slot, np.arange(layout.leading_shape[1] + 1)).astype(np.uint64)
        values = np.concatenate([factor.values for factor in factors]).take(order, axis=1)
        columns = [np.empty((0, len(order)), dtype=np.int64)]
        for number, factor in enumerate(factors[1:], start=1):
            columns.append((layout.positions(number) - layout.leading_size).take(factor.codes[order], axis=1))
        return cls(layout, slot, starts, values[: layout.terms[0]], values[layout.terms[0] :], np.concatenate(columns))

    @cached_property
    def cells(self) -> Cells:
        return cells_of(self.layout, self.slot, self.columns)

    def mixed_with_previous(self, own: Floats, previous: Floats) -> RandomMatrix:
        """Z with row i replaced by own[i] * row i + previous[i] * row i - 1, which must share a leading level."""
        earlier = np.roll(self.columns, 1, axis=1)
        return replace(
            self,
            leading=own * self.leading + previous * np.roll(self.leading, 1, axis=1),
            values=np.concatenate([own * self.values, previous * np.roll(self.values, 1, axis=1)]),
            columns=np.concatenate([self.columns, np.where(previous == 0, self.columns, earlier)]),
        )

    def collect(self, vectors: Floats) -> Floats:
        """Z'v, for one vector (n) or several (k, n)."""
        stacked = vectors.reshape(-1, vectors.shape[-1])
        out = np.empty((len(stacked), self.layout.size))
        kernels.collect_leading(self.leading, self.starts, stacked, out)
        if self.layout.width:
            for vector, sums in zip(stacked, out[:, self.layout.leading_size :], strict=True):
                sums[:] = np.bincount(self.columns.ravel(), (self.values * vector).ravel(), len(sums))
        return out.reshape((*vectors.shape[:-1], self.layout.size))

    def expand(self, effects: Floats, base: Floats | None = None) -> Floats:
        """Zb, added to `base`."""
        out = np.zeros(len(self.slot)) if base is None else base.copy()
        kernels.expand_leading(self.leading, self.starts, effects, out)
        for values, columns in zip(self.values, self.columns, strict=True):
            out += values * effects[self.layout.leading_size :].take(columns)
        return out

    def gram(self, weight: Floats) -> Gram:
        layout = self.layout
        terms, levels = layout.leading_shape
        leading = np.empty((terms, terms, levels))
        kernels.gram_leading(self.leading, self.starts, weight, leading)
        return Gram(layout, self.cells, leading, *self.cells.products(self.leading, self.values, self.columns, weight))
