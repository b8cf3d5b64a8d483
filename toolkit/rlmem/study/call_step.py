"""The step that calls an analysis, or fits a learning model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.columns import complete_rows
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.own_result import tidied
from rlmem.core.participants import with_participants
from rlmem.core.registry import TABLE_ARGUMENTS, Analysis, settings_taken
from rlmem.core.result import Result
from rlmem.core.suspects import code_doubts
from rlmem.formula import parse_formula
from rlmem.pipeline.steps import MAIN_TABLE, ROWS, Made, Step, Work
from rlmem.pipeline.table_step import Draft
from rlmem.study.foresight import foresee
from rlmem.study.own_code import reported


def named_tables(arguments: dict[str, Any]) -> dict[str, Any]:
    """The addresses of the tables in a call, by argument. Any but `data` may hold values instead."""
    given = {key: arguments[key] for key in TABLE_ARGUMENTS if key in arguments}
    return {key: value for key, value in given.items() if key == "data" or isinstance(value, str)}


def named_results(arguments: dict[str, Any]) -> list[Any]:
    return [*([arguments["fit"]] if "fit" in arguments else []), *_titled_fits(arguments).values()]


def _titled_fits(arguments: dict[str, Any]) -> dict[str, Any]:
    fits = arguments.get("fits", {})
    if not isinstance(fits, list | dict):
        raise RlmemError(f"fits should be a list of names, not {fits!r}.")
    return fits if isinstance(fits, dict) else {str(name): name for name in fits}


def resolved(arguments: dict[str, Any], where: str | None, work: Work) -> tuple[dict[str, Any], Draft]:
    """The arguments, with the table or result in place of each name of one; and the draft of `data`."""
    found: dict[str, Any] = {key: work.table(address) for key, address in named_tables(arguments).items()}
    found |= _fits(arguments, lambda name: work.of(name).result)
    if "data" not in arguments:
        return arguments | found, Draft(pd.DataFrame(), work)
    draft = Draft.of(arguments["data"], work)
    draft.select(where)
    return arguments | found | {"data": with_participants(draft.data, work.participants)}, draft


def _fits(arguments: dict[str, Any], known: Callable[[str], object]) -> dict[str, Any]:
    """`fit` and `fits`, with what is `known` of each name in its place."""
    found: dict[str, Any] = {"fit": known(arguments["fit"])} if "fit" in arguments else {}
    if "fits" in arguments:
        found["fits"] = {title: known(name) for title, name in _titled_fits(arguments).items()}
    return found


@dataclass(frozen=True, kw_only=True, eq=False)
class CallStep(Step):
    """`arguments` are checked, and hold the names of tables and results.

    Attributes:
        kind: That of a registered analysis, or "" for a function of the user's own.
        task_place: Where the study file defines its task, if it has one.
        own_files: The user's Python files that it may run.
    """

    kind: str
    analysis: Analysis
    arguments: dict[str, Any]
    where: str | None = None
    task_place: str = ""
    own_files: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        """Those of `data` that its arguments name."""
        formula = self.arguments.get("formula")
        in_formula = parse_formula(formula).columns if isinstance(formula, str) else ()
        return list(dict.fromkeys([*self.analysis.named_columns(self.arguments), *in_formula]))

    def make(self, work: Work) -> Made:
        arguments, draft = self.prepared(work)
        result = self.call(arguments, work.settings)
        return Made(tables={MAIN_TABLE: result.table} | result.details, result=result, notes=tuple(draft.notes))

    def prepared(self, work: Work) -> tuple[dict[str, Any], Draft]:
        arguments, draft = resolved(self.arguments, self.where, work)
        # Any text that a function of the user's own is given may name a column.
        given = [] if self.kind else [text for value in self.arguments.values() for text in as_list(value)]
        for doubt in code_doubts(draft.data, [*self.columns, *(one for one in given if isinstance(one, str))]).values():
            work.problems.add(self.place, doubt)
        return arguments, draft

    def call(self, arguments: dict[str, Any], settings: Mapping[str, Any]) -> Result:
        function = self.analysis.function
        if not self.kind:  # so that it cannot change a table that other steps use
            arguments = {key: _copied(value) for key, value in arguments.items()}
        with reported(self.own_files):
            result = function(**settings_taken(function, settings) | arguments)
        if not isinstance(result, Result):
            raise RlmemError(f"the function must return an rlmem.Result, not {type(result).__name__}.")
        return result if self.kind else tidied(result)

    def rehearse(self, work: Work) -> Made:
        arguments, draft = self.prepared(work)
        unknown = Made(notes=tuple(draft.notes), partial=True)
        if not self.kind or not require_each(draft.data, self.columns, self.place, work):
            return unknown
        awaits_columns = bool(draft.pending.intersection([*self.columns, ROWS]))
        awaits_results = any(work.of(name).partial for name in named_results(self.arguments))
        if self.analysis.quick and awaits_columns:
            foresee(lambda data: self.call(arguments | {"data": data}, work.settings), draft, self.columns)
        elif self.analysis.quick and not awaits_results:
            made = self.make(work)
            assert made.result is not None
            return replace(made, notes=(*made.notes, *made.result.notes))
        notes = [*draft.notes, *complete_rows(draft.data, self.columns)[1]]
        if self.analysis.rehearse is None:
            return replace(unknown, notes=tuple(notes))
        arguments |= _fits(self.arguments, lambda name: work.of(name).result or work.of(name).rehearsal)
        known = self.analysis.rehearse(self.analysis.with_defaults(arguments), draft.pending)
        for problem in known.problems:
            work.problems.add(self.task_place, problem)
        notes += [*known.notes, *known.warnings]
        made = replace(unknown, tables=known.tables, pending=known.pending, notes=tuple(notes), warnings=known.warnings)
        return made if known.model is None or ROWS in draft.pending else replace(made, rehearsal=known)


def require_each(data: pd.DataFrame, columns: list[str], place: str, work: Work) -> bool:
    """Whether `data` has all the columns. Each one that it lacks is a problem of its own."""
    absent = [column for column in columns if column not in data]
    for column in absent:
        with work.problems.at(place):
            require_columns(data, [column])
    return not absent


def require_payoffs(fits: list[CallStep]) -> None:
    """One of these learning fits is to be simulated. A model of the user's own may set the outcomes itself."""
    tasks = [fit.arguments["task"] for fit in fits]
    built_in = all(isinstance(fit.arguments["model"], str) for fit in fits)
    if built_in and all(task.choice and task.payoffs is None for task in tasks):
        raise RlmemError(f"simulating choices needs payoffs in [{fits[0].task_place}]: what each option pays.")


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, pd.DataFrame) else value
