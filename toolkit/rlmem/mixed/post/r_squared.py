"""How a mixed model divides the outcome's variance: R-squared and intraclass correlations."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.formula import Design
from rlmem.formula.matrices import INTERCEPT
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.fit.estimation import estimate
from rlmem.mixed.fit.mixed_fit import MixedFit, require_fit
from rlmem.mixed.model.arrays import build_arrays


@analysis(fit_kinds=("mixed_model",))
def explained_variance(fit: MixedFit) -> Result:
    """Marginal and conditional R² and the ICC (Nakagawa, Johnson and Schielzeth, 2017), as R's performance package.

    On the link scale, F is the variance of the fixed predictions over the rows, R the mean over the rows of z'Σz for
    all random terms, slopes included, and E the residual variance. E is σ² in a linear model, π²/3 for a logit and 1
    for a probit (over the mean number of trials in a row), and log(1 + 1/λ) for counts, with λ the mean count under a
    model without fixed predictors. A random effect with a level for every row counts towards E.

    Returns:
        `table` (measure, value, meaning) and `summary` hold r2_marginal = F / (F + R + E), r2_conditional =
        (F + R) / (F + R + E), icc = R / (R + E) and icc_unadjusted = R / (F + R + E). `details["variances"]` has each
        component's variance, its share of the total and, for a group, its own icc.
    """
    model, design = require_fit(fit).model, fit.design
    if model.separation:
        raise RlmemError("The model has separation, so the variance of its predictions is infinite. See its notes.")
    fixed = float(np.var(design.matrix @ fit.estimates.coefficients[-len(design.names) :], ddof=1))
    groups: dict[str, float] = {}
    own = model.family.noise(fit.estimates, partial(_overall_mean, fit))
    residuals, notes = {own.label: own.variance}, list(own.notes)
    for block, variances in zip(design.random, _row_variances(design, fit.estimates), strict=True):
        is_noise = len(block.levels) == design.n
        tally, name = (residuals, f"{block.group} (overdispersion)") if is_noise else (groups, block.group)
        tally[name] = tally.get(name, 0.0) + float(variances.mean())
    random, noise = sum(groups.values()), sum(residuals.values())
    total = fixed + random + noise
    measures = [
        ("r2_marginal", fixed / total, "share of the variance that the fixed effects explain"),
        ("r2_conditional", (fixed + random) / total, "share that fixed and random effects explain together"),
        ("icc", random / (random + noise), "share that lies between groups, of what the fixed effects leave"),
        ("icc_unadjusted", random / total, "share that lies between groups, of the whole variance"),
    ]
    components = [("Fixed effects", fixed), *groups.items(), *residuals.items()]
    shares = pd.DataFrame(components, columns=["component", "variance"])
    shares["share"] = shares["variance"] / total
    shares["icc"] = shares["variance"].iloc[1 : 1 + len(groups)] / (random + noise)
    if any(block.names != (INTERCEPT,) for block in design.random):
        notes.append("With random slopes the variance between groups changes with the predictors; this is its mean.")
    if fit.estimates.singular:
        notes.append("The fit is singular. Variances that were estimated as 0 count as 0.")
    if design.offset is not None:
        notes.append("The offset is not counted as explained variance.")
    scale = "" if model.link == "identity" else f" on the {model.link} scale"
    return Result(
        table=pd.DataFrame(measures, columns=["measure", "value", "meaning"]),
        summary={**{name: value for name, value, _ in measures}, "n": design.n},
        details={"variances": shares},
        method=f"Marginal and conditional R² and intraclass correlation for {model.outcome.name}{scale} "
        "(Nakagawa, Johnson and Schielzeth, 2017).",
        notes=tuple(notes),
    )


def _row_variances(design: Design, estimates: Estimates) -> list[Floats]:
    """For each random term, the variance z'Σz that it adds to each row."""
    terms = zip(design.random, estimates.random, strict=True)
    return [term.row_variances(block.matrix) for block, term in terms]


def _overall_mean(fit: MixedFit) -> float:
    """The mean of exp(η) over rows and random effects, in the model with no fixed predictors."""
    design = fit.design
    constant = replace(design, matrix=np.ones((design.n, 1)), names=(INTERCEPT,), terms={INTERCEPT: slice(0, 1)})
    null = estimate(replace(fit.model, design=constant, arrays=build_arrays(constant, None), likelihood_only=True))
    eta = null.coefficients[0] + sum(_row_variances(design, null)) / 2
    return float(np.exp(eta + (0 if design.offset is None else design.offset)).mean())
