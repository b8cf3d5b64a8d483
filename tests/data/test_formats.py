import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
import scipy.io

import rlmem
from rlmem.data.formats import sheet
from rlmem.data.formats import workbook as workbooks

CLEAN = pd.DataFrame({"id": [1, 2, 3], "mood": ["müde", "wach", None], "rt": [0.612, 1.304, np.nan]})


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


def test_excel_with_a_title_an_empty_row_and_numbers_typed_as_text(tmp_path):
    rows = [
        ["Mood study"],
        [],
        [" id ", "mood", "rt"],
        [1, "müde ", 0.612],
        [],
        ["2", "wach", "1.304"],
        [3, None, "NA"],
    ]
    table = rlmem.read_table(workbook(tmp_path / "a.xlsx", data=rows))
    pd.testing.assert_frame_equal(table, CLEAN)
    assert table.attrs["notes"][:2] == ("Skipped 1 line of text above the header.", "Skipped 1 empty row.")


def test_several_worksheets_need_a_choice(tmp_path):
    file = workbook(tmp_path / "a.xlsx", pilot=[["x"], [1]], main=[["x"], [2]])
    with pytest.raises(rlmem.RlmemError, match=r'"pilot", "main"\. Set sheet'):
        rlmem.read_table(file)
    assert rlmem.read_table(file, sheet="main").x.tolist() == [2]


def test_parquet_keeps_a_named_index_and_takes_missing_codes(tmp_path):
    CLEAN.fillna({"rt": -1, "mood": " "}).set_index("id").to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(rlmem.read_table(tmp_path / "a.parquet", missing=[-1]), CLEAN)


def test_spss_labels_measures_and_declared_missing_values(tmp_path):
    codes = pd.DataFrame({"group": [2.0, 1, 2], "sure": [3.0, 1, 2], "rating": [1.0, 2, 99]})
    pyreadstat.write_sav(
        codes,
        tmp_path / "a.sav",
        variable_value_labels={
            "group": {1: "young", 2: "old"},
            "sure": {1: "low", 2: "mid", 3: "high"},
            "rating": {1: "a", 2: "b"},
        },
        variable_measure={"group": "nominal", "sure": "ordinal", "rating": "scale"},
        missing_ranges={"rating": [99]},
    )
    table = rlmem.read_table(tmp_path / "a.sav")
    assert table.group.tolist() == ["old", "young", "old"]
    assert table.sure.dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    np.testing.assert_array_equal(table.rating, [1, 2, np.nan])


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.sav", "a.dta", "a.rds", "a.mat", "a.csv.gz"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04 nothing that can be read")
    with pytest.raises(rlmem.RlmemError, match=f"{name}: it cannot be read"):
        rlmem.read_table(tmp_path / name)


def test_the_cell_limit_holds_for_every_format(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MOST_CELLS", 4)
    monkeypatch.setattr(workbooks, "MOST_CELLS", 4)
    CLEAN.to_parquet(tmp_path / "a.parquet")
    CLEAN.to_csv(tmp_path / "a.csv")
    CLEAN.to_excel(tmp_path / "a.xlsx")
    pyreadstat.write_sav(CLEAN, tmp_path / "a.sav")
    for file in tmp_path.iterdir():
        with pytest.raises(rlmem.RlmemError, match="past the limit"):
            rlmem.read_table(file)


def test_numeric_cells_are_exact_whatever_the_decimal_mark_of_text_cells(tmp_path):
    file = workbook(tmp_path / "a.xlsx", data=[["rt"], [1.304], ["0,612"], [2.115]])
    with pytest.raises(rlmem.RlmemError, match='text cell holds "0,612"'):
        rlmem.read_table(file)
    assert rlmem.read_table(file, decimal=",").rt.tolist() == [1.304, 0.612, 2.115]


def test_a_workbooks_text_is_not_decoded_again_and_its_errors_are_counted(tmp_path):
    table = rlmem.read_table(workbook(tmp_path / "a.xlsx", data=[["word", "x"], ["Ã©", 1], ["£", "#DIV/0!"]]))
    assert table.word.tolist() == ["Ã©", "£"]
    assert table.attrs["notes"] == ('Read "#DIV/0!" as blank: 1 cell of "x".',)


def test_a_far_cell_is_refused_before_the_workbook_is_loaded(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["x"]), book.active.append([1])
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    assert rlmem.read_table(tmp_path / "a.xlsx").x.tolist() == [1]
    book.active["XFD1048576"] = "stray"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(rlmem.RlmemError, match="row 1,048,576 and column 16,384, past the limit"):
        rlmem.read_table(tmp_path / "a.xlsx")


def test_labels_their_order_and_missing_codes_survive_stacking(tmp_path):
    labels = {"sure": {1: "low", 2: "mid", 3: "high", 9: "refused"}}
    for name, codes in [("a", [3.0, 9]), ("b", [1.0, 2])]:
        table = pd.DataFrame({"sure": codes})
        pyreadstat.write_sav(
            table, tmp_path / f"{name}.sav", variable_value_labels=labels, variable_measure={"sure": "ordinal"}
        )
    for code in (9, "refused"):
        sure = rlmem.read_table(tmp_path / "*.sav", missing={"sure": [code]}).sure
        assert sure.dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
        assert sure.cat.codes.tolist() == [2, -1, 0, 1]


def test_stata_r_and_gzip(tmp_path):
    data = CLEAN.assign(mood=pd.Categorical(CLEAN.mood.fillna("wach"), ["wach", "müde"]))
    data.to_stata(tmp_path / "a.dta", write_index=False, version=118)
    rdata.write_rds(tmp_path / "a.rds", data)
    for name in ("a.dta", "a.rds"):
        table = rlmem.read_table(tmp_path / name)
        assert list(table.mood.cat.categories) == ["wach", "müde"]
        assert (table.mood.cat.codes.tolist(), table.id.tolist()) == ([1, 0, 0], [1, 2, 3])
        np.testing.assert_array_equal(table.rt, CLEAN.rt)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.to_csv(index=False).encode()))
    pd.testing.assert_frame_equal(rlmem.read_table(tmp_path / "a.csv.gz", file_column="f"), CLEAN.assign(f="a"))


def test_a_setting_that_a_format_would_ignore_is_refused(tmp_path):
    CLEAN.to_parquet(tmp_path / "a.parquet")
    with pytest.raises(rlmem.RlmemError, match="skip does not apply"):
        rlmem.read_table(tmp_path / "a.parquet", skip=1)


def matlab(tmp_path, variables, **settings):
    scipy.io.savemat(tmp_path / "a.mat", variables)
    return rlmem.read_table(tmp_path / "a.mat", **settings)


def structs(**fields):
    return np.array(list(zip(*fields.values(), strict=True)), dtype=[(name, object) for name in fields])


def test_matlab_vectors_with_a_single_value_and_one_that_does_not_fit(tmp_path):
    variables = {"pick": np.uint8([1, 2, 1]), "rt": [0.1, np.nan, 1 / 3], "id": "s1", "odds": [0.2, 0.8]}
    for tree in (variables, {"data": variables}):
        table = matlab(tmp_path, tree)
        expected = pd.DataFrame({"pick": [1, 2, 1], "rt": [0.1, np.nan, 1 / 3], "id": "s1"})
        pd.testing.assert_frame_equal(table, expected, check_exact=True)
        assert "odds" in table.attrs["notes"][0]


def test_a_matlab_matrix_takes_its_names_from_the_one_variable_that_fits(tmp_path):
    variables = {"data": np.arange(1, 7).reshape(3, 2), "columns": np.array(["id", "choice"], object)}
    for names in (variables["columns"], ["id", "choice"]):  # a cell array, and a padded matrix of characters
        table = matlab(tmp_path, variables | {"columns": names})
        assert table.to_dict("list") == {"id": [1, 3, 5], "choice": [2, 4, 6]}
        assert table.attrs["notes"] == ('Took the names of the columns of "data" from "columns".',)
    assert list(matlab(tmp_path, variables, header=["a", "b"])) == ["a", "b"]
    with pytest.raises(rlmem.RlmemError, match="with header"):
        matlab(tmp_path, variables | {"data": np.eye(2)})  # they could name the rows


def test_matlab_vectors_of_two_lengths_need_a_choice(tmp_path):
    variables = {"cue": range(50), "best": range(50), "pick": range(17), "rt": range(17)}
    with pytest.raises(rlmem.RlmemError, match='"cue", "pick"'):
        matlab(tmp_path, variables)
    assert list(matlab(tmp_path, variables, sheet="pick")) == ["pick", "rt"]


def test_matlab_struct_arrays_of_trials_and_of_people(tmp_path):
    trials = matlab(tmp_path, {"trial": structs(key=["f", "j", "f"], rt=[0.5, [], 0.7])})
    assert (trials.key.tolist(), trials.rt.isna().tolist()) == (["f", "j", "f"], [False, True, False])
    people = matlab(tmp_path, {"people": structs(age=[20, 30], pick=[[1, 2], [2, 2, 1]], won=[[0, 1], [1, 1, 0]])})
    assert (people.element.tolist(), people.pick.tolist()) == ([1, 1, 2, 2, 2], [1, 2, 2, 2, 1])
    assert people.age.tolist() == [20, 20, 30, 30, 30]


def test_a_matlab_matrix_needs_names_and_rivals_need_a_choice(tmp_path):
    matrix = np.arange(6.0).reshape(3, 2)
    assert matlab(tmp_path, {"m": matrix}, header=["a", "b"]).b.tolist() == [1, 3, 5]
    with pytest.raises(rlmem.RlmemError, match='header: "m" has 2 columns'):
        matlab(tmp_path, {"m": matrix})
    with pytest.raises(rlmem.RlmemError, match="Set sheet"):
        matlab(tmp_path, {"m": matrix, "n": -matrix}, header=["a", "b"])
    assert matlab(tmp_path, {"m": matrix, "n": -matrix}, header=["a", "b"], sheet="n").b[0] == -1
