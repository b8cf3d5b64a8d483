"""Refusing a simulation that would replay what in truth followed from the choices."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from rlmem.core.array_types import Flags, Integers
from rlmem.core.errors import RlmemError
from rlmem.learning.models.code import usage
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.doubts import overruled
from rlmem.learning.task.labels import Labels
from rlmem.learning.task.trials import Trials

WINDOW = 40  # trials are compared within stretches this long, so that trends over time are no evidence
FALSE_ALARM = 1e-7
LEAST_LOG_ODDS = 0.5  # a weaker link can come from learning within a stretch, where many people have one order
MOST_CELLS = 400  # pairs of a cause and an effect that are tested; the commonest are taken
MOST_LEVELS = 50  # of a covariate; one with more is split at its median


def refuse_replay(specification: Specification, trials: Trials) -> None:
    """Test the recorded trials: does anything that the model will be shown again depend on the response before it?"""
    task, records, model = trials.task, trials.batch.records, specification.model
    if not task.choice or task.choice not in trials.data or trials.data[task.choice].isna().all():
        return
    drawn, names = specification.drawn, specification.usage.names
    read = [name for name in task.covariates if name in names or "covariates" in names]
    shown = {name: _levels(trials, name) for name in dict.fromkeys([*task.cues, *read]) if name in trials.data}
    if task.options:
        shown[task.options[0]] = _combined(*np.sort(trials.offers.codes, axis=1).T)
    free = ~records["missed"] & ~records["forced"]
    choice = trials.offers.codes[np.arange(len(free)), records["slot"]]
    stretch = (
        trials.batch.person * len(free) + (np.arange(len(free)) - trials.batch.edges[trials.batch.person]) // WINDOW
    )
    setting = _combined(stretch, *(shown[name] for name in (*task.cues, *task.options[:1]) if name in shown))
    person, follows = trials.batch.person, np.append(records["position"][1:] > 1, False)
    causes = {"choice": choice, "outcome": records["outcome"] > sum(task.outcome_range) / 2}
    before_choice = usage(model.before, model.log_odds, model.likelihood).names

    def refuse(name: str, what: str, cause: str) -> None:
        raise RlmemError(
            f"In these trials {what} depends on the {cause} before it, so a simulation cannot replay it. Say how it "
            f"comes about in the environment of a model of your own. {overruled(task, name)}"
        )

    for name, levels in shown.items():
        if name in drawn or name in task.trust:
            continue
        what = "what is on offer" if name in task.options else f'the state "{name}"'
        open_to_choice = free & ~_shared_order(levels, trials.batch.edges)[person]
        for cause, values in causes.items():
            if _depends(np.roll(levels, -1), values, _combined(setting, levels), person, open_to_choice & follows):
                refuse(name, what, cause)
        after_choice = name in read and not {name, "covariates"} & before_choice
        if after_choice and _depends(levels, choice, _combined(setting, np.roll(levels, 1)), person, open_to_choice):
            refuse(name, what, "choice")
    if task.outcome not in task.trust and _depends(np.isnan(records["outcome"]), choice, setting, person, free):
        raise RlmemError(
            f'In these trials, whether "{task.outcome}" is blank depends on the choice, so a simulation cannot replay '
            f"the blanks. Simulate on the trials without responses and outcomes, with an environment that sets "
            f"trial.outcome only where one is shown. {overruled(task, task.outcome)}"
        )


def _levels(trials: Trials, name: str) -> Integers:
    column = trials.data[name].take(trials.rows)
    if name not in trials.task.cues and pd.api.types.is_numeric_dtype(column) and column.nunique() > MOST_LEVELS:
        column = column > column.median()
    return Labels().encode(column) + 1


def _shared_order(levels: Integers, edges: Integers) -> Flags:
    """Who met the same levels in the same order as someone else, so that no choice can have decided it."""
    return pd.Series([own.tobytes() for own in np.split(levels, edges[1:-1])]).duplicated(keep=False).to_numpy()


def _combined(*keys: Integers) -> Integers:
    """A code for each combination."""
    joint = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        codes, levels = pd.factorize(key)
        joint = pd.factorize(joint * len(levels) + codes)[0]
    return joint


def _depends(
    effect: Integers | Flags, cause: Integers | Flags, strata: Integers, person: Integers, used: Flags
) -> bool:
    """Mantel-Haenszel tests of each pair of levels: pooled, and summed over people, whose mappings may differ."""
    if not used.any() or (effect[used] == effect[used][0]).all():
        return False
    effect, cause, strata = (pd.factorize(values[used])[0] for values in (effect, cause, strata))
    size, owner = np.bincount(strata), np.zeros(strata.max() + 1, dtype=np.int64)
    owner[strata] = person[used]
    most = int(MOST_CELLS**0.5)
    causes, effects = (np.argsort(-np.bincount(codes), kind="stable")[:most] for codes in (cause, effect))
    if len(causes) == 2:  # the second would give the same test
        causes = causes[:1]
    lowest, shares = 1.0, {level: np.bincount(strata, effect == level) / size for level in effects}
    for first in causes:
        caused = cause == first
        of_cause = np.bincount(strata, caused)
        spread = of_cause * (size - of_cause) / (size - 1).clip(1)
        for level, share in shares.items():
            both = np.bincount(strata[caused & (effect == level)], minlength=len(size))
            excess, variance = (
                np.bincount(owner, both - of_cause * share),
                np.bincount(owner, spread * share * (1 - share)),
            )
            if variance.sum() >= 5 and abs(excess.sum()) > LEAST_LOG_ODDS * variance.sum():
                lowest = min(lowest, 2 * ndtr(-abs(excess.sum()) / np.sqrt(variance.sum())))
            if (informed := variance >= 2).any():
                people, squares = informed.sum(), (excess[informed] ** 2 / variance[informed]).sum()
                if squares - people > LEAST_LOG_ODDS**2 * variance[informed].sum():
                    lowest = min(lowest, chdtrc(people, squares))
    return lowest * len(causes) * len(effects) < FALSE_ALARM
