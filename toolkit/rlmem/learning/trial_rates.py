"""Learning rates read directly from reported estimates, trial by trial, without a model."""

import math
import numbers
from collections.abc import Container, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import complete_rows, is_blank, numeric_column
from rlmem.core.errors import RlmemError, require_columns, require_flag
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.core.wording import count, name_values
from rlmem.learning.task.doubts import stray_code

# In the order in which they apply: a trial is counted under the first that it meets.
RULES = {
    "missing": "with a blank cell",
    "invalid_estimate": "with an estimate outside the valid range",
    "last_trial": "at the end of a block",
    "no_next_estimate": "before a gap or a blank or invalid estimate",
    "zero_error": "with a prediction error of zero",
    "extreme_rate": "with a rate beyond the percentile limits",
}
ROUNDING = 1e-12
WEIGHTED = " A participant's mean rate weights each rate by its squared prediction error."


def _check(
    period: float | None, valid_range: object, trim: Any, zero_errors: str, unsigned: bool, trim_ties: bool
) -> None:
    _require_limits("valid_range", valid_range, -math.inf, math.inf)
    _require_limits("trim", trim, 0, 100)
    if trim is not None and max(trim) <= 1:
        raise RlmemError(f"trim: {trim!r} must be percentiles, such as [1, 99], not proportions.")
    if period is not None and not (isinstance(period, numbers.Real) and 0 < period < math.inf):
        raise RlmemError(f"period: {period!r} must be a positive number, such as 360.")
    require_flag("unsigned", unsigned)
    require_flag("trim_ties", trim_ties)
    if trim is None and (trim_ties or zero_errors == "drop_after_trim"):
        argument = "trim_ties" if trim_ties else "zero_errors"
        raise RlmemError(f"{argument}: this needs percentile limits. Give trim, such as [1, 99].")


def _require_limits(argument: str, given: object, least: float, most: float) -> None:
    if given is None:
        return
    pair = as_list(given)
    if len(pair) != 2 or not all(isinstance(v, numbers.Real) for v in pair) or not least <= pair[0] < pair[1] <= most:
        within = f", from {least} to {most}" if math.isfinite(most) else ""
        raise RlmemError(f"{argument}: {given!r} must be two numbers, the lower first{within}.")


@analysis(
    check=_check,
    columns=("participant", "estimate", "outcome", "trial", "block", "by"),
    participants=("participant",),
    quick=True,
    hidden_details=("trials",),
)
def trial_learning_rates(
    data: pd.DataFrame,
    *,
    participant: str,
    estimate: str,
    outcome: str,
    trial: str | None = None,
    block: str | None = None,
    by: str | None = None,
    period: float | None = None,
    valid_range: Sequence[float] | None = None,
    last_trials: Literal["drop", "zero"] = "drop",
    zero_errors: Literal["drop", "drop_after_trim"] = "drop",
    unsigned: bool = False,
    trim: Sequence[float] | None = None,
    trim_ties: bool = False,
) -> Result:
    """Each trial's prediction error, update and learning rate, with a count of what each rule excludes.

    pe[t] = outcome[t] − estimate[t], update[t] = estimate[t + 1] − estimate[t], and learning_rate = update / pe.
    No update spans the end of a block or a gap in the trial numbers.

    Args:
        estimate: The column with the prediction that was reported before the outcome in the same row.
        outcome: The column of outcomes.
        block: The column of blocks, if the task has several.
        trial: Trial numbers, in steps of 1. Without them, each participant's rows are taken in their order.
        by: Counts and percentiles are taken within each level of this column.
        period: For a circular scale, its length, such as 360. Differences then take the shorter way round.
        valid_range: The lowest and highest valid estimate. Others are excluded, as is the update that leads to them.
        last_trials: "zero" keeps a block's last trial with a rate of 0, as some papers do. That biases means down.
        zero_errors: "drop_after_trim" lets trials with an error of zero count toward the percentiles, with their
            update as the rate, before they are excluded.
        unsigned: Take |update| / |pe|.
        trim: Exclude rates below and above these percentiles, such as [1, 99]. 0 and 100 set no limit.
        trim_ties: Also exclude rates equal to a limit.

    Returns:
        A table with `rule` (each exclusion, then "kept"), the `by` column, `n`, and its `percent` `of` the group's
        trials or, for "extreme_rate", of its learning rates.
        `details["trials"]`: every input row, in order, with `pe`, `update`, `learning_rate` (blank unless kept),
        `status` (a rule, or "kept") and, for model fitting, `filled_estimate`, in which an invalid estimate is
        replaced by the mean of its valid neighbours.
        `details["participants"]`: `n` rates with their `mean_rate` and `median_rate`, and the least-squares `slope`
        of update on error over the `n_updates` trials that have both, whatever their rate. A small error gives a huge
        rate, so without `trim` the mean weights each rate by its squared error.
    """
    keys = [name for name in (participant, block, trial, by) if name is not None]
    require_columns(data, [*keys, estimate, outcome])
    low, high = (-math.inf, math.inf) if valid_range is None else valid_range
    percentiles = [0, 100] if trim is None else list(trim)
    if len({participant, trial, estimate, outcome}) < 4 or by == participant:
        raise RlmemError("participant, trial, estimate, outcome and by must be different columns.")
    estimates, outcomes = numeric_column(data, estimate), numeric_column(data, outcome)
    placed, _ = complete_rows(data, [name for name in (participant, block, trial) if name is not None])
    following, last = _following_rows(data, placed, participant, block, trial)

    invalid = (estimates < low) | (estimates > high) | np.isinf(estimates)
    # A final NaN, which the row number -1 picks.
    valid = np.append(np.where(invalid | ~placed, np.nan, estimates), np.nan)
    _refuse_doubtful(valid[:-1], outcomes, estimate, period, ranged=valid_range is not None)
    pe = _difference(np.where(np.isinf(outcomes), np.nan, outcomes), valid[:-1], period)
    update = _difference(valid[following], valid[:-1], period)
    rate = update / np.where(pe == 0, 1, pe) + 0.0
    if last_trials == "zero":
        rate[last] = 0
    rate = np.abs(rate) if unsigned else rate

    missing = ~complete_rows(data, [*keys, estimate])[0] | (~np.isfinite(outcomes) & ~invalid)
    met = [missing, invalid, last & (last_trials == "drop"), np.isnan(update) & ~last, pe == 0]
    status = np.select(met, list(RULES)[:-1], "kept").astype(object)
    codes, levels = _groups(data, by)
    tables = []
    for code in np.unique(codes):
        rated = (codes == code) & (status == "kept")
        pool = rated | ((codes == code) & (status == "zero_error") & (zero_errors == "drop_after_trim"))
        status[rated & _extreme(rate, rate[pool], percentiles, trim_ties)] = "extreme_rate"
        tables.append(_tally(status[codes == code], int(rated.sum()), by, levels[code]))
    rate[status != "kept"] = np.nan

    filled = np.where(invalid, _neighbour_mean(valid, following, period), estimates)
    added = {"pe": pe, "update": update, "learning_rate": rate, "status": status, "filled_estimate": filled}
    _refuse_clash([*keys, estimate, outcome], added)
    notes = [f'The data\'s own column "{name}" is replaced in the table of trials.' for name in added if name in data]
    if block is None:
        notes.append("No block column was named, so each participant's trials were taken as one block.")
    lost = [f"{(status == rule).sum():,} {why}" for rule, why in RULES.items() if (status == rule).any()]
    if lost:
        excluded = count(int((status != "kept").sum()), "trial")
        notes.append(f"No learning rate for {excluded} of {len(data):,}: {'; '.join(lost)}.")
    trials = data.drop(columns=list(added), errors="ignore").reset_index(drop=True).assign(**added)
    people = _participants(trials, [participant] if by is None else [participant, by], weighted=trim is None)
    if (people["n"] == 0).any():
        notes.append(f"No learning rate at all for {name_values(participant, people[participant][people['n'] == 0])}.")
    return Result(
        table=pd.concat(tables, ignore_index=True),
        summary={"n": int((status == "kept").sum()), "rows": len(data), "participants": people[participant].nunique()},
        details={"trials": trials, "participants": people},
        method=_describe_rates(period, valid_range, last_trials, unsigned)
        + (WEIGHTED if trim is None else _describe_trim(percentiles, trim_ties, zero_errors, by)),
        notes=tuple(notes),
    )


def _refuse_doubtful(estimates: Floats, outcomes: Floats, name: str, period: float | None, ranged: bool) -> None:
    if period is not None and (far := np.abs(estimates) > 2 * period).any():
        raise RlmemError(
            f'"{name}" is {estimates[far][0]:g} in row {far.argmax() + 1}, over twice the period of {period:g}. Give '
            "both in one unit or, if that is a code or a slip, exclude it by valid_range."
        )
    seen = outcomes[np.isfinite(outcomes)]
    code = (
        None if ranged or not len(seen) else stray_code(estimates, seen.min(initial=0), seen.max(initial=period or 0))
    )
    if code is not None:
        raise RlmemError(
            f'"{name}" is {code:g} in row {(estimates == code).argmax() + 1}, apart from all other estimates, as a '
            "code for no response is. Give the lowest and highest real estimate as valid_range."
        )


def _refuse_clash(given: list[str], ours: Container[str]) -> None:
    for name in given:
        if name in ours:
            raise RlmemError(f'The column "{name}" has the name of a column of the result. Rename it in the data.')


def _following_rows(
    data: pd.DataFrame, placed: Flags, participant: str, block: str | None, trial: str | None
) -> tuple[Integers, Flags]:
    """The row of each row's next trial (-1 if there is none), and which rows end a block."""
    people = pd.factorize(data[participant])[0]
    blocks = np.zeros(len(data), dtype=int) if block is None else pd.factorize(data[block])[0]
    if trial is None:
        # A row without a participant counts as a gap for the participant before it.
        owners = pd.Series(people).mask(is_blank(data[participant])).ffill().fillna(-1)
        number = owners.groupby(owners).cumcount().to_numpy()
    else:
        number = numeric_column(data, trial)
    order = np.lexsort((number, blocks, people))
    order = order[placed[order]]
    this, after = order[:-1], order[1:]
    together = (people[this] == people[after]) & (blocks[this] == blocks[after])
    step = number[after] - number[this]
    if (repeated := together & (step == 0)).any():
        index = repeated.argmax()
        row = this[index]
        raise RlmemError(
            f'trial: "{trial}" is {number[row]:g} in rows {row + 1} and {after[index] + 1}, both of '
            f"{name_values(participant, [data[participant].iloc[row]])}. Remove one or, if the numbers restart, "
            "name the column that they restart with as block."
        )
    adjacent = together & (step == 1)
    if not adjacent.any():
        raise RlmemError(
            "No two rows are consecutive trials of a participant's block. Trials must count in steps of 1."
        )
    following, last = np.full(len(data), -1), placed.copy()
    following[this[adjacent]] = after[adjacent]
    last[this[together]] = False
    return following, last


def _difference(to: Floats, start: Floats, period: float | None) -> Floats:
    """`to` − `start`, the shorter way round. Rounding error becomes zero, or dividing by it would give a huge rate."""
    difference = to - start if period is None else (to - start + period / 2) % period - period / 2
    return np.where(np.abs(difference) <= ROUNDING * (period or np.abs(start)), 0.0, difference)


def _neighbour_mean(valid: Floats, following: Integers, period: float | None) -> Floats:
    """The mean of the valid estimates on the trials just before and after, or the only one."""
    preceding = np.full(len(following), -1)
    preceding[following[following >= 0]] = np.flatnonzero(following >= 0)
    before, after = valid[preceding], valid[following]
    mean = before + _difference(after, before, period) / 2
    if period is not None and not np.isnan(valid).all():
        mean = np.nanmin(valid) + (mean - np.nanmin(valid)) % period
    return np.where(np.isnan(mean), np.fmax(before, after), mean)


def _groups(data: pd.DataFrame, by: str | None) -> tuple[Integers, list]:
    """Codes and levels; rows without a group have the code -1, which picks the final None."""
    if by is None:
        return np.zeros(len(data), dtype=np.intp), [None]
    codes, levels = pd.factorize(data[by].mask(is_blank(data[by])), sort=True)
    return codes, [*levels, None]


def _extreme(rates: Floats, pool: Floats, percentiles: Sequence[float], ties: bool) -> Flags:
    if not len(pool):
        return np.zeros(len(rates), dtype=bool)
    low, high = np.percentile(pool, percentiles)
    # Equal ratios, such as 0.2 / 0.1 and 0.6 / 0.3, must not be told apart by rounding.
    at_low, at_high = (np.isclose(rates, limit, rtol=1e-9, atol=0) for limit in (low, high))
    below, above = np.where(at_low, ties, rates < low), np.where(at_high, ties, rates > high)
    return (below & (percentiles[0] > 0)) | (above & (percentiles[1] < 100))


def _tally(status: NDArray, rates: int, by: str | None, level: object) -> pd.DataFrame:
    rules = [*RULES, "kept"]
    table = pd.DataFrame({"rule": rules, "n": [int((status == rule).sum()) for rule in rules]})
    table["of"] = [rates if rule == "extreme_rate" else len(status) for rule in rules]
    table["percent"] = 100 * table["n"] / table["of"]
    if by is not None:
        _refuse_clash([by], table)
        table.insert(1, by, level)
    return table


def _participants(trials: pd.DataFrame, keys: list[str], weighted: bool) -> pd.DataFrame:
    trials = trials[complete_rows(trials, keys)[0]]
    by = [trials[name] for name in keys]
    people = trials["learning_rate"].groupby(by, observed=True).agg(n="count", mean_rate="mean", median_rate="median")
    if weighted:  # a rate's variance is inverse to its squared error, and a plain mean of ratios has no finite one
        weight = (trials["pe"] ** 2).where(trials["learning_rate"].notna())
        total = weight.groupby(by, observed=True).sum(min_count=1)
        people["mean_rate"] = (weight * trials["learning_rate"]).groupby(by, observed=True).sum() / total
    pairs = trials[["pe", "update"]].where(trials["pe"].notna() & trials["update"].notna(), axis=0)
    grouped = pairs.groupby(by, observed=True)
    sums = (pairs - grouped.transform("mean")).mul(pairs["pe"] - grouped["pe"].transform("mean"), axis=0)
    sums = sums.groupby(by, observed=True).sum()
    varies = grouped["pe"].max() - grouped["pe"].min() > ROUNDING * grouped["pe"].max().abs()
    people = people.assign(n_updates=grouped["pe"].count(), slope=sums["update"] / sums["pe"].where(varies))
    _refuse_clash(keys, people)
    return people.reset_index()


def _describe_rates(period: float | None, valid_range: Sequence[float] | None, last_trials: str, unsigned: bool) -> str:
    circular = f", on a circular scale of period {period:g}" if period else ""
    absolute = "absolute " if unsigned else ""
    text = (
        f"A trial's learning rate is the {absolute}change to the next estimate divided by the {absolute}prediction "
        f"error{circular}. Trials with an error of zero were excluded, and the last of each block "
        f"{'was too' if last_trials == 'drop' else 'was given a rate of 0'}."
    )
    if valid_range is not None:
        low, high = valid_range
        text += f" Estimates outside {low:g} to {high:g} were excluded, with the updates that led to them."
    return text


def _describe_trim(percentiles: Sequence[float], ties: bool, zero_errors: str, by: str | None) -> str:
    sides, at_or = zip(("below", "above"), percentiles, (0, 100), strict=True), "at or " if ties else ""
    limits = [f"{at_or}{side} percentile {at:g}" for side, at, end in sides if at != end]
    within = f' of each "{by}"' if by else ""
    if zero_errors != "drop":
        within += " (counting the updates after zero errors)"
    return f" Rates {' or '.join(limits)}{within} were excluded." if limits else ""
