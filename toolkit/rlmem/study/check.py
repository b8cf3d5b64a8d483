"""Checking a study without fitting anything: every problem at once, and the rows that each step would drop."""

import re
from pathlib import Path

import pandas as pd

from rlmem.core.problems import Problems
from rlmem.core.result import Result
from rlmem.data.read import PathLike
from rlmem.formula import parse_formula
from rlmem.formula.values import level_text
from rlmem.pipeline.steps import Graph, Work
from rlmem.report.text.labels import USUAL
from rlmem.study import outline
from rlmem.study.call_step import CallStep
from rlmem.study.file.read import read_study
from rlmem.study.loading import LoadedStudy, load_study
from rlmem.study.missed_codes import settled_by_tasks
from rlmem.study.robustness.specifications import samples, specifications
from rlmem.study.robustness.stages import Stages
from rlmem.study.study_figures import figure_specs, rehearse_plot

MOST_LEVELS = 100
Remark = tuple[str, str, str]


def check_study(study: PathLike, *, data: PathLike | None = None) -> Result:
    """List every problem with a study file and its data that can be found without fitting.

    Args:
        study: The study file.
        data: The folder that the study's files are read from (default: the study file's own).

    Returns:
        `table` has `level`, `place` and `message`. A "problem" would stop a run. A "warning" deserves a look, such as
        IDs without a partner. A "note" counts rows or states a reading. An "unchecked" part awaits a fit or another
        part's repair. `summary` counts the problems and warnings.
    """
    path, problems = Path(study), Problems(collect=True)
    spec = read_study(path, problems)
    remarks: list[Remark] = []
    if spec is not None:
        loaded = load_study(spec, path, data, problems, {})
        with problems.at(""):
            outline.sections(loaded, figure_specs(loaded))
        _rehearse(loaded.graph, loaded.work)
        _rehearse_figures(loaded)
        _rehearse_findings(loaded)
        remarks = _check_labels(loaded) + _remarks(loaded)
        _check_alternatives(loaded)
    rows = [("problem", place, message) for place, message in problems.found] + remarks
    rows += [("unchecked", place, "Awaits a fit, or the repair of a part that it needs.") for place in problems.blocked]
    table = pd.DataFrame(rows, columns=["level", "place", "message"])
    counts = {f"{level}s": int((table.level == level).sum()) for level in ("problem", "warning")}
    return Result(table=table, summary=dict(counts), method="The study was checked without fitting any model.")


def _rehearse(graph: Graph, work: Work) -> None:
    for step in graph:
        if step.name not in work.made:
            with work.problems.at(step.place):
                work.made[step.name] = step.rehearse(work)


def _rehearse_figures(study: LoadedStudy) -> None:
    problems = study.work.problems
    faulty = {place for place, _ in problems.found}.union(problems.blocked)
    for name, figure in study.spec.figures.items():
        place = f"figures.{name}"
        if place in faulty:
            continue
        for plot in figure.panels:
            with problems.at(place):
                rehearse_plot(plot, place, study)


def _rehearse_findings(study: LoadedStudy) -> None:
    """A finding's term must be one that its analysis gives."""
    work = study.work
    faulty = {place for place, _ in work.problems.found}
    for number, finding in enumerate(study.spec.findings, 1):
        place, step = f"findings[{number}]", study.graph.steps.get(finding.analysis)
        if not isinstance(step, CallStep) or step.name not in work.made or faulty & {place, step.place}:
            continue
        model = step.arguments["fit"] if step.kind in outline.SAME_TESTS else step.name
        rehearsal = work.made[model].rehearsal
        with work.problems.at(place):
            if (result := work.made[step.name].result) is not None:
                outline.judged(finding, result)
            elif step.kind != "fit_learning" and rehearsal and finding.term is not None:
                rehearsal.model.require_term(finding.term)


def _remarks(study: LoadedStudy) -> list[Remark]:
    """The warnings, and then the notes."""
    settled = settled_by_tasks(study)
    remarks = [
        ("warning" if note in made.warnings else "note", study.graph.steps[name].place, note)
        for name, made in study.work.made.items()
        for note in made.notes
        if note not in settled
    ]
    return sorted(remarks, key=lambda remark: remark[0] == "note")


def _check_labels(study: LoadedStudy) -> list[Remark]:
    """A fit may yet bring the term or column that a label names, so before one, a stray label gets only a warning."""
    labels, problems = study.spec.labels, study.work.problems
    if not labels or problems.found:
        return []
    if not problems.blocked and not any(made.partial for made in study.work.made.values()):
        outline.check_labels(labels, study, problems)
        return []
    expected, stray = _expected_names(study), Problems(collect=True)
    outline.check_labels([name for name in labels if not expected.issuperset(name.split(":"))], study, stray)
    return [("warning", place, f"Unless a fit brings it, {message}") for place, message in stray.found]


def _expected_names(study: LoadedStudy) -> set[str]:
    """The words of the study's steps, and the terms that its formulas will give."""
    mentioned = re.findall(r"\w+", str(study.spec.model_dump(include={"tables", "joins", "fits", "analyses"})))
    formulas = [step.arguments.get("formula") for step in study.graph if isinstance(step, CallStep)]
    variables = [each for formula in formulas if isinstance(formula, str) for each in parse_formula(formula).predictors]
    # The term of a factor is its name and then a level, whatever the coding.
    levels = [
        f"{variable.text}{level_text(level)}"
        for variable in variables
        for made in study.work.made.values()
        for table in made.tables.values()
        for column in table.columns.intersection(list(variable.columns))
        for level in table[column].dropna().unique()[:MOST_LEVELS]
    ]
    return {*mentioned, *USUAL, *(variable.text for variable in variables), *levels}


def _check_alternatives(study: LoadedStudy) -> None:
    """Visit one specification for each alternative of each curve. A problem is told where it first appears."""
    if not study.spec.robustness:
        return
    stages, problems = Stages(study), study.work.problems
    stages.keep_study()
    planned = specifications(study)
    told = set(problems.found)
    for place, specification in samples(planned).items():
        own = Problems(collect=True)
        with problems.at(place):
            _rehearse(specification.graph, stages.work_for(specification, own))
        for part, message in (found for found in own.found if found not in told):
            problems.add(place, f"{part}: {message}")
        told.update(own.found)
        if own.blocked and not own.found:
            problems.blocked[f"robustness.{specification.curve}"] = None
