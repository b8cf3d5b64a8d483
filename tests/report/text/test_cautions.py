"""What could mislead a reader: doubts about a fit, built-in meanings for a user's names, and tables that look alike."""

import re
from dataclasses import replace

import pandas as pd
import pytest

import rlmem
from lab import append, stand_in, with_correction
from rlmem.cli import app
from rlmem.report.document import Entry
from rlmem.report.export.paper import Paper
from rlmem.report.privacy import shareable
from rlmem.report.text.emphasis import runs
from rlmem.report.text.exhibits import exhibits_of
from rlmem.report.text.own_notes import ADVICE

CLAIM = '[[findings]]\nclaim = "Surprise helps."\nanalysis = "recognition"\nterm = "size"'


def paper_of(report):
    """Its paragraphs by their lead, and its tables by their number."""
    report = shareable(report)
    paper = Paper(report, exhibits_of(report), {}, str)
    text = {each.lead: "".join(run.text for run in each.runs) for each in paper.blocks() if hasattr(each, "lead")}
    return text, {table.number: table for table in paper.tables}


@pytest.mark.parametrize("claim", [CLAIM, ""])
def test_a_doubt_about_a_fit_shows_wherever_the_result_is_told(lab, monkeypatch, capsys, claim):
    fit_learning, doubt = rlmem.fit_learning, 'Most were guessing, such as id "boris".'

    def doubted(*arguments, **settings):
        return replace(fit_learning(*arguments, **settings), notes=(doubt,), caveats=(doubt,))

    doubted.__wrapped__ = fit_learning
    stand_in(monkeypatch, "fit_learning", doubted)
    append(lab / "study.toml", claim)
    app(["run", str(lab / "study.toml"), "--out", str(lab / "out"), "--jobs", "1"], standalone_mode=False)
    page = (lab / "out/report.html").read_text(encoding="utf-8")
    latex = (lab / "out/manuscript/manuscript.tex").read_text(encoding="utf-8")
    results = latex.partition("{Results}")[2].partition("{Tables}")[0]
    for text in (capsys.readouterr().out, page.partition('id="contents"')[0], results):
        assert "Most were guessing" in text and "boris" not in text
    assert ("1 finding comes with a caution" in page) == bool(claim)


def test_a_plugged_in_model_says_so_with_or_without_a_correction(lab):
    append(
        lab / "study.toml", '[analyses.times]\nkind = "mixed_model"\ndata = "trials"\nformula = "rt ~ trial + (1 | id)"'
    )
    append(lab / "study.toml", CLAIM)
    report = rlmem.run_study(lab / "study.toml", jobs=1)
    text, tables = paper_of(report)
    assert report.findings[0].under_default == "That takes the learning parameters as known."
    assert "as known" in text["recognition."] and "as known" not in text["times."]
    assert re.search(r"Random-effect SDs by id: Intercept 0\.\d+\. Residual SD: 0\.\d+", tables["3"].note)


def test_a_manuscript_reports_the_corrected_model(lab):
    with_correction(lab)
    append(lab / "study.toml", '[analyses.fixed]\nkind = "corrected_model"\nfit = "recognition"')
    append(
        lab / "study.toml",
        '[analyses.slope]\nkind = "simple_slopes"\nfit = "fixed"\npredictor = "size"\nby = "valence"',
    )
    append(lab / "study.toml", '[labels]\nrecognition = "Memory"')
    report = rlmem.run_study(lab / "study.toml", jobs=1)
    text, _ = paper_of(report)
    assert text["Memory."].endswith("we report the corrected one in its place. See Table S1.")
    assert "OR = " in text["Memory, corrected for the error in the learning parameters."]
    assert text["slope."].startswith("From the corrected model") and "per unit =" in text["slope."]
    assert not any(note.startswith("Held at") for note in report["slope"].notes)


def test_model_recovery_is_shown_as_a_confusion_matrix():
    scores = {"bic_a": [1, 1, 1, 1, 1, 3], "bic_b": [2, 2, 2, 0, 2, 2], "bic_c": [3, 3, 3, 3, 0, 1]}
    recovery = rlmem.model_recovery(pd.DataFrame({"generating": [*"aabbcc"], **scores}))
    exhibit = exhibits_of(rlmem.make_report({"Recovery": recovery}))["result1"]
    confusion, pairwise = exhibit.tables
    assert confusion.printed.rows[1] == ["b", "50.0%", "50.0%", "0.0%"]
    assert (pairwise.printed.headings[1], pairwise.printed.rows[1]) == ("Against a", ["b", "50.0%", "", "100.0%"])
    assert exhibit.brief[0].text.endswith("recovery was lowest for b, at 50.0%.")


def test_only_the_parameters_of_built_in_models_are_defined():
    values = {f"{side}_{name}": [1.0, 2, 4] * 2 for side in ("true", "fitted") for name in ("rho", "drift")}
    recovery = rlmem.parameter_recovery(pd.DataFrame({"generating": ["kalman"] * 3 + ["theirs"] * 3, **values}))
    report = rlmem.make_report({"Recovery": recovery})
    for name, model in {"kalman": "mine", "theirs": "utility"}.items():
        fit = rlmem.Result(table=pd.DataFrame(), summary={"model": model}, kind="fit_learning")
        report.entries[name] = Entry(name, fit)
    (table,) = exhibits_of(report)["result1"].tables
    assert [row[:2] for row in table.printed.rows[:2]] == [["kalman", "ρ"], ["kalman", "drift"]]
    assert "ρ in theirs = curvature of utility" in table.note and "ρ = " not in table.note


def test_advice_is_left_out_and_an_article_is_no_symbol():
    assert (
        ADVICE.sub("", 'It is 0.5. Use anova with test="lrt". Use of cues varied.') == "It is 0.5. Use of cues varied."
    )
    assert [run.text for run in runs("so a test, unlike a t test, has a = 1") if run.italic] == ["t", "a"]


FURTHER = """
[analyses.m]
kind = "mixed_model"
data = "trials"
formula = "rt ~ ai * factor(valence) + size + (1 | id)"

[analyses.shuffled]
kind = "permutation_test"
fit = "m"
predictor = "ai"
permutations = 39

[analyses.resampled]
kind = "parametric_bootstrap"
fit = "m"
resamples = 100

[analyses.small]
kind = "equivalence_test"
fit = "m"
bounds = 1
"""


@pytest.mark.parametrize("is_corrected", [True, False])
def test_further_tests_of_a_plugged_in_model_say_so_too(lab, is_corrected):
    if is_corrected:
        with_correction(lab)
    terms = {"shuffled": "ai:factor(valence)", "resampled": "ai:factor(valence)", "small": "size"}
    claims = [f'[[findings]]\nclaim = "So."\nanalysis = "{name}"\nterm = "{term}"\n' for name, term in terms.items()]
    append(lab / "study.toml", FURTHER + "".join(claims))
    report = rlmem.run_study(lab / "study.toml", jobs=1)
    said = [finding.under_default for finding in report.findings]
    assert all(text.startswith("That takes the learning parameters as known.") for text in said)
    assert ["Corrected for their error" in text for text in said] == [is_corrected, is_corrected, False]
    assert report.findings[0].term == "ai:factor(valence)1"
    text = paper_of(report)[0]
    assert all("as known" in text[f"{name}."] for name in terms)


ADJUSTED = {
    "on_fit": ('kind = "regression"\nformula = "rt ~ scale(size) + trial"', True),
    "of_fit": ('kind = "regression"\nformula = "size ~ rt"', False),
    "beside_fit": ('kind = "regression"\nformula = "rt ~ trial"', False),
    "partial": ('kind = "correlation"\nx = "rt"\ny = "trial"\ncovariates = ["size"]', True),
    "plain": ('kind = "correlation"\nx = "rt"\ny = "size"', False),
    "through": ('kind = "mediation"\nx = "trial"\nm = "size"\ny = "rt"\ngroup = "id"', True),
}


def test_any_analysis_that_adjusts_for_a_fitted_value_says_that_it_takes_it_as_known(lab):
    for name, (keys, _) in ADJUSTED.items():
        append(lab / "study.toml", f'[analyses.{name}]\ndata = "trials"\n{keys}')
    append(lab / "study.toml", '[[findings]]\nclaim = "So."\nanalysis = "on_fit"\nterm = "trial"')
    report = rlmem.run_study(lab / "study.toml", jobs=1)
    text = paper_of(report)[0]
    assert {name: "as known" in text[f"{name}."] for name in ADJUSTED} == {
        name: is_told for name, (_, is_told) in ADJUSTED.items()
    }
    assert report.findings[0].under_default == "That takes the learning parameters as known."


def test_check_finds_a_wrong_term_in_a_finding_on_a_permutation_test(lab):
    append(lab / "study.toml", FURTHER + '[[findings]]\nclaim = "So."\nanalysis = "shuffled"\nterm = "aj:valence"')
    found = rlmem.check_study(lab / "study.toml").table
    assert list(found.place[found.level == "problem"]) == ["findings[1]"]


@pytest.mark.parametrize(("rule", "told"), [("rt > 0", "12"), ("id != 'anna'", "between 11 and 12")])
def test_the_methods_count_the_participants(lab, rule, told):
    append(lab / "study.toml", f'where = "{rule}"')
    rlmem.run_study(lab / "study.toml", out=lab / "out", jobs=1)
    assert f"model was fitted to {told} participants." in (lab / "out/manuscript/manuscript.tex").read_text("utf-8")
