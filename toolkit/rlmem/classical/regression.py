"""Ordinary least squares with R's formulas, and F tests of nested fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.arguments import named_fits
from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import (
    ALIAS_TOLERANCE,
    LARGEST_LEVERAGE,
    fits_exactly,
    independent_columns,
    residualise,
)
from rlmem.core.numerics.p_values import f_columns, f_noncentrality_limits, term_columns
from rlmem.core.registry import analysis, highest_order_headline
from rlmem.core.result import Result, Scale
from rlmem.formula import Design, build_design
from rlmem.formula.coding import Contrasts, Reference, check_coding
from rlmem.formula.design import shared_rows
from rlmem.formula.matrices import INTERCEPT
from rlmem.formula.variables import linear_formula, linear_outcome

F2_COLUMNS = ["f2", "f2_ci_low", "f2_ci_high"]
_NOTHING_TO_ESTIMATE = "formula: there is nothing to estimate. Add an intercept or a predictor."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regression(Result):
    """A fitted regression. `covariance` covers the columns of `design` that are `estimable` (not aliased)."""

    design: Design
    estimable: Flags
    covariance: Floats

    def predict(self, data: pd.DataFrame) -> pd.DataFrame:
        """The expected outcome for each row: `estimate`, `se`, and the 95% confidence limits `ci_low`, `ci_high`.

        A row gets blanks if it has one, or if its prediction would need an aliased coefficient.
        """
        new, kept = self.design.for_new(data), self.estimable
        matrix = new.matrix[:, kept]
        estimate = matrix @ self.table["estimate"].to_numpy()[kept] + (0 if new.offset is None else new.offset)
        se = np.sqrt(np.maximum(((matrix @ self.covariance) * matrix).sum(axis=1), 0))
        if not kept.all():
            fitted = self.design.matrix
            scale = np.linalg.norm(fitted[:, kept], axis=0)
            aliases = np.linalg.lstsq(fitted[:, kept] / scale, fitted[:, ~kept])[0] / scale[:, None]
            slack = ALIAS_TOLERANCE * (np.abs(matrix) @ np.abs(aliases) + (np.abs(fitted[:, ~kept]).max(axis=0)) + 1e-7)
            estimate[~(np.abs(matrix @ aliases - new.matrix[:, ~kept]) <= slack).all(axis=1)] = np.nan
        columns = term_columns([], estimate, np.where(np.isnan(estimate), np.nan, se), self.table["df"].iloc[0])
        return pd.DataFrame({name: columns[name] for name in ("estimate", "se", "ci_low", "ci_high")}, data.index)

    def displayed_tables(self) -> dict[str, pd.DataFrame]:
        sequential = self.details["sequential"]
        return {"": self.table} | ({"Terms, added in order": sequential} if (sequential["df1"] > 1).any() else {})


def _check(formula: str, reference: Reference, contrasts: Contrasts) -> None:
    fixed = linear_formula(formula, "regression").fixed
    if not fixed.intercept and not fixed.terms:
        raise RlmemError(_NOTHING_TO_ESTIMATE)
    check_coding(reference, contrasts)


@analysis(check=_check, quick=True, has_terms=True, plots=("predictions",), headline=highest_order_headline)
def regression(
    formula: str,
    data: pd.DataFrame,
    *,
    errors: Literal["classical", "hc3"] = "classical",
    reference: Reference = None,
    contrasts: Contrasts = None,
) -> Regression:
    """Ordinary least squares, as R's `lm`.

    Args:
        errors: "hc3" gives standard errors that allow for unequal variances. F tests and f² stay classical.
        reference, contrasts: The reference level and the coding of factors, as in `mixed_model`.

    Returns:
        `TERM_COLUMNS` for each coefficient, and two kinds of Cohen's partial f². `f2` (with `f2_ci_low` and
        `f2_ci_high`) is a term's sum of squares after the terms *before* it, over the residual sum of squares, as
        `effectsize::cohens_f_squared` gives it. It belongs to a whole term, so it is blank for a factor with several
        coefficients. `f2_unique` = t²/df is that of one coefficient after *all* others, whatever their order.
        `details["sequential"]` is R's `anova`: `term`, `statistic`, `df1`, `df2`, `p` and f² for every term.
        `summary` has `n`, `r2`, `adjusted_r2`, `sigma`, the overall `f`, `df1`, `df2`, `p`, and `loglik`,
        `aic`, `bic`.
    """
    from statsmodels.regression.linear_model import OLS

    design = build_design(formula, data, reference=reference, contrasts=contrasts)
    y, notes = linear_outcome(design)
    kept = independent_columns(design.matrix)
    n, df = design.n, design.n - int(kept.sum())
    if not kept.any():
        raise RlmemError(_NOTHING_TO_ESTIMATE)
    if df < 1:
        raise RlmemError(f"formula: {len(kept)} coefficients are too many for {n} complete rows. Remove predictors.")
    if not kept.all():
        aliased = ", ".join(name for name, used in zip(design.names, kept, strict=True) if not used)
        notes.append(f"No estimate for {aliased}: aliased, that is, fixed by earlier columns or without data.")

    # Unit columns, or the pseudo-inverse would take a predictor with small values for nothing.
    scale = np.linalg.norm(design.matrix[:, kept], axis=0)
    matrix = design.matrix[:, kept] / scale
    basis = np.linalg.qr(matrix)[0]
    fit = OLS(y, matrix).fit()
    residuals = y - basis @ (basis.T @ y)
    exact = fits_exactly(residuals, y)
    if exact:
        notes.append("The model fits exactly, so there are no standard errors or tests.")
    rss = np.nan if exact else residuals @ residuals
    covariance = classical = fit.normalized_cov_params * rss / df
    if errors == "hc3" and not exact:
        alone = design.rows[(basis**2).sum(axis=1) > LARGEST_LEVERAGE] + 1
        if len(alone):
            raise RlmemError(
                f"errors: row {alone[0]} alone decides a coefficient, so HC3 is undefined. Merge its level."
            )
        covariance = fit.cov_HC3
    estimate, se, unique, squares = np.full((4, len(kept)), np.nan)
    estimate[kept], se[kept] = fit.params / scale, np.sqrt(covariance.diagonal()) / scale
    unique[kept], squares[kept] = fit.params**2 / classical.diagonal() / df, (basis.T @ y) ** 2

    sequential = _sequential_tests(design, squares, rss, df)
    effects = np.full((len(kept), len(F2_COLUMNS)), np.nan)
    for term, *effect in zip(sequential["term"], *(sequential[name] for name in F2_COLUMNS), strict=True):
        if (columns := design.terms[term]).stop - columns.start == 1:
            effects[columns] = effect
    if design.formula.fixed.intercept:
        unique[0] = np.nan
    sizes = dict(zip(F2_COLUMNS, effects.T, strict=True)) | {"f2_unique": unique}
    robust = "heteroskedasticity-robust (HC3) standard errors and " if errors == "hc3" else ""
    return Regression(
        table=pd.DataFrame(term_columns(design.names, estimate, se, df) | sizes),
        summary=_summary(design, squares, rss, df) | {"formula": str(design.formula)},
        details={"sequential": pd.DataFrame(sequential)},
        method=f"Ordinary least squares, {design.formula}, with {robust}two-sided t tests. f2 is Cohen's partial "
        "f² from sequential (type I) sums of squares, so it depends on the order of the terms; its 95% interval is "
        "from the noncentral F distribution. f2_unique adjusts each coefficient for all others.",
        notes=tuple(notes),
        scale=Scale(coefficients=True),
        mentions=design.mentions,
        design=design,
        estimable=kept,
        covariance=covariance / np.outer(scale, scale),
    )


def _sequential_tests(design: Design, squares: Floats, rss: float, df: int) -> dict:
    """`squares` holds each column's sum of squares after those before it, and NaN for aliased columns."""
    terms = {term: squares[columns] for term, columns in design.terms.items() if term != INTERCEPT}
    terms = {term: part[~np.isnan(part)] for term, part in terms.items() if not np.isnan(part).all()}
    df1 = np.array([len(part) for part in terms.values()], dtype=int)
    f2 = np.array([part.sum() for part in terms.values()]) / rss
    statistic, limits = f2 * df / df1, np.full((len(f2), 2), np.nan)
    for row in np.flatnonzero(np.isfinite(f2)):
        limits[row] = f_noncentrality_limits(statistic[row], df1[row], df) / df
    return f_columns(list(terms), statistic, df1, df) | dict(zip(F2_COLUMNS, (f2, *limits.T), strict=True))


def _summary(design: Design, squares: Floats, rss: float, df: int) -> dict:
    n, intercept = design.n, int(design.formula.fixed.intercept)
    df1, explained = n - df - intercept, np.nansum(squares[intercept:])
    r2 = 1 if np.isnan(rss) else explained / (explained + rss)
    f = explained / df1 / (rss / df) if df1 else np.nan
    loglik = -n / 2 * (np.log(2 * np.pi * rss / n) + 1)
    # As in R, the residual variance counts as a parameter.
    parameters = n - df + 1
    measures = {
        "r2": r2,
        "adjusted_r2": 1 - (1 - r2) * (n - intercept) / df,
        "sigma": np.sqrt(rss / df),
        "f": f,
        "p": special.fdtrc(df1, df, f),
        "loglik": loglik,
        "aic": 2 * parameters - 2 * loglik,
        "bic": np.log(n) * parameters - 2 * loglik,
    }
    return {"n": n, "df1": df1, "df2": df} | {k: None if np.isnan(v) else float(v) for k, v in measures.items()}


@analysis(fit_kinds=("regression",), quick=True)
def compare_regressions(fits: Mapping[str, Result] | Sequence[Result]) -> Result:
    """F tests of nested regressions, each against the next smaller, as R's `anova`.

    The error term is that of the largest model. If blanks gave the fits different rows, all are refitted to the rows
    that they share.

    Returns:
        A row for each model but the smallest: `term` (its name, or its formula if `fits` is a list), `statistic`,
        `df1`, `df2`, `p`, and the model that it was tested `against`.
    """
    names, regressions = zip(*named_fits(fits, Regression, "regression"), strict=True)
    designs = [fit.design for fit in regressions]
    rows = shared_rows(designs)
    models = [_on_shared_rows(name, design, rows) for name, design in zip(names, designs, strict=True)]
    for model, design in zip(models, designs, strict=True):
        if len(design.source) != len(designs[0].source) or not np.allclose(model.y, models[0].y, rtol=1e-12, atol=0):
            raise RlmemError(f'fits: "{names[0]}" and "{model.name}" differ in their outcome or their table of data.')
    models.sort(key=lambda model: model.matrix.shape[1])
    for smaller, larger in pairwise(models):
        _require_nested(smaller, larger)
    df = len(rows) - np.array([model.matrix.shape[1] for model in models])
    residuals = [residualise(model.y - model.offset, model.matrix) for model in models]
    if df[-1] < 1 or fits_exactly(residuals[-1], models[-1].y):
        raise RlmemError(f'fits: "{models[-1].name}" fits the shared rows exactly, leaving no error to test against.')
    gains = (np.diff(residuals, axis=0) ** 2).sum(axis=1)
    statistic = gains / -np.diff(df) / (residuals[-1] @ residuals[-1] / df[-1])
    tests = f_columns([model.name for model in models[1:]], statistic, -np.diff(df), df[-1])
    notes = []
    if (most := max(design.n for design in designs)) > len(rows):
        notes.append(f"The fits had up to {most:,} rows, so all were refitted to the {len(rows):,} that they share.")
    return Result(
        table=pd.DataFrame(tests | {"against": [model.name for model in models[:-1]]}),
        summary={"n": len(rows)},
        method="F tests of nested least-squares regressions, assuming equal variances, with the error term of the "
        "largest model.",
        notes=tuple(notes),
    )


class _Nested(NamedTuple):
    """A regression on the shared rows, without aliased columns."""

    name: str
    y: Floats
    offset: Floats
    matrix: Floats


def _on_shared_rows(name: str, design: Design, rows: Integers) -> _Nested:
    shared = np.isin(design.rows, rows)
    offset = np.zeros(design.n) if design.offset is None else design.offset
    matrix = design.matrix[shared]
    y = np.asarray(design.response, dtype=float)
    return _Nested(name, y[shared], offset[shared], matrix[:, independent_columns(matrix)])


def _require_nested(smaller: _Nested, larger: _Nested) -> None:
    together = np.column_stack([larger.matrix, smaller.matrix, smaller.offset - larger.offset])
    if independent_columns(together).sum() > larger.matrix.shape[1]:
        raise RlmemError(f'fits: "{smaller.name}" is not nested in "{larger.name}". Compare their aic or bic.')
    if smaller.matrix.shape == larger.matrix.shape:
        raise RlmemError(f'fits: "{smaller.name}" and "{larger.name}" are the same model, so there is nothing to test.')
