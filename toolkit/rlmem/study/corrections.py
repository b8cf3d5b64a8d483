"""The corrected model that a report shows beside each mixed model into which a learning fit was plugged."""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from rlmem.core.errors import RlmemError
from rlmem.core.result import ANOVA, Result
from rlmem.formula import parse_formula
from rlmem.pipeline.steps import Graph, Step
from rlmem.report.analyses import facts_of
from rlmem.report.document import Entry, Finding
from rlmem.report.figures.building import usual_figure_name
from rlmem.report.report import Report
from rlmem.report.text.own_notes import PLUGGED_IN
from rlmem.report.text.sentences import with_second_verdict
from rlmem.study.call_step import CallStep, named_results
from rlmem.study.lineage import Lineage
from rlmem.study.loading import LoadedStudy
from rlmem.study.outline import SAME_TESTS, corrected_title
from rlmem.study.pipeline_step import PipelineStep

KIND = "corrected_model"
TAKEN_AS_KNOWN = "That takes the learning parameters as known."


def stated_corrections(graph: Graph) -> dict[str, str]:
    """The names of the models that the study corrects itself, each with that of its correction."""
    return {step.arguments["fit"]: step.name for step in graph if isinstance(step, CallStep) and step.kind == KIND}


def with_corrections(report: Report, study: LoadedStudy) -> Report:
    """A model that is not corrected, or cannot be, says that it takes the learning parameters as known.

    Stating its `corrected_model` in the study tells why it cannot be. Further tests of a plugged-in model say so too,
    and so does any other analysis that adjusts for a learnt column.
    """
    entries, added = dict(report.entries), {}
    stated = {model: name for model, name in stated_corrections(study.graph).items() if name in study.work.made}
    calls = [step for step in study.graph if isinstance(step, CallStep) and step.name in study.work.made]
    for step in calls:
        is_wanted = study.spec.corrected and step.name not in stated_corrections(study.graph)
        if is_wanted and step.kind == "mixed_model" and (correcting := _correcting(step, study)):
            with suppress(RlmemError):
                result = study.earlier.make(correcting, Graph([*correcting.behind, correcting]), study.work).result
                assert result is not None
                result = result.inheriting(study.results_behind([step.name]))
                entries[correcting.name] = Entry(corrected_title(step.name, study), result)
                added[step.name] = correcting.name
    corrections = stated | added
    alone = {step.name for step in calls if step.name not in corrections and _is_plugged_in(step, study)}
    further = _further_tests(study, {*corrections, *alone})
    for name in (*alone, *further):
        entries[name] = replace(entries[name], result=_saying_so(entries[name].result))

    def followed(names: list[str]) -> list[str]:
        """A correction comes after the plugged-in model's own figure, which would otherwise seem to be its figure."""
        after = {
            usual_figure_name(own) if usual_figure_name(own) in names else own: [new] for own, new in added.items()
        }
        return [each for name in names for each in (name, *after.get(name, ()))]

    def with_verdict(finding: Finding) -> Finding:
        if finding.analysis not in {*corrections, *alone, *further}:
            return finding
        own = report[finding.analysis]
        model = further[finding.analysis] if own.kind in SAME_TESTS else finding.analysis
        if model in corrections:
            result = entries[corrections[model]].result
            if finding.term in {*result.table.term, *result.details.get(ANOVA, result.table).term}:
                return with_second_verdict(finding, own, result, f"{TAKEN_AS_KNOWN} Corrected for their error,")
        return replace(finding, under_default=f"{finding.under_default} {TAKEN_AS_KNOWN}".strip())

    sections = [replace(each, show=followed(each.show), folded=followed(each.folded)) for each in report.sections]
    return replace(report, entries=entries, sections=sections, findings=list(map(with_verdict, report.findings)))


def _saying_so(result: Result) -> Result:
    """The note comes first, but for any caveats that open the notes."""
    caveats = tuple(takewhile(lambda note: note in result.caveats, result.notes))
    return replace(result, notes=(*caveats, PLUGGED_IN, *result.notes[len(caveats) :]))


def _is_plugged_in(step: CallStep, study: LoadedStudy) -> bool:
    """Error in a column that is adjusted for can make an effect appear. That in a regression's outcome cannot."""
    columns = step.analysis.adjusted_columns(step.arguments)
    if step.kind == "mixed_model":
        columns = step.columns
    elif step.analysis.has_terms:
        columns = [name for each in parse_formula(step.arguments["formula"]).predictors for name in each.columns]
    return bool(columns) and Lineage(step, study.graph.upstream([step.name])).has_learnt(columns, study.work)


def _further_tests(study: LoadedStudy, plugged_in: set[str]) -> dict[str, str]:
    """The analyses that test one of these models without allowing for the error, each with its model."""
    further = {}
    for step in study.graph:
        if not isinstance(step, CallStep) or isinstance(step, PipelineStep) or not step.kind:
            continue
        result = study.work.made[step.name].result if step.name in study.work.made else None
        if result is not None and {"p", "p_model"} & set(result.table):
            for model in sorted(plugged_in.intersection(named_results(step.arguments))):
                further[step.name] = model
    return further


def _correcting(model: Step, study: LoadedStudy) -> PipelineStep | None:
    """The step that would correct the model, if a learning fit lies behind its table."""
    with suppress(RlmemError):
        return PipelineStep(
            name=f"{model.name}.corrected",  # no step's name has a dot
            place=model.place,
            reads=(model.name,),
            kind=KIND,
            analysis=facts_of(KIND),
            arguments={"fit": model.name},
            behind=study.graph.upstream([model.name]),
        )
    return None
