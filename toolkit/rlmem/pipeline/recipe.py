"""The steps from a learning fit to the table of a mixed model, kept so that they can be run on other values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.learning.fit_quality import pointwise_loglik
from rlmem.learning.learning_fit import LearningFit
from rlmem.pipeline.pruning import making_only
from rlmem.pipeline.steps import Made, Route, owner_of, part_of
from rlmem.pipeline.table_spec import other_names
from rlmem.pipeline.table_step import TableStep

LEARNT_TABLES = ("participants", "trials")


@dataclass(frozen=True, eq=False)
class Recipe(Route):
    """A route that can be followed again, on other parameters or for other people."""

    learning: LearningFit

    @property
    def last(self) -> str:
        return list(self.graph.steps)[-1]

    @property
    def data(self) -> pd.DataFrame:
        return self.work.table(self.last)

    @property
    def held(self) -> list[str]:
        """The tables that are read, and that owe nothing to the learning trials."""
        own = {self.task_table, *(f"{self.name}.{part}" for part in LEARNT_TABLES), *self.graph.steps}
        return list(dict.fromkeys(address for step in self.graph for address in step.reads if address not in own))

    def making_only(self, columns: Iterable[str]) -> "Recipe":
        """A quicker one, whose `data_at` may lack all but these columns and the keys."""
        return replace(self, graph=making_only(self.graph, [*columns, *self.keys_in(self.data).values()]))

    def data_at(self, fit: LearningFit, parameters: Floats | None, changed: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """The model's data from `fit`, at its estimates or at other `parameters`, and with some tables `changed`."""
        return self.followed(fit, parameters, changed).data

    def followed(self, fit: LearningFit, parameters: Floats | None, changed: Mapping[str, pd.DataFrame]) -> "Recipe":
        details = fit.details if parameters is None else tables_at(fit, parameters)
        changed = {**changed, **{f"{self.name}.{part}": details[part] for part in LEARNT_TABLES}}
        work = replace(self.work, made=dict(self.work.made))
        for address, table in changed.items():
            known = work.made.get(owner_of(address), Made())
            work.made[owner_of(address)] = Made(tables=known.tables | {part_of(address): table})
        for step in self.graph.downstream(changed):
            work.made[step.name] = step.make(work)
        return replace(self, learning=fit, work=work)

    def keys_in(self, table: pd.DataFrame) -> dict[str, str]:
        """The columns of `table` that hold the task's keys, by the task's names. Joins and renames are followed."""
        aliases = [pair for step in self.graph if isinstance(step, TableStep) for pair in step.spec.aliases]
        found = {}
        for key in self.learning.trials.task.keys:
            # If a table is joined by another name, its column of the task's name means something else.
            if present := [name for name in reversed(other_names([key], aliases)) if name in table]:
                found[key] = present[0]
        return found


def tables_at(fit: LearningFit, parameters: Floats) -> dict[str, pd.DataFrame]:
    """Its tables with other parameters. Flags, measures of fit and blanks stay, and so do exclusions by them."""
    by_person, by_trial = fit.columns_at(parameters)
    trials, keys = fit.details["trials"], fit.trials.task.keys
    by_row = {
        name: fit.trials.in_data_order(pointwise_loglik(by_trial) if name == "loglik" else by_trial[name])
        for name in trials
        if name in by_trial and name not in keys
    }
    return {"participants": _refilled(fit.details["participants"], by_person), "trials": _refilled(trials, by_row)}


def _refilled(table: pd.DataFrame, fresh: Mapping[str, Floats]) -> pd.DataFrame:
    filled = {name: np.where(pd.isna(table[name].array), np.nan, values) for name, values in fresh.items()}
    return with_columns(table, filled)


def same_rows(table: pd.DataFrame, other: pd.DataFrame, keys: list[str]) -> Integers:
    """For each row of `table`, its row in another run of the same recipe, or -1 if that run dropped it."""
    if not keys:
        raise RlmemError("The model's table has no participant column. Keep it, so that its rows can be followed.")
    if all(table[key].equals(other[key]) for key in keys):
        return np.arange(len(table))
    ours, theirs = (
        rows[keys].assign(**{"\0repeat": rows.groupby(keys, dropna=False, observed=True).cumcount()})
        for rows in (table, other)
    )
    found = ours.merge(theirs.assign(**{"\0row": np.arange(len(theirs))}), how="left")["\0row"]
    return found.fillna(-1).to_numpy(dtype=np.int64)
