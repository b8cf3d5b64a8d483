import tomllib

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import NAMES, command, contents, lab_trials


def started(folder, *names):
    path = rlmem.init_study([folder / name for name in names], folder / "new.toml")
    return path, tomllib.loads(path.read_text(encoding="utf-8"))


def test_the_guessed_study_runs_and_each_role_is_marked(lab):
    pd.DataFrame({"Subject": NAMES, "Age": range(20, 32)}).to_excel(lab / "raw/people.xlsx", index=False)
    path, study = started(lab, "raw")
    assert study["tables"]["learning"]["file"] == "raw/learning_*.csv"
    written = tomllib.loads((lab / "study.toml").read_text())["task"]
    assert study["task"] == written | {"outcome_range": [0, 1]}
    task_lines = path.read_text(encoding="utf-8").split("[task]\n")[1].split("\n\n")[0].splitlines()
    assert all("# guess" in line for line in task_lines)
    assert rlmem.check_study(path).summary == {"problems": 0, "warnings": 0}
    report = rlmem.run_study(path)
    assert report["recognition"].table.set_index("term").statistic["pe_size"] > 4
    assert report["asymmetry_by_age"].summary["n"] == 12


def test_psychopy_files_with_key_presses_and_no_id_column(tmp_path):
    for name, rows in lab_trials().groupby("id"):
        keys = np.where(rows.trial == 5, "None", np.where(rows.chosen == rows.left, "left", "right"))
        columns = {
            "stimRight": rows.right,
            "stimLeft": rows.left,
            "trials.thisN": rows.trial - 1,
            "key_resp.keys": keys,
        }
        table = pd.DataFrame(columns | {"reward": (rows.points * 10).mask(rows.trial == 5)})
        table.reindex([-1, *table.index]).to_csv(tmp_path / f"{name}.csv", index=False, float_format="%g")
    path, study = started(tmp_path, "*.csv")
    assert dict(zip(study["task"]["options"], study["task"]["choice_coding"], strict=True)) == {
        "stimLeft": "left",
        "stimRight": "right",
    }
    assert rlmem.run_study(path)["rstd"].summary["n"] == 12 * 79


def test_what_cannot_be_guessed_is_left_to_fill_in_and_odd_names_stay_text(tmp_path):
    (tmp_path / "a 'b' [1].csv").write_text('"x""\n]]",y\n1,2\n3,4\n')
    path, study = started(tmp_path, "a 'b' [1].csv")
    assert study["task"]["choice"] == "FILL IN"
    assert 'no column "FILL IN"' in " ".join(rlmem.check_study(path).table.message)


def test_init_overwrites_nothing(lab):
    before = contents(lab)
    run = command("init", "raw/memory.csv", cwd=lab)
    assert run.returncode == 2
    assert "study.toml exists" in run.stderr
    assert contents(lab) == before
    with pytest.raises(rlmem.RlmemError, match="No file"):
        started(lab, "absent.csv")


def test_the_sides_of_arbitrary_keys_are_not_guessed_and_logs_are_passed_over(tmp_path):
    trials = lab_trials()
    pressed = trials.assign(key_press=np.where(trials.chosen == trials.left, "z", "m")).drop(columns="chosen")
    pressed.to_csv(tmp_path / "task.csv", index=False)
    (tmp_path / "task.psydat").write_bytes(b"\x80\x04\x00")
    _, study = started(tmp_path, ".")
    assert (study["task"]["choice"], study["task"]["choice_coding"]) == ("key_press", ["FILL IN"])
