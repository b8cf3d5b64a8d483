"""Simulated groups for the checks of the hierarchical sampler, and their fits in JAGS."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rlmem

TASK = {"participant": "id", "trial": "trial", "reset": "block", "outcome": "outcome", "outcome_range": [0, 100]}
PAYOFFS = [{"mean": "mean_1", "sd": 8}, {"mean": "mean_2", "sd": 8}]
MODELS: dict[str, dict[str, Any]] = {
    "choice": {
        "model": "rstd",
        "response": "dynamic_softmax",
        "task": TASK | {"choice": "response", "choices": [1, 2], "payoffs": PAYOFFS},
    },
    "estimation": {
        "model": "kalman",
        "response": "gaussian",
        "task": TASK | {"estimate": "response", "start": "first_estimate"},
    },
}


def schedule(people: int, blocks: int, length: int, random: np.random.Generator) -> pd.DataFrame:
    """Blocks with two options' means, and outcomes around the first for an estimation task."""
    levels = [range(1, size + 1) for size in (people, blocks, length)]
    trials = pd.MultiIndex.from_product(levels, names=["id", "block", "trial"]).to_frame(index=False)
    trials["mean_1"] = random.choice([40, 50, 60], people * blocks).repeat(length)
    trials["mean_2"] = trials.mean_1 + random.choice([-20, -10, 10, 20], people * blocks).repeat(length)
    return trials.assign(outcome=random.normal(trials.mean_1, 8).clip(0, 100).round())


def simulated(case: str, people: int, blocks: int, length: int, *, alike: bool, seed: int) -> pd.DataFrame:
    """One group's trials. People who are `alike` all have the same parameters."""
    random = np.random.default_rng(seed)

    def beta(mean: float, precision: float) -> Any:
        return mean if alike else random.beta(mean * precision, (1 - mean) * precision, people)

    def half_cauchy(scale: float) -> Any:
        return scale if alike else np.abs(scale * random.standard_cauchy(people)).clip(0, 999)

    if case == "choice":
        true = {"alpha_pos": beta(0.55, 10), "alpha_neg": beta(0.4, 10), "theta": beta(0.2, 20)}
        true["c"] = 4 * beta(0.62, 30) - 2
    else:
        true = {"drift": half_cauchy(0.05), "initial_variance": half_cauchy(10), "sigma": half_cauchy(8) ** 0.5}
    trials = rlmem.simulate_learning(
        schedule(people, blocks, length, random),
        parameters=pd.DataFrame({"id": range(1, people + 1), **true}),
        bounds={"theta": [0, 1]} if case == "choice" else None,
        seed=seed,
        **MODELS[case],
    ).table
    return trials[["id", "block", "trial", "response", "outcome"]].round(2)


def as_arrays(trials: pd.DataFrame) -> dict[str, np.ndarray]:
    """Responses and outcomes, as (people, blocks, trials)."""
    shape = [trials[key].nunique() for key in ("id", "block", "trial")]
    return {name: trials[name].to_numpy(dtype=float).reshape(shape) for name in ("response", "outcome")}


def run_jags(
    case: str, trials: pd.DataFrame, chains: int, warmup: int, iterations: int
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Draws by name, each (chains, draws); and JAGS's `version` and CPU `seconds` of `warmup` and `sampling`."""
    settings = {"case": case, "chains": chains, "warmup": warmup, "iterations": iterations}
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder) / "job.json"
        job.write_text(json.dumps(settings | {name: array.tolist() for name, array in as_arrays(trials).items()}))
        subprocess.run(["Rscript", Path(__file__).with_name("hierarchical_jags.R"), folder], check=True)
        facts = json.loads((Path(folder) / "facts.json").read_text())
        draws = np.fromfile(Path(folder) / "draws.bin").reshape(chains, len(facts["names"]), -1)
    return dict(zip(facts["names"], draws.transpose(1, 0, 2), strict=True)), facts
