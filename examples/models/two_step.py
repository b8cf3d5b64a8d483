"""The hybrid of model-based and model-free learning in the two-step task, with one row for each trial."""

import math
import random
from typing import Any

from rlmem import LearningModel, Parameter

COMMON = 0.7  # the chance that a first choice leads to its usual state
FIRST_STATE = 2  # the states are numbered 2 and 3


def log_odds(values: Any, memory: Any, trial: Any, p: Any, option: int) -> float:
    planned = COMMON * max(memory.second[option]) + (1 - COMMON) * max(memory.second[1 - option])
    return p.beta_mb * planned + p.beta_mf * values[option] + p.stickiness * memory.last[option]


def second_chance(memory: Any, trial: Any, p: Any, choice: int) -> float:
    values = memory.second[int(trial.state) - FIRST_STATE]
    return 1 / (1 + math.exp(p.beta * (values[1 - choice] - values[choice])))


def likelihood(values: Any, memory: Any, trial: Any, p: Any) -> float:
    return math.log(second_chance(memory, trial, p, int(trial.choice2) - 1))


def step(values: Any, memory: Any, trial: Any, p: Any) -> tuple[float, float] | None:
    if trial.scored or (trial.position < 10 and not trial.missed):
        memory.last[trial.chosen], memory.last[1 - trial.chosen] = 1, 0
    if not trial.scored:
        return None
    second, choice = memory.second[int(trial.state) - FIRST_STATE], int(trial.choice2) - 1
    pe_state, pe_reward = second[choice] - values[trial.chosen], trial.outcome - second[choice]
    values[trial.chosen] += p.alpha * (pe_state + p.lambda_ * pe_reward)
    second[choice] += p.alpha * pe_reward
    return pe_state, pe_reward


def draw(values: Any, memory: Any, trial: Any, p: Any) -> None:
    trial.state = FIRST_STATE + (trial.chosen if random.random() < COMMON else 1 - trial.chosen)
    trial.choice2 = 1 if random.random() < second_chance(memory, trial, p, 0) else 2


def environment(memory: Any, trial: Any, following: Any) -> None:
    """Each second choice pays with a chance that wanders between 0.25 and 0.75."""
    for at in range(4):
        moved = memory.chance[at] + random.gauss(0, 0.025) if memory.chance[at] else random.uniform(0.25, 0.75)
        memory.chance[at] = min(max(moved, 0.5 - moved), 1.5 - moved)
    trial.outcome = random.random() < memory.chance[int(2 * (trial.state - FIRST_STATE) + trial.choice2 - 1)]


hybrid = LearningModel(
    "hybrid",
    step,
    [
        *(Parameter(name, (0, 1), "beta(1.1, 1.1)") for name in ("alpha", "lambda")),
        *(Parameter(name, (0, 30), "gamma(3, 1)") for name in ("beta_mb", "beta_mf", "beta")),
        Parameter("stickiness", (-30, 30), "normal(0, 10)"),
    ],
    memory={"second": (2, 2), "last": 2, "chance": 4},
    outputs=["pe_state", "pe_reward"],
    derived={"w": lambda p: p.beta_mb / (p.beta_mb + p.beta_mf)},
    every_trial=True,
    log_odds=log_odds,
    likelihood=likelihood,
    responses=["choice2"],
    draw=draw,
    environment=environment,
)
