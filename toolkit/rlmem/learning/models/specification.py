"""A model made ready for a task: its response and extras chosen, and its parameters in the units of the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice
from rlmem.learning.models.code import Usage, usage
from rlmem.learning.models.contract import LearningModel, Rule
from rlmem.learning.models.extras import Extra, read_extras
from rlmem.learning.models.learners import MODELS
from rlmem.learning.models.parameter import Parameter
from rlmem.learning.models.responses import RESPONSES, Response
from rlmem.learning.task.labels import setting
from rlmem.learning.task.task import Task, is_number

Extras = str | Sequence[str] | None


@dataclass(frozen=True)
class Specification:
    """`parameters` are the model's, the extras' and the response's, in that order.

    Attributes:
        response_name: That of the built-in response, or None if the model has its own choice rule or likelihood.
    """

    model: LearningModel
    task: Task
    response_name: str | None
    extra_names: tuple[str, ...]
    parameters: tuple[Parameter, ...]

    @property
    def name(self) -> str:
        return "+".join([self.model.name, *self.extra_names])

    @property
    def response(self) -> Response:
        if self.response_name is not None:
            return RESPONSES[self.response_name]
        model = self.model
        described = " and ".join(
            text for text, rule in (("choice rule", model.log_odds), ("likelihood", model.likelihood)) if rule
        )
        return Response(
            description=f"its own {described}", log_odds=model.log_odds, likelihood=model.likelihood, draw=model.draw
        )

    @property
    def extras(self) -> list[Extra]:
        return read_extras(self.extra_names, self.task)

    @property
    def declared(self) -> list[Parameter]:
        """The parameters before they were scaled or replaced."""
        of_extras = [parameter for extra in self.extras for parameter in extra.parameters]
        return [*self.model.parameters, *of_extras, *self.response.parameters]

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
        declared = self.declared
        return {column: parameter for column, parameter in self.free.items() if declared[column].unit}

    @property
    def k(self) -> int:
        """The number of parameters that AIC and BIC count."""
        return len(self.free) + len(self.response.profiled)

    @property
    def learns_forgone(self) -> bool:
        return bool(self.task.forgone) and (self.model.forgone or "forgone" in self.extra_names)

    @property
    def outputs(self) -> list[str]:
        """What the step returns; then the first of that for the forgone outcome, if there is only one."""
        own = list(self.model.outputs)
        return [*own, f"{own[0]}_forgone"] if own and self.learns_forgone and len(self.task.forgone) <= 2 else own

    @property
    def trial_columns(self) -> list[str]:
        """The columns of the table of trials."""
        optional = {
            "probability": self.response.log_odds,
            "inverse_temperature": self.response.varies,
            "loglik": self.model.likelihood,
        }
        return list(dict.fromkeys(["value", *self.outputs, *(name for name, shown in optional.items() if shown)]))

    @property
    def usage(self) -> Usage:
        rules: list[Rule | None] = [*self.model.rules.values(), *(extra.log_odds for extra in self.extras)]
        return usage(*rules)

    @property
    def drawn(self) -> list[str]:
        """The cues and covariates that a simulation sets."""
        assigned = usage(self.model.draw, self.model.environment).assigned.union(self.model.responses)
        return [name for name in dict.fromkeys([*self.task.cues, *self.task.covariates]) if name in assigned]

    def at_lower_bounds(self, people: int) -> Floats:
        """A parameter array for a fitter to complete: right for what is fixed, and blank for what is profiled."""
        lows = [parameter.bounds[0] for parameter in self.parameters]
        return np.tile(lows + [math.nan] * len(self.response.profiled), (people, 1))

    def typical(self, people: int) -> Floats:
        """A parameter array from the thick of the priors."""
        return np.tile([*(p.value_at(0.5) for p in self.parameters), *[1.0] * len(self.response.profiled)], (people, 1))

    def describe(self) -> str:
        *others, last = [self.response.description, *(extra.description for extra in self.extras)]
        parts = f"{', '.join(others)} and {last}" if others else last
        return f"{self.model.name} learning model with {parts}"


def specify(
    model: str | LearningModel,
    task: Task,
    response: str | None = None,
    extras: Extras = None,
    priors: Mapping[str, str] | None = None,
    bounds: Mapping[str, Any] | None = None,
) -> Specification:
    """Combine a model with a task. Stated `priors` and `bounds` are in the units of the data, and stay as they are."""
    if not isinstance(model, LearningModel):
        require_choice("model", model, MODELS)
        model = MODELS[model]
    bare = Specification(model, task, _response_name(model, task, response), tuple(as_list(extras)), ())
    _check_parts(bare)
    names = [parameter.name for parameter in bare.declared]
    priors, bounds = by_parameter("priors", priors, names), by_parameter("bounds", bounds, names)

    def in_data_units(parameter: Parameter) -> Parameter:
        factor = math.pow(task.span, parameter.unit)
        limits = bounds.get(parameter.name, [factor * bound for bound in parameter.bounds])
        prior = priors.get(parameter.name, str(parameter.density.times(factor)))
        limits = [limits, limits] if is_number(limits) else limits
        open_ended = parameter.open_ended and parameter.name not in bounds
        return replace(parameter, bounds=limits, prior=prior, unit=0, open_ended=open_ended)

    parameters = tuple(map(in_data_units, bare.declared))
    if bare.response.noise and parameters[names.index(bare.response.noise)].bounds[0] < 0:
        raise RlmemError(f'bounds: "{bare.response.noise}" is a standard deviation, so it cannot be negative.')
    return replace(bare, parameters=parameters)


def _response_name(model: LearningModel, task: Task, response: str | None) -> str | None:
    response = response or model.response
    if model.log_odds or model.likelihood:
        if response is not None:
            raise RlmemError(f'The model "{model.name}" has its own choice rule or likelihood. Remove response.')
        if model.log_odds and not task.choice:
            raise RlmemError(
                f'The model "{model.name}" has a choice rule, so it needs a task with a column for choice.'
            )
        return None
    response = response or ("softmax" if task.choice else "gaussian")
    require_choice("response", response, RESPONSES)
    needed = "choice" if RESPONSES[response].log_odds else "estimate"
    if not getattr(task, needed):
        raise RlmemError(f'response: "{response}" needs a task with a column for {needed}. Choose another response.')
    return response


def _check_parts(bare: Specification) -> None:
    model, covariates = bare.model, bare.task.covariates
    for name, extra in zip(bare.extra_names, bare.extras, strict=True):
        if extra.on_choices and not bare.response.log_odds:
            raise RlmemError(
                f'extras: "{name}" changes a choice rule, and this model of "{bare.task.response}" has none.'
            )
    names = [*(parameter.name for parameter in bare.declared), *bare.response.profiled, *(model.derived or ())]
    for name in names:
        if names.count(name) > 1:
            raise RlmemError(
                f'The model "{model.name}", with its response and extras, has "{name}" twice. Remove or rename one.'
            )
    known_later = {"chosen", "slot", "outcome", "estimate", "forgone", *model.responses}
    own_state = model.memory if isinstance(model.memory, Mapping) else ()
    if early := known_later.intersection(usage(model.before, model.log_odds).names).difference(own_state):
        raise RlmemError(
            f'The model "{model.name}" reads trial.{early.pop()} in before or log_odds, ahead of the response. '
            "Keep what it needs of earlier trials in memory."
        )
    if absent := [name for name in model.responses if name not in covariates]:
        line = setting("covariates", [*covariates, *absent])
        raise RlmemError(f'The model "{model.name}" has a likelihood for "{absent[0]}". Add {line} to the task.')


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
