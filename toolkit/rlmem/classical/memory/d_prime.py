"""Sensitivity and bias in old/new recognition."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rlmem.classical.memory.tallies import means_old, refuse_coded_misses, take_trials
from rlmem.core.arguments import Names, as_list, require_distinct
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.formula.variables import beside

CORRECTIONS = {
    "extremes": "rates of 0 and 1 were replaced by 0.5/n and 1 − 0.5/n (Macmillan & Kaplan, 1985)",
    "log_linear": "every rate was taken as (count + 0.5) / (n + 1) (Hautus, 1995)",
}


def _check(participant: str, item: str, response: str, by: Names | None) -> None:
    require_distinct([item, response, participant, *as_list(by)])


@analysis(columns=("participant", "item", "response", "by"), check=_check, participants=("participant",), quick=True)
def d_prime(
    data: pd.DataFrame,
    *,
    participant: str,
    item: str,
    response: str,
    old_items: object = None,
    old_responses: object = None,
    by: Names | None = None,
    correction: Literal["extremes", "log_linear"] = "extremes",
) -> Result:
    """Each participant's d′ = z(hit rate) − z(false-alarm rate) and criterion c = −(z(hit) + z(false alarm)) / 2.

    Args:
        item: The column that says whether the item was old: 1/0, true/false or old/new.
        response: The column that says whether it was called old, coded likewise. Blank responses are dropped.
        old_items, old_responses: For other codes, the value or values that mean old; all others mean new.
        by: Conditions. One that is blank for the new items, or has a level just for them, shares each participant's
            false alarms among its levels. One that only new items have shares the hits.
        correction: "extremes" moves only rates of 0 and 1, by half a trial. "log_linear" adds half a trial to every
            count.

    Returns:
        A row for each participant and condition: `n_old`, `n_new`, `hits`, `false_alarms`, the observed `hit_rate`
        and `false_alarm_rate`, `d_prime`, `criterion`, and whether a rate was 0 or 1 (`extreme`).
    """
    test = take_trials(data, participant, item, response, old_items, as_list(by))
    said_old = means_old(test.rows[response], "old_responses", old_responses, test.notes)
    refuse_coded_misses(test, response, "give as response a column that says whether each item was called old")
    keys, counts = test.tally(said_old.astype(int), 2)
    trials, yes = counts.sum(axis=2), counts[..., 1]
    n = np.where(trials > 0, trials, np.nan)
    rates = yes / n
    z = ndtri(np.clip(rates, 0.5 / n, 1 - 0.5 / n) if correction == "extremes" else (yes + 0.5) / (n + 1))
    extreme = ((rates == 0) | (rates == 1)).any(axis=1)
    test.note("No d′, for lack of old or of new items", keys, (trials == 0).any(axis=1))
    test.note("A rate is 0 or 1", keys, extreme)
    table = pd.DataFrame(
        {
            "n_old": trials[:, 0],
            "n_new": trials[:, 1],
            "hits": yes[:, 0],
            "false_alarms": yes[:, 1],
            "hit_rate": rates[:, 0],
            "false_alarm_rate": rates[:, 1],
            "d_prime": z[:, 0] - z[:, 1],
            "criterion": -z.mean(axis=1),
            "extreme": extreme,
        }
    )
    return Result(
        table=beside(keys, table),
        summary={"n": len(test.rows), "participants": int(keys[participant].nunique())},
        method=f"Equal-variance signal detection: d′ = z(hit rate) − z(false-alarm rate); {CORRECTIONS[correction]}.",
        notes=tuple(test.notes),
    )
