"""The CPU time of the default inference beside classic, and of Kenward-Roger and three families beside R.

    python scripts/benchmark_inference.py

The comparison with R needs Rscript on PATH, with lmerTest, pbkrtest and glmmTMB.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cpu_time
import rlmem
from mixed_coverage import OUTCOMES, RANDOM, layout

IN_R = {
    "Gamma": 'glmmTMB(f, d, Gamma("log"))',
    "negative binomial": "glmmTMB(f, d, nbinom2)",
    "beta": "glmmTMB(f, d, beta_family())",
    "linear": 'summary(lmer(f, d), ddf = "Kenward-Roger")',
}


def study(outcome: str, design: str, people: int) -> tuple[str, pd.DataFrame]:
    draw = np.random.default_rng(1)
    data = layout(people, draw)
    level, slope = draw.normal(0, [[0.8], [0.4]], (2, people))[:, data["id"]]
    eta = level + 0.5 * data["group"] + (0.4 if design == "intercept" else 0.4 + slope) * data["x"]
    if design == "crossed":
        eta += np.sin(data["item"]) / 2
    return f"y ~ group * x + {RANDOM[design]}", data.assign(y=OUTCOMES[outcome][1](eta.to_numpy(), draw))


def seconds(formula: str, data: pd.DataFrame, outcome: str, inference: str) -> float:
    return cpu_time.seconds(partial(rlmem.mixed_model, formula, data, OUTCOMES[outcome][0], inference=inference), 3)


def seconds_in_r(formula: str, data: pd.DataFrame, call: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "d.csv"), index=False)
        code = (
            'library(lmerTest); library(pbkrtest); library(glmmTMB); d <- read.csv("d.csv"); '
            f"f <- {formula}; cat(sum(system.time({call})[1:2]))"
        )
        return float(subprocess.run(["Rscript", "-e", code], cwd=folder, capture_output=True, check=True).stdout)


def main() -> None:
    print("| Outcome | Rows | " + " | ".join(RANDOM) + " |\n|---|---|---|---|---|")
    for outcome in ("logistic", "ordinal", "Poisson", "Gamma", "beta"):
        for people in (20, 400):
            cases = [(*study(outcome, design, people), outcome) for design in RANDOM]
            ratios = [seconds(*case, "small_sample") / seconds(*case, "classic") for case in cases]
            print(
                f"| {outcome} | {len(cases[0][1]):,} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |", flush=True
            )
    print("\n| Model | Rows | Seconds | In R | Times faster |\n|---|---|---|---|---|")
    for outcome, call in IN_R.items():
        for design in ("intercept", "slope"):
            inference, people = ("kenward_roger", 50) if outcome == "linear" else ("small_sample", 170)
            formula, data = study(outcome, design, people)
            ours, theirs = seconds(formula, data, outcome, inference), seconds_in_r(formula, data, call)
            print(
                f"| {outcome}, {design} | {len(data):,} | {ours:.3f} | {theirs:.2f} | {theirs / ours:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
