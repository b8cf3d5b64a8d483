"""Adaptive Gauss-Hermite quadrature, for a model with one random effect per level."""

from dataclasses import replace

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.mixed.engine.laplace import Laplace, LaplacePoint
from rlmem.mixed.engine.problem import Problem
from rlmem.mixed.engine.rows import RowLikelihood

# Below this SD the Laplace approximation is exact to rounding.
NEGLIGIBLE_SD = 1e-4


class Quadrature(Laplace):
    """Each level's integral is a sum over nodes, centred on its mode û and spread by s = H^(-1/2).

    The gradient is that of the sum itself: it follows the nodes as û and s move with the parameters.
    """

    def __init__(self, likelihood: RowLikelihood, problem: Problem) -> None:
        super().__init__(likelihood, problem)
        self.nodes, weights = special.roots_hermitenorm(problem.points)
        self.log_weights = np.log(weights / weights.sum()) + self.nodes**2 / 2

    def evaluate(self, free: Floats, factor: Floats, near: LaplacePoint | None, tolerance: float) -> LaplacePoint:
        point = super().evaluate(free, factor, near, min(tolerance, 1e-9))
        sd, z, rows, mode = factor[0, 0], self.z, point.rows, point.modes
        if abs(sd) < NEGLIGIBLE_SD:
            return point
        fixed, extras = free[self.extras :] @ self.x + self.offset, free[: self.extras]
        information = z.gram(rows.laplace_weight).leading[0, 0]
        spread = 1 / np.sqrt(1 + sd**2 * information)
        places = mode + spread * self.nodes[:, None]

        # The rows are visited twice, because keeping their terms for every node would take too much memory.
        logliks = [np.bincount(z.slot, self.likelihood.rows(z.expand(sd * u, fixed), extras).loglik) for u in places]
        terms = np.array(logliks) - places**2 / 2 + self.log_weights[:, None]
        totals = special.logsumexp(terms, axis=0)
        shares = np.exp(terms - totals)
        by_row, by_extra, scores = np.zeros(len(fixed)), np.zeros(len(fixed)), np.empty_like(places)
        for node, u in enumerate(places):
            at_node, share = self.likelihood.rows(z.expand(sd * u, fixed), extras), shares[node].take(z.slot)
            score = np.where(share > 0, at_node.score, 0)
            by_row -= share * score
            scores[node] = z.collect(score)
            if at_node.by_extra:
                by_extra = by_extra - share * np.where(share > 0, at_node.by_extra.loglik, 0)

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
        value = -float(np.sum(totals + np.log(spread))) - self.likelihood.constant
        return replace(point, value=value, gradient=gradient, slope=np.array([[by_sd / (2 * sd)]]))
