import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.data import read as reading

CLEAN = "id,mood,rt\n1,müde,0.612\n2,wach,1.304\n3,müde,2.5\n4,wach,3\n"
EXPECTED = pd.DataFrame({"id": [1, 2, 3, 4], "mood": ["müde", "wach"] * 2, "rt": [0.612, 1.304, 2.5, 3]})
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


SAVED_FORMS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "spare comma": CLEAN.replace("\n", ",\n").replace("rt,", "rt"),
    "title": "Mood study, spring\n\n" + CLEAN,
    "title as a spreadsheet pads it": "Mood study;;\n;;\n" + EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n2", "\n\n,,\n2") + ",,\n\n",
    "totals": CLEAN + "\nTotal,,7.416\nMean,,1.854\n",
    "accents as macOS may spell them": CLEAN.replace("ü", "u\u0308"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    "code fence": f"```csv\n{CLEAN}```\n",
    "footer": CLEAN + "Total,,7.416\n\nExported on 3 May,,\n",
    "units": CLEAN.replace("rt\n", "rt\n,,s\n"),
    "dashes for units": CLEAN.replace("rt\n", "rt\n-,-,-\n"),
    "units in brackets": CLEAN.replace("rt\n", "rt\n-,[label],(Sekunden)\n"),
    "full-width digits": CLEAN.replace("2,wach,1.304", "２,wach,１．３０４"),
    "spaces around quoted cells": CLEAN.replace("müde", ' "müde" '),
    "lined up with spaces": CLEAN.replace(",", "   ").replace("\n3", "\n 3"),
    "export details": "Exported by,lab 3\nDate,3 May\n\n" + CLEAN,
    "titles with commas over decimal commas": "Mood, spring\nRoom 4, east\n" + EUROPEAN,
    "header repeated": CLEAN.replace("\n3", "\nid,mood,rt\n3"),
    "Qualtrics": CLEAN.replace("rt\n", 'rt\nWho?,How?,When?\n"{""ImportId"":""a""}",b,c\n'),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(save, form):
    pd.testing.assert_frame_equal(rlmem.read_table(save(SAVED_FORMS[form])), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id;rt\n1;0,5\n2;0.5\n", r'mixes decimal marks: "0.5" \(column "rt", line 3\)'),
        ("id\trt\n1\t1,304\n2\t2,500\n", "decimals or thousands"),
        ("id;rt\n1;1.304\n2;987\n", "decimals or thousands"),
        ("a,b,c\n1,2,3\n4,5,6,7\n", 'line 3 has the value "7"'),
        ("a,b,c\n1,2,3,4\n5,6,7,8\n", 'line 2 has the value "4"'),
        ("id,choice\nAB,left,x\nAB,right,y\nCD,up,z\n", 'line 2 has the value "x"'),
        ("id,rt\nWho,How long\n1,0.5\n", 'line 2 has words, such as "Who"'),
        ("id,rt\n,Sekunden\nAB,0.5\n", 'line 2 has words, such as "Sekunden"'),
        ("a,b,a\n1,2,3\n", '"a" twice'),
        ("1,2,3\n4,5,6\n", "Add a header row"),
        ('a,b\n1,"x\n2,y\n3,z\n', "stray quotation mark"),
        ("*** Header Start ***\nSubject: 1\n*** Header End ***\n".encode("utf-16"), "not a table"),
        (b"PK\x03\x04\x00\x00\x08\x00\x00", "not text"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,5;;a\n2,5;b;c;\n3,5;c;d\n", "line 1 looks like data"),
        ("a.jpg,1\nb.jpg,2\n", "line 1 looks like data"),
        ("s1,left,0.5\ns1,right,0.7\n", "line 1 looks like data"),
        ('a,b\n1,"x\n2,y\n3,"z\n', "stray quotation mark in line 2"),
        (b"\xef\xbb\xbfa,b\n1,\xfc\n", "line 2 is not text in UTF-8"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_by_name(save, content, message):
    with pytest.raises(rlmem.RlmemError, match=rf"table\.csv: .*{message}"):
        rlmem.read_table(save(content))


def test_the_decimal_mark_can_be_stated(save):
    file = save("id\trt\n1\t1,304\n2\t2,500\n")
    assert rlmem.read_table(file, decimal=",").rt.tolist() == [1.304, 2.5]
    assert rlmem.read_table(file, decimal=".").rt.tolist() == [1304, 2500]


def test_a_file_without_a_header_keeps_its_first_row(save):
    table = rlmem.read_table(save(CLEAN.split("\n", 1)[1]), header=["id", "mood", "rt"])
    pd.testing.assert_frame_equal(table, EXPECTED)


def test_thousands_follow_the_mark_that_the_file_proves(save):
    assert rlmem.read_table(save("rt;p\n1.304;0,5\n987;0,25\n")).rt.tolist() == [1304, 987]
    assert rlmem.read_table(save('rt,p\n"1,304",0.5\n987,0.25\n')).rt.tolist() == [1304, 987]


def test_none_is_a_level_among_text_and_a_blank_among_numbers(save):
    file = save("reward,rt\nNone,0.5\nLow,null\nHigh,-1\nLow,None\nLow,-1.0\n")
    table = rlmem.read_table(file, missing=[-1])
    assert table.reward.tolist() == ["None", "Low", "High", "Low", "Low"]
    np.testing.assert_array_equal(table.rt, [0.5, np.nan, np.nan, np.nan, np.nan])


def test_ids_are_never_merged_by_reading_them_as_numbers(save):
    table = rlmem.read_table(save("a,b,c\n007,12345678901234567891,1_2\n7,12345678901234567892,12\n"))
    assert table.nunique().tolist() == [2, 2, 2]
    table = rlmem.read_table(save("Subject,rt,id\n1.1,1.1,7\n1.10,1.10,7.0\n"))
    assert table.nunique().tolist() == [2, 1, 1]


def test_truth_values_in_any_letter_case(save):
    assert rlmem.read_table(save("id,hit\n1,TRUE\n2,false\n3,\n")).hit.tolist() == [True, False, pd.NA]


def test_files_stack_by_name_in_natural_order(save, tmp_path):
    save("id,rt,key\n2,0.5,a\n", "s2.csv")
    save("ID;key;rt\n10;b;0,7\n", "s10.csv")
    save("id,key\n11,c\n", "s11.csv")
    source = reading.read_source(tmp_path / "s*.csv", reading.Settings(file_column="file"))
    assert source.data.id.tolist() == [2, 10, 11]
    assert source.data.file.tolist() == ["s2", "s10", "s11"]
    np.testing.assert_array_equal(source.data.rt, [0.5, 0.7, np.nan])
    assert source.notes == [
        'Blank where a file lacks it: column "rt" in file "s11.csv".',
        'Read with a decimal comma or a mark for thousands: 1 cell of "rt".',
    ]


def test_skipped_rows_are_counted(save):
    assert rlmem.read_table(save("Title\n" + CLEAN + "\n,,\n")).attrs["notes"] == (
        "Skipped 1 line of text above the header.",
        "Skipped 2 empty rows.",
    )


def test_missing_and_oversized_files_are_refused(save, tmp_path, monkeypatch):
    with pytest.raises(rlmem.RlmemError, match=r"No file is at .*absent\.csv"):
        rlmem.read_table(tmp_path / "absent.csv")
    monkeypatch.setattr(reading, "MOST_BYTES", 10)
    with pytest.raises(rlmem.RlmemError, match="past the limit"):
        rlmem.read_table(save(CLEAN))


def test_a_missing_code_can_be_for_one_column_and_is_counted(save):
    table = rlmem.read_table(save("RT,points\n-1,-1\n0.5,2\n"), missing={"rt": [-1]})
    assert (table.RT.isna().tolist(), table.points.tolist()) == ([True, False], [-1, 2])
    assert table.attrs["notes"] == ('Blanked as missing codes: 1 cell of "RT".',)
    with pytest.raises(rlmem.RlmemError, match='missing: "time" is unknown'):
        rlmem.read_table(save("rt\n1\n"), missing={"time": [-1]})


@pytest.mark.parametrize("rows", [1, 3])
def test_a_participant_called_sd_is_not_a_total(save, rows):
    assert len(rlmem.read_table(save("id,rt\nAB,1\n" + "SD,2\n" * rows))) == 1 + rows


def test_a_participant_called_ms_is_not_a_unit(save):
    assert rlmem.read_table(save("id,rt\nms,-\nab,0.5\n")).id.tolist() == ["ms", "ab"]


def test_one_id_spelt_two_ways_in_two_files_is_refused(save):
    one, other = "007", "7"
    files = [save(f"subject,rt\n{one},0.5\n", "a.csv"), save(f"subject,rt\n{other},0.6\n", "b.csv")]
    with pytest.raises(rlmem.RlmemError, match=rf'"{one}" in .*a\.csv and "{other}" in .*b\.csv'):
        rlmem.read_table(files)


def test_leading_zeros_in_some_files_change_nothing_else(save):
    files = [save("id,trial\n007,01\n", "a.csv"), save("id,trial\n8,1\n", "b.csv")]
    with pytest.warns(UserWarning, match='"trial" has a number with leading zeros'):
        assert rlmem.read_table(files).to_dict("list") == {"id": [7, 8], "trial": [1, 1]}


def test_files_stack_as_if_they_were_one(save):
    rows = ["007,None,None,true", "P12,0.5,Low,", "010,1.5,3,false"]
    files = [save(f"id,rt,reward,hit\n{row}\n", f"{number}.csv") for number, row in enumerate(rows)]
    whole = rlmem.read_table(save("\n".join(["id,rt,reward,hit", *rows])))
    pd.testing.assert_frame_equal(rlmem.read_table(files), whole)
    assert (whole.id.tolist(), whole.rt.isna().tolist()) == (["007", "P12", "010"], [True, False, False])


def test_a_cell_may_hold_a_whole_recording(save):
    assert len(rlmem.read_table(save(f"id,sound\n1,{'a' * 200_000}\n")).sound[0]) == 200_000


def test_a_first_row_of_blanks_is_data(save):
    assert rlmem.read_table(save("a,b\nNA,NA\n1,2\n")).a.isna().tolist() == [True, False]


@pytest.mark.parametrize("word", ["£5", "é", "±1", "ñ", "한", "→"])
def test_short_utf8_is_never_taken_for_another_encoding(save, word):
    table = rlmem.read_table(save(f"id,word\n1,{word}\n"))
    assert (table.word[0], table.attrs) == (word, {})


def test_an_assumed_encoding_is_named_and_another_can_be_stated(save):
    assert "Windows-1252" in rlmem.read_table(save(CLEAN.encode("cp1252"))).attrs["notes"][0]
    file = save("id,word\n1,記憶\n".encode("shift_jis"))
    assert rlmem.read_table(file, encoding="shift_jis").word[0] == "記憶"
    for encoding, message in [("ascii", "line 2 is not text in ascii"), ("latin-99", "is unknown")]:
        with pytest.raises(rlmem.RlmemError, match=message):
            rlmem.read_table(file, encoding=encoding)


def test_skip_says_where_the_header_is(save):
    pd.testing.assert_frame_equal(rlmem.read_table(save('Lab,"room,4\nA,B,C\n' + CLEAN), skip=2), EXPECTED)
    assert list(rlmem.read_table(save("name,1,2\nann,4,5\n"))) == ["name", "1", "2"]
    assert list(rlmem.read_table(save("0.5,1.5\n1,2\n"), skip=0)) == ["0.5", "1.5"]


@pytest.mark.parametrize("last", ["average,2", "Mean,7", "SD,1.4"])
def test_a_level_that_is_named_like_a_summary_is_data(save, last):
    assert len(rlmem.read_table(save(f"group,score\nlow,1\nhigh,3\n{last}\n"))) == 3


def test_a_total_that_does_not_add_up_is_kept_with_a_warning(save):
    with pytest.warns(UserWarning, match="does not sum up"):
        assert len(rlmem.read_table(save("scale,score\nverbal,1\nspatial,3\ntotal,9\n"))) == 3


def test_rules_for_numbers_leave_labels_alone(save):
    table = rlmem.read_table(save("subject,word,affect,rt\n1e3,null,PA,NA\n2E5,nan,NA,1\n1.10,１２x,PA,2\n"))
    assert (table.subject.tolist(), table.word.tolist()) == (["1e3", "2E5", "1.10"], ["null", "nan", "１２x"])
    assert table.attrs["notes"] == ('Read "NA" as blank: 1 cell of "rt", 1 cell of "affect".',)
    assert rlmem.read_table(save("affect\nPA\nNA\n"), missing={"affect": []}).affect.tolist() == ["PA", "NA"]


def test_a_short_row_in_a_long_file_keeps_its_place(save):
    rows = [f"{number},{number * 2},x" for number in range(300_000)]
    rows[250_000] = "250000"
    table = rlmem.read_table(save("\n".join(["a,b,c", *rows])))
    assert (table.a == table.index).all()
    assert table.index[table.b != table.a * 2].tolist() == [250_000]


@pytest.mark.parametrize("seed", range(20))
def test_any_table_that_pandas_writes_comes_back(save, seed):
    random = np.random.default_rng(seed)
    words = ["a,b", "c;d", 'say "hi"', '"quoted"', "two\nlines", "tab\there", "x|y", "plain", "ü", "old item"]
    data = pd.DataFrame(
        {"n": random.integers(-5, 5, 30), "text": random.choice(words, 30), "x": random.normal(size=30)}
    )
    data = data.assign(x=data.x.mask(data.n == 2))[random.permutation(data.columns)]
    separator, decimal = [(",", "."), (";", ","), ("\t", "."), ("|", "."), ("\t", ",")][seed % 5]
    text = data.to_csv(index=False, sep=separator, decimal=decimal, lineterminator=["\n", "\r\n"][seed % 2])
    pd.testing.assert_frame_equal(rlmem.read_table(save(text)), data, check_exact=True)
