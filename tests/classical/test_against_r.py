"""R's answers, stored by scripts/classical_reference.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rlmem

pytestmark = pytest.mark.filterwarnings("error")
R = json.loads(Path(__file__).with_name("expected.json").read_text(encoding="utf-8"))


def assert_columns(actual, expected, rtol=1e-7):
    for name, values in expected.items():
        assert_allclose(actual[name], values, rtol=rtol, atol=1e-12, err_msg=name)


def disguised(data):
    """The same table, shuffled, with a repeated index and nullable and categorical types."""
    return data.convert_dtypes().astype({"site": "category"}).sample(frac=1, random_state=1).set_axis([0] * len(data))


@pytest.mark.parametrize("prepare", [pd.DataFrame.copy, disguised])
@pytest.mark.parametrize("case", R["tests"], ids=lambda case: case["call"])
def test_tests_agree_with_r(people, case, prepare):
    data = prepare(people.head(case["rows"]))
    untouched = data.copy()
    result = getattr(rlmem, case["call"])(data, **case["arguments"])
    assert_columns(result.table, case["expected"])
    pd.testing.assert_frame_equal(data, untouched)
    json.dumps(result.summary, allow_nan=False)


@pytest.mark.parametrize("prepare", [pd.DataFrame.copy, disguised])
@pytest.mark.parametrize("case", R["regressions"], ids=lambda case: case["formula"])
def test_regression_agrees_with_lm(people, case, prepare):
    fit = rlmem.regression(case["formula"], prepare(people))
    assert list(fit.table["term"]) == case["term"]
    columns = ["estimate", "se", "statistic", "p", "ci_low", "ci_high"]
    assert_columns(fit.table.dropna(subset="estimate"), {name: case[name] for name in columns})
    assert_columns(fit.details["sequential"], case["sequential"], rtol=1e-6)
    assert_columns(fit.summary, case["summary"])
    assert_columns(fit.predict(people.head(4)), case["predicted"])
    robust = rlmem.regression(case["formula"], prepare(people), errors="hc3")
    assert_allclose(robust.table["se"].dropna(), case["hc3"])
    json.dumps(fit.summary, allow_nan=False)


def test_nested_fits_agree_with_anova_on_the_shared_rows(people):
    expected = dict(R["nested"])
    formulas = expected.pop("formulas")
    result = rlmem.compare_regressions([rlmem.regression(formula, people) for formula in reversed(formulas)])
    assert_columns(result.table, expected)
    assert list(result.table["term"]) == formulas[1:]
    assert "68 that they share" in result.notes[0]


def test_descriptives_agree_with_r(people):
    assert_columns(rlmem.describe(disguised(people), "iq", by="site").table, R["described"])


@pytest.mark.parametrize("case", R["two_lines"])
def test_two_lines_and_its_smooth_agree_with_mgcv(case):
    data = pd.DataFrame(case["data"])
    result = rlmem.two_lines("y ~ x + w" if "w" in data else "y ~ x", data, inference="classic")
    smooth = result.details["smooth"].iloc[::10]
    assert np.abs((smooth["y"] - case["smooth"]) / case["se"]).max() < 0.01
    assert_allclose(smooth["se"], case["se"], rtol=0.01)
    assert result.summary["breakpoint"] == pytest.approx(case["breakpoint"], abs=1e-6)
    assert_columns(result.table, {"estimate": case["slope"], "statistic": case["z"]}, rtol=1e-6)
