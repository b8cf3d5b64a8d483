import pytest

from rlmem.study.robustness.settings import with_setting


@pytest.mark.parametrize(
    ("formula", "part", "text", "expected"),
    [
        ("y ~ a * b + (1 | id) + c", "random", "(a || id)", "y ~ a * b + c + (a || id)"),
        ("y ~ (1 | id) + a - 1 + (1 | item)", "random", "(1 | id)", "y ~ a - 1 + (1 | id)"),
        ("y ~ (1 | id) - 1 + a", "random", "", "y ~ - 1 + a"),
        ("y ~ (1 | id)", "random", "(1 | item)", "y ~ 1 + (1 | item)"),
        ("y ~ I(a | b) + (1 | id)", "fixed", "(a + b)^2", "y ~ (a + b)^2 + (1 | id)"),
        ("log(y) ~ `a b` + I(a | b) + (1 | id)", "response", "y", "y ~ `a b` + I(a | b) + (1 | id)"),
    ],
)
def test_one_part_of_a_formula_is_replaced(formula, part, text, expected):
    study = {"analyses": {"model": {"formula": formula}}}
    assert with_setting(study, ("analyses", "model", "formula", part), text)["analyses"]["model"]["formula"] == expected
    assert study == {"analyses": {"model": {"formula": formula}}}
