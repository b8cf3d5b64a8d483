"""How the permutation test and power behave on simulated truth.

    python scripts/resampling_calibration.py permutation|beside|power [--studies N]

Each prints a Markdown table, with Monte Carlo standard errors after the ± sign.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import rlmem
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.seeds import stream

PEOPLE, TRIALS = 30, 80
PAYOFFS = {"safe 25": 0.25, "safe 50": 0.5, "risky 25": {"values": [0, 0.5]}, "risky 50": {"values": [0, 1]}}
TASK = {"participant": "id", "trial": "trial", "options": ["left", "right"], "choice": "chosen", "outcome": "points"}
TASK["payoffs"] = PAYOFFS
COLUMNS = {"size": "abs(pe)", "valence": "where(pe > 0, 1, -1)"}
FORMULA, EFFECT = "old ~ ai * size * valence + (1 | id)", 2.0


def percent(hits: pd.Series) -> str:
    return f"{hits.mean():.1%} ± {np.sqrt(hits.mean() * (1 - hits.mean()) / len(hits)):.1%}"


def show(rows: list[dict]) -> None:
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def permuted_study(main_effect: float, number: int) -> pd.DataFrame:
    """The trait correlates .7 with age, which does have effects. The model omits a random slope that is there."""
    random, person = stream(number, "permutation study"), np.repeat(np.arange(24), 12)
    age, noise = random.normal(size=(2, 24))
    trait, x = 0.7 * age + np.sqrt(1 - 0.7**2) * noise, random.normal(size=len(person))
    levels, slopes = age + main_effect * trait + random.normal(0, 0.7, 24), 0.5 * age + random.normal(0, 0.5, 24)
    y = levels[person] + slopes[person] * x + random.normal(size=len(x))
    data = pd.DataFrame({"id": person, "age": age[person], "trait": trait[person], "x": x, "y": y})
    fit = rlmem.mixed_model("y ~ (trait + age) * x + (1 | id)", data)
    return rlmem.permutation_test(fit, "trait", ["trait", "trait:x"], permutations=39, seed=number, jobs=1).table


def permutation(studies: int, jobs: int | None) -> None:
    rows = []
    for main_effect, terms in ((0.0, ["trait", "trait:x"]), (0.7, ["trait:x"])):
        table = pd.concat(run_tasks(partial(permuted_study, main_effect), range(studies), jobs=jobs))
        for term in terms:
            tests = table[table.term == term]
            rates = {"Model's own test": percent(tests.p_model < 0.05), "Permutation": percent(tests.p <= 0.05)}
            rows.append({"Null term": term, "Main effect of trait": main_effect, **rates})
    show(rows)


def study_beside(case: str, family: str, number: int) -> tuple[float, float]:
    """The tested term has no effect, but another term with the same predictor has a large one."""
    random, person = stream(number, "study beside an effect"), np.repeat(np.arange(24), 12)
    trait, x, noise = random.normal(size=24)[person], *random.normal(size=(2, len(person)))
    data = pd.DataFrame({"id": person, "trait": trait, "x": x, "z": 0.7 * x + np.sqrt(1 - 0.7**2) * noise})
    data["cue"] = np.where(data.index % 4 == 0, "rare", "common")
    data["group"] = np.array(["a", "b", "c"])[person % 3]
    fixed, predictor, term, effect = {
        "opposed": ("trait * cue", "trait", "trait", np.where(data.cue == "rare", 1, -1) * trait),
        "other slope": ("trait * (x + z)", "trait", "trait:x", trait * data.z),
        "other group": ("group * x", "group", "groupb:x", 2 * (data.group == "c") * x),
    }[case]
    eta = effect + random.normal(0, 0.7, 24)[person]
    data["y"] = random.normal(eta) if family == "gaussian" else random.binomial(1, expit(eta))
    fit = rlmem.mixed_model(f"y ~ {fixed} + (1 | id)", data, family=family)
    test = rlmem.permutation_test(fit, predictor, term, permutations=39, seed=number, jobs=1).table.iloc[0]
    return test.p_model, test.p


def beside(studies: int, jobs: int | None) -> None:
    rows = []
    for family, case in product(["gaussian", "binomial"], ["opposed", "other slope", "other group"]):
        p_model, p = pd.DataFrame(run_tasks(partial(study_beside, case, family), range(studies), jobs=jobs)).T.values
        rates = {"Model's own test": percent(p_model < 0.05), "Permutation": percent(p <= 0.05)}
        rows.append({"Case": case, "Family": family, **rates})
    show(rows)


def learnt_study(number: int, effect: float) -> rlmem.Result:
    """People learn by RSTD, and their memory depends on their true asymmetry and prediction errors."""
    random = stream(number, "learning study")
    ai, rate = random.uniform(-0.7, 0.7, PEOPLE), random.uniform(0.2, 0.5, PEOPLE)
    truth = {"alpha_pos": rate * (1 + ai), "alpha_neg": rate * (1 - ai), "beta": random.uniform(3, 10, PEOPLE)}
    people = pd.DataFrame({"id": range(PEOPLE), **truth})
    offers = pd.MultiIndex.from_product([people.id, range(TRIALS)], names=["id", "trial"]).to_frame(index=False)
    offers[["left", "right"]] = random.permuted(np.tile(list(PAYOFFS), (len(offers), 1)), axis=1)[:, :2]
    choices = rlmem.simulate_learning(offers, "rstd", TASK, people, seed=number).table
    pe = rlmem.fit_learning(choices, "rstd", TASK, parameters=people).details["trials"].pe
    log_odds = random.normal(0, 0.5, PEOPLE)[offers.id] + pe.abs() + effect * ai[offers.id] * pe
    memory = offers[["id", "trial"]].assign(old=random.binomial(1, expit(log_odds)))
    learning = rlmem.fit_learning(choices, "rstd", TASK, jobs=1)
    return rlmem.pipeline_model(FORMULA, memory, learning, columns=COLUMNS, family="binomial")


def power(studies: int, jobs: int | None) -> None:
    fit, rows = learnt_study(0, EFFECT), []
    for function, simulations in ((rlmem.power, 4 * studies), (rlmem.pipeline_power, studies)):
        row = function(fit, effect=0, simulations=simulations, jobs=jobs).table.iloc[0]
        rate = f"{row.power:.1%} ({row.power_ci_low:.1%} to {row.power_ci_high:.1%})"
        rows.append({"Function": function.__name__, "Studies": simulations, "Failed": int(row.failed), "Rate": rate})
    show(rows)


if __name__ == "__main__":
    checks = {"permutation": permutation, "beside": beside, "power": power}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    checks[given.check](given.studies, given.jobs)
