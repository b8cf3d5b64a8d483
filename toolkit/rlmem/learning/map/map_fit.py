"""Fitting a learning model to each participant, by maximum a posteriori."""

from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.errors import require_count
from rlmem.core.parallel.workers import run_locally, run_tasks
from rlmem.core.result import Scalar
from rlmem.core.wording import count
from rlmem.learning import fit_quality as diagnostics
from rlmem.learning.kernel.compiled_model import Engine, Trace
from rlmem.learning.learning_fit import LearningFit, chance_caveats, flagged, keyed, response_quality, trial_table
from rlmem.learning.map.curvature import log_posterior, standard_errors
from rlmem.learning.map.search import Search
from rlmem.learning.methods import describe_fit, describe_priors
from rlmem.learning.models.parameter_tables import GivenParameters, given_parameters, parameter_columns
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.batch import Batch
from rlmem.learning.task.trials import Trials

DEFAULT_STARTS, MOST_STARTS = 30, 10_000
PEOPLE_PER_TASK = 16
LONG_SEARCH = 2_000_000  # rows times starts: worth a progress bar, and a cluster


def require_starts(starts: int | None) -> None:
    if starts is not None:
        require_count("starts", starts, MOST_STARTS)


def fit_each(
    specification: Specification,
    trials: Trials,
    parameters: GivenParameters | None,
    starts: int,
    seed: int,
    jobs: int | None,
) -> LearningFit:
    """See `fit_learning`. Given `parameters` replace the search."""
    engine, task = Engine.on(specification, trials), trials.task
    summary: dict[str, Scalar] = {"model": specification.name, "participants": trials.responders}
    if parameters is None:
        estimates, converged = search_all(engine, trials.batch, starts, seed, jobs)
        notes = _scale_notes(specification, estimates)
        how = f"fitted to each participant by maximum a posteriori, from {count(starts, 'start')}"
        search: dict[str, Scalar] = {"starts": int(starts), "seed": int(seed), "converged": bool(converged.all())}
    else:
        estimates, notes = given_parameters(parameters, specification, trials, profiled=False)
        converged, how, search = None, "evaluated at parameters that were fitted elsewhere", {}

    output = engine.trace(trials.batch, estimates)
    if converged is not None and "pe" in output:
        diagnostics.zero_errors_on_kinks(trials.batch, output["pe"], task.span)
    reported, measures, flags = _assess(engine, trials, estimates, output, converged)
    flags, flag_notes = flagged(trials, flags)
    flag = diagnostics.flag_texts(flags)
    participants = keyed(trials.people.to_frame(), reported, measures, {"flag": flag})
    summary |= {"n": int(measures["n"].sum()), "parameters": specification.k}
    summary |= {name: float(np.nansum(measures[name])) for name in ("loglik", "aic", "bic")}
    caveats, priors = chance_caveats(specification, participants), describe_priors(specification) if search else ""
    return LearningFit(
        table=_overview(specification, pd.DataFrame(reported)),
        summary=summary | {"flagged": sum(map(bool, flag))} | search,
        details={"participants": participants, "trials": trial_table(specification, trials, output)},
        method=f"The {specification.describe()} was {how}. {describe_fit(specification, trials)}{priors} AIC and BIC "
        "use the likelihood at these estimates, without the prior.",
        notes=(*caveats, *trials.notes, *notes, *flag_notes),
        caveats=caveats,
        id_columns=(task.participant,),
        specification=specification,
        trials=trials,
        estimates=estimates,
    )


def search_all(engine: Engine, batch: Batch, starts: int, seed: int, jobs: int | None) -> tuple[Floats, Flags]:
    """Everyone's estimates, and whose search converged."""
    fit = Search(engine, starts, seed)

    def fit_some(first: int) -> tuple[Floats, Flags]:
        last = first + PEOPLE_PER_TASK
        return fit(batch._replace(edges=batch.edges[first : last + 1], sizes=batch.sizes[first:last]))

    run, label = (run_tasks, "Fitting") if len(batch.records) * starts > LONG_SEARCH else (run_locally, None)
    parts = run(fit_some, range(0, len(batch.sizes), PEOPLE_PER_TASK), jobs=jobs, threads=True, label=label)
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _assess(
    engine: Engine, trials: Trials, estimates: Floats, output: Trace, converged: Flags | None
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Flags]]:
    """People's parameters, their errors and measures of fit, and flags. `converged` is None without a search."""
    specification, batch, k = engine.specification, trials.batch, engine.specification.k
    loglik = engine.loglik(batch, estimates)
    n, quality, flags = response_quality(engine, trials, estimates, output)
    loglik[n == 0] = np.nan
    measures = {
        "loglik": loglik,
        "log_posterior": np.where(n > 0, log_posterior(engine, batch, estimates), np.nan),
        "aic": 2 * k - 2 * loglik,
        "bic": k * np.log(n.clip(1)) - 2 * loglik,
        "n": n.astype(int),
    }
    spread = diagnostics.loglik_spread(engine, batch, estimates)
    flags |= diagnostics.parameter_flags(specification, estimates, spread) | {"too few responses": n <= k}
    errors: dict[str, Floats] = {}
    if converged is not None:
        flags["not converged"] = ~converged
        if specification.free:
            inside = [np.equal(diagnostics.at_bound(p, estimates[:, at]), 0) for at, p in specification.free.items()]
            errors = standard_errors(engine, batch, estimates, np.column_stack(inside))
        # Where the data say nothing, the search ends at the prior's mode, which is no estimate.
        estimates = np.where(spread < diagnostics.FLAT, np.nan, estimates)
    reported = parameter_columns(specification, estimates)
    errors = {name: np.where(np.isnan(reported[name.removesuffix("_se")]), np.nan, se) for name, se in errors.items()}
    return reported, errors | measures | quality, flags


def _overview(specification: Specification, reported: pd.DataFrame) -> pd.DataFrame:
    declared = {p.name: (*p.bounds, p.density.text(digits=5) if p.free else "fixed") for p in specification.parameters}
    rows = [
        (name, x.count(), x.mean(), x.std(), x.median(), x.min(), x.max(), *declared.get(name, (np.nan, np.nan, "")))
        for name, x in ((str(name), column.dropna()) for name, column in reported.items())
    ]
    columns = ["parameter", "n", "mean", "sd", "median", "min", "max", "lower_bound", "upper_bound", "prior"]
    return pd.DataFrame(rows, columns=columns)


def _scale_notes(specification: Specification, estimates: Floats) -> list[str]:
    """Say so if the sample as a whole pulls against the prior of a parameter that depends on the outcomes' scale."""
    notes = []
    for column, parameter in specification.scaled.items():
        typical, median = parameter.density.typical(), np.median(estimates[:, column])
        if typical > 0 and not typical / 10 < median < 3 * typical:
            notes.append(
                f'The median of "{parameter.name}", {median:.3g}, is far from {typical:.3g}, the centre of its prior, '
                "so the prior and bounds may not suit the outcomes' scale. Set them in priors and bounds."
            )
    return notes
