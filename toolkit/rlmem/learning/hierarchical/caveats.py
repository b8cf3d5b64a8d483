"""What a reader must know before trusting a hierarchical fit: flags for people, and notes for cells."""

import numpy as np

from rlmem.core.array_types import Flags, Floats
from rlmem.core.wording import count
from rlmem.learning.hierarchical.criteria import DOUBTFUL_VARIANCE
from rlmem.learning.hierarchical.group_tables import FittedCell
from rlmem.learning.hierarchical.populations import Population, populations
from rlmem.learning.hierarchical.sampler.state import MOST_PRECISION
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.trials import Trials

NEAR_BOUND = 0.02  # of the range
AT_BOUND = (
    "A beta distribution must stretch to hold anyone at a bound, so even one such person can move a group's mean. "
    "Check that the bounds suit the task, and whether the results hold without these people."
)
SHRUNKEN = (
    "People's estimates were shrunk towards the mean of their own cell, which inflates differences between cells in "
    "any test on them. The test of a group difference is the contrast of the group-level posteriors."
)


def bound_flags(specification: Specification, estimates: Floats, limits: dict[str, Floats]) -> dict[str, Flags]:
    """Whose median is near a bound of a beta distribution, with an HDI that reaches it."""
    flags = {}
    for name, column, low, high, root, _ in populations(specification):
        if root:
            continue
        for side, bound, limit in (("lower", low, "hdi_low"), ("upper", high, "hdi_high")):
            distance = np.abs(estimates[:, column] - bound)
            reaches = np.abs(limits[f"{name}_{limit}"] - bound) <= distance / 10 + 1e-12 * (high - low)
            flags[f"{name} at {side} bound"] = reaches & (distance < NEAR_BOUND / 4 * (high - low))
    return flags


def cell_notes(trials: Trials, cells: list[FittedCell]) -> list[str]:
    notes = []
    for fitted in cells:
        for population, draws in zip(fitted.populations, fitted.posterior.group[:, 0], strict=True):
            if warning := _held_by_bounds(population, draws, fitted.posterior.people[:, population.column]):
                notes.append(f"The {population.quantities[0]} of {population.name}{fitted.cell.where} {warning}")
    if doubtful := int(sum(fitted.assessment.criteria["doubtful"] for fitted in cells)):
        notes.append(
            f"WAIC is approximate for {count(doubtful, 'response')} of {trials.batch.records['scored'].sum():,}, whose "
            f"log-likelihood has a posterior variance above {DOUBTFUL_VARIANCE}."
        )
    if trials.people.duplicated().any():
        notes.append(
            "People who are in several cells have independent parameters in each, so differences are unpaired."
        )
    return notes + ([SHRUNKEN] if len(cells) > 1 else [])


def _held_by_bounds(population: Population, locations: Floats, people: Floats) -> str:
    """How the bounds have shaped a group's mean or scale, if they have. `people` has the draws of their values."""
    low, high = population.low, population.high
    lowest, middle, highest = (np.quantile(locations, [0.05, 0.5, 0.95]) - low) / (high - low)
    at_bound = "lies at its bound, {:.4g}. If the bounds do not suit the task, set them."
    if population.root:
        if highest > 0.9:
            return f"is held down by its bound, {high:.4g}: the data set it no limit."
        return at_bound.format(low) if np.median(people) ** population.root < low else ""
    if middle > 1 - NEAR_BOUND or middle < NEAR_BOUND / 2:
        return at_bound.format(high if lowest > 0.5 else low)
    least_sd = (high - low) * np.sqrt(middle * (1 - middle) / (MOST_PRECISION + 1))
    if least_sd > 2 * people.std():
        return (
            f"has too wide an interval: bounds of {low:.4g} to {high:.4g} allow no SD between people below "
            f"{least_sd:.2g}, and theirs is {people.std():.2g}. Set narrower bounds."
        )
    return ""
