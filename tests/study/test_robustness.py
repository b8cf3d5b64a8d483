import itertools

import pandas as pd
import pytest

import rlmem
from lab import append, command, edit, lab_trials, stand_in
from rlmem.core.result import TERM_COLUMNS
from rlmem.study.robustness import outcomes as variants

CURVE = """
[robustness.surprise]
analysis = "recognition"
term = "size"

[robustness.surprise.choices]
model = { rstd = {}, td.fits.rstd.model = "td" }
trials = { all = {}, late.analyses.recognition.where = "trial > 20" }
slopes = { without = {}, with.analyses.recognition.formula.random = "(1 + size || id)" }
"""
TASK = {"participant": "id", "trial": "trial", "options": ["left", "right"], "choice": "chosen", "outcome": "points"}
OWN_CODE = """
from dataclasses import replace
from pathlib import Path
import rlmem
from rlmem.core.result import TERM_COLUMNS

def counted(memory):
    with open(Path(__file__).with_name("calls"), "a") as file:
        file.write(".")
    return memory

def broken(memory):
    return counted(memory)["absent"]

def fitted(data, fate="sound"):
    data["size"] *= 2
    fit = rlmem.mixed_model("old ~ size + (1 | id)", data, "binomial")
    if fate == "crash":
        return 1 / 0
    return replace(fit, summary=fit.summary | {"converged": fate == "sound"})
"""


@pytest.fixture
def study(lab):
    append(lab / "study.toml", CURVE)
    edit(lab / "study.toml", "title =", "manuscript = false\ntitle =")
    (lab / "mine.py").write_text(OWN_CODE, encoding="utf-8")
    return lab / "study.toml"


def curve(study, jobs=1, term="size", **choices):
    return rlmem.specification_curve(study, analysis="recognition", term=term, choices=choices, jobs=jobs)


def recognition(**keys):
    return {"analyses": {"recognition": keys}}


def test_each_row_equals_that_analysis_done_by_hand(study):
    result = rlmem.specification_curve(study, jobs=1)
    names = ["model", "trials", "slopes"]
    assert list(result.table) == ["curve", *names, *TERM_COLUMNS, "n", "converged", "singular", "failure"]
    table, z = result.table.set_index(names), {}
    assert list(table.index) == list(itertools.product(["rstd", "td"], ["all", "late"], ["without", "with"]))
    for key, row in table.iterrows():
        pe = rlmem.fit_learning(lab_trials(), key[0], TASK).details["trials"].pe
        data = lab_trials().assign(size=pe.abs(), valence=2 * (pe > 0) - 1)
        random = "(1 + size || id)" if key[2] == "with" else "(1 | id)"
        data = data[data.trial > (20 if key[1] == "late" else 0)]
        expected = rlmem.mixed_model(f"old ~ size * valence + {random}", data, "binomial").table.iloc[1]
        columns = ["estimate", "se", "statistic", "p", "ci_low", "ci_high"]
        assert row[columns].tolist() == pytest.approx(expected[columns].tolist(), rel=1e-6)
        assert (row.n, row.converged) == (len(data), True)
        z[key] = expected.statistic
    late = pd.Series([z[model, "late", slopes] - z[model, "all", slopes] for model, _, slopes in z]).median()
    effect = result.details["choices"].set_index("alternative").loc["late"]
    assert [effect.change_in_statistic, effect.single_switch_statistic] == pytest.approx(
        [late, z["rstd", "late", "without"]]
    )
    assert "positive, with p < .05, in every one" in result.notes[0]
    assert "moves t most is trials (“late”" in result.notes[1]


def test_the_result_depends_on_neither_the_workers_nor_the_batches(study, monkeypatch):
    alone = rlmem.specification_curve(study, jobs=1).table
    monkeypatch.setattr(variants, "MOST_BYTES_WAITING", 400_000)
    pd.testing.assert_frame_equal(rlmem.specification_curve(study, jobs=2).table, alone, check_exact=True)


def test_shared_stages_are_computed_once(study, monkeypatch):
    edit(
        study,
        'memory = "raw/memory.csv"',
        'raw = "raw/memory.csv"\nmemory = { python = "mine.py:counted", inputs = "raw" }',
    )
    fitted, fit_learning = [], rlmem.fit_learning

    def counting(data, model, task):
        fitted.append(model)
        return fit_learning(data, model, task)

    stand_in(monkeypatch, "fit_learning", counting)
    assert len(rlmem.run_study(study, jobs=1, robustness=True).tables["robustness"]) == 8
    assert fitted == ["rstd", "td"]
    assert study.with_name("calls").read_text() == "."


def test_failures_keep_their_rows_and_give_their_reasons(study):
    broken = {
        "tables": {"bad": {"python": "mine.py:broken", "inputs": "memory"}},
        "joins": {"trials": {"table": "bad"}},
    }
    result = curve(
        study,
        source={"good": {}, "bad": broken},
        rows={"all": {}, "none": recognition(where="trial > 999"), "hits": recognition(where="old == 1")},
    )
    assert result.summary == {"specifications": 6, "failed": 5, "not_converged": 0}
    assert result.table.converged.tolist() == [True] + [False] * 5
    assert result.table.estimate.notna().tolist() == [True] + [False] * 5
    for note, reason in zip(
        result.table.failure[1:], ["true for no row", "old", *["mine.py, line 13"] * 3], strict=True
    ):
        assert reason in note
    assert study.with_name("calls").read_text() == "."
    assert result.notes[0].startswith("Of 6 specifications, 5 failed. In the other 1,")


def test_fits_that_did_not_converge_are_marked_and_not_counted(study, tmp_path):
    append(
        study,
        """
        [analyses.own]
        kind = "mine.py:fitted"
        data = "trials"
        [robustness.own]
        analysis = "own"
        term = "size"
        choices.fate = { sound = {}, stuck.analyses.own.fate = "stuck", crash.analyses.own.fate = "crash" }
        """,
    )
    result = rlmem.specification_curve(study, jobs=2)
    rows = result.table[result.table.curve == "own"]
    assert rows.converged.tolist() == [True, False, False]
    assert rows.estimate.iloc[0] == rows.estimate.iloc[1]  # though the function changes its data
    line = OWN_CODE.splitlines().index("        return 1 / 0") + 1
    crash = f"Failed: mine.py, line {line}: ZeroDivisionError: division by zero"
    assert rows.failure.tolist() == ["", "The model did not converge.", crash]
    assert result.details["curves"].significant_positive.tolist() == [8, 1]
    rlmem.run_study(study, tmp_path / "out", jobs=1, robustness=True)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Of 3 specifications, 1 failed and 1 did not converge" in page
    assert "ZeroDivisionError" in page


def test_a_learning_fit_that_did_not_converge_marks_what_follows(study):
    short = {"method": "hierarchical", "warmup": 200, "iterations": 100, "max_iterations": 100}
    table = curve(study, method={"map": {}, "short chains": {"fits": {"rstd": short}}}).table
    assert table.converged.tolist() == [True, False]
    assert table.failure[1] == "fits.rstd did not converge."


def test_alternatives_can_unset_omit_read_other_files_and_rename_the_term(study):
    lab_trials()[["id", "trial", "old"]][:400].to_csv(study.parent / "raw" / "fewer.csv", index=False)
    edit(study, 'family = "binomial"', 'family = "binomial"\nwhere = "trial <= 40"')
    turned = recognition(formula={"fixed": "valence * I(2 * size)"}) | {"term": "I(2 * size):valence"}
    table = rlmem.specification_curve(
        study,
        analysis="recognition",
        term="size:valence",
        choices={
            "file": {"all": {}, "fewer": {"tables": {"memory": {"file": "raw/fewer.csv"}}}},
            "rows": {"early": {}, "all": {"unset": "analyses.recognition.where"}},
            "unit": {"one": {}, "two": turned},
        },
        omit=[{"file": "fewer", "unit": "two"}],
        jobs=1,
    ).table
    assert table.n.tolist() == [480, 480, 960, 960, 200, 400]
    assert table.estimate[0] == pytest.approx(2 * table.estimate[1], rel=1e-5)


def test_an_alternative_that_changes_nothing_is_pointed_out(study):
    slip = {"joins": {"trials": {"columns": {"valense": "where(pe >= 0, 1, -1)"}}}}
    assert any("“slip” for zero changed no result" in note for note in curve(study, zero={"a": {}, "slip": slip}).notes)


MISTAKES = {
    "unknown key": (recognition(famly="x"), 'Did you mean "family"'),
    "unknown key of a table": ({"joins": {"trials": {"wher": "trial > 1"}}}, 'Did you mean "where"'),
    "unknown part": ({"fits": {"rsdt": {"model": "td"}}}, 'Did you mean "fits.rstd"'),
    "wrong section": ({"fit": {"rstd": {"model": "td"}}}, 'Did you mean "fits"'),
    "not a table": ({"fits": {"rstd": "td"}}, "fits.rstd"),
    "wrong type": (recognition(quadrature="many"), "quadrature should be"),
    "nothing to unset": ({"unset": "analyses.recognition.where"}, "does not set"),
    "part of a formula": (recognition(formula={"randm": "(1 | id)"}), 'Did you mean "random"'),
    "bar among the fixed": (recognition(formula={"fixed": "size + (1 | trial)"}), "cannot hold a random effect"),
    "fixed among the bars": (recognition(formula={"random": "rt + (1 | id)"}), "only terms with a bar"),
    "term lost": (recognition(formula={"fixed": "valence"}), '"size" is not in the formula'),
    "twice the same": ({}, "are the same analysis"),
}


@pytest.mark.parametrize(("alternative", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_faulty_alternative_is_refused(study, alternative, message):
    with pytest.raises(rlmem.RlmemError, match=message) as raised:
        curve(study, choice={"usual": {}, "other": alternative})
    assert '"other"' in str(raised.value)


def test_faulty_sets_of_choices_are_refused(study):
    late, quick = ({"all": {}, "some": recognition(where=rule)} for rule in ("trial > 20", "rt < 1"))
    with pytest.raises(rlmem.RlmemError, match=r"both set analyses\.recognition\.where"):
        curve(study, late=late, quick=quick)
    with pytest.raises(rlmem.RlmemError, match="1,099,511,627,776 combinations, and the limit is 10,000"):
        curve(study, **{f"choice{number}": late for number in range(40)})
    with pytest.raises(rlmem.RlmemError, match='its own column "p"'):
        curve(study, p=late)
    with pytest.raises(rlmem.RlmemError, match="two alternatives"):
        curve(study, only={"usual": {}})
    with pytest.raises(rlmem.RlmemError, match='Did you mean "size"'):
        curve(study, term="szie", late=late)


def test_check_finds_the_problems_of_alternatives(study):
    assert rlmem.check_study(study).summary["problems"] == 0
    edit(study, "trial > 20", "trail > 20")
    edit(study, 'td.fits.rstd.model = "td"', 'td.fits.rstd.priors.alpha_pos = "bta(1, 1)"')
    found = rlmem.check_study(study).table.query("level == 'problem'")
    assert found.place.tolist() == [
        'robustness.surprise.choices.model."td"',
        'robustness.surprise.choices.trials."late"',
    ]
    assert "bta" in found.message.iloc[0]
    assert 'no column "trail"' in found.message.iloc[1]


def test_the_command_writes_the_table_and_a_page_that_can_be_drawn_again(study):
    edit(study, "late.analyses", '"<b>late".analyses')
    edit(study, "trial > 20", "id != 'boris'")
    out = study.parent / "out"
    run = command("run", study, "--robustness", "--out", out, "--jobs", "1")
    assert (run.returncode, run.stderr) == (0, "")
    assert "In 8 specifications" in run.stdout
    assert pd.read_csv(out / "tables" / "robustness.csv").n.tolist() == [960, 960, 880, 880] * 2
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;late" in page
    assert "boris" not in page
    assert "Which choices matter" in (out / "figures" / "robustness.surprise.figure.b.svg").read_text(encoding="utf-8")
    rlmem.save_report(rlmem.load_results(out), out)
    assert (out / "report.html").read_text(encoding="utf-8") == page


def test_curves_run_only_when_asked_for_and_only_if_there_are_any(lab):
    with pytest.raises(rlmem.RlmemError, match="lists no alternatives"):
        rlmem.run_study(lab / "study.toml", robustness=True)
    append(lab / "study.toml", CURVE)
    assert "robustness" not in rlmem.run_study(lab / "study.toml").tables
