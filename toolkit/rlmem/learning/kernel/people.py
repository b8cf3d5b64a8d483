"""How compiled code reaches any model's trial loop: through one function pointer, on arrays of fixed kinds."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from rlmem.core.array_types import Floats
from rlmem.learning.kernel.machine_code import helper, lean

VECTOR, MATRIX, CUBE = types.float64[::1], types.float64[:, ::1], types.float64[:, :, ::1]
INDICES, INDEX_MATRIX, BYTES = types.int64[::1], types.int64[:, ::1], types.uint8[:, ::1]
LOOP = types.float64(BYTES, VECTOR, VECTOR, types.int64, MATRIX, MATRIX)
# A model on a batch: the width of the outcome range, the size of the working space, the batch with its records as
# bytes, and the loop. numba warns at each call if a tuple starts with a function.
MODEL = types.Tuple((types.float64, types.int64, BYTES, INDICES, INDICES, types.FunctionType(LOOP)))
RUN_PEOPLE = VECTOR(MODEL, MATRIX, MATRIX, MATRIX)


class Likelihood(NamedTuple):
    """A `MODEL`, with the working space that `person_loglik` needs."""

    span: float
    model: Any
    work: Floats
    no_table: Floats


def run_people(model: Any, parameters: Floats, payoffs: Floats, output: Floats) -> Floats:
    """The trial loop for each person."""
    _, size, rows, edges, sizes, loop = model
    logliks, work = np.empty(len(sizes)), np.empty(size)
    for i in range(len(sizes)):
        a, b = edges[i], edges[i + 1]
        own = parameters[i] if len(parameters) == len(sizes) else parameters[a:b].reshape(-1)
        logliks[i] = loop(rows[a:b], own, work, sizes[i], payoffs[a:b], output[a:b])
    return logliks


@helper
def likelihood_of(model: Any) -> Likelihood:
    return Likelihood(model[0], model, np.empty(model[1]), np.empty((0, 0)))


@lean
def person_loglik(likelihood: Likelihood, i: int, p: Floats) -> float:
    _, (_, _, rows, edges, sizes, loop), work, no_table = likelihood
    return loop(rows[edges[i] : edges[i + 1]], p, work, sizes[i], no_table, no_table)
