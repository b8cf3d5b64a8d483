"""Simulation-based calibration of the hierarchical sampler (Talts, Betancourt, Simpson, Vehtari & Gelman, 2018).

    python scripts/hierarchical_calibration.py [--replicates 500] [--models pearce_hall]

Each replicate draws a group from the priors, simulates its responses, and ranks the truth among posterior draws. If
the sampler is right, the ranks are uniform. The log-likelihood is ranked too, since it notices ignored data.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

from hierarchical_cases import MODELS, schedule
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.seeds import stream
from rlmem.learning.checks.simulate import Simulator
from rlmem.learning.hierarchical.populations import populations, specify_hierarchy
from rlmem.learning.hierarchical.sampling import Sampling, sample
from rlmem.learning.task.task import as_task
from rlmem.learning.task.trials import read_trials

PEOPLE, TRIALS, DRAWS, BINS = 6, 20, 99, 10
SAMPLING = Sampling(chains=3, warmup=400, iterations=990, thin=30, max_iterations=990)
# Narrower scales than the defaults make these few estimates informative, and give Pearce-Hall its ridge.
CASES = {
    "Asymmetric, dynamic softmax": ("choice", "rstd", {}),
    "Kalman, estimates": ("estimation", "kalman", {"drift": [0, 1], "initial_variance": [0, 30], "sigma": [0, 4]}),
    "Pearce-Hall, estimates": ("estimation", "pearce_hall", {"sigma": [0, 4]}),
}


def ranks(name: str, replicates: int, jobs: int) -> pd.DataFrame:
    case, model, bounds = CASES[name]
    task = as_task(MODELS[case]["task"])
    specification = specify_hierarchy(model, task, MODELS[case]["response"], None, None, bounds)
    trials = read_trials(schedule(PEOPLE, 1, TRIALS, stream(1, name)), task, schedule=True)
    simulator, parts = Simulator.of(specification, trials), populations(specification)
    engine = simulator.engine

    def replicate(number: int) -> dict[str, int]:
        random = stream(1, name, number)
        groups = [(random.uniform(p.low, p.high), 2 * 300 ** random.random()) for p in parts]
        true = np.column_stack([p.draw(*group, PEOPLE, random) for p, group in zip(parts, groups, strict=True)])
        batch, _ = simulator.play(np.arange(PEOPLE), true, [random] * PEOPLE)
        posterior = sample(engine, batch, SAMPLING, random.spawn(SAMPLING.chains))
        pairs = {"log-likelihood": (engine.loglik(batch, true).sum(), posterior.loglik.sum(axis=0))}
        for j, p in enumerate(parts):
            pairs |= {f"{p.name} {q}": (groups[j][i], posterior.group[j, i]) for i, q in enumerate(p.quantities)}
            pairs[f"{specification.names[j]} of one person"] = true[0, j], posterior.people[0, j]
        return {key: (draws < x).sum() + random.integers((draws == x).sum() + 1) for key, (x, draws) in pairs.items()}

    return pd.DataFrame(run_tasks(replicate, range(replicates), jobs=jobs, threads=True, label=name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--models", nargs="+", default=[model for _, model, _ in CASES.values()])
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    print(
        "| Model | Quantities | Truth in the middle 90% | Lowest p | Of | After Holm's correction |\n"
        + "|---" * 6
        + "|"
    )
    for name in (name for name, (_, model, _) in CASES.items() if model in options.models):
        found = ranks(name, options.replicates, options.jobs)
        p = found.apply(lambda rank: stats.chisquare(np.bincount(rank * BINS // (DRAWS + 1), minlength=BINS)).pvalue)
        inside = ((found >= 5) & (found <= 94)).mean(axis=None)
        print(
            f"| {name} | {len(p)} | {inside:.1%} | {p.min():.3f} | {p.idxmin()} | {min(1, p.min() * len(p)):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
