"""Evidence that an effect is absent or small: Bayes factors and equivalence tests of finished analyses."""

import math
import numbers
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from rlmem.core.arguments import Names, as_floats, as_list
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.main_effects import setting_sentences, settings
from rlmem.core.numerics.p_values import ALPHA, critical_value
from rlmem.core.registry import analysis
from rlmem.core.result import TERM_COLUMNS, Result, Scale
from rlmem.core.wording import format_number

# The "medium" priors of R's BayesFactor.
USUAL_SCALES = {"t_test": math.sqrt(2) / 2, "correlation": 1 / 3}
# Jeffreys's grades, as Lee and Wagenmakers (2013) name them.
GRADES = {100: "extreme", 30: "very strong", 10: "strong", 3: "moderate"}


def _check_scale(prior_scale: float | None) -> None:
    if prior_scale is not None and not (isinstance(prior_scale, numbers.Real) and 0.01 <= prior_scale <= 10):
        raise RlmemError(f"prior_scale: {prior_scale!r} must be a number from 0.01 to 10.")


@analysis(fit_kinds=("t_test", "correlation"), check=_check_scale, quick=True)
def bayes_factor(fit: Result, *, prior_scale: float | None = None) -> Result:
    """The two-sided Bayes factor of a `t_test` or a Pearson `correlation`, as R's BayesFactor gives it.

    Args:
        prior_scale: For a t test, that of the Cauchy prior on d, by default √2 / 2 (Rouder et al., 2009). For a
            correlation, κ of the stretched beta(1/κ, 1/κ) prior, by default 1/3; JASP uses 1 (Ly et al., 2016).

    Returns:
        For each row of the fit: its `term`, any `by` columns, `estimate`, `bf10` (for an effect), `bf01` (for none) and
        the `evidence` in words. Two groups are taken to have equal variances, whichever t test was made.
    """
    if not isinstance(fit, Result) or fit.kind not in USUAL_SCALES:
        raise RlmemError("fit: give a result of t_test or correlation.")
    scale = USUAL_SCALES[fit.kind] if prior_scale is None else float(prior_scale)
    if fit.kind == "t_test":
        bf10, prior = np.array([_of_t_test(fit, scale)]), f"a Cauchy prior of scale {scale:.3g} on d"
        if len(fit.details["groups"]) == 2 and not fit.summary["paired"]:
            prior += " and equal variances"
        keys = fit.table[["term"]]
    else:
        bf10, prior = _of_correlations(fit, scale), f"a stretched beta prior of width {scale:.3g}"
        keys = fit.table.drop(columns=[*TERM_COLUMNS[1:], "n"])
    evidence = [_in_words(factor) for factor in bf10]
    table = keys.assign(estimate=fit.table["estimate"], bf10=bf10, bf01=1 / bf10, evidence=evidence)
    if len(table) == 1:
        conclusion = f"BF10 = {_printed(bf10[0])}: {evidence[0]}."
    else:
        favour = [int((factors >= min(GRADES)).sum()) for factors in (bf10, 1 / bf10)]
        conclusion = f"Of {len(table)} Bayes factors, {favour[0]} favour an effect and {favour[1]} favour none."
    return Result(
        table=table,
        summary={"n": fit.summary["n"], "prior_scale": scale, "conclusion": conclusion},
        method=f"Two-sided Bayes factor, with {prior}.",
        notes=fit.notes,
        scale=Scale(estimate=fit.scale.estimate),
    )


def _of_t_test(fit: Result, scale: float) -> float:
    import pingouin

    row, groups = fit.table.iloc[0], fit.details["groups"]
    if fit.summary["paired"] or len(groups) == 1:
        t, sizes = row["statistic"], [fit.summary["n"]]
    else:
        sizes = list(groups["n"])
        pooled = np.average(groups["sd"] ** 2, weights=groups["n"] - 1)
        t = row["statistic"] * row["se"] / np.sqrt(pooled * (1 / groups["n"]).sum())
    with np.errstate(all="ignore"):
        factor = pingouin.bayesfactor_ttest(np.float64(t), *sizes, r=scale)
    return np.inf if np.isnan(factor) else factor  # both likelihoods underflow where the evidence is overwhelming


def _of_correlations(fit: Result, scale: float) -> np.ndarray:
    import pingouin

    table = fit.table
    if fit.summary.get("independent") is False:
        raise RlmemError("fit: a Bayes factor needs one row for each participant. Average their rows first.")
    if fit.scale.estimate != "r" or (table["df"] < table["n"] - 2).any():
        raise RlmemError("fit: there is a Bayes factor only for Pearson's correlation without covariates.")
    return np.array(
        [pingouin.bayesfactor_pearson(r, n, kappa=scale) for r, n in zip(table["estimate"], table["n"], strict=True)]
    )


def _in_words(bf10: float) -> str:
    if np.isnan(bf10):
        return ""
    for threshold, grade in GRADES.items():
        if max(bf10, 1 / bf10) >= threshold:
            return f"{grade} evidence for {'an effect' if bf10 > 1 else 'no effect'}"
    return "inconclusive"


def _printed(bf10: float) -> str:
    return format_number(bf10, 2) if math.isfinite(bf10) else "∞ (too large to compute)"


def _bounds(bounds: float | Sequence[float]) -> tuple[float, float]:
    given = as_floats(bounds).ravel()
    limits = [-given[0], given[0]] if len(given) == 1 else given
    if len(limits) != 2 or limits[0] >= limits[1]:
        raise RlmemError(f"bounds: {bounds!r} must be a number above 0, or a lower and an upper limit.")
    return limits[0], limits[1]


@analysis(check=_bounds, quick=True)
def equivalence_test(fit: Result, bounds: float | Sequence[float], *, terms: Names | None = None) -> Result:
    """Whether an effect lies within `bounds`, by two one-sided tests (Schuirmann, 1987).

    Args:
        fit: A t test, a correlation, a model, or any other result whose rows are t or z tests.
        bounds: The smallest effect of interest, or a lower and an upper limit, in the units of the fit's `estimate`.
        terms: The rows to test; by default all but an intercept and thresholds. A term that interacts with a factor
            is averaged over that factor's levels.

    Returns:
        `term`, `estimate`, its 90% interval (`ci90_low`, `ci90_high`), and the `statistic`, `df` and `p` of the test
        against the nearer bound. p < .05, when that interval lies within the bounds, shows equivalence.
    """
    lower, upper = _bounds(bounds)
    if not isinstance(fit, Result) or not set(TERM_COLUMNS) <= set(fit.table):
        raise RlmemError("fit: give a result with estimates and standard errors, such as that of t_test.")
    table = fit.widest_tests().dropna(subset=["se", "df"])
    widened = table["term"][table["se"] > fit.averaged_tests()["se"][table.index]]
    for term in as_list(terms):
        require_choice("terms", term, table["term"])
    if terms is not None:
        table = table[table["term"].isin(as_list(terms))]
    elif fit.scale.coefficients:
        table = table[~table["term"].str.contains(r"^\(Intercept\)$|\|")]
    if table.empty:
        raise RlmemError("fit: none of its effects has a t or z test, which an equivalence test needs.")
    estimate, se, df = table[["estimate", "se", "df"]].to_numpy(dtype=float).T
    limits, keys = np.array([lower, upper]), table[["term"]]
    back: Callable = np.asarray
    if fit.kind == "correlation":
        if max(-lower, upper) >= 1:
            raise RlmemError("bounds: those of a correlation must lie between -1 and 1.")
        # The fit's own interval is symmetric on Fisher's scale, and says how wide the error is there.
        df = df if fit.summary.get("independent") is False else np.full(len(df), np.inf)
        se = (np.arctanh(table["ci_high"]) - np.arctanh(table["ci_low"])).to_numpy() / (2 * critical_value(df))
        estimate, limits, back = np.arctanh(estimate), np.arctanh(limits), np.tanh
        keys = table.drop(columns=[*TERM_COLUMNS[1:], "n"])
    above, below = (estimate - limits[0]) / se, (estimate - limits[1]) / se
    margin = critical_value(df, 2 * ALPHA) * se
    tests = keys.assign(
        estimate=table["estimate"],
        ci90_low=back(estimate - margin),
        ci90_high=back(estimate + margin),
        statistic=np.where(above < -below, above, below),
        df=df,
        p=special.stdtr(df, np.maximum(-above, below)),
    )
    terms = list(table["term"])
    slopes = [
        f"The test of {term} allows for a random slope that the data support and the model lacks."
        for term in widened[widened.isin(terms)]
    ]
    units = "" if fit.scale.link == "identity" else f" on the {fit.scale.link} scale"
    return Result(
        table=tests.reset_index(drop=True),
        summary={"lower": float(lower), "upper": float(upper)},
        details=settings(fit, terms),
        method=f"Equivalence test (two one-sided tests) against the bounds {lower:g} and {upper:g}{units}; p is the "
        "larger of the two, and p < .05 shows that the effect lies between them.",
        notes=(*setting_sentences(fit, terms), *slopes),
        scale=Scale(link=fit.scale.link, estimate=fit.scale.estimate),
    )
