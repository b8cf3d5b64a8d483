"""A fitted learning model, and what the two ways of fitting one have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.learning import fit_quality as diagnostics
from rlmem.learning.kernel import loop
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.models.contract import Specification
from rlmem.learning.models.responses import DYNAMIC_SOFTMAX
from rlmem.learning.task.labels import Labels
from rlmem.learning.task.trials import Trials


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearningFit(Result):
    """A fitted learning model: see `fit_learning`. The further fields let it be compared and simulated."""

    specification: Specification
    trials: Trials
    estimates: Floats

    def simulated_parameters(self, copies: Integers, generator: np.random.Generator) -> Floats:
        """The parameters with which each copy of one person is simulated."""
        return self.estimates[copies]


Fits = Mapping[str, LearningFit] | Sequence[LearningFit]


def named_fits(fits: Fits) -> dict[str, LearningFit]:
    """The fits by name."""
    members = list(fits.values()) if isinstance(fits, Mapping) else fits
    if not (isinstance(members, list | tuple) and members and all(isinstance(fit, LearningFit) for fit in members)):
        raise RlmemError("fits must be a dict or a list of results of fit_learning.")
    names = list(map(str, fits)) if isinstance(fits, Mapping) else [fit.specification.model.name for fit in members]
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


def trial_columns(specification: Specification) -> tuple[str, ...]:
    """The columns of `Engine.trace` that the response fills."""
    if not specification.response.chooses:
        return "value", "pe", "rate"
    return loop.OUTPUTS if specification.response.code == DYNAMIC_SOFTMAX else loop.OUTPUTS[:-1]


def trial_table(specification: Specification, trials: Trials, output: Floats) -> pd.DataFrame:
    """The keys of every row of the data, with its `trial_columns`."""
    by_trial = dict(zip(trial_columns(specification), trials.in_data_order(output).T, strict=False))
    return keyed(trials.data[trials.task.keys], by_trial)


def response_quality(
    engine: Engine, trials: Trials, loglik: Floats, output: Floats
) -> tuple[Floats, dict[str, Floats], dict[str, Flags]]:
    """How many responses each person gave, measures of how well they are fitted, and flags."""
    specification, batch = engine.specification, trials.batch
    if not np.isfinite(loglik).all():
        raise no_likelihood(specification, trials, ~np.isfinite(loglik))
    n = batch.responses
    if specification.response.chooses:
        probability = output[:, loop.OUTPUTS.index("probability")]
        return n, *diagnostics.choice_quality(batch, np.where(n > 0, loglik, np.nan), probability, specification.k)
    return n, *diagnostics.estimate_quality(batch, output[:, loop.OUTPUTS.index("value")])


def flagged(trials: Trials, flags: dict[str, Flags]) -> tuple[dict[str, Flags], list[str]]:
    """The flags, of which someone without responses gets only that one, and a note on each that is raised."""
    answered = trials.batch.responses > 0
    flags = {"no responses": ~answered} | {text: raised & answered for text, raised in flags.items()}
    return flags, [f'Flagged "{text}": {trials.name(raised)}.' for text, raised in flags.items() if raised.any()]


def no_likelihood(specification: Specification, trials: Trials, people: Flags) -> RlmemError:
    return RlmemError(
        f'The model "{specification.model.name}" has no finite likelihood for {trials.name(people)}. '
        "Check its step, and the bounds of its parameters."
    )


def fingerprints(trials: Trials) -> Integers:
    """A number for each person's scored responses and their trial numbers, whatever their order."""
    task = trials.task
    cells = {}
    for column in (*task.trial, task.response):
        labels = Labels()  # hashed as text, so that a column's dtype does not matter
        codes = labels.encode(trials.data[column])
        cells[column] = pd.util.hash_array(np.array(list(labels.codes), dtype=object))[codes]
    hashes = pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).to_numpy()
    return np.add.reduceat(hashes[trials.rows] * trials.batch.records["scored"], trials.batch.edges[:-1])
