"""The arguments of `mixed_model`, and what can be checked about them without data."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError, require_choice
from rlmem.formula import parse_formula
from rlmem.formula.coding import Contrasts, check_coding
from rlmem.formula.terms import Formula
from rlmem.formula.values import level_text
from rlmem.mixed.engine.problem import Inference
from rlmem.mixed.families import FAMILIES, family_named
from rlmem.mixed.families.base.links import Link
from rlmem.mixed.model.autocorrelation import read_ar1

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
    quadrature: int | None
    weights: str | None
    success: object
    order: Sequence[object] | None
    reference: Mapping[str, object] | None
    contrasts: Contrasts
    inference: Inference
    engine: Engine

    def __post_init__(self) -> None:
        family_named(self.family)
        require_choice("inference", self.inference, get_args(Inference))
        require_choice("engine", self.engine, get_args(Engine))
        if self.link not in (None, *self._links):
            # The nearest spelling would be another model: "cloglog" is not "log".
            links = " or ".join(f'"{name}"' for name in self._links)
            raise RlmemError(f'link: the {self.family} family takes {links}, and not "{self.link}".')
        if not isinstance(self.reml, bool | np.bool_ | None):
            raise RlmemError(f"reml: {self.reml!r} must be True or False.")
        points = 1 if self.quadrature is None else self.quadrature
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
        self._check_combinations()
        check_coding(self.reference, self.contrasts)
        formula = parse_formula(self.formula)
        self._check_random_terms(formula)
        if formula.response is None:
            raise RlmemError('The formula needs an outcome on the left of "~".')

    def by_maximum_likelihood(self) -> Settings:
        return replace(self, reml=False, inference="classic" if self.inference == "classic" else "small_sample")

    def _check_random_terms(self, formula: Formula) -> None:
        if not formula.random:
            raise RlmemError(
                "The formula has no random term. Add one such as (1 | subject). With one row for each participant, use "
                f'rlmem.regression with family="{self.family}".'
            )

    def _check_combinations(self) -> None:
        if not isinstance(self.weights, str | None):
            raise RlmemError('weights: name a column of the data, as in weights="trials".')
        if self.weights is not None and self.ar1 is not None:
            raise RlmemError("weights: a model with AR(1) errors cannot have them. Leave out one or the other.")
        by_reml = "reml" in FAMILIES[self.family].options and (self.reml is None or self.reml)
        if self.inference == "kenward_roger" and not (by_reml and self.ar1 is None):
            raise RlmemError(
                'inference: "kenward_roger" is for a linear model with independent errors, fitted by REML. The '
                'default, "small_sample", serves any model.'
            )

    @property
    def _links(self) -> dict[str, Link]:
        return {link.name: link for link in FAMILIES[self.family].links}

    @property
    def chosen_link(self) -> Link:
        return FAMILIES[self.family].links[0] if self.link is None else self._links[self.link]

    @property
    def further_columns(self) -> list[str]:
        """The columns that `weights` or `ar1` name."""
        if self.ar1 is None:
            return [] if self.weights is None else [self.weights]
        time, groups = read_ar1(self.ar1)
        return [time, *groups]
