"""Recovery for hierarchical fits: simulate whole groups from each model, and fit every model to each group."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.result import Result
from rlmem.core.seeds import stream
from rlmem.core.wording import count
from rlmem.learning.checks.simulate import Simulator
from rlmem.learning.hierarchical.criteria import assess_cell
from rlmem.learning.hierarchical.hierarchical_fit import HierarchicalFit
from rlmem.learning.hierarchical.marginal import marginal_likelihood
from rlmem.learning.hierarchical.populations import populations
from rlmem.learning.hierarchical.sampling import sample
from rlmem.learning.models.parameter_tables import parameter_columns
from rlmem.learning.models.specification import by_parameter
from rlmem.learning.task.task import number_pair


def recover_groups(
    fits: Mapping[str, HierarchicalFit],
    simulators: Mapping[str, Simulator],
    people: int,
    in_real_cells: bool,
    ranges: Mapping[str, Any] | None,
    seed: int,
    jobs: int | None,
) -> Result:
    """See `simulate_recovery`."""
    first = next(iter(fits.values()))
    known = list(dict.fromkeys(p.name for fit in fits.values() for p in populations(fit.specification)))
    limits = {name: _generating_ranges(name, fit, by_parameter("ranges", ranges, known)) for name, fit in fits.items()}
    answered = next(iter(simulators.values())).trials.batch.responses > 0
    groups = [fitted.cell.members for fitted in first.cells] if in_real_cells else [np.arange(len(answered))]
    groups = [members[answered[members]] for members in groups]
    sizes = np.resize([len(members) for members in groups], people).cumsum()
    taken = list(itertools.islice(itertools.cycle(groups), int(np.searchsorted(sizes, people)) + 1))
    engines = {name: simulator.engine for name, simulator in simulators.items()}

    def recover(part: tuple[str, int]) -> tuple[dict[str, Any], pd.DataFrame]:
        generating, number = part
        fit, members, generator = fits[generating], taken[number], stream(seed, "recover", generating, number)
        real = fit.cells[number % len(fit.cells)]
        locations = np.array(generator.uniform(*limits[generating].T))
        precisions = generator.choice(real.posterior.group[:, 1].reshape(len(locations), -1), axis=1)
        # What has no group distribution, being fixed or profiled, is taken from the real people.
        true = generator.choice(fit.estimates[fit.details["participants"]["n"] > 0], len(members))
        for population, location, precision in zip(real.populations, locations, precisions, strict=True):
            true[:, population.column] = population.draw(location, precision, len(members), generator)
        batch, _ = simulators[generating].play(members, true, [generator] * len(members))
        keys = {"generating": generating, "simulation": number + 1}
        row: dict[str, Any] = {**keys, "participants": len(members), "converged": True}
        found: dict[str, tuple[Floats, Floats]] = {}
        for name, engine in engines.items():
            sampling = fits[name].sampling.at_most_default()
            generators = [stream(seed, "refit", generating, number, chain) for chain in range(sampling.chains)]
            posterior = sample(engine, batch, sampling, generators)
            criteria = assess_cell(engine, batch, posterior).criteria
            row |= {f"dic_{name}": criteria["dic"], f"waic_{name}": criteria["waic"]}
            if len(engines) > 1:
                row[f"marginal_{name}"] = marginal_likelihood(engine, batch, posterior, generators[0]).deviance
            row["converged"] &= posterior.converged
            if name == generating:
                found = {
                    "true": (locations, true),
                    "fitted": (np.median(posterior.group[:, 0], axis=(1, 2)), np.median(posterior.people, axis=(2, 3))),
                }
        each: dict[str, Any] = {**keys, "converged": row["converged"]}
        for prefix, (group, own) in found.items():
            row |= {f"{prefix}_{p.name}": value for p, value in zip(real.populations, group, strict=True)}
            each |= {f"{prefix}_{name}": values for name, values in parameter_columns(fit.specification, own).items()}
        return row, pd.DataFrame(each)

    parts = list(itertools.product(fits, range(len(taken))))
    rows, tables = zip(*run_tasks(recover, parts, jobs=jobs, threads=True, label="Recovery"), strict=True)
    table = pd.DataFrame(rows)
    failed = int((~table["converged"]).sum())
    caveats = (f"NOT CONVERGED: a fit to {count(failed, 'simulated group')}.",) if failed else ()
    drawn = [
        (name, population.name, *limit)
        for name, fit in fits.items()
        for population, limit in zip(populations(fit.specification), limits[name], strict=True)
    ]
    return Result(
        table=table,
        summary={
            "groups": len(taken),
            "people": sum(map(len, taken)),
            "models": len(fits),
            "converged": not failed,
            "seed": int(seed),
        },
        details={
            "ranges": pd.DataFrame(drawn, columns=["model", "parameter", "low", "high"]),
            "participants": pd.concat(tables, ignore_index=True),
        },
        method=f"Each of {count(len(fits), 'model')} generated {count(len(taken), 'whole simulated group')}. Group "
        f"means and scales were drawn uniformly from {'the stated ranges or else ' if ranges else ''}the middle 80% "
        "of the fitted people's posterior draws, and precisions from their posterior. Every model was then fitted to "
        "each group hierarchically, until its chains converged or reached their cap.",
        notes=caveats,
        caveats=caveats,
    )


def _generating_ranges(model: str, fit: HierarchicalFit, stated: Mapping[str, Any]) -> Floats:
    """(free parameters, 2): the lowest and highest generating mean or scale."""
    draws, limits = fit.draws(40), []
    for population in populations(fit.specification):
        usual = np.quantile(draws[:, :, population.column], [0.1, 0.9]) ** max(population.root, 1)
        name, lowest, highest = population.name, population.low, population.high
        low, high = number_pair(f"ranges.{name}", stated[name]) if name in stated else usual.clip(lowest, highest)
        if low < lowest or high > highest:
            raise RlmemError(f'ranges.{name} must lie within its bounds in "{model}", {lowest:g} to {highest:g}.')
        limits.append((low, high))
    return np.array(limits)
