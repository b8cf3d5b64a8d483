"""Wherever a swap stops, a report is there, no work is gone, and the next run puts the folder in order."""

import itertools
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lab import contents
from rlmem.report import swap
from rlmem.report.folder import install, require_writable
from rlmem.report.ledger import Ledger, checksum

EDIT = b"An afternoon of edits."


def outputs(study, revision=0):
    names = ["tables/shared.csv", f"tables/{study}.csv", "manuscript/tables.docx", "report.html", "results.json"]
    files = {name: f"{study} {revision} {name}".encode() for name in names}
    listing = {"rlmem_results": 1, "outputs": names, "study": study, "revision": revision}
    return files | {"results.json": json.dumps(listing).encode()}


def run(out, study, revision=0):
    files = outputs(study, revision)
    ledger = Ledger(files={name: checksum(content) for name, content in files.items()}, study=study)
    require_writable(out)
    return install(files, out, ledger, [])


def current(out):
    return {name: content for name, content in contents(out).items() if not name.startswith("earlier/")}


def states_during(action, out):
    """Copies of the folder as a kill would leave it: before each rename or removal, and halfway through each write."""
    states, copying = [], False

    def copy():
        nonlocal copying
        if not copying:
            copying = True
            states.append(shutil.copytree(out, out.with_name(f"{out.name}.{len(states)}")))
            copying = False

    def after_a_copy(function):
        return lambda *arguments, **named: copy() or function(*arguments, **named)

    def in_halves(file, content, write=Path.write_bytes):
        write(file, content[: len(content) // 2])
        copy()
        write(file, content)

    def copy_in_halves(source, target):
        in_halves(target, source.read_bytes())

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in [(Path, "replace"), (Path, "unlink"), (shutil, "rmtree")]:
            patch.setattr(owner, name, after_a_copy(getattr(owner, name)))
        patch.setattr(Path, "write_bytes", in_halves)
        patch.setattr(swap, "shutil", SimpleNamespace(rmtree=shutil.rmtree, copyfile=copy_in_halves))
        action()
    return states


@pytest.fixture
def out(tmp_path):
    run(tmp_path / "out", 1)
    (tmp_path / "out/manuscript/tables.docx").write_bytes(EDIT)
    return tmp_path / "out"


@pytest.mark.parametrize(("study", "has_ledger"), [(1, True), (2, True), (1, False)])
def test_a_kill_at_every_step(out, study, has_ledger):
    if not has_ledger:
        shutil.rmtree(out / ".rlmem")
    old, new = contents(out), outputs(study, 1)
    states = states_during(lambda: run(out, study, 1), out)
    assert len(states) > 3 * len(new)
    for state in states:
        left = current(state)
        assert all(left[name] in (old[name], new[name]) for name in ("report.html", "results.json"))
        tables = {(name, content) for name, content in left.items() if "/" in name}
        assert tables <= old.items() or tables <= new.items()
        require_writable(state)
        assert current(state) in (old, new)
        assert run(state, study, 2) == (state, "")
        assert current(state) == outputs(study, 2)
        assert list((state / "earlier").iterdir()) == [state / "earlier/1"]
        revised = study == 1 and has_ledger
        assert contents(state / "earlier/1") == ({"manuscript/tables.docx": EDIT} if revised else old)
        assert {file.name for file in (state / ".rlmem").iterdir()} == {"ledger.json", "lock"}


def test_a_second_kill_during_the_recovery(out):
    old = contents(out)
    for first in states_during(lambda: run(out, 2), out)[::3]:
        for second in states_during(lambda first=first: require_writable(first), first):
            assert (second / "report.html").is_file()
            run(second, 2)
            assert (current(second), contents(second / "earlier/1")) == (outputs(2), old)


def test_a_kill_during_the_first_run(tmp_path):
    for state in states_during(lambda: run(tmp_path / "out", 1), tmp_path / "out"):
        run(state, 1, 1)
        assert contents(state) == outputs(1, 1)


def test_the_work_of_a_killed_run_is_recovered_once_it_is_all_written(out):
    states = [state for state in states_during(lambda: run(out, 2), out) if not (state / "tables/1.csv").exists()]
    assert states
    for state in states:
        run(state, 3)
        assert contents(state / "earlier/2") == outputs(2)


def test_a_killed_process_leaves_no_lock(out):
    code = (
        "import os, sys; from pathlib import Path; from rlmem.report.folder import _turn\n"
        "with _turn(Path(sys.argv[1])): os._exit(9)"
    )
    assert subprocess.call([sys.executable, "-c", code, out]) == 9
    assert run(out, 2) == (out, "")


@pytest.mark.parametrize("moved", [False, True], ids=["before", "after"])
def test_ctrl_c_at_every_rename_puts_the_last_outputs_back(out, monkeypatch, moved):
    old, move = contents(out), Path.replace
    for stop in range(8):  # three files leave, and five come
        calls = itertools.count()

        def interrupted(source, target, calls=calls, stop=stop):
            now = next(calls) == stop
            if moved or not now:
                move(source, target)
            if now:
                raise KeyboardInterrupt

        monkeypatch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run(out, 2)
        require_writable(out)
        assert contents(out) == old


def test_runs_at_once_take_turns(tmp_path):
    out = tmp_path / "out"
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda study: run(out, study), range(16))) == {(out, "")}
    runs = [current(out), *map(contents, (out / "earlier").iterdir())]
    assert sorted(sorted(files.items()) for files in runs) == sorted(sorted(outputs(n).items()) for n in range(16))


@pytest.mark.parametrize("seed", range(5))
def test_no_history_of_runs_edits_and_faults_loses_an_edit_or_a_study(tmp_path, monkeypatch, seed):
    rng, out, move = np.random.default_rng(seed), tmp_path / "out", Path.replace

    def unreliable(source, target):
        if rng.random() < 0.04:
            raise PermissionError(13, "Access is denied", str(source))
        return move(source, target)

    monkeypatch.setattr(swap, "PAUSES", ())
    run(out, 0)
    monkeypatch.setattr(Path, "replace", unreliable)
    work = {outputs(0)["tables/0.csv"]}
    for study in range(1, 25):
        if (file := out / "manuscript/tables.docx").exists() and rng.random() < 0.5:
            work.discard(file.read_bytes())  # the user overwrites it
            work.add(b"edit %d" % study)
            file.write_bytes(b"edit %d" % study)
        files = outputs(study)
        install(files, out, Ledger(files={name: checksum(files[name]) for name in files}, study=study), [])
        work.add(files[f"tables/{study}.csv"])
        assert (out / "report.html").is_file()
    monkeypatch.undo()
    run(out, 99)
    assert current(out) == outputs(99)
    assert work <= set(contents(out).values())
