"""Expected values are worked out by hand from the definitions."""

import numpy as np
import pandas as pd
import pytest

from rlmem import RlmemError
from rlmem.formula import evaluate

NA = np.nan
DATA = pd.DataFrame(
    {
        "id": ["a", "a", "a", "a", "b", "b", None],
        "block": [1, 1, 2, 2, 1, 1, 1],
        "trial": [1, 2, 1, 2, 1, 2, 3],
        "step": ["t8", "t9", "t10", "t11", "t1", "t2", "t3"],
        "x": [5, NA, 2, 2, 7, 1, 4],
    }
)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("lag(x, by = id, order_by = c(block, trial))", [NA, 5, NA, 2, NA, 7, NA]),
        ("lag(x, 2, default = 0, by = id, order_by = step)", [0, 0, 5, NA, 0, 0, NA]),
        ("lead(x, by = c(id, block), order_by = trial)", [NA, NA, 2, NA, 1, NA, NA]),
        ("row_number(by = id, order_by = c(-block, trial))", [3, 4, 1, 2, 1, 2, NA]),
        ("cumsum(x, by = id, order_by = step)", [5, NA, 7, 9, 7, 8, NA]),
        ("rank(x, by = id)", [3, NA, 1.5, 1.5, 2, 1, NA]),
        ('lag(step, by = id, order_by = step) == "t9"', [NA, 0, 1, 0, NA, 0, NA]),
        (r'as.numeric(str_extract(step, "t(\d+)"))', [8, 9, 10, 11, 1, 2, 3]),
        (r'as.numeric(str_extract(step, "\\d\\d"))', [NA, NA, 10, 11, NA, NA, NA]),
    ],
)
def test_values_whatever_the_order_of_the_rows(expression, expected):
    for seed in range(3):
        found = evaluate(expression, DATA.sample(frac=1, random_state=seed)).sort_index()
        np.testing.assert_array_equal(found.to_numpy(float, na_value=NA), expected)


def test_the_order_of_the_file_can_be_the_stated_one():
    assert evaluate("cumsum(trial, order_by = row_number())", DATA).tolist() == [1, 3, 4, 6, 7, 9, 12]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("lag(x, by = id)", "needs the order"),
        ("lag(x, by = id, order_by = trial)", "row 3 has the same place"),
        ('cumsum(x, by = "id", order_by = step)', "must be a column"),
        ('str_extract(step, "(")', "not a regular expression"),
    ],
)
def test_an_unclear_order_or_group_is_refused(expression, message):
    with pytest.raises(RlmemError, match=message):
        evaluate(expression, DATA)


def test_a_lag_over_a_dropped_trial_is_noted():
    notes = []
    evaluate("lag(trial, order_by = trial)", pd.DataFrame({"trial": [1, 2, 3, 5]}), notes)
    assert "1 gap" in notes[0]
