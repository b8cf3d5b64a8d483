"""Maximising the likelihood: Fisher scoring for a start, then a trust-region Newton method.

The Newton steps use a cheap approximate Hessian, corrected from the gradients seen so far (SR1). Convergence is judged
on the true Hessian alone, taken by differences of the exact gradient, which also gives the standard errors.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rlmem.stats.mixed.covariance import Parameters, scoring_step, total_information, without_negligible
from rlmem.stats.mixed.kernels import Floats
from rlmem.stats.mixed.objective import Objective, Point

MOST_SCORING_STEPS = 6
MOST_STEPS = 300
STEPS_BETWEEN_HESSIANS = 15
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


def maximise(objective: Objective, blocks: list[slice], thorough: bool) -> Optimum:
    """The best optimum found. A singular or unfinished one, or any if `thorough`, is tried from further starts."""
    identity = np.eye(objective.layout.spans[-1].stop)
    best = Search(objective, blocks, *_scored_start(objective, blocks, identity / 4)).run()
    starts = []
    if best.singular or not best.converged or thorough:
        starts.append(best.factor @ best.factor.T + identity)
    if thorough:
        starts.append(identity / 100)
    for covariance in starts:
        try:
            other = Search(objective, blocks, best.point.free, covariance, None).run()
        except np.linalg.LinAlgError:
            continue
        margin = ACCEPTED_GAIN * (best.converged - other.converged or 1)
        if other.point.value < best.point.value - margin:
            best = other
    return best


def _scored_start(objective: Objective, blocks: list[slice], covariance: Floats) -> tuple[Floats, Floats, Point]:
    point = objective.evaluate(objective.start, _root(blocks, covariance), None, 0.1)
    for _ in range(MOST_SCORING_STEPS):
        try:
            proposed = scoring_step(objective.layout, blocks, point)
            step = np.linalg.solve(objective.curvature(point), point.gradient)
            step /= max(1, np.abs(step).max(initial=0))
            moved = objective.evaluate(point.free - step, _root(blocks, proposed), point, 0.01)
        except np.linalg.LinAlgError:
            break
        gain = point.value - moved.value
        if gain > 0:
            point, covariance = moved, proposed
        if not gain > 3:
            break
    return point.free, covariance, point


def _root(blocks: list[slice], covariance: Floats) -> Floats:
    parameters = Parameters(blocks, covariance)
    return parameters.factor(parameters.start)


class Search:
    """One run of the trust-region method. `known` is the point at its start, if that has been evaluated."""

    def __init__(
        self, objective: Objective, blocks: list[slice], free: Floats, covariance: Floats, known: Point | None
    ) -> None:
        self.objective, self.blocks, self.parameters = objective, blocks, Parameters(blocks, covariance)
        self.free = len(free)
        self.position = np.concatenate([free, self.parameters.start])
        self.point = known or self._evaluate(self.position, None, 1e-3)

    def run(self) -> Optimum:
        free_curvature = self.objective.curvature(self.point)
        model = self._model(free_curvature)
        correction, radius, since_hessian = np.zeros_like(model), 1.0, 0
        for _ in range(MOST_STEPS):
            gradient, scale = self._gradient(self.point), self._scale()
            square = np.outer(scale, scale)
            step, gain = _trust_step(gradient * scale, (model + correction) * square, radius)
            if since_hessian >= 0 and (gain < TARGET_GAIN or since_hessian > STEPS_BETWEEN_HESSIANS + len(step)):
                optimum = self._examine()
                if optimum.gain < 10 * TARGET_GAIN or (optimum.converged and radius < 1e-6):
                    return optimum
                correction, radius, since_hessian = optimum.hessian / square - model, max(radius, 0.1), -1
                continue
            if gain < TARGET_GAIN and radius < 1e-6:
                break
            length, before = float(np.linalg.norm(step)), self.point
            achieved = self._try(step * scale, gain)
            if achieved < 0.25:
                radius = length / 4
            elif achieved > 0.75:
                radius = min(max(radius, 2 * length), 4.0)
            if self.point is before:
                continue
            since_hessian += 1
            if gain > 1:
                free_curvature = self.objective.curvature(self.point)
            previous, model = model, self._model(free_curvature)
            moved = step * scale
            missed = self._gradient(self.point) - gradient - ((model + previous) / 2 + correction) @ moved
            if abs(missed @ moved) > 0.01 * np.linalg.norm(missed) * np.linalg.norm(moved):
                correction += np.outer(missed, missed) / (missed @ moved)
        return self._examine()

    def _try(self, step: Floats, gain: float) -> float:
        """Move by `step` if that is no worse. Returns the share of the expected gain that was achieved."""
        try:
            moved = self._evaluate(self.position + step, self.point, np.clip(np.abs(step).max() / 1000, PRECISE, 1e-4))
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
        central, scale = self.objective.central, self._scale()
        if not central:
            self.point = self._evaluate(self.position, self.point, PRECISE)
        point, size = self.point, 1e-4 if central else 1e-5
        hessian, jacobian = np.empty((len(scale),) * 2), np.empty((len(scale), *point.tracked.shape))
        for k, step in enumerate(np.diag(size * scale)):
            ahead = self._evaluate(self.position + step, point, 100 * PRECISE)
            behind = self._evaluate(self.position - step, point, 100 * PRECISE) if central else point
            hessian[k] = (self._gradient(ahead) - self._gradient(behind)) * scale / (size * (1 + central))
            jacobian[k] = (ahead.tracked - behind.tracked) / (size * (1 + central))
        hessian = (hessian + hessian.T) / 2
        gain = _trust_step(self._gradient(point) * scale, hessian, 1.0)[1]
        factor, null = without_negligible(self.blocks, point)
        # At a true singular optimum, no variance that is zero would raise the likelihood by growing.
        tempting = np.linalg.eigvalsh(null.T @ (point.slope + 1e-3 * total_information(point)) @ null)[0] < -FLAT
        converged = gain < ACCEPTED_GAIN and not tempting
        return Optimum(point, hessian, jacobian, scale, gain, factor, bool(null.any()), converged)

    def _evaluate(self, position: Floats, near: Point | None, tolerance: float) -> Point:
        factor = self.parameters.factor(position[self.free :])
        point = self.objective.evaluate(position[: self.free], factor, near, tolerance)
        if not np.isfinite(point.value + point.gradient.sum() + point.slope.sum()):
            raise np.linalg.LinAlgError("The likelihood is not finite.")
        return point

    def _gradient(self, point: Point) -> Floats:
        return np.concatenate([point.gradient, self.parameters.gradient(point)])

    def _scale(self) -> Floats:
        """Steps in θ are relative to the spread of their own axis, once that exceeds 1."""
        spreads = np.linalg.norm(self.parameters.basis.swapaxes(1, 2) @ self.point.system.factor, axis=(1, 2))
        return np.concatenate([np.ones(self.free), np.maximum(spreads, 1)])

    def _model(self, free_curvature: Floats) -> Floats:
        model = np.zeros((len(self.position),) * 2)
        model[: self.free, : self.free] = free_curvature
        model[self.free :, self.free :] = self.parameters.curvature(self.point)
        return model


def _trust_step(gradient: Floats, hessian: Floats, radius: float) -> tuple[Floats, float]:
    """The step within `radius` that the quadratic model likes best, and the gain that it expects."""
    curvatures, axes = np.linalg.eigh(hessian)
    # A ridge, where every step is as good as any other, must not count as a way down.
    curvatures[np.abs(curvatures) < FLAT] = FLAT
    slopes = axes.T @ gradient
    shifted = curvatures + (0 if curvatures[0] > 0 else -curvatures[0] * (1 + 1e-10))
    step = -slopes / shifted
    for _ in range(50):
        length = np.linalg.norm(step)
        if length < 1.05 * radius:
            break
        shifted = shifted + (length / radius - 1) * length**2 / (step**2 / shifted).sum()
        step = -slopes / shifted
    if curvatures[0] < 0 and step @ step < radius**2:
        step[0] = np.copysign(np.sqrt(radius**2 - step[1:] @ step[1:]), step[0])
    return axes @ step, float(-slopes @ step - curvatures @ step**2 / 2)
