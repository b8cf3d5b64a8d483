"""The corrected model, against known truths and against the model that it corrects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import rlmem
from rlmem.formula import evaluate
from rlmem.mixed.fit.estimation import estimate
from rlmem.mixed.model.other_rows import fitted_series, with_design
from rlmem.pipeline.added_error import _WorkingModel

TASK = {
    "participant": "id",
    "trial": "trial",
    "choice": "chosen",
    "outcome": "points",
    "choices": ["safe", "risky"],
    "payoffs": {"safe": {"values": [0.3, 0.7]}, "risky": {"values": [0, 1]}},
}
FORMULA = "y ~ (ai + age) * pe + (1 | id)"
FEW = {"draws": 20, "jobs": 1}


def simulated(people, trials, seed):
    """Age raises the asymmetry, and does nothing to memory. The true ai:pe is 3."""
    rng = np.random.default_rng(seed)
    age = rng.normal(size=people)
    good, bad = (expit(rng.normal(-0.8 + sign * 0.5 * age, 0.8)) for sign in (1, -1))
    truth = pd.DataFrame(
        {"id": range(people), "alpha_pos": good, "alpha_neg": bad, "beta": rng.lognormal(1.6, 0.3, people)}
    )
    keys = pd.MultiIndex.from_product([truth.id, range(trials)], names=["id", "trial"]).to_frame(index=False)
    keys = keys.assign(age=age[keys.id])
    choices = rlmem.simulate_learning(keys, "rstd", TASK, truth, seed=seed).table
    pe = rlmem.fit_learning(choices, "rstd", TASK, parameters=truth).details["trials"].pe
    ai = (good - bad) / (good + bad)
    eta = rng.normal(0, 0.5, people)[keys.id] + rng.normal(0, 0.3, trials)[keys.trial] + 3 * ai[keys.id] * pe
    memory = keys.assign(eta=eta, y=eta + rng.normal(size=len(eta)), item=keys.trial)
    return choices, memory, rlmem.fit_learning(choices, "rstd", TASK, starts=2, jobs=1), ai


@pytest.fixture(scope="module")
def small():
    return simulated(30, 60, 1)


@pytest.fixture(scope="module")
def plugged(small):
    return rlmem.pipeline_model(FORMULA, small[1], small[2], inference="classic")


@pytest.fixture(scope="module")
def corrected(plugged):
    return rlmem.corrected_model(plugged, **FEW)


def test_it_removes_the_bias_and_the_false_effect_of_age_and_scales_by_the_true_sd():
    _, memory, learning, ai = simulated(400, 60, 0)
    fit = rlmem.pipeline_model("y ~ (scale(ai) + age) * pe + (1 | id)", memory, learning, inference="classic")
    table, true = rlmem.corrected_model(fit, draws=40).table.set_index("term"), 3 * ai.std()
    effect, age = table.loc["scale(ai):pe"], table.loc["age:pe"]
    assert effect.ci_low < true < effect.ci_high and effect.plug_in < min(0.8 * true, effect.ci_low)
    assert age.p_plug_in < 0.001 and age.p > 0.05


def test_parameters_without_error_need_no_correction():
    rng, task = (
        np.random.default_rng(0),
        {"participant": "id", "trial": "trial", "estimate": "guess", "outcome": "points"},
    )
    keys = pd.MultiIndex.from_product([range(20), range(40)], names=["id", "trial"]).to_frame(index=False)
    truth = pd.DataFrame({"id": range(20), "alpha": rng.uniform(0.2, 0.8, 20), "sigma": 0.002})
    guesses = rlmem.simulate_learning(keys.assign(points=rng.random(800)), "td", task, truth).table
    memory = keys.assign(y=rng.normal(size=800) + rng.normal(size=20)[keys.id])
    fit = rlmem.pipeline_model("y ~ alpha * pe + (1 | id)", memory, rlmem.fit_learning(guesses, "td", task, starts=2))
    table = rlmem.corrected_model(fit, **FEW).table
    assert (np.abs(table.estimate - fit.table.estimate) < 0.02 * table.se).all()
    np.testing.assert_allclose(table.se, fit.table.se, rtol=0.01)


@pytest.mark.parametrize(
    ("outcome", "settings"),
    [
        ("y", {"ar1": ("trial", "id")}),
        ("y > 0", {"family": "binomial"}),
        ("round(y / 2)", {"family": "ordinal"}),
        ("round(exp(y / 2))", {"family": "poisson"}),
        ("exp(y / 3)", {"family": "gamma"}),
        ("exp(y / 2) / (1 + exp(y / 2))", {"family": "beta"}),
    ],
)
def test_every_family_moves_as_the_working_model_says(small, outcome, settings):
    _, memory, learning, _ = small
    random = "(1 + pe || id)" if "ar1" in settings else "(1 + pe || id) + (1 | item)"
    data = memory.assign(y=evaluate(outcome, memory))
    fit = rlmem.pipeline_model(f"y ~ ai * pe + {random}", data, learning, inference="classic", **settings)
    result = rlmem.corrected_model(fit, **FEW)
    assert result.table.term.tolist() == fit.table.term.tolist() and result.summary["converged"]
    assert result.table.p.iloc[-1] < 0.01

    model, estimates = fit.model, fit.estimates
    shift = 0.01 * (model.design.matrix[:, -1] + np.sin(model.design.matrix[:, 2] * 3) / 10)
    moved = with_design(model, replace(model.design, offset=shift), fitted_series(model)).with_family(model.family)
    expected = -(_WorkingModel(model, estimates).influence @ shift)[-2:]
    np.testing.assert_allclose((estimate(moved).coefficients - estimates.coefficients)[-2:], expected, atol=3e-4)


def test_a_random_slope_is_not_counted_twice(small):
    """The error in ai acts as a slope of pe. A model that has that slope has widened its own standard error."""
    added = {}
    for random in ("(1 | id)", "(1 + pe || id)"):
        fit = rlmem.pipeline_model(f"y ~ ai * pe + {random}", small[1], small[2])
        estimates = rlmem.corrected_model(fit, draws=50).estimates
        added[random] = (estimates.covariance - estimates.ordinary)[2, 2], estimates.covariance[2, 2]
    (without, total), (with_slope, other_total) = added.values()
    assert with_slope < without / 2 and other_total == pytest.approx(total, rel=0.5)


def test_the_interval_holds_the_values_that_the_test_does_not_reject(corrected):
    estimates, row = corrected.estimates, corrected.table.iloc[-2]
    weights = np.eye(6)[[-2]]
    pull = estimates.ordinary[-2] / estimates.ordinary[-2, -2]
    share = estimates._uncounted(weights)[0]
    for limit in (row.ci_low, row.ci_high):
        missed = estimates.misses[:, -2] @ np.append(estimates.coefficients + pull * (limit - row.estimate), 1)
        t = abs(limit - row.estimate) / np.sqrt(estimates.ordinary[-2, -2] + share * missed.var(ddof=1))
        assert t == pytest.approx(stats.t.ppf(0.975, row.df), rel=1e-4)
    assert row.ci_high - row.estimate > row.estimate - row.ci_low
    np.testing.assert_allclose(rlmem.anova(corrected).table.p, corrected.table.p[1:], rtol=1e-6)


def test_order_labels_and_units_change_nothing(small, corrected):
    choices, memory = (table.sample(frac=1, random_state=1).assign(id=lambda rows: 99 - rows.id) for table in small[:2])
    learning = rlmem.fit_learning(choices, "rstd", TASK, starts=2, jobs=1)
    fit = rlmem.pipeline_model(FORMULA, memory.assign(age=12 * memory.age), learning, inference="classic")
    table = rlmem.corrected_model(fit, **FEW).table
    np.testing.assert_allclose(table.statistic, corrected.table.statistic, atol=2e-3)


def test_the_way_the_learning_model_was_fitted_does_not_matter(small, corrected):
    learning = rlmem.fit_learning(small[0], "rstd", TASK, method="mixed", effects={"alpha_pos": "age"}, jobs=1)
    result = rlmem.corrected_model(rlmem.pipeline_model(FORMULA, small[1], learning, inference="classic"), draws=60)
    assert (np.abs(result.table.estimate - corrected.table.estimate) < 0.4 * corrected.table.se).all()
    assert learning.caveats and not result.caveats


def test_it_predicts_and_reports_but_is_not_refitted(plugged, corrected):
    slope = rlmem.simple_slopes(corrected, "pe", at={"ai": 0, "age": 0}).table.estimate[0]
    assert slope == pytest.approx(corrected.table.set_index("term").estimate["pe"])
    for refit in (
        corrected.refit,
        lambda: rlmem.influence(corrected),
        lambda: rlmem.compare_models([plugged, corrected]),
    ):
        with pytest.raises(rlmem.RlmemError, match="cannot be refitted"):
            refit()
    kinds = [
        [entry.result.kind for entry in rlmem.make_report(results).entries.values()]
        for results in ({"a": plugged}, {"a": plugged, "b": corrected})
    ]
    assert kinds == [["mixed_model", "corrected_model"]] * 2


def test_what_cannot_be_corrected_is_refused_or_told(small):
    _, memory, learning, _ = small
    with pytest.raises(rlmem.RlmemError, match='its outcome "pe" comes from the learning fit'):
        rlmem.corrected_model(rlmem.pipeline_model("pe ~ age + (1 | id) + (1 | item)", memory, learning))
    selected = rlmem.pipeline_model("y ~ ai * pe + (1 | id)", memory, learning, where="pe > 0.2", inference="classic")
    assert "selection is not corrected" in rlmem.corrected_model(selected, **FEW).caveats[0]


@pytest.mark.parametrize(
    "how",
    [
        {"method": "mixed", "effects": {"alpha": "half"}},
        {
            "method": "hierarchical",
            "by": "half",
            "chains": 2,
            "warmup": 200,
            "iterations": 1200,
            "max_iterations": 1200,
        },
    ],
)
def test_parameters_that_differ_between_conditions_are_corrected_and_planned_for(small, how):
    choices, memory = (table[table.id < 10].assign(half=lambda rows: rows.trial // 30) for table in small[:2])
    task = TASK | {"reset": "half"}
    learning = rlmem.fit_learning(choices, "td", task, bounds={"beta": 5}, jobs=1, **how)
    on = ["id", "trial", "half"]
    fit = rlmem.pipeline_model("y ~ pe + (1 | id)", memory, learning, on=on, inference="classic")
    table = rlmem.corrected_model(fit, **FEW).table
    assert (np.abs(table.estimate - table.plug_in) < table.se).all()
    refits = rlmem.pipeline_power(fit, effect=1, simulations=20, jobs=1).details["refits"]
    assert refits.estimate.mean() == pytest.approx(1, abs=3.5 * refits.estimate.sem())


def test_power_for_the_corrected_model_recovers_the_stated_effect(plugged, monkeypatch):
    monkeypatch.setattr("rlmem.pipeline.pipeline_power.USUAL_DRAWS", 20)
    result = rlmem.pipeline_power(plugged, "ai:pe", effect=2, corrected=True, simulations=20, jobs=1)
    estimates = result.details["refits"].estimate
    assert result.summary["failed"] == 0 and estimates.mean() == pytest.approx(2, abs=3 * estimates.sem())


def test_an_interval_that_rests_on_a_few_draws_says_so(corrected):
    misses = corrected.estimates.misses.copy()
    misses[0] *= 30
    assert not corrected.estimates.unsteady.any() and replace(corrected.estimates, misses=misses).unsteady.any()


def test_a_predictor_that_was_plugged_in_badly_is_named(small, corrected):
    assert not any("correlate at only" in note for note in corrected.notes)
    choices, memory, learning, _ = small
    fitted = learning.details["participants"][["id", "alpha_pos", "alpha_neg", "beta"]]
    swapped = fitted.assign(alpha_pos=fitted.alpha_neg, alpha_neg=fitted.alpha_pos)
    wrong = rlmem.fit_learning(choices, "rstd", TASK, parameters=swapped)
    notes = rlmem.corrected_model(rlmem.pipeline_model(FORMULA, memory, wrong), **FEW).notes
    assert any('"ai" correlate at only -0.' in note for note in notes)
