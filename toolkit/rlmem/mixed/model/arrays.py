"""From a design to the sorted, standardised arrays that the likelihoods work on. None depends on the outcome."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.formula import Design, RandomBlock
from rlmem.mixed.engine.algebra.layout import Factor, Layout
from rlmem.mixed.engine.algebra.random_matrix import RandomMatrix
from rlmem.mixed.model.autocorrelation import Series
from rlmem.mixed.model.standardising import Basis, basis_of

MOST_RANDOM_TERMS = 40
MOST_BYTES = 8 * 2**30
# With so few rows or levels a likelihood can have several peaks.
FEW_ROWS = 2000
FEW_LEVELS = 10
# In simulations a linear model had several only with fewer rows than this, or with more unequal levels: in their
# numbers of rows, or in their sums of squares of a slope's predictor.
ROWS_PER_EFFECT, SIZE_RATIO, SQUARES_RATIO = 5, 3, 10


class TooLargeError(RlmemError):
    """A model that is sound, but would take too much memory or time."""


@dataclass(frozen=True)
class Placement:
    """Where one random term of the formula stands in the engine.

    Attributes:
        span: Its effects among all random terms, and `within` among those of its factor.
        levels: The factor's level for each of its own.
        transform: Its effects are `transform @` the standardised ones.
    """

    factor: int
    span: slice
    within: slice
    levels: Integers
    transform: Floats


@dataclass(frozen=True)
class Arrays:
    """The engine's view of a design, with rows in the order `order`.

    Attributes:
        x: The standardised fixed effects (kept columns, n), made by `basis`.
        blocks: The sets of correlated terms among all random terms.
        placements: One for each of `design.random`.
        gaps: With AR(1) errors, each row's distance from the one before; 0 where a series begins.
    """

    order: Integers
    basis: Basis
    x: Floats
    offset: Floats
    factors: list[Factor]
    z: RandomMatrix
    blocks: list[slice]
    placements: list[Placement]
    gaps: Integers | None

    def may_have_several_peaks(self, rare: bool) -> bool:
        """Whether a likelihood might. `rare` says that it does only if the levels are few, thin or unequal."""
        levels = [factor.levels for factor in self.factors]
        if max(levels) < FEW_LEVELS:
            return True
        return len(self.order) <= FEW_ROWS and (not rare or min(levels) < FEW_LEVELS or self._is_thin_or_unequal)

    @cached_property
    def _is_thin_or_unequal(self) -> bool:
        sizes = [np.bincount(factor.codes) for factor in self.factors]
        squares = [np.bincount(factor.codes, term**2) for factor in self.factors for term in factor.values]
        return (
            len(self.order) < ROWS_PER_EFFECT * sum(map(len, squares))
            or any(each.max() > SIZE_RATIO * each.min() for each in sizes)
            or any(each.max() > SQUARES_RATIO * each.min() for each in squares)
        )


@dataclass
class _Grouping:
    """The random terms that split the rows in one way, whatever their groups are called."""

    codes: Integers
    levels: int
    terms: int = 0
    members: dict[int, Integers] = field(default_factory=dict)


def level_values(codes: Integers, levels: int, values: np.ndarray) -> np.ndarray | None:
    """The one value that each level's rows share, or None if `values` vary within a level."""
    shared = np.empty(levels, dtype=values.dtype)
    shared[codes] = values
    return None if np.count_nonzero(shared[codes] != values) else shared


def build_arrays(design: Design, series: Series | None) -> Arrays:
    terms = sum(len(block.names) for block in design.random)
    if terms > MOST_RANDOM_TERMS:
        raise RlmemError(
            f"The formula has {terms} random effects per group; the limit is {MOST_RANDOM_TERMS}. For a factor with "
            "many levels, write (1 | group) + (1 | group:factor) in place of (factor | group)."
        )
    factors: list[Factor] = []
    blocks, placements, first = [], {}, 0
    for grouping in _groupings(design, series):
        values, start = [np.empty((0, design.n))], first
        for number, levels in grouping.members.items():
            block = design.random[number]
            transform, span = standardiser(block), slice(first, first + len(block.names))
            values.append(transform.T @ block.matrix.T)
            blocks += set_slices(block, first)
            placements[number] = Placement(
                len(factors), span, slice(first - start, span.stop - start), levels, transform
            )
            first = span.stop
        factors.append(Factor(grouping.codes, grouping.levels, np.concatenate(values)))
    layout = Layout.of(factors)

    slot = layout.slots[0][factors[0].codes]
    order = np.argsort(slot, kind="stable") if series is None else np.lexsort((series.time, series.codes, slot))
    z = RandomMatrix.of(layout, factors, order)
    _require_memory(design, z)
    basis = basis_of(design.matrix)
    return Arrays(
        order=order,
        basis=basis,
        x=standardised(design.matrix, basis.transform, order),
        offset=np.zeros(design.n) if design.offset is None else design.offset[order],
        factors=factors,
        z=z,
        blocks=blocks,
        placements=[placements[number] for number in range(len(design.random))],
        gaps=None if series is None else series.gaps(order),
    )


def standardised(matrix: Floats, transform: Floats, order: Integers) -> Floats:
    columns = transform.T @ matrix.T
    return columns if (order[1:] > order[:-1]).all() else columns.take(order, axis=1)


def _groupings(design: Design, series: Series | None) -> list[_Grouping]:
    """The distinct groupings, led by the largest whose blocks stay apart."""
    found: list[_Grouping] = []
    for number, block in enumerate(design.random):
        size = len(block.levels)
        for grouping in (grouping for grouping in found if grouping.levels == size):
            if (levels := level_values(block.codes, size, grouping.codes)) is not None:
                break
        else:
            grouping, levels = _Grouping(block.codes, size), np.arange(size)
            found.append(grouping)
        grouping.members[number] = levels
        grouping.terms += len(block.names)
    found.sort(key=lambda grouping: -grouping.terms * grouping.levels)
    if series is None:
        return found or [_Grouping(np.zeros(design.n, dtype=np.intp), 1)]  # a regression has none
    # Correlated errors tie together the levels that one series passes through.
    for index, grouping in enumerate(found):
        if level_values(series.codes, series.count, grouping.codes) is not None:
            return [found.pop(index), *found]
    return [_Grouping(series.codes, series.count), *found]


def set_slices(block: RandomBlock, first: int = 0) -> list[slice]:
    """Where its sets of correlated effects stand, once they are standardised."""
    ends = list(accumulate((each.shape[1] for each in block.sets), initial=first))
    return [slice(start, stop) for start, stop in pairwise(ends)]


def standardiser(block: RandomBlock) -> Floats:
    """The map from the block's columns to those of its sets, each set made uncorrelated and of unit size."""
    bases = [basis_of(block.matrix if block.correlated else block.matrix @ each) for each in block.sets]
    kept = np.concatenate([basis.kept for basis in bases])
    if not kept.all():
        raise RlmemError(
            f'The random effect {block.names[kept.argmin()]} by "{block.group}" cannot be estimated: its column is '
            "zero or a combination of the others. Remove it from the random term."
        )
    if block.correlated:
        return bases[0].transform
    return np.hstack([each @ basis.transform for each, basis in zip(block.sets, bases, strict=True)])


def _require_memory(design: Design, z: RandomMatrix) -> None:
    """Refuse a fit whose working arrays would not fit. The multiples count the copies alive at the worst moment."""
    layout, columns, terms = z.layout, design.matrix.shape[1], sum(z.layout.terms)
    dense = 14 * layout.terms[0] * z.cells.size + 18 * layout.bins * layout.width**2
    needed = 8 * (dense + design.n * (3 * columns + 4 * terms + 30) + layout.size * (6 * columns + 20 * terms))
    limit = MOST_BYTES
    if hasattr(os, "sysconf"):
        limit = min(limit, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    if needed > limit:
        sizes = ", ".join(dict.fromkeys(f'"{block.group}" ({len(block.levels):,} levels)' for block in design.random))
        raise TooLargeError(
            f"This model would need about {needed / 2**30:,.0f} GB of memory; the limit is {limit / 2**30:.0f} GB. It "
            f"has {design.n:,} rows, {columns:,} fixed effects and the groups {sizes}. Crossed groups take memory "
            "in proportion to the square of the smaller one's size: drop one of them, or some of their slopes."
        )
