import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rlmem import RlmemError, regression, two_lines

pytestmark = pytest.mark.filterwarnings("error")


def test_agrees_with_simonsohns_function(shared):
    cases = json.loads((shared / "reference/two_lines.json").read_text(encoding="utf-8"))
    assert len(cases) == 17
    for case in cases:
        result = two_lines(case["formula"], pd.DataFrame(case["data"]), inference="classic")
        assert result.summary["breakpoint"] == pytest.approx(case["breakpoint"], abs=1e-6), case["name"]
        assert_allclose(result.table[["estimate", "statistic"]].T, [case["slope"], case["z"]], atol=1e-6)
        assert result.summary["u_shaped"] is case["u_shaped"]


def test_a_curve_that_never_falls_is_not_called_a_u():
    random = np.random.default_rng(0)
    x = random.uniform(0.05, 1, (200, 150))
    samples = [pd.DataFrame({"x": row, "y": np.log(row) + random.normal(0, 0.3, 150)}) for row in x]
    assert np.mean([two_lines("y ~ x", data).summary["u_shaped"] for data in samples]) <= 0.025


def test_a_ceiling_is_no_slope():
    x = np.repeat(np.arange(10.0), 10)
    y = np.where(x < 4, x / 6 + np.random.default_rng(0).normal(0, 0.05, 100), 0.9)
    result = two_lines("y ~ x", pd.DataFrame({"x": x, "y": y}))
    assert result.table["estimate"][1] == 0
    assert not result.summary["u_shaped"]


def test_units_and_row_order_change_nothing(people):
    people["before"] += abs(people["age"] - 17)
    plain = two_lines("before ~ age + iq + sex", people)
    moved = people.assign(age=people["age"] * 1e6 + 1e9, before=people["before"] * -1e-6, iq=people["iq"] * 1e9)
    other = two_lines("before ~ age + iq + sex", moved.sample(frac=1, random_state=0))
    assert_allclose(other.table["statistic"], -plain.table["statistic"])
    assert other.summary["breakpoint"] == pytest.approx(plain.summary["breakpoint"] * 1e6 + 1e9)
    assert (plain.summary["shape"], other.summary["shape"]) == ("U", "inverted U")


def test_the_drawn_lines_are_each_sides_own_regression():
    x = np.tile(np.arange(7.0), 20)
    data = pd.DataFrame({"x": x, "y": abs(x - 3) + np.random.default_rng(0).normal(0, 0.2, 140)})
    result = two_lines("y ~ x", data)
    assert result.summary["breakpoint"] == 3
    assert "(20) count toward both lines" in result.notes[0]
    for (_, line), side in zip(result.details["lines"].groupby("term"), (data[x <= 3], data[x >= 3]), strict=True):
        assert_allclose(line["y"], np.polyval(np.polyfit(side["x"], side["y"], 1), line["x"]))


def test_a_lone_row_across_the_break_does_not_void_a_line():
    # Below the break there are two values of x, one in a single row: sandwich's HC3 is NaN for the whole model.
    x = np.repeat(np.arange(9.0), [6, 1, 6, 5, 5, 5, 5, 5, 6])
    data = pd.DataFrame({"x": x, "y": abs(x - 2) + np.random.default_rng(0).normal(0, 0.1, len(x))})
    result = two_lines("y ~ x", data, inference="classic")
    assert result.summary["breakpoint"] == 2
    assert result.table["se"][1] == pytest.approx(regression("y ~ x", data[x >= 2], errors="hc3").table["se"][1])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("before ~ I(age %% 3)", "only 3 distinct values"),
        ("before ~ age + I(age^2)", r"remove I\(age\^2\)"),
        ("before ~ age * sex", "remove age:sex"),
        ("before ~ age + twice", "remove twice"),
        ("before ~ sex + age", "not a single number"),
        ("before ~ 0 + age", "intercept"),
        ("before ~ 1", "y ~ x"),
        ("twice ~ age", "exactly"),
        ("before ~ rare", "percentiles"),
    ],
)
def test_unfit_requests_are_refused(people, formula, message):
    with pytest.raises(RlmemError, match=message):
        two_lines(formula, people.assign(rare=np.maximum(np.arange(70) - 65, 0)))


def test_the_default_is_the_t_test_of_each_side_with_its_allowance(people):
    classic, default = (two_lines("before ~ age", people, inference=way).table for way in ("classic", "small_sample"))
    assert_allclose(
        default[["estimate", "se", "df"]], np.transpose([classic["estimate"], 1.1 * classic["se"], classic["n"] - 2])
    )
