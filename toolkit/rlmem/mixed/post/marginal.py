"""Marginal means, their contrasts and simple slopes, as R's emmeans gives them (Searle, Speed and Milliken, 1980)."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from rlmem.core.arguments import Names
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.registry import analysis
from rlmem.core.result import Result, Scale
from rlmem.core.wording import count
from rlmem.formula.values import as_numbers, read_column
from rlmem.mixed.families.likelihoods import inverse_link, inverse_link_slope
from rlmem.mixed.fit.mixed_fit import MixedFit, require_fit
from rlmem.mixed.fit.prediction import probability_columns
from rlmem.mixed.inference.delta_method import (
    Quantities,
    in_cells,
    level_probabilities,
    slopes_in_cells,
    tested,
    through_link,
)
from rlmem.mixed.inference.multiplicity import ADJUSTMENTS
from rlmem.mixed.native import quiet_arithmetic
from rlmem.mixed.post.contrasts import Contrasts, Method, check_method, choose_contrasts
from rlmem.mixed.post.reference_grid import Grid, Weights, build_grid, interaction_notes, named_columns

MOST_SLOPES_COMPARED = 30
_RESPONSES = {"binomial": "probability", "poisson": "rate", "gaussian": "geometric_mean"}
_RATIOS = {
    ("binomial", "logit"): "odds_ratio",
    ("ordinal", "logit"): "odds_ratio",
    ("poisson", "log"): "rate_ratio",
    ("gaussian", "log"): "ratio",
}

At = Mapping[str, object] | None
ScaleName = Literal["link", "response"]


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


@analysis(fit_kinds=("mixed_model",), fit_columns=("factors", "by"), check=_check_means)
@quiet_arithmetic()
def marginal_means(
    fit: MixedFit,
    factors: Names | None = None,
    *,
    by: Names | None = None,
    at: At = None,
    weights: Weights = "equal",
    scale: ScaleName = "link",
    adjust: str = "none",
) -> Result:
    """The model's mean for each combination of `factors`, as `emmeans(fit, ~ factors | by)`.

    Other factors, and numeric predictors with two values, are averaged over. Other numeric predictors are held at
    their means, and random effects at 0. A numeric predictor in `factors` or `by` is shown at its mean ± 1 SD.

    Args:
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
    link, inverse = _link_asked(fit, scale), _link(fit)
    cells, is_ordinal = grid.combinations(grid.factors + grid.by), fit.model.family == "ordinal"
    terms = [grid.describe(cell) or "overall" for cell in cells]
    table = tested(fit, terms, _means(fit, grid, link if is_ordinal else None), adjust, len(grid.combinations(grid.by)))
    details, notes, converted = {}, [], {}
    if is_ordinal:
        details["probabilities"] = _probabilities(fit, grid, terms)
        if link:
            table[["statistic", "p"]] = np.nan
    elif inverse:
        converted = {name: inverse_link(inverse, table[name].to_numpy()) for name in ("estimate", "ci_low", "ci_high")}
        null = float(inverse_link(inverse, np.zeros(1))[0])
        notes.append(f"p tests whether the {_RESPONSES[fit.model.family].replace('_', ' ')} is {null:g}.")
        if link:
            table = table.assign(se=table["se"] * inverse_link_slope(link, table["estimate"].to_numpy()), **converted)
    table = _with_predictors(table, grid, cells)
    if converted and not link:
        table = _with_converted(table, _RESPONSES[fit.model.family], list(converted.values()))
    return _result(fit, grid, table, "Estimated marginal means", scale, adjust, notes, details)


@analysis(fit_kinds=("mixed_model",), fit_columns=("factors", "by"), check=_check_contrasts)
@quiet_arithmetic()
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
    adjust: str = "auto",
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
    link, contrasts = _link_asked(fit, scale), choose_contrasts(grid, grid.factors, method, reference)
    adjust = contrasts.adjust if adjust == "auto" else adjust
    table = _contrast_table(fit, grid, _means(fit, grid, link), contrasts, grid.factors, grid.by, adjust)
    unbalanced = [name for name, row in zip(contrasts.names, contrasts.weights, strict=True) if abs(row.sum()) > 1e-6]
    notes = [f'The weights of "{name}" do not add up to 0, so it is not a difference.' for name in unbalanced]
    if not link and not unbalanced:
        table = _with_ratio(fit, table)
    return _result(fit, grid, table, f"{contrasts.title} of estimated marginal means", scale, adjust, notes, {})


@analysis(fit_kinds=("mixed_model",), fit_columns=("predictor", "by"), check=_check_means)
@quiet_arithmetic()
def simple_slopes(
    fit: MixedFit,
    predictor: str,
    *,
    by: Names | None = None,
    at: At = None,
    weights: Weights = "equal",
    scale: ScaleName = "link",
    adjust: str = "none",
) -> Result:
    """The slope of a numeric column at each combination of `by`, as emmeans' `emtrends`.

    The slope is per unit of the column as it is in the data, through every term that uses it (`scale`, `poly`, `log`).
    `by` may name the predictor itself, to follow a curve. The other arguments are those of `marginal_means`.

    Returns:
        A row for each slope: the columns of a table of tests, the values of `by`, and a ratio as for
        `marginal_contrasts`. `details["contrasts"]` has the pairwise differences of up to 30 slopes, with Tukey's
        adjustment.
    """
    grid = _grid(fit, None, by, at, weights)
    link, named = _link_asked(fit, scale), named_columns(fit.design, "predictor", [predictor])[0]
    if isinstance(grid.axes[named].shown[0], str):
        raise RlmemError(f'predictor: "{named}" is categorical, so it has no slope. Use marginal_contrasts.')
    sd = float(np.nanstd(as_numbers(read_column(fit.design.data[named], named))))
    if not sd > 0:
        raise RlmemError(f'predictor: "{named}" does not vary, so it has no slope.')
    slopes = slopes_in_cells(fit, grid.cells, named, sd, link).combined(grid.weights)
    cells = grid.combinations(grid.by)
    terms = [f"{named} | {grid.describe(cell)}" if cell else named for cell in cells]
    table, details = _with_predictors(tested(fit, terms, slopes, adjust), grid, cells), {}
    notes = interaction_notes(fit.design, grid, [named])
    if 1 < len(cells) <= MOST_SLOPES_COMPARED:
        pairs = choose_contrasts(grid, grid.by, "pairwise")
        details["contrasts"] = _contrast_table(fit, grid, slopes, pairs, grid.by, [], "tukey")
        notes += ["The differences between slopes have Tukey's adjustment."] if len(cells) > 2 else []
    table = table if link else _with_ratio(fit, table)
    return _result(fit, grid, table, f"Simple slopes per unit of {named}", scale, adjust, notes, details)


def _grid(fit: MixedFit, factors: Names | None, by: Names | None, at: At, weights: Weights) -> Grid:
    trials = require_fit(fit).model.outcome.trials
    return build_grid(fit.design, np.ones(fit.design.n) if trials is None else trials, factors, by, at, weights)


def _link(fit: MixedFit) -> str | None:
    """What lies between the linear predictor and the outcome. The log in `log(y) ~ x` counts.

    That in `log(y + 1)` does not: undoing it alone would give means that are 1 too high, and ratios of those.
    """
    if fit.model.family != "gaussian":
        return fit.model.link
    outcome = fit.design.formula.response
    if outcome is None or (outcome.kind, outcome.value, len(outcome.parts)) != ("call", "log", 1):
        return None
    return None if any(node.is_operator("+", "-") for node in outcome.walk()) else "log"


def _link_asked(fit: MixedFit, scale: ScaleName) -> str | None:
    """The link to undo, if any."""
    outcome = fit.design.formula.response
    if scale == "response" and not _link(fit) and outcome and outcome.kind != "name":
        raise RlmemError(f"scale: only log(y) can be converted back, not {outcome.text}. Leave this out.")
    return _link(fit) if scale == "response" else None


def _means(fit: MixedFit, grid: Grid, link: str | None) -> Quantities:
    """As in emmeans, cells are averaged on the link scale, except for an ordinal outcome's mean rank."""
    if link is None or fit.model.family == "ordinal":
        return in_cells(fit, grid.cells, link).combined(grid.weights)
    return through_link(fit, _means(fit, grid, None), link)


def _contrast_table(
    fit: MixedFit, grid: Grid, means: Quantities, contrasts: Contrasts, factors: list[str], by: list[str], adjust: str
) -> pd.DataFrame:
    groups = grid.combinations(by)
    rows = [(name, group) for group in groups for name in contrasts.names]
    terms = [f"{name} | {grid.describe(group)}" if group else name for name, group in rows]
    table = tested(fit, terms, means.combined(contrasts.weights[None]), adjust, len(groups))
    table = table.assign(contrast=[name for name, _ in rows]) if by else table
    table, cells = _with_predictors(table, grid, [group for _, group in rows]), grid.combinations(factors)
    for side, suffix in enumerate(("", "_against") if contrasts.pairs else ()):
        table = _with_predictors(table, grid, [cells[pair[side]] for pair in contrasts.pairs] * len(groups), suffix)
    return table


def _probabilities(fit: MixedFit, grid: Grid, terms: list[str]) -> pd.DataFrame:
    by_level = np.stack([level.combined(grid.weights).table for level in level_probabilities(fit, grid.cells)], axis=1)
    levels, flat = fit.model.outcome.levels, Quantities(by_level.reshape(-1, by_level.shape[2]))
    columns = probability_columns(flat.values, np.sqrt(fit.estimates.variances(flat.gradients)))
    return pd.DataFrame({"term": np.repeat(terms, len(levels)), "level": levels * len(terms), **columns})


def _with_predictors(table: pd.DataFrame, grid: Grid, cells: list[dict[str, int]], suffix: str = "") -> pd.DataFrame:
    for name in cells[0]:
        table[name + suffix + "_" * (name + suffix in table)] = [grid.axes[name].shown[cell[name]] for cell in cells]
    return table


def _with_converted(table: pd.DataFrame, name: str, columns: list[np.ndarray]) -> pd.DataFrame:
    name += "_" * (name in table)
    return table.assign(**dict(zip((name, f"{name}_ci_low", f"{name}_ci_high"), columns, strict=True)))


def _with_ratio(fit: MixedFit, table: pd.DataFrame) -> pd.DataFrame:
    name = _RATIOS.get((fit.model.family, _link(fit) or ""))
    ratios = [np.exp(table[column].to_numpy()) for column in ("estimate", "ci_low", "ci_high")]
    return table if name is None else _with_converted(table, name, ratios)


def _id_columns(fit: MixedFit, tables: list[pd.DataFrame]) -> tuple[str, ...]:
    """The columns that hold values of one of the fit's ID columns under another name."""
    names = [column + suffix for column in fit.id_columns for suffix in ("_", "_against", "_against_")]
    return tuple(name for name in names if any(name in table for table in tables))


def _result(
    fit: MixedFit,
    grid: Grid,
    table: pd.DataFrame,
    title: str,
    scale: ScaleName,
    adjust: str,
    notes: list[str],
    details: dict,
) -> Result:
    family, link = fit.model.family, _link(fit)
    if link is None:
        unit = ""
    elif family == "ordinal":
        unit = f" on the latent {link} scale" if scale == "link" else " on the scale of ranks (the lowest level is 1)"
    else:
        unit = f" on the {link if scale == 'link' else _RESPONSES[family].replace('_', ' ')} scale"
    tests = "t tests with Satterthwaite's degrees of freedom" if family == "gaussian" else "Wald z tests"
    within = f" within each level of {' and '.join(grid.by)}" if grid.by and grid.factors and adjust != "none" else ""
    notes = [*grid.notes, *interaction_notes(fit.design, grid, grid.factors), *notes]
    if family != "gaussian":
        notes.append("Random effects are 0: the values describe a typical participant, not the average over people.")
    if lost := int(table["estimate"].isna().sum()):
        notes.append(
            f"{count(lost, 'row')} of the table could not be estimated, because of an empty cell, an aliased term or "
            'separation. With weights="cells", empty cells are left out of an average.'
        )
    return Result(
        table=table,
        summary={"n": fit.design.n, "response": fit.model.outcome.name, "scale": scale, "adjust": adjust},
        details=details,
        method=f"{title} for {fit.model.outcome.name}{unit}; {tests} and 95% intervals, with "
        f"{ADJUSTMENTS[adjust]}{within}.",
        notes=tuple(notes),
        id_columns=_id_columns(fit, [table, *details.values()]),
        scale=Scale(link=link if link and scale == "link" else "identity"),
        mentions=grid.mentions,
    )
