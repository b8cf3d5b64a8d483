"""What is known about a learning analysis before it runs."""

import numpy as np
import pytest

import rlmem
from rlmem.core.registry import ANALYSES

SHORT = {"method": "hierarchical", "warmup": 200, "max_iterations": 60}


def entry(kind):
    return ANALYSES[getattr(rlmem, kind).__name__]


def rehearse(data, task, pending=(), **settings):
    fit = entry("fit_learning")
    return fit.rehearse(fit.with_defaults({"data": data, "model": "rstd", "task": task} | settings), pending)


@pytest.mark.parametrize("settings", [{"starts": 1}, SHORT | {"by": "half", "bounds": {"alpha_neg": 0.3}}])
@pytest.mark.parametrize("response", ["softmax", "dynamic_softmax", "gaussian", "regression"])
def test_a_rehearsal_has_the_rows_and_columns_of_the_fit(request, response, settings):
    name = "bandit" if "softmax" in response else "estimation"
    data, task = request.getfixturevalue(name), request.getfixturevalue(f"{name}_task")
    data = data.assign(half=data.id % 2).sample(frac=1, random_state=1)
    data.loc[[3, 50], task["outcome"]] = np.nan
    real = rlmem.fit_learning(data, "rstd", task, response=response, **settings)
    found = rehearse(data, task, response=response, **settings)
    assert list(found.tables) == ["participants", "trials"]
    for name, table in found.tables.items():
        assert (set(table), len(table)) == (set(real.details[name]), len(real.details[name]))
    assert found.tables["trials"].pe.isna().tolist() == real.details["trials"].pe.isna().tolist()
    assert found.pending == {*real.details["participants"], *real.details["trials"]} - {"id", "trial", "block", "half"}
    assert (found.problems, found.warnings) == ((), ())
    assert found.notes
    assert set(found.notes) <= set(real.notes)


def test_every_fault_of_the_trials_is_found_at_once(bandit, bandit_task):
    data = bandit.assign(trial=bandit.trial // 2, reward=100 * bandit.reward, chosen="other")
    problems = rehearse(data, bandit_task | {"cue": "scene"}).problems
    for problem, text in zip(problems, ['no column "scene"', "is repeated", "outcome_range"], strict=True):
        assert text in problem
    assert "was not on offer" in rehearse(data, bandit_task).problems[-1]
    (problem,) = rehearse(bandit.assign(reward=np.nan), bandit_task).problems
    assert '"reward" is empty' in problem


def test_without_its_keys_a_task_has_problems_and_no_tables(bandit, bandit_task):
    found = rehearse(bandit.drop(columns="id"), bandit_task)
    assert found.tables == {}
    assert 'no column "id"' in found.problems[0]


def test_values_that_await_another_fit_are_not_judged(bandit, bandit_task):
    task = bandit_task | {"outcome_range": [-1, 0.5]}
    assert rehearse(bandit.assign(reward=1.0), task).problems
    assert not rehearse(bandit.assign(reward=1.0), task, pending={"reward"}).problems


def test_a_prior_for_other_units_is_a_warning(bandit, bandit_task):
    (warning,) = rehearse(bandit, bandit_task, priors={"beta": "gamma(2, 0.03)"}).warnings
    assert '"beta" centres on 0.06, but about 6' in warning


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"parameters": {"alpha_pos": 2, "alpha_neg": 0.1, "beta": 1}}, "outside its bounds"),
        (SHORT | {"parameters": {}}, "parameters has no effect"),
        (SHORT | {"by": "left"}, "while values carry over"),
        (SHORT | {"by": "age"}, 'no column "age"'),
    ],
)
def test_other_faults_are_raised(bandit, bandit_task, settings, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        rehearse(bandit, bandit_task, **settings)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("fit_learning", {"model": "tdd"}, 'Did you mean "td"'),
        ("fit_learning", {"method": "bayes", "by": "age"}, 'method: "bayes" is unknown'),
        ("fit_learning", {"starts": 0}, "starts: 0"),
        ("fit_learning", {"seed": -1}, "seed: -1"),
        ("fit_learning", {"thin": 2}, "thin has no effect"),
        ("fit_learning", SHORT | {"chains": 1000}, "chains: 1000"),
        ("fit_learning", SHORT | {"by": "id"}, "by names groups"),
        ("fit_learning", SHORT | {"priors": ["beta"]}, "priors must be a dict"),
        ("simulate_learning", {"response": "gaussian"}, "needs a task with a column for estimate"),
        ("simulate_recovery", {"people": 1_000_000_000}, "people: 1000000000"),
        ("simulate_recovery", {"ranges": {"alpha": [1, 0]}}, "ranges.alpha must be two"),
        ("predictive_check", {"simulations": -1}, "simulations: -1"),
        ("model_recovery", {"criterion": "gic"}, '"gic" is unknown'),
        ("winning_models", {"models": "td"}, "models must be a dict"),
        ("trial_learning_rates", {"trim": [0.01, 0.99]}, "not proportions"),
    ],
)
def test_bad_settings_are_refused_without_data(bandit_task, kind, settings, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        entry(kind).require_settings({"model": "td", "task": bandit_task} | settings)


def test_a_code_for_a_miss_and_a_mistake_in_a_model_are_found(bandit, bandit_task):
    coded = bandit.assign(chosen=bandit.chosen.mask(bandit.trial == 5, "0"))
    for task in (bandit_task, bandit_task | {"options": []}):
        assert 'add missed = ["0"]' in rehearse(coded, task).problems[0]
    model = rlmem.LearningModel("own", lambda values, memory, trial, p: (trial.reward, 0), [])
    with pytest.raises(rlmem.RlmemError, match='trial has no "reward"'):
        rehearse(bandit, bandit_task, model=model)
