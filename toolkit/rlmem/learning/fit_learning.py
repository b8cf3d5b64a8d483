"""Fitting a learning model: to each participant here, or to groups in `hierarchical`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.errors import RlmemError, require_choice, require_count
from rlmem.core.parallel.workers import run_locally, run_tasks
from rlmem.core.registry import analysis
from rlmem.core.result import Scalar
from rlmem.core.seeds import DEFAULT_SEED
from rlmem.core.wording import count
from rlmem.learning import fit_quality as diagnostics
from rlmem.learning.hierarchical.hierarchical_fit import fit_hierarchy
from rlmem.learning.hierarchical.populations import specify_hierarchy
from rlmem.learning.hierarchical.sampling import Sampling
from rlmem.learning.kernel import loop
from rlmem.learning.kernel.compiled_model import MOST_STARTS, Batch, Engine
from rlmem.learning.learning_fit import LearningFit, keyed, response_quality, trial_table
from rlmem.learning.models.contract import LearningModel, Specification, specify
from rlmem.learning.models.parameter_tables import GivenParameters, given_parameters, parameter_columns
from rlmem.learning.task.task import Task, as_task
from rlmem.learning.task.trials import Trials, read_trials

METHODS = ("map", "hierarchical")
DEFAULT_STARTS = 30
PEOPLE_PER_TASK = 16
LONG_SEARCH = 2_000_000  # rows times starts: worth a progress bar, and a cluster


@analysis(
    in_study=False,
    plots=("posteriors", "differences", "curves"),
    open_details=("differences",),
    hidden_details=("trials", "curves", "densities"),
)
def fit_learning(
    data: pd.DataFrame,
    model: str | LearningModel,
    task: Task | Mapping[str, Any],
    *,
    method: str = "map",
    response: str | None = None,
    priors: Mapping[str, str] | None = None,
    bounds: Mapping[str, Any] | None = None,
    parameters: GivenParameters | None = None,
    starts: int | None = None,
    by: str | Sequence[str] | None = None,
    chains: int | None = None,
    warmup: int | None = None,
    iterations: int | None = None,
    thin: int | None = None,
    max_iterations: int | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> LearningFit:
    """Fit a learning model to each participant by maximum a posteriori, or to groups by Markov chain Monte Carlo.

    Args:
        data: One row for each trial, in any order.
        model: "td", "rstd", "four_lr", "utility", "kalman", "pearce_hall", or a `LearningModel`.
        task: A `Task`, or a dict of its settings.
        method: "map", or "hierarchical". There `priors` are those of each group's mean or scale, uniform by default.
        response: "softmax" or "dynamic_softmax" for choices; "gaussian" or "regression" for estimates.
        priors: Replacements by name, in the units of the data: {"beta": "gamma(2, 3)"}.
        bounds: Likewise: {"beta": [0, 50]}. One number fixes a parameter.
        parameters: Values fitted elsewhere, which replace the search: a table with the participant column and one
            column for each parameter, or a dict of values for everyone.
        starts: The number of searches for each person; 30 by default. Whoever has several optima gets more.
        by: For a hierarchical fit, the columns of groups and conditions. Each of their cells is fitted apart.
        chains, warmup, iterations, thin, max_iterations: For a hierarchical fit. After `warmup` (1,000), each of the
            `chains` (4) runs at least `iterations` (3,000) and keeps one in `thin` (3). They go on until every R-hat
            is below 1.01 and every effective size is at least 400, or until `max_iterations` (200,000).
        jobs: Workers; by default every core. The numbers do not depend on it.

    Returns:
        `table`: each parameter's distribution over people, with its bounds and prior.
        `details["participants"]`: the parameters; `ai` = (alpha_pos - alpha_neg) / (alpha_pos + alpha_neg); `loglik`,
        `log_posterior`, `aic` = 2k - 2 loglik, `bic` = k log(n) - 2 loglik and `n`, the responses scored;
        `loglik_chance`, `pseudo_r2` and `mean_probability` for choices, or `r` for estimates; and `flag`. A parameter
        about which a person's data say nothing is blank.
        `details["trials"]`: for every row of `data`, its keys, the `value` of the chosen option or cue before the
        outcome, `pe`, `rate`, the `probability` of a free choice and, where it changes, the `inverse_temperature`.

        A hierarchical fit is a `HierarchicalFit`, and every table has a column `converged`. Its `table` has the
        posterior `median` and 95% HDI of each group-level quantity. `participants` has a row for each person and
        cell, with medians, `<parameter>_hdi_low` and `_hdi_high`, and `waic` in place of the other criteria; `trials`
        is at these medians. Further details: `differences` between cells, with `share_above_zero`; `cells`, with
        `dic`, `waic` and the worst R-hat; `curves` of learning rate and inverse temperature; and `densities`.
    """
    task = as_task(task)
    lengths = {
        "chains": chains,
        "warmup": warmup,
        "iterations": iterations,
        "thin": thin,
        "max_iterations": max_iterations,
    }
    check_method(method, {"by": by, **lengths}, {"parameters": parameters, "starts": starts})
    if method == "hierarchical":
        specification = specify_hierarchy(model, task, response, priors, bounds)
        return fit_hierarchy(specification, _learning_trials(data, task), by, Sampling.stated(lengths), seed, jobs)

    specification = specify(model, task, response, priors, bounds)
    if parameters is not None and starts is not None:
        raise RlmemError("starts has no effect when parameters are given, since nothing is searched. Remove one.")
    starts = DEFAULT_STARTS if starts is None else starts
    require_count("starts", starts, MOST_STARTS)
    trials = _learning_trials(data, task)
    engine = Engine(specification)
    summary: dict[str, Scalar] = {"model": specification.model.name, "participants": len(trials.people)}
    if parameters is None:
        estimates, converged = _search(engine, trials.batch, starts, seed, jobs)
        notes = _scale_notes(specification, estimates)
        how = f"fitted to each participant by maximum a posteriori, from {count(starts, 'start')}"
        search: dict[str, Scalar] = {"starts": int(starts), "seed": int(seed), "converged": bool(converged.all())}
    else:
        estimates, notes = given_parameters(parameters, specification, trials, profiled=False)
        converged, how, search = None, "evaluated at parameters that were fitted elsewhere", {}

    output = engine.trace(trials.batch, estimates)
    if converged is not None:
        diagnostics.zero_errors_on_kinks(trials.batch, output[:, loop.OUTPUTS.index("pe")], task.span)
    reported, measures, flags = _assess(engine, trials, estimates, output, converged)
    flag = diagnostics.flag_texts(flags)
    participants = keyed(trials.people.to_frame(), reported, measures, {"flag": flag})
    summary |= {"n": int(measures["n"].sum()), "parameters": specification.k}
    summary |= {name: float(np.nansum(measures[name])) for name in ("loglik", "aic", "bic")}
    notes += [f'Flagged "{text}": {trials.name(raised)}.' for text, raised in flags.items() if raised.any()]
    return LearningFit(
        table=_overview(specification, pd.DataFrame(reported)),
        summary=summary | {"flagged": sum(map(bool, flag))} | search,
        details={"participants": participants, "trials": trial_table(specification, trials, output)},
        method=f"The {specification.describe()} was {how}. {task.describe()} AIC and BIC use the likelihood at "
        "these estimates, without the prior.",
        notes=(*trials.notes, *notes),
        specification=specification,
        trials=trials,
        estimates=estimates,
    )


def check_method(method: str, for_hierarchical: Mapping[str, Any], for_map: Mapping[str, Any]) -> None:
    """Refuse a setting that belongs to the other method."""
    require_choice("method", method, METHODS)
    other, unused = ("hierarchical", for_hierarchical) if method == "map" else ("map", for_map)
    for name, value in unused.items():
        if value is not None:
            raise RlmemError(f'{name} has no effect with method="{method}". Remove it, or set method="{other}".')


def _learning_trials(data: pd.DataFrame, task: Task) -> Trials:
    trials = read_trials(data, task)
    if np.isnan(trials.batch.records["outcome"]).all():
        raise RlmemError(f'The column "{task.outcome}" is empty, so there is nothing to learn from.')
    return trials


def _search(engine: Engine, batch: Batch, starts: int, seed: int, jobs: int | None) -> tuple[Floats, Flags]:
    fit = engine.searcher(starts, seed)

    def fit_some(first: int) -> tuple[Floats, Flags]:
        last = first + PEOPLE_PER_TASK
        return fit(batch._replace(edges=batch.edges[first : last + 1], sizes=batch.sizes[first:last]))

    run, label = (run_tasks, "Fitting") if len(batch.records) * starts > LONG_SEARCH else (run_locally, None)
    parts = run(fit_some, range(0, len(batch.sizes), PEOPLE_PER_TASK), jobs=jobs, threads=True, label=label)
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _assess(
    engine: Engine, trials: Trials, estimates: Floats, output: Floats, converged: Flags | None
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Flags]]:
    """Each person's parameters as reported, measures of fit, and flags. `converged` is None without a search."""
    specification, batch, k = engine.specification, trials.batch, engine.specification.k
    loglik = engine.loglik(batch, estimates)
    n, quality, flags = response_quality(engine, trials, loglik, output)
    loglik[n == 0] = np.nan
    measures = {
        "loglik": loglik,
        "log_posterior": loglik + sum(p.density.log_density(estimates[:, i]) for i, p in specification.free.items()),
        "aic": 2 * k - 2 * loglik,
        "bic": k * np.log(n.clip(1)) - 2 * loglik,
        "n": n.astype(int),
    }
    spread = diagnostics.loglik_spread(engine, batch, estimates)
    flags |= diagnostics.parameter_flags(specification, estimates, spread) | {"too few responses": n <= k}
    if converged is not None:
        flags["not converged"] = ~converged
        # Where the data say nothing, the search ends at the prior's mode, which is no estimate.
        estimates = np.where(spread < diagnostics.FLAT, np.nan, estimates)
        output[(n == 0)[batch.person]] = np.nan
    flags = {"no responses": n == 0} | {text: raised & (n > 0) for text, raised in flags.items()}
    return parameter_columns(specification, estimates), measures | quality, flags


def _overview(specification: Specification, reported: pd.DataFrame) -> pd.DataFrame:
    declared = {p.name: (*p.bounds, str(p.density) if p.free else "fixed") for p in specification.parameters}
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
