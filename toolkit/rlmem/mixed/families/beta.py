"""Proportions that are not counted, such as slider ratings: variance = mean (1 - mean) / (1 + precision)."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine.rows import Rows
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.family import Noise
from rlmem.mixed.families.base.generalised import Generalised
from rlmem.mixed.families.base.links import LOGIT
from rlmem.mixed.families.base.log_gamma import log_shares, remainder, rows_of_shapes
from rlmem.mixed.families.base.outcome import require_values

# A draw is kept this far from 0 and 1, which rounding could reach.
_MARGIN = 1e-15


class Beta(Generalised):
    name = "beta"
    other_names = ("betafamily", "betar", "betareg")
    title = "Beta"
    links = (LOGIT,)
    dispersions = ("precision",)
    mean_name = "proportion"

    @classmethod
    def allowed(cls, name: str, values: Floats, rows: Integers) -> Floats:
        wanted = 'numbers above 0 and below 1 for the beta family (for shares of trials, use family="binomial")'
        require_values(name, values, rows, (values > 0) & (values < 1), wanted)
        return values

    @cached_property
    def _logs(self) -> tuple[Floats, Floats]:
        return np.log(self.outcome.values), np.log1p(-self.outcome.values)

    @cached_property
    def constant(self) -> float:
        return -self.total(self._logs[0] + self._logs[1] + math.log(2 * math.pi) / 2)

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        """With log Γ written out by Stirling's formula, the terms that grow with the precision cancel."""
        shares, parts = log_shares(self.link, eta), []
        for share, observed in zip(shares, self._logs, strict=True):
            log_shape = share[0] + extras[0]
            shape = np.exp(log_shape)
            part = shape * (observed - share[0] - np.arange(4)[:, None]) - remainder(shape)
            part[0] += log_shape / 2
            part[1] += 0.5
            parts.append(part)
        precision = np.exp(extras[0])
        whole = remainder(precision)[:2, 0] + [-extras[0] / 2, precision - 0.5]
        return rows_of_shapes((parts[0], parts[1]), shares, whole)

    def start(self, x: Floats, offset: Floats) -> Floats:
        values = self.outcome.values
        coefficients = x @ (self.link.apply(0.99 * values + 0.01 * values.mean()) - offset) / len(offset)
        mean = self.link.inverse(coefficients @ x + offset)
        precision = np.mean(mean * (1 - mean)) / np.mean((values - mean) ** 2) - 1
        return np.append(np.log(max(precision, 1)), coefficients)

    def variance(self, eta: Floats, estimates: Estimates) -> Floats:
        return self.link.slope(eta) / (1 + estimates.extras["precision"])

    def draw(self, eta: Floats, estimates: Estimates, generator: np.random.Generator) -> Floats:
        shapes = estimates.extras["precision"] * self.link.inverse(np.array([eta, -eta]))
        return np.clip(generator.beta(*shapes), _MARGIN, 1 - _MARGIN)

    def noise(self, estimates: Estimates, overall_mean: Callable[[], float]) -> Noise:
        mean = self.outcome.values.mean()
        variance = special.polygamma(1, estimates.extras["precision"] * np.array([mean, 1 - mean])).sum()
        return Noise("Residual (variance of the logit at the mean)", float(variance))


FAMILY = Beta
