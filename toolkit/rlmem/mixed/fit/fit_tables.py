"""A fit's tables, summary, method and notes."""

import math

import numpy as np
import pandas as pd

from rlmem.core.result import Scalar
from rlmem.formula import Design, RandomBlock
from rlmem.formula.matrices import INTERCEPT
from rlmem.formula.mentions import literal_mentions
from rlmem.formula.reference_levels import is_off_centre
from rlmem.mixed.estimates import Estimates, RandomEstimates
from rlmem.mixed.model.model import Model


def coefficient_columns(model: Model, estimates: Estimates) -> dict:
    weights = np.eye(len(model.names))[model.estimated]
    names = [name for name, shown in zip(model.names, model.estimated, strict=True) if shown]
    return estimates.tests(names, weights, model.is_lost(weights, aliased=False))


def detail_tables(model: Model, estimates: Estimates, coefficients: dict) -> dict[str, pd.DataFrame]:
    terms = list(zip(model.design.random, estimates.random, strict=True))
    spreads, correlations = [], []
    for block, term in terms:
        spreads += [(block.group, name, float(sd)) for name, sd in zip(block.names, term.sds, strict=True)]
        for i, j in block.pairs:
            correlations.append((block.group, block.names[i], block.names[j], float(term.correlations[i, j])))
    if (residual := model.family.additive_sd(estimates)) is not None:
        spreads.append(("Residual", "", residual))
    groups = {block.group: len(block.levels) for block, _ in terms}
    details = {
        "random": pd.DataFrame(spreads, columns=["group", "term", "sd"]),
        "correlations": pd.DataFrame(correlations, columns=["group", "term", "with", "correlation"]),
        "groups": pd.DataFrame({"group": list(groups), "levels": list(groups.values())}),
    }
    if ratio := model.family.link.ratio:
        rows = slice(len(model.family.own_coefficients), None)
        with np.errstate(over="ignore"):
            size, low, high = (np.exp(coefficients[name][rows]) for name in ("estimate", "ci_low", "ci_high"))
        names, p = coefficients["term"][rows], coefficients["p"][rows]
        details[f"{ratio}s"] = pd.DataFrame({"term": names, ratio: size, "ci_low": low, "ci_high": high, "p": p})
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
    return pd.DataFrame(table | {f"{name}_" if name in keys else name: column for name, column in columns.items()})


def parameter_count(model: Model, estimates: Estimates) -> int:
    sizes = [block.stop - block.start for block in model.arrays.blocks]
    return int(model.estimated.sum()) + sum(size * (size + 1) // 2 for size in sizes) + len(estimates.extras)


def summary_of(model: Model, estimates: Estimates) -> dict[str, Scalar]:
    loglik, n, parameters = float(estimates.loglik), model.design.n, parameter_count(model, estimates)
    return {
        "loglik": loglik,
        "aic": 2 * parameters - 2 * loglik,
        "bic": math.log(n) * parameters - 2 * loglik,
        "n": n,
        "parameters": parameters,
        "converged": bool(estimates.converged),
        "singular": bool(estimates.singular),
        **{name: float(value) for name, value in estimates.extras.items()},
        "family": model.family.name,
        "link": model.link,
        "reml": model.reml,
        **({"quadrature": model.points} if "quadrature" in model.family.options else {}),
        "inference": model.settings.inference,
        "engine": model.settings.engine,
        "response": model.outcome.name,
        "formula": _formula_text(model),
    }


def _formula_text(model: Model) -> str:
    """The formula as typed. One that names values of the data is spelt as R prints it, and as its mentions are."""
    formula = model.design.formula
    return str(formula) if any(literal_mentions(formula.tree)) else formula.text


def method_of(model: Model) -> str:
    formula = " ".join(_formula_text(model).split())
    criterion = "REML" if model.reml else "maximum likelihood"
    engine = " in R" if model.settings.engine == "lme4" else ""
    errors = f" with AR(1) errors over {model.ar1[0]} within {' and '.join(model.ar1[1])}" if model.ar1 else ""
    weights = f" weighted by {model.settings.weights}" if model.settings.weights else ""
    fitted = f"fitted{engine} by {criterion}"
    return model.family.method(f"({formula}){errors}{weights}", fitted, model.points, model.tests)


def fit_notes(model: Model, estimates: Estimates) -> list[str]:
    notes = [*estimates.notes, *estimates.doubts]
    if not model.design.random:
        return notes
    if estimates.singular:
        notes.append(_singular_note(model, estimates))
    gaps = model.arrays.gaps
    if model.ar1 and gaps is not None and (closest := gaps[gaps > 0].min()) > 1:
        notes.append(
            f'phi is the correlation of errors 1 unit of "{model.ar1[0]}" apart, but the closest rows are {closest:,} '
            f"apart, where it is {estimates.extras['phi'] ** closest:.2f}."
        )
    if model.is_classic:
        notes += model.family.classic_cautions(model.design, estimates, int(model.estimated.sum()))
    return notes + model.family.cautions(model.design, estimates, model.points)


def has_whole_terms(design: Design) -> bool:
    """Whether the coefficients' tests are not already those of the terms."""
    return any(each.text in design.codings or design.widths[each.text] > 1 for each in design.formula.fixed.variables)


def anova_notes(design: Design, table: pd.DataFrame) -> list[str]:
    notes, sizes = [], {label: columns.stop - columns.start for label, columns in design.terms.items()}
    if short := [term for term, size in zip(table["term"], table["df_term"], strict=True) if size < sizes[term]]:
        notes.append(
            f"Because of empty cells or aliased terms, the test of {', '.join(short)} covers only the comparisons that "
            'the data can make, if any. For others, use marginal_contrasts with weights="cells".'
        )
    if lost := table["term"][table["p"].isna() & (table["df_term"] > 0)].tolist():
        notes.append(f'Separation leaves no Wald test of {", ".join(lost)}. Use anova with test="lrt".')
    moved = {
        each for term in design.formula.fixed.terms if len(term) > 1 for each in term if is_off_centre(design, each)
    }
    if moved:
        notes.append(
            f"A term that interacts with {' or '.join(sorted(each.text for each in moved))} is tested where that is 0, "
            "which is not its mean. Centre it for a test of the average effect."
        )
    return notes


def _singular_note(model: Model, estimates: Estimates) -> str:
    causes, remedies = [], []
    for block, term in zip(model.design.random, estimates.random, strict=True):
        if zero := [name for name, sd in zip(block.names, term.sds, strict=True) if sd == 0]:
            causes.append(f'the variance of {", ".join(zero)} by "{block.group}" is 0')
            if zero != [INTERCEPT]:
                remedies.append("fewer slopes")
        elif np.linalg.eigvalsh(term.correlations)[0] < 1e-8:
            causes.append(f'the effects by "{block.group}" are perfectly correlated, singly or in combination')
            remedies += ["|| in place of |", "fewer slopes"] if block.correlated else []
    advice = f" A simpler random term ({', or '.join(dict.fromkeys(remedies))}) may fit as well." if remedies else ""
    return (
        f"The fit is singular: {'; '.join(causes) or 'a variance is about 0, or a correlation about ±1'}. The data "
        f"cannot support every random effect; the fixed effects remain usable.{advice}"
    )
