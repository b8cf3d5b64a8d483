"""The examples of hierarchical models on real data, with chains too short to converge."""

from pathlib import Path

import pytest

import rlmem
from short_chains import shortened

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.whole_example


def test_eight_models_of_bandit_choices(shared, tmp_path):
    study = shortened(EXAMPLES / "gershman2018.toml", tmp_path / "study")
    report = rlmem.run_study(study, data=shared / "data/gershman2018")
    table = report["comparison"].table
    assert (len(table), report["td_constant"].summary["n"]) == (8, 8800)
    assert (table.waic < 0.7 * 8800 * 2 * 0.6931).all()  # far better than guessing
    assert report["comparison"].summary["best"] == "undecided"


def test_four_models_of_predictions_by_age(shared, tmp_path):
    study = shortened(EXAMPLES / "bruckner_models.toml", tmp_path / "study")
    report = rlmem.run_study(study, data=shared / "data/bruckner_lifespan")
    assert list(report["td"].details["cells"].participants) == [33, 29, 32, 35]
    assert report["td"].summary["n"] == 51_598 - 2 * 129
    assert len(report["comparison"].table) == 16
    # The slopes of updates on errors (scripts/examples_reference.R) measure nearly the same thing.
    rates = report["td"].details["participants"].groupby("age", observed=True).alpha.median()
    assert list(rates) == pytest.approx([0.7345, 0.8449, 0.8381, 0.7881], abs=0.08)
