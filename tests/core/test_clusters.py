import importlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import rlmem
from clusters import local_cluster, tasks_done, until
from lab import append, command, contents, edit, lab_trials
from rlmem.core.parallel import clusters
from rlmem.core.parallel.workers import run_locally, run_tasks
from rlmem.core.seeds import stream

TASK = {
    "participant": "id",
    "trial": "trial",
    "options": ["left", "right"],
    "choice": "chosen",
    "outcome": "points",
    "payoffs": {
        name: {"values": [1, 0], "probabilities": [p]} for name, p in [("red", 0.8), ("green", 0.5), ("blue", 0.2)]
    },
}
OWN_MODEL = """
import random
import rlmem

def error(values, trial):
    return trial.outcome - values[trial.chosen]

def step(values, memory, trial, p):
    pe = error(values, trial)
    values[trial.chosen] += p.alpha * pe
    return pe, p.alpha

def environment(memory, trial, following):
    memory.trials += 1
    trial.outcome = random.random() < (0.8 if trial.chosen == trial.option.red else 1 / memory.trials)

MINE = rlmem.LearningModel(
    "mine", step, [rlmem.Parameter("alpha", (0, 1), "beta(2, 2)")],
    memory={"trials": ()}, derived={"kept": lambda p: 1 - p.alpha}, environment=environment,
)
"""
BOOTSTRAP = '[analyses.boot]\nkind = "parametric_bootstrap"\nfit = "recognition"\nresamples = {}'


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with local_cluster(2, tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


def same_here_and_there(dask, analysis):
    here, before = analysis(), tasks_done(dask)
    with rlmem.cluster(dask.scheduler_address):
        there = analysis()
    assert tasks_done(dask) > before
    for name, table in {"table": here.table, **here.details}.items():
        pd.testing.assert_frame_equal(table, there.details.get(name, there.table), check_exact=True)
    assert here.notes == there.notes


def test_tasks_spread_over_the_workers_and_local_ones_stay(dask):
    shared = np.arange(3_000_000.0)  # past the size at which Dask warns

    def task(item):
        time.sleep(0.05)
        return os.getpid(), shared[item]

    with rlmem.cluster(dask.scheduler_address):
        places, values = zip(*run_tasks(task, range(60)), strict=True)
        assert run_locally(lambda _: os.getpid(), [1, 2]) == [os.getpid()] * 2
    assert set(places) == {nanny.pid for nanny in dask.workers.values()}
    assert values == tuple(range(60))
    assert run_tasks(lambda _: os.getpid(), [1, 2]) == [os.getpid()] * 2


def test_bootstraps_give_the_local_numbers(dask):
    fit = rlmem.mixed_model("old ~ rt + (1 | id)", lab_trials(), "binomial")
    same_here_and_there(dask, lambda: rlmem.parametric_bootstrap(fit, resamples=100, jobs=1))
    data = lab_trials().drop(columns="id")
    same_here_and_there(dask, lambda: rlmem.mediation(data, "trial", "points", "rt", interval="bca", resamples=5000))


def test_checks_by_refitting_give_the_local_numbers(dask):
    trials = lab_trials(30)
    learning = rlmem.fit_learning(trials, "td", TASK, starts=3)
    memory = trials[["id", "trial", "old"]]
    fit = rlmem.pipeline_model(
        "old ~ alpha * size + (1 | id)", memory, learning, columns={"size": "abs(pe)"}, family="binomial"
    )
    same_here_and_there(dask, lambda: rlmem.permutation_test(fit, "alpha", permutations=59, jobs=1))
    same_here_and_there(dask, lambda: rlmem.influence(fit, jobs=1))
    same_here_and_there(dask, lambda: rlmem.parameter_uncertainty(fit, draws=30, jobs=1))
    same_here_and_there(dask, lambda: rlmem.power(fit, simulations=60, jobs=1))
    same_here_and_there(dask, lambda: rlmem.pipeline_power(fit, simulations=20, jobs=1))


def test_an_own_model_works_where_its_file_is_not(dask, tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "our_models.py").write_text(OWN_MODEL, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path / "code")
    mine, data = importlib.import_module("our_models").MINE, lab_trials()
    fits = [rlmem.fit_learning(data, model, TASK) for model in (mine, "rstd")]
    short = {"method": "hierarchical", "warmup": 200, "iterations": 100, "max_iterations": 100}
    same_here_and_there(dask, lambda: rlmem.fit_learning(data, mine, TASK, **short))
    shutil.rmtree(tmp_path / "code")
    same_here_and_there(dask, lambda: rlmem.simulate_recovery(fits, 40, starts=3))


def test_a_study_with_its_own_model_writes_the_same_files(dask, lab):
    (lab / "models.py").write_text(OWN_MODEL, encoding="utf-8")
    edit(lab / "study.toml", 'model = "rstd"', 'model = "models.py:MINE"')
    payoffs = "".join(f"payoffs.{name} = {{ values = [1, 0] }}\n" for name in TASK["payoffs"])
    edit(lab / "study.toml", 'outcome = "points"\n', f'outcome = "points"\n{payoffs}')
    append(lab / "study.toml", '[analyses.recovery]\nkind = "simulate_recovery"\nfits = ["rstd"]\npeople = 70')
    edit(lab / "study.toml", "title =", "manuscript = false\ntitle =")
    rlmem.run_study(lab / "study.toml", lab / "here", jobs=1)
    before = tasks_done(dask)
    run = command("run", lab / "study.toml", "--out", lab / "there", "--scheduler", dask.scheduler_address)
    assert (run.returncode, run.stderr) == (0, "")
    assert tasks_done(dask) > before
    assert contents(lab / "here" / "tables") == contents(lab / "there" / "tables")


def test_a_specification_curve_gives_the_local_numbers(dask, lab):
    choices = {
        "rows": {f"after {first}": {"joins": {"trials": {"where": f"trial > {first}"}}} for first in (0, 10, 999)},
        "link": {link: {"analyses": {"recognition": {"link": link}}} for link in ("logit", "probit")},
    }
    settings = {"analysis": "recognition", "term": "size", "choices": choices, "jobs": 1}
    same_here_and_there(dask, lambda: rlmem.specification_curve(lab / "study.toml", **settings))


def test_a_tasks_error_arrives_as_it_is(dask):
    def task(item):
        raise rlmem.RlmemError(f"item {item}")

    with rlmem.cluster(dask.scheduler_address), pytest.raises(rlmem.RlmemError, match=r"^item 0$"):
        run_tasks(task, range(50))


def test_workers_with_other_versions_are_refused(dask, monkeypatch):
    ours = clusters.installed_versions() | {"numpy": "1.0"}
    monkeypatch.setattr(clusters, "installed_versions", lambda: ours)
    with rlmem.cluster(dask.scheduler_address), pytest.raises(rlmem.RlmemError, match=r"has numpy .*, not 1\.0"):
        run_tasks(abs, [1, 2])


@pytest.mark.skipif(os.name == "nt", reason="process groups are POSIX")
def test_ctrl_c_frees_the_cluster_and_leaves_the_earlier_outputs(dask, lab):
    rlmem.run_study(lab / "study.toml", lab / "rlmem-study")
    before, done = contents(lab / "rlmem-study"), tasks_done(dask)
    append(lab / "study.toml", BOOTSTRAP.format(50_000))
    line = [sys.executable, "-m", "rlmem", "run", lab / "study.toml", "--scheduler", dask.scheduler_address]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        try:
            until(lambda: tasks_done(dask) > done + 3)
            os.killpg(run.pid, signal.SIGINT)
            assert run.communicate(timeout=60)[1] == "Stopped.\n"
        finally:
            run.kill()
    assert run.returncode == 130
    until(lambda: not dask.scheduler.tasks, 20)
    assert len(dask.scheduler.workers) == 2
    assert contents(lab / "rlmem-study") == before


def test_a_worker_killed_in_mid_run_changes_nothing(dask):
    victim = next(iter(dask.workers.values())).pid
    shared, done = np.arange(100_000.0), []

    def task(item):
        time.sleep(0.03)
        done.append(item)
        if os.getpid() == victim and len(done) == 3:
            os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
        return stream(1, item).choice(shared)

    with rlmem.cluster(dask.scheduler_address):
        answers = run_tasks(task, range(80))
    assert victim not in {nanny.pid for nanny in dask.workers.values()}
    assert answers == [stream(1, item).choice(shared) for item in range(80)]


def test_a_cluster_without_workers_is_given_up(tmp_path):
    with (
        local_cluster(0, tmp_path) as empty,
        pytest.raises(rlmem.RlmemError, match="has had no worker"),
        rlmem.cluster(empty.scheduler_address, wait=0.5),
    ):
        pass


def test_a_scheduler_that_goes_away_gets_a_message(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 2)
    with local_cluster(1, tmp_path) as short_lived, rlmem.cluster(short_lived.scheduler_address):
        short_lived.close()
        with pytest.raises(rlmem.RlmemError, match="was lost"):
            run_tasks(abs, [1, 2])
    assert "Traceback" not in capfd.readouterr().err


def test_an_unreachable_scheduler_gets_a_message(monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        for wrong in (address, f"tpc://{address}"):
            with pytest.raises(rlmem.RlmemError, match="No Dask scheduler answers"), rlmem.cluster(wrong):
                pass


def test_without_dask_the_message_names_the_extra(dask, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(rlmem.RlmemError, match=r"rlmem\[cluster\]"), rlmem.cluster(dask.scheduler_address):
        pass
