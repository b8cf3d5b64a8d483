"""How often the 95% intervals of `mixed_model` cover the values that generated the data.

    python scripts/mixed_coverage.py [--studies 1000] [--jobs N]

Each study has people with 24 trials each. "Within" is a trial-level effect, and "between" a difference of two groups.
"""

import argparse

import numpy as np

from mixed_cases import TRUE_EFFECTS, simulate_case
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.seeds import stream

TRIALS = 24
DESIGNS = [
    ("linear, REML", "slope", 10),
    ("linear, REML", "slope", 40),
    ("linear, REML", "crossed", 40),
    ("linear, AR(1)", "slope", 40),
    ("logit", "slope", 10),
    ("logit", "slope", 40),
    ("logit", "slope", 100),
    ("logit", "crossed", 40),
    ("probit", "uncorrelated", 40),
    ("Poisson", "slope", 40),
    ("ordinal, logit", "slope", 40),
]


def one_study(task: tuple[str, str, int, int]) -> list[bool]:
    """Whether the within and the between interval cover, and whether the fit is singular and converged."""
    family, structure, people, number = task
    generator = stream(1, family, structure, people, number)
    fit = simulate_case("", generator, family, structure, np.full(people, TRIALS), items=TRIALS).fit()
    table = fit.table.set_index("term")
    covered = [table["ci_low"][term] < TRUE_EFFECTS[term] < table["ci_high"][term] for term in ("x", "between")]
    return [*covered, fit.summary["singular"], fit.summary["converged"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    print(
        "| Model | Random effects | People | Within | Between | Singular | Converged |\n|---|---|---|---|---|---|---|"
    )
    for design in DESIGNS:
        tasks = [(*design, number) for number in range(options.studies)]
        shares = np.mean(run_tasks(one_study, tasks, jobs=options.jobs), axis=0)
        print(f"| {' | '.join([*map(str, design), *(f'{share:.1%}' for share in shares)])} |", flush=True)
    print(f"\nA true 95% is measured with a standard error of {np.sqrt(0.95 * 0.05 / options.studies):.1%}.")


if __name__ == "__main__":
    main()
