"""Comparing hierarchical fits cell by cell, and describing each cell by the model that wins it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.core.wording import count, label
from rlmem.learning.hierarchical.criteria import CRITERIA_TEXT, CRITERION_NAMES, MARGINAL_TEXT, Criterion
from rlmem.learning.hierarchical.group_tables import POSTERIOR, FittedCell, convergence_note, group_tables
from rlmem.learning.hierarchical.hierarchical_fit import HierarchicalFit
from rlmem.learning.learning_fit import Fits, LearningFit, fingerprints, keyed, named_fits

UNDECIDED = "undecided"
WEAK_BAYES_FACTOR = 3


def hierarchical_fits(named: Mapping[str, LearningFit]) -> dict[str, HierarchicalFit]:
    """The fits, if they are hierarchical; nothing if none is."""
    found = {name: fit for name, fit in named.items() if isinstance(fit, HierarchicalFit)}
    if found and (others := [name for name in named if name not in found]):
        raise RlmemError(
            f'"{next(iter(found))}" is hierarchical and "{others[0]}" is not. Use one method for all fits.'
        )
    return found


def compare_hierarchies(fits: Mapping[str, HierarchicalFit], criterion: Criterion) -> Result:
    """See `compare_learning`."""
    names, first = list(fits), next(iter(fits.values()))
    # The criterion that decides comes first, by the name of its column of winners.
    judges = {"best": criterion} | {f"best_by_{other}": other for other in ("dic", "waic") if other != criterion}
    parts, winners, leads, notes, failures, mentions = [], [], [], [], [], []
    for rivals, order in _matched_cells(fits):
        cell = rivals[0].cell
        scores = _cell_scores(fits, rivals, order, criterion)
        terms = pd.DataFrame({"term": [".".join([name, *cell.labels]) for name in names]})
        parts.append(keyed(terms, cell.levels, {"model": names}, {str(k): v.to_numpy() for k, v in scores.items()}))
        mentions += [mention for name in names for mention in cell.mentions(f"{name}.", ".")]
        mentions += [*cell.mentions(" in "), *cell.mentions(" and ")]  # for the conclusion
        failures += [
            convergence_note(rival, name)
            for name, rival in zip(names, rivals, strict=True)
            if not rival.posterior.converged
        ]
        notes += _doubts(scores, list(judges.values()), cell.where)
        best = _winners(scores, judges)
        leads += [] if best["best"] == UNDECIDED else [scores[f"{criterion}_difference"].nsmallest(2).iloc[-1]]
        verdict = {"best": best["best"], "weight": scores["weight"].get(best["best"], np.nan)} | best
        verdict["converged"] = scores["converged"].all()
        winners.append(keyed(pd.DataFrame({"cell": [cell.name]}), cell.levels, verdict))
    table, won = pd.concat(parts, ignore_index=True), pd.concat(winners, ignore_index=True)
    totals = table.groupby("model", sort=False).agg(dict.fromkeys(judges.values(), "sum") | {"converged": "all"})
    deciding, *others = (_winners_text(won, column, CRITERION_NAMES[judge]) for column, judge in judges.items())
    conclusion = " ".join([deciding, *_lead_text(leads), *others])
    if not table["converged"].all():
        conclusion += " Not every fit converged."
    texts = f"{MARGINAL_TEXT} {CRITERIA_TEXT}" if criterion == "marginal" else CRITERIA_TEXT
    return Comparison(
        table=table,
        summary={"participants": first.summary["participants"], **_winners(totals, judges)}
        | {"converged": bool(table["converged"].all()), "conclusion": conclusion},
        details={"winners": won, "totals": totals.reset_index()},
        method=f"The {count(len(names), 'hierarchical learning model')} were compared on the same responses"
        f"{' within each cell' if first.trials.by else ''}; lower is better. {texts} Weights are proportional "
        f"to exp(-{CRITERION_NAMES[criterion]} / 2).",
        notes=(*failures, *notes),
        scale=POSTERIOR,
        caveats=tuple(failures),
        mentions=tuple(mentions),
    )


def _cell_scores(
    fits: Mapping[str, HierarchicalFit], rivals: list[FittedCell], order: list[np.ndarray], criterion: Criterion
) -> pd.DataFrame:
    """One cell's rows of the table, by model."""
    pairs = list(zip(fits.values(), rivals, strict=True))
    found = pd.DataFrame([fit.scores(rival, criterion) for fit, rival in pairs], index=list(fits))
    for name in {criterion, "dic", "waic"}:
        found[f"{name}_difference"] = found[name] - found[name].min()
    found["weight"] = softmax(-found[criterion] / 2)
    # People are the independent units, so the error of a difference in WAIC is taken over them.
    each = np.array([rival.assessment.waic[rows] for rival, rows in zip(rivals, order, strict=True)])
    found["waic_difference_se"] = (each - each[found["waic"].argmin()]).std(axis=1, ddof=1) * np.sqrt(each.shape[1])
    if all("mean_probability" in fit.details["cells"] for fit in fits.values()):
        found["mean_probability"] = [fit.details["cells"].mean_probability[fit.cells.index(own)] for fit, own in pairs]
    found["converged"] = [rival.posterior.converged for rival in rivals]
    of_dic = ["dic", "pv", "dic_difference", "dic_mcse"]
    leading = ["marginal", "marginal_difference", "marginal_mcse"] if criterion == "marginal" else of_dic
    of_waic = ["waic", "waic_penalty", "waic_difference", "waic_difference_se"]
    return found.filter(dict.fromkeys([*leading, "weight", *of_dic, *of_waic, "mean_probability", "converged"]))


def _winners(scores: pd.DataFrame, judges: Mapping[str, str]) -> dict[str, Any]:
    lowest = {column: scores[judge].idxmin() for column, judge in judges.items()}
    return {column: name if scores["converged"][name] else UNDECIDED for column, name in lowest.items()}


def _doubts(scores: pd.DataFrame, criteria: list[str], where: str) -> list[str]:
    """Why one cell's winner by the first of the `criteria` may not be the best model."""
    criterion, name = criteria[0], CRITERION_NAMES[criteria[0]]
    ranked = scores.sort_values(criterion, kind="stable")
    best, second = ranked.index[:2]
    margins, errors, notes = ranked[f"{criterion}_difference"].iloc[1:], ranked[f"{criterion}_mcse"], []
    close = margins.index[margins < 2 * np.hypot(errors.iloc[1:], errors[best])]
    if not scores["converged"][best]:
        notes.append(f'No model wins{where}: "{best}" has the lowest {name}, but did not converge.')
    elif len(close):
        notes.append(f'The {name}s of "{best}" and "{close[0]}"{where} are within Monte Carlo error.')
    elif criterion == "marginal" and margins[second] < 2 * np.log(WEAK_BAYES_FACTOR):
        notes.append(f'The evidence for "{best}" over "{second}"{where} is weak: its Bayes factor is below 3.')
    dissent = [f'{CRITERION_NAMES[c]} "{scores[c].idxmin()}"' for c in criteria[1:] if scores[c].idxmin() != best]
    if dissent:
        notes.append(f'{_opening(name)} prefers "{best}"{where}, and {" and ".join(dissent)}.')
    return notes


def _opening(name: str) -> str:
    return name if name.isupper() else f"The {name}"


def _winners_text(winners: pd.DataFrame, column: str, criterion: str) -> str:
    cells = winners.groupby(column, sort=False)["cell"].agg(list)
    everywhere = " in every cell" if len(winners) > 1 else ""
    parts = [
        ("undecided" if name == UNDECIDED else f'lowest for "{name}"')
        + (everywhere if len(cells) == 1 else f" in {' and '.join(own)}")
        for name, own in cells.items()
    ]
    return f"{_opening(criterion)} is {'; '.join(parts)}."


def _lead_text(leads: list[float]) -> list[str]:
    if not leads:
        return []
    size = " to ".join(dict.fromkeys(f"{lead:,.1f}" for lead in (min(leads), max(leads))))
    return [f"The next model's is {size} higher."]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """A result that also prints its winners or differences."""

    def displayed_tables(self) -> dict[str, pd.DataFrame]:
        shown = [name for name in ("winners", "differences") if name in self.details]
        return {"": self.table} | {name.capitalize(): self.details[name] for name in shown}


def _check_models(models: Mapping[str, str] | None) -> None:
    if not isinstance(models, Mapping | None):
        raise RlmemError(f'models must be a dict such as {{"cell": "fit"}}, not {models!r}.')


@analysis(
    fit_kinds=("fit_learning",),
    check=_check_models,
    plots=("posteriors", "differences", "curves"),
    open_details=("winners", "differences"),
    hidden_details=("trials", "curves", "densities"),
)
def winning_models(fits: Fits, *, models: Mapping[str, str] | None = None, criterion: Criterion = "marginal") -> Result:
    """Describe and contrast cells, each under its own model.

    Args:
        fits: Hierarchical fits of the same responses and cells: a dict by name, or a list.
        models: The fit to use for some cells, such as {"adults": "pearce_hall"}. Others get their winner.
        criterion: What decides the winner, as in `compare_learning`.

    Returns:
        The `table` and details of a hierarchical fit, with a column `model` in `cells` and `participants`.
        `differences` covers the parameters that both cells' models have, and others are blank in `participants`.
    """
    named = hierarchical_fits(named_fits(fits))
    if not named:
        raise RlmemError('fits must be results of fit_learning with method="hierarchical".')
    names, stated = list(named), {label(cell): name for cell, name in (models or {}).items()}
    matched = [rivals for rivals, _ in _matched_cells(named)]
    for cell, name in stated.items():
        require_choice("models", cell, [rivals[0].cell.name for rivals in matched])
        require_choice(f"models.{cell}", name, names)
    chosen, overviews, people, trials, notes = {}, [], [], [], []
    for rivals in matched:
        scores = [fit.scores(rival, criterion)[criterion] for fit, rival in zip(named.values(), rivals, strict=True)]
        cell, lowest = rivals[0].cell.name, names[np.argmin(scores)]
        name = stated.get(cell, lowest)
        fit, fitted = named[name], rivals[names.index(name)]
        chosen[fitted] = name
        overviews.append(fit.details["cells"].iloc[[fit.cells.index(fitted)]])
        if name != lowest:
            notes.append(
                f'"{name}" is used{fitted.cell.where}, as asked, though "{lowest}" has the lowest '
                f"{CRITERION_NAMES[criterion]} there."
            )
        people.append(keyed(fit.details["participants"].take(fitted.cell.members), {"model": name}))
        trials.append(
            fit.details["trials"].take(fit.trials.rows[np.isin(fit.trials.batch.person, fitted.cell.members)])
        )
    table, details, mentions = group_tables(list(chosen))
    details["cells"] = pd.concat(overviews, ignore_index=True)
    details["cells"].insert(1, "model", list(chosen.values()))
    for key, parts in (("participants", people), ("trials", trials)):
        details[key] = pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
    in_method = [mention for fitted, name in chosen.items() for mention in fitted.cell.mentions(after=f" by {name}")]
    return Comparison(
        table=table,
        summary={"cells": len(chosen), "converged": not any(fit.unconverged for fit in named.values())},
        details=details,
        method=f"Each cell is described by its own hierarchical model: "
        f"{'; '.join(f'{fitted.cell.name} by {name}' for fitted, name in chosen.items())}. Estimates are posterior "
        "medians with 95% highest-density intervals.",
        notes=tuple(notes),
        scale=POSTERIOR,
        mentions=(*mentions, *in_method),
    )


def _matched_cells(fits: Mapping[str, HierarchicalFit]) -> list[tuple[list[FittedCell], list[np.ndarray]]]:
    """For each cell, its version in every fit and the order that aligns their people, if all scored the same."""
    (first_name, first), matched = next(iter(fits.items())), []
    prints = {name: fingerprints(fit) for name, fit in fits.items()}
    for name, fit in fits.items():
        if fit.trials.by != first.trials.by or {c.cell.name for c in fit.cells} != {c.cell.name for c in first.cells}:
            raise RlmemError(f'"{first_name}" and "{name}" have different cells. Use the same by and people for both.')
    for cell in (fitted.cell for fitted in first.cells):
        rivals, orders, contents = [], [], []
        for name, fit in fits.items():
            rivals.append(next(fitted for fitted in fit.cells if fitted.cell.name == cell.name))
            members = rivals[-1].cell.members
            people = [label(person).strip() for person in fit.trials.people.take(members).tolist()]
            orders.append(np.argsort(people))
            contents.append(dict(zip(people, prints[name][members].tolist(), strict=True)))
            if contents[-1] != contents[0]:
                raise RlmemError(
                    f'"{first_name}" and "{name}" scored different people or responses{cell.where}, so '
                    "their likelihoods cannot be compared. Use the same trials, forced trials and units for both."
                )
        matched.append((rivals, orders))
    return matched
