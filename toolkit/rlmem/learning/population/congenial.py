"""Posterior draws of any fit's parameters, from a population that knows another model's person-level predictors."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.formula import Formula, parse_formula
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.population.effects import effects_of
from rlmem.learning.population.estimation import Solution
from rlmem.learning.population.formulas import changes_within
from rlmem.learning.population.likelihood import doubts, solve
from rlmem.learning.population.population_fit import PopulationFit
from rlmem.learning.population.posterior import joint_draws
from rlmem.learning.task.batch import Batch
from rlmem.learning.task.labels import ranks
from rlmem.learning.task.trials import Trials

CELL = ".cell"
# With more Monte Carlo error than this in the population, the seed moves a corrected t by 0.1 or more.
NOISE_IN_DRAWS = 0.04


@dataclass(frozen=True, eq=False)
class Draws:
    """Attributes:
    parameters: (draws, rows, columns), each like the fit's `estimates`. People outside the population keep those.
    freedom: The number of people, less that of the predictors of a parameter.
    """

    parameters: Floats
    solution: Solution
    freedom: int
    doubts: list[str]


def whole_people(trials: Trials) -> Trials:
    """The trials, with someone who is in several cells of a hierarchical fit as one person again."""
    firsts, batch = np.flatnonzero(~trials.people.duplicated()), trials.batch
    joined = Batch(batch.records, np.append(batch.edges[firsts], batch.edges[-1]), batch.sizes[firsts])
    return replace(trials, by=(), people=trials.people.take(firsts).reset_index(drop=True), batch=joined)


def congenial_draws(
    fit: LearningFit, people: Integers, covariates: Floats, number: int, seed: int, jobs: int | None
) -> Draws:
    """`people` are places in `whole_people`, and have a row of `covariates` each.

    The population also has the fit's own predictors: its `effects`, or its groups and conditions.
    """
    if not fit.specification.free:
        raise RlmemError("Every learning parameter is fixed, so they have no error to allow for.")
    trials, formulas, groups = _with_own_predictors(fit)
    effects = effects_of(fit.specification, formulas, trials)
    effects = effects.with_covariates(people, np.hstack([covariates, groups[people]]))
    solution = solve(effects, trials, people, seed, jobs, NOISE_IN_DRAWS)
    drawn = effects.parameters(joint_draws(solution, number, seed))

    person, parameters = pd.factorize(fit.trials.people)[0], np.tile(fit.estimates, (number, 1, 1))
    rows = np.flatnonzero(np.isin(person, people))
    drawn = drawn[:, pd.Index(people).get_indexer(pd.Index(person[rows]))]
    if fit.trials.by:
        drawn = effects.at(drawn, effects.within[fit.trials.batch.edges[rows]])
    parameters[:, rows] = drawn
    _, q, p = effects.design.shape
    return Draws(parameters, solution, max(len(people) - p // q, 1), doubts(solution, trials, people))


def _with_own_predictors(fit: LearningFit) -> tuple[Trials, dict[str, Formula], Floats]:
    """Whole people, the formulas of the fit, and (people, groups) indicators of any groups that it has."""
    trials, by = whole_people(fit.trials), fit.trials.by
    if isinstance(fit, PopulationFit):
        return trials, dict(fit.formulas), np.empty((len(trials.people), 0))
    codes = pd.DataFrame({name: ranks(trials.data[name].take(trials.rows)) for name in by}, range(len(trials.rows)))
    conditions = [name for name in by if changes_within(codes[[name]].to_numpy(dtype=float), trials.batch.person)]

    def cells(names: list[str]) -> Integers:
        return codes.groupby(names).ngroup().to_numpy() if names else np.zeros(len(codes), dtype=np.int64)

    group = cells([name for name in by if name not in conditions])[trials.batch.edges[:-1]]
    groups = np.eye(group.max() + 1)[group]
    if not conditions:
        return trials, {}, groups
    data = with_columns(trials.data, {CELL: trials.in_data_order(cells(conditions).astype(float))})
    formula = parse_formula(f"~ factor({CELL})")
    return replace(trials, data=data), {each.name: formula for each in fit.specification.free.values()}, groups
