"""Wall time and peak memory of every command from a fresh process, and `reproduce` against R, as Markdown tables.

    python scripts/benchmark_commands.py [--shared DIR] [--long] [PART ...]

The parts are start (--help and the demo), study (init, check, run and render), paper, and r, which needs Rscript on
PATH and takes about five minutes. --long adds --full, --robustness and Jepma et al. Use a quiet machine.

Each part begins with an empty cache of compiled code, so a first run is a new user's. Exits non-zero if a target is
missed.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PARTS = ("start", "study", "paper", "r")
# The paper's mixed models, by their names among the reference cases.
MODELS = [
    *(f"exp1_{name}" for name in ("accuracy", "rt", "confidence")),
    *(f"exp1_memory{variant}" for variant in ("", "_risky", "_agency", "_four_way", "_utility")),
    *("exp2_memory", "exp2_memory_all"),
]
PEOPLE, TRIALS = (60, 600), 180
FIRST_DEMO_SECONDS, DEMO_SECONDS, TIMES_FASTER_THAN_R = 25, 10, 15
# In a process of its own, because a child's peak memory is never less than its parent's.
WRITE_STUDY = "import sys, benchmark_commands as script; script.write_study(sys.argv[1], int(sys.argv[2]))"


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


def measure(arguments: list[object], cache: Path) -> Run:
    """CPU time counts the workers too, and memory is the largest process's. Windows reports neither."""
    start = time.perf_counter()
    line, environment = [sys.executable, *map(str, arguments)], os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, env=environment)
    if sys.platform == "win32":
        status, cpu, peak = process.wait(), math.nan, math.nan
    else:
        _, status, usage = os.wait4(process.pid, 0)
        cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    if status:
        sys.exit(f"{' '.join(line)} failed")
    return Run(time.perf_counter() - start, cpu, peak)


def row(name: str, first: list[object], cache: Path, later: list[object] | None = None) -> tuple[Run, Run]:
    """Run a command twice, and print both times."""
    one, other = measure(first, cache), measure(later or first, cache)
    cells = [one.seconds, other.seconds, other.cpu_seconds, max(one.gigabytes, other.gigabytes)]
    print(f"| {name} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)
    return one, other


def once(name: str, arguments: list[object], cache: Path) -> Run:
    run = measure(arguments, cache)
    print(f"| {name} | | {run.seconds:.2f} | {run.cpu_seconds:.2f} | {run.gigabytes:.2f} |", flush=True)
    return run


def write_study(folder: str, people: int) -> None:
    """A file of choices for each person, one of their memory trials and one of their ages."""
    import numpy as np
    import pandas as pd

    import rlmem
    from rlmem.core.seeds import stream

    random, raw = stream(1, "commands", people), Path(folder)
    payoffs = {name: {"values": [0, top]} for name, top in {"red": 10, "green": 6, "blue": 3}.items()} | {"grey": 4}
    task = {
        "participant": "id",
        "trial": "trial",
        "options": ["left", "right"],
        "choice": "choice",
        "outcome": "reward",
    }
    truth = pd.DataFrame({"id": [f"p{number:03}" for number in range(people)], "beta": random.uniform(0.3, 1, people)})
    truth[["alpha_pos", "alpha_neg"]] = random.uniform(0.1, 0.6, (people, 2))
    offers = pd.MultiIndex.from_product([truth.id, range(1, TRIALS + 1)], names=["id", "trial"]).to_frame(index=False)
    offers[["left", "right"]] = random.permuted(np.tile(list(payoffs), (len(offers), 1)), axis=1)[:, :2]
    trials = rlmem.simulate_learning(offers, "rstd", task | {"payoffs": payoffs, "outcome_range": [0, 10]}, truth).table
    trials["rt"] = random.lognormal(0, 0.3, len(trials)).round(4)
    raw.mkdir(parents=True)
    for name, own in trials.groupby("id"):
        own.to_csv(raw / f"learning_{name}.csv", index=False)
    recognised = random.logistic(size=len(trials)) < np.repeat(random.normal(0.3, 0.5, people), TRIALS)
    memory = {"id": trials.id, "learning_trial": trials.trial, "old": recognised.astype(int)}
    pd.DataFrame(memory).to_csv(raw / "memory.csv", index=False)
    truth[["id"]].assign(age=random.uniform(8, 27, people).round(1)).to_csv(raw / "people.csv", index=False)


def study_rows(scratch: Path, people: int) -> None:
    folder, size = scratch / f"{people} people", f"{people} people × {TRIALS} trials"
    study, out, cache = folder / "study.toml", folder / "out", folder / "compiled"
    subprocess.run(
        [sys.executable, "-c", WRITE_STUDY, folder / "raw", str(people)], cwd=Path(__file__).parent, check=True
    )
    init = ["-m", "rlmem", "init", folder / "raw", "--out"]
    row(f"`rlmem init`, {size}", [*init, study], cache, [*init, folder / "again.toml"])
    for name, *arguments in (["check", study], ["run", study, "--fresh", "--out", out], ["render", out]):
        row(f"`rlmem {name}`, {size}", ["-m", "rlmem", name, *arguments], cache)


def r_seconds(shared: Path, names: list[str]) -> dict[str, float]:
    """R's CPU seconds for each model at the paper's settings, without starting R or reading the data."""
    from benchmark_mixed import case_named
    from mixed_cases import fit_in_r

    cases = [case_named(name, shared) for name in names]
    for case in cases:
        for column, value in case.arguments.pop("where", {}).items():
            case.data = case.data[case.data[column] == value]
    answers = fit_in_r(cases, "default")
    for name in (name for name in names if "error" in answers[name]):
        sys.exit(f"R could not fit {name}: {answers[name]['error']}")
    return {name: answers[name]["seconds"] for name in names}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--long", action="store_true")
    parser.add_argument("parts", nargs="*", metavar="PART")
    options = parser.parse_args()
    parts = set(options.parts or PARTS)
    if not parts <= set(PARTS):
        parser.error(f"choose parts from {', '.join(PARTS)}")
    targets = []
    print("| Command | First run (s) | Later (s) | Later (CPU s) | Peak (GB) |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch, rlmem = Path(name), ["-m", "rlmem"]
        out = ["--fresh", "--out", scratch / "out"]
        if "start" in parts:
            _, pandas = row("`import pandas`", ["-c", "import pandas"], scratch / "start")
            _, helped = row("`rlmem --help`", [*rlmem, "--help"], scratch / "start")
            first, later = row("`rlmem demo`", [*rlmem, "demo", *out], scratch / "start")
            targets += [
                ("`--help` over importing pandas", helped.seconds / pandas.seconds, "at most", 1),
                ("First demo (s)", first.seconds, "at most", FIRST_DEMO_SECONDS),
                ("Later demo (s)", later.seconds, "at most", DEMO_SECONDS),
            ]
        for people in PEOPLE if "study" in parts else ():
            study_rows(scratch, people)
        if parts & {"paper", "r"}:
            paper = [*rlmem, "reproduce", "rosenbaum2022", "--data", options.shared / "data/rosenbaum2022", *out]
            row("`rlmem reproduce rosenbaum2022`", paper, scratch / "paper")
            once("reusing its fits", [part for part in paper if part != "--fresh"], scratch / "paper")
            one_core = once("on one core", [*paper, "--jobs", "1"], scratch / "paper")
            for flag in ("--full", "--robustness") if options.long else ():
                once(f"with `{flag}`", [*paper, flag], scratch / "paper")
            if options.long:
                jepma = [*rlmem, "reproduce", "jepma2020", "--out", scratch / "jepma out"]
                row("`rlmem reproduce jepma2020`", [*jepma, "--fresh"], scratch / "jepma")
                once("reusing its fits", jepma, scratch / "jepma")
    if "r" in parts:
        theirs = r_seconds(options.shared, MODELS)
        total = sum(theirs.values())
        print("\n| Model | R (CPU s) |\n|---|---|")
        print(*(f"| {name} | {seconds:.1f} |" for name, seconds in (theirs | {"All ten": total}).items()), sep="\n")
        ratio = total / (one_core.seconds if math.isnan(one_core.cpu_seconds) else one_core.cpu_seconds)
        targets.append(("R’s ten models over `reproduce`, on one core", ratio, "at least", TIMES_FASTER_THAN_R))
    met = [value <= limit if side == "at most" else value >= limit for _, value, side, limit in targets]
    if targets:
        print("\n| Measure | Value | Target | Met |\n|---|---|---|---|")
    for (name, value, side, limit), verdict in zip(targets, met, strict=True):
        print(f"| {name} | {value:.2f} | {side} {limit} | {'yes' if verdict else 'no'} |")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
