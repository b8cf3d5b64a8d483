"""What goes into the engine besides the outcome, and what comes out. Both are in standardised units."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.mixed.engine.algebra.random_matrix import RandomMatrix

Inference = Literal["small_sample", "classic", "kenward_roger"]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A design with its rows sorted as `z` needs them.

    Attributes:
        x: The fixed effects (p, n).
        gaps: With AR(1) errors, each row's distance in time from the row before; 0 where a series begins.
        points: The number of quadrature points; 1 is the Laplace approximation.
        from_laplace: Quadrature only refines the optimum of that approximation, which is several times quicker.
        is_refit: It is one of many, and nothing is wanted on single levels.
        limit: Under separation, a further offset that makes all but the `open_rows` certain.
    """

    x: Floats
    z: RandomMatrix
    offset: Floats
    gaps: Integers | None = None
    reml: bool = False
    points: int = 1
    from_laplace: bool = False
    is_refit: bool = False
    limit: Floats | float = 0.0
    open_rows: Flags | bool = True


@dataclass(frozen=True, kw_only=True)
class Solution:
    """The fields of `Estimates`, with each factor's blocks of Z'V⁻¹Z and the SD that is the `unit` of Λ."""

    coefficients: Floats
    covariance: Floats
    extras: dict[str, float]
    information: list[Floats]
    doubts: tuple[str, ...]
    unit: float = 1.0
    variation: Floats | None = None


class Correction(NamedTuple):
    """The coefficients' covariance with further fields of `Estimates`, allowing for variances that are estimated."""

    covariance: Floats
    variation: Floats | None
    most_df: float = math.inf


class UnboundedError(ArithmeticError):
    """The likelihood rises for ever: along `directions` (coefficients, k), or if there are none, with a variance."""

    def __init__(self, directions: Floats) -> None:
        self.directions = directions
