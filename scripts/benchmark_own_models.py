"""Time a user's copies of built-in models against the originals, and a fit at ten times the size. Prints Markdown.

Times are CPU seconds on one core, after compiling.
"""

from functools import partial
from typing import Any

import rlmem
from benchmark_learning import PEOPLE, TASK, simulated_choices
from cpu_time import seconds

RATES = [rlmem.Parameter(name, (0, 1), "beta(2, 2)") for name in ("alpha_pos", "alpha_neg")]
BETA = rlmem.Parameter("beta", (1e-6, 30), "gamma(2, 3)", unit=-1)


def step(values: Any, memory: Any, trial: Any, p: Any) -> tuple[float, float]:
    pe = trial.outcome - values[trial.chosen]
    rate = p.alpha_pos if pe > 0 else p.alpha_neg
    values[trial.chosen] += rate * pe
    return pe, rate


def log_odds(values: Any, memory: Any, trial: Any, p: Any, option: int) -> float:
    return p.beta * values[option]


MODELS = {
    "Built in": "rstd",
    "Own step": rlmem.LearningModel("step", step, RATES),
    "Own step and choice rule": rlmem.LearningModel("rule", step, [*RATES, BETA], log_odds=log_odds),
}


def main() -> None:
    tables = [simulated_choices(people, "rstd") for people in (PEOPLE, 10 * PEOPLE)]
    print(f"| Two rates | {PEOPLE} people | {10 * PEOPLE} people |\n|---|---|---|")
    for name, model in MODELS.items():
        times = [seconds(partial(rlmem.fit_learning, table, model, TASK, jobs=1), 3) for table in tables]
        print(f"| {name} | {times[0]:.2f} | {times[1]:.2f} |")


if __name__ == "__main__":
    main()
