"""Values on published data sets, from scripts/mediation_reference.R. The weighted paths are also the CANlab toolbox's.

Intervals are means of eight runs of 100,000 resamples, with a tolerance of about four SDs of one run.
"""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rlmem import mediation

ROLES = {
    "MEC2010": {"group": "subj", "x": "lag", "m": "hr", "y": "jop"},
    "BLch9": {"group": "id", "x": "x", "m": "m", "y": "y"},
    "BPG06dat": {"group": "id", "x": "x", "m": "m", "y": "y"},
}
BCA = {"interval": "bca", "resamples": 100_000}
FIVE_DIGITS = 5e-5


@pytest.fixture
def run(shared):
    def run(name, change=pd.DataFrame.copy, **options):
        return mediation(change(pd.read_csv(shared / f"data/mediation/{name}.csv")), **ROLES[name], **options)

    return run


def limits(result, term="ab"):
    return result.table.set_index("term").loc[term, ["ci_low", "ci_high"]].astype(float)


@pytest.mark.parametrize(
    ("name", "weights", "paths", "interval", "tolerance"),
    [
        ("MEC2010", "equal", [-35.511, 0.90169, -34.378, -1.3782, -33.000], [-40.48, -25.78], 0.2),
        ("MEC2010", "precision", [-35.400, 0.88357, -32.390, -0.35851, -28.127], [-34.17, -22.12], 0.2),
        ("BLch9", "equal", [0.19378, 0.14419, 0.16276, 0.10295, 0.059805], [0.0349, 0.0916], 0.0007),
        ("BLch9", "precision", [0.18627, 0.15176, 0.14899, 0.10414, 0.016318], [0.0065, 0.0284], 0.0003),
        ("BPG06dat", "equal", [0.60900, 0.57445, 0.68982, 0.24059, 0.44923], [0.3447, 0.5720], 0.0025),
        ("BPG06dat", "precision", [0.60384, 0.60711, 0.63970, 0.23569, 0.27709], [0.2088, 0.3540], 0.002),
    ],
)
def test_paths_and_bca_intervals(run, name, weights, paths, interval, tolerance):
    result = run(name, weights=weights, **BCA)
    assert list(result.table["term"]) == ["a", "b", "c", "c_prime", "ab"]
    assert_allclose(result.table["estimate"], paths, rtol=FIVE_DIGITS)
    assert_allclose(limits(result), interval, atol=tolerance)
    assert ("parts" in result.details) == (weights == "equal")
    assert any("toward zero" in note for note in result.notes) == (weights == "precision")


@pytest.mark.parametrize(
    ("weights", "paths"),
    [
        ("equal", [0.19681, 0.14195, 0.16233, 0.10426, 0.058073]),
        ("precision", [0.18945, 0.14854, 0.14826, 0.10304, 0.015104]),
    ],
)
def test_a_covariate(run, weights, paths):
    assert_allclose(run("BLch9", covariates="time", weights=weights).table["estimate"], paths, rtol=FIVE_DIGITS)


@pytest.mark.parametrize(
    ("name", "parts", "interval"),
    [
        ("MEC2010", [-32.020, -0.97935], [-40.667, -25.333]),
        ("BLch9", [0.027941, 0.031863], [0.031304, 0.088306]),
        ("BPG06dat", [0.34984, 0.099388], [0.33420, 0.56427]),
    ],
)
def test_the_default_t_interval_and_the_parts_of_ab(run, name, parts, interval):
    result = run(name)
    assert_allclose(result.details["parts"]["estimate"], parts, rtol=FIVE_DIGITS)
    assert_allclose(limits(result), interval, rtol=FIVE_DIGITS)


def test_a_moderator(run):
    def moderated(**options):
        result = run("MEC2010", lambda data: data.assign(z=data["subj"] % 2), moderator="z", **options)
        return result.table.set_index("term")

    assert_allclose(moderated().loc["ab:z", ["estimate", "se", "p"]], [-10.662, 7.7097, 0.17418], rtol=FIVE_DIGITS)
    drawn = moderated(**BCA).loc["ab:z"]
    assert_allclose(drawn[["ci_low", "ci_high"]], [-25.67, 3.46], atol=0.45)
    assert drawn["p"] == pytest.approx(0.142, abs=0.012)
    assert_allclose(moderated(weights="precision").loc[["ab", "ab:z"], "estimate"], [-28.256, -10.177], FIVE_DIGITS)


def test_precision_weights_depend_on_the_intercepts(run):
    def centre(data):
        return data.assign(hr=data["hr"] - data.groupby("subj")["hr"].transform("mean"))

    assert run("MEC2010", centre, weights="precision").table["estimate"][1] == pytest.approx(0.88369, rel=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_p_does_not_depend_on_the_sign_of_the_effect(run, sign):
    result = run("BLch9", lambda data: data[data["id"] <= 130].assign(y=sign * data["y"]), **BCA)
    assert result.table["p"].iloc[-1] == pytest.approx(0.0005, abs=0.0003)


@pytest.mark.parametrize(
    ("ranks", "paths", "interval", "tolerance"),
    [
        (None, [0.56102, 0.63549, 0.39613, 0.039604, 0.35652], [0.2223, 0.5387], 0.005),
        (["X", "M", "Y"], [0.53179, 0.59082, 0.32638, 0.012183, 0.31419], [0.1890, 0.4615], 0.004),
    ],
)
def test_single_level(ranks, paths, interval, tolerance):
    import pingouin

    result = mediation(pingouin.read_dataset("mediation"), "X", "M", "Y", ranks=ranks, **BCA)
    assert_allclose(result.table["estimate"], paths, rtol=FIVE_DIGITS)
    assert_allclose(limits(result), interval, atol=tolerance)
    assert ("rank units" in result.method) == bool(ranks)
