"""Adaptive Gauss-Hermite quadrature, for a model with one random effect per level."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.mixed.engine.laplace import Laplace, LaplacePoint
from rlmem.mixed.engine.optimiser import ACCEPTED_GAIN, Optimum, Search, inverse_root
from rlmem.mixed.engine.problem import Problem
from rlmem.mixed.engine.rows import RowLikelihood

# Below this SD the Laplace approximation is exact to rounding.
NEGLIGIBLE_SD = 1e-4
# Within this distance of its optimum, the Laplace approximation's Hessian serves for that of the sum.
NEAR = 0.02
MOST_REFINEMENTS = 4


@cache
def _rule(points: int) -> tuple[Floats, Floats]:
    """The nodes, and the logs of their weights over the normal density."""
    nodes, weights = special.roots_hermitenorm(points)
    return nodes, np.log(weights / weights.sum()) + nodes**2 / 2


class Quadrature(Laplace):
    """Each level's integral is a sum over nodes, centred on its mode û and spread by s = H^(-1/2).

    The gradient is that of the sum itself: it follows the nodes as û and s move with the parameters.
    """

    def __init__(self, likelihood: RowLikelihood, problem: Problem) -> None:
        super().__init__(likelihood, problem)
        self.nodes, self.log_weights = _rule(problem.points)

    def optimum(self, blocks: list[slice], thorough: bool) -> Optimum:
        if not self.problem.from_laplace:
            return super().optimum(blocks, thorough)
        rough = Laplace(self.likelihood, self.problem).optimum(blocks, thorough)
        if rough.converged:
            refined = self._refined(rough)
            refined = refined or Search(self, blocks, rough.point.free, rough.factor**2, None).run()
            if refined.converged:
                return refined
        return super().optimum(blocks, thorough)

    def _refined(self, rough: Optimum) -> Optimum | None:
        """Newton steps with the Hessian of `rough`, if they end near it."""
        if rough.singular:
            return rough
        point, spread = rough.point, inverse_root(rough.hessian) * rough.scale
        position = np.append(point.free, point.factor)
        for _ in range(MOST_REFINEMENTS):
            assert isinstance(point, LaplacePoint)
            point = self.evaluate(position[:-1], position[-1:, None], point, 1e-9)
            pull = spread @ np.append(point.gradient, 2 * point.slope * position[-1])
            if pull @ pull / 2 < ACCEPTED_GAIN:
                return replace(rough, point=point, factor=point.factor)
            if not np.abs(pull @ spread / rough.scale).max() < NEAR:
                return None
            position = position - pull @ spread
        return None

    def evaluate(self, free: Floats, factor: Floats, near: LaplacePoint | None, tolerance: float) -> LaplacePoint:
        point = super().evaluate(free, factor, near, min(tolerance, 1e-9))
        sd, z, rows, mode = factor[0, 0], self.z, point.rows, point.modes
        if abs(sd) < NEGLIGIBLE_SD:
            return point
        fixed, extras = free[self.extras :] @ self.x + self.offset, free[: self.extras]
        information = z.gram(rows.laplace_weight).leading[0, 0]
        spread = 1 / np.sqrt(1 + sd**2 * information)
        places = mode + spread * self.nodes[:, None]

        # Each level's integrand is measured from its peak, so that it can neither overflow nor vanish.
        peaks = np.bincount(z.slot, rows.loglik) - mode**2 / 2
        by_row, by_extra = np.zeros(len(fixed)), np.zeros(len(fixed))
        masses, scores = np.empty_like(places), np.empty_like(places)
        for node, u in enumerate(places):
            at_node = self.likelihood.counted_rows(z.expand(sd * u, fixed), extras)
            masses[node] = np.exp(np.bincount(z.slot, at_node.loglik) - u**2 / 2 + self.log_weights[node] - peaks)
            mass = masses[node].take(z.slot)
            score = np.where(mass > 0, at_node.score, 0)
            by_row -= mass * score
            scores[node] = z.collect(score)
            if at_node.by_extra:
                by_extra -= mass * np.where(mass > 0, at_node.by_extra.loglik, 0)
        totals = masses.sum(axis=0)
        shares, by_row, by_extra = masses / totals, by_row / totals.take(z.slot), by_extra / totals.take(z.slot)

        # How the sum depends on each level's H, and through both H and the nodes on its mode.
        rises = shares * (sd * scores - places)
        by_precision = (1 + spread * (self.nodes @ rises)) * spread**2 / 2
        by_weight = (by_precision * sd**2).take(z.slot) * z.leading[0] ** 2
        push = by_weight * rows.laplace_slope
        adjoint = point.system.solve(sd * z.collect(push) - rises.sum(axis=0))
        shift = z.expand(sd * adjoint)
        moved = push - rows.weight * shift
        by_row += moved
        by_sd = 2 * sd * by_precision @ information - np.sum(shares * scores * places)
        by_sd += z.collect(moved) @ mode + point.scores[0][0] @ adjoint
        gradient = self.x @ by_row
        if extra := rows.by_extra:
            by_extra += by_weight * extra.laplace_weight + extra.score * shift
            gradient = np.concatenate([self.likelihood.extra_gradient(by_extra, by_row), gradient])
        value = -float(np.sum(peaks + np.log(totals * spread))) - self.likelihood.constant
        return replace(point, value=value, gradient=gradient, slope=np.array([[by_sd / (2 * sd)]]))
