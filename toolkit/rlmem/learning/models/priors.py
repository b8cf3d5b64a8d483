"""Priors, written as text such as "gamma(2, 3)"."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError

ARGUMENTS = {
    "uniform": (),
    "beta": ("a", "b"),
    "gamma": ("shape", "scale"),
    "normal": ("mean", "sd"),
    "half_cauchy": ("scale",),
    "lognormal": ("meanlog", "sdlog"),
    "exponential": ("scale",),
}
IN_PARAMETER_UNITS = ("scale", "mean", "sd")


class Terms(NamedTuple):
    """One form for every log density, so that compiled code needs no list of families:

    constant + log_x log(x) + log_rest log(1 - x) + linear x + square (x - centre)^2 - log(1 + cauchy x^2)
        + log_square log(x)^2
    """

    constant: float = 0.0
    log_x: float = 0.0
    log_rest: float = 0.0
    linear: float = 0.0
    centre: float = 0.0
    square: float = 0.0
    cauchy: float = 0.0
    log_square: float = 0.0


@dataclass(frozen=True)
class Prior:
    """A density, not renormalised to the bounds. "uniform" adds 0, which gives maximum likelihood."""

    family: str
    arguments: tuple[float, ...]

    @classmethod
    def parse(cls, text: object, name: str) -> "Prior":
        """Read the prior of the parameter `name`."""
        found = (
            re.fullmatch(r"(\w+)(?:\(([^()]*)\))?", text.replace(" ", "").lower()) if isinstance(text, str) else None
        )
        try:
            if found:
                prior = cls(found[1], tuple(float(part) for part in found[2].split(",")) if found[2] else ())
                named = zip(ARGUMENTS[prior.family], prior.arguments, strict=True)
                if all(
                    abs(value) < 1e100 and (value > 1e-100 or role.startswith("mean")) for role, value in list(named)
                ):
                    return prior
        except (KeyError, ValueError):
            pass
        forms = ", ".join(f'"{family}({", ".join(roles)})"'.replace("()", "") for family, roles in ARGUMENTS.items())
        raise RlmemError(f'The prior of "{name}", {text!r}, must be one of {forms}, with positive shapes and scales.')

    def __str__(self) -> str:
        return self.text(digits=12)

    def text(self, digits: int) -> str:
        return f"{self.family}({', '.join(f'{value:.{digits}g}' for value in self.arguments)})".removesuffix("()")

    def times(self, factor: float) -> "Prior":
        """The prior of the parameter multiplied by `factor`."""
        if self.family == "lognormal":
            return Prior(self.family, (self.arguments[0] + math.log(factor), self.arguments[1]))
        named = zip(ARGUMENTS[self.family], self.arguments, strict=True)
        return Prior(self.family, tuple(v * factor if role in IN_PARAMETER_UNITS else v for role, v in named))

    def terms(self) -> Terms:
        match self.family, self.arguments:
            case "beta", (a, b):
                return Terms(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b), log_x=a - 1, log_rest=b - 1)
            case "gamma", (shape, scale):
                return Terms(-math.lgamma(shape) - shape * math.log(scale), log_x=shape - 1, linear=-1 / scale)
            case "normal", (mean, sd):
                return Terms(-math.log(sd * math.sqrt(2 * math.pi)), centre=mean, square=-0.5 / sd**2)
            case "half_cauchy", (scale,):
                return Terms(math.log(2 / (math.pi * scale)), cauchy=scale**-2)
            case "lognormal", (mean, sd):
                constant = -math.log(sd * math.sqrt(2 * math.pi)) - mean**2 / (2 * sd**2)
                return Terms(constant, log_x=mean / sd**2 - 1, log_square=-0.5 / sd**2)
            case "exponential", (scale,):
                return Terms(-math.log(scale), linear=-1 / scale)
        return Terms()

    def log_mass(self, low: float, high: float) -> float:
        """The log of the density's integral over the bounds."""
        from scipy import stats

        match self.family, self.arguments:
            case "beta", (a, b):
                shape = stats.beta(a, b)
            case "gamma", (a, scale):
                shape = stats.gamma(a, scale=scale)
            case "normal", (mean, sd):
                shape = stats.norm(mean, sd)
            case "half_cauchy", (scale,):
                shape = stats.halfcauchy(scale=scale)
            case "lognormal", (mean, sd):
                shape = stats.lognorm(sd, scale=math.exp(mean))
            case "exponential", (scale,):
                shape = stats.expon(scale=scale)
            case _:
                return math.log(high - low)
        return float(np.log(max(shape.cdf(high) - shape.cdf(low), shape.sf(low) - shape.sf(high))))

    def log_density(self, x: Floats) -> Floats:
        terms = self.terms()
        total = terms.constant + terms.linear * x + terms.square * (x - terms.centre) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            if terms.log_square:
                return total + np.log(x) * (terms.log_x + terms.log_square * np.log(x))
            for power, base in ((terms.log_x, x), (terms.log_rest, 1 - x), (-1, 1 + terms.cauchy * x * x)):
                total = total + power * np.log(base) if power else total
        return total

    def typical(self) -> float:
        """A value in the thick of the prior; NaN for a uniform one."""
        match self.family, self.arguments:
            case "beta", (a, b):
                return a / (a + b)
            case "gamma", (shape, scale):
                return shape * scale
            case "lognormal", (mean, _):
                return math.exp(min(mean, 700))
        return self.arguments[0] if self.arguments else math.nan

    def check_bounds(self, low: float, high: float, name: str) -> None:
        """Refuse bounds within which the posterior has no maximum."""
        first = -math.inf if self.family in ("uniform", "normal") else 0
        last = 1 if self.family == "beta" else math.inf
        if low < first or high > last:
            raise RlmemError(
                f'The bounds of "{name}", {low:g} to {high:g}, reach outside its prior {self}, which covers '
                f"{first:g} to {last:g}. Change the bounds or the prior."
            )
        terms = self.terms()
        if (low == 0 and terms.log_x < 0 and not terms.log_square) or (high == 1 and terms.log_rest < 0):
            raise RlmemError(
                f'The prior {self} of "{name}" is infinite at a bound, so every fit would end there. '
                "Use shapes of 1 or more."
            )
