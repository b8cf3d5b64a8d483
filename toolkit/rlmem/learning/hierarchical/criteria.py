"""What a cell's draws say about its trials: information criteria, and the course of learning."""

import math
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.learning.convergence import effective_size, intervals
from rlmem.learning.fit_quality import pointwise_loglik
from rlmem.learning.hierarchical.sampling import Posterior
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.task.batch import Batch

DRAWS_TRACED = 400
ROWS_AT_ONCE = 30_000  # several draws share a call of compiled code, while their output still fits the cache
DOUBTFUL_VARIANCE = 0.4  # of one response's log-likelihood; above it WAIC is unreliable (Vehtari et al., 2017)
# What decides between hierarchical fits. Each is on the scale of a deviance, so lower is better.
Criterion = Literal["marginal", "dic"]
CRITERION_NAMES = {"marginal": "marginal deviance", "dic": "DIC", "waic": "WAIC"}
MARGINAL_TEXT = (
    "The marginal deviance is -2 times the log of the marginal likelihood, in which the parameters of the people and "
    "of their group are integrated out under the priors, by bridge sampling."
)
CRITERIA_TEXT = (
    "DIC is the mean deviance plus pV, half the variance of the deviance, as in R2jags. WAIC takes single responses "
    "as its points. Both condition on people's own parameters."
)


class Assessment(NamedTuple):
    """Attributes:
    criteria: `dic`, `pv`, `dic_mcse`, `waic`, `waic_penalty`, and how many responses are `doubtful` for WAIC.
    waic: Each person's part of it.
    curves: `measure`, `position`, and the posterior median and HDI of the mean over people and blocks.
    """

    criteria: dict[str, float]
    waic: Floats
    curves: pd.DataFrame


def assess_cell(engine: Engine, batch: Batch, posterior: Posterior) -> Assessment:
    scored, position = batch.records["scored"], batch.records["position"]
    response = engine.specification.response
    measures = ["rate", "inverse_temperature"]
    draws = posterior.spaced(DRAWS_TRACED)
    copies = max(size for size in range(1, max(1, ROWS_AT_ONCE // len(scored)) + 1) if len(draws) % size == 0)
    copied, _ = batch.take(np.tile(np.arange(len(batch.sizes)), copies))
    slots = (position - 1 + position.max() * np.arange(copies)[:, None]).ravel()
    courses, unknown = [], np.full(len(slots), np.nan)
    log_sum, sums, squares = np.full(len(scored), -np.inf), np.zeros(len(scored)), np.zeros(len(scored))
    for parameters in draws.reshape(len(draws) // copies, -1, draws.shape[2]):
        output = engine.trace(copied, parameters)
        loglik = pointwise_loglik(output).reshape(copies, -1)
        highest = np.maximum(log_sum, loglik.max(axis=0))
        log_sum = highest + np.log(np.exp(log_sum - highest) + np.exp(loglik - highest).sum(axis=0))
        sums, squares = sums + loglik.sum(axis=0), squares + (loglik * loglik).sum(axis=0)
        courses.append([_means(slots, output.get(measure, unknown)) for measure in measures])

    variance = (squares - sums * sums / len(draws)).clip(0) / (len(draws) - 1)
    # A regression's own coefficients are integrated out, and each costs what one well-known parameter does.
    profiled = len(response.profiled) * (batch.totals(scored) > 0)
    penalty = batch.totals(variance) + profiled
    waic = 2 * penalty - 2 * batch.totals(np.where(scored, log_sum - math.log(len(draws)), 0))
    deviance = profiled.sum() - 2 * posterior.loglik.sum(axis=0)
    terms = deviance + (deviance - deviance.mean()) ** 2 / 2  # their mean is DIC, so their error is its error
    pv = deviance.var(ddof=1) / 2 + profiled.sum()
    criteria = {
        "dic": deviance.mean() + pv,
        "pv": pv,
        "dic_mcse": terms.std() / math.sqrt(effective_size(terms[None])[0]) if terms.std() else 0.0,
        "waic": waic.sum(),
        "waic_penalty": penalty.sum(),
        "doubtful": int((variance > DOUBTFUL_VARIANCE).sum()),
    }
    keys = pd.MultiIndex.from_product([measures, range(1, position.max() + 1)], names=["measure", "position"])
    by_key = np.hstack(courses).reshape(len(measures), len(draws), -1).swapaxes(1, 2).reshape(len(keys), -1)
    curves = keys.to_frame(index=False).assign(**intervals(by_key))
    return Assessment(criteria, waic, curves.dropna(subset="median"))


def _means(slots: Integers, values: Floats) -> Floats:
    """Of the values that are known, in each slot."""
    known = ~np.isnan(values)
    n = np.bincount(slots, known)
    return np.bincount(slots, np.where(known, values, 0)) / np.where(n > 0, n, np.nan)
