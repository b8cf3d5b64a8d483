"""What a fit says of itself, and checks of accuracy, on a task whose correct key differs by stimulus."""

import importlib
import textwrap

import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.core.registry import ANALYSES
from rlmem.study.check import check_study

TASK = {"participant": "id", "trial": "trial", "reset": "size", "cue": "image", "choice": "key", "choices": ["f", "j"]}
TASK |= {"outcome": "won", "payoffs": {"f": "pays_f", "j": "pays_j"}}
TRUE = {"alpha": 0.4, "beta": 6}


@pytest.fixture(scope="module")
def data():
    """6 people see each of 2 images, and then of 6, 12 times. The correct key always pays, and each misses trial 5."""
    shuffle = np.random.default_rng(1).permutation
    rows = [(who, size, x) for who in range(6) for size in (2, 6) for x in shuffle(np.arange(12 * size) % size)]
    table = pd.DataFrame(rows, columns=["id", "size", "image"])
    table = table.assign(trial=table.groupby("id").cumcount(), pays_f=table.image % 2, pays_j=1 - table.image % 2)
    table = rlmem.simulate_learning(table, "td", TASK, TRUE).table
    table.loc[table.trial == 5, ["key", "won"]] = np.nan
    return table.assign(correct_key=np.where(table.pays_f, "f", "j"), late=table.trial >= 2)


@pytest.fixture(scope="module")
def fit(data):
    return rlmem.fit_learning(data, "td", TASK, parameters=TRUE)


def test_a_task_without_its_cue_has_a_caveat_that_is_inherited(data, fit):
    blind = rlmem.fit_learning(data, "td", TASK | {"cue": []}, starts=3)
    (caveat,) = blind.caveats
    assert "no better than chance for 6 of 6 participants" in caveat
    assert caveat in rlmem.compare_learning({"blind": blind, "cued": fit}).notes
    assert fit.caveats == ()


@pytest.mark.parametrize(
    "settings", [{"starts": 1}, {"method": "mixed"}, {"method": "hierarchical", "warmup": 200, "max_iterations": 60}]
)
def test_the_method_is_that_of_the_model_that_was_fitted(data, settings):
    task = TASK | {"scored": "late", "start": 1 / 3}
    method = rlmem.fit_learning(data, "td", task, bounds={"beta": 6}, **settings).method
    assert "values started at 0.333 and restarted whenever size changed" in method
    assert "separately for each level of image" in method
    assert "fixed beta at 6." in method
    assert "left out 6 trials without a response and 12 trials on which late was false" in method


def test_a_free_start_and_stated_priors_are_in_the_method(data):
    method = rlmem.fit_learning(data, "td", TASK, extras="start_value", priors={"alpha": "uniform"}, starts=1).method
    assert "values started at start_value" in method
    assert "replaced the defaults: alpha, uniform within 0 to 1." in method


def test_accuracy_is_checked_by_presentation_and_condition(data, fit):
    check = rlmem.predictive_check(fit, correct="correct_key", over="presentation", by="size", simulations=400)
    curve, shown = check.details["curve"], data.groupby(["id", "size", "image"]).cumcount()
    np.testing.assert_allclose(curve.observed, data.won.groupby([data["size"], shown]).mean())
    np.testing.assert_allclose(check.details["conditions"].observed, data.groupby("size").won.mean())
    # After one outcome the values differ by alpha / 2, whichever key was pressed.
    np.testing.assert_allclose(curve.simulated[curve["size"] == 6][:2], [0.5, 1 / (1 + np.exp(-1.2))], atol=0.015)
    reward = rlmem.predictive_check(fit, column="won", simulations=400)
    pd.testing.assert_frame_equal(reward.table, check.table)
    axes = rlmem.plot(check, "learning_curves").axes[0]
    assert axes.get_xlabel() == "Presentation"


def test_the_correct_option_is_coded_as_the_choice_is(data, fit):
    swapped = data.trial % 2 == 1
    sides = {"left": np.where(swapped, "j", "f"), "right": np.where(swapped, "f", "j")}
    places = {name: 1.0 + (data[name] == sides["right"]).where(data[name].notna()) for name in ("key", "correct_key")}
    task = TASK | {"choices": [], "options": ["left", "right"], "choice_coding": [1, 2]}
    placed = rlmem.fit_learning(data.assign(**sides, **places), "td", task, parameters=TRUE)
    check = rlmem.predictive_check(placed, correct="correct_key", simulations=1)
    np.testing.assert_allclose(check.details["participants"].observed, data.groupby("id").won.mean())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"column": "late"}, '"late" is not simulated.* simulates "won". For accuracy, set correct'),
        ({"correct": "won"}, "must name the correct option"),
        ({"by": "key"}, "is no condition"),
    ],
)
def test_a_check_that_cannot_run_is_refused_before_and_after_the_fit(data, fit, settings, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.predictive_check(fit, **settings)
    fitting, checking = ANALYSES["fit_learning"], ANALYSES["predictive_check"]
    known = fitting.rehearse(fitting.with_defaults({"data": data, "model": "td", "task": TASK}), ())
    with pytest.raises(rlmem.RlmemError, match=message):
        checking.rehearse(checking.with_defaults({"fit": known} | settings), ())


def test_a_simulation_names_what_tells_of_the_real_responses(data):
    table = data.assign(acc=data.won.fillna(0), rt=0.5, finger=data.key)
    simulated = rlmem.simulate_learning(table, "td", TASK, TRUE)
    assert list(simulated.table) == list(table)
    assert '"acc", "rt", "finger"' in simulated.notes[-1]
    assert '"rt"' not in str(rlmem.simulate_learning(table.drop(columns=["key", "won"]), "td", TASK, TRUE).notes)


def test_a_row_without_its_trial_number_is_named_by_its_other_keys(data):
    with pytest.raises(rlmem.RlmemError, match=r'"trial" is blank in 95 rows .*\(id "3", size 2\)'):
        rlmem.fit_learning(data.assign(trial=data.trial.mask(data.id == 3)), "td", TASK)


@pytest.mark.parametrize(("predictor", "given"), [("step", False), ("I(step > 0)", True), ("factor(step)", True)])
def test_reliability_is_between_conditions_and_not_along_a_slope(data, predictor, given):
    table = data.assign(step=data.trial % 3)
    fit = rlmem.fit_learning(table, "td", TASK, method="mixed", effects={"alpha": predictor}, bounds={"beta": 6})
    assert ("reliability" in fit.details) == given


MODEL = """
    import rlmem
    import saying_helpers

    def step(values, memory, trial, p):
        pe = saying_helpers.error(values, trial)
        values[trial.chosen] += p.alpha * pe
        return pe, p.alpha

    own = rlmem.LearningModel("own", step, [rlmem.Parameter("alpha", (0, 1))], description="It is the delta rule")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    helper = "def error(values, trial):\n    return trial.outcome - values[trial.chosen]\n"
    (tmp_path / "saying_helpers.py").write_text(helper)
    (tmp_path / "saying_model.py").write_text(textwrap.dedent(MODEL))
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_a_model_calls_through_a_module_and_describes_itself(data, fit, folder):
    own = rlmem.fit_learning(data, importlib.import_module("saying_model").own, TASK, parameters=TRUE)
    assert own.summary["loglik"] == pytest.approx(fit.summary["loglik"])
    assert ". It is the delta rule. " in own.method


def test_a_check_finds_absent_payoffs_and_does_not_doubt_a_declared_miss(data, folder):
    data.assign(key=data.key.map({"f": 1, "j": 2})).fillna(-1).to_csv(folder / "trials.csv", index=False)
    study = """
        format = 1
        tables.trials.file = "trials.csv"
        fits.own.model = "saying_model.py:own"
        analyses.check = { kind = "predictive_check", fit = "own" }
        [task]
        table = "trials"
        participant = "id"
        trial = "trial"
        choice = "key"
        outcome = "won"
        missed = [-1]
    """
    (folder / "study.toml").write_text(textwrap.dedent(study))
    found = check_study(folder / "study.toml").table.query("level != 'note'")
    assert found.place.tolist() == ["analyses.check"]
    assert "needs task.payoffs" in found.message.item()
