"""What a fit offers: predictions, contrasts, simulation, refits and its display."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import rlmem
from mixed.studies import r_case, study
from rlmem import RlmemError
from rlmem.core.result import TERM_COLUMNS

NEW = pd.DataFrame({"x": [0.0, 1.0, np.nan], "w": 0.0, "between": 0.0}, index=["a", "b", "c"])


@pytest.mark.parametrize(
    ("name", "mean"),
    [
        ("linear_slope", np.positive),
        ("logit_slope", special.expit),
        ("probit_intercept", special.ndtr),
        ("poisson_crossed", np.exp),
    ],
)
def test_population_predictions_follow_from_rs_coefficients(name, mean):
    fit, _, answer = r_case(name)
    (intercept, slope), se = answer["estimate"][:2], answer["se"][0]
    margin = se * (stats.t.ppf(0.975, answer["df"][0]) if "df" in answer else 1.959964)
    predicted = fit.predict(NEW)
    assert list(predicted.columns) == ["estimate", "se", "ci_low", "ci_high"]
    assert list(predicted["estimate"][:2]) == pytest.approx(mean([intercept, intercept + slope]), abs=1e-3)
    delta = se * (mean(intercept + 1e-6) - mean(intercept - 1e-6)) / 2e-6
    expected = [delta, mean(intercept - margin), mean(intercept + margin)]
    assert list(predicted.loc["a"][1:]) == pytest.approx(expected, rel=5e-3, abs=1e-3)
    assert predicted.loc["c"].isna().all()
    assert fit.predict(NEW, scale="link").loc["a", "se"] == pytest.approx(se, rel=5e-3)


def test_prediction_intervals_add_the_variance_of_what_is_new():
    fit, data, answer = r_case("linear_crossed")
    covariances = {term["group"]: np.array(term["covariance"]) for term in answer["random"]}
    new = NEW[1:2].assign(id=data["id"][0])

    def added(**arguments):
        return (
            fit.predict(new, interval="prediction", **arguments)["se"] ** 2 - fit.predict(new, **arguments)["se"] ** 2
        ).item()

    item_and_noise = covariances["item"][0, 0] + answer["sigma"] ** 2
    assert added() == pytest.approx(covariances["id"].sum() + item_and_noise, rel=1e-3)
    assert added(conditional=["id"]) == pytest.approx(item_and_noise, rel=1e-3)
    own = fit.details["by_id"].query("id == 1")["estimate"].sum()
    assert fit.predict(new, conditional=["id"])["estimate"].item() == pytest.approx(own)


@pytest.mark.parametrize("conditional", [False, True])
def test_ordinal_predictions_give_each_levels_probability(conditional):
    fit, _, answer = r_case("ordinal_slope")
    predicted = fit.predict(NEW.assign(id=2), conditional=conditional)
    assert list(predicted.index) == list("aaaabbbbcccc")
    assert list(predicted["level"]) == [1, 2, 3, 4] * 3
    eta = answer["estimate"][3] + conditional * fit.details["by_id"].query("id == 2")["deviation"].sum()
    expected = np.diff(special.expit(np.array(answer["estimate"][:3]) - eta), prepend=0, append=1)
    np.testing.assert_allclose(predicted.loc["b", "estimate"], expected, atol=1e-3)
    assert predicted.loc["c", "estimate"].isna().all()
    assert predicted[:8].eval("0 < ci_low < estimate < ci_high < 1").all()


def test_ordinal_standard_errors_match_draws_of_the_coefficients():
    fit = r_case("ordinal_slope")[0]
    draws = np.random.default_rng(0).multivariate_normal(
        fit.estimates.coefficients, fit.estimates.covariance / 1e4, 20_000
    )
    probabilities = np.diff(special.expit(draws[:, :3] - draws[:, [4]]), prepend=0, append=1)
    np.testing.assert_allclose(fit.predict(NEW).loc["b", "se"], 100 * probabilities.std(axis=0), rtol=0.02)


def test_two_ordinal_levels_predict_like_a_logistic_model():
    data = study()
    ordinal, binary = (rlmem.mixed_model("binomial ~ x + (x | id)", data, family) for family in ("ordinal", "binomial"))
    predicted = ordinal.predict(conditional=True).query("level == 1").drop(columns="level")
    pd.testing.assert_frame_equal(predicted, binary.predict(conditional=True), atol=1e-4, check_index_type=False)
    np.testing.assert_allclose(ordinal.residuals("pearson"), binary.residuals("pearson"), atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": NEW.assign(id=999), "conditional": True}, "row 1 has a level"),
        ({"data": NEW, "conditional": True}, 'no column "id"'),
        ({"data": NEW, "conditional": ["item"]}, "conditional"),
        ({"data": NEW.drop(columns="x")}, 'no column "x"'),
        ({"data": NEW, "interval": "prediction"}, "only for linear"),
        ({"data": NEW, "scale": "odds"}, "scale"),
        ({"data": {"x": [1]}}, "DataFrame"),
    ],
)
def test_bad_predictions_are_refused(arguments, message):
    with pytest.raises(RlmemError, match=message):
        r_case("logit_slope")[0].predict(**arguments)


def test_a_contrast_equals_the_coefficient_of_a_recoded_model():
    fit = rlmem.mixed_model("gaussian ~ cond + (x | id) + x", study().iloc[7:])
    recoded = fit.refit(reference={"cond": "b"}).table.set_index("term").loc["condc"]
    np.testing.assert_allclose(
        fit.contrast([0, -1, 1, 0], ["c - b"]).set_index("term").loc["c - b"], recoded, rtol=1e-4
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "ordinal"])
def test_refitting_a_simulated_outcome_recovers_the_fit(family):
    data = study(300, 30)
    data.loc[5, family] = np.nan
    fit = rlmem.mixed_model(f"{family} ~ x + (x | id)", data, family)
    simulated = fit.simulate(seed=4)
    assert simulated.equals(fit.simulate(seed=4))
    assert not simulated.equals(fit.simulate(seed=5))
    again = fit.refit(simulated)
    assert (abs(again.table["estimate"] - fit.table["estimate"]) < 3.5 * fit.table["se"]).all()
    np.testing.assert_allclose(again.details["random"]["sd"], fit.details["random"]["sd"], rtol=0.2)
    fresh = rlmem.mixed_model("y ~ 1 + (1 | id)", data.assign(y=simulated), family)
    assert again.refit(formula=f"{family} ~ 1 + (1 | id)").summary["loglik"] == pytest.approx(fresh.summary["loglik"])

    def resemblance(other):
        return other.details["by_id"]["deviation"].corr(fit.details["by_id"]["deviation"])

    assert abs(resemblance(again)) < 0.2
    assert resemblance(fit.refit(fit.simulate(conditional=True))) > 0.7


def test_simulated_errors_keep_their_autocorrelation():
    data = study(100, 60).sample(frac=0.7, random_state=0)
    data["y"] = data["gaussian"] + 3 * np.sin(data["trial"] / 2 + data["id"])
    fit = rlmem.mixed_model("y ~ x + (1 | id)", data, ar1=("trial", "id"))
    again = fit.refit(fit.simulate())
    assert fit.summary["phi"] > 0.4
    for name in ("phi", "sigma"):
        assert again.summary[name] == pytest.approx(fit.summary[name], rel=0.06)


def test_refit_checks_its_arguments():
    fit, data, _ = r_case("logit_slope")
    assert (
        fit.refit(link="probit").summary
        == rlmem.mixed_model(fit.summary["formula"], data, "binomial", link="probit", inference="classic").summary
    )
    for arguments, message in [
        ({"response": [0, 1]}, "one value for each"),
        ({"response": data["y"] * 2}, "more successes than trials"),
        ({"response": data["y"].where(data.index != 3)}, "row 4 is blank"),
        ({"response": data["y"].iloc[::-1]}, "index differs"),
        ({"lnk": "probit"}, 'Did you mean "link"'),
    ]:
        with pytest.raises(RlmemError, match=message):
            fit.refit(**arguments)


def test_ratios_are_exponentiated_and_sds_are_not():
    fit, _, answer = r_case("logit_slope")
    np.testing.assert_allclose(fit.details["odds_ratios"]["odds_ratio"], np.exp(answer["estimate"]), rtol=1e-3)
    np.testing.assert_allclose(fit.details["odds_ratios"]["ci_low"], np.exp(fit.table["ci_low"]))
    assert list(r_case("ordinal_slope")[0].details["odds_ratios"]["term"]) == ["x", "w", "between"]
    assert "rate_ratio" in r_case("poisson_offset")[0].details["rate_ratios"]
    assert "odds_ratios" not in r_case("probit_intercept")[0].details


def test_the_result_shows_saves_and_travels():
    data = study().replace({"cond": {"b": "<5 s"}})
    fit = rlmem.mixed_model("gaussian ~ x + cond + (x | id)", data, reference={"cond": "a"})
    assert list(fit.table.columns) == TERM_COLUMNS
    for words in ("Satterthwaite", "Fixed effects", "Random effects", "Correlations", "Residual", "n=288"):
        assert words in " ".join(repr(fit).split())
        assert words in fit._repr_html_()
    assert "cond&lt;5 s" in fit._repr_html_()
    assert json.loads(json.dumps(fit.summary)) == fit.summary
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).predict(data), fit.predict(data))
