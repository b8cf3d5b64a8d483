"""Small simulated studies for the tests of learning models."""

import numpy as np
import pandas as pd
import pytest

import rlmem


@pytest.fixture(scope="session")
def bandit_task():
    return {
        "participant": "id",
        "trial": "trial",
        "options": ["left", "right"],
        "choice": "chosen",
        "outcome": "reward",
        "payoffs": {"safe": 0.5, "risky": {"values": [0, 1]}, "poor": {"values": [0.75, 0], "probabilities": [0.4]}},
    }


@pytest.fixture(scope="session")
def bandit_schedule():
    """8 people, 90 trials each. A third of the trials show one option twice, and so are forced."""
    table = pd.MultiIndex.from_product([range(1, 9), range(1, 91)], names=["id", "trial"]).to_frame(index=False)
    offers = np.random.default_rng(1).choice(["safe", "risky", "poor"], (2, len(table)))
    return table.assign(left=offers[0], right=offers[1])


@pytest.fixture(scope="session")
def bandit(bandit_schedule, bandit_task):
    truth = pd.DataFrame({"id": range(1, 9), "alpha_pos": np.linspace(0.1, 0.7, 8), "alpha_neg": 0.3, "beta": 6})
    return rlmem.simulate_learning(bandit_schedule, "rstd", bandit_task, truth).table


@pytest.fixture(scope="session")
def estimation_task():
    return {
        "participant": "id",
        "trial": "trial",
        "reset": "block",
        "estimate": "guess",
        "outcome": "points",
        "outcome_range": [0, 100],
        "payoffs": [{"mean": "mean", "sd": 8}],
    }


@pytest.fixture(scope="session")
def estimation(estimation_task):
    """4 people with alpha 0.3 and sigma 3, in 6 blocks of 15 trials."""
    keys = pd.MultiIndex.from_product([range(4), range(6), range(1, 16)], names=["id", "block", "trial"])
    table = keys.to_frame(index=False).assign(mean=lambda rows: 25 + 10 * rows["block"])
    return rlmem.simulate_learning(table, "td", estimation_task, {"alpha": 0.3, "sigma": 3}).table
