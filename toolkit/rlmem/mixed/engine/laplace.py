"""The Laplace approximation to the likelihood of a generalised mixed model, with its exact gradient.

    -log L = -Σ loglik(η) + u'u / 2 + log det(H) / 2,  at the u that minimises the first two terms.

The determinant depends on the parameters through that u as well. One further solve with H (the adjoint) accounts for
this for all parameters at once, so the gradient costs about as much as the value.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.mixed.engine.algebra.penalised_system import System
from rlmem.mixed.engine.objective import Differences, Point, covariance_slope
from rlmem.mixed.engine.optimiser import FLAT, Optimum, inverse_root, maximise
from rlmem.mixed.engine.problem import Correction, Inference, Problem, Solution, UnboundedError
from rlmem.mixed.engine.restricted import Variances, WorkingModel, stretch
from rlmem.mixed.engine.rows import RowLikelihood, Rows

MOST_NEWTON_STEPS = 100
MOST_HALVINGS = 40
# Newton steps this short are safe without a check, and stop shrinking only through rounding.
SHORT_STEP = 1e-6
# On the scale of a link, an SD this large means that the groups alone settle the outcome.
LARGEST_SD = 200


@dataclass(frozen=True)
class Modes:
    """Random effects u, with the rows' terms there and the penalised negative log-likelihood."""

    u: Floats
    eta: Floats
    rows: Rows
    misfit: float


@dataclass(frozen=True, kw_only=True)
class LaplacePoint(Point):
    system: System
    rows: Rows


class Laplace:
    """The objective whose free parameters are the likelihood's extras, then β."""

    differences = Differences(1e-5, central=False, has_tolerance=True)
    second_peak_is_rare = False

    def __init__(self, likelihood: RowLikelihood, problem: Problem) -> None:
        self.likelihood, self.x, self.z, self.layout = likelihood, problem.x, problem.z, problem.z.layout
        self.problem, self.offset = problem, problem.offset + problem.limit

    @cached_property
    def start(self) -> Floats:
        return self.likelihood.start(self.x * self.problem.open_rows, self.problem.offset)

    @cached_property
    def extras(self) -> int:
        return len(self.start) - len(self.x)

    def optimum(self, blocks: list[slice], thorough: bool) -> Optimum:
        return maximise(self, blocks, thorough)

    def solution(self, optimum: Optimum) -> Solution:
        """The covariance is the coefficients' block of the inverse Hessian, so it allows for the other parameters."""
        point, hessian, dispersions = optimum.point, optimum.hessian, self.likelihood.dispersions
        assert isinstance(point, LaplacePoint)
        own = slice(len(dispersions), len(point.free))
        others = np.delete(np.arange(len(hessian)), own)
        through_others = inverse_root(hessian[others][:, others]) @ hessian[others, own]
        precision = hessian[own, own] - through_others.T @ through_others
        doubts = optimum.doubts(slice(own.stop, None))
        if doubts and np.linalg.eigvalsh(precision)[0] < FLAT:
            precision = self.curvature(point)[own, own]
            doubts += ("The standard errors treat the variances as known, and may be too small.",)
        curvatures, axes = np.linalg.eigh(precision)
        if curvatures[0] < FLAT or np.abs(optimum.factor).max() > LARGEST_SD:
            raise UnboundedError(axes[:, curvatures < FLAT])
        return Solution(
            coefficients=point.free[own],
            covariance=np.asarray(np.linalg.inv(precision), dtype=float),
            extras=dict(zip(dispersions, np.exp(point.free[: own.start]), strict=True)),
            information=point.information,
            doubts=doubts,
        )

    def corrected(self, optimum: Optimum, solution: Solution, blocks: list[slice], inference: Inference) -> Correction:
        """The covariance, stretched as far as the variances of REML stretch that of the working model."""
        point, own = optimum.point, slice(len(self.likelihood.dispersions), None)
        assert isinstance(point, LaplacePoint)
        direct, coupling = self.second_derivatives(point.rows)
        working = WorkingModel(
            direct=direct[own, own],
            coupling=coupling[own],
            gram=point.system.gram,
            blocks=blocks,
            observations=float(np.sum(self.likelihood.observations * self.problem.open_rows)),
            has_dispersion=bool(self.likelihood.dispersions),
        )
        fitted = Variances(working, point.factor @ point.factor.T)
        restricted, factor = fitted.restricted(point.slope)
        wider = stretch(fitted.covariance, factor * restricted.covariance)
        covariance = wider @ solution.covariance @ wider.T
        onto = stretch(restricted.covariance, covariance)
        return Correction(covariance, onto @ restricted.variation(hold_zeros=True) @ onto.T, restricted.freedom)

    def given_data(
        self, factor: Floats, eta: Floats, coefficients: Floats, extras: Mapping[str, float]
    ) -> tuple[System, Floats, float]:
        """H at these estimates, the cross-derivatives of coefficients and random effects, and the variance's unit."""
        logs = np.log([extras[name] for name in self.likelihood.dispersions])
        rows = self.likelihood.counted_rows(eta, np.concatenate([logs, coefficients])[: self.extras])
        return System(self.z.gram(rows.weight), factor), self.second_derivatives(rows)[1][len(logs) :], 1.0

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
        value = modes.misfit + determinant.logdet / 2 - self.likelihood.constant + pushes @ remaining
        value -= (scores @ remaining - modes.u @ step) / 2
        scores = scores - changes[0]
        pulls = scores - 2 * (pushes - changes[1])

        shift = z.expand(adjoint - remaining)
        by_row = push - rows.score - rows.weight * shift
        gradient = self.x @ by_row
        if extra := rows.by_extra:
            by_extra = half_variance * extra.laplace_weight + extra.score * shift - extra.loglik
            gradient = np.concatenate([self.likelihood.extra_gradient(by_extra, by_row), gradient])
        information, by_factor = determinant.information(), layout.by_factor(scores)
        return LaplacePoint(
            free=free,
            factor=factor,
            layout=layout,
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
        fixed = free[self.extras :] @ self.x + self.offset

        def at(u: Floats) -> Modes:
            eta = z.expand(layout.transform(factor, u), fixed)
            rows = self.likelihood.counted_rows(eta, free[: self.extras])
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
        if near is not None and np.abs(factor - near.factor).max() < 0.01 * np.abs(factor).max():
            # The neighbour's H serves for a first step.
            modes = descend(modes, near.system.solve(layout.transform(factor.T, z.collect(modes.rows.score)) - modes.u))
        previous = np.inf
        for _ in range(MOST_NEWTON_STEPS):
            system, is_concave = self._newton_system(modes.rows.weight, factor)
            scores = z.collect(modes.rows.score)
            step = system.solve(layout.transform(factor.T, scores) - modes.u)
            length = np.abs(layout.transform(factor, step)).max()
            if is_concave and (length <= tolerance or previous / 2 < length < SHORT_STEP):
                return modes, system, scores, step
            modes, previous = descend(modes, step), length
        raise np.linalg.LinAlgError("The random effects did not settle.")

    def _newton_system(self, weight: Floats, factor: Floats) -> tuple[System, bool]:
        """H, and whether it is positive. Where a long tail makes it not so, a positive stand-in still leads uphill."""
        with suppress(np.linalg.LinAlgError):
            system = System(self.z.gram(weight), factor)
            if np.isfinite(system.logdet):
                return system, True
        return System(self.z.gram(np.abs(weight)), factor), False

    def curvature(self, point: LaplacePoint) -> Floats:
        """X'V⁻¹X and its like for the extras: the Hessian, were the determinant constant."""
        direct, coupling = self.second_derivatives(point.rows)
        return direct - point.system.times_covariance(coupling) @ coupling.T

    def second_derivatives(self, rows: Rows) -> tuple[Floats, Floats]:
        """Those of -Σ loglik: within the free parameters, and between these and the random effects b."""
        weighted = self.x * rows.weight
        direct, coupling = weighted @ self.x.T, self.z.collect(weighted)
        if rows.by_extra is None:
            return direct, coupling
        own, with_eta = self.likelihood.extra_curvature(rows, rows.by_extra)
        mixed, couplings = zip(*((self.x @ by_row, self.z.collect(by_row)) for by_row in with_eta), strict=True)
        between = np.array(mixed)
        return np.block([[own, between], [between.T, direct]]), np.concatenate([couplings, coupling])
