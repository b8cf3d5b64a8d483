"""Running many specifications. What they have in common is computed once, and their last step on the workers."""

from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from rlmem.core.console import progress_bar
from rlmem.core.errors import RlmemError, suggest
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.problems import failure_text
from rlmem.core.registry import refuse_shrunken
from rlmem.core.result import P_WITH_SLOPE, Result, same_term
from rlmem.pipeline.steps import Work
from rlmem.report.text.curve_summary import TEST_COLUMNS
from rlmem.report.text.sentences import main_effect, statistic_name
from rlmem.study.call_step import CallStep, named_tables
from rlmem.study.reuse.earlier_work import EarlierWork
from rlmem.study.robustness.specifications import Specification
from rlmem.study.robustness.stages import Stages

FITS_PER_TASK = 8
KEPT_OUTCOMES = "specifications"
MOST_BYTES_WAITING = 2**28  # of tables that are ready for the workers

Outcome = dict[str, Any]


class _Call(NamedTuple):
    """The last step of the specification with this number, with all that a worker needs to compute it."""

    number: int
    step: CallStep
    arguments: dict[str, Any]
    term: str | None


class _Doubts(NamedTuple):
    """About a specification's earlier steps: those that did not converge, and their caveats."""

    unsettled: list[str]
    caveats: list[str]


@dataclass
class _Waiting:
    """Calls for the workers, grouped by the data that they share, which then travel once for several."""

    groups: dict[str, list[_Call]] = field(default_factory=dict)
    size: int = 0

    def add(self, number: int, specification: Specification, work: Work) -> None:
        step = specification.last
        with work.problems.at(step.place):
            arguments, _ = step.prepared(work)
            refuse_shrunken(step.analysis, arguments)  # a worker has not met the fit
        tables = named_tables(step.arguments)
        inputs = [specification.graph.fingerprints[name] for name in step.needs]
        group = self.groups.setdefault(repr([inputs, tables, step.where]), [])
        if group:
            arguments |= {key: group[0].arguments[key] for key in tables}
        else:
            self.size += sum(int(arguments[key].memory_usage().sum()) for key in tables)
        group.append(_Call(number, step, arguments, specification.term))

    def outcomes(self, settings: Mapping[str, Any]) -> Iterator[tuple[int, Outcome]]:
        groups = self.groups.values()
        tasks = [group[at : at + FITS_PER_TASK] for group in groups for at in range(0, len(group), FITS_PER_TASK)]
        fitted = partial(_fitted, settings={**settings, "jobs": 1})
        for answers in run_tasks(fitted, tasks, jobs=settings.get("jobs"), label="Specifications"):
            yield from answers


def outcomes(stages: Stages, specifications: list[Specification]) -> list[Outcome]:
    """For each specification, the test of its term, or a `failure` that says why there is none."""
    stages.keep_study()
    last_use = {key: number for number, each in enumerate(specifications) for key in each.graph.fingerprints.values()}
    found: dict[int, Outcome] = {}
    doubts: dict[int, _Doubts] = {}
    earlier, keys = stages.study.earlier, dict[int, str | None]()
    kept = earlier.get(KEPT_OUTCOMES) or {}
    numbered = iter(enumerate(specifications))
    while len(found) < len(specifications):
        waiting = _Waiting()
        with progress_bar() as progress:
            bar = progress.add_task("Shared stages", total=len(specifications), completed=len(found))
            for number, specification in numbered:
                try:
                    work = stages.up_to_last(specification)
                    keys[number] = _key(specification, work, earlier)
                    if keys[number] in kept:
                        found[number] = dict(kept[keys[number]])
                    else:
                        waiting.add(number, specification, work)
                    doubts[number] = _doubts(specification, work)
                except RlmemError as error:
                    found[number] = _failure(error)
                stages.made = {key: made for key, made in stages.made.items() if last_use.get(key, -1) > number}
                progress.advance(bar)
                if waiting.size > MOST_BYTES_WAITING:
                    break
        found.update(waiting.outcomes(stages.study.work.settings))
    earlier.put(
        KEPT_OUTCOMES, {key: found[number] for number, key in keys.items() if key and "estimate" in found[number]}
    )
    for number, (places, caveats) in doubts.items():
        found[number]["caveats"] = caveats
        if places and "estimate" in found[number]:
            notes = [found[number]["failure"], *(f"{place} did not converge." for place in places)]
            found[number] |= {"converged": False, "failure": " ".join(filter(None, notes))}
    return [found[number] for number in range(len(specifications))]


def _key(specification: Specification, work: Work, earlier: EarlierWork) -> str | None:
    """A function of the user's own has none, since a worker could open any file unseen."""
    key = earlier.key(specification.last, specification.graph, work) if specification.last.kind else None
    return key and f"{key} {specification.term}"


def _doubts(specification: Specification, work: Work) -> _Doubts:
    *earlier, _ = specification.graph
    results = {step.place: result for step in earlier if (result := work.made[step.name].result) is not None}
    unsettled = sorted(place for place, result in results.items() if result.unconverged)
    return _Doubts(unsettled, [caveat for result in results.values() for caveat in result.caveats])


def _fitted(calls: list[_Call], settings: Mapping[str, Any]) -> list[tuple[int, Outcome]]:
    answers = []
    for call in calls:
        try:
            answers.append((call.number, _outcome(call.step.call(call.arguments, settings), call.term)))
        except CancelledError:
            raise
        except Exception as error:
            answers.append((call.number, _failure(error)))
    return answers


def _outcome(result: Result, term: str | None) -> Outcome:
    if not {"term", "estimate", "p"} <= set(result.table):
        raise RlmemError("the analysis must give a table with term, estimate and p.")
    terms = result.table.term.astype(str)
    rows = result.table[[term is None or same_term(term, other) for other in terms]]
    if len(rows) != 1:
        missing = f'"{term}" is not one row of the result' if term else "it is missing, and the result has several"
        raise RlmemError(f"term: {missing}. {suggest(term, terms)}")
    row, converged = main_effect(result, rows.iloc[0]), not result.unconverged
    if pd.isna(row["estimate"]):
        raise RlmemError(" ".join([f'The data give no estimate of "{row["term"]}".', *result.notes]))
    return {column: float(row[column]) for column in (*TEST_COLUMNS, P_WITH_SLOPE) if pd.notna(row.get(column))} | {
        "term": str(row["term"]),
        "n": row.get("n", result.summary.get("n")),
        "converged": converged,
        "singular": bool(result.summary.get("singular", False)),
        "failure": "" if converged else "The model did not converge.",
        "statistic_name": statistic_name(result),
        "link": result.scale.link if result.scale.coefficients else "",
    }


def _failure(error: Exception) -> Outcome:
    return {"converged": False, "singular": False, "failure": f"Failed: {failure_text(error)}"}
