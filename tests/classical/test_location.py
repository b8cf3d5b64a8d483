import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rlmem import RlmemError, rank_test, signed_rank_test, t_test

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def trials(people):
    """Two trials for each person and time, whose mean is the person's score."""
    long = people.reset_index(names="id").melt(["id", "sex"], ["before", "after"], "time", "score")
    return pd.concat([long.assign(score=long["score"] + 1), long.assign(score=long["score"] - 1)])


@pytest.mark.parametrize("test", [t_test, signed_rank_test])
def test_trials_are_averaged_and_paired_by_participant(people, trials, test):
    trials = trials[(trials["id"] != 3) | (trials["time"] == "after")].sample(frac=1, random_state=0)
    long = test(trials, "score", group="time", levels=["before", "after"], participant="id")
    pd.testing.assert_frame_equal(long.table, test(people.drop(3), ["before", "after"]).table)
    assert 'id "3"' in long.notes[0]


def test_groups_of_different_participants_are_independent(people, trials):
    long = t_test(trials[trials["time"] == "after"], "score", group="sex", participant="id")
    pd.testing.assert_frame_equal(long.table, t_test(people, "after", group="sex").table)


def test_a_participant_in_both_of_two_independent_groups_is_refused(trials):
    trials.iloc[0, trials.columns.get_loc("sex")] = "M" if trials["sex"].iloc[0] == "f" else "f"
    with pytest.raises(RlmemError, match='id "0"'):
        t_test(trials, "score", group="sex", participant="id")


@pytest.mark.parametrize("group", [None, "side"])
def test_the_bootstrap_of_d_meets_the_noncentral_t_on_normal_data(group):
    side = np.arange(2000) % 2
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(side, 1), "side": side})
    limits = ["d_ci_low", "d_ci_high"]
    first, again, other = (t_test(data, "y", group=group, resamples=2000, seed=seed).table for seed in (1, 1, 2))
    assert_allclose(first[limits], t_test(data, "y", group=group).table[limits], atol=0.01)
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("n", [2, 3, 30, 100_000])
@pytest.mark.parametrize("mean", [0, -0.01, 3, -50, 3000, 1e7])
def test_d_has_an_interval_at_any_size(n, mean):
    y = np.linspace(-1, 1, n) + mean
    row = t_test(pd.DataFrame({"y": y}), "y").table.iloc[0]
    assert row["d_ci_low"] < mean / y.std(ddof=1) < row["d_ci_high"]
    assert (row["d_ci_low"] * row["d_ci_high"] > 0) == (row["p"] < 0.05)


@pytest.mark.parametrize(
    ("test", "arguments", "message"),
    [
        (t_test, {"columns": "age", "group": "site"}, "3 levels"),
        (t_test, {"columns": "age", "group": "site", "levels": ["a", "B"]}, 'Did you mean "b"'),
        (t_test, {"columns": "age", "levels": ["a", "b"]}, "levels"),
        (t_test, {"columns": "age", "equal_variances": True}, "independent groups"),
        (t_test, {"columns": "age", "group": "sex", "equal_variances": "false"}, "true or false"),
        (t_test, {"columns": "age", "mu": "1"}, "mu"),
        (t_test, {"columns": "age", "resamples": 10**9}, "resamples"),
        (t_test, {"columns": ["age", "iq"], "group": "sex"}, "columns"),
        (t_test, {"columns": ["before", "shifted"]}, "do not vary"),
        (t_test, {"columns": "infinite"}, "infinite in row 1"),
        (signed_rank_test, {"columns": "age", "group": "sex"}, "needs pairs"),
        (rank_test, {"columns": "sex", "group": "site"}, "must hold numbers"),
    ],
)
def test_unfit_requests_are_refused(people, test, arguments, message):
    with pytest.raises(RlmemError, match=message):
        test(people.assign(shifted=people["before"] + 0.1, infinite=np.inf), **arguments)


def test_effect_sizes_of_rank_tests_by_counting():
    # The positive differences hold the ranks 2, 3 and 4 of 10 in all.
    signed = signed_rank_test(pd.DataFrame({"y": [-1, 2, 3, 4]}), "y").table
    assert signed["rank_biserial"][0] == pytest.approx((9 - 1) / 10)
    data = pd.DataFrame({"y": [3, 5, 6, 1, 2, 4, 7, 8, 9], "g": np.repeat(list("abc"), 3)})
    # a is higher than b in 8 of 9 pairs.
    two = rank_test(data, "y", group="g", levels=["a", "b"]).table
    assert two["rank_biserial"][0] == pytest.approx((8 - 1) / 9)
    # The rank sums 14, 7 and 24 lie 1, 8 and 9 from 15, and the ranks' own sum of squares is 60.
    assert rank_test(data, "y", group="g").table["epsilon_squared"][0] == pytest.approx((1 + 64 + 81) / 3 / 60)
