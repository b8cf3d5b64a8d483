"""Mixed-effects learning models, against quadrature and known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp

import rlmem
from rlmem.learning.population import likelihood, widening
from rlmem.report.document import Finding
from rlmem.report.text.names import Names
from rlmem.report.text.sentences import judge

TASK = {
    "participant": "id",
    "trial": "trial",
    "reset": "block",
    "choice": "chosen",
    "choices": ["a", "b"],
    "outcome": "points",
    "payoffs": {"a": {"values": [0, 1]}, "b": {"values": [0, 1]}},
}
PEOPLE, TRIALS = 40, 120


def played(rate, beta, rng):
    """TD learners in blocks of 30 trials, with a `rate` for each person and trial."""
    values, everyone, rows = np.empty((PEOPLE, 2)), np.arange(PEOPLE), []
    for t in range(TRIALS):
        if t % 30 == 0:
            values[:] = 0.5
        chosen = (rng.random(PEOPLE) < expit(beta * (values[:, 1] - values[:, 0]))).astype(int)
        points = 1.0 * (rng.random(PEOPLE) < np.where(chosen == t // 10 % 2, 0.8, 0.2))
        pe = points - values[everyone, chosen]
        values[everyone, chosen] += rate[:, t] * pe
        rows.append({"chosen": np.array(["a", "b"])[chosen], "points": points, "true_pe": pe})
    keys = pd.MultiIndex.from_product([everyone + 1, range(TRIALS)], names=["id", "trial"]).to_frame(index=False)
    return keys.assign(block=keys.trial // 30, **{name: np.ravel([row[name] for row in rows], "F") for name in rows[0]})


@pytest.fixture(scope="module")
def data():
    """On the logit scale, the rate rises by 0.1 a year, and by 1 on trials with high stakes."""
    rng = np.random.default_rng(3)
    age, high = rng.uniform(8, 28, PEOPLE), rng.random((PEOPLE, TRIALS)) < 0.5
    eta = (-3 + 0.1 * age + rng.normal(0, 0.5, PEOPLE))[:, None] + rng.normal(1, 0.4, (PEOPLE, 1)) * high
    table = played(expit(eta), np.exp(rng.normal(1.7, 0.3, PEOPLE)), rng)
    return table.assign(age=age.repeat(TRIALS), stakes=np.where(high.ravel(), "up", "down"), site=table.id % 3)


def fitted(data, effects, model="td", **settings):
    return rlmem.fit_learning(data, model, TASK, method="mixed", effects=effects, **{"jobs": 1} | settings)


@pytest.fixture(scope="module")
def by_age(data):
    return fitted(data, {"alpha": "age"})


@pytest.fixture(scope="module")
def within(data):
    return fitted(data, {"alpha": "age + stakes", "beta": "factor(site)"})


def test_the_marginal_likelihood_is_that_of_quadrature(data):
    fit = fitted(data, {"alpha": "age"}, bounds={"beta": 5})
    (intercept, slope), sd = fit.table.estimate, fit.details["random"].sd[0]
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    rate = expit(intercept + slope * data.age.to_numpy()[::TRIALS] + sd * nodes[:, None])
    chosen, points = (data.chosen == "b").to_numpy(int).reshape(PEOPLE, -1), data.points.to_numpy().reshape(PEOPLE, -1)
    loglik, values, everyone = np.zeros(rate.shape), np.empty((*rate.shape, 2)), np.arange(PEOPLE)
    for t in range(TRIALS):
        if t % 30 == 0:
            values[:] = 0.5
        own, other = values[:, everyone, chosen[:, t]], values[:, everyone, 1 - chosen[:, t]]
        loglik += np.log(expit(5 * (own - other)))
        values[:, everyone, chosen[:, t]] += rate * (points[:, t] - own)
    exact = logsumexp(loglik, axis=0, b=weights[:, None] / weights.sum())
    np.testing.assert_allclose(fit.details["participants"].loglik, exact, atol=0.02)


def test_effects_between_and_within_people_are_recovered(within):
    table = within.table.set_index("term")
    truth = pd.Series({"alpha.(Intercept)": -3, "alpha.age": 0.1, "alpha.stakesup": 1, "beta.(Intercept)": 1.7})
    assert (np.abs(table.estimate - truth) / table.se).max() < 3 and table.p["alpha.stakesup"] < 1e-4
    assert within.summary["converged"] and (table.df < PEOPLE).all()
    assert within.details["anova"].term.tolist() == ["alpha.age", "alpha.stakes", "beta.factor(site)"]
    reliability = within.details["reliability"].iloc[0]
    assert (reliability.condition, reliability["with"]) == ("down", "up")
    assert reliability.ci_low < 0.5 / np.hypot(0.5, 0.4) < reliability.ci_high


def test_trial_outputs_follow_each_trial_s_own_parameters(data, within):
    trials = within.details["trials"]
    person, own = (
        trials[trials.id == 1].join(data[["chosen", "points", "stakes"]]),
        within.details["participants"].iloc[0],
    )
    rates = person.groupby("stakes").trial_alpha.mean()
    assert np.diff(np.log(rates / (1 - rates)))[0] == pytest.approx(own["alpha.stakesup"])
    values = {"a": 0.5, "b": 0.5}
    for row in person.head(30).itertuples():
        assert row.pe == pytest.approx(row.points - values[row.chosen])
        values[row.chosen] += rates[row.stakes] * row.pe
    assert within.draws(20).shape == (20, PEOPLE, 3) and within.names == ["alpha", "beta", "alpha.stakesup"]
    simulated = within.simulated_parameters(np.zeros(200, dtype=int), np.random.default_rng(0)).reshape(200, TRIALS, 2)
    np.testing.assert_allclose(np.median(simulated[..., 0], axis=0), person.trial_alpha, atol=0.04)
    assert rlmem.predictive_check(within, simulations=20).summary["participants"] == PEOPLE


def test_a_changing_exponent_of_the_dynamic_softmax_is_not_remembered_between_blocks(data):
    few = data[data.id <= 10].assign(late=lambda rows: rows.block >= 2)
    fit = fitted(few, {"c": "late"}, response="dynamic_softmax", bounds={"alpha": 0.4, "theta": 5})
    trials = fit.details["trials"]
    np.testing.assert_allclose(trials.inverse_temperature, 5 * ((trials.trial % 30 + 1) / 10) ** trials.trial_c)


def test_order_labels_units_and_workers_change_nothing(data, by_age):
    other = data.sample(frac=1, random_state=0).assign(id=lambda rows: "p" + (100 - rows.id).astype(str))
    table = fitted(other.assign(age=other.age * 12), {"alpha": "age"}, jobs=2).table
    np.testing.assert_allclose(table.estimate * [1, 12, 1], by_age.table.estimate, rtol=1e-6)
    np.testing.assert_allclose(table.p, by_age.table.p, rtol=1e-4)


def test_the_marginal_likelihood_picks_the_predictors_that_are_real(data, by_age, within):
    real = fitted(data, {"alpha": "age + stakes"})
    assert rlmem.compare_learning({"age": by_age, "real": real, "more": within}).summary["best"] == "real"
    with pytest.raises(rlmem.RlmemError, match="Use one method"):
        rlmem.compare_learning({"age": by_age, "each": rlmem.fit_learning(data, "td", TASK, starts=1)})


def test_the_figure_is_the_formula_on_the_scale_of_the_data(by_age, within):
    curve, (intercept, slope, _) = by_age.details["effects"], by_age.table.estimate
    np.testing.assert_allclose(curve.estimate, expit(intercept + slope * curve.x))
    assert len(rlmem.plot(within).axes) == 3 and len(rlmem.plot(by_age, "parameters").axes) == 2


def test_someone_who_lacks_a_condition_still_counts(data):
    fit = fitted(data.assign(stakes=data.stakes.where(data.id != 2, "down")), {"alpha": "age * stakes"})
    people = fit.details["participants"].set_index("id")
    assert "lacks a level" in people.flag[2] and people.alpha.isna().sum() == 1
    assert fit.details["trials"].trial_alpha.notna().all()


def test_a_failed_approximation_says_so(data, monkeypatch):
    monkeypatch.setattr(likelihood, "TOO_FEW", 10**6)
    fit = fitted(data[data.id <= 8], None)
    assert fit.unconverged and "approximation has failed" in fit.caveats[0]


def test_a_parameter_that_does_nothing_is_named(data):
    assert '"alpha_pos_forced"' in fitted(data[data.id <= 12], None, "four_lr").caveats[0]


@pytest.mark.parametrize(
    ("effects", "changes", "message"),
    [
        ({"alfa": "age"}, {}, "alpha"),
        ({"alpha": "age + (1 | id)"}, {}, "only the predictors"),
        ({"alpha": "0 + age"}, {}, "needs an intercept"),
        ({"alpha": "age + I(2 * age)"}, {}, "follows from the other terms"),
        ({"alpha": "factor(id)"}, {}, "names the people"),
        ({"beta": "points"}, {}, "only after the response"),
        ({"alpha": "age"}, {"age": lambda rows: rows.age.where(rows.id != 3)}, 'blank for id "3"'),
        ({"alpha": "age"}, {"age": lambda rows: rows.age.where(rows.index != 4)}, "blank in row 5"),
        ({"alpha": "age"}, {"age": lambda rows: rows.age + (rows.index == 4)}, 'except for id "1"'),
        ({"alpha": "factor(trial)"}, {}, "the limit is 20"),
        ({"alpha": "factor(round(age, 4))"}, {}, "needs at least 43 people"),
    ],
)
def test_bad_effects_are_refused(data, effects, changes, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        fitted(data.assign(**changes), effects)


def test_recovery_simulates_studies_from_the_fitted_populations(data, by_age):
    recovery = rlmem.simulate_recovery({"age": by_age, "none": fitted(data, {})}, people=2 * PEOPLE, jobs=1)
    assert rlmem.model_recovery(recovery).summary["n"] == 4
    gain = (recovery.table.bic_none - recovery.table.bic_age).groupby(recovery.table.generating).mean()
    assert gain["age"] > max(0, gain["none"])
    slope = by_age.table.set_index("term").loc["alpha.age"]
    own = recovery.table[recovery.table.generating == "age"]
    assert own["true_alpha.age"].tolist() == pytest.approx([slope.estimate] * 2, abs=slope.se)
    assert own["fitted_alpha.age"].to_numpy() == pytest.approx(slope.estimate, abs=3 * slope.se)
    people = rlmem.parameter_recovery(recovery.details["participants"]).table.set_index("term")
    assert people.r["age.alpha"] > 0.7


def test_recovery_plays_parameters_that_change_within_people(within):
    row, effect = rlmem.simulate_recovery([within], people=1).table.iloc[0], within.table.set_index("term").se
    assert row["fitted_alpha.stakesup"] == pytest.approx(row["true_alpha.stakesup"], abs=3 * effect["alpha.stakesup"])


def test_an_effect_on_one_parameter_is_not_found_in_another():
    """Age and late blocks raise only beta, which correlates with the rate."""
    rng = np.random.default_rng(4)
    age, own = rng.normal(size=PEOPLE), rng.normal(size=PEOPLE)
    rate, beta = np.tile(expit(own - 0.5)[:, None], TRIALS), np.exp(1.5 + 0.5 * age - 0.4 * own)
    halves = [played(rate, beta * factor, rng) for factor in (0.7, 1.5)]
    data = pd.concat([halves[0][halves[0].block < 2], halves[1][halves[1].block >= 2]])
    data = data.assign(age=age[data.id - 1], late=data.block >= 2)
    named, both = (fitted(data, dict.fromkeys(names, "age + late")) for names in (["alpha"], ["alpha", "beta"]))
    table = named.table.set_index("term")
    assert list(table.index) == ["alpha.(Intercept)", "alpha.age", "alpha.lateTRUE", "beta.(Intercept)"]
    pd.testing.assert_frame_equal(named.table[:3], both.table[:3])
    assert table.statistic[["alpha.age", "alpha.lateTRUE"]].abs().max() < 2.5
    assert table.estimate["beta.(Intercept)"] == pytest.approx(np.log(beta).mean(), abs=0.2)
    pd.testing.assert_frame_equal(named.details["reliability"], both.details["reliability"][:1])
    assert rlmem.compare_learning({"alpha": named, "both": both}).summary["best"] == "both"


def test_predictors_that_could_not_be_given_to_every_parameter_are_a_caveat(data, monkeypatch):
    monkeypatch.setattr(widening, "MOST_VALUES", 3)
    fit = fitted(data[data.id <= 15], {"alpha": "age + stakes"})
    assert fit.caveats[0].startswith('A model in which "beta" may depend on the other parameters\' predictors that')


def test_a_claim_is_judged_by_the_main_effect_whatever_the_groups_are_called(data):
    fits = [
        fitted(data.assign(group=np.array(names)[data.site]), {"alpha": "scale(age) * group"})
        for names in (["a", "b", "c"], ["z", "b", "c"])
    ]
    first, second = (fit.details["main_effects"].set_index("term").loc["alpha.scale(age)"] for fit in fits)
    slopes = fits[0].table.set_index("term").estimate.filter(like="scale(age)")
    assert first.estimate == pytest.approx(slopes.iloc[0] + slopes.iloc[1:].sum() / 3)
    assert [second.estimate, second.se] == pytest.approx([first.estimate, first.se], rel=0.01)
    judgement = judge(Finding("It rises.", "fit", "alpha.scale(age)", "positive"), fits[1])
    assert judgement.status == "Supported"
    assert f"b = {second.estimate:.2f}" in judgement.evidence


def test_points_are_added_until_the_seed_hardly_matters(data):
    """With 10 people and 40 trials the posteriors are far from normal."""
    few, effects = data[(data.id < 10) & (data.trial < 40)], dict.fromkeys(["alpha", "beta"], "stakes")
    tables = [fitted(few, effects, seed=seed).table for seed in range(4)]
    assert (np.std([table.estimate for table in tables], axis=0) < 0.04 * tables[0].se).all()


def test_a_claim_may_name_a_whole_factor_of_two_levels(within):
    coefficient = within.table.set_index("term").loc["alpha.stakesup"]
    assert within.details["anova"].set_index("term").p["alpha.stakes"] == pytest.approx(coefficient.p)
    assert judge(Finding("It differs.", "fit", "alpha.stakes"), within).status == "Supported"
    assert Names({}, within)("alpha.stakesup") == "α: stakes (up vs. down)"


def test_an_effect_that_two_parameters_could_share_gets_no_test(tmp_path):
    """Where the rate is next to 0, only its product with the inverse temperature shows in the choices."""
    rng = np.random.default_rng(1)
    is_slow = np.arange(TRIALS) // 30 % 2 == 1
    rate = expit(np.where(is_slow, -5, 0) + rng.normal(0, 1, (PEOPLE, 1)))
    data = played(rate, np.exp(rng.normal(2, 0.5, PEOPLE)), rng)
    data["pace"] = np.where(data.block % 2, "slow", "fast")
    fit = rlmem.fit_learning(data, "td", TASK, method="mixed", effects={"alpha": "pace", "beta": "pace"}, jobs=1)
    assert fit.table.p.isna().tolist() == [False, True, False, True]
    assert judge(Finding("", "fit", "alpha.paceslow", "negative"), fit).status == "Undecided"
    assert any('"alpha.paceslow", "beta.paceslow" open' in caveat for caveat in fit.caveats)
    report = rlmem.make_report({"Fit": fit})
    titles = [panel.title for panel in report.figures["result1.figure"].panels]
    assert titles == ["(A) Not determined by the data", "(B) Not determined by the data"]
    rlmem.save_report(report, tmp_path)
    assert "not significant" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def step_of_td(values, memory, trial, p):
    error = trial.outcome - values[trial.chosen]
    values[trial.chosen] += p.alpha * error
    return error


def sharpened(values, memory, trial, p, option):
    return p.sharpness * values[option]


@pytest.mark.parametrize("open_ended", [False, True])
def test_a_bound_in_a_model_of_ones_own_holds_unless_it_is_open_ended(data, open_ended):
    """The true inverse temperatures are about 5.5."""
    sharpness = rlmem.Parameter("sharpness", (0, 3), "gamma(2, 1)", open_ended=open_ended)
    parameters = [rlmem.Parameter("alpha", (0, 1)), sharpness]
    model = rlmem.LearningModel("own", step_of_td, parameters, log_odds=sharpened, outputs=["pe"])
    estimates = fitted(data, None, model).details["participants"].sharpness
    assert estimates.median() == pytest.approx(np.exp(1.7), rel=0.2) if open_ended else estimates.max() <= 3


def test_a_stated_bound_holds_even_if_it_is_the_default(data):
    few = data[data.id <= 8]
    assert "beta (log)" in fitted(few, None).method
    assert "beta (log, held within 1e-06 to 30)" in fitted(few, None, bounds={"beta": [1e-6, 30]}).method


@pytest.mark.parametrize("method", ["map", "mixed"])
def test_someone_without_a_response_is_not_counted_as_fitted(data, method):
    few = data[data.id <= 8]
    few = few.assign(chosen=few.chosen.where(few.id > 1), points=few.points.where(few.id > 1))
    assert rlmem.fit_learning(few, "td", TASK, method=method, jobs=1).summary["participants"] == 7
