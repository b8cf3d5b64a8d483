"""The public entry to mixed models."""

from collections.abc import Mapping, Sequence

import pandas as pd

from rlmem.core.registry import UsualFigure, analysis
from rlmem.formula.coding import Contrasts
from rlmem.mixed.engine.problem import Inference
from rlmem.mixed.fit.mixed_fit import MixedFit, checked_fit
from rlmem.mixed.model.model import specify
from rlmem.mixed.model.omitted_people import require_participants
from rlmem.mixed.model.rehearsal import rehearse_model
from rlmem.mixed.model.settings import Engine, Settings
from rlmem.mixed.native import quiet_arithmetic


@analysis(
    check=Settings,
    rehearse=rehearse_model,
    has_terms=True,
    figure=UsualFigure("coefficients", "Estimates with 95% intervals; a point is filled if its test is significant."),
    plots=("predictions", "residuals"),
    open_details=("slopes", "random", "correlations"),
    hidden_details=("odds_ratios",),
)
def mixed_model(
    formula: str,
    data: pd.DataFrame,
    family: str = "gaussian",
    *,
    inference: Inference = "small_sample",
    link: str | None = None,
    reml: bool | None = None,
    ar1: Sequence | Mapping | None = None,
    quadrature: int | None = None,
    weights: str | None = None,
    success: object = None,
    order: Sequence[object] | None = None,
    reference: Mapping[str, object] | None = None,
    contrasts: Contrasts = None,
    engine: Engine = "native",
) -> MixedFit:
    """Fit a mixed model, written as for R's lme4: `old ~ ai * abs_pe + (1 + abs_pe || subject)`.

    The model is link(mean) = Xβ + Zb, with normal random effects b for each level of each group. Under classic
    inference it matches `lmer` with lmerTest's tests, `glmer`, `ordinal::clmm`, `glmmTMB` and `nlme::lme`.

    Args:
        formula: The outcome, the fixed effects and, in brackets, at least one random term.
        data: The table, usually with one row for each trial.
        family: "gaussian"; "binomial" (0/1, true/false or `cbind(successes, failures)`); "poisson"; "ordinal", where
            P(y <= k) = F(threshold k - Xβ - Zb); "gamma"; "beta"; "negative_binomial"; or "beta_binomial".
        inference: "small_sample" keeps the error rate with few participants, and tries random slopes that are
            missing. "classic" gives R's numbers. A linear model may also have "kenward_roger".
        link: The family's usual one, or "probit" for binomial and ordinal outcomes.
        reml: A linear model is fitted by REML unless this is False. The others always use maximum likelihood.
        ar1: For a linear model, `("trial", "subject")` lets errors k trials apart correlate by φ^k. With
            `("trial", ["subject", "block"])` each block starts afresh.
        quadrature: The number of adaptive Gauss-Hermite points, for a model with one random effect. 1 is the Laplace
            approximation, which classic inference uses. Otherwise there are 11.
        weights: A column. It divides a row's variance in a linear or Gamma model, and gives the number of trials
            behind a binomial proportion. Otherwise a row counts that many times.
        success: The value, or list of values, of a binomial outcome that counts as a success.
        order: The levels of an ordinal outcome from lowest to highest. Numbers and ordered categoricals need none.
        reference: The reference level by predictor, as in `{"condition": "control"}`.
        contrasts: "treatment", "sum", "helmert" or "poly", for all factors or by predictor. A predictor may instead
            have codes of your own: `{"cue": {"_cued": {"gain": 1 / 3, "loss": 1 / 3, "none": -2 / 3}}}`.
        engine: "native", or "lme4" to fit the same model in R through pymer4.

    Returns:
        A `MixedFit`, which can also predict, simulate and refit.

        - `table`: term, estimate, se, statistic, df, p, ci_low, ci_high. Ordinal thresholds come first.
        - `summary`: loglik, aic, bic, n, parameters, converged, singular, family, link, reml, inference, engine,
          response, formula; and sigma, phi, quadrature or the family's dispersion where they apply.
        - `details`: "random" (group, term, sd), "correlations", "groups" (group, levels), "odds_ratios" or
          "rate_ratios", and for each group `by_<group>`: every level's deviation, its se, and its own estimate. A
          model with factors has "anova". "simple_effects" says where an effect within an interaction holds, and
          "main_effects" has its average over the levels of the other factors. "slopes"
          lists the tests that a missing random slope ends, which then have a `p_with_slope` in their table.
    """
    settings = Settings(
        formula=formula,
        family=family,
        inference=inference,
        weights=weights,
        link=link,
        reml=reml,
        ar1=ar1,
        quadrature=quadrature,
        success=success,
        order=order,
        reference=reference,
        contrasts=contrasts,
        engine=engine,
    )
    with quiet_arithmetic():
        model = specify(settings, data)
    if not model.is_classic:
        require_participants(model, data)
    return checked_fit(model)
