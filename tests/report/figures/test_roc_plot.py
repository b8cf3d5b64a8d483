import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.report.figures.result_plots import roc


def test_the_normal_scores_of_an_roc_curve_have_the_slope_of_the_ratio_of_spreads():
    random = np.random.default_rng(1)
    old = np.tile([0, 1], 10_000)
    strength = np.where(old, random.normal(1, 1.25, len(old)), random.normal(size=len(old)))
    trials = pd.DataFrame({"id": np.arange(20).repeat(1000), "old": old, "sure": np.digitize(strength, [-1, 0, 1, 2])})
    points = roc(rlmem.roc(trials, participant="id", item="old", rating="sure"), z=True)[0].layers[1].table
    assert np.polyfit(points.x, points.y, 1) == pytest.approx([0.8, 0.8], abs=0.04)
