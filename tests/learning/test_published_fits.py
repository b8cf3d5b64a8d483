"""Against the fits that authors published with their data."""

import numpy as np
import pandas as pd
import pytest

import rlmem

MACHINES = {"participant": "SubjectNumber", "trial": "TrialNum", "options": ["M1", "M2"], "outcome": "Outcome"}
MACHINES |= {"choice": "UnshuffledResp", "choice_coding": [1, 2]}
MACHINES |= {"payoffs": {"A": 0, "B": 0.25, "C": 0.5, "D": {"values": [0, 0.5]}, "E": {"values": [0, 1]}}}
PREFIXES = {"td": "TD", "rstd": "TDRS", "utility": "Util", "four_lr": "FourLR"}
NAMES = {"Alpha": "alpha", "AlphaPos": "alpha_pos", "AlphaNeg": "alpha_neg", "Beta": "beta", "Rho": "rho"}
NAMES |= {"AlphaPos2": "alpha_pos_forced", "AlphaNeg2": "alpha_neg_forced", "AIC": "aic"}
SCENES = {"participant": "subj", "trial": "trialExp", "cue": "scene", "estimate": "estimate", "outcome": "reward"}
PREDICTION = {"response": "regression", "priors": {"alpha_pos": "beta(1.2, 1.2)", "alpha_neg": "beta(1.2, 1.2)"}}


def people(fit):
    return fit.details["participants"]


@pytest.fixture(scope="module")
def first(shared):
    return shared / "data/rosenbaum2022/data_Exp1"


def read_machines(folder, name="MemDF.csv"):
    offers = pd.read_csv(folder / "MachineEVs.csv").rename(columns={"TrialType": "FullTrialType"})
    return pd.read_csv(folder / name).merge(offers, on="FullTrialType")


def read_stored(folder, model):
    return pd.read_csv(folder / "BestFitParams.csv").rename(
        columns={f"{PREFIXES[model]}_{a}": b for a, b in NAMES.items()}
    )


@pytest.mark.parametrize("model", PREFIXES)
def test_experiment_1_optima(first, model):
    data, stored = read_machines(first), read_stored(first, model)
    theirs = people(rlmem.fit_learning(data, model, MACHINES, parameters=stored))
    np.testing.assert_allclose(theirs["aic"], stored["aic"], rtol=0, atol=1e-10)
    for seed in (1, 2, 3):
        ours = people(rlmem.fit_learning(data, model, MACHINES, seed=seed))
        gain = ours["log_posterior"] - theirs["log_posterior"]
        assert gain.min() > -1e-9
        assert ours.loc[gain > 1e-6, "SubjectNumber"].tolist() == ([38] if model == "four_lr" else [])
        np.testing.assert_allclose(ours["aic"][gain < 1e-6], stored["aic"][gain < 1e-6], rtol=0, atol=1e-3)


def test_experiment_1_prediction_errors(first):
    data = read_machines(first)
    fit = rlmem.fit_learning(data, "rstd", MACHINES, parameters=read_stored(first, "rstd"))
    np.testing.assert_allclose(fit.details["trials"]["pe"], data["RPE"], rtol=0, atol=1e-7)
    assert (rlmem.fit_learning(data, "rstd", MACHINES).details["trials"]["pe"] == 0).sum() == 2918

    points = read_machines(first, "MemDF_Util.csv")
    data = points.assign(Outcome=points["Outcome"] / 80)
    pe = rlmem.fit_learning(data, "utility", MACHINES, parameters=read_stored(first, "utility")).details["trials"]["pe"]
    np.testing.assert_allclose(pe, points["RPE"] / 80 ** points["Rho_Util"], rtol=0, atol=1e-7)
    assert (pe[points["Outcome"].eq(40) & points["AnyRisk"].eq(0)] == 0).all()


def test_experiment_1_predictive_check(first):
    data = read_machines(first).assign(equal=lambda rows: rows["FullTrialType"].isin([1, 3]))
    fit = rlmem.fit_learning(data, "rstd", MACHINES, parameters=read_stored(first, "rstd"))
    simulated = people(rlmem.predictive_check(fit, options=["D", "E"], rows="equal"))["simulated"]
    # Both sides are means of 100 simulations, each with a standard error near 0.01.
    assert (simulated - pd.read_csv(first / "PPC_RSTD.csv")["MeanRiskOverallEqEV_sim"]).abs().mean() < 0.02


def test_experiment_2(shared):
    folder = shared / "data/rosenbaum2022/data_Exp2"
    data = pd.read_csv(folder / "learning_allExps").dropna(subset="estimate")
    data[["reward", "estimate"]] /= 100
    data = data.assign(scene=data["imageShown"].str.contains("Indoor"), half=data["trialExp"] >= 30)
    stored = pd.read_csv(folder / "BestFitModelParameters11272020.csv")
    stored = stored.rename(columns={"alphapos": "alpha_pos", "alphaneg": "alpha_neg"})

    theirs = people(rlmem.fit_learning(data, "rstd", SCENES, parameters=stored, **PREDICTION))
    np.testing.assert_allclose(-theirs[["loglik", "log_posterior"]], stored[["nloglik", "nLP"]], rtol=0, atol=1e-10)
    reset = rlmem.fit_learning(data, "rstd", SCENES | {"reset": "half"}, parameters=stored, **PREDICTION)
    errors = pd.read_csv(folder / "TrialByTrialRPEs_11272020.csv").merge(
        reset.details["trials"], on=["subj", "trialExp"]
    )
    np.testing.assert_allclose(errors["pe"], errors["modelrpe"], rtol=0, atol=1e-13)
    assert ((people(reset)["r"] > 0) & (theirs["loglik"] > 0)).sum() == 305

    refits = [rlmem.fit_learning(data, "rstd", SCENES, seed=seed, **PREDICTION) for seed in (1, 2)]
    # Some optima lie where an error is 0, and its valence must not depend on the search.
    np.testing.assert_array_equal(*(np.sign(fit.details["trials"]["pe"]) for fit in refits))
    one, other = (people(fit)["log_posterior"] for fit in refits)
    assert (one - theirs["log_posterior"]).min() > -1e-7
    np.testing.assert_allclose(one, other, rtol=0, atol=1e-6)


def test_four_decks_of_nussenbaum_et_al(shared):
    folder = shared / "data/nussenbaum2022"
    columns = ["matlab_id", "nll", "log_posterior", "aic", "bic", "beta", "alpha"]
    data, stored = (
        pd.read_csv(folder / "matlab_choice_data.csv"),
        pd.read_csv(folder / "params/one_LR.csv", names=columns),
    )
    task = {"participant": "matlab_id", "trial": [], "reset": "block_type_num", "choice": "choices"}
    task |= {"outcome": "rewards", "outcome_range": [-1, 1]}
    settings = {"priors": {"alpha": "beta(1.1, 1.1)", "beta": "gamma(1.2, 5)"}, "bounds": {"beta": [0, 30]}}
    theirs = people(rlmem.fit_learning(data, "td", task, parameters=stored, **settings))
    np.testing.assert_allclose(-theirs["loglik"], stored["nll"], rtol=0, atol=0.006)  # stored to five digits
    ours = people(rlmem.fit_learning(data, "td", task, starts=10, **settings))
    assert (ours["log_posterior"] - theirs["log_posterior"]).min() > -1e-8
