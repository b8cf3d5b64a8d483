"""The extras and forgone outcomes, against their equations written out plainly and against a simulated truth."""

import math

import numpy as np
import pandas as pd
import pytest

import rlmem

TASK = {"participant": "id", "trial": "trial", "choice": "key", "outcome": "won", "choices": ["a", "b"]}
TASK |= {"forgone": "other", "payoffs": [{"values": [1, 0], "probabilities": ["chance"]}, {"values": [0, 1]}]}
EXTRAS = ["stickiness", "lapse", "bias:b", "forgetting", "start_value"]
TRUTH = {"alpha_confirm": 0.4, "alpha_disconfirm": 0.15, "beta": 8}
TRUTH |= {"stickiness": 0.5, "lapse": 0.1, "bias": -0.4, "forgetting": 0.2, "start_value": 0.3}
TASK |= {"reset": "block"}


@pytest.fixture(scope="module")
def played():
    """A tenth of the trials are missed, a tenth have no feedback, and half show the forgone outcome."""
    random, t = np.random.default_rng(0), np.arange(12_000)
    rows = pd.DataFrame({"id": 1, "trial": t, "block": t // 30, "chance": np.where(t // 30 % 2, 0.8, 0.2)})
    rows["key"] = np.where(random.random(len(t)) < 0.1, None, "a")
    rows["won"] = np.where(random.random(len(t)) < 0.1, np.nan, 1)
    rows["other"] = rows.won.where(random.random(len(t)) < 0.5)
    return rlmem.simulate_learning(rows, "confirmation", TASK | {"trust": "key"}, TRUTH, extras=EXTRAS).table


def by_hand(rows, p):
    loglik = 0
    for _, block in rows.groupby("block"):
        values, last = dict.fromkeys("ab", p["start_value"]), None
        for row in block.itertuples():
            if isinstance(row.key, str):
                odds = {
                    o: p["beta"] * v + p["stickiness"] * (o == last) + p["bias"] * (o == "b") for o, v in values.items()
                }
                chance = math.exp(odds[row.key]) / sum(map(math.exp, odds.values()))
                loglik += math.log((1 - p["lapse"]) * chance + p["lapse"] / 2)
                for option, sign, outcome in ((row.key, 1, row.won), ("ab".replace(row.key, ""), -1, row.other)):
                    if not math.isnan(outcome):
                        pe = outcome - values[option]
                        values[option] += p["alpha_confirm" if sign * pe > 0 else "alpha_disconfirm"] * pe
            last = row.key
            for option in values.keys() - {row.key}:
                values[option] += p["forgetting"] * (p["start_value"] - values[option])
    return loglik


def test_all_extras_follow_their_equations(played):
    fit = rlmem.fit_learning(played.head(300), "confirmation", TASK, extras=EXTRAS, parameters=TRUTH)
    assert fit.summary["loglik"] == pytest.approx(by_hand(played.head(300), TRUTH), abs=1e-9)
    assert fit.details["trials"].pe_forgone.notna().equals(played.other.head(300).notna())


def test_all_extras_are_recovered_within_their_standard_errors(played):
    found = rlmem.fit_learning(played, "confirmation", TASK, extras=EXTRAS, starts=2).details["participants"].iloc[0]
    for name, true in TRUTH.items():
        assert abs(found[name] - true) < 3 * found[f"{name}_se"] < 0.6 * abs(true)


def test_a_forgone_outcome_is_drawn_apart_from_the_outcome(played):
    shown = played.dropna(subset="other").query("chance == 0.8 and key == 'b'")
    assert shown.other.mean() == pytest.approx(0.8, abs=0.05)
    assert shown.other.corr(shown.won) == pytest.approx(0, abs=0.1)


def test_any_learner_takes_forgone_outcomes_by_position():
    rows = pd.DataFrame({"id": 1, "trial": [1, 2], "key": ["a", "c"], "won": 1, "a": 1, "b": [0, None], "c": [0.25, 1]})
    task = TASK | {"choices": list("abc"), "forgone": list("abc"), "reset": []}
    given = {"alpha": 0.5, "beta": 1}
    for extras, value in ((["forgone"], 0.375), ([], 0.5)):
        assert rlmem.fit_learning(rows, "td", task, extras=extras, parameters=given).details["trials"].value[1] == value


def test_stickiness_goes_by_cue_and_a_bias_by_position():
    rows = pd.DataFrame(
        {"id": 1, "trial": range(4), "state": list("xyxy"), "left": list("aaba"), "right": list("bbab")}
    )
    task = TASK | {"options": ["left", "right"], "choices": [], "cue": "state", "forgone": [], "reset": []}
    given = {"alpha": 0, "beta": 1, "stickiness": 1, "bias": 0.25}
    fit = rlmem.fit_learning(
        rows.assign(key=list("abaa"), won=1), "td", task, extras=["stickiness", "bias"], parameters=given
    )
    chance = fit.details["trials"].probability
    np.testing.assert_allclose(np.log(chance / (1 - chance)), [0.25, -0.25, 0.75, -0.75])


@pytest.mark.parametrize(
    ("extras", "settings", "message"),
    [
        ("sticky", {}, 'Did you mean "stickiness"'),
        (["lapse", "lapse"], {}, '"lapse" twice'),
        ("bias", {"choices": []}, "which option the bias favours"),
        ("bias:c", {}, "does not occur"),
        ("forgone", {"forgone": []}, "needs task.forgone"),
        ("lapse", {"choice": None, "choices": [], "forgone": [], "estimate": "chance"}, "changes a choice rule"),
    ],
)
def test_refusals(played, extras, settings, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.fit_learning(played.head(60), "td", TASK | settings, extras=extras)
