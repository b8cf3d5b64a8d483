"""A reading of the trials that could change a result unseen is declared, or refused with the line to add."""

import itertools

import numpy as np
import pandas as pd
import pytest

import rlmem

TASK = {"participant": "id", "trial": "trial", "choice": "key", "outcome": "won"}
GIVEN = {"alpha": 0.5, "beta": 2}


def evaluate(data, **settings):
    return rlmem.fit_learning(data, "td", TASK | settings, parameters=GIVEN)


@pytest.fixture
def rows():
    table = pd.MultiIndex.from_product([range(6), range(120)], names=["id", "trial"]).to_frame(index=False)
    random = np.random.default_rng(0)
    return table.assign(key=random.integers(1, 3, len(table)), won=random.integers(0, 2, len(table)))


@pytest.mark.parametrize(
    ("code", "every", "paid", "line"),
    [(0, 40, 0, "0"), (7, 3, 0, "7"), ("zu spät", 20, None, '"zu spät"'), ("Too slow", 3, None, '"Too slow"')],
)
def test_a_code_for_a_miss_is_declared_or_refused(rows, code, every, paid, line):
    gone = rows.trial % every == 1
    coded = rows.assign(key=rows.key.astype(object).mask(gone, code))
    if paid is not None:
        coded["won"] = rows.won.mask(gone, paid)
    with pytest.raises(rlmem.RlmemError, match=rf"add missed = \[{line}\]"):
        evaluate(coded)
    with pytest.raises(rlmem.RlmemError, match=rf"add missed = \[{line}\]"):
        evaluate(coded, choices=[1, 2])
    declared, blank = evaluate(coded, missed=[code]), evaluate(rows.assign(key=rows.key.mask(gone)))
    pd.testing.assert_frame_equal(declared.details["trials"], blank.details["trials"])
    assert any(f"{gone.sum()} responses had a code" in note for note in declared.notes)


def test_three_plain_options_need_no_list(rows):
    fit = evaluate(rows.assign(key=np.random.default_rng(1).integers(0, 3, len(rows))))
    assert fit.details["trials"].probability[0] == pytest.approx(1 / 3)


@pytest.mark.parametrize(("code", "times"), [(-1, 1), (999, 1), (0, 9), (-5, 4)])
def test_a_code_is_no_estimate(estimation, estimation_task, code, times):
    data = estimation.assign(guess=estimation.guess.clip(15, 90).round().mask(estimation.index < times, code))
    given = {"alpha": 0.3, "sigma": 3}
    with pytest.raises(rlmem.RlmemError, match=rf"missed = \[{code}\]"):
        rlmem.fit_learning(data, "td", estimation_task, parameters=given)
    for settings, n in (({"missed": code}, len(data) - times), ({"trust": "guess"}, len(data))):
        assert rlmem.fit_learning(data, "td", estimation_task | settings, parameters=given).summary["n"] == n


@pytest.mark.parametrize("pairs", [list(itertools.combinations("ABCD", 2)), ["AB", "CD"]], ids=["mixed", "apart"])
def test_options_that_came_in_pairs_are_no_fixed_set(rows, pairs):
    random = np.random.default_rng(2)
    kind = random.integers(len(pairs), size=len(rows))
    shown = random.permuted(np.array([list(pair) for pair in pairs])[kind], axis=1)
    data = rows.assign(key=np.where(rows.key == 1, *shown.T))
    with pytest.raises(rlmem.RlmemError, match=r'options = \["left", "right"\]'):
        evaluate(data.assign(left=shown[:, 0], right=shown[:, 1]))
    with pytest.raises(rlmem.RlmemError, match='never chosen at some levels of "kind"'):
        evaluate(data.assign(kind=kind), choices=list("ABCD"))
    assert evaluate(data.assign(kind=kind), trust="key").summary["n"] == len(data)


def test_a_column_that_follows_from_the_choice_says_nothing_of_the_offers(rows):
    good = np.random.default_rng(3).random(len(rows)) < 0.25 + rows.id / 10
    data = rows.assign(key=rows.key + 2 * good, good=good)
    assert evaluate(data.assign(deck=data.key.map(str), text=data.won.map(str))).summary["n"] == len(data)


def test_an_offer_that_nobody_takes_is_refused(rows):
    data = rows.assign(left=rows.key, right=np.where(rows.trial % 3, 3 - rows.key, 0))
    with pytest.raises(rlmem.RlmemError, match='"0" is on offer on 240 trials, but was never chosen'):
        evaluate(data, options=["left", "right"], choice_coding="label")


def sessions(*blocks):
    keys = [(session, block, trial) for session, own in enumerate(blocks) for block in own for trial in range(2)]
    return pd.DataFrame(keys, columns=["session", "block", "trial"]).assign(id=1, key=1, won=1)


def errors(data, **settings):
    task = {"trial": ["session", "trial"], "reset": "block", "choices": [1, 2]} | settings
    return evaluate(data, **task).details["trials"].pe.tolist()


def test_blocks_that_recur_in_each_session():
    data = sessions("ba", "ab")
    assert errors(data) == [0.5, 0.25] * 4
    assert errors(data.sort_values(["block", "session"])) == [0.5, 0.25, 0.125, 0.0625] * 2
    with pytest.raises(rlmem.RlmemError, match=r'reset = \["session", "block"\]'):
        errors(data.sample(frac=1, random_state=0))


def test_a_session_that_begins_with_the_last_ones_block():
    data = sessions("ab", "ba").assign(trial=[0, 1, 2, 3] * 2)
    with pytest.raises(rlmem.RlmemError, match="values would carry over"):
        errors(data)
    assert errors(data, reset=["session", "block"]) == [0.5, 0.25] * 4


def test_interleaved_levels_are_no_blocks(rows):
    with pytest.raises(rlmem.RlmemError, match=r"interleaved.*task\.cue"):
        evaluate(rows.assign(pair=rows.trial % 3), reset="pair")
