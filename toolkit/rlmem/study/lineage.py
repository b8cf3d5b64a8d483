"""The way from a study's learning fits to the data of one of its analyses."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlmem.core.errors import RlmemError
from rlmem.pipeline.dependence import learnt_columns
from rlmem.pipeline.recipe import Recipe
from rlmem.pipeline.steps import Graph, Made, Route, Work
from rlmem.pipeline.table_spec import TableSpec
from rlmem.pipeline.table_step import TableStep
from rlmem.study.call_step import CallStep


@dataclass(frozen=True)
class Lineage:
    """`behind` is the graph up to the `analysis`."""

    analysis: CallStep
    behind: Graph

    def learning_steps(self) -> list[CallStep]:
        read = {name for step in self._tables() for name in step.needs}
        calls = (step for step in self.behind if isinstance(step, CallStep))
        return [step for step in calls if step.kind == "fit_learning" and step.name in read]

    def routes(self, work: Work) -> list[Route]:
        return [self._route(step, work) for step in self.learning_steps()]

    def has_learnt(self, columns: Sequence[str], work: Work) -> bool:
        """Whether any of these columns depends on the learning parameters, and does not only share their table."""
        try:
            return any(learnt_columns(columns, Recipe(**vars(route))) for route in self.routes(work))
        except RlmemError:  # its steps cannot be repeated, so it may
            return True

    def _tables(self) -> Graph:
        """The table steps that lead to the analysis's data, the last of which selects its rows."""
        name = self.analysis.name
        spec = TableSpec.model_validate({"table": self.analysis.arguments["data"], "where": self.analysis.where})
        steps = [*(step for step in self.behind if isinstance(step, TableStep)), TableStep.of(name, spec)]
        return Graph(steps).upstream([name])

    def _route(self, step: CallStep, work: Work) -> Route:
        learning, task_table = work.of(step.name).result, step.arguments["data"]
        assert learning is not None
        graph = self._tables().downstream([task_table, step.name])
        # The tables alone, since the route travels to the workers.
        made = {name: Made(tables=work.of(name).tables) for each in graph for name in each.needs}
        own = Work(made=made, inherited_ids=work.real_ids, settings={**work.settings, "jobs": 1})
        made[self.analysis.name] = graph.steps[self.analysis.name].make(own)
        return Route(learning, step.name, task_table, graph, own)
