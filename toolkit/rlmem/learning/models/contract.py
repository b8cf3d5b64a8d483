"""Declaring a learning model: a learner, a response, and parameters with bounds and priors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice
from rlmem.learning.models import learners
from rlmem.learning.models.parameter import Parameter
from rlmem.learning.models.responses import GAUSSIAN, RESPONSES, Response
from rlmem.learning.task.task import Task, is_number


@dataclass(frozen=True)
class LearningModel:
    """A learning rule and its parameters. Fitting, simulation and recovery all work from this declaration.

    Attributes:
        name: What results call it.
        step: `step(values, memory, trial, p)` learns from one outcome, by changing `values` (one for each option)
            and `memory` (four numbers for each option, 0 at first), and returns the prediction error and the
            learning rate. `trial` has `chosen` (an index into both), `outcome`, `forced`, `position` (in the block,
            from 1), `start`, `low` and `high` (of the outcome range) and `covariates`. `p` holds `parameters` in order.
            It is compiled by numba, so it may use numbers, loops, `math` and most of NumPy.
        parameters: The learner's own. The response adds its parameters.
        start: Optionally `start(values, memory, trial, p)`, which runs at each reset, after the values are set.
        response: "softmax", "dynamic_softmax", "gaussian" or "regression". By default softmax for a choice task and
            gaussian for an estimation task.
    """

    name: str
    step: Callable[..., Any]
    parameters: Sequence[Parameter]
    start: Callable[..., Any] = learners.plain_start
    response: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and callable(self.step) and callable(self.start)):
            raise RlmemError("A LearningModel needs a name, and functions for step and start.")
        if not isinstance(self.parameters, list | tuple) or not all(isinstance(p, Parameter) for p in self.parameters):
            raise RlmemError(f'The parameters of the model "{self.name}" must be a list of rlmem.Parameter.')
        object.__setattr__(self, "parameters", tuple(self.parameters))
        for name in ("step", "start"):  # one that its author has compiled is compiled again, with our signature
            object.__setattr__(self, name, getattr(getattr(self, name), "py_func", getattr(self, name)))
        if self.response is not None:
            require_choice("response", self.response, RESPONSES)


def _rates(*names: str) -> list[Parameter]:
    return [Parameter(name, (0, 1), "beta(2, 2)") for name in names]


_RHO = Parameter("rho", (0, 2.5), "gamma(1.5, 1.5)")
_VARIANCES = [
    Parameter("drift", (0, 1000), "half_cauchy(1)", population="half_cauchy"),
    Parameter("initial_variance", (0, 1000), "half_cauchy(10)", population="half_cauchy"),
]
MODELS = {
    model.name: model
    for model in (
        LearningModel("td", learners.td_step, _rates("alpha")),
        LearningModel("rstd", learners.rstd_step, _rates("alpha_pos", "alpha_neg")),
        LearningModel(
            "four_lr", learners.four_lr_step, _rates("alpha_pos", "alpha_neg", "alpha_pos_forced", "alpha_neg_forced")
        ),
        LearningModel("utility", learners.utility_step, [*_rates("alpha"), _RHO], learners.utility_start),
        LearningModel("kalman", learners.kalman_step, _VARIANCES, learners.memory_start),
        LearningModel(
            "pearce_hall",
            learners.pearce_hall_step,
            _rates("kappa", "eta", "initial_associability"),
            learners.memory_start,
        ),
    )
}


@dataclass(frozen=True)
class Specification:
    """A model made ready for a task: its response chosen, and its bounds and priors in the units of the data."""

    model: LearningModel
    response: Response
    parameters: tuple[Parameter, ...]

    @property
    def names(self) -> list[str]:
        """The columns of a parameter array."""
        return [*(parameter.name for parameter in self.parameters), *self.response.profiled]

    @property
    def free(self) -> dict[int, Parameter]:
        """The parameters that are searched, by their column."""
        return {column: parameter for column, parameter in enumerate(self.parameters) if parameter.free}

    @property
    def unsampled(self) -> list[str]:
        """The names of those that are fixed or profiled."""
        return [name for column, name in enumerate(self.names) if column not in self.free]

    @property
    def scaled(self) -> dict[int, Parameter]:
        """Those of `free` whose size depends on the outcomes' unit."""
        declared = [*self.model.parameters, *self.response.parameters]
        return {column: parameter for column, parameter in self.free.items() if declared[column].unit}

    @property
    def k(self) -> int:
        """The number of parameters that AIC and BIC count."""
        return len(self.free) + len(self.response.profiled)

    def at_lower_bounds(self, people: int) -> Floats:
        """A parameter array for a fitter to complete: right for what is fixed, and blank for what is profiled."""
        lows = [parameter.bounds[0] for parameter in self.parameters]
        return np.tile(lows + [math.nan] * len(self.response.profiled), (people, 1))

    def describe(self) -> str:
        return f"{self.model.name} learning model with {self.response.description}"


def specify(
    model: str | LearningModel,
    task: Task,
    response: str | None = None,
    priors: Mapping[str, str] | None = None,
    bounds: Mapping[str, Any] | None = None,
) -> Specification:
    """Combine a model with a task. Stated `priors` and `bounds` are in the units of the data, and stay as they are."""
    if not isinstance(model, LearningModel):
        require_choice("model", model, MODELS)
        model = MODELS[model]
    response = response or model.response or ("softmax" if task.choice else "gaussian")
    require_choice("response", response, RESPONSES)
    rule = RESPONSES[response]
    if rule.chooses != bool(task.choice):
        needed = "choice" if rule.chooses else "estimate"
        raise RlmemError(f'response: "{response}" needs a task with a column for {needed}. Choose another response.')
    declared = [*model.parameters, *rule.parameters]
    names = [parameter.name for parameter in declared]
    for name in names:
        if [*names, *rule.profiled].count(name) > 1:
            raise RlmemError(f'The model "{model.name}" and its response have "{name}" twice. Rename the parameter.')
    priors, bounds = by_parameter("priors", priors, names), by_parameter("bounds", bounds, names)

    def in_data_units(parameter: Parameter) -> Parameter:
        factor = math.pow(task.span, parameter.unit)
        limits = bounds.get(parameter.name, [factor * bound for bound in parameter.bounds])
        prior = priors.get(parameter.name, str(parameter.density.times(factor)))
        return replace(parameter, bounds=[limits, limits] if is_number(limits) else limits, prior=prior, unit=0)

    parameters = tuple(map(in_data_units, declared))
    if rule.code == GAUSSIAN and parameters[-1].bounds[0] < 0:
        raise RlmemError('bounds: "sigma" is a standard deviation, so it cannot be negative.')
    return Specification(model, rule, parameters)


def by_parameter(argument: str, settings: Any, names: Sequence[str] | None = None) -> Mapping[str, Any]:
    """A setting with an entry for some of the parameters, whose `names` may not be known yet."""
    if settings is None:
        return {}
    if not isinstance(settings, Mapping):
        raise RlmemError(f"{argument} must be a dict with parameter names as keys, not {type(settings).__name__}.")
    if names is not None:
        for name in settings:
            require_choice(argument, name, names)
    return settings
