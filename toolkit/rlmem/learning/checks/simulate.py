"""Simulating a learning model on a table of trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import with_columns
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.core.seeds import DEFAULT_SEED, require_seed, stream
from rlmem.core.wording import count, label
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.learning_fit import keyed
from rlmem.learning.models.contract import LearningModel, specify
from rlmem.learning.models.parameter_tables import GivenParameters, given_parameters, parameter_columns
from rlmem.learning.task.batch import Batch
from rlmem.learning.task.payoffs import Payoffs, read_payoffs
from rlmem.learning.task.task import Task, as_task
from rlmem.learning.task.trials import Trials, read_trials


@dataclass(frozen=True)
class Simulator:
    """A model on the schedules of some people."""

    engine: Engine
    trials: Trials
    payoffs: Payoffs

    def play(
        self, people: Integers, parameters: Floats, generators: Sequence[np.random.Generator]
    ) -> tuple[Batch, Integers]:
        """Simulate the schedules of `people`, each with its row of `parameters` and its generator.

        Returns the simulated trials, and the rows of the original batch that they stand for.
        """
        batch, rows = self.trials.batch.take(people)
        sizes = np.diff(batch.edges)
        uniform = np.concatenate([g.random((size, 2)) for g, size in zip(generators, sizes, strict=True)]).clip(1e-17)
        draws = uniform[:, 0].copy() if self.trials.task.choice else ndtri(uniform[:, 0])
        self.engine.simulate(batch, parameters, draws, self.payoffs.draw(batch, rows, uniform[:, 1], generators))
        return batch, rows

    def streams(self, seed: int, purpose: str) -> list[np.random.Generator]:
        """A generator for each person, which does not depend on who else is in the table."""
        keys = zip(*(column.tolist() for _, column in self.trials.roster.items()), strict=True)
        return [stream(seed, purpose, *(label(value).strip() for value in key)) for key in keys]


def _check(model: str | LearningModel, task: Any, response: str | None, bounds: Any, seed: int) -> None:
    specify(model, as_task(task), response, bounds=bounds)
    require_seed(seed)


@analysis(check=_check)
def simulate_learning(
    data: pd.DataFrame,
    model: str | LearningModel,
    task: Task | Mapping[str, Any],
    parameters: GivenParameters,
    *,
    response: str | None = None,
    bounds: Mapping[str, Any] | None = None,
    seed: int = DEFAULT_SEED,
) -> Result:
    """Let a model play the trials in `data`.

    Choices are paid by `task.payoffs`. An estimation task without payoffs replays the outcomes in `data`. If `data`
    holds responses, its missed trials stay missed, its forced choices are kept, and trials without an outcome get none.

    Args:
        data: The trials, with or without responses and outcomes.
        model, task, response, bounds: As in `fit_learning`.
        parameters: A table with the participant column and a column for each parameter, or a dict of values for
            everyone. The regression response needs `intercept`, `slope` and `sigma` too.

    Returns:
        `table`: `data`, with simulated responses and outcomes in the task's columns, ready for `fit_learning`. Other
        columns are copied, not recomputed. `details["participants"]`: the generating parameters.
    """
    task = as_task(task)
    specification = specify(model, task, response, bounds=bounds)
    trials = read_trials(data, task, schedule=True)
    values, notes = given_parameters(parameters, specification, trials, profiled=True)
    simulator = Simulator(Engine(specification), trials, read_payoffs(trials))
    batch, _ = simulator.play(np.arange(len(values)), values, simulator.streams(seed, "simulate"))

    records = batch.records
    outcomes = np.where(records["chosen"] >= 0, records["outcome"], np.nan)
    responses = _choices(trials, records["slot"]) if task.choice else trials.in_data_order(records["estimate"])
    table = with_columns(trials.data, {task.response: responses, task.outcome: trials.in_data_order(outcomes)})
    noisy = simulator.payoffs.sd[np.arange(len(records)), records["slot"]] > 0
    if cut := int((noisy & np.isin(outcomes, task.outcome_range)).sum()):
        notes.append(f"{count(cut, 'outcome')} fell outside the outcome range, and took its nearest end.")
    return Result(
        table=table,
        summary={"model": specification.model.name, "participants": len(values), "rows": len(table), "seed": int(seed)},
        details={"participants": keyed(trials.people.to_frame(), parameter_columns(specification, values))},
        method=f"These data were simulated from the {specification.describe()}. {task.describe()}",
        notes=(*trials.notes, *notes),
        id_columns=(task.participant,),
    )


def _choices(trials: Trials, slot: Integers) -> pd.Series:
    """The chosen slots as the user's own labels or position codes."""
    coding = trials.task.choice_coding
    if isinstance(coding, tuple):
        names, codes = list(coding), slot
    else:
        names, codes = trials.offers.labels.values, trials.offers.codes[np.arange(len(slot)), slot]
    placed = np.full(len(trials.data), -1)
    placed[trials.rows] = np.where(slot >= 0, codes, -1)
    return pd.Series(names).reindex(placed).reset_index(drop=True)
