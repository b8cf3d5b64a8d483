import pytest

import rlmem
from lab import lab_trials

TASK = {"participant": "code", "trial": "trial", "options": ["left", "right"], "choice": "chosen", "outcome": "points"}


@pytest.mark.parametrize("column", ["code", "owner"])
def test_a_pipeline_refuses_an_id_that_is_nobodys(column):
    trials = lab_trials().rename(columns={"id": "code"})
    learning = rlmem.fit_learning(trials, "td", TASK, parameters={"alpha": 0.3, "beta": 5})
    memory = trials[["code", "trial", "rt"]].rename(columns={"code": column})

    def without(name):
        formula, on = f"rt ~ pe + (1 | {column})", {column: "code", "trial": "trial"}
        return rlmem.pipeline_model(formula, memory, learning, on=on, where=f'{column} != "{name}"')

    with pytest.raises(rlmem.RlmemError, match=r'"ana" matches nobody'):
        without("ana")
    fit = without("anna")
    assert fit.summary["n"] == len(trials) - 80
    assert "anna" not in " ".join(fit.notes)
