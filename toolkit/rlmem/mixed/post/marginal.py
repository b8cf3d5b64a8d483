"""Marginal means, their contrasts and simple slopes, as R's emmeans gives them (Searle, Speed and Milliken, 1980)."""

from collections.abc import Mapping
from dataclasses import replace
from functools import wraps
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from rlmem.core.arguments import Names
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.registry import Function, analysis
from rlmem.core.result import EVENT_NOTE, Result, Scalar, Scale
from rlmem.core.wording import count
from rlmem.formula.values import as_numbers, read_column
from rlmem.mixed.families.base.links import LOG, Link
from rlmem.mixed.families.base.response_scale import ResponseScale, probability_columns
from rlmem.mixed.fit.missing_slopes import slope_columns, with_slope_column
from rlmem.mixed.fit.mixed_fit import MixedFit, mixed_view
from rlmem.mixed.fit.prediction import ScaleName
from rlmem.mixed.inference.multiplicity import ADJUSTMENTS, Adjustment
from rlmem.mixed.native import quiet_arithmetic
from rlmem.mixed.post.contrasts import Contrasts, Method, check_method, choose_contrasts
from rlmem.mixed.post.delta_method import (
    Quantities,
    converted,
    known_table,
    on_link_scale,
    slopes_in_cells,
    tested,
)
from rlmem.mixed.post.reference_grid import Grid, Weights, build_grid, interaction_notes, is_straight, named_columns

MOST_SLOPES_COMPARED = 30
_CONVERTED = ["estimate", "ci_low", "ci_high"]

At = Mapping[str, object] | None


def _trying_slopes(function: Function) -> Function:
    """Repeat an analysis with each random slope that the fit was found to lack, and mark the tests that it ends."""

    @wraps(function)
    def repeated(fit: MixedFit, *arguments: Any, **named: Any) -> Result:
        fit = mixed_view(fit, corrected=True)
        result = function(fit, *arguments, **named)
        if not fit.with_slopes:
            return result
        richer = (replace(fit, model=model, estimates=estimates) for model, estimates in fit.with_slopes)
        again = [function(each, *arguments, **named).table["p"] for each in richer]
        table = with_slope_column(result.table, np.max(again, axis=0))
        return replace(result, table=table, scale=replace(result.scale, p_columns=slope_columns(table)))

    return cast(Function, repeated)


def _check_means(at: At, adjust: str) -> None:
    require_choice("adjust", adjust, ADJUSTMENTS)
    _check_contrasts(at, adjust, "mean", None)


def _check_contrasts(at: At, adjust: str, method: Method, reference: object) -> None:
    if not isinstance(at, Mapping | None):
        raise RlmemError('at: give values by predictor, as in {"age": [10, 20]}.')
    check_method(method, reference)
    require_choice("adjust", adjust, ["auto", *ADJUSTMENTS])
    needed = {"tukey": "pairwise", "dunnett": "reference"}.get(adjust, method)
    if needed != method:
        raise RlmemError(
            f'adjust: "{adjust}" is valid only for contrasts with method="{needed}". Use "sidak" or "holm".'
        )


@analysis(
    fit_kinds=("mixed_model", "corrected_model", "regression"),
    fit_columns=("factors", "by"),
    check=_check_means,
    plots=("marginal",),
)
@quiet_arithmetic()
@_trying_slopes
def marginal_means(
    fit: MixedFit,
    factors: Names | None = None,
    *,
    by: Names | None = None,
    at: At = None,
    weights: Weights = "equal",
    scale: ScaleName = "link",
    adjust: Adjustment = "none",
) -> Result:
    """The model's mean for each combination of `factors`, as `emmeans(fit, ~ factors | by)`.

    Other factors, and numeric predictors with two values, are averaged over. Other numeric predictors are held at
    their means, and random effects at 0. A numeric predictor in `factors` or `by` is shown at its mean ± 1 SD.

    Args:
        fit: A result of `mixed_model` or `regression`.
        factors: The predictor, or a list of predictors, whose levels each get a mean.
        by: Predictors whose levels each get their own set of means, and their own adjustment.
        at: Values to use instead, by column and in the data's units: `{"age": [10, 20], "cue": "gain"}`.
        weights: For averaging: "equal", "proportional" to the levels' overall frequencies, or by "cells".
        scale: "link", or "response" for probabilities, rates, an ordinal outcome's mean rank, or the geometric mean
            of `y` in a model of `log(y)`.
        adjust: "none", "bonferroni", "sidak", "scheffe", "holm" or "fdr".

    Returns:
        A row for each mean: the columns of a table of tests, then each predictor's value. On a link scale there
        follows the mean as a `probability`, `rate` or `geometric_mean`, with its `_ci_low` and `_ci_high`. For an
        ordinal outcome `details["probabilities"]` has each level's probability.
    """
    grid = _grid(fit, factors, by, at, weights)
    asked, response = _asked(fit, scale), _response_scale(fit)
    cells = grid.combinations(grid.factors + grid.by)
    terms = [grid.describe(cell) or "overall" for cell in cells]
    tested_on = None if asked is None or asked.is_inverse_link else asked
    table = tested(fit, terms, _means(fit, grid, tested_on), adjust, len(grid.combinations(grid.by)))
    table, details, notes = _with_predictors(table, grid, cells), {}, []
    if tested_on:
        table[["statistic", "p"]] = np.nan
    if response and fit.predicted_levels:
        details["probabilities"] = _probabilities(fit, grid, response, terms)
    if response and response.is_inverse_link:
        link = response.link
        notes.append(f"p tests whether the {response.mean_name.replace('_', ' ')} is {link.inverse(np.zeros(1))[0]:g}.")
        if asked:
            table["se"] *= link.slope(table["estimate"].to_numpy())
            table[_CONVERTED] = link.inverse(table[_CONVERTED].to_numpy())
        else:
            table = _with_converted(table, response.mean_name, link)
    draft = Result(table=table, details=details, method="Estimated marginal means", notes=tuple(notes))
    return _completed(draft, fit, grid, scale, adjust)


@analysis(
    fit_kinds=("mixed_model", "corrected_model", "regression"), fit_columns=("factors", "by"), check=_check_contrasts
)
@quiet_arithmetic()
@_trying_slopes
def marginal_contrasts(
    fit: MixedFit,
    factors: Names,
    *,
    by: Names | None = None,
    method: Method = "pairwise",
    reference: object = None,
    at: At = None,
    weights: Weights = "equal",
    scale: ScaleName = "link",
    adjust: Literal["auto", Adjustment] = "auto",
) -> Result:
    """Contrasts among `marginal_means`, within each level of `by`, as emmeans' `contrast`.

    Args:
        method: With its default adjustment: "pairwise" (Tukey); "reference", each mean minus that of `reference` or
            else the first (Dunnett); "consecutive" (Šidák); "mean", each minus their average (FDR); "interaction",
            differences of pairwise differences (none); or planned contrasts (none), each a list of weights or
            weights by level: `{"cued vs none": {"gain": 0.5, "loss": 0.5, "none": -1}}`.
        scale: With "response" the means are converted first, which gives differences in probability or rate.
        adjust: "auto" for the method's default, or "none", "tukey", "dunnett", "bonferroni", "sidak", "scheffe",
            "holm" or "fdr". It applies to p and to the intervals.

    Returns:
        A row for each contrast: the columns of a table of tests, then, if there is a `by`, the `contrast` and its
        values. A difference of two means has each factor's level in the first, under the factor's name, and in the
        second, as `<factor>_against`. On a logit or log scale there follows an `odds_ratio`, `rate_ratio` or `ratio`,
        with its `_ci_low` and `_ci_high`.
    """
    grid = _grid(fit, factors, by, at, weights)
    asked, contrasts = _asked(fit, scale), choose_contrasts(grid, grid.factors, method, reference)
    adjust = contrasts.adjust if adjust == "auto" else adjust
    table = _contrast_table(fit, grid, _means(fit, grid, asked), contrasts, grid.factors, grid.by, adjust)
    unbalanced = [name for name, row in zip(contrasts.names, contrasts.weights, strict=True) if abs(row.sum()) > 1e-6]
    notes = [f'The weights of "{name}" do not add up to 0, so it is not a difference.' for name in unbalanced]
    if not asked and not unbalanced:
        table = _with_ratio(fit, table)
    title = f"{contrasts.title} of estimated marginal means"
    return _completed(Result(table=table, method=title, notes=tuple(notes)), fit, grid, scale, adjust)


@analysis(
    fit_kinds=("mixed_model", "corrected_model", "regression"), fit_columns=("predictor", "by"), check=_check_means
)
@quiet_arithmetic()
@_trying_slopes
def simple_slopes(
    fit: MixedFit,
    predictor: str,
    *,
    by: Names | None = None,
    at: At = None,
    weights: Weights = "equal",
    scale: ScaleName = "link",
    adjust: Adjustment = "none",
) -> Result:
    """The slope of a numeric column at each combination of `by`, as emmeans' `emtrends`.

    The slope is per unit of the column as it is in the data, through every term that uses it (`scale`, `poly`, `log`).
    `by` may name the predictor itself, to follow a curve. The other arguments are those of `marginal_means`.

    Returns:
        A row for each slope: the columns of a table of tests, the values of `by`, and a ratio as for
        `marginal_contrasts`. `details["contrasts"]` has the pairwise differences of up to 30 slopes, with Tukey's
        adjustment.
    """
    asked, named = _asked(fit, scale), named_columns(fit.design, "predictor", [predictor])[0]
    # Where a straight line is held makes no difference to its slope.
    unnoted = [named] if not asked and is_straight(fit.design, named) else []
    grid = build_grid(fit.design, fit.model.family.sizes, None, by, at, weights, unnoted)
    if isinstance(grid.axes[named].shown[0], str):
        raise RlmemError(f'predictor: "{named}" is categorical, so it has no slope. Use marginal_contrasts.')
    sd = float(np.nanstd(as_numbers(read_column(fit.design.data[named], named))))
    if not sd > 0:
        raise RlmemError(f'predictor: "{named}" does not vary, so it has no slope.')
    slopes = slopes_in_cells(fit, grid.cells, named, sd, asked).combined(grid.weights)
    cells = grid.combinations(grid.by)
    terms = [f"{named} | {grid.describe(cell)}" if cell else named for cell in cells]
    table, details = _with_predictors(tested(fit, terms, slopes, adjust), grid, cells), {}
    notes = interaction_notes(fit.design, grid, [named])
    if 1 < len(cells) <= MOST_SLOPES_COMPARED:
        pairs = choose_contrasts(grid, grid.by, "pairwise")
        details["contrasts"] = _contrast_table(fit, grid, slopes, pairs, grid.by, [], "tukey")
        if len(cells) > 2:
            notes.append("The differences between slopes have Tukey's adjustment.")
    table = table if asked else _with_ratio(fit, table)
    title = f'Simple slopes per unit of "{named}"'
    if any(each.is_call("scale") and named in each.columns for each in fit.design.formula.fixed.variables):
        notes.append(f'Slopes are per unit of "{named}" as it is in the data, and not per SD as in the model.')
    return _completed(Result(table=table, details=details, method=title, notes=tuple(notes)), fit, grid, scale, adjust)


def _grid(fit: MixedFit, factors: Names | None, by: Names | None, at: At, weights: Weights) -> Grid:
    return build_grid(fit.design, fit.model.family.sizes, factors, by, at, weights)


def _response_scale(fit: MixedFit) -> ResponseScale | None:
    return fit.model.family.response_scale(fit.model.response)


def _asked(fit: MixedFit, scale: ScaleName) -> ResponseScale | None:
    """The scale to convert to, if any."""
    if scale == "link":
        return None
    if _response_scale(fit) is None and fit.model.response.kind != "name":
        raise RlmemError(f"scale: only log(y) can be converted back, not {fit.model.response.text}. Leave this out.")
    return _response_scale(fit)


def _means(fit: MixedFit, grid: Grid, scale: ResponseScale | None) -> Quantities:
    cells = on_link_scale(fit, grid.cells)
    if scale is None or scale.is_inverse_link:
        return converted(fit, cells.combined(grid.weights), scale)
    return converted(fit, cells, scale).combined(grid.weights)


def _contrast_table(
    fit: MixedFit,
    grid: Grid,
    means: Quantities,
    contrasts: Contrasts,
    factors: list[str],
    by: list[str],
    adjust: Adjustment,
) -> pd.DataFrame:
    groups = grid.combinations(by)
    rows = [(name, group) for group in groups for name in contrasts.names]
    terms = [f"{name} | {grid.describe(group)}" if group else name for name, group in rows]
    table = tested(fit, terms, means.combined(contrasts.weights[None]), adjust, len(groups))
    table = table.assign(contrast=[name for name, _ in rows]) if by else table
    table, cells = _with_predictors(table, grid, [group for _, group in rows]), grid.combinations(factors)
    for suffix, side in zip(("", "_against"), zip(*contrasts.pairs, strict=True), strict=False):
        table = _with_predictors(table, grid, [cells[place] for place in side] * len(groups), suffix)
    return table


def _probabilities(fit: MixedFit, grid: Grid, scale: ResponseScale, terms: list[str]) -> pd.DataFrame:
    in_cells = scale.probabilities(known_table(fit, on_link_scale(fit, grid.cells)), fit.estimates)
    by_level = np.stack([Quantities(level).combined(grid.weights).table for level in in_cells], axis=1)
    levels, flat = fit.model.outcome.levels, Quantities(by_level.reshape(-1, by_level.shape[2]))
    columns = probability_columns(
        flat.values, np.sqrt(fit.estimates.variances(flat.gradients)), fit.estimates.df(flat.gradients)
    )
    return pd.DataFrame({"term": np.repeat(terms, len(levels)), "level": levels * len(terms), **columns})


def _with_predictors(table: pd.DataFrame, grid: Grid, cells: list[dict[str, int]], suffix: str = "") -> pd.DataFrame:
    for name in cells[0]:
        table[_unused(name + suffix, table)] = [grid.axes[name].shown[cell[name]] for cell in cells]
    return table


def _unused(name: str, table: pd.DataFrame) -> str:
    return f"{name}_" if name in table else name


def _with_converted(table: pd.DataFrame, name: str, link: Link) -> pd.DataFrame:
    name = _unused(name, table)
    table[[name, f"{name}_ci_low", f"{name}_ci_high"]] = link.inverse(table[_CONVERTED].to_numpy())
    return table


def _with_ratio(fit: MixedFit, table: pd.DataFrame) -> pd.DataFrame:
    response = _response_scale(fit)
    return _with_converted(table, response.link.ratio, LOG) if response and response.link.ratio else table


def _id_columns(fit: MixedFit, tables: list[pd.DataFrame]) -> tuple[str, ...]:
    """The columns that hold values of one of the fit's ID columns under another name."""
    names = [column + suffix for column in fit.id_columns for suffix in ("_", "_against", "_against_")]
    return tuple(name for name in names if any(name in table for table in tables))


def _completed(draft: Result, fit: MixedFit, grid: Grid, scale: ScaleName, adjust: Adjustment) -> Result:
    """The result, from its tables, its own notes and the first words of its method."""
    response = _response_scale(fit)
    unit = f" on {response.wording(converted=scale == 'response')}" if response else ""
    within = f" within each level of {' and '.join(grid.by)}" if grid.by and grid.factors and adjust != "none" else ""
    event = [note for note in fit.notes if note.startswith(EVENT_NOTE)]
    notes = [*event, *grid.notes, *interaction_notes(fit.design, grid, grid.factors), *draft.notes]
    if fit.design.random and fit.model.link != "identity":
        notes.append(
            "Random effects were set to 0: the values describe a typical participant, not the average over people."
        )
    if lost := int(draft.table["estimate"].isna().sum()):
        notes.append(
            f"{count(lost, 'row')} of the table could not be estimated, because of an empty cell, an aliased term or "
            'separation. With weights="cells", empty cells are left out of an average.'
        )
    summary: dict[str, Scalar] = {
        "n": fit.design.n,
        "response": fit.model.outcome.name,
        "scale": scale,
        "adjust": adjust,
    }
    if fit.model.is_calibrated:
        summary["corrected"], unit = True, f"{unit}, from the model corrected for the error in the learning parameters"
    return replace(
        draft,
        summary=summary,
        method=f"{draft.method} for {fit.model.outcome.name}{unit}; {fit.model.tests} and 95% intervals, with "
        f"{ADJUSTMENTS[adjust]}{within}.",
        notes=tuple(notes),
        id_columns=_id_columns(fit, [draft.table, *draft.details.values()]),
        scale=Scale(link=response.link.name if response and scale == "link" else "identity"),
        mentions=grid.mentions,
    )
