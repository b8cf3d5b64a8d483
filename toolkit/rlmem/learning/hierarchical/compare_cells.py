"""Comparing hierarchical fits cell by cell, and describing each cell by the model that wins it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.core.wording import count, label
from rlmem.learning.hierarchical.criteria import CRITERIA_TEXT
from rlmem.learning.hierarchical.group_tables import POSTERIOR, FittedCell, convergence_note, group_tables
from rlmem.learning.hierarchical.hierarchical_fit import HierarchicalFit
from rlmem.learning.learning_fit import Fits, LearningFit, fingerprints, keyed, named_fits

UNDECIDED = "undecided"


def hierarchical_fits(named: Mapping[str, LearningFit]) -> dict[str, HierarchicalFit]:
    """The fits, if they are hierarchical; nothing if none is."""
    found = {name: fit for name, fit in named.items() if isinstance(fit, HierarchicalFit)}
    if found and (others := [name for name in named if name not in found]):
        raise RlmemError(
            f'"{next(iter(found))}" is hierarchical and "{others[0]}" is not. Use one method for all fits.'
        )
    return found


def compare_hierarchies(fits: Mapping[str, HierarchicalFit]) -> Result:
    """See `compare_learning`."""
    names, first = list(fits), next(iter(fits.values()))
    parts, winners, notes, failures, mentions = [], [], [], [], []
    overviews = pd.concat(fit.details["cells"] for fit in fits.values())
    chances = {
        cell: rows["mean_probability"].to_numpy()
        for cell, rows in overviews.groupby("cell")
        if "mean_probability" in rows
    }
    for rivals, order in _matched_cells(fits):
        cell = rivals[0].cell
        scores = pd.DataFrame([rival.assessment.criteria for rival in rivals])
        converged = np.array([rival.posterior.converged for rival in rivals])
        dic, waic, errors = (scores[name].to_numpy() for name in ("dic", "waic", "dic_mcse"))
        best, second = np.argsort(dic, kind="stable")[:2]
        # People are the independent units, so the error of a difference in WAIC is taken over them.
        each = np.array([rival.assessment.waic[rows] for rival, rows in zip(rivals, order, strict=True)])
        columns = {
            "model": names,
            "dic": dic,
            "pv": scores["pv"],
            "dic_difference": dic - dic[best],
            "dic_mcse": errors,
            "weight": softmax(-dic / 2),
            "waic": waic,
            "waic_penalty": scores["waic_penalty"],
            "waic_difference": waic - waic.min(),
            "waic_difference_se": (each - each[waic.argmin()]).std(axis=1, ddof=1) * np.sqrt(each.shape[1]),
            **({"mean_probability": chances[cell.name]} if chances else {}),
            "converged": converged,
        }
        parts.append(
            keyed(pd.DataFrame({"term": [".".join([name, *cell.labels]) for name in names]}), cell.levels, columns)
        )
        where = cell.where
        mentions += [mention for name in names for mention in cell.mentions(f"{name}.", ".")]
        mentions += [*cell.mentions(" in "), *cell.mentions(" and ")]  # for the conclusion
        failures += [
            convergence_note(rival, name)
            for name, rival in zip(names, rivals, strict=True)
            if not rival.posterior.converged
        ]
        if not converged[best]:
            notes.append(f'No model wins{where}: "{names[best]}" has the lowest DIC, but did not converge.')
        elif dic[second] - dic[best] < 2 * np.hypot(errors[best], errors[second]):
            notes.append(f'The DICs of "{names[best]}" and "{names[second]}"{where} are within Monte Carlo error.')
        if waic.argmin() != best:
            notes.append(f'DIC prefers "{names[best]}"{where}, and WAIC "{names[waic.argmin()]}".')
        verdict = {
            "best": names[best] if converged[best] else UNDECIDED,
            "weight": columns["weight"][best] if converged[best] else np.nan,
            "best_by_waic": names[waic.argmin()] if converged[waic.argmin()] else UNDECIDED,
            "converged": converged.all(),
        }
        winners.append(keyed(pd.DataFrame({"cell": [cell.name]}), cell.levels, verdict))
    table = pd.concat(parts, ignore_index=True)
    totals = table.groupby("model", sort=False).agg({"dic": "sum", "waic": "sum", "converged": "all"})
    overall = {
        key: str(name) if totals["converged"][name] else UNDECIDED
        for key, name in (("best", totals["dic"].idxmin()), ("best_by_waic", totals["waic"].idxmin()))
    }
    won = pd.concat(winners, ignore_index=True)
    conclusion = f"{_winners_text(won, 'best', 'DIC')} {_winners_text(won, 'best_by_waic', 'WAIC')}"
    if not table["converged"].all():
        conclusion += " Not every fit converged."
    return Comparison(
        table=table,
        summary={"participants": first.summary["participants"], **overall}
        | {"converged": bool(table["converged"].all()), "conclusion": conclusion},
        details={"winners": won, "totals": totals.reset_index()},
        method=f"{count(len(names), 'hierarchical learning model')} were compared on the same responses"
        f"{' within each cell' if first.trials.by else ''}; lower is better. {CRITERIA_TEXT} Weights are proportional "
        "to exp(-DIC / 2).",
        notes=(*failures, *notes),
        scale=POSTERIOR,
        caveats=tuple(failures),
        mentions=tuple(mentions),
    )


def _winners_text(winners: pd.DataFrame, column: str, criterion: str) -> str:
    cells = winners.groupby(column, sort=False)["cell"].agg(list)
    everywhere = " in every cell" if len(winners) > 1 else ""
    parts = [
        ("undecided" if name == UNDECIDED else f'lowest for "{name}"')
        + (everywhere if len(cells) == 1 else f" in {' and '.join(own)}")
        for name, own in cells.items()
    ]
    return f"{criterion} is {'; '.join(parts)}."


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
def winning_models(fits: Fits, *, models: Mapping[str, str] | None = None) -> Result:
    """Describe and contrast cells, each under its own model.

    Args:
        fits: Hierarchical fits of the same responses and cells: a dict by name, or a list.
        models: The fit to use for some cells, such as {"adults": "pearce_hall"}. Others get their lowest DIC.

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
        cell, lowest = rivals[0].cell.name, names[np.argmin([rival.assessment.criteria["dic"] for rival in rivals])]
        name = stated.get(cell, lowest)
        fit, fitted = named[name], rivals[names.index(name)]
        chosen[fitted] = name
        overviews.append(fit.details["cells"].iloc[[fit.cells.index(fitted)]])
        if name != lowest:
            notes.append(f'"{name}" is used{fitted.cell.where}, as asked, though "{lowest}" has the lowest DIC there.')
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
