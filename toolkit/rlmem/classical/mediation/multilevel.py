"""The second level of a multilevel mediation: from each participant's paths to the population's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.classical.mediation.first_level import moments_of, precision_weights, reasons_unusable
from rlmem.classical.mediation.intervals import Inference
from rlmem.classical.mediation.paths import PATHS, Y, coefficients, eliminate, paths_of, unpack, upper_products
from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import centre, independent_columns, is_constant, robust_fit
from rlmem.core.numerics.p_values import term_columns
from rlmem.core.result import Mention, Result
from rlmem.core.wording import count, label, name_values
from rlmem.formula.variables import beside, covariate_columns, group_codes, is_text

FEW_PEOPLE = 20
SPARE_ROWS = 5
BIAS_WARNING = (
    "Precision weights are for comparison with published work only. They pull ab toward zero (by 9% to 51% in "
    "simulations, most with few trials), its interval covers too rarely, and c is no longer c_prime + ab."
)


@dataclass(frozen=True)
class People:
    """`table` has a row for each participant: `group`, `moderator` and `covariates`. `of_row` points into it."""

    table: pd.DataFrame
    of_row: Integers
    group: str
    moderator: str | None
    covariates: list[str]


def coding_of(column: str, levels: list) -> Mention:
    """The sentence that says how two levels became numbers."""
    return Mention(column, (f'"{column}" is coded 1 for "', label(levels[1]), '" and 0 for "', label(levels[0]), '".'))


def multilevel(values: Floats, names: list[str], people: People, weighted: bool, inference: Inference) -> Result:
    """Average or regress the participants' paths. `values` has the columns covariates, x, m, y."""
    moments = moments_of(values, people.of_row, len(people.table))
    reasons = reasons_unusable(moments, names, every_covariate=weighted)
    if (reasons == "").any() and not moments.products[Y, Y].any():
        raise RlmemError(f'y: "{names[Y]}" does not vary within any "{people.group}". Use a row each, without group.')
    if weighted:
        reasons[(reasons == "") & (moments.products[Y, Y] == 0)] = f'constant "{names[Y]}"'
    if people.moderator is not None:
        reasons[people.table[people.moderator].isna().to_numpy()] = f'no "{people.moderator}"'
    used, ids = reasons == "", people.table[[people.group]]
    notes = [
        f"Dropped {count(int((reasons == reason).sum()), 'participant')} "
        f"({count(int(moments.rows[reasons == reason].sum()), 'row')}) with {reason}: "
        f"{name_values(people.group, ids[people.group][reasons == reason])}."
        for reason in dict.fromkeys(reasons[~used])
    ]
    if used.sum() < 3:
        remedy = f'Each "{people.group}" needs rows in which x and m vary; with one row each, leave out group.'
        raise RlmemError(" ".join(["Fewer than 3 participants can be analysed.", *notes, remedy]))
    excluded = beside(ids[~used], pd.DataFrame({"n": moments.rows[~used], "failure": reasons[~used]}))
    moments, analysed = moments.of(used), people.table[used]
    paths = paths_of(moments.reduced())
    design, slopes, levels = _second_level(analysed, people)
    weights = precision_weights(moments) if weighted else None
    terms = PATHS + [f"{path}:{slope}" for slope in slopes for path in PATHS]

    summary: dict = {"n": int(moments.rows.sum()), "participants": len(analysed)}
    if inference.interval == "t":
        table, test = _t_tests(terms, design, paths), "t tests with HC3 standard errors" if slopes else "t tests"
    else:
        table, summary["redrawn"], more = _bootstrap(terms, design, paths, weights, inference)
        test = inference.describe_bootstrap("participants")
        notes += more
    short = moments.rows < moments.columns_used() + SPARE_ROWS
    if short.any():
        named = name_values(people.group, analysed[people.group][short])
        notes.append(
            f"With fewer than {(moments.columns_used() + SPARE_ROWS)[short].max()} rows, b is erratic for {named}."
        )
    if len(analysed) < FEW_PEOPLE and inference.interval != "t":
        notes.append(f"With only {len(analysed)} participants, the bootstrap intervals may be too narrow.")

    own = pd.DataFrame({"n": moments.rows} | dict(zip(PATHS, paths, strict=True)))
    details = {
        "participants": beside(analysed[[name for name in (people.group, people.moderator) if name is not None]], own),
        "excluded": excluded,
    }
    if weighted:
        notes.append(BIAS_WARNING)
    else:
        product = paths[0].mean() * paths[1].mean()
        parts = {"term": ["product_of_means", "covariance"], "estimate": [product, paths[-1].mean() - product]}
        details["parts"] = pd.DataFrame(parts)
    weighting = "the CANlab Mediation Toolbox's precision weights, which bias ab" if weighted else "equal weights"
    method = (
        f'Paths were fitted by least squares within each "{people.group}" and averaged with {weighting}; '
        f"the indirect effect ab is the mean of the products. 95% intervals and p values come from {test}."
    )
    if slopes:
        method += f" The paths were regressed on {', '.join(slopes)}, centred over participants."
    mentions: tuple[Mention, ...] = ()
    if people.moderator is not None and levels:
        mentions = (coding_of(people.moderator, levels),)
        method += f" {mentions[0].text}"
        sides = [design[:, 1] < 0, design[:, 1] > 0]
        means = [np.average(paths[:, side], 1, None if weights is None else weights[:, side]) for side in sides]
        sizes = pd.DataFrame({"n": [side.sum() for side in sides]})
        details["groups"] = beside(pd.DataFrame({people.moderator: levels}), sizes, pd.DataFrame(means, columns=PATHS))
    return Result(table=table, summary=summary, details=details, method=method, notes=tuple(notes), mentions=mentions)


def _second_level(analysed: pd.DataFrame, people: People) -> tuple[Floats, list[str], list]:
    """Z = [1, moderator, covariates], centred; the names of its slopes; and the moderator's levels if it has two."""
    columns, names = covariate_columns(analysed, people.covariates)
    levels = []
    if people.moderator is not None:
        values = analysed[people.moderator]
        codes, found = group_codes(values)
        if len(found) > 2 and is_text(values):
            raise RlmemError(
                f'moderator: "{people.moderator}" has {len(found)} levels. Give a number, or keep two groups.'
            )
        levels = found if len(found) == 2 else []
        columns = np.column_stack([codes if len(found) <= 2 else values.to_numpy(dtype=float), columns])
        names = [str(people.moderator), *names]
    if len(analysed) < len(names) + 3:
        raise RlmemError(f"This mediation needs {len(names) + 3} usable participants, and there are {len(analysed)}.")
    centred = centre(columns)
    new = independent_columns(centred)
    if not new.all():
        raise RlmemError(
            f'"{names[new.argmin()]}" is the same for all participants analysed, or duplicates another column.'
        )
    design = np.column_stack([np.ones(len(analysed)), centred])
    alone = np.isnan(robust_fit(design, design[:, :1])[1][1:, 0])
    if alone.any():
        raise RlmemError(
            f'"{names[alone.argmax()]}" sets one participant apart from the rest. A group needs at least two.'
        )
    return design, names, levels


def _t_tests(terms: list[str], design: Floats, paths: Floats) -> pd.DataFrame:
    people, columns = design.shape
    estimates, se = robust_fit(design, paths.T)
    if columns == 1:
        se = paths.std(axis=1, ddof=1)[None] / np.sqrt(people)
    se[:, [is_constant(path) for path in paths]] = np.nan
    return pd.DataFrame(term_columns(terms, estimates.ravel(), se.ravel(), people - columns))


def _bootstrap(
    terms: list[str], design: Floats, paths: Floats, weights: Floats | None, inference: Inference
) -> tuple[pd.DataFrame, int, list[str]]:
    """Resample people with their paths, weights and centring fixed: each fit then needs only sums over people."""
    columns = design.shape[1]
    products = [upper_products(np.column_stack([design, path])) for path in paths]
    values = np.stack(products, axis=-1) * (1 if weights is None else weights.T[:, None])

    def fit(sums: Floats) -> Floats:
        systems = unpack(sums.reshape(values.shape[1], -1), columns + 1)
        return coefficients(eliminate(systems, columns), columns).reshape(len(terms), -1)

    # Sorted by their own results, so that relabelling participants does not change the resamples.
    order = np.lexsort((np.abs(paths[1]), np.abs(paths[0])))
    table, failed, notes = inference.bootstrap_table(terms, fit, values.reshape(len(design), -1)[order])
    table.loc[[is_constant(path) for path in paths] * columns, ["se", "p", "ci_low", "ci_high"]] = np.nan
    return table, failed, notes
