"""What this paper's study needs beyond joins and expressions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import stdtr

from rlmem.core.columns import numeric_column
from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.core.wording import name_values

BLOCK = ["id", "block"]
CERTAINTY_BINS = 4


def checked_people(people: pd.DataFrame) -> pd.DataFrame:
    _require(people, "age", 1, 120)
    _require(people, "female", 0, 1)
    return people


def checked_estimates(trials: pd.DataFrame) -> pd.DataFrame:
    _require_trials_within_blocks(trials)
    _require(trials, "certainty", 0, 10)
    return trials


def with_values(choices: pd.DataFrame) -> pd.DataFrame:
    """Each option's mean outcome on the block's earlier trials, blank until it has been tried."""
    _require_trials_within_blocks(choices)
    choices = choices.assign(outcome=numeric_column(choices, "outcome")).sort_values([*BLOCK, "trial"])
    blocks = [choices[key] for key in BLOCK]
    for side in ("left", "right"):
        seen = choices.outcome.where(choices.choice == side)
        running = pd.DataFrame({"total": seen.fillna(0), "n": seen.notna().astype(int)})
        before = running.groupby(blocks).cumsum().groupby(blocks).shift()
        choices[f"value_{side}"] = before.total / before.n.where(before.n > 0)
    return choices


def with_certainty_bins(trials: pd.DataFrame) -> pd.DataFrame:
    """Quarters of each participant's ratings. Equal ratings share a bin, that of their middle rank."""
    ratings = trials.groupby("id").certainty
    return trials.assign(certainty_bin=np.ceil(CERTAINTY_BINS * (ratings.rank() - 0.5) / ratings.transform("count")))


def first_adult(trials: pd.DataFrame) -> pd.DataFrame:
    """One adult's trials, numbered through the task."""
    own = trials[trials.id.isin(trials.id[trials.age_group == "adults"].head(1))].sort_values(["block", "trial"])
    return own.assign(task_trial=np.arange(1, len(own) + 1))


def bic_by_group(scores: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    """Each model's BIC summed over an age group, less the group's lowest sum."""
    sums = scores.merge(people[["id", "age_group"]]).groupby("age_group", observed=True).sum(numeric_only=True)
    sums = sums.filter(regex="^bic_").rename(columns=lambda name: name.removeprefix("bic_")).T
    return (sums - sums.min()).rename(columns=str).rename_axis(index="model", columns=None)


def paper_df(fits: Mapping[str, Result]) -> Result:
    """Each linear model's tests on the paper's degrees of freedom, with a table of terms for each in `details`."""
    df = {name: int(fit.details["groups"].levels.iloc[0]) - 2 for name, fit in fits.items()}
    details = {
        name: fit.table[["term", "statistic"]].assign(df=df[name], p=2 * stdtr(df[name], -fit.table.statistic.abs()))
        for name, fit in fits.items()
    }
    spans = [(name, df[name], fit.table.df.min(), fit.table.df.max()) for name, fit in fits.items()]
    return Result(
        table=pd.DataFrame(spans, columns=["model", "paper_df", "lowest_df", "highest_df"]),
        details=details,
        method="The paper tests every term on participants minus 2 degrees of freedom; ours are Satterthwaite's. The "
        "details give the p of each of our t values on the paper's degrees of freedom.",
    )


def _require_trials_within_blocks(trials: pd.DataFrame) -> None:
    """Trials numbered through the whole task would turn every trend within a block into one across blocks."""
    numbers = pd.Series(numeric_column(trials, "trial")).groupby([trials[key].to_numpy() for key in BLOCK])
    longest = (numbers.max() - numbers.min()).max() + 1
    _require(trials, "trial", 1, longest, "Count trials from 1 within each block.")


def _require(
    table: pd.DataFrame, column: str, low: float, high: float, remedy: str = "Leave a missing value blank."
) -> None:
    values = numeric_column(table, column)
    for row in np.flatnonzero((values < low) | (values > high))[:1]:
        raise RlmemError(
            f'"{column}" must be from {low:g} to {high:g}, but is {values[row]:g} for '
            f"{name_values('id', [table.id.iloc[row]])}. {remedy}"
        )
