"""The built-in ways in which values become choices or estimates. Their rules are those of a `LearningModel`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.learning.models.contract import Rule
from rlmem.learning.models.parameter import Parameter

POSITIONS_KEPT = 128
LOG_TENTHS = np.log(np.arange(1, POSITIONS_KEPT + 1) / 10)


@dataclass(frozen=True, kw_only=True)
class Response:
    """A choice rule, or a likelihood of estimates. Its memory lasts over resets.

    Attributes:
        temperature: The inverse temperature on a trial, by which the `log_odds` are multiplied. It is a column of the
            table of trials if it `varies`.
        profiled: The names of what is solved for exactly, and not searched.
        solve: `solve(memory, span)` then gives a person's log-likelihood, followed by the `profiled` values.
        noise: The parameter that is the SD of the estimates. In a hierarchy its square is half-Cauchy.
    """

    description: str
    parameters: tuple[Parameter, ...] = ()
    memory: int | Mapping[str, Any] = field(default=0, compare=False)
    log_odds: Rule | None = None
    temperature: Rule | None = None
    varies: bool = False
    likelihood: Rule | None = None
    draw: Rule | None = None
    profiled: tuple[str, ...] = ()
    solve: Rule | None = None
    noise: str = ""


def _beta(values: Floats, memory: Any, trial: Any, p: Any) -> float:
    return p.beta


def _value(values: Floats, memory: Any, trial: Any, p: Any, option: int) -> float:
    return values[option]


def _growing_beta(values: Floats, memory: Any, trial: Any, p: Any) -> float:
    """Powers are slow, and every block needs the same ones."""
    if trial.position > POSITIONS_KEPT:
        return p.theta * (trial.position / 10) ** p.c
    at = (trial.position - 1) % POSITIONS_KEPT
    if memory.growth[at] == 0 or memory.c[at] != p.c:
        memory.c[at], memory.growth[at] = p.c, math.exp(p.c * LOG_TENTHS[at])
    return p.theta * memory.growth[at]


def _log_normal(error: float, sigma: float) -> float:
    return error * error * (-0.5 / (sigma * sigma)) - math.log(sigma * math.sqrt(2 * math.pi))


def _gaussian(values: Floats, memory: Any, trial: Any, p: Any) -> float:
    return _log_normal(trial.estimate - values[trial.chosen], p.sigma)


def _draw_gaussian(values: Floats, memory: Any, trial: Any, p: Any) -> None:
    trial.estimate = values[trial.chosen] + p.sigma * trial.noise


def _regression(values: Floats, sums: Any, trial: Any, p: Any) -> float:
    value = values[trial.chosen]
    if sums.n == 0:  # sums about the first point keep their precision when values barely move
        sums.x0, sums.y0 = value, trial.estimate
    x, y = value - sums.x0, trial.estimate - sums.y0
    sums.n, sums.x, sums.y = sums.n + 1, sums.x + x, sums.y + y
    sums.xx, sums.xy, sums.yy = sums.xx + x * x, sums.xy + x * y, sums.yy + y * y
    return _log_normal(trial.estimate - p.intercept - p.slope * value, p.sigma)


def _solve_regression(sums: Any, span: float) -> tuple[float, float, float, float]:
    n = sums.n
    if n == 0:
        return 0.0, math.nan, math.nan, math.nan
    xx, xy, yy = sums.xx - sums.x * sums.x / n, sums.xy - sums.x * sums.y / n, sums.yy - sums.y * sums.y / n
    tiny = n * (1e-9 * span) ** 2
    slope = 0.0 if xx < tiny else xy / xx
    yy -= slope * xy
    variance = max(yy, 1e6 * tiny) / n  # a perfect fit must not have an infinite likelihood
    intercept = sums.y0 + sums.y / n - slope * (sums.x0 + sums.x / n)
    return -0.5 * (n * math.log(2 * math.pi * variance) + yy / variance), intercept, slope, math.sqrt(variance)


def _draw_regression(values: Floats, memory: Any, trial: Any, p: Any) -> None:
    trial.estimate = p.intercept + p.slope * values[trial.chosen] + p.sigma * trial.noise


_BETA = Parameter("beta", (1e-6, 30), "gamma(2, 3)", unit=-1, open_ended=True)
RESPONSES = {
    "softmax": Response(description="softmax choices", parameters=(_BETA,), log_odds=_value, temperature=_beta),
    "dynamic_softmax": Response(
        description="softmax choices whose inverse temperature on a block's trial t is theta (t / 10)^c",
        parameters=(replace(_BETA, name="theta"), Parameter("c", (-2, 2), "normal(0, 1)")),
        memory=dict.fromkeys(["c", "growth"], POSITIONS_KEPT),
        log_odds=_value,
        temperature=_growing_beta,
        varies=True,
    ),
    "gaussian": Response(
        description="estimates that are normal around the value",
        parameters=(Parameter("sigma", (1e-4, 1), unit=1),),
        likelihood=_gaussian,
        draw=_draw_gaussian,
        noise="sigma",
    ),
    "regression": Response(
        description="a linear regression of the estimates on the values",
        memory=dict.fromkeys(["n", "x0", "y0", "x", "y", "xx", "xy", "yy"], ()),
        likelihood=_regression,
        draw=_draw_regression,
        profiled=("intercept", "slope", "sigma"),
        solve=_solve_regression,
    ),
}
