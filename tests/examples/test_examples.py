"""The example studies against the authors' stored values, and those of scripts/examples_reference.R."""

from pathlib import Path

import pandas as pd
import pytest

import rlmem
from pages import text_of

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, shared, tmp_path_factory):
    out = tmp_path_factory.mktemp(name)
    report = rlmem.run_study(EXAMPLES / f"{name}.toml", out, data=shared / "data" / name)
    assert all(entry.result.summary.get("converged", True) for entry in report.entries.values())
    return report, out


@pytest.fixture(scope="module")
def vaghi(shared, tmp_path_factory):
    return run("vaghi2017", shared, tmp_path_factory)[0]


@pytest.fixture(scope="module")
def bruckner(shared, tmp_path_factory):
    return run("bruckner_lifespan", shared, tmp_path_factory)


def test_each_persons_rate_is_the_authors(vaghi, shared):
    stored = pd.read_csv(shared / "data/vaghi2017/VortexBet_LR.txt", names=["rate", "sub", "group"])
    both = stored.merge(vaghi["rates"].details["participants"], on="sub")
    assert len(both) == 49
    assert (both.rate - both.mean_rate).abs().max() < 0.00004


@pytest.mark.parametrize(
    ("name", "means", "t", "df"),
    [
        ("pooled", [0.5189, 0.3084], 3.631, 47),
        ("welch", [0.5189, 0.3084], 3.587, 34.27),
        ("without_last", [0.5257, 0.3127], 3.627, 47),
    ],
)
def test_the_groups_differ_in_learning_rate(vaghi, name, means, t, df):
    assert list(vaghi[name].details["groups"]["mean"]) == pytest.approx(means, abs=5e-5)
    assert vaghi[name].table.statistic[0] == pytest.approx(t, abs=5e-4)
    assert vaghi[name].table.df[0] == pytest.approx(df, abs=5e-3)


def test_confidence_and_hits(vaghi):
    means = vaghi["performance"].table.set_index(["term", "diagnosis"])["mean"]
    assert list(means["confidence"][["OCD", "controls"]]) == pytest.approx([45.508, 55.184], abs=5e-4)
    assert list(means["hit"][["OCD", "controls"]]) == pytest.approx([0.6343, 0.6492], abs=5e-5)


@pytest.mark.parametrize(
    ("name", "medians", "h"),
    [
        ("error_test", [12.7111, 10.7912, 10.3115, 12.4333], 32.069),
        ("perseveration_test", [0.5650, 0.2375, 0.2300, 0.4950], 27.229),
        ("slope_test", [0.7345, 0.8449, 0.8381, 0.7881], 32.001),
    ],
)
def test_the_age_groups_differ(bruckner, name, medians, h):
    report, out = bruckner
    groups = report[name].details["groups"]
    assert list(groups.n) == [33, 29, 32, 35]
    assert list(groups["median"]) == pytest.approx(medians, abs=5e-5)
    assert report[name].table.statistic[0] == pytest.approx(h, abs=5e-4)
    assert f"H(3) = {h:.2f}" in text_of(out / "report.html")


def test_a_summary_keeps_the_order_of_its_groups(bruckner):
    assert bruckner[0].figures["profiles"].panels[0].x_ticks == ["8–10", "13–17", "20–28", "62–80"]


def test_trials_are_counted_from_each_change_and_block(bruckner):
    trials = bruckner[0]["rates"].details["trials"]
    assert (len(trials), trials.c_t.sum()) == (51_598, 5_140)
    assert (trials.since_change == 0).sum() == 5_140 + 2 * 129
    assert (trials.groupby(["subj_num", "block"]).sigma.nunique() == 1).all()
    assert set(trials.groupby(["subj_num", "block"]).trial.max()) == {199, 200}
