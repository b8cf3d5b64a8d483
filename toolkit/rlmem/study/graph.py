"""From a study file to its graph of steps. Whatever is wrong with a key is found here, before any data are read."""

import inspect
from collections.abc import Iterable
from typing import Any

from rlmem.core.arguments import as_list
from rlmem.core.errors import RlmemError, require_choice, suggest
from rlmem.core.problems import BlockedError, Problems
from rlmem.core.registry import Analysis, parameters_of
from rlmem.core.wording import count
from rlmem.formula import parse_formula
from rlmem.formula.evaluation import require_functions
from rlmem.formula.syntax import parse
from rlmem.learning.task.task import Task
from rlmem.pipeline.steps import Graph, Step, owner_of
from rlmem.pipeline.table_spec import TableSpec
from rlmem.pipeline.table_step import TableStep
from rlmem.report.analyses import all_analyses, find_analysis
from rlmem.study.call_step import CallStep, named_results, named_tables, require_payoffs
from rlmem.study.file.keys import checked_arguments
from rlmem.study.file.schema import DEFAULT_TASK, AnalysisSpec, FitSpec, Study
from rlmem.study.own_code import OwnCode
from rlmem.study.pipeline_step import PipelineStep

MOST_NESTED_STEPS = 50
RUN_SETTINGS = ("seed", "jobs")


def study_graph(
    study: Study, own_code: OwnCode, full: bool, problems: Problems, targets: Iterable[str] | None = None
) -> Graph:
    """The steps that `targets` need, or all of them. If `problems` collects, a faulty step is left out."""
    builder = _Builder(study, own_code, full, problems)
    if targets is None:
        for name in study.all_tasks:
            builder.task(name)
    for name in [*study.all_tables, *study.all_calls] if targets is None else targets:
        builder.add(name, [])
    return Graph(builder.steps.values())


def require_table(study: Study, address: object) -> None:
    if not isinstance(address, str) or not (address in study.all_tables or owner_of(address) in study.all_calls):
        raise RlmemError(f'there is no table "{address}". {suggest(address, [*study.all_tables, *study.all_calls])}')


def require_result(study: Study, name: object) -> None:
    if not isinstance(name, str) or name not in study.all_calls:
        raise RlmemError(f'there is no fit or analysis "{name}". {suggest(name, study.all_calls)}')


def require_expression(expression: str | None) -> None:
    if expression:
        require_functions(parse(expression, "expression"))


def require_term(term: str, step: Step | None) -> None:
    """Refuse a term that the step's formula cannot give, as far as can be told without a factor's levels."""
    if not isinstance(step, CallStep) or not step.analysis.has_terms or term == "(Intercept)" or "|" in term:
        return
    formula = step.arguments["formula"]
    labels = parse_formula(formula).fixed.labels
    # A coefficient is named after its variables, with a level after each factor. A level may itself hold a colon.
    variables = tuple(variable for label in labels for variable in label.split(":"))
    rest = next((part for part in term.split(":") if part not in variables), None)
    if rest is not None and not rest.startswith(variables):
        raise RlmemError(f'term: "{term}" is not in the formula {formula}. {suggest(term, labels)}')


class _Builder:
    def __init__(self, study: Study, own_code: OwnCode, full: bool, problems: Problems) -> None:
        self.study, self.own_code, self.full, self.problems = study, own_code, full, problems
        self.steps: dict[str, Step] = {}
        self.tasks: dict[str, Task | None] = {}
        self.seen: set[str] = set()

    def task(self, name: str) -> Task | None:
        if name not in self.tasks:
            self.tasks[name] = None
            with self.problems.at(self.study.task_address(name)):
                self.tasks[name] = Task(**checked_arguments(Task, self.study.all_tasks[name].arguments))
        return self.tasks[name]

    def add(self, name: str, waiting: list[str]) -> None:
        """Add a step after those that it needs. The steps that are `waiting` need it in turn."""
        if name in waiting:
            raise RlmemError(f"these need each other: {' -> '.join([*waiting[waiting.index(name) :], name])}.")
        if len(waiting) >= MOST_NESTED_STEPS:
            raise RlmemError(f"more than {MOST_NESTED_STEPS} steps depend on one another in a chain.")
        if name in self.seen:
            return
        self.seen.add(name)
        place = self.study.address(name)
        with self.problems.at(place):
            if name in self.study.all_calls:
                step: Step = self._call_step(name, place, self.study.all_calls[name])
            else:
                step = self._table_step(name, place, self.study.all_tables[name])
            for needed in step.needs:
                self.add(needed, [*waiting, name])
            self.steps[name] = self._with_fits(step) if isinstance(step, CallStep) else step

    def _table_step(self, name: str, place: str, spec: TableSpec) -> TableStep:
        for address in spec.reads:
            require_table(self.study, address)
        with self.problems.at(place):
            require_expression(spec.where)
        for key, expressions in (("columns", spec.columns), ("summarise", spec.summarise)):
            for column, expression in expressions.items():
                with self.problems.at(f"{place}.{key}.{column}"):
                    require_expression(expression)
        function = None
        if spec.python is not None:
            function = self.own_code.function(spec.python)
            try:
                filled = inspect.signature(function).bind_partial(*spec.inputs).arguments
            except TypeError as error:
                inputs = count(len(spec.inputs), "input")
                raise RlmemError(f"{spec.python} cannot be called with {inputs}: {error}.") from None
            checked_arguments(function, {}, supplied=(*filled, *RUN_SETTINGS))
        settings = repr(spec.model_dump(exclude={"title"}))
        return TableStep(name=name, place=place, reads=spec.reads, settings=settings, spec=spec, function=function)

    def _call_step(self, name: str, place: str, spec: FitSpec | AnalysisSpec) -> CallStep:
        kind, analysis = self._analysis(spec)
        stated, where = spec.arguments, spec.where if isinstance(spec, AnalysisSpec) else None
        if isinstance(spec, FitSpec):
            stated["task"] = spec.task
        if self.study.inference and "inference" in parameters_of(analysis.function):
            stated.setdefault("inference", self.study.inference)
        # Both are checked, so that a mistake in `full` does not wait for the long run.
        usual = self._arguments(kind, analysis, stated)
        longer = self._arguments(kind, analysis, stated | spec.full) if spec.full else usual
        arguments = longer if self.full else usual
        if where and "data" not in arguments:
            raise RlmemError("where selects rows of data, which this analysis does not have.")
        require_expression(where)
        task_name = (stated | spec.full if self.full else stated).get("task", DEFAULT_TASK)
        task = self.study.all_tasks[task_name] if "task" in arguments else None
        return CallStep(
            name=name,
            place=place,
            reads=(*named_tables(arguments).values(), *named_results(arguments)),
            settings=repr([spec.model_dump(exclude={"title"}), task, arguments.get("inference")]),
            kind=kind,
            analysis=analysis,
            arguments=arguments,
            where=where,
            task_place=self.study.task_address(task_name) if task else "",
            own_files=tuple(map(str, self.own_code.modules)),
        )

    def _analysis(self, spec: FitSpec | AnalysisSpec) -> tuple[str, Analysis]:
        kind = spec.kind if isinstance(spec, AnalysisSpec) else "fit_learning"
        if ":" in kind:
            return "", Analysis(function=self.own_code.function(kind))
        analysis = find_analysis(kind)
        if analysis is None or (isinstance(spec, AnalysisSpec) and not analysis.in_study):
            require_choice("kind", kind, sorted(name for name, each in all_analyses().items() if each.in_study))
        assert analysis is not None
        return kind, analysis

    def _arguments(self, kind: str, analysis: Analysis, stated: dict[str, Any]) -> dict[str, Any]:
        arguments, takes = dict(stated), parameters_of(analysis.function)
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
        analysis.require_choices(arguments)
        arguments = checked_arguments(analysis.function, arguments)
        for address in named_tables(arguments).values():
            require_table(self.study, address)
        for result in named_results(arguments):
            require_result(self.study, result)
        if kind and "formula" in arguments:
            require_functions(parse_formula(arguments["formula"]).tree)
        if "task" in arguments:
            arguments["task"] = self.task(arguments["task"])
            if arguments["task"] is None:
                raise BlockedError
        analysis.require_settings(arguments)
        return arguments

    def _with_fits(self, step: CallStep) -> CallStep:
        """The step, checked against the fits that it is given."""
        for name in named_results(step.arguments):
            fit = self.steps.get(name)
            if not isinstance(fit, CallStep):
                raise BlockedError
            if fit.kind:
                _require_suitable(step, fit)
        if step.analysis.trace is None:
            return step
        behind = Graph(self.steps.values()).upstream(step.reads)
        if any(needed not in behind.steps for earlier in behind for needed in earlier.needs):
            raise BlockedError
        return PipelineStep(**vars(step), behind=behind)


def _require_suitable(step: CallStep, fit: CallStep) -> None:
    if step.analysis.fit_kinds and fit.kind not in step.analysis.fit_kinds:
        needed = " or ".join(step.analysis.fit_kinds)
        raise RlmemError(f'{step.kind} needs a result of {needed}, and "{fit.name}" is of {fit.kind}.')
    if step.analysis.simulates and fit.kind == "fit_learning":
        require_payoffs([fit])
    if not step.kind or not fit.analysis.has_terms:
        return
    for term in as_list(step.arguments.get("term")):
        require_term(term, fit)
    formula = parse_formula(fit.arguments["formula"])
    known = dict.fromkeys([*formula.columns, *(variable.text for variable in formula.predictors)])
    for key in step.analysis.fit_columns:
        for column in as_list(step.arguments.get(key)):
            require_choice(key, column, known)
