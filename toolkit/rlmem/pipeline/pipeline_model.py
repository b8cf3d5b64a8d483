"""A mixed model that remembers how its data came from a learning fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.data.join import partners
from rlmem.formula import expression_columns, parse_formula
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.models.parameter_tables import parameter_columns
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.mixed_model import mixed_model
from rlmem.mixed.model.autocorrelation import read_ar1
from rlmem.mixed.model.model import Settings
from rlmem.mixed.refit.refits import sound_fit
from rlmem.pipeline.recipe import Recipe, same_rows, tables_at
from rlmem.study.file.schema import TableSpec

# With fewer values than this, a participant-level column can follow a parameter's order by chance.
TELLING_VALUES = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PipelineFit(MixedFit):
    """A mixed model, with the `recipe` by which its data came from a learning fit."""

    recipe: Recipe


def pipeline_model(
    formula: str,
    data: pd.DataFrame,
    learning: LearningFit,
    *,
    on: str | Sequence[str] | Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    where: str | None = None,
    **settings: Any,
) -> PipelineFit:
    """Join a learning fit to `data`, derive columns, and fit a mixed model, keeping the steps for later checks.

    The result is that of `mixed_model`, and `parameter_uncertainty` and `pipeline_power` can repeat it. A study file
    needs no such call, since its joins already state the steps.

    Args:
        data: The memory trials, with nothing that was computed from `learning`. Any other column that is named is
            taken from the fit (`ai`, `pe`, ...) or from the table that it was fitted to.
        on: The keys shared with the learning trials, or a mapping from their names in `data`. By default the task's.
        columns: New columns, in order: `{"size": "abs(pe)"}`.
        where: The rows to keep, after the columns are made.
        settings: Further arguments of `mixed_model`, such as `family`.
    """
    if not isinstance(learning, LearningFit):
        raise RlmemError(f"learning: expected a result of fit_learning, not {type(learning).__name__}.")
    require_columns(data, [])
    for name in settings:
        require_choice("pipeline_model", name, [setting.name for setting in fields(Settings)])
    columns = {} if columns is None else columns
    if not isinstance(columns, Mapping) or not all(isinstance(text, str) for pair in columns.items() for text in pair):
        raise RlmemError('columns: give an expression for each new column, as in {"size": "abs(pe)"}.')
    last = [*parse_formula(formula).columns, *(expression_columns(where) if where is not None else ())]
    if settings.get("ar1") is not None:
        time, groups = read_ar1(settings["ar1"])
        last += [time, *groups]
    wanted = dict.fromkeys(last)
    for name, expression in reversed(list(columns.items())):
        wanted.pop(name, None)
        wanted |= dict.fromkeys(expression_columns(expression))

    recipe = _stated_recipe(data.reset_index(drop=True), learning, on, list(wanted), dict(columns), where)
    notes = list(getattr(learning, "caveats", ()))
    recipe = replace(recipe, tables=recipe.run({}, notes))
    fit = mixed_model(formula, recipe.data if where else recipe.data.set_axis(data.index), **settings)
    return with_recipe(replace(fit, notes=(*notes, *fit.notes)), recipe)


def _stated_recipe(
    data: pd.DataFrame, learning: LearningFit, on: Any, wanted: list[str], columns: dict[str, str], where: str | None
) -> Recipe:
    task, source, details = learning.trials.task, learning.trials.data, learning.details
    listed = task.keys if on is None else [on] if isinstance(on, str) else on
    if not isinstance(listed, Mapping | list | tuple):
        raise RlmemError(f"on: give the key columns, or a mapping from their names in data, not {on!r}.")
    keys = dict(listed) if isinstance(listed, Mapping) else {key: key for key in listed}
    require_columns(source, keys.values(), "the learning trials")
    if task.participant not in keys.values():
        raise RlmemError(f'on: the keys must include the participant, "{task.participant}".')
    own_keys = [task.participant, *learning.trials.by]
    by_person = [name for name in wanted if name in details["participants"] and name not in own_keys]
    by_trial = [name for name in wanted if name in details["trials"] and name not in (*task.keys, *by_person)]
    for name in (name for name in (*by_person, *by_trial) if name in data):
        raise RlmemError(
            f'data already has a column "{name}", and so has the learning fit. Pass the table as it was before any '
            "join, and state what was derived from the fit in columns. If the column is another thing, rename it."
        )
    recorded = [name for name in wanted if name in source and name not in (*data, *by_person, *by_trial)]
    specs: dict[str, dict[str, Any]] = {}
    joins = []
    if by_trial or recorded:
        specs["recorded"] = {"table": "learning table", "keep": [*task.keys, *keys.values(), *recorded]}
        learnt = [{"table": "learning.trials", "on": task.keys, "columns": by_trial}] if by_trial else []
        specs["learning trials"] = {"table": "recorded", "with": learnt}
        joins.append({"table": "learning trials", "on": keys, "columns": [*by_trial, *recorded]})
    if by_person:
        ours = {theirs: name for name, theirs in keys.items()}
        cells = own_keys if learning.trials.people.duplicated().any() else own_keys[:1]
        person = {ours.get(key, key): key for key in cells}
        joins.append({"table": "learning.participants", "on": person, "columns": by_person})
    specs["joined"] = {"table": "data", "with": joins, "columns": columns}
    specs["selected"] = {"table": "joined", "where": where}
    tables = {"data": data, "learning table": source}
    tables |= {f"learning.{part}": details[part] for part in ("participants", "trials")}
    checked = {name: TableSpec.model_validate(spec) for name, spec in specs.items()}
    return Recipe(learning, "learning", "learning table", checked, tables)


def with_recipe(fit: MixedFit, recipe: Recipe) -> PipelineFit:
    return PipelineFit(**{each.name: getattr(fit, each.name) for each in fields(MixedFit)}, recipe=recipe)


def repeatable(fit: object) -> tuple[PipelineFit, list[str]]:
    """The fit, checked, and those of its columns that depend on the learning parameters."""
    sound_fit(fit)
    if not isinstance(fit, PipelineFit):
        raise RlmemError(
            "fit: this check repeats the steps from the learning fit to the model, which a result of mixed_model does "
            "not hold. Fit the model with pipeline_model."
        )
    moving = learnt_columns(fit, fit.recipe)
    _refuse_old_values(fit, held_columns(fit, moving))
    if not moving:
        raise RlmemError("fit: none of its columns depends on the learning parameters, so there is nothing to repeat.")
    return fit, moving


def learnt_columns(fit: MixedFit, recipe: Recipe) -> list[str]:
    """The model's columns that change when the parameters do."""
    return changed_columns(fit, recipe, recipe.data_at(recipe.learning, _other_parameters(recipe.learning), {}))


def changed_columns(fit: MixedFit, recipe: Recipe, other: pd.DataFrame) -> list[str]:
    """The model's columns that differ in the `other` run of its recipe."""
    at = same_rows(recipe.data, other, list(recipe.keys_in(other).values()))

    def differs(name: str) -> bool:
        real, new = recipe.data[name][at >= 0], other[name].take(at[at >= 0])
        codes = pd.factorize(np.concatenate([real.to_numpy(dtype=object), new.to_numpy(dtype=object)]))[0]
        before, after = codes.reshape(2, -1)
        if real.dtype.kind == new.dtype.kind == "f":
            values = [column.to_numpy(dtype=float, na_value=np.nan) for column in (real, new)]
            return bool((np.abs(values[0] - values[1]) > 1e-9 * real.abs().max()).any())
        return bool(((before != after) & (before >= 0) & (after >= 0)).any())

    return [name for name in map(str, fit.design.source) if differs(name)]


def held_columns(fit: MixedFit, moving: Sequence[str]) -> list[str]:
    """The predictors that keep their recorded values."""
    formula = fit.design.formula
    named = [column for variable in (*formula.predictors, *formula.fixed.offsets) for column in variable.columns]
    return [name for name in dict.fromkeys(named) if name in fit.design.source and name not in moving]


def columns_note(moving: Sequence[str], held: Sequence[str]) -> str:
    return f"Columns that change with each refit: {', '.join(moving)}." + f" Unchanged: {', '.join(held)}." * bool(held)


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


def _refuse_old_values(fit: PipelineFit, held: list[str]) -> None:
    """Refuse a column that was computed from the fit beforehand: it follows the real values, and no others."""
    recipe, learning = fit.recipe, fit.recipe.learning
    keys, task = recipe.keys_in(recipe.data), learning.trials.task
    other = tables_at(learning, _other_parameters(learning))
    sources = {"participants": list(parameter_columns(learning.specification, learning.estimates))}
    sources["trials"] = ["pe", "value"] if task.trial and set(task.trial) <= set(keys) else []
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
