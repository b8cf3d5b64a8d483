"""The steps from a learning fit to the table of a mixed model, kept so that they can be run on other values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.learning_fit import LearningFit, trial_table
from rlmem.learning.models.parameter_tables import parameter_columns
from rlmem.pipeline.table_step import Shaper
from rlmem.study.file.schema import TableSpec
from rlmem.study.problems import Problems


@dataclass(frozen=True, eq=False)
class Recipe:
    """Table specs as in a study file, of which the last gives the model's data.

    Attributes:
        name: That of the learning fit, whose tables are `name.participants` and `name.trials`.
        task_table: The name of the table that it was fitted to.
        specs: Every table that depends on these three, each after those that it needs.
        tables: The real value of each table that is made or read.
        functions: For a spec with `python`, the function of its inputs.
    """

    learning: LearningFit
    name: str
    task_table: str
    specs: dict[str, TableSpec]
    tables: dict[str, pd.DataFrame]
    functions: dict[str, Callable[..., pd.DataFrame]] = field(default_factory=dict)

    @property
    def data(self) -> pd.DataFrame:
        return self.tables[list(self.specs)[-1]]

    @property
    def held(self) -> list[str]:
        """The tables that are read, and that owe nothing to the learning trials."""
        own = {self.task_table, f"{self.name}.participants", f"{self.name}.trials", *self.specs}
        return [name for name in self.tables if name not in own]

    def run(self, changed: Mapping[str, pd.DataFrame], notes: list[str] | None = None) -> dict[str, pd.DataFrame]:
        """All the tables, with each step that depends on a `changed` one done again."""
        tables, stale = self.tables | dict(changed), set(changed)
        shaper = Shaper(tables.__getitem__, set(), Problems())
        for name, spec in self.specs.items():
            if name in tables and not stale.intersection(needs(spec)):
                continue
            if spec.python is None:
                source = tables[str(spec.table)]
            else:
                source = self.functions[name](*(tables[needed].copy() for needed in spec.inputs))
            tables[name] = shaper.shape(name, name, source, spec, [] if notes is None else notes)
            stale.add(name)
        return tables

    def data_at(self, fit: LearningFit, parameters: Floats | None, changed: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """The model's data from `fit`, at its estimates or at other `parameters`."""
        details = fit.details if parameters is None else tables_at(fit, parameters)
        learnt = {f"{self.name}.{part}": details[part] for part in ("participants", "trials")}
        return self.run({**changed, **learnt})[list(self.specs)[-1]]

    def keys_in(self, table: pd.DataFrame) -> dict[str, str]:
        """The columns of `table` that hold the task's keys, by the task's names. Joins and renames are followed."""
        twins = [pair for spec in self.specs.values() for pair in spec.rename.items()]
        twins += [
            pair
            for spec in self.specs.values()
            for join in spec.joined
            if isinstance(join.on, dict)
            for pair in join.on.items()
        ]
        found = {}
        for key in self.learning.trials.task.keys:
            names = [key]
            while more := [name for pair in twins if set(pair) & set(names) for name in pair if name not in names]:
                names += more
            # If a table is joined by another name, its column of the task's name means something else.
            if present := [name for name in reversed(names) if name in table]:
                found[key] = present[0]
        return found


def needs(spec: TableSpec) -> list[str]:
    return [*filter(None, [spec.table]), *spec.inputs, *(join.table for join in spec.joined)]


def tables_at(fit: LearningFit, parameters: Floats) -> dict[str, pd.DataFrame]:
    """Its tables with other parameters. Flags, measures of fit and blanks stay, and so do exclusions by them."""
    specification, engine, parameters = fit.specification, Engine(fit.specification), parameters.copy()
    engine.loglik(fit.trials.batch, parameters)
    trials = trial_table(specification, fit.trials, engine.trace(fit.trials.batch, parameters))
    fresh = {
        "participants": parameter_columns(specification, parameters),
        "trials": {name: trials[name].to_numpy() for name in trials if name not in fit.trials.task.keys},
    }
    return {
        part: fit.details[part].assign(
            **{name: np.where(fit.details[part][name].isna(), np.nan, values) for name, values in columns.items()}
        )
        for part, columns in fresh.items()
    }


def same_rows(table: pd.DataFrame, other: pd.DataFrame, keys: list[str]) -> Integers:
    """For each row of `table`, its row in another run of the same recipe, or -1 if that run dropped it."""
    if not keys:
        raise RlmemError("The model's table has no participant column. Keep it, so that its rows can be followed.")
    if table[keys].equals(other[keys]):
        return np.arange(len(table))
    ours, theirs = (
        rows[keys].assign(**{"\0repeat": rows.groupby(keys, dropna=False, observed=True).cumcount()})
        for rows in (table, other)
    )
    found = ours.merge(theirs.assign(**{"\0row": np.arange(len(theirs))}), how="left")["\0row"]
    return found.fillna(-1).to_numpy(dtype=np.int64)
