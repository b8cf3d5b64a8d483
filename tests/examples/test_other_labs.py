"""Example studies on other labs' data. Expected values are the authors', or from scripts/examples_reference.R."""

from pathlib import Path

import numpy as np
import pytest

import rlmem

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.whole_example


def run(name, shared):
    study, data = EXAMPLES / f"{name}.toml", shared / "data" / name
    assert rlmem.check_study(study, data=data).summary["problems"] == 0
    return rlmem.run_study(study, data=data, jobs=1)


@pytest.fixture(scope="module")
def rouhani(shared):
    return run("rouhani2021", shared)


@pytest.mark.parametrize(
    ("analysis", "term", "estimate", "se", "n"),
    [
        ("learning_rate1", "scale(out_absPE)", 0.10203, 0.01597, 3847),
        ("learning_rate2", "scale(out_absPE)", 0.07397, 0.008416, 16253),
        ("confidence1", "scale(out_absPE)", 0.14597, 0.03531, 3872),
        ("confidence1", "scale(out_PE)", -0.02703, 0.03546, 3872),
        ("confidence1", "eventoutcome", -0.84556, 0.06762, 3872),
        ("hits1", "scale(out_absPE)", 0.11322, 0.03952, 3872),
        ("hits1", "eventoutcome", -0.90016, 0.07902, 3872),
    ],
)
def test_rouhani_mixed_models(rouhani, analysis, term, estimate, se, n):
    row = rouhani[analysis].table.set_index("term").loc[term]
    assert row.estimate == pytest.approx(estimate, abs=0.02 * se)
    assert row.se == pytest.approx(se, rel=0.01)
    assert rouhani[analysis].summary["n"] == n


def test_rouhani_likelihoods_and_the_asymmetry_models(rouhani):
    assert -2 * rouhani["confidence1"].summary["loglik"] == pytest.approx(16929.1, abs=0.05)
    assert rouhani["hits1"].summary["loglik"] == pytest.approx(-2073.152, abs=0.01)
    for name, people in (("asymmetry1", 81), ("asymmetry2", 685)):
        assert rouhani[name].summary["converged"]
        assert rouhani[name].details["groups"].levels.tolist() == [people]


def test_nussenbaum_likelihoods_are_the_authors_and_no_optimum_is_worse(shared):
    report = run("nussenbaum2022", shared)
    for model in ("one", "two", "four"):
        total = np.loadtxt(shared / f"data/nussenbaum2022/params/{model}_LR.csv", delimiter=",")[:, 1].sum()
        (row,) = report[f"{model}_agreement"].table.itertuples()
        assert row.their_loglik == pytest.approx(-total, abs=1e-6)
        assert row.largest_gap < 0.006
        assert row.worse_optima == 0
