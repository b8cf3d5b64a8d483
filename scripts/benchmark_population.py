"""A mixed-effects learning model against NumPyro's NUTS, and its time as the study grows. Times are CPU seconds.

python scripts/benchmark_population.py [--numpyro PYTHON]     # an interpreter that has jax and numpyro
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import rlmem
from link_cases import TASK, Case, study

EFFECTS = dict.fromkeys(["alpha_pos", "alpha_neg", "beta"], "age")
TRIALS, SEEDS = 200, 6


def timed(data: pd.DataFrame, model: str = "rstd", **settings: object) -> tuple[rlmem.Result, float]:
    start = time.process_time()
    fit = rlmem.fit_learning(data, model, TASK, method="mixed", jobs=1, **{"effects": EFFECTS} | settings)
    return fit, time.process_time() - start


def against_nuts(data: pd.DataFrame, python: str) -> None:
    runs = [timed(data, seed=seed) for seed in range(SEEDS)]
    fit, seconds = runs[0][0], np.median([seconds for _, seconds in runs])
    columns = {"risky": data.choice == "risky", "reward": data.reward, "free": data.right == "safe"}
    arrays = {name: column.to_numpy(float).reshape(-1, TRIALS).T for name, column in columns.items()}
    with tempfile.TemporaryDirectory() as folder:
        given, answer = Path(folder, "trials.npz"), Path(folder, "answer.json")
        np.savez(given, age=data.age.to_numpy()[::TRIALS], **arrays)
        subprocess.run([python, Path(__file__).with_name("population_nuts.py"), given, answer], check=True)
        theirs = json.loads(answer.read_text("utf-8"))
    nuts = pd.concat(pd.DataFrame(theirs[name]) for name in ("intercepts", "slopes")).iloc[[0, 3, 1, 4, 2, 5]]
    table = fit.table[["term", "estimate", "se"]].assign(
        nuts_mean=nuts["mean"].to_numpy(),
        nuts_sd=nuts["std"].to_numpy(),
        nuts_ess=nuts.n_eff.to_numpy(),
        our_ess=fit.table.se**2 / np.var([each.table.estimate for each, _ in runs], axis=0, ddof=1),
    )
    print(table.round(3).to_string(index=False))
    print("SDs:", fit.details["random"].sd.round(3).tolist(), "NUTS:", np.round(theirs["sds"]["median"], 3).tolist())
    ai, people = pd.DataFrame(theirs["ai"]), fit.details["participants"]
    apart = np.mean(abs(people.ai - ai["median"]) / ai["std"])
    print(f"People's ai: r = {people.ai.corr(ai['median']):.4f}, {apart:.2f} SDs apart")
    print(f"{seconds:.2f} s against {theirs['seconds']:.0f} s, compiling included ({theirs['versions']})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numpyro")
    data = study(Case(trials=TRIALS, age=0.5), 1)[0]
    timed(data)
    if python := parser.parse_args().numpyro:
        against_nuts(data, python)
    print(f"60 people: {timed(data)[1]:.2f} s")
    print(f"60 people, with age for one parameter alone: {timed(data, effects={'alpha_pos': 'age'})[1]:.2f} s")
    print(f"600 people: {timed(study(Case(people=600, trials=TRIALS, age=0.5), 1)[0])[1]:.2f} s")
    quarters = data.assign(quarter=(data.trial - 1) * 4 // TRIALS)
    timed(quarters[quarters.id <= 8], effects={"beta": "quarter"})
    fit, seconds = timed(quarters, effects=dict.fromkeys(["alpha_pos", "alpha_neg", "beta"], "factor(quarter)"))
    print(f"60 people with 12 values each: {seconds:.1f} s,", {key: fit.summary[key] for key in ("converged", "ess")})
    print(fit.table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
