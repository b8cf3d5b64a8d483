"""The step of an analysis that repeats everything from a learning fit to a mixed model."""

from dataclasses import dataclass
from typing import Any

from rlmem.core.errors import RlmemError
from rlmem.pipeline.steps import Graph, Work
from rlmem.pipeline.table_step import Draft
from rlmem.study.call_step import CallStep, require_payoffs
from rlmem.study.lineage import Lineage


@dataclass(frozen=True, kw_only=True, eq=False)
class PipelineStep(CallStep):
    """`behind` is the graph up to the mixed model that `fit` names."""

    behind: Graph

    def __post_init__(self) -> None:
        if self._model.kind != "mixed_model":
            raise RlmemError(
                f'fit: "{self._model.name}" must be an analysis of the kind mixed_model, so that its steps can be '
                "followed."
            )
        learning_steps = Lineage(self._model, self.behind).learning_steps()
        if not learning_steps:
            raise RlmemError(
                f'fit: no column of "{self._model.name}" comes from a learning fit by way of tables and joins.'
            )
        if self.analysis.simulates:
            require_payoffs(learning_steps)

    def prepared(self, work: Work) -> tuple[dict[str, Any], Draft]:
        arguments, draft = super().prepared(work)
        if work.of(self._model.name).partial:
            return arguments, draft
        assert self.analysis.trace is not None
        routes = Lineage(self._model, self.behind).routes(work)
        return arguments | {"fit": self.analysis.trace(arguments["fit"], routes)}, draft

    @property
    def _model(self) -> CallStep:
        step = self.behind.steps[self.arguments["fit"]]
        assert isinstance(step, CallStep)
        return step
