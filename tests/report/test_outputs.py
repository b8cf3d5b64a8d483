from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import append, contents, edit
from rlmem.report.outputs import as_csv


def test_an_interrupted_swap_restores_the_last_outputs(lab, tmp_path, monkeypatch):
    out = tmp_path / "out"
    rlmem.run_study(lab / "study.toml", out)
    before, moves, replace = contents(out), [], Path.replace

    def interrupted(source, target):
        moves.append(source)
        if len(moves) == 8:
            raise KeyboardInterrupt
        return replace(source, target)

    edit(lab / "study.toml", "size * valence", "size")
    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rlmem.run_study(lab / "study.toml", out)
    assert contents(out) == before


def test_a_new_run_clears_its_own_old_files_and_no_others(lab, tmp_path):
    out = tmp_path / "out"
    rlmem.run_study(lab / "study.toml", out)
    (out / "tables/mine.csv").write_text("kept")
    edit(lab / "study.toml", "analyses.recognition", "analyses.renamed")
    rlmem.run_study(lab / "study.toml", out)
    assert not [name for name in contents(out) if "recognition" in name]
    assert (out / "tables/mine.csv").read_text() == "kept"


def test_a_file_of_the_users_is_never_overwritten(lab):
    (lab / "tables").mkdir()
    (lab / "tables/trials.csv").write_text("my only copy")
    before = contents(lab)
    with pytest.raises(rlmem.RlmemError, match=r"trials\.csv .*stays"):
        rlmem.run_study(lab / "study.toml", lab)
    assert contents(lab) == before


def test_text_is_not_a_spreadsheet_formula():
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-2+3", "-0.5", "plain"], "b": [-1, 2, 3, 4, 5]})
    assert as_csv(table).decode().split() == ["'=name,b", "'=1+1,-1", "'@x,2", "'-2+3,3", "-0.5,4", "plain,5"]


def test_results_load_back_whole(lab, tmp_path):
    append(lab / "study.toml", '[analyses.shape]\nkind = "two_lines"\ndata = "trials"\nformula = "rt ~ trial"')
    report = rlmem.run_study(lab / "study.toml", tmp_path / "out")
    loaded = rlmem.load_results(tmp_path / "out")
    for name, entry in report.entries.items():
        assert (loaded[name].method, loaded[name].notes) == (entry.result.method, entry.result.notes)
        np.testing.assert_equal(loaded[name].summary, entry.result.summary)
        for part, table in {"": entry.result.table, **entry.result.details}.items():
            again = loaded[name].details[part] if part else loaded[name].table
            pd.testing.assert_frame_equal(again, table.reset_index(drop=True), check_exact=True, check_dtype=False)
