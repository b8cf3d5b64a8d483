"""The corrected model that a report shows beside each mixed model into which a learning fit was plugged."""

from contextlib import suppress
from dataclasses import replace

from rlmem.core.errors import RlmemError
from rlmem.pipeline.corrected_model import CORRECTED
from rlmem.pipeline.steps import Graph
from rlmem.report.analyses import facts_of
from rlmem.report.document import Entry, Finding
from rlmem.report.figures.building import usual_figure_name
from rlmem.report.report import Report
from rlmem.report.text.sentences import with_second_verdict
from rlmem.study.call_step import CallStep
from rlmem.study.loading import LoadedStudy
from rlmem.study.pipeline_step import PipelineStep

KIND = "corrected_model"


def stated_corrections(graph: Graph) -> dict[str, str]:
    """The names of the models that the study corrects itself, each with that of its correction."""
    return {step.arguments["fit"]: step.name for step in graph if isinstance(step, CallStep) and step.kind == KIND}


def with_corrections(report: Report, study: LoadedStudy) -> Report:
    """A model that cannot be corrected stays alone. Stating its `corrected_model` in the study tells why."""
    entries, added = dict(report.entries), {}
    for step in study.graph:
        is_model = isinstance(step, CallStep) and step.kind == "mixed_model" and step.name in study.work.made
        if is_model and step.name not in stated_corrections(study.graph):
            with suppress(RlmemError):
                name = f"{step.name}.corrected"  # no step's name has a dot
                behind = study.graph.upstream([step.name])
                correcting = PipelineStep(
                    name=name,
                    place=step.place,
                    reads=(step.name,),
                    kind=KIND,
                    analysis=facts_of(KIND),
                    arguments={"fit": step.name},
                    behind=behind,
                )
                result = study.earlier.make(correcting, Graph([*behind, correcting]), study.work).result
                assert result is not None
                title = f"{entries[step.name].title}, {CORRECTED}"
                entries[name] = Entry(title, result.inheriting(study.results_behind([step.name])))
                added[step.name] = name

    def followed(names: list[str]) -> list[str]:
        """A correction comes after the plugged-in model's own figure, which would otherwise seem to be its figure."""
        after = {
            usual_figure_name(own) if usual_figure_name(own) in names else own: [new] for own, new in added.items()
        }
        return [each for name in names for each in (name, *after.get(name, ()))]

    def with_verdict(finding: Finding) -> Finding:
        name = (stated_corrections(study.graph) | added).get(finding.analysis)
        if name is None or name not in entries or finding.term not in set(entries[name].result.table.get("term", ())):
            return finding
        opening = "That takes the learning parameters as known. Corrected for their error,"
        return with_second_verdict(finding, report[finding.analysis], entries[name].result, opening)

    sections = [replace(each, show=followed(each.show), folded=followed(each.folded)) for each in report.sections]
    return replace(report, entries=entries, sections=sections, findings=list(map(with_verdict, report.findings)))
