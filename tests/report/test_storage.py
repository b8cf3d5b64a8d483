"""results.json gives back what went in, refuses what is damaged, and still opens in format 1."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.core.result import Mention, Result, Scale
from rlmem.report.document import Entry
from rlmem.report.storage import to_json

FORMAT1 = Path(__file__).parents[1] / "stored/format1/results.json"


@pytest.fixture
def load(tmp_path):
    def loaded(content):
        (tmp_path / "results.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return rlmem.load_results(tmp_path)

    return loaded


def stored(result):
    report = rlmem.load_results(FORMAT1)
    return to_json(replace(report, entries=report.entries | {"mine": Entry("Mine", result)}), [])


def in_format1(kind, table, summary, details=None, notes=()):
    def columns(data):
        types = {name: "other" if isinstance(values[0], str) else "number" for name, values in data.items()}
        return {"columns": [{"name": name, "type": types[name], "values": data[name]} for name in data]}

    content = json.loads(FORMAT1.read_bytes())
    result = {"table": columns(table), "summary": summary, "method": "", "notes": notes}
    result["details"] = {name: columns(data) for name, data in (details or {}).items()}
    content["entries"]["mine"] = {"kind": kind, "title": "Mine", "result": result}
    return content


@pytest.mark.parametrize("seed", range(5))
def test_any_table_comes_back_exactly(load, seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(20, 40))

    def drawn(values):
        return [values[at] for at in rng.permutation(np.arange(rows) % len(values))]

    table = pd.DataFrame({
        "bits": np.frombuffer(rng.bytes(8 * rows), float),
        "number": drawn([0.1 + 0.2, 5e-324, np.nan, np.inf, -np.inf]),
        "whole": rng.integers(-(2**62), 2**62, rows),
        "count": pd.array(drawn([1, None, 3]), dtype="Int64"),
        "truth": drawn([True, False]),
        "answer": pd.array(drawn([True, None]), dtype="boolean"),
        "text": drawn(["inf", "", "Größe\n", None, "007"]),
        "mixed": drawn([1, "1", 2.5, np.inf, None]),
    })  # fmt: skip
    table = table.set_axis([*table.columns[:-1], "text"], axis=1)
    content = stored(Result(table=table, details={"columns": table[:0][["whole"]], "nothing": pd.DataFrame()}))
    json.loads(content, parse_constant=pytest.fail)
    report = load(content)
    pd.testing.assert_frame_equal(report["mine"].table, table, check_exact=True)
    assert [part.shape for part in report["mine"].details.values()] == [(0, 1), (0, 0)]
    assert to_json(report, []) == content


def test_a_result_keeps_all_that_it_says_of_itself(load):
    fields = {
        "summary": {"n": 3, "share": 3.0, "converged": False, "df": np.inf, "name": "inf", "level": "3", "none": None},
        "notes": ("First.", "Second."),
        "kind": "own.py:mine",
        "id_columns": ("who",),
        "scale": Scale(link="log", estimate="b", posterior=True, p_columns=("p_adjusted",)),
        "caveats": ("First.",),
        "mentions": (Mention("who", ("", "3", " - ", "7")),),
    }
    again = load(stored(Result(table=pd.DataFrame(), **fields)))["mine"]
    assert repr({name: getattr(again, name) for name in fields}) == repr(fields)


def test_whatever_a_users_summary_holds_can_be_stored(load):
    summary = {"n": np.int64(3), "ok": np.True_, "low": np.float32("-inf"), "pair": [1, 2], 7: pd.Timedelta(days=1)}
    again = load(stored(Result(table=pd.DataFrame(), summary=summary, notes=["A list."])))["mine"]
    assert again.summary == {"n": 3, "ok": True, "low": -np.inf, "pair": "[1, 2]", "7": "1 days 00:00:00"}
    assert again.notes == ("A list.",)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"title": None}, "title: "),
        ({"findings": [{"claim": "So.", "analysis": "lost"}]}, 'lacks "lost"'),
        ({"entries": {}}, 'lacks "memory"'),
        ({"entries": []}, ""),
        ({"comparison": 3}, "comparison"),
        ({"comparison": {"columns": [{"name": n, "type": "other", "values": list(n)} for n in ("a", "bc")]}}, "length"),
    ],
)
def test_damaged_results_are_refused(load, version, change, message):
    content = FORMAT1.read_bytes() if version == 1 else stored(Result(table=pd.DataFrame()))
    with pytest.raises(rlmem.RlmemError, match=f"is damaged.*{message}"):
        load(json.loads(content) | change)


def test_results_of_format_1_learn_what_they_are():
    report = rlmem.load_results(FORMAT1)
    assert (report["td"].kind, report["td"].scale) == ("fit_learning", Scale())
    assert (report["memory"].kind, report["memory"].id_columns) == ("mixed_model", ("id",))
    assert report["memory"].scale.log_odds_ratios


def test_format_1_kept_symbols_in_the_summary(load):
    summary = {"estimate_name": "Mdn", "statistic_name": "H"}
    result = load(in_format1("result", {"estimate": [1], "p_adjusted": [0.5], "p_risky": [0]}, summary))["mine"]
    assert (result.kind, result.summary) == ("", summary)
    assert result.scale == Scale(estimate="Mdn", statistic="H", p_columns=("p_adjusted",))


def test_format_1_posteriors_keep_their_shares_and_their_doubt(load):
    details, notes = {"differences": {"share_above_zero": [1]}}, ["NOT CONVERGED: R-hat is 2.", "Four chains."]
    result = load(in_format1("fit_learning", {"rhat": [2]}, {"converged": False}, details, notes))["mine"]
    assert result.scale.posterior
    assert [result.scale.cell(name, 1.0) for name in ("share_above_zero", "weight")] == ["> .999"] * 2
    assert result.caveats == (notes[0],)


def test_format_1_terms_that_name_participants_are_found(load):
    terms = ["(Intercept)", "factor(id)7", "size:id3", "idle", "valid2", "id99"]
    details = {"pairs": {"term": ["3 - 7"], "id": [3], "id_against": [7]}}
    result = load(in_format1("regression", {"term": terms}, {}, details))["mine"]
    assert [mention.parts for mention in result.mentions] == [("factor(id)", "7"), ("id", "3"), ("", "3", " - ", "7")]
