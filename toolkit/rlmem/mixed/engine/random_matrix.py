"""The random-effects matrix Z, stored so that its cross-products are cheap.

Each row belongs to one level of the leading factor, so that factor's part of Z'WZ is one small block per level. The
other factors form a dense part. Levels that no row connects (the classes of different schools) are dealt into separate
bins, each with a dense part of its own: a nested design then grows linearly, and a crossed one is a single bin. Bins
are filled up to one size with levels that have no rows, which change no result.

A vector of random effects holds the leading factor as (terms, levels), then each bin's other factors in the same way.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine import kernels
from rlmem.mixed.engine.kernels import Offsets


@dataclass(frozen=True)
class Factor:
    """A grouping factor: each row's level (n), the number of levels, and the terms that vary over it (terms, n)."""

    codes: Integers
    levels: int
    values: Floats


@dataclass(frozen=True)
class Layout:
    """Where each random effect stands in a vector.

    Attributes:
        spans: Each factor's terms among all random terms.
        per_bin: Each factor's levels in one bin.
        slots: For each factor, the place of each of its levels: bin * per_bin + position.
    """

    bins: int
    spans: list[slice]
    per_bin: list[int]
    slots: list[Integers]

    @classmethod
    def of(cls, factors: list[Factor]) -> Layout:
        ends = np.cumsum([len(factor.values) for factor in factors]).tolist()
        spans = [slice(end - len(factor.values), end) for factor, end in zip(factors, ends, strict=True)]
        bins_of_levels = _deal_into_bins(factors)
        bins = int(bins_of_levels[0].max()) + 1
        per_bin, slots = [], []
        for bin_of_level in bins_of_levels:
            counts = np.bincount(bin_of_level, minlength=bins)
            ranks = np.argsort(np.argsort(bin_of_level, kind="stable"))
            per_bin.append(int(counts.max()))
            slots.append(ranks + bin_of_level * per_bin[-1] - (np.cumsum(counts) - counts)[bin_of_level])
        return cls(bins, spans, per_bin, slots)

    @cached_property
    def terms(self) -> list[int]:
        return [span.stop - span.start for span in self.spans]

    @cached_property
    def leading_shape(self) -> tuple[int, int]:
        return self.terms[0], self.bins * self.per_bin[0]

    @cached_property
    def leading_size(self) -> int:
        return self.leading_shape[0] * self.leading_shape[1]

    @cached_property
    def places(self) -> list[slice]:
        """Where each of the other factors stands within a bin."""
        sizes = [terms * levels for terms, levels in zip(self.terms[1:], self.per_bin[1:], strict=True)]
        return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]

    @cached_property
    def width(self) -> int:
        """The size m of one bin's dense part."""
        return self.places[-1].stop if self.places else 0

    @cached_property
    def leading_identity(self) -> Floats:
        return np.eye(self.terms[0])[:, :, None]

    @cached_property
    def bin_identity(self) -> Floats:
        return np.eye(self.width)

    @property
    def size(self) -> int:
        return self.leading_size + self.bins * self.width

    def positions(self, factor: int) -> Integers:
        """The places in a vector of one factor's effects (terms, levels)."""
        terms = np.arange(self.terms[factor])[:, None]
        if factor == 0:
            return terms * self.leading_shape[1] + self.slots[0]
        bin_of_level, position = np.divmod(self.slots[factor], self.per_bin[factor])
        first = self.leading_size + bin_of_level * self.width + self.places[factor - 1].start
        return first + terms * self.per_bin[factor] + position

    def leading(self, vectors: Floats) -> Floats:
        """The leading factor's part of vectors (..., size), as (..., terms, levels)."""
        return vectors[..., : self.leading_size].reshape(vectors.shape[:-1] + self.leading_shape)

    def others(self, vectors: Floats) -> Floats:
        """The other factors' part of vectors (..., size), as (..., bins, m)."""
        return vectors[..., self.leading_size :].reshape((*vectors.shape[:-1], self.bins, self.width))

    def joined(self, leading: Floats, others: Floats | None = None) -> Floats:
        shape = (*leading.shape[:-2], -1)
        if others is None:
            return leading.reshape(shape)
        return np.concatenate([leading.reshape(shape), others.reshape(shape)], axis=-1)

    def by_factor(self, vectors: Floats) -> list[Floats]:
        """Vectors (..., size) as one array (..., terms, slots) for each factor."""
        parts = [self.leading(vectors)]
        for place, terms in zip(self.places, self.terms[1:], strict=True):
            part = self.others(vectors)[..., place].reshape((*vectors.shape[:-1], self.bins, terms, -1))
            parts.append(part.swapaxes(-3, -2).reshape((*vectors.shape[:-1], terms, -1)))
        return parts

    def transform(self, matrix: Floats, vectors: Floats) -> Floats:
        """Multiply every level's effects by its factor's block of `matrix` (all terms, all terms)."""
        leading = matrix[self.spans[0], self.spans[0]] @ self.leading(vectors)
        return self.joined(leading, self.transform_others(matrix, self.others(vectors)) if self.width else None)

    def transform_others(self, matrix: Floats, vectors: Floats) -> Floats:
        """The same for the other factors alone, along a last axis of size m."""
        if self.terms[1:] == [1]:
            return vectors * matrix[-1, -1]
        out = np.empty(vectors.shape)
        for place, span in zip(self.places, self.spans[1:], strict=True):
            block, part = matrix[span, span], vectors[..., place]
            if len(block) == 1:
                np.multiply(part, block[0, 0], out=out[..., place])
            else:
                out[..., place] = (block @ part.reshape((*part.shape[:-1], len(block), -1))).reshape(part.shape)
        return out

    def across(self, cross: Floats, others: Floats) -> Floats:
        """B v, for B (terms, levels, m) and v (..., bins, m)."""
        stacked = others.reshape(-1, self.bins, self.width).transpose(1, 2, 0)
        product = (self.binned(cross) @ stacked).transpose(3, 0, 1, 2)
        return product.reshape(others.shape[:-2] + self.leading_shape)

    def back(self, cross: Floats, leading: Floats) -> Floats:
        """B' v, for B (terms, levels, m) and v (..., terms, levels)."""
        count = math.prod(leading.shape[:-2])
        stacked = leading.reshape(count, self.terms[0], self.bins, self.per_bin[0]).transpose(1, 2, 0, 3)
        product = (stacked @ self.binned(cross)).sum(axis=0).swapaxes(0, 1)
        return product.reshape((*leading.shape[:-2], self.bins, self.width))

    def binned(self, cross: Floats) -> Floats:
        return cross.reshape(self.terms[0], self.bins, self.per_bin[0], self.width)


def _deal_into_bins(factors: list[Factor]) -> list[Integers]:
    """Each level's bin. Levels that share a row share a bin."""
    # Every level takes the lowest label among those it meets, until none changes.
    leading = factors[0]
    labels = [np.arange(leading.levels), *(np.full(factor.levels, leading.levels) for factor in factors[1:])]
    while len(factors) > 1:
        before = labels[0].copy()
        for factor, label in zip(factors[1:], labels[1:], strict=True):
            np.minimum.at(label, factor.codes, labels[0][leading.codes])
            np.minimum.at(labels[0], leading.codes, label[factor.codes])
        labels[0] = labels[0][labels[0]]
        if not labels[0].any():
            break
        if np.array_equal(before, labels[0]):
            sizes = np.bincount(np.concatenate(labels))
            bin_of_label = (np.cumsum(sizes) - sizes) // sizes.max()
            return [bin_of_label[label] for label in labels]
    return [np.zeros(factor.levels, dtype=np.int64) for factor in factors]


@dataclass(frozen=True)
class Gram:
    """Z'WZ: `leading` (terms, terms, levels), `cross` (terms, levels, m) and `others` (bins, m, m)."""

    layout: Layout
    leading: Floats
    cross: Floats
    others: Floats

    def times(self, vectors: Floats) -> Floats:
        layout = self.layout
        leading = times_blocks(self.leading, layout.leading(vectors))
        if not layout.width:
            return layout.joined(leading)
        others = layout.others(vectors)
        return layout.joined(
            leading + layout.across(self.cross, others),
            times_bins(self.others, others) + layout.back(self.cross, layout.leading(vectors)),
        )


def times_blocks(blocks: Floats, vectors: Floats) -> Floats:
    """Each level's block (terms, terms, levels) times its part of the vectors (..., terms, levels)."""
    return np.einsum("ijg,...jg->...ig", blocks, vectors)


def times_bins(matrices: Floats, vectors: Floats) -> Floats:
    """Each bin's symmetric matrix (bins, m, m) times its part of the vectors (..., bins, m)."""
    stacked = vectors.reshape(-1, *matrices.shape[:2]).swapaxes(0, 1)
    return (stacked @ matrices).swapaxes(0, 1).reshape(vectors.shape)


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
        cross, others = np.zeros((terms, levels, layout.width)), np.zeros((layout.bins, layout.width, layout.width))
        kernels.gram_leading(self.leading, self.starts, weight, leading)
        if layout.width:
            flat = others.reshape(-1, layout.width)
            kernels.gram_others(self.leading, self.slot, self.values, self.columns, weight, cross, flat)
        return Gram(layout, leading, cross, others)
