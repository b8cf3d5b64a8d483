"""A planned study's tables, made by copying real people's rows under new IDs and repeating or cutting their trials."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import numeric_column, with_columns
from rlmem.core.wording import label
from rlmem.data.join import partners
from rlmem.learning.checks.simulate import Simulator, played_columns, schedule_for
from rlmem.learning.hierarchical.hierarchical_fit import HierarchicalFit, fit_hierarchy
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.map.map_fit import DEFAULT_STARTS, fit_each
from rlmem.learning.models.columns import with_named_columns
from rlmem.learning.population.congenial import whole_people
from rlmem.learning.population.population_fit import PopulationFit, fit_mixed
from rlmem.learning.task.trials import Trials, read_trials

TRUE_DRAWS = 100
ORIGINAL = "\0row"  # a column that no data can have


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


def true_parameters(learning: LearningFit) -> Floats:
    """(sets, people, columns) to simulate from. Shrunken estimates would make people too much alike."""
    if isinstance(learning, HierarchicalFit | PopulationFit):
        return learning.draws(TRUE_DRAWS)
    return learning.estimates[None]


class Learners:
    """Lets a cohort play the task with one of the sets of `truths`, and fits them as the real people were fitted."""

    def __init__(self, learning: LearningFit, truths: Floats) -> None:
        trials = learning.trials
        Simulator.of(learning.specification, trials)  # refuses a simulation that cannot be right
        self.learning, self.truths = learning, np.where(np.isnan(truths), learning.estimates, truths)
        self.specification = replace(learning.specification, task=trials.settled_task)
        data = with_columns(trials.data, {ORIGINAL: trials.in_data_order(np.arange(len(trials.rows), dtype=float))})
        self.schedule = Template(data, {key: key for key in trials.task.keys}, whole_people(trials))

    def played(self, cohort: Cohort, generator: np.random.Generator) -> tuple[pd.DataFrame, LearningFit, Floats]:
        """Their trials, the model fitted to those, and their true parameters in the form of its `estimates`."""
        learning, specification, seed = self.learning, self.specification, int(generator.integers(2**62))
        truth, whose = self.truths[seed % len(self.truths)], learning.trials.batch.person
        laid_out = self.schedule.laid_out(cohort)
        originals = laid_out.pop(ORIGINAL).fillna(-1).to_numpy(dtype=np.int64)
        schedule = schedule_for(laid_out, [specification])
        rows, edges = originals[schedule.rows], schedule.batch.edges
        parameters = truth[whose[rows]]
        if isinstance(learning, PopulationFit):
            parameters = learning.effects.at(parameters, learning.effects.within[rows])
        if np.array_equal(parameters, np.repeat(parameters[edges[:-1]], np.diff(edges), axis=0), equal_nan=True):
            parameters = parameters[edges[:-1]]
        simulator = Simulator.of(specification, schedule)
        batch, _ = simulator.play(np.arange(len(edges) - 1), parameters, simulator.streams(seed, "simulate"))
        table = with_columns(schedule.data, played_columns(schedule, batch.records, specification.drawn))

        refit = self._fitted(with_named_columns(read_trials(table, specification.task), [specification]), seed)
        truth = truth[whose[originals[refit.trials.rows[refit.trials.batch.edges[:-1]]]]]
        if isinstance(learning, PopulationFit):  # the average trial is another if the schedule is cut or repeated
            average = learning.effects.within[rows].mean(axis=0, keepdims=True)
            truth[:, : len(specification.names)] = learning.effects.at(truth, average)
        return table, refit, truth

    def _fitted(self, trials: Trials, seed: int) -> LearningFit:
        learning, specification = self.learning, self.specification
        if isinstance(learning, PopulationFit):
            return fit_mixed(specification, trials, learning.formulas, seed, 1)
        if isinstance(learning, HierarchicalFit):
            return fit_hierarchy(specification, trials, learning.trials.by, learning.sampling, seed, 1)
        return fit_each(specification, trials, None, int(learning.summary.get("starts") or DEFAULT_STARTS), seed, 1)
