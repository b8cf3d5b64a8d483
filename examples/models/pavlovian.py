"""Go or no-go: a Pavlovian value of the stimulus pulls towards going, beside the instrumental values of the actions."""

from typing import Any

from rlmem import LearningModel, Parameter


def start(values: Any, memory: Any, trial: Any, p: Any) -> None:
    for at in range(len(values)):
        values[at], memory.q_count[at], memory.v[at], memory.v_count[at] = p.q_mean, p.q_count, p.v_mean, p.v_count


def log_odds(values: Any, memory: Any, trial: Any, p: Any, option: int) -> float:
    pull = memory.v[trial.cue_index] if option == trial.option["2"] else 0.0  # action 2 is to go
    return p.beta * ((1 - p.w) * values[option] + p.w * pull)


def step(values: Any, memory: Any, trial: Any, p: Any) -> tuple[float, float]:
    """Both values are running means of the reward."""
    action, stimulus = trial.chosen, trial.cue_index
    pe, pe_stimulus = trial.outcome - values[action], trial.outcome - memory.v[stimulus]
    memory.q_count[action] += 1
    memory.v_count[stimulus] += 1
    values[action] += pe / memory.q_count[action]
    memory.v[stimulus] += pe_stimulus / memory.v_count[stimulus]
    return pe, pe_stimulus


fixed_weight = LearningModel(
    "fixed weight",
    step,
    [
        Parameter("beta", (0.001, 50)),
        *(Parameter(name, (0.001, 0.999)) for name in ("w", "q_mean", "v_mean")),
        *(Parameter(name, (0.01, 100)) for name in ("q_count", "v_count")),
    ],
    start,
    memory={"q_count": "options", "v": "options", "v_count": "options"},
    outputs=["pe", "pe_stimulus"],
    log_odds=log_odds,
)
