"""A lab's folder of trial files, simulated without the package so that the truth does not depend on it."""

import functools
import subprocess
import sys

import numpy as np
import pandas as pd

from rlmem.core.registry import ANALYSES, Analysis
from rlmem.report.analyses import find_analysis

NAMES = ["anna", "boris", "chen", "dara", "emil", "fatima", "gus", "hana", "ivo", "jun", "kofi", "lea"]
STUDY = """
title = "Our study"
corrected = false

[tables]
learning = "raw/learning_*.csv"
memory = "raw/memory.csv"

[task]
table = "learning"
participant = "id"
trial = "trial"
options = ["left", "right"]
choice = "chosen"
outcome = "points"

[fits.rstd]
model = "rstd"

[joins.trials]
table = "memory"
with = [{ table = "rstd.trials", on = ["id", "trial"] }, { table = "rstd.participants", on = "id" }]
columns = { size = "abs(pe)", valence = "where(pe > 0, 1, -1)" }

[analyses.recognition]
kind = "mixed_model"
data = "trials"
formula = "old ~ size * valence + (1 | id)"
family = "binomial"
"""


@functools.cache
def lab_trials(trials=80):
    rng = np.random.default_rng(5)
    pays = {"red": 0.8, "green": 0.5, "blue": 0.2}
    rows = []
    for name in NAMES:
        values, rates, ability = dict.fromkeys(pays, 0.5), rng.uniform(0.15, 0.6, 2), rng.normal(0, 0.6)
        for trial in range(1, trials + 1):
            left, right = rng.permutation(list(pays))[:2]
            chosen = left if rng.logistic() < 5 * (values[left] - values[right]) else right
            points = int(rng.random() < pays[chosen])
            pe = points - values[chosen]
            values[chosen] += rates[int(pe > 0)] * pe
            old = int(rng.logistic() < ability - 1 + 3 * abs(pe))
            rows.append((name, trial, left, right, chosen, points, old, round(rng.lognormal(0, 0.3), 3)))
    return pd.DataFrame(rows, columns=["id", "trial", "left", "right", "chosen", "points", "old", "rt"])


def make_lab(folder):
    (folder / "raw").mkdir(parents=True)
    for name, rows in lab_trials().groupby("id"):
        rows.drop(columns=["old", "rt"]).to_csv(folder / "raw" / f"learning_{name}.csv", index=False)
    lab_trials()[["id", "trial", "old", "rt"]].to_csv(folder / "raw" / "memory.csv", index=False)
    (folder / "study.toml").write_text(STUDY, encoding="utf-8")
    return folder


def with_correction(lab):
    """Turn the default back on. Correcting the model takes ten times as long as the rest of the study."""
    edit(lab / "study.toml", "corrected = false\n", "")


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def append(file, text):
    file.write_text(f"{file.read_text(encoding='utf-8')}\n{text}\n", encoding="utf-8")


def stand_in(monkeypatch, kind, function):
    """Let studies call `function` in place of a registered analysis."""
    assert find_analysis(kind)
    monkeypatch.setitem(ANALYSES, kind, Analysis(function=function))


def contents(folder):
    """Every file, but for rlmem's own record of which run wrote them."""
    files = (file for file in folder.rglob("*") if file.is_file() and ".rlmem" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def command(*arguments, **options):
    line = [sys.executable, "-m", "rlmem", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, encoding="utf-8", errors="replace", check=False, **options)
