"""The one way to run many independent tasks, on this computer or on a cluster, with progress."""

import numbers
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from rlmem.core.errors import RlmemError
from rlmem.core.parallel.worker_state import ABANDONED, as_task, one_blas_thread

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Answers = Generator[Any, None, None]

# Set by `rlmem.cluster`.
CLUSTER: ContextVar[Callable[[Callable[[Any], Any], Sequence[Any]], Answers] | None] = ContextVar(
    "cluster", default=None
)


def progress_bar(shown: bool = True) -> "Progress":
    """A bar on standard error that vanishes when done. Logs and pipes get none."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    watched = console.is_terminal or console.is_jupyter
    console.quiet = not watched
    return Progress(console=console, transient=True, disable=not (shown and watched))


def run_tasks(
    function: Callable[[Item], Answer],
    items: Sequence[Item],
    *,
    jobs: int | None = 1,
    label: str | None = None,
    threads: bool = False,
) -> list[Answer]:
    """`function` of each item, in order: within `rlmem.cluster` on that cluster, or else as `run_locally` does.

    A task may run on a copy of `function` and of its item, and again if its worker dies, so only what it returns
    counts. Large shared data belong in `function` (a closure or partial), which each worker is sent once. For results
    that do not depend on the workers, cut the work into items of a fixed size and give each its own `seeds.stream`.
    """
    on_cluster = CLUSTER.get()
    if on_cluster is None or len(items) < 2 or ABANDONED.get() is not None:
        return run_locally(function, items, jobs=jobs, label=label, threads=threads)
    _check(jobs)
    return _collected(on_cluster(function, items), len(items), label)


def run_locally(
    function: Callable[[Item], Answer],
    items: Sequence[Item],
    *,
    jobs: int | None = 1,
    label: str | None = None,
    threads: bool = False,
) -> list[Answer]:
    """`function` of each item, in order, on `jobs` cores of this computer (None: all). A `label` shows progress.

    `threads` suits compiled code that releases the interpreter lock, and saves starting processes. Tasks that a
    worker's task starts run one after another, since the cores are taken.
    """
    _check(jobs)
    if (abandoned := ABANDONED.get()) is not None:
        return list(_in_turn(function, items, abandoned))
    if jobs == 1 or len(items) < 2:
        return _collected(_in_turn(function, items, threading.Event()), len(items), label)
    from joblib import cpu_count

    workers = int(jobs or cpu_count())
    if threads or workers == 1:
        return _collected(_in_threads(function, items, workers), len(items), label)
    from rlmem.core.parallel.processes import in_processes

    # More processes than cores would only take memory.
    return _collected(in_processes(function, items, min(workers, max(2, cpu_count()))), len(items), label)


def _check(jobs: int | None) -> None:
    if jobs is not None and (not isinstance(jobs, numbers.Integral) or jobs < 1):
        raise RlmemError(f"jobs: {jobs!r} must be a whole number, 1 or more.")


def _collected(answers: Answers, total: int, label: str | None) -> list[Any]:
    # Closing the generator is what stops the workers after an error or Ctrl-C.
    with closing(answers):
        if label is None:
            return list(answers)
        with progress_bar() as progress:
            return list(progress.track(answers, total=total, description=label))


def _in_turn(function: Callable[[Item], Answer], items: Sequence[Item], abandoned: threading.Event) -> Answers:
    with one_blas_thread:
        for item in items:
            if abandoned.is_set():
                raise CancelledError
            yield function(item)


def _in_threads(function: Callable[[Item], Answer], items: Sequence[Item], workers: int) -> Answers:
    """A thread cannot be killed. But a long task is made of short ones, and stops before the next of them."""
    abandoned = threading.Event()

    def task(item: Item) -> Answer:
        with as_task(abandoned):
            return function(item)

    pool = ThreadPoolExecutor(workers)
    with one_blas_thread:
        try:
            yield from pool.map(task, items)
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
