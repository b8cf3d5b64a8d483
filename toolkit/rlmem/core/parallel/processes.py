"""Tasks in other processes of this computer."""

import signal
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from joblib.externals.loky import BrokenProcessPool, get_reusable_executor

from rlmem.core.errors import RlmemError
from rlmem.core.parallel.packing import pack, parcel_of
from rlmem.core.parallel.worker_state import answer_of, run_packed

IDLE_SECONDS = 60  # workers stay for the next analysis, which then need not load numba again
# For the libraries that a worker loads in the middle of a task.
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}


def in_processes(function: Callable[[Any], Any], items: Sequence[Any], workers: int) -> Generator[Any, None, None]:
    """The answers in order. `function`, with the data that it holds, reaches each worker once, through a file."""
    parcel = parcel_of(function)
    with tempfile.TemporaryDirectory(prefix="rlmem-", ignore_cleanup_errors=True) as folder, warnings.catch_warnings():
        # The pool replaces a worker that has idled or grown, which changes no answer.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        file = Path(folder, "function")
        file.write_bytes(parcel.content)
        pool = get_reusable_executor(workers, timeout=IDLE_SECONDS, initializer=_ignore_ctrl_c, env=ONE_THREAD)
        unread: deque[Future[bytes]] = deque()
        unfinished: set[Future[Any]] = set()
        try:
            with _children_ignore_ctrl_c():
                unfinished.add(pool.submit(int))  # starts the workers
            for item in items:
                if len(unfinished) >= 2 * workers:
                    unfinished = wait(unfinished, return_when=FIRST_COMPLETED).not_done
                while unread and unread[0].done():
                    yield answer_of(unread.popleft().result())
                unread.append(pool.submit(run_packed, parcel.key, file.read_bytes, pack(item)))
                unfinished.add(unread[-1])
            while unread:
                yield answer_of(unread.popleft().result())
        except BrokenProcessPool:
            raise RlmemError("A worker process was killed, most likely for lack of memory. Use fewer jobs.") from None
        except BaseException:
            _kill(pool, unfinished)
            raise


def _kill(pool: Any, unfinished: set[Future[Any]]) -> None:
    """The pool's own thread crashes if it is killed with tasks that it has not yet queued. So it gets few at once."""
    deadline = time.monotonic() + 1
    while not all(future.running() or future.done() for future in unfinished) and time.monotonic() < deadline:
        time.sleep(0.01)
    pool.shutdown(kill_workers=True)


def _ignore_ctrl_c() -> None:
    """A terminal sends Ctrl-C to the workers too. Only the main process answers it, by ending them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _children_ignore_ctrl_c() -> Iterator[None]:
    """Processes inherit this, which covers the second that they take to start."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    _ignore_ctrl_c()
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
