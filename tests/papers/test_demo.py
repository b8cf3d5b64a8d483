import os

import pandas as pd
import pytest

import rlmem
from lab import command, contents
from pages import opened


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run = command("demo", cwd=folder)
    assert (run.returncode, run.stderr) == (0, "")
    return folder / "rlmem-demo"


def test_the_truth_is_recovered(out):
    report = rlmem.load_results(out)
    effect = report["corrected"].table.set_index("term").loc["ai:size:valence"]
    assert effect.ci_low < 1.5 < effect.ci_high
    indirect = report["attention"].table.set_index("term").loc["ab"]
    assert indirect.ci_low < 0.8 < indirect.ci_high
    assert report["age"].summary["breakpoint"] == pytest.approx(17, abs=2)
    assert report["models"].summary["best"] == "rstd"
    people = pd.read_csv(out / "tables/fitted.csv")
    assert people.ai.corr(people.true_ai) > 0.9


def test_everything_says_that_it_is_simulated(out, browser):
    figures = [svg for name, svg in contents(out).items() if name.endswith(".svg")]
    assert len(figures) == 8 + 4  # each panel, and each whole figure for a manuscript
    assert all(b"Simulated data" in svg for svg in figures)
    with opened(browser, out / "report.html") as page:
        assert "simulated" in page.title()
        assert "Simulated data" in page.inner_text("header")
        assert "True" in page.inner_text("#r-memory_truth")


def test_a_second_process_compiles_nothing(out, tmp_path):
    run = command("demo", "--out", tmp_path, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"})
    assert "data loaded from" in run.stdout
    assert "saved to" not in run.stdout
    assert contents(tmp_path) == contents(out)
