"""The tables that describe groups. Each cell may have its own model, and every row says whether it converged."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.result import Mention, Scale
from rlmem.core.wording import count
from rlmem.learning.convergence import LEAST_ESS, RHAT_BELOW, intervals
from rlmem.learning.hierarchical.cells import Cell, level_mentions
from rlmem.learning.hierarchical.criteria import Assessment
from rlmem.learning.hierarchical.populations import Population
from rlmem.learning.hierarchical.sampling import Posterior
from rlmem.learning.learning_fit import keyed

DENSITY_POINTS = 80
CHECKS = ("rhat", "ess_bulk", "ess_tail")
POSTERIOR = Scale(posterior=True, share_columns=("share_above_zero", "share_below_zero", "weight"))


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


class GroupTables(NamedTuple):
    """`details` has `differences` if there are any, `cells`, `curves` and `densities`."""

    table: pd.DataFrame
    details: dict[str, pd.DataFrame]
    mentions: tuple[Mention, ...]


def group_tables(cells: Sequence[FittedCell]) -> GroupTables:
    rows, overview, curves, densities, differences, mentions = [], [], [], [], [], []
    for fitted in cells:
        cell, posterior, converged = fitted.cell, fitted.posterior, {"converged": fitted.posterior.converged}
        checks = posterior.group_checks[:, ~np.isnan(posterior.group[:, :, 0, 0])].T
        mentions += cell.mentions()
        for ((parameter, quantity), draws), check in zip(fitted.group_draws.items(), checks, strict=True):
            term = pd.DataFrame({"term": [".".join([parameter, quantity, *cell.labels])]})
            mentions += cell.mentions(f"{parameter}.{quantity}.", ".")
            what = {"parameter": parameter, "quantity": quantity}
            checked = dict(zip(CHECKS, check, strict=True))
            rows.append(keyed(term, cell.levels, what, intervals(draws[None]), checked, converged))
            if quantity != "precision":
                density = _density(draws, logarithmic=quantity == "scale")
                densities.append(pd.DataFrame(what | {"cell": cell.name, "difference": False} | density | converged))
        sizes = {"participants": len(cell.members), "iterations": posterior.iterations}
        criteria = {name: value for name, value in fitted.assessment.criteria.items() if name != "doubtful"}
        name = pd.DataFrame({"cell": [cell.name]})
        overview.append(keyed(name, cell.levels, sizes, fitted.worst, criteria, converged))
        course = fitted.assessment.curves.reset_index(drop=True)
        name = pd.DataFrame({"cell": cell.name}, index=course.index)
        curves.append(keyed(name, cell.levels, {str(key): column for key, column in course.items()}, converged))

    for first, second in itertools.combinations(cells, 2):
        sides = list(zip(first.cell.levels, first.cell.labels, second.cell.labels, strict=True))
        contrast = {column: (ours, theirs) for column, ours, theirs in sides if ours != theirs}
        if len(contrast) > 1:
            continue
        within = {column: (ours,) for column, ours, theirs in sides if ours == theirs}
        texts = [" - ".join(labels) for labels in (contrast | within).values()]
        names = {"contrast": texts[0], "within": ", ".join(texts[1:])}
        converged = {"converged": first.posterior.converged and second.posterior.converged}
        for levels in (contrast, within, contrast | within):
            mentions += level_mentions(levels, "", ", ")
        for parameter, quantity in (key for key in first.group_draws if key in second.group_draws):
            draws, numbers = _difference(*(fitted.group_draws[parameter, quantity] for fitted in (first, second)))
            what = {"parameter": parameter, "quantity": quantity}
            differences.append({"term": ".".join([parameter, quantity, *texts])} | what | names | numbers | converged)
            mentions += level_mentions(contrast | within, f"{parameter}.{quantity}.", ".")
            if quantity != "precision":
                place, density = {"cell": ", ".join(texts), "difference": True}, _density(draws, logarithmic=False)
                densities.append(pd.DataFrame(what | place | density | converged))
    details = {"differences": pd.DataFrame(differences)} if differences else {}
    for key, parts in (("cells", overview), ("curves", curves), ("densities", densities)):
        details[key] = pd.concat(parts, ignore_index=True)
    return GroupTables(pd.concat(rows, ignore_index=True), details, tuple(mentions))


def convergence_note(fitted: FittedCell, model: str) -> str:
    rhat, bulk, tail = fitted.worst.values()
    where = fitted.cell.where
    return (
        f'NOT CONVERGED: "{model}"{where}. After {count(fitted.posterior.iterations, "iteration")} of each chain, '
        f"R-hat was up to {rhat:.3f} (wanted: below {RHAT_BELOW}) and effective size down to {min(bulk, tail):.0f} "
        f"(wanted: {LEAST_ESS}). Raise max_iterations before you report it."
    )


def _difference(first: Floats, second: Floats) -> tuple[Floats, dict[str, Any]]:
    """The draws of first minus second, and their summary.

    The cells' posteriors are independent, so any pairing of their draws will do, and all pairs count.
    """
    size = max(first.size, second.size)
    draws = np.resize(first, size) - np.resize(second, size)
    above = np.searchsorted(np.sort(second.ravel()), first.ravel()).mean() / second.size
    numbers = {name: value[0] for name, value in intervals(draws[None]).items()}
    return draws, numbers | {"share_above_zero": above, "share_below_zero": 1 - above}


def _density(draws: Floats, *, logarithmic: bool) -> dict[str, Any]:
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
    return {"x": x, "density": density, "inside": (x >= hdi["hdi_low"]) & (x <= hdi["hdi_high"])}
