"""CPU time and memory of mediation and the classical tests, beside peers measured in the same run. Prints Markdown.

python scripts/benchmark_stats.py [--samples 200]      (needs Rscript with mgcv, sandwich and jsonlite on PATH)
"""

import argparse
import json
import subprocess
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pingouin
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from threadpoolctl import threadpool_limits

import rlmem
from cpu_time import seconds
from mediation_coverage import Scenario
from rlmem.core.seeds import DEFAULT_SEED, stream

TWO_LINES_IN_R = """
source("two_lines_peer.R")
arguments <- as.integer(commandArgs(TRUE))
set.seed(1)
samples <- lapply(seq_len(arguments[1]), simulate_shape, n = arguments[2])
run <- function(data) two_lines(data, setdiff(names(data), c("x", "y")))
invisible(lapply(samples[1:3], run))
seconds <- sum(system.time(answers <- lapply(samples, run))[1:2]) / length(samples)
cat(jsonlite::toJSON(list(seconds = seconds, samples = lapply(samples, as.list), answers = answers), digits = NA))
"""


def megabytes(call: Callable[[], object]) -> float:
    """The most memory that a call holds at once, beyond its input."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def show(task: str, ours: float, memory: float, peer: str = "", theirs: float | None = None) -> None:
    comparison = f"{peer} | {theirs:.3g} | {theirs / ours:.1f}" if theirs else " | |"
    print(f"| {task} | {ours:.3g} | {memory:.1f} | {comparison} |", flush=True)


def time_mediation() -> None:
    random = stream(DEFAULT_SEED, "benchmark")
    for people in (60, 600):
        data = Scenario(people, None).simulate(random)
        ours = partial(rlmem.mediation, data, "x", "m", "y", interval="bca", resamples=10_000)
        theirs = partial(pingouin.mediation_analysis, data, x="x", m="m", y="y", n_boot=10_000, seed=1)
        task = f"Single-level mediation, {people} people, 10,000 resamples"
        show(task, seconds(ours), megabytes(ours), "pingouin", seconds(theirs, 1))
    for people, moderator, resamples in [(60, None, 100_000), (60, "young", 100_000), (10_000, "young", 10_000)]:
        data = Scenario(people, (140, 140)).simulate(random)
        options = {"group": "id", "moderator": moderator, "interval": "bca", "resamples": resamples}
        ours = partial(rlmem.mediation, data, "x", "m", "y", **options)
        task = f"Multilevel mediation, {people:,} × 140{', moderated' * bool(moderator)}, {resamples:,} resamples"
        show(task, seconds(ours), megabytes(ours))


def time_classical() -> None:
    data = Scenario(60, None).simulate(stream(DEFAULT_SEED, "classical")).assign(group=np.arange(60) % 3)
    races = {
        "Paired t test with d and its interval": (
            lambda: rlmem.t_test(data, ["x", "y"]),
            "pingouin",
            lambda: pingouin.ttest(data["x"], data["y"], paired=True),
        ),
        "Kruskal-Wallis test": (
            lambda: rlmem.rank_test(data, "y", group="group"),
            "pingouin",
            lambda: pingouin.kruskal(data, dv="y", between="group"),
        ),
        "Partial correlation": (
            lambda: rlmem.correlation(data, "x", "y", covariates="m"),
            "pingouin",
            lambda: pingouin.partial_corr(data, "x", "y", covar="m"),
        ),
        "Regression with F tests": (
            lambda: rlmem.regression("y ~ x * m", data),
            "statsmodels",
            lambda: anova_lm(ols("y ~ x * m", data).fit()),
        ),
    }
    for task, (ours, peer, theirs) in races.items():
        show(f"{task}, 60 people", seconds(ours), megabytes(ours), peer, seconds(theirs))


def time_two_lines(samples: int, rows: int) -> int:
    """Shows the timing, and returns in how many samples both z are within 0.01 of R's."""
    command = ["Rscript", "-", str(samples), str(rows)]
    run = subprocess.run(
        command, input=TWO_LINES_IN_R, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True, check=True
    )
    peer = json.loads(run.stdout)
    frames = [pd.DataFrame(sample) for sample in peer["samples"]]
    calls = [
        partial(rlmem.two_lines, "y ~ x + w" if "w" in data else "y ~ x", data, inference="classic") for data in frames
    ]
    z = np.array([call().table["statistic"] for call in calls])
    ours = seconds(lambda: [call() for call in calls], 1) / samples
    show(f"Two lines, {rows} rows", ours, megabytes(calls[0]), "R (mgcv, sandwich)", peer["seconds"][0])
    return int((np.abs(z - [answer["z"] for answer in peer["answers"]]) < 0.01).all(axis=1).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200, help="simulated samples for each two-lines row")
    samples = parser.parse_args().samples
    print("| Task | rlmem (CPU s) | Peak (MB) | Peer | Peer (CPU s) | Ratio |\n|---|---|---|---|---|---|")
    with threadpool_limits(1):
        time_mediation()
        time_classical()
        agreeing = [time_two_lines(samples, rows) for rows in (100, 1000)]
    print(f"\nBoth two-lines z were within 0.01 of R's in {sum(agreeing)} of {2 * samples} simulated samples.")


if __name__ == "__main__":
    main()
