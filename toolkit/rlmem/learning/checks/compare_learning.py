"""Comparing learning models by BIC and AIC, or hierarchical ones by DIC and WAIC."""

import itertools

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.core.wording import count, name_values
from rlmem.learning.fit_quality import ONE_ANSWER
from rlmem.learning.hierarchical.compare_cells import compare_hierarchies, hierarchical_fits
from rlmem.learning.learning_fit import Fits, LearningFit, fingerprints, named_fits
from rlmem.learning.task.labels import Labels

CRITERIA = ("bic", "aic")
TIED_SUMS = 0.05  # a smaller margin would be printed as 0.0


@analysis(fit_kinds=("fit_learning",), plots=("criteria",), open_details=("winners",))
def compare_learning(fits: Fits) -> Result:
    """Compare models that were fitted to the same people and responses. Lower criteria are better.

    Args:
        fits: Results of `fit_learning`: a dict by name, or a list, which uses the models' names.

    Returns:
        `table`: for each model its number of `parameters`, and for BIC and AIC the median, the sum and `wins_*`, the
        number of people whom it alone fits best. `summary["best"]` has the lowest summed BIC, and
        `summary["conclusion"]` says so in words.
        `details["participants"]`: `bic_<model>`, `aic_<model>` and the `best` model by BIC.
        `details["pairs"]`: for each ordered pair "a - b", the difference of medians, the median of paired
        differences, and the number of people for whom a has the lower criterion.

        For hierarchical fits, `table` has a row for each model and cell: `dic`, its penalty `pv`, its Monte Carlo
        error and `weight`; `waic`, its penalty, and the standard error of its difference from the lowest.
        `details["winners"]` has each cell's `best` model, which is "undecided" if that one did not converge, and
        `details["totals"]` and `summary["best"]` go by the sums over cells.
    """
    named = named_fits(fits)
    if len(named) < 2:
        raise RlmemError("fits must hold at least two fits to compare.")
    if hierarchies := hierarchical_fits(named):
        return compare_hierarchies(hierarchies)
    names, first = list(named), next(iter(named.values()))
    rows = {name: _matching_people(name, fit, names[0], first) for name, fit in named.items()}
    scores = {
        criterion: np.column_stack([named[name].details["participants"][criterion][rows[name]] for name in names])
        for criterion in CRITERIA
    }
    fitted = ~np.isnan(scores["bic"]).any(axis=1)
    table = pd.DataFrame({"model": names, "parameters": [fit.specification.k for fit in named.values()]})
    participants = first.trials.people.to_frame()
    a, b = np.array(list(itertools.permutations(range(len(names)), 2))).T
    pairs = pd.DataFrame({"pair": [f"{names[i]} - {names[j]}" for i, j in zip(a, b, strict=True)]})
    for criterion, everyone in scores.items():
        score = everyone[fitted]
        medians = np.median(score, axis=0)
        table[f"median_{criterion}"], table[f"sum_{criterion}"] = medians, score.sum(axis=0)
        table[f"wins_{criterion}"] = sole_winners(score).sum(axis=0)
        participants[[f"{criterion}_{name}" for name in names]] = everyone
        pairs[f"{criterion}_difference_of_medians"] = medians[a] - medians[b]
        pairs[f"{criterion}_median_difference"] = np.median(score[:, a] - score[:, b], axis=0)
        pairs[f"lower_{criterion}"] = (score[:, a] < score[:, b]).sum(axis=0)
    winners = sole_winners(scores["bic"])
    participants["best"] = [names[won.argmax()] if won.any() else "" for won in winners]

    unconverged = [name for name in names if not named[name].summary.get("converged", True)]
    notes = [f'"{name}" has fits that did not converge.' for name in unconverged]
    unvarying = first.details["participants"]["flag"].str.contains(ONE_ANSWER).to_numpy(dtype=bool)
    if unvarying.any():
        notes.append(f"Counted, though they always gave the same response: {first.trials.name(unvarying)}.")
    if not fitted.all():
        notes.append(f"Left out, for want of responses: {first.trials.name(~fitted)}.")
    if (tied := fitted & ~winners.any(axis=1)).any():
        notes.append(f"The lowest BIC is tied, and counts for no model, for {first.trials.name(tied)}.")
    best = {"best": names[table["sum_bic"].argmin()], "best_by_median": names[table["median_bic"].argmin()]}
    conclusion = _conclusion(table, int(fitted.sum()))
    if unconverged:
        conclusion += " Not every fit converged."
    return Result(
        table=table,
        summary={"participants": int(fitted.sum()), **best, "conclusion": conclusion},
        details={"participants": participants, "pairs": pairs},
        method=f"{count(len(names), 'learning model')} were compared by each participant's BIC and AIC, on the same "
        "responses. Both use the likelihood at the estimates, without the prior; lower is better.",
        notes=tuple(notes),
    )


def _conclusion(table: pd.DataFrame, people: int) -> str:
    """The winner by summed BIC and its margin, and any other measure that prefers another model."""
    ranked = table.sort_values("sum_bic", kind="stable")
    best, second = ranked.iloc[0], ranked.iloc[1]
    if (margin := second.sum_bic - best.sum_bic) < TIED_SUMS:
        return f'"{best.model}" and "{second.model}" tie for the lowest summed BIC.'
    sentences = [
        f'"{best.model}" has the lowest summed BIC, {margin:,.1f} below "{second.model}", and fits '
        f"{best.wins_bic:,} of {count(people, 'participant')} best."
    ]
    for column, measure in (("median_bic", "median BIC"), ("sum_aic", "summed AIC")):
        if (rival := table.loc[table[column].idxmin()])[column] < best[column]:
            sentences.append(f'The {measure} favours "{rival.model}".')
    return " ".join(sentences)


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
