"""Tasks in other processes of this computer."""

import atexit
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from rlmem.core.errors import RlmemError
from rlmem.core.parallel.packing import pack
from rlmem.core.parallel.worker_state import answer_of, run_packed

IDLE_SECONDS = 60  # workers stay for the next analysis, which then need not load numba again
_idle_pools: dict[int, Any] = {}
atexit.register(_idle_pools.clear)  # any later, their clean-up prints a traceback


def in_processes(function: Callable[[Any], Any], items: Sequence[Any], workers: int) -> Generator[Any, None, None]:
    """The answers in order. `function`, with the data that it holds, reaches each worker once, through a file."""
    from joblib import Parallel, ParallelBackendBase, delayed

    class OwnPool(ParallelBackendBase):
        """joblib's usual pool serves the whole program. Asking it for our settings would stop it under the user."""

        supports_retrieve_callback = True
        retrieve_result_callback = staticmethod(Future.result)

        def effective_n_jobs(self, n_jobs: int) -> int:
            return n_jobs

        def submit(self, func: Callable[[], Any], callback: Any = None) -> None:
            pool.submit(func).add_done_callback(callback)

    with tempfile.TemporaryDirectory(prefix="rlmem-", ignore_cleanup_errors=True) as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # of workers replaced and answers unread, which are harmless
        file = Path(folder, "function")
        file.write_bytes(pack(function))
        tasks = [delayed(run_packed)(file, pack(item)) for item in items]
        parallel = Parallel(workers, OwnPool(), return_as="generator", verbose=0, prefer=None, require=None)
        pool = _started_pool(workers, dict.fromkeys(OwnPool.MAX_NUM_THREADS_VARS, "1"))
        try:
            with closing(parallel(tasks)) as answers:
                yield from map(answer_of, answers)
        except BrokenExecutor:
            raise RlmemError("A worker process was killed, most likely for lack of memory. Use fewer jobs.") from None
        except BaseException:
            time.sleep(0.1)  # the pool's own thread crashes if it is stopped before it has queued the latest task
            pool.shutdown(kill_workers=True)
            raise
        _idle_pools[workers] = pool


def _started_pool(workers: int, environment: dict[str, str]) -> Any:
    """A terminal sends Ctrl-C to the workers too. They ignore it, and the main process answers it by ending them."""
    from joblib.externals.loky import ProcessPoolExecutor

    ignore_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    pool = _idle_pools.pop(workers, None)
    if pool is None or pool._flags.broken:
        pool = ProcessPoolExecutor(workers, timeout=IDLE_SECONDS, initializer=ignore_ctrl_c, env=environment)
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT) is not None:
            # New workers inherit this, which covers the second that they take to start.
            stack.callback(signal.signal, signal.SIGINT, ignore_ctrl_c())
        pool.submit(int)
    return pool
