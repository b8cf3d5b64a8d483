"""A mixed model that is checked and ready to be fitted, by either engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.errors import RlmemError, require_columns
from rlmem.formula import Design, build_design
from rlmem.formula.syntax import Node
from rlmem.formula.terms import Formula
from rlmem.mixed.families import FAMILIES
from rlmem.mixed.families.base.family import Family
from rlmem.mixed.families.base.outcome import Outcome, Response, read_weights
from rlmem.mixed.model.arrays import Arrays, build_arrays
from rlmem.mixed.model.autocorrelation import read_ar1, series_of
from rlmem.mixed.model.identifiability import check_design, check_outcome
from rlmem.mixed.model.separation import Separation, find_separation
from rlmem.mixed.model.settings import Settings
from rlmem.mixed.model.standardising import depends_on

# Enough for the logit of single choices up to an SD of about 5.
USUAL_POINTS = 11


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Settings applied to data.

    Attributes:
        index: That of the caller's table.
        widened_from: The family that was asked for, if the counts vary too much for it.
        likelihood_only: No tests are needed, so the standard errors are left uncorrected.
        is_calibrated: Its matrices are means over uncertain predictors, and do not follow from its data.
    """

    settings: Settings
    design: Design
    index: pd.Index
    arrays: Arrays
    design_notes: tuple[str, ...]
    family: Family
    separation: Separation | None = None
    has_new_response: bool = False
    widened_from: str | None = None
    likelihood_only: bool = False
    is_calibrated: bool = False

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
    def is_classic(self) -> bool:
        return self.settings.inference == "classic"

    @property
    def is_corrected(self) -> bool:
        """Whether its standard errors are other than the classic ones. Those of REML need no correction."""
        return not (
            self.is_classic or self.likelihood_only or (self.reml and self.settings.inference == "small_sample")
        )

    @property
    def points(self) -> int:
        """The number of quadrature points."""
        if self.settings.quadrature is not None:
            return int(self.settings.quadrature)
        is_possible = "quadrature" in self.family.options and self.arrays.blocks[-1].stop == 1
        return USUAL_POINTS if is_possible and not self.is_classic else 1

    @property
    def tests(self) -> str:
        """What its tests are called."""
        if self.settings.inference == "kenward_roger":
            return "t tests (Kenward and Roger's standard errors and degrees of freedom)"
        if self.is_classic or self.reml:
            return self.family.tests
        return "t tests (standard errors from REML variances, Satterthwaite's degrees of freedom)"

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

    @property
    def undetermined(self) -> Floats:
        """The directions (columns, d) in which aliasing or separation leave the design's coefficients open."""
        return self.separation.basis.null if self.separation else self.arrays.basis.null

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
        if self.widened_from:
            notes.append(
                f"The counts vary more than the {self.widened_from} family allows (overdispersion), which would make "
                f'its tests too liberal. So the model has family="{self.family.name}".'
            )
        if self.outcome.weights is not None:
            notes.append(f'With a weight w in "{self.settings.weights}", {self.family.weight_meaning}.')
        if self.settings.reml and not self.reml:
            notes.append("REML exists only for linear models; this one was fitted by maximum likelihood.")
        return (*notes, self.separation.note) if self.separation else tuple(notes)

    def with_response(self, values: Floats) -> Model:
        """The same model for other values of the coded outcome, one for each row kept."""
        return self.with_family(self.family.with_values(values, self.design.rows), is_new=True)

    def with_family(self, family: Family, is_new: bool = False) -> Model:
        """The model with this outcome, once that is checked against the design."""
        check_outcome(self.design, self.arrays, family)
        separation = find_separation(self.design, self.arrays, family)
        return replace(self, family=family, separation=separation, has_new_response=is_new or self.has_new_response)


def specify(
    settings: Settings, data: pd.DataFrame, formula: Formula | None = None, also_needed: Sequence[str] = ()
) -> Model:
    """The model for `data`. A rehearsal gives a part of the `formula`, and the other columns that a row must have."""
    ar1 = None if settings.ar1 is None else read_ar1(settings.ar1)
    require_columns(data, settings.further_columns)
    design = build_design(
        formula or settings.formula,
        data,
        reference=settings.reference,
        contrasts=settings.contrasts,
        also_needed=[*settings.further_columns, *also_needed],
        centre_uncorrelated=settings.inference != "classic",
    )
    assert design.formula.response is not None
    kind = FAMILIES[settings.family]
    weights = None if settings.weights is None else read_weights(design, settings.weights)
    response = Response(design.formula.response, design, settings.success, settings.order, weights)
    family = kind(kind.read(response), settings.chosen_link)
    if not design.matrix.any():
        raise RlmemError("The formula has no fixed effect. Keep at least the intercept.")
    arrays = build_arrays(design, None if ar1 is None else series_of(design, *ar1))
    if (settings.quadrature or 1) > 1 and arrays.blocks[-1].stop > 1:
        raise RlmemError("quadrature: this needs a single random effect, as in (1 | subject). Leave it out otherwise.")
    notes = check_design(design, arrays, family.has_row_noise)
    return Model(settings, design, data.index, arrays, tuple(notes), family).with_family(family)
