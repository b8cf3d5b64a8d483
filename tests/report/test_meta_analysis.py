"""Expected values are metafor's, from scripts/meta_reference.R."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import lab_trials
from rlmem.core.numerics.p_values import term_columns

ERRORS = [0.12, 0.08, 0.20, 0.15, 0.10]
VARIED, ALIKE = [0.42, 0.10, -0.05, 0.66, 0.31], [0.30, 0.28, 0.35, 0.31, 0.25]


def studies(estimates, unit=1.0):
    return [
        rlmem.Result(table=pd.DataFrame(term_columns(["x"], estimate * unit, se * unit, np.inf)))
        for estimate, se in zip(estimates, ERRORS, strict=True)
    ]


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
@pytest.mark.parametrize(
    ("estimates", "random", "common", "heterogeneity"),
    [
        (VARIED, [0.29410876, 0.11689949, 0.06564219, -0.03045626], 0.26288225, [0.05147378, 15.538106, 0.74256837]),
        (ALIKE, [0.28372583, 0.05030662, 0.00486526, 0.14405227], 0.28372583, [0, 0.27479252, 0]),
    ],
)
def test_it_agrees_with_metafor_in_any_unit(estimates, random, common, heterogeneity, unit):
    found = rlmem.meta_analysis(studies(estimates, unit), "x")
    row, summary = found.table.iloc[0], found.summary
    assert [row.estimate / unit, row.se / unit, row.p, row.ci_low / unit] == pytest.approx(random, abs=1e-7)
    assert found.details["common_effect"].estimate[0] / unit == pytest.approx(common)
    assert [(summary["tau"] / unit) ** 2, summary["q"], summary["i2"]] == pytest.approx(heterogeneity, abs=1e-6)


def test_the_order_of_the_studies_changes_nothing():
    forward, backward = (rlmem.meta_analysis(studies(VARIED)[::step], "x").table for step in (1, -1))
    pd.testing.assert_frame_equal(forward, backward)


def halves(first, second, **settings):
    trials = lab_trials().assign(ms=lambda rows: 1000 * rows.rt, when=lambda rows: rows.trial)
    early = trials.id < "gus"
    return [
        rlmem.mixed_model(f"{first} + (1 | id)", trials[early], **settings),
        rlmem.mixed_model(f"{second} + (1 | id)", trials[~early]),
    ]


def test_saved_studies_are_pooled_whatever_they_call_the_term(tmp_path):
    fits = halves("rt ~ scale(trial) * points", "rt ~ points * scale(when)")
    reports = [rlmem.make_report({"Times": fit}) for fit in fits]
    rlmem.save_report(reports[0], tmp_path, jobs=1)
    terms = {"Saved": "scale(trial):points", "In hand": "scale(when):points"}
    found = rlmem.meta_analysis({"Saved": tmp_path, "In hand": reports[1]}, terms, analysis="result1")
    assert found.details["studies"].estimate.tolist() == [fit.table.estimate.iloc[-1] for fit in fits]


@pytest.mark.parametrize(
    ("first", "second", "settings", "terms", "message"),
    [
        ("old ~ trial", "old ~ trial", {"family": "binomial"}, ("trial", "trial"), "link is logit"),
        ("rt ~ scale(trial)", "rt ~ trial", {}, ("scale(trial)", "trial"), r"term is scale\(trial\)"),
        ("log(rt) ~ trial", "rt ~ trial", {}, ("trial", "trial"), r"outcome is log\(rt\)"),
        ("ms ~ trial", "rt ~ trial", {}, ("trial", "trial"), "residual SD"),
    ],
)
def test_estimates_on_different_scales_are_refused(first, second, settings, terms, message):
    with pytest.raises(rlmem.RlmemError, match=f"different scales: the {message}"):
        rlmem.meta_analysis(halves(first, second, **settings), dict(zip(["Study 1", "Study 2"], terms, strict=True)))


def test_regressions_on_different_scales_are_refused():
    people = lab_trials().groupby("id")[["rt", "old"]].mean()
    with pytest.raises(rlmem.RlmemError, match="different scales"):
        rlmem.meta_analysis([rlmem.regression(f"{outcome} ~ old", people) for outcome in ("rt", "log(rt)")], "old")


def test_a_study_does_not_count_twice():
    with pytest.raises(rlmem.RlmemError, match="same result"):
        rlmem.meta_analysis(studies(VARIED) + studies(VARIED)[:1], "x")


def test_a_term_that_answers_another_question_is_refused():
    with pytest.raises(rlmem.RlmemError, match="the effect at points"):
        rlmem.meta_analysis(halves("rt ~ trial * points", "rt ~ trial"), "trial")
    plugged, other = studies(VARIED)[:2]
    with pytest.raises(rlmem.RlmemError, match="the model is not corrected"):
        rlmem.meta_analysis([plugged, replace(other, kind="corrected_model")], "x")
    trials = lab_trials().assign(third=lambda rows: np.array(["a", "b", "c"])[rows.trial % 3])
    fits = [
        rlmem.mixed_model("rt ~ third + (1 | id)", rows, reference={"third": level})
        for level, (_, rows) in zip("ac", trials.groupby(trials.id < "gus"), strict=True)
    ]
    with pytest.raises(rlmem.RlmemError, match=r"b against a .* b against c"):
        rlmem.meta_analysis(fits, "thirdb")
