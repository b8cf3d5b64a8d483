"""Columns that are stored or spelt awkwardly give the same answers as clean ones, or are refused."""

import numpy as np
import pandas as pd
import pytest

import rlmem

pytestmark = pytest.mark.filterwarnings("error")

ANALYSES = {
    "t_test": lambda data: rlmem.t_test(data, "x"),
    "signed_rank_test": lambda data: rlmem.signed_rank_test(data, ["x", "y"]),
    "correlation": lambda data: rlmem.correlation(data, "y", "m", covariates="x"),
    "describe": lambda data: rlmem.describe(data, "x"),
    "regression": lambda data: rlmem.regression("y ~ x", data),
    "mediation": lambda data: rlmem.mediation(data, "x", "m", "y", resamples=100),
}
STORED = {
    "NaN that a nullable column does not mask": lambda x: pd.arrays.FloatingArray(x, np.zeros(len(x), dtype=bool)),
    "whole numbers beside empty text": lambda x: np.array(["", *map(int, x[1:])], dtype=object),
    "floats beside spaces": lambda x: np.array([" ", *x[1:]], dtype=object),
}


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": [np.nan, *random.integers(1, 6, 39)], "group": ["old", "young"] * 20})
    return data.assign(m=random.normal(size=40), y=random.normal(size=40), code=[f"p{row // 5}" for row in range(40)])


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize("analysis", ANALYSES)
def test_any_blank_among_numbers_is_dropped(data, analysis, stored):
    awkward = data.assign(x=STORED[stored](data["x"].to_numpy(copy=True)))
    pd.testing.assert_frame_equal(ANALYSES[analysis](awkward).table, ANALYSES[analysis](data[1:]).table)


@pytest.mark.parametrize("misspell", [str.upper, "{} ".format])
@pytest.mark.parametrize(
    ("column", "analysis"),
    [
        ("group", lambda data: rlmem.rank_test(data, "y", group="group")),
        ("group", lambda data: rlmem.t_test(data, "y", group="group", levels=["old", "young"])),
        ("group", lambda data: rlmem.correlation(data, "y", "m", covariates="group")),
        ("group", lambda data: rlmem.describe(data, "y", by="group")),
        ("code", lambda data: rlmem.t_test(data, "y", participant="code")),
        ("code", lambda data: rlmem.mediation(data, "x", "m", "y", group="code")),
    ],
)
def test_a_group_is_not_split_by_its_spelling(data, column, analysis, misspell):
    data.loc[2, column] = misspell(data.loc[2, column])
    with pytest.raises(rlmem.RlmemError, match="differ only by"):
        analysis(data)


def test_describe_shows_every_spelling_and_a_categorical_keeps_its_cases(data):
    data.loc[:9, "group"] = "Old"
    assert list(rlmem.describe(data, "group").table["n"]) == [15, 10, 15]
    assert rlmem.rank_test(data.astype({"group": "category"}), "y", group="group").table["df"][0] == 2
