import pandas as pd
import pytest

import rlmem
from rlmem.study.grading import compare

ROW = dict.fromkeys(["times", "decimals", "monte_carlo_error", "expected", "note"], "") | {
    "id": "a", "statistic": "p", "relation": "=", "kind": "exact", "analysis": "ours", "row": "x", "column": "b",
    "reason": "Other df.",
}  # fmt: skip


def compared(tmp_path, ours, theirs=0.0, simulated=False, **fields):
    pd.DataFrame([ROW | fields]).to_csv(tmp_path / "published.csv", index=False)
    tables = {"ours": {"b": ours, "df": 10}, "theirs": {"b": theirs}, "known": {"true": 7, "recovered": 6}}
    results = {name: rlmem.Result(table=pd.DataFrame({"term": ["x"]} | cells)) for name, cells in tables.items()}
    return compare(tmp_path / "published.csv", results, simulated).iloc[0]


def test_an_unsigned_value_is_compared_in_size(tmp_path):
    assert compared(tmp_path, -2.5, printed="2.5", unsigned="yes").verdict == "match"


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict", "matters"),
    [
        (0.04, 0.3, "match", ""),
        (0.02, 0.04, "explained", ""),
        (0.07, 0.04, "explained", "yes"),
        (0.02, 0.03, "differs", ""),
    ],
)
def test_a_convention_explains_only_what_it_reproduces(tmp_path, ours, theirs, verdict, matters):
    row = compared(tmp_path, ours, theirs, printed="0.04", their_way="theirs")
    assert (row.computed, row.verdict, row.changes_conclusion) == (ours, verdict, matters)


@pytest.mark.parametrize(
    ("statistic", "printed", "ours", "matters"),
    [
        ("z", "2.19", 1.8, "yes"),
        ("z", "2.19", 2.0, ""),
        ("t", "2.30", 2.2, "yes"),  # the critical t on 10 df is 2.228
        ("t", "2.30", 2.25, ""),
        ("t", "4.87", -4.872, ""),
        ("estimate", "0.30", -0.2, "yes"),
        ("ci_high", "0.12", -0.04, "yes"),
        ("ci_high", "0.12", 0.04, ""),
        ("mean", "0.30", -0.2, ""),
    ],
)
def test_whether_a_difference_changes_a_conclusion_is_computed(tmp_path, statistic, printed, ours, matters):
    assert compared(tmp_path, ours, statistic=statistic, printed=printed).changes_conclusion == matters


@pytest.mark.parametrize(("analysis", "computed"), [("ours", 2.5), ("", 6)])
def test_a_simulated_value_is_not_graded_even_if_it_matches(tmp_path, analysis, computed):
    row = compared(tmp_path, 2.5, simulated=True, printed="2.5", truth="known: x", analysis=analysis)
    assert (row.verdict, row.computed, row.true) == ("no_data", computed, 7)
