import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import rlmem
from rlmem.data.formats import delimited

CLEAN = pd.DataFrame({"id": [1, 2, 3], "mood": ["müde", "wach", None], "rt": [0.612, 1.304, np.nan]})


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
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
    assert table.attrs["notes"] == ("Skipped 1 line of text above the header.", "Skipped 1 empty row.")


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


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.sav"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04 nothing that can be read")
    with pytest.raises(rlmem.RlmemError, match=f"{name}: it cannot be read"):
        rlmem.read_table(tmp_path / name)


def test_the_cell_limit_holds_for_every_format(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MOST_CELLS", 4)
    CLEAN.to_parquet(tmp_path / "a.parquet")
    CLEAN.to_csv(tmp_path / "a.csv")
    CLEAN.to_excel(tmp_path / "a.xlsx")
    pyreadstat.write_sav(CLEAN, tmp_path / "a.sav")
    for file in tmp_path.iterdir():
        with pytest.raises(rlmem.RlmemError, match="past the limit"):
            rlmem.read_table(file)


def test_psychopy_rows_outside_the_trial_loop_are_counted_apart(tmp_path):
    lines = ["blocks.thisN,trials.thisN,key_resp.keys,key_resp.rt,participant,", ",,,,p1,"]
    for block in range(2):
        lines += [f"{block},{trial},{'None,' if trial == 3 else 'left,0.5'},p1," for trial in range(4)] + [
            f"{block},,,,p1,"
        ]
    (tmp_path / "p1.csv").write_text("\n".join(lines), encoding="utf-8-sig")
    table = rlmem.read_table(tmp_path / "p1.csv")
    assert table["trials.thisN"].tolist() == [0, 1, 2, 3] * 2
    assert table["key_resp.rt"].isna().sum() == 2
    assert table.attrs["notes"][0].startswith("Set apart 3 rows")


def test_jspsych_cells_with_markup_and_nulls(tmp_path):
    text = '"rt","stimulus","response"\r\n"512","<p class=""a"">one,\ntwo</p>","f"\r\n"null","{""k"":[1,2]}","null"\r\n'
    (tmp_path / "a.csv").write_bytes(text.encode())
    table = rlmem.read_table(tmp_path / "a.csv")
    assert table.stimulus.tolist() == ['<p class="a">one,\ntwo</p>', '{"k":[1,2]}']
    assert table[["rt", "response"]].isna().to_numpy().tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize(("column", "code"), [("rt", -1), ("key_resp.rt", -1), ("rating", -99), ("rating", 999)])
def test_an_undeclared_missing_code_is_flagged(tmp_path, column, code):
    (tmp_path / "a.csv").write_text(f"{column},valence\n1,-1\n2.5,0\n{code},1\n")
    with pytest.warns(UserWarning, match=rf'"{column}" has {code}, .* missing = {{ "{column}" = \[{code}\]') as caught:
        rlmem.read_table(tmp_path / "a.csv")
    assert len(caught) == 1


def test_numeric_cells_are_exact_whatever_the_decimal_mark_of_text_cells(tmp_path):
    file = workbook(tmp_path / "a.xlsx", data=[["rt"], [1.304], ["0,612"], [2.115]])
    with pytest.raises(rlmem.RlmemError, match='text cell holds "0,612"'):
        rlmem.read_table(file)
    assert rlmem.read_table(file, decimal=",").rt.tolist() == [1.304, 0.612, 2.115]
