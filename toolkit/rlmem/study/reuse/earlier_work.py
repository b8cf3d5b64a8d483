"""What decides the result of a step, and making the step only if no earlier run has."""

import hashlib
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from rlmem.core.console import sign_of_life
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.packing import pack
from rlmem.core.result import Result
from rlmem.formula import expression_columns
from rlmem.pipeline.steps import Graph, Made, Step, Work
from rlmem.pipeline.table_step import TableStep
from rlmem.report.make_report import library_versions
from rlmem.study.call_step import CallStep
from rlmem.study.file.schema import Study
from rlmem.study.own_code import OwnCode
from rlmem.study.pipeline_step import PipelineStep
from rlmem.study.reuse.files_read import checksums, watching
from rlmem.study.reuse.shelf import Shelf

PACKAGE = Path(__file__).parents[2]
# Every other key at the top of a study file counts for every step.
STEP_KEYS = {"tables", "joins", "task", "tasks", "fits", "analyses", "robustness"}
REPORT_KEYS = {
    "title",
    "description",
    "labels",
    "figures",
    "style",
    "findings",
    "sections",
    "manuscript",
    "pseudonyms",
    "corrected",
}


class EarlierWork:
    """Without a `folder`, nothing is kept. If `fresh`, what is kept there is replaced and not read."""

    def __init__(self, study: Study, own_code: OwnCode, folder: Path | None, fresh: bool = False) -> None:
        self._study, self._own_code, self._fresh = study, own_code, fresh
        self.calls = self.reused = 0
        self._shelf = Shelf(folder) if folder else None
        self._contents: WeakKeyDictionary[Made, str] = WeakKeyDictionary()

    def make(self, step: Step, graph: Graph, work: Work) -> Made:
        """Tables and quick analyses take no longer to make than to load."""
        with sign_of_life(step.place):
            made = self._made(step, graph, work)
        self.calls += isinstance(step, CallStep)
        return made

    def _made(self, step: Step, graph: Graph, work: Work) -> Made:
        if not isinstance(step, CallStep) or step.analysis.quick:
            return step.make(work)
        key = self.key(step, graph, work)
        if (kept := self.get(key)) is not None:
            self.reused += 1
            return kept
        with nullcontext(set[str]()) if step.kind or key is None else watching() as opened:
            made = step.make(work)
        self.put(key, made, opened)
        return made

    def get(self, key: str | None) -> Any:
        kept = self._shelf.get(key) if self._shelf and key and not self._fresh else None
        if kept is None:
            return None
        answer, files = kept
        return answer if checksums(files) == files else None

    def put(self, key: str | None, answer: object, opened: set[str] | None = None) -> None:
        if self._shelf and key:
            self._shelf.put(key, (answer, checksums(opened or ())))

    def drop_unused(self) -> None:
        if self._shelf:
            self._shelf.drop_unused()

    def key(self, step: Step, graph: Graph, work: Work) -> str | None:
        """A checksum of all that the step's result depends on. There is none if some of that cannot be pinned down."""
        if self._shelf is None:
            return None
        real_ids = next((source.real_ids for source in work.sources.values()), {})
        parts = [self._common, graph.fingerprints[step.name], work.settings["seed"]]
        parts += [work.participants, sorted(real_ids.items())]
        with suppress(RlmemError, TypeError):
            for each in graph.upstream([step.name]):
                parts += self._beyond_settings(each, step, work)
            return _checksum(parts)
        return None

    def _beyond_settings(self, step: Step, target: Step, work: Work) -> Iterator[object]:
        """The content of what comes from files and from the user's own functions, and the code that `target` runs."""
        if isinstance(step, TableStep):
            if step.spec.file or step.function:
                yield self._content(work.made[step.name])
            if step.function and isinstance(target, PipelineStep):
                yield self._code(step.function)
        elif isinstance(step, CallStep):
            arguments = dict(step.arguments)
            if not isinstance(arguments.get("model", ""), str):
                yield self._code(arguments.pop("model"))
            yield arguments
            # Its note does not quote a rule that names people. Beyond that, IDs show in what the files were read as.
            yield sorted(work.id_columns.intersection(expression_columns(step.where) if step.where else ()))
            if not step.kind:
                yield self._code(step.analysis.function) if step is target else self._content(work.made[step.name])

    def _content(self, made: Made) -> str:
        if made not in self._contents:
            result = made.result or Result(table=made.table)
            stated = [result.summary, result.method, result.notes, result.scale, result.caveats, result.id_columns]
            self._contents[made] = _checksum([*stated, *map(_table_checksum, made.tables.values()), *made.tables])
        return self._contents[made]

    def _code(self, thing: object) -> list[object]:
        """With the values that it refers to, and the files beside it, which it may import as it runs."""
        beside = {file for module in self._own_code.modules for file in module.parent.glob("*.py")}
        return [hashlib.sha256(pack(thing)).hexdigest(), checksums(beside)]

    @cached_property
    def _common(self) -> str:
        # Between releases, a clone's code changes under one version.
        code = sorted((str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in PACKAGE.rglob("*.py"))
        return _checksum([library_versions(), code, self._study.model_dump(exclude=STEP_KEYS | REPORT_KEYS)])


def _table_checksum(table: pd.DataFrame) -> str:
    rows = pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes()
    levels = [column.cat.categories.tolist() for _, column in table.select_dtypes("category").items()]
    return _checksum([hashlib.sha256(rows).hexdigest(), list(table), list(table.dtypes), levels, table.attrs])


def _checksum(parts: list[Any]) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()
