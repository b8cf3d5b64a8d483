"""What the Laplace approximation and quadrature ask of an outcome's distribution."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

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


class RowLikelihood:
    """Rows that are independent given η and the `extras`: the logs of the `dispersions`, then any thresholds."""

    dispersions: tuple[str, ...] = ()

    @property
    def constant(self) -> float:
        """The part of the log-likelihood that depends on no parameter."""
        return 0.0

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        raise NotImplementedError

    def start(self, x: Floats, offset: Floats) -> Floats:
        """Rough extras and coefficients, given uncorrelated predictors (p, n) of unit mean square."""
        raise NotImplementedError

    def extra_gradient(self, by_extra: Floats, by_eta: Floats) -> Floats:
        """The gradient of a sum over rows in the extras, from each row's derivatives in them and in η."""
        return np.atleast_2d(by_extra).sum(axis=1)

    def extra_curvature(self, rows: Rows, by_extra: ByExtra) -> tuple[Floats, Iterable[Floats]]:
        """The information on the extras, and for each of them every row's mixed derivative of -loglik with η."""
        slopes = np.atleast_2d(by_extra.loglik)
        return slopes @ slopes.T, -np.atleast_2d(by_extra.score)
