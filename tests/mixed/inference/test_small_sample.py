"""The default inference, against closed forms. scripts/mixed_coverage.py measures its error rates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlmem
from mixed.studies import said, study

TESTS = ["estimate", "se", "df", "p"]


def group_t_test(data, column):
    means = data.groupby("id").agg(y=(column, "mean"), group=("group", "first"))
    return stats.ttest_ind(means.y[means.group == "patient"], means.y[means.group == "control"])


@pytest.mark.parametrize("reml", [True, False])
def test_a_balanced_group_difference_gets_the_t_test_of_peoples_means_by_every_route(reml):
    data = study()
    fit = rlmem.mixed_model("gaussian ~ group + (1 | id)", data, reml=reml)
    routes = [
        fit.table,
        rlmem.anova(fit).table,
        rlmem.anova(fit, test="lrt").table,
        rlmem.marginal_contrasts(fit, "group").table,
        rlmem.compare_models([fit.refit(formula="gaussian ~ 1 + (1 | id)"), fit]).table,
    ]
    assert [table["p"].iloc[-1] for table in routes] == pytest.approx(
        [group_t_test(data, "gaussian").pvalue] * 5, rel=1e-3
    )


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_people_who_are_measured_almost_exactly_get_the_t_test_of_their_logs(family):
    data, generator = study(), np.random.default_rng(2)
    data["log_mean"] = generator.normal(9, 0.5, 12)[data["id"]]
    data["y"] = generator.poisson(np.exp(data["log_mean"]))
    row = rlmem.mixed_model("y ~ group + (1 | id)", data, family).table.iloc[1]
    assert (row.statistic, row.df) == pytest.approx((group_t_test(data, "log_mean").statistic, 10), rel=0.01)


@pytest.mark.parametrize("family", ["binomial", "ordinal", "poisson"])
def test_the_estimates_stay_and_the_tests_do_not_depend_on_order_labels_or_units(family):
    data, formula = study(), f"{family} ~ group * x + (1 + x | id) + (1 | item)"
    fit = rlmem.mixed_model(formula, data, family)
    classic = fit.refit(inference="classic")
    assert fit.table["estimate"].tolist() == pytest.approx(classic.table["estimate"].tolist())
    assert (fit.table["se"] > classic.table["se"]).all()
    other = data.assign(id="p" + (50 - data["id"]).astype(str), x=data["x"] * 1e4).sample(frac=1, random_state=0)
    again = rlmem.mixed_model(formula, other, family).table
    np.testing.assert_allclose(again[["statistic", "df"]], fit.table[["statistic", "df"]], rtol=2e-3)
    contrast = rlmem.marginal_contrasts(fit, "group", at={"x": 0}).table.iloc[0]
    assert contrast.p == pytest.approx(fit.table.set_index("term").p["grouppatient"])


@pytest.mark.parametrize(("people", "trials"), [(12, 60), (80, 3)])
def test_one_random_effect_gets_quadrature(people, trials):
    fit = rlmem.mixed_model("binomial ~ x + (1 | id)", study(people, trials), "binomial")
    exact = fit.refit(quadrature=40)
    assert fit.summary["quadrature"] > 1
    assert fit.summary["loglik"] == pytest.approx(exact.summary["loglik"], abs=1e-3)
    np.testing.assert_allclose(fit.table[["estimate", "se"]], exact.table[["estimate", "se"]], rtol=0.01)


def test_a_slope_is_compared_with_none_on_one_likelihood_and_at_its_boundary():
    formulas = ["binomial ~ x + (1 | id)", "binomial ~ x + (1 + x || id)"]
    default, classic = (
        rlmem.compare_models([rlmem.mixed_model(each, study(), "binomial", inference=inference) for each in formulas])
        for inference in ("small_sample", "classic")
    )
    assert default.table["statistic"][1] == pytest.approx(classic.table["statistic"][1])
    assert default.table["p"][1] == pytest.approx(classic.table["p"][1] / 2)


def test_power_at_no_effect_is_that_of_the_fits_own_tests():
    fit = rlmem.mixed_model("binomial ~ group + (1 | id)", study(), "binomial")
    refits = rlmem.power(fit, effect=0, simulations=20, jobs=1).details["refits"]
    assert refits["df"].median() == pytest.approx(10, abs=0.5)


def differing_most_at_the_reference():
    data, generator = study(), np.random.default_rng(4)
    data["cue"] = np.where(data["block"], "loss", "gain")
    level, change = generator.normal(size=(2, 12))[:, data["id"]]
    return data.assign(y=level + change * (data["cue"] == "gain") + generator.normal(size=len(data)))


@pytest.mark.parametrize("cue", ["cue", "block", "I(block + 100)"])
def test_two_bars_give_the_paired_t_test_however_two_levels_are_coded(cue):
    data = differing_most_at_the_reference()
    means = data.pivot_table("y", "id", "cue")
    row = rlmem.mixed_model(f"y ~ {cue} + (1 + {cue} || id)", data).table.iloc[1]
    assert row.p == pytest.approx(stats.ttest_rel(means["loss"], means["gain"]).pvalue, rel=1e-3)


def test_two_bars_do_not_depend_on_the_reference_of_a_factor_with_three_levels():
    fit = rlmem.mixed_model("gaussian ~ cond * x + (1 + cond + x || id)", study())
    for changes in ({"reference": {"cond": "c"}}, {"contrasts": "helmert"}):
        other = fit.refit(**changes)
        pd.testing.assert_frame_equal(other.details["anova"], fit.details["anova"], rtol=1e-3)


def test_diag_and_us_are_two_bars_and_one():
    for call, bars in (("diag", "||"), ("us", "|")):
        fits = [rlmem.mixed_model(f"gaussian ~ x + {term}", study()) for term in (f"{call}(x | id)", f"(x {bars} id)")]
        assert fits[0].table.equals(fits[1].table)


@pytest.mark.parametrize(
    ("family", "outcome", "wider"),
    [("poisson", "count", "negative_binomial"), ("binomial", "cbind(hits, 20 - hits)", "beta_binomial")],
)
def test_overdispersed_counts_get_the_wider_family_and_others_do_not(family, outcome, wider):
    data, generator = study(), np.random.default_rng(5)
    formula = f"{outcome} ~ w + (1 | id)"
    for noise, expected in ((0, family), (1, wider)):
        eta = np.sin(data["id"]) + generator.normal(0, noise, len(data))
        data["count"], data["hits"] = (
            generator.poisson(np.exp(1 + eta)),
            generator.binomial(20, stats.logistic.cdf(eta)),
        )
        fit = rlmem.mixed_model(formula, data, family)
        assert (fit.summary["family"], said(fit, "overdispersion")) == (expected, bool(noise))
    assert fit.table.equals(rlmem.mixed_model(formula, data, wider).table)
    assert fit.refit(inference="classic").summary["family"] == family


def test_models_are_compared_in_one_family_if_only_one_was_overdispersed():
    data = study()
    data["count"] = np.random.default_rng(6).poisson(np.exp(1 + data["w"]))
    fits = [rlmem.mixed_model(f"count ~ {fixed} + (1 | id)", data, "poisson") for fixed in ("1", "w")]
    assert [fit.summary["family"] for fit in fits] == ["negative_binomial", "poisson"]
    compared = rlmem.compare_models(fits).table
    assert compared["df"][1] == 1
    assert compared["loglik"][1] == pytest.approx(fits[1].summary["loglik"], abs=0.5)


@pytest.mark.parametrize("family", ["binomial", "ordinal"])
def test_whole_weights_are_repeated_rows(family):
    data = study().assign(times=lambda rows: rows["trial"] % 3 + 1)
    formula = f"{family} ~ group + x + (1 + x | id)"
    weighted = rlmem.mixed_model(formula, data, family, weights="times")
    repeated = rlmem.mixed_model(formula, data.loc[data.index.repeat(data["times"])], family)
    np.testing.assert_allclose(weighted.table[TESTS], repeated.table[TESTS], rtol=2e-3)
    with pytest.raises(rlmem.RlmemError, match="Repeat the rows"):
        weighted.simulate()


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_the_unit_of_precision_weights_does_not_matter(family):
    data = study().assign(y=lambda rows: np.exp(rows["gaussian"] / 4), n=lambda rows: rows["trial"] % 3 + 1)
    first, second = (
        rlmem.mixed_model("y ~ x + (1 + x | id)", data.assign(n=data["n"] * unit), family, weights="n")
        for unit in (1, 1e4)
    )
    np.testing.assert_allclose(first.table[TESTS], second.table[TESTS], rtol=2e-3)
    pd.testing.assert_frame_equal(first.predict(conditional=True), second.predict(conditional=True), rtol=2e-3)
    assert first.residuals("pearson").std() == pytest.approx(1, abs=0.1)
    assert first.simulate().tolist() == pytest.approx(second.simulate().tolist(), rel=2e-3)
