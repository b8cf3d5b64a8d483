"""Recovery for mixed fits: simulate whole studies from each fitted population, and fit every model to each study."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.result import Result
from rlmem.core.seeds import stream
from rlmem.core.wording import count
from rlmem.learning.checks.simulate import Simulator
from rlmem.learning.learning_fit import fingerprints
from rlmem.learning.population.population_fit import PopulationFit, fit_mixed
from rlmem.learning.population.summaries import Summaries


def recover_populations(
    fits: Mapping[str, PopulationFit], simulators: Mapping[str, Simulator], people: int, seed: int, jobs: int | None
) -> Result:
    """See `simulate_recovery`."""
    first_name, first = next(iter(fits.items()))
    for name, fit in fits.items():
        if not np.array_equal(fingerprints(fit), fingerprints(first)):
            raise RlmemError(f'"{first_name}" and "{name}" were fitted to different trials. Fit both to one table.')
    everyone = np.arange(len(first.trials.people))
    studies = math.ceil(people / len(everyone))

    def recover(part: tuple[str, int]) -> tuple[dict[str, Any], pd.DataFrame]:
        generating, number = part
        fit, simulator, generator = fits[generating], simulators[generating], stream(seed, "recover", *part)
        means, factor = fit.solution.population.normals
        true = fit.effects.parameters(means + generator.standard_normal(means.shape) @ factor.T)
        # A regression's own coefficients have no population, and stay those of the real people.
        profiled = slice(len(fit.specification.parameters), len(fit.specification.names))
        true[:, profiled] = fit.estimates[:, profiled]
        batch, _ = simulator.play(everyone, fit.effects.by_trial(true), [generator] * len(everyone))
        trials = replace(simulator.trials, batch=batch)
        refits = {name: fit_mixed(each.specification, trials, each.formulas, seed, 1) for name, each in fits.items()}

        converged = all(refit.summary["converged"] for refit in refits.values())
        keys = {"generating": generating, "simulation": number + 1, "converged": converged}
        row = keys | {f"{key}_{name}": refit.summary[key] for name, refit in refits.items() for key in ("bic", "aic")}
        each = dict(keys)
        refit, stated = refits[generating], Summaries(fit.effects, fit.effects, fit.solution).table()
        for prefix, terms, own in (("true", stated, true), ("fitted", refit.table, refit.estimates)):
            row |= {f"{prefix}_{term}": b for term, b in zip(terms.term, terms.estimate, strict=True)}
            each |= {f"{prefix}_{name}": values for name, values in fit.effects.person_columns(own).items()}
        return row, pd.DataFrame(each)

    parts = list(itertools.product(fits, range(studies)))
    rows, tables = zip(*run_tasks(recover, parts, jobs=jobs, threads=True, label="Recovery"), strict=True)
    table = pd.DataFrame(rows)
    failed = int((~table["converged"]).sum())
    caveats = (f"NOT CONVERGED: a fit to {count(failed, 'simulated study', 'simulated studies')}.",) if failed else ()
    return Result(
        table=table,
        summary={"studies": studies, "people": studies * len(everyone), "models": len(fits)}
        | {"converged": not failed, "seed": int(seed)},
        details={"participants": pd.concat(tables, ignore_index=True)},
        method=f"Each of {count(len(fits), 'model')} generated {count(studies, 'whole study', 'whole studies')}, with "
        "the real people's schedules and predictors, and new parameters from its fitted population. Every model was "
        "then fitted to each study with mixed effects.",
        notes=caveats,
        caveats=caveats,
    )
