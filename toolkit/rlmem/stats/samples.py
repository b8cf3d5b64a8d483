"""Taking checked arguments, numbers and groups out of what a user passes to a classical test."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.columns import complete_rows, numeric_column
from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.core.wording import count, label, name_values
from rlmem.stats.formula import Design
from rlmem.stats.formula.values import alphabetical, level_numbers
from rlmem.stats.inference import Floats
from rlmem.stats.least_squares import is_constant

Names = str | Sequence[str]

FEWEST_RESAMPLES, MOST_RESAMPLES = 100, 2_000_000
MOST_DUMMIES = 500


def as_list(value: object) -> list:
    """An argument that may be one value, several or None, as a list."""
    if value is None:
        return []
    return list(value) if pd.api.types.is_list_like(value) else [value]  # type: ignore[call-overload]


def require_distinct(columns: Sequence[str]) -> None:
    """Refuse a column that is given two roles."""
    for index, column in enumerate(columns):
        if column in columns[:index]:
            raise RlmemError(f'The column "{column}" is named twice. Each column can play one part in the analysis.')


def require_flag(argument: str, value: object) -> None:
    """Refuse anything but true or false, since the text "false" would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise RlmemError(f"{argument}: {value!r} must be true or false.")


def require_resamples(resamples: object) -> None:
    """Refuse a number of bootstrap resamples that gives no interval, or would take for ever."""
    if not isinstance(resamples, numbers.Integral) or not FEWEST_RESAMPLES <= int(resamples) <= MOST_RESAMPLES:
        raise RlmemError(
            f"resamples: {resamples!r} must be a whole number from {FEWEST_RESAMPLES} to {MOST_RESAMPLES:,}."
        )


def is_text(values: pd.Series) -> bool:
    """Whether a column holds categories, not quantities."""
    return not pd.api.types.is_numeric_dtype(values) and pd.api.types.infer_dtype(values) not in (
        "boolean",
        "integer",
        "floating",
        "mixed-integer-float",
        "decimal",
        "empty",
    )


def finite_column(data: pd.DataFrame, column: str) -> Floats:
    """The column as floats, with NaN for blanks. An infinite value is refused with its row."""
    values = numeric_column(data, column)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise RlmemError(f'The column "{column}" is infinite in row {row + 1}. Correct that value or leave it blank.')
    return values


def usable_rows(
    data: pd.DataFrame, numeric: Sequence[str], others: Sequence[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """The named columns in the rows that have them all, `numeric` as floats, and a note on the rows dropped."""
    require_columns(data, [*numeric, *others])
    require_distinct([*numeric, *others])
    keep, notes = complete_rows(data, [*numeric, *others])
    if not keep.any():
        raise RlmemError(" ".join(["There are no rows to analyse.", *notes]))
    columns = {name: finite_column(data, name)[keep] for name in numeric}
    return pd.DataFrame(columns | {name: data[name].array[keep] for name in others}), notes


def linear_outcome(design: Design, analysis: str) -> tuple[Floats, list[str]]:
    """The outcome of a least-squares formula, less any offset, and the notes so far."""
    outcome = design.formula.response
    if design.random:
        raise RlmemError(
            f"formula: {analysis} takes no random terms. Use mixed_model, or one row for each participant."
        )
    if outcome is None or not isinstance(design.response, pd.Series):
        raise RlmemError(f'formula: {analysis} needs one numeric outcome on the left of "~".')
    if outcome.kind == "name":
        y = numeric_column(design.source, outcome.value)[design.rows]
    else:
        y = numeric_column(design.response.to_frame(outcome.text), outcome.text)
    if is_constant(y):
        raise RlmemError(f"The outcome {outcome.text} does not vary.")
    notes = list(design.notes)
    if has_two_values(y):
        notes.append(f"{outcome.text} has only two values: coefficients are changes in its mean, not in log odds.")
    return y - (0 if design.offset is None else design.offset), notes


def has_two_values(values: Floats) -> bool:
    """Whether the values are binary, in any coding."""
    return bool(np.ptp(values) > 0 and ((values == values.min()) | (values == values.max())).all())


def group_codes(values: pd.Series) -> tuple[NDArray[np.intp], list]:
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


def ranks_of(values: Floats) -> Floats:
    """Ranks within each column, from 1, with ties averaged."""
    return pd.DataFrame(values).rank().to_numpy()


def split_rows(data: pd.DataFrame, by: Sequence[str]) -> tuple[pd.DataFrame, list[NDArray[np.intp]]]:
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
    for name in joined.columns[joined.columns.duplicated()]:
        raise RlmemError(f'The column "{name}" has the name of a column of the result. Rename it in the data.')
    return joined


@dataclass(frozen=True)
class Samples:
    """What a test of location compares: one sample, two paired ones or several independent ones."""

    names: list[str]
    values: list[Floats]
    paired: bool
    description: str
    notes: list[str]

    @property
    def term(self) -> str:
        return " - ".join(self.names)

    @property
    def scores(self) -> Floats:
        """The single sample, or the paired differences."""
        return self.values[0] - self.values[1] if self.paired else self.values[0]

    @property
    def independent(self) -> bool:
        return len(self.values) > 1 and not self.paired

    @property
    def n(self) -> int:
        return sum(map(len, self.values)) if self.independent else len(self.scores)


def take_samples(
    data: pd.DataFrame, columns: Names, group: str | None, levels: Sequence | None, participant: str | None, mu: float
) -> Samples:
    """Work out the design of a test of location from its arguments. See `t_test`."""
    names = as_list(columns)
    if not 1 <= len(names) <= (2 if group is None else 1):
        raise RlmemError("columns: name one column, or two paired columns and no group.")
    if levels is not None and group is None:
        raise RlmemError("levels: these are values of a grouping column, so name that column as group.")
    if not isinstance(mu, numbers.Real) or not math.isfinite(mu):
        raise RlmemError(f"mu: {mu!r} must be a number.")
    rows, notes = usable_rows(data, names, [name for name in (group, participant) if name is not None])
    averaged = "" if participant is None else f', averaged within each "{participant}"'
    if group is None:
        means = rows if participant is None else rows.groupby(group_codes(rows[participant])[0])[names].mean()
        description = " against ".join(f'"{name}"' for name in names) + averaged
        values = [means[name].to_numpy() for name in names]
        return Samples([str(name) for name in names], values, len(names) == 2, description, notes)

    codes, chosen = _choose_levels(rows[group], group, levels, notes)
    rows, codes = rows[codes >= 0], codes[codes >= 0]
    description = f'"{names[0]}" by "{group}"{averaged}'
    if participant is None:
        values = [rows[names[0]].to_numpy()[codes == code] for code in range(len(chosen))]
        return Samples(chosen, values, False, description, notes)
    people, ids = group_codes(rows[participant])
    cells = rows[names[0]].groupby([people, codes]).mean().unstack().to_numpy()
    conditions = np.isfinite(cells).sum(axis=1)
    if conditions.max() == 1:
        return Samples(chosen, [column[np.isfinite(column)] for column in cells.T], False, description, notes)
    whole = conditions == len(chosen)
    if whole.mean() < 0.5 or len(chosen) > 2:
        repeated = name_values(participant, (ids[index] for index in np.flatnonzero(conditions > 1)))
        raise RlmemError(
            f'More than one level of "{group}" occurs for {repeated}, but the design is not one of pairs. '
            "Correct the groups, choose two levels that most participants have, or fit a mixed model."
        )
    if not whole.all():
        lacking = name_values(participant, (ids[index] for index in np.flatnonzero(~whole)))
        notes.append(f'Dropped {count(int((~whole).sum()), "participant")} with one level of "{group}": {lacking}.')
    return Samples(chosen, list(cells[whole].T), True, description, notes)


def _choose_levels(
    values: pd.Series, group: str, levels: Sequence | None, notes: list[str]
) -> tuple[NDArray[np.intp], list[str]]:
    """Codes in the order of `levels`, with -1 for rows of other levels."""
    codes, found = group_codes(values)
    present = [label(level) for level in found]
    chosen = present if levels is None else [label(level) for level in as_list(levels)]
    for level in chosen if levels is not None else ():
        require_choice("levels", level, present)
    if len(chosen) < 2 or len(set(chosen)) < len(chosen):
        raise RlmemError(f"group: a comparison needs two or more different levels, not {name_values(group, chosen)}.")
    position = {level: index for index, level in enumerate(chosen)}
    codes = np.array([position.get(level, -1) for level in present])[codes]
    if (codes < 0).any():
        notes.append(f'Left out {count(int((codes < 0).sum()), "row")} with other levels of "{group}".')
    return codes, chosen
