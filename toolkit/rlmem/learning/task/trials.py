"""From a user's trial table to the checked, sorted arrays that the trial loop reads."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats, Integers, Records
from rlmem.core.columns import is_blank, numeric_column
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.wording import count, label, name_values, quoted
from rlmem.learning.task.batch import NONE, Batch, blank_records
from rlmem.learning.task.doubts import refuse_coded_estimates, refuse_idle_roles
from rlmem.learning.task.labels import Labels, holds, ranks
from rlmem.learning.task.offers import Offers, numbered, read_offers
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
        indices: By `cue_index` and the code of an option's label, its index into the values of everyone.
        by: The columns that cut the trials into cells. Someone who is in several cells is in `people` once for each.
    """

    task: Task
    data: pd.DataFrame
    people: pd.Series
    rows: Integers
    offers: Offers
    indices: Mapping[tuple[int, int], int]
    batch: Batch
    notes: tuple[str, ...]
    by: tuple[str, ...] = ()

    @property
    def roster(self) -> pd.DataFrame:
        """The key columns of a table of participants."""
        firsts = self.rows[self.batch.edges[:-1]]
        return self.people.to_frame().join(self.data[list(self.by)].take(firsts).reset_index(drop=True))

    @property
    def settled_task(self) -> Task:
        """For data that are simulated from these, and so cannot raise a doubt that these did not."""
        task = self.task
        choices = self.offers.labels.values if task.choice and not task.options else ()
        return replace(task, choices=choices, trust=(*task.schedule_columns, task.response, task.outcome))

    def in_data_order(self, values: Floats) -> Floats:
        """Values for the rows of the batch, put back on the rows of the data."""
        placed = np.full((len(self.data), *values.shape[1:]), np.nan)
        placed[self.rows] = values
        return placed

    def recorded(self, column: str) -> Floats:
        return _numbers(self.data, column, self.rows)

    def where(self, row: int) -> str:
        """For a message: the place of a row of the batch."""
        return _where(self.data, self.task, self.rows, row)

    @property
    def responders(self) -> int:
        """How many people have a response to fit."""
        return int(self.people[self.batch.responses > 0].nunique())

    def name(self, people: Flags) -> str:
        return name_values(self.task.participant, self.people[people].tolist())


def read_trials(data: pd.DataFrame, task: Task, *, schedule: bool = False, drawn: Collection[str] = ()) -> Trials:
    """Check and encode `data`. A `schedule` for simulation needs no responses, outcomes or covariates to be `drawn`."""
    results = [task.response, task.outcome]
    unplayed = [*results, *task.forgone, *(name for name in drawn if name in task.covariates)] if schedule else []
    needed = [*task.schedule_columns, *results, *task.forgone]
    require_columns(data, [column for column in needed if column not in unplayed])
    require_columns(data, [column for column in unplayed if column in data])
    data = data.reset_index(drop=True).copy()
    coded = _blank_misses(data, task)
    rows, person, people, restart = read_order(data, task, [column for column in results if column in data])
    table, block, where = data.take(rows), np.cumsum(restart) - 1, partial(_where, data, task, rows)
    refuse_idle_roles(table, task, person)

    outcome = _numbers(data, task.outcome, rows)
    if not schedule and np.isnan(outcome).all():
        raise RlmemError(f'The column "{task.outcome}" is empty, so there is nothing to learn from.')
    estimate = _numbers(data, task.estimate or "", rows)
    cues, cue = _read_cues(table, task)
    if task.choice:
        offers = read_offers(table, task, person, block, where)
    else:
        offers = Offers(
            cues, cue[:, None].copy(), np.where((cue >= 0) | ~np.isnan(outcome) | ~np.isnan(estimate), 0, -1)
        )
    records = blank_records(*offers.codes.shape, forgone=bool(task.forgone))
    records["position"] = np.arange(len(rows)) - np.flatnonzero(restart)[block] + 1
    records["start"], (records["low"], records["high"]) = task.start_value, task.outcome_range
    records["outcome"], records["estimate"], records["slot"] = outcome, estimate, offers.slot
    forced = true_or_false(data, task.forced)[rows] if task.forced else np.zeros(len(rows))
    scored = true_or_false(data, task.scored)[rows] if task.scored else np.ones(len(rows))
    records["forced"] = (forced == 1) | (bool(task.choice) & ((offers.codes >= 0).sum(axis=1) == 1))
    _check_scale(records, task, where)
    if task.estimate and not schedule and task.estimate not in task.trust:
        refuse_coded_estimates(estimate, task)
    if schedule:
        _open_schedule(records, offers, task, where)

    active = records["slot"] >= 0
    for name in filter(None, [*task.cues, task.forced, task.scored]):
        _refuse(
            is_blank(table[name]) & active, where, f'The column "{name}" must have a value on every trial, but is blank'
        )
    answered = active if task.choice else ~np.isnan(records["estimate"])
    if task.start == FIRST_ESTIMATE:
        given = np.flatnonzero(answered)
        records["anchor"][given[np.unique(block[given] * (cue.max() + 1) + cue[given], return_index=True)[1]]] = True
    records["missed"] = ~answered
    records["scored"] = records["counted"] = answered & ~records["forced"] & ~records["anchor"] & (scored == 1)
    if not records["scored"].any():
        raise RlmemError(f'No free trial has a response in "{task.response}", so there is nothing to model.')
    if task.forgone:
        records["forgone"] = _read_forgone(data, task, rows, offers.codes, records["slot"])

    edges = np.searchsorted(person, np.arange(len(people) + 1)).astype(np.int64)
    indices = _index_values(records, task, person, cue, offers)
    sizes = np.maximum.reduceat(np.maximum(records["offers"].max(axis=1), records["cue_index"]), edges[:-1]) + 1
    batch = Batch(records, edges, sizes.clip(max(indices.values(), default=0) + 1).astype(np.int64))
    notes = _notes(records, offers, task, len(data), coded)
    if task.reset and (returns := int(table.loc[restart, [task.participant, *task.reset]].duplicated().sum())):
        notes.append(
            f"Values restarted {count(returns, 'time')} on returning to a level of {' and '.join(task.reset)}."
        )
    return Trials(task, data, people, rows, offers, indices, batch, tuple(notes))


def _where(data: pd.DataFrame, task: Task, rows: Integers, row: int) -> str:
    return f"in row {rows[row] + 1} ({place(data, task, rows[row])})"


def _numbers(data: pd.DataFrame, column: str, rows: Integers) -> Floats:
    """Blank if the data lack the column."""
    values = numeric_column(data, column)[rows] if column in data else np.full(len(rows), np.nan)
    _refuse(np.isinf(values), lambda row: f"in row {rows[row] + 1}", f'The column "{column}" is infinite')
    return values


def _read_cues(table: pd.DataFrame, task: Task) -> tuple[Labels, Integers]:
    """The combinations of the cues in sorted order, and each row's, or -1 where a cue is blank."""
    if not task.cues:
        return Labels(), np.zeros(len(table), dtype=np.int64)
    levels = np.column_stack([ranks(table[name]) for name in task.cues])
    known, cue = np.flatnonzero((levels >= 0).all(axis=1)), np.full(len(table), -1)
    keys = np.ravel_multi_index(tuple(levels[known].T), levels.max(axis=0).clip(0) + 1)
    _, examples, cue[known] = np.unique(keys, return_index=True, return_inverse=True)
    combinations = zip(*(table[name].take(known[examples]).tolist() for name in task.cues), strict=True)
    return Labels(", ".join(label(value).strip() for value in each) for each in combinations), cue


def _read_forgone(data: pd.DataFrame, task: Task, rows: Integers, codes: Integers, slot: Integers) -> Floats:
    """(rows, slots): what was shown for each offer that was not taken. A schedule without the column shows all."""
    if len(task.forgone) != codes.shape[1] and (len(task.forgone), codes.shape[1]) != (1, 2):
        raise RlmemError(
            f"task.forgone must name a column for each of the {codes.shape[1]} positions, or for two just one."
        )
    shown = np.column_stack(
        [_numbers(data, name, rows) if name in data else np.full(len(rows), task.start_value) for name in task.forgone]
    )
    others = (codes >= 0) & (slot[:, None] >= 0) & (slot[:, None] != np.arange(codes.shape[1]))
    shown = np.where(others, shown, np.nan)
    problem = f"The forgone outcome in {quoted(task.forgone)} leaves task.outcome_range"
    remedy = "Leave it blank where none was shown."
    _refuse(np.asarray(task.outside(shown).any(axis=1)), partial(_where, data, task, rows), problem, remedy)
    return shown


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


def _index_values(
    records: Records, task: Task, person: Integers, cue: Integers, offers: Offers
) -> dict[tuple[int, int], int]:
    """Fill in `cue_index`, `offers` and `chosen`, and return `Trials.indices`.

    Values stand cue by cue, and within a cue in the order of the fixed set, or else in sorted order.
    """
    known = np.flatnonzero(cue >= 0)
    records["cue_index"], records["offers"] = NONE, NONE
    records["cue_index"][known] = numbered(cue[known], person[known])[0]
    order = np.array(offers.labels.order() if task.options else range(len(offers.labels.values) or 1))
    row, slot = np.nonzero((offers.codes >= 0) & (cue >= 0)[:, None])
    pairs = records["cue_index"][row].astype(np.int64) * len(order)
    if task.choice:
        pairs += np.argsort(order)[offers.codes[row, slot]]
    records["offers"][row, slot], shared = numbered(pairs, person[row])
    records["chosen"] = np.where(records["slot"] >= 0, records["offers"][np.arange(len(cue)), records["slot"]], NONE)
    return {(int(pair) // len(order), int(order[pair % len(order)])): index for index, pair in enumerate(shared)}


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


def _notes(records: Records, offers: Offers, task: Task, total: int, coded: int) -> list[str]:
    (low, high), answered = task.outcome_range, ~records["missed"]
    unscored = answered & ~records["scored"] & ~records["forced"] & ~records["anchor"]
    counts = [
        (total - len(records), "row", f"without {' or '.join(task.keys)}, and without a response: left out"),
        ((~answered).sum(), "trial", f'had no response in "{task.response}", and added nothing to the likelihood'),
        (coded, "response", "had a code for a missed trial, and counted as blank"),
        (unscored.sum(), "answered trial", f'added nothing to the likelihood, since "{task.scored}" was false'),
        ((answered & records["forced"]).sum(), "forced trial", "updated values, but added nothing to the likelihood"),
        (
            (answered & np.isnan(records["outcome"])).sum(),
            "answered trial",
            f'had no outcome in "{task.outcome}" to learn from',
        ),
        (records["anchor"].sum(), "first estimate", "set the start value, and added nothing to the likelihood"),
        (((records["estimate"] < low) | (records["estimate"] > high)).sum(), "estimate", "outside the range: kept"),
    ]
    notes = [f"{count(int(number), noun)} {text}." for number, noun, text in counts if number]
    if task.choice and not task.options and not task.choices:
        notes.append(f"Taken to be on offer on every trial: {name_values(task.choice, offers.labels.values)}.")
    return notes
