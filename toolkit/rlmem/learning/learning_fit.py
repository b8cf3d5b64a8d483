"""A fitted learning model, and what the two ways of fitting one have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.learning import fit_quality as diagnostics
from rlmem.learning.kernel.compiled_model import Engine, Trace
from rlmem.learning.models.parameter_tables import parameter_columns
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.labels import Labels
from rlmem.learning.task.trials import Trials

FEWEST_AT_CHANCE = 3  # one or two people may just have guessed


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearningFit(Result):
    """A fitted learning model: see `fit_learning`. The further fields let it be compared and simulated."""

    specification: Specification
    trials: Trials
    estimates: Floats

    @cached_property
    def engine(self) -> Engine:
        return Engine.on(self.specification, self.trials)

    def simulated_parameters(self, copies: Integers, generator: np.random.Generator) -> Floats:
        """The parameters with which each copy of one person is simulated."""
        return self.estimates[copies]

    def columns_at(self, parameters: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The columns of people and of the batch's trials that follow from other `estimates`."""
        engine, parameters = self.engine, parameters.copy()
        if self.specification.response.profiled:
            engine.loglik(self.trials.batch, parameters)
        return parameter_columns(self.specification, parameters), engine.trace(self.trials.batch, parameters)


Fits = Mapping[str, LearningFit] | Sequence[LearningFit]


def named_fits(fits: Fits) -> dict[str, LearningFit]:
    """The fits by name."""
    members = list(fits.values()) if isinstance(fits, Mapping) else fits
    if not (isinstance(members, list | tuple) and members and all(isinstance(fit, LearningFit) for fit in members)):
        raise RlmemError("fits must be a dict or a list of results of fit_learning.")
    names = list(map(str, fits)) if isinstance(fits, Mapping) else [fit.specification.name for fit in members]
    if len(set(names)) < len(names):
        raise RlmemError(f"fits has one name twice in {names}. Pass a dict, with a different name for each fit.")
    return dict(zip(names, members, strict=True))


def keyed(keys: pd.DataFrame, *groups: dict[str, Any]) -> pd.DataFrame:
    """The user's key columns followed by ours, none of which may replace another."""
    names = [*keys.columns, *(name for group in groups for name in group)]
    for name in names:
        if names.count(name) > 1:
            raise RlmemError(f'The results have their own "{name}". Rename your column or parameter of that name.')
    return with_columns(keys, {name: values for group in groups for name, values in group.items()})


def trial_table(specification: Specification, trials: Trials, output: Trace) -> pd.DataFrame:
    """The keys of every row of the data, with its `trial_columns`. Whoever gave no responses has none."""
    batch = trials.batch
    if specification.model.likelihood:
        output = output | {"loglik": np.where(batch.records["scored"], diagnostics.pointwise_loglik(output), np.nan)}
    answered = (batch.responses > 0)[batch.person]
    columns = {name: np.where(answered, output[name], np.nan) for name in specification.trial_columns}
    return keyed(trials.task.key_table(trials.data), {name: trials.in_data_order(x) for name, x in columns.items()})


def quality_columns(specification: Specification) -> tuple[str, ...]:
    """The measures that `response_quality` gives."""
    if specification.response.log_odds:
        return "loglik_chance", "pseudo_r2", "mean_probability"
    return () if specification.model.likelihood else ("r",)


def response_quality(
    engine: Engine, trials: Trials, estimates: Floats, output: Trace
) -> tuple[Floats, dict[str, Floats], dict[str, Flags]]:
    """How many responses each person gave, measures of how well they are fitted, and flags."""
    specification, batch, loglik = engine.specification, trials.batch, engine.loglik(trials.batch, estimates)
    if not np.isfinite(loglik).all():
        raise no_likelihood(engine, trials, ~np.isfinite(loglik), estimates)
    n, columns, flags = batch.responses, dict[str, Floats](), dict[str, Flags]()
    if specification.response.log_odds:
        of_choices = np.where(n > 0, loglik - batch.totals(np.nan_to_num(output["loglik"])), np.nan)
        columns, flags = diagnostics.choice_quality(batch, of_choices, output["probability"], specification.k)
    elif not specification.model.likelihood:
        columns, flags = diagnostics.estimate_quality(batch, output["value"])
    return n, columns, {diagnostics.ONE_ANSWER: diagnostics.one_answer(batch, bool(trials.task.choice))} | flags


def flagged(trials: Trials, flags: dict[str, Flags]) -> tuple[dict[str, Flags], list[str]]:
    """The flags, of which someone without responses gets only that one, and a note on each that is raised."""
    answered = trials.batch.responses > 0
    flags = {"no responses": ~answered} | {text: raised & answered for text, raised in flags.items()}
    return flags, [f'Flagged "{text}": {trials.name(raised)}.' for text, raised in flags.items() if raised.any()]


def chance_caveats(specification: Specification, participants: pd.DataFrame) -> tuple[str, ...]:
    """If the model explains nothing for most people, the task is more likely described wrongly than they all guess."""
    flags, choices = participants["flag"][participants["n"] > 0], bool(specification.response.log_odds)
    failed = int(flags.str.contains(diagnostics.AT_CHANCE if choices else diagnostics.NOT_RISING).sum())
    if 2 * failed <= len(flags) or failed < FEWEST_AT_CHANCE or not specification.k:
        return ()
    whom = "participants" if participants[specification.task.participant].is_unique else "participants' cells"
    fault = "predicts choices no better than chance" if choices else "has values that the estimates do not rise with"
    return (
        f"The {specification.name} model {fault} for {failed:,} of {len(flags):,} {whom}, so its parameters and "
        "prediction errors may mean little. Check that the task has a cue if each stimulus is learnt about separately, "
        "a reset if learning starts again, and an outcome that is coded with higher as better.",
    )


def no_likelihood(engine: Engine, trials: Trials, people: Flags, estimates: Floats | None = None) -> RlmemError:
    """It names the first trial that has none, at the `estimates` or, where those are blank, at typical values."""
    specification, batch = engine.specification, trials.batch
    typical = specification.typical(len(people))
    output = engine.trace(batch, typical if estimates is None else np.where(np.isnan(estimates), typical, estimates))
    parts = {"probability": specification.response.log_odds, "loglik": specification.response.likelihood}
    lost = (output["probability"] == 0) | np.any([~np.isfinite(output[name]) for name in parts if parts[name]], axis=0)
    lost &= batch.records["scored"] & people[batch.person]
    first = f" The first such response is {trials.where(int(lost.argmax()))}." if lost.any() else ""
    return RlmemError(
        f'The model "{specification.model.name}" has no finite likelihood for {trials.name(people)}.{first} Check that '
        "the bounds of its parameters allow every response, and that it learns from no blank."
    )


def fingerprints(fit: LearningFit) -> Integers:
    """A number for each person's scored responses and their trial numbers, whatever their order."""
    trials, cells = fit.trials, {}
    for column in (*trials.task.trial, trials.task.response, *sorted(fit.specification.model.responses)):
        labels = Labels()  # hashed as text, so that a column's dtype does not matter
        codes = labels.encode(trials.data[column])
        cells[column] = pd.util.hash_array(np.array(list(labels.codes), dtype=object))[codes]
    hashes = pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).to_numpy()
    return np.add.reduceat(hashes[trials.rows] * trials.batch.records["scored"], trials.batch.edges[:-1])
