import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rlmem import RlmemError, intraclass_correlation, repeated_anova, t_test

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("design", range(3), ids=["one within", "two within", "mixed, unequal groups"])
def test_anova_agrees_with_afex(rows, from_r, design):
    case = from_r["anovas"][design]
    for correction, expected in case["tables"].items():
        factors = {name: case[name] for name in ("within", "between")}
        result = repeated_anova(rows, "y", participant="id", correction=correction, **factors)
        for column, values in expected.items():
            assert_allclose(result.table[column], values, rtol=1e-8, err_msg=f"{correction}: {column}")
    assert_allclose(result.details["sphericity"]["p_mauchly"], case["mauchly"], rtol=1e-8)


def test_two_levels_give_the_paired_t_test_whatever_the_labels_and_order(rows):
    t = t_test(rows, "y", group="old", participant="id").table.iloc[0]
    other = rows.assign(
        person="p" + rows["id"].astype(str), f0=rows["old"].map({0: "z", 1: "a"}), y=rows["y"] * 1e3 + 5
    )
    table = repeated_anova(other.sample(frac=1, random_state=0), "y", participant="person", within="f0").table
    assert_allclose(table.loc[0, ["statistic", "df2", "p"]].astype(float), [t["statistic"] ** 2, 13, t["p"]])


def test_someone_without_a_cell_is_dropped_and_named(rows):
    result = repeated_anova(rows.query("id != 9 or time != 't2'"), "y", participant="id", within="time")
    assert 'Dropped 1 participant with an empty cell: id "9".' in result.notes
    pd.testing.assert_frame_equal(
        result.table, repeated_anova(rows.query("id != 9"), "y", participant="id", within="time").table
    )


@pytest.mark.parametrize(
    ("column", "factors", "message"),
    [
        ("y", {"within": "arm"}, "not a repeated measure"),
        ("y", {"within": "time", "between": "old"}, "varies within"),
        ("y", {"within": ["time", "old"], "between": "arm"}, "two factors at most"),
        ("y", {"within": []}, "use regression"),
        ("y", {"within": "x"}, "limit is"),
        ("y", {"within": "count"}, "every cell"),
        ("y", {"within": "time", "between": "first"}, "at least 2"),
        ("exact", {"within": "old"}, "no error"),
        ("level", {"within": "time"}, "no error"),
    ],
)
def test_unfit_designs_are_refused(rows, column, factors, message):
    data = rows.assign(first=rows["id"] == 1, exact=rows["id"] / 7 + rows["old"] / 3, level=rows["id"] / 7)
    with pytest.raises(RlmemError, match=message):
        repeated_anova(data, column, participant="id", **factors)


def test_iccs_agree_with_psych_whatever_pingouin_was_told_to_round(rows, from_r, monkeypatch):
    import pingouin

    monkeypatch.setitem(pingouin.options, "round", 1)
    table = intraclass_correlation(rows, "y", participant="id", occasion="time").table
    for column, values in from_r["icc"].items():
        assert_allclose(table[column], values, rtol=1e-8, err_msg=column)
    assert pingouin.options["round"] == 1
