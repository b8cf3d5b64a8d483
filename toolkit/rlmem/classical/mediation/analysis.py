"""The public `mediation`: checks the arguments, prepares the rows, and hands them to one of the two levels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from rlmem.classical.mediation.curvature import find_bends, matters
from rlmem.classical.mediation.intervals import Inference, Interval
from rlmem.classical.mediation.multilevel import People, coding_of, multilevel
from rlmem.classical.mediation.single_level import single_level
from rlmem.core.arguments import Names, as_list, require_distinct
from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import is_blank, numeric_column, rows_to_analyse
from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.core.numerics.least_squares import is_constant
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.numerics.resampling import require_resamples
from rlmem.core.parallel.workers import require_jobs
from rlmem.core.participants import find_repeats
from rlmem.core.registry import UsualFigure, analysis
from rlmem.core.result import Mention, Result, Scalar
from rlmem.core.seeds import DEFAULT_SEED, require_seed
from rlmem.core.wording import format_number, label, name_values, p_text, quoted
from rlmem.formula.variables import covariate_columns, group_codes, has_two_values, is_text

DEFAULT_RESAMPLES = 10_000
MOST_COVARIATES = 40


def _check(
    x: str,
    m: str,
    y: str,
    group: str | None,
    covariates: Names | None,
    moderator: str | None,
    ranks: Names | None,
    weights: str,
    inference: str,
    interval: Interval | None,
    resamples: int | None,
    seed: int,
    jobs: int | None,
) -> None:
    require_distinct([x, m, y, *as_list(covariates), *as_list(group), *as_list(moderator)])
    for name in as_list(ranks):
        require_choice("ranks", name, [x, m, y, *as_list(covariates)])
    if group is None and (moderator is not None or weights == "precision"):
        argument = "weights" if moderator is None else "moderator"
        raise RlmemError(f"{argument}: this needs a multilevel mediation. Name the participant column as group.")
    if interval == "t" and (group is None or weights == "precision"):
        raise RlmemError('interval: "t" needs a group and equal weights. Leave it out.')
    if interval == "monte_carlo" and group is not None:
        raise RlmemError('interval: "monte_carlo" is for one row a participant. With group, choose "t" or "bca".')
    require_seed(seed)
    require_jobs(jobs)
    if resamples is not None:
        if (interval or _usual_interval(group, weights, inference)) == "t":
            raise RlmemError('resamples: a t interval draws none. Add interval="bca" to bootstrap, or leave it out.')
        require_resamples(resamples)


def _usual_interval(group: str | None, weights: str, inference: str) -> Interval:
    if group is None:
        return "percentile" if inference == "classic" else "monte_carlo"
    return "bca" if weights == "precision" else "t"


@analysis(
    columns=("x", "m", "y", "group", "covariates", "moderator"),
    check=_check,
    quick=True,
    participants=("group",),
    adjusts_for=("x", "m", "covariates", "moderator"),
    figure=UsualFigure(
        "paths", "Path coefficients, with the 95% interval of the indirect effect. A dashed path's interval includes 0."
    ),
)
def mediation(
    data: pd.DataFrame,
    x: str,
    m: str,
    y: str,
    *,
    group: str | None = None,
    covariates: Names | None = None,
    moderator: str | None = None,
    ranks: Names | None = None,
    weights: Literal["equal", "precision"] = "equal",
    inference: Literal["small_sample", "classic"] = "small_sample",
    interval: Interval | None = None,
    resamples: int | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Result:
    """Split the effect of `x` on `y` into the part that passes through `m` and the rest.

    Three least-squares fits give the paths: a from m ~ x; b and c′ from y ~ x + m; c from y ~ x. The indirect effect
    is ab = c − c′. With `group` the fits are made within each participant and then averaged, so that ab is the mean
    of the products: mean(a) mean(b) + cov(a, b).

    If m or y curves over x and that changes ab, b comes from a fit with a spline of x, and c′ is c − ab.

    Args:
        x: The predictor's column. It holds numbers, or text with two levels, of which the later is coded 1.
        m: The mediator's column.
        y: The outcome's column.
        group: The participant column. Without it, each row is one participant.
        covariates: Columns that enter every fit. One that is constant within participants enters the second level.
        moderator: A number or a two-level group for each participant, on which all five paths are regressed.
        ranks: Columns to replace by their ranks, once, after incomplete rows are dropped.
        weights: "precision" gives the CANlab Mediation Toolbox's estimator, which biases ab toward zero.
        inference: "classic" keeps x a straight line, and without `group` gives a percentile bootstrap.
        interval: By default "t" with `group`, "monte_carlo" without, and "bca" with precision weights.
        resamples: For any interval but t; 10,000 by default.

    Returns:
        The tests of a, b, c, c_prime and ab, then their slopes on a moderator, named as `ab:age_group`.
        Bootstrapped rows have no statistic or df. `summary` has the names `x`, `m` and `y`, and `n`. With `group`,
        `details` has "participants" (each one's paths), "excluded" (with reasons), "parts" (the two parts of ab) and,
        for a two-level moderator, "groups" (each level's mean paths). A fit that allows for curves has `curved` in
        `summary`, and the paths without them in `details["straight"]`.
    """
    controls, ranked = as_list(covariates), as_list(ranks)
    require_columns(data, [x, m, y, *controls, *as_list(group), *as_list(moderator)])
    plan = Inference(interval or _usual_interval(group, weights, inference), resamples or DEFAULT_RESAMPLES, seed, jobs)
    clean = _clean(data, numeric=[m, y], others=[x, *controls, *as_list(moderator)], group=group)
    keep, notes = rows_to_analyse(clean, [*as_list(group), x, m, y, *controls])
    if infinite := sum(int((clean[name].isna().to_numpy() & ~is_blank(data[name])).sum()) for name in clean):
        notes.append(f"Infinite values were treated as blank: {infinite:,}.")
    if group is None and (repeats := find_repeats(data, None, keep)) and repeats.column not in (x, *controls):
        raise RlmemError(
            f'The {repeats.description}, and without group each row counts as a person. Add group="{repeats.column}", '
            "or average to one row each. If the rows are independent, drop that column."
        )
    rows = clean[keep].reset_index(drop=True)
    for name in ranked:
        require_choice("ranks", name, [name for name in (x, m, y, *controls) if not is_text(rows[name])])
    notes += _check_outcomes(rows, m, y)
    coding = _code_in_place(rows, x) if is_text(rows[x]) else None
    for name in ranked:
        rows[name] = rows[name].rank()

    fit: Callable[[Floats, list[str]], Result]
    if group is None:
        within, person = controls, np.zeros(len(rows), dtype=np.intp)
        fit = partial(single_level, inference=plan)
    else:
        people = _people(clean, keep, rows, group, moderator, controls)
        within, person = [name for name in controls if name not in people.covariates], people.of_row
        fit = partial(multilevel, people=people, weighted=weights == "precision", inference=plan)
    values, names = _variables(rows, within, [x, m, y])
    result = fit(values, names)
    if inference != "classic" and weights == "equal":
        result = _allowing_for_bends(result, fit, values, names, person)
    if untested := list(result.table["term"][result.table["p"].isna()]):
        notes.append(f"There is no interval or p for {', '.join(untested)}: the estimate does not vary at all.")
    title = f'{"Single-level" if group is None else "Multilevel"} mediation of the effect of "{x}" on "{y}" by "{m}"'
    method = f"{title}, controlling for {quoted(controls)}." if controls else f"{title}."
    # A dummy is named after its column and level.
    text = [name for name in controls if is_text(rows[name])]
    mentions = [Mention(name, (str(name), label(level))) for name in text for level in rows[name].unique()]
    if coding is not None:
        method += f" {coding.text}"
        mentions.append(coding)
    if ranked:
        method += f" Coefficients are in rank units of {quoted(ranked)}."
    settings: dict[str, Scalar] = {"interval": plan.interval}
    if plan.interval != "t":
        settings |= {"resamples": int(plan.resamples), "seed": int(seed)}
    return replace(
        result,
        summary={"x": str(x), "m": str(m), "y": str(y), **result.summary, **settings},
        method=f"{method} {result.method}",
        notes=(*notes, *result.notes),
        mentions=(*mentions, *result.mentions),
    )


def _allowing_for_bends(
    straight: Result, fit: Callable[..., Result], values: Floats, names: list[str], person: Integers
) -> Result:
    """The curved fit in place of the straight one, if the data support it and it changes ab."""
    bends = find_bends(values, person)
    if not bends.p < ALPHA:
        return straight
    x, m, y = names[-3:]
    try:
        curved = fit(np.column_stack([bends.columns, values]), [f"a curve of {x}"] * bends.columns.shape[1] + names)
    except RlmemError as error:
        raise RlmemError(
            f'"{m}" or "{y}" curves over "{x}", which alone can give an indirect effect, and the fit that allows for '
            f'that fails: {error} To assume straight lines, set inference="classic".'
        ) from None
    if not matters(straight.table, curved.table):
        return straight
    ab = straight.table.set_index("term").loc["ab"]
    note = (
        f'"{m}" or "{y}" curves over "{x}", which alone can give an indirect effect, so b allows for that. With '
        f"straight lines, ab would be {format_number(ab['estimate'])} ({p_text(ab['p'])})."
    )
    return replace(
        curved,
        summary=curved.summary | {"curved": True},
        details=curved.details | {"straight": straight.table},
        method=f'{curved.method} Path b is adjusted for a natural spline of "{x}", and c′ is c − ab.',
        notes=(note, *curved.notes),
    )


def _clean(data: pd.DataFrame, numeric: list[str], others: list[str], group: str | None) -> pd.DataFrame:
    """The used columns under a fresh index, with blank text and infinite numbers as missing."""
    columns = {}
    for name in [*numeric, *others, *as_list(group)]:
        if name == group or (name not in numeric and is_text(data[name])):
            columns[name] = data[name].mask(is_blank(data[name])).array
        else:
            values = numeric_column(data, name)
            columns[name] = np.where(np.isinf(values), np.nan, values)
    return pd.DataFrame(columns)


def _check_outcomes(rows: pd.DataFrame, m: str, y: str) -> list[str]:
    """Refuse what linear paths would misdescribe."""
    if is_constant(rows[y].to_numpy()):
        raise RlmemError(f'y: "{y}" does not vary.')
    if has_two_values(rows[y].to_numpy()):
        raise RlmemError(
            f'y: "{y}" has only two values, and mediation fits linear paths, not logistic ones. '
            "Use a graded outcome, such as the share of hits in each block."
        )
    if has_two_values(rows[m].to_numpy()):
        return [f'"{m}" has only two values, so a is a linear change in its mean, not a change in log odds.']
    return []


def _code_in_place(rows: pd.DataFrame, x: str) -> Mention:
    codes, levels = group_codes(rows[x])
    if len(levels) != 2:
        raise RlmemError(f"x: expected numbers or two levels, but found {name_values(x, levels)}.")
    rows[x] = codes.astype(float)
    return coding_of(x, levels)


def _variables(rows: pd.DataFrame, covariates: list[str], main: list[str]) -> tuple[Floats, list[str]]:
    columns, names = covariate_columns(rows, covariates + main)
    _require_few(len(names) - len(main))
    return columns, names


def _require_few(columns: int) -> None:
    if columns > MOST_COVARIATES:
        raise RlmemError(f"covariates: they make {columns} columns, and the limit is {MOST_COVARIATES}.")


def _people(
    clean: pd.DataFrame, keep: Flags, rows: pd.DataFrame, group: str, moderator: str | None, covariates: list[str]
) -> People:
    """Everyone in the data, including those without a complete row, so that nobody is lost unreported."""
    named = clean[group].notna().to_numpy()
    person, ids = group_codes(clean[group][named])
    table = pd.DataFrame({group: ids})
    if moderator is not None:
        values = clean[moderator][named].groupby(person)
        mixed = values.nunique().to_numpy() > 1
        if mixed.any():
            raise RlmemError(
                f'moderator: "{moderator}" must have one value for each participant, but it varies within '
                f"{name_values(group, table[group][mixed])}."
            )
        table[moderator] = values.first()
    of_row = person[keep[named]]
    between = [name for name in covariates if rows[name].groupby(of_row).nunique().max() == 1]
    for name in between:
        table[name] = rows[name].groupby(of_row).first()
    _require_few(len(covariate_columns(rows, between)[1]))
    return People(table, of_row, group, moderator, between)
