"""What can be known about a fit before it runs: all that is wrong with its trials, and the shape of its tables."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.columns import complete_rows, is_blank, with_columns
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.registry import Rehearsal
from rlmem.core.shrinkage import SHRUNK_WITHIN
from rlmem.learning.hierarchical.cells import cell_columns, checked_cells
from rlmem.learning.hierarchical.populations import specify_hierarchy
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.learning_fit import keyed, quality_columns
from rlmem.learning.map.curvature import estimated_names
from rlmem.learning.models.columns import with_named_columns
from rlmem.learning.models.parameter_tables import given_parameters, parameter_columns, require_parameter_columns
from rlmem.learning.models.specification import Specification, specify
from rlmem.learning.population.effects import effects_of
from rlmem.learning.population.formulas import read_formulas
from rlmem.learning.population.likelihood import require_enough
from rlmem.learning.population.population_fit import awaited_columns
from rlmem.learning.task.task import Task, as_task
from rlmem.learning.task.trials import read_trials

MAP_MEASURES = ("loglik", "log_posterior", "aic", "bic", "n", "flag")
HIERARCHICAL_MEASURES = ("loglik", "waic", "n", "flag", "converged")
CONSTANT = "\0constant"  # a column that no data can have
SAME_FAULT = 45  # characters; after these, two messages on one fault differ in how they describe its row
OTHER_SCALE = 20  # a stated prior this many times off the scaled default was probably meant for other units


def rehearse_fit(arguments: Mapping[str, Any], pending: Collection[str]) -> Rehearsal:
    """For the arguments of `fit_learning`, whose `data` has columns that are `pending` another fit."""
    data, task, hierarchical = arguments["data"], as_task(arguments["task"]), arguments["method"] == "hierarchical"
    model, response, by = arguments["model"], arguments["response"], cell_columns(arguments["by"], task)
    stated = specify_hierarchy if hierarchical else specify
    specification = stated(model, task, response, arguments["extras"], arguments["priors"], arguments["bounds"])
    columns = list(dict.fromkeys([*task.schedule_columns, task.response, task.outcome, *task.forgone]))
    problems, trials = [_refusal(require_columns, data, [column]) for column in columns], None
    if set(pending).isdisjoint([*columns, *by]):
        try:
            trials = with_named_columns(read_trials(data, task), [specification])
        except RlmemError as error:
            # Reading stops at the first fault, so each kind is sought again under a task that overlooks the others.
            problems += [str(error), *(_refusal(read_trials, *probe) for probe in _probes(data, task))]
    distinct: dict[str, str] = {}
    for problem in filter(None, problems):
        distinct.setdefault(problem[:SAME_FAULT], problem)
    found = Rehearsal(problems=tuple(distinct.values()), warnings=_prior_warnings(specification, task, response))
    if _refusal(require_columns, data, task.keys):
        return found

    require_columns(data, by)
    rows = data.dropna(subset=task.keys)
    rows = rows.drop_duplicates(task.keys) if task.trial else rows
    if trials and not isinstance(model, str):
        Engine.on(specification, trials).rehearse(trials.batch)
    if trials and hierarchical:
        checked_cells(specification, trials, by)
    if trials and isinstance(arguments["parameters"], Mapping):
        given_parameters(arguments["parameters"], specification, trials, profiled=False)
    if isinstance(arguments["parameters"], pd.DataFrame):  # its values may await a fit
        require_parameter_columns(arguments["parameters"], specification, profiled=False)
    by_person, by_trial = _awaited_columns(specification, task, rows, hierarchical, arguments["parameters"] is None)
    if by:
        by_person[SHRUNK_WITHIN] = 1.0
    if arguments["method"] == "mixed":
        formulas = read_formulas(arguments["effects"], specification)
        predictors = [column for formula in formulas.values() for column in formula.columns]
        require_columns(data, predictors)
        if not trials or set(pending).intersection(predictors):
            return found
        effects = effects_of(specification, formulas, trials)
        require_enough(effects, trials, np.arange(len(trials.people)))
        by_person, changing = (dict.fromkeys(names, 1.0) for names in awaited_columns(effects))
        by_trial |= changing
    tables = {
        "participants": keyed(rows[[task.participant, *by]].drop_duplicates(), by_person),
        "trials": keyed(task.key_table(rows), by_trial),
    }
    found = replace(found, tables=tables, pending=frozenset(by_person | by_trial))
    return replace(found, notes=trials.notes, model=(specification, trials)) if trials else found


def _probes(data: pd.DataFrame, task: Task) -> Iterator[tuple[pd.DataFrame, Task]]:
    """Tasks that look only at the order of trials, at the outcomes' scale, and at the choices."""
    table = with_columns(data, {CONSTANT: 0.5})
    blind = Task(participant=CONSTANT, trial=(), estimate=CONSTANT, outcome=CONSTANT, trust=CONSTANT)
    keyed, _ = complete_rows(data, [key for key in task.keys if key in data])
    yield (
        table[keyed],
        replace(blind, participant=task.participant, trial=task.trial, reset=task.reset, trust=task.trust),
    )
    participant = task.participant if task.participant in data else CONSTANT
    outcomes = replace(
        blind,
        estimate=task.outcome,
        outcome=task.outcome,
        outcome_range=task.outcome_range,
        trust=(task.outcome, participant),
    )
    yield table, replace(outcomes, participant=participant)
    if task.choice:
        varying = with_columns(table, {CONSTANT: np.linspace(0, 1, len(table))})
        unordered = replace(task, trial=(), outcome=CONSTANT, outcome_range=(0, 1), start=None, forgone=())
        yield varying, replace(unordered, trust=(*task.trust, *task.reset))


def _refusal(check: Callable[..., Any], *arguments: Any) -> str:
    try:
        check(*arguments)
    except RlmemError as error:
        return str(error)
    return ""


def _awaited_columns(
    specification: Specification, task: Task, rows: pd.DataFrame, hierarchical: bool, searched: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a fit adds to the tables of participants and of trials, with 1 wherever there will be a value."""
    parameters = list(parameter_columns(specification, np.ones((1, len(specification.names)))))
    measures = [*parameters, *quality_columns(specification)]
    unanswered = np.any([is_blank(rows[name]) for name in (task.outcome, task.choice) if name in rows], axis=0)
    by_trial: dict[str, Any] = dict.fromkeys(specification.trial_columns, np.where(unanswered, np.nan, 1.0))
    if not hierarchical:
        errors = [f"{name}_se" for name in estimated_names(specification) if searched]
        return dict.fromkeys([*measures, *errors, *MAP_MEASURES], 1.0), by_trial
    limits = [
        f"{name}_hdi_{end}" for name in parameters if name not in specification.unsampled for end in ("low", "high")
    ]
    return dict.fromkeys([*measures, *limits, *HIERARCHICAL_MEASURES], 1.0), by_trial | {"converged": 1.0}


def _prior_warnings(stated: Specification, task: Task, response: str | None) -> tuple[str, ...]:
    default, warnings = specify(stated.model, task, response, stated.extra_names), []
    for index, parameter in stated.scaled.items():
        typical, usual = parameter.density.typical(), default.parameters[index].density.typical()
        if usual > 0 and typical > 0 and not 1 / OTHER_SCALE < typical / usual < OTHER_SCALE:
            warnings.append(
                f'The prior of "{parameter.name}" centres on {typical:.3g}, but about {usual:.3g} suits outcomes from '
                f"{task.outcome_range[0]:g} to {task.outcome_range[1]:g}. Priors are read in the units of the data."
            )
    return tuple(warnings)
