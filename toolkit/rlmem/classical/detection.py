"""Sensitivity and bias in old/new recognition."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rlmem.core.arguments import Names, as_list, require_distinct
from rlmem.core.array_types import Flags
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.core.wording import count, label, name_values
from rlmem.formula.variables import beside, group_codes, level_codes, split_rows, usable_rows

CORRECTIONS = {
    "extremes": "rates of 0 and 1 were replaced by 0.5/n and 1 − 0.5/n (Macmillan & Kaplan, 1985)",
    "log_linear": "every rate was taken as (count + 0.5) / (n + 1) (Hautus, 1995)",
}
YES, NO = ("1", "true", "old"), ("0", "false", "new")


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
        by: Conditions, each with its own old and new items.
        correction: "extremes" moves only rates of 0 and 1, by half a trial. "log_linear" adds half a trial to every
            count.

    Returns:
        A row for each participant and condition: `n_old`, `n_new`, `hits`, `false_alarms`, the observed `hit_rate`
        and `false_alarm_rate`, `d_prime`, `criterion`, and whether a rate was 0 or 1 (`extreme`).
    """
    units = [participant, *as_list(by)]
    rows, notes = usable_rows(data, [], [item, response, *units])
    old = _means_old(rows[item], "old_items", old_items, notes)
    said_old = _means_old(rows[response], "old_responses", old_responses, notes)
    keys, positions = split_rows(rows, units)
    tallies = np.column_stack([old, ~old, old & said_old, ~old & said_old])
    trials, yes = np.hsplit(np.array([tallies[group].sum(axis=0) for group in positions]), 2)
    lacking = (trials == 0).any(axis=1)
    if lacking.all():
        within = " in any condition" if len(units) > 1 else ""
        raise RlmemError(f'd_prime needs old and new items, but no participant{within} has both in "{item}".')
    n = np.where(trials > 0, trials, np.nan)
    rates = yes / n
    z = ndtri(np.clip(rates, 0.5 / n, 1 - 0.5 / n) if correction == "extremes" else (yes + 0.5) / (n + 1))
    extreme = ((rates == 0) | (rates == 1)).any(axis=1)
    for flagged, what in ((lacking, "No d′, for lack of old or of new items"), (extreme, "A rate is 0 or 1")):
        if flagged.any():
            named = name_values(participant, keys[participant][flagged])
            notes.append(f"{what}, in {count(int(flagged.sum()), 'row')} of the table: {named}.")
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
        summary={"n": len(rows), "participants": int(keys[participant].nunique())},
        method=f"Equal-variance signal detection: d′ = z(hit rate) − z(false-alarm rate); {CORRECTIONS[correction]}.",
        notes=tuple(notes),
    )


def _means_old(values: pd.Series, argument: str, declared: object, notes: list[str]) -> Flags:
    codes, found = level_codes(values) if declared is None else group_codes(values)
    present = [label(value) for value in found]
    if declared is not None:
        old = [label(value) for value in as_list(declared)]
        if set(old).isdisjoint(present):
            require_choice(argument, old[0] if old else "", present)
        # A rating that nobody gave is no mistake, but a word that never occurs is misspelt.
        for value in as_list(declared):
            if isinstance(value, str):
                require_choice(argument, value, present)
        if len(new := [value for value in present if value not in old]) > 1:
            notes.append(f"Counted as new: {name_values(str(values.name), new)}.")
        return np.isin(present, old)[codes]
    folded = [value.strip().casefold() for value in present]
    if not set(folded) <= {*YES, *NO}:
        raise RlmemError(
            f"Expected 1/0, true/false or old/new, but found {name_values(str(values.name), sorted(present))}. "
            f"Say which values mean old with {argument}."
        )
    return np.isin(folded, YES)[codes]
