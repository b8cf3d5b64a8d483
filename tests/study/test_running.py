import json

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import append, contents, edit, lab_trials, with_correction

TASK = {"participant": "id", "trial": "trial", "options": ["left", "right"], "choice": "chosen", "outcome": "points"}


def recognition(lab, **settings):
    return rlmem.run_study(lab / "study.toml", **settings)["recognition"].table


def test_a_study_is_the_same_calls_as_a_script_and_finds_the_true_effect(lab):
    trials = lab_trials()
    errors = rlmem.fit_learning(trials, "rstd", TASK).details["trials"]
    rows = trials.assign(size=errors.pe.abs(), valence=np.where(errors.pe > 0, 1, -1))
    by_hand = rlmem.mixed_model("old ~ size * valence + (1 | id)", rows, family="binomial").table
    table = recognition(lab)
    pd.testing.assert_frame_equal(table, by_hand, rtol=1e-6)
    assert table.ci_low[1] < 3 < table.ci_high[1]


def test_outputs_are_complete_repeatable_and_leave_the_inputs_alone(lab, tmp_path):
    with_correction(lab)
    before = contents(lab)
    for jobs in (1, 2):
        rlmem.run_study(lab / "study.toml", tmp_path / f"out{jobs}", jobs=jobs)
    written = contents(tmp_path / "out1")
    assert written == contents(tmp_path / "out2")
    assert {"report.html", "figures/recognition.figure.svg", "tables/trials.csv"} <= written.keys()
    assert set(json.loads(written["results.json"], parse_constant=pytest.fail)["outputs"]) == written.keys()
    assert contents(lab) == before


def test_shuffled_rows_and_other_spellings_change_nothing(lab):
    expected = recognition(lab)
    memory = pd.read_csv(lab / "raw/memory.csv").sample(frac=1, random_state=1)
    memory = memory.assign(id=" " + memory.id.str.upper()).rename(columns=str.title)
    memory.to_csv(lab / "raw/memory.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    pd.testing.assert_frame_equal(recognition(lab), expected, rtol=1e-5)


def test_tables_can_come_from_python_and_be_summarised(lab):
    (lab / "mine.py").write_text("def slow(memory):\n    memory['rt'] *= 2\n    return memory\n")
    append(
        lab / "study.toml",
        """
        [tables.people]
        python = "mine.py:slow"
        inputs = "memory"
        by = "id"
        summarise.mean_rt = "mean(rt)"
        [analyses.doubled]
        kind = "describe"
        data = "people"
        columns = "mean_rt"
        [analyses.plain]
        kind = "describe"
        data = "memory"
        columns = "rt"
        where = "trial <= 40"
        """,
    )
    report = rlmem.run_study(lab / "study.toml")
    trials = lab_trials()
    assert report["doubled"].table["mean"][0] == pytest.approx(2 * trials.rt.mean())
    assert report["plain"].table["mean"][0] == pytest.approx(trials.rt[trials.trial <= 40].mean())
    assert report["plain"].notes[0] == "Kept 480 of 960 rows, where trial <= 40; dropped 480."


def test_full_and_seed_reach_the_analysis(lab):
    append(lab / "study.toml", '[fits.td]\nmodel = "td"\nstarts = 3\nfull = { starts = 7 }')
    assert rlmem.run_study(lab / "study.toml")["td"].summary["starts"] == 3
    summary = rlmem.run_study(lab / "study.toml", full=True, seed=9)["td"].summary
    assert (summary["starts"], summary["seed"]) == (7, 9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("title =", "titel =", 'titel is an unknown key. Did you mean "title"'),
        ('title = "Our study"', "format = 2", "needs a newer rlmem"),
        ("[fits.rstd]", "[fits.rstd", "not valid TOML"),
        ("title =", "title =\u00a0", r"That line is 'title =\\xa0"),
        ("raw/memory", "raw\\memory", "Write paths with /"),
        ("[fits.rstd]", '[fits."../rstd"]', "a name holds"),
        ("[fits.rstd]", "[fits.Memory]", "tables.memory and fits.Memory have the same name"),
        ("with =", "whith =", r'joins.trials.whith is an unknown key. Did you mean "with"'),
        ('on = "id"', 'by = "id"', r"joins.trials.with\[2\].by is an unknown key"),
        ("family =", "famly =", 'analyses.recognition: "famly" is an unknown key. Did you mean "family"'),
        ('"binomial"', '"binomal"', "analyses.recognition: family.*binomal"),
        ('"binomial"', '"binomial"\nreml = "maybe"', "reml should be"),
        ('"mixed_model"', '"mixed"', 'Did you mean "mixed_model"'),
        ("outcome =", "outcomes =", 'task: "outcomes" is an unknown key'),
        ('data = "trials"', 'data = "trails"', 'no table "trails". Did you mean "trials"'),
        ('data = "trials"', "", 'the key "data" is missing'),
        ('data = "trials"', 'data = "trials"\nwhere = "trial"', "true or false"),
        ('data = "trials"', 'data = "trials"\nwhere = "trial > 99"', "true for no row"),
        ("rstd.trials", "rstd.trails", 'Did you mean "trials"'),
        ('table = "memory"', 'table = "trials"', "need each other: trials -> trials"),
        ("raw/memory.csv", "raw/memroy.csv", r"tables.memory: No file is at .*memroy\.csv"),
        ("abs(pe)", "abs(error)", 'joins.trials.columns.size: .*"error"'),
        ('"points"', '"reward"', 'fits.rstd: .*no column "reward"'),
        ("old ~", "trial ~", "analyses.recognition: .*trial"),
        ('"raw/memory.csv"', '{ python = "broken.py:table" }', "broken.py, line 2: ZeroDivisionError"),
        ('family = "binomial"', 'family = "binomial"\n[labels]\nsise = "Size"', 'labels: "sise" .*"size"'),
        ('"binomial"', '"binomial"\n[[findings]]\nclaim = "c"\nanalysis = "recognition"\nterm = "ai"', "term"),
    ],
)
def test_a_mistake_in_the_study_is_named(lab, old, new, message):
    (lab / "broken.py").write_text("def table():\n    return 1 / 0\n")
    edit(lab / "study.toml", old, new)
    with pytest.raises(rlmem.RlmemError, match=message):
        recognition(lab)


def test_one_person_under_two_spellings_is_refused(lab):
    edit(lab / "raw/memory.csv", "anna,7,", "Anna,7,")
    with pytest.raises(rlmem.RlmemError, match='both "anna" and "Anna"'):
        recognition(lab)


def test_a_summary_that_compares_with_an_absent_value_says_so(lab):
    append(lab / "study.toml", """[tables.t]\ntable = "learning"\nby = "id"\nsummarise.s = 'mean(chosen == "pink")'""")
    assert "pink" in rlmem.run_study(lab / "study.toml").provenance.steps.set_index("step").note["t"]


def test_a_predictor_in_tiny_units_still_gets_its_report(lab, tmp_path):
    with_correction(lab)
    edit(lab / "study.toml", "old ~ size * valence", "old ~ I(size / 1000)")
    report = rlmem.run_study(lab / "study.toml", tmp_path / "out")
    assert report["recognition"].table.ci_low[1] < 3000 < report["recognition"].table.ci_high[1]


def test_a_column_may_be_called_self(lab, tmp_path):
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory["self"] = np.where(memory.trial % 2, "me", "other")
    memory.to_csv(lab / "raw/memory.csv", index=False)
    append(
        lab / "study.toml",
        """
        [tables.coded]
        table = "learning"
        with = [{ table = "memory", on = ["id", "trial"] }]
        columns.self = 'self == "me"'
        [figures.by_self]
        panels = [{ kind = "means", data = "trials", x = "self", y = "old" }]
        """,
    )
    rlmem.run_study(lab / "study.toml", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/tables/coded.csv")["self"].sum() == 480


def test_a_study_knows_its_id_column_under_any_name(lab):
    for name, spelling in (("anna", "007"), ("boris", "7")):
        (lab / f"raw/extra_{name}.csv").write_text(f"proband,age\n{spelling},20\n")
    edit(lab / "study.toml", "[tables]", 'participant = "proband"\n[tables]\nages = "raw/extra_*.csv"')
    with pytest.raises(rlmem.RlmemError, match=r'"007" in .*extra_anna\.csv and "7" in .*extra_boris\.csv'):
        recognition(lab)


def test_a_finding_on_a_plugged_in_model_gives_the_corrected_verdict_too(lab):
    with_correction(lab)
    append(lab / "study.toml", '[[findings]]\nclaim = "Surprise helps."\nanalysis = "recognition"\nterm = "size"')
    report = rlmem.run_study(lab / "study.toml", jobs=1)
    corrected, said = (
        report["recognition.corrected"].table.set_index("term").loc["size"],
        report.findings[-1].under_default,
    )
    assert said.startswith("That takes the learning parameters as known. Corrected for their error,")
    assert f") = {corrected.statistic:.2f}, p" in said


@pytest.mark.parametrize(("formula", "is_drawn"), [("scale(trial)", True), ("1", False)])
def test_a_mixed_fit_comes_with_its_figure_and_names_its_scale(lab, formula, is_drawn):
    append(lab / "study.toml", f'[fits.trend]\nmodel = "td"\nmethod = "mixed"\neffects = {{ alpha = "{formula}" }}\n')
    report = rlmem.run_study(lab / "study.toml", lab / "out")
    assert ("trend.figure" in report.figures) == is_drawn
    assert list(report["trend"].table.link)[-2:] == ["logit", "log"]
    assert ("on the logit of α" in (lab / "out/report.html").read_text(encoding="utf-8")) == is_drawn
