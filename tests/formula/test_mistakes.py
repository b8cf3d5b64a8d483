"""Formulas and tables that would give a plausible wrong answer are refused, or noted, with the remedy."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

from rlmem import RlmemError
from rlmem.formula import build_design, evaluate, expression_columns, parse_formula
from rlmem.formula.evaluation import require_functions
from rlmem.formula.syntax import parse


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.normal(size=12),
            "x": np.arange(12.0) - 2,
            "z": rng.uniform(1, 2, 12),
            "cond": list("abc") * 4,
            "id": np.repeat([1, 2, 10, 20], 3),
            "study": rng.normal(size=12),
            "time": rng.normal(size=12),
            "study-time": np.arange(12.0),
            "key_resp.corr": [0, 1] * 6,
            "reaction time": rng.uniform(size=12),
        }
    )


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("y ~ x + x^2", "Write I(x^2)"),
        ("y ~ x**2", "Write I(x^2)"),
        ("y ~ x * x", "Write I(x * x)"),
        ("y ~ x / 1000", "inside I()"),
        ("y ~ x - mean(x)", "I(a - b)"),
        ("y ~ x + z > 0", "inside I()"),
        ("y ~ x + y", "outcome is also on the right"),
        ("log(z) ~ x + (scale(z) | id)", "outcome is also on the right"),
        ("y ~ study-time", "backticks"),
        ("y ~ study + time + study-time", "Write `study-time`"),
        ("study-time ~ x", "Write `study-time`"),
        ("y ~ reaction time", "backticks"),
        ("y ~ 'reaction time'", "backticks"),
        ("y ~ x + 1 | id", "its own brackets"),
        ("y ~ x + (1 | id", "never closed"),
        ("y ~ x + (1 | id + cond)", "(1 | id) + (1 | item)"),
        ("y ~ x * (1 | id)", 'with "+"'),
        ("y ~ x + (id | 1)", "grouping column"),
        ("y ~ x + (id | id)", "cannot vary within itself"),
        ("y ~ x + (0 | id)", "an intercept or slopes"),
        ("y ~ x + (1 | id) + (x | id)", "(0 + x | id)"),
        ("y ~ x:offset(z)", 'with "+"'),
        ("y ~ .", "Name the predictors"),
        ("y = x", "=="),
        ("y + x", 'one "~"'),
        ("y ~ Cond", 'Did you mean "cond"'),
        ("y ~ np.log(z)", 'Did you mean "log"'),
        ("y ~ C(cond)", "factor(x)"),
        ("y ~ data$x", "without its table"),
        ("y ~ scale(x, centre = TRUE)", "scale(x, center, scale)"),
        ("y ~ scale(x * 0)", "does not vary"),
        ("y ~ poly(key_resp.corr, 2)", "Lower the degree"),
        ("y ~ log(x)", "log(x) has no finite value in row 1 and 2 other rows"),
        ("y ~ scale(log(x + 2))", "log(x + 2) has no finite value in row 1:"),
        ("y ~ I(1 / x)", "row 3: it divides by 0"),
        ("y ~ z + offset(sqrt(x))", "square root"),
        ("y ~ factor(cond, levels = c('a', 'b', 'k'))", 'no level for cond "c"'),
        ("y ~ relevel(factor(cond), 'd')", 'The choices are "a", "b", "c"'),
        ("y ~ relevel(factor(key_resp.corr), 1)", "Put it in quotes"),
        ("y ~ as.numeric(factor(id))", "as.numeric(as.character("),
        ("y ~ I(x > 100)", 'only the level "FALSE"'),
        ("y ~ " + "(" * 60 + "x" + ")" * 60, "nested more than 50"),
        ("y ~ " + " + ".join(["x"] * 300), "more than 250"),
        ("y ~ " + " " * 20_000 + "x", "limit is 20,000"),
        ("y ~ " + " * ".join(f"v{index}" for index in range(40)), "more than 1,000 terms"),
        ("y ~ factor(x):factor(z):factor(study):cond", "2,000 columns"),
    ],
    ids=lambda text: text[:40],
)
def test_refused_formula(data, formula, remedy):
    with pytest.raises(RlmemError, match=re.escape(remedy)):
        build_design(formula, data)


@pytest.mark.parametrize(
    ("expression", "remedy"),
    [
        ("cond == c('a', 'b')", "%in%"),
        ("0 < x < 5", "with &"),
        ("x > 0 and z > 1", "Write &"),
        ("cond == 'A'", "letter case"),
        ("cond == 1", "never be equal"),
        ("cond + 1", 'row 1 holds "a"'),
        ("log(x)", "row 1 and 2 other rows"),
        ("where(x < 5, log(x), 0)", "row 1 and 2 other rows"),
        ("where(x > 0, scale(log(x)), NA)", "row 1 and 2 other rows"),
        ("mean(x, z)", "does not fit mean(x, na.rm = )"),
        ("study-time", "Write `study-time`"),
        ("__import__('os')", "not available"),
        ("", "is empty"),
    ],
)
def test_refused_expression(data, expression, remedy):
    with pytest.raises(RlmemError, match=re.escape(remedy)):
        evaluate(expression, data)


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        (["a", "a ", "b"] * 4, 'v "a", "a " differ only by spaces'),
        (["old", "Old", "new"] * 4, "differ only by letter case"),
        (["0.5", "0.7", "0.9", "timeout"] + ["0.4"] * 8, 'row 4 holds "timeout"'),
        ([1, 2, 3, "?"] + [4] * 8, 'row 4 holds "?"'),
        (["0,5", "0,7", "1"] * 4, "numbers as text"),
        (["a", "b", "nan"] * 4, "looks like a blank"),
        ([1.0, np.inf, 2.0] * 4, '"v" is infinite in row 2 and 3 other rows'),
        ([np.nan] * 12, 'No rows are left to analyse. Dropped 12 rows of 12: 12 with no "v"'),
        (pd.date_range("2020-01-01", periods=12), "plain numbers or text"),
        ([[1]] * 12, "one number or word"),
    ],
)
def test_refused_column(data, cells, remedy):
    with pytest.raises(RlmemError, match=re.escape(remedy)):
        build_design("y ~ v", data.assign(v=cells))


def test_a_participant_spelt_twice_is_refused_unless_declared(data):
    data["id"] = ["p1", "P1", "p2"] * 4
    with pytest.raises(RlmemError, match='id "p1", "P1" differ only by letter case'):
        build_design("y ~ x + (1 | id)", data)
    assert "kept apart" in build_design("y ~ x + (1 | factor(id))", data).notes[0]


def test_long_ids_stay_apart(data):
    data["id"] += 10**17
    assert len(build_design("y ~ (1 | id)", data).random[0].levels) == 4
    assert evaluate("ave(x, id)", data).tolist() == np.repeat([-1, 2, 5, 8], 3).tolist()


def test_blanks_are_counted_by_cause_and_never_a_level(data):
    holed = data.assign(id=data["id"].astype(float))
    holed.loc[1, "y"], holed.loc[4, "cond"], holed.loc[8, "id"], holed.loc[10, "z"] = np.nan, " ", np.nan, np.nan
    before = holed.copy()
    design = build_design("y ~ cond + (1 | id)", holed)
    by_hand = build_design("y ~ cond + (1 | id)", data.drop([1, 4, 8]))
    assert design.notes[0] == 'Dropped 3 rows of 12: 1 with no "y", 1 with no "cond", 1 with no "id".'
    assert design.rows.tolist() == [0, 2, 3, 5, 6, 7, 9, 10, 11]
    assert np.array_equal(design.matrix, by_hand.matrix)
    assert design.response.equals(by_hand.response)
    assert design.random[0].levels == ("1", "2", "10", "20")
    assert design.random[0].keys["id"].tolist() == [1, 2, 10, 20]
    assert build_design("y ~ cond + (1 | id)", holed, also_needed=["z"]).n == 8
    assert holed.equals(before)


def test_an_undefined_value_in_a_row_that_is_dropped_anyway_is_no_error(data):
    data.loc[:2, "y"] = np.nan
    assert build_design("y ~ log(x)", data).matrix[:, 1] == pytest.approx(np.log(np.arange(1, 10)))


def test_a_level_without_rows_is_dropped(data):
    data["cond"] = pd.Categorical(data["cond"], ["none", "c", "b", "a"])
    assert build_design("y ~ cond", data).names == ("(Intercept)", "condb", "conda")


def test_double_bar_on_a_factor_gives_one_variance_a_contrast(data):
    design = build_design("y ~ cond + (cond || id)", data)
    (block,) = design.random
    assert (block.names, block.correlated) == (("(Intercept)", "condb", "condc"), False)
    assert "treatment contrasts" in design.notes[0]
    assert "Classic lme4 differs" in design.notes[1]


def test_odd_names_work_in_every_position(data):
    design = build_design(
        "`reaction time` ~ `study-time` + (key_resp.corr | `my id`)", data.assign(**{"my id": data.id})
    )
    assert design.response.name == "reaction time"
    assert design.names == ("(Intercept)", "`study-time`")
    assert np.array_equal(design.matrix[:, 1], np.arange(12))
    assert (design.random[0].group, design.random[0].names[1]) == ("my id", "key_resp.corr")
    assert evaluate("study - time", data).tolist() == (data["study"] - data["time"]).tolist()


def test_doubtful_readings_are_noted(data):
    assert "I(x/z)" in build_design("y ~ x/z", data).notes[0]
    assert "`x*z`" in build_design("y ~ x*z", data.assign(**{"x*z": 1})).notes[0]
    assert "fractions" in build_design("y ~ (1 | z)", data).notes[0]
    notes = []
    assert evaluate("cond != 'practise' & cut(x, c(-2, 0, 9), c('l', 'h')) == 'h'", data, notes).sum() == 9
    assert 'No row has cond "practise"' in notes[0]
    assert "leaves 1 of its values blank" in notes[1]


def test_reference_level(data):
    design = build_design("y ~ cond + factor(id)", data, reference={"cond": "b", "id": 10})
    assert design.names[1:] == ("conda", "condc", "factor(id)1", "factor(id)2", "factor(id)20")
    assert 'the reference, cond "b"' in design.notes[0]
    summed = build_design("y ~ cond", data, reference={"cond": "a"}, contrasts="sum")
    assert summed.matrix[:3, 1:].tolist() == [[-1, -1], [1, 0], [0, 1]]
    assert build_design("y ~ ordered(cond)", data, reference={"cond": "c"}).names[1] == "ordered(cond)a"


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"reference": {"cond": "bb"}}, 'The choices are "a", "b", "c"'),
        ({"reference": {"cnd": "b"}}, 'Did you mean "cond"'),
        ({"reference": {"x": 0}}, "factor(x)"),
        ({"reference": "b"}, "name the predictor"),
        ({"contrasts": "summ"}, 'Did you mean "sum"'),
        ({"contrasts": "poly", "reference": {"cond": "b"}}, "no reference level"),
    ],
)
def test_no_coding_setting_is_ignored(data, settings, remedy):
    with pytest.raises(RlmemError, match=re.escape(remedy)):
        build_design("y ~ cond + x", data, **settings)


def test_new_rows(data):
    design = pickle.loads(pickle.dumps(build_design("y ~ scale(x) + cond + ave(x, id) + (1 | id)", data)))
    new = design.for_new(pd.DataFrame({"x": [3.5, np.nan], "cond": ["c", None], "id": [10.0, 7.0]}))
    assert new.matrix[0].tolist() == [1, 0, 0, 1, 5]
    assert np.isnan(new.matrix[1, 1:]).all()
    assert new.random[0].codes.tolist() == [2, -1]
    with pytest.raises(RlmemError, match='not fitted to cond "d"'):
        design.for_new(data.assign(cond="d"))
    with pytest.raises(RlmemError, match="no meaning for new rows"):
        build_design("y ~ rank(x)", data).for_new(data)


def test_new_rows_may_give_a_categorical_as_plain_text(data):
    data["cond"] = pd.Categorical(data["cond"], ["c", "a", "b"], ordered=True)
    design = build_design("y ~ as.numeric(cond) + I(cond > 'a')", data)
    assert design.for_new(pd.DataFrame({"cond": ["b", "c"]})).matrix.tolist() == [[1, 3, 1], [1, 1, 0]]


def test_a_design_does_not_follow_later_changes_to_the_table(data):
    design = build_design("cbind(id, 30 - id) ~ x", data)
    data.loc[0, "x"] = 99
    assert design.data["x"][0] == design.matrix[0, 1] == -2
    assert design.response.iloc[0].tolist() == [1, 29]


def test_columns_used():
    assert parse_formula("y ~ scale(x, center = F) + (1 | `my id`)").columns == ("y", "x", "my id")
    assert expression_columns("ave(x, id, FUN = max) > limit") == ("x", "id", "limit")


def test_functions_are_checked_without_data_and_an_offset_is_a_term():
    require_functions(parse_formula("y ~ log(x) + offset(log(n)) + (1 | factor(id))").tree)
    with pytest.raises(RlmemError, match=r"lg\(\) is not available"):
        require_functions(parse_formula("y ~ x + offset(lg(n))").tree)
    with pytest.raises(RlmemError, match="term of its own"):
        require_functions(parse("offset(n)", "expression"))
