"""Shrunken estimates are known even in a table that has lost the column of their cells."""

import numpy as np
import pytest

import rlmem
from lab import append, edit, lab_trials
from rlmem.core import shrinkage

TASK = {"participant": "id", "trial": "trial", "options": ["left", "right"], "choice": "chosen", "outcome": "points"}
TRIALS = lab_trials().assign(group=np.where(lab_trials().id < "g", "early", "late"))
GROUPS = TRIALS[["id", "group"]].drop_duplicates()


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(shrinkage, "_CELLS", {})


def test_they_are_known_after_any_selection_and_merge():
    short = {"chains": 2, "warmup": 200, "max_iterations": 200}
    fit = rlmem.fit_learning(TRIALS, "td", TASK, method="hierarchical", by="group", jobs=1, **short)
    alone = fit.details["participants"][["id", "alpha"]]
    by_trial = TRIALS.merge(alone)
    for table in (GROUPS.merge(alone), by_trial.groupby(["id", "group"], as_index=False).alpha.mean()):
        with pytest.raises(rlmem.RlmemError, match="was shrunk"):
            rlmem.t_test(table.rename(columns={"alpha": "rate"}), "rate", group="group")
    assert len(rlmem.t_test(GROUPS.merge(alone).assign(shrunk_within=0), "alpha", group="group").table) == 1
    plain = rlmem.fit_learning(TRIALS, "td", TASK).details["participants"]
    assert len(rlmem.t_test(GROUPS.merge(plain), "alpha", group="group").table) == 1


STUDY = """
[tables.rates]
table = "saved"
columns.odds = "log(alpha / (1 - alpha))"
keep = ["id", "group", "odds"]

[analyses.between]
kind = "t_test"
data = "rates"
columns = "odds"
group = "group"
"""


def test_a_study_follows_them_through_a_derived_column(lab):
    alpha = np.random.default_rng(0).uniform(0.2, 0.6, len(GROUPS))
    GROUPS.assign(alpha=alpha, alpha_hdi_low=0.1, shrunk_within=GROUPS.group).to_csv(lab / "saved.csv", index=False)
    edit(lab / "study.toml", "[tables]", '[tables]\nsaved = "saved.csv"')
    append(lab / "study.toml", STUDY)
    problems = rlmem.check_study(lab / "study.toml").table.query("level == 'problem'")
    assert list(problems.place) == ["analyses.between"]
    assert "was shrunk" in problems.message.iloc[0]
    edit(lab / "study.toml", 'keep = ["id",', 'columns.shrunk_within = "0"\nkeep = ["shrunk_within", "id",')
    assert rlmem.check_study(lab / "study.toml").summary["problems"] == 0
