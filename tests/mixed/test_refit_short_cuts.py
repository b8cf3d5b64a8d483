"""The compiled search of small refits, and the approximation in `influence`, against full fits."""

import numpy as np
import pandas as pd
import pytest

import rlmem
from mixed.studies import R_CASES, said, study
from rlmem.core.seeds import stream
from rlmem.mixed import native
from rlmem.mixed.engine import linear
from rlmem.mixed.fit.prediction import draw
from rlmem.mixed.refit import influence, screening
from rlmem.mixed.refit.one_step import one_steps


def assert_same_fit(quick, full):
    weights = np.eye(len(full.coefficients))
    errors = np.sqrt(full.variances(weights))
    assert (quick.singular, quick.converged) == (full.singular, full.converged)
    assert quick.loglik == pytest.approx(full.loglik, abs=1e-7)
    np.testing.assert_allclose(quick.coefficients / errors, full.coefficients / errors, atol=1e-4)
    np.testing.assert_allclose(np.sqrt(quick.variances(weights)), errors, rtol=1e-4)
    np.testing.assert_allclose(quick.df(weights), full.df(weights), rtol=0.01)
    assert quick.extras == pytest.approx(full.extras, rel=1e-4)
    for ours, theirs in zip(quick.random, full.random, strict=True):
        np.testing.assert_allclose(ours.covariance, theirs.covariance, atol=1e-4)


@pytest.mark.parametrize(
    ("random", "settings"),
    [
        ("(1 | trial)", {"inference": "classic"}),
        ("(w | id)", {"weights": "weight"}),
        ("(w + block || id) + offset(w)", {"reml": False}),
        ("(x | id) + (w | item)", {"reml": False, "inference": "classic"}),
        ("(1 | id/block)", {"inference": "kenward_roger"}),
    ],
)
def test_a_refit_reaches_the_optimum_of_a_full_fit(monkeypatch, random, settings):
    fit = rlmem.mixed_model(f"gaussian ~ x + group + {random}", study().eval("weight = 1 + trial"), **settings)
    models = [fit.model.with_response(draw(fit.model, fit.estimates, stream(1, number))) for number in range(12)]
    full = [native.estimate(model) for model in models]
    assert any(each.singular for each in full)
    monkeypatch.delattr(linear, "maximise")
    for model, expected in zip(models, full, strict=True):
        assert_same_fit(native.estimate(model, is_refit=True), expected)


@pytest.mark.parametrize("outlier", [2.2, 2.6, 3.0, 3000])
def test_a_refit_finds_the_higher_of_two_peaks(outlier):
    data = pd.DataFrame({"id": [0] * 40 + [1] * 40 + [2, 3], "x": [1, 1, -1, -1] * 20 + [0, 0]})
    fit = rlmem.mixed_model("y ~ x + (1 | id)", data.assign(y=[1, -1] * 40 + [outlier, -outlier]))
    assert native.estimate(fit.model, is_refit=True).loglik == pytest.approx(fit.summary["loglik"], abs=1e-7)


@pytest.mark.parametrize("case", ["unequal", "thin"])
def test_a_refit_finds_the_higher_of_two_peaks_with_a_slope(case):
    data = pd.read_csv(R_CASES.with_name("two_peaks.csv")).query("case == @case")
    fit = rlmem.mixed_model("y ~ x + I(id %% 2) + (x || id)", data, reml=False, inference="classic")
    assert native.estimate(fit.model, is_refit=True).loglik == pytest.approx(fit.summary["loglik"], abs=1e-7)


def test_without_a_person_a_balanced_mean_is_that_of_the_others():
    data = study(120, 6)
    fit, means = rlmem.mixed_model("gaussian ~ 1 + (1 | id)", data), data.groupby("id").gaussian.mean().to_numpy()
    steps = one_steps(fit.model, fit.estimates, data["id"].to_numpy(), np.eye(1))
    others = np.array([np.delete(means, person) for person in range(120)])
    np.testing.assert_allclose(steps.shifts[:, 0], others.mean(axis=1) - means.mean(), atol=1e-5)
    errors = others.std(axis=1, ddof=1) / np.sqrt(119)
    np.testing.assert_allclose(steps.widenings[:, 0] * fit.table.se[0], errors, rtol=0.005)


@pytest.fixture
def approximating(monkeypatch):
    """With so few people the exact refits are quick, and the approximation is at its worst."""
    monkeypatch.setattr(influence, "ALWAYS_EXACT", 0)


def assert_agree(fit, term):
    ours, exact = (rlmem.influence(fit, term, participant="id", exact=each, jobs=1) for each in (False, True))
    pd.testing.assert_frame_equal(ours.table, exact.table)
    rows, truth = ours.details["participants"], exact.details["participants"]
    pd.testing.assert_frame_equal(rows[rows.exact], truth[rows.exact])
    assert rows.singular[~rows.exact].isna().all()
    assert rows.decisive.equals(truth.decisive) and rows.exact[rows.decisive].all() and truth.exact.all()
    np.testing.assert_allclose(rows.dfbetas, truth.dfbetas, atol=0.02)
    np.testing.assert_allclose(rows.se, truth.se, rtol=0.02)
    assert ours.summary["exact"] == rows.exact.sum() and ours.summary["conclusion"] == exact.summary["conclusion"]
    return ours, rows


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("I(1000 * gaussian) ~ x + group + offset(w) + (x | id) + (1 | id:block)", {"weights": "weight"}),
        ("gaussian ~ x + group + (x | id) + (1 | item)", {}),
        ("binomial ~ x + group + (1 | id)", {"family": "binomial"}),
        ("ordinal ~ x + group + (1 | id) + (1 | item)", {"family": "ordinal", "inference": "classic"}),
    ],
)
def test_approximate_rows_are_marked_and_close_to_refits(approximating, formula, settings):
    data = study(50, 12).eval("weight = 1 + trial % 3").sample(frac=0.9, random_state=0)
    result, rows = assert_agree(rlmem.mixed_model(formula, data, **settings), "group")
    assert rows.exact.sum() < 35 and said(result, f"{(~rows.exact).sum()} of the 50 participants have approximate rows")


@pytest.mark.parametrize(("slope", "noise"), [(40, 0), (0, 200)])
def test_one_wild_person_is_refitted(approximating, slope, noise):
    """One makes an effect. The other hides one, without moving its estimate."""
    data = study(60, 8)
    data["w"] = np.tile([1, -1], 240)
    own = slope * data["w"] + noise * np.tile([1, 1, -1, -1], 120)
    data["y"] = data["gaussian"] + (noise > 0) * 0.5 * data["w"] + own * (data["id"] == 7)
    _, rows = assert_agree(rlmem.mixed_model("y ~ w + (1 | id)", data, inference="classic"), "w")
    assert rows.query("decisive").id.tolist() == [7] and not rows.exact.all()


def test_everyone_who_tips_a_borderline_test_is_refitted(approximating):
    data = study(60, 8)
    row = rlmem.mixed_model("gaussian ~ group + (1 | id)", data).table.iloc[1]
    data["y"] = data["gaussian"] - (data["group"] == "patient") * (row.ci_low - 0.1 * row.se)
    _, rows = assert_agree(rlmem.mixed_model("y ~ group + (1 | id)", data), "group")
    assert rows.decisive.sum() > 10 and not rows.exact.all()


def test_a_person_without_whom_there_is_no_fit_is_found(approximating):
    data = study(60, 8).assign(rare=lambda rows: rows["id"] == 3)
    result = rlmem.influence(rlmem.mixed_model("gaussian ~ rare + (1 | id)", data), jobs=1)
    assert result.details["participants"].query("failure != ''").id.tolist() == [3]


def test_everyone_is_refitted_where_the_approximation_is_poor_or_absent(approximating, monkeypatch):
    data = study(20, 8)
    serial = rlmem.mixed_model("gaussian ~ x + (1 | id)", data, ar1=("trial", "id"))
    assert rlmem.influence(serial, jobs=1).summary["exact"] == 20

    def misleading(*arguments):
        steps = one_steps(*arguments)
        return steps._replace(shifts=-steps.shifts)

    monkeypatch.setattr(screening, "one_steps", misleading)
    assert rlmem.influence(rlmem.mixed_model("gaussian ~ x + (1 | id)", study(60, 8)), jobs=1).summary["exact"] == 60


def test_refits_do_not_depend_on_the_workers():
    fit = rlmem.mixed_model("gaussian ~ x + (w | id)", study(110, 6))
    one, two = (rlmem.influence(fit, jobs=jobs).details["participants"] for jobs in (1, 2))
    assert one.equals(two) and not one.exact.all()
    one, two = (rlmem.parametric_bootstrap(fit, resamples=100, jobs=jobs).draws for jobs in (1, 2))
    assert one.equals(two)
