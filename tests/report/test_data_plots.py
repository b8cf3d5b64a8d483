import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.report.data_plots import means, trace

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
