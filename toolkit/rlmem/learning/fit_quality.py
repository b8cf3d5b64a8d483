"""How well each person is fitted, and whose estimates should not be taken at face value."""

import itertools

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.learning.kernel.compiled_model import Engine, Trace
from rlmem.learning.models.parameter import Parameter
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.batch import Batch

ONE_ANSWER = "always the same response"
AT_CHANCE = "no better than chance"
NOT_RISING = "estimates do not rise with values"
AT_BOUND = 1e-3  # of the scale that is searched
FLAT = 1e-6  # a log-likelihood that moves less than this over a parameter's range says nothing about it
KINK_PRECISION = 1e-5  # of the outcome range: how near a search comes to a kink
NEARLY_FLAT = 0.5
PROBED_PLACES = (0.02, 0.25, 0.5, 0.75, 0.98)


def pointwise_loglik(trace: Trace) -> Floats:
    """The log-likelihood of each trial's responses; 0 where none is scored."""
    chance, rest = trace["probability"], trace["loglik"]
    return np.log(np.where(np.isnan(chance), 1, chance).clip(1e-300)) + np.where(np.isnan(rest), 0, rest)


def loglik_spread(engine: Engine, batch: Batch, parameters: Floats) -> Floats:
    """How far the log-likelihood moves over each free parameter's range, the others held at their estimates."""
    spread = np.full(parameters.shape, np.inf)
    for column, parameter in engine.specification.free.items():
        probe = parameters.copy()
        logliks = [engine.loglik(batch, probe)]
        for place in PROBED_PLACES:
            probe[:, column] = parameter.value_at(place)
            logliks.append(engine.loglik(batch, probe))
        spread[:, column] = np.ptp(np.nan_to_num(logliks, nan=-1e300, neginf=-1e300), axis=0)
    return spread


def at_bound(parameter: Parameter, values: Floats) -> Floats:
    """-1 at the lower bound, 1 at the upper, and 0 between."""
    return 1.0 * (values >= parameter.value_at(1 - AT_BOUND)) - (values <= parameter.value_at(AT_BOUND))


def parameter_flags(specification: Specification, parameters: Floats, spread: Floats) -> dict[str, Flags]:
    flags = {}
    for column, parameter in specification.free.items():
        name, side, informed = parameter.name, at_bound(parameter, parameters[:, column]), spread[:, column] >= FLAT
        flags[f"{name} not identifiable"] = ~informed
        flags[f"{name} barely identifiable"] = informed & (spread[:, column] < NEARLY_FLAT)
        flags[f"{name} at lower bound"] = informed & (side < 0)
        flags[f"{name} at upper bound"] = informed & (side > 0)
    return flags


def flag_texts(flags: dict[str, Flags]) -> list[str]:
    """Each person's flags as one text."""
    return ["; ".join(itertools.compress(flags, raised)) for raised in zip(*flags.values(), strict=True)]


def choice_quality(
    batch: Batch, loglik: Floats, probability: Floats, k: int
) -> tuple[dict[str, Floats], dict[str, Flags]]:
    """Columns and flags that set the fit against guessing."""
    scored = batch.records["scored"]
    chance = -batch.totals(np.log(np.where(scored, (batch.offers >= 0).sum(axis=1), 1)))
    columns = {
        "loglik_chance": chance,
        "pseudo_r2": 1 - loglik / np.where(chance < 0, chance, np.nan),
        "mean_probability": scored_mean(batch, probability),
    }
    return columns, {AT_CHANCE: loglik - k <= chance}


def one_answer(batch: Batch, choices: bool) -> Flags:
    if choices:
        return _constant(batch, batch.records["slot"]) | _constant(batch, batch.records["chosen"])
    return _constant(batch, batch.records["estimate"])


def estimate_quality(batch: Batch, value: Floats) -> tuple[dict[str, Floats], dict[str, Flags]]:
    """The correlation of estimates with values, and its flags."""
    estimate = batch.records["estimate"]
    x, y = (v - scored_mean(batch, v)[batch.person] for v in (value, estimate))
    scale = np.sqrt(scored_mean(batch, x * x) * scored_mean(batch, y * y))
    r = scored_mean(batch, x * y) / np.where(
        _constant(batch, estimate) | _constant(batch, value) | (scale == 0), np.nan, scale
    )
    return {"r": r}, {NOT_RISING: ~(r > 0)}


def zero_errors_on_kinks(batch: Batch, pe: Floats, span: float) -> None:
    """Set to 0, in place, each prediction error that is 0 but for the search's rounding.

    With two rates, the optimum often lies just where one error changes sign, and the side on which the search stops
    would decide that trial's valence. An error that has shrunk step by step, as for a safe option, keeps its sign.
    """
    tiny = np.abs(pe) < KINK_PRECISION * span
    if (tiny & (pe != 0)).any():
        sizeable = pd.Series(np.where(tiny, np.nan, np.abs(pe)))
        before = sizeable.groupby([batch.person, batch.records["chosen"]]).ffill().to_numpy()
        pe[tiny & (before > 100 * KINK_PRECISION * span)] = 0.0


def scored_mean(batch: Batch, values: Floats) -> Floats:
    """Each person's mean over the scored trials; NaN if there are none."""
    used = batch.records["scored"]
    n = batch.totals(used)
    return batch.totals(np.where(used, values, 0)) / np.where(n > 0, n, np.nan)


def _constant(batch: Batch, values: Floats) -> Flags:
    values = np.where(batch.records["scored"], values, np.nan)
    return np.fmin.reduceat(values, batch.edges[:-1]) == np.fmax.reduceat(values, batch.edges[:-1])
