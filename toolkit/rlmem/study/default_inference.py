"""Whether the findings of a study that asks for classic inference also hold under the default."""

from dataclasses import replace

from rlmem.core.errors import RlmemError
from rlmem.core.problems import Problems
from rlmem.report.document import Finding
from rlmem.report.report import Report
from rlmem.report.text.sentences import judge, with_second_verdict
from rlmem.study.graph import study_graph
from rlmem.study.loading import LoadedStudy


def with_default_verdicts(report: Report, study: LoadedStudy) -> Report:
    if study.spec.inference != "classic":
        return report
    spec = study.spec.model_copy(update={"inference": None})
    graph = study_graph(spec, study.own_code, study.full, Problems())
    same = {name for name in study.work.made if graph.fingerprints[name] == study.graph.fingerprints[name]}
    work = replace(study.work, made={name: study.work.made[name] for name in same})

    def under_default(finding: Finding) -> Finding:
        if finding.analysis not in study.work.made or judge(finding, report[finding.analysis]).status == "Checked":
            return finding
        if finding.analysis in same:
            return replace(finding, under_default="The default inference is the same here.")
        try:
            for step in graph.upstream([finding.analysis]):
                if step.name not in work.made:
                    work.made[step.name] = study.earlier.make(step, graph, work)
        except RlmemError:
            return replace(finding, under_default="The default inference refuses this test.")
        result = work.made[finding.analysis].result
        assert result is not None
        return with_second_verdict(finding, report[finding.analysis], result, "Under the default inference")

    return replace(report, findings=list(map(under_default, report.findings)))
