import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rlmem import RlmemError, rank_test, simulate_learning, t_test, trial_learning_rates

pytestmark = pytest.mark.filterwarnings("error")
ROLES = {"participant": "id", "trial": "trial", "block": "block", "estimate": "guess", "outcome": "seen"}
NAN = np.nan


@pytest.fixture
def trials():
    """Block 1 has a typing error on trial 4 and no trial 7. The numbers run on into block 2."""
    return pd.DataFrame(
        {
            "id": "p1",
            "block": [1] * 8 + [2] * 3,
            "trial": [1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12],
            "guess": [50, 55, 55, 555, 61, 63, 70, 68, 20, 30, 33],
            "seen": [60, 55, 40, 60, 69, 50, 60, 70, 40, None, 30],
        }
    )


def test_each_rule_on_a_case_worked_by_hand(trials):
    result = trial_learning_rates(trials, **ROLES, valid_range=[1, 100])
    rows = result.details["trials"]
    assert_allclose(rows["pe"], [10, 0, -15, NAN, 8, -13, -10, 2, 20, NAN, -3])
    assert_allclose(rows["update"], [5, 0, NAN, NAN, 2, NAN, -2, NAN, 10, 3, NAN])
    assert_allclose(rows["learning_rate"], [0.5, NAN, NAN, NAN, 0.25, NAN, 0.2, NAN, 0.5, NAN, NAN])
    assert list(rows["status"][1:4]) == ["zero_error", "no_next_estimate", "invalid_estimate"]
    assert_allclose(rows["filled_estimate"], trials["guess"].replace(555, 58))
    assert list(result.table["n"]) == [1, 1, 2, 2, 1, 0, 4]
    assert result.table["percent"].sum() == pytest.approx(100)
    person = result.details["participants"].iloc[0]
    assert person[["mean_rate", "median_rate"]].tolist() == pytest.approx(
        [(50 + 16 + 20 + 200) / (100 + 64 + 100 + 400), 0.375]
    )
    assert person["slope"] == pytest.approx(np.polyfit([10, 0, 8, -10, 20], [5, 0, 2, -2, 10], 1)[0])
    json.dumps(result.summary)


def test_row_order_index_and_types_change_nothing(trials):
    both = pd.concat([trials, trials.assign(id="p2", guess=trials["guess"] + 1)], ignore_index=True)
    shuffled = both.convert_dtypes().astype({"id": "category"}).sample(frac=1, random_state=0)
    given = shuffled.set_axis([0] * len(both))
    plain, other = (trial_learning_rates(data, **ROLES, valid_range=[1, 100]) for data in (both, given))
    assert_allclose(other.details["trials"]["learning_rate"], plain.details["trials"]["learning_rate"][shuffled.index])
    assert_allclose(other.details["participants"]["slope"], plain.details["participants"]["slope"])
    assert list(given.columns) == list(both.columns)


@pytest.mark.parametrize("period", [360, 2 * np.pi])
def test_a_circular_scale_takes_the_shorter_way(period):
    degrees = pd.DataFrame({"guess": [350, 0, 0, 340, 999, 10], "seen": [30, 360, 320, 0, 0, 0]})
    data = (degrees * period / 360).assign(id=1)
    roles = {"participant": "id", "estimate": "guess", "outcome": "seen"}
    rows = trial_learning_rates(data, **roles, period=period, valid_range=[0, period]).details["trials"]
    assert_allclose(rows["learning_rate"][:3], [0.25, NAN, 0.5])
    assert rows["filled_estimate"][4] == pytest.approx(355 / 360 * period)


def test_degrees_with_a_period_in_radians_are_refused(trials):
    with pytest.raises(RlmemError, match="over twice the period"):
        trial_learning_rates(trials, **ROLES, period=2 * np.pi)


def test_the_untrimmed_mean_rate_is_near_the_true_one_and_a_code_is_no_estimate(estimation_task):
    schedule = pd.DataFrame({"id": np.repeat(range(30), 200), "block": 1, "trial": [*range(200)] * 30, "mean": 50})
    data = simulate_learning(schedule, "td", estimation_task, {"alpha": 0.3, "sigma": 1}).table
    roles = {"participant": "id", "trial": "trial", "estimate": "guess", "outcome": "points"}
    assert_allclose(trial_learning_rates(data, **roles).details["participants"].mean_rate, 0.3, atol=0.06)
    with pytest.raises(RlmemError, match=r"is -1 in row 8.*valid_range"):
        trial_learning_rates(data.assign(guess=data.guess.mask(data.trial == 7, -1)), **roles)


def test_percentiles_are_taken_within_groups():
    rates = np.concatenate([np.linspace(0, 1, 200), np.linspace(5, 6, 200)])
    first = pd.DataFrame({"id": range(400), "trial": 1, "guess": 0.0, "age": np.repeat(["adult", "teen"], 200)})
    data = pd.concat([first, first.assign(trial=2, guess=rates)]).assign(block=1, seen=1)
    result = trial_learning_rates(data, **ROLES, by="age", trim=[1, 99])
    extreme = np.flatnonzero(result.details["trials"]["status"] == "extreme_rate")
    assert list(extreme) == [0, 1, 198, 199, 200, 201, 398, 399]
    assert list(result.table.query("rule == 'extreme_rate'")["percent"]) == [2, 2]


@pytest.mark.parametrize(("ties", "kept"), [(False, [0.2, 0.3, 0.4]), (True, [0.3])])
def test_rates_at_a_limit_stay_unless_ties_are_trimmed(ties, kept):
    data = pd.DataFrame({"id": np.repeat(range(5), 2), "guess": [0, 1, 0, 2, 0, 3, 0, 4, 0, 5], "seen": 10})
    result = trial_learning_rates(
        data, participant="id", estimate="guess", outcome="seen", trim=[25, 75], trim_ties=ties
    )
    assert_allclose(result.details["trials"]["learning_rate"].dropna(), kept)


def test_a_row_without_keys_is_a_gap(trials):
    trials.loc[1, "id"] = None
    for roles in (ROLES, ROLES | {"trial": None}):
        roles = roles | {"valid_range": [1, 100]}
        assert list(trial_learning_rates(trials, **roles).details["trials"]["status"][:2]) == [
            "no_next_estimate",
            "missing",
        ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trial": "block", "block": None}, 'rows 1 and 2, both of id "p1"'),
        ({"trial": "tens"}, "steps of 1"),
        ({"trim": [0.01, 0.99]}, "not proportions"),
        ({"trim": 99}, "two numbers"),
        ({"valid_range": [100, 1]}, "lower first"),
        ({"trim_ties": True}, "needs percentile limits"),
        ({"period": 0}, "period"),
        ({"outcome": "guess"}, "different columns"),
    ],
)
def test_unfit_requests_are_refused(trials, options, message):
    with pytest.raises(RlmemError, match=message):
        trial_learning_rates(trials.assign(tens=10 * trials["trial"]), **ROLES | options)


@pytest.mark.parametrize(("last", "means", "t"), [("zero", [0.5189, 0.3084], 3.631), ("drop", [0.5257, 0.3127], 3.627)])
def test_vaghi_2017(shared, last, means, t):
    """The values here and in the next test are from scripts/examples_reference.R."""
    folder = shared / "data/vaghi2017"
    people = trial_learning_rates(
        pd.read_csv(folder / "vortex_trials.csv"),
        participant="sub",
        trial="trial",
        block="block",
        estimate="bucketPosition",
        outcome="samples",
        by="group",
        period=360,
        unsigned=True,
        last_trials=last,
        zero_errors="drop_after_trim",
        trim=[0, 99],
        trim_ties=True,
    ).details["participants"]
    pooled = t_test(people, "mean_rate", group="group", equal_variances=True)
    assert_allclose(pooled.details["groups"]["mean"], means, atol=5e-5)
    assert pooled.table["statistic"][0] == pytest.approx(t, abs=5e-4)
    if last == "zero":
        authors = pd.read_csv(folder / "VortexBet_LR.txt", header=None, sep=None, engine="python").sort_values(1)
        assert_allclose(people["mean_rate"], authors[0], atol=4e-5)
        welch = t_test(people, "mean_rate", group="group").table.iloc[0]
        assert (round(welch["statistic"], 3), round(welch["df"], 2)) == (3.587, 34.27)


def test_bruckner_lifespan(shared):
    data = pd.concat(pd.read_csv(path, sep="\t") for path in (shared / "data/bruckner_lifespan/behav").glob("*.tsv"))
    result = trial_learning_rates(
        data, participant="subj_num", block="sigma", estimate="b_t", outcome="x_t", by="age_group"
    )
    test = rank_test(result.details["participants"], "slope", group="age_group")
    assert_allclose(test.details["groups"]["median"], [0.7345, 0.8449, 0.8381, 0.7881], atol=5e-5)
    assert test.table["statistic"][0] == pytest.approx(32.001, abs=5e-4)
    rows = result.details["trials"]
    test = rank_test(rows.assign(still=rows["update"] == 0), "still", group="age_group", participant="subj_num")
    assert test.table["statistic"][0] == pytest.approx(27.229, abs=5e-4)
