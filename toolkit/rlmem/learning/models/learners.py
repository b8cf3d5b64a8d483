"""The built-in learners. They are declared as a user's own are: see `LearningModel`."""

import math
from functools import partial
from typing import Any

from rlmem.core.array_types import Floats
from rlmem.learning.models.contract import LearningModel, asymmetry
from rlmem.learning.models.parameter import Parameter

Update = tuple[float, float]  # the prediction error and the learning rate


def _move(values: Floats, chosen: int, pe: float, rate: float) -> Update:
    values[chosen] += rate * pe
    return pe, rate


def _utility(outcome: float, trial: Any, rho: float) -> float:
    """outcome^rho on a scale whose largest outcome keeps its size, so that beta's unit does not depend on rho."""
    largest = max(abs(trial.low), abs(trial.high))
    return 0.0 if outcome == 0 else math.copysign(largest * abs(outcome / largest) ** rho, outcome)


def td_step(values: Floats, memory: Floats, trial: Any, p: Any) -> Update:
    return _move(values, trial.chosen, trial.outcome - values[trial.chosen], p.alpha)


def rstd_step(values: Floats, memory: Floats, trial: Any, p: Any) -> Update:
    pe = trial.outcome - values[trial.chosen]
    return _move(values, trial.chosen, pe, p.alpha_pos if pe > 0 else p.alpha_neg)


def four_lr_step(values: Floats, memory: Floats, trial: Any, p: Any) -> Update:
    pe = trial.outcome - values[trial.chosen]
    if trial.forced:
        return _move(values, trial.chosen, pe, p.alpha_pos_forced if pe > 0 else p.alpha_neg_forced)
    return _move(values, trial.chosen, pe, p.alpha_pos if pe > 0 else p.alpha_neg)


def confirmation_step(values: Floats, memory: Floats, trial: Any, p: Any) -> Update:
    """Good news about the chosen option confirms the choice, and so does bad news about another."""
    pe = trial.outcome - values[trial.chosen]
    confirms = pe < 0 if trial.counterfactual else pe > 0
    return _move(values, trial.chosen, pe, p.alpha_confirm if confirms else p.alpha_disconfirm)


def utility_start(values: Floats, memory: Floats, trial: Any, p: Any) -> None:
    utility = _utility(trial.start, trial, p.rho)
    for option in range(len(values)):
        values[option] = utility


def utility_step(values: Floats, memory: Floats, trial: Any, p: Any) -> Update:
    # Powers are slow and outcomes repeat, so each option remembers its last outcome other than 0, with its utility.
    chosen, utility = trial.chosen, 0.0
    if trial.outcome != 0:
        if trial.outcome != memory[chosen, 0]:
            memory[chosen, 0], memory[chosen, 1] = trial.outcome, _utility(trial.outcome, trial, p.rho)
        utility = memory[chosen, 1]
    return _move(values, chosen, utility - values[chosen], p.alpha)


def memory_start(values: Floats, memory: Floats, trial: Any, p: Any) -> None:
    """Each option's variance or associability starts at the learner's last parameter."""
    for option in range(len(values)):
        memory[option, 0] = p[-1]


def kalman_step(values: Floats, memory: Floats, trial: Any, p: Any) -> Update:
    variance = memory[trial.chosen, 0]
    gain = variance / (variance + 1)
    memory[trial.chosen, 0] = gain + p.drift  # (1 - gain) * variance is the gain itself
    return _move(values, trial.chosen, trial.outcome - values[trial.chosen], gain)


def pearce_hall_step(values: Floats, memory: Floats, trial: Any, p: Any) -> Update:
    pe, associability = trial.outcome - values[trial.chosen], memory[trial.chosen, 0]
    memory[trial.chosen, 0] = p.eta / (trial.high - trial.low) * abs(pe) + (1 - p.eta) * associability
    return _move(values, trial.chosen, pe, p.kappa * associability)


def _rates(*names: str) -> list[Parameter]:
    return [Parameter(name, (0, 1), "beta(2, 2)") for name in names]


_RHO = Parameter("rho", (0, 2.5), "gamma(1.5, 1.5)", open_ended=True)
_VARIANCES = [
    Parameter("drift", (0, 1000), "half_cauchy(1)", population="half_cauchy", open_ended=True),
    Parameter("initial_variance", (0, 1000), "half_cauchy(10)", population="half_cauchy", open_ended=True),
]
_FOUR_RATES = _rates("alpha_pos", "alpha_neg", "alpha_pos_forced", "alpha_neg_forced")
MODELS = {
    model.name: model
    for model in (
        LearningModel("td", td_step, _rates("alpha"), memory=0),
        LearningModel("rstd", rstd_step, _rates("alpha_pos", "alpha_neg"), memory=0),
        LearningModel("four_lr", four_lr_step, _FOUR_RATES, memory=0),
        LearningModel(
            "confirmation",
            confirmation_step,
            _rates("alpha_confirm", "alpha_disconfirm"),
            memory=0,
            derived={"confirmation_bias": partial(asymmetry, 0, 1)},
            forgone=True,
        ),
        LearningModel("utility", utility_step, [*_rates("alpha"), _RHO], utility_start, memory=2),
        LearningModel("kalman", kalman_step, _VARIANCES, memory_start, memory=1),
        LearningModel(
            "pearce_hall", pearce_hall_step, _rates("kappa", "eta", "initial_associability"), memory_start, memory=1
        ),
    )
}
