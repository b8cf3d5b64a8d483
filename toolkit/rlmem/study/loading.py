"""A study made ready for a walk over its graph: every key checked, and every file read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlmem.core.errors import RlmemError
from rlmem.core.problems import Problems
from rlmem.core.result import Result
from rlmem.data.read import PathLike
from rlmem.pipeline.steps import Graph, Work
from rlmem.study.file.schema import Study
from rlmem.study.graph import study_graph
from rlmem.study.id_columns import declared_id_columns, participant_columns, read_as_ids
from rlmem.study.own_code import OwnCode
from rlmem.study.reuse.earlier_work import EarlierWork
from rlmem.study.sources import read_sources


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadedStudy:
    spec: Study
    path: Path
    data_folder: Path
    own_code: OwnCode
    full: bool
    graph: Graph
    work: Work
    earlier: EarlierWork

    @property
    def study_files(self) -> list[Path]:
        return [self.path, self.path.parent / self.spec.extends] if self.spec.extends else [self.path]

    def results_behind(self, addresses: list[str]) -> list[Result]:
        """The results of these addresses, and all those that they are computed from."""
        made = (self.work.made.get(step.name) for step in self.graph.upstream(addresses))
        return [each.result for each in made if each is not None and each.result is not None]


def load_study(
    spec: Study, path: Path, data: PathLike | None, problems: Problems, settings: Mapping[str, Any], full: bool = False
) -> LoadedStudy:
    """`settings` are the seed, if it is not the study's own, and the number of jobs."""
    if data is not None and not Path(data).is_dir():
        raise RlmemError(f"There is no data folder at {data}.")
    folder, own_code = Path(data or path.parent), OwnCode(path.parent)
    graph = study_graph(spec, own_code, full, problems)
    ids = declared_id_columns(spec, graph)
    seed = spec.seed if settings.get("seed") is None else settings["seed"]
    sources = read_sources(spec, folder, read_as_ids(spec, graph), problems)
    work = Work(
        sources=sources,
        id_columns=ids,
        participants=participant_columns(spec),
        settings={**settings, "seed": seed},
        problems=problems,
    )
    earlier = EarlierWork(spec, own_code, None)
    return LoadedStudy(
        spec=spec, path=path, data_folder=folder, own_code=own_code, full=full, graph=graph, work=work, earlier=earlier
    )
