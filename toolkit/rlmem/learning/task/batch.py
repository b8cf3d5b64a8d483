"""Trials as the arrays that compiled code reads."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlmem.core.array_types import Floats, Integers, Records

MOST_COVARIATES = 4
TRIAL = np.dtype(
    [
        ("chosen", "i8"),  # index into the values: the option chosen, or the cue; -1 on a missed choice
        ("outcome", "f8"),  # NaN where none was shown
        ("estimate", "f8"),
        ("start", "f8"),
        ("low", "f8"),  # the task's outcome range
        ("high", "f8"),
        ("covariates", "f8", (MOST_COVARIATES,)),
        ("slot", "i4"),  # where the chosen option stands among the offers
        ("position", "i4"),  # counts from 1 at each reset
        ("forced", "?"),
        ("scored", "?"),  # adds to the likelihood
        ("anchor", "?"),  # this estimate is the start value
    ],
    align=True,
)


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

    @property
    def responses(self) -> Floats:
        """How many of each person's responses add to the likelihood."""
        return self.totals(self.records["scored"])

    def totals(self, values: NDArray[Any]) -> Floats:
        """Each person's sum of a value given for each row."""
        return np.add.reduceat(values.astype(float), self.edges[:-1])

    def take(self, people: Integers) -> tuple["Batch", Integers]:
        """A copy with these people, who may repeat, and the rows that it came from."""
        lengths = np.diff(self.edges)[people]
        edges = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(edges[-1]) + np.repeat(self.edges[people] - edges[:-1], lengths)
        return Batch(self.records.take(rows), self.offers.take(rows, axis=0), edges, self.sizes[people]), rows
