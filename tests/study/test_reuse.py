"""A second run fits only what has changed, and gives what a fresh one would."""

import pandas as pd
import pytest

import rlmem
from lab import append, contents, edit, with_correction
from rlmem.cli import app
from rlmem.core import console
from rlmem.study.call_step import CallStep
from rlmem.study.reuse import earlier_work

OWN = """
from pathlib import Path
import pandas as pd
import rlmem

def scaled(data):
    factor = float((Path(__file__).parent / "factor.txt").read_text())
    return rlmem.Result(table=pd.DataFrame({"term": ["rt"], "estimate": [factor * data.rt.mean()]}))
"""
MORE = """
[analyses.times]
kind = "mixed_model"
data = "memory"
formula = "rt ~ trial + (1 | id)"
[analyses.own]
kind = "mine.py:scaled"
data = "memory"
"""
EVERYTHING = ["rstd", "recognition", "times", "own"]


@pytest.fixture
def run(lab, monkeypatch):
    """After a first run: runs the study again, and gives the names of what was fitted."""
    (lab / "mine.py").write_text(OWN)
    (lab / "factor.txt").write_text("2")
    edit(lab / "study.toml", "[tables]", "manuscript = false\n[tables]")
    append(lab / "study.toml", MORE + '[[sections]]\ntitle = "All"\nshow = ["recognition", "times"]')
    called, call = [], CallStep.call
    monkeypatch.setattr(CallStep, "call", lambda step, *rest: called.append(step.name) or call(step, *rest))

    def again(**settings):
        called.clear()
        rlmem.run_study(lab / "study.toml", lab / "out", jobs=1, **settings)
        return list(called)

    assert again() == EVERYTHING
    return again


def test_words_refit_nothing_and_the_outputs_are_those_of_a_fresh_run(lab, run):
    edit(lab / "study.toml", "Our study", "Better title")
    append(lab / "study.toml", '[style]\nwidth = "one_column"')
    append(
        lab / "study.toml",
        '[labels]\nsize = "PE"\n[figures.f]\npanels = [{ kind = "predictions", fit = "recognition", x = "size" }]',
    )
    assert run() == []
    reused = contents(lab / "out")
    assert run(fresh=True) == EVERYTHING
    assert contents(lab / "out") == reused


def test_a_change_refits_what_depends_on_it(lab, run, monkeypatch):
    edit(lab / "study.toml", "size * valence", "size + valence")
    assert run() == ["recognition"]
    edit(lab / "study.toml", 'model = "rstd"', 'model = "td"')
    assert run() == ["rstd", "recognition"]
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory.assign(rt=memory.rt.mask(memory.index == 7, 1.5)).to_csv(lab / "raw/memory.csv", index=False)
    assert run() == ["recognition", "times", "own"]
    edit(lab / "mine.py", ".mean()", ".median()")
    assert run() == ["own"]
    (lab / "factor.txt").write_text("3")
    assert run() == ["own"]
    assert run(seed=2) == EVERYTHING
    monkeypatch.setattr(earlier_work, "library_versions", lambda: {"rlmem": "next"})
    assert run(seed=2) == EVERYTHING
    assert len(list((lab / "out/.rlmem/reuse").iterdir())) == len(EVERYTHING)


def test_a_further_grouping_factor_refits_only_its_model_and_keeps_the_pseudonyms(lab, run):
    before = rlmem.load_results(lab / "out").pseudonyms
    edit(lab / "study.toml", "valence + (1 | id)", "valence + (1 | id) + (1 | trial)")
    assert run() == ["recognition"]
    after = rlmem.load_results(lab / "out").pseudonyms
    assert before.items() < after.items()  # the new factor could be people, so it is hidden too
    assert len(set(after.values())) == 12 + 80
    edit(lab / "study.toml", 'model = "rstd"', 'model = "td"')
    run()
    assert rlmem.load_results(lab / "out").pseudonyms == after


def test_the_command_says_what_it_reused_and_what_takes_long(lab, run, capsys, monkeypatch):
    monkeypatch.setattr(console, "PATIENCE", 0.001)
    edit(lab / "study.toml", "size * valence", "size + valence")
    app(["run", str(lab / "study.toml"), "--out", str(lab / "out"), "--jobs", "1"], standalone_mode=False)
    printed = capsys.readouterr()
    assert "Reused 3 of 4 fits and analyses" in printed.out
    assert "Still working on analyses.recognition" in printed.out
    assert printed.err == ""


def test_the_corrected_model_that_follows_a_plugged_in_one_is_reused_too(lab, run):
    with_correction(lab)
    assert run() == ["recognition.corrected"]
    assert run() == []
    assert rlmem.load_results(lab / "out").sections[0].show == ["recognition", "recognition.corrected", "times"]


def test_damaged_or_swapped_fits_cost_only_time(lab, run):
    first = contents(lab / "out")
    cut, flipped, one, other = sorted((lab / "out/.rlmem/reuse").iterdir())
    cut.write_bytes(cut.read_bytes()[:100])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    content = one.read_bytes()
    one.write_bytes(other.read_bytes())
    other.write_bytes(content)
    assert run() == EVERYTHING
    assert contents(lab / "out") == first


def test_specifications_are_reused_one_by_one(lab, run):
    append(lab / "study.toml", '[robustness.r]\nanalysis = "times"\nterm = "trial"')
    append(lab / "study.toml", 'choices.trials = { all = {}, late.analyses.times.where = "trial > 10" }')
    assert run(robustness=True) == ["times", "times"]
    table = contents(lab / "out")["tables/robustness.csv"]
    assert run(robustness=True) == []
    assert contents(lab / "out")["tables/robustness.csv"] == table
    edit(lab / "study.toml", "trial > 10", "trial > 20")
    assert run(robustness=True) == ["times"]
