"""What the Laplace approximation and quadrature ask of an outcome's distribution."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from rlmem.core.array_types import Floats


class ByExtra(NamedTuple):
    """The derivatives of three of the `Rows` in the extra parameters, each (extras, n), or (n) for one."""

    loglik: Floats
    score: Floats
    laplace_weight: Floats


@dataclass(frozen=True)
class Rows:
    """Each row's terms at one value of the linear predictor η.

    Attributes:
        loglik: The log-likelihood, less its `constant`.
        score: Its first derivative in η, and `weight` its negative second derivative.
        laplace_weight: The weight in the Laplace determinant, and `laplace_slope` its derivative in η.
    """

    loglik: Floats
    score: Floats
    weight: Floats
    laplace_weight: Floats
    laplace_slope: Floats
    by_extra: ByExtra | None = None

    def times(self, counts: Floats) -> "Rows":
        weight = self.weight * counts
        in_determinant = weight if self.laplace_weight is self.weight else self.laplace_weight * counts
        extra = self.by_extra and ByExtra(*(part * counts for part in self.by_extra))
        return Rows(
            self.loglik * counts, self.score * counts, weight, in_determinant, self.laplace_slope * counts, extra
        )


class RowLikelihood:
    """Rows that are independent given η and the `extras`: the logs of the `dispersions`, then any thresholds."""

    dispersions: ClassVar[tuple[str, ...]] = ()

    @property
    def constant(self) -> float:
        """The part of the log-likelihood that depends on no parameter."""
        return 0.0

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        raise NotImplementedError

    @property
    def frequencies(self) -> Floats | None:
        """How many times each row counts, if not once."""
        return None

    @property
    def observations(self) -> Floats:
        """How many independent ones each row holds."""
        raise NotImplementedError

    def counted_rows(self, eta: Floats, extras: Floats) -> Rows:
        rows = self.rows(eta, extras)
        return rows if self.frequencies is None else rows.times(self.frequencies)

    def per_count(self, values: Floats) -> Floats:
        """A product of two of the `counted_rows`, counted once and not twice."""
        return values if self.frequencies is None else values / self.frequencies

    def start(self, x: Floats, offset: Floats) -> Floats:
        """Rough extras and coefficients, given uncorrelated predictors (p, n) of unit mean square."""
        raise NotImplementedError

    def extra_gradient(self, by_extra: Floats, by_eta: Floats) -> Floats:
        """The gradient of a sum over rows in the extras, from each row's derivatives in them and in η."""
        return np.atleast_2d(by_extra).sum(axis=1)

    def extra_curvature(self, rows: Rows, by_extra: ByExtra) -> tuple[Floats, Iterable[Floats]]:
        """The information on the extras, and for each of them every row's mixed derivative of -loglik with η."""
        slopes = np.atleast_2d(by_extra.loglik)
        return self.per_count(slopes) @ slopes.T, -np.atleast_2d(by_extra.score)


@dataclass(frozen=True)
class NormalRows(RowLikelihood):
    """Normal errors with the variance σ² / `weights`, for which the Laplace approximation is exact."""

    values: Floats
    weights: Floats
    dispersions = ("sigma",)

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        missed, weight = self.values - eta, self.weights * np.exp(-2 * extras[0])
        score = weight * missed
        by_extra = ByExtra(score * missed - 1, -2 * score, -2 * weight)
        return Rows(-score * missed / 2 - extras[0], score, weight, weight, np.zeros(len(eta)), by_extra)

    def start(self, x: Floats, offset: Floats) -> Floats:
        """For residuals in units of about σ."""
        return np.zeros(1 + len(x))
