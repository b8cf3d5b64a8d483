"""Time what follows a mixed-model fit against R, and building a design against formulaic.

    python scripts/benchmark_after_fitting.py [--people 60]

Needs Rscript with lmerTest, emmeans and performance on PATH, and formulaic (pip install formulaic) for its row. Times
are CPU seconds on one thread: the fastest of three runs on each side, and one run for a bootstrap. The logistic
bootstrap is set against a fresh glmer fit to simulated data, which is quicker than the refit inside bootMer.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rlmem
from rlmem.stats.formula import build_design

TRIALS = 180
FIXED = "cond * group + x + I(x^2)"
IN_R = f"""
suppressMessages({{library(lmerTest); library(emmeans); library(performance)}})
emm_options(lmer.df = "satterthwaite", lmerTest.limit = Inf, msg.interaction = FALSE)
data <- read.csv(commandArgs(TRUE)[1])
linear <- lmer(y ~ {FIXED} + (1 + x | id), data)
smaller <- lmer(y ~ cond + x + (1 + x | id), data)
logit <- glmer(hit ~ {FIXED} + (1 | id), data, binomial)
seconds <- function(run, times = 3) min(replicate(times, sum(system.time(suppressMessages(run()))[1:2])))
cat(seconds(function() summary(emmeans(logit, ~ cond | group), infer = TRUE)),
    seconds(function() summary(pairs(emmeans(linear, ~ cond * group)), infer = TRUE)),
    seconds(function() summary(emtrends(linear, "cond", "x"), infer = TRUE)),
    seconds(function() anova(smaller, linear)),
    seconds(function() list(r2_nakagawa(logit), icc(logit))),
    seconds(function() bootMer(as(linear, "lmerMod"), fixef, 100), 1),
    seconds(function() update(logit, data = transform(data, hit = simulate(logit)[[1]]))) * 100)
"""


def simulated(people: int) -> pd.DataFrame:
    rng, person = np.random.default_rng(1), np.repeat(np.arange(people), TRIALS)
    x, cond = rng.normal(size=len(person)), rng.choice(list("abc"), len(person))
    eta = 0.3 * (cond == "b") + rng.normal(0, 0.6, people)[person] + rng.normal(0.2, 0.3, people)[person] * x
    data = pd.DataFrame({"id": person, "group": np.where(person % 2, "old", "young"), "cond": cond, "x": x})
    return data.assign(y=eta + rng.normal(size=len(x)), hit=(rng.logistic(size=len(x)) < eta).astype(int))


def seconds(run: Callable[[], object], times: int = 3) -> float:
    spent = []
    for _ in range(times):
        start = time.process_time()
        run()
        spent.append(time.process_time() - start)
    return min(spent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=60)
    data = simulated(parser.parse_args().people)
    linear = rlmem.mixed_model(f"y ~ {FIXED} + (1 + x | id)", data)
    smaller = rlmem.mixed_model("y ~ cond + x + (1 + x | id)", data)
    logit = rlmem.mixed_model(f"hit ~ {FIXED} + (1 | id)", data, "binomial")
    bootstrap = rlmem.parametric_bootstrap
    rows = [
        ("marginal means", "emmeans", seconds(lambda: rlmem.marginal_means(logit, "cond", by="group"))),
        ("15 Tukey contrasts", "emmeans", seconds(lambda: rlmem.marginal_contrasts(linear, ["cond", "group"]))),
        ("simple slopes", "emtrends", seconds(lambda: rlmem.simple_slopes(linear, "x", by="cond"))),
        ("likelihood-ratio test", "anova", seconds(lambda: rlmem.compare_models([smaller, linear]))),
        ("R-squared and ICC", "performance", seconds(lambda: rlmem.explained_variance(logit))),
        ("100 linear resamples", "bootMer", seconds(lambda: bootstrap(linear, resamples=100, jobs=1), 1)),
        ("100 logistic resamples", "100 x one glmer", seconds(lambda: bootstrap(logit, resamples=100, jobs=1), 1)),
    ]
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        run = subprocess.run(["Rscript", "-", str(path)], input=IN_R, text=True, capture_output=True, check=True)
    peers = [float(word) for word in run.stdout.split()]
    if find_spec("formulaic"):
        from formulaic import model_matrix

        rows.append(("design matrices", "formulaic", seconds(lambda: build_design(f"y ~ {FIXED}", data))))
        peers.append(seconds(lambda: model_matrix(f"y ~ {FIXED}".replace("^", "**"), data)))
    print(f"| {len(data):,} rows | rlmem (s) | Peer | Peer (s) | Ratio |\n|---|---|---|---|---|")
    for (name, peer, ours), theirs in zip(rows, peers, strict=True):
        print(f"| {name} | {ours:.3g} | {peer} | {theirs:.3g} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
