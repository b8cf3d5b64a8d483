"""A fit's tables, summary, method and notes."""

import math

import numpy as np
import pandas as pd

from rlmem.core.result import Scalar
from rlmem.formula import RandomBlock
from rlmem.formula.matrices import INTERCEPT
from rlmem.formula.mentions import literal_mentions
from rlmem.mixed.estimates import Estimates, RandomEstimates
from rlmem.mixed.fit.prediction import expected_outcome, is_lost, outcome_variance
from rlmem.mixed.model.model import Model

RATIOS = {"logit": "odds_ratio", "log": "rate_ratio"}
# The Laplace approximation is known to suffer with few binary rows per level, or with very different levels.
FEW_ROWS_PER_LEVEL = 5
LARGE_SD = 5
OVERDISPERSED = 1.5
FEW_LEVELS_FOR_WALD = 20


def coefficient_columns(model: Model, estimates: Estimates) -> dict:
    weights = np.eye(len(model.names))[model.estimated]
    names = [name for name, shown in zip(model.names, model.estimated, strict=True) if shown]
    return estimates.tests(names, weights, is_lost(model, weights, aliased=False))


def detail_tables(model: Model, estimates: Estimates, coefficients: dict) -> dict[str, pd.DataFrame]:
    terms = list(zip(model.design.random, estimates.random, strict=True))
    spreads, correlations = [], []
    for block, term in terms:
        spreads += [(block.group, name, float(sd)) for name, sd in zip(block.names, term.sds, strict=True)]
        for i, j in block.pairs:
            correlations.append((block.group, block.names[i], block.names[j], float(term.correlations[i, j])))
    if estimates.sigma is not None:
        spreads.append(("Residual", "", estimates.sigma))
    groups = {block.group: len(block.levels) for block, _ in terms}
    details = {
        "random": pd.DataFrame(spreads, columns=["group", "term", "sd"]),
        "correlations": pd.DataFrame(correlations, columns=["group", "term", "with", "correlation"]),
        "groups": pd.DataFrame({"group": list(groups), "levels": list(groups.values())}),
    }
    if ratio := RATIOS.get(model.link):
        rows = slice(len(model.outcome.thresholds), None)
        with np.errstate(over="ignore"):
            size, low, high = (np.exp(coefficients[name][rows]) for name in ("estimate", "ci_low", "ci_high"))
        details[f"{ratio}s"] = pd.DataFrame(
            {
                "term": coefficients["term"][rows],
                ratio: size,
                "ci_low": low,
                "ci_high": high,
                "p": coefficients["p"][rows],
            }
        )
    fixed = dict(zip(coefficients["term"], coefficients["estimate"], strict=True))
    for group in groups:
        own = [(block, term) for block, term in terms if block.group == group]
        details[f"by_{group.replace(':', '_')}"] = _level_table(own, fixed)
    return details


def _level_table(terms: list[tuple[RandomBlock, RandomEstimates]], fixed: dict[str, float]) -> pd.DataFrame:
    """Each level's deviation from the fixed effect, its conditional SD, and the two effects together."""
    keys, names = terms[0][0].keys, [name for block, _ in terms for name in block.names]
    effects = np.hstack([term.effects for _, term in terms])
    columns = {
        "term": names * len(effects),
        "deviation": effects.ravel(),
        "se": np.hstack([term.effect_sds for _, term in terms]).ravel(),
        "estimate": (effects + [fixed.get(name, 0.0) for name in names]).ravel(),
    }
    table = {column: np.repeat(cells, len(names)) for column, cells in keys.items()}
    return pd.DataFrame(table | {name + "_" * (name in keys): column for name, column in columns.items()})


def summary_of(model: Model, estimates: Estimates) -> dict[str, Scalar]:
    sizes = [block.stop - block.start for block in model.arrays.blocks]
    residual = {
        name: value for name, value in (("sigma", estimates.sigma), ("phi", estimates.phi)) if value is not None
    }
    parameters = int(model.estimated.sum()) + sum(size * (size + 1) // 2 for size in sizes) + len(residual)
    loglik, n = float(estimates.loglik), model.design.n
    return {
        "loglik": loglik,
        "aic": 2 * parameters - 2 * loglik,
        "bic": math.log(n) * parameters - 2 * loglik,
        "n": n,
        "parameters": parameters,
        "converged": bool(estimates.converged),
        "singular": bool(estimates.singular),
        **{name: float(value) for name, value in residual.items()},
        "family": model.family,
        "link": model.link,
        "reml": model.reml,
        **({} if model.family == "gaussian" else {"quadrature": int(model.settings.quadrature)}),
        "engine": model.settings.engine,
        "response": model.outcome.name,
        "formula": _formula_text(model),
    }


def _formula_text(model: Model) -> str:
    """The formula as typed. One that names values of the data is spelt as R prints it, and as its mentions are."""
    formula = model.design.formula
    return str(formula) if any(literal_mentions(formula.tree)) else formula.text


def method_of(model: Model) -> str:
    formula, points = " ".join(_formula_text(model).split()), model.settings.quadrature
    criterion = "REML" if model.reml else "maximum likelihood"
    engine = " in R" if model.settings.engine == "lme4" else ""
    if model.family == "gaussian":
        errors = f" with AR(1) errors over {model.ar1[0]} within {' and '.join(model.ar1[1])}" if model.ar1 else ""
        return (
            f"Linear mixed model ({formula}){errors}, fitted{engine} by {criterion}; "
            "t tests and 95% intervals use Satterthwaite's degrees of freedom."
        )
    kind = {"binomial": "Binomial", "poisson": "Poisson", "ordinal": "Cumulative-link ordinal"}[model.family]
    how = f"adaptive Gauss-Hermite quadrature, {points} points" if points > 1 else "Laplace approximation"
    return (
        f"{kind} mixed model with a {model.link} link ({formula}), fitted{engine} by maximum likelihood ({how}); "
        "Wald z tests and 95% intervals."
    )


def fit_notes(model: Model, estimates: Estimates) -> list[str]:
    notes = [*estimates.notes, *estimates.doubts]
    if estimates.singular:
        notes.append(_singular_note(model, estimates))
    fewest = min(model.design.random, key=lambda block: len(block.levels))
    if model.family != "gaussian" and len(fewest.levels) < FEW_LEVELS_FOR_WALD:
        notes.append(
            f'With only {len(fewest.levels)} levels of "{fewest.group}", z tests are too liberal for effects that '
            "differ between them. Confirm a borderline one with compare_models(..., resamples=1000)."
        )
    gaps = model.arrays.gaps
    if model.ar1 and gaps is not None and (closest := gaps[gaps > 0].min()) > 1:
        notes.append(
            f'phi is the correlation of errors 1 unit of "{model.ar1[0]}" apart, but the closest rows are {closest:,} '
            f"apart, where it is {(estimates.phi or 0) ** closest:.2f}."
        )
    if model.outcome.is_categorical and model.settings.quadrature == 1:
        notes += _laplace_notes(model, estimates)
    elif model.family != "gaussian" and not model.outcome.is_categorical:
        expected = expected_outcome(model, estimates)
        pearson = (model.outcome.values - expected) ** 2 / np.maximum(outcome_variance(model, estimates), 1e-12)
        freedom = model.design.n - int(model.estimated.sum())
        if (ratio := pearson.sum() / freedom) > max(OVERDISPERSED, 1 + 3 * math.sqrt(2 / freedom)):
            notes.append(
                f"The counts vary {ratio:.1f} times as much as the {model.family} family allows (overdispersion), so "
                "the standard errors are too small. Add a random intercept for a column that numbers the rows."
            )
    return notes


def _singular_note(model: Model, estimates: Estimates) -> str:
    causes, remedies = [], []
    for block, term in zip(model.design.random, estimates.random, strict=True):
        if zero := [name for name, sd in zip(block.names, term.sds, strict=True) if sd == 0]:
            causes.append(f'the variance of {", ".join(zero)} by "{block.group}" is 0')
            remedies += ["fewer slopes"] if zero != [INTERCEPT] else []
        elif np.linalg.eigvalsh(term.correlations)[0] < 1e-8:
            causes.append(f'the effects by "{block.group}" are perfectly correlated, singly or in combination')
            remedies += ["|| in place of |", "fewer slopes"]
    advice = f" A simpler random term ({', or '.join(dict.fromkeys(remedies))}) may fit as well." if remedies else ""
    return (
        f"The fit is singular: {'; '.join(causes) or 'a variance is about 0, or a correlation about ±1'}. The data "
        f"cannot support every random effect; the fixed effects remain usable.{advice}"
    )


def _laplace_notes(model: Model, estimates: Estimates) -> list[str]:
    single = model.arrays.blocks[-1].stop == 1
    remedy = "Check with quadrature=25." if single else "Treat the estimates with caution."
    for block, term in zip(model.design.random, estimates.random, strict=True):
        variance = np.einsum("ij,ij->", block.matrix.T @ block.matrix, term.covariance) / model.design.n
        if variance > LARGE_SD**2:
            cause = f'the levels of "{block.group}" differ so much that many have only one outcome'
        elif model.design.n < FEW_ROWS_PER_LEVEL * len(block.levels) and variance > 0:
            cause = f'"{block.group}" has fewer than {FEW_ROWS_PER_LEVEL} rows per level'
        else:
            continue
        return [f"The Laplace approximation can be biased here, since {cause}. {remedy}"]
    return []
