"""A mixed model that remembers how its data came from a learning fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.formula import expression_columns, parse_formula
from rlmem.learning.learning_fit import LearningFit
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.mixed_model import mixed_model
from rlmem.mixed.model.autocorrelation import read_ar1
from rlmem.mixed.model.settings import Settings
from rlmem.mixed.refit.refits import sound_fit
from rlmem.pipeline.dependence import columns_of, held_columns, learnt_columns, refuse_old_values
from rlmem.pipeline.recipe import LEARNT_TABLES, Recipe
from rlmem.pipeline.steps import MAIN_TABLE, Graph, Made, Route, Work
from rlmem.pipeline.table_spec import TableSpec
from rlmem.pipeline.table_step import TableStep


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
    if isinstance(settings.get("weights"), str):
        last.append(settings["weights"])
    wanted = dict.fromkeys(last)
    for name, expression in reversed(list(columns.items())):
        wanted.pop(name, None)
        wanted |= dict.fromkeys(expression_columns(expression))

    recipe = _stated_recipe(data.reset_index(drop=True), learning, on, list(wanted), dict(columns), where)
    notes: list[str] = []
    # Only this walk is certain to be on the real people, so only it knows their columns and checks the IDs named.
    participant = learning.trials.task.participant
    renamed = [ours for ours, theirs in on.items() if theirs == participant] if isinstance(on, Mapping) else []
    work = replace(recipe.work, id_columns=frozenset([participant, *renamed]))
    for step in recipe.graph:
        work.made[step.name] = step.make(work)
        notes += work.made[step.name].notes
    fit = mixed_model(formula, recipe.data if where else recipe.data.set_axis(data.index), **settings)
    fit = replace(fit, notes=(*learning.caveats, *notes, *fit.notes), caveats=(*learning.caveats, *fit.caveats))
    return with_recipe(fit, recipe)


def _stated_recipe(
    data: pd.DataFrame, learning: LearningFit, on: Any, wanted: list[str], columns: dict[str, str], where: str | None
) -> Recipe:
    task, source, details = learning.trials.task, learning.trials.data, learning.details
    if not isinstance(on, str | Mapping | list | tuple | None):
        raise RlmemError(f"on: give the key columns, or a mapping from their names in data, not {on!r}.")
    keys = dict(on) if isinstance(on, Mapping) else {key: key for key in as_list(on) or task.keys}
    require_columns(source, keys.values(), "the learning trials")
    if task.participant not in keys.values():
        raise RlmemError(f'on: the keys must include the participant, "{task.participant}".')
    own_keys = [task.participant, *learning.trials.by]
    by_person = [name for name in wanted if name in details["participants"] and name not in own_keys]
    by_trial = [name for name in wanted if name in details["trials"] and name not in (*task.keys, *by_person)]
    if twice := [name for name in (*by_person, *by_trial) if name in data]:
        raise RlmemError(
            f'data already has a column "{twice[0]}", and so has the learning fit. Pass the table as it was before any '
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
    made = {
        "data": Made(tables={MAIN_TABLE: data}),
        "learning table": Made(tables={MAIN_TABLE: source}),
        "learning": Made(tables={part: details[part] for part in LEARNT_TABLES}),
    }
    graph = Graph(TableStep.of(name, TableSpec.model_validate(spec)) for name, spec in specs.items())
    return Recipe(learning, "learning", "learning table", graph, Work(made=made))


def with_recipe(fit: MixedFit, recipe: Recipe) -> PipelineFit:
    return PipelineFit(**{each.name: getattr(fit, each.name) for each in fields(MixedFit)}, recipe=recipe)


def traced(fit: MixedFit, routes: Sequence[Route]) -> PipelineFit:
    """A study's mixed model, with the route from the one learning fit that its columns depend on."""
    sound_fit(fit)
    recipes = [Recipe(**vars(route)) for route in routes]
    used = [recipe for recipe in recipes if learnt_columns(columns_of(fit), recipe)]
    if not used:
        raise RlmemError(f'fit: no column of "{recipes[0].last}" comes from a learning fit by way of tables and joins.')
    if len(used) > 1:
        names = " and ".join(f'"{recipe.name}"' for recipe in used)
        raise RlmemError(
            f'fit: "{used[0].last}" has columns from {names}. This check can follow only one learning fit.'
        )
    return with_recipe(fit, used[0])


def repeatable(fit: object) -> tuple[PipelineFit, list[str]]:
    """The fit, checked, and those of its columns that depend on the learning parameters."""
    sound_fit(fit)
    if not isinstance(fit, PipelineFit):
        raise RlmemError(
            "fit: this check repeats the steps from the learning fit to the model, which a result of mixed_model does "
            "not hold. Fit the model with pipeline_model."
        )
    moving = learnt_columns(columns_of(fit), fit.recipe)
    refuse_old_values(fit.recipe, held_columns(fit, moving))
    if not moving:
        raise RlmemError("fit: none of its columns depends on the learning parameters, so there is nothing to repeat.")
    return fit, moving
