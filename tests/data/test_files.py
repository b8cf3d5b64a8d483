"""Patterns, what files' names say, and copies."""

import numpy as np
import pandas as pd
import pytest

import rlmem


def test_a_pattern_ignores_letter_case_accents_spelling_and_hidden_files(save, tmp_path):
    for number, name in enumerate(["Ü1.csv", "u\u03082.CSV", "deep/er/ü10.Csv", "._ü3.csv", "~$ü4.csv"]):
        save(f"x\n{number}\n", f"raw/{name}")
    assert rlmem.read_table(tmp_path / "RAW/*ü*.csv").x.sort_values().tolist() == [0, 1]
    assert len(rlmem.read_table(f"{tmp_path}/raw\\**\\*.csv")) == 3


def test_ids_and_sessions_from_names_and_folders(save, tmp_path):
    for number, name in enumerate(["sub-07/ses-a.csv", "sub-07/ses-b.csv", "sub-10/ses-a.csv"]):
        save(f"x\n{number}\n", name)
    table = rlmem.read_table(tmp_path / "*/*.csv", file_column={"subject": r"sub-(\d+)", "session": "ses-(.*)"})
    assert (table.subject.tolist(), table.session.tolist()) == ([7, 7, 10], ["a", "b", "a"])
    assert rlmem.read_table(tmp_path / "*/*a.csv", file_column="f").f.tolist() == ["sub-07/ses-a", "sub-10/ses-a"]
    with pytest.raises(rlmem.RlmemError, match='finds no "run"'):
        rlmem.read_table(tmp_path / "*/*.csv", file_column={"run": r"run-(\d)"})


TRIALS = pd.DataFrame({"id": 3, "trial": range(30), "rt": np.random.default_rng(0).random(30).round(3)})
COPIES = {
    "other line ends": TRIALS.to_csv(index=False, lineterminator="\r\n"),
    "saved by a German spreadsheet": TRIALS.to_csv(index=False, sep=";", decimal=",").encode("utf-16"),
    "sorted": TRIALS.sort_values("rt").to_csv(index=False),
    "saved halfway": TRIALS[:15].to_csv(index=False),
    "merged with another": pd.concat([TRIALS, TRIALS.assign(id=4)]).to_csv(index=False),
}


@pytest.mark.parametrize("form", COPIES)
@pytest.mark.parametrize("file_column", [None, "file"])
def test_a_copy_never_counts_twice(save, form, file_column):
    files = [save(TRIALS.to_csv(index=False), "a.csv"), save(COPIES[form], "b.csv")]
    with pytest.raises(rlmem.RlmemError, match="count twice"):
        rlmem.read_table(files, file_column=file_column)


def test_two_people_can_give_the_same_answers(save):
    files = [save("trial,hit\n1,1\n2,0\n", name) for name in ("p1.csv", "p2.csv")]
    with pytest.warns(UserWarning, match="same content"):
        assert len(rlmem.read_table(files, file_column="person")) == 4
    assert len(rlmem.read_table([save("hit\n1\n0\n", "a.csv"), save("hit\n0\n1\n", "b.csv")], file_column="f")) == 4


def test_skipped_rows_are_totalled_over_files(tmp_path):
    for person, gaps in enumerate([2, 2, 3, 0]):
        (tmp_path / f"p{person}.csv").write_text(f"id,x\n{person},1\n" + ",\n" * gaps + f"{person},2\n")
    assert rlmem.read_table(tmp_path / "*.csv").attrs["notes"] == ("Skipped 7 empty rows, in 3 files.",)


def test_files_without_rows_are_skipped_and_named_unless_all_are(tmp_path):
    for name, text in {"a": "", "b": "id,x\n1,2\n", "c": "id,x\n"}.items():
        (tmp_path / f"{name}.csv").write_text(text)
    table = rlmem.read_table(tmp_path / "*.csv", file_column="source")
    assert table.to_dict("list") == {"id": [1], "x": [2], "source": ["b"]}
    assert table.attrs["notes"] == ('Skipped 2 files without any rows of data: file "a.csv", "c.csv".',)
    with pytest.raises(rlmem.RlmemError, match="no rows of data"):
        rlmem.read_table(tmp_path / "[ac].csv")
