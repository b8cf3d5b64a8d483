"""Ordinary least squares with R's formulas."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.array_types import Flags, Floats
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import (
    ALIAS_TOLERANCE,
    LARGEST_LEVERAGE,
    fits_exactly,
    independent_columns,
)
from rlmem.core.numerics.p_values import f_columns, f_noncentrality_limits, term_columns
from rlmem.core.numerics.standard_errors import ClusterErrors, Errors, ModelErrors, cluster_errors
from rlmem.core.participants import Participant, Repeats, find_repeats
from rlmem.core.result import ANOVA, MAIN_EFFECTS, SIMPLE_EFFECTS, Scale
from rlmem.formula import Design, build_design
from rlmem.formula.matrices import INTERCEPT
from rlmem.formula.reference_levels import simple_effects
from rlmem.formula.variables import linear_outcome
from rlmem.mixed.fit.fit_tables import has_whole_terms
from rlmem.mixed.fit.mixed_fit import MixedFit, RegressionFit, fit_model
from rlmem.mixed.model.without_random import RegressionSettings, specify_regression

F2_COLUMNS = ["f2", "f2_ci_low", "f2_ci_high"]
NOTHING_TO_ESTIMATE = "formula: there is nothing to estimate. Add an intercept or a predictor."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regression(RegressionFit):
    """A fitted regression. `errors` cover the columns of `design` that are `estimable` (not aliased)."""

    design: Design
    estimable: Flags
    errors: Errors
    repeats: Repeats | None
    settings: RegressionSettings
    source: pd.DataFrame

    @cached_property
    def as_mixed(self) -> MixedFit:
        return fit_model(specify_regression(self.settings, self.source))

    @property
    def covariance(self) -> Floats:
        return self.errors.covariance

    def predict(self, data: pd.DataFrame) -> pd.DataFrame:
        """The expected outcome for each row: `estimate`, `se`, and the 95% confidence limits `ci_low`, `ci_high`.

        A row gets blanks if it has one, or if its prediction would need an aliased coefficient.
        """
        new, kept = self.design.for_new(data), self.estimable
        matrix = new.matrix[:, kept]
        estimate = matrix @ self.table["estimate"].to_numpy()[kept] + (0 if new.offset is None else new.offset)
        se, df = self.errors.of(np.nan_to_num(matrix))
        if not kept.all():
            fitted = self.design.matrix
            scale = np.linalg.norm(fitted[:, kept], axis=0)
            aliases = np.linalg.lstsq(fitted[:, kept] / scale, fitted[:, ~kept])[0] / scale[:, None]
            slack = ALIAS_TOLERANCE * (np.abs(matrix) @ np.abs(aliases) + (np.abs(fitted[:, ~kept]).max(axis=0)) + 1e-7)
            estimate[~(np.abs(matrix @ aliases - new.matrix[:, ~kept]) <= slack).all(axis=1)] = np.nan
        columns = term_columns([], estimate, np.where(np.isnan(estimate), np.nan, se), df)
        return pd.DataFrame({name: columns[name] for name in ("estimate", "se", "ci_low", "ci_high")}, data.index)

    def displayed_tables(self) -> dict[str, pd.DataFrame]:
        sequential = self.details["sequential"]
        sizes = {"Terms, added in order": sequential} if (sequential["df1"] > 1).any() else {}
        return super().displayed_tables() | sizes


def least_squares(settings: RegressionSettings, data: pd.DataFrame, participant: Participant) -> Regression:
    from statsmodels.regression.linear_model import OLS

    design = build_design(settings.formula, data, reference=settings.reference, contrasts=settings.contrasts)
    y, notes = linear_outcome(design)
    kept = independent_columns(design.matrix)
    n, df = design.n, design.n - int(kept.sum())
    if not kept.any():
        raise RlmemError(NOTHING_TO_ESTIMATE)
    if df < 1:
        raise RlmemError(f"formula: {len(kept)} coefficients are too many for {n} complete rows. Remove predictors.")
    if not kept.all():
        aliased = ", ".join(name for name, used in zip(design.names, kept, strict=True) if not used)
        notes.append(f"No estimate for {aliased}: aliased, that is, fixed by earlier columns or without data.")

    # Unit columns, or the pseudo-inverse would take a predictor with small values for nothing.
    scale = np.linalg.norm(design.matrix[:, kept], axis=0)
    matrix = design.matrix[:, kept] / scale
    basis, triangle = np.linalg.qr(matrix)
    fit = OLS(y, matrix).fit()
    residuals = y - basis @ (basis.T @ y)
    exact = fits_exactly(residuals, y)
    if exact:
        notes.append("The model fits exactly, so there are no standard errors or tests.")
    rss = np.nan if exact else residuals @ residuals
    root = np.linalg.inv(triangle) / scale[:, None]
    classical = ModelErrors(fit.normalized_cov_params * rss / df / np.outer(scale, scale), df)
    repeats = None if exact else find_repeats(data, participant, design.rows)
    chosen: Errors = classical
    robust = ""
    if repeats is not None:
        # A formula with a term for each person asks about these very people, which their own rows can answer.
        fallback = classical if repeats.column in design.formula.columns else None
        chosen = clustered = cluster_errors(root, basis, residuals, repeats.person, fallback)
        robust = f'standard errors clustered by "{repeats.column}" (CR2), Satterthwaite\'s df and '
    elif settings.errors == "hc3":
        robust = "heteroskedasticity-robust (HC3) standard errors and "
        if not exact:
            _require_company(design, basis)
            chosen = ModelErrors(fit.cov_HC3 / np.outer(scale, scale), df)
    estimate, se, unique, squares = np.full((4, len(kept)), np.nan)
    own_df = np.full(len(kept), float(df))
    estimate[kept], (se[kept], own_df[kept]) = fit.params / scale, chosen.of(np.eye(len(scale)))
    unique[kept], squares[kept] = estimate[kept] ** 2 / classical.covariance.diagonal() / df, (basis.T @ y) ** 2

    sequential, summary = _sequential_tests(design, squares, rss, df), _summary(design, squares, rss, df)
    if repeats is not None:
        sequential, overall = _clustered_tests(design, sequential, estimate, clustered, repeats)
        summary |= overall | {"participants": repeats.people}
        notes += repeats.notes + cluster_notes(design.names, estimate, se, repeats)
    effects = np.full((len(kept), len(F2_COLUMNS)), np.nan)
    for term, *effect in zip(sequential["term"], *(sequential[name] for name in F2_COLUMNS), strict=True):
        if (columns := design.terms[term]).stop - columns.start == 1:
            effects[columns] = effect
    if design.formula.fixed.intercept:
        unique[0] = np.nan
    sizes = dict(zip(F2_COLUMNS, effects.T, strict=True)) | {"f2_unique": unique}
    interval = "; its 95% interval is from the noncentral F distribution" if repeats is None else ""
    outcome = design.formula.response.title  # type: ignore[union-attr]
    result = Regression(
        table=pd.DataFrame(term_columns(design.names, estimate, se, own_df) | sizes),
        summary=summary | {"response": outcome, "formula": str(design.formula)},
        details={"sequential": pd.DataFrame(sequential)},
        method=f"Ordinary least squares, {design.formula}, with {robust}two-sided t tests. f2 is Cohen's partial "
        f"f² from sequential (type I) sums of squares, so it depends on the order of the terms{interval}. "
        "f2_unique adjusts each coefficient for all others.",
        notes=tuple(notes),
        scale=Scale(coefficients=True),
        mentions=design.mentions,
        design=design,
        estimable=kept,
        id_columns=() if repeats is None else (repeats.column,),
        errors=chosen,
        repeats=repeats,
        settings=settings if repeats is None else replace(settings, participant=repeats.column),
        source=design.source
        if repeats is None
        else with_columns(design.source, {repeats.column: data[repeats.column].array}),
    )
    # Without an intercept, the test of a factor is that its means are 0, which is no main effect.
    wanted = [ANOVA] if design.formula.fixed.intercept and has_whole_terms(design) else []
    wanted += [MAIN_EFFECTS, SIMPLE_EFFECTS] if simple_effects(design) else []
    if exact or not wanted:
        return result
    whole = {name: table for name, table in result.as_mixed.details.items() if name in wanted}
    return replace(result, details=whole | result.details)


def _require_company(design: Design, basis: Floats) -> None:
    alone = design.rows[(basis**2).sum(axis=1) > LARGEST_LEVERAGE] + 1
    if len(alone):
        raise RlmemError(f"errors: row {alone[0]} alone decides a coefficient, so HC3 is undefined. Merge its level.")


def cluster_notes(names: Sequence[str], estimate: Floats, se: Floats, repeats: Repeats) -> list[str]:
    if untested := [name for name, lacks in zip(names, np.isnan(se) & ~np.isnan(estimate), strict=True) if lacks]:
        return [f'No test of {", ".join(untested)}: a single "{repeats.column}" decides the estimate.']
    return []


def _clustered_tests(
    design: Design, classical: dict, estimate: Floats, errors: ClusterErrors, repeats: Repeats
) -> tuple[dict, dict]:
    """The sequential tests and the overall one again. Those of the participant column's own terms stay as they are."""
    kept = ~np.isnan(estimate)
    in_order: Floats = np.linalg.inv(errors.root).astype(float)  # each column after those before it
    place = np.cumsum(kept) - 1
    personal = {
        label
        for label, term in zip(design.formula.fixed.labels, design.formula.fixed.terms, strict=True)
        if any(repeats.column in variable.columns for variable in term)
    }
    table = pd.DataFrame(classical).astype({"df2": float}).set_index("term")
    for term in table.index.difference(list(personal)):
        columns = design.terms[term]
        table.loc[term, ["statistic", "df2"]] = errors.joint(in_order[place[columns][kept[columns]]], estimate[kept])
        table.loc[term, F2_COLUMNS[1:]] = np.nan
    table["p"] = special.fdtrc(table["df1"], table["df2"], table["statistic"])
    slopes = in_order[int(design.formula.fixed.intercept) :]
    f, df2 = errors.joint(slopes, estimate[kept]) if len(slopes) else (np.nan, np.nan)
    overall = {"f": f, "df2": df2, "p": special.fdtrc(len(slopes), df2, f)}
    return table.reset_index().to_dict("list"), {k: None if np.isnan(v) else float(v) for k, v in overall.items()}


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
