"""What distinguishes the families: each row's log-likelihood, and its derivatives in the linear predictor η."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.mixed.engine import kernels

LINKS = {
    "gaussian": ("identity",),
    "binomial": ("logit", "probit"),
    "ordinal": ("logit", "probit"),
    "poisson": ("log",),
}
_PEAK = 1 / math.sqrt(2 * math.pi)
# Stands for the infinite outer thresholds, so that 0 times it is still 0.
_FAR = 1e12


def link_of(link: str, probability: Floats) -> Floats:
    return special.logit(probability) if link == "logit" else special.ndtri(probability)


def inverse_link(link: str, eta: Floats) -> Floats:
    """The mean at η."""
    return {"identity": np.asarray, "log": np.exp, "logit": special.expit, "probit": special.ndtr}[link](eta)


def inverse_link_slope(link: str, eta: Floats) -> Floats:
    """The derivative of the mean in η."""
    if link == "logit":
        return special.expit(eta) * special.expit(-eta)
    if link == "probit":
        return _PEAK * np.exp(-(eta**2) / 2)
    return np.exp(eta) if link == "log" else np.ones_like(eta)


@dataclass(frozen=True)
class Rows:
    """Each row's terms at one η.

    Attributes:
        loglik: The log-likelihood, less the family's constant.
        score: Its first derivative, and `weight` its negative second derivative.
        laplace_weight: The weight in the Laplace determinant, and `laplace_slope` its derivative.
        upper: For an ordinal outcome, the derivatives of loglik, score and weight in the row's upper threshold.
    """

    loglik: Floats
    score: Floats
    weight: Floats
    laplace_weight: Floats
    laplace_slope: Floats
    upper: tuple[Floats, Floats, Floats] | None = None


class Family(ABC):
    """An outcome with its distribution."""

    constant = 0.0

    @abstractmethod
    def rows(self, eta: Floats, thresholds: Floats) -> Rows: ...

    @abstractmethod
    def start(self, x: Floats, offset: Floats) -> Floats:
        """Rough thresholds and coefficients, given uncorrelated predictors (p, n) of unit mean square."""


class Binomial(Family):
    def __init__(self, successes: Floats, trials: Floats, link: str) -> None:
        self.successes, self.trials, self.link = successes, trials, link
        if trials.max() > 1:
            self.constant = -float(np.sum(special.betaln(successes + 1, trials - successes + 1) + np.log1p(trials)))

    def rows(self, eta: Floats, thresholds: Floats) -> Rows:
        if self.link == "probit":
            return self._probit_rows(eta)
        out = np.empty((4, len(eta)))
        kernels.logistic_rows(eta, self.successes, self.trials, out)
        return Rows(out[0], out[1], weight := out[2], weight, out[3])

    def _probit_rows(self, eta: Floats) -> Rows:
        size, sign = np.abs(eta), np.copysign(1.0, eta)
        surprises = np.where(sign > 0, self.trials - self.successes, self.successes)
        expected = self.trials - surprises
        kernel, scaled_tail = np.exp(-(size**2) / 2), special.erfcx(size / math.sqrt(2)) / 2
        likely = 1 - scaled_tail * kernel
        near, far = _PEAK * kernel / likely, _PEAK / scaled_tail
        # Like lme4, the determinant takes the expected information. For the logit the two kinds are equal.
        information = self.trials * near * far
        return Rows(
            loglik=expected * np.log(likely) + surprises * (np.log(scaled_tail) - size**2 / 2),
            score=sign * (expected * near - surprises * far),
            weight=expected * near * (near + size) + surprises * far * (far - size),
            laplace_weight=information,
            laplace_slope=sign * information * (far - near - 2 * size),
        )

    def start(self, x: Floats, offset: Floats) -> Floats:
        rate = self.successes.sum() / self.trials.sum()
        centre = link_of(self.link, np.array([rate]))
        deviation = (self.successes - rate * self.trials) / np.maximum(self.trials, 1)
        return (
            x @ (centre + deviation / inverse_link_slope(self.link, np.clip(centre, -1.5, 1.5)) - offset) / len(offset)
        )


class Poisson(Family):
    def __init__(self, counts: Floats) -> None:
        self.counts = counts
        # Measuring each row from its own best fit keeps precision when counts are large.
        self.log_counts = np.log(np.maximum(counts, 1))
        self.constant = float(np.sum(counts * (self.log_counts - 1) - special.gammaln(counts + 1)))

    def rows(self, eta: Floats, thresholds: Floats) -> Rows:
        mean = np.exp(eta)
        score = self.counts - mean
        return Rows(self.counts * (eta - self.log_counts) + score, score, mean, mean, mean)

    def start(self, x: Floats, offset: Floats) -> Floats:
        return x @ (np.log(self.counts + min(0.5, self.counts.mean())) - offset) / len(offset)


class Ordinal(Family):
    """The cumulative link model P(y <= k) = F(threshold k - η), for categories counted from 0."""

    def __init__(self, categories: Floats, link: str) -> None:
        self.categories, self.link = categories.astype(np.int64), link
        self.thresholds = int(categories.max())

    def rows(self, eta: Floats, thresholds: Floats) -> Rows:
        edges = np.concatenate([[-_FAR], thresholds, [_FAR]])
        high, low = edges[1:].take(self.categories) - eta, edges.take(self.categories) - eta
        # F is symmetric, so the difference can always be taken in the lower tail, where it is precise.
        log_cdf = special.log_expit if self.link == "logit" else special.log_ndtr
        larger = log_cdf(np.minimum(high, -low))
        loglik = larger + np.log(-np.expm1(log_cdf(np.minimum(low, -high)) - larger))
        at_high, at_low = self._densities(high, loglik), self._densities(low, loglik)
        first, second, third = (a - b for a, b in zip(at_high, at_low, strict=True))
        weight = first**2 - second
        score_slope = first * at_high[0] - at_high[1]
        upper = (at_high[0], score_slope, second * at_high[0] - at_high[2] - 2 * first * score_slope)
        return Rows(loglik, -first, weight, weight, first * (2 * weight - second) + third, upper)

    def _densities(self, at: Floats, loglik: Floats) -> tuple[Floats, Floats, Floats]:
        """The density and its first two derivatives, each over the row's probability."""
        if self.link == "probit":
            ratio = _PEAK * np.exp(-(at**2) / 2 - loglik)
            return ratio, -at * ratio, (at**2 - 1) * ratio
        odds = np.exp(-np.abs(at))
        ratio = np.exp(-np.abs(at) - loglik) / (1 + odds) ** 2
        slope = np.copysign((1 - odds) / (1 + odds), -at)
        return ratio, slope * ratio, (1.5 * slope**2 - 0.5) * ratio

    def to_thresholds(self, upper: Floats, lower: Floats) -> Floats:
        """Sum what each row contributes to its upper and to its lower threshold."""
        return np.add(np.bincount(self.categories, upper)[:-1], np.bincount(self.categories, lower)[1:], dtype=float)

    def start(self, x: Floats, offset: Floats) -> Floats:
        below = np.cumsum(np.bincount(self.categories))[:-1] / len(offset)
        return np.concatenate([link_of(self.link, below) + offset.mean(), -x @ offset / len(offset)])
