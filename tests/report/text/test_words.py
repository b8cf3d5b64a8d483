import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.core.result import Scale
from rlmem.core.wording import format_p, name_values
from rlmem.report.document import Finding
from rlmem.report.privacy import Mask
from rlmem.report.text import tables
from rlmem.report.text.curve_summary import Curve, overview
from rlmem.report.text.labels import labelled
from rlmem.report.text.sentences import judge


@pytest.mark.parametrize(("p", "text"), [(0.0009, "< .001"), (0.001, ".001"), (0.0456, ".046"), (0.9996, "> .999")])
def test_a_p_value_is_printed_as_journals_do(p, text):
    assert format_p(p) == text


def test_a_users_column_is_not_taken_for_a_statistic():
    table = pd.DataFrame({"p_risky": [0, 0.25], "p": [-0.5, 2], "ess": [7.5, 9.25]})
    assert tables.printed(table, str, Scale()).rows == [["0.000", "−0.500", "7.500"], ["0.250", "2.000", "9.250"]]


@pytest.mark.parametrize(
    ("estimate", "p", "direction", "status"),
    [
        (1, 0.049, "positive", "Supported"),
        (1, 0.049, "negative", "Contradicted"),
        (-1, 0.049, "negative", "Supported"),
        (-1, 0.049, "positive", "Contradicted"),
        (1, 0.05, "positive", "Not supported"),
    ],
)
def test_a_claim_needs_its_sign_and_a_p_below_five_percent(estimate, p, direction, status):
    table = pd.DataFrame({"term": ["x"], "estimate": estimate, "ci_low": np.nan, "ci_high": np.nan, "p": p})
    assert judge(Finding("", "fit", "x", direction), rlmem.Result(table=table)).status == status


def test_a_test_without_a_sign_cannot_support_a_direction():
    result = rlmem.Result(table=pd.DataFrame({"term": ["x"], "statistic": 9.0, "p": 0.003}))
    with pytest.raises(rlmem.RlmemError, match="no sign"):
        judge(Finding("", "fit", "x", "positive"), result)


def test_a_label_does_not_hide_that_its_term_is_scaled():
    table = pd.DataFrame({"term": ["scale(age):x"]})
    result = rlmem.Result(table=table, summary={"n": 1200}, scale=Scale(coefficients=True))
    assert tables.table_note(result, {"age": "Age (years)"}) == "Observations: 1,200. In units of one SD: Age (years)."


def test_a_curve_counts_each_sign_and_verdict():
    results = {"estimate": [3, 2, 1, -1, -2, -3, -4.0], "p": [0.01, 0.2, 0.2, 0.2, 0.01, 0.01, 0.01]}
    rest = dict.fromkeys(["se", "statistic", "ci_low", "ci_high", "n"], 1.0) | {"singular": False, "failure": ""}
    rows = pd.DataFrame({"curve": "c", "rule": [*"abcdefg"], "converged": [True] * 6 + [False], **results, **rest})
    summary = overview(Curve(rows, {"rule": [*"abcdefg"]}, "x", "Estimate", "z")).summary
    expected = {"not_converged": 1, "positive": 3, "significant_positive": 1, "significant_negative": 2, "min": -3}
    assert {key: summary[key] for key in expected} == expected


def test_the_order_of_pseudonyms_does_not_give_the_ids_away():
    mask = Mask(["id"], {"anna": "anon2", "boris": "anon1"})
    masked = mask.table(pd.DataFrame({"id": ["anna", "boris"], "age": [20, 30]}))
    assert masked.to_dict("list") == {"id": ["anon1", "anon2"], "age": [30, 20]}
    assert mask.text(name_values("id", ["anna", "boris"])) == 'id "anon1", "anon2"'


def test_a_difference_takes_the_labels_of_its_sides():
    assert labelled("good - bad", {"good": "Risk paid", "bad": "It did not"}) == "Risk paid − It did not"
