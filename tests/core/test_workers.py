import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from clusters import until
from lab import append, command, contents
from rlmem import RlmemError, run_study
from rlmem.core.parallel.workers import run_tasks

WAYS = {"one job": {"jobs": 1}, "threads": {"jobs": 3, "threads": True}, "processes": {"jobs": 2}}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
NO_FITS = '[tables]\nmemory = "raw/memory.csv"\n'
IN_A_DESTRUCTOR = """
import signal, time

class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
        time.sleep(1)

def slow():
    Interrupted()
    for _ in range(600):
        time.sleep(0.1)
"""
SLOW_STEP = """
import os, time
from pathlib import Path
from rlmem.core.parallel.workers import run_tasks

def slow(jobs):
    folder = Path(__file__).parent
    def task(_):
        (folder / f"{os.getpid()}.started").touch()
        time.sleep(600)
    run_tasks(task, range(8), jobs=jobs)
"""


@each_way
def test_answers_of_a_closure_come_in_order(way):
    shared = np.arange(1_000_000)
    assert run_tasks(lambda item: int(shared[item] ** 2), range(20), **way) == [item**2 for item in range(20)]


@each_way
def test_the_first_error_in_order_is_raised(way):
    def task(item):
        time.sleep(0.2 * (item == 1))
        if item:
            raise RlmemError(f"item {item}")

    with pytest.raises(RlmemError, match="item 1"):
        run_tasks(task, range(4), **way)


@each_way
def test_a_task_has_one_blas_thread_and_the_limit_is_lifted_afterwards(way):
    def threads(_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        before = threads(0)
        assert set().union(*run_tasks(threads, range(4), **way)) <= {1}
        assert threads(0) == before


@pytest.mark.parametrize("threads", [True, False])
def test_tasks_within_a_task_stay_on_its_worker(threads):
    def place(_):
        return os.getpid(), threading.get_ident()

    assert all(run_tasks(lambda _: run_tasks(place, [1, 2], jobs=2) == [place(0)] * 2, [1, 2], jobs=2, threads=threads))


def test_a_long_task_in_a_thread_stops_once_another_has_failed():
    steps = []

    def task(item):
        if not item:
            until(lambda: steps)
            raise RlmemError("failed")
        run_tasks(lambda _: steps.append(time.sleep(0.01)), range(5000))

    with pytest.raises(RlmemError, match="failed"):
        run_tasks(task, [0, 1], jobs=2, threads=True)
    assert len(steps) < 5000


def test_a_killed_process_and_work_that_cannot_travel_get_a_message():
    with pytest.raises(RlmemError, match="worker process was killed"):
        run_tasks(os._exit, [1, 1], jobs=2)
    lock = threading.Lock()
    with pytest.raises(RlmemError, match="cannot be sent to other processes"):
        run_tasks(lambda _: lock.locked(), [1, 2], jobs=2)
    assert run_tasks(abs, [-1, -2], jobs=2) == [1, 2]


def test_ctrl_c_in_a_destructor_is_not_lost(lab):
    (lab / "mine.py").write_text(IN_A_DESTRUCTOR, encoding="utf-8")
    (lab / "study.toml").write_text('tables.slow.python = "mine.py:slow"', encoding="utf-8")
    run = command("run", lab / "study.toml")
    assert (run.returncode, run.stderr) == (130, "Stopped.\n")


@pytest.mark.parametrize("jobs", [0, -1, 1.5, "2"])
def test_bad_jobs_are_refused(jobs):
    with pytest.raises(RlmemError, match="jobs"):
        run_tasks(abs, [1, 2], jobs=jobs)


@pytest.mark.skipif(os.name == "nt", reason="process groups are POSIX")
@pytest.mark.parametrize("moment", ["while workers start", "while they work"])
def test_ctrl_c_leaves_no_traceback_no_process_and_the_earlier_outputs(lab, moment):
    (lab / "study.toml").write_text(NO_FITS, encoding="utf-8")
    run_study(lab / "study.toml", lab / "rlmem-study")
    before = contents(lab / "rlmem-study")
    (lab / "mine.py").write_text(SLOW_STEP, encoding="utf-8")
    append(lab / "study.toml", '[tables.slow]\npython = "mine.py:slow"')
    line = [sys.executable, "-m", "rlmem", "run", lab / "study.toml", "--jobs", "2"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        try:
            family = psutil.Process(run.pid).children
            until(lambda: sum("LokyProcess" in " ".join(child.cmdline()) for child in family()) == 2)
            time.sleep(0.2)
            if moment == "while they work":
                until(lambda: len(list(lab.glob("*.started"))) == 2)
            children = family()
            os.killpg(run.pid, signal.SIGINT)  # as a terminal does
            assert run.communicate(timeout=60)[1] == "Stopped.\n"
        finally:
            run.kill()
    assert run.returncode == 130
    until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    assert contents(lab / "rlmem-study") == before


BESIDE_JOBLIB = """
import os
from joblib import Parallel, delayed, parallel_config
from rlmem import RlmemError
from rlmem.core.parallel.workers import run_tasks

def ours(_=None):
    assert run_tasks(abs, [-1, -2], jobs=2) == [1, 2]

def theirs(parallel):
    return parallel(delayed(abs)(-number) for number in range(12))

ours()
with Parallel(2) as kept:
    assert theirs(kept) == list(range(12))
    ours()
    try:
        run_tasks(int, ["not", "numbers"], jobs=2)
    except ValueError:
        assert theirs(kept) == list(range(12))
for number, answer in enumerate(theirs(Parallel(2, return_as="generator"))):
    assert answer == number
    ours()
Parallel(2)(delayed(ours)(number) for number in range(2))
with parallel_config(backend="threading", require="sharedmem", verbose=50):
    assert os.getpid() not in run_tasks(lambda _: os.getpid(), [1, 2], jobs=2)
"""
WITHIN_POOLS = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from rlmem.core.parallel.workers import run_tasks

def ours(threads):
    return run_tasks(abs, [-1, -2], jobs=2, threads=threads)

if __name__ == "__main__":
    ours(False)  # so that a forked worker inherits our pool
    for method in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context(method)
        with context.Pool(1) as pool, ProcessPoolExecutor(1, context) as executor:
            assert pool.map(ours, [False, True]) == list(executor.map(ours, [False, True])) == [[1, 2]] * 2
"""


@pytest.mark.parametrize("script", [BESIDE_JOBLIB, WITHIN_POOLS], ids=["beside joblib", "within pools"])
def test_a_users_own_workers_and_ours_leave_each_other_alone(tmp_path, script):
    (tmp_path / "script.py").write_text(script, encoding="utf-8")
    run = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=50)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_workers_are_kept_and_one_that_died_while_idle_is_replaced():
    def our_workers():
        return set(run_tasks(lambda _: time.sleep(0.05) or os.getpid(), range(4), jobs=2))

    first = our_workers()
    assert len(first | our_workers() | our_workers()) <= 2
    psutil.Process(min(first)).kill()
    until(lambda: not any(map(psutil.pid_exists, first)))
    assert not first & our_workers()


def test_an_error_in_one_of_the_users_threads_spares_the_work_of_another(tmp_path):
    def waiting(item):
        (tmp_path / "started").touch()
        while not (tmp_path / "failed").exists():
            time.sleep(0.02)
        return item

    with ThreadPoolExecutor(1) as threads:
        other = threads.submit(run_tasks, waiting, range(6), jobs=2)
        try:
            until((tmp_path / "started").exists)
            with pytest.raises(ValueError, match="invalid literal"):
                run_tasks(int, ["x"] * 500, jobs=2)
        finally:
            (tmp_path / "failed").touch()
        assert other.result() == list(range(6))
