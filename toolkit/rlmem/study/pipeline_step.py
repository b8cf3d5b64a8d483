"""The step of an analysis that repeats everything from a learning fit to a mixed model."""

from dataclasses import dataclass
from typing import Any

from rlmem.core.errors import RlmemError
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.pipeline.dependence import learnt_columns
from rlmem.pipeline.recipe import Recipe
from rlmem.pipeline.steps import Graph, Made, Route, Work
from rlmem.pipeline.table_spec import TableSpec
from rlmem.pipeline.table_step import Draft, TableStep
from rlmem.study.call_step import CallStep, require_payoffs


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
        if not self._learning_steps():
            raise RlmemError(
                f'fit: no column of "{self._model.name}" comes from a learning fit by way of tables and joins.'
            )
        if self.analysis.simulates:
            require_payoffs(self._learning_steps())

    def prepared(self, work: Work) -> tuple[dict[str, Any], Draft]:
        arguments, draft = super().prepared(work)
        if work.of(self._model.name).partial:
            return arguments, draft
        assert self.analysis.trace is not None
        routes = [self._route(step, work) for step in self._learning_steps()]
        return arguments | {"fit": self.analysis.trace(arguments["fit"], routes)}, draft

    def has_learnt_columns(self, work: Work) -> bool:
        """Whether the model depends on the learning parameters, and not only on a table that holds them."""
        fit = work.of(self._model.name).result
        assert isinstance(fit, MixedFit)
        try:
            return any(learnt_columns(fit, Recipe(**vars(self._route(step, work)))) for step in self._learning_steps())
        except RlmemError:  # its steps cannot be repeated, so it may
            return True

    @property
    def _model(self) -> CallStep:
        step = self.behind.steps[self.arguments["fit"]]
        assert isinstance(step, CallStep)
        return step

    def _tables(self) -> Graph:
        """The table steps that lead to the model's data, the last of which selects its rows."""
        spec = TableSpec.model_validate({"table": self._model.arguments["data"], "where": self._model.where})
        steps = [*(step for step in self.behind if isinstance(step, TableStep)), TableStep.of(self._model.name, spec)]
        return Graph(steps).upstream([self._model.name])

    def _learning_steps(self) -> list[CallStep]:
        read = {name for step in self._tables() for name in step.needs}
        calls = (step for step in self.behind if isinstance(step, CallStep))
        return [step for step in calls if step.kind == "fit_learning" and step.name in read]

    def _route(self, step: CallStep, work: Work) -> Route:
        learning, task_table = work.of(step.name).result, step.arguments["data"]
        assert learning is not None
        graph = self._tables().downstream([task_table, step.name])
        # The tables alone, since the route travels to the workers.
        made = {name: Made(tables=work.of(name).tables) for each in graph for name in each.needs}
        own = Work(made=made, inherited_ids=work.real_ids, settings={**work.settings, "jobs": 1})
        made[self._model.name] = graph.steps[self._model.name].make(own)
        return Route(learning, step.name, task_table, graph, own)
