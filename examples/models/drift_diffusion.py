"""Choices with response times: a diffusion between two options, whose drift follows the difference of their values."""

import math
import random
from typing import Any

import numpy as np
import pandas as pd

from rlmem import LearningModel, Parameter

TICK = 0.001  # seconds, in a simulation


def log_density(time: float, drift: float, boundary: float) -> float:
    """Of arriving at `time` at the bound that a positive drift leads to, from midway (Navarro & Fuss, 2009)."""
    u = time / boundary**2
    if u <= 0:
        return -math.inf
    # Each series has its first term's exponent taken out, so that it cannot underflow.
    if u < 0.25:
        series = 0.5 - 1.5 * math.exp(-1 / u) + 2.5 * math.exp(-3 / u)
        standard = math.log(series / math.sqrt(2 * math.pi * u**3)) - 0.125 / u
    else:
        standard = math.log(math.pi * (1 - 3 * math.exp(-4 * math.pi**2 * u))) - math.pi**2 * u / 2
    return standard + drift * boundary / 2 - drift**2 * time / 2 - 2 * math.log(boundary)


def likelihood(values: Any, memory: Any, trial: Any, p: Any) -> float:
    advantage = values[trial.chosen] - values[trial.offers[1 - trial.slot]]
    return log_density(trial.rt - p.delay, p.drift * advantage, p.boundary)


def draw(values: Any, memory: Any, trial: Any, p: Any) -> None:
    drift = p.drift * (values[trial.offers[0]] - values[trial.offers[1]])
    evidence, trial.rt = 0.0, p.delay
    while abs(evidence) < p.boundary / 2 - 0.5826 * math.sqrt(TICK):  # allows for crossings between ticks
        evidence += random.gauss(drift * TICK, math.sqrt(TICK))
        trial.rt += TICK
    trial.chosen = trial.offers[0 if evidence > 0 else 1]


def step(values: Any, memory: Any, trial: Any, p: Any) -> float:
    pe = trial.outcome - values[trial.chosen]
    values[trial.chosen] += p.alpha * pe
    return pe


diffusion = LearningModel(
    "diffusion",
    step,
    [
        Parameter("alpha", (0, 1), "beta(2, 2)"),
        Parameter("drift", (0, 20), "lognormal(1, 1)", unit=-1),
        Parameter("boundary", (0.3, 5), "lognormal(0.4, 0.5)"),
        Parameter("delay", (0, 1), "exponential(0.3)"),
    ],
    outputs=["pe"],
    likelihood=likelihood,
    responses=["rt"],
    draw=draw,
)


def schedule() -> pd.DataFrame:
    """40 people, each in 4 blocks of 40 trials."""
    keys = pd.MultiIndex.from_product([range(1, 41), range(1, 5), range(1, 41)], names=["id", "block", "trial"])
    return keys.to_frame(index=False)


def people(seed: int) -> pd.DataFrame:
    ranges = {"alpha": (0.1, 0.6), "drift": (1.5, 5), "boundary": (1, 2.2), "delay": (0.2, 0.5)}
    generator = np.random.default_rng(seed)
    return pd.DataFrame({"id": range(1, 41)} | {name: generator.uniform(*ends, 40) for name, ends in ranges.items()})
