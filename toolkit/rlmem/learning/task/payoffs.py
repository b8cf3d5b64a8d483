"""What each offer would pay on each trial of a simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import numeric_column
from rlmem.core.errors import RlmemError
from rlmem.core.wording import label
from rlmem.learning.task.batch import Batch
from rlmem.learning.task.task import Task, is_number
from rlmem.learning.task.trials import Trials


@dataclass(frozen=True)
class Payoffs:
    """For each row of a batch and each slot: one of several values plus normal noise, or the next card of a deck.

    Attributes:
        values, thresholds: (most values, rows, slots). A value is paid when it is the first whose threshold, a
            cumulative probability, exceeds a uniform draw.
        sd: (rows, slots).
        deck: (rows, slots) indices into `decks`, or -1.
    """

    values: Floats
    thresholds: Floats
    sd: Floats
    deck: Integers
    decks: list[Floats]
    limits: tuple[float, float]

    def draw(self, batch: Batch, rows: Integers, uniform: Floats, generators: Sequence[np.random.Generator]) -> Floats:
        """The trial loop's `payoffs` for a batch that copies these `rows`, with a generator for each of its people.

        `uniform` is (rows, slots) or, where only one slot is ever seen, (rows, 1).
        """
        outcomes = self.values[0].take(rows, axis=0)
        for values, threshold in zip(self.values[1:], self.thresholds, strict=False):
            outcomes = np.where(threshold.take(rows, axis=0) <= uniform, values.take(rows, axis=0), outcomes)
        if self.sd.any():
            outcomes += self.sd.take(rows, axis=0) * ndtri(uniform)
        if self.decks:
            deck = self.deck.take(rows, axis=0)
            outcomes = np.hstack([np.where(deck < 0, outcomes, np.nan), self._deal(batch, deck, generators)])
        return outcomes.clip(*self.limits)

    def _deal(self, batch: Batch, deck: Integers, generators: Sequence[np.random.Generator]) -> Floats:
        """(rows, options): down each person's rows, an option's cards in the order in which they will come."""
        cards = np.zeros((len(deck), batch.sizes.max()))
        used = np.full((len(batch.sizes), cards.shape[1]), -1)
        row, slot = np.nonzero(deck >= 0)
        used[batch.person[row], batch.offers[row, slot]] = deck[row, slot]
        in_order_met = pd.unique(batch.person[row] * cards.shape[1] + batch.offers[row, slot])
        for person, option in zip(*np.divmod(in_order_met, cards.shape[1]), strict=True):
            column, pack = (
                cards[batch.edges[person] : batch.edges[person + 1], option],
                self.decks[used[person, option]],
            )
            rounds = pack[None].repeat(len(column) // len(pack) + 1, axis=0)
            column[:] = generators[person].permuted(rounds, axis=1).ravel()[: len(column)]
        return cards


def read_payoffs(trials: Trials) -> Payoffs:
    """The task's payoffs on these trials. Without any, an estimation task replays its recorded outcomes."""
    task, codes, records = trials.task, trials.offers.codes, trials.batch.records
    if task.payoffs is None and np.isnan(trials.recorded(task.outcome)).all():
        raise RlmemError(f'Simulation needs outcomes: give task.payoffs, or fill the column "{task.outcome}".')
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

    parts, deck, decks = [], np.full(codes.shape, -1), list[Floats]()
    for name, entry, at in entries:
        if not (used := at & payable).any():
            continue
        if isinstance(entry, Mapping) and set(entry) == {"deck"}:
            deck[used] = len(decks)
            decks.append(_read_deck(name, entry["deck"], task))
        else:
            parts.append((used, *_read_entry(name, entry, used, trials)))
    shape = (max((values.shape[1] for _, values, _, _ in parts), default=1), *codes.shape)
    low, high = task.outcome_range
    payoffs = Payoffs(np.zeros(shape), np.ones(shape), np.zeros(codes.shape), deck, decks, (low, high))
    for used, values, chances, sd in parts:
        payoffs.values[: values.shape[1], used] = values.T
        payoffs.thresholds[: values.shape[1] - 1, used] = chances.T.cumsum(axis=0)[:-1]
        payoffs.sd[used] = sd
    return payoffs


def _read_deck(name: str, cards: Any, task: Task) -> Floats:
    if task.options and not isinstance(task.payoffs, Mapping):
        raise RlmemError(f"task.payoffs, {name}: a deck belongs to an option, so give the payoffs by option.")
    if task.forgone:
        raise RlmemError(
            f"task.payoffs, {name}: a deck deals only to the chosen option, so it has no forgone outcomes."
        )
    listed = isinstance(cards, list | tuple) and cards and all(map(is_number, cards))
    if not listed or task.outside(np.array(cards)).any():
        low, high = task.outcome_range
        raise RlmemError(f"task.payoffs, {name}: a deck is a list of numbers from {low:g} to {high:g}, not {cards!r}.")
    return np.array(cards, dtype=float)


def _read_entry(name: str, entry: Any, used: Flags, trials: Trials) -> tuple[Floats, Floats, Floats]:
    """The values, probabilities and SD of one entry, for each cell in which it is `used`."""
    rows, problem = trials.rows[np.nonzero(used)[0]], f"task.payoffs, {name}"

    def numbers(items: Any) -> Floats:
        if not (isinstance(items, list | tuple) and items and all(is_number(x) or isinstance(x, str) for x in items)):
            raise RlmemError(
                f'{problem}: give a number, a column name, {{"values": [...], "probabilities": [...]}}, '
                f'{{"mean": ..., "sd": ...}} or {{"deck": [...]}}, not {"nothing" if entry is None else repr(entry)}.'
            )
        columns = [numeric_column(trials.data, x)[rows] if isinstance(x, str) else np.full(len(rows), x) for x in items]
        table = np.column_stack(columns).astype(float)
        if not np.isfinite(table).all():
            row, column = np.argwhere(~np.isfinite(table))[0]
            where = trials.where(int(np.nonzero(used)[0][row]))
            raise RlmemError(f'{problem}: the column "{items[column]}" has no value {where}.')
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
    if trials.task.outside(values).any() or ((sd < 0) | (sd > high - low)).any():
        raise RlmemError(
            f"{problem} does not fit within task.outcome_range, {low:g} to {high:g}, or has a negative SD. "
            "Give both in the units of the outcomes."
        )
    return values, chances, sd
