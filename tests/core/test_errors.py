import ast
import pickle
from pathlib import Path

import pandas as pd
import pytest

import rlmem
from rlmem.report.report import UnfinishedError


def test_an_error_survives_the_way_back_from_a_users_worker():
    result = rlmem.t_test(pd.DataFrame({"y": [1, 2, 4]}), "y")
    sent = UnfinishedError(["A figure failed."], rlmem.make_report({"mean": result}), None)
    received = pickle.loads(pickle.dumps(sent))
    assert (type(received), str(received), received.outcome) == (UnfinishedError, str(sent), sent.outcome)
    assert received.report["result1"].table.estimate[0] == pytest.approx(7 / 3)


def test_our_own_words_in_an_error_print_on_any_stream():
    for file in Path(rlmem.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Raise):
                assert ast.unparse(node).isascii(), f"{file.name}, line {node.lineno}"


def test_a_notebook_shows_the_message_alone():
    assert rlmem.RlmemError("Name a column.")._render_traceback_() == ["RlmemError: Name a column."]
