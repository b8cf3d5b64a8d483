"""A step that fails costs only what needs it, and never the last complete report."""

import pandas as pd
import pytest

import rlmem
from lab import append, contents, edit, stand_in, with_correction
from rlmem.study.robustness import curves as robustness

MISTAKES = """
[tables.nobody]
table = "trials"
where = "rt < 0"
[analyses.slow]
kind = "mixed_model"
data = "nobody"
formula = "old ~ size + (1 | id)"
[analyses.share]
kind = "explained_variance"
fit = "slow"
[analyses.times]
kind = "describe"
data = "trials"
columns = "rt"
[figures]
lost.panels = [{ kind = "histogram", data = "nobody", x = "rt" }]
"""


def failing(lab, out, match, **settings):
    with pytest.raises(rlmem.RlmemError, match=match) as caught:
        rlmem.run_study(lab / "study.toml", out, jobs=1, **settings)
    return caught.value


def test_everything_else_is_written_and_the_page_says_what_is_missing(lab, tmp_path):
    with_correction(lab)
    append(lab / "study.toml", MISTAKES)
    error = failing(lab, tmp_path / "out", r"(?s)tables.nobody: where.*analyses.share: .*needs tables.nobody.*saved in")
    for report in (error.report, rlmem.load_results(tmp_path / "out")):
        assert list(report.failed) == ["nobody", "slow", "share"]
        assert report["recognition"].summary["n"] == report["times"].table.n[0] == 960
        assert "nobody" not in report.tables
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "This report is incomplete" in page and "true for no row" not in page
    assert page.count("as it needs") == 4 and page.count("could not be drawn") == 2
    assert "true for no row" in (tmp_path / "out/failures.txt").read_text(encoding="utf-8")
    with pytest.raises(rlmem.RlmemError, match="true for no row"):
        rlmem.save_report(error.report, tmp_path / "again", jobs=1)
    assert (tmp_path / "again/report.html").read_text(encoding="utf-8") == page


def test_a_complete_report_stays_until_the_next_one(lab, tmp_path):
    rlmem.run_study(lab / "study.toml", tmp_path / "out", jobs=1)
    complete = contents(tmp_path / "out")
    edit(lab / "study.toml", '"old ~', '"rt ~')
    failing(lab, tmp_path / "out", "unfinished, beside the last complete report")
    assert contents(tmp_path / "out").items() > complete.items()
    assert rlmem.load_results(tmp_path / "out/unfinished")["rstd"].summary["participants"] == 12
    edit(lab / "study.toml", '"rt ~', '"old ~')
    rlmem.run_study(lab / "study.toml", tmp_path / "out", jobs=1)
    assert contents(tmp_path / "out") == complete
    assert not (tmp_path / "out/unfinished").exists()


def test_before_any_result_an_error_stops_the_run_at_once(lab, tmp_path):
    edit(lab / "study.toml", '"points"', '"reward"')
    failing(lab, tmp_path / "out", 'no column "reward"')
    assert not (tmp_path / "out").exists()


def test_a_claim_and_a_printed_value_of_a_failed_analysis_are_left_open(lab, tmp_path):
    append(lab / "study.toml", f'{MISTAKES}\n[[findings]]\nclaim = "Size helps."\nanalysis = "slow"\nterm = "size"')
    row = dict.fromkeys(["where", "term", "statistic", "kind", "times", "decimals", "note"], "")
    row |= {"id": "b", "relation": "<", "printed": "9", "analysis": "recognition | slow.random", "row": "size | id"}
    pd.DataFrame([row | {"column": "estimate"}]).to_csv(lab / "published.csv", index=False)
    error = failing(lab, tmp_path / "out", "true for no row", published=lab / "published.csv")
    assert error.report.comparison.verdict.tolist() == ["not_computed"]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Size helps." in page and ">Undecided<" in page


@pytest.mark.parametrize("fault", [MemoryError, KeyboardInterrupt])
def test_an_error_that_is_not_the_users_keeps_its_type(lab, tmp_path, monkeypatch, fault):
    def mixed_model(formula, data, family):
        raise fault

    stand_in(monkeypatch, "mixed_model", mixed_model)
    with pytest.raises(fault):
        rlmem.run_study(lab / "study.toml", tmp_path / "out", jobs=1)
    assert (tmp_path / "out/tables/rstd.participants.csv").exists() == (fault is MemoryError)


def test_curves_that_fail_do_not_cost_the_study(lab, tmp_path, monkeypatch):
    def lost(*_):
        raise rlmem.RlmemError("The cluster has gone.")

    monkeypatch.setattr(robustness, "outcomes", lost)
    append(lab / "study.toml", '[robustness.r]\nanalysis = "recognition"\nterm = "size"')
    append(lab / "study.toml", 'choices.trials = { all = {}, late.analyses.recognition.where = "trial > 10" }')
    report = failing(lab, tmp_path / "out", "cluster has gone", robustness=True).report
    assert report["recognition"].summary["n"] == 960
    assert [entry.title for entry in report.failed.values()] == ["Specification curves"]
