"""From a user's trial table to the checked, sorted arrays that the trial loop reads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats, Integers, Records
from rlmem.core.columns import numeric_column
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.wording import count, name_values
from rlmem.learning.task.batch import TRIAL, Batch
from rlmem.learning.task.doubts import refuse_coded_estimates
from rlmem.learning.task.labels import Labels, holds
from rlmem.learning.task.offers import Offers, read_offers
from rlmem.learning.task.order import place, read_order
from rlmem.learning.task.task import FIRST_ESTIMATE, Task

_TRUTH = {"1": 1.0, "true": 1.0, "0": 0.0, "false": 0.0}
NARROW = 0.05  # outcomes that fill less of their range than this are on another scale


@dataclass(frozen=True, eq=False)
class Trials:
    """A trial table, encoded.

    Attributes:
        data: A copy of the table, indexed from 0.
        people: The participant IDs, sorted, in the batch's order.
        rows: The row of `data` behind each row of the batch.
        offers: The options (in an estimation task, the cue) of each row of the batch, by label.
        by: The columns that cut the trials into cells. Someone who is in several cells is in `people` once for each.
    """

    task: Task
    data: pd.DataFrame
    people: pd.Series
    rows: Integers
    offers: Offers
    batch: Batch
    notes: tuple[str, ...]
    by: tuple[str, ...] = ()

    @property
    def roster(self) -> pd.DataFrame:
        """The key columns of a table of participants."""
        firsts = self.rows[self.batch.edges[:-1]]
        return self.people.to_frame().join(self.data[list(self.by)].take(firsts).reset_index(drop=True))

    def in_data_order(self, values: Floats) -> Floats:
        """Values for the rows of the batch, put back on the rows of the data."""
        placed = np.full((len(self.data), *values.shape[1:]), np.nan)
        placed[self.rows] = values
        return placed

    def name(self, people: Flags) -> str:
        return name_values(self.task.participant, self.people[people].tolist())


def read_trials(data: pd.DataFrame, task: Task, *, schedule: bool = False) -> Trials:
    """Check and encode `data`. A `schedule` for simulation need not have responses or outcomes."""
    results = [task.response, task.outcome]
    require_columns(data, task.schedule_columns)
    results = [column for column in results if column in data or not schedule]
    require_columns(data, results)
    data = data.reset_index(drop=True).copy()
    coded = _blank_misses(data, task)
    rows, person, people, restart = read_order(data, task, results)
    table = data.take(rows)
    block = np.cumsum(restart) - 1

    def where(row: int) -> str:
        return f"in row {rows[row] + 1} ({place(data, task, rows[row])})"

    def numbers(column: str) -> Floats:
        values = numeric_column(data, column)[rows] if column in data else np.full(len(rows), np.nan)
        _refuse(np.isinf(values), where, f'The column "{column}" is infinite')
        return values

    records = np.zeros(len(rows), dtype=TRIAL)
    records["position"] = np.arange(len(rows)) - np.flatnonzero(restart)[block] + 1
    records["start"], (records["low"], records["high"]) = task.start_value, task.outcome_range
    records["outcome"] = numbers(task.outcome)
    if not schedule and np.isnan(records["outcome"]).all():
        raise RlmemError(f'The column "{task.outcome}" is empty, so there is nothing to learn from.')
    records["estimate"] = numbers(task.estimate) if task.estimate else np.nan
    cues = Labels()
    cue = cues.encode(table[task.cue]) if task.cue else np.zeros(len(rows), dtype=np.int64)
    if task.choice:
        offers = read_offers(table, task, person, block, where)
        records["forced"] = (offers.codes >= 0).sum(axis=1) == 1
    else:
        shown = ~np.isnan(records["outcome"]) | ~np.isnan(records["estimate"])
        offers = Offers(cues, cue[:, None].copy(), np.where((cue >= 0) | shown, 0, -1))
    marked = true_or_false(data, task.forced)[rows] if task.forced else np.zeros(len(rows))
    records["forced"] |= marked == 1
    records["slot"] = offers.slot
    _check_scale(records, task, where)
    if task.estimate and not schedule and task.estimate not in task.trust:
        refuse_coded_estimates(records["estimate"], task)
    if schedule:
        _open_schedule(records, offers, task, where)

    active = records["slot"] >= 0
    blanks = {task.cue: cue < 0, task.forced: np.isnan(marked)}
    for index, column in enumerate(task.covariates):
        records["covariates"][:, index] = numbers(column)
        blanks[column] = np.isnan(records["covariates"][:, index])
    for name, blank in blanks.items():
        _refuse(blank & active, where, f'The column "{name}" must have a value on every trial, but is blank')

    indices, sizes = _value_indices(person, cue, offers.codes)
    records["chosen"] = np.where(active, indices[np.arange(len(rows)), records["slot"]], -1)
    answered = active if task.choice else ~np.isnan(records["estimate"])
    if task.start == FIRST_ESTIMATE:
        given = np.flatnonzero(answered)
        records["anchor"][given[np.unique(block[given] * (cue.max() + 1) + cue[given], return_index=True)[1]]] = True
    records["scored"] = answered & ~records["forced"] & ~records["anchor"]
    if not records["scored"].any():
        raise RlmemError(f'No free trial has a response in "{task.response}", so there is nothing to model.')
    batch = Batch(records, indices, np.searchsorted(person, np.arange(len(people) + 1)).astype(np.int64), sizes)
    notes = _notes(records, answered, offers, task, len(data))
    if coded:
        notes.append(
            f'{count(coded, "response")} in "{task.response}" had a code for a missed trial, and counted as blank.'
        )
    if task.reset and (returns := int(table.loc[restart, [task.participant, *task.reset]].duplicated().sum())):
        notes.append(
            f"Values restarted {count(returns, 'time')} on returning to a level of {' and '.join(task.reset)}. "
            "If each level keeps its own values, use task.cue in place of task.reset."
        )
    return Trials(task, data, people, rows, offers, batch, tuple(notes))


def _blank_misses(data: pd.DataFrame, task: Task) -> int:
    """Blank the codes for a missed trial, in place, and count them. Its outcome may have the same code."""
    if not task.missed or task.response not in data:
        return 0
    missed = holds(data[task.response], task.missed)
    data[task.response] = data[task.response].mask(missed)
    if task.choice and task.outcome in data:
        data[task.outcome] = data[task.outcome].mask(missed & holds(data[task.outcome], task.missed))
    return int(missed.sum())


def true_or_false(data: pd.DataFrame, column: str) -> Floats:
    """A true/false or 1/0 column as 1, 0 and NaN."""
    require_columns(data, [column])
    labels = Labels()
    codes = labels.encode(data[column])
    for text in labels.codes:
        if text.lower() not in _TRUTH:
            raise RlmemError(f'The column "{column}" must hold true and false, or 1 and 0, but it holds "{text}".')
    return np.array([*(_TRUTH[text.lower()] for text in labels.codes), np.nan])[codes]


def _refuse(wrong: Flags, where: Callable[[int], str], problem: str, remedy: str = "Correct it.") -> None:
    if wrong.any():
        raise RlmemError(f"{problem} {where(int(wrong.argmax()))}. {remedy}")


def _value_indices(person: Integers, cue: Integers, codes: Integers) -> tuple[Integers, Integers]:
    """Number each person's own pairs of cue and option in order of appearance, whoever else is in the table."""
    row, slot = np.nonzero((codes >= 0) & (cue >= 0)[:, None])
    pair = pd.factorize(cue[row] * (codes.max() + 1) + codes[row, slot])[0]
    number, distinct = pd.factorize(person[row] * len(row) + pair)
    sizes = np.bincount(distinct // max(len(row), 1), minlength=person[-1] + 1).astype(np.int64)
    indices = np.full(codes.shape, -1, dtype=np.int64)
    indices[row, slot] = number - (np.cumsum(sizes) - sizes)[person[row]]
    return indices, sizes


def _check_scale(records: Records, task: Task, where: Callable[[int], str]) -> None:
    """Priors, bounds and the start value follow the outcome range, so the data must agree with it."""
    low, high = task.outcome_range
    used = np.where(records["slot"] >= 0, records["outcome"], np.nan)
    outcomes = used[~np.isnan(used)]
    if not len(outcomes):
        return
    found = f'"{task.outcome}" runs from {outcomes.min():g} to {outcomes.max():g}'
    remedy = "Set task.outcome_range to the lowest and highest possible outcome; priors and the start value follow it."
    _refuse(task.outside(used), where, f"{found}, and first leaves task.outcome_range, {low:g} to {high:g},", remedy)
    if 0 < np.ptp(outcomes) < NARROW * task.span:
        raise RlmemError(f"{found}, a small part of task.outcome_range, {low:g} to {high:g}. {remedy}")
    estimates = records["estimate"][~np.isnan(records["estimate"])]
    if len(estimates) and (
        np.median(np.abs(estimates - (low + high) / 2)) > 1.5 * task.span
        or (np.ptp(estimates) > 0 and np.abs(estimates).max() < NARROW * np.abs(outcomes).mean())
    ):
        raise RlmemError(
            f'{found}, but "{task.estimate}" from {estimates.min():g} to {estimates.max():g}. Give both in one unit.'
        )


def _open_schedule(records: Records, offers: Offers, task: Task, where: Callable[[int], str]) -> None:
    """Mark the trials that simulation answers. Recorded misses stay missed; an unplayed schedule has none."""
    answered = offers.slot >= 0 if task.choice else ~np.isnan(records["estimate"])
    if np.isnan(records["outcome"]).all():
        if task.payoffs is None:
            raise RlmemError(f'Simulation needs outcomes: give task.payoffs, or fill the column "{task.outcome}".')
        records["outcome"] = task.start_value
    if (answered & ~records["forced"]).any():
        return
    if task.estimate:
        records["estimate"][~records["forced"]] = task.start_value
        return
    offered = offers.codes >= 0
    undecided = ~answered & records["forced"] & (offered.sum(axis=1) > 1)
    _refuse(undecided, where, "A forced trial has several options", f'Give the one to take in "{task.choice}".')
    records["slot"] = np.where(answered | ~offered.any(axis=1), offers.slot, offered.argmax(axis=1))


def _notes(records: Records, answered: Flags, offers: Offers, task: Task, total: int) -> list[str]:
    low, high = task.outcome_range
    unanswered = "no update" if task.choice else "any outcome shown still teaches"
    counts = [
        (total - len(records), "row", f"without {' or '.join(task.keys)}, and without a response: left out"),
        ((~answered).sum(), "trial", f'without "{task.response}": no likelihood, and {unanswered}'),
        ((answered & records["forced"]).sum(), "forced trial", "updated values, but added nothing to the likelihood"),
        ((answered & np.isnan(records["outcome"])).sum(), "answered trial", f'without "{task.outcome}": no update'),
        (records["anchor"].sum(), "first estimate", "set the start value, and added nothing to the likelihood"),
        (((records["estimate"] < low) | (records["estimate"] > high)).sum(), "estimate", "outside the range: kept"),
    ]
    notes = [f"{count(int(number), noun)} {text}." for number, noun, text in counts if number]
    if task.choice and not task.options and not task.choices:
        notes.append(f"Taken to be on offer on every trial: {name_values(task.choice, offers.labels.values)}.")
    return notes
