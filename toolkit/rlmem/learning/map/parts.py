"""Fitting a model again to a part of each person's responses. The other trials still teach, but are not scored."""

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import is_blank
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.seeds import DEFAULT_SEED
from rlmem.learning.fit_quality import pointwise_loglik
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.map.map_fit import DEFAULT_STARTS, search_all
from rlmem.learning.task.labels import ranks
from rlmem.learning.task.trials import Trials

MOST_FOLDS = 20


def refit(fit: LearningFit, rows: Flags, jobs: int | None) -> tuple[Floats, Flags]:
    """The estimates from these rows alone, by the fit's own search, and whose search converged."""
    starts, seed = int(fit.summary.get("starts") or DEFAULT_STARTS), int(fit.summary.get("seed") or DEFAULT_SEED)
    return search_all(fit.engine, fit.trials.batch.scoring(rows), starts, seed, jobs)


def levels_of(trials: Trials, argument: str, column: str) -> Integers:
    """Each row's level, in sorted order. Every scored trial must have one."""
    require_columns(trials.data, [column])
    blank = is_blank(trials.data[column])[trials.rows] & trials.batch.records["scored"]
    if blank.any():
        raise RlmemError(f'{argument}: "{column}" is blank {trials.where(int(blank.argmax()))}. Fill it in.')
    return ranks(trials.data[column])[trials.rows]


def counted_within_people(trials: Trials, keys: Integers) -> Integers:
    """Each scored row's key as its place, from 0, among the person's own scored keys; -1 on other rows."""
    scored = pd.Series(keys).where(trials.batch.records["scored"])
    return scored.groupby(trials.batch.person).rank(method="dense").fillna(0).to_numpy(np.int64) - 1


def held_out_loglik(fit: LearningFit, held_out: str | int, jobs: int | None) -> tuple[Floats, bool]:
    """Each person's log-likelihood, with every part predicted from the rest; and whether all searches converged."""
    trials, batch, engine = fit.trials, fit.trials.batch, fit.engine
    if isinstance(held_out, str):
        fold = counted_within_people(trials, levels_of(trials, "held_out", held_out))
    else:
        fold = counted_within_people(trials, np.arange(len(batch.records)))
        fold = fold * held_out // batch.responses.clip(1).astype(np.int64)[batch.person]
    if (single := (np.maximum.reduceat(fold, batch.edges[:-1]) == 0)).any():
        raise RlmemError(
            f"held_out leaves nothing to fit for {trials.name(single)}, whose responses are all in one part."
        )
    fold = np.where(fold >= 0, fold % MOST_FOLDS, -1)
    total, converged = np.zeros(len(batch.sizes)), True
    for number in np.unique(fold[fold >= 0]):
        estimates, settled = refit(fit, fold != number, jobs)
        tested, converged = batch.scoring(fold == number), converged and bool(settled.all())
        if fit.specification.response.profiled:  # the likelihood would solve for these anew
            total += batch.totals(pointwise_loglik(engine.trace(tested, estimates)))
        else:
            total += engine.loglik(tested, estimates)
    return np.where(np.isnan(total), -np.inf, total), converged
