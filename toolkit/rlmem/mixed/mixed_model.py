"""The public entry to mixed models."""

from collections.abc import Mapping, Sequence

import pandas as pd

from rlmem.core.registry import UsualFigure, analysis, highest_order_headline
from rlmem.mixed.fit.mixed_fit import MixedFit, fit_model
from rlmem.mixed.model.model import Engine, Settings, specify
from rlmem.mixed.model.rehearsal import rehearse_model
from rlmem.mixed.native import quiet_arithmetic


@analysis(
    check=Settings,
    rehearse=rehearse_model,
    has_terms=True,
    figure=UsualFigure("coefficients", "Estimates with 95% intervals; a filled point's interval excludes no effect."),
    plots=("predictions", "residuals"),
    headline=highest_order_headline,
    open_details=("random", "correlations"),
    hidden_details=("odds_ratios",),
)
def mixed_model(
    formula: str,
    data: pd.DataFrame,
    family: str = "gaussian",
    *,
    link: str | None = None,
    reml: bool | None = None,
    ar1: Sequence | Mapping | None = None,
    quadrature: int = 1,
    success: object = None,
    order: Sequence[object] | None = None,
    reference: Mapping[str, object] | None = None,
    contrasts: str | Mapping[str, str] | None = None,
    engine: Engine = "native",
) -> MixedFit:
    """Fit a mixed model, written as for R's lme4: `old ~ ai * abs_pe + (1 + abs_pe || subject)`.

    The model is link(mean) = Xβ + Zb, with normal random effects b for each level of each group. It matches `lmer`
    with lmerTest's tests, `glmer`, `ordinal::clmm`, and `nlme::lme` with `corAR1`.

    Args:
        family: "gaussian"; "binomial" (0/1, true/false or `cbind(successes, failures)`); "poisson"; or "ordinal",
            where P(y <= k) = F(threshold k - Xβ - Zb).
        link: The family's usual one, or "probit" for binomial and ordinal outcomes.
        reml: A linear model is fitted by REML unless this is False. The others always use maximum likelihood.
        ar1: For a linear model, `("trial", "subject")` lets errors k trials apart correlate by φ^k. With
            `("trial", ["subject", "block"])` each block starts afresh.
        quadrature: The number of adaptive Gauss-Hermite points, for a model with one random effect. 1 is the Laplace
            approximation.
        success: The value, or list of values, of a binomial outcome that counts as a success.
        order: The levels of an ordinal outcome from lowest to highest. Numbers and ordered categoricals need none.
        reference: The reference level by predictor, as in `{"condition": "control"}`.
        contrasts: "treatment", "sum", "helmert" or "poly", for all factors or by predictor.
        engine: "native", or "lme4" to fit the same model in R through pymer4.

    Returns:
        A `MixedFit`, which can also predict, simulate and refit.

        - `table`: term, estimate, se, statistic, df, p, ci_low, ci_high. Ordinal thresholds come first.
        - `summary`: loglik, aic, bic, n, parameters, converged, singular, family, link, reml, engine, response,
          formula; and sigma, phi or quadrature where they apply.
        - `details`: "random" (group, term, sd), "correlations", "groups" (group, levels), "odds_ratios" or
          "rate_ratios", and for each group "by_<group>": every level's deviation, its se, and its own estimate.
    """
    settings = Settings(
        formula=formula,
        family=family,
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
    return fit_model(model)
