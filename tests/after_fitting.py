"""A simulated table, the models fitted to it, and R's answers from scripts/reference_after_fitting.R."""

import json
from functools import cache
from pathlib import Path

import pandas as pd

import rlmem
from rlmem.formula import evaluate

FOLDER = Path(__file__).parent / "mixed" / "after_fitting"
R = json.loads((FOLDER / "r_answers.json").read_text(encoding="utf-8"))


def table():
    return pd.read_csv(FOLDER / "table.csv")


@cache
def fitted(name, **changes):
    arguments, data = {"inference": "classic"} | R["models"][name] | changes, table()
    return rlmem.mixed_model(data=data[evaluate(arguments.pop("where", "TRUE"), data)], **arguments)
