"""Files as the programs that run experiments write them."""

import json

import pandas as pd
import pytest

import rlmem


def psychopy(*entries):
    """As PsychoPy writes: a cell is quoted if it has a comma, no mark is doubled, and every line ends with a comma."""
    names = [*dict.fromkeys(name for entry in entries for name in entry), "participant"]
    rows = [[str((entry | {"participant": "p1"}).get(name, "")) for name in names] for entry in entries]
    quoted = [[f'"{cell}"' if "," in cell or "\n" in cell else cell for cell in row] for row in [names, *rows]]
    return "\ufeff" + "".join(",".join(row) + ",\n" for row in quoted)


def test_psychopy_rows_without_answers_are_counted_apart(save):
    entries = [{"intro.started": 0.1, "go.keys": "space", "go.rt": 3.2}]
    for block in range(2):
        outer = {"blocks.thisN": block, "deck": "ab"[block]}
        entries += [outer | {"trials.thisN": n, "key.keys": "f", "key.rt": 0.5 if n else ""} for n in range(4)]
        entries.append(outer | {"pause.started": 9.0 + block})
    table = rlmem.read_table(save(psychopy(*entries)))
    assert table["trials.thisN"].tolist() == [0, 1, 2, 3] * 2
    assert table["key.rt"].isna().sum() == 2
    assert table.attrs["notes"][0].startswith("Set apart 3 rows")


def test_psychopy_answers_outside_the_innermost_loop_are_kept(save):
    entries = [{"age.text": 23}]
    for trial, answer in enumerate(["old", "old", "", "new"]):
        entries += [{"trials.thisN": trial, "flashes.thisN": n} for n in range(trial % 3)]
        entries.append({"trials.thisN": trial, "said": answer})
    table = rlmem.read_table(save(psychopy(*entries)))
    assert table["age.text"].dropna().tolist() == [23]
    assert table[table["flashes.thisN"].isna()].said.fillna("").tolist() == ["", "old", "old", "", "new"]


@pytest.mark.parametrize(
    "text",
    ['Press "f", or else "j"', '"cat" or not', '["a","b"]', '"yes", she said', 'Type "x"\nthen stop', '5" disk'],
)
def test_psychopy_quoting(save, text):
    table = rlmem.read_table(save(psychopy({"a": "x, y", "b": 1}, {"a": text, "b": 2}, {"a": "z, z", "b": 3})))
    assert (table.a.tolist(), table.b.tolist()) == (["x, y", text, "z, z"], [1, 2, 3])


def test_psychopy_quoting_that_could_be_read_two_ways_is_refused(save):
    with pytest.raises(rlmem.RlmemError, match="quotation mark in line 2"):
        rlmem.read_table(save(psychopy({"a": 'Type "x",\nthen stop', "b": 1}, {"a": "y", "b": 2}, {"a": "z", "b": 3})))


def test_psychopy_lists_of_one(save):
    entries = [{"k.keys": ["f"], "k.rt": [0.5], "x": [1, 2]}, {"k.keys": [], "k.rt": [], "x": [3]}]
    table = rlmem.read_table(save(psychopy(*entries)))
    assert table.iloc[0, :3].tolist() == ["f", 0.5, "[1, 2]"]
    assert table.iloc[1, :3].fillna("").tolist() == ["", "", "[3]"]


def test_psychopys_footer_becomes_columns(save):
    table = rlmem.read_table(save("word,n,rt\ncat,1,0.5\ndog,1,0.7\n\nextraInfo\nparticipant,p4\nsession,2\n"))
    assert table[["rt", "participant", "session"]].to_numpy().tolist() == [[0.5, "p4", 2], [0.7, "p4", 2]]


def test_jspsych_cells_with_markup_nulls_and_the_space_bar(save):
    text = '"rt","stimulus","response"\r\n"512","<p class=""a"">1,\r\n2</p>"," "\r\n"null","{""k"":[1,2]}","null"\r\n'
    table = rlmem.read_table(save(text))
    assert table.stimulus.tolist() == ['<p class="a">1,\n2</p>', '{"k":[1,2]}']
    assert (table.rt.isna().tolist(), table.response.fillna("").tolist()) == ([False, True], ["space", ""])


TRIALS = [{"rt": 3.25, "response": {"age": "31"}}, {"rt": None, "response": " ", "pair": [1, 2], "hit": True}]


@pytest.mark.parametrize(
    "text", [json.dumps(TRIALS, indent=1), "\n".join(map(json.dumps, TRIALS)), json.dumps({"trials": TRIALS})]
)
@pytest.mark.parametrize("name", ["a.json", "a.txt"])
def test_jspsych_json(save, text, name):
    table = rlmem.read_table(save(text, name))
    assert (table.rt[0], table["response.age"][0], table.response[1]) == (3.25, 31, "space")
    assert (table.pair[1], table.hit.tolist()) == ("[1, 2]", [pd.NA, True])


def test_gorilla(save):
    text = "Event Index,Trial Number,Response\n1,BEGIN TASK,\n2,1,a\n3,2,b\n4,END TASK,\nEND OF FILE\n"
    table = rlmem.read_table(save(text))
    assert (table["Event Index"].tolist(), table["Trial Number"].dropna().tolist()) == ([1, 2, 3, 4], [1, 2])


@pytest.mark.parametrize(
    "above", ["", "C:\\lab\\merged.emrg2\r\n", "STRING\tINTEGER\tSTRING\r\nA\tB\tC\r\n1\t1\t2\r\n"]
)
def test_eprime_export(save, above):
    text = above + "ExperimentName\tSubject\tCue.RT\r\nTask\t4\t512\r\nTask\t4\tNULL\r\n"
    assert rlmem.read_table(save(text.encode("utf-16")))["Cue.RT"].fillna(-1).tolist() == [512, -1]


@pytest.mark.parametrize(
    "text",
    [
        '"word" "x"\n"1" "say \\"hi\\"" 0.5\n"2" "b" NA\n',
        '"word"\t"x"\n"1"\t"say \\"hi\\""\t0.5\n"2"\t"b"\tNA\n',
        '"word" "x"\n"say \\"hi\\"" 0.5\n"b" NA\n',
        'word\tx\n1\tsay "hi"\t0.5\n2\tb\tNA\n',
    ],
)
def test_write_table(save, text):
    table = rlmem.read_table(save(text))
    assert (table.word.tolist(), table.x.fillna(-1).tolist()) == (['say "hi"', "b"], [0.5, -1])
