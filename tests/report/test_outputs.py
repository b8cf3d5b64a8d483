import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import append, contents, edit, with_correction
from rlmem.report.figures.canvas import marks
from rlmem.report.outputs import as_csv


def test_a_new_run_clears_its_own_old_files_and_no_others(lab, tmp_path):
    out = tmp_path / "out"
    rlmem.run_study(lab / "study.toml", out)
    (out / "tables/mine.csv").write_text("kept")
    edit(lab / "study.toml", "analyses.recognition", "analyses.renamed")
    rlmem.run_study(lab / "study.toml", out)
    assert not [name for name in contents(out) if "recognition" in name]
    assert (out / "tables/mine.csv").read_text() == "kept"


def test_text_is_not_a_spreadsheet_formula():
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-2+3", "-0.5", "plain"], "b": [-1, 2, 3, 4, 5]})
    assert pd.read_csv(io.BytesIO(as_csv(table))).to_dict("list") == {
        "'=name": ["'=1+1", "'@x", "'-2+3", "-0.5", "plain"],
        "b": [-1, 2, 3, 4, 5],
    }


def test_a_table_reads_back_exactly():
    table = pd.DataFrame(
        {
            "number": [0.1 + 0.2, np.nan, -np.inf, 1e-300],
            "count": pd.array([1, None, 3, 4], dtype="Int64"),
            "truth": [True, False, True, True],
            "level": pd.Categorical(['a,"b"', None, "Größe", "two\nlines"]),
            "mixed": [1, "a", None, (2, 3)],
        }
    )
    again = pd.read_csv(io.BytesIO(as_csv(table)), engine="pyarrow")
    expected = table.assign(count=[1, np.nan, 3, 4], level=list(table.level), mixed=["1", "a", np.nan, "(2, 3)"])
    pd.testing.assert_frame_equal(again, expected, check_exact=True)


def test_no_file_has_a_name_that_windows_reserves(lab, tmp_path):
    edit(lab / "study.toml", "analyses.recognition", "analyses.Con")
    rlmem.run_study(lab / "study.toml", tmp_path / "out")
    stems = {Path(name).name.partition(".")[0] for name in contents(tmp_path / "out")}
    assert "Con" not in stems
    assert "%43on" in stems


def test_an_unusable_folder_is_refused_before_any_fitting(lab, monkeypatch):
    monkeypatch.setattr(rlmem, "fit_learning", None)
    (lab / "report.html").write_text("mine")
    for out, message in ((lab, "not written by rlmem"), (lab / "study.toml" / "out", "is a file")):
        with pytest.raises(rlmem.RlmemError, match=message):
            rlmem.run_study(lab / "study.toml", out)


def test_no_slip_in_the_presentation_costs_the_fits(lab, tmp_path):
    append(
        lab / "study.toml",
        """
        [figures]
        crowded.panels = [{ kind = "histogram", data = "trials", x = "rt", facet = "pe" }]
        sound.panels = [{ kind = "histogram", data = "trials", x = "pe" }, { kind = "boxes", data = "trials", columns = ["rt"], title = "Time" }]
        [labels]
        sise = "Size"
        [[findings]]
        claim = "A number has levels."
        analysis = "recognition"
        term = "sizeLarge"
        """,  # noqa: E501
    )
    with pytest.raises(rlmem.RlmemError, match=r"(?s)sise.*findings\[1\].*figures.crowded: facet.*saved in") as caught:
        rlmem.run_study(lab / "study.toml", tmp_path / "out")
    for report in (caught.value.report, rlmem.load_results(tmp_path / "out")):
        assert report["recognition"].summary["n"] == 960
        assert [panel.title for panel in report.figures["sound"].panels] == ["(A)", "(B) Time"]
    assert (tmp_path / "out/report.html").read_text(encoding="utf-8").count("could not be drawn") == 1


def test_nor_does_a_failure_while_drawing(lab, tmp_path, monkeypatch):
    monkeypatch.setitem(marks.MARKS, "forest", lambda *_: 1 / 0)
    with pytest.raises(rlmem.RlmemError, match=r"figures.recognition.figure: .*ZeroDivisionError"):
        rlmem.run_study(lab / "study.toml", tmp_path / "out")
    monkeypatch.undo()
    rlmem.save_report(rlmem.load_results(tmp_path / "out"), tmp_path / "out")
    assert (tmp_path / "out/figures/recognition.figure.svg").is_file()


def test_results_load_back_whole(lab, tmp_path):
    with_correction(lab)
    append(lab / "study.toml", '[analyses.shape]\nkind = "two_lines"\ndata = "trials"\nformula = "rt ~ trial"')
    report = rlmem.run_study(lab / "study.toml", tmp_path / "out")
    loaded = rlmem.load_results(tmp_path / "out")
    for name, entry in report.entries.items():
        assert (loaded[name].method, loaded[name].notes) == (entry.result.method, entry.result.notes)
        np.testing.assert_equal(loaded[name].summary, entry.result.summary)
        for part, table in {"": entry.result.table, **entry.result.details}.items():
            again = loaded[name].details[part] if part else loaded[name].table
            pd.testing.assert_frame_equal(again, table.reset_index(drop=True), check_exact=True, check_dtype=False)
