"""What the optimiser asks of a likelihood."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.mixed.engine.algebra.layout import Layout


@dataclass(frozen=True, kw_only=True)
class Point:
    """The negative log-likelihood at one value of the parameters, with its derivatives.

    Attributes:
        free: The parameters other than the covariance: extras and coefficients, or the autocorrelation.
        factor: Λ.
        gradient: The derivative in `free`.
        slope: The derivative G in the covariance Σ = ΛΛ' of all random terms. The derivative in Λ is 2GΛ.
        scores: For each factor, Z'V⁻¹(y - Xβ) of each level (terms, slots).
        information: For each factor, each level's block of Z'V⁻¹Z (terms, terms, slots).
        modes: The conditional modes u of the spherical random effects.
        tracked: Values whose derivatives are wanted at the optimum.
    """

    free: Floats
    factor: Floats
    layout: Layout
    value: float
    gradient: Floats
    slope: Floats
    scores: list[Floats]
    information: list[Floats]
    modes: Floats
    tracked: Floats = field(default_factory=lambda: np.empty(0))


class Differences(NamedTuple):
    """How to take the Hessian: the `step`, whether it is worth going both ways, and whether the modes are searched."""

    step: float
    central: bool
    has_tolerance: bool


class Objective(Protocol):
    layout: Layout
    differences: Differences

    @property
    def start(self) -> Floats:
        """Starting values of the free parameters."""

    def evaluate(self, free: Floats, factor: Floats, near: Any, tolerance: float) -> Point:
        """The point at `free` and Λ, found from an earlier point `near` (or None) with modes within `tolerance`.

        Raises `np.linalg.LinAlgError` where the likelihood cannot be computed.
        """

    def curvature(self, point: Any) -> Floats:
        """An approximate Hessian in the free parameters."""


def covariance_slope(layout: Layout, information: list[Floats], scores: list[Floats], pulls: list[Floats]) -> Floats:
    """G = Σ over levels of (T - αγ') / 2, made symmetric, with scores α and pulls γ (α again in a linear model)."""
    slope = np.zeros((layout.spans[-1].stop,) * 2)
    for span, blocks, score, pull in zip(layout.spans, information, scores, pulls, strict=True):
        slope[span, span] = blocks.sum(axis=2) - score @ pull.T
    return (slope + slope.T) / 4
