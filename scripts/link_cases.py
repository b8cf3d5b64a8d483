"""Simulated studies of learning and memory with known truths, written without rlmem.

A safe option pays 0.5, and a risky one 0 or 1. Every third trial forces the risky one. The two learning rates are
normal on the logit scale, and the inverse temperature on the log scale. Memory is tested for the risky trials.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit

TASK = {
    "participant": "id",
    "trial": "trial",
    "options": ["left", "right"],
    "choice": "choice",
    "outcome": "reward",
    "payoffs": {"safe": 0.5, "risky": {"values": [0, 1]}},
}
COLUMNS = {"size": "abs(pe)", "valence": "where(pe > 0, 1, -1)"}
MEANS, SDS = np.array([-0.8, -0.8, np.log(6)]), np.array([0.8, 0.8, 0.4])


@dataclass(frozen=True)
class Case:
    """`age` is its effect on the logit of alpha_pos, and with the other sign on that of alpha_neg."""

    people: int = 60
    trials: int = 120
    effect: float = 3.0
    age: float = 0.0
    family: Literal["gaussian", "binomial"] = "gaussian"
    shape: Literal["normal", "skewed", "two_peaks"] = "normal"
    stickiness: float = 0.0
    taste_sd: float = 0.0  # of people's liking for the risky option, in log odds
    extras: tuple[str, ...] = ()  # of the model that is fitted
    slope_sd: float = 0.0
    item_sd: float = 0.0


def deviations(case: Case, random: np.random.Generator) -> np.ndarray:
    """(people, 3) with means of 0 and SDs of 1."""
    z = random.normal(size=(case.people, 3))
    if case.shape == "skewed":
        return (random.exponential(size=z.shape) - 1) * [1, -1, 1]
    if case.shape == "two_peaks":
        side = random.choice([-1, 1], (case.people, 1))
        z[:, :2] = 0.9 * side * [1, -1] + np.sqrt(1 - 0.9**2) * z[:, :2]
    return z


def play(
    rates: tuple[np.ndarray, np.ndarray], beta: np.ndarray, random: np.random.Generator, case: Case
) -> pd.DataFrame:
    """The trials, with their `true_pe`, for parameters that are (people, trials)."""
    people, trials = beta.shape
    value, last = np.full(people, 0.5), np.zeros(people)
    risky, reward, pe = np.empty((3, people, trials))
    forced = np.arange(trials) % 3 == 2
    taste = random.normal(0, case.taste_sd, people) if case.taste_sd else 0
    for t in range(trials):
        log_odds = beta[:, t] * (value - 0.5) + case.stickiness * last + taste
        risky[:, t] = forced[t] | (random.random(people) < expit(log_odds))
        reward[:, t] = np.where(risky[:, t], random.integers(2, size=people), 0.5)
        pe[:, t] = risky[:, t] * (reward[:, t] - value)
        value += np.where(pe[:, t] > 0, rates[0][:, t], rates[1][:, t]) * pe[:, t]
        last = 2 * risky[:, t] - 1
    return pd.DataFrame(
        {
            "id": np.repeat(np.arange(people) + 1, trials),
            "trial": np.tile(np.arange(trials) + 1, people),
            "left": "risky",
            "right": np.tile(np.where(forced, "risky", "safe"), people),
            "choice": np.where(risky.ravel(), "risky", "safe"),
            "reward": reward.ravel(),
            "true_pe": pe.ravel(),
        }
    )


def study(case: Case, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The learning trials and the memory trials. Both have `age`, and the second `true_ai` and `true_pe`."""
    random = np.random.default_rng(seed)
    age = random.normal(size=case.people)
    links = MEANS + SDS * deviations(case, random) + np.outer(age, [case.age, -case.age, 0])
    good, bad, beta = (np.tile(x[:, None], case.trials) for x in (*expit(links[:, :2]).T, np.exp(links[:, 2])))
    learning = play((good, bad), beta, random, case).assign(age=np.repeat(age, case.trials))
    memory = learning.assign(true_ai=((good - bad) / (good + bad)).ravel())[learning.choice == "risky"]
    person, pe = memory.id.to_numpy() - 1, memory.true_pe.to_numpy()
    eta = random.normal(0, 0.5, case.people)[person] + 0.5 * np.abs(pe)
    eta += (case.effect * memory.true_ai.to_numpy() + random.normal(0, case.slope_sd, case.people)[person]) * pe
    eta += random.normal(0, case.item_sd, case.trials)[memory.trial - 1]
    outcome = eta + random.normal(size=len(eta)) if case.family == "gaussian" else random.binomial(1, expit(eta))
    memory = memory[["id", "trial", "age", "true_ai", "true_pe"]].assign(item=memory.trial, y=outcome)
    return learning.drop(columns="true_pe"), memory.reset_index(drop=True)


BANDIT = {
    "participant": "id",
    "trial": "trial",
    "reset": "block",
    "choice": "choice",
    "choices": ["a", "b"],
    "outcome": "reward",
}


def play_bandit(rate: np.ndarray, beta: np.ndarray, block: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    """TD learners' trials, for parameters that are (people, trials)."""
    people, trials = rate.shape
    chances = expit(np.cumsum(random.normal(0, 0.3, (people, trials, 2)), axis=1) % 6 - 3)
    choice, reward = np.empty((2, people, trials), dtype=int)
    values, everyone = np.empty((people, 2)), np.arange(people)
    for t in range(trials):
        if t == 0 or block[t] != block[t - 1]:
            values[:] = 0.5
        chosen = choice[:, t] = random.random(people) < expit(beta[:, t] * (values[:, 1] - values[:, 0]))
        at = everyone, chosen.astype(int)
        reward[:, t] = random.random(people) < chances[:, t][at]
        values[at] += rate[:, t] * (reward[:, t] - values[at])
    return pd.DataFrame(
        {
            "id": np.repeat(everyone + 1, trials),
            "trial": np.tile(np.arange(trials) + 1, people),
            "block": np.tile(block, people),
            "choice": np.array(["a", "b"])[choice.ravel()],
            "reward": reward.ravel(),
        }
    )


def bandit_study(people: int, between: str, seed: int, trials: int = 160) -> tuple[pd.DataFrame, dict[str, float]]:
    """A TD learner's trials in four blocks, and the true value of each term.

    The predictor `x` of the learning rate changes `between` "people", "blocks" or "trials". `z` does nothing.
    """
    random, block = np.random.default_rng(seed), np.arange(trials) * 4 // trials
    x = {
        "people": np.tile(random.normal(size=(people, 1)), trials),
        "blocks": (block + np.arange(people)[:, None]) % 2,
        "trials": random.normal(size=(people, trials)),
    }[between]
    slope_sd = {"people": 0, "blocks": 0.7, "trials": 0.4}[between]
    own = random.normal([-0.7, 0.5, np.log(5)], [0.8, slope_sd, 0.4], (people, 3))
    rate, beta = expit(own[:, :1] + own[:, 1:2] * x), np.exp(own[:, 2])
    data = play_bandit(rate, np.tile(beta[:, None], trials), block, random)
    data = data.assign(x=x.ravel(), z=np.repeat(random.normal(size=people), trials))
    truth = {"alpha.(Intercept)": -0.7, "alpha.x": 0.5, "beta.(Intercept)": np.log(5), "beta.z": 0.0}
    truth |= {"SD of alpha.(Intercept)": 0.8, "SD of alpha.x": slope_sd, "SD of beta.(Intercept)": 0.4}
    return data, truth | {"reliability": 0.8 / np.hypot(0.8, slope_sd)}


def omitted_effect(people: int, seed: int) -> tuple[pd.DataFrame, dict[str, float]]:
    """As `bandit_study`, but `x` moves only the inverse temperature, which correlates at -.5 with the rate."""
    random, block = np.random.default_rng(seed), np.arange(160) // 40
    x, (first, second) = random.normal(size=(people, 1)), random.normal(size=(2, people, 1))
    rate, beta = expit(-0.7 + 0.8 * first), 5 * np.exp(0.3 * x + 0.4 * (np.sqrt(0.75) * second - 0.5 * first))
    data = play_bandit(np.tile(rate, 160), np.tile(beta, 160), block, random)
    return data.assign(x=x.repeat(160)), {"alpha.(Intercept)": -0.7, "alpha.x": 0.0}


def six_conditions(people: int, seed: int) -> tuple[pd.DataFrame, dict[str, float]]:
    """As `bandit_study`, with a rate and an inverse temperature of each person's own in each of six blocks of 40."""
    random, block = np.random.default_rng(seed), np.arange(240) // 40
    means = np.array([-0.7 + 0.2 * np.arange(6), np.full(6, np.log(5))])
    own = means + random.normal(0, [[0.6], [0.3]], (people, 2, 1)) + random.normal(0, [[0.5], [0.25]], (people, 2, 6))
    data = play_bandit(expit(own[:, 0, block]), np.exp(own[:, 1, block]), block, random)
    truth = {}
    for name, (first, *others) in zip(["alpha", "beta"], means, strict=True):
        truth |= {f"{name}.(Intercept)": first}
        truth |= {f"{name}.factor(block){at}": mean - first for at, mean in enumerate(others, 1)}
    return data, truth
