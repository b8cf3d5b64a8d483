"""Type III tests, Kenward-Roger, further families, weights, splines and codings against R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlmem
from after_fitting import table

SIMULATED = json.loads(Path(__file__).with_name("r_answers.json").read_text())
REAL = [
    *("type3_f_ham", "type3_lrt_obk", "type3_wald_verbagg", "kr_beets", "kr_carrots", "gamma_fhch"),
    *("negbin_salamanders", "beta_sk2011", "weights_stroop_means"),
]


def assert_same_table(fit, expected, loglik):
    assert fit.summary["converged"]
    assert fit.summary["loglik"] == pytest.approx(loglik, abs=0.01)
    assert fit.table["term"].tolist() == list(expected["term"])
    assert (np.abs(fit.table["estimate"] - expected["estimate"]) < 0.02 * fit.table["se"]).all()
    assert fit.table["se"].tolist() == pytest.approx(list(expected["se"]), rel=0.01)
    if expected.get("df") is not None:
        assert fit.table["df"].tolist() == pytest.approx(list(expected["df"]), rel=0.01)


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_cases(name):
    case = SIMULATED[name]
    fit = rlmem.mixed_model(data=table(), **{"inference": "classic"} | case["arguments"])
    assert_same_table(fit, case | {"term": case["terms"]}, case["loglik"])
    if case.get("dispersion"):
        assert fit.summary[fit.model.family.dispersions[0]] == pytest.approx(case["dispersion"], rel=0.01)
    if "anova" in case:
        ours = rlmem.anova(fit).table
        assert ours["term"].tolist() == case["anova"]["term"]
        for column in ("statistic", "df_term", "df"):
            assert ours[column].tolist() == pytest.approx(case["anova"][column], rel=0.01)


@pytest.mark.parametrize("name", REAL)
def test_real_cases(shared, name):
    folder = shared / "reference" / "inference"
    case = next(case for case in json.loads((folder / "cases.json").read_text()) if case["name"] == name)
    options, answer = case["options"], json.loads((folder / "expected.json").read_text())[name]
    data, feature = pd.read_csv(folder / case["csv"]), options.pop("feature")
    for column, levels in options.pop("levels").items():
        data[column] = pd.Categorical(data[column], levels)
    inference = feature if feature == "kenward_roger" else "classic"
    fit = rlmem.mixed_model(case["formula"], data, inference=inference, **options)
    assert_same_table(fit, pd.DataFrame(answer["coefficients"]), answer["loglik"])
    if "anova" in answer:
        expected = pd.DataFrame(answer["anova"]).query("term != '(Intercept)'")
        for each in (fit, fit.refit(contrasts="treatment")):
            ours = rlmem.anova(each, test="lrt" if feature == "type3_lrt" else "wald").table
            assert ours["statistic"].tolist() == pytest.approx(expected["statistic"].tolist(), rel=0.01)
            assert ours["p"].tolist() == pytest.approx(expected["p"].tolist(), rel=0.01)


def test_a_spline_is_straight_beyond_its_outer_knots_and_keeps_them_for_new_rows():
    data = table()
    fit = rlmem.mixed_model("y ~ ns(x, 4) + (1 | id)", data)
    far = fit.predict(pd.DataFrame({"x": [10.0, 20.0, 30.0, np.nan]}))["estimate"]
    assert far[1] == pytest.approx((far[0] + far[2]) / 2)
    assert np.isnan(far[3])
    assert fit.predict(data[:3])["estimate"].tolist() == pytest.approx(fit.predict()["estimate"][:3].tolist())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"family": "nbinom2"}, 'Did you mean "negative_binomial"'),
        ({"family": "Gamma"}, 'Did you mean "gamma"'),
        ({"family": "inverse.gaussian"}, "unknown. The choices"),
        ({"family": "multinomial"}, "unknown. The choices"),
        ({"family": "binomial", "link": "cloglog"}, 'takes "logit" or "probit"'),
        ({"formula": "hit ~ x", "family": "binomial"}, 'regression with family="binomial"'),
        ({"formula": "y ~ bs(x) + (1 | id)"}, r"ns\(x, 4\)"),
        ({"formula": "y ~ ns(x) + (1 | id)"}, "either its df"),
        ({"formula": "y ~ ns(sex, 3) + (1 | id)"}, "Lower the df"),
        ({"family": "gamma"}, "above 0 for the gamma family, but row 1"),
        ({"formula": "hit ~ x + (1 | id)", "family": "beta"}, "above 0 and below 1"),
        ({"formula": "hit ~ x + (1 | id)", "family": "beta_binomial"}, "Single trials"),
        ({"formula": "plogis(y) ~ x + (1 | id)", "family": "binomial", "weights": "tries"}, "proportions of the whole"),
        ({"weights": "errors"}, "weights above 0 .* row 1"),
        ({"weights": "minutes", "ar1": ("item", "id")}, "AR.1. errors cannot"),
        ({"inference": "kenward_roger", "reml": False}, "fitted by REML"),
        ({"contrasts": {"cond": {"first": [1, -1]}}}, 'a weight for each of "a", "b", "c"'),
        ({"contrasts": {"cond": {"first": [1, -1, 0], "again": [2, -2, 0]}}}, "follow from the others"),
        ({"contrasts": {"cond": [1, -1, 0]}}, "name each column"),
    ],
)
def test_mistakes_get_a_message_that_leads_to_no_wrong_model(changes, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.mixed_model(data=table(), **{"formula": "y ~ cond + x + (1 | id)"} | changes)
