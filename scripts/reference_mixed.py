"""Simulate the small cases of tests/mixed/r_cases, and store R's answers to them.

python scripts/reference_mixed.py
"""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mixed_cases import Case, fit_in_r, simulate_case
from rlmem.core.seeds import stream

FOLDER = Path(__file__).parents[1] / "tests" / "mixed" / "r_cases"
IN_FULL = {"in_full": True}
# Name: family, random structure, further arguments, and whether R's per-row and per-level values are kept too.
CASES = {
    "linear_slope": ("linear, REML", "slope", {}, IN_FULL),
    "linear_ml_uncorrelated": ("linear, ML", "uncorrelated", {}, {}),
    "linear_crossed": ("linear, REML", "crossed slopes", {}, IN_FULL),
    "linear_nested": ("linear, REML", "nested", {}, IN_FULL),
    "linear_ar1": ("linear, AR(1)", "slope", {}, {}),
    "linear_ar1_blocks": ("linear, AR(1)", "intercept", {"ar1": {"time": "trial", "group": ["id", "block"]}}, {}),
    "linear_ar1_ml": ("linear, AR(1)", "uncorrelated", {"reml": False}, {}),
    "logit_slope": ("logit", "slope", {}, IN_FULL),
    "logit_crossed": ("logit", "crossed", {}, {}),
    "logit_quadrature": ("logit, quadrature", "intercept", {}, {}),
    "probit_intercept": ("probit", "intercept", {}, {}),
    "probit_quadrature": ("probit", "intercept", {"quadrature": 5}, {}),
    "counts_nested": ("counts of successes", "nested", {}, IN_FULL),
    "counts_probit": ("counts of successes", "uncorrelated", {"link": "probit"}, {}),
    "poisson_crossed": ("Poisson", "crossed slopes", {}, {}),
    "poisson_offset": ("Poisson", "intercept", {"formula": "y ~ x + offset(log(block)) + (1 | id)"}, IN_FULL),
    "ordinal_slope": ("ordinal, logit", "slope", {}, {}),
    "ordinal_probit_crossed": ("ordinal, probit", "crossed", {}, {}),
    "ordinal_quadrature": ("ordinal, logit", "intercept", {"quadrature": 9}, {}),
}


def cases() -> Iterator[Case]:
    for name, (family, structure, arguments, for_r) in CASES.items():
        generator = stream(1, name)
        trials = generator.integers(8, 18, 16) * (1 if family.startswith(("linear", "counts", "Poisson")) else 2)
        case = simulate_case(name, generator, family, structure, np.array(trials), sd=1, slope_sd=0.8)
        yield Case(name, case.data, case.arguments | arguments, for_r)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    made = list(cases())
    answers = fit_in_r(made)
    for case in made:
        case.data.to_csv(FOLDER / f"{case.name}.csv", index=False)
        (FOLDER / f"{case.name}.json").write_text(
            json.dumps({"arguments": case.arguments, **answers[case.name]}) + "\n"
        )
    versions = (
        'for (name in c("base", "lme4", "lmerTest", "nlme", "ordinal")) cat(name, format(packageVersion(name)), "\\n")'
    )
    printed = subprocess.run(["Rscript", "-e", versions], check=True, capture_output=True, text=True).stdout
    (FOLDER / "versions.txt").write_text(f"Made by scripts/reference_mixed.py with these R packages:\n{printed}")


if __name__ == "__main__":
    main()
