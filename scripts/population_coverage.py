"""Bias and coverage of mixed-effects learning models, in simulated studies.

    python scripts/population_coverage.py                  # every case, with the numbers of studies in the docs
    python scripts/population_coverage.py age_30 --studies 50

People choose between two options whose chances of paying drift, with a TD learning rate that is normal on the logit
scale and an inverse temperature that is normal on the log scale.
"""

import argparse
import time

import numpy as np
import pandas as pd

import rlmem
from link_cases import BANDIT, bandit_study, omitted_effect, six_conditions

# People, what the predictor changes between, and studies.
CASES = {
    "age_30": (30, "people", 600),
    "blocks_30": (30, "blocks", 600),
    "trials_30": (30, "trials", 200),
    "twelve_values": (40, "six conditions", 25),
    "omitted_effect": (60, "omitted", 200),
}


def analysed(people: int, between: str, seed: int) -> pd.DataFrame:
    if between == "six conditions":
        (data, truth), effects = six_conditions(people, seed), dict.fromkeys(["alpha", "beta"], "factor(block)")
    elif between == "omitted":
        (data, truth), effects = omitted_effect(people, seed), {"alpha": "x"}
    else:
        (data, truth), effects = bandit_study(people, between, seed), {"alpha": "x", "beta": "z"}
    fit = rlmem.fit_learning(data, "td", BANDIT, method="mixed", effects=effects, seed=seed, jobs=1)
    sds = fit.details["random"].rename(columns={"sd": "estimate"})
    parts = [fit.table, sds.assign(term="SD of " + sds.term)]
    if "reliability" in fit.details:
        parts.append(fit.details["reliability"].rename(columns={"correlation": "estimate"}).assign(term="reliability"))
    rows = pd.concat(parts)
    return rows.assign(true=rows.term.map(truth), converged=fit.summary["converged"]).dropna(subset="true")


def summarised(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(covered=100.0 * (rows.ci_low.le(rows.true) & rows.ci_high.ge(rows.true)))
    return rows.groupby("term", sort=False).agg(
        true=("true", "first"),
        mean=("estimate", "mean"),
        mean_error=("estimate", "sem"),
        sd=("estimate", "std"),
        se=("se", lambda se: np.sqrt(np.mean(se**2))),
        coverage=("covered", "mean"),
        coverage_error=("covered", "sem"),
        converged=("converged", "mean"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--studies", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.cases:
        people, between, usual = CASES[name]
        first, start = 10_000 * list(CASES).index(name) + arguments.first_seed, time.process_time()
        seeds = range(first, first + (arguments.studies or usual))
        rows = pd.concat([analysed(people, between, seed) for seed in seeds])
        print(f"{name}: {len(seeds)} studies, {time.process_time() - start:.0f} s of CPU")
        print(summarised(rows).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
