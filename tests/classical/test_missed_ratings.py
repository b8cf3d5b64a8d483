"""A code for no response that continues the scale is told from a rating by the items that it falls on."""

import numpy as np
import pandas as pd
import pytest

import rlmem

COLUMNS = {"participant": "id", "item": "old"}
ANALYSES = [
    lambda data, top: rlmem.roc(data, rating="sure", **COLUMNS),
    lambda data, top: rlmem.unequal_variance(data, rating="sure", **COLUMNS),
    lambda data, top: rlmem.d_prime(data, response="sure", old_responses=[top - 1, top], **COLUMNS),
]


def ratings(lowest, code=None, missed=0.05):
    random, old = np.random.default_rng(3), np.arange(2000) % 2
    sure = lowest + np.digitize(old + random.normal(size=2000), [-0.2, 0.5, 1.2])
    if code is not None:
        sure[random.random(2000) < missed] = code
    return pd.DataFrame({"id": np.arange(2000) // 200, "old": old, "sure": sure})


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize(("lowest", "code", "missed"), [(1, 0, 0.05), (1, 0, 0.002), (0, -1, 0.05), (1, 5, 0.1)])
def test_a_code_beside_the_scale_is_refused(analysis, lowest, code, missed):
    with pytest.raises(rlmem.RlmemError, match=f'"{code}" was given to .* code for no response'):
        analysis(ratings(lowest, code, missed), lowest + 3)


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("lowest", [0, -1])
def test_a_scale_may_start_at_zero_or_below(analysis, lowest):
    pd.testing.assert_frame_equal(analysis(ratings(lowest), lowest + 3).table, analysis(ratings(1), 4).table)


def test_a_stated_order_is_believed():
    assert rlmem.roc(ratings(1, 0), rating="sure", order=range(5), **COLUMNS).summary["n"] == 2000
