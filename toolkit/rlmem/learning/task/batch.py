"""Trials as the arrays that compiled code reads."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlmem.core.array_types import Flags, Floats, Integers, Records

NONE = -(10**9)  # no option or cue; as an index it fails, where -1 would pick the last value
FIELDS = [
    ("chosen", "i8"),  # index into the values: the option chosen, or the cue; NONE on a missed choice
    ("outcome", "f8"),  # NaN where none was shown
    ("estimate", "f8"),
    ("start", "f8"),
    ("low", "f8"),  # the task's outcome range
    ("high", "f8"),
    ("noise", "f8"),  # decides a simulated response: uniform for a choice, standard normal for an estimate
    ("slot", "i4"),  # where the chosen option stands among the offers
    ("position", "i4"),  # counts from 1 at each reset
    ("cue_index", "i4"),
    ("forced", "?"),
    ("missed", "?"),
    ("scored", "?"),  # adds to the likelihood, as the task has it
    ("counted", "?"),  # and is not held out; a model never reads this, so it learns the same either way
    ("anchor", "?"),  # this estimate is the start value
    ("counterfactual", "?"),  # `chosen` and `outcome` stand for an option that was not taken
]


def blank_records(rows: int, slots: int, *, forgone: bool) -> Records:
    """By slot, `offers` has indices into the values, or NONE; `forgone` has the outcomes shown for the others."""
    by_slot = [("offers", "i4", (slots,))]
    if forgone:
        by_slot.append(("forgone", "f8", (slots,)))
    return np.zeros(rows, np.dtype([*FIELDS, *by_slot], align=True))


class Batch(NamedTuple):
    """The trials of several people. Person i has the rows `edges[i]:edges[i + 1]`, and `sizes[i]` values."""

    records: Records
    edges: Integers
    sizes: Integers

    @property
    def offers(self) -> Integers:
        return self.records["offers"]

    @property
    def person(self) -> Integers:
        """Whose each row is."""
        return np.repeat(np.arange(len(self.sizes)), np.diff(self.edges))

    @property
    def responses(self) -> Floats:
        """How many of each person's responses add to the likelihood."""
        return self.totals(self.records["counted"])

    def totals(self, values: NDArray[Any]) -> Floats:
        """Each person's sum of a value given for each row."""
        return np.add.reduceat(values.astype(float), self.edges[:-1])

    def scoring(self, rows: Flags) -> "Batch":
        """A copy in which only these rows add to the likelihood. The others still teach."""
        records = self.records.copy()
        records["counted"] &= rows
        return self._replace(records=records)

    def take(self, people: Integers) -> tuple["Batch", Integers]:
        """A copy with these people, who may repeat, and the rows that it came from."""
        lengths = np.diff(self.edges)[people]
        edges = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(edges[-1]) + np.repeat(self.edges[people] - edges[:-1], lengths)
        return Batch(self.records.take(rows), edges, self.sizes[people]), rows
