"""What a study and its specifications have in common, so that each step is made once."""

from collections.abc import Mapping

from rlmem.core.errors import RlmemError
from rlmem.core.problems import Problems, failure_text
from rlmem.data.read import Source
from rlmem.pipeline.steps import Graph, Made, Work
from rlmem.pipeline.table_spec import FILE_SETTINGS
from rlmem.pipeline.table_step import TableStep
from rlmem.study.id_columns import declared_id_columns, participant_columns, read_as_ids
from rlmem.study.loading import LoadedStudy
from rlmem.study.robustness.specifications import Specification
from rlmem.study.sources import read_sources

Files = frozenset[tuple[str, str]]


class Stages:
    """`made` and `failed` are by the steps' fingerprints."""

    def __init__(self, study: LoadedStudy) -> None:
        self.study = study
        self.made: dict[str, Made] = {}
        self.failed: dict[str, str] = {}
        self.sources = [(_files(study.graph), study.work.sources)]

    def keep_study(self) -> None:
        """Take over what the study itself has made by now."""
        self.made |= {self.study.graph.fingerprints[name]: made for name, made in self.study.work.made.items()}

    def work_for(self, specification: Specification, problems: Problems) -> Work:
        """It starts with whatever is already known."""
        own, graph = self.study.work, specification.graph
        return Work(
            made={name: self.made[key] for name, key in graph.fingerprints.items() if key in self.made},
            sources=self._sources(specification),
            id_columns=own.id_columns | declared_id_columns(specification.study, graph),
            participants=participant_columns(specification.study),
            settings=own.settings,
            problems=problems,
        )

    def up_to_last(self, specification: Specification) -> Work:
        """Make all of its steps but the last. One that has failed is not tried again."""
        if specification.fault:
            raise RlmemError(specification.fault)
        work = self.work_for(specification, Problems())
        *earlier, _ = specification.graph
        for step in earlier:
            key = specification.graph.fingerprints[step.name]
            if step.name not in work.made and key not in self.failed:
                try:
                    with work.problems.at(step.place):
                        made = self.study.earlier.make(step, specification.graph, work)
                        work.made[step.name] = self.made[key] = made
                except Exception as error:
                    self.failed[key] = failure_text(error)
            if key in self.failed:
                raise RlmemError(self.failed[key])
        return work

    def _sources(self, specification: Specification) -> Mapping[str, Source]:
        """Files are read again only if the specification reads others. Then all are, since IDs are replaced jointly."""
        files = _files(specification.graph)
        for read, sources in self.sources:
            if files <= read:
                return sources
        ids = read_as_ids(self.study.spec, self.study.graph)
        sources = read_sources(specification.study, self.study.data_folder, ids, Problems())
        self.sources.append((files, sources))
        return sources


def _files(graph: Graph) -> Files:
    tables = (step for step in graph if isinstance(step, TableStep) and step.spec.file)
    return frozenset((step.name, repr(step.spec.model_dump(include={"file", *FILE_SETTINGS}))) for step in tables)
