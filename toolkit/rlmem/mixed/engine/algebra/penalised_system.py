"""The penalised system H = I + Λ'Z'WZΛ that every mixed model solves, where b = Λu and u is standard normal.

The leading factor's blocks are inverted one by one; the other factors are solved through the Schur complement.
"""

from functools import cached_property

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine import kernels
from rlmem.mixed.engine.algebra.cells import times_bins
from rlmem.mixed.engine.algebra.factorise import invert_penalised
from rlmem.mixed.engine.algebra.layout import Layout
from rlmem.mixed.engine.algebra.random_matrix import Gram, RandomMatrix, times_blocks

# It stands in for an SD of 0, and changes no digit of any result.
LEAST_SD = 1e-30


class System:
    """H, factorised. `factor` is the block-diagonal Λ over all random terms.

    In the comments M, B and D are the leading, cross and other parts of Z'WZ, and K = ΛH⁻¹Λ' is the conditional
    covariance of the random effects.

    The other factors are taken on their principal axes, where Λ is a rotation times a diagonal. However small an SD
    is, it then only scales a row and a column, and can be divided out again without loss. So their information comes
    from the inverse that is at hand, and not from further products of (m, m) matrices.
    """

    def __init__(self, gram: Gram, factor: Floats) -> None:
        self.gram, self.factor, self.layout = gram, factor, gram.layout
        layout = self.layout
        self._leading_factor = factor[layout.spans[0], layout.spans[0]]
        self._inverse = _sandwich(self._leading_factor.T, gram.leading)
        pivots = np.empty(layout.leading_shape)
        kernels.invert_blocks(self._inverse, pivots)
        self.logdet = float(np.log(pivots).sum())
        if layout.width:
            self._absorb_others()

    def _absorb_others(self) -> None:
        layout, cells = self.layout, self.gram.cells
        axes, sds, self._turn = _principal_axes(layout, self.factor)
        self._scaling = (axes * sds).T
        self._cross = cells.transform(self._scaling, self.gram.cross)
        schur = cells.scaled_others(self._scaling, self.gram.others)
        cells.subtract_overlap(self._cross, cells.times_blocks(self._alone, self._cross), schur)
        logdet, shares = invert_penalised(schur)
        self.logdet, self._others_inverse = self.logdet + logdet, schur
        # With S the scaled Schur complement, Λ'TΛ = S(I + S)⁻¹ = I - (I + S)⁻¹.
        self._others_information, unscaling = [], axes / sds
        for place, span, terms in zip(layout.places, layout.spans[1:], layout.terms[1:], strict=True):
            shape = (terms, (place.stop - place.start) // terms)
            scaled = -np.einsum("cigjg->ijcg", self._others_inverse[:, place, place].reshape(-1, *shape, *shape))
            np.einsum("iicg->cig", scaled)[:] = shares[:, place].reshape(-1, *shape)
            scaled = scaled.reshape(terms, terms, -1)
            self._others_information.append(_sandwich(unscaling[span, span], scaled))

    def solve(self, vectors: Floats) -> Floats:
        """H⁻¹v, for vectors (..., size)."""
        layout, cells = self.layout, self.gram.cells
        leading = times_blocks(self._inverse, layout.leading(vectors))
        if not layout.width:
            return layout.joined(leading)
        explained = cells.back(self._cross, self._leading_factor @ leading)
        others = times_bins(
            self._others_inverse, layout.transform_others(self._turn, layout.others(vectors)) - explained
        )
        returned = times_blocks(self._inverse, self._leading_factor.T @ cells.across(self._cross, others))
        return layout.joined(leading - returned, layout.transform_others(self._turn.T, others))

    def times_covariance(self, vectors: Floats) -> Floats:
        """Kv, for vectors (..., size)."""
        return self.layout.transform(self.factor, self.solve(self.layout.transform(self.factor.T, vectors)))

    def information(self) -> list[Floats]:
        """For each factor, every level's block (terms, terms, slots) of T = Z'V⁻¹Z = Z'WZ - Z'WZ K Z'WZ."""
        layout, blocks = self.layout, self.gram.leading
        kept = layout.leading_identity - _product(blocks, self._alone)
        leading = _product(kept, blocks)
        if not layout.width:
            return [leading]
        return [leading - _product(_product(kept, self._reach), kept.swapaxes(0, 1)), *self._others_information]

    def row_variances(self, z: RandomMatrix) -> Floats:
        """z'Kz for each row of Z."""
        out = np.zeros(len(z.slot))
        kernels.variance_leading(z.leading, z.starts, self._leading_covariance, out)
        if self.layout.width:
            between = z.cells.times_blocks(self._alone, self._spread).take(z.cells.of_rows, axis=1)
            out += self._variance_from_others(z.leading, between, z.columns, z.values)
        return out

    def new_row_variances(self, slot: Integers, leading: Floats, columns: Integers, values: Floats) -> Floats:
        """The same for rows in any order, given like those of a `RandomMatrix`."""
        layout, cells = self.layout, self.gram.cells
        out = np.einsum("in,ijn,jn->n", leading, self._leading_covariance.take(slot, axis=2), leading)
        if not layout.width:
            return out
        bins, places = np.divmod(columns, layout.width)
        between = cells.spread_at(cells.times_blocks(self._alone, self._cross), self._others_inverse, slot, places)
        # A new row may combine levels of different bins. Their effects are independent.
        between *= bins == slot // layout.per_bin[0]
        return out + self._variance_from_others(leading, between, columns, values)

    def _variance_from_others(self, leading: Floats, between: Floats, columns: Integers, values: Floats) -> Floats:
        """`between` (terms, k, n) is less the covariance of each row's leading effects with its scaled other ones."""
        width, first = self.layout.width, self.layout.terms[0]
        values, within, total = self._scaling[first:, first:] @ values, self._others_inverse.ravel(), 0.0
        bins, places = np.divmod(columns, width) if self.layout.bins > 1 else (None, columns)
        for j in range(len(values)):
            sums = -2 * np.einsum("in,in->n", leading, between[:, j])
            for i in range(j + 1):
                entries = within.take(columns[i] * width + places[j]) * values[i] * (1 if i == j else 2)
                sums += entries if bins is None else entries * (bins[i] == bins[j])
            total += values[j] * sums
        return np.asarray(total)

    @cached_property
    def _alone(self) -> Floats:
        """K of the leading factor, were it the only one."""
        return _sandwich(self._leading_factor, self._inverse)

    @cached_property
    def _spread(self) -> Floats:
        return self.gram.cells.spread(self._cross, self._others_inverse)

    @cached_property
    def _reach(self) -> Floats:
        """Each leading level's block of B K B', with K of the other factors."""
        return self.gram.cells.level_products(self._spread, self._cross)

    @property
    def _leading_covariance(self) -> Floats:
        if not self.layout.width:
            return self._alone
        return self._alone + _product(_product(self._alone, self._reach), self._alone)


def _principal_axes(layout: Layout, factor: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular value decomposition of each other factor's block of Λ, laid out as Λ is."""
    axes, sds, turn = np.eye(len(factor)), np.abs(factor.diagonal()), np.diag(np.copysign(1.0, factor.diagonal()))
    for span, terms in zip(layout.spans[1:], layout.terms[1:], strict=True):
        if terms > 1:
            axes[span, span], sds[span], turn[span, span] = np.linalg.svd(factor[span, span])
    return axes, np.maximum(sds, LEAST_SD), turn


def _product(left: Floats, right: Floats) -> Floats:
    return np.einsum("ijg,jkg->ikg", left, right)


def _sandwich(matrix: Floats, blocks: Floats) -> Floats:
    """A M A' for each block M (terms, terms, levels)."""
    terms, _, levels = blocks.shape
    return matrix @ (matrix @ blocks.reshape(terms, terms * levels)).reshape(blocks.shape)
