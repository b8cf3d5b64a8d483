"""Tasks on a Dask cluster that is already running."""

import functools
import logging
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

from rlmem.core.console import progress_bar
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.packing import pack
from rlmem.core.parallel.worker_state import answer_of
from rlmem.core.parallel.workers import CLUSTER, Answers

CONNECT_SECONDS = 10
POLL_SECONDS = 1
# A worker with other versions of these could give other numbers, or misread what it is sent.
PACKAGES = ("rlmem", "numpy", "scipy", "pandas", "numba", "cloudpickle")


@contextmanager
def cluster(address: str, *, wait: float = 120) -> Iterator[None]:
    """Within `with rlmem.cluster(address):`, resampling, simulations and chains run on that Dask cluster.

    Results are those of a local run. The cluster's workers take the place of `jobs`, and it stays up afterwards.

    Args:
        address: The scheduler's, such as "tcp://127.0.0.1:8786". Your data are sent to it and to its workers.
        wait: For how many seconds the cluster may have no worker before the run gives up.
    """
    if not isinstance(address, str) or not address.strip():
        raise RlmemError(f'scheduler: give its address as text, such as "tcp://127.0.0.1:8786", not {address!r}.')
    if not isinstance(wait, int | float) or not wait >= 0:
        raise RlmemError(f"wait: {wait!r} must be a number of seconds, 0 or more.")
    try:
        import dask
        from distributed import Client
        from distributed.versions import VersionMismatchWarning
    except ImportError:
        raise RlmemError('A cluster needs Dask, which is not installed. Run: pip install "rlmem[cluster]"') from None
    with ExitStack() as stack:
        # Data travel inside the task graph on purpose: there, unlike scattered data, they outlive any worker.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}))
        log = logging.getLogger("distributed.client")  # of tracebacks, for failures that get a sentence here
        stack.callback(setattr, log, "disabled", log.disabled)
        log.disabled = True
        try:
            # Each worker checks the versions that matter before its first task.
            with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
                client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise RlmemError(
                f'No Dask scheduler answers at "{address}" ({str(error).rstrip(".")}). Give the address that the '
                "scheduler printed when it started, and check that this computer can reach it."
            ) from None
        stack.callback(client.close)
        connection = _Connection(client, address, wait)
        connection.await_worker()
        stack.callback(CLUSTER.reset, CLUSTER.set(connection.answers))
        yield


class _Connection:
    def __init__(self, client: Any, address: str, wait: float) -> None:
        self.client, self.address, self.wait = client, address, wait
        self.given_up = False  # a study goes on after a failed step, and its later ones must not each wait again

    def answers(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Answers:
        """The answers in order. `function`, with the data that it holds, reaches each worker once."""
        run = uuid.uuid4().hex
        with self._failures_explained(), ExitStack() as stack:
            shared = self.client.submit(bytes, pack(function), key=f"rlmem_function-{run}")
            keys = [(f"rlmem_task-{run}", number) for number in range(len(items))]
            futures = self.client.map(_checked_task(), [pack(item) for item in items], key=keys, function=shared)
            for future in (shared, *futures):
                stack.callback(future.release)  # withdraws what is unfinished
            for future in futures:
                yield answer_of(self._result(future))
                future.release()

    def await_worker(self) -> None:
        with self._failures_explained():
            if self.client.nthreads():
                self.given_up = False
                return
            deadline = time.monotonic() + (0 if self.given_up else self.wait)
            with progress_bar() as progress:
                progress.add_task("Waiting for a worker", total=None)
                while not self.client.nthreads():
                    if time.monotonic() > deadline:
                        self.given_up = True
                        raise RlmemError(
                            f"The cluster at {self.address} has had no worker for {self.wait:g} seconds. "
                            "Run this again once its workers have started."
                        )
                    time.sleep(POLL_SECONDS / 4)

    def _result(self, future: Any) -> bytes:
        while True:
            try:
                return future.result(timeout=POLL_SECONDS)
            except TimeoutError:
                self.await_worker()
            except ImportError as error:
                raise RlmemError(str(error)) from None

    @contextmanager
    def _failures_explained(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise RlmemError(
                "Several workers in turn died on the same task, most likely for lack of memory. Give each more."
            ) from None
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise RlmemError(f"The connection to the scheduler at {self.address} was lost.") from None


@functools.cache
def installed_versions() -> dict[str, str]:
    return {"Python": "{}.{}".format(*sys.version_info), **{name: version(name) for name in PACKAGES}}


def _checked_task() -> Callable[..., bytes]:
    """A closure travels as code. So the scheduler needs no rlmem, and a worker that lacks it can say so."""
    ours = installed_versions()

    def rlmem_task(item: bytes, function: bytes) -> bytes:
        try:
            from rlmem.core.parallel.clusters import installed_versions
            from rlmem.core.parallel.worker_state import run_packed

            theirs = installed_versions()
        except ImportError:
            theirs = {}
        if theirs != ours:
            found = [f"{name} {theirs[name]}, not {ours[name]}" for name in theirs if theirs[name] != ours.get(name)]
            raise ImportError(
                f"A worker of the cluster has {'; '.join(found) or 'no rlmem'}. Start the workers in an environment "
                "with the same versions as this one."
            )
        return run_packed(function, item)

    return rlmem_task
