"""A planned study's tables, made by copying real people's rows under new IDs and repeating or cutting their trials."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import numeric_column
from rlmem.core.wording import label
from rlmem.data.join import partners
from rlmem.learning.task.trials import Trials


@dataclass(frozen=True)
class Cohort:
    """Simulated people: the real one that each copies, their `ids`, and their number of trials (None: as recorded)."""

    originals: Integers
    ids: pd.Series
    trials: int | None

    @staticmethod
    def of(people: pd.Series, originals: Integers, copies: Integers, trials: int | None) -> "Cohort":
        """A first copy keeps the real ID, so that a rule which names participants still means the same."""
        ids = people.take(originals).reset_index(drop=True)
        if people.dtype.kind in "iuf":
            # Far beyond any real ID, including those of people who are only in other tables.
            ids = ids.astype("float64" if people.dtype.kind == "f" else "int64")
            return Cohort(originals, ids + copies * 10 * (int(people.abs().max()) + 1), trials)
        names = [f"{label(name)} copy {copy}" if copy else label(name) for name, copy in zip(ids, copies, strict=True)]
        return Cohort(originals, pd.Series(names), trials)


class Template:
    """A real table, ready to be laid out for any cohort. One without a participant column stays as it is."""

    def __init__(self, table: pd.DataFrame, keys: dict[str, str], trials: Trials) -> None:
        """`keys` are the table's columns for the task's keys."""
        task = trials.task
        self.table, self.id_column, self.trial_column = table, keys.get(task.participant), None
        if self.id_column is None:
            return
        person = partners(table, trials.people.to_frame(), {task.participant: self.id_column})
        self.order = np.argsort(person, kind="stable")[(person < 0).sum() :]
        self.counts = np.bincount(person[self.order], minlength=len(trials.people))
        self.starts, self.lengths = np.cumsum(self.counts) - self.counts, np.diff(trials.batch.edges)
        if task.trial and set(task.trial) <= set(keys):
            self.trial_column = keys[task.trial[0]]
            numbers = numeric_column(trials.data, task.trial[0])
            self.span = np.ceil(np.nanmax(numbers) - np.nanmin(numbers)) + 1
            self.places = self._places(person, partners(table, trials.data.take(trials.rows), keys), trials)

    def _places(self, person: Integers, trial: Integers, trials: Trials) -> Floats:
        """Each row's place among its person's trials. Rows with none, such as lures, are spread evenly over them."""
        lone = pd.Series(person[trial < 0]).groupby(person[trial < 0])
        places = (trial - trials.batch.edges[person]).astype(float)
        places[trial < 0] = lone.cumcount() / lone.transform("size") * self.lengths[person[trial < 0]]
        return places

    def laid_out(self, cohort: Cohort) -> pd.DataFrame:
        if self.id_column is None:
            return self.table
        counts = self.counts[cohort.originals]
        owners = np.repeat(np.arange(len(counts)), counts)
        rows = self.order[np.arange(len(owners)) + (self.starts[cohort.originals] - np.cumsum(counts) + counts)[owners]]
        later = {}
        if cohort.trials is not None and self.trial_column is not None:
            times = np.ceil((cohort.trials - self.places[rows]) / self.lengths[cohort.originals][owners])
            repeats = times.clip(0).astype(int)
            rounds = np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)
            rows, owners = np.repeat(rows, repeats), np.repeat(owners, repeats)
            later[self.trial_column] = numeric_column(self.table, self.trial_column)[rows] + rounds * self.span
        table = self.table.take(rows).reset_index(drop=True)
        return table.assign(**{self.id_column: cohort.ids.array.take(owners)}, **later)
