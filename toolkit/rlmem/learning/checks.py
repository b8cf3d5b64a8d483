"""What can be known about a fit before it runs: all that is wrong with its trials, and the shape of its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.columns import complete_rows, is_blank
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.result import Result
from rlmem.learning.fitted import trial_columns
from rlmem.learning.fitting import check_method
from rlmem.learning.hierarchical.cells import split_cells
from rlmem.learning.hierarchical.populations import specify_hierarchy
from rlmem.learning.hierarchical.sampling import Sampling
from rlmem.learning.models import LearningModel, specify
from rlmem.learning.parameters import parameter_columns
from rlmem.learning.task import Task
from rlmem.learning.trials import read_trials

MEASURES = ("loglik", "log_posterior", "aic", "bic", "n", "flag")
MAP_MEASURES = ("log_posterior", "aic", "bic")
LENGTHS = [field.name for field in fields(Sampling)]
CHOICE_MEASURES = ("loglik_chance", "pseudo_r2", "mean_probability")
OTHER_SCALE = 20  # a stated prior this many times off the scaled default was probably meant for other units


def task_problems(data: pd.DataFrame, task: Task) -> tuple[list[str], tuple[str, ...]]:
    """Why `fit_learning` would refuse these trials, and the notes that it would make on them.

    Reading stops at the first fault. So the order of trials, the outcomes' scale and the responses are each tried
    again under a task that overlooks the other two.
    """
    found = []
    roles = [*task.keys, *task.options, *task.covariates, task.response, task.outcome, task.cue, task.forced]
    for column in dict.fromkeys(filter(None, roles)):
        try:
            require_columns(data, [column])
        except RlmemError as error:
            found.append(str(error))
    level = data.assign(**{"\0same": 0.5, "\0one": 1})
    ordering = {"participant": task.participant, "trial": task.trial, "reset": task.reset}
    keyed, _ = complete_rows(data, [key for key in task.keys if key in data])
    scale: dict[str, Any] = {"outcome": task.outcome, "outcome_range": task.outcome_range}
    probes = [
        (data, task),
        (level[keyed], Task(**ordering, estimate="\0same", outcome="\0same")),  # type: ignore[arg-type]
        (
            level,
            Task(
                participant=task.participant if task.participant in data else "\0one",
                trial=(),
                estimate=task.outcome,
                **scale,
            ),
        ),
        (level, replace(task, trial=(), outcome="\0same", outcome_range=(0, 1), start=None) if task.choice else task),
    ]
    for number, (table, probe) in enumerate(probes):
        try:
            notes = read_trials(table, probe).notes
        except RlmemError as error:
            # The same fault, seen under another task, differs only in how its row is described.
            if not any(str(error)[:45] == earlier[:45] for earlier in found):
                found.append(str(error))
        else:
            if number == 0:
                return [], notes
    return found, ()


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
    declared = [*default.model.parameters, *default.response.parameters]
    for index, parameter in stated.free.items():
        typical, usual = parameter.density.typical(), default.parameters[index].density.typical()
        if declared[index].unit and usual > 0 and typical > 0 and not 1 / OTHER_SCALE < typical / usual < OTHER_SCALE:
            notes.append(
                f'The prior of "{parameter.name}" centres on {typical:.3g}, but about {usual:.3g} suits outcomes from '
                f"{task.outcome_range[0]:g} to {task.outcome_range[1]:g}. Priors are read in the units of the data."
            )
    return Result(table=pd.DataFrame(), details=details, notes=tuple(notes))
