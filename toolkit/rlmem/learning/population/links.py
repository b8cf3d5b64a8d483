"""The scale on which each parameter is normal over people."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from rlmem.core.array_types import Floats
from rlmem.learning.models.specification import Specification

POSITIVE_PRIORS = ("gamma", "half_cauchy", "lognormal", "exponential")
NEXT_TO_ZERO = 1e-3  # of the upper bound
FARTHEST = 30  # on the logit or log scale; a rate further out would round to its bound
UNITS_IN_RANGE = 8


@dataclass(frozen=True)
class Link:
    """A logit is that of the place between `low` and `high`. Under the other links, values stop at these bounds.

    Attributes:
        typical: A value in the thick of the parameter's prior.
    """

    name: Literal["logit", "log", "identity"]
    low: float
    high: float
    typical: float

    @property
    def centre(self) -> float:
        return float(self.apply(np.array(self.typical)))

    @property
    def unit(self) -> float:
        """About how much people differ on its scale."""
        return (self.high - self.low) / UNITS_IN_RANGE if self.name == "identity" else 1.0

    def apply(self, values: Floats) -> Floats:
        if self.name == "logit":
            return logit((values - self.low) / (self.high - self.low))
        return np.log(values) if self.name == "log" else values

    def inverse(self, eta: Floats) -> Floats:
        if self.name == "identity":
            return eta.clip(self.low, self.high)
        eta = eta.clip(-FARTHEST, FARTHEST)
        if self.name == "log":
            return np.exp(eta).clip(self.low, self.high)
        return self.low + (self.high - self.low) * expit(eta)

    def describe(self) -> str:
        if self.name == "logit":
            return "logit" if (self.low, self.high) == (0, 1) else f"logit from {self.low:.4g} to {self.high:.4g}"
        scale = "log" if self.name == "log" else "untransformed"
        return scale if math.isinf(self.high) else f"{scale}, held within {self.low:.4g} to {self.high:.4g}"


def links_of(specification: Specification) -> dict[int, Link]:
    """For each free parameter, by its column. A link follows from the declaration, whatever prior a fit states."""
    links, task = {}, specification.task
    for column, parameter in specification.free.items():
        declared, (low, high) = specification.declared[column], parameter.bounds
        typical = parameter.value_at(0.5)
        is_positive = declared.open_ended or declared.density.family in POSITIVE_PRIORS
        is_size = declared.bounds[1] > 1 and tuple(declared.bounds) != tuple(task.outcome_range)
        starts_at_zero = 0 <= declared.bounds[0] <= NEXT_TO_ZERO * declared.bounds[1]
        if low < 0 < high:
            links[column] = Link("identity", low, high, typical)
        elif parameter.open_ended:
            links[column] = Link("log", 0 if starts_at_zero else low, math.inf, typical)
        elif low >= 0 and (is_positive or (starts_at_zero and (is_size or declared.unit))):
            links[column] = Link("log", low, high, typical)
        else:
            links[column] = Link("logit", low, high, typical)
    return links
