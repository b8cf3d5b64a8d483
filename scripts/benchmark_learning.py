"""Time MAP fits against cpm-toolbox, and optionally a recovery study. Prints Markdown tables.

cpm-toolbox is only a peer, so it lives in an environment of its own:

    python -m venv cpm && cpm/bin/pip install "cpm-toolbox[numba]"
    python scripts/benchmark_learning.py --peer cpm/bin/python [--recovery 10000]

Both fit the same TD model, with the same priors, bounds and number of starts, to the same simulated choices, on one
core. cpm runs its fastest way: its compiled RLRW model, and one cheap Hessian for each person. Times are CPU seconds
from table to estimates, after a warm-up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

STIMULI, TRIALS, PEOPLE = 5, 183, 62
TASK = {
    "participant": "ppt",
    "trial": "trial",
    "options": ["arm_1", "arm_2"],
    "choice": "response",
    "choice_coding": [0, 1],
    "outcome": "outcome",
    "payoffs": {1: 0, 2: 0.25, 3: 0.5, 4: {"values": [0, 0.5]}, 5: {"values": [0, 1]}},
}
# The settings of cpm's RLRW.
PEER_TASK = {**TASK, "start": 1 / STIMULI}
PEER_SETTINGS = {"priors": {"alpha": "normal(0.5, 0.25)", "beta": "normal(5, 2.5)"}, "bounds": {"beta": [0, 10]}}


def simulated_choices(people: int, model: str = "td", forced_share: float = 0) -> pd.DataFrame:
    import rlmem

    generator = np.random.default_rng(1)
    first, gap = generator.integers(STIMULI, size=people * TRIALS), generator.integers(1, STIMULI, people * TRIALS)
    gap[generator.random(len(gap)) < forced_share] = 0
    schedule = pd.MultiIndex.from_product([range(people), range(TRIALS)], names=["ppt", "trial"]).to_frame(index=False)
    schedule = schedule.assign(arm_1=first + 1, arm_2=(first + gap) % STIMULI + 1)
    rates = {name: generator.uniform(0.05, 0.8, people) for name in ("alpha", "alpha_pos", "alpha_neg")}
    truth = pd.DataFrame({"ppt": range(people), "beta": generator.uniform(1, 9, people), **rates})
    return rlmem.simulate_learning(schedule, model, TASK, truth).table


def run_peer(path: str, starts: int) -> None:
    """Runs in the peer's environment, and prints its time and estimates as JSON."""
    import cpm
    from cpm.applications.reinforcement_learning import RLRW
    from cpm.optimisation import FminBound, minimise

    data = pd.read_csv(path)
    data = data.assign(reward_1=data["outcome"], reward_2=data["outcome"], observed=data["response"])

    def fit(rows: pd.DataFrame) -> list[dict[str, float]]:
        model = RLRW(data=rows[rows["ppt"] == 0], dimensions=STIMULI, parameters_settings=[[0.5, 0, 1], [5, 0, 10]])
        search = FminBound(
            model=model,
            data=rows.groupby("ppt"),
            minimisation=minimise.LogLikelihood.bernoulli,
            prior=True,
            number_of_starts=starts,
            hessian="finite_differences",
            approx_grad=True,
        )
        search.optimise()
        return [{"alpha": float(p["alpha"]), "beta": float(p["temperature"])} for p in search.parameters]

    fit(data[data["ppt"] == 0])
    began = time.process_time()
    estimates = fit(data)
    print(json.dumps({"seconds": time.process_time() - began, "estimates": estimates, "version": cpm.__version__}))


def compare(people: int, starts: int, peer: str) -> str:
    import rlmem

    data = simulated_choices(people)
    tracemalloc.start()
    rlmem.fit_learning(data[data["ppt"] == 0], "td", PEER_TASK, starts=starts, **PEER_SETTINGS)
    tracemalloc.clear_traces()
    rlmem.fit_learning(data, "td", PEER_TASK, starts=starts, **PEER_SETTINGS)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    began = time.process_time()
    ours = rlmem.fit_learning(data, "td", PEER_TASK, starts=starts, **PEER_SETTINGS)
    seconds = time.process_time() - began

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "choices.csv"
        data.to_csv(path, index=False)
        command = [peer, __file__, "--as-peer", str(path), "--starts", str(starts)]
        answer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)
    estimates = pd.DataFrame(answer["estimates"]).reset_index(names="ppt")
    theirs = rlmem.fit_learning(data, "td", PEER_TASK, parameters=estimates, **PEER_SETTINGS)
    gain = ours.details["participants"]["log_posterior"] - theirs.details["participants"]["log_posterior"]
    return (
        f"| {people} x {TRIALS} | {starts} | {seconds:.3f} | {megabytes:.0f} | {answer['seconds']:.2f} "
        f"({answer['version']}) | {answer['seconds'] / seconds:.0f} | {gain.min():.0e} to {gain.max():.0e} |"
    )


def time_recovery(people: int) -> str:
    import rlmem

    data = simulated_choices(PEOPLE, "rstd", forced_share=75 / TRIALS)
    fits = [rlmem.fit_learning(data, model, TASK) for model in ("td", "rstd", "four_lr", "utility")]
    began, clock = time.process_time(), time.perf_counter()
    rlmem.simulate_recovery(fits, people, jobs=2)
    return f"| {people:,} x 4 x 4 | {time.process_time() - began:.0f} | {time.perf_counter() - clock:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has cpm-toolbox")
    parser.add_argument("--starts", type=int, default=10)
    parser.add_argument("--recovery", type=int, metavar="PEOPLE", help="also time a recovery study of this size")
    parser.add_argument("--as-peer", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        run_peer(arguments.as_peer, arguments.starts)
        return
    print("| People x trials | Starts | rlmem, s | Peak MB | cpm-toolbox, s | Ratio | Log posterior, rlmem - cpm |")
    print("|---|---|---|---|---|---|---|")
    for people in (PEOPLE, 10 * PEOPLE):
        print(compare(people, arguments.starts, arguments.peer), flush=True)
    if arguments.recovery:
        print("\n| People x generating x fitted models | CPU s | Elapsed s, two workers |\n|---|---|---|")
        print(time_recovery(arguments.recovery))


if __name__ == "__main__":
    main()
