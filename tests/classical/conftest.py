"""The simulated cases and R's answers, written by scripts/classical_reference.R and trial_rows_reference.R."""

import json
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def people():
    return pd.read_csv(Path(__file__).with_name("people.csv"))


@pytest.fixture
def rows():
    return pd.read_csv(Path(__file__).with_name("trials.csv"))


@pytest.fixture(scope="session")
def from_r():
    return json.loads(Path(__file__).with_name("trials.json").read_bytes())
