"""The simulated cases and R's answers, both written by scripts/classical_reference.R."""

from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def people():
    return pd.read_csv(Path(__file__).with_name("people.csv"))
