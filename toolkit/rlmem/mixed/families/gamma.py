"""Positive amounts, such as reaction times, whose SD is in proportion to their mean: variance = mean² / shape."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine.rows import ByExtra, Rows
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.family import Family, Noise
from rlmem.mixed.families.base.generalised import Generalised
from rlmem.mixed.families.base.links import LOG
from rlmem.mixed.families.base.outcome import require_values


class Gamma(Generalised):
    name = "gamma"
    title = "Gamma"
    links = (LOG,)
    dispersions = ("shape",)
    weight_meaning = Family.weight_meaning

    @property
    def frequencies(self) -> None:
        return None

    @property
    def precisions(self) -> Floats | float:
        return 1.0 if self.outcome.weights is None else self.outcome.weights

    @classmethod
    def allowed(cls, name: str, values: Floats, rows: Integers) -> Floats:
        require_values(name, values, rows, values > 0, "numbers above 0 for the gamma family")
        return values

    @cached_property
    def _logs(self) -> Floats:
        return np.log(self.outcome.values)

    @cached_property
    def constant(self) -> float:
        return -float(self._logs.sum())

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        shape, log_ratio = np.exp(extras[0]) * self.precisions, self._logs - eta
        score = shape * np.expm1(log_ratio)
        weight, fit = score + shape, shape * log_ratio - score
        loglik = fit + (shape * (np.log(shape) - 1) - special.gammaln(shape))
        by_shape = ByExtra(fit + shape * (np.log(shape) - special.digamma(shape)), score, weight)
        return Rows(loglik, score, weight, weight, -weight, by_shape)

    def start(self, x: Floats, offset: Floats) -> Floats:
        logs = self._logs - offset
        coefficients = x @ logs / len(logs)
        return np.append(-np.log(np.mean(self.precisions * (logs - coefficients @ x) ** 2)), coefficients)

    def variance(self, eta: Floats, estimates: Estimates) -> Floats:
        return np.exp(2 * eta) / (estimates.extras["shape"] * self.precisions)

    def draw(self, eta: Floats, estimates: Estimates, generator: np.random.Generator) -> Floats:
        shape = estimates.extras["shape"] * self.precisions
        return generator.gamma(shape, np.exp(eta) / shape)

    def noise(self, estimates: Estimates, overall_mean: Callable[[], float]) -> Noise:
        variances = special.polygamma(1, estimates.extras["shape"] * self.precisions)
        return Noise("Residual (variance of the log)", float(np.mean(variances)))


FAMILY = Gamma
