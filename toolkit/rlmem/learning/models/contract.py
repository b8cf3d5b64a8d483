"""Declaring a learning model: a learner, a response, and parameters with bounds and priors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rlmem.core.errors import RlmemError, require_choice
from rlmem.learning.kernel import loop
from rlmem.learning.models import learners
from rlmem.learning.models.priors import Prior
from rlmem.learning.task.task import Task, is_number, number_pair


@dataclass(frozen=True)
class Parameter:
    """A model's parameter.

    Attributes:
        name: Its column in the results.
        bounds: [low, high]. Equal bounds fix it.
        prior: "uniform", "beta(a, b)", "gamma(shape, scale)", "normal(mean, sd)" or "half_cauchy(scale)".
        unit: The power of the outcome's unit that it has: 1 for an amount, -1 for an inverse temperature, 0 for a
            rate. Bounds and prior are declared for outcomes from 0 to 1, and scaled by this power of the task's range.
        population: How it varies over people in a hierarchical fit: "beta" within the bounds, or "half_cauchy", as
            suits a variance. The bounds then hold the half-Cauchy's scale, and people's values have no upper limit.
    """

    name: str
    bounds: Sequence[float]
    prior: str = "uniform"
    unit: float = 0
    population: str = "beta"

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and is_number(self.unit)):
            raise RlmemError(f"A parameter needs a name and a numeric unit, not {self.name!r} and {self.unit!r}.")
        require_choice(f'The population of "{self.name}"', self.population, ("beta", "half_cauchy"))
        low, high = number_pair(f'The bounds of "{self.name}"', self.bounds)
        object.__setattr__(self, "bounds", (low, high))
        density = self.density
        if self.unit and density.family == "beta":
            raise RlmemError(f'"{self.name}" has a unit, so a beta prior cannot be scaled to it. Choose another prior.')
        if self.free:
            density.check_bounds(low, high, self.name)

    @property
    def density(self) -> Prior:
        return Prior.parse(self.prior, self.name)

    @property
    def free(self) -> bool:
        return self.bounds[0] < self.bounds[1]


@dataclass(frozen=True)
class Response:
    """How values become choices or estimates. `profiled` names what is solved for exactly, and not searched."""

    code: int
    description: str
    parameters: tuple[Parameter, ...] = ()
    profiled: tuple[str, ...] = ()

    @property
    def chooses(self) -> bool:
        return self.code < loop.GAUSSIAN


_BETA = Parameter("beta", (1e-6, 30), "gamma(2, 3)", unit=-1)
RESPONSES = {
    "softmax": Response(loop.SOFTMAX, "softmax choices", (_BETA,)),
    "dynamic_softmax": Response(
        loop.DYNAMIC_SOFTMAX,
        "softmax choices whose inverse temperature on a block's trial t is theta (t / 10)^c",
        (replace(_BETA, name="theta"), Parameter("c", (-2, 2), "normal(0, 1)")),
    ),
    "gaussian": Response(
        loop.GAUSSIAN, "estimates that are normal around the value", (Parameter("sigma", (1e-4, 1), unit=1),)
    ),
    "regression": Response(
        loop.REGRESSION, "a linear regression of the estimates on the values", (), ("intercept", "slope", "sigma")
    ),
}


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
    if rule.code == loop.GAUSSIAN and parameters[-1].bounds[0] < 0:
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
