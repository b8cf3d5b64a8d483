"""With several cues in a block, a start and a count of repeats hold for each cue."""

import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem import LearningModel, Parameter

TASK = {
    "participant": "id",
    "trial": "trial",
    "cue": "animal",
    "choice": "key",
    "outcome": "won",
    "choices": ["go", "stay"],
    "payoffs": {"go": {"values": [0, 1]}, "stay": {"values": [0, 1]}},
}
ROWS = pd.DataFrame(
    {
        "id": 1,
        "trial": range(6),
        "animal": ["horse", "cow", "goat", "cow", "horse", "goat"],
        "key": ["go", "go", "go", "stay", "stay", "stay"],
        "won": [1, 0, 1, 0, 1, 0],
    }
)


def step(values, memory, trial, p):
    values[trial.chosen] += p.alpha * (trial.outcome - values[trial.chosen])
    return memory[trial.chosen, 0]


def eager(values, memory, trial, p):
    for at in range(len(values)):
        values[at] = trial.start / 2
    values[trial.option.go] += 0.5
    memory[trial.option.stay, 0] = 7.0


def traced(start, rows=ROWS, task=TASK, debug=True):
    model = LearningModel("own", step, [Parameter("alpha", (0, 1))], start, outputs=["kept"], debug=debug)
    given = {"alpha": 0.5, "beta": 1, "start_value": 0.4}
    return rlmem.fit_learning(rows, model, task, extras="start_value", parameters=given).details["trials"]


@pytest.mark.parametrize("debug", [True, False])
def test_a_start_sets_an_option_under_every_cue(debug):
    trials = traced(eager, debug=debug)
    assert list(trials.value) == pytest.approx([0.7, 0.7, 0.7, 0.2, 0.2, 0.2])
    assert list(trials.kept) == [0, 0, 0, 7, 7, 7]


def by_offer(values, memory, trial, p):
    values[trial.offers[0]] = 0.9


def by_cue(values, memory, trial, p):
    values[:] = 0.9 if trial.animal == "cow" else 0.1


def by_comparison(values, memory, trial, p):
    for at in range(len(values)):
        values[at] = 0.9 if at == trial.option.go else 0.1


@pytest.mark.parametrize("start", [by_offer, by_cue, by_comparison])
def test_a_start_cannot_take_the_first_cue_for_all(start):
    with pytest.raises(rlmem.RlmemError, match=r"values\[trial\.option\.<label>\]"):
        traced(start)


def test_a_start_may_read_a_cue_that_lasts_for_its_block():
    rows = ROWS.sort_values("animal", kind="stable").assign(trial=range(6))
    assert list(traced(by_cue, rows, TASK | {"reset": "animal"}).value) == [0.9, 0.9, 0.1, 0.1, 0.1, 0.1]


def test_repeats_are_counted_under_the_same_cue():
    random = np.random.default_rng(0)
    schedule = pd.MultiIndex.from_product([range(3), range(2), range(60)], names=["id", "block", "trial"]).to_frame(
        index=False
    )
    schedule["animal"] = random.choice(["horse", "cow", "goat"], len(schedule))
    task, given = TASK | {"reset": "block"}, {"alpha": 0.3, "beta": 0, "stickiness": 2}
    data = rlmem.simulate_learning(schedule, "td", task, given, extras="stickiness").table
    fit = rlmem.fit_learning(data, "td", task, extras="stickiness", parameters=given)
    people = rlmem.predictive_check(fit).details["participants"]
    latest = data.groupby(["id", "block", "animal"]).key.shift()
    assert list(people.observed) == pytest.approx(list((data.key == latest)[latest.notna()].groupby(data.id).mean()))
    assert people.simulated.mean() == pytest.approx(1 / (1 + np.exp(-2)), abs=0.01)


def pick_next(memory, trial, following):
    following.animal = "cow" if trial.slot == 0 else "horse"


def test_repeats_follow_the_cues_that_a_model_draws():
    """After "go" comes the cow, and after "stay" the horse. The model stays at the cow and goes at the horse."""

    def log_odds(values, memory, trial, p, option):
        if trial.position == 1:
            return 0.0
        return 50.0 if (option == trial.option.go) != (trial.animal == "cow") else 0.0

    rules = {"log_odds": log_odds, "environment": pick_next}
    model = LearningModel("own", step, [Parameter("alpha", (0, 1))], outputs=["kept"], debug=True, **rules)
    rows = ROWS.assign(
        animal=["horse", "horse", "horse", "cow", "cow", "cow"], key=["stay", "stay", "go", "go", "go", "stay"]
    )
    fit = rlmem.fit_learning(rows, model, TASK, parameters={"alpha": 0.5})
    people = rlmem.predictive_check(fit, simulations=20).details["participants"]
    # The cues alternate. Only the first choice is free, so three or four of the four later ones repeat.
    assert (people.simulated_low[0], people.simulated_high[0]) == (0.75, 1)
