"""A model that leaves out participants, or their slopes, gives no false certainty."""

import numpy as np
import pandas as pd
import pytest

import rlmem


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(3)
    rows = pd.DataFrame({"subj_idx": np.repeat(range(20), 60), "item": list(range(60)) * 20, "x": [-0.5, 0.5] * 600})
    slopes = random.normal(size=20)
    own = (slopes - slopes.mean())[rows.subj_idx] * rows.x + random.normal(size=20)[rows.subj_idx]
    return rows.assign(y=own + random.normal(0, 0.3, 1200))


def test_a_model_without_its_participants_is_refused_unless_they_go_by_another_name(data):
    with pytest.raises(rlmem.RlmemError, match=r"Add \(1 \| subj_idx\)"):
        rlmem.mixed_model("y ~ x + (1 | item)", data)
    assert rlmem.mixed_model("y ~ x + (1 | code)", data.assign(code=data.subj_idx + 100)).summary["n"] == 1200


def test_equivalence_allows_for_a_missing_slope(data):
    lacking, full = (
        rlmem.equivalence_test(rlmem.mixed_model(f"y ~ x + ({effects} | subj_idx)", data), bounds=0.15)
        for effects in ("1", "1 + x")
    )
    assert full.table.p[0] > 0.05
    assert lacking.table.p[0] == pytest.approx(full.table.p[0], rel=1e-3)
