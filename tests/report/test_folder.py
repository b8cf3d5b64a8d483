"""Nothing that took work is lost to a later run, and plain reruns leave no copies."""

import json
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import rlmem
from lab import append, contents, edit
from rlmem.report import swap

STUDY = """
title = "Scores"
manuscript = false
tables.scores = "scores.csv"
[analyses.mean]
kind = "t_test"
data = "scores"
columns = "y"
[analyses.drawn]
kind = "own.py:drawn"
data = "scores"
size = 2
full.size = 4
[robustness.curve]
analysis = "mean"
choices.rows = { all = {}, high.analyses.mean.where = "y > 1" }
"""
OWN = """
import numpy as np, pandas as pd, rlmem
def drawn(data, size, seed=0):
    return rlmem.Result(table=pd.DataFrame({"draw": np.random.default_rng(seed).random(size)}))
"""


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(swap, "PAUSES", (0, 0, 0))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("scores.csv").write_text("y,x\n1,3\n2,1\n4,5\n7,2\n")
    Path("own.py").write_text(OWN)
    Path("study.toml").write_text(STUDY)
    return Path("study.toml")


def run(study="study.toml", out="out", **settings):
    rlmem.run_study(study, out, jobs=1, **settings)
    return {name: content for name, content in contents(Path(out)).items() if not name.startswith("earlier/")}


def with_manuscript():
    """As `save_report` always writes one."""
    edit(Path("study.toml"), "manuscript = false", "manuscript = true")


def kept():
    return [contents(folder) for folder in sorted(Path("out/earlier").glob("*"))]


def saved_in(error):
    return Path(re.search(r'rlmem render "(.*)"', str(error))[1])


def lock(monkeypatch, name, times):
    """As on Windows, a file that is open can be neither moved nor replaced."""
    move, refusals = Path.replace, iter(range(times))

    def locked(source, target):
        if Path(name) in (source, target) and next(refusals, None) is not None:
            raise PermissionError(13, "Access is denied", str(source), None, str(target))
        return move(source, target)

    monkeypatch.setattr(Path, "replace", locked)


def test_repeating_and_revising_a_study_leaves_no_copies(study, capsys):
    with_manuscript()
    assert run() == run()
    for file, old, new in [(study, '"y"', '"x"'), (study, "Scores", "Marks"), (Path("own.py"), "(size)", "(size) + 1")]:
        edit(file, old, new)
        rlmem.save_report(rlmem.load_results("out"), "out", jobs=1)
        run()
    run(full=True)
    run(full=True, robustness=True)
    assert (kept(), capsys.readouterr().err) == ([], "")


def test_an_edited_output_is_kept_and_a_file_of_the_users_stays(capsys):
    with_manuscript()
    first = run()
    Path("out/manuscript/tables.docx").write_bytes(b"An afternoon of edits.")
    Path("out/manuscript/draft.docx").write_bytes(b"Mine.")
    assert run() == first | {"manuscript/draft.docx": b"Mine."}
    run()
    assert kept() == [{"manuscript/tables.docx": b"An afternoon of edits."}]
    assert re.fullmatch(r"Kept in out.earlier.1: .*\(manuscript/tables.docx\).\n", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"robustness": True}, "--robustness"), ({"full": True}, "--full"), ({"seed": 7}, "another seed")],
)
def test_a_plain_run_keeps_one_that_was_not(settings, reason, capsys):
    with_manuscript()
    first = run(**settings)
    rlmem.save_report(rlmem.load_results("out"), "out", jobs=1)
    assert run() == run(out="fresh")
    assert kept() == [first]
    assert capsys.readouterr().err == f"Kept in {Path('out/earlier/1')}: the last outputs, which came from {reason}.\n"


def test_the_same_outputs_are_kept_only_once():
    for seed in (1, 2, 1, 2, 1):
        run(seed=seed)
    assert len(kept()) == 2


def test_results_from_data_that_have_changed_are_kept():
    first = run()
    edit(Path("scores.csv"), "7,2", "8,2")
    run()
    assert kept() == [first]


def test_another_study_is_told_by_its_place_or_by_its_title(study):
    first = run()
    Path("copy").mkdir()
    for file in (study, "own.py", "scores.csv"):
        shutil.copy(file, "copy")
    edit("copy" / study, '"y"', '"x"')
    second = run("copy" / study)
    edit("copy" / study, "Scores", "Another")
    edit("copy" / study, "mean", "centre")
    assert "tables/mean.csv" not in run("copy" / study)
    assert kept() == [first, second]


def test_saving_a_report_keeps_the_results_that_it_lacks():
    first = run()
    report = rlmem.make_report({"Mean": rlmem.t_test(pd.read_csv("scores.csv"), "x")})
    for title in ("Mine", "Mine", "A better title"):
        rlmem.save_report(replace(report, title=title), "out", jobs=1)
    assert kept() == [first]


def test_an_unfinished_run_that_took_more_work_is_kept(study):
    run()
    append(study, '[analyses.broken]\nkind = "describe"\ndata = "scores"\ncolumns = "y"\nwhere = "y < 0"')
    for _ in range(2):
        with pytest.raises(rlmem.RlmemError, match="unfinished, beside"):
            run(full=True)
    unfinished = contents(Path("out/unfinished"))
    study.write_text(STUDY)
    assert run() == run(out="fresh")
    assert kept() == [unfinished]


@pytest.mark.parametrize("name", ["results.json", "report.html", ".rlmem/ledger.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"\0{")], ids=["deleted", "damaged"])
def test_a_lost_file_does_not_block_the_folder(name, damage):
    first = run()
    Path("out/tables/mean.csv").write_bytes(b"edited")
    damage(Path("out", name))
    assert run() == first
    assert [files["tables/mean.csv"] for files in kept()] == [b"edited"]


@pytest.mark.parametrize("with_results", [True, False])
def test_a_folder_of_the_first_release_is_taken_over(with_results):
    stored = Path(__file__).parents[1] / "stored/format1/results.json"
    first = {name: name.encode() for name in json.loads(stored.read_bytes())["outputs"]}
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
    first["report.html"] = f'<meta http-equiv="Content-Security-Policy" content="{policy}">'.encode()
    swap.write_files(first | {"results.json": stored.read_bytes()}, Path("out"))
    if not with_results:
        Path("out/results.json").unlink()
    before = contents(Path("out"))
    after = run()
    assert run() == after
    assert after.items() >= run(out="fresh").items()
    assert len(kept()) == 1
    assert (after | kept()[0]).items() >= before.items()
    assert ("tables/td.csv" in after) != with_results


def test_a_list_of_outputs_cannot_reach_outside_the_folder():
    run()
    Path("out/.rlmem/ledger.json").write_text('{"files": {"../scores.csv": null}}')
    Path("out/results.json").write_text('{"rlmem_results": 1, "outputs": ["tables/../../scores.csv"]}')
    run()
    assert Path("scores.csv").is_file()


def test_an_output_that_became_an_input_stays(study):
    first = run()
    study.write_text(STUDY.replace("scores.csv", "out/tables/drawn.csv").replace('"y"', '"draw"'))
    with pytest.raises(rlmem.RlmemError, match=r"drawn\.csv is an input"):
        run()
    assert contents(Path("out")) == first
    edit(study, "analyses.drawn", "analyses.again")
    assert run()["tables/drawn.csv"] == first["tables/drawn.csv"]


def test_a_folder_of_the_users_is_left_as_it_was_and_the_run_saved_elsewhere():
    swap.write_files({"tables/mean.csv": b"my only copy"}, Path("out"))
    with pytest.raises(rlmem.RlmemError, match=r"mean\.csv .*stays") as caught:
        run()
    assert sorted(Path("out").rglob("*")) == [Path("out/tables"), Path("out/tables/mean.csv")]
    assert Path("out/tables/mean.csv").read_bytes() == b"my only copy"
    assert contents(saved_in(caught.value)) == run(out="fresh")


@pytest.mark.parametrize("name", ["tables/mean.csv", "results.json", "report.html"])
def test_a_moments_lock_is_waited_out_and_a_lasting_one_costs_nothing(name, study, monkeypatch):
    run()
    edit(study, '"y"', '"x"')
    lock(monkeypatch, f"out/{name}", times=3)
    second = run()
    assert second == run(out="fresh")
    study.write_text(STUDY)
    with monkeypatch.context() as patch:
        lock(patch, f"out/{name}", times=1000)
        for folder in ("unfinished", "unfinished-2"):
            with pytest.raises(rlmem.RlmemError, match=f"{Path(name).name} cannot be written.*open in") as caught:
                run()
            assert saved_in(caught.value) == Path("out", folder)
    assert contents(Path("out")).items() > second.items()
    rlmem.save_report(rlmem.load_results("out/unfinished"), "out", jobs=1)
    assert kept() == [second]
    assert run() == run(out="fresh")


def test_a_full_disk_leaves_the_last_outputs_and_the_results_in_the_error(monkeypatch):
    first = run()

    def full(file, content):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(rlmem.RlmemError, match=r"(?s)No space.*`report`") as caught:
        patch.setattr(Path, "write_bytes", full)
        run(full=True)
    assert len(caught.value.report["drawn"].table) == 4
    assert not Path("out/unfinished").exists()
    assert contents(Path("out")) == first
