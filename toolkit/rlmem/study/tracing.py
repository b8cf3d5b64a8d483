"""Reading from a study the steps that lead from a learning fit to one of its mixed models."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.learning.learning_fit import LearningFit
from rlmem.mixed.refit.refits import sound_fit
from rlmem.pipeline.pipeline_model import PipelineFit, learnt_columns, with_recipe
from rlmem.pipeline.recipe import Recipe, needs
from rlmem.study.file.schema import TableSpec
from rlmem.study.own_code import as_table, settings_taken

if TYPE_CHECKING:
    from rlmem.study.graph import Steps


def traced(steps: "Steps", name: str) -> PipelineFit:
    """The study's mixed model `name`, with the recipe from the one learning fit that its columns depend on."""
    fit, stated = sound_fit(steps.result(name)), steps.calls[name][1]
    if steps.study.analyses[name].kind != "mixed_model":
        raise RlmemError(
            f'fit: "{name}" must be an analysis of the kind mixed_model, so that its steps can be followed.'
        )
    last = TableSpec.model_validate({"table": stated["data"], "where": steps.study.analyses[name].where})
    owners = dict.fromkeys(table.partition(".")[0] for table in _upstream(steps, last))
    recipes = [_recipe(steps, owner, name, last) for owner in owners if owner in steps.study.fits]
    used = [recipe for recipe in recipes if learnt_columns(fit, recipe)]
    if not used:
        raise RlmemError(f'fit: no column of "{name}" comes from a learning fit by way of tables and joins.')
    if len(used) > 1:
        names = " and ".join(f'"{recipe.name}"' for recipe in used)
        raise RlmemError(f'fit: "{name}" has columns from {names}. This check can follow only one learning fit.')
    return with_recipe(fit, used[0])


def _upstream(steps: "Steps", spec: TableSpec) -> list[str]:
    """Every table that `spec` needs, each after those that it needs itself."""
    found: dict[str, None] = {}

    def visit(name: str) -> None:
        if name not in found:
            for needed in needs(steps.study.all_tables[name]) if name in steps.study.all_tables else ():
                visit(needed)
            found[name] = None

    for name in needs(spec):
        visit(name)
    return list(found)


def _recipe(steps: "Steps", owner: str, model: str, last: TableSpec) -> Recipe:
    learning, task_table = steps.result(owner), steps.calls[owner][1]["data"]
    assert isinstance(learning, LearningFit)
    roots = {task_table, f"{owner}.participants", f"{owner}.trials"}
    specs: dict[str, TableSpec] = {}
    for name in _upstream(steps, last):
        spec = steps.study.all_tables.get(name)
        if spec is not None and name not in roots and {*roots, *specs}.intersection(needs(spec)):
            specs[name] = spec
    tables = {name: steps.table(name) for spec in (*specs.values(), last) for name in needs(spec)}
    data = tables[str(last.table)]
    tables[model] = steps.shaper.subset(data, last.where, []) if last.where else data
    functions: dict[str, Callable[..., pd.DataFrame]] = {
        name: functools.partial(_call, steps.own_code.find(spec.python), steps.settings["seed"])
        for name, spec in specs.items()
        if spec.python is not None
    }
    return Recipe(learning, owner, task_table, specs | {model: last}, tables, functions)


def _call(function: Callable[..., Any], seed: int, *tables: pd.DataFrame) -> pd.DataFrame:
    try:
        return as_table(function(*tables, **settings_taken(function, {"seed": seed, "jobs": 1})))
    except Exception as error:
        raise RlmemError(f"{getattr(function, '__name__', 'The function')}: {type(error).__name__}: {error}") from error
