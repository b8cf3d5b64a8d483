"""A mixed model that is checked and ready to be fitted, by either engine."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.formula import Design, build_design, parse_formula
from rlmem.formula.syntax import Node
from rlmem.formula.terms import Formula
from rlmem.formula.values import level_text
from rlmem.mixed.families import FAMILIES
from rlmem.mixed.families.base.family import Family
from rlmem.mixed.families.base.links import Link
from rlmem.mixed.families.base.outcome import Outcome, Response
from rlmem.mixed.model.arrays import Arrays, build_arrays
from rlmem.mixed.model.autocorrelation import read_ar1, series_of
from rlmem.mixed.model.identifiability import check_design, check_outcome
from rlmem.mixed.model.separation import Separation, find_separation
from rlmem.mixed.model.standardising import depends_on

Engine = Literal["native", "lme4"]
MOST_QUADRATURE_POINTS = 200
# The arguments that only some families take.
_PURPOSES = {
    "ar1": "correlates the errors of a linear model",
    "quadrature": "improves a likelihood that is not exact",
    "success": "names the value that counts as a success",
    "order": "lists the levels of an ordinal outcome",
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `mixed_model`, as they were given."""

    formula: str
    family: str
    link: str | None
    reml: bool | None
    ar1: Sequence | Mapping | None
    quadrature: int
    success: object
    order: Sequence[object] | None
    reference: Mapping[str, object] | None
    contrasts: str | Mapping[str, str] | None
    engine: Engine

    def __post_init__(self) -> None:
        require_choice("family", self.family, FAMILIES)
        require_choice("engine", self.engine, get_args(Engine))
        if self.link is not None:
            require_choice(f"link (for the {self.family} family)", self.link, self._links)
        if not isinstance(self.reml, bool | np.bool_ | None):
            raise RlmemError(f"reml: {self.reml!r} must be True or False.")
        points = self.quadrature
        is_count = isinstance(points, numbers.Integral) and not isinstance(points, bool)
        if not (is_count and 0 < points <= MOST_QUADRATURE_POINTS):
            raise RlmemError(f"quadrature: {points!r} must be a number of points from 1 to {MOST_QUADRATURE_POINTS}.")
        given = {
            "ar1": self.ar1,
            "quadrature": points if points > 1 else None,
            "success": self.success,
            "order": self.order,
        }
        for option, value in given.items():
            if value is not None and option not in FAMILIES[self.family].options:
                takers = " or ".join(f'"{name}"' for name, family in FAMILIES.items() if option in family.options)
                raise RlmemError(f"{option}: this {_PURPOSES[option]}. Leave it out, or set family={takers}.")
        if self.order is not None:
            if not isinstance(self.order, list | tuple | np.ndarray | pd.Index | range):
                raise RlmemError('order: list the levels from lowest to highest, as in ["low", "medium", "high"].')
            if len(set(map(level_text, self.order))) < len(self.order):
                raise RlmemError("order: a level is listed twice.")
        if self.ar1 is not None:
            read_ar1(self.ar1)
        formula = parse_formula(self.formula)
        if not formula.random:
            raise RlmemError("The formula has no random term. Add one such as (1 | subject), or use rlmem.regression.")
        if formula.response is None:
            raise RlmemError('The formula needs an outcome on the left of "~".')

    @property
    def _links(self) -> dict[str, Link]:
        return {link.name: link for link in FAMILIES[self.family].links}

    @property
    def chosen_link(self) -> Link:
        return FAMILIES[self.family].links[0] if self.link is None else self._links[self.link]

    @property
    def series_columns(self) -> list[str]:
        """The columns that `ar1` names."""
        if self.ar1 is None:
            return []
        time, groups = read_ar1(self.ar1)
        return [time, *groups]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Settings applied to data. `index` is that of the caller's table."""

    settings: Settings
    design: Design
    index: pd.Index
    arrays: Arrays
    design_notes: tuple[str, ...]
    family: Family
    separation: Separation | None = None
    has_new_response: bool = False

    @property
    def outcome(self) -> Outcome:
        return self.family.outcome

    @property
    def link(self) -> str:
        return self.family.link.name

    @property
    def response(self) -> Node:
        """The left of the formula."""
        assert self.design.formula.response is not None
        return self.design.formula.response

    @property
    def reml(self) -> bool:
        return "reml" in self.family.options and (self.settings.reml is None or bool(self.settings.reml))

    @property
    def ar1(self) -> tuple[str, tuple[str, ...]] | None:
        """The time column and the columns that mark a series."""
        return None if self.settings.ar1 is None else read_ar1(self.settings.ar1)

    @property
    def names(self) -> list[str]:
        """The coefficients: the family's own, such as thresholds, then every column of the design."""
        return [*self.family.own_coefficients, *self.design.names]

    @property
    def estimated(self) -> Flags:
        """Which of `names` are estimated. The others, such as aliased columns, are fixed at 0."""
        return self.family.estimated(self.arrays.basis.kept)

    def is_lost(self, weights: Floats, aliased: bool = True) -> Flags:
        """Which combinations of coefficients (k, names) have no estimate, through separation or (if asked) aliasing."""
        on_design = self.family.on_design(weights)
        lost = depends_on(self.arrays.basis.null, on_design) if aliased else np.zeros(len(weights), dtype=bool)
        return lost | depends_on(self.separation.unbounded, on_design) if self.separation else lost

    def gradients(self, matrix: Floats) -> Floats:
        """The weights (n, names) that give η for rows of a design, measured from the mean of any thresholds."""
        own = len(self.family.own_coefficients)
        return np.hstack([np.full((len(matrix), own), -1 / max(own, 1)), matrix])

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*self.design.notes, *self.outcome.notes, *self.design_notes]
        if self.settings.reml and not self.reml:
            notes.append("REML exists only for linear models; this one was fitted by maximum likelihood.")
        return (*notes, self.separation.note) if self.separation else tuple(notes)

    def with_response(self, values: Floats) -> Model:
        """The same model for other values of the coded outcome, one for each row kept."""
        return replace(self, has_new_response=True).with_family(self.family.with_values(values, self.design.rows))

    def with_family(self, family: Family) -> Model:
        """The model with this outcome, once that is checked against the design."""
        check_outcome(self.design, self.arrays, family)
        return replace(self, family=family, separation=find_separation(self.design, self.arrays, family))


def specify(
    settings: Settings, data: pd.DataFrame, formula: Formula | None = None, also_needed: Sequence[str] = ()
) -> Model:
    """The model for `data`. A rehearsal gives a part of the `formula`, and the other columns that a row must have."""
    ar1 = None if settings.ar1 is None else read_ar1(settings.ar1)
    require_columns(data, settings.series_columns)
    design = build_design(
        formula or settings.formula,
        data,
        reference=settings.reference,
        contrasts=settings.contrasts,
        also_needed=[*settings.series_columns, *also_needed],
    )
    assert design.formula.response is not None
    kind = FAMILIES[settings.family]
    outcome = kind.read(Response(design.formula.response, design, settings.success, settings.order))
    family = kind(outcome, settings.chosen_link)
    if not design.matrix.any():
        raise RlmemError("The formula has no fixed effect. Keep at least the intercept.")
    arrays = build_arrays(design, None if ar1 is None else series_of(design, *ar1))
    if settings.quadrature > 1 and arrays.blocks[-1].stop > 1:
        raise RlmemError("quadrature: this needs a single random effect, as in (1 | subject). Leave it out otherwise.")
    notes = check_design(design, arrays, family.has_row_noise)
    return Model(settings, design, data.index, arrays, tuple(notes), family).with_family(family)
