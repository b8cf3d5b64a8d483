"""What the report shows and in which order: findings, sections and labels, checked against the study."""

from collections.abc import Mapping

from rlmem.core.errors import RlmemError, require_choice, suggest
from rlmem.report.document import Entry, Finding, Section
from rlmem.report.text.labels import labelled
from rlmem.report.text.sentences import judge
from rlmem.study.file.schema import FigureSpec, Study
from rlmem.study.graph import Steps
from rlmem.study.problems import Problems
from rlmem.study.robustness.specifications import require_term
from rlmem.study.study_figures import usual_figure_name

MOST_HEADLINES = 8
MOST_ROWS_WITH_LABELS = 1000


def sections(study: Study, figures: Mapping[str, FigureSpec], problems: Problems) -> list[Section]:
    """The study's sections, then whatever they leave out, so that no result or warning goes unseen."""
    placed: list[str] = []
    for number, section in enumerate(study.sections, 1):
        for name in [*section.show, *section.folded]:
            require_choice(f"sections[{number}]", name, [*study.fits, *study.analyses, *figures, *study.all_tables])
            if name in placed:
                raise RlmemError(f'sections[{number}]: "{name}" is already shown; each result has one place.')
            placed.append(name)
    for number, finding in enumerate(study.findings, 1):
        require_choice(f"findings[{number}].analysis", finding.analysis, [*study.fits, *study.analyses])
        if finding.term is not None and finding.analysis in study.analyses:
            analysis = study.analyses[finding.analysis]
            with problems.at(f"findings[{number}]"):
                require_term(finding.term, analysis.arguments | {"kind": analysis.kind})
    with_figures = [name for analysis in study.analyses for name in (analysis, usual_figure_name(analysis))]
    rest = {
        "Learning models": list(study.fits),
        "Further results" if study.sections else "Results": [
            name for name in with_figures if name in study.analyses or name in figures
        ],
        "Figures": list(study.figures),
    }
    stated = [Section(**section.model_dump()) for section in study.sections]
    return stated + [
        Section(title, show=left)
        for title, names in rest.items()
        if (left := [name for name in names if name not in placed])
    ]


def findings(study: Study, entries: Mapping[str, Entry], problems: Problems) -> list[Finding]:
    """The study's claims, less any that cannot be judged. One that states none gets each analysis's headline test."""
    if not study.findings:
        return [finding for name in study.analyses for finding in headlines(name, entries[name], study.labels)]
    sound = []
    for number, spec in enumerate(study.findings, 1):
        with problems.at(f"findings[{number}]"):
            finding = Finding(**spec.model_dump())
            judge(finding, entries[finding.analysis].result)
            sound.append(finding)
    return sound


def headlines(name: str, entry: Entry, labels: Mapping[str, str]) -> list[Finding]:
    """The test that an analysis is usually run for; in a regression, its terms of the highest order."""
    result = entry.result

    def word(key: str) -> str:
        return labelled(result.summary[key], labels)

    if "conclusion" in result.summary:
        tested = [result.summary["term"]] if "term" in result.summary else list(result.table.get("term", []))
        about = f" ({labelled(tested[0], labels)})" if len(tested) == 1 else ""
        return [Finding(f"{entry.title}{about}", name)]
    if entry.result.kind == "two_lines":
        return [Finding(f"The slope of {word('y')} on {word('x')} changes sign (a U or an inverted U).", name)]
    if entry.result.kind == "mediation":
        return [Finding(f"{word('x')} has an indirect effect on {word('y')} through {word('m')}.", name, "ab")]
    if entry.result.kind not in ("mixed_model", "regression"):
        return []
    terms = [str(term) for term in result.table.term if term != "(Intercept)" and "|" not in term]
    highest = [term for term in terms if term.count(":") == max(other.count(":") for other in terms)]
    shown = highest if len(highest) <= MOST_HEADLINES else []
    return [Finding(f"{entry.title}: there is an effect of {labelled(term, labels)}.", name, term) for term in shown]


def check_labels(study: Study, steps: Steps, problems: Problems) -> None:
    """A label that names nothing is a slip, and the thing that it was meant for would go unlabelled."""
    tables = [
        *steps.tables.values(),
        *(table for result in steps.results.values() for table in (result.table, *result.details.values())),
    ]
    unused = set(study.labels).difference(steps.calls, *(table.columns for table in tables))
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
