"""Logistic, Poisson and ordinal regression."""

from dataclasses import dataclass, replace

import pandas as pd

from rlmem.core.participants import Participant, find_repeats
from rlmem.formula import Design
from rlmem.mixed.fit.mixed_fit import MixedFit, RegressionFit, fit_model
from rlmem.mixed.fit.prediction import ScaleName
from rlmem.mixed.model.without_random import RegressionSettings, specify_regression
from rlmem.mixed.native import quiet_arithmetic
from rlmem.mixed.regression.linear import cluster_notes

_SUMMARY = (
    "n",
    "loglik",
    "aic",
    "bic",
    "parameters",
    "converged",
    "family",
    "link",
    "inference",
    "response",
    "formula",
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GeneralisedRegression(RegressionFit):
    inner: MixedFit

    @property
    def as_mixed(self) -> MixedFit:
        return self.inner

    @property
    def design(self) -> Design:
        return self.inner.design

    @property
    def predicted_levels(self) -> tuple[str, ...]:
        return self.inner.predicted_levels

    def predict(self, data: pd.DataFrame, *, scale: ScaleName = "response") -> pd.DataFrame:
        """`estimate`, `se`, `ci_low` and `ci_high` for each row, as `MixedFit.predict` gives them."""
        return self.inner.predict(data, scale=scale)


@quiet_arithmetic()
def generalised(settings: RegressionSettings, data: pd.DataFrame, participant: Participant) -> GeneralisedRegression:
    model = specify_regression(settings, data)
    repeats = find_repeats(data, participant, model.design.rows)
    if repeats is not None:
        model = specify_regression(replace(settings, participant=repeats.column), data)
    fit = fit_model(model)
    summary, notes = {name: fit.summary[name] for name in _SUMMARY}, list(fit.notes)
    if repeats is not None:
        summary["participants"] = repeats.people
        notes += repeats.notes + cluster_notes(fit.table["term"], fit.table["estimate"], fit.table["se"], repeats)
    return GeneralisedRegression(
        table=fit.table,
        summary=summary,
        details={name: table for name, table in fit.details.items() if len(table)},
        method=f"{model.family.name.capitalize()} regression with a {model.link} link, {model.design.formula}, fitted "
        f"by maximum likelihood; {model.tests}.",
        notes=tuple(notes),
        id_columns=() if repeats is None else (repeats.column,),
        scale=fit.scale,
        caveats=fit.caveats,
        mentions=fit.mentions,
        inner=fit,
    )
