"""Recognition with confidence ratings: ROC curves, their area, and unequal-variance signal detection."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from rlmem.classical.memory.binormal import fit_binormal
from rlmem.classical.memory.tallies import Trials, refuse_coded_misses, take_trials
from rlmem.core.arguments import Names, as_list, require_distinct
from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.p_values import term_columns
from rlmem.core.registry import UsualFigure, analysis
from rlmem.core.result import Result
from rlmem.core.wording import alike, label, name_values
from rlmem.formula.values import level_numbers
from rlmem.formula.variables import beside, group_codes, split_rows

MOST_RATINGS = 201
MOST_CRITERIA = 20
_LACKING = "for lack of old or of new items"


def _check(participant: str, item: str, rating: str, order: Sequence | None, by: Names | None) -> None:
    require_distinct([item, rating, participant, *as_list(by)])
    listed = [label(level) for level in as_list(order)]
    if order is not None and not 1 < len(set(listed)) == len(listed):
        raise RlmemError("order: list each rating once, from surely new to surely old.")


_SHARED_FACTS = {
    "columns": ("participant", "item", "rating", "by"),
    "participants": ("participant",),
    "check": _check,
    "quick": True,
    "open_details": ("means",),
}


@analysis(
    figure=UsualFigure("roc", "Hit and false-alarm rates at each level of confidence, averaged over participants."),
    hidden_details=("points", "curve"),
    **_SHARED_FACTS,
)
def roc(
    data: pd.DataFrame,
    *,
    participant: str,
    item: str,
    rating: str,
    old_items: object = None,
    order: Sequence | None = None,
    by: Names | None = None,
) -> Result:
    """Each participant's ROC curve, and the area under it by the trapezoid rule, as `pROC::auc`.

    The area is the chance that an old item is rated above a new one, with ties counting half.

    Args:
        item, old_items, by: As in `d_prime`.
        rating: The column of confidence that the item is old.
        order: The ratings from surely new to surely old. Rising numbers and ordered categoricals need none.

    Returns:
        A row for each participant and condition, with `n_old`, `n_new` and `auc`. `details` has "means" (over
        participants, with t intervals), "points" (the `hit_rate` and `false_alarm_rate` if that `rating` and higher
        ones count as old) and "curve" (their means).
    """
    test = take_trials(data, participant, item, rating, old_items, as_list(by))
    keys, counts, levels = _counts(test, rating, order)
    totals = counts.sum(axis=2, keepdims=True)
    lacking = (totals == 0).any(axis=(1, 2))
    test.note(f"No curve, {_LACKING}", keys, lacking)
    rates = counts[..., ::-1].cumsum(axis=2) / np.where(totals > 0, totals, np.nan)
    hits, false_alarms = np.pad(rates, [(0, 0), (0, 0), (1, 0)]).transpose(1, 0, 2)
    table = beside(keys, _sizes(counts).assign(auc=np.trapezoid(hits, false_alarms)))

    def curves(units: pd.DataFrame, rates: Floats) -> pd.DataFrame:
        points = {"hit_rate": rates[:, 0].ravel(), "false_alarm_rate": rates[:, 1].ravel()}
        return beside(
            units.loc[units.index.repeat(len(levels))], pd.DataFrame({"rating": levels[::-1] * len(units)} | points)
        )

    conditions, members = split_rows(keys[~lacking], test.by)
    means = _means(table, test.by, {"auc": "AUC"})
    details = {
        "means": means,
        "points": curves(keys[~lacking], rates[~lacking]),
        "curve": curves(conditions, np.array([rates[~lacking][own].mean(axis=0) for own in members])),
    }
    method = "ROC curves from confidence ratings, with each participant's area under the curve by the trapezoid rule."
    return _result(test, table, details, method, "AUC")


@analysis(**_SHARED_FACTS)
def unequal_variance(
    data: pd.DataFrame,
    *,
    participant: str,
    item: str,
    rating: str,
    old_items: object = None,
    order: Sequence | None = None,
    by: Names | None = None,
) -> Result:
    """Fit unequal-variance signal detection to each participant's ratings, as `ordinal::clm` with a probit and a scale.

    New items have a standard normal strength, and old ones have mean μ and SD σ. The arguments are those of `roc`.
    A rating that someone never gave is left out of their fit, which needs three. If they gave one to old or new items
    alone, the maximum can lie at infinity, so 1 / (number of ratings) is added to each of their counts.

    Returns:
        A row for each participant and condition: `n_old`, `n_new`, `mu`, `sigma`, the zROC `slope` = 1 / σ, the
        sensitivity `d_a` = μ √(2 / (1 + σ²)), the model's area `a_z` = Φ(d_a / √2), and whether counts were `padded`.
        `details["means"]` has the means of d_a and a_z, and the geometric mean of the slope, with t intervals.
    """
    test = take_trials(data, participant, item, rating, old_items, as_list(by))
    keys, counts, levels = _counts(test, rating, order)
    if len(levels) > MOST_CRITERIA + 1:
        raise RlmemError(
            f'rating: "{rating}" has {len(levels)} values, and the limit is {MOST_CRITERIA + 1}. Bin them.'
        )
    lacking = counts.sum(axis=2).min(axis=1) == 0
    coarse = (counts.any(axis=1).sum(axis=1) < 3) & ~lacking
    if (lacking | coarse).all():
        raise RlmemError(f'rating: unequal variances need three levels of "{rating}". For old or new, use d_prime.')
    mu, sigma = np.full((2, len(keys)), np.nan)
    padded = np.zeros(len(keys), dtype=bool)
    for unit in np.flatnonzero(~lacking & ~coarse):
        given = counts[unit][:, counts[unit].any(axis=0)]
        padded[unit] = not given.all()
        mu[unit], sigma[unit] = fit_binormal(given + 1 / given.shape[1] if padded[unit] else given)
    test.note(f"No fit, {_LACKING}", keys, lacking)
    test.note("No fit, since fewer than three ratings were used", keys, coarse)
    test.note("The fit did not converge", keys, np.isnan(mu) & ~lacking & ~coarse)
    test.note("Counts were padded, since one was 0", keys, padded)
    d_a = mu * np.sqrt(2 / (1 + sigma**2))
    fitted = _sizes(counts).assign(
        mu=mu, sigma=sigma, slope=1 / sigma, d_a=d_a, a_z=ndtr(d_a / np.sqrt(2)), padded=padded
    )
    table = beside(keys, fitted)
    # A ratio of SDs is skewed, and its plain mean would be above 1 where the variances are equal.
    means = _means(table.assign(slope=np.log(table["slope"])), test.by, {"d_a": "d_a", "a_z": "A_z", "slope": "slope"})
    logged = (means["term"] == "slope", ["estimate", "ci_low", "ci_high"])
    means.loc[logged] = np.exp(means.loc[logged])
    method = (
        "Unequal-variance signal detection, fitted to each participant's ratings by maximum likelihood; where a count "
        "was 0, 1 / (number of ratings) was added to all. The zROC slope is 1/σ, and its mean is geometric."
    )
    return _result(test, table, {"means": means}, method, "d_a")


def _counts(test: Trials, rating: str, order: Sequence | None) -> tuple[pd.DataFrame, Integers, list[str]]:
    """The conditions, their counts (conditions, old then new, ratings), and the ratings from surely new upward."""
    values = test.rows[rating]
    codes, found = group_codes(values)
    present = [label(level) for level in found]
    numbers = level_numbers(present)
    if len(present) > MOST_RATINGS:
        raise RlmemError(
            f'rating: "{rating}" has {len(present):,} values, and the limit is {MOST_RATINGS}. Round them.'
        )
    if order is not None:
        listed = [label(level) for level in as_list(order)]
        if unlisted := [level for level in present if level not in listed]:
            raise RlmemError(f"order: {name_values(rating, unlisted)} occurs in the data but is not listed.")
        levels = [level for level in listed if level in present]
    elif values.dtype == "category" and values.cat.ordered:
        levels = present
    elif not np.isnan(numbers).any():
        levels = [present[place] for place in np.argsort(numbers)]
        _refuse_outlying(rating, levels, np.diff(np.sort(numbers)))
        refuse_coded_misses(test, rating, "list the ratings as order")
    else:
        raise RlmemError(
            f"The order of {name_values(rating, present)} is not known. Give order, from surely new to surely old."
        )
    ranks = np.array([levels.index(level) for level in present])[codes]
    if order is None and ranks[test.old].mean() < ranks[~test.old].mean():
        raise RlmemError(
            f'New items have the higher "{rating}", so the scale may run the other way, or old_items be wrong. '
            "List the ratings from surely new to surely old as order."
        )
    return (*test.tally(ranks, len(levels)), levels)


def _sizes(counts: Integers) -> pd.DataFrame:
    return pd.DataFrame(counts.sum(axis=2), columns=["n_old", "n_new"])


def _means(table: pd.DataFrame, by: list[str], terms: dict[str, str]) -> pd.DataFrame:
    """Of each column in `terms`, over participants, within each condition."""
    measured = table.dropna(subset=list(terms))
    conditions, members = split_rows(measured, by)
    parts = []
    for column, term in terms.items():
        samples = [measured[column].iloc[own] for own in members]
        n = np.array([len(sample) for sample in samples])
        mean, se = [sample.mean() for sample in samples], [sample.sem() for sample in samples]
        columns = pd.DataFrame(term_columns([term] * len(n), mean, se, n - 1)).assign(n=n)
        parts.append(beside(columns[["term"]], conditions, columns[["n", "estimate", "ci_low", "ci_high"]]))
    return pd.concat(parts, ignore_index=True)


def _result(test: Trials, table: pd.DataFrame, details: dict[str, pd.DataFrame], method: str, headline: str) -> Result:
    phrases = []
    for _, row in details["means"][details["means"]["term"] == headline].iterrows():
        estimate, low, high = alike([row[name] for name in ("estimate", "ci_low", "ci_high")])
        interval = f", 95% CI [{low}, {high}]" if low else ""
        condition = " and ".join(name_values(name, [row[name]]) for name in test.by)
        phrases.append(f"{estimate}{interval}" + (f" for {condition}" if condition else ""))
    people = int(table[test.participant].nunique())
    return Result(
        table=table,
        summary={"n": len(test.rows), "participants": people, "conclusion": f"Mean {headline} = {'; '.join(phrases)}."},
        details=details,
        method=method,
        notes=tuple(test.notes),
    )


def _refuse_outlying(rating: str, levels: list[str], steps: Floats) -> None:
    """A value that stands apart from an evenly spaced scale is more likely a code for no response."""
    for end, others in ((0, steps[1:]), (-1, steps[:-1])):
        if len(others) >= 2 and np.ptp(others) == 0 and steps[end] > others[0]:
            raise RlmemError(
                f"{name_values(rating, [levels[end]])} stands apart from the other ratings. If it is a code for no "
                "response, declare it as missing; otherwise list the ratings as order."
            )
