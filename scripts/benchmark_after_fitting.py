"""Time small mixed models and what follows a fit against R, and building a design against formulaic.

    python scripts/benchmark_after_fitting.py [--people 60] [--only after|small|influence]

Needs Rscript with lmerTest, emmeans and performance on PATH, and formulaic (pip install formulaic) for its row. Times
are CPU seconds on one thread: the fastest of five runs on each side, three for a small bootstrap and one for a large.
The logistic bootstrap is set against a fresh glmer fit to simulated data, which is quicker than the refit
inside bootMer.
"""

import argparse
import subprocess
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rlmem
from cpu_time import seconds
from rlmem.formula import build_design

FIXED = "cond * group + x + I(x^2)"
SMALL = {
    "Random intercept": "(1 | id)",
    "Random slope": "(1 + x | id)",
    "Random slope, crossed with items": "(1 + x | id) + (1 | item)",
}
INFLUENCE = {
    "Linear": ("y ~ x + group + (1 + x | id)", "gaussian"),
    "Logistic": ("hit ~ x + group + (1 + x | id)", "binomial"),
    "Linear, crossed with items": ("y ~ x + group + (1 + x | id) + (1 | item)", "gaussian"),
}
SET_UP = """
suppressMessages(library(lmerTest))
data <- read.csv(commandArgs(TRUE)[1])
seconds <- function(run, times = 5) min(replicate(times, sum(system.time(suppressMessages(run()))[1:2])))
"""
SMALL_IN_R = """
for (random in commandArgs(TRUE)[-1]) {
  formula <- as.formula(paste("y ~ x + group +", random))
  fit <- lme4::lmer(formula, data)
  cat(seconds(function() summary(lmer(formula, data))), seconds(function() bootMer(fit, fixef, 100), 3), "")
}
"""
IN_R = f"""
suppressMessages({{library(emmeans); library(performance)}})
emm_options(lmer.df = "satterthwaite", lmerTest.limit = Inf, msg.interaction = FALSE)
linear <- lmer(y ~ {FIXED} + (1 + x | id), data)
smaller <- lmer(y ~ cond + x + (1 + x | id), data)
logit <- glmer(hit ~ {FIXED} + (1 | id), data, binomial)
cat(seconds(function() summary(emmeans(logit, ~ cond | group), infer = TRUE)),
    seconds(function() summary(pairs(emmeans(linear, ~ cond * group)), infer = TRUE)),
    seconds(function() summary(emtrends(linear, "cond", "x"), infer = TRUE)),
    seconds(function() anova(smaller, linear)),
    seconds(function() list(r2_nakagawa(logit), icc(logit))),
    seconds(function() bootMer(as(linear, "lmerMod"), fixef, 100), 1),
    seconds(function() update(logit, data = transform(data, hit = simulate(logit)[[1]]))) * 100)
"""


def simulated(people: int, trials: int) -> pd.DataFrame:
    rng, person = np.random.default_rng(1), np.repeat(np.arange(people), trials)
    x, cond = rng.normal(size=len(person)), rng.choice(list("abc"), len(person))
    eta = 0.3 * (cond == "b") + rng.normal(0, 0.6, people)[person] + rng.normal(0.2, 0.3, people)[person] * x
    data = pd.DataFrame({"id": person, "group": np.where(person % 2, "old", "young"), "cond": cond, "x": x})
    data["item"] = np.tile(np.arange(trials), people)
    y = eta + rng.normal(0, 0.4, trials)[data["item"]] + rng.normal(size=len(x))
    return data.assign(y=y, hit=(rng.logistic(size=len(x)) < eta).astype(int))


def in_r(script: str, data: pd.DataFrame, *arguments: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", "-", str(path), *arguments]
        run = subprocess.run(command, input=SET_UP + script, text=True, stdout=subprocess.PIPE, check=True)
    return [float(word) for word in run.stdout.split()]


def print_table(heading: str, rows: list[tuple[str, str, float]], peers: list[float]) -> None:
    print(f"\n| {heading} | rlmem (s) | Peer | Peer (s) | Ratio |\n|---|---|---|---|---|")
    for (name, peer, ours), theirs in zip(rows, peers, strict=True):
        print(f"| {name} | {ours:.3g} | {peer} | {theirs:.3g} | {theirs / ours:.1f} |", flush=True)


def time_small_models() -> None:
    data, rows = simulated(20, 15), []
    for title, random in SMALL.items():
        fit = partial(rlmem.mixed_model, f"y ~ x + group + {random}", data)
        bootstrap = partial(rlmem.parametric_bootstrap, fit(), resamples=100, jobs=1)
        rows += [(title, "lmerTest", seconds(fit)), ("The same, 100 resamples", "bootMer", seconds(bootstrap, 3))]
    print_table(f"Linear models of {len(data)} rows", rows, in_r(SMALL_IN_R, data, *SMALL.values()))


def time_after_fitting(data: pd.DataFrame) -> None:
    linear = rlmem.mixed_model(f"y ~ {FIXED} + (1 + x | id)", data)
    smaller = rlmem.mixed_model("y ~ cond + x + (1 + x | id)", data)
    logit = rlmem.mixed_model(f"hit ~ {FIXED} + (1 | id)", data, "binomial")
    bootstrap = rlmem.parametric_bootstrap
    rows = [
        ("Marginal means", "emmeans", seconds(lambda: rlmem.marginal_means(logit, "cond", by="group"))),
        ("15 Tukey contrasts", "emmeans", seconds(lambda: rlmem.marginal_contrasts(linear, ["cond", "group"]))),
        ("Simple slopes", "emtrends", seconds(lambda: rlmem.simple_slopes(linear, "x", by="cond"))),
        ("Likelihood-ratio test", "anova", seconds(lambda: rlmem.compare_models([smaller, linear]))),
        ("R-squared and ICC", "performance", seconds(lambda: rlmem.explained_variance(logit))),
        ("100 linear resamples", "bootMer", seconds(lambda: bootstrap(linear, resamples=100, jobs=1), 1)),
        ("100 logistic resamples", "100 × one glmer", seconds(lambda: bootstrap(logit, resamples=100, jobs=1), 1)),
    ]
    peers = in_r(IN_R, data)
    if find_spec("formulaic"):
        from formulaic import model_matrix

        rows.append(("Design matrices", "formulaic", seconds(lambda: build_design(f"y ~ {FIXED}", data))))
        peers.append(seconds(lambda: model_matrix(f"y ~ {FIXED}".replace("^", "**"), data)))
    print_table(f"After fitting {len(data):,} rows", rows, peers)


def time_influence(people: int) -> None:
    sizes = f"{people} people (s) | Refits | {10 * people} people (s) | Refits"
    print(f"\n| `influence`, 180 trials each | {sizes} | Growth |\n|{'---|' * 6}")
    for title, (formula, family) in INFLUENCE.items():
        cells, times = [], []
        for size in (people, 10 * people):
            fit = rlmem.mixed_model(formula, simulated(size, 180), family)
            check = partial(rlmem.influence, fit, "x", participant="id", jobs=1)
            refits = check().summary["exact"]
            times.append(seconds(check, 1))
            cells += [f"{times[-1]:.2f}", str(refits)]
        print(f"| {title} | {' | '.join(cells)} | {times[1] / times[0]:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=60)
    parser.add_argument("--only", choices=["after", "small", "influence"])
    options = parser.parse_args()
    with threadpool_limits(1):
        if options.only in (None, "after"):
            time_after_fitting(simulated(options.people, 180))
        if options.only in (None, "small"):
            time_small_models()
        if options.only in (None, "influence"):
            time_influence(options.people)


if __name__ == "__main__":
    main()
