"""Recovery studies: simulate people from each model, and fit every model to each of them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_count
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.registry import Rehearsal, analysis
from rlmem.core.result import Result
from rlmem.core.seeds import DEFAULT_SEED, require_seed, stream
from rlmem.core.wording import count
from rlmem.learning.checks.group_recovery import recover_groups
from rlmem.learning.checks.population_recovery import recover_populations
from rlmem.learning.checks.simulate import Simulator, known_trials, schedule_for
from rlmem.learning.hierarchical.compare_cells import hierarchical_fits
from rlmem.learning.learning_fit import Fits, LearningFit, named_fits
from rlmem.learning.map.map_fit import require_starts
from rlmem.learning.map.search import Search
from rlmem.learning.models.columns import with_named_columns
from rlmem.learning.models.parameter_tables import beyond_bounds, parameter_columns
from rlmem.learning.models.specification import by_parameter
from rlmem.learning.population.comparison import mixed_fits
from rlmem.learning.task.task import number_pair

DEFAULT_STARTS = 5
MOST_PEOPLE = 1_000_000
PEOPLE_PER_TASK = 50


def _check(people: int, ranges: Mapping[str, Any] | None, starts: int | None, seed: int) -> None:
    require_count("people", people, MOST_PEOPLE)
    for name, pair in by_parameter("ranges", ranges).items():
        number_pair(f"ranges.{name}", pair)
    require_starts(starts)
    require_seed(seed)


def _rehearse(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    for known in filter(None, map(known_trials, arguments["fits"].values() if arguments["data"] is None else ())):
        Simulator.of(*known)
    return Rehearsal()


@analysis(fit_kinds=("fit_learning",), simulates=True, check=_check, rehearse=_rehearse)
def simulate_recovery(
    fits: Fits,
    people: int = 500,
    *,
    data: pd.DataFrame | None = None,
    ranges: Mapping[str, Any] | None = None,
    starts: int | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Result:
    """Simulate `people` from each fitted model, and fit every model to each, with the priors and bounds of the fits.

    Generating values are independent and uniform over the range of each parameter's real estimates. Simulated people
    take the real participants' schedules in turn, missed trials included.

    Args:
        fits: Results of `fit_learning` on one task: a dict by name, or a list.
        people: For each generating model.
        data: Other schedules to use, as a trial table with the task's columns.
        ranges: [low, high] by parameter, for every model that has it, in place of the range of the estimates.
        starts: As in `fit_learning`; 5 by default.
        jobs: Workers; by default every core. The numbers do not depend on it.

    Returns:
        `table`, for `parameter_recovery` and `model_recovery`: a row for each simulated person, with `generating`,
        `simulation`, `n`, `bic_<model>` and `aic_<model>` for every model, and `true_<parameter>` and
        `fitted_<parameter>` for the generating one, `ai` included. `details["ranges"]`: the ranges drawn from.

        Hierarchical fits are recovered in whole groups, which take the real cells' schedules in turn until they hold
        `people`. A row of `table` is then a group, with `marginal_<model>`, `dic_<model>`, `waic_<model>`, and the true
        and fitted mean or scale of each parameter, to which `ranges` applies. `details["participants"]` has its people.

        Mixed fits are recovered in whole studies like the real one, until those hold `people`. A row of `table` is then
        a study, with the true and fitted value of each term, and `details["participants"]` has its people.
    """
    named = named_fits(fits)
    first_name, first = next(iter(named.items()))
    for name, fit in named.items():
        if fit.trials.task != first.trials.task:
            raise RlmemError(f'"{first_name}" and "{name}" were fitted with different tasks. Recovery needs one task.')
        if set(fit.specification.model.responses) != set(first.specification.model.responses):
            raise RlmemError(f'"{first_name}" and "{name}" cover different responses, so they cannot be compared.')
    specifications = [fit.specification for fit in named.values()]
    trials = with_named_columns(first.trials, specifications) if data is None else schedule_for(data, specifications)
    simulators = {name: Simulator.of(fit.specification, trials) for name, fit in named.items()}
    if mixed := mixed_fits(named):
        if data is not None or ranges or starts is not None:
            raise RlmemError("Mixed fits are recovered from their own populations. Remove data, ranges and starts.")
        return recover_populations(mixed, simulators, people, seed, jobs)
    if hierarchies := hierarchical_fits(named):
        if starts is not None:
            raise RlmemError("starts has no effect on hierarchical fits, since nothing is searched. Remove it.")
        return recover_groups(hierarchies, simulators, people, data is None, ranges, seed, jobs)
    starts = starts or DEFAULT_STARTS
    parameters = list(dict.fromkeys(name for fit in named.values() for name in _drawn(fit)))
    stated = by_parameter("ranges", ranges, parameters)
    limits = {name: _generating_ranges(name, fit, stated) for name, fit in named.items()}
    schedules = np.flatnonzero(trials.batch.responses)
    engines = {name: simulator.engine for name, simulator in simulators.items()}
    searchers = {name: Search(engine, starts, seed) for name, engine in engines.items()}

    def recover(part: tuple[str, int]) -> pd.DataFrame:
        generating, done = part
        numbers = np.arange(done, min(done + PEOPLE_PER_TASK, people))
        generators = [stream(seed, "recover", generating, int(number)) for number in numbers]
        true = np.array([generator.uniform(*limits[generating].T) for generator in generators])
        batch, _ = simulators[generating].play(schedules[numbers % len(schedules)], true, generators)
        n = batch.responses
        columns: dict[str, Any] = {
            "generating": generating,
            "simulation": numbers + 1,
            "n": n.astype(int),
            "converged": True,
        }
        estimates = {}
        for name, engine in engines.items():
            estimates[name], converged = searchers[name](batch)
            deviance, k = -2 * engine.loglik(batch, estimates[name]), engine.specification.k
            columns |= {f"bic_{name}": deviance + k * np.log(n), f"aic_{name}": deviance + 2 * k}
            columns["converged"] &= converged
        for prefix, values in (("true", true), ("fitted", estimates[generating])):
            found = parameter_columns(engines[generating].specification, values)
            columns |= {f"{prefix}_{name}": column for name, column in found.items()}
        return pd.DataFrame(columns)

    parts = [(name, done) for name in named for done in range(0, people, PEOPLE_PER_TASK)]
    table = pd.concat(run_tasks(recover, parts, jobs=jobs, threads=True, label="Recovery"), ignore_index=True)
    failed = int((~table["converged"]).sum())
    drawn = [
        (name, parameter, *limit)
        for name, fit in named.items()
        for parameter, limit in zip(fit.specification.names, limits[name], strict=True)
    ]
    return Result(
        table=table,
        summary={"people": int(people), "models": len(named), "starts": int(starts), "seed": int(seed)},
        details={"ranges": pd.DataFrame(drawn, columns=["model", "parameter", "low", "high"])},
        method=f"For each of {count(len(named), 'model')}, {count(people, 'person', 'people')} were simulated on "
        f"{count(min(people, len(schedules)), 'trial schedule')}, with parameters drawn uniformly from "
        f"{'the stated ranges or else ' if stated else ''}the range of the real estimates. Every model was then fitted "
        f"to each by maximum a posteriori, from {count(starts, 'start')}.",
        notes=(f"A fit did not converge for {count(failed, 'simulated person', 'simulated people')}.",)
        if failed
        else (),
    )


def _drawn(fit: LearningFit) -> list[str]:
    """The parameters that are not fixed."""
    return [*(parameter.name for parameter in fit.specification.free.values()), *fit.specification.response.profiled]


def _generating_ranges(model: str, fit: LearningFit, stated: Mapping[str, Any]) -> Floats:
    """(parameters, 2): the lowest and highest generating values."""
    bounds = {parameter.name: parameter.bounds for parameter in fit.specification.parameters}
    limits = []
    for name in fit.specification.names:
        estimates = fit.details["participants"][name].dropna()
        if name not in _drawn(fit):
            low, high = bounds[name]
        elif name in stated:
            low, high = number_pair(f"ranges.{name}", stated[name])
            lowest, highest = bounds.get(name, (-np.inf, np.inf))
            if beyond_bounds(np.array([low, high]), lowest, highest).any():
                raise RlmemError(f'ranges.{name} must lie within its bounds in "{model}", {lowest:g} to {highest:g}.')
        elif estimates.nunique() > 1:
            low, high = estimates.min(), estimates.max()
        else:
            raise RlmemError(f'The estimates of "{name}" in "{model}" have no range to draw from. State it in ranges.')
        limits.append((low, high))
    return np.array(limits)
