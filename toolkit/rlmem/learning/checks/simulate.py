"""Simulating a learning model on a table of trials."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rlmem.core.array_types import Floats, Integers, Records
from rlmem.core.columns import is_blank, with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.registry import Rehearsal, analysis
from rlmem.core.result import Result
from rlmem.core.seeds import DEFAULT_SEED, require_seed, stream
from rlmem.core.wording import count, label, quoted
from rlmem.data.screening import names_response
from rlmem.learning.checks.replay import refuse_replay
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.learning_fit import keyed
from rlmem.learning.methods import describe_model
from rlmem.learning.models.code import usage
from rlmem.learning.models.columns import with_named_columns
from rlmem.learning.models.contract import LearningModel
from rlmem.learning.models.parameter_tables import (
    GivenParameters,
    given_parameters,
    parameter_columns,
    require_parameter_columns,
)
from rlmem.learning.models.specification import Extras, Specification, specify
from rlmem.learning.task.batch import NONE, Batch
from rlmem.learning.task.payoffs import Payoffs, read_payoffs
from rlmem.learning.task.task import Task, as_task
from rlmem.learning.task.trials import Trials, read_trials


@dataclass(frozen=True)
class Simulator:
    """A model on the schedules of some people. `payoffs` is None if the model sets the outcomes itself."""

    engine: Engine
    trials: Trials
    payoffs: Payoffs | None

    @classmethod
    def of(cls, specification: Specification, trials: Trials) -> "Simulator":
        """Refuses a simulation that cannot be right."""
        model, task, engine = specification.model, trials.task, Engine.on(specification, trials)
        if model.likelihood and not model.draw:
            raise RlmemError(f'The model "{model.name}" has its own likelihood, so simulating it needs its draw.')
        if set(task.cues).intersection(specification.drawn) and engine.layout.cues is None:
            raise RlmemError(
                f'The model "{model.name}" sets a cue, which needs a task with one cue and a fixed set of choices. '
                "Otherwise make the state a covariate, and keep its values in memory."
            )
        refuse_replay(specification, trials)
        pays = task.payoffs is None and "outcome" in usage(model.draw, model.environment).assigned
        payoffs = None if pays else read_payoffs(trials)
        if payoffs and payoffs.decks and engine.layout.cues is not None:
            raise RlmemError(f'The model "{model.name}" sets the cue, so its environment must deal any decks too.')
        return cls(engine, trials, payoffs)

    def play(
        self, people: Integers, parameters: Floats, generators: Sequence[np.random.Generator]
    ) -> tuple[Batch, Integers]:
        """Simulate the schedules of `people`, each with its row of `parameters` and its generator.

        Returns the simulated trials, and the rows of the original batch that they stand for.
        """
        (batch, rows), task, model = self.trials.batch.take(people), self.trials.task, self.engine.specification.model
        records, sizes, paid = batch.records, np.diff(batch.edges), batch.offers.shape[1] if task.forgone else 1
        uniform = np.concatenate([g.random((size, 1 + paid)) for g, size in zip(generators, sizes, strict=True)]).clip(
            1e-17
        )
        records["noise"] = uniform[:, 0] if task.choice else ndtri(uniform[:, 0])
        payoffs = (
            self.payoffs.draw(batch, rows, uniform[:, 1:], generators) if self.payoffs else np.empty((len(rows), 0))
        )

        # Whatever is to be drawn is wiped, so that a draw which forgets something cannot pass.
        numbers = [name for name in model.responses if records.dtype[name].kind == "f"]
        if task.estimate:
            numbers.append("estimate")
        elif not self.engine.specification.response.log_odds:
            records["chosen"][~records["forced"]] = NONE
        for name in numbers:
            records[name][records["scored"]] = np.nan
        logliks = self.engine.simulate(batch, parameters, payoffs)
        for name in numbers:
            if np.isnan(records[name][records["scored"]]).any():
                raise RlmemError(f'The model "{model.name}" left "{name}" unset, or drew values that are not numbers.')
        if task.choice and np.isnan(logliks).any():  # an estimate without noise has no likelihood
            raise RlmemError(f'The model "{model.name}" gave values that are not numbers.')
        return batch, rows

    def streams(self, seed: int, purpose: str) -> list[np.random.Generator]:
        """A generator for each person, which does not depend on who else is in the table."""
        keys = zip(*(column.tolist() for _, column in self.trials.roster.items()), strict=True)
        return [stream(seed, purpose, *(label(value).strip() for value in key)) for key in keys]


def _check(model: str | LearningModel, task: Any, response: str | None, extras: Extras, bounds: Any, seed: int) -> None:
    specify(model, as_task(task), response, extras, bounds=bounds)
    require_seed(seed)


def schedule_for(data: pd.DataFrame, specifications: Sequence[Specification]) -> Trials:
    """A table of trials, with or without responses, ready for these models of one task."""
    drawn = set.intersection(*(set(specification.drawn) for specification in specifications))
    trials = read_trials(data, specifications[0].task, schedule=True, drawn=drawn)
    return with_named_columns(trials, specifications, schedule=True)


def known_trials(fit: object) -> tuple[Specification, Trials] | None:
    """In a check, the model and trials of a fit that is yet to be made, if they could be read."""
    return fit.model if isinstance(fit, Rehearsal) else None


def _rehearse(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    model, task = arguments["model"], as_task(arguments["task"])
    specification = specify(model, task, arguments["response"], arguments["extras"], bounds=arguments["bounds"])
    if isinstance(arguments["parameters"], pd.DataFrame):
        require_parameter_columns(arguments["parameters"], specification, profiled=True)
    if not pending:
        Simulator.of(specification, schedule_for(arguments["data"], [specification]))
    return Rehearsal()


@analysis(check=_check, rehearse=_rehearse)
def simulate_learning(
    data: pd.DataFrame,
    model: str | LearningModel,
    task: Task | Mapping[str, Any],
    parameters: GivenParameters,
    *,
    response: str | None = None,
    extras: str | Sequence[str] | None = None,
    bounds: Mapping[str, Any] | None = None,
    seed: int = DEFAULT_SEED,
) -> Result:
    """Let a model play the trials in `data`.

    Choices are paid by `task.payoffs`. An estimation task without payoffs replays the outcomes in `data`. If `data`
    holds responses, its missed trials stay missed, its forced choices are kept, and trials without an outcome get none.
    States and offers are replayed, unless the model's `environment` sets them; one that followed from the recorded
    choices is refused.

    Args:
        data: The trials, with or without responses and outcomes.
        model, task, response, extras, bounds: As in `fit_learning`.
        parameters: A table with the participant column and a column for each parameter, or a dict of values for
            everyone. The regression response needs `intercept`, `slope` and `sigma` too.

    Returns:
        `table`: `data`, with simulated responses and outcomes in the task's columns, ready for `fit_learning`. Other
        columns are copied, not recomputed. A note names those that seem to tell of the real responses, such as a
        time or accuracy. `details["participants"]`: the generating parameters.
    """
    task = as_task(task)
    specification = specify(model, task, response, extras, bounds=bounds)
    trials = schedule_for(data, [specification])
    values, notes = given_parameters(parameters, specification, trials, profiled=True)
    simulator = Simulator.of(specification, trials)
    batch, _ = simulator.play(np.arange(len(values)), values, simulator.streams(seed, "simulate"))

    records = batch.records
    played = played_columns(trials, records, specification.drawn)
    table = with_columns(trials.data, played)
    if recorded := _recorded_columns(trials, played):
        notes.append(
            f"These columns were copied, and tell of the real responses, not the simulated ones: {quoted(recorded)}. "
            "Compute accuracy anew from the simulated responses."
        )
    if simulator.payoffs:
        noisy = simulator.payoffs.sd[np.arange(len(records)), records["slot"]] > 0
        if cut := int((noisy & np.isin(records["outcome"], task.outcome_range)).sum()):
            notes.append(f"{count(cut, 'outcome')} fell outside the outcome range, and took its nearest end.")
    return Result(
        table=table,
        summary={"model": specification.name, "participants": len(values), "rows": len(table), "seed": int(seed)},
        details={"participants": keyed(trials.people.to_frame(), parameter_columns(specification, values))},
        method=f"These data were simulated from the {specification.describe()}. {describe_model(specification)}",
        notes=(*trials.notes, *notes),
        id_columns=(task.participant,),
    )


def _recorded_columns(trials: Trials, played: Collection[str]) -> list[str]:
    """Beside recorded responses, the columns that are named like one, or are blank just where there was none."""
    task, data = trials.task, trials.data
    if task.response not in data or (missed := is_blank(data[task.response])).all():
        return []
    needed = {*played, *task.schedule_columns, *_texts(task.payoffs)}
    others = [name for name in data.columns[~data.columns.duplicated(keep=False)] if name not in needed]
    return [
        name
        for name in others
        if isinstance(name, str)
        and (names_response(name) or (missed.any() and np.array_equal(is_blank(data[name]), missed)))
    ]


def _texts(entry: object) -> list[str]:
    parts = entry.values() if isinstance(entry, Mapping) else entry if isinstance(entry, list | tuple) else ()
    return [entry] if isinstance(entry, str) else [text for part in parts for text in _texts(part)]


def played_columns(trials: Trials, records: Records, drawn: Sequence[str]) -> dict[str, Any]:
    """What was simulated, by the task's columns and in the data's order."""
    task = trials.task
    columns: dict[str, Any] = {
        task.response: _choices(trials, records["slot"]) if task.choice else trials.in_data_order(records["estimate"]),
        task.outcome: trials.in_data_order(records["outcome"]),
    }
    if len(task.forgone) == 1:
        columns[task.forgone[0]] = trials.in_data_order(np.fmax.reduce(records["forgone"], axis=1))
    elif task.forgone:
        taken = (records["slot"][:, None] == np.arange(len(task.forgone))) & ~np.isnan(records["forgone"]).all(
            axis=1, keepdims=True
        )
        shown = trials.in_data_order(np.where(taken, records["outcome"][:, None], records["forgone"]))
        columns |= dict(zip(task.forgone, shown.T, strict=True))
    for name in drawn:
        values = pd.Series(records[name], trials.rows).reindex(trials.data.index)
        columns[name] = values.mask(values == "")
    return columns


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
