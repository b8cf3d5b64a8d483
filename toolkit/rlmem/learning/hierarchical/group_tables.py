"""The tables that describe groups. Each cell may have its own model, and every row says whether it converged."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.wording import count
from rlmem.learning.hierarchical.cells import Cell
from rlmem.learning.hierarchical.convergence import LEAST_ESS, RHAT_BELOW, intervals
from rlmem.learning.hierarchical.criteria import Assessment
from rlmem.learning.hierarchical.populations import Population
from rlmem.learning.hierarchical.sampling import Posterior
from rlmem.learning.learning_fit import keyed

DENSITY_POINTS = 80
CHECKS = ("rhat", "ess_bulk", "ess_tail")


@dataclass(frozen=True, eq=False)
class FittedCell:
    cell: Cell
    populations: list[Population]
    posterior: Posterior
    assessment: Assessment

    @property
    def group_draws(self) -> dict[tuple[str, str], Floats]:
        """(chains, draws), by parameter and quantity."""
        return {
            (population.name, quantity): self.posterior.group[j, entry]
            for j, population in enumerate(self.populations)
            for entry, quantity in enumerate(population.quantities)
        }

    @property
    def worst(self) -> dict[str, float]:
        """The highest R-hat and lowest effective sizes, over the group's and the people's parameters."""
        rhat, bulk, tail = self.posterior.checks
        return dict(zip(CHECKS, map(float, (rhat.max(), bulk.min(), tail.min())), strict=True))


def group_tables(cells: Sequence[FittedCell]) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The main table, and the details `cells`, `differences`, `curves` and `densities`."""
    rows, overview, curves, densities = [], [], [], []
    for fitted in cells:
        cell, posterior, converged = fitted.cell, fitted.posterior, {"converged": fitted.posterior.converged}
        checks = posterior.group_checks[:, ~np.isnan(posterior.group[:, :, 0, 0])].T
        for ((parameter, quantity), draws), check in zip(fitted.group_draws.items(), checks, strict=True):
            term = pd.DataFrame({"term": [".".join([parameter, quantity, *cell.labels])]})
            what = {"parameter": parameter, "quantity": quantity}
            checked = dict(zip(CHECKS, check, strict=True))
            rows.append(keyed(term, cell.levels, what, intervals(draws[None]), checked, converged))
            if quantity != "precision":
                densities.append(
                    _density(draws, quantity == "scale").assign(**what, cell=cell.name, difference=False, **converged)
                )
        sizes = {"participants": len(cell.members), "iterations": posterior.iterations}
        criteria = {name: value for name, value in fitted.assessment.criteria.items() if name != "doubtful"}
        name = pd.DataFrame({"cell": [cell.name]})
        overview.append(keyed(name, cell.levels, sizes, fitted.worst, criteria, converged))
        course = fitted.assessment.curves.reset_index(drop=True)
        name = pd.DataFrame({"cell": cell.name}, index=course.index)
        curves.append(keyed(name, cell.levels, {str(key): column for key, column in course.items()}, converged))

    differences = []
    for first, second in itertools.combinations(cells, 2):
        changed = [a != b for a, b in zip(first.cell.labels, second.cell.labels, strict=True)]
        if sum(changed) == 1:
            for row, draws in _differences(first, second, changed.index(True)):
                differences.append(row)
                if row["quantity"] != "precision":
                    what = {key: row[key] for key in ("parameter", "quantity")}
                    name_of = ", ".join(filter(None, [row["contrast"], row["within"]]))
                    densities.append(
                        _density(draws, False).assign(**what, cell=name_of, difference=True, converged=row["converged"])
                    )
    details = {"cells": overview, "curves": curves, "densities": densities}
    joined = {name: pd.concat(parts, ignore_index=True) for name, parts in details.items()}
    joined["densities"] = joined["densities"][
        ["parameter", "quantity", "cell", "difference", "x", "density", "inside", "converged"]
    ]
    return pd.concat(rows, ignore_index=True), (
        {"differences": pd.DataFrame(differences)} if differences else {}
    ) | joined


def convergence_note(fitted: FittedCell, model: str) -> str:
    rhat, bulk, tail = fitted.worst.values()
    where = f' in the cell "{fitted.cell.name}"' if fitted.cell.levels else ""
    return (
        f'NOT CONVERGED: "{model}"{where}. After {count(fitted.posterior.iterations, "iteration")} of each chain, '
        f"R-hat was up to {rhat:.3f} (wanted: below {RHAT_BELOW}) and effective size down to {min(bulk, tail):.0f} "
        f"(wanted: {LEAST_ESS}). Raise max_iterations before you report it."
    )


def _differences(first: FittedCell, second: FittedCell, column: int) -> list[tuple[dict[str, Any], Floats]]:
    """A row and the draws of first minus second, for each quantity that both have."""
    contrast = f"{first.cell.labels[column]} - {second.cell.labels[column]}"
    within = [text for index, text in enumerate(first.cell.labels) if index != column]
    theirs, found = second.group_draws, []
    for key, ours in first.group_draws.items():
        if key in theirs:
            # The cells' posteriors are independent, so any pairing of their draws will do, and all pairs count.
            a, b = ours.ravel(), theirs[key].ravel()
            draws = np.resize(a, max(len(a), len(b))) - np.resize(b, max(len(a), len(b)))
            above = np.searchsorted(np.sort(b), a).mean() / len(b)
            row = {"term": ".".join([*key, contrast, *within]), "parameter": key[0], "quantity": key[1]}
            row |= {"contrast": contrast, "within": ", ".join(within)}
            numbers = {name: value[0] for name, value in intervals(draws[None]).items()}
            numbers |= {"share_above_zero": above, "share_below_zero": 1 - above}
            found.append(
                ({**row, **numbers, "converged": first.posterior.converged and second.posterior.converged}, draws)
            )
    return found


def _density(draws: Floats, logarithmic: bool) -> pd.DataFrame:
    """A smoothed histogram of the middle of the draws, reflected at its ends; `inside` marks the 95% HDI.

    Scales differ by orders of magnitude, so theirs is the density of the logarithm.
    """
    from scipy.ndimage import gaussian_filter1d

    hdi, draws = intervals(draws[None]), np.log(draws) if logarithmic else draws
    counts, edges = np.histogram(draws, DENSITY_POINTS, range=tuple(np.quantile(draws, [0.001, 0.999])))
    x, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    bandwidth = np.ptp(np.quantile(draws, [0.25, 0.75])) / 1.34 * LEAST_ESS**-0.2
    density = gaussian_filter1d(counts / (draws.size * width), max(bandwidth / width, 0.5))
    x = np.exp(x) if logarithmic else x
    return pd.DataFrame({"x": x, "density": density, "inside": (x >= hdi["hdi_low"]) & (x <= hdi["hdi_high"])})
