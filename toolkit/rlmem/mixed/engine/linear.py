"""The likelihood of a linear mixed model, with the coefficients and the residual variance profiled out.

With V = R + ZΛΛ'Z' in units of σ², r² = min (y - Xβ)'V⁻¹(y - Xβ) and ν = n (ML) or n - p (REML),

    -2 log L = log det V + ν (1 + log(2π r² / ν))   [+ log det X'V⁻¹X for REML].

It needs only the cross-products of Z, X and y. R is the identity, or the inverse of the rows' weights, or AR(1) within
each series; then the rows are first transformed to have independent errors of one size.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.mixed.engine.algebra.factorise import cholesky, invert_triangle
from rlmem.mixed.engine.algebra.penalised_system import System
from rlmem.mixed.engine.algebra.random_matrix import Gram
from rlmem.mixed.engine.objective import Differences, Point, covariance_slope
from rlmem.mixed.engine.optimiser import Optimum, inverse_root, maximise
from rlmem.mixed.engine.problem import Correction, Inference, Problem, Solution, UnboundedError
from rlmem.mixed.engine.restricted import Variances, WorkingModel
from rlmem.mixed.engine.small_linear import is_small, small_optimum, small_problem

AUTOCORRELATION_STEP = 1e-4
# Past this ratio of a random effect's SD to the residual SD, rounding takes over.
LARGEST_RATIO = 1e5
# From this size of a crossed design's dense part, each evaluation is one that a user waits for.
WIDE = 500


@dataclass(frozen=True)
class CrossProducts:
    """Z'R⁻¹Z, [X y]'R⁻¹Z, [X y]'R⁻¹[X y] and log det R."""

    gram: Gram
    mixed: Floats
    fixed: Floats
    logdet: float


@dataclass(frozen=True)
class Profile:
    """The best fit at given Λ and R. `solved` is H⁻¹Λ'Z'R⁻¹[X y], and `root` the Cholesky factor of [X y]'V⁻¹[X y]."""

    products: CrossProducts
    system: System
    solved: Floats
    root: Floats
    variance: float
    value: float


@dataclass(frozen=True, kw_only=True)
class LinearPoint(Point):
    """`tracked` is the covariance of the coefficients. `whole_information` is before REML takes their share."""

    coefficients: Floats
    variance: float
    whole_information: list[Floats]
    second_derivative: Floats


class Linear:
    """The objective for uncorrelated predictors. Its one free parameter, if any, is atanh(φ)."""

    def __init__(self, outcome: Floats, weights: Floats | None, problem: Problem) -> None:
        self.outcome, self.weights, self.problem = outcome, weights, problem
        # Only the weights' ratios matter. Their unit goes into σ.
        self.weight_unit = 1.0 if weights is None else float(weights.mean())
        y, x, gaps = outcome - problem.offset, problem.x, problem.gaps
        self.z, self.layout, self.reml = problem.z, problem.z.layout, problem.reml
        self.second_peak_is_rare = gaps is None
        self.freedom = len(y) - len(x) if problem.reml else len(y)
        # Cross-products of the least-squares residuals lose fewer digits than those of y.
        self.baseline = x @ y / len(y)
        self.residuals = y - self.baseline @ x
        central = gaps is not None or self.layout.width < WIDE
        self.differences = Differences(1e-4 if central else 1e-6, central, has_tolerance=False)
        self.gaps = None if gaps is None else np.unique(gaps, return_inverse=True)
        self.start = np.empty(0) if self.gaps is None else np.arctanh([0.2 ** (1 / self.gaps[0][1])])

    def optimum(self, blocks: list[slice], thorough: bool) -> Optimum:
        is_quick = self.problem.is_refit and self.gaps is None and is_small(self.problem)
        found = self._small_optimum(blocks, thorough) if is_quick else None
        return found or maximise(self, blocks, thorough)

    def _small_optimum(self, blocks: list[slice], thorough: bool) -> Optimum | None:
        """Its point has nothing on single levels, which a refit does not need."""
        weights, logdet = self._row_weights()
        found = small_optimum(small_problem(self.problem, self.residuals, weights, blocks), blocks, thorough)
        if found is None:
            return None
        end, none = found.point, self.start
        point = LinearPoint(
            free=none,
            factor=end.factor,
            layout=self.layout,
            value=end.value + logdet / 2,
            gradient=none,
            slope=end.slope,
            scores=[],
            information=[],
            modes=none,
            tracked=end.covariance,
            coefficients=self.baseline + end.coefficients,
            variance=end.variance,
            whole_information=[],
            second_derivative=none,
        )
        scale = np.ones(len(found.hessian))
        return Optimum(point, found.hessian, found.jacobian, scale, 0.0, found.factor, found.singular, converged=True)

    def solution(self, optimum: Optimum) -> Solution:
        point = optimum.point
        assert isinstance(point, LinearPoint)
        if np.abs(optimum.factor).max() > LARGEST_RATIO:
            raise UnboundedError(np.empty((len(point.coefficients), 0)))
        # With σ² profiled out, what is left of its uncertainty is independent of θ, with relative variance 2/ν.
        through_theta = np.einsum("kl,lij->kij", inverse_root(optimum.hessian), optimum.jacobian)
        extras = {"sigma": math.sqrt(point.variance * self.weight_unit)}
        if self.gaps is not None:
            extras["phi"] = math.tanh(point.free[0])
        return Solution(
            coefficients=point.coefficients,
            covariance=point.tracked,
            extras=extras,
            information=point.whole_information,
            doubts=optimum.doubts(slice(None)),
            unit=math.sqrt(point.variance),
            variation=np.concatenate([through_theta, [point.tracked * math.sqrt(2 / self.freedom)]]),
        )

    def corrected(self, optimum: Optimum, solution: Solution, blocks: list[slice], inference: Inference) -> Correction:
        """That of REML, or Kenward and Roger's."""
        if not self.reml:
            restricted = Linear(self.outcome, self.weights, replace(self.problem, reml=True))
            solution = restricted.solution(restricted.optimum(blocks, thorough=False))
        if inference != "kenward_roger":
            return Correction(solution.covariance, solution.variation)
        products = self._independent
        working = WorkingModel(
            direct=products.fixed[:-1, :-1],
            coupling=products.mixed[:-1],
            gram=products.gram,
            blocks=blocks,
            observations=len(self.outcome),
            has_dispersion=True,
        )
        fitted, variance = Variances(working, optimum.factor @ optimum.factor.T), solution.unit**2
        return Correction(variance * fitted.kenward_roger(), variance * fitted.variation(hold_zeros=False))

    def given_data(
        self, factor: Floats, eta: Floats, coefficients: Floats, extras: Mapping[str, float]
    ) -> tuple[System, Floats, float]:
        """As `Laplace.given_data`."""
        products, unit = self._products_at(extras.get("phi", 0)), extras["sigma"] / math.sqrt(self.weight_unit)
        return System(products.gram, factor / unit), products.mixed[:-1], unit**2

    def evaluate(self, free: Floats, factor: Floats, near: Point | None, tolerance: float) -> LinearPoint:
        layout, profile = self.layout, self._profile(free, factor)
        system, products = profile.system, profile.products
        root_inverse = invert_triangle(profile.root)
        # The last row is a multiple of (-β, 1), the weights that turn [X y] into the residual.
        to_residual = root_inverse[-1] * profile.root[-1, -1]
        weighted = products.mixed - products.gram.times(layout.transform(factor, profile.solved))
        parts = layout.by_factor(root_inverse @ weighted)
        scores = [part[-1] * math.sqrt(self.freedom) for part in parts]
        information = whole_information = system.information()
        if self.reml:
            used = [np.einsum("kig,kjg->ijg", part[:-1], part[:-1]) for part in parts]
            information = [blocks - lost for blocks, lost in zip(information, used, strict=True)]
        gradient, second_derivative = self._differences(free, factor, profile.value) if len(free) else (free, free)
        return LinearPoint(
            free=free,
            factor=factor,
            layout=layout,
            value=profile.value,
            gradient=gradient,
            slope=covariance_slope(layout, information, scores, scores),
            scores=scores,
            information=information,
            modes=to_residual @ profile.solved,
            tracked=profile.variance * root_inverse[:-1, :-1].T @ root_inverse[:-1, :-1],
            coefficients=self.baseline - to_residual[:-1],
            variance=profile.variance,
            whole_information=whole_information,
            second_derivative=second_derivative,
        )

    def curvature(self, point: LinearPoint) -> Floats:
        return np.diag(np.abs(point.second_derivative))

    def _differences(self, free: Floats, factor: Floats, value: float) -> tuple[Floats, Floats]:
        """The first and second derivative in atanh(φ)."""
        step = AUTOCORRELATION_STEP
        ahead, behind = (self._profile(free + change, factor).value for change in (step, -step))
        return np.array([(ahead - behind) / (2 * step)]), np.array([(ahead + behind - 2 * value) / step**2])

    def _profile(self, free: Floats, factor: Floats) -> Profile:
        products = self._products_at(math.tanh(free[0]) if len(free) else 0.0)
        system = System(products.gram, factor)
        scaled = self.layout.transform(factor.T, products.mixed)
        solved = system.solve(scaled)
        root = cholesky(products.fixed - solved @ scaled.T)
        variance = root[-1, -1] ** 2 / self.freedom
        logdet = system.logdet + products.logdet + (2 * np.log(root.diagonal()[:-1]).sum() if self.reml else 0)
        value = (logdet + self.freedom * (1 + math.log(2 * math.pi * variance))) / 2
        return Profile(products, system, solved, root, float(variance), float(value))

    def _products_at(self, phi: float) -> CrossProducts:
        """Rows k trials apart correlate by φ^k, so (e - φ^k e_before) / sqrt(1 - φ^2k) are independent."""
        if self.gaps is None:
            return self._independent
        distinct, which = self.gaps
        correlation = np.where(distinct > 0, phi**distinct, 0)
        scale = 1 / np.sqrt(1 - correlation**2)
        own, previous = scale.take(which), (-correlation * scale).take(which)
        columns = own * self._columns
        columns[:, 1:] += previous[1:] * self._columns[:, :-1]
        logdet = -2 * float(np.log(scale) @ np.bincount(which))
        z = self.z.mixed_with_previous(own, previous)
        return CrossProducts(z.gram(np.ones(len(own))), z.collect(columns), columns @ columns.T, logdet)

    @cached_property
    def _columns(self) -> Floats:
        return np.vstack([self.problem.x, self.residuals])

    @cached_property
    def _independent(self) -> CrossProducts:
        x, y, z = self.problem.x, self.residuals, self.z
        weights, logdet = self._row_weights()
        weighted = x if self.weights is None else x * weights
        # Apart, since a copy of X with y beside it would be the largest array of the fit.
        fixed = np.empty((len(x) + 1,) * 2)
        fixed[:-1, :-1], fixed[-1, -1] = weighted @ x.T, weights * y @ y
        fixed[-1, :-1] = fixed[:-1, -1] = weighted @ y
        mixed = np.vstack([z.collect(weighted), z.collect(weights * y)])
        return CrossProducts(z.gram(weights), mixed, fixed, logdet)

    def _row_weights(self) -> tuple[Floats, float]:
        """The diagonal of R⁻¹ for independent rows, and log det R."""
        if self.weights is None:
            return np.ones(len(self.outcome)), 0.0
        weights = self.weights / self.weight_unit
        return weights, -float(np.log(weights).sum())
