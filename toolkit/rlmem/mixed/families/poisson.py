"""Counts whose variance equals their mean."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine.rows import Rows
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.family import Ends, Noise
from rlmem.mixed.families.base.generalised import Generalised
from rlmem.mixed.families.base.links import LOG
from rlmem.mixed.families.base.outcome import as_counts


class Poisson(Generalised):
    name = "poisson"
    lme4_name: ClassVar[str | None] = "poisson"
    title = "Poisson"
    other_names: ClassVar[tuple[str, ...]] = ("poison", "possion")
    links = (replace(LOG, ratio="rate_ratio"),)
    mean_name = "rate"
    wider: ClassVar[str | None] = "negative_binomial"

    @classmethod
    def allowed(cls, name: str, values: Floats, rows: Integers) -> Floats:
        return as_counts(name, values, rows)

    def ends(self) -> Ends:
        counts = self.outcome.values
        return Ends(counts == 0, np.zeros(len(counts), dtype=bool), ("has a count of 0", ""))

    @cached_property
    def _log_counts(self) -> Floats:
        """Measuring each row from its own best fit keeps precision when counts are large."""
        return np.log(np.maximum(self.outcome.values, 1))

    @cached_property
    def constant(self) -> float:
        counts = self.outcome.values
        return self.total(counts * (self._log_counts - 1) - special.gammaln(counts + 1))

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        counts, mean = self.outcome.values, np.exp(eta)
        score = counts - mean
        return Rows(counts * (eta - self._log_counts) + score, score, mean, mean, mean)

    def start(self, x: Floats, offset: Floats) -> Floats:
        counts = self.outcome.values
        return x @ (np.log(counts + min(0.5, counts.mean())) - offset) / len(offset)

    def variance(self, eta: Floats, estimates: Estimates) -> Floats:
        return np.exp(eta)

    def excess_variance(self, eta: Floats, leverage: Floats) -> float:
        counts, mean = self.outcome.values, np.exp(eta)
        return self.total((counts - mean) ** 2 - counts + leverage * mean) / math.sqrt(2 * self.total(mean**2))

    def draw(self, eta: Floats, estimates: Estimates, generator: np.random.Generator) -> Floats:
        return generator.poisson(np.minimum(np.exp(eta), 1e18)).astype(float)

    def noise(self, estimates: Estimates, overall_mean: Callable[[], float]) -> Noise:
        mean = overall_mean()
        note = f"The residual variance is not estimated: it is log(1 + 1/λ), with the mean count λ = {mean:.3g}."
        return Noise("Residual (Poisson approximation)", math.log1p(1 / mean), (note,))


FAMILY = Poisson
