"""Normal errors: the linear mixed model, whose likelihood is exact."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.formula.syntax import Node
from rlmem.formula.values import has_two_values
from rlmem.mixed.engine.linear import Linear
from rlmem.mixed.engine.problem import Problem
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.family import Family, Lme4Call, Noise
from rlmem.mixed.families.base.links import IDENTITY, LOG
from rlmem.mixed.families.base.outcome import Outcome, Response
from rlmem.mixed.families.base.response_scale import ResponseScale


class Gaussian(Family):
    name = "gaussian"
    other_names = ("normal", "linear", "gausian", "guassian")
    links = (IDENTITY,)
    options = ("reml", "ar1")
    dispersions = ("sigma",)
    tests = "t tests with Satterthwaite's degrees of freedom"

    @classmethod
    def read(cls, response: Response) -> Outcome:
        outcome = super().read(response)
        if has_two_values(outcome.values):
            note = f'"{outcome.name}" takes only two values, yet the model is linear. It may need family="binomial".'
            return replace(outcome, notes=(note,))
        return outcome

    def objective(self, problem: Problem, order: Integers) -> Linear:
        outcome = self.outcome.take(order)
        return Linear(outcome.values, outcome.weights, problem)

    def lme4_call(self, reml: bool, points: int) -> Lme4Call:
        return Lme4Call("lmer", {"REML": "TRUE" if reml else "FALSE"}, [self.outcome.values])

    def lme4_extras(self, sigma: float) -> dict[str, float]:
        return {"sigma": sigma}

    def variance(self, eta: Floats, estimates: Estimates) -> Floats:
        return np.full(len(eta), self.additive_sd(estimates) ** 2) / self.precisions

    def draw(self, eta: Floats, estimates: Estimates, generator: np.random.Generator) -> Floats:
        return eta + self.additive_sd(estimates) * generator.standard_normal(len(eta)) / np.sqrt(self.precisions)

    def scores(self, eta: Floats, estimates: Estimates) -> tuple[Floats, Floats]:
        weight = 1 / self.variance(eta, estimates)
        return (self.outcome.values - eta) * weight, weight

    def response_scale(self, response: Node) -> ResponseScale | None:
        """The log in `log(y) ~ x` counts. That in `log(y + 1)` does not: undoing it gives means that are 1 too high."""
        is_log = (response.kind, response.value, len(response.parts)) == ("call", "log", 1)
        if not is_log or any(node.is_operator("+", "-") for node in response.walk()):
            return None
        return ResponseScale(LOG, "geometric_mean")

    def additive_sd(self, estimates: Estimates) -> float:
        return estimates.extras["sigma"]

    def noise(self, estimates: Estimates, overall_mean: Callable[[], float]) -> Noise:
        return Noise("Residual", self.additive_sd(estimates) ** 2 * float(np.mean(1 / self.precisions)))

    def method(self, model: str, fitted: str, points: int, tests: str) -> str:
        return f"Linear mixed model {model}, {fitted}; {tests} and 95% intervals."


FAMILY = Gaussian
