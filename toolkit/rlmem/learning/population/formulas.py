"""A parameter's formula applied to the trials: its fixed effects, and the effects that each person has of their own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.columns import is_blank
from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.core.numerics.least_squares import fits_exactly, independent_columns, residualise
from rlmem.formula import Design, Formula, build_design, parse_formula
from rlmem.formula.evaluation import require_functions
from rlmem.learning.models.specification import Specification, by_parameter
from rlmem.learning.task.trials import Trials

EffectFormulas = Mapping[str, str] | None
LEAST_SHARE_CHANGING = 0.2  # of people; a predictor that changes within fewer is a trait with a slip in it


@dataclass(frozen=True, eq=False)
class Regression:
    """One parameter's predictors, for the rows of the batch.

    Attributes:
        design: The stated fixed effects.
        fixed: (rows, columns) their matrix, with any columns that a wider model adds.
        within, within_names: (rows, slopes) the columns that change within people, without an intercept.
        conditions: The columns of the data that those are made from.
    """

    design: Design
    fixed: Floats
    within: Floats
    within_names: tuple[str, ...]
    conditions: pd.DataFrame

    @property
    def has_conditions(self) -> bool:
        """Whether each of those columns has two values, or is coded as a factor, with a slope for each other level."""
        columns = [self.within[:, [at]] for at in range(self.within.shape[1])]
        for name in self.conditions:
            level = pd.factorize(self.conditions[name])[0]
            own = self.within[:, [not changes_within(column, level) for column in columns]]
            if own.size and len(np.unique(own, axis=0)) > own.shape[1] + 1:
                return False
        return True


def read_formulas(effects: Any, specification: Specification) -> dict[str, Formula]:
    """The formula of each parameter that has one, checked as far as can be done without data."""
    formulas, task = {}, specification.task
    free = [parameter.name for parameter in specification.free.values()]
    if not free:
        raise RlmemError('bounds fixes every parameter, so there is no population to fit. Use method="map".')
    for name, text in by_parameter("effects", effects).items():
        if name in specification.unsampled or name in (specification.model.derived or ()):
            raise RlmemError(f'effects: "{name}" is not a free parameter. Give formulas for {", ".join(free)}.')
        require_choice("effects", name, free)
        if not isinstance(text, str) or not text.strip():
            raise RlmemError(f'effects: "{name}" needs a formula such as "age + condition", not {text!r}.')
        formula = formulas[name] = parse_formula(text if "~" in text else f"~ {text}")
        require_functions(formula.tree)
        if formula.response or formula.random or formula.fixed.offsets:
            raise RlmemError(
                f'effects: give only the predictors of "{name}", as in "age + condition". Each person gets their own '
                "intercept, and their own effect of whatever changes within them."
            )
        for column in [task.participant, *known_too_late(name, specification)]:
            if column in formula.columns:
                reason = "names the people" if column == task.participant else "is known only after the response"
                raise RlmemError(f'effects: "{column}" {reason}, so it cannot predict "{name}".')
    return formulas


def known_too_late(name: str, specification: Specification) -> list[str]:
    """The columns that cannot predict a parameter, because it takes part in the response that they follow."""
    decides = name in [parameter.name for parameter in specification.response.parameters]
    return [specification.task.response, specification.task.outcome] if decides else []


def regression_of(name: str, formula: Formula, trials: Trials) -> Regression:
    require_columns(trials.data, formula.columns)
    table = trials.data.take(trials.rows).reset_index(drop=True)
    for column in formula.columns:
        _refuse_blanks(f'"{column}"', is_blank(table[column]), trials)
    design = build_design(formula, table)
    _refuse_blanks(f'a term of "{name}"', ~np.isin(np.arange(len(table)), design.rows), trials)
    if not (kept := independent_columns(design.matrix)).all():
        raise RlmemError(
            f'effects: "{design.names[kept.argmin()]}" of "{name}" is constant, or follows from the other terms, so it '
            "has no estimate. Remove it."
        )
    ones = np.ones(len(table))
    if not fits_exactly(residualise(ones, design.matrix) / 1e4, ones):
        raise RlmemError(f'effects: "{name}" needs an intercept. Remove the 0 or -1 from its formula.')

    changing = {each.text for each in formula.fixed.variables if _is_within(each.text, table, trials)}
    terms = [":".join(each.text for each in term if each.text in changing) for term in formula.fixed.terms]
    if not any(terms):
        return Regression(design, design.matrix, np.empty((len(table), 0)), (), pd.DataFrame())
    own = build_design("~ " + " + ".join(filter(None, terms)), table)
    slopes = np.flatnonzero(independent_columns(own.matrix))[1:]
    return Regression(design, design.matrix, own.matrix[:, slopes], tuple(own.names[at] for at in slopes), own.data)


def changes_within(values: Floats, person: np.ndarray) -> bool:
    """Whether any column of (rows, columns) differs between two rows of one person, by more than rounding."""
    return bool(_whose_change(values, person).any())


def _whose_change(values: Floats, person: np.ndarray) -> Flags:
    spread = pd.DataFrame(values).groupby(person).agg(["min", "max"]).to_numpy()
    return np.asarray((spread[:, 1::2] - spread[:, ::2] > 1e-9 * np.ptp(values, axis=0)).any(axis=1))


def _is_within(variable: str, table: pd.DataFrame, trials: Trials) -> bool:
    changes = _whose_change(build_design(f"~ {variable}", table).matrix, trials.batch.person)
    if 0 < changes.mean() < LEAST_SHARE_CHANGING:
        raise RlmemError(
            f'effects: "{variable}" has one value for each person, except for {trials.name(changes)}. Give them one '
            "value too. An effect within people cannot be estimated from so few."
        )
    return bool(changes.any())


def _refuse_blanks(what: str, blank: Flags, trials: Trials) -> None:
    if not blank.any():
        return
    if (lacking := trials.batch.totals(~blank) == 0).any():
        raise RlmemError(f"effects: {what} is blank for {trials.name(lacking)}. Fill it in, or leave these people out.")
    raise RlmemError(
        f"effects: {what} is blank {trials.where(int(blank.argmax()))}. The model needs its parameters on every "
        "trial, so fill it in."
    )
