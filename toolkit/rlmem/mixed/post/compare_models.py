"""Fits side by side: different models by their likelihoods, and one model from both engines."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from rlmem.core.arguments import named_fits
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.registry import Rehearsal, analysis
from rlmem.core.result import P_WITH_SLOPE, Result, Scale
from rlmem.core.seeds import DEFAULT_SEED
from rlmem.formula.design import shared_rows
from rlmem.mixed.fit.estimation import widened
from rlmem.mixed.fit.missing_slopes import slope_columns, with_slope_column
from rlmem.mixed.fit.mixed_fit import MixedFit, RegressionFit, fit_model, mixed_view, require_fit
from rlmem.mixed.inference.hypotheses import estimable_part, left_out
from rlmem.mixed.inference.joint_tests import likelihood_ratio_test, variance_p, wald_test
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.nesting import is_nested, random_inside
from rlmem.mixed.model.settings import Engine
from rlmem.mixed.native import quiet_arithmetic
from rlmem.mixed.refit.bootstrap import check_resamples, simulate_and_measure
from rlmem.mixed.refit.refits import converged_estimates

# Within these, two fits are the same: in log-likelihood, in standard errors of an estimate, and as a share of an SE.
SAME_LOGLIK = 0.01
SAME_ESTIMATE = 0.02
SAME_SE = 0.01


def _check_comparison(resamples: int | None, seed: int) -> None:
    if resamples is not None:
        check_resamples(resamples, seed)


def _rehearse(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    """Counts may yet be widened, so only families that cannot meet are refused."""
    families = {}
    for name, fit in arguments["fits"].items():
        if isinstance(fit, Rehearsal | RegressionFit):
            family = fit.model.family if isinstance(fit, Rehearsal) else fit.as_mixed.model.family
            families[family.wider or family.name] = name
    if len(names := list(families.values())) > 1:
        raise _incomparable(names[0], names[1], "family")
    return Rehearsal()


def _incomparable(first: str, second: str, setting: str) -> RlmemError:
    return RlmemError(f'fits: "{first}" and "{second}" differ in {setting}, so their likelihoods cannot be compared.')


@analysis(fit_kinds=("mixed_model", "regression"), check=_check_comparison, rehearse=_rehearse)
@quiet_arithmetic()
def compare_models(
    fits: Mapping[str, MixedFit | RegressionFit] | Sequence[MixedFit | RegressionFit],
    *,
    resamples: int | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Result:
    """Likelihood-ratio tests, AIC and BIC of mixed models and regressions of one outcome, as R's `anova`.

    REML fits are refitted by maximum likelihood, and fits that blanks gave different rows are refitted to the rows
    that they share. Every figure comes from those refits. Each model is tested against the largest one that is nested
    in it; where none is, there is no test and only AIC and BIC compare. Unless the fits' inference is classic, p allows
    for a small sample, and for a variance that cannot be negative.

    Args:
        fits: The models to compare, as a dict by name or as a list.
        resamples: Take p from this many simulations of the smaller model, in place of the chi-square distribution.

    Returns:
        A row for each model, smallest first: `term` (its name, or its formula if `fits` is a list), `parameters`,
        `loglik`, `aic`, `bic`, the model that it was tested `against`, the chi-square `statistic`, `df` and `p`.
        A regression with t tests has the F of its added terms instead, on `df` and `df2`. `summary` has `n`,
        `best_by_aic` and `best_by_bic`. Regressions that are clustered by participant have no AIC or BIC.
    """
    given = {
        name: mixed_view(fit) for name, fit in named_fits(fits, (MixedFit, RegressionFit), "mixed_model or regression")
    }
    named, notes = _comparable(list(given.items()))
    named.sort(key=lambda pair: _parameters(pair[1]))
    rows = []
    for place, (name, fit) in enumerate(named):
        row = {"term": name, **{key: fit.summary[key] for key in ("parameters", "loglik", "aic", "bic")}, "against": ""}
        rows.append(row)
        notes += _convergence_notes(fit, f'"{name}"')
        smaller = (pair for pair in reversed(named[:place]) if _parameters(pair[1]) < _parameters(fit))
        against, null = next((pair for pair in smaller if is_nested(pair[1].model, fit.model)), ("", None))
        if null is None:
            if place:
                notes.append(f'No smaller model is nested in "{name}", so it has no test: use AIC or BIC.')
            continue
        gain, df = fit.estimates.loglik - null.estimates.loglik, _parameters(fit) - _parameters(null)
        if gain < -SAME_LOGLIK:
            notes.append(f'"{name}" fits worse than "{against}", which it contains: it missed its optimum. No test.')
            continue
        statistic = 2 * max(gain, 0)
        if not fit.design.random and fit.estimates.has_df:
            added = estimable_part(fit.model, left_out(null.design, fit.model), fit.model.undetermined)
            statistic, _, row["df2"], p = wald_test(fit.estimates, added) if len(added) == df else [np.nan] * 4
        elif resamples is None:
            p, is_too_large = _p_value(statistic, df, null, fit)
            if is_too_large:
                notes.append(
                    f'"{name}" adds random effects. A variance cannot fall below 0, so a chi-square p for one is too '
                    "large, by a factor of up to about 2. Set resamples for a simulated p."
                )
        else:
            measure = partial(_likelihood_ratio, null.model, fit.model)
            simulated, failures = simulate_and_measure(null.model, null.estimates, measure, resamples, seed, jobs)
            # Under a zero variance many statistics are exactly 0, but for the optimiser's tolerance.
            p = (1 + np.sum(simulated >= statistic - 1e-4)) / (1 + len(simulated))
            notes += [f'For "{name}", {failure}' for failure in failures]
        row |= {"against": against, "statistic": statistic, "df": df, "p": p}
        row[P_WITH_SLOPE] = _p_with_slopes(null, fit, given[name])
    by_f = ["df2" in row for row in rows if row["against"]]
    tests = ["statistic", "df", "df2", "p"] if any(by_f) else ["statistic", "df", "p"]
    table = pd.DataFrame(rows).reindex(columns=[*rows[0], *tests, P_WITH_SLOPE])
    table = with_slope_column(table.drop(columns=P_WITH_SLOPE), table[P_WITH_SLOPE].to_numpy())
    best = {f"best_by_{key}": table["term"][table[key].idxmin()] for key in ("aic", "bic")}
    regressions = [fit.model for _, fit in named if not fit.design.random]
    clusters = [column for model in regressions for column in model.settings.further_columns]
    if clusters and len(regressions) == len(named):
        table, best = table.assign(aic=np.nan, bic=np.nan), {}
        notes.append("AIC and BIC are left out, since they would count trials as people. A mixed_model has them.")
    methods = {}
    if not (by_f and all(by_f)):
        source = _source_of_p([fit for _, fit in named], resamples, seed)
        methods["χ²"] = f"Likelihood-ratio tests of nested models, fitted by maximum likelihood; p from {source}."
    if any(by_f):
        errors = f'errors clustered by "{clusters[0]}" (CR2)' if clusters else "its own errors"
        methods["F"] = f"F tests of the terms that each regression adds to one nested in it, with {errors}."
    return Result(
        table=table,
        summary={"n": named[0][1].design.n, **best},
        method=" ".join(methods.values()),
        notes=tuple(notes),
        scale=Scale(statistic=" or ".join(methods), p_columns=slope_columns(table)),
    )


def _source_of_p(fits: list[MixedFit], resamples: int | None, seed: int) -> str:
    if resamples is not None:
        return f"{resamples:,} simulations (seed {seed})"
    if all(fit.model.is_classic or not fit.design.random for fit in fits):
        return "the chi-square distribution"
    return "F on Satterthwaite's df for fixed effects, and a mixture of chi-squares for a variance"


def _p_value(statistic: float, df: int, smaller: MixedFit, larger: MixedFit) -> tuple[float, bool]:
    """p, and whether it is too large because it ignores that variances cannot be negative."""
    model, hypothesis = larger.model, left_out(smaller.design, larger.model)
    variances = [sum(len(block.names) for block in fit.design.random) for fit in (smaller, larger)]
    if not model.is_classic and not len(hypothesis) and variances[1] == variances[0] + 1:
        return variance_p(statistic, df), False
    finite = estimable_part(model, hypothesis, model.undetermined)
    p = likelihood_ratio_test(statistic, df, larger.estimates, finite).p
    return p, not random_inside(model, smaller.model) and (model.is_classic or variances[1] > variances[0])


def _p_with_slopes(smaller: MixedFit, larger: MixedFit, given: MixedFit) -> float:
    """The largest p of the added fixed effects, in the fits with a slope that the larger model was `given` without."""
    tests = []
    for model, estimates in given.with_slopes:
        if model.names == larger.model.names:
            weights = estimable_part(model, left_out(smaller.design, larger.model), model.undetermined)
            tests += [wald_test(estimates, weights).p] if len(weights) else []
    return max(tests, default=np.nan)


def _convergence_notes(fit: MixedFit, name: str) -> list[str]:
    return [] if fit.estimates.converged else [f"{name} has not converged (see its notes), so do not rely on this."]


def _parameters(fit: MixedFit) -> int:
    return int(fit.summary["parameters"] or 0)


def _likelihood_ratio(smaller: Model, larger: Model, outcome: Floats) -> Floats:
    models = (replace(model, likelihood_only=True).with_response(outcome) for model in (smaller, larger))
    low, high = (converged_estimates(model).loglik for model in models)
    return np.array([2 * max(high - low, 0)])


def _comparable(named: list[tuple[str, MixedFit]]) -> tuple[list[tuple[str, MixedFit]], list[str]]:
    """Maximum-likelihood fits to the same observations, and notes on what was refitted."""
    first_name, first = next(((name, fit) for name, fit in named if fit.design.random), named[0])
    notes = []
    wider = {fit.model.family.name for _, fit in named if fit.model.widened_from}
    for name, fit in named:
        for setting, value in _likelihood_of(fit, wider).items():
            if value != _likelihood_of(first, wider)[setting]:
                raise _incomparable(first_name, name, setting)
    if any(fit.model.family.wider in wider for _, fit in named):
        notes.append(f'The counts are overdispersed for one model, so all were fitted with family="{min(wider)}".')
    needs_laplace = len({fit.model.points for _, fit in named if fit.design.random}) > 1
    if needs_laplace:
        notes.append("Quadrature serves only a single random effect, so all were fitted by the Laplace approximation.")
    if any(fit.model.reml for _, fit in named):
        notes.append("REML fits were refitted by maximum likelihood, on which the tests, AIC and BIC all rest.")
    shared = shared_rows(fit.design for _, fit in named)
    trim = any(fit.design.n > len(shared) for _, fit in named) and all(_same_table(first, fit) for _, fit in named)
    if trim:
        counts = ", ".join(f'{fit.design.n:,} for "{name}"' for name, fit in named)
        notes.append(f"Blanks gave the fits different rows ({counts}), so all now use the {len(shared):,} they share.")
    refits = []
    for name, fit in named:
        try:
            model = fit.changed_model(fit.design.source.iloc[shared], {}) if trim else fit.model
            if model.family.wider in wider:
                model = widened(model)
            if model.reml:
                model = replace(model, settings=model.settings.by_maximum_likelihood())
            if needs_laplace and model.points > 1:
                model = replace(model, settings=replace(model.settings, quadrature=1))
            fit = fit if model is fit.model else fit_model(model)
        except RlmemError as error:
            raise RlmemError(f'fits: "{name}" cannot be refitted for the comparison. {error}') from None
        refits.append((name, fit))
        if not _same_outcome(refits[0][1].model, fit.model):
            raise RlmemError(
                f'fits: "{first_name}" and "{name}" do not model the same values of the same outcome, so their '
                "likelihoods cannot be compared. Fit both to one table, in one order and with the same weights."
            )
    return refits, notes


def _likelihood_of(fit: MixedFit, wider: set[str]) -> dict[str, object]:
    """The settings that fits must share. Some may still have to be refitted in one of the `wider` families."""
    family, points = fit.model.family, fit.model.settings.quadrature
    name = family.wider if family.wider in wider else family.name
    if not fit.design.random:
        return {"family": name}
    return {"family": name, "inference": fit.model.is_classic, "quadrature": points if points != 1 else None}


def _same_table(first: MixedFit, second: MixedFit) -> bool:
    """Whether both come from one table, as far as the outcome's columns show."""
    outcome, tables = first.model.response, (first.design.source, second.design.source)
    if first.model.has_new_response or second.model.has_new_response:
        return False
    return all(
        name in tables[1] and tables[0][name].equals(tables[1][name]) for name in outcome.columns if name in tables[0]
    )


def _same_outcome(first: Model, second: Model) -> bool:
    a, b = first.outcome, second.outcome
    if not (np.array_equal(a.trials, b.trials) and np.array_equal(np.asarray(a.weights), np.asarray(b.weights))):
        return False
    return bool(np.abs(a.values - b.values).max() <= 1e-10 * np.ptp(a.values))


@analysis(fit_kinds=("mixed_model",))
def compare_engines(fit: MixedFit) -> Result:
    """The same model from rlmem's own engine and from R's lme4, side by side. It needs R and pymer4.

    Both have classic inference, since that is what lme4 gives.

    Returns:
        A row for each term with `estimate_native`, `estimate_lme4`, their `difference` in native standard errors, and
        `se_` and `p_` for each engine. `details["random"]` has both engines' SDs. `summary` has both log-likelihoods,
        and `agree`: these are within 0.01, the estimates within 0.02 standard errors and the standard errors within 1%.
    """
    model = require_fit(fit).model
    plain = replace(model.settings, inference="classic", quadrature=model.points)
    native, lme4 = (fit_model(replace(model, settings=replace(plain, engine=engine))) for engine in get_args(Engine))
    table = native.table[["term"]].copy()
    for column in ("estimate", "se", "p"):
        table[f"{column}_native"], table[f"{column}_lme4"] = native.table[column], lme4.table[column]
    table.insert(3, "difference", (table["estimate_native"] - table["estimate_lme4"]) / table["se_native"])
    spreads = native.details["random"].rename(columns={"sd": "sd_native"}).assign(sd_lme4=lme4.details["random"]["sd"])
    gain = native.estimates.loglik - lme4.estimates.loglik
    apart, se_apart = table["difference"].abs().max(), (table["se_lme4"] / table["se_native"] - 1).abs().max()
    agree = bool(abs(gain) <= SAME_LOGLIK and not (apart > SAME_ESTIMATE or se_apart > SAME_SE))
    notes = [
        f"The engines {'agree' if agree else 'differ'}: estimates are up to {apart:.3f} standard errors apart, "
        f"standard errors up to {se_apart:.1%}, and the log-likelihoods {abs(gain):.3f}."
    ]
    if abs(gain) > SAME_LOGLIK:
        better, worse = ("The native engine", "lme4") if gain > 0 else ("lme4", "the native engine")
        notes.append(f"{better} reached the higher likelihood, so {worse} stopped short of the optimum.")
    notes += [*_convergence_notes(native, "The native fit"), *lme4.estimates.notes, *lme4.estimates.doubts]
    return Result(
        table=table,
        summary={
            "agree": agree,
            "loglik_native": float(native.estimates.loglik),
            "loglik_lme4": float(lme4.estimates.loglik),
            "n": fit.design.n,
        },
        details={"random": spreads},
        method=f"The mixed model {fit.design.formula}, fitted by rlmem's own engine and by lme4 in R.",
        notes=tuple(notes),
        scale=Scale(link=fit.model.link, p_columns=("p_native", "p_lme4")),
    )
