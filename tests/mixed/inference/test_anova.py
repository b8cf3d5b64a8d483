"""Type III tests against closed forms, and where they have no answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlmem
from after_fitting import table
from mixed.studies import said, study


def test_three_groups_get_the_anova_of_peoples_means():
    data = study()
    fit = rlmem.mixed_model("gaussian ~ factor(id %% 3) + (1 | id)", data)
    means = data.groupby("id")["gaussian"].mean()
    expected = stats.f_oneway(*(means[first::3] for first in range(3)))
    for each in (fit, fit.refit(inference="kenward_roger")):
        row = rlmem.anova(each).table.iloc[0]
        assert (row.statistic, row.df_term, row.df, row.p) == pytest.approx((expected[0], 2, 9, expected[1]), rel=1e-3)
    assert repr(fit).index("type III") < repr(fit).index("Fixed effects")


@pytest.mark.parametrize(("family", "outcome"), [("gaussian", "y"), ("binomial", "hit"), ("ordinal", "rating")])
@pytest.mark.parametrize("test", ["wald", "lrt"])
def test_the_coding_and_the_order_of_terms_change_nothing(family, outcome, test):
    fit = rlmem.mixed_model(f"{outcome} ~ cond * group + cond * x + (1 | id)", table(), family)
    other = fit.refit(formula=f"{outcome} ~ cond + group + x + group:cond + x:cond + (1 | id)", contrasts="helmert")
    expected = rlmem.anova(fit, test=test).table
    for each in (other, fit.refit(reference={"cond": "c", "group": "young"})):
        pd.testing.assert_frame_equal(rlmem.anova(each, test=test).table, expected, rtol=1e-3)


def test_a_main_effect_is_the_contrast_of_marginal_means():
    fit = rlmem.mixed_model("hit ~ cond * group + (1 | id)", table(), "binomial")
    assert rlmem.anova(fit).table["p"][1] == pytest.approx(rlmem.marginal_contrasts(fit, "group").table["p"][0])
    held = fit.details["simple_effects"].set_index("term")["where"]
    assert held.to_dict() == {"condb": 'group "old"', "condc": 'group "old"', "groupyoung": 'cond "a"'}
    assert "simple_effects" not in fit.refit(contrasts="sum").details


def test_a_covariate_that_is_not_centred_is_named():
    result = rlmem.anova(rlmem.mixed_model("y ~ cond * minutes + (1 | id)", table()))
    assert said(result, "interacts with minutes is tested where that is 0")
    assert not rlmem.anova(rlmem.mixed_model("y ~ cond * scale(minutes) + (1 | id)", table())).notes


def test_an_empty_cell_leaves_the_comparisons_that_can_be_made():
    data = table().query("cond != 'c' or group != 'young'")
    fit = rlmem.mixed_model("y ~ cond * group + (1 | id)", data)
    result = rlmem.anova(fit)
    assert result.table["df_term"].tolist() == [1, 0, 1]
    assert result.table["p"][2] == pytest.approx(fit.table["p"].iloc[-1])
    assert said(result, "empty cells")


def test_separation_leaves_only_the_likelihood_ratio():
    data = table()
    data.loc[data["cond"] == "c", "hit"] = 1
    fit = rlmem.mixed_model("hit ~ cond + x + (1 | id)", data, "binomial")
    assert rlmem.anova(fit).table["p"].isna().tolist() == [True, False]
    compared = rlmem.compare_models([fit.refit(formula="hit ~ x + (1 | id)"), fit]).table.iloc[1]
    row = rlmem.anova(fit, test="lrt").table.iloc[0]
    assert (row.statistic, row.df_term) == pytest.approx((compared.statistic, 2))
    assert row.p < 1e-6


@pytest.mark.parametrize("fixed", ["arm/site", "arm + site"])
def test_marginal_means_of_an_outer_factor_average_its_own_inner_levels(fixed):
    data = study()
    data["site"] = np.array(list("aaaabbccddee"))[data["id"]]
    data["arm"] = np.where(data["id"] < 6, "first", "second")
    means = rlmem.marginal_means(rlmem.mixed_model(f"gaussian ~ {fixed} + (1 | id)", data), "arm").table
    expected = data.groupby(["arm", "site"])["gaussian"].mean().groupby("arm").mean()
    assert means["estimate"].tolist() == pytest.approx(expected.tolist())
