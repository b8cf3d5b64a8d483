"""A significant within-person effect whose random slope is missing, from the fit to the report."""

import numpy as np
import pytest
from scipy import stats

import rlmem
from mixed.studies import said, study


def people_differ(effect=0.3, spread=1.0):
    """Their own effects of the cue have exactly this mean and SD."""
    data, generator = study(12, 48), np.random.default_rng(1)
    data["cue"] = np.where(data["block"], "loss", "gain")
    own = effect + spread * stats.zscore(generator.normal(size=12))
    noise = generator.normal(size=len(data))
    noise -= data.assign(noise=noise).groupby(["id", "cue"])["noise"].transform("mean") * (spread > 0)
    data["y"] = np.sin(data["id"]) + own[data["id"]] * (data["block"] - 0.5) + noise
    return data.assign(hit=data["y"] > 0)


def test_the_test_that_the_slope_ends_is_marked_wherever_it_appears():
    data = people_differ()
    fit = rlmem.mixed_model("y ~ cue + (1 | id)", data)
    means = data.pivot_table("y", "id", "cue")
    paired = stats.ttest_rel(means["loss"], means["gain"]).pvalue
    tables = [
        fit.table,
        fit.details["anova"],
        rlmem.anova(fit).table,
        rlmem.marginal_contrasts(fit, "cue").table,
        rlmem.compare_models([fit.refit(formula="y ~ 1 + (1 | id)"), fit]).table,
    ]
    for table in tables:
        assert table["p"].iloc[-1] < 0.01
        assert table["p_with_slope"].iloc[-1] == pytest.approx(paired, rel=1e-3)
    assert set(fit.details["slopes"]["random"]) == {"(1 + cue | id)"}
    assert "(1 + cue | id)" in fit.caveats[0]


def test_a_cross_level_effect_needs_the_slope_of_its_within_person_part():
    data = people_differ(0, 0.01)
    data["y"] += np.array([2, 1, -2, 2, 1, 3, 0, -1, -2, 1.5, 0, 1])[data["id"]] * (data["block"] - 0.5)
    data["hit"] = data["y"] > 0
    fit = rlmem.mixed_model("hit ~ group * cue + (1 | id)", data, "binomial")
    right = fit.refit(formula="hit ~ group * cue + (1 + cue | id)")
    assert fit.table["p_with_slope"].iloc[-1] == pytest.approx(right.table["p"].iloc[-1])


@pytest.mark.parametrize(
    ("data", "random", "inference"),
    [
        (people_differ(), "(1 + cue | id)", "small_sample"),
        (people_differ(), "(1 | id) + (1 | id:cue)", "small_sample"),
        (people_differ(), "(1 | id)", "classic"),
        (people_differ(0.5, 0), "(1 | id)", "small_sample"),
    ],
)
def test_nothing_is_said_where_nothing_is_missing_or_r_is_asked_for(data, random, inference):
    fit = rlmem.mixed_model(f"y ~ cue + {random}", data, inference=inference)
    assert "p_with_slope" not in fit.table
    assert not said(fit, "leaves out")


def test_an_effect_that_survives_the_slope_only_gets_a_note():
    fit = rlmem.mixed_model("y ~ cue + (1 | id)", people_differ(effect=3))
    assert "p_with_slope" not in fit.table
    assert not fit.caveats
    assert said(fit, "too narrow without a random slope")


STUDY = """
format = 1
{top}
tables.trials = "trials.csv"
findings = [
    {{ claim = "Cues matter.", analysis = "model", term = "cue" }},
    {{ claim = "Losses raise it.", analysis = "model", term = "cueloss" }},
]

[analyses.model]
kind = "mixed_model"
data = "trials"
formula = "y ~ cue * cond + (1 | id)"
contrasts = {contrasts}
"""


def outputs(folder, top="", contrasts='"treatment"'):
    people_differ(0.45).to_csv(folder / "trials.csv", index=False)
    (folder / "study.toml").write_text(STUDY.format(top=top, contrasts=contrasts))
    report = rlmem.run_study(folder / "study.toml", folder / "out", jobs=1)
    page, sentences = (next((folder / "out").rglob(name)) for name in ("*.html", "sentences.txt"))
    return report, page.read_text(encoding="utf-8"), sentences.read_text(encoding="utf-8")


def test_the_report_says_so_and_does_not_support_the_finding(tmp_path):
    _, page, sentences = outputs(tmp_path)
    assert 'class="status supported"' not in page
    assert 'class="status undecided"' in page
    assert "p with random slope" in page
    assert page.index("Tests of terms") < page.index("Coefficients")
    assert "The main effect of cue on y was significant" in sentences
    assert "With a random slope that the data support" in sentences
    assert "for loss than for gain (at cond = a), b =" in sentences
    assert "This is the average over the levels of" in page


def test_a_study_can_ask_for_classic_inference_and_codes_of_its_own(tmp_path):
    report, page, _ = outputs(tmp_path, 'inference = "classic"', "{ cond = { _b = { a = -1, b = 1 } } }")
    assert report["model"].summary["inference"] == "classic"
    assert "cond_b" in report["model"].table["term"].tolist()
    assert 'class="status supported"' in page
