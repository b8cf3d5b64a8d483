"""Declaring a learning model: its state, its rules, its trial outputs and its parameters."""

import inspect
import keyword
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_count, require_flag
from rlmem.learning.models.code import plain
from rlmem.learning.models.parameter import Parameter

Rule = Callable[..., Any]
Size = int | Literal["options"]
USUAL = ("values", "memory", "trial", "p")
ARGUMENTS = {
    "start": USUAL,
    "before": USUAL,
    "log_odds": (*USUAL, "option"),
    "likelihood": USUAL,
    "draw": USUAL,
    "environment": ("memory", "trial", "following"),
    "step": USUAL,
}
MOST_MEMORY = 1_000_000
NO_LEARNING = 1e-7


@dataclass(frozen=True)
class LearningModel:
    """A learning model. Every way of fitting, simulating and checking works from this declaration.

    Its rules are plain functions of `(values, memory, trial, p)`. numba compiles them, with any of your functions that
    they call, so they may use numbers, loops, `math`, `random` and most of NumPy.

    - `values` has a number for each option and cue, at the same index for everyone. `memory` is any further state.
    - `trial` has `chosen` (an index into `values`), `slot` (its place in `offers`), `offers` (indices; negative where a
      slot is empty), `option.<label>` (that option's index), `outcome`, `estimate`, `forgone` (by slot), `forced`,
      `missed`, `scored`, `position` (in the block, from 1), `cue_index`, `start`, `low` and `high` (of the outcome
      range), and each of the task's cues and covariates by its name.
    - `p` has the `parameters` by name, as `p.alpha`, and in order.

    Attributes:
        name: What results call it.
        step: Learns from a trial by changing `values` and `memory`, and returns its `outputs`.
        parameters: The model's own. A built-in response, and any extras, add theirs.
        start: Runs at each reset, after the values are set and the memory is cleared. Where a block has several cues,
            its `trial.option.<label>` is an array, so `values[trial.option.go] = 1` holds for all of them.
        response: The built-in response to use unless a fit names another.
        memory: A number of slots for each option, as `memory[option, 0]`; or shapes by name, as
            {"second": (2, 2), "variance": "options", "last": ()}, for `memory.variance[option]` and `memory.last`.
        outputs: The names of what `step` returns. They become columns of the table of trials.
        derived: Further columns for each person: by name, a function of `p`, whose entries are then NumPy arrays. By
            default `ai<x>` for each pair of parameters `alpha_pos<x>` and `alpha_neg<x>`.
        every_trial: `step` also runs on missed trials and on those without an outcome.
        forgone: `step` also runs for each forgone outcome, as if that option were chosen, with `trial.counterfactual`.
        before: Runs on every trial before the response.
        log_odds: A choice rule, with the further argument `option`. It returns that option's log odds, up to a
            constant; a log probability serves too.
        likelihood: Returns the log probability or density of a scored trial's responses. Beside `log_odds` it covers
            only the further `responses`.
        responses: The task's covariates that are responses too, such as a response time.
        draw: For simulation, sets what `likelihood` covers: `trial.chosen` or `trial.estimate`, and `responses`.
        environment: For simulation, `environment(memory, trial, following)` says what a response leads to. It sets
            `trial.outcome`, or a cue or covariate of this trial or the `following` one.
        description: A sentence or two on how it learns and responds, for the Methods of every fit and simulation.
        debug: Run the rules as plain Python, for `print` and breakpoints. That is too slow for a search.
    """

    name: str
    step: Rule
    parameters: Sequence[Parameter]
    start: Rule | None = None
    response: str | None = None
    _: KW_ONLY
    memory: int | Mapping[str, Size | Sequence[Size]] = 4
    outputs: Sequence[str] = ("pe", "rate")
    derived: Mapping[str, Callable[[Any], Any]] | None = None
    every_trial: bool = False
    forgone: bool = False
    before: Rule | None = None
    log_odds: Rule | None = None
    likelihood: Rule | None = None
    responses: Sequence[str] = ()
    draw: Rule | None = None
    environment: Rule | None = None
    description: str = ""
    debug: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and callable(self.step)):
            raise RlmemError("A LearningModel needs a name, and a function for its step.")
        if not isinstance(self.description, str):
            raise RlmemError(f'The model "{self.name}": description must be a text, not {self.description!r}.')
        try:
            self._check_rules()
            self._check_names()
            self._check_memory()
        except RlmemError as error:
            raise RlmemError(f'The model "{self.name}": {error}') from None

    @property
    def rules(self) -> dict[str, Rule]:
        return {name: rule for name in ARGUMENTS if (rule := getattr(self, name)) is not None}

    def _check_rules(self) -> None:
        for name, rule in self.rules.items():
            try:
                inspect.signature(plain(rule)).bind(*ARGUMENTS[name])  # type: ignore[arg-type]
            except TypeError:
                raise RlmemError(f"{name} must be a plain function of ({', '.join(ARGUMENTS[name])}).") from None
        for name in ("every_trial", "forgone", "debug"):
            require_flag(name, getattr(self, name))
        if self.likelihood is None and (self.responses or self.draw):
            raise RlmemError("responses and draw belong to a likelihood of its own, which it lacks.")
        if self.likelihood and self.log_odds and not self.responses:
            raise RlmemError("beside log_odds, a likelihood covers only further responses. Name them in responses.")

    def _check_names(self) -> None:
        if not isinstance(self.parameters, list | tuple) or not all(isinstance(p, Parameter) for p in self.parameters):
            raise RlmemError("parameters must be a list of rlmem.Parameter.")
        object.__setattr__(self, "parameters", tuple(self.parameters))
        for setting in ("outputs", "responses"):
            names = as_list(getattr(self, setting))
            if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
                raise RlmemError(f"{setting} must be a list of different names, not {getattr(self, setting)!r}.")
            object.__setattr__(self, setting, tuple(names))
        if taken := {"probability", "inverse_temperature", "loglik"}.intersection(self.outputs):
            raise RlmemError(f'the table of trials has its own "{taken.pop()}". Rename that output.')
        if self.derived is None:
            object.__setattr__(self, "derived", asymmetries([parameter.name for parameter in self.parameters]))
        if not (isinstance(self.derived, Mapping) and all(map(callable, self.derived.values()))):
            raise RlmemError('derived must be a dict of functions, such as {"ratio": lambda p: p.a / p.b}.')

    def _check_memory(self) -> None:
        if not isinstance(self.memory, Mapping):
            require_count("memory", self.memory, MOST_MEMORY, least=0)
            return
        for name, shape in self.memory.items():
            if not (isinstance(name, str) and name.isidentifier()):
                raise RlmemError(f"memory needs names that can follow a dot, not {name!r}.")
            sizes = [require_count(f"memory.{name}", size, MOST_MEMORY) for size in as_list(shape) if size != "options"]
            require_count(f"the size of memory.{name}", int(np.prod(sizes, dtype=object)), MOST_MEMORY)


@cache
def parameter_tuple(names: tuple[str, ...]) -> Any:
    """The class of `p`. A name that Python keeps for itself gets an underscore: `p.lambda_`."""
    return namedtuple("p", [f"{name}_" if keyword.iskeyword(name) else name for name in names], rename=True)


def asymmetries(names: Sequence[str]) -> dict[str, Callable[[Any], Floats]]:
    suffixes = [name.removeprefix("alpha_pos") for name in names if name.startswith("alpha_pos")]
    return {
        f"ai{suffix}": partial(asymmetry, names.index(f"alpha_pos{suffix}"), names.index(f"alpha_neg{suffix}"))
        for suffix in suffixes
        if f"alpha_neg{suffix}" in names
    }


def asymmetry(first: int, second: int, p: Any) -> Floats:
    """Of two rates. Whoever learns nothing has none: the ratio would be one of rounding errors."""
    total = p[first] + p[second]
    return (p[first] - p[second]) / np.where(total > NO_LEARNING, total, np.nan)
