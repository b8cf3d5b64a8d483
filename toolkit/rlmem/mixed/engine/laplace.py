"""The Laplace approximation to the likelihood of a generalised mixed model, with its exact gradient.

    -log L = -Σ loglik(η) + u'u / 2 + log det(H) / 2,  at the u that minimises the first two terms.

The determinant depends on the parameters through that u as well. One further solve with H (the adjoint) accounts for
this for all parameters at once, so the gradient costs about as much as the value.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.mixed.engine.objective import Point, covariance_slope
from rlmem.mixed.engine.penalised_system import System
from rlmem.mixed.engine.random_matrix import RandomMatrix
from rlmem.mixed.families.likelihoods import Family, Ordinal, Rows

MOST_NEWTON_STEPS = 100
MOST_HALVINGS = 40
# Newton steps this short are safe without a check, and stop shrinking only through rounding.
SHORT_STEP = 1e-6


@dataclass(frozen=True)
class Modes:
    """Random effects u, with the rows' terms there and the penalised negative log-likelihood."""

    u: Floats
    eta: Floats
    rows: Rows
    misfit: float


@dataclass(frozen=True, kw_only=True)
class LaplacePoint(Point):
    rows: Rows


class Laplace:
    """The objective for predictors `x` (p, n). Its free parameters are the thresholds, if any, then β."""

    central = False

    def __init__(self, family: Family, x: Floats, z: RandomMatrix, offset: Floats, start: Floats) -> None:
        self.family, self.x, self.z, self.offset, self.layout = family, x, z, offset, z.layout
        self.thresholds = family.thresholds if isinstance(family, Ordinal) else 0
        self.start = start

    def evaluate(self, free: Floats, factor: Floats, near: LaplacePoint | None, tolerance: float) -> LaplacePoint:
        layout, z = self.layout, self.z
        modes, system, scores, step = self.find_modes(free, factor, near, tolerance)
        rows = modes.rows
        determinant = self.determinant(rows, system)
        half_variance = determinant.row_variances(z) / 2
        push = half_variance * rows.laplace_slope
        pushes = z.collect(push)
        adjoint = system.times_covariance(pushes)

        # The Newton step that was not taken enters to first order, which spares a pass over the rows.
        remaining = layout.transform(factor, step)
        changes = system.gram.times(np.array([remaining, adjoint]))
        value = modes.misfit + determinant.logdet / 2 - self.family.constant + pushes @ remaining
        value -= (scores @ remaining - modes.u @ step) / 2
        scores = scores - changes[0]
        pulls = scores - 2 * (pushes - changes[1])

        shift = z.expand(adjoint - remaining)
        by_row = push - rows.score - rows.weight * shift
        gradient = self.x @ by_row
        if isinstance(self.family, Ordinal) and rows.upper:
            upper = half_variance * rows.upper[2] + rows.upper[1] * shift - rows.upper[0]
            gradient = np.concatenate([self.family.to_thresholds(upper, -by_row - upper), gradient])
        information, by_factor = determinant.information(), layout.by_factor(scores)
        return LaplacePoint(
            free=free,
            system=system,
            value=float(value),
            gradient=gradient,
            slope=covariance_slope(layout, information, by_factor, layout.by_factor(pulls)),
            scores=by_factor,
            information=information,
            modes=modes.u + step,
            rows=rows,
        )

    def determinant(self, rows: Rows, system: System) -> System:
        """The system whose determinant enters the approximation."""
        return system if rows.laplace_weight is rows.weight else System(self.z.gram(rows.laplace_weight), system.factor)

    def find_modes(
        self, free: Floats, factor: Floats, near: LaplacePoint | None, tolerance: float
    ) -> tuple[Modes, System, Floats, Floats]:
        """Newton's method on u. Returns the modes, H and Z'score there, and the step that would come next."""
        layout, z = self.layout, self.z
        fixed = free[self.thresholds :] @ self.x + self.offset

        def at(u: Floats) -> Modes:
            eta = z.expand(layout.transform(factor, u), fixed)
            rows = self.family.rows(eta, free[: self.thresholds])
            return Modes(u, eta, rows, float(u @ u / 2 - rows.loglik.sum()))

        def descend(modes: Modes, step: Floats) -> Modes:
            for _ in range(MOST_HALVINGS):
                moved = at(modes.u + step)
                if moved.misfit <= modes.misfit + 1e-12 * abs(modes.misfit) or np.abs(step).max() < SHORT_STEP:
                    return moved
                step = step / 2
            raise np.linalg.LinAlgError("No step improves the random effects.")

        modes = at(np.zeros(layout.size) if near is None else near.modes)
        if not np.isfinite(modes.misfit):
            raise np.linalg.LinAlgError("The likelihood is zero.")
        if near is not None and np.abs(factor - near.system.factor).max() < 0.01 * np.abs(factor).max():
            # The neighbour's H serves for a first step.
            modes = descend(modes, near.system.solve(layout.transform(factor.T, z.collect(modes.rows.score)) - modes.u))
        previous = np.inf
        for _ in range(MOST_NEWTON_STEPS):
            system = System(z.gram(modes.rows.weight), factor)
            scores = z.collect(modes.rows.score)
            step = system.solve(layout.transform(factor.T, scores) - modes.u)
            length = np.abs(layout.transform(factor, step)).max()
            if length <= tolerance or previous / 2 < length < SHORT_STEP:
                return modes, system, scores, step
            modes, previous = descend(modes, step), length
        raise np.linalg.LinAlgError("The random effects did not settle.")

    def curvature(self, point: LaplacePoint) -> Floats:
        """X'V⁻¹X and its like for the thresholds: the Hessian, were the determinant constant."""
        direct, coupling = self.second_derivatives(point.rows)
        return direct - point.system.times_covariance(coupling) @ coupling.T

    def second_derivatives(self, rows: Rows) -> tuple[Floats, Floats]:
        """Those of -Σ loglik: within the free parameters, and between these and the random effects b."""
        weighted = self.x * rows.weight
        direct, coupling = weighted @ self.x.T, self.z.collect(weighted)
        if not (isinstance(self.family, Ordinal) and rows.upper):
            return direct, coupling
        categories, (by_upper, score_by_upper, _) = self.family.categories, rows.upper
        mixed, couplings = [], []
        for k in range(self.thresholds):
            by_row = -score_by_upper * (categories == k) - (rows.weight - score_by_upper) * (categories == k + 1)
            mixed.append(self.x @ by_row)
            couplings.append(self.z.collect(by_row))
        both = -by_upper * (rows.score + by_upper)
        neighbours = np.diag(np.bincount(categories, both)[1:-1], 1)
        own = self.family.to_thresholds(score_by_upper - both, rows.weight - score_by_upper - both)
        between = np.array(mixed)
        direct = np.block([[np.diag(own) + neighbours + neighbours.T, between], [between.T, direct]])
        return direct, np.concatenate([couplings, coupling])
