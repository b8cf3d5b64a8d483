"""Allowing for variances that are estimated, from the cross-products of a fit and with no further pass over its rows.

A fit is taken as a linear model whose rows have the covariance V = W⁻¹ + ZΣZ', with W their weights at the optimum. Its
coefficients have the covariance C = (X'V⁻¹X)⁻¹. V is linear in the entries of Σ and, if the family has a dispersion, in
a factor on the whole of it. These are the variance parameters, and their information is that of REML.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rlmem.core.array_types import Flags, Floats
from rlmem.mixed.engine.algebra.factorise import cholesky, eigen, invert_triangle
from rlmem.mixed.engine.algebra.penalised_system import System
from rlmem.mixed.engine.algebra.random_matrix import Gram
from rlmem.mixed.engine.covariance import principal_root, summed_over_levels

# Relative to the variance of one level's estimate: the step of a difference, and a variance that counts as none.
STEP = 1e-5
NO_VARIANCE = 1e-7


@dataclass(frozen=True, kw_only=True)
class WorkingModel:
    """`direct` is X'WX, `coupling` X'WZ and `gram` Z'WZ. `blocks` are the sets of correlated terms in Σ."""

    direct: Floats
    coupling: Floats
    gram: Gram
    blocks: list[slice]
    observations: float
    has_dispersion: bool


class Variances:
    """A working model at one Σ."""

    def __init__(self, model: WorkingModel, sigma: Floats) -> None:
        self.model, self.sigma, self.layout = model, sigma, model.gram.layout
        self.system = System(model.gram, principal_root(model.blocks, sigma))
        reached = self.system.times_covariance(model.coupling)
        root = invert_triangle(cholesky(model.direct - reached @ model.coupling.T))
        self.root, self.covariance = root, root.T @ root
        # X'V⁻¹Z, in coefficients whose covariance is the identity.
        self.shared = root @ (model.coupling - model.gram.times(reached))
        used = [np.einsum("kig,kjg->ijg", part, part) for part in self.layout.by_factor(self.shared)]
        # Summed over levels: the information on their effects that the coefficients use up, and what remains.
        self.used = summed_over_levels(self.layout, used)
        self.remaining = summed_over_levels(self.layout, self.system.information()) - self.used

    def restricted(self, slope: Floats) -> tuple[Self, float]:
        """From the maximum of the likelihood, where it has this `slope` in Σ, one scoring step towards that of REML.

        The step is exact for balanced data. It also gives the factor on V.
        """
        gradient = np.einsum("kij,ij->k", self._changes, slope - self.used / 2)
        if self.model.has_dispersion:
            gradient = np.append(gradient, -len(self.root) / 2)
        spread = _inverse_root(self._information)
        step = -spread.T @ spread @ gradient
        factor = max(1 + step[-1], 1.0) if self.model.has_dispersion else 1.0
        sigma = self.sigma + np.tensordot(step[: len(self._changes)], self._changes, axes=1) / factor
        for block, (axes, _) in zip(self.model.blocks, self._axes, strict=True):
            inverse = np.linalg.inv(axes)
            variances, turn = eigen(inverse @ sigma[block, block] @ inverse.T)
            sigma[block, block] = (axes @ turn * np.maximum(variances, 0)) @ (axes @ turn).T
        return type(self)(self.model, sigma), factor

    def variation(self, hold_zeros: bool) -> Floats:
        """`Estimates.variation`. With `hold_zeros`, a variance that is 0 counts as known, as in lmerTest."""
        free = ~self._is_zero if hold_zeros else np.ones(len(self._changes), dtype=bool)
        slopes = (self._moved @ self.shared.T)[free]
        if self.model.has_dispersion:
            free, slopes = np.append(free, True), np.concatenate([slopes, [np.eye(len(self.root))]])
        variation = np.tensordot(_inverse_root(self._information[np.ix_(free, free)]), slopes, axes=1)
        return self.root.T @ variation @ self.root

    def kenward_roger(self) -> Floats:
        """C + 2C(Σ W_kl (Q_kl - P_k C P_l))C of Kenward and Roger (1997). The factor on V adds nothing to the sum."""
        gram, spread = self.model.gram, _inverse_root(self._information)[:, : len(self._changes)]
        excess = np.zeros_like(self.covariance)
        for weights in spread:
            moved = np.tensordot(weights, self._moved, axes=1)
            pushed, slope = gram.times(moved), moved @ self.shared.T
            excess += (pushed - gram.times(self.system.times_covariance(pushed))) @ moved.T - slope @ slope
        return self.covariance + 2 * self.root.T @ excess @ self.root

    @property
    def freedom(self) -> float:
        return max(self.model.observations - len(self.root), 1)

    @cached_property
    def _axes(self) -> list[tuple[Floats, Floats]]:
        """For each block, Σ's principal axes and its variances on them, in units that one level can just resolve."""
        found = []
        for block in self.model.blocks:
            spans = zip(self.layout.spans, self.layout.slots, strict=True)
            levels = next(len(slots) for span, slots in spans if block.start < span.stop)
            precisions, axes = eigen(self.remaining[block, block] / levels)
            roots = np.sqrt(np.maximum(precisions, 1e-12))
            variances, turn = eigen((axes * roots).T @ self.sigma[block, block] @ (axes * roots))
            found.append((axes / roots @ turn, variances))
        return found

    @cached_property
    def _is_zero(self) -> Flags:
        """For each of `_changes`, whether it lies wholly on axes without variance."""
        return np.array([max(each[i], each[j]) < NO_VARIANCE for _, each in self._axes for i, j in _entries(len(each))])

    @cached_property
    def _changes(self) -> Floats:
        """A symmetric change of Σ for each of its entries on those axes."""
        changes = []
        for block, (axes, _) in zip(self.model.blocks, self._axes, strict=True):
            for i, j in _entries(len(axes)):
                changes.append(np.zeros_like(self.sigma))
                changes[-1][block, block] = (np.outer(axes[:, i], axes[:, j]) + np.outer(axes[:, j], axes[:, i])) / 2
        return np.array(changes)

    @cached_property
    def _moved(self) -> Floats:
        return np.array([self.layout.transform(change, self.shared) for change in self._changes])

    @cached_property
    def _information(self) -> Floats:
        """tr(P V_k P V_l) / 2, which is how fast tr(P V_k) / 2 falls with parameter l."""
        falls = []
        for axes, block in zip((axes for axes, _ in self._axes), self.model.blocks, strict=True):
            alone = [self._fall(block, axis) for axis in axes.T]
            for i, j in _entries(len(axes)):
                # Σ must stay positive, so a covariance is reached through the variance of a sum.
                falls.append(
                    alone[i] if i == j else (self._fall(block, axes[:, i] + axes[:, j]) - alone[i] - alone[j]) / 2
                )
        information = np.einsum("kij,lij->kl", self._changes, np.array(falls))
        information = (information + information.T) / 4
        if not self.model.has_dispersion:
            return information
        with_factor = np.einsum("kij,ij->k", self._changes, self.remaining)[:, None] / 2
        return np.block([[information, with_factor], [with_factor.T, np.array([[self.freedom / 2]])]])

    def _fall(self, block: slice, direction: Floats) -> Floats:
        sigma = self.sigma.copy()
        sigma[block, block] += STEP * np.outer(direction, direction)
        return (self.remaining - Variances(self.model, sigma).remaining) / STEP


def _entries(size: int) -> list[tuple[int, int]]:
    return [(i, j) for i in range(size) for j in range(i + 1)]


def stretch(before: Floats, after: Floats) -> Floats:
    """The matrix S, with S before S' = after, that does not depend on the coefficients' units."""
    root = cholesky(before)
    inverse = invert_triangle(root)
    ratios, axes = eigen(inverse @ after @ inverse.T)
    return root @ (axes * np.sqrt(ratios)) @ axes.T @ inverse


def _inverse_root(information: Floats) -> Floats:
    """R with R'R its inverse, leaving out the directions that the data say nothing about."""
    if not len(information):
        return information
    amounts, axes = eigen(information)
    return (axes[:, amounts > 1e-3] / np.sqrt(amounts[amounts > 1e-3])).T
