"""Running many variants of a study. What they have in common is computed once, and their last step on the workers."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from rlmem.core.console import progress_bar
from rlmem.core.errors import RlmemError, suggest
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.result import Result
from rlmem.data.read import Source
from rlmem.report.text.curve_summary import TEST_COLUMNS
from rlmem.report.text.sentences import statistic_name
from rlmem.study.file.schema import FILE_SETTINGS, Study
from rlmem.study.graph import Made, Steps
from rlmem.study.own_code import REFERENCES, settings_taken
from rlmem.study.problems import LocatedError, Problems, failure_text
from rlmem.study.robustness import settings as overrides
from rlmem.study.robustness.specifications import Specification, content_of, fingerprint, same_term, validated
from rlmem.study.sources import read_sources

FITS_PER_TASK = 8
MOST_BYTES_WAITING = 2**28  # of tables that are ready for the workers

Outcome = dict[str, Any]
Run = TypeVar("Run", bound=Steps)


class Stages:
    """The tables and results of a study and of its variants, by fingerprint."""

    def __init__(self, base: Steps) -> None:
        self.base = base
        self.made: dict[str, pd.DataFrame | Result] = {}
        self.failed: dict[str, str] = {}
        self.content = content_of(base.study)
        self.sources = {_files(base.study): base.sources}

    def steps(self, specification: Specification, kind: type[Run], problems: Problems) -> Run:
        """A run of the specification, which starts with whatever is already known."""
        study, base = specification.study(), self.base
        sources = self._sources(specification, study)
        folders = base.own_code.folder, base.data_folder
        steps = kind(study, *folders, problems, base.settings, base.full, loaded=(base.own_code, sources))
        steps.id_columns |= base.id_columns
        for name, key in specification.fingerprints().items():
            if (made := self.made.get(key)) is not None:
                steps.notes[name] = []
                (steps.results if isinstance(made, Result) else steps.tables)[name] = made
        return steps

    def keep(self, steps: Steps, fingerprints: dict[str, str]) -> None:
        self.made |= {fingerprints[name]: made for name, made in (steps.tables | steps.results).items()}

    def keep_base(self) -> None:
        """Take over what the study itself has computed by now."""
        parts = [(kind, name) for kind in overrides.NAMED_PARTS for name in self.content.get(kind, {})]
        self.keep(self.base, {part[1]: fingerprint(self.content, part) for part in parts})

    def _sources(self, specification: Specification, study: Study) -> dict[str, Source]:
        """Files are read again only if the specification reads others. Then all are, since IDs are replaced jointly."""
        files = _files(study)
        for read, sources in self.sources.items():
            if files <= read:
                return sources
        whole = validated(specification.content).model_copy(update={"robustness": self.base.study.robustness})
        sources = read_sources(whole, self.base.data_folder, self.base.id_columns, Problems())
        return self.sources.setdefault(_files(whole), sources)


def _files(study: Study) -> frozenset[tuple[str, str]]:
    settings = {"file", *FILE_SETTINGS}
    return frozenset(
        (name, repr(spec.model_dump(include=settings))) for name, spec in study.all_tables.items() if spec.file
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Call(Result):
    """Stands for the result of a specification's last step, and holds what a worker needs to compute it."""

    function: Callable[..., Any]
    arguments: dict[str, Any]


class Variant(Steps):
    """A run that stops short of its last step."""

    target = ""
    failed: dict[str, str]
    fingerprints: dict[str, str]

    def _run(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        if self._open[-1] != self.target:
            return super()._run(function, arguments)
        settings = settings_taken(function, self.settings | {"jobs": 1})
        return _Call(table=pd.DataFrame(), function=function, arguments=settings | arguments)

    def _once(self, name: str, store: dict[str, Made], make: Callable[[str], Made]) -> Made:
        """A stage that failed is not tried again."""
        key = self.fingerprints[name]
        if key not in self.failed:
            try:
                return super()._once(name, store, make)
            except Exception as error:
                self.failed[key] = failure_text(error)
        raise LocatedError(self.failed[key])


class _Doubts(NamedTuple):
    """About a specification's earlier steps: those that did not converge, and what limits a hierarchical fit."""

    unsettled: list[str]
    caveats: list[str]


@dataclass
class _Waiting:
    """Calls for the workers, grouped by the data that they share, which then travel once for several."""

    groups: dict[str, list[tuple[int, _Call, str | None]]] = field(default_factory=dict)
    size: int = 0

    def add(self, number: int, specification: Specification, call: _Call) -> None:
        own = specification.content["analyses"][specification.target[1]]
        inputs = {key: value for key, value in own.items() if key in (*REFERENCES, "where", "kind")}
        content = overrides.with_setting(specification.content, specification.target, inputs)
        group = self.groups.setdefault(fingerprint(content, specification.target), [])
        if group:
            call.arguments.update({key: group[0][1].arguments[key] for key in REFERENCES if key in call.arguments})
        else:
            tables = [value for value in call.arguments.values() if isinstance(value, pd.DataFrame)]
            self.size += sum(int(table.memory_usage().sum()) for table in tables)
        group.append((number, call, specification.term))

    def outcomes(self, jobs: int | None) -> Iterator[tuple[int, Outcome]]:
        groups = self.groups.values()
        tasks = [group[at : at + FITS_PER_TASK] for group in groups for at in range(0, len(group), FITS_PER_TASK)]
        for answers in run_tasks(_fitted, tasks, jobs=jobs, label="Specifications"):
            yield from answers


def outcomes(stages: Stages, specifications: list[Specification]) -> list[Outcome]:
    """For each specification, the test of its term, or a `failure` that says why there is none."""
    stages.keep_base()
    fingerprints = [specification.fingerprints() for specification in specifications]
    last_use = {key: number for number, keys in enumerate(fingerprints) for key in keys.values()}
    found: dict[int, Outcome] = {}
    doubts: dict[int, _Doubts] = {}
    numbers = iter(range(len(specifications)))
    while len(found) < len(specifications):
        waiting = _Waiting()
        with progress_bar() as progress:
            bar = progress.add_task("Shared stages", total=len(specifications), completed=len(found))
            for number in numbers:
                try:
                    call, doubts[number] = _prepared(stages, specifications[number], fingerprints[number])
                    waiting.add(number, specifications[number], call)
                except RlmemError as error:
                    found[number] = _failure(error)
                stages.made = {key: made for key, made in stages.made.items() if last_use.get(key, -1) > number}
                progress.advance(bar)
                if waiting.size > MOST_BYTES_WAITING:
                    break
        found.update(waiting.outcomes(stages.base.settings.get("jobs")))
    for number, (places, caveats) in doubts.items():
        found[number]["caveats"] = caveats
        if places and "estimate" in found[number]:
            notes = [found[number]["failure"], *(f"{place} did not converge." for place in places)]
            found[number] |= {"converged": False, "failure": " ".join(filter(None, notes))}
    return [found[number] for number in range(len(specifications))]


def _prepared(stages: Stages, specification: Specification, fingerprints: dict[str, str]) -> tuple[_Call, _Doubts]:
    """The last step, ready to call."""
    target = specification.target[1]
    stages.made.pop(fingerprints[target], None)
    steps = stages.steps(specification, Variant, Problems())
    steps.target, steps.failed, steps.fingerprints = target, stages.failed, fingerprints
    try:
        call = steps.result(target)
    finally:
        steps.results.pop(target, None)
        stages.keep(steps, fingerprints)
    assert isinstance(call, _Call)
    unsettled = [name for name, result in steps.results.items() if result.summary.get("converged") is False]
    caveats = [caveat for result in steps.results.values() for caveat in getattr(result, "caveats", ())]
    return call, _Doubts(sorted(map(steps.study.address, unsettled)), caveats)


def _fitted(calls: list[tuple[int, _Call, str | None]]) -> list[tuple[int, Outcome]]:
    answers = []
    for number, call, term in calls:
        # Copies, so that a user's function cannot change a table that other specifications use.
        tables = {key: value.copy() for key, value in call.arguments.items() if isinstance(value, pd.DataFrame)}
        try:
            answers.append((number, _outcome(call.function(**call.arguments | tables), term)))
        except CancelledError:
            raise
        except Exception as error:
            answers.append((number, _failure(error)))
    return answers


def _outcome(result: Result, term: str | None) -> Outcome:
    if not isinstance(result, Result) or not {"term", "estimate", "p"} <= set(result.table):
        raise RlmemError("the analysis must give a table with term, estimate and p.")
    terms = result.table.term.astype(str)
    rows = result.table[[term is None or same_term(term, other) for other in terms]]
    if len(rows) != 1:
        missing = f'"{term}" is not one row of the result' if term else "it is missing, and the result has several"
        raise RlmemError(f"term: {missing}. {suggest(term, terms)}")
    row, converged = rows.iloc[0], bool(result.summary.get("converged", True))
    if pd.isna(row["estimate"]):
        raise RlmemError(" ".join([f'The data give no estimate of "{row["term"]}".', *result.notes]))
    return {column: float(row[column]) for column in TEST_COLUMNS if pd.notna(row.get(column))} | {
        "term": str(row["term"]),
        "n": row.get("n", result.summary.get("n")),
        "converged": converged,
        "singular": bool(result.summary.get("singular", False)),
        "failure": "" if converged else "The model did not converge.",
        "statistic_name": statistic_name(result),
        "link": result.summary.get("link"),
    }


def _failure(error: Exception) -> Outcome:
    return {"converged": False, "singular": False, "failure": f"Failed: {failure_text(error)}"}
