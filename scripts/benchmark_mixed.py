"""Time `mixed_model`, from formula to table, against R's packages and gpboost, and on up to a million rows.

    python scripts/benchmark_mixed.py [--shared DIR] [--cases REGEX]

Takes about 12 minutes, nearly all in R; --cases picks some rows.
Needs Rscript on PATH, and gpboost (pip install gpboost) for its row. Times are CPU seconds on one thread: the best of
five calls, and of up to three for the peer. Exits non-zero if a target is missed.
"""

import argparse
import json
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rlmem
from cpu_time import seconds
from mixed_cases import Case, fit_in_r, instructor_ratings, simulate_case, word_study
from rlmem.core.seeds import stream
from rlmem.formula import build_design

# Each case's title, its peer, and how many times faster we must be.
TARGETS = {
    "exp1_memory": ("Rosenbaum et al., memory", "lme4", 100),
    "exp1_memory_agency": ("With agency", "lme4", 100),
    "exp1_memory_four_way": ("Four-way interaction", "lme4", 100),
    "exp1_memory_utility": ("Utility model", "lme4", 100),
    "exp1_memory_maximal": ("Maximal random effects", "lme4", 100),
    "exp2_memory": ("Experiment 2", "lme4", 100),
    "exp2_memory_all": ("Experiment 2, everyone", "lme4", 100),
    "exp1_confidence": ("Ordinal confidence", "clmm", 200),
    "exp1_rt": ("Response time", "lmerTest", 10),
    "exp1_rt_ar1": ("Response time, AR(1)", "nlme", 100),
    "exp1_memory_crossed": ("Memory, crossed with trial type", "lme4", 20),
    "crossed_100x200_logit": ("100 people × 200 items, logistic", "lme4", 20),
    "crossed_100x200_linear": ("100 people × 200 items, linear", "lmerTest", 20),
}
GPBOOST_TARGET = 10
LARGE = {
    "large_logit": ("Logistic, three random terms", "logit", "two slopes", False),
    "large_logit_unequal": ("The same, unequal groups", "logit", "two slopes", True),
    "large_linear_unequal": ("Linear, unequal groups", "linear, REML", "two slopes", True),
    "large_nested": ("Logistic, nested", "logit", "nested", True),
    "large_crossed": ("Logistic, crossed with 200 items", "logit", "crossed slopes", True),
}
# Large crossed designs: a title, and the random terms for InstEval or the family of a simulated study.
CROSSED = {
    "insteval": ("InstEval", "(1 | s) + (1 | d)"),
    "insteval_slopes": ("InstEval, with slopes", "(1 + service | s) + (1 + service | d)"),
    "words_linear": ("4,000 people × 800 words, linear", "linear, REML"),
    "words_logit": ("4,000 people × 800 words, logistic", "logit"),
}
CROSSED_TARGET = 5
MOST_GIGABYTES = 2
# Ten times the rows may take this many times as long: a million rows no longer fit in the processor's cache.
MOST_GROWTH = 20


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

    return seconds(fit, 3), logliks[-1]


def against_peers(pattern: str, shared: Path) -> Iterator[tuple[list[str], bool]]:
    races = [(name, name, *target) for name, target in TARGETS.items()]
    races.insert(1, ("gpboost", "exp1_memory", "The same, at equal accuracy", "gpboost", GPBOOST_TARGET))
    for label, name, title, peer, target in races:
        if not re.search(pattern, label):
            continue
        if peer == "gpboost" and not find_spec("gpboost"):
            yield [title, "", "", "gpboost is not installed", "", "", str(target), ""], False
            continue
        case = case_named(name, shared)
        if peer == "gpboost":
            theirs, loglik = gpboost_fit(case)
        else:
            answer = fit_in_r([case], "default")[name]
            theirs, loglik = answer["seconds"], answer["loglik"]
        lead = case.fit().summary["loglik"] - loglik
        ours = seconds(case.fit)
        cells = [title, f"{len(case.data):,}", f"{ours:.4f}", peer, f"{theirs:.2f}", f"{theirs / ours:,.0f}"]
        yield [*cells, str(target), f"{lead:+.3f}"], theirs / ours >= target and lead > -0.01


def large_fit(name: str, people: int) -> tuple[float, float, int]:
    """Seconds, the peak gigabytes of the whole process, and the largest group, at 200 rows a person on average."""
    _, family, structure, unequal = LARGE[name]
    generator = stream(1, name)
    simulate_case(name, generator, family, structure, np.full(20, 30)).fit()
    shares = generator.lognormal(0, 2 * unequal, people)
    trials = 1 + generator.multinomial(199 * people, shares / shares.sum()) if unequal else np.full(people, 200)
    case = simulate_case(name, generator, family, structure, trials, items=200)
    start = time.process_time()
    if not case.fit().summary["converged"]:
        raise RuntimeError(f"{name} did not converge.")
    return time.process_time() - start, peak_gigabytes(), trials.max()


def peak_gigabytes() -> float:
    if sys.platform == "win32":
        return np.nan
    if sys.platform == "linux":  # there, ru_maxrss starts at the parent's peak
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def crossed_case(name: str) -> Case:
    if name.startswith("words"):
        return word_study(CROSSED[name][1])
    formula = f"y ~ service * dept + {CROSSED[name][1]}"
    return Case(name, instructor_ratings(), {"formula": formula, "family": "gaussian"})


def crossed_fit(case: Case, inference: str) -> tuple[float, float, float]:
    """Seconds, the whole process's peak gigabytes after one fit, and the log-likelihood. A quick fit is repeated."""
    word_study("logit", people=300, words=150, trials=4).fit()
    times, peaks = list[float](), []
    while len(times) < 3 and sum(times) < 3:
        start = time.process_time()
        loglik = rlmem.mixed_model(data=case.data, inference=inference, **case.arguments).summary["loglik"]
        times.append(time.process_time() - start)
        peaks.append(peak_gigabytes())
    return min(times), peaks[0], loglik


def large_crossed(pattern: str) -> Iterator[tuple[list[str], bool]]:
    for name in (name for name in CROSSED if re.search(pattern, name)):
        case = crossed_case(name)
        answer = fit_in_r([case], "plain")[case.name]
        theirs, their_peak = answer["seconds"], (answer["peak"] or np.nan) / 1e9
        for inference in ("classic", "small_sample"):
            with multiprocessing.get_context("spawn").Pool(1) as process:
                ours, peak, loglik = process.apply(crossed_fit, (case, inference))
            cells = [CROSSED[name][0], f"{len(case.data):,}", inference, f"{ours:.2f}", f"{theirs:.1f}"]
            cells += [f"{theirs / ours:.1f}", f"{peak:.3f}", f"{their_peak:.3f}", f"{loglik - answer['loglik']:+.3f}"]
            yield cells, theirs / ours >= CROSSED_TARGET and not peak > their_peak


def at_scale(pattern: str) -> Iterator[tuple[list[str], bool]]:
    for name in (name for name in LARGE if re.search(pattern, name)):
        with multiprocessing.get_context("spawn").Pool(1) as process:
            (small, _, _), (large, peak, largest) = (process.apply(large_fit, (name, size)) for size in (500, 5000))
        cells = [f"{largest:,}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}", f"{peak:.2f}"]
        yield [LARGE[name][0], *cells], not peak > MOST_GIGABYTES and large / small < MOST_GROWTH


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
        "--cases", default="", help=f"a regular expression over {', '.join([*TARGETS, 'gpboost', *CROSSED, *LARGE])}"
    )
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    threadpool_limits(1)
    races = ["Model", "Rows", "rlmem (s)", "Peer", "Peer (s)", "Ratio", "Target", "Log-likelihood, ours less peer's"]
    sizes = ["5,000 people", "Largest group", "100,000 rows (s)", "1,000,000 rows (s)", "Growth", "Peak (GB)"]
    crossed = ["Design", "Rows", "Inference", "rlmem (s)", "lme4 (s)", "Ratio", "Peak (GB)", "lme4's", races[-1]]
    met = print_table(races, against_peers(options.cases, options.shared))
    met &= print_table(crossed, large_crossed(options.cases))
    return 0 if print_table(sizes, at_scale(options.cases)) and met else 1


if __name__ == "__main__":
    sys.exit(main())
