"""The free parameters of a fit, as the search and the sampler read them."""

import math
from typing import Any

import numba
import numpy as np

from rlmem.learning.kernel.machine_code import lean
from rlmem.learning.models.priors import Terms

FREE_PARAMETER = np.dtype(
    [
        ("column", "i8"),  # in a parameter array
        ("low", "f8"),
        ("high", "f8"),
        ("stretch", "f8"),  # of a `Parameter` that is searched
        ("root", "i8"),  # of a `Population` that is sampled
        *((term, "f8") for term in Terms._fields),  # of the prior
    ]
)
SPACE = numba.from_dtype(FREE_PARAMETER)[::1]


@lean
def plus_log_prior(total: float, free: Any, x: float) -> float:
    """`total` plus the log prior of a free parameter at `x`."""
    total += free.constant + free.linear * x + free.square * (x - free.centre) ** 2
    if free.log_x != 0:
        total += free.log_x * math.log(x)
    if free.log_rest != 0:
        total += free.log_rest * math.log(1 - x)
    if free.cauchy != 0:
        total -= math.log(1 + free.cauchy * x * x)
    if free.log_square != 0:
        total += free.log_square * math.log(x) ** 2
    return total
