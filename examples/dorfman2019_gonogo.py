"""Pavlovian bias in go/no-go learning: python examples/dorfman2019_gonogo.py DIR OUT

Data and fits of Dorfman & Gershman (2019), Controllability governs the balance between Pavlovian and instrumental
action selection, Nature Communications, from github.com/sjgershm/GoNogo-control (no licence stated). DIR holds
data1.csv and results1.mat, and the report is written to OUT.
"""

import sys
from pathlib import Path

import pandas as pd
from models.pavlovian import fixed_weight
from scipy.io import loadmat

import rlmem

TASK = rlmem.Task(participant="sub", trial="t", cue="s", choice="a", choices=[1, 2], outcome="r")
THEIR_PARAMETERS = ["beta", "w", "q_mean", "q_count", "v_mean", "v_count"]
THEIR_MODELS = ["first", "second", "third"]


def included_trials(folder: Path) -> pd.DataFrame:
    """Of the people who were right half of the time, and 3 times in 10 for each stimulus that has a better action."""
    trials = rlmem.read_table(folder / "data1.csv", missing={"rt": [0]})
    worst = trials.groupby(["sub", "s"]).acc.mean().groupby("sub").min()
    included = (trials.groupby("sub").acc.mean() >= 0.5) & (worst >= 0.3)
    return trials[trials["sub"].map(included)]


def their_fits(folder: Path, trials: pd.DataFrame) -> pd.DataFrame:
    """For each person, the parameters and log-likelihood of the first model, and the BIC of all three."""
    results = loadmat(folder / "results1.mat", simplify_cells=True)["results"]
    bics = {name: result["bic"] for name, result in zip(THEIR_MODELS, results, strict=True)}
    fits = pd.DataFrame(results[0]["x"], columns=THEIR_PARAMETERS)
    return fits.assign(sub=sorted(set(trials["sub"])), loglik=results[0]["loglik"], **bics)


def main(folder: Path, out: Path) -> None:
    trials = included_trials(folder)
    theirs = their_fits(folder, trials)
    pavlovian = rlmem.fit_learning(trials, fixed_weight, TASK)
    instrumental = rlmem.fit_learning(trials, fixed_weight, TASK, bounds={"w": 0, "v_mean": 0.5, "v_count": 1})
    results = {
        "The Pavlovian model, at the authors’ parameters": rlmem.fit_learning(
            trials, fixed_weight, TASK, parameters=theirs
        ),
        "The Pavlovian model, our fit": pavlovian,
        "With and without the Pavlovian weight": rlmem.compare_learning({"with": pavlovian, "without": instrumental}),
        "The authors’ three models, by their stored BICs": rlmem.model_selection(theirs, THEIR_MODELS, "bic"),
    }
    rlmem.save_report(rlmem.make_report(results, title="Pavlovian bias in go/no-go learning"), out)
    gain = pavlovian.details["participants"].loglik - theirs.loglik
    print(f"Of our {len(gain)} optima, {(gain > 0.01).sum()} beat the authors’ and {(gain < -1e-6).sum()} lose.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
