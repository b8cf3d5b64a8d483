import numpy as np
import pytest

import rlmem
from after_fitting import R, fitted, table
from rlmem.mixed.model.nesting import is_nested

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("case", R["comparisons"], ids=lambda case: case["models"][-1])
def test_equals_anova(case):
    ours = rlmem.compare_models({name: fitted(name) for name in reversed(case["models"])}).table
    assert ours["term"].tolist() == case["models"]
    assert ours["against"].tolist() == ["", *case["models"][:-1]]
    for column in ("loglik", "aic", "statistic", "df"):
        assert ours[column].to_numpy() == pytest.approx(np.array(case[column], dtype=float), abs=1e-3, nan_ok=True)
    assert ours["p"][1:].tolist() == pytest.approx(case["p"][1:], rel=1e-3)


def test_reml_fits_with_blanks_are_refitted_by_ml_on_the_same_rows():
    result = rlmem.compare_models([fitted("intercept"), fitted("gappy")])
    by_hand = rlmem.mixed_model("y ~ cond + (1 | id)", table().dropna(), reml=False)
    assert result.summary["n"] == len(table()) - 3
    assert result.table["bic"][0] == pytest.approx(by_hand.summary["bic"])
    assert "refitted by maximum likelihood" in result.notes[0]
    assert "different rows" in result.notes[1]


@pytest.mark.parametrize(
    ("smaller", "larger", "expected"),
    [
        ("x + (1 | id)", "poly(x, 2) + (1 | id)", True),
        ("period + (1 | id)", "factor(period) + (1 | id)", True),
        ("offset(x) + (1 | id)", "x + (1 | id)", True),
        ("offset(x) + (1 | id)", "cond + (1 | id)", False),
        ("x + (1 | id)", "cond + (1 | id)", False),
        ("x + (1 | id)", "x + cond + (1 | item)", False),
        ("x + (1 | id)", "x + (1 | item) + (1 | id)", True),
        ("x + (x || id)", "x + (I(1000 * x + 2e5) | id)", True),
        ("x + (x | id)", "x + cond + (x + minutes || id)", False),
        ("x + (x || id)", "x + cond + (I(x - 1) || id)", False),
        ("cond + (1 | id) + (1 | id:cond)", "cond + (cond | id)", True),
        ("cond + (1 | id) + (1 | id:cond)", "cond + (cond || id)", False),
        ("x + (0 + I(2 * (x > 1) - 1) | id)", "x + (1 | id) + (1 | id:I(x > 1))", False),
    ],
)
def test_nesting_is_judged_by_what_the_models_can_fit(smaller, larger, expected):
    fits = [rlmem.mixed_model(f"y ~ {right}", table(), inference="classic") for right in (smaller, larger)]
    assert is_nested(fits[0].model, fits[1].model) == expected


def test_models_that_are_not_nested_get_no_test():
    fits = {right: rlmem.mixed_model(f"y ~ {right} + (1 | id)", table()) for right in ("x", "cond", "x * group")}
    result = rlmem.compare_models(fits)
    assert result.table["against"].tolist() == ["", "", "x"]
    assert result.table["p"].isna().tolist() == [True, True, False]
    assert 'No smaller model is nested in "cond"' in " ".join(result.notes)
    assert rlmem.compare_models([fitted("logit_small", link="probit"), fitted("logit")]).table["p"].isna().all()


def test_autocorrelation_is_one_more_parameter():
    plain, correlated = (rlmem.mixed_model("y ~ x + (1 | id)", table(), ar1=ar1) for ar1 in (None, ("item", "id")))
    assert rlmem.compare_models([correlated, plain]).table["df"][1] == 1


def test_likelihoods_that_do_not_compare_are_refused():
    data, fit = table(), fitted("intercept", inference="small_sample")
    others = [
        rlmem.mixed_model("log(rt) ~ cond + x + (1 | id)", data),
        rlmem.mixed_model("y ~ cond + x + (1 | id)", data[data["item"] > 2]),
        rlmem.mixed_model("y ~ cond + gappy + (1 | id)", data.assign(y=data["y"] * 2)),
    ]
    for other in others:
        with pytest.raises(rlmem.RlmemError, match="same values of the same outcome"):
            rlmem.compare_models([fit, other])
    with pytest.raises(rlmem.RlmemError, match="differ in family"):
        rlmem.compare_models([fitted("logit"), rlmem.mixed_model("hit ~ x + (1 | id)", data)])
    with pytest.raises(rlmem.RlmemError, match="differ in inference"):
        rlmem.compare_models([fit, fitted("intercept")])
    with pytest.raises(rlmem.RlmemError, match="differ in quadrature"):
        rlmem.compare_models([fitted("logit"), fitted("logit_small", quadrature=9)])
    for fits in ([fit], [fit, data], fit):
        with pytest.raises(rlmem.RlmemError, match="mixed_model"):
            rlmem.compare_models(fits)


def test_a_simulated_p_for_one_variance_is_about_half_the_chi_square_p():
    """The null distribution is close to an equal mixture of 0 and chi-square (Self and Liang, 1987)."""
    data = table().assign(y=fitted("intercept").simulate(seed=3))
    fits = [
        rlmem.mixed_model(f"y ~ cond + (1 | id){more}", data, inference="classic") for more in ("", " + (1 | item)")
    ]
    usual, simulated = rlmem.compare_models(fits), rlmem.compare_models(fits, resamples=200, jobs=1)
    half = usual.table["p"][1] / 2
    assert "too large" in usual.notes[-1]
    assert 0.1 < half < 0.4
    assert simulated.table["p"][1] == pytest.approx(half, abs=3 * np.sqrt(half * (1 - half) / 200))


def test_a_simulated_p_counts_the_real_data_as_one_resample():
    data = table().assign(y=lambda rows: np.sin(np.arange(len(rows))) + 5 * (rows["cond"] == rows["cond"][0]))
    fits = [rlmem.mixed_model(f"y ~ {fixed} + (1 | id)", data) for fixed in ("1", "cond")]
    assert rlmem.compare_models(fits, resamples=100, jobs=1).table["p"][1] == pytest.approx(1 / 101)
