"""Each person's log-likelihood at many points, from the model's trial loop."""

import zlib
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.workers import run_locally
from rlmem.learning.kernel import people as kernel
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.kernel.machine_code import compiled, variant
from rlmem.learning.kernel.people import CUBE, INDICES, MATRIX, MODEL, likelihood_of, person_loglik
from rlmem.learning.learning_fit import no_likelihood
from rlmem.learning.population.effects import Effects
from rlmem.learning.population.estimation import TOO_FEW, NoLikelihoodError, Solution, fit_population
from rlmem.learning.population.points import BLOCK
from rlmem.learning.task.batch import Batch
from rlmem.learning.task.trials import Trials

TRIALS_AT_ONCE = 1_000_000  # passes over a trial in one task
SPARE_PEOPLE = 3
LARGEST_DOUBTFUL_SHARE = 0.05


def solve(
    effects: Effects, trials: Trials, people: Integers, seed: int, jobs: int | None, noise: float | None = None
) -> Solution:
    """The population of these `people`, for whom `effects.design` has its rows."""
    require_enough(effects, trials, people)
    engine, batch = Engine.on(effects.specification, trials), trials.batch
    likelihood = _Likelihood(engine, batch, effects, jobs)
    try:
        return fit_population(
            lambda owners, values: likelihood(people[owners], values),
            effects.design,
            _keys(batch)[people],
            seed,
            noise,
        )
    except NoLikelihoodError as error:
        lost = np.isin(np.arange(len(trials.people)), people[error.people])
        raise no_likelihood(engine, trials, lost) from None


def require_enough(effects: Effects, trials: Trials, people: Integers) -> None:
    responses, specification = trials.batch.responses, effects.specification
    answering = effects.design[responses[people] > 0]
    predictors = max(np.linalg.matrix_rank(rows) if len(rows) else 1 for rows in answering.swapaxes(0, 1))
    if len(answering) < (needed := max(predictors + SPARE_PEOPLE, answering.shape[1] + 1)):
        raise RlmemError(
            f"A population with these parameters and predictors needs at least {needed} people with responses, and "
            f"there are {len(answering)}."
        )
    few = np.isin(np.arange(len(responses)), people) & (responses > 0) & (responses <= specification.k)
    if specification.response.profiled and few.any():
        raise RlmemError(
            f"With {specification.k} responses or fewer, a regression can fit exactly, and would distort the "
            f'population: {trials.name(few)}. Remove those people, or use response="gaussian".'
        )


def doubts(solution: Solution, trials: Trials, people: Integers) -> list[str]:
    """Why the population of these `people` cannot be trusted, if it cannot."""
    found, poor = [], solution.effective_sizes < TOO_FEW
    if not solution.converged:
        found.append(
            "The population of the learning parameters has not converged, so the results cannot be trusted. "
            "Fix a parameter that the task says little about, or use fewer predictors."
        )
    if poor.mean() > LARGEST_DOUBTFUL_SHARE:
        whose = trials.name(np.isin(np.arange(len(trials.people)), people[poor]))
        found.append(
            f"The approximation has failed: a few points carry the whole posterior of {whose}, as happens when a "
            'likelihood is jagged or has several sharp peaks. Simplify the model, or use method="hierarchical".'
        )
    return found


def _keys(batch: Batch) -> Integers:
    """A different number for each person, from their responses and not their ID."""
    responses = np.nan_to_num(batch.records["estimate"]) + batch.records["slot"]
    sums = pd.Series([zlib.crc32(responses[first:last].tobytes()) for first, last in pairwise(batch.edges)])
    return (sums + 2**32 * sums.groupby(sums).cumcount()).to_numpy()


class _Likelihood:
    """Parameters are computed once for each of a person's cells: their distinct rows of `effects.within`."""

    def __init__(self, engine: Engine, batch: Batch, effects: Effects, jobs: int | None) -> None:
        self.engine, self.batch, self.effects, self.jobs = engine, batch, effects, jobs
        self.cell, self.cells = np.empty(0, dtype=np.int64), np.empty((len(batch.sizes), 1, 0))
        if effects.slope_names:
            self.engine = engine.by_trial
            found = [np.unique(effects.within[a:b], axis=0, return_inverse=True) for a, b in pairwise(batch.edges)]
            most = max(len(rows) for rows, _ in found)
            self.cells = np.array([np.pad(rows, [(0, most - len(rows)), (0, 0)]) for rows, _ in found])
            self.cell = np.concatenate([cell.ravel() for _, cell in found]).astype(np.int64)
        self.function = compiled(variant(_logliks, (kernel,)), MATRIX(MODEL, INDICES, CUBE, INDICES))
        self.typical = effects.specification.typical(len(batch.sizes))

    def __call__(self, owners: Integers, values: Floats) -> Floats:
        at_once = max(1, TRIALS_AT_ONCE * len(self.batch.sizes) // (BLOCK * len(self.batch.records)))

        def evaluate(first: int) -> Floats:
            whose = owners[first : first + at_once].astype(np.int64)
            parameters = self.effects.parameters(values[first : first + at_once].swapaxes(1, 2))
            table = self.effects.at(parameters[:, :, None], self.cells[whose, None])
            table = table.reshape(-1, *table.shape[2:])
            return self.engine.call(self.function, self.batch, self.typical, whose, table, self.cell)

        return np.concatenate(run_locally(evaluate, range(0, len(owners), at_once), jobs=self.jobs, threads=True))


def _logliks(model: Any, owners: Integers, table: Floats, cell: Integers) -> Floats:
    """(blocks, points) from a `table` (blocks * points, cells, k). `cell` is empty if no parameter changes."""
    likelihood, edges, k = likelihood_of(model), model[3], table.shape[2]
    logliks = np.empty((len(owners), len(table) // len(owners)))
    for block, person in enumerate(owners):
        own = cell[edges[person] : edges[person + 1]]
        by_trial = np.empty(max(len(own), 1) * k)
        for point in range(logliks.shape[1]):
            cells = table[block * logliks.shape[1] + point]
            for trial in range(max(len(own), 1)):
                row = own[trial] if len(own) else 0
                for column in range(k):
                    by_trial[trial * k + column] = cells[row, column]
            logliks[block, point] = person_loglik(likelihood, person, by_trial)
    return logliks
