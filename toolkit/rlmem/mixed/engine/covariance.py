"""The covariance Σ of all random terms: block diagonal, one block for each set of correlated terms."""

import math

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.mixed.engine.algebra.factorise import eigen
from rlmem.mixed.engine.algebra.layout import Layout
from rlmem.mixed.engine.objective import Point

# A component is zero when the reliabilities of its effects, summed over all levels, and its SD stay below these.
NEGLIGIBLE_RELIABILITY, NEGLIGIBLE_SD = 1e-3, 0.1


class Parameters:
    """Σ = ΛΛ', with Λ = Σ θ_k B_k lower triangular in the principal axes of a starting Σ.

    No θ is bounded, so a variance can pass through zero instead of sticking to it. Putting the largest axes first
    keeps the triangle well conditioned when Σ is nearly singular.
    """

    def __init__(self, blocks: list[slice], start: Floats) -> None:
        basis, theta = [], []
        for block in blocks:
            variances, axes = (part[..., ::-1] for part in eigen(start[block, block]))
            for row in range(len(axes)):
                for column in range(row + 1):
                    basis.append(np.zeros(start.shape))
                    basis[-1][block, block.start + column] = axes[:, row]
                    theta.append(math.sqrt(max(variances[row], 0)) if row == column else 0.0)
        self.basis, self.start = np.array(basis), np.array(theta)
        self._flat = self.basis.reshape(len(basis), -1)

    def factor(self, theta: Floats) -> Floats:
        return (theta @ self._flat).reshape(self.basis.shape[1:])

    def gradient(self, point: Point) -> Floats:
        return 2 * self._flat @ (point.slope @ point.factor).ravel()

    def curvature(self, point: Point) -> Floats:
        """An approximate Hessian in θ, exact for one factor with known coefficients and weights."""
        halves = self.basis @ point.factor.T
        outer = [
            score[:, None] * score - blocks / 2 for score, blocks in zip(point.scores, point.information, strict=True)
        ]
        bent = 2 * self._flat @ (point.slope @ self.basis).reshape(self._flat.shape).T
        return bent + traces(point.layout.spans, halves + halves.swapaxes(1, 2), outer, point.information)


def traces(spans: list[slice], changes: Floats, left: list[Floats], right: list[Floats]) -> Floats:
    """Σ over levels of tr(L E_k R E_l), for symmetric changes E of Σ and each factor's blocks L and R."""
    total = np.zeros((len(changes), len(changes)))
    for span, first, second in zip(spans, left, right, strict=True):
        terms, _, levels = first.shape
        pairs = first.reshape(terms**2, levels) @ second.reshape(terms**2, levels).T
        flat = changes[:, span, span].reshape(len(changes), terms**2)
        total += flat @ pairs.reshape((terms,) * 4).swapaxes(1, 2).reshape(pairs.shape) @ flat.T
    return (total + total.T) / 2


def lower_triangles(blocks: list[slice]) -> list[tuple[int, int]]:
    return [(i, j) for block in blocks for i in range(block.start, block.stop) for j in range(block.start, i + 1)]


def entries(blocks: list[slice], size: int) -> Floats:
    """One symmetric 0/1 matrix for each variance and covariance that the model estimates."""
    pairs = lower_triangles(blocks)
    changes = np.zeros((len(pairs), size, size))
    for change, (i, j) in zip(changes, pairs, strict=True):
        change[i, j] = change[j, i] = 1
    return changes


def scoring_step(layout: Layout, blocks: list[slice], point: Point) -> Floats:
    """Σ after one step of Fisher scoring, which from any start is nearly exact for balanced data.

    Every variance is kept off zero, where the derivative in Λ vanishes.
    """
    factor = point.factor
    changes = entries(blocks, len(factor))
    fisher = traces(layout.spans, changes, point.information, point.information) / 2
    step = np.linalg.lstsq(fisher, -np.einsum("kij,ij->k", changes, point.slope), rcond=1e-10)[0]
    covariance = factor @ factor.T + np.einsum("k,kij->ij", step, changes)
    information = total_information(point).diagonal()
    for block in blocks:
        variances, axes = eigen(covariance[block, block])
        floor = min(0.01, 1 / max(information[block].max(), 1e-8))
        covariance[block, block] = axes * np.maximum(variances, floor) @ axes.T
    return covariance


def principal_root(blocks: list[slice], covariance: Floats) -> Floats:
    """Λ as `Parameters` starts it: the principal axes, largest first, each times its SD."""
    factor = np.zeros(covariance.shape)
    for block in blocks:
        variances, axes = eigen(covariance[block, block])
        factor[block, block] = (axes * np.sqrt(np.maximum(variances, 0)))[:, ::-1]
    return factor


def summed_over_levels(layout: Layout, by_factor: list[Floats]) -> Floats:
    """Each factor's blocks (terms, terms, levels), added up into one matrix like Σ."""
    total = np.zeros((layout.spans[-1].stop,) * 2)
    for span, blocks in zip(layout.spans, by_factor, strict=True):
        total[span, span] = blocks.sum(axis=2)
    return total


def total_information(point: Point) -> Floats:
    return summed_over_levels(point.layout, point.information)


def without_negligible(blocks: list[slice], factor: Floats, information: Floats) -> tuple[Floats, Floats]:
    """Λ with its negligible components set to exactly zero, and those components' axes as columns."""
    null = np.zeros(factor.shape)
    if eigen(factor @ factor.T)[0][0] > NEGLIGIBLE_SD**2:
        return factor, null
    factor = factor.copy()
    for block in blocks:
        axes, sds, _ = np.linalg.svd(factor[block, block])
        reliability = sds**2 * np.einsum("ik,ij,jk->k", axes, information[block, block], axes)
        negligible = (reliability < NEGLIGIBLE_RELIABILITY) & (sds < NEGLIGIBLE_SD)
        if negligible.any():
            factor[block, block], null[block, block] = axes * sds * ~negligible, axes * negligible
    return factor, null
