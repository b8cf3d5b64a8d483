"""A mixed model that is checked and ready to be fitted, by either engine."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.formula import Design, build_design, parse_formula
from rlmem.formula.matrices import INTERCEPT
from rlmem.formula.terms import Formula
from rlmem.mixed.families.likelihoods import LINKS
from rlmem.mixed.model.arrays import Arrays, build_arrays
from rlmem.mixed.model.autocorrelation import read_ar1, series_of
from rlmem.mixed.model.identifiability import check_design, check_outcome
from rlmem.mixed.model.outcome import Outcome, code_outcome, with_values
from rlmem.mixed.model.separation import Separation, find_separation

Engine = Literal["native", "lme4"]
MOST_QUADRATURE_POINTS = 200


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
        require_choice("family", self.family, LINKS)
        require_choice("engine", self.engine, get_args(Engine))
        if self.link is not None:
            require_choice(f"link (for the {self.family} family)", self.link, LINKS[self.family])
        if not isinstance(self.reml, bool | np.bool_ | None):
            raise RlmemError(f"reml: {self.reml!r} must be True or False.")
        if self.ar1 is not None and self.family != "gaussian":
            raise RlmemError(f"ar1: correlated errors need a linear model, not the {self.family} family.")
        points = self.quadrature
        if isinstance(points, bool) or not (
            isinstance(points, numbers.Integral) and 0 < points <= MOST_QUADRATURE_POINTS
        ):
            raise RlmemError(f"quadrature: {points!r} must be a number of points from 1 to {MOST_QUADRATURE_POINTS}.")
        if points > 1 and self.family == "gaussian":
            raise RlmemError("quadrature: a linear model's likelihood is exact, so leave this out.")
        if self.order is not None and self.family != "ordinal":
            raise RlmemError(
                'order: this lists the levels of an ordinal outcome. Set family="ordinal", or leave it out.'
            )
        if self.ar1 is not None:
            read_ar1(self.ar1)
        formula = parse_formula(self.formula)
        if not formula.random:
            raise RlmemError("The formula has no random term. Add one such as (1 | subject), or use rlmem.regression.")
        if formula.response is None:
            raise RlmemError('The formula needs an outcome on the left of "~".')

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
    outcome: Outcome
    separation: Separation | None = None
    has_new_response: bool = False

    @property
    def family(self) -> str:
        return self.settings.family

    @property
    def link(self) -> str:
        return self.settings.link or LINKS[self.family][0]

    @property
    def reml(self) -> bool:
        return self.family == "gaussian" and (self.settings.reml is None or bool(self.settings.reml))

    @property
    def ar1(self) -> tuple[str, tuple[str, ...]] | None:
        """The time column and the columns that mark a series."""
        return None if self.settings.ar1 is None else read_ar1(self.settings.ar1)

    @property
    def names(self) -> list[str]:
        """The coefficients: ordinal thresholds, then every column of the design."""
        return [*self.outcome.thresholds, *self.design.names]

    @property
    def estimated(self) -> np.ndarray:
        """Which of `names` are estimated. Aliased columns and an ordinal model's intercept are fixed at 0."""
        kept = self.arrays.basis.kept.copy()
        kept[:1] &= self.family != "ordinal"
        return np.concatenate([np.ones(len(self.outcome.thresholds), dtype=bool), kept])

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*self.design.notes, *self.outcome.notes, *self.design_notes]
        if self.settings.reml and not self.reml:
            notes.append("REML exists only for linear models; this one was fitted by maximum likelihood.")
        return (*notes, self.separation.note) if self.separation else tuple(notes)

    def with_response(self, values: Floats) -> Model:
        """The same model for other values of the coded outcome, one for each row kept."""
        outcome = with_values(self.outcome, self.family, values, self.design.rows)
        return replace(self, has_new_response=True).with_outcome(outcome)

    def with_outcome(self, outcome: Outcome) -> Model:
        check_outcome(self.design, self.arrays, outcome, self.family)
        separation = None if self.family == "gaussian" else find_separation(self.design, self.arrays, outcome)
        return replace(self, outcome=outcome, separation=separation)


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
    outcome = code_outcome(design, settings.family, settings.success, settings.order)
    if settings.family == "ordinal" and INTERCEPT not in design.names:
        raise RlmemError('An ordinal model always has thresholds in place of an intercept. Remove the "0 +" or "- 1".')
    if not design.matrix.any():
        raise RlmemError("The formula has no fixed effect. Keep at least the intercept.")
    arrays = build_arrays(design, None if ar1 is None else series_of(design, *ar1))
    if settings.quadrature > 1 and arrays.blocks[-1].stop > 1:
        raise RlmemError("quadrature: this needs a single random effect, as in (1 | subject). Leave it out otherwise.")
    notes = check_design(design, arrays, has_residual=settings.family == "gaussian" or outcome.is_categorical)
    return Model(settings, design, data.index, arrays, tuple(notes), outcome).with_outcome(outcome)
