"""Steps without the columns that nothing asks for, since a recipe may be followed hundreds of times."""

from collections.abc import Iterable
from dataclasses import replace

from rlmem.core.arguments import as_list
from rlmem.formula import expression_columns
from rlmem.pipeline.steps import Graph
from rlmem.pipeline.table_spec import JoinSpec, TableSpec
from rlmem.pipeline.table_step import TableStep


def making_only(graph: Graph, columns: Iterable[str]) -> Graph:
    """Its last table has the same rows and these `columns`, and perhaps no others."""
    needed, steps = set(columns), []
    for step in reversed(graph.steps.values()):
        # A function or a pattern may use any column.
        if not isinstance(step, TableStep) or step.function is not None or step.spec.long is not None:
            return graph
        steps.append(replace(step, spec=_pruned(step.spec, needed)))
    return Graph(reversed(steps))


def _pruned(spec: TableSpec, needed: set[str]) -> TableSpec:
    """`needed` gains what this step reads. It stands for every table at once, so a name may be kept in vain."""
    needed.update(spec.keep or (), spec.by, *map(expression_columns, spec.summarise.values()))
    derived: dict[str, str] = {}
    for column, expression in reversed(spec.columns.items()):
        if column in needed:
            derived = {column: expression} | derived
            needed.update(expression_columns(expression))
    needed.update(expression_columns(spec.where) if spec.where else (), spec.rename)
    joins = [_pruned_join(join, needed) for join in reversed(spec.joined)]
    return spec.model_copy(update={"columns": derived, "joined": [join for join in reversed(joins) if join]})


def _pruned_join(join: JoinSpec, needed: set[str]) -> JoinSpec | None:
    """A join keeps every row, so one that brings nothing can go."""
    if join.columns is not None:
        origins = join.columns if isinstance(join.columns, dict) else {name: name for name in join.columns}
        if not (kept := {new: old for new, old in origins.items() if new in needed}):
            return None
        needed.update(kept.values())
        join = join.model_copy(update={"columns": kept})
    needed.update([*join.on, *join.on.values()] if isinstance(join.on, dict) else as_list(join.on))
    return join
