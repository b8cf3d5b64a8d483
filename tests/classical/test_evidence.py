import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rlmem
from rlmem import RlmemError, bayes_factor, correlation, equivalence_test, t_test


def test_bayes_factors_agree_with_r(rows, from_r):
    rows = rows.drop(columns="id")
    some = rows.head(40)
    found = {
        "one": bayes_factor(t_test(some, "x", mu=0.2)),
        "paired": bayes_factor(t_test(some, ["x", "y"]), prior_scale=1),
        "groups": bayes_factor(t_test(some, "y", group="old")),
        "strong": bayes_factor(t_test(rows.head(60), "rating", mu=1)),
        "correlation": bayes_factor(correlation(some, "x", "y")),
        "large": bayes_factor(correlation(rows, "x", "y"), prior_scale=1),
    }
    assert {name: result.table["bf10"][0] for name, result in found.items()} == pytest.approx(from_r["bayes"], rel=1e-3)
    assert found["strong"].table["evidence"][0] == "extreme evidence for an effect"


@pytest.mark.parametrize(("n", "d"), [(5, 3), (30, 0), (30, 2), (300, 0.5), (300, 1.5), (20_000, 0.01), (20_000, 0.05)])
def test_a_bayes_factor_is_the_average_likelihood_ratio(n, d):
    t = d * np.sqrt(n)
    log_g = np.linspace(-15, 25, 40_001)
    spread = np.sqrt(1 + n * np.exp(log_g))
    ratios = np.exp(stats.t.logpdf(t / spread, n - 1) - stats.t.logpdf(t, n - 1)) / spread
    expected = np.trapezoid(ratios * stats.invgamma.pdf(np.exp(log_g), 0.5, scale=0.25) * np.exp(log_g), log_g)
    data = pd.DataFrame({"y": stats.zscore(np.arange(n), ddof=1) + d})
    assert bayes_factor(t_test(data, "y")).table["bf10"][0] == pytest.approx(expected, rel=0.01)


def test_overwhelming_evidence_is_not_blank():
    x = np.random.default_rng(1).normal(size=(2, 20_000))
    data = pd.DataFrame({"x": x[0] + 2, "y": x.sum(axis=0), "z": x[1]})
    for fit in (t_test(data, "x"), correlation(data, "x", "y")):
        assert bayes_factor(fit).table["evidence"][0] == "extreme evidence for an effect"
    assert bayes_factor(correlation(data, "x", "z")).table["bf01"][0] > 3


def test_each_group_has_its_own_bayes_factor(people):
    result = bayes_factor(correlation(people, "before", "after", by="sex"))
    alone = [bayes_factor(correlation(people[people["sex"] == sex], "before", "after")) for sex in result.table["sex"]]
    assert list(result.table["bf10"]) == pytest.approx([each.table["bf10"][0] for each in alone])
    assert result.summary["conclusion"].startswith("Of 2 Bayes factors")


def test_fits_without_a_bayes_factor_are_refused(rows, people):
    for fit, message in [
        (correlation(rows, "x", "y"), "one row for each"),
        (correlation(people, "age", "before", method="spearman"), "Pearson"),
        (correlation(people, "age", "before", covariates="iq"), "without covariates"),
        (rlmem.regression("before ~ age", people), "t_test or correlation"),
    ]:
        with pytest.raises(RlmemError, match=message):
            bayes_factor(fit)


def test_equivalence_agrees_with_pingouin_and_statsmodels(people):
    import pingouin
    from statsmodels.stats.weightstats import ttost_paired

    groups = [people["after"][people["sex"] == sex] for sex in "fM"]
    found = equivalence_test(t_test(people, "after", group="sex"), 0.8).table
    assert found["p"][0] == pytest.approx(pingouin.tost(*groups, bound=0.8, correction=True)["pval"].iloc[0])
    found = equivalence_test(t_test(people, ["after", "before"], mu=3), [-0.1, 0.7]).table
    assert found["p"][0] == pytest.approx(ttost_paired(people["after"], people["before"], -0.1, 0.7)[0])


def test_equivalence_of_a_correlation_is_tested_on_fishers_scale(people):
    row = equivalence_test(correlation(people, "age", "before"), 0.4).table.iloc[0]
    assert row["p"] == pytest.approx(stats.norm.cdf((np.arctanh(abs(row["estimate"])) - np.arctanh(0.4)) * np.sqrt(67)))


def test_p_is_5_percent_where_a_bound_meets_the_90_percent_interval(rows):
    for fit in (rlmem.regression("y ~ x", rows), correlation(rows, "x", "y")):
        (high,) = equivalence_test(fit, 0.5).table["ci90_high"]
        assert_allclose(equivalence_test(fit, [-0.9, high]).table["p"], 0.05)


@pytest.mark.parametrize("bounds", [0, -1, [2, 1], "wide", [1, 2, 3], np.nan])
def test_bad_bounds_are_refused(people, bounds):
    with pytest.raises(RlmemError, match="bounds"):
        equivalence_test(t_test(people, "after"), bounds)
