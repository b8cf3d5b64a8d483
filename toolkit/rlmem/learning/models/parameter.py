"""A model's parameter, with its bounds and prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rlmem.core.errors import RlmemError, require_choice
from rlmem.learning.models.priors import Prior
from rlmem.learning.task.task import is_number, number_pair


@dataclass(frozen=True)
class Parameter:
    """A model's parameter.

    Attributes:
        name: Its column in the results.
        bounds: [low, high]. Equal bounds fix it.
        prior: "uniform", "beta(a, b)", "gamma(shape, scale)", "normal(mean, sd)", "half_cauchy(scale)",
            "lognormal(meanlog, sdlog)" or "exponential(scale)", whose scale is its mean.
        unit: The power of the outcome's unit that it has: 1 for an amount, -1 for an inverse temperature, 0 for a
            rate. Bounds and prior are declared for outcomes from 0 to 1, and scaled by this power of the task's range.
        population: How it varies over people in a hierarchical fit: "beta" within the bounds, or "half_cauchy", as
            suits a variance. The bounds then hold the half-Cauchy's scale, and people's values have no upper limit.
        open_ended: The upper bound only keeps a search from running off. A mixed fit and `corrected_model` then do
            without it, since their population does the same.
    """

    name: str
    bounds: Sequence[float]
    prior: str = "uniform"
    unit: float = 0
    population: Literal["beta", "half_cauchy"] = "beta"
    open_ended: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and is_number(self.unit)):
            raise RlmemError(f"A parameter needs a name and a numeric unit, not {self.name!r} and {self.unit!r}.")
        require_choice(f'The population of "{self.name}"', self.population, ("beta", "half_cauchy"))
        low, high = number_pair(f'The bounds of "{self.name}"', self.bounds)
        object.__setattr__(self, "bounds", (low, high))
        density = self.density
        if self.unit and density.family == "beta":
            raise RlmemError(f'"{self.name}" has a unit, so a beta prior cannot be scaled to it. Choose another prior.')
        if self.open_ended and low < 0:
            raise RlmemError(f'"{self.name}" can be negative, so it cannot be open_ended. Give it wide bounds instead.')
        if self.free:
            density.check_bounds(low, high, self.name)

    @cached_property
    def density(self) -> Prior:
        return Prior.parse(self.prior, self.name)

    @property
    def free(self) -> bool:
        return self.bounds[0] < self.bounds[1]

    @property
    def stretch(self) -> float:
        """The s for which `value_at` gives the prior's typical value at the place 1/2.

        A parameter without one, whose bounds are positive and far apart, gets a scale that is near to logarithmic.
        """
        (low, high), typical = self.bounds, self.density.typical()
        if math.isnan(typical) and low > 0:
            typical = max(math.sqrt(low * high), high / 20)
        return 2 * math.log((high - typical) / (typical - low)) if low < typical < (low + high) / 2 else 0.0

    def value_at(self, place: float) -> float:
        """The value at a place from 0 to 1 on the scale that is searched."""
        (low, high), s = self.bounds, self.stretch
        return low + (high - low) * (math.expm1(s * place) / math.expm1(s) if s else place)
