"""Descriptives, correlations by group and d-prime."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rlmem import RlmemError, compare_correlations, correlation, d_prime, describe

pytestmark = pytest.mark.filterwarnings("error")


def test_describe_counts_levels_and_blanks():
    data = pd.DataFrame({"sex": ["f", "m", "f", " ", "f"], "y": [1, 2, 6, None, 4], "g": [10, 10, 10, 2, None]})
    result = describe(data, ["y", "sex"], by="g")
    table = result.table.query("g == 10")
    assert list(table["term"]) == ["y", 'sex "f"', 'sex "m"']
    assert_allclose(table.iloc[0]["n":"sum"].astype(float), [3, 3, 7**0.5, (7 / 3) ** 0.5, 2, 1, 6, 9])
    assert_allclose(table[["n", "share"]].iloc[1:], [[2, 2 / 3], [1, 1 / 3]])
    assert list(result.table.query("g == 2")["n"]) == [0, 0, 0]
    assert len(result.notes) == 3


def test_a_group_named_like_a_statistic_is_refused(people):
    with pytest.raises(RlmemError, match='"n" has the name'):
        describe(people.rename(columns={"site": "n"}), "age", by="n")


def test_a_group_without_a_correlation_is_blank_and_named(people):
    people.loc[people["site"] == "b", "after"] = 0.1
    result = correlation(people, "before", "after", by="site")
    kept = [people[people["site"] == site] for site in "ac"]
    assert_allclose(result.table["estimate"][[0, 2]], [rows["before"].corr(rows["after"]) for rows in kept])
    assert result.table.loc[1, ["estimate", "p"]].isna().all()
    assert 'site "b"' in result.notes[0]


def test_a_perfect_rank_order_of_four_is_not_significant():
    table = correlation(pd.DataFrame({"x": range(4), "y": [1, 4, 9, 16]}), "x", "y", method="spearman").table
    assert table["p"][0] == pytest.approx(2 / 24)


def test_partial_correlations_with_duplicated_columns(people):
    once = correlation(people, "before", "after", covariates="age")
    pd.testing.assert_frame_equal(correlation(people, "before", "after", covariates=["age", "twice"]).table, once.table)
    people["rest"] = people["age"] - people["before"]
    assert correlation(people, "before", "rest", covariates="age").table["estimate"][0] == -1
    with pytest.raises(RlmemError, match="given the covariates"):
        correlation(people, "before", "twice", covariates="age")


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_a_partial_correlation_equals_pingouins(people, method):
    import pingouin

    ours = correlation(people, "before", "after", method=method, covariates="age").table.iloc[0]
    theirs = pingouin.partial_corr(people, "before", "after", covar="age", method=method).iloc[0]
    assert_allclose([ours["n"], ours["estimate"], ours["p"]], [theirs["n"], theirs["r"], theirs["p_val"]])


def test_the_interval_of_a_difference_of_correlations_covers():
    truth = np.array([[1, 0.7, 0.4], [0.7, 1, 0.6], [0.4, 0.6, 1]])
    samples = np.random.default_rng(0).multivariate_normal(np.zeros(3), truth, size=(4000, 400))
    differences = [np.subtract(*np.corrcoef(sample.T)[0, 1:]) for sample in samples]
    # A sample with exactly the true correlations must get the width of the sampling distribution.
    white = np.linalg.qr(samples[0] - samples[0].mean(axis=0))[0]
    exact = pd.DataFrame(white @ np.linalg.cholesky(truth).T, columns=["x", "a", "b"])
    row = compare_correlations(exact, "x", ["a", "b"]).table.iloc[0]
    assert_allclose([row["ci_low"], row["ci_high"]], np.quantile(differences, [0.025, 0.975]), atol=0.005)


@pytest.fixture
def recognition():
    """p1 has 8 hits and 2 false alarms of 10 each; p2 is perfect; p3 saw no new items."""
    said = [1] * 8 + [0] * 2 + [1] * 2 + [0] * 8 + [1] * 10 + [0] * 10 + [1, None]
    old = ([1] * 10 + [0] * 10) * 2 + [1, 1]
    return pd.DataFrame({"id": ["p1"] * 20 + ["p2"] * 20 + ["p3"] * 2, "old": old, "said": said})


@pytest.mark.parametrize(
    ("correction", "expected"), [("extremes", [0.841621, 1.644854]), ("log_linear", [0.747859, 1.690622])]
)
def test_d_prime_against_a_table_of_the_normal_distribution(recognition, correction, expected):
    result = d_prime(recognition, participant="id", item="old", response="said", correction=correction)
    assert_allclose(result.table["d_prime"] / 2, [*expected, np.nan], atol=1e-6)
    assert_allclose(result.table["criterion"][:2], 0, atol=1e-12)
    assert ['"said"' in result.notes[0], 'id "p3"' in result.notes[1], 'id "p2"' in result.notes[2]] == [True] * 3


def test_other_codes_must_be_declared(recognition):
    roles = {"participant": "id", "item": "old", "response": "said"}
    coded = recognition.assign(said=7 - 2 * recognition["said"], old=recognition["old"].map({1: "target", 0: "foil"}))
    declared = d_prime(coded, **roles, old_items="target", old_responses=[5, 6])
    pd.testing.assert_frame_equal(declared.table, d_prime(recognition, **roles).table)
    with pytest.raises(RlmemError, match="old_responses"):
        d_prime(coded, **roles, old_items="target")
    with pytest.raises(RlmemError, match='Did you mean "target"'):
        d_prime(coded, **roles, old_items="Target", old_responses=[5, 6])


def test_one_text_cell_among_numbers_is_named_and_not_counted_as_a_level():
    with pytest.raises(RlmemError, match=r'row 2 holds "\(40\)"'):
        describe(pd.DataFrame({"points": ["10", "(40)", "20"]}), "points")


def test_whatever_was_counted_as_new_is_named(recognition):
    said = recognition["said"].map({1: "seen", 0: "unseen"}).fillna("timeout")
    result = d_prime(recognition.assign(said=said), participant="id", item="old", response="said", old_responses="seen")
    assert 'Counted as new: said "timeout", "unseen".' in result.notes


def test_a_cautious_responder_has_a_positive_criterion():
    """5 hits and 2 false alarms of 10 each: z(.5) = 0 and z(.2) = -0.8416."""
    data = pd.DataFrame({"id": 1, "old": [1] * 10 + [0] * 10, "said": [1, 0] * 5 + [1] * 2 + [0] * 8})
    table = d_prime(data, participant="id", item="old", response="said").table
    assert table["criterion"][0] == pytest.approx(0.841621 / 2)


def test_the_interval_of_spearmans_rho_has_bonett_and_wrights_variance():
    """Σd² = 12 among 12 ranks, so rho = 1 - 6 × 12 / (12³ - 12)."""
    row = correlation(pd.DataFrame({"x": range(12), "y": np.arange(12) ^ 1}), "x", "y", method="spearman").table.iloc[0]
    rho = 1 - 72 / 1716
    limits = np.tanh(np.arctanh(rho) + np.array([-1.959964, 0, 1.959964]) * np.sqrt((1 + rho**2 / 2) / 9))
    assert_allclose([row["ci_low"], row["estimate"], row["ci_high"]], limits)


def test_the_interval_of_a_difference_of_correlations_follows_zous_equations():
    """Each limit pairs the lower side of one Fisher interval with the upper side of the other."""
    noise = np.random.default_rng(0).normal(size=(66, 3))
    root = np.linalg.cholesky([[1, 0.396, 0.179], [0.396, 1, 0.088], [0.179, 0.088, 1]])
    data = pd.DataFrame(np.linalg.qr(noise - noise.mean(axis=0))[0] @ root.T, columns=["x", "a", "b"])
    row = compare_correlations(data, "x", ["a", "b"]).table.iloc[0]
    r = np.array([0.396, 0.179])
    down, up = (abs(np.tanh(np.arctanh(r) + z / np.sqrt(63)) - r) for z in (-1.959964, 1.959964))
    overlap = ((0.088 - r.prod() / 2) * (1 - r @ r - 0.088**2) + 0.088**3) / (1 - r**2).prod()
    low, high = (np.sqrt(a**2 + b**2 - 2 * overlap * a * b) for a, b in ((down[0], up[1]), (up[0], down[1])))
    assert_allclose([row["ci_low"], row["ci_high"]], [0.217 - low, 0.217 + high])
