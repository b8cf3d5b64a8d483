"""The one way to run many independent tasks, on this computer or on a cluster, with progress."""

import functools
import multiprocessing
import numbers
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from contextvars import ContextVar
from typing import Any, TypeVar

from rlmem.core.console import progress_bar
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.processes import in_processes
from rlmem.core.parallel.worker_state import ABANDONED, one_blas_thread

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Answers = Generator[Any, None, None]

CLUSTER: ContextVar[Callable[..., Answers] | None] = ContextVar("cluster", default=None)  # set by `rlmem.cluster`


def require_jobs(jobs: int | None) -> None:
    if jobs is not None and (not isinstance(jobs, numbers.Integral) or jobs < 1):
        raise RlmemError(f"jobs: {jobs!r} must be a whole number, 1 or more.")


def run_tasks(
    function: Callable[[Item], Answer],
    items: Sequence[Item],
    *,
    jobs: int | None = 1,
    label: str | None = None,
    threads: bool = False,
    local: bool = False,
) -> list[Answer]:
    """`function` of each item, in order: on `jobs` cores (None: all), or within `rlmem.cluster` there unless `local`.

    A task may run on a copy of `function` and of its item, and again if its worker dies, so only what it returns
    counts. Large shared data belong in `function` (a closure or partial), which each worker is sent once. For results
    that do not depend on the workers, cut the work into items of a fixed size and give each its own `seeds.stream`.

    A `label` shows progress. `threads` suits compiled code that releases the interpreter lock, and saves starting
    processes. Tasks that a task starts run one after another, since the cores are taken.
    """
    require_jobs(jobs)
    if ABANDONED.get():
        return list(_in_turn(function, items))
    on_cluster = CLUSTER.get()
    if on_cluster and not local and len(items) > 1:
        answers = on_cluster(function, items)
    else:
        answers = _on_this_computer(function, items, jobs, threads)
    # Closing the generator is what stops the workers after an error or Ctrl-C.
    with closing(answers):
        if label is None:
            return list(answers)
        with progress_bar() as progress:
            return list(progress.track(answers, total=len(items), description=label))


run_locally = functools.partial(run_tasks, local=True)


def _on_this_computer(function: Callable[[Any], Any], items: Sequence[Any], jobs: int | None, threads: bool) -> Answers:
    # A worker of the user's own pool may not start processes, or else could not end before they do.
    if jobs == 1 or len(items) < 2 or (multiprocessing.parent_process() and not threads):
        return _in_turn(function, items)
    from joblib import cpu_count

    workers = int(jobs or cpu_count())
    if threads or workers == 1:
        return _in_threads(function, items, workers)
    return in_processes(function, items, min(workers, max(2, cpu_count())))  # more would only take memory


def _in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> Answers:
    abandoned = ABANDONED.get()
    with one_blas_thread:
        for item in items:
            if abandoned and abandoned.is_set():
                raise CancelledError
            yield function(item)


def _in_threads(function: Callable[[Any], Any], items: Sequence[Any], workers: int) -> Answers:
    """A thread cannot be killed. But a long task is made of short ones, and stops before the next of them.

    joblib's threads would add up to 10 ms to each call, which is more than a small fit takes.
    """
    abandoned = threading.Event()
    with one_blas_thread, ThreadPoolExecutor(workers, initializer=ABANDONED.set, initargs=(abandoned,)) as pool:
        try:
            yield from pool.map(function, items)
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
