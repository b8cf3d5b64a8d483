"""Computing a study's tables, fits and analyses, each once and when it is first needed."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

import rlmem
from rlmem.core.errors import RlmemError, require_choice, suggest
from rlmem.core.result import Result
from rlmem.core.wording import count
from rlmem.data.read import Source
from rlmem.data.screening import missing_code
from rlmem.pipeline.table_step import Shaper
from rlmem.study.file.schema import DEFAULT_TASK, AnalysisSpec, FitSpec, Study, TableSpec
from rlmem.study.id_columns import id_columns
from rlmem.study.own_code import (
    PIPELINE_KINDS,
    TABLE_ARGUMENTS,
    OwnCode,
    analysis_function,
    as_table,
    checked_arguments,
    named_columns,
    settings_taken,
)
from rlmem.study.problems import BlockedError, Problems
from rlmem.study.sources import read_sources

MOST_NESTED_STEPS = 50
Made = TypeVar("Made")


class Steps:
    """One run of a study. Creating it checks every key and reads the files; fitting waits until it is asked for."""

    shaper_type: type[Shaper] = Shaper

    def __init__(
        self,
        study: Study,
        folder: Path,
        data_folder: Path,
        problems: Problems,
        settings: dict[str, Any],
        full: bool,
        loaded: tuple[OwnCode, dict[str, Source]] | None = None,
    ) -> None:
        """`settings` are passed to each function that takes them: the seed, and how to run many tasks.

        A variant of a study is given the code and files that are already `loaded`.
        """
        self.study = study
        self.problems = problems
        self.settings = settings
        self.data_folder, self.full = data_folder, full
        self.own_code = loaded[0] if loaded else OwnCode(folder)
        self.tables: dict[str, pd.DataFrame] = {}
        self.results: dict[str, Result] = {}
        self.notes: dict[str, list[str]] = {}
        self.tasks: dict[str, rlmem.Task] = {}
        self.calls: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {}
        self._open: list[str] = []
        self._reads: dict[str, dict[str, None]] = {}  # the tables and results whose tables each step read, in order
        for name, task in study.all_tasks.items():
            with problems.at(study.task_address(name)):
                self.tasks[name] = rlmem.Task(**checked_arguments(rlmem.Task, task.arguments))
        for name, spec in study.all_calls.items():
            with problems.at(study.address(name)):
                self.calls[name] = self._call(spec, full)
        self.id_columns = id_columns(study, problems)
        self.shaper = self.shaper_type(self.table, self.id_columns, problems)
        self.sources = loaded[1] if loaded else read_sources(study, data_folder, self.id_columns, problems)

    def table(self, name: object) -> pd.DataFrame:
        """A table of the study, a result's table, or one of its details (`rstd.trials`)."""
        owner, _, part = str(name).partition(".")
        if self._open:
            self._reads.setdefault(self._open[-1], {})[owner] = None
        if owner in self.study.all_calls:
            result = self.result(owner)
            parts = {"table": result.table} | result.details
            require_choice(f'the tables of "{owner}"', part or "table", parts)
            return parts[part or "table"]
        if not isinstance(name, str) or name not in self.study.all_tables:
            known = [*self.study.all_tables, *self.study.all_calls]
            raise RlmemError(f'there is no table "{name}". {suggest(name, known)}')
        return self._once(name, self.tables, self._build)

    def result(self, name: object) -> Result:
        if not isinstance(name, str) or name not in self.study.all_calls:
            raise RlmemError(f'there is no fit or analysis "{name}". {suggest(name, self.study.all_calls)}')
        return self._once(name, self.results, self._compute)

    def sampled_behind(self, name: object, own: bool = False) -> list[Any]:
        """The hierarchical results that a step draws on, however indirectly. Their `caveats` hold for it too."""
        names = [str(name).partition(".")[0]]
        for reader in names:  # grows as it is read
            names += [read for read in self._reads.get(reader, ()) if read not in names]
        return [self.results[read] for read in names[not own :] if read in self.results and self.results[read].caveats]

    def resolved(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments, with the table, result or task in place of each name of one."""
        named = [key for key in TABLE_ARGUMENTS if key == "data" or isinstance(arguments.get(key), str)]
        found: dict[str, Any] = {key: self.table(arguments[key]) for key in named if key in arguments}
        if "fit" in arguments:
            found["fit"] = self.result(arguments["fit"])
        if "fits" in arguments:
            fits = arguments["fits"]
            if not isinstance(fits, list | dict):
                raise RlmemError(f"fits should be a list of names, not {fits!r}.")
            titled = fits.items() if isinstance(fits, dict) else [(str(name), name) for name in fits]
            found["fits"] = {title: self.result(name) for title, name in titled}
        if "task" in arguments:
            found["task"] = _made(self.tasks, arguments["task"])
        return arguments | found

    def analyse(self, name: str, function: Callable[..., Any], arguments: dict[str, Any]) -> Result:
        if name in self.study.analyses and self.study.analyses[name].kind in PIPELINE_KINDS:
            from rlmem.study.tracing import traced

            arguments = arguments | {"fit": traced(self, self.calls[name][1]["fit"])}
        result = self._run(function, arguments)
        if not isinstance(result, Result):
            raise RlmemError(f"the function must return an rlmem.Result, not {type(result).__name__}.")
        return result

    def from_python(self, spec: TableSpec) -> pd.DataFrame:
        function = self.own_code.find(str(spec.python))
        # Copies, so that a function cannot change a table that other steps use.
        tables = [self.table(name).copy() for name in spec.inputs]
        try:
            filled = inspect.signature(function).bind_partial(*tables).arguments
        except TypeError as error:
            raise RlmemError(f"{spec.python} cannot be called with {count(len(tables), 'input')}: {error}.") from None
        checked_arguments(function, {}, supplied=(*filled, *self.settings))
        data = self._run(functools.partial(function, *tables), {})
        if not isinstance(data, pd.DataFrame):
            raise RlmemError(f"{spec.python} must return a DataFrame, not {type(data).__name__}.")
        return as_table(data)

    def _once(self, name: str, store: dict[str, Made], make: Callable[[str], Made]) -> Made:
        if name in self._open:
            raise RlmemError(f"these need each other: {' -> '.join([*self._open[self._open.index(name) :], name])}.")
        if len(self._open) >= MOST_NESTED_STEPS:
            raise RlmemError(f"more than {MOST_NESTED_STEPS} steps depend on one another in a chain.")
        if name not in self.notes:
            self.notes[name] = []
            self._open.append(name)
            with self.problems.at(self.study.address(name)):
                store[name] = make(name)
            self._open.pop()
        return _made(store, name)

    def _build(self, name: str) -> pd.DataFrame:
        spec = self.study.all_tables[name]
        if spec.file is not None:
            source = _made(self.sources, name)
            self.notes[name] += [*source.notes, *source.doubts.values()]
            data = source.data
        else:
            data = self.from_python(spec) if spec.python is not None else self.table(spec.table)
        return self.shaper.shape(name, self.study.address(name), data, spec, self.notes[name])

    def _compute(self, name: str) -> Result:
        function, stated = _made(self.calls, name)
        arguments = self.resolved(stated)
        if name in self.study.analyses and "data" in arguments:
            if where := self.study.analyses[name].where:
                arguments["data"] = self.shaper.subset(arguments["data"], where, self.notes[name])
            self._refuse_codes(name, arguments)
        return self.analyse(name, function, arguments)

    def _refuse_codes(self, name: str, arguments: dict[str, Any]) -> None:
        """A time of -1 that reached an analysis would pass for a measurement."""
        doubted = {column for source in self.sources.values() for column in source.doubts} - self.id_columns
        for column in named_columns(arguments) if doubted else ():
            if (
                column in doubted
                and column in arguments["data"]
                and (doubt := missing_code(column, arguments["data"][column]))
            ):
                self.problems.add(
                    self.study.address(name), f"{doubt} If it is real, copy the column under another name."
                )

    def _run(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        with self.own_code.reported():
            return function(**settings_taken(function, self.settings) | arguments)

    def _call(self, spec: FitSpec | AnalysisSpec, full: bool) -> tuple[Callable[..., Any], dict[str, Any]]:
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
            if not self.study.all_tasks:
                raise RlmemError("this needs a [task] section, which names the columns of the learning trials.")
            require_choice("task", arguments["task"], self.study.all_tasks)
            if "data" in takes:
                arguments.setdefault("data", self.study.all_tasks[arguments["task"]].table)
        if isinstance(arguments.get("model"), str) and ":" in arguments["model"]:
            arguments["model"] = self.own_code.find(arguments["model"])
        if isinstance(spec, AnalysisSpec) and spec.where and "data" not in arguments:
            raise RlmemError("where selects rows of data, which this analysis does not have.")
        usual, longer = (checked_arguments(function, arguments | extra) for extra in ({}, spec.full))
        return function, longer if full else usual


def _made(store: dict[str, Made], name: str) -> Made:
    """Something can be absent only in a check, which has gone on past the problem with it."""
    if name not in store:
        raise BlockedError
    return store[name]
