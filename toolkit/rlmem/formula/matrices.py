"""From terms and the values of their variables to a model matrix, column for column as R's `model.matrix`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.wording import name_values
from rlmem.formula.coding import MOST_COLUMNS, Coding
from rlmem.formula.syntax import Node
from rlmem.formula.terms import Terms
from rlmem.formula.values import Value, as_categories, as_numbers

INTERCEPT = "(Intercept)"
MOST_CELLS = 250_000_000


@dataclass(frozen=True)
class Columns:
    """A matrix (rows x columns, column-major), its column names, and the columns of each term."""

    matrix: Floats
    names: tuple[str, ...]
    terms: dict[str, slice]


def model_matrix(side: Terms, values: Mapping[str, Value], codings: Mapping[str, Coding], rows: int) -> Columns:
    plans = term_plans(side, codings)
    endings = [[_endings(variable, values, codings, full) for variable, full in plan] for plan in plans]
    width = int(side.intercept) + sum(math.prod(map(len, parts)) for parts in endings)
    if width > MOST_COLUMNS or width * rows > MOST_CELLS:
        raise RlmemError(
            f"The formula makes {width:,} columns for {rows:,} rows; the limits are {MOST_COLUMNS:,} columns and "
            f"{MOST_CELLS:,} cells. A factor with many levels belongs in a random term."
        )
    transposed = np.empty((width, rows))
    names, terms = ([INTERCEPT], {INTERCEPT: slice(0, 1)}) if side.intercept else ([], {})
    transposed[: len(names)] = 1
    for label, plan, parts in zip(side.labels, plans, endings, strict=True):
        start = len(names)
        # The first variable varies fastest.
        for chosen in product(*reversed(parts)):
            pairs = zip(plan, reversed(chosen), strict=True)
            names.append(":".join(variable.text + ending for (variable, _), ending in pairs))
        block, *others = (_columns(variable, values, codings, full) for variable, full in plan)
        try:
            with np.errstate(over="raise"):
                for other in others:
                    block = (other[:, None, :] * block).reshape(len(other) * len(block), rows)
        except FloatingPointError:
            raise RlmemError(f"The values of {label} are too large to compute with. Rescale its variables.") from None
        terms[label] = slice(start, len(names))
        transposed[terms[label]] = block
    return Columns(transposed.T, tuple(names), terms)


def term_plans(side: Terms, codings: Mapping[str, Coding]) -> list[list[tuple[Node, bool]]]:
    """Each term's variables, and whether each gets a column for every level in place of its contrasts.

    It does when the rest of the term is not part of an earlier term. Without an intercept, so does the first factor.
    """
    plans, earlier = [], [set[str]()]
    absorbed = side.intercept
    for term in side.terms:
        texts, plan = {variable.text for variable in term}, []
        for variable in term:
            is_factor = variable.text in codings
            full = is_factor and not (absorbed and any(texts - {variable.text} <= other for other in earlier))
            absorbed = absorbed or is_factor
            plan.append((variable, full))
        plans.append(plan)
        earlier.append(texts)
    return plans


def _endings(variable: Node, values: Mapping[str, Value], codings: Mapping[str, Coding], full: bool) -> tuple[str, ...]:
    if variable.text in codings:
        return codings[variable.text].levels if full else codings[variable.text].endings
    width = math.prod(values[variable.text].data.shape[1:])
    return tuple(str(index + 1) for index in range(width)) if width > 1 else ("",)


def _columns(variable: Node, values: Mapping[str, Value], codings: Mapping[str, Coding], full: bool) -> Floats:
    """The variable's columns, one to a row of the answer."""
    value = values[variable.text]
    if variable.text not in codings:
        return np.atleast_2d(as_numbers(value).T)
    coding, value = codings[variable.text], as_categories(value)
    strangers = set(value.levels) - set(coding.levels)
    if strangers and (unseen := [level for level in value.used_levels() if level in strangers]):
        raise RlmemError(
            f"The model was not fitted to {name_values(variable.title, unseen)}, only to "
            f"{name_values(variable.title, coding.levels)}."
        )
    table = np.eye(len(coding.levels)) if full else coding.contrasts
    return np.vstack([table, np.full(table.shape[1], np.nan)]).T.take(value.with_levels(coding.levels).codes, axis=1)
