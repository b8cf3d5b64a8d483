import numpy as np
import pandas as pd
from scipy import stats

import rlmem
from rlmem.learning.checks import predictive
from rlmem.report.figures.check_plots import learning_curves


def test_the_band_of_people_who_guess_is_binomial(monkeypatch):
    """Both options always pay nothing, so on the first trial each of 40 people tosses a coin."""
    trials = pd.DataFrame({"id": np.arange(40).repeat(10), "trial": np.tile(np.arange(10), 40), "points": 0})
    trials = trials.assign(left="a", right="b", chosen=np.random.default_rng(1).choice(["a", "b"], 400))
    payoffs = {"a": {"values": [0]}, "b": {"values": [0]}}
    task = rlmem.Task(
        participant="id", trial="trial", options=["left", "right"], choice="chosen", outcome="points", payoffs=payoffs
    )
    given = pd.DataFrame({"id": range(40), "alpha": 0.3, "beta": 2.0})
    monkeypatch.setattr(predictive, "ROWS_AT_ONCE", 7000)  # so that the band is filled in pieces
    check = rlmem.predictive_check(
        rlmem.fit_learning(trials, "td", task, parameters=given), options=["a"], simulations=1500
    )
    observed, *_, band = (layer.table for layer in learning_curves(check)[0].layers)
    np.testing.assert_allclose(observed.y, trials.chosen.eq("a").groupby(trials.trial).mean())
    np.testing.assert_allclose(
        band[["low", "high"]].iloc[0], np.divide(stats.binom.interval(0.95, 40, 0.5), 40), atol=0.026
    )
