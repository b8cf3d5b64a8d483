"""What each offer would pay on each trial of a simulation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from rlmem.core.columns import numeric_column
from rlmem.core.errors import RlmemError
from rlmem.core.wording import label
from rlmem.learning.loop import Floats, Integers
from rlmem.learning.task import is_number
from rlmem.learning.trials import Mask, Trials


@dataclass(frozen=True)
class Payoffs:
    """For each row of a batch and each slot: one of several values, plus normal noise.

    Attributes:
        values, thresholds: (rows, slots, most values). A value is paid when it is the first whose threshold, a
            cumulative probability, exceeds a uniform draw.
        sd: (rows, slots).
    """

    values: Floats
    thresholds: Floats
    sd: Floats
    limits: tuple[float, float]

    def draw(self, rows: Integers, uniform: Floats) -> Floats:
        """The outcomes, within the task's range. Only one slot is paid, so one draw for each row serves them all."""
        picked = (self.thresholds[rows] <= uniform[:, None, None]).sum(axis=2, keepdims=True)
        outcomes = np.take_along_axis(self.values[rows], picked, axis=2)[:, :, 0]
        if self.sd.any():
            outcomes = outcomes + self.sd[rows] * ndtri(uniform)[:, None]
        return np.ascontiguousarray(outcomes.clip(*self.limits))


def read_payoffs(trials: Trials) -> Payoffs:
    """The task's payoffs on these trials. Without any, an estimation task replays its recorded outcomes."""
    task, codes, records = trials.task, trials.offers.codes, trials.batch.records
    given = task.payoffs if task.payoffs is not None or task.choice else [task.outcome]
    payable = (codes >= 0) & ((records["slot"] >= 0) & ~np.isnan(records["outcome"]))[:, None]
    if isinstance(given, list | tuple) and len(given) == codes.shape[1]:
        if task.choice and not (task.options or task.choices):
            raise RlmemError("task.payoffs is a list, so task.choices must give the order of the options.")
        entries = [(f"entry {i + 1}", entry, np.arange(len(given)) == i) for i, entry in enumerate(given)]
    elif isinstance(given, Mapping) and (task.choice or task.cue):
        by_text = {label(key).strip(): entry for key, entry in given.items()}
        entries = [(f'"{text}"', by_text.get(text), codes == code) for text, code in trials.offers.labels.codes.items()]
    else:
        raise RlmemError(
            "Simulation needs task.payoffs: a table with an entry for each option or cue, such as "
            f'{{"safe": 0.5, "risky": {{"values": [0, 1]}}}}, or a list of {codes.shape[1]}, one for each position.'
        )

    parts = [
        (used, *_read_entry(name, entry, used, trials)) for name, entry, at in entries if (used := at & payable).any()
    ]
    shape = (*codes.shape, max((values.shape[1] for _, values, _, _ in parts), default=1))
    low, high = task.outcome_range
    payoffs = Payoffs(np.zeros(shape), np.ones(shape), np.zeros(codes.shape), (low, high))
    for used, values, chances, sd in parts:
        payoffs.values[used, : values.shape[1]] = values
        payoffs.thresholds[used, : values.shape[1] - 1] = chances.cumsum(axis=1)[:, :-1]
        payoffs.sd[used] = sd
    return payoffs


def _read_entry(name: str, entry: Any, used: Mask, trials: Trials) -> tuple[Floats, Floats, Floats]:
    """The values, probabilities and SD of one entry, for each cell in which it is `used`."""
    rows, problem = trials.rows[np.nonzero(used)[0]], f"task.payoffs, {name}"

    def numbers(items: Any) -> Floats:
        if not (isinstance(items, list | tuple) and items and all(is_number(x) or isinstance(x, str) for x in items)):
            raise RlmemError(
                f'{problem}: give a number, a column name, {{"values": [...], "probabilities": [...]}} or '
                f'{{"mean": ..., "sd": ...}}, not {"nothing" if entry is None else repr(entry)}.'
            )
        columns = [numeric_column(trials.data, x)[rows] if isinstance(x, str) else np.full(len(rows), x) for x in items]
        table = np.column_stack(columns).astype(float)
        for row, column in np.argwhere(~np.isfinite(table))[:1]:
            raise RlmemError(f'{problem}: the column "{items[column]}" has no value in row {rows[row] + 1}.')
        return table

    keys = set(entry) if isinstance(entry, Mapping) else set()
    normal = keys == {"mean", "sd"}
    if keys in ({"values"}, {"values", "probabilities"}):
        values = numbers(entry["values"])
    else:
        values = numbers([entry["mean"] if normal else entry])
    sd = numbers([entry["sd"] if normal else 0])[:, 0]
    chances = numbers(entry["probabilities"]) if "probabilities" in keys else np.full_like(values, 1 / values.shape[1])
    if chances.shape[1] == values.shape[1] - 1:
        chances = np.column_stack([chances, 1 - chances.sum(axis=1)])
    if chances.shape != values.shape or (chances < -1e-9).any() or not np.allclose(chances.sum(axis=1), 1):
        raise RlmemError(f"{problem}: give a probability for each value (the last may be left out), adding up to 1.")
    low, high = trials.task.outcome_range
    if (np.abs(values - (low + high) / 2) > (high - low) * (0.5 + 1e-6)).any() or ((sd < 0) | (sd > high - low)).any():
        raise RlmemError(
            f"{problem} does not fit within task.outcome_range, {low:g} to {high:g}, or has a negative SD. "
            "Give both in the units of the outcomes."
        )
    return values, chances, sd
