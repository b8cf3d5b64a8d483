"""What the mixed-model scripts share: simulated designs, and fitting a case here and in R."""

import io
import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import rlmem
from rlmem.mixed.fit.mixed_fit import MixedFit

FAMILIES = {
    "linear, REML": {"family": "gaussian"},
    "linear, ML": {"family": "gaussian", "reml": False},
    "linear, AR(1)": {"family": "gaussian", "ar1": {"time": "trial", "group": "id"}},
    "logit": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "counts of successes": {"family": "binomial"},
    "Poisson": {"family": "poisson"},
    "ordinal, logit": {"family": "ordinal"},
    "ordinal, probit": {"family": "ordinal", "link": "probit"},
    "logit, quadrature": {"family": "binomial", "quadrature": 15},
}
STRUCTURES = {
    "intercept": "(1 | id)",
    "slope": "(1 + x | id)",
    "uncorrelated": "(1 + x + w || id)",
    "two slopes": "(1 + x + w | id)",
    "crossed": "(1 | id) + (1 | item)",
    "crossed slopes": "(1 + x | id) + (1 + w | item)",
    "nested": "(1 | id/block)",
}
TRUE_EFFECTS = {"x": 0.4, "w": -0.3, "between": 0.5}
TRUE_PHI = 0.4


@dataclass
class Case:
    """A table, and the arguments of `mixed_model` for it."""

    name: str
    data: pd.DataFrame
    arguments: dict
    for_r: dict = field(default_factory=dict)

    def fit(self) -> MixedFit:
        return rlmem.mixed_model(data=self.data, inference="classic", **self.arguments)


def simulate_case(
    name: str,
    generator: np.random.Generator,
    family: str,
    structure: str,
    trials: np.ndarray,
    *,
    items: int = 12,
    sd: float = 0.7,
    slope_sd: float = 0.4,
    correlation: float = 0.3,
    intercept: float = 0.3,
) -> Case:
    """A study with `trials` rows for each person, whose fixed effects are `TRUE_EFFECTS`."""
    person = np.repeat(np.arange(len(trials)), trials)
    position = np.arange(len(person)) - np.repeat(np.cumsum(trials) - trials, trials)
    n, people = len(person), len(trials)
    data = pd.DataFrame(
        {
            "id": person + 1,
            "trial": position + 1 + position // 4,
            "item": (position + person) % items + 1,
            "block": 3 * position // trials[person] + 1,
            "x": generator.normal(size=n).round(2),
            "w": generator.choice([-0.5, 0.5], n),
            "between": person % 2 - 0.5,
        }
    )
    eta = intercept + data[list(TRUE_EFFECTS)].to_numpy() @ list(TRUE_EFFECTS.values())

    def effects(levels: int, codes: np.ndarray, slopes: list[str], r: float = correlation) -> np.ndarray:
        sds = np.array([sd] + [slope_sd] * len(slopes))
        covariance = np.outer(sds, sds) * (r + (1 - r) * np.eye(len(sds)))
        drawn = generator.multivariate_normal(0 * sds, covariance, levels)[codes]
        return drawn[:, 0] + (drawn[:, 1:] * data[slopes].to_numpy()).sum(axis=1)

    slopes = {"slope": ["x"], "crossed slopes": ["x"], "uncorrelated": ["x", "w"], "two slopes": ["x", "w"]}
    eta += effects(people, person, slopes.get(structure, []), 0 if structure == "uncorrelated" else correlation)
    if structure.startswith("crossed"):
        eta += 0.7 * effects(items, data["item"].to_numpy() - 1, ["w"] if structure == "crossed slopes" else [])
    if structure == "nested":
        eta += 0.7 * effects(3 * people, 3 * person + data["block"].to_numpy() - 1, [])
    outcome = _add_outcome(data, eta, family, generator)
    return Case(name, data, {"formula": f"{outcome} ~ x + w + between + {STRUCTURES[structure]}", **FAMILIES[family]})


def _add_outcome(data: pd.DataFrame, eta: np.ndarray, family: str, generator: np.random.Generator) -> str:
    n = len(data)
    noise = generator.logistic(size=n) if "logit" in family else generator.normal(size=n)
    if "AR(1)" in family:
        carried = np.where(data["id"].diff() == 0, TRUE_PHI ** data["trial"].diff().abs(), 0)
        for row in range(1, n):
            noise[row] = carried[row] * noise[row - 1] + np.sqrt(1 - carried[row] ** 2) * noise[row]
    if family.startswith("linear"):
        data["y"] = (eta + noise).round(3)
    elif family.startswith("ordinal"):
        data["y"] = np.searchsorted([-0.8, 0.3, 1.4], eta + noise) + 1
    elif family == "Poisson":
        data["y"] = generator.poisson(np.exp(eta))
    elif family == "counts of successes":
        data["size"] = generator.integers(2, 12, n)
        data["y"] = generator.binomial(data["size"], special.expit(eta))
        return "cbind(y, size - y)"
    else:
        data["y"] = (eta + noise > 0).astype(int)
    return "y"


def instructor_ratings() -> pd.DataFrame:
    """lme4's InstEval: 73,421 ratings of 1,128 lecturers (d) by 2,972 students (s)."""
    command = [_rscript(), "-e", "write.csv(lme4::InstEval, row.names = FALSE)"]
    written = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    data = pd.read_csv(io.BytesIO(written), usecols=["y", "service", "dept", "s", "d"])
    return data.assign(dept=data["dept"].map("dept{:02}".format))


def word_study(family: str, people: int = 4000, words: int = 800, trials: int = 15) -> Case:
    """Each person sees a few of many words, and some words are shown far more often than others."""
    generator = np.random.default_rng(19)
    person, shares = np.repeat(np.arange(people), trials), generator.lognormal(0, 0.8, words)
    word = generator.choice(words, len(person), p=shares / shares.sum())
    data = pd.DataFrame({"id": person, "word": word, "x": generator.normal(size=len(word)).round(2)})
    data["frequency"] = generator.normal(size=words).round(2)[word]
    eta = 0.3 + generator.normal(0, 0.7, people)[person] + generator.normal(0, 0.5, words)[word]
    eta = eta + generator.normal(0.4, 0.3, people)[person] * data["x"] + 0.2 * data["frequency"]
    outcome = _add_outcome(data, eta.to_numpy(), family, generator)
    formula = f"{outcome} ~ x + frequency + (1 + x | id) + (1 | word)"
    return Case("words", data, {"formula": formula, **FAMILIES[family]})


def _rscript() -> str:
    rscript = shutil.which("Rscript")
    if rscript is None:
        raise SystemExit("This script needs Rscript on PATH. environment.yml builds an environment with it.")
    return rscript


def fit_in_r(cases: list[Case], settings: str = "tight") -> dict[str, dict]:
    """R's answers by the cases' names. `settings` is "tight" for accuracy, and "default" or "plain" for timing."""
    with tempfile.TemporaryDirectory() as name:
        folder, listed = Path(name), []
        for number, case in enumerate(cases):
            case.data.to_csv(folder / f"{number}.csv", index=False)
            listed.append({"name": case.name, "data": f"{number}.csv", **case.arguments, **case.for_r})
        (folder / "cases.json").write_text(json.dumps(listed))
        script = Path(__file__).with_name("fit_mixed.R")
        subprocess.run([_rscript(), script, folder / "cases.json", folder / "answers.json", settings], check=True)
        return json.loads((folder / "answers.json").read_text())
