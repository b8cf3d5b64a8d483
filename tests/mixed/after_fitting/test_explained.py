import numpy as np
import pytest

import rlmem
from after_fitting import R, fitted, table

MEASURES = ["r2_marginal", "r2_conditional", "icc", "icc_unadjusted"]


def shares(formula, data, family="gaussian"):
    return rlmem.explained_variance(rlmem.mixed_model(formula, data, family)).table["value"].tolist()


@pytest.mark.parametrize("case", R["explained"], ids=lambda case: case["model"])
def test_equals_performance(case):
    result = rlmem.explained_variance(fitted(case["model"]))
    assert result.table["measure"].tolist() == MEASURES
    assert [result.summary[name] for name in MEASURES] == pytest.approx([case[name] for name in MEASURES], abs=1e-4)
    assert result.details["variances"]["icc"].sum() == pytest.approx(case["icc"], abs=1e-4)


def test_the_logistic_constant_is_labelled():
    result = rlmem.explained_variance(fitted("logit"))
    assert result.details["variances"].iloc[-1, :2].tolist() == ["Residual (fixed logistic constant)", np.pi**2 / 3]
    assert "fixed logistic constant, π²/3 = 3.29" in result.notes[0]


def test_uncorrelated_slopes_count():
    fit = rlmem.mixed_model("y ~ x + (x || id)", table())
    intercept, slope, residual = fit.details["random"]["sd"] ** 2
    between = intercept + slope * (table()["x"] ** 2).mean()
    assert rlmem.explained_variance(fit).summary["icc"] == pytest.approx(between / (between + residual))


def test_units_of_predictors_and_exposure_change_nothing():
    data, formula = table(), "errors ~ x + offset(log(minutes)) + (x | id)"
    other_units = data.assign(x=10 * data["x"] + 50, minutes=60 * data["minutes"])
    assert shares(formula, other_units, "poisson") == pytest.approx(shares(formula, data, "poisson"), abs=1e-4)


def test_an_effect_for_every_row_is_residual():
    data = table().assign(row=range(len(table())))
    variances = rlmem.explained_variance(rlmem.mixed_model("errors ~ (1 | id) + (1 | row)", data, "poisson")).details
    assert variances["variances"].set_index("component")["icc"].dropna().index.tolist() == ["id"]
    assert variances["variances"]["component"].iloc[-1] == "row (overdispersion)"


def test_separation_is_refused():
    data = table().assign(hit=lambda data: data["hit"].where(data["cond"] != "c", 1))
    with pytest.raises(rlmem.RlmemError, match="separation"):
        shares("hit ~ cond + (1 | id)", data, "binomial")
