"""Running one task, in the same way in a thread, in another process and on a cluster."""

import functools
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from rlmem.core.parallel.packing import pack

# Set in a worker; the event tells its task that nobody is waiting for the answer any more.
ABANDONED: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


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


def run_packed(function: Path | bytes, item: bytes) -> bytes:
    """A worker's side of a task. An error comes back as an answer, so that the user sees the first in order."""
    token = ABANDONED.set(threading.Event())
    try:
        opened, argument = _opened(function), pickle.loads(item)  # first, as this can load a library to be limited
        with one_blas_thread:
            return pack((opened(argument), None, ""))
    except Exception as error:
        return pack((None, error, traceback.format_exc()))
    finally:
        ABANDONED.reset(token)


@functools.lru_cache(maxsize=2)
def _opened(function: Path | bytes) -> Callable[[Any], Any]:
    return pickle.loads(function.read_bytes() if isinstance(function, Path) else function)


def answer_of(packed: bytes) -> Any:
    """The answer that `run_packed` sent back, or its error raised here."""
    answer, error, trace = pickle.loads(packed)
    if error is not None:
        raise error from RuntimeError(f"On the worker:\n{trace}")
    return answer
