"""Logistic, Poisson and ordinal regression, and what follows any regression."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rlmem
from rlmem import RlmemError, regression

pytestmark = pytest.mark.filterwarnings("error")
COUNTS = "count ~ x + time + offset(log(hours))"
CASES = {
    "gaussian": ("y ~ x * time", {}),
    "binomial": ("hit ~ x + time", {"family": "binomial"}),
    "probit": ("hit ~ x + time", {"family": "binomial", "link": "probit"}),
    "poisson": (COUNTS, {"family": "poisson", "inference": "classic"}),
    "quasipoisson": (COUNTS, {"family": "poisson"}),
    "ordinal": ("rating ~ old + time", {"family": "ordinal"}),
}


@pytest.mark.parametrize("case", CASES)
def test_coefficients_and_marginal_means_agree_with_r(rows, from_r, case):
    (formula, options), expected = CASES[case], from_r[case]
    fit = regression(formula, rows, participant=False, **options)
    assert_allclose(fit.table[["estimate", "se"]].T, [expected["estimate"], expected["se"]], rtol=1e-4)
    assert fit.summary["loglik"] == pytest.approx(expected["loglik"] or from_r["poisson"]["loglik"])
    means = rlmem.marginal_means(fit, "time", at={"hours": 1} if "hours" in formula else None).table
    assert_allclose(means[["estimate", "se"]].T, [expected["means"], expected["means_se"]], rtol=1e-4)
    assert not fit.unconverged


def test_clustered_logistic_and_ordinal_errors_are_those_of_the_peoples_shares(rows):
    """With equal clusters and no predictor, CR2 is the standard error of their means, carried to the logit scale."""
    equal = rows.groupby("id").head(40)
    shares = equal.groupby("id")["hit"].mean()
    se = shares.sem() / (shares.mean() * (1 - shares.mean()))
    totals = equal.groupby("id", as_index=False)["hit"].sum()
    for fit in (
        regression("hit ~ 1", equal, "binomial"),
        regression("hit ~ 1", equal, "ordinal"),
        regression("cbind(hit, 40 - hit) ~ 1", totals, "binomial"),
    ):
        assert_allclose(fit.table[["se", "df"]], [[se, 13]], rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"participant": False}, {"participant": False, "errors": "hc3"}])
def test_what_follows_a_regression_has_its_errors(rows, options):
    fit, columns = regression("y ~ x + arm", rows, **options), ["estimate", "se", "df", "p"]
    contrasts = rlmem.marginal_contrasts(fit, "arm", method="reference", adjust="none").table
    assert_allclose(contrasts[columns], fit.table[columns][2:])
    assert_allclose(rlmem.simple_slopes(fit, "x").table[columns], fit.table[columns][1:2], rtol=1e-6)
    tests = rlmem.anova(fit).table
    assert tests["p"][0] == pytest.approx(fit.table["p"][1])
    assert rlmem.compare_models([regression("y ~ x", rows), fit]).table["p"][1] == pytest.approx(tests["p"][1])
    if "errors" not in options:
        assert tests["p"][1] == pytest.approx(fit.details["sequential"]["p"][1])


@pytest.mark.parametrize(("outcome", "family"), [("y", "gaussian"), ("hit", "binomial"), ("rating", "ordinal")])
def test_a_random_intercept_is_tested_against_none(rows, outcome, family):
    plain = regression(f"{outcome} ~ x", rows, family)
    mixed = rlmem.mixed_model(f"{outcome} ~ x + (1 | id)", rows, family, reml=False)
    row = rlmem.compare_models([mixed, plain]).table.iloc[1]
    statistic = 2 * (mixed.summary["loglik"] - plain.summary["loglik"])
    assert (row["statistic"], row["df"]) == pytest.approx((statistic, 1), abs=1e-5)
    assert row["p"] == pytest.approx(stats.chi2.sf(statistic, 1) / 2, rel=1e-2) or statistic < 1e-5


def test_likelihood_ratios_of_logistic_regressions_use_the_rows_that_they_share(rows):
    data = rows.drop(columns="id").assign(x=rows["x"].mask(rows.index < 30))
    small, large, shared = (
        regression(formula, table, "binomial")
        for formula, table in (("hit ~ time", data), ("hit ~ time + x", data), ("hit ~ time", data.dropna()))
    )
    expected = stats.chi2.sf(2 * (large.summary["loglik"] - shared.summary["loglik"]), 1)
    assert rlmem.compare_models([small, large]).table["p"][1] == pytest.approx(expected)
    assert rlmem.anova(large, test="lrt").table["p"][1] == pytest.approx(expected)


@pytest.mark.parametrize("case", ["binomial", "quasipoisson", "ordinal"])
def test_order_labels_and_units_change_nothing(rows, case):
    formula, options = CASES[case]
    other = rows.assign(id=-rows["id"], x=rows["x"] * 1e5 + 3).sample(frac=1, random_state=0)
    first, second = (regression(formula, data, **options).table[["statistic", "df"]][-3:] for data in (rows, other))
    assert_allclose(first, second, rtol=1e-4)
    assert (first["df"] < 14).all()


def test_a_level_without_a_success_has_no_estimate_and_spoils_no_other(rows):
    data = rows.assign(hit=rows["hit"] * (rows["time"] != "t3"))
    fit = regression("hit ~ x + time", data, "binomial")
    rest = regression("hit ~ x + time", data[data["time"] != "t3"], "binomial")
    assert np.isnan(fit.table["p"][3]) and "separation" in " ".join(fit.notes)
    pd.testing.assert_frame_equal(fit.table[:3], rest.table)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: regression("count ~ x", rows, "nbinom2"), "negative_binomial"),
        (lambda rows: regression("count ~ x", rows, "negative_binomial"), "overdispersed"),
        (lambda rows: regression("y ~ x", rows, "poisson"), "counts"),
        (lambda rows: regression("hit ~ x + (1 | id)", rows, "binomial"), "mixed_model"),
        (lambda rows: regression("hit ~ x", rows, "binomial", errors="hc3"), "least squares"),
        (lambda rows: regression("hit ~ x", rows.assign(hit=rows["x"] > 0), "binomial"), "separation"),
        (lambda rows: rlmem.anova(regression("hit ~ x", rows, "binomial"), test="lrt"), "would ignore"),
        (lambda rows: rlmem.compare_regressions([regression("hit ~ x", rows, "binomial")] * 2), "compare_models"),
        (lambda rows: rlmem.influence(regression("hit ~ x", rows, "binomial")), "mixed_model"),
    ],
)
def test_unfit_requests_are_refused(rows, call, message):
    with pytest.raises(RlmemError, match=message):
        call(rows)


def test_a_study_reports_each_family(rows, tmp_path):
    rows.to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "study.toml").write_text("""participant = "id"
tables.d = "d.csv"
[analyses]
hits = { kind = "regression", data = "d", formula = "hit ~ x + time", family = "binomial" }
sure = { kind = "regression", data = "d", formula = "rating ~ x", family = "ordinal" }
mixed = { kind = "mixed_model", data = "d", formula = "hit ~ x + time + (1 | id)", family = "binomial" }
both = { kind = "compare_models", fits = ["hits", "mixed"] }
means = { kind = "marginal_means", fit = "hits", factors = "time" }
[figures.curves]
panels = [{ kind = "predictions", fit = "hits", x = "x" }, { kind = "predictions", fit = "sure", x = "x" }]
""")
    rlmem.run_study(tmp_path / "study.toml", tmp_path / "out", jobs=1)
    assert "OR = " in (tmp_path / "out/manuscript/sentences.txt").read_text(encoding="utf-8")
    assert rlmem.load_results(tmp_path / "out")["both"].table["p"][1] < 0.001
