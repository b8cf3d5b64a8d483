"""How often the 95% interval of the indirect effect holds the truth, in simulated studies. Prints Markdown.

python scripts/mediation_coverage.py [--replications 1000] [--people N] [--straight] [--jobs N]
"""

import argparse
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import rlmem
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.seeds import DEFAULT_SEED, stream

RESAMPLES = 2000
MULTILEVEL = {
    "t (default)": {},
    "BCa": {"interval": "bca", "resamples": RESAMPLES},
    "Precision, BCa": {"weights": "precision", "resamples": RESAMPLES},
}
SINGLE_LEVEL = {
    "Monte Carlo (default)": {"resamples": RESAMPLES},
    "Percentile (classic)": {"inference": "classic", "resamples": RESAMPLES},
    "BCa": {"interval": "bca", "resamples": RESAMPLES},
}
A_SD, B_SD = 0.3, 0.2


@dataclass(frozen=True)
class Scenario:
    """`trials` is the range of each person's trial count; None means one row each. `moderated` tests a null slope."""

    people: int
    trials: tuple[int, int] | None
    a: float = 0.5
    b: float = -0.3
    correlation: float = 0
    moderated: bool = False

    @property
    def truth(self) -> float:
        return 0 if self.moderated else self.a * self.b + self.correlation * A_SD * B_SD + 0.0

    @property
    def name(self) -> str:
        size = f"{self.people} people"
        if self.trials:
            size += f", {' to '.join(map(str, dict.fromkeys(self.trials)))} trials"
        extras = f", r(a, b) = {self.correlation}" if self.correlation else ""
        if self.moderated:
            extras += ", group difference"
        return f"{size}, a = {self.a}, b = {self.b}{extras}"

    def simulate(self, random: np.random.Generator) -> pd.DataFrame:
        if self.trials is None:
            x, noise_m, noise_y = random.normal(size=(3, self.people))
            m = self.a * x + noise_m
            return pd.DataFrame({"x": x, "m": m, "y": self.b * m - 0.2 * x + noise_y})
        counts = random.integers(*self.trials, size=self.people, endpoint=True)
        person = np.repeat(np.arange(self.people), counts)
        x = np.concatenate([(np.arange(n) - (n - 1) / 2) / np.sqrt(n * (n + 1) / 12) for n in counts])
        own_a, own_b, own_c, level_m, level_y = random.normal(size=(5, self.people))[:, person]
        b = self.b + B_SD * (self.correlation * own_a + np.sqrt(1 - self.correlation**2) * own_b)
        m = level_m / 2 + (self.a + A_SD * own_a) * x + random.normal(size=len(x))
        y = level_y / 2 + (0.1 * own_c - 0.2) * x + b * m + random.normal(size=len(x))
        return pd.DataFrame({"id": person, "x": x, "m": m, "y": y, "young": person < self.people * 5 / 12})


SCENARIOS = [
    Scenario(60, (140, 140)),
    Scenario(60, (8, 8)),
    Scenario(60, (8, 140)),
    Scenario(20, (5, 40)),
    Scenario(60, (8, 40), correlation=0.7),
    Scenario(60, (8, 40), b=0),
    Scenario(60, (8, 40), moderated=True),
    Scenario(12, (20, 20)),
    Scenario(12, None),
    Scenario(30, None),
    Scenario(30, None, b=0),
    Scenario(60, None),
    Scenario(200, None),
    Scenario(60, None, b=0),
    Scenario(60, None, a=0, b=0),
]


def methods_of(scenario: Scenario) -> dict[str, dict]:
    return MULTILEVEL if scenario.trials else SINGLE_LEVEL


def replicate(scenario: Scenario, straight: bool, replication: int) -> list[tuple[float, bool]]:
    """Each method's error, and whether its interval holds the truth."""
    data = scenario.simulate(stream(DEFAULT_SEED, scenario.name, replication))
    design = {"group": "id" if scenario.trials else None, "moderator": "young" if scenario.moderated else None}
    if straight and scenario.trials:
        design["inference"] = "classic"
    outcomes = []
    for options in methods_of(scenario).values():
        row = rlmem.mediation(data, "x", "m", "y", seed=replication, **design, **options).table.iloc[-1]
        outcomes.append((row["estimate"] - scenario.truth, row["ci_low"] <= scenario.truth <= row["ci_high"]))
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--people", type=int, help="only the studies of this size")
    parser.add_argument("--straight", action="store_true", help="multilevel fits do not look for curves over x")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    heading = None
    for scenario in (scenario for scenario in SCENARIOS if arguments.people in (None, scenario.people)):
        if heading != (methods := list(methods_of(scenario))):
            heading = methods
            print(f"\n| Study | Truth | {' | '.join(methods)} |\n{'|---' * (len(methods) + 2)}|")
        outcomes = run_tasks(
            partial(replicate, scenario, arguments.straight), range(arguments.replications), jobs=arguments.jobs
        )
        cells = [f"{covered:.1%} ({bias:+.3f})" for bias, covered in np.mean(outcomes, axis=0)]
        print(f"| {scenario.name} | {scenario.truth:.3g} | {' | '.join(cells)} |", flush=True)
    error = np.sqrt(0.95 * 0.05 / arguments.replications)
    print(f"\nCoverage (bias) in {arguments.replications:,} studies each; the Monte Carlo SE at 95% is {error:.1%}.")


if __name__ == "__main__":
    main()
