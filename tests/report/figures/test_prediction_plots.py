"""Predictions are checked against cell means, and against the coefficients by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import rlmem
from rlmem.report.figures.check_plots import quantile_residuals, residuals
from rlmem.report.figures.prediction_plots import marginal, predictions


@pytest.fixture(scope="module")
def trials():
    """The effect of x crosses over with `cue`, and three trials in four are gains."""
    random = np.random.default_rng(3)
    rows = pd.DataFrame({"id": np.arange(24).repeat(80), "cue": ["gain", "gain", "gain", "loss"] * 480})
    rows = rows.assign(x=random.uniform(-1, 1, len(rows)), z=random.normal(5, 1, len(rows)), old=rows.id % 3 == 0)
    eta = rows.x * np.where(rows.cue == "gain", 1.5, -1.5) + random.normal(0, 0.5, 24)[rows.id]
    noisy = eta + random.logistic(size=len(rows))
    return rows.assign(y=noisy, hit=(noisy > 0) * 1, rating=np.digitize(noisy, [-1, 1]))


@pytest.fixture(scope="module")
def logistic(trials):
    return rlmem.mixed_model("hit ~ x * cue + z + (1 | id)", trials, "binomial")


def test_a_factor_that_interacts_gets_a_line_for_each_level(logistic):
    (panel,) = predictions(logistic, "x")
    rises = panel.layers[1].table.groupby("series").y.agg(lambda y: y.iloc[-1] - y.iloc[0])
    assert rises["gain"] > 0.4
    assert rises["loss"] < -0.4


def test_other_factors_are_averaged_on_the_link_scale_and_the_caption_says_so(logistic, trials):
    b = logistic.table.set_index("term").estimate
    curve = predictions(logistic, "x", average="cue")[0].layers[0].table
    slope = b["x"] + b["x:cueloss"] / 2
    expected = special.expit(b["(Intercept)"] + b["cueloss"] / 2 + b["z"] * trials.z.mean() + slope * curve.x)
    np.testing.assert_allclose(curve.y, expected)
    caption = rlmem.plot(logistic, "predictions", x="x", average="cue", labels={"cue": "Cue"}).caption
    assert "averaged over Cue, with equal weights" in caption
    assert f"Held at the mean: z = {trials.z.mean():.4g}" in caption
    assert "the effect of x also varies with Cue" in caption


def test_a_value_beyond_the_data_is_called_an_extrapolation(logistic):
    caption = rlmem.plot(logistic, "predictions", x="x", at={"z": 50, "cue": "loss"}).caption
    assert "Held at cue = loss and z = 50." in caption
    assert "z beyond those in the data are extrapolated" in caption


def test_a_regression_gives_the_mean_of_its_cell_means(trials):
    fit = rlmem.regression("y ~ cue * old", trials, participant=False)
    points = predictions(fit, "cue", average="old")[0].layers[0].table
    cells = trials.groupby(["cue", "old"]).y.agg(["mean", "size"])
    se = fit.summary["sigma"] * np.sqrt((1 / cells["size"]).groupby("cue").sum()) / 2
    np.testing.assert_allclose(points.y, cells["mean"].groupby("cue").mean())
    np.testing.assert_allclose(points.high - points.y, stats.t.ppf(0.975, len(trials) - 4) * se)


def test_a_second_factor_that_interacts_gets_panels_with_one_y_axis(trials):
    fit = rlmem.mixed_model("y ~ x * cue * old + (1 | id)", trials)
    left, right = rlmem.plot(fit, "predictions", x="x").axes
    assert left.get_ylim() == right.get_ylim()
    for panel, old in zip(predictions(fit, "x"), (False, True), strict=True):
        curve = panel.layers[0].table
        expected = fit.predict(curve[["x"]].assign(cue=curve.series, old=old))
        np.testing.assert_allclose(curve[["y", "low", "high"]], expected[["estimate", "ci_low", "ci_high"]])


def test_an_ordinal_model_has_a_line_for_each_response(trials):
    fit = rlmem.mixed_model("rating ~ x * cue + (1 | id)", trials, "ordinal")
    gain, loss = predictions(fit, "x")
    assert (gain.title, loss.title) == ("cue: gain", "cue: loss")
    curve = loss.layers[0].table
    np.testing.assert_allclose(curve.y, fit.predict(pd.DataFrame({"x": curve.x.unique(), "cue": "loss"})).estimate)


def test_people_who_interact_are_averaged_and_not_named(trials):
    few = trials[trials.id < 4].assign(code=lambda rows: 7300 + rows.id)
    fit = rlmem.regression("y ~ x * factor(code)", few, participant=False)
    assert rlmem.plot(fit, "predictions", x="x", participant="code").axes[0].get_legend() is None
    assert "730" not in rlmem.plot(fit, "predictions", x="x", at={"code": 7301}, participant="code").caption
    for keys in ({"lines": "code"}, {"facet": "code"}):
        with pytest.raises(rlmem.RlmemError, match="would show IDs"):
            rlmem.plot(fit, "predictions", x="x", participant="code", **keys)


def test_marginal_means_are_drawn_as_probabilities(logistic):
    means = rlmem.marginal_means(logistic, "cue")
    (panel,) = marginal(means)
    assert panel.x_ticks == ["gain", "loss"]
    np.testing.assert_allclose(panel.layers[0].table.y, special.expit(means.table.estimate))


def test_residuals_of_the_right_model_are_standard_normal(logistic):
    assert stats.kstest(quantile_residuals(logistic, 1), "norm").pvalue > 0.05


def test_residuals_show_a_missing_curve(trials):
    counts = np.random.default_rng(1).poisson(np.exp(0.5 + 0.7 * trials.x + trials.x**2))
    worst = {}
    for formula in ("n ~ x + (1 | id)", "n ~ x + I(x^2) + (1 | id)"):
        fit = rlmem.mixed_model(formula, trials.assign(n=counts), "poisson")
        worst[formula] = residuals(fit)[0].layers[1].table.y.abs().max()
    wrong, right = worst.values()
    assert right < 0.25 < 0.4 < wrong


@pytest.mark.parametrize("formula", ["y ~ x * cue + (1 | id)", "y ~ x * cue * old + (1 | id)"])
def test_a_line_ends_where_its_own_data_do(trials, formula):
    fit = rlmem.mixed_model(formula, trials[(trials.cue == "gain") | (trials.x > 0.5)])
    for panel in predictions(fit, "x", order={"cue": ["loss", "gain"]}):
        ends = panel.layers[0].table.groupby("series").x.agg(["min", "max"])
        np.testing.assert_allclose(ends.loc[["gain", "loss"]], [[-1, 1], [0.5, 1]], atol=0.06)
        assert "Each line covers the values of x that its own data have." in panel.notes
