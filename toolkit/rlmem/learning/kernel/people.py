"""How compiled code reaches any model's trial loop: through function pointers, on arrays of fixed kinds."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from rlmem.core.array_types import Floats
from rlmem.learning.kernel.loop import PROBABILITY
from rlmem.learning.kernel.machine_code import helper, lean
from rlmem.learning.kernel.softmax import FIRST_GAP, ODDS

VECTOR, MATRIX, CUBE = types.float64[::1], types.float64[:, ::1], types.float64[:, :, ::1]
INDICES, INDEX_MATRIX, BYTES = types.int64[::1], types.int64[:, ::1], types.uint8[:, ::1]
LOOP = types.float64(BYTES, VECTOR, VECTOR, types.int64, MATRIX, MATRIX, MATRIX)
CHOICES = types.float64(MATRIX, types.int64, types.boolean)
# A choice rule: its slots (0 if the model has none), whether it has lapses, and `softmax.choices_loglik`.
RULE = types.Tuple((types.int64, types.boolean, types.FunctionType(CHOICES)))
# A model on a batch: the width of the outcome range, the size of the working space, the batch with its records as
# bytes, the loop, and the choice rule. numba warns at each call if a tuple starts with a function.
MODEL = types.Tuple((types.float64, types.int64, BYTES, INDICES, INDICES, types.FunctionType(LOOP), RULE))
RUN_PEOPLE = VECTOR(MODEL, MATRIX, MATRIX, MATRIX)


class Likelihood(NamedTuple):
    """A `MODEL`, with the working space that it needs."""

    span: float
    model: Any
    work: Floats
    choices: Floats  # the table of `softmax`
    no_table: Floats


@helper
def likelihood_of(model: Any) -> Likelihood:
    span, size, _, edges, _, _, (slots, _, _) = model
    longest = 0
    for i in range(len(edges) - 1):
        longest = max(longest, edges[i + 1] - edges[i])
    return Likelihood(span, model, np.empty(size), np.empty((FIRST_GAP + slots - 1, longest)), np.empty((0, 0)))


@lean
def _run_person(likelihood: Likelihood, i: int, p: Floats, payoffs: Floats, output: Floats) -> float:
    _, (_, _, rows, edges, sizes, loop, (slots, lapses, choices_loglik)), work, choices, _ = likelihood
    own = rows[edges[i] : edges[i + 1]]
    loglik = loop(own, p, work, sizes[i], choices, payoffs, output)
    return loglik + choices_loglik(choices, len(own), lapses) if slots else loglik


@lean
def person_loglik(likelihood: Likelihood, i: int, p: Floats) -> float:
    return _run_person(likelihood, i, p, likelihood.no_table, likelihood.no_table)


def run_people(model: Any, parameters: Floats, payoffs: Floats, output: Floats) -> Floats:
    """The trial loop for each person."""
    likelihood, edges, slots = likelihood_of(model), model[3], model[6][0]
    logliks = np.empty(len(edges) - 1)
    for i in range(len(logliks)):
        a, b = edges[i], edges[i + 1]
        own = parameters[i] if len(parameters) == len(logliks) else parameters[a:b].reshape(-1)
        logliks[i] = _run_person(likelihood, i, own, payoffs[a:b], output[a:b])
        if slots and len(output):
            for t in range(b - a):
                output[a + t, PROBABILITY] /= likelihood.choices[ODDS, t]
    return logliks
