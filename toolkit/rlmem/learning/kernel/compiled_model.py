"""A model bound to its trial loop: evaluates and simulates arrays of trials."""

import functools
import pickle
import random
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, get_args

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.packing import pack
from rlmem.learning.kernel import loop, mistakes, people, softmax
from rlmem.learning.kernel.assembly import Layout, Purpose, assemble, layout_of
from rlmem.learning.kernel.machine_code import compiled, variant
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.batch import Batch
from rlmem.learning.task.trials import Trials

Trace = dict[str, Floats]
ROWS_REHEARSED = 500
NO_TABLE = np.empty((0, 0))
_PLAIN = threading.RLock()  # plain Python has one random state for all threads


class Engine:
    """Runs one model on batches of one layout. Parameter arrays have a row for each person, and the columns
    `Specification.names`. One with a row for each trial lets the parameters change."""

    def __init__(self, specification: Specification, layout: Layout) -> None:
        self.specification, self.layout = specification, layout
        self._assemblies = {purpose: assemble(specification, layout, purpose) for purpose in get_args(Purpose)}
        self._machine_code: dict[Purpose, Any] = {}

    @classmethod
    def on(cls, specification: Specification, trials: Trials) -> "Engine":
        """For `trials` that have been through `with_named_columns`, and whatever is taken or simulated from them."""
        return cls(specification, layout_of(specification, trials))

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code does not travel. A worker builds the engine itself, once, from its own disk cache."""
        return _engine_from, (self.recipe,)

    @functools.cached_property
    def recipe(self) -> bytes:
        return pack(functools.partial(Engine, self.specification, self.layout))

    @functools.cached_property
    def by_trial(self) -> "Engine":
        """The engine whose loop reads its parameters anew on each trial."""
        return Engine(self.specification, self.layout._replace(by_trial=True))

    def loglik(self, batch: Batch, parameters: Floats) -> Floats:
        """Each person's log-likelihood. Profiled parameters are written into `parameters`."""
        return self._run(batch, parameters, NO_TABLE, NO_TABLE)

    def trace(self, batch: Batch, parameters: Floats) -> Trace:
        """For each trial, `loop.TRACED` and the model's outputs. `loglik` leaves out a choice rule's part."""
        names = [*loop.TRACED, *self.specification.outputs]
        output = np.full((len(batch.records), len(names)), np.nan)
        self._run(batch, parameters, NO_TABLE, output)
        return dict(zip(names, output.T, strict=True))

    def simulate(self, batch: Batch, parameters: Floats, payoffs: Floats) -> Floats:
        """Overwrite the batch's responses and outcomes with simulated ones, and return their log-likelihoods."""
        return self._run(batch, parameters, payoffs, NO_TABLE)

    def rehearse(self, batch: Batch) -> None:
        """Run the first trials as plain Python, which finds most mistakes without compiling."""
        first, _ = batch.take(np.zeros(1, dtype=np.int64))
        first = Batch(first.records[:ROWS_REHEARSED], first.edges.clip(max=ROWS_REHEARSED), first.sizes)
        output = np.empty((len(first.records), len(loop.TRACED) + len(self.specification.outputs)))
        self._run_plain(first, self.specification.typical(1), NO_TABLE, output, lenient=True)

    def call(
        self,
        function: Any,
        batch: Batch,
        parameters: Floats,
        *arguments: Any,
        payoffs: Floats = NO_TABLE,
        output: Floats = NO_TABLE,
    ) -> Any:
        """`function(model, *arguments)`, in which the first is a `people.MODEL`. Its loop gives only the likelihood,
        unless it is to be run with `payoffs` or `output`.

        If the model fails, it is run as Python at `parameters`, to say where.
        """
        name, purpose = self.specification.model.name, _purpose(payoffs, output)
        if self.specification.model.debug:
            raise RlmemError(
                f'The model "{name}" has debug=True, which is too slow for a search or a sampler. Give parameters at '
                "which to run it, or remove debug."
            )
        try:
            if purpose not in self._machine_code:
                self._machine_code[purpose] = self._assemblies[purpose].compiled()
        except Exception as error:  # numba's own errors are only some of those that it raises
            self.rehearse(batch)
            if len(payoffs):
                self._run_plain(batch, parameters, payoffs, NO_TABLE, lenient=True)
            raise mistakes.failed_to_compile(error, self.specification) from None
        choices = compiled(variant(softmax.choices_loglik), people.CHOICES, pointer=True)
        model = self._on(batch, self._machine_code[purpose], choices)
        try:
            return function(model, *arguments)
        except Exception as error:  # a model's code can raise anything
            self._run_plain(batch, parameters.copy(), payoffs, NO_TABLE, lenient=True)
            raise RlmemError(
                f'The model "{name}" failed on a trial ({error or type(error).__name__}). Check its indices, or run it '
                "with debug=True."
            ) from None

    def _on(self, batch: Batch, trial_loop: Callable[..., float], choices: Callable[..., float]) -> tuple[Any, ...]:
        assert batch.records.dtype == self.layout.records
        rows = batch.records.view(np.uint8).reshape(len(batch.records), -1)
        specification, work = self.specification, self._assemblies["likelihood"].work
        slots = batch.offers.shape[1] if specification.response.log_odds else 0
        rule = slots, "lapse" in specification.extra_names, choices
        return specification.task.span, work, rows, batch.edges, batch.sizes, trial_loop, rule

    def _run(self, batch: Batch, parameters: Floats, payoffs: Floats, output: Floats) -> Floats:
        if len(parameters) > len(batch.sizes) and not self.layout.by_trial:
            return self.by_trial._run(batch, parameters, payoffs, output)
        if self.specification.model.debug:
            return self._run_plain(batch, parameters, payoffs, output)
        function = compiled(variant(people.run_people), people.RUN_PEOPLE)
        return self.call(function, batch, parameters, parameters, payoffs, output, payoffs=payoffs, output=output)

    def _run_plain(
        self, batch: Batch, parameters: Floats, payoffs: Floats, output: Floats, lenient: bool = False
    ) -> Any:
        """`lenient` passes over arithmetic that stops Python, where compiled code goes on with inf or NaN."""
        with _PLAIN, ExitStack() as afterwards, np.errstate(all="ignore"):
            afterwards.callback(random.setstate, random.getstate())
            afterwards.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            try:
                model = self._on(batch, self._assemblies[_purpose(payoffs, output)].plain(), softmax.choices_loglik)
                return people.run_people(model, parameters, payoffs, output)
            except Exception as error:
                if lenient and mistakes.is_arithmetic(error):
                    return None
                cause = error if self.specification.model.debug else None
                raise mistakes.failed_in_python(error, self.specification, self.layout) from cause


def _purpose(payoffs: Floats, output: Floats) -> Purpose:
    if len(payoffs):
        return "simulation"
    return "trace" if len(output) else "likelihood"


@functools.lru_cache(maxsize=16)
def _engine_from(recipe: bytes) -> Engine:
    engine = pickle.loads(recipe)()
    engine.recipe = recipe
    return engine
