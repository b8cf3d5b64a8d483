"""A made-up study of learning and memory, whose true values are known."""

import numpy as np
import pandas as pd
from scipy.special import expit

import rlmem
from rlmem.core.seeds import stream

PEOPLE, TRIALS = 80, 200
PAYOFFS = {"safe 25": 0.25, "safe 50": 0.5, "risky 25": {"values": [0, 0.5]}, "risky 50": {"values": [0, 1]}}
TASK = {"participant": "id", "trial": "trial", "options": ["left", "right"], "choice": "chosen", "outcome": "points"}
# Log odds of recognising an image.
MEMORY = {
    "(Intercept)": 0.2,
    "ai": 0.0,
    "size": 1.0,
    "valence": 0.0,
    "ai:size": 0.0,
    "ai:valence": 0.0,
    "size:valence": 0.0,
    "ai:size:valence": 1.5,
}
# Surprise lengthens the look at an image (a), and a longer look makes it more vivid (b).
A, B, DIRECT = 1.0, 0.8, 0.3
PATHS = {"a": A, "b": B, "c": A * B + DIRECT, "c_prime": DIRECT, "ab": A * B}
LOWEST_AI_AGE = 17


def people(seed: int) -> pd.DataFrame:
    """Each person's age and true parameters. The asymmetry index falls until 17, then rises."""
    random = stream(seed, "people")
    age = random.uniform(8, 27, PEOPLE).round(1)
    ai = np.clip(-0.45 + 0.085 * np.abs(age - LOWEST_AI_AGE) + random.normal(0, 0.2, PEOPLE), -0.85, 0.85)
    rate = random.uniform(0.2, 0.45, PEOPLE)
    truth = {
        "ai": ai,
        "alpha_pos": rate * (1 + ai),
        "alpha_neg": rate * (1 - ai),
        "beta": random.uniform(4, 10, PEOPLE),
    }
    return pd.DataFrame({"id": [f"sim{number:02}" for number in range(1, PEOPLE + 1)], "age": age, **truth})


def learning(people: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Choices between two of four machines, made by the RSTD model."""
    machines = stream(seed, "offers").permuted(np.tile(list(PAYOFFS), (PEOPLE * TRIALS, 1)), axis=1)
    offers = pd.MultiIndex.from_product([people.id, range(1, TRIALS + 1)], names=["id", "trial"]).to_frame(index=False)
    offers[["left", "right"]] = machines[:, :2]
    return rlmem.simulate_learning(offers, "rstd", TASK | {"payoffs": PAYOFFS}, people, seed=seed).table


def memory(people: pd.DataFrame, learning: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A test of the image shown with each outcome, driven by the true prediction errors."""
    random = stream(seed, "memory")
    trials = rlmem.fit_learning(learning, "rstd", TASK, parameters=people).details["trials"]
    person = pd.Index(people.id).get_indexer(trials.id)

    def personal(sd: float) -> np.ndarray:
        return random.normal(0, sd, PEOPLE)[person]

    size = trials.pe.abs().to_numpy()
    values = {
        "(Intercept)": np.ones(len(size)),
        "ai": people.ai.to_numpy()[person],
        "size": size,
        "valence": np.where(trials.pe > 0, 1, -1),
    }
    log_odds = personal(0.5) + personal(0.4) * size
    for term, weight in MEMORY.items():
        log_odds += weight * np.prod([values[part] for part in term.split(":")], axis=0)
    looking = 2 + personal(0.3) + (A + personal(0.3)) * size + random.normal(0, 0.4, len(trials))
    vividness = 3 + personal(0.5) + (B + personal(0.2)) * looking + DIRECT * size + random.normal(0, 0.8, len(trials))
    return trials[["id", "trial"]].assign(old=random.binomial(1, expit(log_odds)), looking=looking, vividness=vividness)


def true_memory() -> pd.DataFrame:
    return pd.DataFrame(MEMORY.items(), columns=["term", "true"])


def true_paths() -> pd.DataFrame:
    return pd.DataFrame(PATHS.items(), columns=["term", "true"])
