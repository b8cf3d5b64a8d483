"""Tasks in other processes of this computer."""

import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from joblib.externals.loky import BrokenProcessPool, get_reusable_executor

from rlmem.core.errors import RlmemError
from rlmem.core.parcels import pack, parcel_of
from rlmem.core.tasks import answer_of, run_packed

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
        try:
            with _children_ignore_ctrl_c():
                pool.submit(int)  # starts the workers
            futures = [pool.submit(run_packed, parcel.key, file.read_bytes, pack(item)) for item in items]
            for future in futures:
                yield answer_of(future.result())
        except BrokenProcessPool:
            raise RlmemError("A worker process was killed, most likely for lack of memory. Use fewer jobs.") from None
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise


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
