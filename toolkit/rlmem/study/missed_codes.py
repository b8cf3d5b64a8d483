"""The reader's doubts about codes that a study has already answered."""

from contextlib import suppress

from rlmem.core.errors import RlmemError
from rlmem.core.problems import BlockedError
from rlmem.core.suspects import code_doubts, suspects_of
from rlmem.core.wording import label
from rlmem.learning.task.labels import holds
from rlmem.learning.task.task import as_task
from rlmem.study.call_step import CallStep
from rlmem.study.loading import LoadedStudy


def settled_by_tasks(study: LoadedStudy) -> set[str]:
    """The doubts about codes that a task declares as `missed`. An analysis of such a column still refuses it."""
    settled: set[str] = set()
    for step in (step for step in study.graph if isinstance(step, CallStep) and step.kind == "fit_learning"):
        task = as_task(step.arguments["task"])
        with suppress(BlockedError, RlmemError):
            data = study.work.table(step.arguments["data"])
            suspects, missed = suspects_of(data), set(map(label, task.missed))
            for name in {task.response, task.outcome if task.choice else task.response}.intersection(suspects, data):
                unanswered = holds(data[task.response], task.missed)[holds(data[name], task.missed)].all()
                if unanswered and missed.issuperset(map(label, suspects[name].values)):
                    for source in study.graph.upstream(step.reads).steps.keys() & study.work.sources.keys():
                        settled.update(code_doubts(study.work.sources[source].data, [suspects[name].column]).values())
    return settled
