"""Which columns of a model depend on a learning fit.

A step may be the user's own Python, and a column may have been computed before the table was passed in. So the steps
cannot say, and are run again on other parameters to see what changes.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.data.join import partners
from rlmem.learning.learning_fit import LearningFit
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.pipeline.recipe import Recipe, same_rows, tables_at

# With fewer values than this, a participant-level column can follow a parameter's order by chance.
TELLING_VALUES = 8


def columns_of(fit: MixedFit) -> list[str]:
    return list(map(str, fit.design.source))


def learnt_columns(columns: Sequence[str], recipe: Recipe) -> list[str]:
    """Those of the `columns` that change when the parameters do."""
    quick = recipe.making_only(columns)
    return changed_columns(columns, recipe, quick.data_at(recipe.learning, _other_parameters(recipe.learning), {}))


def changed_columns(columns: Sequence[str], recipe: Recipe, other: pd.DataFrame) -> list[str]:
    """Those of the `columns` that differ in the `other` run of the recipe."""
    at = same_rows(recipe.data, other, list(recipe.keys_in(other).values()))

    def differs(name: str) -> bool:
        real, new = recipe.data[name][at >= 0], other[name].take(at[at >= 0])
        codes = pd.factorize(np.concatenate([real.to_numpy(dtype=object), new.to_numpy(dtype=object)]))[0]
        before, after = codes.reshape(2, -1)
        if real.dtype.kind == new.dtype.kind == "f":
            values = [column.to_numpy(dtype=float, na_value=np.nan) for column in (real, new)]
            return bool((np.abs(values[0] - values[1]) > 1e-9 * real.abs().max()).any())
        return bool(((before != after) & (before >= 0) & (after >= 0)).any())

    return [name for name in columns if differs(name)]


def held_columns(fit: MixedFit, moving: Sequence[str]) -> list[str]:
    """The predictors that keep their recorded values."""
    formula = fit.design.formula
    named = [column for variable in (*formula.predictors, *formula.fixed.offsets) for column in variable.columns]
    return [name for name in dict.fromkeys(named) if name in fit.design.source and name not in moving]


def columns_note(moving: Sequence[str], held: Sequence[str]) -> str:
    note = f"Columns that change with each refit: {', '.join(moving)}."
    return f"{note} Unchanged: {', '.join(held)}." if held else note


def follows(values: np.ndarray, source: np.ndarray) -> bool:
    """Whether `values` only rise, or only fall, with `source`: as a copy does, scaled, rounded or cut into levels."""
    known = ~(np.isnan(values) | np.isnan(source))
    values, source = values[known], source[known]
    return any((np.diff(signed[np.lexsort((signed, source))]) >= 0).all() for signed in (values, -values))


def as_numbers(column: pd.Series) -> np.ndarray:
    """A column's values, or codes for its levels; NaN where blank."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    codes = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))[0]
    return np.where(codes < 0, np.nan, codes)


def _other_parameters(learning: LearningFit) -> np.ndarray:
    """Each person's neighbour's estimates, moved a little so that they differ even if everyone's are the same."""
    parameters = np.roll(learning.estimates, 1, axis=0)
    for column, parameter in learning.specification.free.items():
        parameters[:, column] += (parameter.bounds[0] - parameters[:, column]) / (10 + column)
    return parameters


def refuse_old_values(recipe: Recipe, held: list[str]) -> None:
    """Refuse a column that was computed from the fit beforehand: it follows the real values, and no others."""
    learning = recipe.learning
    keys, task = recipe.keys_in(recipe.data), learning.trials.task
    other = tables_at(learning, _other_parameters(learning))
    sources = {"participants": list(learning.columns_at(learning.estimates)[0])}
    sources["trials"] = (
        [*learning.specification.outputs, "value"] if task.trial and set(task.trial) <= set(keys) else []
    )
    for part, names in sources.items():
        at = partners(recipe.data, other[part], {key: name for key, name in keys.items() if key in other[part]})
        for column in held:
            values = as_numbers(recipe.data[column])[at >= 0]
            if part == "participants" and len(np.unique(values)) < TELLING_VALUES:
                continue
            for name in names:
                real, moved = (tables[part][name].to_numpy()[at[at >= 0]] for tables in (learning.details, other))
                if any(
                    follows(values, shape(real)) and not follows(values, shape(moved))
                    for shape in (np.positive, np.abs)
                ):
                    raise RlmemError(
                        f'The column "{column}" was computed from the fitted "{name}" beforehand, so it would keep its '
                        "old values. Derive it in columns, or in the formula."
                    )
