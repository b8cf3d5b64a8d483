"""Published models, written as a user would, against their authors' stored values and closed forms.

The values for Noh et al. are from scripts/examples_reference.R.
"""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import rlmem

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def people(fit):
    return fit.details["participants"]


def test_stickiness_with_missed_trials_and_then_memory(shared):
    rows = pd.read_csv(shared / "data/noh2023/trials.csv")
    theirs = pd.read_csv(shared / "data/noh2023/people.csv").rename(columns={"beta_c": "stickiness"})
    learning = rows[rows.trial <= 180]
    task = {"participant": "id", "trial": "trial", "choice": "choice", "missed": [-1], "outcome": "rwdval", "start": 0}
    fit = rlmem.fit_learning(learning, "td", task, extras=["stickiness"], parameters=theirs)
    assert fit.summary["loglik"] == pytest.approx(-30846.8307, abs=1e-4)

    errors = fit.details["trials"].assign(probed=learning.probed.to_numpy()).dropna(subset="pe")
    probes = rows[(rows.type == 1) & (rows.choice >= 0)].merge(errors, on=["id", "probed"])
    memory = rlmem.mixed_model(
        "hit ~ pe + abs(pe) + (1 | id)", probes.assign(hit=probes.choice < 2), "binomial", inference="classic"
    )
    assert memory.summary["n"] == 12_518
    np.testing.assert_allclose(memory.table.estimate, [1.70782, 0.02319, -0.06638], atol=1e-4)


@pytest.mark.whole_example
def test_the_two_step_study(shared, tmp_path):
    source, some = shared / "data/nussenbaum2020_twostep", [f"sub{number}" for number in range(100, 112)]
    (tmp_path / "online_mat_files").mkdir()
    for name in ["ages.csv", *(f"online_mat_files/{person}_onsets.mat" for person in some)]:
        (tmp_path / name).write_bytes((source / name).read_bytes())
    lines = (source / "online_fits.txt").read_text().splitlines(keepends=True)
    (tmp_path / "online_fits.txt").write_text("".join(line for line in lines if line.split()[-1] in some))
    report = rlmem.run_study(EXAMPLES / "nussenbaum2020_twostep.toml", tmp_path / "out", data=tmp_path, jobs=1)
    assert people(report["stored"]).log_posterior[0] == pytest.approx(-231.8577, abs=5e-5)
    agreement = report["agreement"].table.iloc[0]
    assert agreement.largest_gap < 5e-5 and agreement.worse_optima == 0
    assert report["transitions"].table.common[0] == pytest.approx(0.7, abs=0.03)
    assert report["recovery"].table.set_index("parameter").r[["alpha", "beta", "stickiness"]].min() > 0.8


def test_the_pavlovian_model_and_the_stored_selection(shared, example):
    script, folder = example("dorfman2019_gonogo"), shared / "data/dorfman2019_gonogo"
    trials = script.included_trials(folder)
    theirs = script.their_fits(folder, trials)
    stored = rlmem.fit_learning(trials, script.fixed_weight, script.TASK, parameters=theirs)
    # This sum and the selection below are in the authors' results1.mat.
    assert stored.summary["loglik"] == pytest.approx(-9852.9514, abs=1e-4)
    ours = rlmem.fit_learning(trials[trials["sub"].isin(theirs["sub"][:6])], script.fixed_weight, script.TASK)
    assert (people(ours).loglik > theirs.loglik[:6] - 1e-6).all()
    found = rlmem.model_selection(theirs, script.THEIR_MODELS, "bic")
    # The authors' iteration stops once the counts move by less than 0.001.
    np.testing.assert_allclose(found.table["count"], [17.7035, 2.3058, 167.9907], atol=1e-3)
    np.testing.assert_allclose(found.table.protected_exceedance, [0, 0, 1], atol=1e-6)
    assert found.summary["omnibus_risk"] == pytest.approx(4.7795e-40, rel=1e-4, abs=0)


def test_forgone_outcomes_and_a_retest(shared):
    rows = pd.read_csv(shared / "data/vrizzi2025_retest/trials.csv").query("id < 'p040'")
    task = {"participant": "id", "trial": ["occasion", "session", "trial"], "reset": ["occasion", "round"]}
    task |= {"choice": "choice", "outcome": "outcome", "forgone": "forgone", "outcome_range": [-1, 1]}
    fit = rlmem.fit_learning(rows, "confirmation", task, starts=5)
    assert fit.details["trials"].pe_forgone.notna().tolist() == (rows["info"] == 1).tolist()
    apart = [rlmem.fit_learning(own, "confirmation", task, starts=5) for _, own in rows.groupby("occasion")]
    expected = people(apart[0]).beta.corr(people(apart[1]).beta)
    assert rlmem.parameter_reliability(fit, by="occasion").table.r[2] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("drift", "boundary"), [(0, 1), (2, 1.5), (-1, 2)])
def test_the_diffusion_density_solves_the_forward_equation(example, drift, boundary):
    """The flow out of the upper end of a fine grid, on which the density drifts and spreads from the middle."""
    points, times = 401, [0.1, 0.24, 0.26, 0.6, 1.5]
    width = boundary / (points + 1)
    up, down = (1 / (2 * width**2) + sign * drift / (2 * width) for sign in (1, -1))
    rates = up * np.eye(points, k=1) + down * np.eye(points, k=-1) - (up + down) * np.eye(points)
    flow = [up * linalg.expm(rates * time)[points // 2, -1] for time in times]
    found = [example("models.drift_diffusion").log_density(time, drift, boundary) for time in times]
    np.testing.assert_allclose(found, np.log(flow), atol=1e-3)


def test_the_diffusion_is_drawn_as_its_closed_forms_say_and_is_recovered(example, tmp_path):
    report = rlmem.run_study(EXAMPLES / "drift_diffusion.toml", tmp_path, jobs=1)
    assert report["recovery"].table.r.min() > 0.75
    # After a forced taste of each option, a rate of 1 leaves their values at 1 and 0.
    schedule = pd.DataFrame({"id": 1, "choice": ["good", "poor", *[None] * 20_000]})
    task = {"participant": "id", "trial": [], "choice": "choice", "choices": ["good", "poor"], "outcome": "reward"}
    task |= {"covariates": "rt", "forced": "told", "payoffs": [1, 0]}
    truth = {"alpha": 1, "drift": 1, "boundary": 1.5, "delay": 0.3}
    model = example("models.drift_diffusion").diffusion
    rows = rlmem.simulate_learning(schedule.assign(told=schedule.choice.notna()), model, task, truth).table[2:]
    assert (rows.choice == "good").mean() == pytest.approx(1 / (1 + np.exp(-1.5)), abs=0.008)
    assert rows.rt.mean() == pytest.approx(0.3 + 0.75 * np.tanh(0.75), abs=0.008)
