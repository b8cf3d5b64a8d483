"""Any text gives a result or an RlmemError, and never a warning."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rlmem import RlmemError
from rlmem.formula import build_design, evaluate
from rlmem.formula.evaluation import FUNCTIONS

pytestmark = pytest.mark.filterwarnings("error")

COLUMNS = ["x", "z", "k", "gappy", "a", "holed", "flag", "maybe", "grade", "id", "empty", "huge", "`my cond`"]
CONSTANTS = [
    "0",
    "1",
    "2",
    "-1",
    "0.5",
    "1e308",
    "1e999",
    "NA",
    "TRUE",
    "F",
    "Inf",
    "'a'",
    "'3'",
    "c(1, 2)",
    "c('a', NA)",
]
OPERATORS = ["+", "+", "-", "*", "/", ":", "^", "%%", "%/%", "%in%", "==", "<", "&", "|", "||"]
KEYWORDS = ["x", "levels", "labels", "right", "na.rm", "raw", "ref", "FUN", "ordered", "scope", "include.lowest"]
DEBRIS = [*"()~,=`'\"\\!.$[\n\0é²٣", "", " "]


def expression(rng, depth):
    pick = rng.random()
    if depth == 0 or pick < 0.2:
        return rng.choice(COLUMNS if rng.random() < 0.6 else CONSTANTS)
    if pick < 0.55:
        text = f"{expression(rng, depth - 1)} {rng.choice(OPERATORS)} {expression(rng, depth - 1)}"
        return rng.choice(["{}", "({})", "({})", "-({})", "!({})"]).format(text)
    arguments = [expression(rng, rng.randrange(depth)) for _ in range(rng.choice([1, 1, 2, 2, 3]))]
    if rng.random() < 0.2:
        arguments[-1] = f"{rng.choice(KEYWORDS)} = {arguments[-1]}"
    return f"{rng.choice([*FUNCTIONS, 'offset'])}({', '.join(arguments)})"


def damaged(rng, text):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(DEBRIS) + text[at + rng.randrange(2) :] if rng.random() < 0.15 else text


@pytest.mark.parametrize(("seed", "rows"), [(0, 48), (1, 48), (2, 2), (3, 1), (4, 0)])
def test_any_text(seed, rows, tries=1200):
    rng = random.Random(seed)
    table = pd.read_csv(Path(__file__).parent / "table.csv").assign(empty=np.nan, huge=[1e300, np.inf, -1e300] * 16)
    table = table.assign(grade=pd.Categorical(table["grade"], ordered=True)).head(rows)
    answered = 0
    for _ in range(tries):
        text = damaged(rng, expression(rng, rng.randint(1, 3)))
        formula = rng.choice(["y ~ {}", "y ~ I({})", "{} ~ x", "y ~ x + ({} | id)", "y ~ (1 | {})"]).format(text)
        try:
            assert len(evaluate(text, table)) == rows
            answered += 1
        except RlmemError:
            pass
        try:
            design = build_design(formula, table)
            assert np.isfinite(design.matrix).all(), formula
            assert design.for_new(design.data).matrix.shape == design.matrix.shape, formula
        except RlmemError:
            pass
    assert answered > tries / 10
