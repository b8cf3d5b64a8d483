"""Computing a study's tables, fits and analyses, each once and when it is first needed."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

import rlmem
from rlmem.core.columns import complete_rows
from rlmem.core.errors import RlmemError, require_choice, require_columns, suggest
from rlmem.core.result import Result
from rlmem.core.wording import count
from rlmem.data.keys import canonical_keys
from rlmem.stats.formula import evaluate, expression_columns
from rlmem.study.calls import TABLE_ARGUMENTS, OwnCode, analysis_function, checked_arguments, located
from rlmem.study.identity import id_columns
from rlmem.study.sources import read_sources
from rlmem.study.spec import DEFAULT_TASK, AnalysisSpec, FitSpec, Study, TableSpec

MOST_NESTED_STEPS = 100


class Steps:
    """One run of a study. Creating it reads the files and checks every key; the fitting waits until it is asked for."""

    def __init__(
        self, study: Study, folder: Path, data_folder: Path, *, seed: int, jobs: int | None, full: bool
    ) -> None:
        self.study = study
        self.settings = {"seed": seed, "jobs": jobs}
        self.own_code = OwnCode(folder)
        self.tables: dict[str, pd.DataFrame] = {}
        self.results: dict[str, Result] = {}
        self.joins: dict[str, list[Result]] = {}
        self.notes: dict[str, list[str]] = {}
        self.fitted_rows: dict[str, pd.DataFrame] = {}
        self._open: list[str] = []
        self.tasks = {name: self._task(name) for name in study.all_tasks}
        self.calls = {name: self._call(name, spec, full) for name, spec in (study.fits | study.analyses).items()}
        self.id_columns = id_columns(study)
        self.sources = read_sources(study, data_folder)

    def table(self, name: object) -> pd.DataFrame:
        """A table of the study, a result's table, or one of its details (`rstd.trials`)."""
        owner, _, part = str(name).partition(".")
        if owner in self.calls:
            result = self.result(owner)
            parts = {"table": result.table} | result.details
            require_choice(f'the tables of "{owner}"', part or "table", parts)
            return parts[part or "table"]
        if not isinstance(name, str) or name not in self.study.all_tables:
            raise RlmemError(f'there is no table "{name}". {suggest(name, [*self.study.all_tables, *self.calls])}')
        if name not in self.tables:
            with self._working_on(name):
                self.tables[name] = self._build(name, self.study.all_tables[name])
        return self.tables[name]

    def result(self, name: object) -> Result:
        if not isinstance(name, str) or name not in self.calls:
            raise RlmemError(f'there is no fit or analysis "{name}". {suggest(name, self.calls)}')
        if name not in self.results:
            function, arguments = self.calls[name]
            with self._working_on(name):
                arguments = self.resolved(arguments)
                if name in self.study.analyses and (where := self.study.analyses[name].where):
                    arguments["data"] = self.subset(arguments["data"], where, self.notes[name])
                if "data" in arguments:
                    self.fitted_rows[name] = arguments["data"]
                result = self._run(function, arguments)
                if not isinstance(result, Result):
                    raise RlmemError(f"the function must return an rlmem.Result, not {type(result).__name__}.")
                self.results[name] = result
        return self.results[name]

    def resolved(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments, with the table, result or task in place of each name of one."""
        found: dict[str, Any] = {
            key: self.table(arguments[key]) for key in TABLE_ARGUMENTS if isinstance(arguments.get(key), str)
        }
        if "fit" in arguments:
            found["fit"] = self.result(arguments["fit"])
        if "fits" in arguments:
            fits = arguments["fits"]
            if not isinstance(fits, list | dict):
                raise RlmemError(f"fits should be a list of names, not {fits!r}.")
            named = fits.items() if isinstance(fits, dict) else [(str(name), name) for name in fits]
            found["fits"] = {title: self.result(name) for title, name in named}
        if "task" in arguments:
            found["task"] = self.tasks[arguments["task"]]
        return arguments | found

    def subset(self, data: pd.DataFrame, where: str, notes: list[str]) -> pd.DataFrame:
        """The rows for which `where` is true, with the others counted in `notes`."""
        remarks: list[str] = []
        with self._expression("where"):
            truth = evaluate(where, data, remarks)
            if not pd.api.types.is_bool_dtype(truth):
                raise RlmemError(f'"{where}" must be true or false for each row, as "{where} == 1" is.')
        keep = truth.fillna(False).to_numpy(dtype=bool)
        if not keep.any():
            raise RlmemError(" ".join([f'where: "{where}" is true for no row.', *remarks]))
        private = self._names_people(where)
        rule = "a rule that names participants holds" if private else where
        blank = f", {truth.isna().sum():,} of them for a blank" if truth.hasnans else ""
        notes.append(
            f"Kept {keep.sum():,} of {count(len(keep), 'row')}, where {rule}; dropped {(~keep).sum():,}{blank}."
        )
        notes += ["That rule compares with a value that never occurs."] if private and remarks else remarks
        return data[keep].reset_index(drop=True)

    def _names_people(self, expression: str) -> bool:
        return bool(self.id_columns.intersection(expression_columns(expression)))

    def _build(self, name: str, spec: TableSpec) -> pd.DataFrame:
        notes = self.notes[name]
        if spec.file is not None:
            data = self.sources[name].data
            notes += self.sources[name].notes
        elif spec.python is not None:
            data = self._from_python(spec.python, spec.inputs)
        else:
            data = self.table(spec.table)
        require_columns(data, spec.rename, f'"{name}"')
        data = data.rename(columns=spec.rename)
        require_columns(data, spec.rename.values(), f'"{name}"')
        for column in self.id_columns.intersection(data):
            canonical_keys(data[column], f'"{name}"')
        for other in spec.joined:
            joined = rlmem.join(
                data, self.table(other.table), other.on, columns=other.columns, names=(spec.table or name, other.table)
            )
            self.joins.setdefault(name, []).append(joined)
            notes += joined.notes
            data = joined.table
        if spec.where:
            data = self.subset(data, spec.where, notes)
        for column, expression in spec.columns.items():
            with self._expression(f"columns.{column}"):
                data = data.assign(
                    **{column: evaluate(expression, data, None if self._names_people(expression) else notes)}
                )
        if spec.summarise:
            data = self._summarised(data, spec, notes)
        require_columns(data, spec.keep or (), spec.file or f'"{name}"')
        return data[spec.keep] if spec.keep else data

    def _summarised(self, data: pd.DataFrame, spec: TableSpec, notes: list[str]) -> pd.DataFrame:
        """One row for each group of `by`."""
        complete, dropped = complete_rows(data, spec.by)
        notes += dropped
        rows = []
        for key, group in data[complete].groupby(spec.by, observed=True) if spec.by else [((), data)]:
            row = dict(zip(spec.by, key, strict=True))
            for column, expression in spec.summarise.items():
                with self._expression(f"summarise.{column}"):
                    values = evaluate(expression, group).unique()
                    if len(values) > 1:
                        raise RlmemError(
                            f'"{expression}" has several values in one group. Summarise it, as mean(...) does.'
                        )
                row[column] = values[0]
            rows.append(row)
        return pd.DataFrame(rows, columns=[*spec.by, *spec.summarise])

    def _from_python(self, address: str, inputs: list[str]) -> pd.DataFrame:
        function = self.own_code.find(address)
        # Copies, so that a function cannot change a table that other steps use.
        tables = [self.table(name).copy() for name in inputs]
        try:
            filled = inspect.signature(function).bind_partial(*tables).arguments
        except TypeError as error:
            raise RlmemError(f"{address} cannot be called with {count(len(tables), 'input')}: {error}.") from None
        checked_arguments(function, {}, supplied=(*filled, *self.settings))
        data = self._run(functools.partial(function, *tables), {})
        if not isinstance(data, pd.DataFrame):
            raise RlmemError(f"{address} must return a DataFrame, not {type(data).__name__}.")
        return data.reset_index(drop=not any(data.index.names)).rename(columns=str)

    def _run(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        takes = inspect.signature(function).parameters
        with self.own_code.reported():
            return function(**{key: value for key, value in self.settings.items() if key in takes} | arguments)

    def _task(self, name: str) -> "rlmem.Task":
        with located("task" if name not in self.study.tasks else f"tasks.{name}"):
            return rlmem.Task(**checked_arguments(rlmem.Task, self.study.all_tasks[name].arguments))

    def _call(self, name: str, spec: FitSpec | AnalysisSpec, full: bool) -> tuple[Callable[..., Any], dict[str, Any]]:
        with located(self.study.address(name)):
            arguments = spec.arguments
            if isinstance(spec, FitSpec):
                function: Callable[..., Any] = rlmem.fit_learning
                arguments["task"] = spec.task
            else:
                function = analysis_function(spec.kind, self.own_code)
            takes = inspect.signature(function).parameters
            if "task" in takes and takes["task"].default is inspect.Parameter.empty:
                arguments.setdefault("task", DEFAULT_TASK)
            if "task" in arguments:
                if not self.tasks:
                    raise RlmemError("this needs a [task] section, which names the columns of the learning trials.")
                require_choice("task", arguments["task"], self.tasks)
                if "data" in takes:
                    arguments.setdefault("data", self.study.all_tasks[arguments["task"]].table)
            if ":" in str(arguments.get("model", "")):
                arguments["model"] = self.own_code.find(arguments["model"])
            if isinstance(spec, AnalysisSpec) and spec.where and "data" not in arguments:
                raise RlmemError("where selects rows of data, which this analysis does not have.")
            usual, longer = (checked_arguments(function, arguments | extra) for extra in ({}, spec.full))
            return function, longer if full else usual

    @contextmanager
    def _working_on(self, name: str) -> Iterator[None]:
        if name in self._open:
            raise RlmemError(f"these need each other: {' -> '.join([*self._open[self._open.index(name) :], name])}.")
        if len(self._open) >= MOST_NESTED_STEPS:
            raise RlmemError(f"more than {MOST_NESTED_STEPS} steps depend on one another in a chain.")
        self._open.append(name)
        self.notes[name] = []
        with located(self.study.address(name)):
            yield
        self._open.pop()

    @staticmethod
    @contextmanager
    def _expression(key: str) -> Iterator[None]:
        try:
            yield
        except RlmemError as error:
            raise RlmemError(f"{key}: {error}") from None
