"""What can be known about a fit before it runs: all that is wrong with its trials, and the shape of its tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.columns import complete_rows, is_blank, with_columns
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.result import Result
from rlmem.learning.fit_learning import check_method
from rlmem.learning.hierarchical.cells import split_cells
from rlmem.learning.hierarchical.populations import populations, specify_hierarchy
from rlmem.learning.hierarchical.sampling import Sampling
from rlmem.learning.learning_fit import trial_columns
from rlmem.learning.models.contract import LearningModel, specify
from rlmem.learning.models.parameter_tables import parameter_columns
from rlmem.learning.task.task import Task
from rlmem.learning.task.trials import read_trials

MEASURES = ("loglik", "log_posterior", "aic", "bic", "n", "flag")
MAP_MEASURES = ("log_posterior", "aic", "bic")
LENGTHS = [field.name for field in fields(Sampling)]
CHOICE_MEASURES = ("loglik_chance", "pseudo_r2", "mean_probability")
CONSTANT = "\0constant"  # a column that no data can have
SAME_FAULT = 45  # characters; after these, two messages on one fault differ in how they describe its row
OTHER_SCALE = 20  # a stated prior this many times off the scaled default was probably meant for other units


def task_problems(data: pd.DataFrame, task: Task) -> tuple[list[str], tuple[str, ...]]:
    """Why `fit_learning` would refuse these trials, and the notes that it would make on them.

    Reading stops at the first fault. So the order of trials, the outcomes' scale and the responses are each tried
    again under a task that overlooks the other two.
    """
    try:
        return [], read_trials(data, task).notes
    except RlmemError as error:
        first = str(error)
    roles = [*task.keys, *task.options, *task.covariates, task.response, task.outcome, task.cue, task.forced]
    found = [_refusal(require_columns, data, [column]) for column in filter(None, roles)]
    found += [first, *(_refusal(read_trials, table, probe) for table, probe in _probes(data, task))]
    distinct: dict[str, str] = {}
    for problem in filter(None, found):
        distinct.setdefault(problem[:SAME_FAULT], problem)
    return list(distinct.values()), ()


def _probes(data: pd.DataFrame, task: Task) -> Iterator[tuple[pd.DataFrame, Task]]:
    """Tasks that look only at the order of trials, at the outcomes' scale, and at the choices."""
    table = with_columns(data, {CONSTANT: 0.5})
    blind = Task(participant=CONSTANT, trial=(), estimate=CONSTANT, outcome=CONSTANT)
    keyed, _ = complete_rows(data, [key for key in task.keys if key in data])
    yield table[keyed], replace(blind, participant=task.participant, trial=task.trial, reset=task.reset)
    participant = task.participant if task.participant in data else CONSTANT
    outcomes = replace(blind, estimate=task.outcome, outcome=task.outcome, outcome_range=task.outcome_range)
    yield table, replace(outcomes, participant=participant)
    if task.choice:
        yield table, replace(task, trial=(), outcome=CONSTANT, outcome_range=(0, 1), start=None)


def _refusal(check: Callable[..., Any], *arguments: Any) -> str:
    try:
        check(*arguments)
    except RlmemError as error:
        return str(error)
    return ""


def empty_fit(
    data: pd.DataFrame,
    model: str | LearningModel,
    task: Task,
    response: str | None = None,
    priors: Mapping[str, str] | None = None,
    bounds: Mapping[str, Any] | None = None,
    method: str = "map",
    by: str | Sequence[str] | None = None,
    **settings: Any,
) -> Result:
    """The rows and columns of `fit_learning`'s tables, with 1 wherever there will be a value, and notes on priors."""
    lengths = {name: settings.get(name) for name in LENGTHS}
    check_method(method, {"by": by, **lengths}, {name: settings.get(name) for name in ("parameters", "starts")})
    hierarchical = method == "hierarchical"
    stated = (specify_hierarchy if hierarchical else specify)(model, task, response, priors, bounds)
    default = specify(model, task, response)
    require_columns(data, task.keys)
    parameters = parameter_columns(stated, np.ones((1, len(stated.names))))
    measures = [*parameters, *MEASURES, *(CHOICE_MEASURES if task.choice else ["r"])]
    rows = data.dropna(subset=task.keys).drop_duplicates(task.keys)
    answered = np.ones(len(rows), dtype=bool)
    for column in (task.outcome, task.choice):
        answered &= ~is_blank(rows[column]) if column in rows else True
    outputs = trial_columns(stated)
    details = {
        "participants": rows[[task.participant]].drop_duplicates().assign(**dict.fromkeys(measures, 1.0)),
        "trials": rows[task.keys].assign(**dict.fromkeys(outputs, np.where(answered, 1.0, np.nan))),
    }
    table = pd.DataFrame({"parameter": [each.name for each in populations(stated)] if hierarchical else [*parameters]})
    if hierarchical:
        Sampling.stated(lengths)
        limits = [f"{name}_hdi_{end}" for name in parameters for end in ("low", "high")]
        added = [*(name for name in measures if name not in MAP_MEASURES), *limits, "waic", "converged"]
        roster = (
            split_cells(read_trials(data, task), by)[0].roster
            if not task_problems(data, task)[0]
            else rows[[task.participant]].drop_duplicates()
        )
        details = {
            "participants": roster.assign(**dict.fromkeys(added, 1.0)),
            "trials": details["trials"].assign(converged=1.0),
        }
    notes = []
    for index, parameter in stated.scaled.items():
        typical, usual = parameter.density.typical(), default.parameters[index].density.typical()
        if usual > 0 and typical > 0 and not 1 / OTHER_SCALE < typical / usual < OTHER_SCALE:
            notes.append(
                f'The prior of "{parameter.name}" centres on {typical:.3g}, but about {usual:.3g} suits outcomes from '
                f"{task.outcome_range[0]:g} to {task.outcome_range[1]:g}. Priors are read in the units of the data."
            )
    return Result(table=table, details=details, notes=tuple(notes))
