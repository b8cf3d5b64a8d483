"""The one way to run many independent tasks, with progress."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from rlmem.core.errors import RlmemError

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def progress_bar(shown: bool = True) -> "Progress":
    """A bar on standard error that vanishes when done. Logs and pipes get none."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    watched = console.is_terminal or console.is_jupyter
    return Progress(console=console, transient=True, disable=not (shown and watched))


def run_tasks(
    function: Callable[[Item], Answer],
    items: Sequence[Item],
    *,
    jobs: int | None = 1,
    label: str | None = None,
    threads: bool = False,
) -> list[Answer]:
    """`function` of each item, in order, on `jobs` workers (None: every core). A `label` shows progress.

    `threads` suits compiled code that releases the interpreter lock, and saves starting processes. For results that
    do not depend on `jobs`, cut the work into items of a fixed size and give each its own `seeds.stream`.
    """
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise RlmemError(f"jobs: {jobs!r} must be a whole number, 1 or more.")
    if jobs == 1 or len(items) < 2:
        answers = map(function, items)
    else:
        from joblib import Parallel, delayed

        parallel = Parallel(n_jobs=jobs or -1, prefer="threads" if threads else None, return_as="generator")
        answers = parallel(delayed(function)(item) for item in items)
    if label is None:
        return list(answers)
    with progress_bar() as progress:
        return list(progress.track(answers, total=len(items), description=label))
