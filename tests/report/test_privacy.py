import re

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import NAMES, append, contents, edit, lab_trials, with_correction
from rlmem.core.wording import name_values
from rlmem.report.privacy import Mask

PERSONAL = """
[analyses.by_person]
kind = "describe"
data = "trials"
columns = "rt"
by = "id"
where = 'id != "{0}"'

[analyses.who]
kind = "describe"
data = "trials"
columns = "person"

[analyses.dummies]
kind = "regression"
data = "trials"
formula = "rt ~ factor(id) * valence"

[figures.people]
panels = [
  {{ kind = "means", data = "trials", x = "valence", y = "rt", color = "id" }},
  {{ kind = "histogram", data = "trials", x = "rt", facet = "id", where = 'id == "{1}"' }},
  {{ kind = "coefficients", fit = "dummies" }},
]
"""


def rename_people(lab, ids):
    for name, new in zip(NAMES, ids, strict=True):
        edit(lab / "raw/memory.csv", name, new)
        edit(lab / f"raw/learning_{name}.csv", name, new)
        (lab / f"raw/learning_{name}.csv").rename(lab / f"raw/learning_{new}.csv")


@pytest.mark.parametrize("ids", [NAMES, [f"sub-Q{n}" for n in range(12)], [str(73900 + n) for n in range(12)]])
def test_no_id_reaches_the_page_or_a_figure(lab, tmp_path, ids):
    rename_people(lab, ids)
    (lab / f"raw/learning_{ids[3]}.csv").unlink()
    incomplete = lab / f"raw/learning_{ids[4]}.csv"
    pd.read_csv(incomplete).assign(extra=1).to_csv(incomplete, index=False)
    edit(lab / "study.toml", "columns = { size", 'columns = { person = "factor(id)", size')
    append(lab / "study.toml", PERSONAL.format(*ids))
    rlmem.run_study(lab / "study.toml", tmp_path / "out")

    written = contents(tmp_path / "out")
    page = re.sub(r'base64,[^"]+', "", written["report.html"].decode())
    figures = [
        " ".join(re.findall(r">([^<]+)</text", svg.decode())) for name, svg in written.items() if name.endswith(".svg")
    ]
    assert not re.findall(
        "|".join(rf"(?<![a-z0-9.]){name}(?![a-z0-9])|[)d]{name}" for name in ids), " ".join([page, *figures])
    )
    key = pd.read_csv(tmp_path / "out/tables/pseudonyms.key.csv", dtype=str).set_index("id").pseudonym
    assert sorted(key.index) == sorted(ids)
    assert key.is_unique
    assert not key[ids].is_monotonic_increasing
    assert re.search(f"No match in[^<]*{key[ids[3]]}", page)
    assert ids[0].encode() in written["tables/rstd.participants.csv"]


def test_pseudonyms_can_be_turned_off(lab, tmp_path):
    edit(lab / "study.toml", "title =", "pseudonyms = false\ntitle =")
    rlmem.run_study(lab / "study.toml", tmp_path / "out")
    assert "<td>boris</td>" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_replaced_ids_reach_no_output_and_still_join(lab, tmp_path):
    (lab / "raw/learning_anna.csv").unlink()
    expected = rlmem.run_study(lab / "study.toml")["recognition"].table
    edit(lab / "study.toml", "title =", 'replace_ids = "id"\ntitle =')
    report = rlmem.run_study(lab / "study.toml", tmp_path / "out")
    pd.testing.assert_frame_equal(report["recognition"].table, expected)
    assert report["rstd"].details["participants"].id.tolist() == [f"p{number:03}" for number in range(2, 13)]
    assert not any(b"boris" in content or b"fatima" in content for content in contents(tmp_path / "out").values())


def test_ids_replaced_under_two_column_names_still_join_the_right_people(lab):
    pd.DataFrame({"who": NAMES[1:], "place": range(1, 12)}).to_csv(lab / "people.csv", index=False)
    edit(lab / "study.toml", "title =", 'replace_ids = ["id", "who"]\ntitle =')
    edit(lab / "study.toml", "[tables]", '[tables]\npeople = "people.csv"')
    append(
        lab / "study.toml", '[joins.both]\ntable = "rstd.participants"\nwith = [{ table = "people", on.id = "who" }]'
    )
    assert rlmem.run_study(lab / "study.toml").tables["both"].place.fillna(0).tolist() == list(range(12))


def test_people_as_terms_are_masked_in_sentences_and_lose_their_order():
    mask = Mask(["id"], {"anna": "anon2", "boris": "anon1"})
    assert mask.text("An effect of idanna. (So has idboris).") == "An effect of id anon2. (So has id anon1)."
    terms = pd.DataFrame({"term": ["x", "idanna", "idboris", "z"]})
    assert mask.table(terms).term.tolist() == ["x", "id anon1", "id anon2", "z"]


def test_predictions_by_participant_are_refused(lab):
    append(lab / "study.toml", '[figures.f]\npanels = [{ kind = "predictions", fit = "recognition", x = "id" }]')
    with pytest.raises(rlmem.RlmemError, match="would show IDs"):
        rlmem.run_study(lab / "study.toml")


def test_a_renamed_id_column_is_still_masked(lab):
    append(lab / "study.toml", '[tables.renamed]\ntable = "memory"\nrename.id = "who"')
    assert "who" in rlmem.run_study(lab / "study.toml").id_columns


@pytest.mark.parametrize("stated", ["../Users/annaberg/memory.csv", "{root}/Users/annaberg/memory.csv"])
def test_no_folder_outside_the_study_reaches_the_page(lab, tmp_path, stated):
    (tmp_path / "Users/annaberg").mkdir(parents=True)
    (lab / "raw/memory.csv").rename(tmp_path / "Users/annaberg/memory.csv")
    edit(lab / "study.toml", "raw/memory.csv", stated.format(root=tmp_path.as_posix()))
    files = rlmem.run_study(lab / "study.toml").provenance.inputs.file
    assert files.tolist()[-1] == "memory.csv"


def test_replaced_ids_do_not_stay_in_the_names_of_files(lab, tmp_path):
    with_correction(lab)
    edit(lab / "study.toml", "[tables]", 'replace_ids = "id"\n[tables]\none = "raw/learning_chen.csv"')
    edit(lab / "study.toml", '"raw/learning_*.csv"', '{ file = "raw/learning_*.csv", file_column = "source" }')
    append(
        lab / "study.toml", '[analyses.files]\nkind = "describe"\ndata = "learning"\ncolumns = "points"\nby = "source"'
    )
    report = rlmem.run_study(lab / "study.toml", tmp_path / "out", jobs=1)
    assert report["files"].table.source.tolist()[:2] == ["learning_p001", "learning_p002"]
    assert not [name for name, content in contents(tmp_path / "out").items() if re.search(rb"_chen|_boris", content)]


def test_a_result_of_ones_own_states_its_ids_and_hands_on_its_caveats(lab, tmp_path):
    (lab / "mine.py").write_text(
        "import rlmem\n"
        "def means(data):\n"
        "    table = data.groupby(data.id.str.upper().rename('tag')).rt.mean().reset_index()\n"
        "    return rlmem.Result(table=table, id_columns=('tag',), notes=('Rough.',), caveats=('Rough.',))\n"
    )
    append(lab / "study.toml", '[analyses.own]\nkind = "mine.py:means"\ndata = "memory"')
    append(lab / "study.toml", '[analyses.overall]\nkind = "describe"\ndata = "own"\ncolumns = "rt"')
    report = rlmem.run_study(lab / "study.toml", tmp_path / "out", jobs=1)
    assert "Rough." in report["overall"].notes
    assert "FATIMA" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def page_text(tmp_path, results, **settings):
    rlmem.save_report(rlmem.make_report(results, **settings), tmp_path, jobs=1)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("ids", [["Zumwalt", "Ada Quill", "bo@lab.example"], [73901, 73902, 73903]])
def test_ids_in_the_headings_and_prose_of_ones_own_result(tmp_path, ids):
    data = pd.DataFrame({"vol": ids * 2, "room": [*"aaabbb"], "rt": range(6)})
    own = rlmem.Result(
        table=data.pivot_table("rt", "room", "vol"),
        summary={"file": "/home/Jane Doe/raw/all.csv", "slowest": [name_values("vol", ids[:1])]},
        notes=f"Left out where vol == {ids[1]!r}.",
    )
    page = page_text(tmp_path, {"Own": own}, participant="vol")
    assert not [text for text in [*map(str, ids), "Jane Doe"] if text in page]
    assert "Left out where" in page and ">Room<" in page


def test_a_name_is_replaced_in_any_text_and_an_ordinary_word_is_not():
    mask = Mask(["id"], {"Zumwalt": "anon1", "Young": "anon2", "test": "anon3", "sub-07": "anon4", "12": "anon5"})
    assert mask.text("ZUMWALT's hit_zumwalt, sub-07_day1") == "anon1's hit_anon1, anon4_day1"
    assert mask.text("A t test of 12 young people, and Young.") == "A t test of 12 young people, and anon2."


def test_two_people_of_an_evident_column_are_masked_and_a_misspelt_column_is_refused(tmp_path):
    data = lab_trials().rename(columns={"id": "subject"})
    assert "fatima" not in page_text(
        tmp_path, {"Two": rlmem.describe(data[data.subject == "fatima"], "rt", by="subject")}
    )
    with pytest.raises(rlmem.RlmemError, match='Did you mean "vol"'):
        rlmem.make_report({"Each": rlmem.describe(data.assign(vol=data.subject), "rt", by="vol")}, participant="Vol")


def test_a_column_that_is_computed_from_ids_and_still_holds_them_is_masked(lab):
    edit(
        lab / "study.toml",
        "columns = { size",
        'columns = { hits = "where(old, id, NA)", first = "id == \'anna\'", size',
    )
    assert rlmem.run_study(lab / "study.toml").id_columns == ["hits", "id"]


def test_ids_are_replaced_in_a_file_that_calls_them_otherwise(lab):
    pd.DataFrame({"worker": NAMES, "age": range(20, 32)}).to_csv(lab / "raw/ages.csv", index=False)
    edit(
        lab / "study.toml",
        "[tables]",
        'replace_ids = "id"\n[tables]\nages = { file = "raw/ages.csv", rename.worker = "id" }',
    )
    append(lab / "study.toml", '[tables.known]\ntable = "ages"')
    report = rlmem.run_study(lab / "study.toml")
    assert report.tables["known"].id.tolist()[:2] == ["p001", "p002"]
    assert "raw/ages.csv" in report.provenance.inputs.file.tolist()


@pytest.mark.parametrize("people", ["id", "w"])
def test_items_that_are_ordinary_words_leave_the_report_as_it_is(people, tmp_path):
    words = ["term", "group", "estimate", "where", "with", "model", *(["self", "effect", "mixed"] * (people == "id"))]
    random = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([NAMES, range(len(words)), ["self", "other"]], names=[people, "item", "side"])
    rows = rows.to_frame(index=False).assign(x=random.normal(size=len(rows)), y=random.normal(size=len(rows)))

    def sentences(items, out):
        data = rows.assign(item=np.array(items)[rows.item])
        fit = rlmem.mixed_model(f"y ~ x * side + (1 | {people}) + (1 | item)", data)
        rlmem.save_report(rlmem.make_report({"Fit": fit}), out)
        assert not any(name in (out / "report.html").read_text(encoding="utf-8").split() for name in NAMES)
        return (out / "manuscript/sentences.txt").read_text(encoding="utf-8"), fit.method

    with_words, method = sentences(words, tmp_path / "words")
    assert with_words == sentences([f"{word}1" for word in words], tmp_path / "codes")[0]
    assert method.split("(")[0] in (tmp_path / "words/report.html").read_text(encoding="utf-8")
