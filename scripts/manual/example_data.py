"""The simulated files in docs/example, which docs/example-data.md describes. rlmem has no part in making them."""

from pathlib import Path

import numpy as np
import pandas as pd

MACHINES = {"blue": [25], "green": [50], "orange": [0, 50], "red": [0, 100]}


def write_example_data(folder: Path) -> None:
    people, learning, memory = _learning_study()
    tables = {
        "raw/people": people,
        "raw/learning": learning,
        "raw/memory": memory,
        "trials": _trials(),
        "survey": _survey(),
        "ratings": _ratings(),
        "estimates": _estimates(),
    }
    (folder / "raw").mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False, lineterminator="\n")


def _learning_study() -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng(1)
    people = pd.DataFrame({"id": range(1, 41), "age": random.integers(8, 28, 40)})
    learning, memory = [], []
    for person, age in people.itertuples(index=False):
        ai = np.clip(0.04 * (17.5 - age) + random.normal(0, 0.3), -0.85, 0.85)
        rate, beta, ability = random.uniform(0.2, 0.45), random.uniform(0.04, 0.1), random.normal(0, 0.5)
        values = dict.fromkeys(MACHINES, 50.0)
        for trial in range(1, 121):
            left, right = random.permutation(list(MACHINES))[:2]
            choice = left if random.logistic() < beta * (values[left] - values[right]) else right
            points = random.choice(MACHINES[choice])
            pe = points - values[choice]
            valence = 1 if pe > 0 else -1
            values[choice] += rate * (1 + valence * ai) * pe
            log_odds = ability + 0.01 * abs(pe) + 0.015 * ai * abs(pe) * valence
            learning.append((person, trial, left, right, choice, points))
            memory.append((person, trial, int(random.logistic() < log_odds)))
    return (
        people,
        pd.DataFrame(learning, columns=["id", "trial", "left", "right", "choice", "points"]),
        pd.DataFrame(memory, columns=["id", "study_trial", "recognised"]),
    )


def _trials() -> pd.DataFrame:
    random = np.random.default_rng(2)
    person, size = np.repeat(np.arange(30), 60), 1800
    item = np.concatenate([random.permutation(60) for _ in range(30)])
    child, cue = person < 15, np.array(["gain", "loss", "none"])[(item + person) % 3]
    surprise = random.normal(size=size)

    def personal(mean: float, sd: float) -> np.ndarray:
        return random.normal(mean, sd, 30)[person]

    strength = personal(0.3, 0.7) + random.normal(0, 0.4, 60)[item] + 0.6 * (cue == "gain")
    strength += (personal(0.2, 0.25) + 0.4 * child) * surprise
    looking = personal(3, 0.3) + personal(0.4, 0.15) * surprise + random.normal(0, 0.5, size)
    vividness = personal(2, 0.5) + personal(0.8, 0.2) * looking + 0.2 * surprise + random.normal(0, 0.8, size)
    columns = {
        "id": person + 1,
        "group": np.where(child, "child", "adult"),
        "trial": np.tile(np.arange(1, 61), 30),
        "item": item + 1,
        "cue": cue,
        "surprise": surprise,
        "recognised": (random.logistic(size=size) < strength).astype(int),
        "confidence": np.array(["low", "medium", "high"])[np.digitize(strength + random.logistic(size=size), [0, 1])],
        "rt": np.exp(6.8 - 0.08 * strength + random.normal(0, 0.2, size)).astype(int),
        "looking": looking,
        "vividness": vividness,
    }
    return pd.DataFrame(columns).round(2)


def _survey() -> pd.DataFrame:
    random = np.random.default_rng(3)
    people = pd.DataFrame({"id": range(1, 91), "age": random.integers(8, 28, 90), "sex": random.choice(["f", "m"], 90)})
    people["risk"] = 0.3 + 0.03 * abs(people["age"] - 17) + random.normal(0, 0.08, 90)
    people["retest"] = people["risk"] + random.normal(0.02, 0.05, 90)
    people["errors"] = random.poisson(np.exp(2 - people["age"] / 20))
    return people.round(3)


def _ratings() -> pd.DataFrame:
    random = np.random.default_rng(4)
    trials = pd.DataFrame({"id": np.repeat(range(1, 21), 150), "shown": ["once", "twice", None] * 1000})
    trials["old"] = trials["shown"].notna().astype(int)
    strength = random.normal(trials["shown"].map({"once": 0.8, "twice": 1.3}).fillna(0), 1 + trials["old"] / 4)
    return trials.assign(rating=1 + np.searchsorted([-0.5, 0, 0.5, 1, 1.5], strength))


def _estimates() -> pd.DataFrame:
    random = np.random.default_rng(5)
    rows = []
    for person in range(1, 17):
        group = "adult" if person <= 8 else "teen"
        rate = random.normal(0.3 if group == "adult" else 0.5, 0.08)
        for block in (1, 2):
            mean, value = random.uniform(25, 75), 50.0
            for trial in range(1, 16):
                points = round(random.normal(mean, 8))
                rows.append((person, group, block, trial, round(random.normal(value, 2)), points))
                value += rate * (points - value)
    return pd.DataFrame(rows, columns=["id", "group", "block", "trial", "guess", "points"])
