import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from rlmem import RlmemError, compare_regressions, regression

pytestmark = pytest.mark.filterwarnings("error")


def test_a_factor_has_one_effect_size_and_not_one_for_each_level(people):
    fit = regression("before ~ site + age", people)
    table = fit.table.set_index("term")
    assert table.loc[["siteb", "sitec"], "f2"].isna().all()
    assert list(fit.details["sequential"]["term"]) == ["site", "age"]
    assert "Terms, added in order" in repr(fit)
    assert table.loc["age", "f2"] == pytest.approx(table.loc["age", "f2_unique"])
    assert_allclose(table["f2_unique"].iloc[1:], (table["statistic"] ** 2 / table["df"]).iloc[1:])


@pytest.mark.parametrize("expression", ["age * 1e-12", "age * 1e12", "age + 2000"])
def test_the_units_of_a_predictor_change_no_test(people, expression):
    plain = regression("before ~ age + I(age^2)", people)
    moved = regression("before ~ age + I(age^2)", people.assign(age=people.eval(expression)))
    assert_allclose(moved.details["sequential"]["statistic"], plain.details["sequential"]["statistic"], rtol=1e-6)
    assert moved.table["statistic"].iloc[-1] == pytest.approx(plain.table["statistic"].iloc[-1], rel=1e-6)


def test_an_empty_cell_is_named_and_never_predicted(people):
    fit = regression("before ~ sex * site", people[~((people["sex"] == "M") & (people["site"] == "c"))])
    assert any("sexM:sitec" in note for note in fit.notes)
    predicted = fit.predict(pd.DataFrame({"sex": ["M", "f", None], "site": "c"}, index=[7, 7, 3]))
    assert list(predicted.index) == [7, 7, 3]
    cell_mean = people.query("sex == 'f' and site == 'c'")["before"].mean()
    assert_allclose(predicted["estimate"], [np.nan, cell_mean, np.nan])


def test_an_exact_fit_has_estimates_but_no_tests(people):
    fit = regression("twice ~ age + iq", people)
    assert fit.table["estimate"][1] == pytest.approx(2)
    assert fit.table["p"].isna().all()


def test_the_mean_alone_is_a_model(people):
    empty, line = regression("before ~ 1", people), regression("before ~ age", people)
    assert empty.table["se"][0] == pytest.approx(people["before"].sem())
    assert compare_regressions({"mean": empty, "line": line}).table["p"][0] == pytest.approx(line.table["p"][1])


@pytest.mark.parametrize("noise", [1e-1, 1e-3, 1e-5, 1e-9])
def test_huge_effects_still_get_an_interval(people, noise):
    data = people.assign(y=people["age"] + noise * people["before"])
    row = regression("y ~ age", data).table.iloc[1]
    # For a huge effect only the error variance is uncertain: the limits are f2 times chi-squared(68) / 68.
    assert_allclose(
        [row["f2_ci_low"], row["f2_ci_high"]], row["f2"] * np.array(stats.chi2.interval(0.95, 68)) / 68, rtol=0.01
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("before ~ age + (1 | site)", "mixed_model"),
        ("sex ~ age", '"sex" must hold numbers'),
        ("~ age", "outcome"),
        ("I(age * 0) ~ iq", "does not vary"),
        ("before ~ 0", "nothing to estimate"),
    ],
)
def test_unfit_formulas_are_refused(people, formula, message):
    with pytest.raises(RlmemError, match=message):
        regression(formula, people)


def test_robust_errors_are_refused_for_a_level_with_one_row(people):
    people.loc[4, "site"] = "alone"
    with pytest.raises(RlmemError, match="row 5"):
        regression("before ~ site", people, errors="hc3")


@pytest.mark.parametrize(
    ("other", "message"),
    [("before ~ site", "not nested"), ("before ~ twice", "same model"), ("after ~ age + site", "their outcome")],
)
def test_only_nested_fits_are_compared(people, other, message):
    with pytest.raises(RlmemError, match=message):
        compare_regressions([regression("before ~ age", people), regression(other, people)])
