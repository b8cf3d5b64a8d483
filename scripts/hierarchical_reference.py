"""Store JAGS's posteriors for small simulated groups, for tests/learning/hierarchical/test_jags.py.

    python scripts/hierarchical_reference.py

Needs an Rscript on PATH that has rjags. Each model has one group of varied people, and one whose spread is zero.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from hierarchical_cases import MODELS, run_jags, simulated

FOLDER = Path(__file__).parents[1] / "tests/learning/hierarchical"
SIZES = {"choice": (10, 3, 20), "estimation": (10, 2, 15)}
NAMES = {"choice": ["alpha_pos", "alpha_neg", "theta", "c"], "estimation": ["drift", "initial_variance", "sigma"]}
SHARES = (0.1, 0.5, 0.9)


def in_our_terms(case: str, name: str, draws: np.ndarray) -> tuple[str, np.ndarray]:
    """A JAGS node as `<parameter>_<quantity>` or `<parameter>[<person>]`, in our units."""
    node, *indices = re.findall(r"\w+", name)
    if not indices:
        return name, draws
    parameter = NAMES[case][int(indices[-1]) - 1]
    if node == "log_precision":
        return f"{parameter}_precision", np.exp(draws)
    draws = 4 * draws - 2 if parameter == "c" else draws
    if node == "own":
        return f"{parameter}[{indices[0]}]", np.sqrt(draws) if parameter == "sigma" else draws
    return f"{'error_variance' if parameter == 'sigma' else parameter}_{node}", draws


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=8000, help="of each of two chains")
    parser.add_argument("--cases", nargs="+", choices=list(SIZES), default=list(SIZES))
    options = parser.parse_args()
    answers = json.loads((FOLDER / "jags.json").read_text()) if (FOLDER / "jags.json").exists() else {}
    for case in options.cases:
        groups = {
            name: simulated(case, *SIZES[case], alike=name == "alike", seed=seed)
            for seed, name in enumerate(["varied", "alike"], 1)
        }
        answers[case] = {"arguments": MODELS[case], "groups": {}}
        for group, trials in groups.items():
            draws, facts = run_jags(case, trials, chains=2, warmup=1000, iterations=options.iterations)
            if case == "estimation":  # JAGS counts the zeros trick as data
                ratios = np.array(
                    [values / draws["scale[2]"] for name, values in draws.items() if name.endswith(",2]")]
                )
                draws["deviance"] = draws["deviance"] - 2 * np.log(ratios + 1 / ratios).sum(axis=0)
            answers[case]["jags"] = facts["version"]
            found = answers[case]["groups"][group] = {}
            for name, values in (in_our_terms(case, *item) for item in draws.items()):
                # For each share: the quantile, and the effective size behind it.
                found[name] = [
                    [
                        share,
                        float(f"{np.quantile(values, share):.6g}"),
                        round(float(array_stats.ess(values, method="quantile", prob=share))),
                    ]
                    for share in SHARES
                ]
        rows = [
            trials.assign(id=trials.id + 100 * index, group=name) for index, (name, trials) in enumerate(groups.items())
        ]
        pd.concat(rows).to_csv(FOLDER / f"jags_{case}.csv", index=False)
    (FOLDER / "jags.json").write_text(json.dumps(answers, separators=(",", ":")).replace("]],", "]],\n") + "\n")


if __name__ == "__main__":
    main()
