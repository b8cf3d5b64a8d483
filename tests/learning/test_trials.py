"""How a task's settings read a trial table."""

import math

import numpy as np
import pandas as pd
import pytest

import rlmem

TASK = {"participant": "id", "trial": "trial", "options": ["left", "right"], "choice": "key", "outcome": "won"}
TRIALS = pd.DataFrame(
    {"id": "p", "trial": [1, 2, 3, 4], "left": list("ABAB"), "right": list("BABA"), "key": list("AABA"), "won": 1.0}
)
NUMBERED = TRIALS.assign(left=[1, 2, 1, 2], right=[2, 1, 2, 1], key=[1, 1, 2, 1])


def evaluate(data, **settings):
    return rlmem.fit_learning(data, "td", TASK | settings, parameters={"alpha": 0.5, "beta": 2})


def values(data, **settings):
    return evaluate(data, **settings).details["trials"]["value"].tolist()


def test_labels_and_positions():
    expected = [0.5, 0.75, 0.5, 0.875]
    assert values(TRIALS) == expected
    assert values(NUMBERED, choice_coding="label") == expected
    assert values(TRIALS.assign(key=list("fjjj")), choice_coding=["f", "j"]) == expected
    assert values(NUMBERED, choice_coding=[1, 2]) == [0.5, 0.5, 0.75, 0.875]


@pytest.mark.parametrize("trial", [[1, 2, 3, 4], [1, 2, 1, 2]])
def test_values_restart_with_the_block(trial):
    data = TRIALS.assign(block=["z", "z", "a", "a"], trial=trial)
    assert values(data.iloc[::-1], reset="block")[::-1] == [0.5, 0.75, 0.5, 0.5]


def test_a_return_to_an_earlier_block_restarts_values_and_is_noted():
    fit = evaluate(TRIALS.assign(block=list("xyxy")), reset="block", trust="block")
    assert fit.details["trials"]["value"].tolist() == [0.5] * 4
    assert "restarted 2 times" in fit.notes[0]


def test_trial_numbers_can_restart_while_values_carry_over():
    assert values(TRIALS.assign(run=[9, 9, 10, 10], trial=[1, 2, 1, 2]), trial=["run", "trial"]) == values(TRIALS)
    assert values(TRIALS.drop(columns="trial"), trial=[]) == values(TRIALS)


def test_each_cue_has_its_own_values():
    assert values(TRIALS.assign(state=list("xyxx")), cue="state") == [0.5, 0.5, 0.5, 0.75]


def test_any_number_of_offers():
    data = TRIALS.assign(third=["C", None, "C", None], left=["A", None, "A", "B"], won=0.5)
    fit = evaluate(data, options=["left", "right", "third"])
    np.testing.assert_allclose(fit.details["trials"]["probability"], [1 / 3, np.nan, 1 / 3, 1 / 2])


def test_forced_trials_teach_and_trials_without_outcomes_count():
    fit = evaluate(TRIALS.assign(told=["TRUE", "false", "false", "false"], won=[1, None, 1, 1]), forced="told")
    assert fit.details["trials"]["value"].tolist() == [0.5, 0.75, 0.5, 0.75]
    assert fit.summary["loglik"] == pytest.approx(-math.log((1 + math.exp(-0.5)) * (1 + math.exp(0.5)) * 2))


def test_rows_that_are_no_trials_are_kept_and_counted():
    fit = evaluate(pd.concat([pd.DataFrame({"id": ["p"]}), TRIALS]))
    np.testing.assert_array_equal(fit.details["trials"]["value"], [np.nan, *values(TRIALS)])
    assert fit.notes[0].startswith("1 row without id or trial")


def test_a_blocks_first_estimate_starts_its_value():
    data = pd.DataFrame(
        {"id": 1, "b": [1, 1, 1, 1, 2, 2], "guess": [20, 31, None, 52, 80, 70], "got": [40, 50, 60] * 2}
    )
    task = {"participant": "id", "trial": [], "reset": "b", "estimate": "guess", "outcome": "got"}
    task |= {"start": "first_estimate", "outcome_range": [0, 100]}
    fit = rlmem.fit_learning(data, "td", task, parameters={"alpha": 0.5, "sigma": 2})
    assert fit.details["trials"]["value"].tolist() == [20, 30, 40, 50, 80, 65]
    assert fit.summary["n"] == 3
    for factor in (100, 0.01):
        with pytest.raises(rlmem.RlmemError, match="Give both in one unit"):
            rlmem.fit_learning(data.assign(guess=data["guess"] * factor), "td", task)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (TRIALS.assign(trial=[1, 2, 2, 3]), {}, 'repeated: rows 2 and 3 are both id "p", trial 2'),
        (TRIALS.assign(trial=[1, 1, 1, 2], b=[1, 1, 2, 2]), {"reset": "b"}, "repeated: rows 1 and 2"),
        (TRIALS.assign(trial=[1, None, 3, 4]), {}, '"trial" is blank in 1 row with a "key", first in row 2'),
        (TRIALS.assign(key=list("AACA")), {}, r'"C" was not on offer \("A", "B"\) in row 3 \(id "p", trial 3\)'),
        (TRIALS.assign(key=[1, 2, 1, 2]), {}, "If .* holds positions"),
        (TRIALS.assign(key=[0, 1, 1, 0]), {"choice_coding": [1, 2]}, '"0" was not on offer'),
        (NUMBERED, {}, "label or its position"),
        (TRIALS.assign(key="A"), {"options": []}, "fewer than two options"),
        (TRIALS.assign(key=list("ABCD"), b=[1, 1, 2, 2]), {"options": [], "reset": "b"}, "never occur in the same"),
        (TRIALS.assign(key=["A", "B", "none", "A"], won=[1, 0, None, 1]), {"options": []}, '"none" never led to'),
        (TRIALS.assign(won=[0, 1, 0, 1]), {"outcome_range": [0, 100]}, "a small part of task.outcome_range"),
        (TRIALS.assign(won=[1, "x", 1, 1]), {}, 'row 2 holds "x"'),
        (TRIALS.assign(won=np.nan), {}, "nothing to learn from"),
        (TRIALS.assign(told=[1, 2, 1, 1]), {"forced": "told"}, 'it holds "2"'),
        (TRIALS.assign(told=True), {"forced": "told"}, "No free trial"),
        (TRIALS.assign(state=["x", None, "x", "x"]), {"cue": "state"}, '"state" must have a value .* row 2'),
        (TRIALS.rename(columns={"trial": "value"}), {"trial": "value"}, 'their own "value"'),
        (TRIALS.head(0), {}, "no trials"),
        (TRIALS, {"start": 50}, "outside task.outcome_range"),
        (TRIALS, {"outcomes": "won"}, 'Did you mean "outcome"'),
        (TRIALS, {"estimate": "won"}, "either choice or estimate"),
        (TRIALS, {"trial": None}, r"Give \[\] if the rows are in order"),
    ],
)
def test_refusals(data, settings, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        evaluate(data, **settings)


def test_all_stray_keys_are_named_at_once():
    data = pd.concat([TRIALS] * 10, ignore_index=True).assign(trial=range(40))
    data.loc[[3, 10, 30], "key"] = ["shift", "tab", "shift"]
    with pytest.raises(rlmem.RlmemError, match=r'3 rows hold 2 values .* missed = \["shift", "tab"\]'):
        evaluate(data)
    assert evaluate(data, missed=["shift", "tab"]).summary["n"] == 37
