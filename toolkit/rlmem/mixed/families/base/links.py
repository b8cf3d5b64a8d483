"""The functions that lead from an outcome's mean to the linear predictor η."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats

NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@dataclass(frozen=True)
class Link:
    """`slope` is the derivative of `inverse`, and `ratio` what the exponential of a difference in η is called."""

    name: str
    apply: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    ratio: str | None = None


def _logistic_density(eta: Floats) -> Floats:
    return special.expit(eta) * special.expit(-eta)


def _normal_density(eta: Floats) -> Floats:
    return NORMAL_PEAK * np.exp(-(eta**2) / 2)


IDENTITY = Link("identity", np.asarray, np.asarray, np.ones_like)
LOG = Link("log", np.log, np.exp, np.exp, "ratio")
LOGIT = Link("logit", special.logit, special.expit, _logistic_density, "odds_ratio")
PROBIT = Link("probit", special.ndtri, special.ndtr, _normal_density)
