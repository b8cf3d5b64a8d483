"""How often each criterion for hierarchical fits names the model that generated a group. Needs arviz-stats.

    python scripts/criterion_recovery.py [--groups 20] [--others 6]

A group has 20 people, with 4 blocks of 20 choices between two noisy options, or of 20 estimates of one. Its mean rates
are drawn from 0.2 to 0.7, and its precisions from 5 to 100. The standard model is a special case of both rivals.
"""

import argparse

import arviz_stats
import numpy as np
import pandas as pd

import rlmem

PEOPLE, BLOCKS, TRIALS = 20, 4, 20
RATES = {
    "td": ["alpha"],
    "rstd": ["alpha_pos", "alpha_neg"],
    "pearce_hall": ["kappa", "eta", "initial_associability"],
}
COMMON = {"participant": "id", "trial": "trial", "reset": "block", "outcome": "outcome", "outcome_range": [0, 100]}
TASKS = {
    "choices": COMMON | {"choice": "choice", "choices": ["a", "b"], "payoffs": {"a": "a", "b": "b"}},
    "estimates": COMMON | {"estimate": "estimate"},
}
SAMPLING = {"method": "hierarchical", "chains": 2, "iterations": 3000, "max_iterations": 3000, "thin": 6, "jobs": 1}


def simulated(task: str, model: str, seed: int) -> pd.DataFrame:
    random = np.random.default_rng([seed, list(TASKS).index(task), list(RATES).index(model)])
    people = pd.DataFrame({"id": range(PEOPLE)})
    people["beta"], people["sigma"] = random.uniform([0.05, 2], [0.25, 7], (PEOPLE, 2)).T
    for name in RATES[model]:
        # Pearce-Hall's rate is a product, so its factors are larger.
        mean = random.uniform(0.2, 0.7) ** (0.5 if name in ("kappa", "initial_associability") else 1)
        precision = 5 * 20 ** random.random()
        people[name] = random.beta(mean * precision, (1 - mean) * precision, PEOPLE)
    levels = [range(PEOPLE), range(BLOCKS), range(TRIALS)]
    trials = pd.MultiIndex.from_product(levels, names=["id", "block", "trial"]).to_frame(index=False)
    means = np.repeat(random.uniform(30, 70, (PEOPLE * BLOCKS, 2)), TRIALS, axis=0)
    trials[["a", "b"]] = random.normal(means, 8).clip(0, 100)
    if task == "estimates":
        trials["outcome"] = trials["a"]
    return rlmem.simulate_learning(trials, model, TASKS[task], people, seed=seed).table


def winners(task: str, model: str, seed: int) -> dict[str, object]:
    trials = simulated(task, model, seed)
    fits = {name: rlmem.fit_learning(trials, name, TASKS[task], seed=seed, **SAMPLING) for name in RATES}
    table = rlmem.compare_learning(fits).table.set_index("model")
    table["psis_loo"] = [-arviz_stats.loo(fit.to_arviz(), reff=1.0).elpd for fit in fits.values()]
    return {"task": task, "generating": model} | dict(table[["marginal", "psis_loo", "waic", "dic"]].idxmin())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=20, help="from the standard model, in each task")
    parser.add_argument("--others", type=int, default=6, help="from each rival, in each task")
    arguments, rows = parser.parse_args(), []
    for model in RATES:
        for seed in range(arguments.groups if model == "td" else arguments.others):
            for task in TASKS:
                rows.append(winners(task, model, seed))
                print(seed, *rows[-1].values(), flush=True)
    found = pd.DataFrame(rows).set_index(["generating", "task"])
    right = found.eq(found.index.get_level_values("generating"), axis=0).groupby(["generating", "task"], sort=False)
    print(right.sum().assign(groups=right.size()).to_string())


if __name__ == "__main__":
    main()
