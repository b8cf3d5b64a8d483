"""Correlations, plain and partial, and the comparison of two that share a variable."""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from rlmem.classical.jackknife import jackknife_df, jackknife_se, leave_one_out
from rlmem.core.arguments import Names, as_list, require_distinct
from rlmem.core.array_types import Floats
from rlmem.core.columns import complete_rows
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.numerics.fisher import fisher_interval
from rlmem.core.numerics.least_squares import ALIAS_TOLERANCE, ROUNDING, centre, independent_columns, residualise
from rlmem.core.numerics.p_values import term_columns
from rlmem.core.participants import Participant, Repeats, find_repeats, require_participant
from rlmem.core.registry import analysis
from rlmem.core.result import Result, Scalar, Scale
from rlmem.core.wording import count, name_values, quoted
from rlmem.formula.variables import beside, covariate_columns, is_text, split_rows, usable_rows, with_ranked_labels

# Without ties, R's cor.test counts the permutations up to the first size, and uses a series up to the second.
MOST_PERMUTED, MOST_BY_SERIES = 9, 1290
POOLED = "A correlation over all rows mixes differences between participants with variation within them."


def _check_correlation(x: str, y: str, covariates: Names | None, by: Names | None, participant: Participant) -> None:
    require_participant(participant)
    require_distinct([x, y, *as_list(covariates), *as_list(by)])


@analysis(
    columns=("x", "y", "covariates", "by", "participant"),
    participants=("participant",),
    adjusts_for=("covariates",),
    check=_check_correlation,
    quick=True,
)
def correlation(
    data: pd.DataFrame,
    x: str,
    y: str,
    *,
    method: Literal["pearson", "spearman"] = "pearson",
    covariates: Names | None = None,
    by: Names | None = None,
    participant: Participant = None,
) -> Result:
    """The correlation of two columns, as R's `cor.test`; partial if there are `covariates`; within groups of `by`.

    With k covariate columns, t = r √(df / (1 − r²)) on df = n − 2 − k. The interval is Fisher's, with variance
    1 / (n − 3 − k), times 1 + r²/2 for Spearman's rho (Bonett & Wright, 2000). Spearman's method ranks numeric
    covariates too; text covariates enter as dummies.

    Where rows repeat within a `participant` (see `regression`), r is that of all rows, and its test and interval come
    from leaving out one participant at a time.

    Args:
        x: The name of one column.
        y: The name of the other.
        method: "pearson", or "spearman" to correlate the ranks.
        covariates: Columns to hold constant, which makes it a partial correlation.
        by: Columns whose groups each get their own correlation.

    Returns:
        A test for each group, with r as `estimate`, followed by `n` and the `by` columns. A group in which r
        is undefined has blanks, and is named in a note.
    """
    controls, groups = as_list(covariates), as_list(by)
    require_columns(data, controls)
    ranked = method == "spearman"
    if ranked:
        data = with_ranked_labels(data, [x, y])[0]
    text = [name for name in controls if is_text(data[name])]
    numeric = [x, y, *(name for name in controls if name not in text)]
    rows, notes = usable_rows(data, numeric, text + groups)
    values = np.column_stack([rows[numeric].to_numpy(), covariate_columns(rows, text)[0]])
    keys, positions = split_rows(rows, groups)
    samples = [pd.DataFrame(values[group]).rank().to_numpy() if ranked else values[group] for group in positions]
    r, df = np.array([_correlate(sample) for sample in samples]).T
    if np.isnan(r).any():
        cause = f'there are too few rows, or "{x}" or "{y}" does not vary'
        if controls:
            cause += " given the covariates"
        if not groups:
            raise RlmemError(f"There is no correlation: {cause}.")
        named = "; ".join(name_values(name, keys[name][np.isnan(r)]) for name in groups)
        notes.append(f"No correlation in {count(int(np.isnan(r).sum()), 'group')}, where {cause}: {named}.")

    table = pd.DataFrame(term_columns([f"{x}, {y}"] * len(r), r, np.sqrt((1 - r**2) / df), df))
    table["ci_low"], table["ci_high"] = fisher_interval(r, df, 1 + r**2 / 2 if ranked else 1)
    table["n"] = [len(sample) for sample in samples]
    test = "a two-sided t test"
    if ranked and not controls:
        exact = pd.Series([_permutation_p(sample) for sample in samples])
        table["p"] = exact.where(np.isfinite(r)).fillna(table["p"])
        if exact.any():
            test = "a two-sided p from the permutation distribution, or from t where there are ties"
    variance = " (Bonett-Wright variance)" if ranked else ""
    used = np.flatnonzero(complete_rows(data, numeric + text + groups)[0])
    repeated = {
        place: found for place, own in enumerate(positions) if (found := find_repeats(data, participant, used[own]))
    }
    for place, repeats in repeated.items():
        if repeats.column in (x, y, *controls):
            raise RlmemError(
                f'"{repeats.column}" holds the participants. For a correlation within each, name it as by; to test '
                "that over people, use mixed_model."
            )
        by_person = _by_participant(samples[place], r[place], repeats)
        table.loc[place, list(by_person)] = list(by_person.values())
        test, variance = "a two-sided t test", f', both from a jackknife over "{repeats.column}"'
    if repeated:
        notes += next(iter(repeated.values())).notes
        notes.append(POOLED)
    subject = f'correlation of "{x}" and "{y}"'
    if controls:
        subject = f"partial {subject} given {quoted(controls)}"
    if groups:
        subject += f" within each {quoted(groups, ' and ')}"
    summary: dict[str, Scalar] = {"n": len(rows), "x": str(x), "y": str(y)}
    if repeated:
        summary["independent"] = False
    return Result(
        table=beside(table, keys),
        summary=summary,
        id_columns=tuple(dict.fromkeys(repeats.column for repeats in repeated.values())),
        method=f"{method.title()} {subject}, with {test} and a Fisher z interval{variance}.",
        notes=tuple(notes),
        scale=Scale(estimate="rs" if ranked else "r"),
    )


def _by_participant(values: Floats, r: float, repeats: Repeats) -> dict[str, float]:
    """The test and interval of r, made on Fisher's scale."""
    with np.errstate(divide="ignore", invalid="ignore"):
        se = jackknife_se(np.arctanh(leave_one_out(values, repeats.person)))
        z = term_columns([], np.arctanh(r), se, jackknife_df(values, repeats.person))
    limits = {name: np.tanh(z[name][0]) for name in ("ci_low", "ci_high")}
    return {"se": se * (1 - r**2)} | {name: z[name][0] for name in ("statistic", "df", "p")} | limits


def _correlate(values: Floats) -> tuple[float, float]:
    """r and df of the first two columns given the others, or NaN where there is none."""
    centred = centre(values)
    pair, controls = centred[:, :2], centred[:, 2:][:, independent_columns(centred[:, 2:])]
    left = residualise(pair, controls) if controls.size else pair
    df, lengths = len(values) - 2 - controls.shape[1], np.linalg.norm(left, axis=0)
    if df < 1 or (lengths <= ALIAS_TOLERANCE * np.linalg.norm(pair, axis=0)).any():
        return np.nan, np.nan
    r = left[:, 0] @ left[:, 1] / lengths.prod()
    return (r if abs(r) < 1 - ROUNDING else np.sign(r)), df


def _permutation_p(ranks: Floats) -> float:
    """Two-sided p of Spearman's S = Σd² without ties (Best & Roberts, 1975), or NaN where t must serve."""
    n = len(ranks)
    if not 2 < n <= MOST_BY_SERIES or any(len(np.unique(column)) < n for column in ranks.T):
        return np.nan
    s = ((ranks[:, 0] - ranks[:, 1]) ** 2).sum()
    largest = (n**3 - n) / 3
    s = max(s, largest - s)
    if n <= MOST_PERMUTED:
        return min(1, 2 * _share_at_least(n)[int(s)])
    b = 1 / n
    z = (2 * (s - 1) / largest - 1) * np.sqrt(n - 1)
    series = [
        0.2274 + b * (0.2531 + 0.1745 * b),
        -0.0758 + b * (0.1033 + 0.3932 * b),
        -b * (0.0879 + 0.0151 * b),
        b * (0.0072 - 0.0831 * b),
        0.0131 * b * b,
        -0.00046 * b * b,
    ]
    tail = special.ndtr(-z) + z * b * np.polynomial.polynomial.polyval(z * z, series) * np.exp(-z * z / 2)
    # Far in the tail the series goes below zero, where R prints p = 0.
    return min(1, 2 * tail) if tail > 0 else np.nan


@cache
def _share_at_least(n: int) -> Floats:
    """For each S, the share of the permutations of n ranks that reach it."""
    orders = np.empty((1, 0), dtype=np.int8)
    for rank in range(n):
        orders = np.concatenate([np.insert(orders, place, rank, axis=1) for place in range(rank + 1)])
    counts = np.bincount(((orders - np.arange(n, dtype=np.int8)) ** 2).sum(axis=1))
    return counts[::-1].cumsum()[::-1] / len(orders)


def _check_comparison(x: str, y: Sequence[str], participant: Participant) -> None:
    require_participant(participant)
    if len(as_list(y)) != 2:
        raise RlmemError("y: name the two columns whose correlations with x are compared.")
    require_distinct([x, *y])


@analysis(columns=("x", "y", "participant"), participants=("participant",), check=_check_comparison, quick=True)
def compare_correlations(data: pd.DataFrame, x: str, y: Sequence[str], *, participant: Participant = None) -> Result:
    """Whether `x` correlates more with the first of the two columns `y` than with the second, as `psych::r.test`.

    Williams's t = (r₁ − r₂) √((n − 1)(1 + r₃) / (2 |R| (n − 1)/(n − 3) + r̄² (1 − r₃)³)) on n − 3 df, where r₃ is
    the correlation of the two `y`, |R| the determinant of all three correlations and r̄ the mean of r₁ and r₂.
    Where rows repeat within a `participant`, the test and interval come from a jackknife, as in `correlation`.

    Returns:
        One row that tests r₁ − r₂, with Zou's (2007) interval. `details["correlations"]` has the three
        Pearson correlations, all from the rows that have the three columns.
    """
    others = as_list(y)
    rows, notes = usable_rows(data, [x, *others])
    n = len(rows)
    if n < 4:
        raise RlmemError(f"Comparing correlations needs at least 4 complete rows, and there are {n}.")
    used = complete_rows(data, [x, *others])[0]
    repeats = find_repeats(data, participant, used)
    unit: Participant = False if repeats is None else repeats.column
    couples = itertools.combinations([x, *others], 2)
    pairs = pd.concat([correlation(data[used], *pair, participant=unit).table for pair in couples])
    r1, r2, r3 = pairs["estimate"]
    if max(abs(r1), abs(r2), abs(r3)) > 1 - 1e-12:
        raise RlmemError(f'Two of "{x}", "{others[0]}" and "{others[1]}" correlate perfectly, so there is no test.')
    term = " - ".join(map(str, others))
    subject = f'the difference between the Pearson correlations of "{x}" with "{others[0]}" and with "{others[1]}"'
    if repeats is None:
        table = _williams(term, pairs, n)
        method = f"Williams's two-sided t test of {subject}, with Zou's 95% interval."
    else:
        samples = [rows[[x, other]].to_numpy() for other in others]
        first, second = (leave_one_out(sample, repeats.person) for sample in samples)
        df = min(jackknife_df(sample, repeats.person) for sample in samples)
        table = pd.DataFrame(term_columns([term], r1 - r2, jackknife_se(first - second), df))
        method = f'Two-sided t test and 95% interval of {subject}, from a jackknife over "{repeats.column}".'
        notes += [*repeats.notes, POOLED]
    return Result(
        table=table,
        summary={"n": n},
        scale=Scale(estimate="r difference"),
        details={"correlations": pairs.reset_index(drop=True)},
        method=method,
        notes=tuple(notes),
        id_columns=() if repeats is None else (repeats.column,),
    )


def _williams(term: str, pairs: pd.DataFrame, n: int) -> pd.DataFrame:
    r1, r2, r3 = pairs["estimate"]
    determinant = max(0, 1 - r1**2 - r2**2 - r3**2 + 2 * r1 * r2 * r3)
    variance = (2 * determinant * (n - 1) / (n - 3) + (r1 + r2) ** 2 / 4 * (1 - r3) ** 3) / ((n - 1) * (1 + r3))
    table = pd.DataFrame(term_columns([term], r1 - r2, np.sqrt(variance), n - 3))

    overlap = ((r3 - r1 * r2 / 2) * (1 - r1**2 - r2**2 - r3**2) + r3**3) / ((1 - r1**2) * (1 - r2**2))
    down, up = (pairs["estimate"] - pairs["ci_low"]).to_numpy(), (pairs["ci_high"] - pairs["estimate"]).to_numpy()
    table["ci_low"] = r1 - r2 - np.sqrt(down[0] ** 2 + up[1] ** 2 - 2 * overlap * down[0] * up[1])
    table["ci_high"] = r1 - r2 + np.sqrt(up[0] ** 2 + down[1] ** 2 - 2 * overlap * up[0] * down[1])
    return table
