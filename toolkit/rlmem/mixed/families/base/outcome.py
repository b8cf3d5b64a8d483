"""The outcome as the data hold it, and as numbers. Nothing is guessed: an ambiguous coding is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import numeric_column
from rlmem.core.errors import RlmemError
from rlmem.core.result import Mention
from rlmem.formula import Design
from rlmem.formula.syntax import Node
from rlmem.formula.values import level_numbers, read_column


@dataclass(frozen=True)
class Outcome:
    """A coded outcome, over the rows that are kept.

    Attributes:
        values: Measurements, counts, successes or ranks.
        trials: The number of observations that each row sums.
        weights: The prior weights, if there are any.
        levels: The labels of the ranks, if it has any, and `cells` the data's own value for each.
    """

    name: str
    values: Floats
    trials: Floats
    weights: Floats | None = None
    levels: tuple[str, ...] = ()
    cells: tuple[object, ...] = ()
    notes: tuple[str, ...] = ()
    mentions: tuple[Mention, ...] = ()

    def take(self, rows: Integers) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, values=self.values[rows], trials=self.trials[rows], weights=weights)


@dataclass(frozen=True)
class Response:
    """The left of a formula (`node`) in a design, with the arguments of `mixed_model` that say how to code it."""

    node: Node
    design: Design
    success: object
    order: Sequence[object] | None
    weights: Floats | None

    @property
    def name(self) -> str:
        return self.node.title

    @property
    def column(self) -> pd.Series:
        if not isinstance(self.design.response, pd.Series):
            raise RlmemError(f'{self.name}: write cbind(successes, failures), and set family="binomial".')
        return self.design.response

    def numbers(self) -> Floats:
        value = read_column(self.column, self.name)
        values = value.per_level(level_numbers(value.levels)) if value.has_levels else value.data.copy()
        if np.isnan(values).any():
            row = int(np.isnan(values).argmax())
            raise RlmemError(
                f'The outcome "{self.name}" must hold numbers, but row {self.design.rows[row] + 1} holds '
                f'"{self.column.iloc[row]}". For categories, set family="binomial" or "ordinal".'
            )
        return values


def require_values(name: str, values: Floats, rows: Integers, valid: np.ndarray, wanted: str) -> None:
    """Refuse the first of `values` that is not `valid`, by its place among the data's `rows`."""
    if not valid.all():
        first = valid.argmin()
        raise RlmemError(f'"{name}" must hold {wanted}, but row {rows[first] + 1} holds {values[first]:g}.')


def read_weights(design: Design, column: str) -> Floats:
    weights = numeric_column(design.source, column)[design.rows]
    wanted = "weights above 0 (leave out a row that is not to count)"
    require_values(column, weights, design.rows, (weights > 0) & np.isfinite(weights), wanted)
    return weights


def as_counts(name: str, values: Floats, rows: Integers) -> Floats:
    whole = np.round(values)
    require_values(
        name, values, rows, (whole >= 0) & (np.abs(values - whole) <= 1e-7), "counts (whole numbers, 0 or more)"
    )
    return whole
