"""Comparing learning models by their criteria, evidence and predictions, or by their marginal likelihood."""

import itertools
from typing import Literal

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError, require_count
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.core.wording import count, name_values
from rlmem.learning.checks.model_selection import SELECTION_TEXT, SHARES, select
from rlmem.learning.fit_quality import ONE_ANSWER
from rlmem.learning.hierarchical.compare_cells import compare_hierarchies, hierarchical_fits
from rlmem.learning.hierarchical.criteria import Criterion
from rlmem.learning.learning_fit import Fits, LearningFit, fingerprints, named_fits
from rlmem.learning.map.curvature import log_evidence
from rlmem.learning.map.parts import MOST_FOLDS, held_out_loglik
from rlmem.learning.methods import listed
from rlmem.learning.population.comparison import compare_populations, mixed_fits
from rlmem.learning.task.labels import Labels

CRITERIA = ("bic", "aic")
TIED_SUMS = 0.05  # a smaller margin would be printed as 0.0
# The other measures of the table, and whether the best model has the lowest (1) or the highest (-1).
MEASURES = {
    "wins_bic": ("number of people fitted best by BIC", -1),
    "median_bic": ("median BIC", 1),
    "sum_aic": ("summed AIC", 1),
    "wins_aic": ("number of people fitted best by AIC", -1),
    "median_aic": ("median AIC", 1),
    "log_evidence": ("Laplace evidence", -1),
    "frequency": ("random-effects frequency", -1),
    "held_out_loglik": ("prediction of held-out responses", -1),
}


def _check(held_out: str | int | None) -> None:
    if not isinstance(held_out, str | None):
        require_count("held_out", held_out, MOST_FOLDS, least=2)


@analysis(fit_kinds=("fit_learning",), check=_check, plots=("criteria",), open_details=("winners",))
def compare_learning(
    fits: Fits,
    *,
    evidence: Literal["bic", "aic", "laplace"] | None = None,
    held_out: str | int | None = None,
    criterion: Criterion | None = None,
    jobs: int | None = None,
) -> Result:
    """Compare models that were fitted to the same people and responses. Lower criteria are better.

    Args:
        fits: Results of `fit_learning`: a dict by name, or a list, which uses the models' names.
        evidence: What random-effects selection takes as each person's log evidence: -BIC / 2 (the default), -AIC / 2,
            or Laplace's approximation, which depends on the priors and bounds.
        held_out: A column of blocks, or a number of consecutive parts. Each is predicted by a fit to the others.
        criterion: What decides between hierarchical fits: their marginal likelihood (the default), or "dic", which
            often prefers a model with parameters that the data do not need.
        jobs: Workers for those fits; by default every core. The numbers do not depend on it.

    Returns:
        `table`: for each model its number of `parameters`, and for BIC and AIC the median, the sum and `wins_*`, the
        number of people whom it alone fits best; the summed `log_evidence` by Laplace's approximation; its `frequency`
        among people and `protected_exceedance`; and the summed `held_out_loglik`. `summary["best"]` has the lowest
        summed BIC, and `summary["conclusion"]` names every measure that disagrees.
        `details["participants"]`: each measure as `bic_<model>` and so on, and the `best` model by BIC.
        `details["pairs"]`: for each ordered pair "a - b", the difference of medians, the median of paired
        differences, and the number of people for whom a has the lower criterion.

        For mixed fits, `table` has each model's marginal `loglik` and its Monte Carlo error, `aic`, `bic`, the
        `bic_difference` from the `best` with its standard error over people, and its `weight`.

        For hierarchical fits, `table` has a row for each model and cell: `marginal`, which is -2 times the log of
        the marginal likelihood, with its difference from the lowest and its Monte Carlo error; the model's `weight`;
        `dic` and its penalty `pv`; and `waic`, its penalty, and the standard error of its difference from the lowest.
        `details["winners"]` has each cell's `best` model, which is "undecided" if that one did not converge, and
        `details["totals"]` and `summary["best"]` go by the sums over cells.
    """
    named = named_fits(fits)
    if len(named) < 2:
        raise RlmemError("fits must hold at least two fits to compare.")
    hierarchies, mixed = hierarchical_fits(named), mixed_fits(named)
    if (hierarchies or mixed) and (evidence is not None or held_out is not None):
        raise RlmemError('evidence and held_out need fits with method="map". Remove them.')
    if hierarchies:
        return compare_hierarchies(hierarchies, criterion or "marginal")
    if criterion is not None:
        raise RlmemError('criterion needs fits with method="hierarchical". Remove it.')
    names, first = list(named), next(iter(named.values()))
    rows = {name: _matching_people(name, fit, names[0], first) for name, fit in named.items()}
    if mixed:
        return compare_populations(mixed, rows)
    scores = {
        measure: np.column_stack([named[name].details["participants"][measure][rows[name]] for name in names])
        for measure in CRITERIA
    }
    fitted = ~np.isnan(scores["bic"]).any(axis=1)
    table = pd.DataFrame({"model": names, "parameters": [fit.specification.k for fit in named.values()]})
    participants = first.trials.people.to_frame()
    a, b = np.array(list(itertools.permutations(range(len(names)), 2))).T
    pairs = pd.DataFrame({"pair": [f"{names[i]} - {names[j]}" for i, j in zip(a, b, strict=True)]})
    for measure, everyone in scores.items():
        score = everyone[fitted]
        medians = np.median(score, axis=0)
        table[f"median_{measure}"], table[f"sum_{measure}"] = medians, score.sum(axis=0)
        table[f"wins_{measure}"] = sole_winners(score).sum(axis=0)
        participants[[f"{measure}_{name}" for name in names]] = everyone
        pairs[f"{measure}_difference_of_medians"] = medians[a] - medians[b]
        pairs[f"{measure}_median_difference"] = np.median(score[:, a] - score[:, b], axis=0)
        pairs[f"lower_{measure}"] = (score[:, a] < score[:, b]).sum(axis=0)
    unconverged = [name for name in names if not named[name].summary.get("converged", True)]
    found = {"log_evidence": [log_evidence(fit.engine, fit.trials.batch, fit.estimates) for fit in named.values()]}
    if held_out is not None:
        found["held_out_loglik"], settled = map(
            list, zip(*(held_out_loglik(fit, held_out, jobs) for fit in named.values()), strict=True)
        )
        unconverged = [name for name, refits in zip(names, settled, strict=True) if name in unconverged or not refits]
    for measure, columns in found.items():
        scores[measure] = np.column_stack([column[rows[name]] for name, column in zip(names, columns, strict=True)])
        table[measure] = scores[measure][fitted].sum(axis=0)
        participants[[f"{measure}_{name}" for name in names]] = np.where(fitted[:, None], scores[measure], np.nan)
    selection = select((scores["log_evidence"] if evidence == "laplace" else -scores[evidence or "bic"] / 2)[fitted])
    table = table.assign(**selection.columns)
    winners = sole_winners(scores["bic"])
    participants["best"] = [names[won.argmax()] if won.any() else "" for won in winners]

    notes = [f'"{name}" has fits that did not converge.' for name in unconverged]
    unvarying = first.details["participants"]["flag"].str.contains(ONE_ANSWER).to_numpy(dtype=bool)
    if unvarying.any():
        notes.append(f"Counted, though they always gave the same response: {first.trials.name(unvarying)}.")
    if not fitted.all():
        notes.append(f"Left out, for want of responses: {first.trials.name(~fitted)}.")
    if (tied := fitted & ~winners.any(axis=1)).any():
        notes.append(f"The lowest BIC is tied, and counts for no model, for {first.trials.name(tied)}.")
    best = {"best": names[table["sum_bic"].argmin()], "best_by_median": names[table["median_bic"].argmin()]}
    conclusion = f"{_conclusion(table, int(fitted.sum()))} {selection.sentence(names)}"
    if unconverged:
        conclusion += " Not every fit converged."
    return Result(
        table=table,
        summary={"participants": int(fitted.sum()), **best, "omnibus_risk": selection.risk, "conclusion": conclusion},
        details={"participants": participants, "pairs": pairs},
        method=_method(len(names), evidence or "bic", held_out),
        notes=tuple(notes),
        scale=SHARES,
    )


def _method(models: int, evidence: str, held_out: str | int | None) -> str:
    source = "the log evidence" if evidence == "laplace" else f"each participant's {evidence.upper()}"
    text = (
        f"The {count(models, 'learning model')} were compared by each participant's BIC and AIC, on the same "
        "responses. Both use the likelihood at the estimates, without the prior; lower is better. The tabled log "
        f"evidence is Laplace's approximation; higher is better. {SELECTION_TEXT} That selection rested on {source}."
    )
    if held_out is not None:
        part = f'level of "{held_out}"' if isinstance(held_out, str) else f"of {held_out} consecutive parts"
        text += f" The responses in each {part} were also predicted from a fit to the participant's others."
    return text


def _conclusion(table: pd.DataFrame, people: int) -> str:
    """The lowest summed BIC and its margin, and every other measure that prefers another model."""
    ranked = table.sort_values("sum_bic", kind="stable")
    best, second = ranked.iloc[0], ranked.iloc[1]
    if (margin := second.sum_bic - best.sum_bic) < TIED_SUMS:
        text = f'"{best.model}" and "{second.model}" tie for the lowest summed BIC.'
    else:
        text = (
            f'"{best.model}" has the lowest summed BIC, {margin:,.1f} below "{second.model}", and fits '
            f"{best.wins_bic:,} of {count(people, 'participant')} best."
        )
    dissent: dict[str, list[str]] = {}
    for column, (measure, sign) in MEASURES.items():
        if column in table:
            rival = table.loc[(sign * table[column]).idxmin()]
            if not np.isclose(rival[column], best[column], rtol=1e-9, atol=1e-6):
                dissent.setdefault(rival.model, []).append(f"the {measure}")
    if dissent:
        parts = [f'"{model}" is favoured by {listed(measures)}' for model, measures in dissent.items()]
        text += f" The measures disagree: {'; '.join(parts)}."
    return text


def sole_winners(scores: Floats) -> Floats:
    """In each row, 1 for the score that is strictly the lowest, and 0 elsewhere."""
    lowest = scores == scores.min(axis=1, keepdims=True)
    return (lowest & (lowest.sum(axis=1, keepdims=True) == 1)).astype(int)


def _matching_people(name: str, fit: LearningFit, first_name: str, first: LearningFit) -> Integers:
    """The row in `fit` of each person in `first`, once it is certain that both scored the same responses."""
    labels, column = Labels(), first.trials.task.participant
    ours, theirs = labels.encode(first.trials.people), labels.encode(fit.trials.people)
    if len(unshared := np.setxor1d(ours, theirs)):
        people = name_values(column, [labels.values[code] for code in unshared])
        raise RlmemError(f'Only one of "{first_name}" and "{name}" includes {people}. Fit both to the same people.')
    rows = np.argsort(theirs)
    differs = fingerprints(first) != fingerprints(fit)[rows]
    if differs.any():
        raise RlmemError(
            f'"{first_name}" and "{name}" scored different responses for {first.trials.name(differs)}, so their '
            "likelihoods cannot be compared. Use the same trials, forced trials and units for both."
        )
    return rows
