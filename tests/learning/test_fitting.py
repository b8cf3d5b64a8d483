import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import rlmem

KEYS = {"participant": "id", "trial": "trial", "choice": "key", "outcome": "won"}


def people(fit):
    return fit.details["participants"].set_index("id")


@pytest.fixture(scope="module")
def two_armed():
    schedule = pd.DataFrame({"id": np.repeat([1, 10, 2], [40, 25, 60])})
    schedule["trial"] = schedule.groupby("id").cumcount() + 1
    payoffs = {"A": {"values": [1, 0], "probabilities": [0.7]}, "B": {"values": [1, 0], "probabilities": [0.3]}}
    task = KEYS | {"choices": ["A", "B"], "payoffs": payoffs}
    return rlmem.simulate_learning(schedule, "td", task, {"alpha": 0.3, "beta": 4}).table


@pytest.mark.parametrize(("model", "response"), [("rstd", None), ("kalman", "dynamic_softmax"), ("pearce_hall", None)])
def test_no_outside_optimiser_improves_on_the_search(bandit, bandit_task, model, response):
    fit = rlmem.fit_learning(bandit[bandit["id"] == 4], model, bandit_task, response=response)
    engine, parameters = fit.engine, fit.specification.parameters

    def cost(x):
        prior = sum(p.density.log_density(value) for p, value in zip(parameters, x, strict=True))
        return -prior - engine.loglik(fit.trials.batch, np.array([x]))[0]

    bounds = [(p.bounds[0] + 1e-9, min(p.bounds[1], 50) - 1e-9) for p in parameters]
    other = optimize.differential_evolution(cost, bounds, seed=1, popsize=6, maxiter=30)
    assert people(fit)["log_posterior"].item() >= -other.fun - 1e-8
    assert fit.summary["converged"]


def test_outcome_codings_give_the_same_fit(two_armed):
    plain = people(rlmem.fit_learning(two_armed, "rstd", KEYS))
    for low, high in [(-1, 1), (0, 100)]:
        data = two_armed.assign(won=low + (high - low) * two_armed["won"])
        with pytest.raises(rlmem.RlmemError, match=rf'"won" runs from {low} to {high}.*outcome_range'):
            rlmem.fit_learning(data, "rstd", KEYS)
        fit = rlmem.fit_learning(data, "rstd", KEYS | {"outcome_range": [low, high]})
        same = ["alpha_pos", "alpha_neg", "loglik"]
        np.testing.assert_allclose(people(fit)[same], plain[same], rtol=1e-4)
        np.testing.assert_allclose(people(fit)["beta"] * (high - low), plain["beta"], rtol=1e-4)
        assert f"from {low} to {high}; values started at {(low + high) // 2}" in fit.method


def test_a_temperature_at_its_bound_is_flagged(two_armed):
    fit = rlmem.fit_learning(two_armed, "td", KEYS, bounds={"beta": [0, 0.5]})
    assert people(fit)["flag"].str.contains("beta at upper bound").all()
    assert people(fit)["beta"].tolist() == pytest.approx([0.5] * 3)
    assert any("may not suit the outcomes' scale" in note for note in fit.notes)


def test_a_missed_trial_keeps_its_row_and_teaches_nothing():
    data = pd.DataFrame({"id": 1, "trial": [1, 2, 3], "key": ["A", None, "A"], "won": [1, 0, 1]})
    fit = rlmem.fit_learning(data, "td", KEYS | {"choices": ["A", "B"]}, parameters={"alpha": 0.5, "beta": 2})
    # An even choice, and then one between values of 0.75 and 0.5.
    assert fit.summary["loglik"] == pytest.approx(math.log(0.5 / (1 + math.exp(-2 * 0.25))))
    assert fit.summary["n"] == 2
    np.testing.assert_array_equal(fit.details["trials"][["trial", "pe"]], [[1, 0.5], [2, np.nan], [3, 0.25]])
    assert fit.summary["bic"] == pytest.approx(2 * math.log(2) - 2 * fit.summary["loglik"])


def test_people_whose_data_say_nothing_are_flagged(two_armed):
    one = two_armed[two_armed["id"] == 1]
    odd = [one.assign(id=20, key="A"), one.assign(id=21, won=0.5), one.assign(id=22, key=None)]
    fit = rlmem.fit_learning(pd.concat([two_armed, *odd]), "td", KEYS)
    found = people(fit)
    assert "always the same response" in found.loc[20, "flag"]
    assert "alpha not identifiable" in found.loc[21, "flag"]
    assert "no better than chance" in found.loc[21, "flag"]
    assert found.loc[21, ["loglik", "loglik_chance"]].tolist() == pytest.approx([40 * math.log(0.5)] * 2)
    assert found.loc[22, "flag"] == "no responses"
    assert found.loc[[21, 22], ["alpha", "beta"]].isna().all(axis=None)
    assert any('id "21"' in note for note in fit.notes)


def test_a_fit_depends_on_nobody_else_and_on_no_order(two_armed):
    shuffled = two_armed.sample(frac=1, random_state=1).astype({"trial": str, "key": "category", "won": "Int64"})
    shuffled.index = np.zeros(len(shuffled), dtype=int)
    before = shuffled.copy()
    together = rlmem.fit_learning(shuffled, "rstd", KEYS, jobs=2)
    pd.testing.assert_frame_equal(shuffled, before)
    assert people(together)["n"].to_dict() == {1: 40, 2: 60, 10: 25}
    for person, rows in two_armed.groupby("id"):
        alone = rlmem.fit_learning(rows.assign(id="x", key=rows["key"].map({"A": 9, "B": 3})), "rstd", KEYS)
        assert people(alone).loc["x"].tolist() == people(together).loc[person].tolist()
        own = together.details["trials"].query("id == @person").astype({"trial": int}).sort_values("trial")
        assert own["pe"].tolist() == alone.details["trials"]["pe"].tolist()


def test_a_column_may_be_called_self(bandit_schedule, bandit_task):
    task, schedule = bandit_task | {"choice": "self"}, bandit_schedule.head(90)
    data = rlmem.simulate_learning(schedule, "td", task, {"alpha": 0.3, "beta": 4}).table
    assert rlmem.fit_learning(data, "td", task).summary["n"] == (schedule["left"] != schedule["right"]).sum()


def test_a_fixed_parameter_is_not_counted(two_armed):
    fit = rlmem.fit_learning(two_armed, "utility", KEYS, bounds={"rho": 1})
    np.testing.assert_allclose(people(fit)["bic"], people(rlmem.fit_learning(two_armed, "td", KEYS))["bic"], atol=1e-4)


def test_flat_priors_give_maximum_likelihood(estimation, estimation_task):
    fit = rlmem.fit_learning(estimation, "td", estimation_task, priors={"alpha": "uniform"})
    squares = (estimation["guess"] - fit.details["trials"]["value"]) ** 2
    np.testing.assert_allclose(people(fit)["sigma"], np.sqrt(squares.groupby(estimation["id"]).mean()), rtol=1e-5)
    np.testing.assert_allclose(people(fit)["alpha"], 0.3, atol=0.08)


def test_parameters_from_elsewhere_are_matched_by_id(two_armed):
    fit = rlmem.fit_learning(two_armed, "td", KEYS)
    stored = fit.details["participants"].iloc[::-1].astype({"id": float})
    again = rlmem.fit_learning(two_armed, "td", KEYS, parameters=pd.concat([stored.head(1).assign(id=77), stored]))
    for name in ("participants", "trials"):
        pd.testing.assert_frame_equal(again.details[name], fit.details[name].filter(regex="(?<!_se)$"))
    assert any('id "77"' in note for note in again.notes)


GIVEN = pd.DataFrame({"id": [1, 2, 10], "alpha": 0.3, "beta": 2.0})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"parameters": GIVEN.iloc[[0, 1, 1, 2]]}, 'more than one row for id "2"'),
        ({"parameters": GIVEN.head(2)}, 'no row for id "10"'),
        ({"parameters": GIVEN.assign(alpha=[0.1, 1.5, 0.1])}, '"alpha" is outside its bounds, 0 to 1, for id "2"'),
        ({"parameters": GIVEN.assign(beta=[None, 1, 1])}, 'no value of "beta" for id "1"'),
        ({"parameters": GIVEN[["id", "alpha"]]}, 'no column "beta" in parameters'),
        ({"parameters": GIVEN, "starts": 3}, "starts has no effect"),
        ({"priors": {"alhpa": "uniform"}}, 'Did you mean "alpha"'),
        ({"priors": {"beta": "gamma(2)"}}, r"gamma\(shape, scale\)"),
        ({"priors": {"beta": "beta(2, 2)"}}, "reach outside its prior"),
        ({"priors": {"alpha": "beta(0.5, 0.5)"}}, "infinite at a bound"),
        ({"bounds": {"beta": [3, 1]}}, "two finite numbers"),
        ({"response": "gaussian"}, "needs a task with a column for estimate"),
        ({"starts": 0}, "starts: 0"),
    ],
)
def test_bad_settings_are_refused(two_armed, settings, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.fit_learning(two_armed, "td", KEYS, **settings)


def test_an_own_model_reads_covariates_and_current_outside_values(two_armed):
    data, rates = two_armed.assign(rewarded=two_armed["won"]), [rlmem.Parameter(name, (0, 1)) for name in "ab"]
    for share in (1.0, 0.5):

        def step(values, memory, trial, p):
            pe = trial.outcome - values[trial.chosen]
            rate = share * p[0 if trial.covariates[0] else 1]  # noqa: B023
            values[trial.chosen] += rate * pe
            return pe, rate

        model, task = rlmem.LearningModel("own", step, rates), KEYS | {"covariates": ["rewarded"]}
        own = rlmem.fit_learning(data, model, task, parameters={"a": 0.6, "b": 0.2, "beta": 3})
        same = {"alpha_pos": 0.6 * share, "alpha_neg": 0.2 * share, "beta": 3}
        assert own.summary["loglik"] == pytest.approx(
            rlmem.fit_learning(data, "rstd", KEYS, parameters=same).summary["loglik"]
        )


def test_whoever_learns_nothing_has_no_asymmetry_index():
    rows = pd.DataFrame({"id": 1, "trial": range(4), "choice": list("abab"), "outcome": [1, 0, 1, 1]})
    task = {"participant": "id", "trial": "trial", "choice": "choice", "outcome": "outcome"}
    given = {"alpha_pos": 3e-15, "alpha_neg": 1e-15, "beta": 2}
    assert rlmem.fit_learning(rows, "rstd", task, parameters=given).details["participants"].ai.isna().all()


def test_measures_of_fit_on_a_case_worked_by_hand():
    # The first choice is a guess. After a win at a rate of 0.6, A is worth 0.8 against 0.5, and after a second, 0.92.
    data = pd.DataFrame({"id": 1, "trial": [1, 2, 3], "key": "A", "won": 1})
    given = {"alpha_pos": 0.6, "alpha_neg": 0.2, "beta": 5}
    found = people(rlmem.fit_learning(data, "rstd", KEYS | {"choices": ["A", "B"]}, parameters=given)).loc[1]
    chances = special.expit([0, 5 * 0.3, 5 * 0.42])
    loglik = np.log(chances).sum()
    expected = [0.5, 6 - 2 * loglik, 1 - loglik / (3 * math.log(0.5)), chances.mean()]
    assert found[["ai", "aic", "pseudo_r2", "mean_probability"]].tolist() == pytest.approx(expected)
    assert "no better than chance" in found["flag"]  # a gain of 1.07 does not pay for three parameters


def test_a_rate_at_its_lower_bound_is_flagged(estimation, estimation_task):
    fit = rlmem.fit_learning(estimation, "td", estimation_task, bounds={"alpha": [0.6, 1]})
    assert (people(fit)["flag"] == "alpha at lower bound").all()


def test_an_optimum_on_a_kink_has_an_error_of_zero_whatever_the_seed(estimation_task):
    schedule = pd.DataFrame({"id": np.repeat(range(40), 20), "block": 1, "trial": [*range(20)] * 40, "mean": 50})
    truth = {"alpha_pos": 0.7, "alpha_neg": 0.1, "sigma": 6}
    data = rlmem.simulate_learning(schedule, "rstd", estimation_task, truth).table
    one, other = (rlmem.fit_learning(data, "rstd", estimation_task, seed=seed).details["trials"] for seed in (1, 2))
    assert (one["pe"] == 0).any()
    np.testing.assert_array_equal(np.sign(one["pe"]), np.sign(other["pe"]))


def wavy_step(values, memory, trial, p):
    """The rate has eight peaks. The highest, at 0.6, is still below the true rate, and so fits best."""
    pe, rate = trial.outcome - values[trial.chosen], 0.25 * math.cos(25 * (p[0] - 0.6)) ** 2 * (1 - (p[0] - 0.6) ** 2)
    values[trial.chosen] += rate * pe
    return pe, rate


def test_several_peaks_bring_further_searches(estimation, estimation_task):
    model = rlmem.LearningModel("wavy", wavy_step, [rlmem.Parameter("a", (0, 1))])
    for seed in range(1, 7):
        fit = rlmem.fit_learning(estimation, model, estimation_task, starts=5, seed=seed)
        np.testing.assert_allclose(people(fit)["a"], 0.6, atol=1e-4)
