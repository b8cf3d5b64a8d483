import re

import numpy as np
import pandas as pd
import pytest

import rlmem
from after_fitting import R, fitted, table
from rlmem.core.result import TERM_COLUMNS
from rlmem.mixed.inference.multiplicity import range_tail

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("case", R["marginal"], ids=lambda case: f"{case['call']}-{case['model']}-{case['arguments']}")
def test_equals_emmeans(case):
    fit, arguments = fitted(case["model"]), case["arguments"]
    if case["call"] == "slope_contrasts":
        ours = rlmem.simple_slopes(fit, **arguments).details["contrasts"]
    else:
        ours = getattr(rlmem, case["call"])(fit, **arguments).table
    theirs = {name: np.array(case[name], dtype=float) for name in ("estimate", "se", "df", "p", "ci_low", "ci_high")}
    assert list(ours.columns[:8]) == TERM_COLUMNS
    assert ours["term"].is_unique
    assert ours["se"].to_numpy() == pytest.approx(theirs["se"], rel=1e-3, nan_ok=True)
    for column in ("estimate", "ci_low", "ci_high"):
        assert ours[column].to_numpy() == pytest.approx(
            theirs[column], abs=0.003 * np.nanmin(theirs["se"]), nan_ok=True
        )
    if fit.summary["family"] == "gaussian":
        assert ours["df"].to_numpy() == pytest.approx(theirs["df"], rel=1e-3, nan_ok=True)
    # A mean rank starts at 1, so it is not tested against 0.
    if (case["call"], case["model"], arguments.get("scale")) != ("marginal_means", "ordinal", "response"):
        assert ours["p"].to_numpy() == pytest.approx(theirs["p"], rel=0.01, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("method", ["pairwise", "reference", "consecutive"])
def test_the_level_columns_name_the_two_means_of_a_contrast(method):
    settings = {"by": "x", "at": {"x": [0, 2]}}
    means = rlmem.marginal_means(fitted("linear"), "cond", **settings).table.set_index(["cond", "x"]).estimate
    rows = rlmem.marginal_contrasts(fitted("linear"), "cond", method=method, **settings).table
    differences = [means[row.cond, row.x] - means[row.cond_against, row.x] for row in rows.itertuples()]
    assert rows.estimate.tolist() == pytest.approx(differences)


def test_ordinal_probabilities_equal_emmeans():
    ours, (theirs,) = rlmem.marginal_means(fitted("ordinal"), "cond").details["probabilities"], R["probabilities"]
    assert ours["level"].tolist() == ["1", "2", "3", "4"] * 3
    assert ours["estimate"].tolist() == pytest.approx(theirs["estimate"], abs=1e-4)
    assert ours["se"].tolist() == pytest.approx(theirs["se"], rel=1e-3)


@pytest.mark.parametrize("means", [2.56, 3, 45])
@pytest.mark.parametrize("df", [1, 7.3, 300, np.inf])
def test_studentised_range_equals_scipy(means, df):
    from scipy.stats import studentized_range

    q = np.array([0.5, 3, 6])
    assert range_tail(q, means, np.full(3, df)) == pytest.approx(studentized_range.sf(q, means, df), abs=1e-8)


def test_rows_are_named_for_what_they_hold():
    fit = fitted("logit")
    means = rlmem.marginal_means(fit, "cond", by="group").table.set_index("term")
    contrasts = rlmem.marginal_contrasts(fit, "cond", by="group").table.set_index("term")
    cell = pd.DataFrame({"cond": ["b"], "group": ["young"], "x": [table()["x"].mean()]})
    row, predicted = means.loc["cond = b, group = young"], fit.predict(cell).iloc[0]
    assert (row["cond"], row["group"]) == ("b", "young")
    assert [row["probability"], row["probability_ci_low"]] == pytest.approx(
        [predicted["estimate"], predicted["ci_low"]]
    )
    difference = row["estimate"] - means["estimate"]["cond = c, group = young"]
    assert contrasts["odds_ratio"]["b - c | group = young"] == pytest.approx(np.exp(difference))
    twice = rlmem.marginal_contrasts(fit, ["cond", "group"], method="interaction").table.set_index("term")
    coefficient = fit.table.set_index("term")["estimate"]["condc:groupyoung"]
    assert twice["estimate"]["(a - c) × (old - young)"] == pytest.approx(coefficient)


def test_coding_units_and_row_order_change_nothing():
    data = table().sample(frac=1, random_state=1)
    data = data.assign(
        x=1000 * data["x"] + 50_000, cond=pd.Categorical(data["cond"], ordered=True), sex=data["sex"] == 1
    )
    recoded = rlmem.mixed_model("y ~ cond * group + cond * scale(x) + sex + (x | id)", data, contrasts={"group": "sum"})
    for analysis, name in (
        (rlmem.marginal_means, "cond"),
        (rlmem.marginal_contrasts, "cond"),
        (rlmem.simple_slopes, "x"),
    ):
        ours, plain = (analysis(fit, name, by="group").table for fit in (recoded, fitted("linear")))
        assert ours["term"].tolist() == plain["term"].tolist()
        assert ours["statistic"].tolist() == pytest.approx(plain["statistic"].tolist(), abs=1e-4)


def test_a_derived_factor_shows_its_own_levels():
    data = table().assign(band=lambda data: np.where(data["x"] > 1, "high", "low"))
    derived = rlmem.marginal_means(rlmem.mixed_model("y ~ where(x > 1, 'high', 'low') + (1 | id)", data), "x").table
    stored = rlmem.marginal_means(rlmem.mixed_model("y ~ band + (1 | id)", data), "band").table
    assert derived["x"].tolist() == ["high", "low"]
    assert derived["estimate"].tolist() == pytest.approx(stored["estimate"].tolist())


def test_a_separated_level_has_no_mean_and_spoils_no_other():
    data = table().assign(hit=lambda data: data["hit"].where(data["cond"] != "c", 1))
    fit = rlmem.mixed_model("hit ~ cond + (1 | id)", data, "binomial")
    without = rlmem.mixed_model("hit ~ cond + (1 | id)", data[data["cond"] != "c"], "binomial")
    for scale in ("link", "response"):
        result = rlmem.marginal_contrasts(fit, "cond", scale=scale)
        assert result.table["estimate"].isna().tolist() == [False, True, True]
        assert result.table["p"][0] == pytest.approx(
            rlmem.marginal_contrasts(without, "cond", scale=scale).table["p"][0], rel=1e-3
        )
        assert "separation" in result.notes[-1]


def test_notes_say_what_was_averaged_held_and_extrapolated():
    notes = " ".join(rlmem.marginal_means(fitted("linear"), "cond").notes)
    assert "Averaged over the values of group, sex, with equal weights" in notes
    assert f"Held at x = {table()['x'].mean():.4g} (its mean)" in notes
    assert "the effect of cond varies with group, x" in notes
    assert "extrapolated" in " ".join(rlmem.marginal_means(fitted("linear"), at={"x": 50}).notes)


@pytest.mark.parametrize(
    ("analysis", "arguments", "remedy"),
    [
        ("marginal_means", {"factors": "cnd"}, 'Did you mean "cond"'),
        ("marginal_means", {"factors": "id"}, "not a column of the fixed effects"),
        ("marginal_means", {"factors": "cond", "by": "cond"}, "named twice"),
        ("marginal_means", {"at": {"cond": "d"}}, 'The choices are "a", "b", "c"'),
        ("marginal_means", {"at": {"x": "high"}}, "must be numbers"),
        ("marginal_means", {"at": {"x": list(range(20_000))}}, "limit is 100,000"),
        ("marginal_means", {"at": {"x": []}}, "one or more"),
        ("marginal_means", {"factors": "cond", "adjust": "tukey"}, '"sidak"'),
        ("marginal_means", {"weights": "flat"}, '"proportional"'),
        ("marginal_contrasts", {"factors": []}, "two or more values"),
        ("marginal_contrasts", {"factors": "cond", "reference": "a"}, 'method="reference"'),
        ("marginal_contrasts", {"factors": "cond", "method": "interaction"}, "two or more factors"),
        ("marginal_contrasts", {"factors": "cond", "method": {"k": [1, -1]}}, 'each of "a", "b", "c"'),
        ("marginal_contrasts", {"factors": "cond", "method": {"k": [0.33, 0.33, -0.67]}}, "whole numbers"),
        ("simple_slopes", {"predictor": "cond"}, "marginal_contrasts"),
    ],
)
def test_refusals(analysis, arguments, remedy):
    with pytest.raises(rlmem.RlmemError, match=re.escape(remedy)):
        getattr(rlmem, analysis)(fitted("linear"), **arguments)


def test_no_slope_is_given_at_a_jump():
    fit = rlmem.mixed_model("y ~ x * I(x > 1) + (1 | id)", table())
    with pytest.raises(rlmem.RlmemError, match="jump or a corner at x = 1"):
        rlmem.simple_slopes(fit, "x", at={"x": 1})
    slopes, estimates = rlmem.simple_slopes(fit, "x", by="x", at={"x": [0, 2]}).table, fit.table["estimate"]
    assert slopes["estimate"].tolist() == pytest.approx([estimates[1], estimates[1] + estimates[3]])


def test_only_a_plain_logarithm_is_converted_back():
    data = table().assign(count=lambda rows: np.arange(len(rows)) % 7 + rows["id"].factorize()[0] % 3)
    shifted = rlmem.mixed_model("log(count + 1) ~ cond + (1 | id)", data)
    assert "geometric_mean" not in rlmem.marginal_means(shifted, "cond").table
    assert "ratio" not in rlmem.marginal_contrasts(shifted, "cond").table
    with pytest.raises(rlmem.RlmemError, match=r"only log\(y\)"):
        rlmem.marginal_means(shifted, "cond", scale="response")


def test_none_is_not_taken_for_an_adjustment():
    with pytest.raises(rlmem.RlmemError, match='Did you mean "none"'):
        rlmem.marginal_contrasts(fitted("ordinal"), "cond", adjust=None)
