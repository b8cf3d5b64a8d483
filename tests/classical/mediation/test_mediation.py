import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from rlmem import RlmemError, mediation, regression
from rlmem.core.numerics.resampling import bootstrap, bootstrap_interval, resample_counts
from rlmem.core.seeds import stream

pytestmark = pytest.mark.filterwarnings("error")
ROLES = {"x": "x", "m": "m", "y": "y"}


def simulate(a, b, trials=20, seed=0):
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(len(a)), trials)
    x, w, noise_m, noise_y = random.normal(size=(4, len(person)))
    m = np.asarray(a)[person] * x + w / 2 + noise_m
    y = np.asarray(b)[person] * m + 0.2 * x + noise_y
    side = np.where(person % 2, "teen", "adult")
    return pd.DataFrame({"id": person, "x": x, "m": m, "y": y, "w": w, "side": side, "iq": np.sin(person)})


@pytest.fixture
def trials():
    return simulate(np.linspace(0, 1, 24), np.linspace(0.5, -0.1, 24))


def regressions(data, rest=""):
    """The rows for a, b, c and c′ from three separate regressions."""
    wanted = [("m ~ x", "x"), ("y ~ x + m", "m"), ("y ~ x", "x"), ("y ~ x + m", "x")]
    return pd.DataFrame([regression(f + rest, data).table.set_index("term").loc[term] for f, term in wanted])


def test_single_level_paths_are_those_of_three_regressions(trials):
    trials = trials.drop(columns="id")
    table = mediation(trials, **ROLES, covariates=["w", "side"]).table
    columns = ["estimate", "se", "df", "p", "ci_low", "ci_high"]
    assert_allclose(table[columns][:4], regressions(trials, " + w + side")[columns])
    assert table["estimate"][4] == pytest.approx(table["estimate"][2] - table["estimate"][3])


def test_both_levels_are_regressions(trials):
    result = mediation(trials, **ROLES, group="id", covariates=["w", "iq"], moderator="side")
    people = result.details["participants"]
    assert_allclose(
        people.loc[5, "a":"c_prime"].astype(float), regressions(trials.query("id == 5"), " + w")["estimate"]
    )
    assert_allclose(people["c"], people["c_prime"] + people["a"] * people["b"])
    people = people.assign(teen=(people["side"] == "teen") - 0.5, iq=np.sin(people["id"]))
    second = regression("ab ~ teen + I(iq - mean(iq))", people, errors="hc3").table
    columns = ["estimate", "se", "df", "p"]
    assert_allclose(result.table.set_index("term").loc[["ab", "ab:side", "ab:iq"], columns], second[columns])
    assert_allclose(result.details["groups"]["ab"], people.groupby("side")["ab"].mean())
    assert 'coded 1 for "teen"' in result.method
    json.dumps(result.summary)


def test_a_participant_drawn_twice_counts_twice():
    values = np.array([[1.0, 1], [1, 10], [1, 100], [1, 1000]])
    draws, _ = bootstrap(lambda sums: sums, values, 5000, seed=1)
    assert (draws[0] == 4).all()
    # Participants 1, 1, 3 and 4 sum to 1102, and 12 of the 256 ordered draws are those.
    assert np.mean(draws[1] == 1102) == pytest.approx(12 / 256, abs=0.01)
    assert (resample_counts(stream(1), 10, 7).sum(axis=1) == 7).all()


def test_whole_participants_are_resampled_not_trials(trials):
    once, doubled = (mediation(d, **ROLES, group="id", interval="bca") for d in (trials, pd.concat([trials] * 2)))
    pd.testing.assert_frame_equal(once.table, doubled.table)


def test_unusable_participants_and_rows_are_named_and_counted(trials):
    damaged = trials.copy()
    damaged.loc[trials["id"] == 0, "m"] = 0.1
    damaged.loc[trials["id"] == 1, "m"] = 3 * trials["x"] + 0.7
    damaged.loc[(trials["id"] == 2) & (trials.index % 20 > 2), "y"] = np.nan
    damaged.loc[trials["id"] == 3, "x"] = np.inf
    damaged.loc[trials["id"] == 4, "side"] = ""
    damaged.loc[trials["id"] == 5, "y"] = 0.3
    result = mediation(damaged, **ROLES, group="id", moderator="side")
    few = "fewer than 4 complete rows"
    assert list(result.details["excluded"]["failure"]) == [
        'constant "m"',
        "collinear predictors",
        few,
        few,
        'no "side"',
    ]
    assert all(text in " ".join(result.notes) for text in ['id "0"', 'id "1"', 'id "2", "3"', 'id "4"', "37 rows"])
    assert list(result.details["participants"].iloc[0][["id", "b", "c", "ab"]]) == [5, 0, 0, 0]
    by_hand = mediation(damaged[damaged["id"] > 4], **ROLES, group="id", moderator="side")
    pd.testing.assert_frame_equal(result.table, by_hand.table)
    assert 5 in mediation(damaged, **ROLES, group="id", weights="precision").details["excluded"]["id"].to_numpy()


def test_singular_resamples_are_counted_and_too_many_refused(trials):
    options = {**ROLES, "group": "id", "moderator": "rare", "interval": "percentile"}
    result = mediation(trials.assign(rare=trials["id"] < 3), **options)
    missed = (21 / 24) ** 24
    assert result.summary["redrawn"] == pytest.approx(10_000 * missed / (1 - missed), rel=0.2)
    assert result.table[["se", "p", "ci_low"]].notna().all(axis=None)
    with pytest.raises(RlmemError, match="limit is 10%"):
        mediation(trials.assign(rare=trials["id"] < 2), **options)


@pytest.mark.parametrize(
    "options", [{}, {"inference": "classic"}, {"group": "id", "interval": "bca", "moderator": "side"}]
)
def test_workers_row_order_labels_and_types_change_nothing(trials, options):
    trials = trials if "group" in options else trials.assign(id=trials.index)
    first = mediation(trials, **ROLES, **options, resamples=20_000, seed=7)
    assert first.table.equals(mediation(trials, **ROLES, **options, resamples=20_000, seed=7, jobs=4).table)
    assert "seed 7" in first.method
    other = trials.assign(id="p" + (99 - trials["id"]).astype(str)).convert_dtypes().astype({"side": "category"})
    other = other.sample(frac=1, random_state=0).set_axis([0] * len(trials))
    pd.testing.assert_frame_equal(first.table, mediation(other, **ROLES, **options, resamples=20_000, seed=7).table)
    rescaled = trials.assign(x=trials["x"] * 1e-6, m=trials["m"] * 1e6 + 1e9)
    assert_allclose(
        mediation(rescaled, **ROLES, **options, resamples=20_000, seed=7).table["p"], first.table["p"], 1e-6
    )


@pytest.mark.parametrize("skewed", [False, True])
def test_p_and_the_interval_agree_at_the_border_and_p_is_never_zero(skewed):
    random = np.random.default_rng(0)
    draws, leave_one_out = random.gamma(5, size=1001), random.gamma(1, size=30) if skewed else None
    for zero in [-1, *np.linspace(1, 3, 300), *np.linspace(7, 14, 300), 40]:
        found = bootstrap_interval(draws - zero, 5 - zero, leave_one_out)
        assert (found.p < 0.05) == (found.ci_low * found.ci_high > 0)
        assert found.p >= 2 / 1001
        assert found.p_is_bound == (not draws.min() < zero < draws.max())


def test_the_indirect_effect_is_the_mean_of_the_products():
    result = mediation(simulate([1, -1] * 20, [1, -1] * 20, trials=200), **ROLES, group="id")
    assert result.table["estimate"].iloc[-1] == pytest.approx(1, abs=0.05)
    assert_allclose(result.details["parts"]["estimate"], [0, 1], atol=0.05)


@pytest.mark.parametrize("interval", ["t", "bca"])
def test_identical_participants_give_no_interval(trials, interval):
    copies = pd.concat([trials.head(20).assign(id=copy) for copy in range(10)])
    result = mediation(copies, **ROLES, group="id", interval=interval)
    assert result.table[["se", "p", "ci_low", "ci_high"]].isna().all(axis=None)
    assert "no interval or p" in result.notes[0]


def test_ranks_are_taken_after_rows_are_dropped_and_text_x_is_coded(trials):
    trials = trials.drop(columns="id")
    trials.loc[::5, "y"] = np.nan
    kept = trials.dropna()
    by_hand = kept.assign(side=(kept["side"] == "teen") * 1, m=kept["m"].rank(), y=kept["y"].rank())
    result = mediation(trials, "side", "m", "y", ranks=["m", "y"])
    pd.testing.assert_frame_equal(result.table, mediation(by_hand, "side", "m", "y").table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "hit"}, "only two values"),
        ({"y": "hit", "group": "id", "ranks": "hit"}, "only two values"),
        ({"y": "iq", "group": "id"}, "does not vary within"),
        ({"covariates": "numerals"}, "numbers stored as text"),
        ({"m": "x"}, "named twice"),
        ({"m": "copy"}, '"copy" is constant, or follows'),
        ({"x": "iq", "group": "id"}, "x and m vary"),
        ({"group": "id", "moderator": "w"}, "one value for each participant"),
        ({"group": "id", "moderator": "first"}, "at least two"),
        ({"group": "id", "moderator": "site"}, "3 levels"),
        ({"group": "id", "resamples": 5000}, "t interval draws none"),
        ({"group": "id", "weights": "precision", "interval": "t"}, "interval"),
        ({"moderator": "side"}, "multilevel"),
        ({"group": "id", "interval": "monte_carlo"}, "one row a participant"),
        ({"ranks": "w"}, "ranks"),
        ({"resamples": 10**8}, "resamples"),
        ({"seed": -1}, "seed"),
    ],
)
def test_unfit_requests_are_refused(trials, options, message):
    extra = {
        "hit": trials["y"] > 0,
        "copy": 2 * trials["x"],
        "first": trials["id"] == 0,
        "numerals": trials["id"].astype(str),
    }
    data = trials.assign(**extra, site=(trials["id"] % 3).map("abc".__getitem__))
    with pytest.raises(RlmemError, match=message):
        mediation(data if "group" in options else data.drop(columns="id"), **ROLES | options)


def test_trial_rows_need_a_group(trials):
    with pytest.raises(RlmemError, match='Add group="id"'):
        mediation(trials, **ROLES)


def test_the_monte_carlo_interval_is_that_of_a_product_of_t_variables(trials):
    people = trials.head(30).drop(columns="id")
    ab = mediation(people, **ROLES, resamples=400_000).table.iloc[-1]
    a, b = (
        stats.t(own["df"], own["estimate"], max(own["se"], robust["se"]))
        for own, robust in (
            [regression(formula, people, errors=errors).table.iloc[-1] for errors in ("classical", "hc3")]
            for formula in ("m ~ x", "y ~ x + m")
        )
    )
    points = a.ppf((np.arange(20_000) + 0.5) / 20_000)

    def share_below(limit):
        return np.where(points > 0, b.cdf(limit / points), b.sf(limit / points)).mean()

    assert_allclose([share_below(ab["ci_low"]), share_below(ab["ci_high"])], [0.025, 0.975], atol=0.001)
    assert ab["p"] == pytest.approx(2 * min(share_below(0), 1 - share_below(0)), abs=0.003)
    mirrored = mediation(people.assign(y=-people["y"]), **ROLES, resamples=400_000).table.iloc[-1]
    assert mirrored["p"] == pytest.approx(ab["p"])


@pytest.mark.parametrize("group", [None, "id"])
@pytest.mark.parametrize("b", [0, 0.4])
def test_curves_over_x_are_not_taken_for_a_path(group, b):
    random = np.random.default_rng(2)
    x = np.tile(np.arange(1.0, 9), 300)
    m = x / 2 - 6 / x + random.normal(size=len(x))
    data = pd.DataFrame({"x": x, "m": m, "y": 6 / x + b * m + random.normal(size=len(x))})
    data = data.assign(id=data.index // 80) if group else data
    result, straight = (mediation(data, **ROLES, group=group, inference=way) for way in ("small_sample", "classic"))
    found, biased = (each.table.set_index("term")["estimate"] for each in (result, straight))
    assert found["b"] == pytest.approx(b, abs=0.06) and biased["b"] < b - 0.3
    assert_allclose(found[["a", "c"]], biased[["a", "c"]])
    assert found["c_prime"] + found["ab"] == pytest.approx(found["c"])
    assert result.summary["curved"] and "curves over" in result.notes[0]
    if not group:  # a spline with a knot at each value of x is a factor
        saturated = regression("y ~ factor(x) + m", data).table.iloc[-1]
        assert_allclose(
            result.table.iloc[1][["estimate", "se"]].astype(float), saturated[["estimate", "se"]].astype(float)
        )


def test_each_person_is_fitted_with_the_covariate_levels_that_they_have(trials):
    trials["list"] = np.where(
        trials["id"] % 2, np.where(trials["w"] > 0, "A", "B"), np.where(trials["w"] > 0, "C", "D")
    )
    people = mediation(trials, **ROLES, group="id", covariates="list", inference="classic").details["participants"]
    assert len(people) == 24
    for person in (2, 3):
        own = regressions(trials[trials["id"] == person], " + list")["estimate"]
        assert_allclose(people.loc[person, "a":"c_prime"].astype(float), own)
