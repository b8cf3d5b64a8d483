"""A specification whose test is unsafe, or absent, counts as neither significant nor null."""

import numpy as np
import pandas as pd

import rlmem
from rlmem.report.figures.curve_plots import curve_figure
from rlmem.report.text.curve_summary import Curve, overview

STUDY = """
tables.trials = "trials.csv"
analyses.speed = { kind = "mixed_model", data = "trials", formula = "rt ~ x + (1 | id)" }
[robustness.speed]
analysis = "speed"
term = "x"
choices.slopes = { without = {}, with.analyses.speed.formula.random = "(1 + x | id)" }
"""


def test_a_test_that_a_missing_slope_ends_is_not_tallied(tmp_path):
    random, person = np.random.default_rng(1), np.arange(1000) // 100
    x = random.normal(size=1000)
    rt = person % 3 + np.linspace(-1, 1.6, 10)[person] * x + random.normal(size=1000)
    pd.DataFrame({"id": person, "x": x, "rt": rt}).to_csv(tmp_path / "trials.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")
    result = rlmem.specification_curve(tmp_path / "study.toml", jobs=1)
    assert result.table.p[0] < 0.001 < 0.05 < result.table.p_with_slope[0]
    assert result.details["curves"].significant_positive[0] == 0
    assert list(result.details["choices"].significant) == [0, 0]
    assert "That leaves out 1 where" in result.notes[0]


def test_the_figure_and_the_words_set_them_apart():
    tests = {"estimate": [1.0, 2, 3, 4], "p": [0.2, np.nan, 0.01, 0.01], "p_with_slope": [np.nan, np.nan, 0.3, np.nan]}
    rest = dict.fromkeys(["se", "statistic", "ci_low", "ci_high", "n"], 1.0) | {"singular": False, "failure": ""}
    rows = pd.DataFrame({"curve": "c", "rule": [*"abcd"], "converged": True, **tests, **rest})
    curve = Curve(rows, {"rule": [*"abcd"]}, "x", "Estimate", "z")
    kinds = curve_figure(curve, "").panels[0].layers[0].table.kind
    assert list(kinds) == ["p ≥ .05", "undecided", "undecided", "p < .05"]
    assert overview(curve).summary["significant_positive"] == 1
    assert overview(curve).summary["conclusion"].endswith("The data give no test in 1.")
