"""Matrices, random terms and expressions equal R's, as stored by scripts/reference_formulas.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rlmem.formula import build_design, evaluate

HERE = Path(__file__).parent
R = json.loads((HERE / "r_answers.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module", params=["plain", "nullable", "object"])
def table(request):
    data = pd.read_csv(HERE / "table.csv")
    if request.param == "nullable":
        data = data.convert_dtypes()
    if request.param == "object":
        data = data.astype(object)
    data["grade"] = pd.Categorical(data["grade"], ["low", "mid", "high", "top", "peak"], ordered=True)
    return data.set_axis(np.arange(len(data))[::-1] // 2)


@pytest.mark.parametrize("case", R["fixed"], ids=lambda case: case["formula"])
def test_model_matrix(table, case):
    design = build_design(case["formula"], table, contrasts=case.get("contrasts"))
    weight = table["weight"].to_numpy(float)[design.rows]
    assert list(design.names) == case["names"]
    assert sorted(set(range(1, len(table) + 1)) - set(design.rows + 1)) == case["dropped"]
    assert weight @ design.matrix == pytest.approx(case["sums"], rel=1e-10, abs=1e-12)
    assert (None if design.offset is None else weight @ design.offset) == pytest.approx(case.get("offset"))
    # Three rows on their own are coded as they were among all the others.
    assert design.for_new(table.iloc[design.rows[:3]]).matrix == pytest.approx(design.matrix[:3])


@pytest.mark.parametrize("case", R["mixed"], ids=lambda case: case["formula"])
def test_random_terms(table, case):
    blocks = {block.group: block for block in build_design(case["formula"], table).random}
    assert len(blocks) == len(case["blocks"])
    for theirs in case["blocks"]:
        block = blocks[theirs["group"]]
        assert list(block.names) == theirs["names"]
        assert list(block.levels) == theirs["levels"]
        assert list(block.codes + 1) == theirs["codes"]


@pytest.mark.parametrize("case", R["expressions"], ids=lambda case: case["expression"])
def test_expression(table, case):
    answer = evaluate(case["expression"], table)
    assert answer.index.equals(table.index)
    expected = [pytest.approx(cell, rel=1e-10) if isinstance(cell, float) else cell for cell in case["values"]]
    assert [None if pd.isna(cell) else cell for cell in answer.tolist()] == expected
    if "levels" in case:
        assert list(answer.cat.categories) == case["levels"]
