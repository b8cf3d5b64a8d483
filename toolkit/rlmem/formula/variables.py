"""Taking numbers, covariates and groups out of a user's table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlmem.core.arguments import Names, as_list
from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import numeric_column, rows_to_analyse, with_columns
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.numerics.least_squares import is_constant
from rlmem.core.wording import label, quoted
from rlmem.formula.coding import check_spellings
from rlmem.formula.design import Design
from rlmem.formula.evaluation import require_functions
from rlmem.formula.terms import Formula, parse_formula
from rlmem.formula.values import alphabetical, has_two_values, holds_numbers, level_numbers

MOST_DUMMIES = 500


def is_text(values: pd.Series) -> bool:
    """Whether a column holds categories, not quantities."""
    return not holds_numbers(values)


def finite_column(data: pd.DataFrame, column: str) -> Floats:
    """The column as floats, with NaN for blanks. An infinite value is refused with its row."""
    values = numeric_column(data, column)
    if np.isinf(values).any():
        row = np.isinf(values).argmax()
        raise RlmemError(f'The column "{column}" is infinite in row {row + 1}. Correct that value or leave it blank.')
    return values


def usable_rows(
    data: pd.DataFrame, numeric: Sequence[str], others: Sequence[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """The named columns in the rows that have them all, `numeric` as floats, and a note on the rows dropped."""
    require_columns(data, [*numeric, *others])
    columns = {name: finite_column(data, name) for name in numeric} | {name: data[name].array for name in others}
    table = pd.DataFrame(columns)
    keep, notes = rows_to_analyse(table, columns)
    return table if keep.all() else table[keep].reset_index(drop=True), notes


def with_ranked_labels(data: pd.DataFrame, columns: Names, paired: bool = False) -> tuple[pd.DataFrame, list[str]]:
    """The table with each ordered categorical among `columns` as numbers: its labels if they are, else 1, 2, 3..."""
    names = as_list(columns)
    require_columns(data, names)
    scales = {name: data[name].cat.categories for name in names if _is_ordered(data[name])}
    if paired and scales and not all(name in scales and scales[name].equals(scales.get(names[0])) for name in names):
        raise RlmemError(f"columns: {quoted(names, ' and ')} must have the same ordered levels to be compared.")
    ranked, notes = {}, []
    for name, levels in scales.items():
        numbers = level_numbers([label(level) for level in levels])
        if np.isnan(numbers).any() or (np.diff(numbers) <= 0).any():
            numbers = np.arange(1.0, len(levels) + 1)
            notes.append(f'The ordered levels of "{name}" were numbered from 1 to {len(levels)}.')
        ranked[name] = np.append(numbers, np.nan)[data[name].cat.codes]  # a blank has the code -1
    return with_columns(data, ranked) if ranked else data, notes


def _is_ordered(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) and bool(values.dtype.ordered)


def linear_formula(text: str, analysis: str) -> Formula:
    """A formula for least squares, refused if anything is wrong with it that needs no data."""
    formula = parse_formula(text)
    require_functions(formula.tree)
    if formula.random:
        raise RlmemError(
            f"formula: {analysis} takes no random terms. Use mixed_model, or one row for each participant."
        )
    if formula.response is None or formula.response.is_call("cbind"):
        raise RlmemError(f'formula: {analysis} needs one numeric outcome on the left of "~".')
    return formula


def linear_outcome(design: Design) -> tuple[Floats, list[str]]:
    """The outcome of a `linear_formula`, less any offset, and the notes so far."""
    outcome = design.formula.response
    assert outcome is not None and isinstance(design.response, pd.Series)
    if outcome.kind == "name":
        y = numeric_column(design.source, outcome.value)[design.rows]
    else:
        y = numeric_column(design.response.to_frame(outcome.text), outcome.text)
    if is_constant(y):
        raise RlmemError(f"The outcome {outcome.text} does not vary.")
    notes = list(design.notes)
    if has_two_values(y):
        notes.append(
            f"{outcome.text} has only two values: coefficients are changes in its mean, not in log odds. "
            'For those, use regression with family="binomial".'
        )
    return y - (0 if design.offset is None else design.offset), notes


def group_codes(values: pd.Series) -> tuple[Integers, list]:
    """`level_codes` of groups or participants, of which none may be split in two by its spelling."""
    codes, levels = level_codes(values)
    if is_text(values):
        is_declared = isinstance(values.dtype, pd.CategoricalDtype)
        check_spellings(str(values.name), map(label, levels), is_declared, "make the column a factor (categorical)")
    return codes, levels


def level_codes(values: pd.Series) -> tuple[Integers, list]:
    """Each row's position among the levels, and the levels: in declared order, else by size or alphabet."""
    codes, found = pd.factorize(values)
    levels = list(found)
    if isinstance(values.dtype, pd.CategoricalDtype):
        ordered = [level for level in values.cat.categories if level in found]
    else:
        ordered = sorted(levels, key=lambda v: (1, alphabetical(v)) if isinstance(v, str) else (0, v))
    position = {level: index for index, level in enumerate(ordered)}
    return np.array([position[level] for level in levels], dtype=np.intp)[codes], ordered


def covariate_columns(data: pd.DataFrame, covariates: Sequence[str]) -> tuple[Floats, list[str]]:
    """Complete covariates as a matrix, and its columns' names: text becomes a dummy for each level but the first."""
    columns, names = [np.empty((len(data), 0))], []
    for name in covariates:
        if is_text(data[name]):
            codes, levels = group_codes(data[name])
            numerals = np.isfinite(level_numbers([label(level).strip() for level in levels]))
            if len(levels) > 2 and numerals.mean() > 0.5 and not isinstance(data[name].dtype, pd.CategoricalDtype):
                raise RlmemError(
                    f'The covariate "{name}" holds numbers stored as text. Make it numeric or categorical.'
                )
            if len(levels) > MOST_DUMMIES:
                raise RlmemError(
                    f'The covariate "{name}" is text with {len(levels):,} levels, and the limit is {MOST_DUMMIES}. '
                    "If it is a quantity, make it numeric."
                )
            columns.append(np.eye(len(levels))[codes, 1:])
            names += [f"{name}{label(level)}" for level in levels[1:]]
        else:
            columns.append(numeric_column(data, name)[:, None])
            names.append(str(name))
    return np.hstack(columns), names


def split_rows(data: pd.DataFrame, by: Sequence[str]) -> tuple[pd.DataFrame, list[Integers]]:
    """The combinations of `by` that occur, in level order, and the row positions of each."""
    if not by:
        return pd.DataFrame(index=[0]), [np.arange(len(data))]
    codes = np.column_stack([group_codes(data[name])[0] for name in by])
    order = np.lexsort(codes.T[::-1])
    starts = np.flatnonzero(np.diff(codes[order], axis=0, prepend=-1).any(axis=1))
    return data[list(by)].iloc[order[starts]].reset_index(drop=True), np.split(order, starts[1:])


def beside(*tables: pd.DataFrame) -> pd.DataFrame:
    """Tables side by side, refusing a grouping column that has the name of a result."""
    joined = pd.concat([table.reset_index(drop=True) for table in tables], axis=1)
    if joined.columns.has_duplicates:
        name = joined.columns[joined.columns.duplicated()][0]
        raise RlmemError(f'The column "{name}" has the name of a column of the result. Rename it in the data.')
    return joined
