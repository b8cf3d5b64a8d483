import rlmem
from lab import edit, lab_trials


def test_a_code_that_the_task_declares_is_not_doubted_again(lab):
    trials = lab_trials().drop(columns=["old", "rt"])
    trials = trials.replace({"red": "1", "green": "2", "blue": "3"})
    trials.loc[trials.trial % 20 == 7, ["chosen", "points"]] = ["-99", -99]
    trials.to_csv(lab / "raw/coded.csv", index=False)
    study = lab / "study.toml"
    edit(study, "raw/learning_*.csv", "raw/coded.csv")
    assert rlmem.check_study(study).table.message.str.contains("looks like a code").any()
    edit(study, 'outcome = "points"', 'outcome = "points"\nmissed = [-99]')
    assert not rlmem.check_study(study).table.message.str.contains("looks like a code").any()
    report = rlmem.run_study(study, jobs=1)
    assert "looks like a code" not in report.provenance.steps.note.sum()
    assert any("48 responses had a code" in note for note in report["rstd"].notes)
