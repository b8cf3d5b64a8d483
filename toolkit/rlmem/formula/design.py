"""A formula applied to a table: the rows that are kept, and the matrices of the fixed and random effects."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import is_blank, rows_without, with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.result import Mention
from rlmem.formula.coding import Coding, Contrasts, Reference, check_lookalikes, check_numerals, choose_codings
from rlmem.formula.evaluation import check_spelling, value_of
from rlmem.formula.groups import (
    RandomBlock,
    check_blocks,
    classic_notes,
    group_values,
    match_block,
    random_block,
    with_centred_sets,
)
from rlmem.formula.matrices import model_matrix
from rlmem.formula.mentions import formula_mentions
from rlmem.formula.operators import by_row
from rlmem.formula.scope import Scope
from rlmem.formula.syntax import Node
from rlmem.formula.terms import Formula, parse_formula
from rlmem.formula.values import Value, as_numbers, as_series


@dataclass(frozen=True, eq=False)
class NewRows:
    """The matrices of a `Design` for other data. A blank gives NaN, and a blank or unseen group the code -1."""

    matrix: Floats
    offset: Floats | None
    random: tuple[RandomBlock, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """Everything a fit needs from a formula and a table. All arrays cover the kept rows only.

    Attributes:
        response: The outcome, not yet coded; two columns for `cbind`; None if the formula has none.
        matrix, names: The fixed effects (rows x columns), named and ordered as in R.
        terms: The columns of each term, by its label.
        rows: The positions of the kept rows in the table.
        notes: Rows dropped by cause, and the coding of each factor.
        codings: The levels and contrasts of each categorical variable, by its text.
        widths: The number of columns of each variable, such as 2 for `poly(x, 2)`.
    """

    formula: Formula
    response: pd.Series | pd.DataFrame | None
    matrix: Floats
    names: tuple[str, ...]
    terms: dict[str, slice]
    offset: Floats | None
    random: tuple[RandomBlock, ...]
    rows: Integers
    notes: tuple[str, ...]
    codings: dict[str, Coding]
    widths: dict[str, int]
    _columns: dict[str, Any] = field(default_factory=dict)
    _learnt: dict[str, Any] = field(default_factory=dict)

    @property
    def n(self) -> int:
        return len(self.rows)

    @cached_property
    def source(self) -> pd.DataFrame:
        """The columns that were read, in all rows of the table, as they were at the time."""
        return pd.DataFrame(self._columns)

    @cached_property
    def data(self) -> pd.DataFrame:
        """`source` in the kept rows."""
        return self.source.iloc[self.rows].reset_index(drop=True)

    @cached_property
    def mentions(self) -> tuple[Mention, ...]:
        """For the result of any model of this design."""
        return formula_mentions(self.formula, self.codings, self._columns)

    def for_new(self, data: pd.DataFrame, random: bool = True) -> NewRows:
        """The matrices for other rows, with the scaling, polynomials and levels of the fitted ones."""
        scope, formula = Scope(data, dict(self._learnt), is_new=True), self.formula
        variables = (*(formula.predictors if random else formula.fixed.variables), *formula.fixed.offsets)
        values = {variable.text: _variable(variable, scope) for variable in variables}
        for value in values.values():
            scope.refuse_faults(_unusable(value))
        terms = zip(self.random, formula.random, strict=True) if random else ()
        blocks = tuple(
            match_block(block, term, scope, model_matrix(term.effects, values, self.codings, len(data)))
            for block, term in terms
        )
        matrix = model_matrix(formula.fixed, values, self.codings, len(data)).matrix
        return NewRows(matrix, _offset(formula, values), blocks)

    def for_changed(self, columns: Mapping[str, Any]) -> NewRows:
        """The matrices of the kept rows, for other values in some columns of `source`. The groups stay."""
        scope, formula = Scope(with_columns(self.source, columns), dict(self._learnt), is_new=True), self.formula
        values = self._kept_values((*formula.predictors, *formula.fixed.offsets), scope)
        blocks = tuple(
            replace(block, matrix=model_matrix(term.effects, values, self.codings, self.n).matrix)
            for block, term in zip(self.random, formula.random, strict=True)
        )
        return NewRows(
            model_matrix(formula.fixed, values, self.codings, self.n).matrix, _offset(formula, values), blocks
        )

    def matrix_of(self, terms: str) -> Floats:
        """The matrix of other terms in the columns of `source`, for the kept rows and with the default contrasts."""
        side = parse_formula(f"~ {terms}").fixed
        values = self._kept_values(side.variables, Scope(self.source))
        return model_matrix(side, values, choose_codings(side.variables, values, None, None), self.n).matrix

    def _kept_values(self, variables: Iterable[Node], scope: Scope) -> dict[str, Value]:
        values = {variable.text: _variable(variable, scope) for variable in variables}
        return {text: replace(value, data=value.data[self.rows]) for text, value in values.items()}


def build_design(
    formula: str | Formula,
    data: pd.DataFrame,
    *,
    reference: Reference = None,
    contrasts: Contrasts = None,
    also_needed: Iterable[str] = (),
    centre_uncorrelated: bool = False,
) -> Design:
    """Apply a formula to a table, as R's `model.frame` and `model.matrix` do.

    Variables are evaluated on all rows, so that `scale(x)` uses every value of x. Then rows with a blank are dropped,
    and levels that are left without rows.

    Args:
        reference: The reference level by predictor. Under sum contrasts it is the level coded -1.
        contrasts: "treatment", "sum", "helmert" or "poly", for all factors or by predictor. The default is R's:
            polynomial for ordered factors, else treatment.
        also_needed: Further columns that a row must have to be kept.
        centre_uncorrelated: Read `||` in a way that does not depend on reference levels.
    """
    formula = formula if isinstance(formula, Formula) else parse_formula(formula)
    scope = Scope(data)
    check_spelling(formula.text, formula.tree, scope)
    values, faulty = {}, np.zeros(len(data), dtype=bool)
    blanks: list[tuple[str, tuple[str, ...], Flags]] = []
    for variable in formula.variables:
        earlier = len(scope.faults)
        value = values[variable.text] = _variable(variable, scope)
        blank = value.blank
        # A row that is undefined, as in log(-1), is not blank: it is refused below unless it is dropped anyway.
        for fault in scope.faults[earlier:]:
            undefined = fault.among(_unusable(value))
            faulty, blank = faulty | undefined, blank & ~undefined
        blanks.append((variable.title, variable.columns, blank))
    groups = {factor.text: group_values(factor, scope) for factor in formula.groupings}
    blanks += [(factor.title, factor.columns, groups[factor.text].blank) for factor in formula.groupings]
    blanks += [(name, (name,), is_blank(scope.series(name))) for name in also_needed]
    keep, notes = _complete(blanks, scope)
    scope.refuse_faults(keep & faulty)
    rows = np.flatnonzero(keep)
    if len(rows) < len(data):
        values = {text: replace(value, data=value.data[rows]) for text, value in values.items()}
        groups = {text: replace(value, data=value.data[rows]) for text, value in groups.items()}

    notes += _check_variables(formula, values, rows)
    codings = choose_codings(formula.predictors, values, reference, contrasts)
    notes += [coding.note for coding in codings.values()]
    if isinstance(contrasts, str) and not codings:
        notes.append(f'contrasts="{contrasts}" changes nothing, since all predictors are numeric. See factor().')
    fixed = model_matrix(formula.fixed, values, codings, len(rows))
    blocks, on_bars = [], []
    for term in formula.random:
        block = random_block(term, groups, scope, rows, model_matrix(term.effects, values, codings, len(rows)))
        if not term.correlated and centre_uncorrelated:
            block, said = with_centred_sets(block, term.effects, values, codings)
            on_bars += said
        elif not term.correlated:
            on_bars += classic_notes(block, term.effects, codings)
        blocks.append(block)
    notes += check_blocks(formula, blocks, groups) + on_bars
    response = None if formula.response is None else _response(formula.response, values, scope, rows)
    return Design(
        formula=formula,
        response=response,
        matrix=fixed.matrix,
        names=fixed.names,
        terms=fixed.terms,
        offset=_offset(formula, values),
        random=tuple(blocks),
        rows=rows,
        notes=tuple(dict.fromkeys(notes + scope.notes)),
        codings=codings,
        widths={text: math.prod(value.data.shape[1:]) for text, value in values.items()},
        _columns={name: column.array.copy() for name, column in scope.columns.items()},
        _learnt=scope.learnt,
    )


def shared_rows(designs: Iterable[Design]) -> Integers:
    """The positions of the rows that all of them keep."""
    return reduce(partial(np.intersect1d, assume_unique=True), (design.rows for design in designs))


def _variable(variable: Node, scope: Scope) -> Value:
    value = scope.column(variable.value) if variable.kind == "name" else value_of(variable, scope)
    if value.listed:
        by_row(value)
    return value if value.data.ndim else replace(value, data=np.full(len(scope.data), value.data))


def _unusable(value: Value) -> Flags:
    finite = np.isfinite(value.data)
    return ~np.asarray(finite.all(axis=1) if finite.ndim == 2 else finite)


def _complete(blanks: list[tuple[str, tuple[str, ...], Flags]], scope: Scope) -> tuple[Flags, list[str]]:
    """The rows to keep. Each other row is put down to a blank column if there is one, else to the variable."""
    causes: dict[str, Flags] = {}
    for title, columns, blank in blanks:
        if blank.any():
            for column in (name for name in columns if name in scope.columns):
                causes[column] = causes.get(column, False) | (blank & is_blank(scope.series(column)))
            causes[title] = causes.get(title, False) | blank
    keep, notes = rows_without(causes, len(scope.data))
    if not keep.any():
        raise RlmemError(f"No rows are left to analyse. {notes[0] if notes else 'The data are empty.'}")
    return keep, notes


def _check_variables(formula: Formula, values: Mapping[str, Value], rows: Integers) -> list[str]:
    notes = []
    for text, value in values.items():
        if np.isinf(value.data).any():
            raise RlmemError(f"{text} is infinite in row {rows[np.argmax(_unusable(value))] + 1}.")
    for variable in formula.predictors:
        value = values[variable.text]
        if variable.is_call("cbind"):
            raise RlmemError(f'{variable.text} belongs on the left of "~". Join predictors with "+".')
        if value.has_levels:
            check_numerals(variable, value, rows)
            notes += check_lookalikes(variable, value)
    for nesting in (node for side in formula.sides for node in side.nestings):
        outer = values.get(nesting.parts[0].without_brackets().text)
        if outer is not None and outer.kind == "number":
            notes.append(f"{nesting.text} nests one term in the other, as in R. For a ratio, write I({nesting.text}).")
    return notes


def _offset(formula: Formula, values: Mapping[str, Value]) -> Floats | None:
    offsets = [as_numbers(by_row(values[offset.text])) for offset in formula.fixed.offsets]
    return np.sum(offsets, axis=0) if offsets else None


def _response(node: Node, values: Mapping[str, Value], scope: Scope, rows: Integers) -> pd.Series | pd.DataFrame:
    value = values[node.text]
    if node.kind == "name":
        return pd.Series(scope.series(node.value).array.take(rows), name=node.value, copy=False)
    if node.is_call("cbind"):
        return pd.DataFrame(value.data, columns=[part.title for part in node.parts])
    return as_series(by_row(value), pd.RangeIndex(len(rows)))
