import numpy as np
import pandas as pd
import pytest

import rlmem


def test_spellings_of_one_id_match_and_the_rest_are_named_on_both_sides():
    memory = pd.DataFrame({"id": [7, 7.0, 9], "old": [1, 0, 1]})
    result = rlmem.join(memory, pd.DataFrame({"id": ["008", "007"], "ai": [0.1, 0.5]}), "id")
    np.testing.assert_array_equal(result.table.ai, [0.5, 0.5, np.nan])
    assert result.details["unmatched"].to_numpy().tolist() == [["data", "9"], ["other", "008"]]
    assert 'id "9"' in result.notes[0]
    assert 'id "008"' in result.notes[1]


def test_a_repeated_key_is_refused_by_name():
    with pytest.raises(rlmem.RlmemError, match='more than one row for id "p3"'):
        rlmem.join(pd.DataFrame({"id": ["p3"] * 20}), pd.DataFrame({"id": ["p1", "p3", "p3"], "ai": [1, 2, 3]}), "id")


def test_two_spellings_in_one_table_are_refused():
    with pytest.raises(rlmem.RlmemError, match='both "p3" and "P3"'):
        rlmem.join(pd.DataFrame({"id": ["p3", "P3"]}), pd.DataFrame({"id": ["p3"], "ai": [1]}), "id")


def test_blank_never_matches_blank():
    keys = {"id": [1, 1, 1], "trial": [1, np.nan, np.nan]}
    result = rlmem.join(pd.DataFrame(keys), pd.DataFrame({**keys, "pe": [0.1, 0.2, 0.3]}), ["id", "trial"])
    np.testing.assert_array_equal(result.table.pe, [0.1, np.nan, np.nan])
    assert result.summary == {"n": 3, "matched": 1, "unmatched": 2, "unused": 2}
    assert "2 with a blank key" in result.notes[0]


def test_a_shared_column_is_kept_once_or_refused():
    trials = pd.DataFrame({"id": [1, 2], "age": [20, 30]})
    assert list(rlmem.join(trials, trials.astype(float), "id").table) == ["id", "age"]
    older = trials.assign(age=[20, 31])
    with pytest.raises(rlmem.RlmemError, match=r'column "age".*row 2'):
        rlmem.join(trials, older, "id")
    assert rlmem.join(trials, older, "id", columns={"later": "age"}).table.later.tolist() == [20, 31]


def test_nothing_matching_shows_both_spellings():
    with pytest.raises(rlmem.RlmemError, match='one has id "sub-1", the other id "1"'):
        rlmem.join(pd.DataFrame({"id": ["sub-1"]}), pd.DataFrame({"who": [1]}), {"id": "who"})


@pytest.mark.parametrize("seed", range(3))
def test_rows_keep_their_order_and_index_however_either_table_is_shuffled(seed):
    rng = np.random.default_rng(seed)
    grid = pd.MultiIndex.from_product([range(12), range(15)], names=["id", "trial"]).to_frame(index=False)
    memory = grid.sample(300, replace=True, random_state=rng)
    errors = grid.assign(pe=grid.id * 100 + grid.trial).sample(frac=1, random_state=rng)
    joined = rlmem.join(memory, errors, ["id", "trial"]).table
    pd.testing.assert_frame_equal(joined, memory.assign(pe=memory.id * 100 + memory.trial))


def test_a_lost_person_is_named_apart_from_those_with_untested_trials():
    learning = pd.DataFrame({"id": ["a", "a", "b", "b"], "trial": [1, 2, 1, 2], "pe": 0.5})
    (note,) = rlmem.join(pd.DataFrame({"id": ["a"], "trial": [1]}), learning, ["id", "trial"]).notes
    assert note.endswith('went unused: all rows of id "b"; some rows of id "a".')


@pytest.mark.parametrize("seed", range(5))
def test_a_join_on_sparse_keys_with_blanks_is_a_lookup(seed):
    rng = np.random.default_rng(seed)
    data, other = (pd.DataFrame(rng.choice([0, 1, 2, 3, np.nan], (60, 3)), columns=[*"abc"]) for _ in range(2))
    other = other.drop_duplicates().assign(row=lambda table: table.index)
    known = other.dropna().set_index([*"abc"]).row.to_dict()
    expected = [known.get(key, np.nan) for key in data.itertuples(index=False, name=None)]
    np.testing.assert_array_equal(rlmem.join(data, other, [*"abc"]).table.row, expected)


def test_a_key_keeps_its_decimals():
    joined = rlmem.join(pd.DataFrame({"id": [1.5, 1.0]}), pd.DataFrame({"id": ["1"], "ai": [0.1]}), "id")
    np.testing.assert_array_equal(joined.table.ai, [np.nan, 0.1])


@pytest.mark.parametrize(
    ("on", "columns", "ids"),
    [
        (["trial", "subject"], "score", ("subject",)),
        ({"trial": "trial", "child": "subject"}, {"copy": "subject"}, ("child", "copy")),
        (["child", "trial"], "score", ("child",)),
    ],
)
def test_a_join_states_its_ids(on, columns, ids):
    data = pd.DataFrame({"trial": [1, 2], "subject": [7, 8], "child": [7, 8]})
    joined = rlmem.join(data, data.assign(score=[3, 4]), on, columns=columns)
    assert (joined.kind, joined.id_columns) == ("join", ids)
