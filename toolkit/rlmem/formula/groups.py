"""Random terms: which group each row is in, and the effects that vary over the groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.formula.coding import Coding, check_lookalikes
from rlmem.formula.evaluation import value_of
from rlmem.formula.matrices import INTERCEPT, Columns, model_matrix
from rlmem.formula.operators import by_row
from rlmem.formula.scope import Scope
from rlmem.formula.syntax import Node
from rlmem.formula.terms import Formula, RandomTerm, Terms
from rlmem.formula.values import Value, as_categories, has_two_values, read_categories

# In standard deviations of a predictor.
FAR_FROM_ZERO = 3


@dataclass(frozen=True, eq=False)
class RandomBlock:
    """One random term.

    Attributes:
        group: Its grouping, such as "subject" or "class:school".
        codes: Each row's index into `levels`.
        keys: For each column that makes the grouping, its own value at each level.
        matrix, names: The effects that vary by group (rows x effects).
        sets: The sets of effects that correlate, each as the map (names x its effects) from the matrix to its columns.
        parts: For each level, its label in each factor of the grouping.
    """

    group: str
    codes: Integers
    levels: tuple[str, ...]
    keys: dict[str, np.ndarray]
    matrix: Floats
    names: tuple[str, ...]
    sets: tuple[Floats, ...]
    parts: tuple[tuple[str, ...], ...]

    @property
    def correlated(self) -> bool:
        return len(self.sets) == 1

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of effects that may correlate."""
        reached = [np.count_nonzero(each, axis=1) for each in self.sets]
        return [(i, j) for i, j in combinations(range(len(self.names)), 2) if any(has[i] and has[j] for has in reached)]


def _key_column(factor: Node) -> str | None:
    """The column that a grouping factor simply is."""
    if factor.is_call("factor", "as.factor") and len(factor.parts) == 1:
        factor = factor.parts[0]
    return factor.value if factor.kind == "name" else None


def group_values(factor: Node, scope: Scope) -> Value:
    if (column := _key_column(factor)) is not None:
        value = read_categories(scope.series(column), column)
        return value if factor.kind == "name" else replace(value, kind="factor")
    value = as_categories(by_row(value_of(factor, scope)))
    return replace(value, data=np.broadcast_to(value.data, len(scope.data)))


def _cells(factors: list[Value]) -> tuple[Integers, Integers, tuple[tuple[str, ...], ...]]:
    """Each row's combination of the factors, and for each combination one of its rows and its labels ("" if blank)."""
    codes = np.zeros(len(factors[0].data), dtype=np.intp)
    for value in factors:
        codes = pd.factorize(codes * (len(value.levels) + 1) + value.codes, sort=True)[0]
    example = np.empty(codes.max(initial=-1) + 1, dtype=np.intp)
    example[codes] = np.arange(len(codes))
    labels = (np.array([*value.levels, ""], dtype=object)[value.codes[example]] for value in factors)
    return codes, example, tuple(zip(*labels, strict=True))


def random_block(
    term: RandomTerm, groups: Mapping[str, Value], scope: Scope, rows: Integers, effects: Columns
) -> RandomBlock:
    codes, example, parts = _cells([groups[factor.text] for factor in term.factors])
    keys = {}
    for factor, own in zip(term.factors, zip(*parts, strict=True), strict=True):
        column = _key_column(factor)
        keys[column or factor.text] = np.asarray(scope.series(column).array.take(rows[example]) if column else own)
    levels = tuple(":".join(part) for part in parts)
    unit = np.eye(len(effects.names))
    sets = (unit,) if term.correlated else tuple(np.hsplit(unit, len(unit)))
    return RandomBlock(term.group, codes, levels, keys, effects.matrix, effects.names, sets, parts)


def with_centred_sets(
    block: RandomBlock, side: Terms, values: Mapping[str, Value], codings: Mapping[str, Coding]
) -> tuple[RandomBlock, list[str]]:
    """A `||` term that does not depend on an arbitrary zero, with a note if that changes it.

    Effects that are uncorrelated at a reference level force the other levels to vary more than it does. Where they do
    not, the slope's variance is estimated as too small, and its test is significant far too often. So factors, numbers
    with two values and numbers far from zero are centred, and the columns of one term may correlate.
    """
    values, codings, moved = dict(values), dict(codings), []
    for variable in side.variables:
        text, data = variable.text, values[variable.text].data
        if text in codings:
            contrasts = codings[text].contrasts
            codings[text] = replace(codings[text], contrasts=contrasts - contrasts.mean(axis=0))
            moved.append(variable.title)
        elif data.ndim == 1 and has_two_values(data) and data.min() != -data.max():
            values[text] = replace(values[text], data=data - (data.min() + data.max()) / 2)
            moved.append(variable.title)
        elif data.ndim == 1 and abs(data.mean()) > FAR_FROM_ZERO * data.std():
            values[text] = replace(values[text], data=data - data.mean())
            moved.append(variable.title)
    if not moved:
        return block, []
    centred = model_matrix(side, values, codings, len(block.matrix))
    sizes = np.maximum(np.abs(block.matrix).max(axis=0), 1e-300)
    recipe, _, rank, _ = np.linalg.lstsq(block.matrix / sizes, centred.matrix, rcond=1e-10)
    recipe = np.where(np.abs(recipe) < 1e-9 * np.abs(recipe).max(axis=0), 0, recipe) / sizes[:, None]
    # Without the intercept or a lower term, centring would give another model.
    missed = np.abs(block.matrix @ recipe - centred.matrix).max(axis=0)
    is_centred = rank == len(recipe) and (missed <= 1e-6 * np.abs(centred.matrix).max(axis=0)).all()
    recipe = recipe if is_centred else np.eye(len(recipe))
    where = f" at the centre of {', '.join(moved)}" if is_centred else ""
    note = (
        f'With ||, the terms that vary by "{block.group}" are uncorrelated{where}, so that the model depends on no '
        "arbitrary zero or reference level. The columns of one factor may correlate."
    )
    return replace(block, sets=tuple(recipe[:, columns] for columns in centred.terms.values())), [note]


def classic_notes(block: RandomBlock, side: Terms, codings: Mapping[str, Coding]) -> list[str]:
    """On a `||` term that is taken column by column."""
    if not any(variable.text in codings for variable in side.variables):
        return []
    return [
        f'With ||, each of {", ".join(block.names)} has its own variance by "{block.group}" and none are '
        "correlated, so the model depends on the contrasts. Classic lme4 differs: there, || leaves the levels "
        "of a factor correlated."
    ]


def match_block(block: RandomBlock, term: RandomTerm, scope: Scope, effects: Columns) -> RandomBlock:
    """`block` for new rows."""
    position = {part: index for index, part in enumerate(block.parts)}
    cells, _, parts = _cells([group_values(factor, scope) for factor in term.factors])
    codes = np.array([position.get(part, -1) for part in parts], dtype=np.intp)[cells]
    return replace(block, codes=codes, matrix=effects.matrix)


def check_blocks(formula: Formula, blocks: Sequence[RandomBlock], groups: Mapping[str, Value]) -> list[str]:
    """Refuse an effect that is listed twice for a group, and note what may surprise."""
    notes, seen = [], set()
    for term, block in zip(formula.random, blocks, strict=True):
        for name in block.names:
            effect = (frozenset(term.factors), name)
            if effect in seen:
                remedy = f"Write 0 + in the later term, as in (0 + x | {block.group})." if name == INTERCEPT else ""
                raise RlmemError(f'{name} varies by "{block.group}" in two random terms. {remedy or "Remove one."}')
            seen.add(effect)
        for factor in term.factors:
            notes += check_lookalikes(factor, groups[factor.text])
        for column, cells in block.keys.items():
            if cells.dtype.kind == "f" and (cells != np.round(cells)).any():
                notes.append(
                    f'The grouping column "{column}" holds fractions; each distinct value is taken as a group.'
                )
    return notes
