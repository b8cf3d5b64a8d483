"""Counting each participant's responses to old and to new items, by condition."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import xlogy

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Flags, Integers
from rlmem.core.columns import is_blank, rows_without
from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.core.wording import count, label, name_values
from rlmem.formula.values import level_numbers
from rlmem.formula.variables import group_codes, level_codes, split_rows

YES, NO = ("1", "true", "old"), ("0", "false", "new")
MOST_STEPS = 12  # of a rating scale
DECISIVE = np.log(100)  # a log likelihood ratio


@dataclass(frozen=True)
class Trials:
    """The complete rows of a recognition test. `old_by` and `new_by` are the conditions that each kind of item has."""

    rows: pd.DataFrame
    old: Flags
    participant: str
    by: list[str]
    old_by: list[str]
    new_by: list[str]
    notes: list[str]

    def tally(self, answers: Integers, options: int) -> tuple[pd.DataFrame, Integers]:
        """Each participant's conditions, and their counts (conditions, old then new, options)."""
        sides, counts = [], []
        for kind, by, name in ((self.old, self.old_by, 0), (~self.old, self.new_by, 1)):
            keys, positions = split_rows(self.rows[kind], [self.participant, *by])
            own = answers[kind]
            # The last row, of zeros, serves a condition that lacks this kind of item.
            counts.append(np.array([*(np.bincount(own[rows], minlength=options) for rows in positions), [0] * options]))
            keys[name] = keys.index
            sides.append(keys)
        common = [self.participant, *(name for name in self.old_by if name in self.new_by)]
        units = sides[0].merge(sides[1], on=common, how="outer")
        ranks = [_level_order(units[name]) for name in (self.participant, *self.by)]
        units = units.iloc[np.lexsort(ranks[::-1])].reset_index(drop=True)
        both = np.stack([counts[side][units[side].fillna(-1).astype(int)] for side in (0, 1)], axis=1)
        if not both.sum(axis=2).min(axis=1).any():
            within = " in any condition" if self.by else ""
            raise RlmemError(f"This needs old and new items, but no participant{within} has both.")
        return units[[self.participant, *self.by]], both

    def note(self, what: str, keys: pd.DataFrame, flagged: Flags) -> None:
        if flagged.any():
            named = name_values(self.participant, keys[self.participant][flagged])
            self.notes.append(f"{what}, in {count(int(flagged.sum()), 'row')} of the table: {named}.")


def take_trials(
    data: pd.DataFrame, participant: str, item: str, response: str, old_items: object, by: list[str]
) -> Trials:
    """A condition that only old items have, such as their repetitions, shares the lures; and vice versa."""
    require_columns(data, [item, response, participant, *by])
    blanks = {name: is_blank(data[name]) for name in (item, response, participant, *by)}
    answered = ~(blanks[item] | blanks[response] | blanks[participant])
    if not answered.any():
        raise RlmemError(" ".join(["There are no rows to analyse.", *rows_without(blanks, len(data))[1]]))
    coding: list[str] = []
    old = np.zeros(len(data), dtype=bool)
    old[answered] = means_old(data[item][answered], "old_items", old_items, coding)
    new = answered & ~old
    old_by, new_by = list(by), list(by)
    for name in by:
        of_old, of_new = (set(data[name][kind & ~blanks[name]].unique()) for kind in (old, new))
        if of_old & of_new or not (of_old or of_new):
            continue
        if min(len(of_old), len(of_new)) > 1:
            raise RlmemError(
                f'by: old and new items have different levels of "{name}", so it is unknown which go together. Give '
                "each kind a column of its own, left blank for the other."
            )
        lures_shared = len(of_old) >= len(of_new)
        (new_by if lures_shared else old_by).remove(name)
        blanks[name] = blanks[name] & (old if lures_shared else new)
        coding.append(f'The levels of "{name}" share each participant\'s {"new" if lures_shared else "old"} items.')
    keep, notes = rows_without(blanks, len(data))
    if not ((old & keep).any() and (new & keep).any()):
        raise RlmemError(f'This needs old and new items, but no participant has both in "{item}".')
    rows = data.loc[keep, [response, participant, *by]].reset_index(drop=True)
    for name in (participant, *by):
        group_codes(data[name][keep & ~is_blank(data[name])])  # refuses two spellings of one level
    return Trials(rows, old[keep], participant, by, old_by, new_by, notes + coding)


def refuse_coded_misses(test: Trials, response: str, remedy: str) -> None:
    """A number at the end of a scale may stand for no response, as 0 does beside 1 to 4.

    The surest rating falls mostly on one kind of item, and a miss on both alike. So an end of 0 or less must show
    that it is a rating, and any other is one unless it is shown not to be.
    """
    codes, found = group_codes(test.rows[response])
    numbers = level_numbers([label(level) for level in found])
    if np.isnan(numbers).any() or not 3 <= len(numbers) <= MOST_STEPS:
        return
    order = np.argsort(numbers)
    counts = np.array([np.bincount(codes[kind], minlength=len(order))[order] for kind in (test.old, ~test.old)]).T
    low, high = numbers[order[[0, -1]]]
    needed = DECISIVE if low <= 0 and low != -high else -DECISIVE
    for value, end, others, least in ((low, counts[0], counts[1:], needed), (high, counts[-1], counts[:-1], -DECISIVE)):
        if _evidence_of_rating(end, others) < least:
            raise RlmemError(
                f"{name_values(response, [value])} was given to {end[0]:,} old and {end[1]:,} new items, which is not "
                "what the surest rating looks like. If it is a code for no response, declare it as missing or leave "
                f"those rows out; otherwise {remedy}."
            )


def _evidence_of_rating(end: Integers, others: Integers) -> float:
    """That the `end` (old, new) tells items apart at least as well as a half of the scale does, against not at all."""
    parts = np.array([part.sum(axis=0) for part in (others, *np.array_split(others, 2))])
    overall, *halves = (parts[:, 0] + 0.5) / (parts.sum(axis=1) + 1)
    shares = np.array([overall, min(end[0] / end.sum(), *halves), max(end[0] / end.sum(), *halves)])
    loglik = xlogy(end[0], shares) + xlogy(end[1], 1 - shares)
    return float(loglik[1:].max() - loglik[0])


def _level_order(values: pd.Series) -> Integers:
    order, filled = np.full(len(values), len(values)), values.notna().to_numpy()
    order[filled] = level_codes(values[filled])[0]
    return order


def means_old(values: pd.Series, argument: str, declared: object, notes: list[str]) -> Flags:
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
