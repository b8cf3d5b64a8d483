import warnings

import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.core.suspects import suspects_of
from rlmem.data.screening import screened, suspect_codes

TIMES = list(range(310, 1500, 7))
SCALE = [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "values", "codes"),
    [
        ("key_resp.rt", [0.4, 0.61], [-1]),
        ("Probe.RT", TIMES, [0]),
        ("rt1", TIMES, [-999, -1]),
        ("reactionTime", TIMES, [9999]),
        ("rt", TIMES * 2, [999] * 9),
        ("rt", [0.4, 0.5], ["zu langsam"]),
        ("confidence", SCALE, [9]),
        ("rating", [0, 40, 100], [-1]),
        ("rating", [-2, -1, 0, 1, 2], [-99]),
        ("q7", SCALE, [-1]),
        ("q7", SCALE, [88, 99]),
        ("q7", SCALE, ["No Response"]),
        ("age", [18, 25, 61], [99]),
        ("age", [18, 25, 61], [0]),
        ("Age_years", [8.5, 12.1], [-9]),
        ("response", ["old", "new"], ["time-out"]),
    ],
)
def test_a_code_is_found_however_it_is_spelt(name, values, codes):
    assert suspect_codes(name, pd.Series(values + codes)) == sorted(set(codes))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("rt", [*TIMES, 999]),
        ("rt_z", [-1, 0, 0.5, 2]),
        ("log_rt", [-1, 0.2, 0.4]),
        ("rating", [-3, -2, -1, 0, 1, 2, 3]),
        ("rating", [-1, 0, 1]),
        ("rating", list(range(1, 10))),
        ("rating", [0, 20, 77, 99]),
        ("age", [0, 1, 2, 3]),
        ("age", [81, 93, 99]),
        ("reward", [-1, 0, 1]),
        ("reward", [-100, 0, 20, 100]),
        ("reward", ["None", "Low", "High"]),
        ("subject", [1, 2, 999]),
        ("error", np.random.default_rng(0).normal(0, 40, 500).round()),
    ],
)
def test_real_values_are_left_alone(name, values):
    assert suspect_codes(name, pd.Series(values)) == []


def test_the_warning_has_the_line_to_add_and_either_line_ends_it(save):
    file = save("rt,valence\n1,-1\n2.5,0\n-1,1\n")
    with pytest.warns(UserWarning, match=r'"rt" has -1, .* missing = { "rt" = \[-1\] }') as caught:
        rlmem.read_table(file)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        assert [rlmem.read_table(file, missing={"rt": codes}).rt.count() for codes in ([-1], [])] == [2, 3]


def suspected(table):
    return {name: suspect.codes for name, suspect in suspects_of(screened(table, table.columns, ())).items()}


@pytest.fixture
def trials():
    """200 trials, of which every tenth was missed."""
    trial = np.arange(200)
    return pd.DataFrame({"trial": trial, "rt": np.where(trial % 10 == 3, -1, 0.4 + trial / 500)})


@pytest.mark.parametrize("mark", [-1, np.nan])
@pytest.mark.parametrize(
    ("name", "values", "codes"),
    [
        ("rew", [0, 1], [-1]),
        ("rew", [0, 1], [-2, -1]),
        ("won", [0, 1], [9]),
        ("pe", [-0.7, 0.2, 0.9], [-1]),
        ("points", [3, 40, 90], [99]),
        ("key", [1, 2], [0]),
        ("acc", [0, 1], [2]),
    ],
)
def test_a_code_is_known_by_the_rows_that_it_shares_with_another(trials, mark, name, values, codes):
    missed = trials.rt == -1
    trials[name] = np.resize(values, 200).astype(float)
    trials.loc[missed, name] = np.resize(codes, 20)
    trials.loc[0, "rt"] = -1  # nearly the same rows will do
    assert suspected(trials.replace({"rt": {-1: mark}}))[name] == codes


def test_real_values_are_left_alone_beside_misses(trials):
    missed = trials.rt == -1
    table = trials.assign(
        trial=trials.trial % 100,
        next_trial=trials.trial.where(trials.trial % 100 < 99),
        outcome=np.where(missed, -1, np.resize([-1, 0, 1], 200)),
        loss=np.resize([-1, 0, 1, 1, 1, 0, 1, 1, 0, 1], 200),
        points=np.where(missed, 0, trials.trial + 1),
        missed=missed * 1,
        valence=np.resize([-1, 0, 1], 200),
        rating=np.resize([np.nan, 2, 3], 200),
    )
    assert suspected(table) == {"rt": [-1]}


@pytest.mark.parametrize(
    ("name", "counts", "codes"),
    [("x", (2, 50, 50), [-1]), ("cor", (15, 30, 55), [-1]), ("x", (10, 40, 50), []), ("cor", (30, 5, 65), [])],
)
def test_a_rare_minus_one_among_zeros_and_ones_is_a_code(name, counts, codes):
    assert suspect_codes(name, pd.Series(np.repeat([-1, 0, 1], counts))) == codes
