"""A model bound to its compiled code: evaluates, simulates and fits arrays of trials."""

import functools
import inspect
import math
import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.packing import pack
from rlmem.core.seeds import stream
from rlmem.learning.kernel import loop, search
from rlmem.learning.kernel.loop import Records, compiled
from rlmem.learning.models import learners
from rlmem.learning.models.contract import Parameter, Specification

DRAWS_PER_START = 4
MORE_STARTS = 8  # times as many again, for a person whose surface has several optima
MOST_STARTS = 10_000
TRIALS_WORTH_INLINING = 3e8  # it saves a quarter of their time, which by then pays for the compiling
_NOTHING, _NONE = np.empty(0), np.empty((0, 0))


class Batch(NamedTuple):
    """The trials of several people. Person i has the rows `edges[i]:edges[i + 1]`, and `sizes[i]` options."""

    records: Records
    offers: Integers
    edges: Integers
    sizes: Integers

    @property
    def person(self) -> Integers:
        """Whose each row is."""
        return np.repeat(np.arange(len(self.sizes)), np.diff(self.edges))

    def totals(self, values: NDArray[Any]) -> Floats:
        """Each person's sum of a value given for each row."""
        return np.add.reduceat(values.astype(float), self.edges[:-1])

    def take(self, people: Integers) -> tuple["Batch", Integers]:
        """A copy with these people, who may repeat, and the rows that it came from."""
        lengths = np.diff(self.edges)[people]
        edges = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(edges[-1]) + np.repeat(self.edges[people] - edges[:-1], lengths)
        return Batch(self.records.take(rows), self.offers.take(rows, axis=0), edges, self.sizes[people]), rows


class Engine:
    """Runs one model. Parameter arrays have a row for each person and the columns `Specification.names`.

    `inlined` compiles a trial loop for this learner alone. That takes seconds, once, and shortens a long run.
    """

    def __init__(self, specification: Specification, *, inlined: bool = False) -> None:
        model = specification.model
        step = _compile_rule(model.step, loop.STEP, model.name)
        self.specification, self.inlined = specification, inlined
        self.model = (
            _inlined_loop(getattr(model.step, "py_func", model.step))
            if inlined
            else compiled(loop.run_trials, loop.LOOP),
            step,
            _compile_rule(model.start, loop.START, model.name),
            specification.response.code,
            len(model.parameters),
        )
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
        return self.call(self.run_people, *batch, parameters, _NOTHING, _NONE, _NONE)

    def trace(self, batch: Batch, parameters: Floats) -> Floats:
        """`loop.OUTPUTS` for each trial."""
        output = np.full((len(batch.records), len(loop.OUTPUTS)), np.nan)
        self.call(self.run_people, *batch, parameters, _NOTHING, _NONE, output)
        return output

    def simulate(self, batch: Batch, parameters: Floats, draws: Floats, payoffs: Floats) -> None:
        """Overwrite the batch's responses and outcomes with simulated ones."""
        logliks = self.call(self.run_people, *batch, parameters, draws, payoffs, _NONE)
        # An estimate without noise has no likelihood, so it is the estimates themselves that are checked.
        made = logliks if self.specification.response.chooses else batch.records["estimate"][batch.records["scored"]]
        if np.isnan(made).any():
            raise RlmemError(f'The model "{self.specification.model.name}" gave values that are not numbers.')

    def searcher(self, starts: int, seed: int) -> Callable[[Batch], tuple[Floats, Flags]]:
        """A function that gives a batch's MAP estimates, and whose search converged. Everyone gets the same starts."""
        specification = self.specification
        lows = [parameter.bounds[0] for parameter in specification.parameters]
        fixed = np.array(lows + [math.nan] * len(specification.response.profiled))
        free = specification.free
        space = np.array([[column, *p.bounds, stretch(p), *p.density.terms()] for column, p in free.items()])
        generator = stream(seed, "starts")
        rounds = (starts, MORE_STARTS * starts, search.NEARBY_SEARCHES)
        candidates = np.concatenate([_spread_angles(size, len(free), generator) for size in rounds])
        # The narrowest peaks lie near the bounds, so every other start crowds there.
        candidates[1::2] = math.pi / 2 * np.sin(candidates[1::2]) ** 2
        compiled(search.search_people, search.SEARCH_PEOPLE)  # before any threads race to do it

        def fit(batch: Batch) -> tuple[Floats, Flags]:
            parameters = np.tile(fixed, (len(batch.sizes), 1))
            if not free:
                return parameters, np.ones(len(parameters), dtype=bool)
            search_people = compiled(search.search_people, search.SEARCH_PEOPLE)
            return parameters, self.call(search_people, *batch, space, candidates, starts, parameters)

        return fit

    def call(self, function: Any, *arguments: Any) -> Any:
        """A compiled function whose first arguments are the model."""
        try:
            return function(*self.model, *arguments)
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


def stretch(parameter: Parameter) -> float:
    """The s for which low + (high - low) expm1(s x) / expm1(s) is the prior's typical value at x = 1/2.

    A parameter without one, whose bounds are positive and far apart, gets a scale that is near to logarithmic.
    """
    low, high = parameter.bounds
    typical = parameter.density.typical()
    if math.isnan(typical) and low > 0:
        typical = max(math.sqrt(low * high), high / 20)
    return 2 * math.log((high - typical) / (typical - low)) if low < typical < (low + high) / 2 else 0.0


def value_at(parameter: Parameter, place: float) -> float:
    """The parameter's value at a place from 0 to 1 on the scale that is searched."""
    (low, high), s = parameter.bounds, stretch(parameter)
    return low + (high - low) * (math.expm1(s * place) / math.expm1(s) if s else place)


def _spread_angles(starts: int, dimensions: int, generator: np.random.Generator) -> Floats:
    """Candidate starts that cover the space evenly: a Latin hypercube."""
    total = starts * DRAWS_PER_START
    strata = generator.permuted(np.tile(np.arange(total)[:, None], dimensions), axis=0)
    angles = (strata + generator.random(strata.shape)) * (math.pi / 2 / total)
    return np.ascontiguousarray(angles.reshape(starts, DRAWS_PER_START, dimensions))


def _compile_rule(function: Any, signature: Any, name: str) -> Any:
    function = getattr(function, "py_func", function)
    if not inspect.isfunction(function):
        raise RlmemError(f'The step and start of the model "{name}" must be plain functions.')
    if function.__module__ == learners.__name__:
        return compiled(function, signature)
    try:
        if _safe_to_cache(function):
            return compiled(loop.variant(function), signature, checked=True)
        return numba.njit(signature, nogil=True, error_model="numpy", boundscheck=True)(function)
    except (NumbaError, TypeError, KeyError) as error:
        raise RlmemError(
            f'"{function.__name__}" of the model "{name}" cannot be compiled. It takes (values, memory, trial, p) and '
            "may use numbers, loops, math and NumPy; a step returns (pe, rate), and a start nothing. A trial has "
            f"chosen, outcome, forced, position, start, low, high and covariates. numba stopped at: {error}"
        ) from None


def _inlined_loop(step: Any) -> Any:
    built_in = step.__module__ == learners.__name__
    if not (built_in or _safe_to_cache(step)):
        return compiled(loop.run_trials, loop.LOOP)
    return _loop_around(step, checked=not built_in)


@functools.cache
def _loop_around(step: Any, checked: bool) -> Any:
    inlined = numba.njit(error_model="numpy", forceinline=True, boundscheck=checked)(step)
    return compiled(loop.variant(loop.run_built_in, (learners,), inlined), loop.LOOP)


def _safe_to_cache(function: Any) -> bool:
    """numba freezes outside variables into the code, and its cache would not notice when they change."""
    outside = inspect.getclosurevars(function)
    used = [*outside.globals.values(), *outside.nonlocals.values()]
    if any(map(inspect.iscode, function.__code__.co_consts)):  # what an inner function uses is not listed
        return False
    source = getattr(sys.modules.get(function.__module__), "__file__", None)
    return source == function.__code__.co_filename and all(value is math or value is np for value in used)
