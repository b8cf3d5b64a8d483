"""Type III tests, Kenward-Roger, further families, weights, splines and codings, from scripts/reference_inference.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlmem
from after_fitting import table

SIMULATED = json.loads(Path(__file__).with_name("r_answers.json").read_text())


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_cases(name):
    case = SIMULATED[name]
    fit = rlmem.mixed_model(data=table(), **{"inference": "classic"} | case["arguments"])
    assert fit.summary["converged"]
    assert fit.summary["loglik"] == pytest.approx(case["loglik"], abs=0.01)
    assert fit.table["term"].tolist() == case["terms"]
    assert (np.abs(fit.table["estimate"] - case["estimate"]) < 0.02 * fit.table["se"]).all()
    assert fit.table["se"].tolist() == pytest.approx(case["se"], rel=0.01)
    if case.get("df") is not None:
        assert fit.table["df"].tolist() == pytest.approx(case["df"], rel=0.01)
    if case.get("dispersion"):
        assert fit.summary[fit.model.family.dispersions[0]] == pytest.approx(case["dispersion"], rel=0.01)
    if "anova" in case:
        ours = rlmem.anova(fit).table
        assert ours["term"].tolist() == case["anova"]["term"]
        for column in ("statistic", "df_term", "df"):
            assert ours[column].tolist() == pytest.approx(case["anova"][column], rel=0.01)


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
