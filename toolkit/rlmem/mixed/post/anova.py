"""The test of each whole term of a mixed model."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import linalg

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.registry import analysis
from rlmem.core.result import SIMPLE_EFFECTS, Result, Scale
from rlmem.formula.reference_levels import simple_effects
from rlmem.formula.term_hypotheses import term_hypotheses
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.fit.estimation import estimate
from rlmem.mixed.fit.fit_tables import anova_notes
from rlmem.mixed.fit.missing_slopes import slope_columns, with_slope_column
from rlmem.mixed.fit.mixed_fit import MixedFit, RegressionFit, mixed_view
from rlmem.mixed.inference.hypotheses import estimable_part
from rlmem.mixed.inference.joint_tests import ANOVA_COLUMNS, anova_table, likelihood_ratio_test
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.other_rows import fitted_series, with_design
from rlmem.mixed.native import quiet_arithmetic
from rlmem.mixed.refit.refits import converged_estimates


@analysis(fit_kinds=("mixed_model", "corrected_model", "regression"))
@quiet_arithmetic()
def anova(fit: MixedFit | RegressionFit, *, test: Literal["wald", "lrt"] = "wald") -> Result:
    """Type III tests: each term given all others, however the factors are coded.

    A main effect is averaged over the levels of other factors, with equal weights. Other numeric predictors are 0.

    Args:
        fit: A result of `mixed_model` or `regression`.
        test: "wald" gives F, as lmerTest's `anova`; for a generalised model under classic inference, Wald's chi-square,
            as `car::Anova` with sum contrasts. "lrt" refits by maximum likelihood without each term, as `afex::mixed`.

    Returns:
        A row for each term: `statistic`, `df_term`, the denominator's `df` (infinite for a chi-square) and `p`. Unless
        inference is classic, the p of a likelihood ratio allows for those df.
    """
    fit = mixed_view(fit, corrected=test == "wald")
    model = fit.model
    if test == "lrt" and not model.design.random and fit.estimates.has_df:
        raise RlmemError(
            "test: a likelihood ratio would ignore what this regression's F tests allow for. Leave it out."
        )
    if not model.design.formula.fixed.terms:
        raise RlmemError("fit: the model has only an intercept, so there is no term to test.")
    if test == "lrt":
        table, symbol = _likelihood_ratios(fit), "χ²"
        source = (
            "the chi-square distribution"
            if not fit.estimates.has_df or model.is_classic
            else "the F distribution on Satterthwaite's df"
        )
        method = f"likelihood-ratio tests, from refits by maximum likelihood without each term; p from {source}"
    elif not fit.estimates.has_df:
        table, symbol, method = anova_table(model, fit.estimates), "χ²", "Wald chi-square tests"
    else:
        table, symbol, method = anova_table(model, fit.estimates), "F", model.tests.replace("t tests", "F tests")
    if fit.with_slopes:
        table = with_slope_column(table, np.max([anova_table(*richer)["p"] for richer in fit.with_slopes], axis=0))
    held = [each for each in simple_effects(model.design) if each.test == "anova"]
    return Result(
        table=table,
        summary={"n": fit.design.n, "response": model.outcome.name, "test": test},
        details={SIMPLE_EFFECTS: pd.DataFrame(held)} if held else {},
        method=f"Type III {method}, in the model for {model.outcome.name}.",
        notes=tuple(anova_notes(model.design, table)),
        scale=Scale(statistic=symbol, p_columns=slope_columns(table)),
    )


def _likelihood_ratios(fit: MixedFit) -> pd.DataFrame:
    model, full = fit.model, fit.estimates
    if model.reml:
        model = replace(model, settings=model.settings.by_maximum_likelihood())
        full = estimate(model)
    rows = []
    for term, hypothesis in term_hypotheses(model.design).items():
        weights = estimable_part(model, hypothesis, model.arrays.basis.null)
        if not len(weights):
            rows.append((term, np.nan, 0, np.nan, np.nan))
            continue
        weights = weights[:, len(model.family.own_coefficients) :]
        try:
            gain = full.loglik - _without(model, weights).loglik
        except RlmemError as error:
            raise RlmemError(f'test: the model cannot be fitted without {term}. {error} Use test="wald".') from None
        finite = estimable_part(model, weights, model.undetermined)
        rows.append((term, *likelihood_ratio_test(2 * max(gain, 0), len(weights), full, finite)))
    return pd.DataFrame(rows, columns=ANOVA_COLUMNS)


def _without(model: Model, hypothesis: Floats) -> Estimates:
    """The fit in which these combinations of the design's columns are 0. Columns that they leave alone stay first."""
    design, involved = model.design, np.abs(hypothesis).max(axis=0) > 1e-12 * np.abs(hypothesis).max()
    allowed = design.matrix[:, involved] @ linalg.null_space(hypothesis[:, involved])
    matrix = np.asfortranarray(np.hstack([design.matrix[:, ~involved], allowed]))
    if not matrix.any():
        raise RlmemError("No fixed effect would be left.")
    restricted = replace(design, matrix=matrix, names=design.names[: matrix.shape[1]])
    smaller = with_design(replace(model, likelihood_only=True), restricted, fitted_series(model))
    return converged_estimates(smaller.with_family(model.family))
