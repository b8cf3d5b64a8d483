import math

import pandas as pd
import pytest

import rlmem
from lab import lab_trials

TASK = {"participant": "id", "trial": "trial", "options": ["left", "right"], "choice": "chosen", "outcome": "points"}


def step(values, memory, trial, p):
    pe = trial.outcome - values[trial.chosen]
    values[trial.chosen] += p[0] * pe
    return pe, p[0]


def without_the_log(values, memory, trial, p):
    return 1 / (1 + math.exp(-values[trial.chosen]))


def without_the_other_offer(values, memory, trial, p):
    return -math.log(1 + math.exp(-values[trial.chosen]))


@pytest.mark.parametrize("likelihood", [without_the_log, without_the_other_offer])
def test_choice_probabilities_that_exceed_one_are_refused(likelihood):
    parameters = [rlmem.Parameter("alpha", (0, 1), "beta(2, 2)")]
    model = rlmem.LearningModel(name="mine", parameters=parameters, step=step, likelihood=likelihood, debug=True)
    with pytest.raises(rlmem.RlmemError, match="sum to"):
        rlmem.fit_learning(lab_trials(), model, TASK, parameters={"alpha": 0.3})


def test_a_table_of_parameters_does_not_lose_its_extras():
    fitted = pd.DataFrame({"id": lab_trials().id.unique(), "alpha": 0.3, "beta": 4, "stickiness": 3})
    with pytest.raises(rlmem.RlmemError, match='Add extras=\\["stickiness"\\]'):
        rlmem.fit_learning(lab_trials(), "td", TASK, parameters=fitted)
