"""Rows that repeat within participants are never counted as people."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rlmem
from pages import text_of
from rlmem import RlmemError

pytestmark = pytest.mark.filterwarnings("error")
ANALYSES = {
    "regression": lambda data, **options: rlmem.regression("y ~ x + arm", data, **options),
    "correlation": lambda data, **options: rlmem.correlation(data, "x", "y", covariates="time", **options),
    "spearman": lambda data, **options: rlmem.correlation(data, "x", "y", method="spearman", by="old", **options),
    "comparison": lambda data, **options: rlmem.compare_correlations(data, "y", ["x", "count"], **options),
    "two_lines": lambda data, **options: rlmem.two_lines("y ~ x", data, **options),
}
each_analysis = pytest.mark.parametrize("analyse", ANALYSES.values(), ids=ANALYSES)


def test_clustered_regression_agrees_with_r(rows, from_r):
    expected, fit = from_r["clustered"], rlmem.regression("y ~ x + arm", rows)
    for column in ("estimate", "se", "df"):
        assert_allclose(fit.table[column], expected[column], rtol=1e-8)
    nested = rlmem.compare_regressions([rlmem.regression("y ~ x", rows), fit]).table
    for table in (fit.details["sequential"], nested):
        assert_allclose(table[["statistic", "df2"]].iloc[-1], [expected["f"], expected["df2"]], rtol=1e-8)
    at_zero = fit.predict(pd.DataFrame({"x": [0, np.nan], "arm": "a"}))
    assert_allclose(at_zero, [fit.table.loc[0, list(at_zero)].astype(float), [np.nan] * 4])


def test_equal_clusters_give_the_t_test_of_their_means(rows):
    equal = rows.groupby("id").head(40)
    expected = rlmem.t_test(equal, "y", participant="id").table
    columns = ["estimate", "se", "df", "p"]
    assert_allclose(rlmem.regression("y ~ 1", equal).table[columns], expected[columns])


def test_the_jackknife_agrees_with_refitting_in_r(rows, from_r):
    partial, difference = (ANALYSES[name](rows).table.iloc[0] for name in ("correlation", "comparison"))
    z = from_r["partial"]
    assert_allclose([np.arctanh(partial["estimate"]), partial["statistic"]], [z["estimate"], z["estimate"] / z["se"]])
    assert_allclose([difference["estimate"], difference["se"]], list(from_r["difference"].values()))


@each_analysis
def test_participants_are_found_by_name_and_said_to_be(rows, analyse):
    found, stated = analyse(rows), analyse(rows.rename(columns={"id": "code"}), participant="code")
    pd.testing.assert_frame_equal(found.table, stated.table)
    assert (found.table["df"] < 14).all() and found.id_columns == ("id",)
    assert "taken to be participants" in " ".join(found.notes) and "taken to be" not in " ".join(stated.notes)
    pd.testing.assert_frame_equal(analyse(rows, participant=False).table, analyse(rows.drop(columns="id")).table)


@each_analysis
def test_order_labels_and_units_change_nothing(rows, analyse):
    other = rows.assign(id="p" + (50 - rows["id"]).astype(str), x=rows["x"] * 1e4 + 7).sample(frac=1, random_state=1)
    tested = ["statistic", "df", "p"]
    assert_allclose(analyse(other).table[tested].tail(1), analyse(rows).table[tested].tail(1), rtol=1e-6)


@pytest.mark.parametrize("test", [rlmem.t_test, rlmem.rank_test, rlmem.signed_rank_test])
def test_tests_of_location_ask_before_they_pair(rows, test):
    with pytest.raises(RlmemError, match='add participant="id"'):
        test(rows, "y", group="old")


def test_tests_of_location_average_and_say_so(rows):
    for test, design in ((rlmem.t_test, {}), (rlmem.rank_test, {"group": "arm"})):
        found = test(rows, "y", **design)
        pd.testing.assert_frame_equal(found.table, test(rows, "y", **design, participant="id").table)
        assert found.id_columns == ("id",) and "taken to be participants" in found.notes[0]


def test_rows_of_single_people_are_their_own_units(rows):
    assert rlmem.t_test(rows, "y", participant=False).summary["n"] == len(rows)
    assert rlmem.t_test(rows[rows["id"] == 3], "y").table["df"][0] == (rows["id"] == 3).sum() - 1
    assert rlmem.t_test(rows, "y", group="id", levels=[1, 2]).summary["n"] == (rows["id"] < 3).sum()
    each = rlmem.correlation(rows, "x", "y", by="id").table
    assert_allclose(each["df"], each["n"] - 2)


def test_doubtful_ids_are_refused_and_namesakes_are_not(rows, people):
    with pytest.raises(RlmemError, match='within "id" and "subject"'):
        rlmem.regression("y ~ x", rows.assign(subject=rows["time"]))
    with pytest.raises(RlmemError, match="row 5 has none"):
        rlmem.regression("y ~ x", rows.assign(id=rows["id"].mask(rows.index == 4)))
    assert rlmem.regression("y ~ x", rows.assign(subject=-rows["id"], name=rows["time"])).summary["participants"] == 14
    assert rlmem.t_test(people.assign(initials=np.minimum(people.index, 67)), "before").summary["n"] == 70


def test_what_one_person_decides_has_no_test_unless_people_are_terms(rows):
    fit = rlmem.regression("y ~ x + odd", rows.assign(odd=rows["id"] == 1))
    assert list(fit.table["p"].isna()) == [False, False, True] and "No test of oddTRUE" in fit.notes[-1]
    fixed, plain = (rlmem.regression("y ~ x + factor(id)", rows, participant=way).table for way in (None, False))
    assert fixed["df"][1] < 14
    assert_allclose(fixed["se"][2:], plain["se"][2:])


def test_two_lines_over_a_trait_uses_each_persons_mean(people):
    people = people.assign(id=people.index)
    repeated = pd.concat([people.assign(before=people["before"] + noise) for noise in (-1, 0, 1)])
    assert_allclose(*(rlmem.two_lines("before ~ age", data).table["p"] for data in (repeated, people)))


@pytest.mark.parametrize(
    "keys",
    [
        'kind = "t_test", columns = "y", group = "old"',
        'kind = "regression", formula = "y ~ x"',
        'kind = "correlation", x = "x", y = "y"',
        'kind = "two_lines", formula = "y ~ x"',
    ],
)
def test_a_study_supplies_its_participants(rows, tmp_path, keys):
    rows.rename(columns={"id": "code"}).to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "study.toml").write_text(
        f'participant = "code"\nmanuscript = false\ntables.d = "d.csv"\nanalyses.a = {{ data = "d", {keys} }}\n'
        f'analyses.naive = {{ data = "d", participant = false, {keys} }}'
    )
    report = rlmem.run_study(tmp_path / "study.toml", tmp_path / "out", jobs=1)
    assert report["a"].table["df"].max() < 14 < report["naive"].table["df"].max()
    assert '"code"' in report["a"].method
    assert "(z = " not in text_of(tmp_path / "out/report.html")


def test_ranks_of_ordered_labels(people):
    words = ["none", "few", "some", "half", "many", "most", "all"]
    scale = pd.CategoricalDtype(words, ordered=True)
    people["again"] = np.roll(people["rating"], 1)
    worded = people.assign(**{c: pd.Categorical.from_codes(people[c] - 1, dtype=scale) for c in ("rating", "again")})
    for test in (
        lambda data: rlmem.correlation(data, "rating", "age", method="spearman"),
        lambda data: rlmem.rank_test(data, "rating", group="site"),
        lambda data: rlmem.signed_rank_test(data, ["rating", "again"]),
    ):
        pd.testing.assert_frame_equal(test(worded).table, test(people).table)
    with pytest.raises(RlmemError, match="same ordered levels"):
        rlmem.signed_rank_test(worded, ["rating", "age"])
