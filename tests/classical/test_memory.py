import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

from rlmem import RlmemError, d_prime, roc, unequal_variance
from rlmem.classical.memory.binormal import fit_binormal

pytestmark = pytest.mark.filterwarnings("error")
ROLES = {"participant": "id", "item": "old", "rating": "rating"}
WORDS = ["sure new", "maybe new", "maybe old", "sure old"]


def test_areas_and_fits_agree_with_r(rows, from_r):
    expected = pd.DataFrame(from_r["memory"], dtype=float)
    assert_allclose(roc(rows, **ROLES).table["auc"], expected["auc"])
    table = unequal_variance(rows, **ROLES).table
    assert list(table["padded"]) == list(expected["mu"].isna())
    assert_allclose(table.loc[~table["padded"], ["mu", "sigma"]], expected[["mu", "sigma"]].dropna(), rtol=1e-5)


def test_the_curve_is_the_share_of_items_rated_so_high(rows):
    details = roc(rows, **ROLES).details
    shares = (rows["rating"] >= 3).groupby([rows["id"], rows["old"]]).mean().unstack()
    columns = ["false_alarm_rate", "hit_rate"]
    assert_allclose(details["points"].query("rating == '3'")[columns], shares)
    assert_allclose(details["curve"].query("rating == '3'")[columns], [shares.mean()])


def test_any_table_of_counts_has_a_fit():
    random = np.random.default_rng(4)
    for _ in range(100):
        counts = random.poisson(random.exponential(15, (2, random.integers(3, 9))) ** 1.5)
        counts[0, :2] = counts[1, -2:] = 0
        assert np.isfinite(fit_binormal(counts + 1 / counts.shape[1])).all()


@pytest.mark.parametrize("analysis", [roc, unequal_variance])
def test_the_order_of_ratings_is_stated_or_borne_out(rows, analysis):
    expected = analysis(rows, **ROLES).table
    worded = rows.assign(rating=np.array(WORDS)[rows["rating"] - 1]).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(analysis(worded, **ROLES, order=WORDS).table, expected)
    turned = rows.assign(rating=5 - rows["rating"])
    pd.testing.assert_frame_equal(analysis(turned, **ROLES, order=[4, 3, 2, 1]).table, expected)
    for data, order, message in [
        (worded, None, "not known"),
        (turned, None, "other way"),
        (worded, WORDS[1:], "not listed"),
    ]:
        with pytest.raises(RlmemError, match=message):
            analysis(data, **ROLES, order=order)


@pytest.mark.parametrize("lures", [None, "", "lure"])
@pytest.mark.parametrize("shared_kind", [0, 1], ids=["lures", "targets"])
def test_conditions_share_the_items_that_have_none(rows, lures, shared_kind):
    data = rows.assign(said=rows["rating"] > 2, time=rows["time"].where(rows["old"] != shared_kind, lures))
    for analyse in (
        lambda data, **by: d_prime(data, participant="id", item="old", response="said", **by),
        lambda data, **by: roc(data, **ROLES, **by),
    ):
        result = analyse(data, by="time")
        one = result.table.query("time == 't2'").drop(columns="time").reset_index(drop=True)
        pd.testing.assert_frame_equal(one, analyse(data[(data["time"] == "t2") | (data["old"] == shared_kind)]).table)
        assert result.summary["n"] == len(rows) and "share each participant's" in " ".join(result.notes)


def test_kinds_of_target_and_of_lure_are_crossed_within_their_lists():
    data = pd.DataFrame({"old": [1] * 8 + [0] * 8, "said": [1, 1, 1, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 0, 0, 0]})
    data["depth"] = ["deep"] * 4 + ["shallow"] * 4 + [None] * 8
    data["lure"] = [None] * 8 + ["near"] * 4 + ["remote"] * 4
    data = pd.concat([data.assign(id=1, list=1), data.assign(id=1, list=2, said=1 - data["said"])])
    roles = {"participant": "id", "item": "old", "response": "said"}
    table = d_prime(data, **roles, by=["list", "depth", "lure"]).table
    assert_allclose(table["d_prime"], ndtri(0.75) * np.array([1, 2, 0, 1, -1, -2, 0, -1]), atol=1e-12)
    with pytest.raises(RlmemError, match="unknown which go together"):
        d_prime(data.assign(kind=data["depth"].fillna(data["lure"])), **roles, by="kind")


def test_people_without_a_fit_keep_a_blank_row_and_are_named(rows):
    data = rows.assign(rating=rows["rating"].where(rows["id"] != 2, rows["rating"].clip(2, 3))).query(
        "id != 5 or old == 1"
    )
    result = unequal_variance(data, **ROLES)
    assert list(result.table["id"][result.table["d_a"].isna()]) == [2, 5]
    assert 'id "5"' in result.notes[0] and 'id "2"' in result.notes[1]
    assert list(result.details["means"]["n"]) == [12] * 3


@pytest.mark.parametrize("code", [-1, 99])
def test_a_code_beside_the_scale_is_not_taken_for_a_rating(code):
    data = pd.DataFrame({"id": 1, "old": [0] * 5 + [1] * 5, "sure": [1, 1, 2, 3, code, 2, 3, 4, 4, code]})
    with pytest.raises(RlmemError, match=f'"{code}" stands apart'):
        roc(data, participant="id", item="old", rating="sure")
