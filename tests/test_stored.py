"""What a user stored in each format still opens, whole. The samples are never regenerated."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import rlmem
from rlmem.report.storage import FORMAT

FORMATS = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_study_runs_and_its_stored_results_render(folder, tmp_path):
    stored = rlmem.load_results(folder)
    rlmem.save_report(stored, tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert all(finding.claim in page for finding in stored.findings)
    assert page.count("<img") == sum(len(figure.panels) for figure in stored.figures.values()) > 0
    study = shutil.copytree(folder, tmp_path / "study") / "study.toml"
    # The changelog's step for keeping the numbers of 0.1.0.
    study.write_text(f'inference = "classic"\n{study.read_text(encoding="utf-8")}', encoding="utf-8")
    again = rlmem.run_study(study)
    assert again.entries.keys() == stored.entries.keys() | {"memory.corrected"}
    for name in stored.entries:
        pd.testing.assert_frame_equal(
            again[name].table[list(stored[name].table)], stored[name].table, rtol=1e-3, atol=1e-5, check_dtype=False
        )


def test_every_format_has_a_sample():
    stated = [json.loads((folder / "results.json").read_bytes())["rlmem_results"] for folder in FORMATS]
    assert stated == list(range(1, FORMAT + 1))


def test_results_of_format_2_say_what_they_are():
    stored = rlmem.load_results(FORMATS[1])
    assert [entry.result.kind for entry in stored.entries.values()] == [
        "fit_learning",
        "mixed_model",
        "regression",
        "t_test",
    ]
    assert stored["memory"].scale.log_odds_ratios
    assert stored["surprise"].id_columns == ("id",)
    assert ("id", ("factor(id)", "7")) in stored["people"].mentions
