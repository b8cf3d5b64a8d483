import math

import pandas as pd
import pytest

import rlmem
from lab import append, edit
from rlmem.study.grading import compare

BLANK = dict.fromkeys(["times", "decimals", "monte_carlo_error", "expected", "reason", "note"], "")


def verdict(tmp_path, computed, printed, **fields):
    row = {
        "id": "a",
        "relation": "=",
        "printed": printed,
        "kind": "exact",
        "analysis": "fit",
        "row": "x",
        "column": "b",
    }
    pd.DataFrame([BLANK | row | fields]).to_csv(tmp_path / "published.csv", index=False)
    result = rlmem.Result(table=pd.DataFrame({"term": ["x", "y"], "b": [computed, 0.2]}))
    return compare(tmp_path / "published.csv", {"fit": result}).verdict[0]


@pytest.mark.parametrize(
    ("computed", "printed", "fields", "expected"),
    [
        (0.645, "0.65", {}, "match"),
        (-0.125, "-0.13", {}, "match"),
        (0.644, "0.65", {}, "close"),
        (0.639, "0.65", {}, "differs"),
        (-0.65, "0.65", {}, "differs"),
        (0.4, "0", {"decimals": "2"}, "differs"),
        (0.372, "37", {"times": "100"}, "match"),
        (0.0004, "0.001", {"relation": "<"}, "match"),
        (0.003, "0.001", {"relation": "<"}, "differs"),
        (0.9, "0.24", {"relation": ">", "analysis": "fit | fit", "row": "x | y"}, "differs"),
        (0.05, "0.05", {"relation": "<"}, "differs"),
        (0.054, "0.05", {"relation": "<"}, "differs"),
        (0.095, "0.1", {"relation": ">"}, "differs"),
        (0.0500, "0.049", {"statistic": "p"}, "differs"),
        (0.0480, "0.049", {"statistic": "p"}, "close"),
        (1.9610, "1.95", {"statistic": "z", "monte_carlo_error": "0.02"}, "differs"),
        (-0.001, "0.01", {"statistic": "ci_low", "monte_carlo_error": "0.03"}, "differs"),
        (-0.006, "0.00", {"statistic": "ci_low"}, "close"),
        (0.01, "0.05", {"relation": "<", "analysis": "fit | fit", "row": "x | y"}, "differs"),
        (-3.523, "-3.82", {"expected": "-3.520", "reason": "A misprint."}, "differs"),
        (0.93, "0.95", {"monte_carlo_error": "0.03"}, "close"),
        (-3.52, "-3.82", {"expected": "-3.520", "reason": "A misprint."}, "explained"),
        (-3.6, "-3.82", {"expected": "-3.520", "reason": "A misprint."}, "differs"),
        (math.nan, "1.0", {}, "differs"),
        (1.0, "1.0", {"row": "absent"}, "differs"),
        (1.0, "1.0", {"analysis": ""}, "not_computed"),
        (1.0, "1.0", {"analysis": "", "kind": "no_data"}, "no_data"),
    ],
)
def test_verdicts(tmp_path, computed, printed, fields, expected):
    assert verdict(tmp_path, computed, printed, **fields) == expected


def test_a_papers_findings_say_how_they_fare_under_the_default_inference(lab):
    append(lab / "study.toml", '[[findings]]\nclaim = "Size helps."\nanalysis = "recognition"\nterm = "size"')
    default = rlmem.run_study(lab / "study.toml")["recognition"].table.set_index("term").loc["size"]
    edit(lab / "study.toml", "[tables]", 'inference = "classic"\n[tables]')
    row = {"id": "a", "relation": "<", "printed": "9", "analysis": "recognition", "row": "size", "column": "p"}
    pd.DataFrame([row]).to_csv(lab / "published.csv", index=False)
    report = rlmem.run_study(lab / "study.toml", published=lab / "published.csv")
    assert report["recognition"].table.df.eq(math.inf).all()
    assert report.findings[0].under_default.startswith("Under the default inference the verdict is the same")
    assert f") = {default.statistic:.2f}, p" in report.findings[0].under_default
