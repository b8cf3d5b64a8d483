"""How each parameter is distributed over the people of a cell, and the priors of those distributions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rlmem.core.array_types import Floats, Records
from rlmem.core.errors import RlmemError
from rlmem.learning.hierarchical.sampler.state import LEAST_PRECISION, MOST_PRECISION
from rlmem.learning.kernel.space import FREE_PARAMETER
from rlmem.learning.models.contract import LearningModel
from rlmem.learning.models.priors import Prior
from rlmem.learning.models.specification import Extras, Specification, by_parameter, specify
from rlmem.learning.task.task import Task

# For outcomes from 0 to 100, inverse temperatures lie within 0 to 1, and the error variance's scale within 0 to 1000.
RESPONSE_BOUNDS = {"beta": (0, 100), "theta": (0, 100), "sigma": (0, math.sqrt(0.1))}


class Population(NamedTuple):
    """The distribution of the parameter in `column`: beta within the bounds if `root` is 0; otherwise the parameter
    to that power is half-Cauchy, and the bounds are those of its scale. `prior` is on the mean or the scale."""

    name: str
    column: int
    low: float
    high: float
    root: int
    prior: Prior

    @property
    def quantities(self) -> tuple[str, ...]:
        return ("scale",) if self.root else ("mean", "precision")

    def draw(self, location: float, precision: float, people: int, generator: np.random.Generator) -> Floats:
        if self.root:
            return np.abs(location * generator.standard_cauchy(people)) ** (1 / self.root)
        mean = min(max((location - self.low) / (self.high - self.low), 1e-12), 1 - 1e-12)
        return self.low + (self.high - self.low) * generator.beta(mean * precision, (1 - mean) * precision, people)

    def describe(self) -> str:
        family = "half-Cauchy with a scale" if self.root else "beta with a mean"
        return f"{self.name}, {family} that is {self.prior} within {self.low:.4g} to {self.high:.4g}"


def specify_hierarchy(
    model: str | LearningModel,
    task: Task,
    response: str | None,
    extras: Extras,
    priors: Mapping[str, str] | None,
    bounds: Mapping[str, Any] | None,
) -> Specification:
    """As `specify`, but a parameter's prior is that of its group's mean or scale, and uniform unless stated."""
    declared = specify(model, task, response, extras)
    flat = {parameter.name: "uniform" for parameter in declared.parameters}
    usual = {
        parameter.name: [bound * task.span**parameter.unit for bound in RESPONSE_BOUNDS[parameter.name]]
        for parameter in declared.response.parameters
        if parameter.name in RESPONSE_BOUNDS
    }
    priors, bounds = by_parameter("priors", priors), by_parameter("bounds", bounds)
    if declared.response.noise:
        if "sigma" in priors:
            raise RlmemError('priors: a group has a scale for the square of "sigma". State it for "error_variance".')
        priors = {"sigma" if name == "error_variance" else name: prior for name, prior in priors.items()}
    specification = specify(model, task, response, extras, {**flat, **priors}, {**usual, **bounds})
    if not specification.free:
        raise RlmemError('bounds fixes every parameter, so there is nothing to sample. Use method="map".')
    for population in populations(specification):
        if population.root and population.low < 0:
            raise RlmemError(f'bounds: "{population.name}" is half-Cauchy, so its scale cannot be negative.')
    return specification


def populations(specification: Specification) -> list[Population]:
    """One for each free parameter."""
    found = []
    for column, parameter in specification.free.items():
        root = int(parameter.population == "half_cauchy")
        if parameter.name == specification.response.noise:
            low, high = parameter.bounds
            parameter, root = replace(parameter, name="error_variance", bounds=(low * low, high * high)), 2
        found.append(
            Population(parameter.name, column, parameter.bounds[0], parameter.bounds[1], root, parameter.density)
        )
    return found


def space_of(specification: Specification) -> Records:
    """The populations, as compiled code reads them."""
    rows = [(p.column, p.low, p.high, 0, p.root, *p.prior.terms()) for p in populations(specification)]
    return np.array(rows, FREE_PARAMETER)


def describe_populations(specification: Specification) -> str:
    found = populations(specification)
    text = f"Over people, the parameters were distributed as follows: {'; '.join(p.describe() for p in found)}."
    if all(population.root for population in found):
        return text
    return f"{text} Each beta's precision was log-uniform from {LEAST_PRECISION:g} to {MOST_PRECISION:g}."
