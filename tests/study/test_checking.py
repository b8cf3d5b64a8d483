import pandas as pd
import pytest

import rlmem
from lab import append, command, edit
from rlmem.learning.map import map_fit as fitting


def messages(result, level):
    rows = result.table[result.table.level == level]
    return list(rows.place + ": " + rows.message)


def test_a_sound_study_is_ready_and_nothing_is_fitted(lab, monkeypatch):
    monkeypatch.setattr(fitting, "Engine", None)
    result = rlmem.check_study(lab / "study.toml")
    assert result.summary == {"problems": 0, "warnings": 0}
    assert messages(result, "unchecked") == []


def test_every_problem_is_reported_at_once(lab):
    edit(lab / "raw/learning_boris.csv", "boris,7,", "boris,6,")
    learning = pd.read_csv(lab / "raw/learning_chen.csv")
    learning.assign(points=learning.points * 100, chosen=["pink", *learning.chosen[1:]]).to_csv(
        lab / "raw/learning_chen.csv", index=False
    )
    (lab / "raw/learning_dara.csv").unlink()
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory.loc[3, "rt"], memory.loc[5, "old"] = -1, 2
    memory.to_csv(lab / "raw/memory.csv", index=False)
    edit(lab / "study.toml", "title =", "titel =")
    edit(lab / "study.toml", 'model = "rstd"', 'model = "rstd"\npriors = { beta = "gamma(2, 0.01)" }')
    append(lab / "study.toml", '[analyses.speed]\nkind = "regression"\ndata = "trials"\nformula = "rt ~ trail + sise"')
    append(lab / "study.toml", '[analyses.other]\nkind = "t_tset"')

    result = rlmem.check_study(lab / "study.toml")
    problems = messages(result, "problem")
    expected = [
        "titel",
        "t_tset",
        "repeated",
        "outcome_range",
        "pink",
        "recognition: ",
        "code for no response",
        'mean "trial"',
        'mean "size"',
    ]
    assert [sum(part in problem for problem in problems) for part in expected] == [1] * len(expected)
    assert len(problems) == len(expected)
    warnings = " ".join(messages(result, "warning"))
    assert all(part in warnings for part in ['"dara"', 'prior of "beta"'])


def test_the_rows_that_each_step_would_drop_are_those_that_a_run_drops(lab):
    learning = pd.read_csv(lab / "raw/learning_anna.csv")
    learning.loc[:4, ["chosen", "points"]] = None
    learning.to_csv(lab / "raw/learning_anna.csv", index=False)
    edit(lab / "study.toml", 'data = "trials"', 'data = "trials"\nwhere = "trial < 71"')
    notes = " ".join(messages(rlmem.check_study(lab / "study.toml"), "note"))
    assert all(part in notes for part in ["5 trials had no response", "Kept 840 of 960 rows", "Dropped 5 rows of 840"])
    assert rlmem.run_study(lab / "study.toml")["recognition"].summary["n"] == 835


def test_one_fault_is_not_reported_again_downstream(lab):
    edit(lab / "study.toml", "abs(pe)", "abs(error)")
    edit(lab / "study.toml", '"points"', '"point"')
    assert len(messages(rlmem.check_study(lab / "study.toml"), "problem")) == 2
    edit(lab / "study.toml", "raw/memory.csv", "raw/gone.csv")
    run = command("check", lab / "study.toml")
    assert (run.returncode, run.stderr) == (2, "")
    assert all(part in run.stdout for part in ["gone.csv", 'Did you mean "points"', "2 problems", "Not checked"])


def test_an_undeclared_missing_code_never_enters_an_analysis(lab):
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory.assign(rt=[-1, *memory.rt[1:]]).to_csv(lab / "raw/memory.csv", index=False)
    append(lab / "study.toml", '[analyses.speed]\nkind = "describe"\ndata = "memory"\ncolumns = "rt"')
    with pytest.raises(rlmem.RlmemError, match=r"code for no response.*missing = . .rt. = \[-1\]"):
        rlmem.run_study(lab / "study.toml")
    edit(lab / "study.toml", '"raw/memory.csv"', '{ file = "raw/memory.csv", missing = { rt = [-1] } }')
    assert rlmem.run_study(lab / "study.toml")["speed"].table["mean"][0] == pytest.approx(memory.rt[1:].mean())


@pytest.mark.parametrize(
    ("panel", "message"),
    [
        ('kind = "scatter", data = "trials", x = "chosen", y = "pe"', 'no column "chosen"'),
        ('kind = "scatter", data = "learning", x = "chosen", y = "points"', '"chosen" must hold numbers'),
        ('kind = "scatter", data = "trials", x = "pe", y = "rt", facet = "group"', 'no column "group"'),
        ('kind = "scatter", data = "memory", x = "old", y = "rt", trend = "quadratic"', "3 different values"),
        ('kind = "histogram", data = "memory", x = "rt", facet = "trial"', "80 values"),
        ('kind = "histogram", data = "trials", x = "pe", where = "trial > 99"', "true for no row"),
        ('kind = "histogram", data = "trails", x = "pe"', 'Did you mean "trials"'),
        ('kind = "trace", data = "trials", x = "trial", lines = ["valeu"]', 'Did you mean "value"'),
        ('kind = "boxes", data = "memory", columns = []', "at least one"),
        ('kind = "coefficients", fit = "recogniton"', 'Did you mean "recognition"'),
        ('kind = "paths", fit = "recognition"', "needs a result of mediation"),
        ('kind = "posteriors", fit = "rstd"', "learning fit"),
        ('kind = "predictions", fit = "recognition", x = "sise"', 'Did you mean "size"'),
        ('kind = "predictions", fit = "recognition", x = "size", at.size = 1', "different columns"),
        ('kind = "coefficients", fit = "recognition", y_limits = [0, inf]', "finite"),
    ],
)
def test_a_figure_that_would_fail_is_found_without_fitting(lab, panel, message):
    append(lab / "study.toml", f"[figures.one]\npanels = [{{ {panel} }}]")
    (problem,) = messages(rlmem.check_study(lab / "study.toml"), "problem")
    assert message in problem


def test_a_figure_that_awaits_a_fit_is_no_problem(lab):
    panel = 'kind = "scatter", data = "trials", x = "size", y = "rt", trend = "quadratic", facet = "valence"'
    append(lab / "study.toml", f"[figures.one]\npanels = [{{ {panel} }}]")
    assert messages(rlmem.check_study(lab / "study.toml"), "problem") == []


def test_a_claim_about_an_absent_term_is_found_without_fitting(lab):
    append(lab / "study.toml", '[[findings]]\nclaim = "c"\nanalysis = "recognition"\nterm = "sise"')
    assert 'Did you mean "size"' in messages(rlmem.check_study(lab / "study.toml"), "problem")[0]


def test_a_faulty_predictor_is_found_beside_one_that_awaits_a_fit(lab):
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory.assign(rt=["about 1", *memory.rt[1:]]).to_csv(lab / "raw/memory.csv", index=False)
    edit(lab / "study.toml", "old ~ ", "old ~ rt + ")
    assert '"about 1"' in messages(rlmem.check_study(lab / "study.toml"), "problem")[0]


def test_a_label_that_names_nothing_is_found_before_fitting(lab):
    edit(lab / "study.toml", "old ~ size * valence", "old ~ size * valence + chosen")
    edit(lab / "study.toml", "with = [", 'with = [{ table = "learning", on = ["id", "trial"] }, ')
    sound = ["size", "alpha_pos", "red", "rstd", "size:valence", "chosenred", "(Intercept)"]
    append(lab / "study.toml", "[labels]\n" + "\n".join(f'"{name}" = "Text"' for name in [*sound, "sise"]))
    (warning,) = messages(rlmem.check_study(lab / "study.toml"), "warning")
    assert '"sise" is not' in warning and 'Did you mean "size"' in warning
    (lab / "plain.toml").write_text('[tables]\nmemory = "raw/memory.csv"\n[labels]\nrt = "Time"\nodl = "Old"')
    (problem,) = messages(rlmem.check_study(lab / "plain.toml"), "problem")
    assert '"odl" is not' in problem


AFTER_PYTHON = """
[tables.own]
python = "mine.py:same"
inputs = "rstd.participants"
[tables.later]
table = "own"
"""


@pytest.mark.parametrize(
    ("mistake", "place", "message"),
    [
        ('columns.z = "zscore(ai)"', "tables.later.columns.z", "zscore"),
        ('where = "ai >"', "tables.later", "ai >"),
        ('[analyses.a]\nkind = "regression"\ndata = "later"\nformula = "ai ~ lg(beta)"', "analyses.a", "lg"),
        ('[analyses.a]\nkind = "model_recovery"\ndata = "later"\ncriterion = "bci"', "analyses.a", "bic"),
        ('[analyses.a]\nkind = "power"\nfit = "recognition"\npeople = 1000000000', "analyses.a", "people"),
        ('[analyses.a]\nkind = "influence"\nfit = "recognition"\nterm = "sise"', "analyses.a", "sise"),
        ('[analyses.a]\nkind = "marginal_means"\nfit = "recognition"\nfactors = "valense"', "analyses.a", "valence"),
        ('[analyses.a]\nkind = "marginal_means"\nfit = "rstd"\nfactors = "valence"', "analyses.a", "mixed_model"),
        ('[figures.f]\npanels = [{ kind = "histogram", data = "later", x = "ai", where = "(" }]', "figures.f", "("),
    ],
)  # fmt: skip
def test_what_needs_no_data_is_found_behind_a_fit_and_stops_a_run_before_it(lab, mistake, place, message):
    (lab / "mine.py").write_text("def same(table):\n    raise AssertionError('The fit was run.')\n")
    append(lab / "study.toml", AFTER_PYTHON + mistake)
    found = rlmem.check_study(lab / "study.toml").table.query("level == 'problem'")
    assert found.place.tolist() == [place]
    assert message in found.message.iloc[0]
    with pytest.raises(rlmem.RlmemError, match=f"^{place}") as caught:
        rlmem.run_study(lab / "study.toml")
    assert not hasattr(caught.value, "report")


def finding(analysis, term):
    return f'[[findings]]\nclaim = "So."\nanalysis = "{analysis}"\nterm = "{term}"\n'


BY_COLOUR = '[analyses.m]\nkind = "mixed_model"\ndata = "coloured"\nformula = "rt ~ size * left + (1 | id)"\n'
COLOURED = (
    '[joins.coloured]\ntable = "trials"\nwith = [{ table = "learning", on = ["id", "trial"], columns = "left" }]\n'
)


@pytest.mark.parametrize(
    ("mistake", "place"),
    [
        (BY_COLOUR + finding("m", "size:leftgren"), "findings[1]"),
        ('[analyses.a]\nkind = "predictive_check"\nfit = "rstd"', "analyses.a"),
        ('[analyses.a]\nkind = "t_test"\ndata = "rstd.participant"\ncolumns = "ai"', "analyses.a"),
        ('[analyses.a]\nkind = "correlation"\ndata = "coloured"\nx = "size"\ny = "left"', "analyses.a"),
        ('[figures.f]\npanels = [{ kind = "scatter", data = "coloured", x = "left", y = "size" }]', "figures.f"),
    ],
)
def test_a_mistake_beside_a_column_that_awaits_a_fit_is_found(lab, mistake, place):
    append(lab / "study.toml", COLOURED + mistake)
    assert rlmem.check_study(lab / "study.toml").table.query("level == 'problem'").place.tolist() == [place]


def test_a_findings_interaction_may_be_named_in_any_order(lab):
    append(lab / "study.toml", COLOURED + BY_COLOUR + finding("m", "leftgreen:size") + finding("m", "left"))
    assert rlmem.check_study(lab / "study.toml").summary["problems"] == 0
    assert rlmem.run_study(lab / "study.toml").findings[0].term == "size:leftgreen"
