"""The parametric bootstrap: refitting a model to outcomes simulated from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_count
from rlmem.core.main_effects import settings
from rlmem.core.numerics.resampling import FEWEST_RESAMPLES, bootstrap_interval
from rlmem.core.registry import analysis
from rlmem.core.result import MAIN_EFFECTS, P_WITH_SLOPE, TERM_COLUMNS, Result, Scale
from rlmem.core.seeds import DEFAULT_SEED, stream
from rlmem.core.wording import count
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.fit.missing_slopes import slope_columns, with_slope_column
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.fit.prediction import draw
from rlmem.mixed.inference.main_effects import main_effect_weights
from rlmem.mixed.model.model import Model
from rlmem.mixed.refit.refits import (
    MOST_REFITS,
    converged_estimates,
    failure_notes,
    sound_fit,
    try_each,
)

Pairs = list[tuple[int, int]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bootstrap(Result):
    """`draws` has a row for each simulation that could be refitted, and a column for each row of `table`."""

    draws: pd.DataFrame


def check_resamples(resamples: int, seed: int) -> None:
    require_count("resamples", resamples, MOST_REFITS, least=FEWEST_RESAMPLES)
    stream(seed)


@analysis(fit_kinds=("mixed_model",), check=check_resamples)
def parametric_bootstrap(
    fit: MixedFit, *, resamples: int = 1000, seed: int = DEFAULT_SEED, jobs: int | None = None
) -> Bootstrap:
    """Percentile intervals for every parameter of a mixed model, as lme4's `bootMer`.

    Unless the fit's inference is classic, the intervals of coefficients are studentised (bootstrap-t).

    Each resample draws new random effects and a new outcome for the fitted rows, and refits. One that cannot be
    fitted, does not converge or shows new separation is counted and left out; above 10% the bootstrap is refused.
    Singular refits are valid and are kept. The numbers depend on `seed`, never on `jobs` (None: every core).

    Returns:
        `table` has a row for each coefficient, each `sd(term | group)` and `cor(a, b | group)`, and `sigma` and `phi`
        where they apply: the fit's estimate, the SD of the draws as `se`, the interval, and `bias`, the mean of the
        draws less the estimate. `p` is the level at which the interval would reach 0; an SD has none.
        `details["main_effects"]` has the same for the average of each coefficient that holds at a factor's reference
        level. `summary` has resamples, failed, singular and seed.
    """
    model, estimates = sound_fit(fit).model, fit.estimates
    pairs = [block.pairs for block in model.design.random]
    main, weights = fit.details.get(MAIN_EFFECTS, fit.table[:0]), main_effect_weights(model)
    names, values = [*main.term, *_names(model, estimates)], _parameters(model, pairs, weights, estimates)
    refit = partial(_refit, model, pairs, weights)
    results, notes = simulate_and_measure(model, estimates, refit, resamples, seed, jobs)
    draws, singular = results[:, : len(names)], int(results[:, -1].sum())
    coefficients = len(main) + int(model.estimated.sum())
    pivots = draws.copy()
    if not model.is_classic:
        # Percentiles ignore that the variances are estimated. The draws' own t statistics do not.
        centre, errors = values[:coefficients], _errors(model, weights, estimates)
        pivots[:, :coefficients] = centre - errors * (draws[:, :coefficients] - centre) / results[:, len(names) : -1]
    labels = [f"the main effect of {term}" for term in main.term] + names[len(main) :]
    rows, bounded = [], []
    for name, label, value, column, pivot in zip(names, labels, values, draws.T, pivots.T, strict=True):
        defined = column[~np.isnan(column)]
        if not len(defined) or np.isnan(value):
            rows.append((name, value, *[np.nan] * 7))
            continue
        se = bootstrap_interval(defined, value).se
        _, p, low, high, p_is_bound = bootstrap_interval(pivot[~np.isnan(column)], value)
        is_spread = len(rows) >= coefficients and name.startswith(("sd(", *model.family.dispersions))
        rows.append((name, value, se, np.nan, np.nan, np.nan if is_spread else p, low, high, defined.mean() - value))
        if p_is_bound and not is_spread:
            bounded.append(label)
        if len(defined) < len(column):
            notes.append(f"{name} rests on the {len(defined):,} resamples in which neither SD was 0.")
    table, averaged = (
        _in_doubt(pd.DataFrame(part, columns=[*TERM_COLUMNS, "bias"]), fitted)
        for part, fitted in ((rows[len(main) :], fit.table), (rows[: len(main)], main))
    )
    details = settings(fit, names, averaged=False)
    if len(main):
        details[MAIN_EFFECTS] = averaged.join(main[["over", "where"]])
    if bounded:
        notes.append(f"No resample crossed 0 for {', '.join(bounded)}, so p is less than the value shown.")
    if singular:
        notes.append(f"Kept {count(singular, 'singular refit')}: a variance of 0 is a valid estimate.")
    if estimates.singular:
        notes.append("The fit itself is singular, so the intervals of its SDs and correlations may be too narrow.")
    kind = "percentile intervals" if model.is_classic else "intervals (studentised for coefficients, else percentile)"
    return Bootstrap(
        table=table,
        details=details,
        summary={
            "resamples": int(resamples),
            "failed": int(resamples - len(draws)),
            "singular": singular,
            "seed": int(seed),
        },
        method=f"Parametric bootstrap of the mixed model for {model.outcome.name}, with {resamples:,} resamples "
        f"(seed {seed}); 95% {kind} and the p values that match them.",
        notes=tuple(notes),
        scale=Scale(link=model.link, p_columns=slope_columns(table, averaged)),
        draws=pd.DataFrame(draws[:, len(main) :], columns=names[len(main) :]),
    )


def simulate_and_measure(
    model: Model, estimates: Estimates, measure: Callable[[Floats], Floats], resamples: int, seed: int, jobs: int | None
) -> tuple[Floats, list[str]]:
    """`measure` of simulated outcomes (resamples, measures), less those that it refuses, and a note on these."""

    def simulated(number: int) -> Floats:
        return measure(draw(model, estimates, stream(seed, "parametric bootstrap", number)))

    answers = try_each(simulated, range(resamples), jobs, "Bootstrap")
    notes = failure_notes(
        [answer for answer in answers if isinstance(answer, str)], resamples, "resamples", "were left out"
    )
    return np.array([answer for answer in answers if not isinstance(answer, str)]), notes


def _in_doubt(table: pd.DataFrame, fitted: pd.DataFrame) -> pd.DataFrame:
    """The resamples come from the fit, so they lack any random slope that it lacks."""
    if P_WITH_SLOPE not in fitted:
        return table
    return with_slope_column(table, table.term.map(fitted.set_index("term")[P_WITH_SLOPE]).to_numpy())


def _refit(model: Model, pairs: list[Pairs], weights: Floats, outcome: Floats) -> Floats:
    """The parameters for a new outcome, the coefficients' standard errors, and whether the refit is singular."""
    simulated = model.with_response(outcome)
    if simulated.separation and (_unbounded(simulated) & ~_unbounded(model)).any():
        raise RlmemError("The simulated outcome showed separation.")
    estimates = converged_estimates(simulated, is_refit=True)
    values, errors = _parameters(model, pairs, weights, estimates), _errors(model, weights, estimates)
    return np.concatenate([values, errors, [estimates.singular]])


def _errors(model: Model, weights: Floats, estimates: Estimates) -> Floats:
    own = estimates.covariance.diagonal()[model.estimated]
    return np.sqrt(np.concatenate([estimates.variances(weights), own]) if len(weights) else own)


def _unbounded(model: Model) -> np.ndarray:
    return model.is_lost(np.eye(len(model.names)), aliased=False)


def _names(model: Model, estimates: Estimates) -> list[str]:
    """Those of the `_parameters` after the main effects."""
    names = [model.names[index] for index in np.flatnonzero(model.estimated)]
    for block in model.design.random:
        names += [f"sd({name} | {block.group})" for name in block.names]
        names += [f"cor({block.names[i]}, {block.names[j]} | {block.group})" for i, j in block.pairs]
    return names + list(estimates.extras)


def _parameters(model: Model, pairs: list[Pairs], weights: Floats, estimates: Estimates) -> Floats:
    """`pairs` are each random term's correlated effects. `weights` give the main effects, which come first."""
    known = np.where(_unbounded(model), np.nan, estimates.coefficients) if model.separation else estimates.coefficients
    values = known[model.estimated].tolist()
    if len(weights):
        values = [*np.where(model.is_lost(weights), np.nan, weights @ estimates.coefficients), *values]
    for correlated, term in zip(pairs, estimates.random, strict=True):
        values += [*term.sds.tolist(), *(term.correlations[pair] for pair in correlated)]
    return np.array([*values, *estimates.extras.values()])
