"""A fitted mixed model, and the step from an engine's raw estimates to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rlmem.core.arguments import as_floats, as_list
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.result import ANOVA, MAIN_EFFECTS, SIMPLE_EFFECTS, Result, Scale, with_main_effects
from rlmem.core.seeds import DEFAULT_SEED, stream
from rlmem.formula import Design
from rlmem.formula.reference_levels import simple_effects
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.fit import fit_tables as tables
from rlmem.mixed.fit import prediction
from rlmem.mixed.fit.estimation import allowing_overdispersion, estimate
from rlmem.mixed.fit.missing_slopes import SlopeFindings, slope_columns, try_missing_slopes, with_slope_column
from rlmem.mixed.inference.joint_tests import anova_table
from rlmem.mixed.inference.main_effects import main_effect_table
from rlmem.mixed.model.model import Model, specify
from rlmem.mixed.model.settings import Settings
from rlmem.mixed.native import quiet_arithmetic

# Settings that change how a model is fitted, but nothing that was prepared from the data.
_FITTING_ONLY = {"reml", "link", "engine"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MixedFit(Result):
    """The result of `mixed_model`, which describes its tables.

    Attributes:
        model: The settings, design and coded outcome.
        estimates: The raw numbers: coefficients and their covariance, and each random term's covariance and effects.
        with_slopes: The fits with a random slope that this one lacks and the data support, where one was tried.
        slope_caveats: Those of its caveats that tell of tests which end with such a slope.
    """

    model: Model
    estimates: Estimates
    with_slopes: tuple[tuple[Model, Estimates], ...] = ()
    slope_caveats: tuple[str, ...] = ()

    def widest_tests(self) -> pd.DataFrame:
        """The fit itself tried missing slopes only for its significant terms."""
        table = self.averaged_tests().copy()
        as_if_in_doubt = {"term": table["term"], "statistic": np.zeros(len(table)), "p": np.zeros(len(table))}
        with quiet_arithmetic():
            for richer in try_missing_slopes(self.model, self.estimates, as_if_in_doubt, None).fits:
                other = with_main_effects(pd.DataFrame(tables.coefficient_columns(*richer)), main_effect_table(*richer))
                wider = other["se"] > table["se"]
                table.loc[wider, other.columns] = other[wider]
        return table

    @property
    def design(self) -> Design:
        return self.model.design

    @property
    def predicted_levels(self) -> tuple[str, ...]:
        """The outcome's levels if `predict` gives a probability for each, and otherwise none."""
        return self.model.outcome.levels

    def predict(
        self,
        data: pd.DataFrame | None = None,
        *,
        scale: prediction.ScaleName = "response",
        conditional: bool | Sequence[str] = False,
        interval: prediction.Interval = "confidence",
    ) -> pd.DataFrame:
        """`estimate`, `se`, `ci_low` and `ci_high` for each row of `data` (by default the fitted table), on its index.

        An ordinal model gives each row once for every `level`, with that level's probability. A row is blank if it
        lacks a predictor, or lies in a cell that has no estimate.

        Args:
            scale: "response" (a mean, probability or rate) or "link".
            conditional: By default the random effects are 0, as for a typical participant. True adds the estimated
                effects of each row's groups, with their uncertainty; a list of groups adds only theirs.
            interval: "confidence" for the mean. For a linear model, "prediction" covers a new observation, from new
                levels of the groups that are not conditioned on.
        """
        if data is not None:
            return prediction.predict(self.model, self.estimates, data, scale, conditional, interval)
        table = prediction.predict(self.model, self.estimates, self.design.data, scale, conditional, interval)
        table.index = self.design.rows[table.index]
        repeats, n = len(table) // self.design.n, len(self.model.index)
        table = table.set_axis(table.index * repeats + np.arange(len(table)) % repeats).reindex(range(n * repeats))
        if "level" in table:
            table["level"] = list(self.model.outcome.cells) * n
        return table.set_axis(self.model.index.repeat(repeats))

    def contrast(self, weights: ArrayLike, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Test combinations of coefficients, in the columns of `table`. One that has no estimate is blank.

        `weights` has a row for each combination, and a column for each of `model.names`: ordinal thresholds, then
        every column of the design, whether or not it was aliased.
        """
        matrix = as_floats(weights)
        if matrix.shape[1:] != (len(self.model.names),):
            raise RlmemError(f"weights: give a number for each of {', '.join(self.model.names)}.")
        labels = [str(number + 1) for number in range(len(matrix))] if names is None else as_list(names)
        if len(labels) != len(matrix):
            raise RlmemError(f"names: give one for each of the {len(matrix)} rows of weights.")
        return pd.DataFrame(self.estimates.tests(labels, matrix, self.model.is_lost(matrix)))

    def fitted(self) -> pd.Series:
        """Each row's mean given its random effects, on the caller's index; blank where the row was dropped.

        It is a probability for a binomial outcome, and the expected rank (from 1) for an ordinal one.
        """
        expected = self.model.family.mean(self.estimates.fitted_eta(self.design), self.estimates)
        return self._by_row(self._per_trial(expected), "fitted")

    def residuals(self, kind: Literal["response", "pearson"] = "response") -> pd.Series:
        """Observed minus `fitted()`; with `kind="pearson"`, in units of the row's SD."""
        require_choice("kind", kind, ("response", "pearson"))
        family, eta = self.model.family, self.estimates.fitted_eta(self.design)
        missed = family.outcome.values - family.mean(eta, self.estimates)
        if kind == "response":
            return self._by_row(self._per_trial(missed), "residual")
        sd = np.sqrt(family.variance(eta, self.estimates))
        return self._by_row(np.divide(missed, sd, out=np.zeros(len(sd)), where=sd > 0), "residual")

    def simulate(self, *, seed: int = DEFAULT_SEED, conditional: bool | Sequence[str] = False) -> pd.Series:
        """A new outcome for the fitted rows. Groups that are `conditional`, as in `predict`, keep their effects.

        A binomial outcome comes as the number of successes, and an ordinal one in its own levels.
        """
        return self._as_response(prediction.draw(self.model, self.estimates, stream(seed, "simulate"), conditional))

    def refit(self, response: ArrayLike | None = None, *, data: pd.DataFrame | None = None, **changes: Any) -> MixedFit:
        """Fit again with other arguments of `mixed_model`, or to a `response` like those of `simulate`.

        Without `data`, only the columns that this fit read are at hand.
        """
        if self.model.widened_from:
            changes = {"family": self.model.widened_from} | changes
        model = self.changed_model(data, changes, keep_response=response is None)
        return checked_fit(model if response is None else model.with_response(_coded(model, response)))

    def changed_model(self, data: pd.DataFrame | None, changes: dict[str, Any], keep_response: bool = True) -> Model:
        """The model of `refit`."""
        require_fit(self)
        for name in changes:
            require_choice("refit", name, [setting.name for setting in fields(Settings)])
        settings = replace(self.model.settings, **changes)
        if data is None and set(changes) <= _FITTING_ONLY:
            return replace(self.model, settings=settings, family=replace(self.model.family, link=settings.chosen_link))
        model = specify(settings, self.design.source.set_axis(self.model.index) if data is None else data)
        if not (keep_response and data is None and self.model.has_new_response):
            return model
        # A simulated outcome is not in the data, and must not turn back into the real one.
        if model.outcome.name != self.model.outcome.name or "success" in changes:
            raise RlmemError("refit: this fit is to a given response, so its outcome cannot be redefined.")
        return model.with_response(_coded(model, self._as_response(self.model.outcome.values)))

    def displayed_tables(self) -> dict[str, pd.DataFrame]:
        random = self.details["random"].merge(self.details["groups"].astype({"levels": "Int64"}), how="left")
        shown = {"Terms (type III)": self.details[ANOVA]} if ANOVA in self.details else {}
        shown |= {"Fixed effects": self.table, "Random effects": random, "Correlations": self.details["correlations"]}
        return {heading: table for heading, table in shown.items() if len(table)}

    def _summary_line(self) -> str:
        told = ("family", "link", "reml", "quadrature", "inference", "engine", "response", "formula", "sigma")
        summary = {name: value for name, value in self.summary.items() if name not in told}
        return Result(table=self.table, summary=summary)._summary_line()

    def _per_trial(self, values: Floats) -> Floats:
        trials = self.model.outcome.trials
        return values / np.where(trials > 0, trials, np.nan)

    def _by_row(self, values: Floats, name: str) -> pd.Series:
        column = np.full(len(self.model.index), np.nan)
        column[self.design.rows] = values
        return pd.Series(column, self.model.index, name=name)

    def _as_response(self, values: Floats) -> pd.Series:
        return self.model.family.decoded(self._by_row(values, self.model.outcome.name))


def _coded(model: Model, response: ArrayLike) -> Floats:
    if np.shape(response) != (len(model.index),):
        raise RlmemError(f"response: give one value for each of the {len(model.index):,} rows of the data.")
    if isinstance(response, pd.Series) and not response.index.equals(model.index):
        raise RlmemError("response: its index differs from that of the data. Give the rows in the data's order.")
    return model.family.coded(pd.Series(response).reset_index(drop=True))[model.design.rows]


def checked_fit(model: Model) -> MixedFit:
    """The fit that a user asks for, which under the default inference tries a wider family and missing slopes."""
    with quiet_arithmetic():
        model, estimates = allowing_overdispersion(model, estimate(model))
        return finished(model, estimates, try_slopes=True)


def fit_model(model: Model) -> MixedFit:
    """The fit of exactly this model."""
    return finished(model, estimate(model))


def finished(model: Model, estimates: Estimates, try_slopes: bool = False) -> MixedFit:
    coefficients = tables.coefficient_columns(model, estimates)
    anova = anova_table(model, estimates) if tables.has_whole_terms(model.design) else None
    main = main_effect_table(model, estimates)
    slopes = try_missing_slopes(model, estimates, coefficients, anova, main) if try_slopes else SlopeFindings()
    details = {} if anova is None else {ANOVA: slopes.marked(anova, "anova")}
    if main is not None:
        again = [table["p"] for richer in slopes.fits if (table := main_effect_table(*richer)) is not None]
        details[MAIN_EFFECTS] = with_slope_column(main, np.max(again, axis=0)) if again else main
    if slopes.lost:
        details["slopes"] = pd.DataFrame(slopes.lost)
    notes = [*slopes.caveats, *model.notes, *tables.fit_notes(model, estimates), *slopes.notes]
    notes += [] if anova is None else tables.anova_notes(model.design, anova)
    if held := simple_effects(model.design):
        details[SIMPLE_EFFECTS] = pd.DataFrame(held)
    return MixedFit(
        table=slopes.marked(pd.DataFrame(coefficients), "coefficient"),
        summary=tables.summary_of(model, estimates),
        details=details | tables.detail_tables(model, estimates, coefficients),
        method=tables.method_of(model),
        notes=tuple(notes),
        kind="mixed_model",
        id_columns=tuple(dict.fromkeys(column for block in model.design.random for column in block.keys)),
        scale=Scale(link=model.link, estimate="b", coefficients=True, p_columns=slope_columns(*details.values())),
        caveats=(*estimates.doubts, *slopes.caveats),
        mentions=(*model.design.mentions, *model.outcome.mentions),
        model=model,
        estimates=estimates,
        with_slopes=tuple(slopes.fits),
        slope_caveats=tuple(slopes.caveats),
    )


class RegressionFit(Result):
    """A result of `regression`."""

    @property
    def as_mixed(self) -> MixedFit:
        """The same fit, as a mixed model without random terms."""
        raise NotImplementedError

    def displayed_tables(self) -> dict[str, pd.DataFrame]:
        if ANOVA not in self.details:
            return {"": self.table}
        return {"Terms (type III)": self.details[ANOVA], "Coefficients": self.table}


def mixed_view(fit: object, *, corrected: bool = False) -> MixedFit:
    """`require_fit`, for the analyses that also serve regressions."""
    return fit.as_mixed if isinstance(fit, RegressionFit) else require_fit(fit, corrected=corrected)


def require_fit(fit: object, *, corrected: bool = False) -> MixedFit:
    """What needs only the coefficients and their covariance can also take a `corrected` model."""
    if not isinstance(fit, MixedFit):
        raise RlmemError(f"fit: expected a result of mixed_model, not {type(fit).__name__}.")
    if fit.model.is_calibrated and not corrected:
        raise RlmemError(
            "fit: a result of corrected_model cannot be refitted, resampled or compared by its likelihood. Give the "
            "model that it corrects."
        )
    return fit
