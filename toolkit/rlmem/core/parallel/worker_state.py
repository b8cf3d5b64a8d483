"""Running one task, in the same way in a thread, in another process and on a cluster."""

import functools
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from threadpoolctl import ThreadpoolController

# Set while a task runs; the event tells it that nobody is waiting for its answer any more.
ABANDONED: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
MOST_FUNCTIONS_KEPT = 2

_functions: dict[str, Callable[[Any], Any]] = {}
_opening = threading.Lock()


class _OneBlasThread:
    """Workers that each start a thread for every core only get in one another's way. And how a sum is split between
    threads can change its last digit, so the limit holds for a single worker too.

    The limit is the whole process's, so it is lifted only when the last user leaves.
    """

    def __init__(self) -> None:
        self.lock, self.users, self.limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.limits.enter_context(_libraries(len(sys.modules)).limit(limits=1))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limits.close()


@functools.lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


one_blas_thread = _OneBlasThread()


@contextmanager
def as_task(abandoned: threading.Event) -> Iterator[None]:
    token = ABANDONED.set(abandoned)
    try:
        with one_blas_thread:
            yield
    finally:
        ABANDONED.reset(token)


def run_packed(key: str, function: Callable[[], bytes], item: bytes) -> bytes:
    """A worker's side of a task. It fetches the packed `function` only when `key` is new to it.

    An error comes back as an answer, so that the first in the items' order is the one that the user sees.
    """
    from rlmem.core.parallel.packing import pack

    try:
        with _opening:
            if key not in _functions:
                for old in list(_functions)[: 1 - MOST_FUNCTIONS_KEPT]:
                    del _functions[old]
                _functions[key] = pickle.loads(function())
            opened = _functions[key]
        argument = pickle.loads(item)
        with as_task(threading.Event()):
            return pack((opened(argument), None, ""))
    except Exception as error:
        return pack((None, error, traceback.format_exc()))


def answer_of(packed: bytes) -> Any:
    """The answer that `run_packed` sent back, or its error raised here."""
    answer, error, trace = pickle.loads(packed)
    if error is not None:
        raise error from RuntimeError(f"On the worker:\n{trace}")
    return answer
