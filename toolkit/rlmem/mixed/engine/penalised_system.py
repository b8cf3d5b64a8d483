"""The penalised system H = I + Λ'Z'WZΛ that every mixed model solves, where b = Λu and u is standard normal.

The leading factor's blocks are inverted one by one; the other factors are solved through the Schur complement.
"""

from functools import cached_property

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine import kernels
from rlmem.mixed.engine.factorise import cholesky, invert_triangle
from rlmem.mixed.engine.random_matrix import Gram, RandomMatrix, times_bins, times_blocks

# For many small bins, NumPy's batched routines are quicker than a loop over LAPACK's.
_LARGE_BIN, _FEW_BINS = 32, 3


class System:
    """H, factorised. `factor` is the block-diagonal Λ over all random terms.

    In the comments M, B and D are the leading, cross and other parts of Z'WZ, and K = ΛH⁻¹Λ' is the conditional
    covariance of the random effects.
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
            self._absorbed = _times_cross(self._alone, gram.cross)
            overlap = layout.binned(gram.cross).swapaxes(-1, -2) @ layout.binned(self._absorbed)
            self._schur = gram.others - overlap.sum(axis=0)
            self._others_inverse, logdet = _invert(self._sandwich_others(factor.T, self._schur) + layout.bin_identity)
            self.logdet += logdet

    def solve(self, vectors: Floats) -> Floats:
        """H⁻¹v, for vectors (..., size)."""
        layout, cross = self.layout, self.gram.cross
        leading = times_blocks(self._inverse, layout.leading(vectors))
        if not layout.width:
            return layout.joined(leading)
        explained = layout.transform_others(self.factor.T, layout.back(cross, self._leading_factor @ leading))
        others = times_bins(self._others_inverse, layout.others(vectors) - explained)
        returned = self._leading_factor.T @ layout.across(cross, layout.transform_others(self.factor, others))
        return layout.joined(leading - times_blocks(self._inverse, returned), others)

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
        parts = [leading - _product(_product(kept, self._reach), kept.swapaxes(0, 1))]
        remaining = layout.bin_identity - self._schur @ self._others_covariance
        for place, terms in zip(layout.places, layout.terms[1:], strict=True):
            shape = (layout.bins, terms, -1, layout.width)
            left, right = remaining[:, place].reshape(shape), self._schur[:, place].reshape(shape)
            parts.append(np.einsum("cigm,cjgm->ijcg", left, right).reshape(terms, terms, -1))
        return parts

    def row_variances(self, z: RandomMatrix) -> Floats:
        """z'Kz for each row of Z."""
        out = np.zeros(len(z.slot))
        kernels.variance_leading(z.leading, z.starts, self._leading_covariance, out)
        if self.layout.width:
            out += self._variance_from_others(z.slot, z.leading, z.columns, z.values)
        return out

    def new_row_variances(self, slot: Integers, leading: Floats, columns: Integers, values: Floats) -> Floats:
        """The same for rows in any order, given like those of a `RandomMatrix`."""
        out = np.einsum("in,ijn,jn->n", leading, self._leading_covariance.take(slot, axis=2), leading)
        return out + self._variance_from_others(slot, leading, columns, values) if self.layout.width else out

    def _variance_from_others(self, slot: Integers, leading: Floats, columns: Integers, values: Floats) -> Floats:
        layout, width = self.layout, self.layout.width
        between = _times_cross(-2 * self._alone, self._spread).reshape(len(leading), layout.leading_shape[1] * width)
        within, total = self._others_covariance.ravel(), np.zeros(len(slot))
        # A new row may combine levels of different bins. Their effects are independent.
        bins, local = np.divmod(columns, width) if layout.bins > 1 else (None, columns)
        for j in range(len(values)):
            sums = np.einsum("in,in->n", leading, between.take(slot * width + local[j], axis=1))
            if bins is not None:
                sums *= bins[j] == slot // layout.per_bin[0]
            for i in range(j + 1):
                entries = within.take(columns[i] * width + local[j]) * values[i] * (1 if i == j else 2)
                sums += entries if bins is None else entries * (bins[i] == bins[j])
            total += values[j] * sums
        return total

    @cached_property
    def _alone(self) -> Floats:
        """K of the leading factor, were it the only one."""
        return _sandwich(self._leading_factor, self._inverse)

    @cached_property
    def _others_covariance(self) -> Floats:
        return self._sandwich_others(self.factor, self._others_inverse)

    @cached_property
    def _spread(self) -> Floats:
        """B K, with K of the other factors."""
        return (self.layout.binned(self.gram.cross) @ self._others_covariance).reshape(self.gram.cross.shape)

    @cached_property
    def _reach(self) -> Floats:
        """Each leading level's block of B K B'."""
        return np.einsum("igm,jgm->ijg", self._spread, self.gram.cross)

    @property
    def _leading_covariance(self) -> Floats:
        if not self.layout.width:
            return self._alone
        return self._alone + _product(_product(self._alone, self._reach), self._alone)

    def _sandwich_others(self, matrix: Floats, inner: Floats) -> Floats:
        half = self.layout.transform_others(matrix, inner)
        return self.layout.transform_others(matrix, half.swapaxes(1, 2))


def _product(left: Floats, right: Floats) -> Floats:
    return np.einsum("ijg,jkg->ikg", left, right)


def _times_cross(blocks: Floats, cross: Floats) -> Floats:
    return np.einsum("ijg,jgm->igm", blocks, cross)


def _sandwich(matrix: Floats, blocks: Floats) -> Floats:
    """A M A' for each block M (terms, terms, levels)."""
    terms, _, levels = blocks.shape
    return matrix @ (matrix @ blocks.reshape(terms, terms * levels)).reshape(blocks.shape)


def _invert(matrices: Floats) -> tuple[Floats, float]:
    """The inverses of positive definite matrices (bins, m, m), and the sum of their log determinants."""
    if matrices.shape[1] < _LARGE_BIN and len(matrices) > _FEW_BINS:
        pivots = np.einsum("cii->ci", np.linalg.cholesky(matrices))
        return np.asarray(np.linalg.inv(matrices), dtype=float), 2 * float(np.log(pivots).sum())
    logdet = 0.0
    for matrix in matrices:
        inverse = invert_triangle(cholesky(matrix.T))
        logdet -= 2 * float(np.log(inverse.diagonal()).sum())
        np.matmul(inverse.T, inverse, out=matrix)
    return matrices, logdet
