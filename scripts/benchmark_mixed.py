"""Time `mixed_model`, from formula to table, against R's packages and gpboost, and on up to a million rows.

    python scripts/benchmark_mixed.py [--shared DIR] [--cases REGEX]

Needs Rscript on PATH, and gpboost (pip install gpboost) for its row. Times are CPU seconds on one thread: our median
after a first call, and the peer's best. Exits non-zero if a target is missed.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from mixed_cases import Case, fit_in_r, simulate_case
from rlmem.core.seeds import stream
from rlmem.stats.formula import build_design

LOGISTIC = ["", "_agency", "_four_way", "_utility", "_maximal"]
# The peer of each case, and how many times faster we must be.
TARGETS = {
    **{f"exp1_memory{variant}": ("lme4", 100) for variant in LOGISTIC},
    "exp2_memory": ("lme4", 100),
    "exp2_memory_all": ("lme4", 100),
    "exp1_confidence": ("clmm", 200),
    "exp1_rt_ar1": ("nlme", 100),
    "exp1_memory_crossed": ("lme4", 20),
    "crossed_100x200_logit": ("lme4", 20),
    "crossed_100x200_linear": ("lmerTest", 20),
    "exp1_rt": ("lmerTest", 10),
}
GPBOOST_TARGET = 10
LARGE = {
    "large_logit": ("logit", "two slopes", False),
    "large_logit_unequal": ("logit", "two slopes", True),
    "large_linear_unequal": ("linear, REML", "two slopes", True),
    "large_nested": ("logit", "nested", True),
    "large_crossed": ("logit", "crossed slopes", True),
}
MOST_GIGABYTES = 2
# Ten times the rows may take this many times as long: a million rows no longer fit in the processor's cache.
MOST_GROWTH = 20


def cpu_seconds(work: Callable[[], object], repeats: int) -> list[float]:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return times


def case_named(name: str, shared: Path) -> Case:
    if name.startswith("crossed"):
        family = "logit" if name.endswith("logit") else "linear, REML"
        return simulate_case(name, stream(1, "crossed"), family, "crossed", np.full(100, 200), items=200)
    folder = shared / "reference" / "mixed"
    listed = next(case for case in json.loads((folder / "cases.json").read_text()) if case["name"] == name)
    arguments = {key: value for key, value in listed.items() if key not in ("name", "data")}
    return Case(name, pd.read_csv(folder / listed["data"]), arguments)


def gpboost_fit(case: Case) -> tuple[float, float]:
    """Seconds and log-likelihood. It gets ready-made matrices, and the settings at which it reaches the optimum."""
    import gpboost

    design = build_design(case.arguments["formula"], case.data)
    block, logliks = design.random[0], []

    def fit() -> None:
        model = gpboost.GPModel(
            group_data=block.codes,
            group_rand_coef_data=block.matrix[:, 1:],
            ind_effect_group_rand_coef=[1] * (len(block.names) - 1),
            likelihood="bernoulli_logit",
            matrix_inversion_method="cholesky",
            num_parallel_threads=1,
        )
        model.fit(y=np.asarray(design.response, dtype=float), X=design.matrix, params={"delta_rel_conv": 1e-11})
        model.get_coef(std_err=True)
        logliks.append(-model.get_current_neg_log_likelihood())

    return min(cpu_seconds(fit, 3)), logliks[-1]


def against_peers(pattern: str, shared: Path) -> Iterator[tuple[list[str], bool]]:
    races = [(name, name, *target) for name, target in TARGETS.items()]
    races.insert(1, ("gpboost", "exp1_memory", "gpboost", GPBOOST_TARGET))
    for label, name, peer, target in races:
        if not re.search(pattern, label):
            continue
        if peer == "gpboost" and not find_spec("gpboost"):
            yield [name, "", "", "gpboost is not installed", "", "", str(target), ""], False
            continue
        case = case_named(name, shared)
        if peer == "gpboost":
            theirs, loglik = gpboost_fit(case)
        else:
            answer = fit_in_r([case], "default")[name]
            theirs, loglik = answer["seconds"], answer["loglik"]
        lead = case.fit().summary["loglik"] - loglik
        ours = statistics.median(cpu_seconds(case.fit, 9))
        cells = [name, f"{len(case.data):,}", f"{ours:.4f}", peer, f"{theirs:.2f}", f"{theirs / ours:.0f}"]
        yield [*cells, str(target), f"{lead:+.3f}"], theirs / ours >= target and lead > -0.01


def large_fit(name: str, people: int) -> tuple[float, float, int]:
    """Seconds, the peak gigabytes of the whole process, and the largest group, at 200 rows a person on average."""
    family, structure, unequal = LARGE[name]
    generator = stream(1, name)
    simulate_case(name, generator, family, structure, np.full(20, 30)).fit()
    shares = generator.lognormal(0, 2 * unequal, people)
    trials = 1 + generator.multinomial(199 * people, shares / shares.sum()) if unequal else np.full(people, 200)
    case = simulate_case(name, generator, family, structure, trials, items=200)
    start = time.process_time()
    if not case.fit().summary["converged"]:
        raise RuntimeError(f"{name} did not converge.")
    seconds = time.process_time() - start
    if sys.platform == "win32":
        return seconds, np.nan, trials.max()
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, trials.max()


def at_scale(pattern: str) -> Iterator[tuple[list[str], bool]]:
    for name in (name for name in LARGE if re.search(pattern, name)):
        with multiprocessing.get_context("spawn").Pool(1) as process:
            (small, _, _), (seconds, peak, largest) = (process.apply(large_fit, (name, size)) for size in (500, 5000))
        cells = [name, f"{largest:,}", f"{small:.2f}", f"{seconds:.2f}", f"{seconds / small:.1f}", f"{peak:.2f}"]
        yield cells, not peak > MOST_GIGABYTES and seconds / small < MOST_GROWTH


def print_table(headings: list[str], rows: Iterator[tuple[list[str], bool]]) -> bool:
    all_met = True
    for number, (cells, met) in enumerate(rows):
        if number == 0:
            print(f"\n| {' | '.join(headings)} | Met |\n|{'---|' * (len(headings) + 1)}")
        print(f"| {' | '.join(cells)} | {'yes' if met else 'no'} |", flush=True)
        all_met &= met
    return all_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument(
        "--cases", default="", help=f"a regular expression over {', '.join([*TARGETS, 'gpboost', *LARGE])}"
    )
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    threadpool_limits(1)
    races = ["Case", "Rows", "rlmem (s)", "Peer", "Peer (s)", "Ratio", "Target", "Log-likelihood, ours less peer's"]
    sizes = ["5,000 people", "Largest group", "100,000 rows (s)", "1,000,000 rows (s)", "Growth", "Peak (GB)"]
    met = print_table(races, against_peers(options.cases, options.shared))
    return 0 if print_table(sizes, at_scale(options.cases)) and met else 1


if __name__ == "__main__":
    sys.exit(main())
