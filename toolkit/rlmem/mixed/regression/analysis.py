"""The public `regression`: checks the arguments, and hands them to least squares or to maximum likelihood."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.participants import Participant, require_participant
from rlmem.core.registry import analysis
from rlmem.formula import parse_formula
from rlmem.formula.coding import Contrasts, Reference
from rlmem.formula.evaluation import require_functions
from rlmem.formula.variables import linear_formula
from rlmem.mixed.families import family_named
from rlmem.mixed.fit.statsmodels_engine import REGRESSION_FAMILIES
from rlmem.mixed.model.rehearsal import rehearse_predictors
from rlmem.mixed.model.without_random import RegressionSettings
from rlmem.mixed.regression.generalised import GeneralisedRegression, generalised
from rlmem.mixed.regression.linear import NOTHING_TO_ESTIMATE, Regression, least_squares


def _check(formula: str, family: str, participant: Participant, errors: str) -> None:
    require_participant(participant)
    if family_named(family).name not in REGRESSION_FAMILIES:
        raise RlmemError(
            f'family: regression has no "{family}" family. It fits "gaussian", "binomial", "ordinal" and "poisson", '
            "whose tests allow for overdispersed counts."
        )
    parsed = linear_formula(formula, "regression") if family == "gaussian" else parse_formula(formula)
    require_functions(parsed.tree)
    if parsed.random:
        raise RlmemError(f'formula: regression takes no random terms. Use mixed_model with family="{family}".')
    if not parsed.fixed.intercept and not parsed.fixed.terms:
        raise RlmemError(NOTHING_TO_ESTIMATE)
    if errors == "hc3" and family != "gaussian":
        raise RlmemError('errors: "hc3" is for least squares. Leave it out.')


def _settings(
    formula: str,
    family: str,
    link: str | None,
    success: object,
    order: Sequence[object] | None,
    reference: Reference,
    contrasts: Contrasts,
    inference: Literal["small_sample", "classic"],
    participant: Participant,
    errors: str,
) -> RegressionSettings:
    _check(formula, family, participant, errors)
    return RegressionSettings(
        formula=formula,
        family=family,
        link=link,
        success=success,
        order=order,
        reference=reference,
        contrasts=contrasts,
        inference=inference,
        errors=errors,
        reml=False,
        ar1=None,
        quadrature=1,
        weights=None,
        engine="native",
    )


@analysis(
    columns=("participant",),
    participants=("participant",),
    check=_settings,
    quick=True,
    rehearse=rehearse_predictors,
    has_terms=True,
    plots=("predictions",),
    hidden_details=("odds_ratios",),
)
def regression(
    formula: str,
    data: pd.DataFrame,
    family: str = "gaussian",
    *,
    participant: Participant = None,
    link: str | None = None,
    success: object = None,
    order: Sequence[object] | None = None,
    errors: Literal["classical", "hc3"] = "classical",
    reference: Reference = None,
    contrasts: Contrasts = None,
    inference: Literal["small_sample", "classic"] = "small_sample",
) -> Regression | GeneralisedRegression:
    """A model without random terms, as R's `lm`, `glm` and `ordinal::clm`.

    Args:
        formula: The model, written as in R, such as "risk ~ age + sex".
        family: "gaussian" for least squares, "binomial", "poisson" or "ordinal".
        participant: Where rows repeat within this column, all tests are cluster-robust (CR2, with Satterthwaite's df).
            By default it is the study's, or a column named like an ID. False says that the rows are independent.
        link, success, order, reference, contrasts: As in `mixed_model`.
        errors: For least squares, "hc3" allows for unequal variances. Sequential F tests and f² stay classical.
        inference: By default the errors of counts, and of successes out of several trials, follow from how much they
            vary, as in R's quasi families. "classic" takes the family's word for it.

    Returns:
        A test of each coefficient. The result can `predict`, and go on to `anova`, `marginal_means` and
        `compare_models`.

        Least squares adds two kinds of Cohen's partial f². `f2` (with `f2_ci_low` and
        `f2_ci_high`) is a term's sum of squares after the terms *before* it, over the residual sum of squares, as
        `effectsize::cohens_f_squared` gives it. It belongs to a whole term, so it is blank for a factor with several
        coefficients. `f2_unique` = t²/df is that of one coefficient after *all* others, whatever their order.
        With factors, `details["anova"]` has type III tests.
        `details["sequential"]` is R's `anova`: `term`, `statistic`, `df1`, `df2`, `p` and f² for every term.
        `summary` has `n`, `r2`, `adjusted_r2`, `sigma`, the overall `f`, `df1`, `df2`, `p`, and `loglik`,
        `aic`, `bic`.
    """
    settings = _settings(formula, family, link, success, order, reference, contrasts, inference, participant, errors)
    if family == "gaussian":
        return least_squares(settings, data, participant)
    return generalised(settings, data, participant)
