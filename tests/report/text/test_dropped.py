import pandas as pd
import pytest

import rlmem
from lab import append, edit
from rlmem.report.privacy import shareable
from rlmem.report.text.conditions import in_words
from rlmem.report.text.dropped import dropped_table, other_remarks
from rlmem.report.text.exhibits import exhibits_of


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("!is.na(pe)", "pe is blank"),
        ("rt > 0.2 & rt <= 5", "rt is 0.2 or less, or rt is above 5"),
        ('cue == "a" | n >= 3', "cue is not “a”, and n is below 3"),
        ("kept & (a < 1 | b != 2)", "not kept, or (a is 1 or more, and b is 2)"),
        ("!(block %in% c(1, 2))", "block is one of 1, 2"),
        ("abs(pe) < 2 * sd(pe)", "the size of pe is 2 * the SD of pe or more"),
    ],
)
def test_a_rule_is_turned_into_the_reason_for_dropping_a_row(rule, reason):
    assert in_words(rule, str, holds=False) == reason


def test_each_kind_of_loss_has_one_row_in_plain_words(lab):
    memory = pd.read_csv(lab / "raw/memory.csv").query("id != 'anna'").reset_index(drop=True)
    memory.loc[:2, "old"] = None
    memory.loc[10:14, "trial"] += 1000
    memory.to_csv(lab / "raw/memory.csv", index=False)
    edit(lab / "study.toml", "[joins.trials]", '[joins.trials]\nwhere = "!is.na(pe)"')
    for name in ("first", "second"):
        append(
            lab / "study.toml",
            f'[analyses.{name}]\nkind = "describe"\ndata = "memory"\ncolumns = "rt"\nwhere = "rt > 1"',
        )
    append(lab / "study.toml", '[labels]\npe = "Prediction error"\nrt = "Response time"\ntrials = "Memory trials"')
    report = shareable(rlmem.run_study(lab / "study.toml"))
    rows = dropped_table(report).rows
    assert [
        "Memory trials",
        "5",
        "No match in the trials of “rstd”. These rows stay, with the joined columns blank.",
    ] in rows
    assert ["Memory trials", "5 of 880", "Prediction error is blank."] in rows
    assert ["first; second", f"{(memory.rt <= 1).sum()} of 880", "Response time is 1 or less."] in rows
    assert ["3 of 875", 'Incomplete: 3 with no "old".'] in [row[1:] for row in rows]
    (lost,) = (row for row in rows if row[:2] == ["rstd’s trials", "85"])
    assert f'all rows of id "{report.pseudonyms["anna"]}"' in lost[2]
    assert other_remarks(report) == {}
    assert exhibits_of(report)["recognition"].tables[0].note.startswith("Participants: 11. Observations: 872.")


def test_a_rule_counts_the_rows_of_each_condition_and_the_people_that_it_removes(lab):
    edit(lab / "study.toml", "[joins.trials]", "[joins.trials]\nwhere = \"trial > 10 & trial <= 75 & id != 'gus'\"")
    rows = dropped_table(shareable(rlmem.run_study(lab / "study.toml"))).rows
    assert [row[1:] for row in rows] == [
        ["180 of 960", "Trial is 10 or less (120); or else trial is above 75 (60)."],
        ["65 of 780", "Left out by a rule that names participants. This removes 1 of 12 participants altogether."],
    ]


def test_a_table_does_not_count_a_participant_whose_rows_were_all_dropped(lab):
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory.assign(rt=memory.rt.mask(memory.id == "anna")).to_csv(lab / "raw/memory.csv", index=False)
    append(lab / "study.toml", '[analyses.link]\nkind = "correlation"\ndata = "memory"\nx = "rt"\ny = "trial"')
    assert rlmem.run_study(lab / "study.toml")["link"].summary.get("participants") in (None, 11)


def test_people_who_are_lost_whole_are_not_blamed_for_all_unmatched_rows(lab):
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory[(memory.id != "anna") & (memory.trial > 2)].to_csv(lab / "raw/memory.csv", index=False)
    report = rlmem.run_study(lab / "study.toml", jobs=1)
    reasons = {rows: why for _, rows, why in dropped_table(shareable(report)).rows}
    assert f'(among them all rows of id "{report.pseudonyms["anna"]}")' in reasons[str(80 + 11 * 2)]


def test_blanks_that_in_turns_into_false_are_counted(lab):
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory.assign(said=memory.old.where(memory.trial > 1)).to_csv(lab / "raw/memory.csv", index=False)
    edit(lab / "study.toml", "columns = { ", 'columns = { hit = "where(is.na(said), NA, said %in% c(1, 2))", ')
    report = rlmem.run_study(lab / "study.toml", jobs=1)
    assert any("for the 12 blanks of said" in remark for remark in other_remarks(shareable(report)))
    assert report.tables["trials"].hit.isna().sum() == 12


def test_the_name_of_an_empty_file_is_not_shared(lab):
    """Its owner has no rows, and so no pseudonym."""
    (lab / "raw/learning_zelda.csv").touch()
    rlmem.run_study(lab / "study.toml", out=lab / "out", jobs=1)
    page = (lab / "out/report.html").read_text(encoding="utf-8")
    assert "Skipped 1 file without any rows" in page
    assert "zelda" not in page + (lab / "out/manuscript/manuscript.tex").read_text(encoding="utf-8")
