import tomllib

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import NAMES, command, contents, edit, lab_trials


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
    assert "(1 + pe_size * pe_valence || id)" in study["analyses"]["recognition"]["formula"]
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


def test_accuracy_may_be_the_outcome_and_shows_the_cue_and_a_table_is_named_for_its_task(tmp_path):
    random = np.random.default_rng(0)
    for who in (1, 2, 3):
        scene, key = random.integers(2, size=(2, 80))
        right = 1 * ((scene == key) == (random.random(80) < 0.9))
        trials = {"trial": range(80), "scene": scene, "key": key, "trial_acc": right}
        pd.DataFrame({"id": who, **trials}).to_csv(tmp_path / f"sub-{who}_task-enc.csv", index=False)
        pd.DataFrame({"id": who, "span": random.random(9)}).to_csv(tmp_path / f"sub-{who}_task-wm.csv", index=False)
    path, study = started(tmp_path, "*.csv")
    assert list(study["tables"]) == ["learning", "wm"]
    assert 'cue = "FILL IN"  # "scene"' in path.read_text()
    assert 'outcome = "FILL IN"  # what was received: "trial_acc"?' in path.read_text()


def test_what_cannot_be_guessed_is_left_to_fill_in_and_odd_names_stay_text(tmp_path):
    (tmp_path / "a 'b' [1].csv").write_text('"x""\n]]",y\n1,2\n3,4\n')
    path, study = started(tmp_path, "a 'b' [1].csv")
    assert study["task"]["choice"] == "FILL IN"
    assert "task.choice" in list(rlmem.check_study(path).table.place)
    with pytest.raises(rlmem.RlmemError, match="FILL IN"):
        rlmem.run_study(path)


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


def guessed(folder, **tables):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return started(folder, ".")[1]


LEARNING = ["id", "trial", "left", "right", "chosen", "points"]


def test_files_without_trials_are_passed_over_aloud_and_subfolders_are_searched(tmp_path):
    for name, rows in lab_trials().groupby("id"):
        (tmp_path / "raw" / name).mkdir(parents=True)
        rows[LEARNING].to_csv(tmp_path / "raw" / name / "task.csv", index=False)
    (tmp_path / "raw/README.txt").write_text("Room, day\n4, Monday\n")
    (tmp_path / "raw/anna/crashed.csv").write_text("")
    lab_trials()[LEARNING][:3].to_csv(tmp_path / "raw/anna/first try.csv", index=False)
    with pd.ExcelWriter(tmp_path / "raw/people.xlsx") as book:
        pd.DataFrame({"text": ["Ask Sam"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.DataFrame({"Subject": NAMES, "Age": range(20, 32)}).to_excel(book, sheet_name="ages", index=False)
    printed = command("init", "raw", cwd=tmp_path).stdout
    assert all(name in printed for name in ("README", "crashed", "first try", "sheet Notes"))
    tables = tomllib.loads((tmp_path / "study.toml").read_text())["tables"]
    assert tables == {"learning": {"file": "raw/*/task.csv"}, "people": {"file": "raw/people.xlsx", "sheet": "ages"}}


def test_a_participants_damaged_file_is_not_passed_over(lab):
    with (lab / "raw/learning_gus.csv").open("a") as file:
        file.write('gus,"81\n')
    assert "learning_gus" in " ".join(rlmem.check_study(started(lab, "raw")[0]).table.message)


def test_the_participant_is_a_column_that_varies(tmp_path):
    trials = lab_trials()[LEARNING].rename(columns={"id": "worker_id"})
    assert guessed(tmp_path, task=trials.assign(subject=1))["task"]["participant"] == "worker_id"


@pytest.mark.parametrize(
    ("name", "participant"), [("s{}_task", "participant"), ("run{}", "FILL IN"), ("lab_x_{}", "participant")]
)
def test_files_are_people_only_if_their_names_allow_it(tmp_path, name, participant):
    people = [rows[LEARNING[1:]] for _, rows in lab_trials().groupby("id")][:3]
    study = guessed(tmp_path, **{name.format(number): rows for number, rows in enumerate(people)})
    assert study["task"]["participant"] == participant


@pytest.mark.parametrize(
    ("change", "key", "expected"),
    [
        (lambda t: t.drop(columns=["left", "right"]), "options", "FILL IN"),
        (lambda t: t.rename(columns={"left": "first", "right": "second"}), "options", ["first", "second"]),
        (lambda t: t.assign(block=(t.trial - 1) // 40), "reset", "FILL IN"),
        (lambda t: t.assign(block=(t.trial - 1) // 40, trial=(t.trial - 1) % 40), "trial", ["block", "trial"]),
        (lambda t: t.assign(trial=(t.trial - 1) % 40), "trial", "FILL IN"),
        (lambda t: t.assign(trial_in_room=t.trial % 20), "reset", "FILL IN"),
        (lambda t: t.assign(outcome=t.trial % 3), "outcome", "FILL IN"),
        (lambda t: t.assign(reward=t.groupby("id").points.cumsum()), "outcome", "points"),
        (lambda t: t.assign(chosen=t.chosen.mask(t.trial == 9, "x"), rt=t.trial.mask(t.trial == 9)), "missed", ["x"]),
    ],
)
def test_each_guess_of_the_task_is_tested_against_the_values(tmp_path, change, key, expected):
    assert guessed(tmp_path, task=change(lab_trials()[LEARNING]))["task"][key] == expected


@pytest.mark.parametrize(
    ("name", "matters", "cue"),
    [("stimulus", 1, "stimulus"), ("stimulus", 0, "FILL IN"), ("s", 1, "FILL IN"), ("s", 0, None)],
)
def test_a_cue_must_change_what_an_action_pays(tmp_path, name, matters, cue):
    random = np.random.default_rng(0)
    shown, action = random.integers(0, 4, 960), random.integers(0, 2, 960)
    reward = (random.random(960) < np.where(action == shown * matters % 2, 0.8, 0.2)).astype(int)
    trials = lab_trials()[["id", "trial"]].assign(**{name: shown}, action=action, reward=reward)
    assert guessed(tmp_path, task=trials)["task"].get("cue") == cue


def test_practice_and_other_screens_are_left_out(tmp_path):
    trials = lab_trials()[LEARNING].assign(part=lambda t: np.where(t.trial <= 5, "practice", "main"))
    screens = pd.DataFrame({"id": NAMES * 2, "chosen": ["next"] * 12 + ["agree"] * 12})
    guessed(tmp_path, task=pd.concat([screens, trials]))
    assert any("Kept 900 of 984" in note for note in rlmem.check_study(tmp_path / "new.toml").table.message)


def memory_test():
    trials = lab_trials().assign(picture=lambda t: "p" + (t.trial * 7 % 83).astype(str))
    shuffled = trials.sample(frac=1, random_state=1).sort_values("id", kind="stable")
    return trials, shuffled.assign(place=shuffled.groupby("id").cumcount() + 1)


def test_memory_is_joined_by_the_item_and_not_by_the_place_in_the_test(tmp_path):
    trials, test = memory_test()
    memory = test[["id", "place", "picture", "old"]].rename(columns={"place": "trial", "old": "hit"})
    guessed(tmp_path, task=trials[[*LEARNING, "picture"]], test=memory)
    assert rlmem.run_study(tmp_path / "new.toml")["recognition"].table.set_index("term").statistic["pe_size"] > 4


@pytest.mark.parametrize(
    ("columns", "is_open"),
    [
        ({"study_trial": "trial"}, False),
        ({"study_trial": "trial - 1"}, True),
        ({"trial": "place", "picture": "picture"}, True),
    ],
)
def test_a_trial_key_must_join(tmp_path, columns, is_open):
    trials, test = memory_test()
    memory = test[["id", "old"]].assign(**{name: test.eval(source) for name, source in columns.items()})
    study = guessed(tmp_path, task=trials[LEARNING], test=memory)
    assert ("FILL IN" in study["joins"]["trials"]["with"][0]["on"]) == is_open


@pytest.mark.parametrize("order", ["trial", "picture"])
@pytest.mark.parametrize("items", ["named", "numbered"])
def test_the_place_in_the_test_is_not_taken_for_the_learning_trial(tmp_path, order, items):
    trials, test = memory_test()
    memory = test[["id", "place", "picture", "old"]].rename(columns={"place": "trial"}).sort_values(["id", order])
    if items == "numbered":
        memory["picture"] = memory.picture.str[1:].astype(int)
    study = guessed(tmp_path, task=trials[LEARNING], test=memory)
    assert study["joins"]["trials"]["with"][0]["on"] == {"id": "id", "FILL IN": "trial"}
    assert '"trial" could be either' in (tmp_path / "new.toml").read_text(encoding="utf-8")


@pytest.mark.parametrize(("outcome", "is_recognised"), [("hit", True), ("id_acc", False)])
def test_a_study_without_a_memory_analysis_says_so(tmp_path, outcome, is_recognised):
    trials, test = memory_test()
    memory = test[["id", "picture", "old"]].rename(columns={"old": outcome})
    study = guessed(tmp_path, task=trials[[*LEARNING, "picture"]], test=memory)
    assert ("recognition" in study["analyses"]) == is_recognised
    assert ("does not analyse memory" in (tmp_path / "new.toml").read_text(encoding="utf-8")) != is_recognised


@pytest.mark.parametrize(
    ("task", "message"), [({"participant": "lab"}, "same in every row"), ({"cue": "trial"}, "hardly ever recur")]
)
def test_a_role_that_the_values_contradict_is_refused(task, message):
    stated = {"participant": "id", "trial": [], "options": ["left", "right"], "choice": "chosen", "outcome": "points"}
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.fit_learning(lab_trials().assign(lab=1), "td", stated | task)


def test_a_fits_trials_have_a_key_where_the_data_have_none(lab):
    edit(lab / "study.toml", 'trial = "trial"', "trial = []")
    edit(lab / "study.toml", 'on = ["id", "trial"]', 'on = { id = "id", trial = "trial_number" }')
    assert rlmem.check_study(lab / "study.toml").summary == {"problems": 0, "warnings": 0}
    assert rlmem.run_study(lab / "study.toml")["recognition"].table.set_index("term").statistic["size"] > 4


@pytest.mark.parametrize(("rest", "participant"), [("run", "participant"), ("data_", "FILL IN")])
def test_two_files_are_one_persons_only_if_their_names_say_so(tmp_path, rest, participant):
    people = [rows[LEARNING[1:]] for _, rows in lab_trials().groupby("id")][:4]
    study = guessed(tmp_path, **{f"s{number // 2}_{rest}{number}": rows for number, rows in enumerate(people)})
    assert study["task"]["participant"] == participant


def test_a_recognition_response_is_not_taken_for_the_choice(tmp_path):
    trials = lab_trials().rename(columns={"old": "rec_response", "chosen": "bet"})
    trials.drop(columns=["left", "right"]).to_csv(tmp_path / "trials.csv", index=False)
    assert started(tmp_path, "trials.csv")[1]["task"]["choice"] == "FILL IN"
