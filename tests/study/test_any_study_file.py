"""Whatever a study file holds, the answer is a result or an RlmemError."""

import json
import tomllib
from contextlib import suppress

import numpy as np
import pytest

import rlmem
from lab import STUDY

EXTRAS = """
[tables.people]
table = "trials"
where = "trial > 1"
rename = { rt = "time" }
by = "id"
summarise = { time = "mean(time)" }
keep = ["id", "time"]
[analyses.speed]
kind = "t_test"
data = "people"
columns = "time"
[analyses.both]
kind = "side_by_side"
fits = ["recognition", "speed"]
[[findings]]
claim = "c"
analysis = "speed"
[[sections]]
title = "t"
show = ["people"]
[labels]
time = "Time"
[figures.f]
panels = [{ kind = "scatter", data = "memory", x = "trial", y = "rt", color = "old", y_limits = [0, 1] },
          { kind = "predictions", fit = "recognition", x = "size", lines = { valence = [1] }, at = {} }]
"""
VALUES = [
    0,
    -1,
    2.5,
    True,
    "",
    " ",
    "id",
    "rt",
    "old",
    "trials",
    "rstd",
    "speed",
    "rstd.trials",
    "a.b.c",
    "x.py:y",
    "\0",
    "1 +",
    "*",
    [],
    [1],
    [[]],
    ["id", "id"],
    ["rstd"],
    {},
    {"a": 1},
    {"id": "rt"},
    [{}],
]


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutated(seed):
    rng = np.random.default_rng(seed)
    study = tomllib.loads(
        STUDY.replace('model = "rstd"', 'model = "rstd"\nstarts = 1').replace("_*", "_[a-d]*") + EXTRAS
    )
    del study["corrected"]
    spots = list(places(study))
    holder, key = spots[rng.integers(len(spots))]
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = VALUES[rng.integers(len(VALUES))]
    study["corrected"] = seed % 4 == 0  # that takes most of a run's time
    return "\n".join(f"{name} = {as_toml(part)}" for name, part in study.items())


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50)])
def test_a_mutated_study_never_gives_a_traceback(lab, seeds):
    refused = 0
    for seed in seeds:
        (lab / "study.toml").write_text(mutated(seed))
        problems = rlmem.check_study(lab / "study.toml").summary["problems"]
        with suppress(rlmem.RlmemError):
            rlmem.run_study(lab / "study.toml")
            assert not problems, f"check refused what run accepts (seed {seed})"
            continue
        refused += 1
    assert 0 < refused < len(seeds)


@pytest.mark.parametrize(
    "text", ["a = " + "[" * 100_000, "x = 1\n" * 200_000, "\0\1\2", "[tables]\na = 1979-05-27"], ids=range(4)
)
def test_extreme_files_are_refused(tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(rlmem.RlmemError):
        rlmem.run_study(tmp_path / "study.toml")
