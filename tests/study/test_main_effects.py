"""A claim is judged by the main effect, so what a factor's levels are called changes nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import append, edit
from rlmem.report.document import Finding
from rlmem.report.text.exhibits import exhibits_of
from rlmem.report.text.sentences import judge, main_effect

TEST = ["estimate", "se", "df", "p", "ci_low", "ci_high"]


def crossed(seed, labels="abc"):
    """The slope of x is 0.6, -0.9 and -0.9 at the three levels of cue."""
    random, n = np.random.default_rng(seed), 900
    person, x, cue = np.arange(n) // 30, random.normal(size=n), random.choice(3, n, p=[0.5, 0.3, 0.2])
    side = random.choice(["left", "right"], n)
    y = random.normal(size=30)[person] + np.array([0.6, -0.9, -0.9])[cue] * x + 0.5 * (side == "right")
    y += random.normal(size=n)
    return pd.DataFrame({"id": person, "x": x, "cue": np.array([*labels])[cue], "side": side, "y": y, "hit": y > 0})


def judged_row(fit, term):
    return main_effect(fit, fit.table.set_index("term", drop=False).loc[term])[TEST].to_numpy(dtype=float)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("analysis", "formula", "family"),
    [
        ("regression", "y ~ x * cue * side", "gaussian"),
        ("regression", "y ~ 0 + cue * x + cue * side", "gaussian"),
        ("regression", "hit ~ x * cue * side", "binomial"),
        ("mixed_model", "y ~ x * cue * side + (1 | id)", "gaussian"),
        ("mixed_model", "hit ~ x * cue + side * cue + (1 | id)", "binomial"),
    ],
)
def test_no_order_of_the_labels_changes_a_verdict(analysis, formula, family, seed):
    fit = getattr(rlmem, analysis)
    # Under sum contrasts the coefficient is itself the average, by another route.
    centred = fit(formula, crossed(seed), family=family, contrasts="sum")
    expected = centred.table.set_index("term").loc["x", TEST].to_numpy(dtype=float)
    sides = []
    for labels in ("abc", "bac", "cba"):
        result = fit(formula, crossed(seed, labels), family=family)
        np.testing.assert_allclose(judged_row(result, "x"), expected, rtol=2e-3)
        assert judge(Finding("", "model", "x", "negative"), result).status == "Supported"
        assert judge(Finding("", "model", "x", "positive"), result).status == "Contradicted"
        sides.append(judged_row(result, "sideright"))
    np.testing.assert_allclose(sides[1:], [sides[0]] * 2, rtol=2e-3)


def test_the_average_slope_is_the_mean_of_the_slopes_fitted_apart():
    data = crossed(1)
    apart = [np.polyfit(rows.x, rows.y, 1)[0] for _, rows in data.groupby("cue")]
    assert judged_row(rlmem.regression("y ~ x * cue", data), "x")[0] == pytest.approx(np.mean(apart))


def test_a_whole_term_of_one_coefficient_has_its_estimate_but_takes_no_direction():
    fit = rlmem.regression("y ~ side * cue", crossed(1))
    assert judge(Finding("", "model", "side"), fit).evidence.startswith('For "right" against "left": b = 0.')
    with pytest.raises(rlmem.RlmemError, match='Name the term "sideright"'):
        judge(Finding("", "model", "side", "positive"), fit)


def test_results_that_were_saved_without_main_effects_say_what_they_judge():
    fit = rlmem.regression("y ~ x * cue", crossed(1))
    old = replace(fit, details={name: table for name, table in fit.details.items() if name != "main_effects"})
    assert 'at cue "a", and not a main effect' in judge(Finding("", "model", "x"), old).evidence


def test_tables_and_figures_say_where_a_coefficient_holds():
    report = rlmem.make_report({"Model": rlmem.mixed_model("y ~ x * side + (1 | id)", crossed(1))})
    terms, coefficients = exhibits_of(report)["result1"].tables
    names = ["x (at side = left)", "side (right vs. left)", "x × side (right vs. left)"]
    assert terms.printed.rows[0][0] == "x"
    assert [row[0] for row in coefficients.printed.rows[1:]] == names
    assert report.figures["result1.figure"].panels[0].y_ticks == names


def test_corrected_models_and_specifications_do_not_depend_on_the_labels_either(lab):
    study = lab / "study.toml"
    edit(study, "where(pe > 0, 1, -1)", "where(pe > 0, 'good', 'poor')")
    append(study, '[analyses.fixed]\nkind = "corrected_model"\nfit = "recognition"')
    append(study, '[robustness.r]\nanalysis = "recognition"\nterm = "size"\n[robustness.r.choices.labels]\nown = {}')
    append(study, "other.joins.trials.columns.valence = \"where(pe > 0, 'good', 'bad')\"")
    curve = rlmem.specification_curve(study, jobs=1).table[TEST].to_numpy()
    first = rlmem.run_study(study, jobs=1)
    edit(study, "'poor'", "'bad'")
    second = rlmem.run_study(study, jobs=1)
    np.testing.assert_allclose(curve, [judged_row(first["recognition"], "size")] * 2, rtol=2e-3)
    for name in ("recognition", "fixed"):
        np.testing.assert_allclose(judged_row(first[name], "size"), judged_row(second[name], "size"), rtol=2e-3)
        whole = first[name].details["anova"].set_index("term").p["size"]
        assert judged_row(first[name], "size")[3] == pytest.approx(whole, rel=1e-3)


def test_a_simple_slope_is_claimed_by_its_row():
    slopes = rlmem.simple_slopes(rlmem.regression("y ~ x * cue", crossed(1)), "x", by="cue")
    assert judge(Finding("", "slopes", "x | cue = a", "positive"), slopes).status == "Supported"


def with_trait(labels):
    """The slope of a person's trait is 0.8, -0.4 and -0.4 at the three levels of cue, and so 0 on average."""
    data, random = crossed(1, labels), np.random.default_rng(3)
    trait = random.normal(size=30)[data.id]
    slopes = data.cue.map(dict(zip(labels, [0.8, -0.4, -0.4], strict=True)))
    y = slopes * trait + 0.3 * random.normal(size=30)[data.id] + random.normal(size=len(data))
    return data.assign(trait=trait - trait.mean(), y=y)


RETESTS = {
    "bootstrap": (lambda fit: rlmem.parametric_bootstrap(fit, resamples=200, jobs=1), "Not supported"),
    "permutation": (
        lambda fit: rlmem.permutation_test(fit, "trait", "trait", permutations=99, jobs=1),
        "Not supported",
    ),
    "equivalence": (lambda fit: rlmem.equivalence_test(fit, 0.3), "Supported"),
}


@pytest.mark.parametrize("kind", RETESTS)
def test_no_order_of_the_labels_changes_the_verdict_of_a_further_test(kind):
    (retest, status), formula = RETESTS[kind], "y ~ trait * cue + (1 | id)"
    expected = (
        retest(rlmem.mixed_model(formula, with_trait("abc"), contrasts="sum")).table.set_index("term").loc["trait"]
    )
    for labels in ("abc", "bac"):
        result = retest(rlmem.mixed_model(formula, with_trait(labels)))
        row = main_effect(result, result.table.set_index("term", drop=False).loc["trait"])
        np.testing.assert_allclose(row[expected.index].astype(float), expected.astype(float), rtol=2e-3, atol=1e-6)
        assert judge(Finding("", "check", "trait"), result).status == status


@pytest.mark.parametrize("kind", RETESTS)
def test_the_table_that_a_further_test_cites_has_its_main_effect(kind):
    fit = rlmem.mixed_model("y ~ trait * cue + (1 | id)", with_trait("abc"))
    printed = exhibits_of(rlmem.make_report({"Check": RETESTS[kind][0](fit)}))["result1"].tables[0].printed
    term, estimate, *_ = printed.rows[0]
    assert term == "trait"
    assert float(estimate.replace("−", "-")) == pytest.approx(judged_row(fit, "trait")[0], abs=0.006)


@pytest.mark.parametrize("screened", [False, True])
def test_influence_follows_the_main_effect(screened, monkeypatch):
    if screened:
        monkeypatch.setattr("rlmem.mixed.refit.influence.ALWAYS_EXACT", 10)
    formula = "y ~ trait * cue + (1 | id)"
    expected = rlmem.influence(rlmem.mixed_model(formula, with_trait("abc"), contrasts="sum"), "trait", exact=True)
    for labels in ("abc", "bac"):
        result = rlmem.influence(rlmem.mixed_model(formula, with_trait(labels)), "trait", jobs=1)
        pd.testing.assert_frame_equal(result.table, expected.table, rtol=2e-3)
        assert 'its average over the levels of "cue"' in result.summary["conclusion"]


def test_the_effect_at_one_level_is_followed_by_nesting():
    plain = rlmem.mixed_model("y ~ trait * cue + (1 | id)", with_trait("abc"))
    nested = rlmem.influence(rlmem.mixed_model("y ~ cue / trait + (1 | id)", with_trait("abc")), "cuea:trait", jobs=1)
    assert nested.table.estimate[0] == pytest.approx(plain.table.set_index("term").estimate["trait"], rel=1e-4)


def test_a_check_says_where_its_effect_holds():
    fit = rlmem.mixed_model("y ~ trait * cue + (1 | id)", with_trait("abc"))
    planned = rlmem.power(fit, "trait", simulations=20, jobs=1)
    assert 'holds at cue "a", and is no main effect' in planned.summary["conclusion"]
    shifted = rlmem.mixed_model("y ~ trait * cue * x + (1 | id)", with_trait("abc").assign(x=lambda t: t.x + 10))
    evidence = judge(Finding("", "check", "trait"), rlmem.equivalence_test(shifted, 0.3)).evidence
    assert "This is the effect at x = 0, and not a main effect." in evidence


def test_a_finding_that_a_check_cannot_answer_is_refused():
    small = rlmem.equivalence_test(rlmem.mixed_model("y ~ trait * cue + (1 | id)", with_trait("abc")), 0.3)
    with pytest.raises(rlmem.RlmemError, match="whatever its sign"):
        judge(Finding("", "check", "trait", "positive"), small)
    with pytest.raises(rlmem.RlmemError, match="has several tests, so name one"):
        judge(Finding("", "check"), small)


def test_a_bootstrap_does_not_support_what_rests_on_a_missing_slope():
    data, random = crossed(1), np.random.default_rng(5)
    slopes = np.tile([1.2, -0.8], 15)
    fit = rlmem.mixed_model("y ~ x + (1 | id)", data.assign(y=slopes[data.id] * data.x + random.normal(size=len(data))))
    result = rlmem.parametric_bootstrap(fit, resamples=200, jobs=1)
    assert result.table.p[1] < 0.05
    assert judge(Finding("", "check", "x"), result).status == "Undecided"
