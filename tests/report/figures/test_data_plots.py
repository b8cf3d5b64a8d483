import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.report.figures.data_plots import boxes, means, scatter, trace

TRIALS = pd.DataFrame({"trial": [4, 3, 2, 1], "block": ["b", "b", "a", "a"], "y": [8.0, 8, 2, 2]})


def test_a_power_trend_finds_the_curve_behind_the_means():
    trial = np.arange(1, 15)
    data = pd.DataFrame({"trial": trial, "rate": 0.2 + 0.8 * trial**-1.3, "best": 1 / trial})
    _, curve, reference = means(data, "trial", "rate", trend="power", reference="best")[0].layers
    np.testing.assert_allclose(curve.table.y, 0.2 + 0.8 * curve.table.x**-1.3, atol=2e-3)
    np.testing.assert_allclose(reference.table.y, 1 / trial)
    with pytest.raises(rlmem.RlmemError, match="above 0"):
        means(data.assign(trial=trial - 1), "trial", "rate", trend="power")


def test_a_trace_breaks_between_blocks():
    line, rules = trace(TRIALS.assign(unknown=np.nan), "trial", lines=["y", "unknown"], block="block")[0].layers
    np.testing.assert_array_equal(line.table.y, [2, 2, np.nan, 8, 8])
    assert list(rules.table.x) == [2.5]


def test_a_trace_of_several_people_is_refused():
    with pytest.raises(rlmem.RlmemError, match="one participant"):
        trace(pd.concat([TRIALS, TRIALS]), "trial", points=["y"])


@pytest.mark.parametrize(("trend", "formula"), [("linear", "y ~ x"), ("quadratic", "y ~ x + I(x^2)")])
def test_a_trend_is_the_regression_with_its_band(trend, formula):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.uniform(8, 27, 12), "y": rng.normal(size=12)})
    band = scatter(data, "x", "y", trend=trend)[0].layers[1].table
    expected = rlmem.regression(formula, data).predict(band[["x"]])
    np.testing.assert_allclose(band[["y", "low", "high"]], expected[["estimate", "ci_low", "ci_high"]])


def test_means_weigh_each_participant_once_and_have_their_standard_error():
    data = pd.DataFrame({"id": [1, 1, 1, 2], "x": 0, "y": [1.0, 1, 1, 3]})
    point = means(data, "x", "y", group="id")[0].layers[0].table.iloc[0]
    assert [point.low, point.y, point.high] == pytest.approx([1, 2, 3])


def test_whiskers_reach_one_and_a_half_boxes():
    box, outliers = boxes(pd.DataFrame({"y": [-4.5, 1, 2, 3, 4, 5, 6, 7, 12]}), ["y"])[0].layers
    assert box.table.iloc[0][["low", "q1", "y", "q3", "high"]].tolist() == [1, 2, 4, 6, 12]
    assert outliers.table.y.tolist() == [-4.5]
