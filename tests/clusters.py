"""A real Dask cluster on this machine's loopback address."""

import logging
import time
from contextlib import contextmanager

import psutil
from distributed import LocalCluster


@contextmanager
def local_cluster(workers, folder):
    with LocalCluster(
        host="127.0.0.1",
        n_workers=workers,
        threads_per_worker=1,
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(folder),
        silence_logs=logging.CRITICAL,
    ) as cluster:
        own = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
        sockets = [found for process in own for found in process.net_connections()]
        sockets += [found for found in psutil.Process().net_connections() if found.status == psutil.CONN_LISTEN]
        assert {found.laddr.ip for found in sockets} <= {"127.0.0.1"}
        yield cluster


def tasks_done(cluster):
    return sum(prefix.state_counts["memory"] for prefix in cluster.scheduler.task_prefixes.values())


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
