"""From the standardised values that the population is fitted in to people's parameters, and to named coefficients.

A person has q values: for each free parameter its level at the average trial, then their slopes on the predictors that
change within people. A parameter array has the model's own columns, at the average trial, and then those slopes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import independent_columns
from rlmem.formula import Formula, parse_formula
from rlmem.formula.matrices import INTERCEPT
from rlmem.learning.models.parameter_tables import parameter_columns
from rlmem.learning.models.specification import Specification
from rlmem.learning.population.formulas import Regression, regression_of
from rlmem.learning.population.links import Link, links_of
from rlmem.learning.task.trials import Trials

MOST_VALUES = 20
NO_PREDICTORS = parse_formula("~ 1")


@dataclass(frozen=True, eq=False)
class Part:
    """One free parameter.

    Attributes:
        values, coefficients, slopes: Its places among a person's values, the coefficients, and the slopes.
        to_terms: Its coefficients on the link scale are `to_terms @ standardised + at_centre`.
    """

    name: str
    column: int
    link: Link
    regression: Regression
    values: Integers
    coefficients: slice
    slopes: slice
    to_terms: Floats
    at_centre: Floats

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}.{term}" for term in self.regression.design.names]

    @property
    def own_terms(self) -> list[str]:
        return [f"{self.name}.{term}" for term in (INTERCEPT, *self.regression.within_names)]


@dataclass(frozen=True, eq=False)
class Effects:
    """Attributes:
    design: (people, q, p) gives the means of the standardised values.
    to_links: (q, q) from those values to the link scales, less the links' centres.
    within: (rows, slopes) the centred predictors of the slopes, for the rows of the batch.
    edges: Where each person's rows begin and end.
    complete: (people, parts) whether a person's own trials tell all of that parameter's slopes apart.
    """

    specification: Specification
    parts: tuple[Part, ...]
    design: Floats
    to_links: Floats
    within: Floats
    edges: Integers
    complete: Flags

    @property
    def slope_names(self) -> list[str]:
        return [name for part in self.parts for name in part.own_terms[1:]]

    def parameters(self, values: Floats) -> Floats:
        """The parameter array for standardised values (..., q)."""
        on_links, k = values @ self.to_links.T, len(self.specification.names)
        parameters = np.empty((*values.shape[:-1], k + self.within.shape[1]))
        parameters[..., :k], parameters[..., k:] = (
            self.specification.at_lower_bounds(1),
            on_links[..., len(self.parts) :],
        )
        for at, part in enumerate(self.parts):
            parameters[..., part.column] = part.link.inverse(part.link.centre + on_links[..., at])
        return parameters

    def at(self, parameters: Floats, within: Floats) -> Floats:
        """The model's own parameters (..., rows, k), for a parameter array (..., 1 or rows, columns)."""
        k = len(self.specification.names)
        shape = np.broadcast_shapes(parameters.shape[:-1], within.shape[:-1])
        own = np.broadcast_to(parameters[..., :k], (*shape, k)).copy()
        for part in self.parts:
            if part.regression.within_names:
                change = np.sum(parameters[..., k:][..., part.slopes] * within[..., part.slopes], axis=-1)
                own[..., part.column] = part.link.inverse(part.link.apply(parameters[..., part.column]) + change)
        return own

    def by_trial(self, parameters: Floats) -> Floats:
        """Everyone's parameter array as an engine takes it: with a row for each trial, if anything changes."""
        if not self.slope_names:
            return parameters.copy()
        return self.at(np.repeat(parameters, np.diff(self.edges), axis=0), self.within)

    def person_columns(self, parameters: Floats) -> dict[str, Floats]:
        """A parameter array (people, columns) by name, with the model's derived quantities."""
        k = len(self.specification.names)
        slopes = dict(zip(self.slope_names, parameters[:, k:].T, strict=True))
        return parameter_columns(self.specification, parameters[:, :k]) | slopes

    def trial_columns(self, by_trial: Floats) -> dict[str, Floats]:
        """`trial_<name>` for each parameter that changes, and for the derived quantities."""
        if not self.slope_names:
            return {}
        changing = [part.name for part in self.parts if part.regression.within_names]
        columns = parameter_columns(self.specification, by_trial)
        return {f"trial_{name}": columns[name] for name in (*changing, *(self.specification.model.derived or ()))}

    def with_covariates(self, people: Integers, covariates: Floats) -> "Effects":
        """For a population of only these people, in which their `covariates` also predict every value.

        Its coefficients no longer have names.
        """
        q, centred = self.design.shape[1], covariates - covariates.mean(axis=0)
        added = np.einsum("qr,ic->iqrc", np.eye(q), centred).reshape(len(people), q, -1)
        stacked = np.concatenate([self.design[people], added], axis=2).reshape(len(people) * q, -1)
        design = np.linalg.qr(stacked[:, independent_columns(stacked)])[0] * np.sqrt(len(people))
        return replace(self, design=design.reshape(len(people), q, -1))


def effects_of(specification: Specification, formulas: Mapping[str, Formula], trials: Trials) -> Effects:
    names = [parameter.name for parameter in specification.free.values()]
    regressions = {name: regression_of(name, formulas.get(name, NO_PREDICTORS), trials) for name in names}
    return effects_from(specification, regressions, trials.batch.edges)


def effects_from(specification: Specification, regressions: Mapping[str, Regression], edges: Integers) -> Effects:
    links = links_of(specification)
    parts: list[Part] = []
    designs, scales, within, complete = [], [], [], []
    coefficients = slopes = 0
    for column, link in links.items():
        name = specification.names[column]
        regression = regressions[name]
        fixed, centred = regression.fixed, regression.within - regression.within.mean(axis=0)
        own = np.column_stack([np.ones(len(fixed)), centred])
        to_fixed, to_own = _standardising(fixed), _standardising(own)
        design, is_complete = _means_of_own(name, fixed @ to_fixed, own @ to_own, edges)
        p, r = fixed.shape[1], centred.shape[1]
        parts.append(
            Part(
                name=name,
                column=column,
                link=link,
                regression=regression,
                values=np.append(len(parts), len(links) + slopes + np.arange(r)),
                coefficients=slice(coefficients, coefficients + p),
                slopes=slice(slopes, slopes + r),
                to_terms=link.unit * to_fixed,
                at_centre=link.centre * to_fixed @ (fixed @ to_fixed).mean(axis=0),
            )
        )
        coefficients, slopes = coefficients + p, slopes + r
        designs.append(design)
        scales.append(link.unit * to_own)
        within.append(centred)
        complete.append(is_complete)
    if len(links) + slopes > MOST_VALUES:
        raise RlmemError(
            f"Each person would have {len(links) + slopes} parameters and effects of their own; the limit is "
            f"{MOST_VALUES}. Fix some parameters in bounds, or use fewer predictors that change within people."
        )
    design = np.zeros((len(edges) - 1, len(links) + slopes, coefficients))
    for part, own_design in zip(parts, designs, strict=True):
        design[:, part.values, part.coefficients] = own_design
    order = np.argsort(np.concatenate([part.values for part in parts]))
    to_links = block_diag(*scales)[np.ix_(order, order)]
    return Effects(specification, tuple(parts), design, to_links, np.hstack(within), edges, np.column_stack(complete))


def _standardising(matrix: Floats) -> Floats:
    """The triangular T for which `matrix @ T` has orthogonal columns with a mean square of 1."""
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))
    return np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None]) * np.sqrt(len(matrix))


def _means_of_own(name: str, fixed: Floats, own: Floats, edges: Integers) -> tuple[Floats, Flags]:
    """For each person the A for which `own @ A` equals `fixed` on their rows, and whether there is only one such."""
    if own.shape[1] == 1:
        return fixed[edges[:-1], None], np.ones(len(edges) - 1, dtype=bool)
    maps, ranks = [], []
    for first, last in pairwise(edges):
        found, _, rank, _ = np.linalg.lstsq(own[first:last], fixed[first:last], rcond=1e-8)
        if not np.allclose(own[first:last] @ found, fixed[first:last], atol=1e-5):
            raise RlmemError(f'effects: the interactions of "{name}" need their lower terms. Write * in place of ":".')
        maps.append(found)
        ranks.append(rank)
    return np.array(maps), np.equal(ranks, own.shape[1])
