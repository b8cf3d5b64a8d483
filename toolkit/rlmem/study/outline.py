"""What the report shows and in which order: findings, sections and labels, checked against the study."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from rlmem.core.errors import RlmemError, require_choice, suggest
from rlmem.core.problems import Problems
from rlmem.core.result import Result, same_term
from rlmem.pipeline.corrected_model import CORRECTED
from rlmem.report.document import Entry, Finding, Section
from rlmem.report.figures.building import usual_figure_name
from rlmem.report.text.sentences import coefficients_of, judge
from rlmem.study.call_step import CallStep
from rlmem.study.file.schema import FindingSpec, Study
from rlmem.study.graph import require_term
from rlmem.study.loading import LoadedStudy

MOST_ROWS_WITH_LABELS = 1000
# These test a model's own coefficients in another way.
SAME_TESTS = ("permutation_test", "parametric_bootstrap")


def sections(loaded: LoadedStudy, figures: Collection[str]) -> list[Section]:
    """The study's sections, then whatever they leave out, so that no result or warning goes unseen."""
    study = loaded.spec
    placed: list[str] = []
    for number, section in enumerate(study.sections, 1):
        for name in [*section.show, *section.folded]:
            require_choice(f"sections[{number}]", name, [*study.fits, *study.analyses, *figures, *study.all_tables])
            if name in placed:
                raise RlmemError(f'sections[{number}]: "{name}" is already shown; each result has one place.')
            placed.append(name)
    for number, finding in enumerate(study.findings, 1):
        require_choice(f"findings[{number}].analysis", finding.analysis, [*study.fits, *study.analyses])
        if finding.term is not None:
            with loaded.work.problems.at(f"findings[{number}]"):
                require_term(finding.term, loaded.graph.steps.get(finding.analysis))

    def with_figures(calls: Collection[str]) -> list[str]:
        return [name for call in calls for name in (call, usual_figure_name(call)) if name == call or name in figures]

    rest = {
        "Learning models": with_figures(study.fits),
        "Further results" if study.sections else "Results": with_figures(study.analyses),
        "Figures": list(study.figures),
    }
    stated = [Section(**section.model_dump()) for section in study.sections]
    return stated + [
        Section(title, show=left)
        for title, names in rest.items()
        if (left := [name for name in names if name not in placed])
    ]


def title_of(name: str, study: LoadedStudy) -> str:
    """A corrected model that has neither title nor label is called after the model that it corrects."""
    spec, step = (study.spec.all_calls | study.spec.all_tables)[name], study.graph.steps.get(name)
    if spec.title or name in study.spec.labels or not (isinstance(step, CallStep) and step.kind == "corrected_model"):
        return spec.title or name
    return corrected_title(step.arguments["fit"], study)


def corrected_title(model: str, study: LoadedStudy) -> str:
    title = title_of(model, study)
    return f"{study.spec.labels.get(title, title)}, {CORRECTED}"


def findings(study: Study, entries: Mapping[str, Entry], problems: Problems) -> list[Finding]:
    """The study's claims, less any that cannot be judged."""
    sound = []
    for number, spec in enumerate(study.findings, 1):
        with problems.at(f"findings[{number}]"):
            result = entries[spec.analysis].result
            if result.kind in SAME_TESTS:
                model = study.all_calls[spec.analysis].model_dump()["fit"]
                sound.append(judged(_by_coefficient(spec, entries[model].result), result))
            else:
                sound.append(judged(spec, result))
    return sound


def _by_coefficient(spec: FindingSpec, model: Result) -> FindingSpec:
    """A whole term stands for its only coefficient, unless the claim has a sign, which would depend on the levels."""
    own = coefficients_of(model, spec.term) if spec.term and not spec.direction else []
    return spec.model_copy(update={"term": own[0]}) if len(own) == 1 else spec


def judged(spec: FindingSpec, result: Result) -> Finding:
    """The finding, with its term as the result spells it. One that the result cannot judge is refused."""
    spellings = [term for term in map(str, result.table.get("term", ())) if spec.term and same_term(term, spec.term)]
    finding = replace(Finding(**spec.model_dump()), term=next(iter(spellings), spec.term))
    judge(finding, result)
    return finding


def check_labels(labels: Collection[str], study: LoadedStudy, problems: Problems) -> None:
    """A label that names nothing is a slip, and the thing that it was meant for would go unlabelled."""
    tables = [table for made in study.work.made.values() for table in made.tables.values()]
    unused = set(labels).difference(study.spec.all_calls, study.spec.all_tables, *(table.columns for table in tables))
    known: set[str] = set()
    for table in tables if unused else []:
        known.update(table.columns)
        for _, column in table.select_dtypes(exclude="number").items():
            known.update(
                part
                for value in column.dropna().unique()[:MOST_ROWS_WITH_LABELS]
                for part in [str(value), *str(value).split(":")]
            )
    for name in sorted(unused - known):
        problems.add("labels", f'"{name}" is not a column, term or level of this study. {suggest(name, sorted(known))}')
