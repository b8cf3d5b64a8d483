"""What this paper's study needs beyond joins and expressions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import rlmem
from rlmem.core.columns import numeric_column
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.p_values import two_sided_p
from rlmem.core.result import Result
from rlmem.core.seeds import DEFAULT_SEED
from rlmem.core.wording import name_values

CHOICE_WINNERS = ["rstd_dynamic", "pearce_hall_dynamic"]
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


def choice_facts(comparison: pd.DataFrame, best: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for group, model in zip(best.age_group, best.model, strict=True):
        others = comparison.mean_probability[(comparison.age_group == group) & (comparison.model != model)]
        rows += [("Lowest mean probability", group, others.min()), ("Highest mean probability", group, others.max())]
    rows.append(("People with α+ above α−", "adolescents", (people.alpha_pos > people.alpha_neg).sum()))
    rows.append(("People with α+ below α−", "adolescents", (people.alpha_pos < people.alpha_neg).sum()))
    return pd.DataFrame(rows, columns=["quantity", "age_group", "value"])


def partial_ranks(traits: pd.DataFrame) -> pd.DataFrame:
    """Ranks over everyone, less the mean rank of each age group."""
    ranks = traits[["drift", "theta", "c"]].dropna().rank()
    return ranks - ranks.groupby(traits.age_group, observed=True).transform("mean")


def recovered_models(
    fits: Mapping[str, Any], groups: int = 0, seed: int = DEFAULT_SEED, jobs: int | None = None
) -> Result:
    """For each model, the share of its wins by DIC in which it had generated the data: the paper's confidence.

    The summary has the range, over the paper's two winning choice models, of the share of their wins in which the
    generating softmax was dynamic.
    """
    if not groups:
        return _only_with_full(["model", "wins", "confidence"])
    simulated = _simulated_groups(fits, groups, seed, jobs)
    recovery = rlmem.model_recovery(simulated, criterion="dic")
    winner = simulated.table[[f"dic_{name}" for name in fits]].idxmin(axis=1).str.removeprefix("dic_")
    right = (winner == simulated.table.generating).groupby(winner)
    table = pd.DataFrame({"wins": right.size(), "confidence": right.mean()}).reindex(list(fits)).fillna({"wins": 0})
    summary = recovery.summary | {"groups": groups, "converged": simulated.summary["converged"]}
    if set(CHOICE_WINNERS) <= set(fits):
        dynamic = simulated.table.generating.str.endswith("_dynamic").groupby(winner).mean().reindex(CHOICE_WINNERS)
        summary |= {"lowest_dynamic": float(dynamic.min()), "highest_dynamic": float(dynamic.max())}
    return replace(
        recovery,
        table=table.reset_index(names="model"),
        summary=summary,
        details={"confusion": recovery.details["confusion"]},
        method=f"{simulated.method} Confidence is the share of a model's wins by DIC that were on its own data.",
    ).inheriting([simulated])


def recovered_parameters(
    fits: Mapping[str, Any], groups: int = 0, seed: int = DEFAULT_SEED, jobs: int | None = None
) -> Result:
    """The correlation of generating with fitted group means and scales, each model being fitted to its own data."""
    if not groups:
        return _only_with_full(["term", "r", "p"])
    simulated = [_simulated_groups({name: fit}, groups, seed, jobs) for name, fit in fits.items()]
    recovery = rlmem.parameter_recovery(pd.concat(each.table for each in simulated))
    r, df = recovery.table.r, recovery.table.n - 2
    table = recovery.table.assign(p=two_sided_p(r * np.sqrt(df / (1 - r**2)), df))
    return replace(
        recovery,
        table=table,
        summary=recovery.summary
        | {"groups": groups, "converged": all(each.summary["converged"] for each in simulated)},
        details={
            "extremes": table.groupby("model")
            .agg(lowest=("r", "min"), highest=("r", "max"), p=("p", "max"))
            .reset_index()
        },
        method=f"{groups} whole groups were simulated from each model and refitted with it. {recovery.method}",
    ).inheriting(simulated)


def recovered_once(fits: Mapping[str, Any], seed: int = DEFAULT_SEED, jobs: int | None = None) -> Result:
    """One simulated group for each model: its true and fitted means or scales, and in `details`, its people's."""
    simulated = [_simulated_groups({name: fit}, 1, seed, jobs) for name, fit in fits.items()]
    recovery = rlmem.parameter_recovery(pd.concat(each.details["participants"] for each in simulated))
    groups = [
        (model, name, each.table[f"true_{name}"].item(), each.table[f"fitted_{name}"].item())
        for model, each in zip(fits, simulated, strict=True)
        for name in each.details["ranges"].parameter
    ]
    return Result(
        table=pd.DataFrame(groups, columns=["model", "parameter", "true", "fitted"]),
        summary={"converged": all(each.summary["converged"] for each in simulated)},
        details={"people": recovery.table},
        method="One group was simulated from each model, and refitted with it. The table has each group's mean or "
        "scale. The details correlate its people's true and fitted values; that is rough, and low wherever those "
        "people happen to differ little.",
    ).inheriting(simulated)


def paper_df(fits: Mapping[str, Result]) -> Result:
    """Each linear model's tests on the paper's degrees of freedom, with a table of terms for each in `details`."""
    df = {name: int(fit.details["groups"].levels.iloc[0]) - 2 for name, fit in fits.items()}
    details = {
        name: fit.table[["term", "statistic"]].assign(df=df[name], p=two_sided_p(fit.table.statistic, df[name]))
        for name, fit in fits.items()
    }
    spans = [(name, df[name], fit.table.df.min(), fit.table.df.max()) for name, fit in fits.items()]
    return Result(
        table=pd.DataFrame(spans, columns=["model", "paper_df", "lowest_df", "highest_df"]),
        details=details,
        method="The paper tests every term on participants minus 2 degrees of freedom; ours are Satterthwaite's. The "
        "details give the p of each of our t values on the paper's degrees of freedom.",
    )


def _simulated_groups(fits: Mapping[str, Any], groups: int, seed: int, jobs: int | None) -> Result:
    sizes = next(iter(fits.values())).details["cells"].participants
    return rlmem.simulate_recovery(fits, int(np.resize(sizes, groups).sum()), seed=seed, jobs=jobs)


def _only_with_full(columns: list[str]) -> Result:
    return Result(table=pd.DataFrame(columns=columns), method="This runs only with --full.")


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
