"""A model bound to its compiled code: evaluates and simulates arrays of trials."""

import functools
import inspect
import math
import pickle
import sys
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.packing import pack
from rlmem.learning.kernel import loop
from rlmem.learning.kernel.machine_code import compiled, inlined, variant
from rlmem.learning.models import learners, responses
from rlmem.learning.models.contract import Specification
from rlmem.learning.task.batch import Batch

TRIALS_WORTH_INLINING = 3e8  # it saves a quarter of their time, which by then pays for the compiling
_NOTHING, _NONE = np.empty(0), np.empty((0, 0))


class Engine:
    """Runs one model. Parameter arrays have a row for each person and the columns `Specification.names`.

    `inlined` compiles a trial loop for this learner alone. That takes seconds, once, and shortens a long run.
    """

    def __init__(self, specification: Specification, *, inlined: bool = False) -> None:
        model = specification.model
        step = _compile_rule(model.step, loop.STEP, model.name)
        start = _compile_rule(model.start, loop.START, model.name)
        self.specification, self.inlined = specification, inlined
        if inlined and (model.step.__module__ == learners.__name__ or _safe_to_cache(model.step)):
            trial_loop = _loop_around(model.step)
        else:
            trial_loop = compiled(variant(loop.run_trials, (responses,)), loop.LOOP)
        self.model = specification.response.code, len(model.parameters), step, start, trial_loop
        self.run_people = compiled(loop.run_people, loop.RUN_PEOPLE)

    @classmethod
    def for_work(cls, specification: Specification, trials: float) -> "Engine":
        """The engine that is quicker for so many passes over a trial. Both give the same numbers."""
        return cls(specification, inlined=trials > TRIALS_WORTH_INLINING)

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code does not travel. A worker builds the engine itself, once, from its own disk cache."""
        return _engine_from, (self.recipe,)

    @functools.cached_property
    def recipe(self) -> bytes:
        return pack(functools.partial(Engine, self.specification, inlined=self.inlined))

    def loglik(self, batch: Batch, parameters: Floats) -> Floats:
        """Each person's log-likelihood. Profiled parameters are written into `parameters`."""
        return self.call(self.run_people, batch, parameters, _NOTHING, _NONE, _NONE)

    def trace(self, batch: Batch, parameters: Floats) -> Floats:
        """`loop.OUTPUTS` for each trial."""
        output = np.full((len(batch.records), len(loop.OUTPUTS)), np.nan)
        self.call(self.run_people, batch, parameters, _NOTHING, _NONE, output)
        return output

    def simulate(self, batch: Batch, parameters: Floats, draws: Floats, payoffs: Floats) -> None:
        """Overwrite the batch's responses and outcomes with simulated ones."""
        logliks = self.call(self.run_people, batch, parameters, draws, payoffs, _NONE)
        # An estimate without noise has no likelihood, so it is the estimates themselves that are checked.
        made = logliks if self.specification.response.chooses else batch.records["estimate"][batch.records["scored"]]
        if np.isnan(made).any():
            raise RlmemError(f'The model "{self.specification.model.name}" gave values that are not numbers.')

    def call(self, function: Any, *arguments: Any) -> Any:
        """A compiled function whose first argument is the model."""
        try:
            return function(self.model, *arguments)
        except (IndexError, ValueError, ArithmeticError) as error:
            model = self.specification.model
            raise RlmemError(
                f'The model "{model.name}" failed on a trial ({error or type(error).__name__}). Check its indices: p '
                f"has {len(model.parameters)} entries, and memory has {loop.MEMORY_SLOTS} for each option."
            ) from None


@functools.lru_cache(maxsize=16)
def _engine_from(recipe: bytes) -> Engine:
    engine = pickle.loads(recipe)()
    engine.recipe = recipe
    return engine


def _compile_rule(function: Any, signature: Any, name: str) -> Any:
    if not inspect.isfunction(function):
        raise RlmemError(f'The step and start of the model "{name}" must be plain functions.')
    if function.__module__ == learners.__name__:
        return compiled(function, signature)
    try:
        if _safe_to_cache(function):
            return compiled(variant(function), signature, checked=True)
        return numba.njit(signature, nogil=True, error_model="numpy", boundscheck=True)(function)
    except (NumbaError, TypeError, KeyError) as error:
        raise RlmemError(
            f'"{function.__name__}" of the model "{name}" cannot be compiled. It takes (values, memory, trial, p) and '
            "may use numbers, loops, math and NumPy; a step returns (pe, rate), and a start nothing. A trial has "
            f"chosen, outcome, forced, position, start, low, high and covariates. numba stopped at: {error}"
        ) from None


@functools.cache
def _loop_around(step: Any) -> Any:
    checked = step.__module__ != learners.__name__
    return compiled(variant(loop.run_built_in, (learners, responses), inlined(step, boundscheck=checked)), loop.LOOP)


def _safe_to_cache(function: Any) -> bool:
    """numba freezes outside variables into the code, and its cache would not notice when they change."""
    outside = inspect.getclosurevars(function)
    used = [*outside.globals.values(), *outside.nonlocals.values()]
    if any(map(inspect.iscode, function.__code__.co_consts)):  # what an inner function uses is not listed
        return False
    source = getattr(sys.modules.get(function.__module__), "__file__", None)
    return source == function.__code__.co_filename and all(value is math or value is np for value in used)
