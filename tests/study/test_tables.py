"""A study's tables: their files' settings, reshaping, exclusions by ID, and codes for no response."""

import pytest

import rlmem


@pytest.fixture
def study(tmp_path):
    def write(text, **files):
        for name, content in files.items():
            (tmp_path / f"{name}.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        (tmp_path / "study.toml").write_text(f"format = 1\nmanuscript = false\n{text}", encoding="utf-8")
        return tmp_path / "study.toml"

    return write


def mean_of(column, data="d", more=""):
    return f'\nanalyses.t = {{ kind = "t_test", data = "{data}", columns = "{column}"{more} }}\n'


def estimate(path):
    return rlmem.run_study(path, path.parent / "out", jobs=1)["t"].table.estimate[0]


def problems(path):
    found = rlmem.check_study(path).table
    return " ".join(found.message[found.level == "problem"])


def test_file_names_stacking_and_wide_to_long(study):
    text = r"""
    tables.early = { file = "e*.csv", skip = 1, encoding = "cp1251", file_column = { id = 'e(\d+)' } }
    tables.late = "late.csv"
    [tables.all]
    table = ["early", "late"]
    table_column = "wave"
    long = { key = "item", values = { score = "score_*", weight = "w*_kg" } }
    columns.gain = "(score - lag(score, by = c(id, wave), order_by = item)) * weight"
    [analyses.t]
    kind = "t_test"
    data = "all"
    columns = "gain"
    where = 'wave == "early" | id == 1'
    """
    early = "а,б,в,г\nscore_10,score_2,w2_kg,w10_kg\n{},1,0,2\n"
    files = {f"e0{person}": early.format(score).encode("cp1251") for person, score in ((1, 4), (2, 6))}
    path = study(text, late="id,score_2,score_10,w2_kg,w10_kg\n1,0,5,0,1\n2,0,50,0,1\n", **files)
    assert estimate(path) == ((3 * 2 + 5 * 1) / 2 + 5 * 2) / 2  # the mean of two people


@pytest.mark.parametrize(
    ("long", "message"),
    [
        ('{ a = "a_*" }', 'also matches "a_mean"'),
        ('{ b = "b*", c = "c*" }', 'do not both have k "2"'),
        ('{ id = "b*" }', 'already is a column "id"'),
        ('{ z = "z*" }', "no column matches"),
    ],
)
def test_columns_that_do_not_line_up_are_refused(study, long, message):
    text = f'tables.d = {{ file = "d.csv", long = {{ key = "k", values = {long} }} }}'
    assert message in problems(study(text, d="id,a_1,a_2,a_mean,b1,b2,c1\n1,1,2,3,4,5,6\n"))


PEOPLE = "subject,y\np002,1\np003,2\np004,30\np009,6\n"


@pytest.mark.parametrize(
    "text",
    [
        """tables.d = { file = "d.csv", where = 'subject != "p004"' }""" + mean_of("y"),
        """tables.d = { file = "d.csv", rename.subject = "s" }"""
        + mean_of("y", more=""", where = '!(s %in% c("p004"))'"""),
        """tables.d = { file = "d.csv", columns.z = 'where(subject == "p004", NA, y)' }""" + mean_of("z"),
    ],
)
def test_an_exclusion_means_the_real_id(study, text):
    assert estimate(study('replace_ids = "subject"\n' + text, d=PEOPLE)) == 3


def test_a_copy_of_replaced_ids_stays_replaced(study):
    text = 'replace_ids = "subject"\ntables.d = { file = "d.csv", columns.s = "as.character(subject)" }\n'
    path = study(text + 'analyses.t = { kind = "describe", data = "d", columns = "y", by = "s" }', d=PEOPLE)
    assert "p009" not in rlmem.run_study(path, path.parent / "out", jobs=1)["t"].table.to_csv()


@pytest.mark.parametrize("replace", ["", 'replace_ids = "subject"\n'])
@pytest.mark.parametrize(("excluded", "refused"), [("p001", True), ("p010", False)])
def test_an_exclusion_must_match_somebody_in_some_table(study, replace, excluded, refused):
    text = f"""{replace}tables.e = "e.csv"\ntables.d = {{ file = "d.csv", where = 'subject != "{excluded}"' }}"""
    assert ("matches nobody" in problems(study(text, d=PEOPLE, e="subject\np010\n"))) == refused


TIMES = "id,rt\n1,0.4\n1,9999\n2,0.6\n2,0.7\n3,0.9\n"


@pytest.mark.parametrize(
    ("settings", "column", "refused"),
    [
        ("", "rt", True),
        ('rename.rt = "x"', "x", True),
        ('columns = { y = "log(rt)", x = "scale(y)" }', "x", True),
        ('columns.x = "rt > 0.5"', "x", True),
        ('by = "id"\nsummarise.x = "mean(rt)"', "x", True),
        ('where = "rt < 10"', "rt", False),
        ('columns.rt = "where(rt < 10, rt, NA)"', "rt", False),
        ('columns.x = "rt == 9999"', "x", False),
        ("missing.rt = [9999]", "rt", False),
        ("missing.rt = []", "rt", False),
    ],
)
def test_a_code_is_followed_to_the_analysis(study, settings, column, refused):
    text = mean_of(column) + f'[tables.d]\nfile = "d.csv"\n{settings}'
    found = problems(study(text, d=TIMES))
    assert 'missing = { "rt" = [9999] }' in found if refused else not found


def test_a_code_is_followed_through_a_join(study):
    text = 'tables.a = "a.csv"\ntables.d = { file = "d.csv", with = [{ table = "a", on = "id", columns.x = "age" }] }'
    assert '"age" = [-9]' in problems(study(text + mean_of("x"), d=TIMES, a="id,age\n1,20\n2,-9\n3,31\n"))


def test_analyses_in_python_refuse_a_code_until_it_is_gone(study):
    with pytest.warns(UserWarning, match="9999"):
        data = rlmem.read_table(study("", d=TIMES).parent / "d.csv")
    with pytest.raises(rlmem.RlmemError, match="9999"):
        rlmem.regression("log(rt) ~ id", data)
    assert rlmem.t_test(data[data.rt < 10], "rt").table.estimate[0] == pytest.approx(0.65)
