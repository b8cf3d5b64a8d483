"""Counts that vary more than a Poisson's do: variance = mean + mean² / theta."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine.rows import ByExtra, Rows
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.family import Noise
from rlmem.mixed.families.base.log_gamma import rising
from rlmem.mixed.families.poisson import Poisson


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    other_names = ("nbinom2", "nbinom", "nb", "negbin", "negbinom", "negbinomial", "nbinomial", "quasipoisson")
    lme4_name = None
    title = "Negative binomial"
    dispersions = ("theta",)
    wider = None

    @cached_property
    def _distinct(self) -> tuple[Floats, Integers]:
        return np.unique(self.outcome.values, return_inverse=True)

    @cached_property
    def constant(self) -> float:
        counts = self.outcome.values
        return self.total(counts * self._log_counts - special.gammaln(counts + 1))

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        counts, theta, ratio = self.outcome.values, np.exp(extras[0]), np.exp(eta - extras[0])
        distinct, which = self._distinct
        value, first = rising(theta, distinct)[:2].take(which, axis=1)
        growth, rest = np.log1p(ratio), 1 / (1 + ratio)
        share = ratio * rest
        score, weight = (counts - theta * ratio) * rest, (counts + theta) * share * rest
        slope = weight * (rest - share)
        by_theta = ByExtra(
            first - theta * growth + (counts + theta) * share, score * share, theta * share * rest - slope
        )
        loglik = value + counts * (eta - self._log_counts) - (counts + theta) * growth
        return Rows(loglik, score, weight, weight, slope, by_theta)

    def start(self, x: Floats, offset: Floats) -> Floats:
        return np.append(1.0, super().start(x, offset))

    def variance(self, eta: Floats, estimates: Estimates) -> Floats:
        return np.exp(eta) + np.exp(2 * eta) / estimates.extras["theta"]

    def draw(self, eta: Floats, estimates: Estimates, generator: np.random.Generator) -> Floats:
        theta = estimates.extras["theta"]
        with np.errstate(divide="ignore"):
            return super().draw(eta + np.log(generator.gamma(theta, 1 / theta, len(eta))), estimates, generator)

    def noise(self, estimates: Estimates, overall_mean: Callable[[], float]) -> Noise:
        mean = overall_mean()
        note = f"The residual variance is log(1 + 1/λ + 1/theta), with the mean count λ = {mean:.3g}."
        return Noise("Residual (approximation)", math.log1p(1 / mean + 1 / estimates.extras["theta"]), (note,))


FAMILY = NegativeBinomial
