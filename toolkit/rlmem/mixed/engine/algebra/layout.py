"""Where each random effect stands.

Each row belongs to one level of the leading factor, so that factor's part of Z'WZ is one small block per level. The
other factors form a dense part. Levels that no row connects (the classes of different schools) are dealt into separate
bins, each with a dense part of its own: a nested design then grows linearly, and a crossed one is a single bin. Bins
are filled up to one size with levels that have no rows, which change no result.

A vector of random effects holds the leading factor as (terms, levels), then each bin's other factors in the same way.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlmem.core.array_types import Floats, Integers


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

    @cached_property
    def other_effects(self) -> Integers:
        """For each effect of the other factors, its term and a number that it shares only with those of its level."""
        found = np.empty((self.bins * self.width, 2), dtype=np.int64)
        places = self.by_factor(np.arange(self.size, dtype=float) - self.leading_size)
        for span, own in zip(self.spans[1:], places[1:], strict=True):
            at = own.astype(np.int64)
            found[at, 0], found[at, 1] = np.arange(span.start, span.stop)[:, None], at[0]
        return found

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
                shape = (*part.shape[:-1], len(block), -1)
                np.matmul(block, part.reshape(shape), out=out[..., place].reshape(shape))
        return out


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
