"""Maximising the likelihood: Fisher scoring for a start, then a trust-region Newton method.

The Newton steps use a cheap approximate Hessian, corrected from the gradients seen so far. Convergence is judged on
the true Hessian alone, taken by differences of the exact gradient, which also gives the standard errors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.mixed.engine.algebra.factorise import eigen
from rlmem.mixed.engine.covariance import (
    Parameters,
    principal_root,
    scoring_step,
    total_information,
    without_negligible,
)
from rlmem.mixed.engine.objective import Objective, Point

MOST_SCORING_STEPS = 6
MOST_HESSIANS = 12
STEPS_BETWEEN_HESSIANS = 20
LARGEST_RADIUS = 4.0
# In units of log-likelihood: the gain at which the search stops, and the most that a converged fit may have left.
TARGET_GAIN = 1e-9
ACCEPTED_GAIN = 1e-6
# A curvature smaller than this is rounding noise. Parameters are scaled so that one row gives about 1.
FLAT = 1e-5
PRECISE = 1e-10


@dataclass(frozen=True)
class Optimum:
    """The end of a search.

    Attributes:
        hessian: In the free parameters, then θ, each in units of `scale`.
        jacobian: The derivatives of `point.tracked` in the same parameters, along the first axis.
        gain: The log-likelihood that another step is expected to gain.
        factor: Λ, with its negligible components set to zero.
    """

    point: Point
    hessian: Floats
    jacobian: Floats
    scale: Floats
    gain: float
    factor: Floats
    singular: bool
    converged: bool

    def doubts(self, variances: slice) -> tuple[str, ...]:
        """The evidence, if any, that this is not a single peak in the parameters `variances`."""
        if not self.converged:
            return (
                f"The fit has not converged: the log-likelihood is still rising (by about {self.gain:.1g} at the next "
                "step). Do not rely on it; simplify the random effects.",
            )
        if not self.singular and eigen(self.hessian[variances, variances])[0][0] < 10 * FLAT:
            return (
                "The fit has not converged to a single optimum: other values of the variance parameters fit just as "
                "well, so the data cannot identify them. Simplify the random effects.",
            )
        return ()


def inverse_root(hessian: Floats) -> Floats:
    """R with R'R the inverse of the Hessian, leaving out the directions in which the likelihood is flat."""
    curvatures, axes = eigen(hessian)
    flat = curvatures.searchsorted(FLAT)
    return (axes[:, flat:] / np.sqrt(curvatures[flat:])).T


def maximise(objective: Objective, blocks: list[slice], thorough: bool) -> Optimum:
    """The best optimum found. A singular or unfinished one is tried again from larger variances.

    If `thorough`, one that is poorly determined is tried from larger ones and from next to zero.
    """
    identity = np.eye(objective.layout.spans[-1].stop)
    search = Search(objective, blocks, *_scored_start(objective, blocks, identity / 4))
    best = search.run()
    is_doubtful = best.singular or not best.converged
    for covariance in further_starts(best.factor, is_doubtful, thorough and search.is_shallow(best)):
        try:
            search = Search(objective, blocks, best.point.free, covariance, None)
            # A first step longer than the SDs themselves could leap over a peak at zero.
            search.radius = min(1.0, float(np.sqrt(covariance.max())) / 2)
            search.climb(1e-5)
            # The true Hessian is most of a search's cost, and is not needed to see that this is the old optimum.
            if best.converged and search.point.value > best.point.value - ACCEPTED_GAIN:
                continue
            other = search.run()
        except np.linalg.LinAlgError:
            continue
        # Between two equal optima, the one that converged is kept.
        margin = -ACCEPTED_GAIN if other.converged and not best.converged else ACCEPTED_GAIN
        if other.point.value < best.point.value - margin:
            best = other
    if best.converged and best.singular and eigen(best.hessian)[0][0] < 100 * FLAT:
        # In axes that suit it badly, a singular Σ has spare θ, and the Hessian in those misstates its uncertainty.
        in_own_axes = Search(objective, blocks, best.point.free, best.factor @ best.factor.T, None).run()
        return in_own_axes if in_own_axes.converged else best
    return best


def further_starts(factor: Floats, is_doubtful: bool, thorough: bool) -> list[Floats]:
    """The Σ from which to look for a higher peak than that at Λ."""
    if not (is_doubtful or thorough):
        return []
    identity = np.eye(len(factor))
    larger = factor @ factor.T + identity
    return [larger, identity / 10_000] if thorough else [larger]


def _scored_start(objective: Objective, blocks: list[slice], covariance: Floats) -> tuple[Floats, Floats, Point]:
    point = objective.evaluate(objective.start, principal_root(blocks, covariance), None, 0.1)
    for _ in range(MOST_SCORING_STEPS):
        try:
            proposed = scoring_step(objective.layout, blocks, point)
            step = np.linalg.solve(objective.curvature(point), point.gradient)
            step /= max(1, np.abs(step).max(initial=0))
            moved = objective.evaluate(point.free - step, principal_root(blocks, proposed), point, 0.01)
        except np.linalg.LinAlgError:
            break
        gain = point.value - moved.value
        if gain > 0:
            point, covariance = moved, proposed
        if not gain > 3:
            break
    return point.free, covariance, point


class Search:
    """One run of the trust-region method. `known` is the point at its start, if that has been evaluated."""

    def __init__(
        self, objective: Objective, blocks: list[slice], free: Floats, covariance: Floats, known: Point | None
    ) -> None:
        self.objective, self.blocks, self.parameters = objective, blocks, Parameters(blocks, covariance)
        self.free = len(free)
        self.position = np.concatenate([free, self.parameters.start])
        self.point = known or self._evaluate(self.position, None, 1e-3)
        self.model = self._model(objective.curvature(self.point))
        self.correction, self.radius = np.zeros_like(self.model), 1.0

    def run(self) -> Optimum:
        for _ in range(MOST_HESSIANS):
            moved = self.climb(TARGET_GAIN)
            optimum = self._examine()
            if optimum.gain < 10 * TARGET_GAIN or (optimum.converged and not moved):
                break
            self.correction = optimum.hessian / np.outer(optimum.scale, optimum.scale) - self.model
            self.radius = max(self.radius, 0.1)
        return optimum

    def climb(self, target: float) -> bool:
        """Step until the expected gain is below `target`, or the true Hessian is due. Says whether it moved."""
        start = self.point
        for _ in range(STEPS_BETWEEN_HESSIANS + len(self.position)):
            gradient, scale, before = self._gradient(self.point), self._scale(), self.point
            hessian = (self.model + self.correction) * np.outer(scale, scale)
            step, gain = _trust_step(gradient * scale, hessian, self.radius)
            if gain < target:
                break
            achieved, length = self._try(step * scale, gain), math.sqrt(step @ step)
            if achieved < 0.25:
                self.radius = length / 4
            elif achieved > 0.75:
                self.radius = min(max(self.radius, 2 * length), LARGEST_RADIUS)
            if self.point is not before:
                self._learn(step * scale, self._gradient(self.point) - gradient, afresh=gain > 1)
        return self.point is not start

    def is_shallow(self, optimum: Optimum) -> bool:
        """Whether some SD lies within three standard errors of zero, as it tends to where there is a second peak."""
        curvatures, axes = eigen(optimum.hessian)
        errors = optimum.scale * np.sqrt(axes**2 @ (1 / np.maximum(curvatures, FLAT)))
        return bool((3 * errors[self.free :] > self._spreads()).any())

    def _learn(self, step: Floats, change: Floats, afresh: bool) -> None:
        """Renew the approximate Hessian, and correct it for what it missed of the gradient's `change`."""
        previous, free = self.model, slice(self.free)
        self.model = self._model(self.objective.curvature(self.point) if afresh else previous[free, free])
        hessian = (self.model + previous) / 2 + self.correction
        expected = hessian @ step
        missed = change - expected
        # BFGS cannot invent a way down in a bowl; SR1 can follow a saddle.
        if change @ step > 0 and eigen(hessian)[0][0] > 0:
            self.correction += np.outer(change, change) / (change @ step)
            self.correction -= np.outer(expected, expected) / (expected @ step)
        elif abs(missed @ step) > 0.01 * np.linalg.norm(missed) * np.linalg.norm(step):
            self.correction += np.outer(missed, missed) / (missed @ step)

    def _try(self, step: Floats, gain: float) -> float:
        """Move by `step` if that is no worse. Returns the share of the expected gain that was achieved."""
        try:
            moved = self._evaluate(self.position + step, self.point, min(max(np.abs(step).max() / 1000, PRECISE), 1e-4))
        except np.linalg.LinAlgError:
            return -1.0
        achieved = self.point.value - moved.value
        if gain < 1e-4 and abs(achieved) < 1e-3:
            # So small a difference may be lost in the values' rounding, but not in the gradients'.
            achieved = -float((self._gradient(moved) + self._gradient(self.point)) @ step) / 2
        if achieved > 0:
            self.position, self.point = self.position + step, moved
        return achieved / gain

    def _examine(self) -> Optimum:
        """Take the true Hessian here, and judge from it whether this is a maximum."""
        (size, central, has_tolerance), scale = self.objective.differences, self._scale()
        if has_tolerance:
            self.point = self._evaluate(self.position, self.point, PRECISE)
        point, run = self.point, 2 * size if central else size

        def measures(step: Floats | None) -> Floats:
            there = point if step is None else self._evaluate(self.position + step, point, 100 * PRECISE)
            return np.concatenate([self._gradient(there) * scale, there.tracked.ravel()])

        changes = np.array([measures(step) - measures(-step if central else None) for step in np.diag(size * scale)])
        hessian, jacobian = changes[:, : len(scale)] / run, changes[:, len(scale) :] / run
        jacobian = jacobian.reshape(len(scale), *point.tracked.shape)
        hessian = (hessian + hessian.T) / 2
        gain = _trust_step(self._gradient(point) * scale, hessian, 1.0)[1]
        information = total_information(point)
        factor, null = without_negligible(self.blocks, point.factor, information)
        # At a true singular optimum, no variance that is zero would raise the likelihood by growing.
        growth = null.T @ (point.slope + 1e-3 * information) @ null
        tempting = any(eigen(growth[block, block])[0][0] < -FLAT for block in self.blocks)
        converged = gain < ACCEPTED_GAIN and not tempting
        return Optimum(point, hessian, jacobian, scale, gain, factor, bool(null.any()), converged)

    def _evaluate(self, position: Floats, near: Point | None, tolerance: float) -> Point:
        factor = self.parameters.factor(position[self.free :])
        point = self.objective.evaluate(position[: self.free], factor, near, tolerance)
        if not math.isfinite(point.value + point.gradient.sum() + point.slope.sum()):
            raise np.linalg.LinAlgError("The likelihood is not finite.")
        return point

    def _gradient(self, point: Point) -> Floats:
        return np.concatenate([point.gradient, self.parameters.gradient(point)])

    def _scale(self) -> Floats:
        """Steps in θ are relative to the spread of their own axis, once that exceeds 1."""
        return np.concatenate([np.ones(self.free), np.maximum(self._spreads(), 1)])

    def _spreads(self) -> Floats:
        return np.sqrt(((self.parameters.basis.swapaxes(1, 2) @ self.point.factor) ** 2).sum(axis=(1, 2)))

    def _model(self, free_curvature: Floats) -> Floats:
        model = np.zeros((len(self.position),) * 2)
        model[: self.free, : self.free] = free_curvature
        model[self.free :, self.free :] = self.parameters.curvature(self.point)
        return model


def _trust_step(gradient: Floats, hessian: Floats, radius: float) -> tuple[Floats, float]:
    """The step within `radius` that the quadratic model likes best, and the gain that it expects."""
    curvatures, axes = eigen(hessian)
    # A ridge, where every step is as good as any other, must not count as a way down.
    curvatures[np.abs(curvatures) < FLAT] = FLAT
    slopes = axes.T @ gradient
    shifted = curvatures + (0 if curvatures[0] > 0 else -curvatures[0] * (1 + 1e-10))
    step = -slopes / shifted
    for _ in range(50):
        length = math.sqrt(step @ step)
        if length < 1.05 * radius:
            break
        shifted = shifted + (length / radius - 1) * length**2 / (step**2 / shifted).sum()
        step = -slopes / shifted
    if curvatures[0] < 0 and step @ step < radius**2:
        step[0] = np.copysign(np.sqrt(radius**2 - step[1:] @ step[1:]), step[0])
    return axes @ step, float(-slopes @ step - curvatures @ step**2 / 2)
