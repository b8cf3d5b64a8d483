"""The simulated study of benchmark_functions.py, and a call of each public function on it."""

import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rlmem

TRIALS, BLOCKS = 180, 3
KEYS = {"participant": "id", "trial": "trial", "reset": "block"}
BANDIT = KEYS | {"options": ["left", "right"], "choice": "chosen", "outcome": "points"}
ODDS = {"a": 0.2, "b": 0.35, "c": 0.5, "d": 0.65, "e": 0.8}
BINARY = BANDIT | {"payoffs": {name: {"values": [1, 0], "probabilities": [p]} for name, p in ODDS.items()}}
CONTINUOUS = BANDIT | {"payoffs": {name: {"mean": p, "sd": 0.15} for name, p in ODDS.items()}}
ESTIMATES = KEYS | {"estimate": "guess", "outcome": "seen", "outcome_range": [0, 100]}
SHORT_CHAINS = {"method": "hierarchical", "by": "group", "chains": 2, "warmup": 200, "iterations": 100, "thin": 1}
SHORT_CHAINS |= {"max_iterations": 100, "jobs": 1}
MEMORY = "old ~ trait * size * valence + (1 + size || id)"
SPEED = "rt ~ size * kind + group + (1 + size | id)"
STUDY = """
[tables]
learning = "learning/*.csv"
memory = "memory.csv"
people = "people.csv"

[task]
table = "learning"
participant = "id"
trial = "trial"
reset = "block"
options = ["left", "right"]
choice = "chosen"
outcome = "points"

[fits.rstd]
model = "rstd"

[joins.trials]
table = "memory"
with = [{ table = "rstd.trials", on = ["id", "trial"], columns = ["pe"] }, { table = "rstd.participants", on = "id" }]

[analyses.recognition]
kind = "mixed_model"
data = "trials"
formula = "old ~ ai * pe + (1 + pe || id)"
family = "binomial"

[analyses.age]
kind = "two_lines"
data = "people"
formula = "score ~ age"

[robustness.ai]
analysis = "recognition"
term = "ai:pe"
choices.trials = { all = {}, late.analyses.recognition.where = "trial > 10" }
choices.effects = { slopes = {}, intercepts.analyses.recognition.formula.random = "(1 | id)" }
"""


def write_study(folder: Path, size: int, seed: int) -> None:
    """The tables of `size` people who choose, estimate and are then tested on images, with a study file."""
    rng = np.random.default_rng([seed, size])
    people = pd.DataFrame({"id": [f"s{i:03}" for i in range(size)], "group": ["young", "old"] * (size // 2)})
    people = people.assign(age=rng.uniform(8, 30, size), trait=rng.normal(size=size), anxiety=rng.normal(size=size))
    people["score"] = 0.02 * (people["age"] - 17) ** 2 + 0.4 * people["trait"] + rng.normal(size=size)
    truth = people[["id"]].assign(beta=rng.gamma(5, 1.2, size), sigma=rng.uniform(3, 9, size))
    truth[["alpha", "alpha_pos", "alpha_neg"]] = rng.beta(2.5, 4, (size, 3))

    trials = people[["id", "group"]].merge(pd.DataFrame({"trial": range(1, TRIALS + 1)}), how="cross")
    trials["block"], n = (trials["trial"] - 1) // (TRIALS // BLOCKS), len(trials)
    offers = rng.permuted(np.tile(list(ODDS), (n, 1)), axis=1)
    schedule = trials.assign(left=offers[:, 0], right=offers[:, 1])
    seen = trials.assign(seen=(50 + 25 * np.sin(trials["trial"] / 9) + rng.normal(0, 8, n)).clip(0, 100).round())
    tables = {
        "people": people,
        "choices": rlmem.simulate_learning(schedule, "rstd", BINARY, truth, seed=seed).table,
        "continuous": rlmem.simulate_learning(schedule, "rstd", CONTINUOUS, truth, seed=seed).table,
        "estimates": rlmem.simulate_learning(seen, "td", ESTIMATES, truth, seed=seed).table,
    }

    own = rng.normal(size=(size, 4)).repeat(TRIALS, axis=0).T
    memory = trials.merge(people[["id", "trait"]]).assign(size=rng.beta(1.5, 3, n), valence=rng.choice([-1, 1], n))
    memory = memory.assign(kind=rng.choice(["face", "house", "tool"], n), studied=rng.integers(2, size=n))
    surprise = memory["size"] * (0.8 + 0.5 * own[1] + 0.3 * memory["trait"] * memory["valence"])
    memory["old"] = (rng.logistic(size=n) < 0.6 * own[0] + surprise).astype(int)
    memory["looking"] = memory["size"] * (1 + 0.4 * own[2]) + rng.normal(size=n)
    memory["rt"] = 0.2 * own[3] + 0.3 * surprise + 0.1 * memory["looking"] + rng.normal(1.5, 0.4, n)
    tables["memory"] = memory

    (folder / "learning").mkdir(parents=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    for name, table in tables["choices"].groupby("id"):
        table.to_csv(folder / f"learning/{name}.csv", index=False)
    (folder / "study.toml").write_text(STUDY)


def write_results(folder: Path) -> None:
    rlmem.run_study(folder / "study.toml", folder / "results", jobs=1)


class Inputs:
    """What the calls are given. Each is made when first needed, before the clock starts."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.study, self.results = folder, folder / "study.toml", folder / "results"
        self.people = self.table("people")

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.folder / f"{name}.csv")

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def learn(self, model: str, **settings: Any) -> Any:
        return rlmem.fit_learning(self.table("choices"), model, BINARY, **(settings or {"starts": 3, "jobs": 1}))

    @cached_property
    def memory(self) -> pd.DataFrame:
        return self.table("memory")

    @cached_property
    def rstd(self) -> Any:
        return self.learn("rstd")

    @cached_property
    def learners(self) -> list[Any]:
        return [self.learn("td"), self.rstd]

    @cached_property
    def hierarchies(self) -> list[Any]:
        return [self.learn(model, **SHORT_CHAINS) for model in ("td", "rstd")]

    @cached_property
    def recovery(self) -> Any:
        return rlmem.simulate_recovery(self.learners, len(self.people), starts=1, jobs=1)

    @cached_property
    def logistic(self) -> Any:
        return rlmem.mixed_model(MEMORY, self.memory, family="binomial")

    @cached_property
    def linear(self) -> Any:
        return rlmem.mixed_model(SPEED, self.memory)

    @cached_property
    def nested(self) -> list[Any]:
        return [rlmem.mixed_model(SPEED.replace("*", "+"), self.memory), self.linear]

    @cached_property
    def regressions(self) -> list[Any]:
        return [rlmem.regression(f"score ~ {terms}", self.people) for terms in ("age", "age + I(age^2) + trait")]

    @cached_property
    def steps(self) -> dict[str, Any]:
        data = self.memory[["id", "block", "trial", "old"]]
        steps = {"data": data, "learning": self.rstd, "columns": {"size": "abs(pe)"}}
        return steps | {"formula": "old ~ ai * size + (1 + size || id)", "family": "binomial"}

    @cached_property
    def pipeline(self) -> Any:
        return rlmem.pipeline_model(**self.steps)


def fitting(table: str, model: str, task: dict[str, Any], **settings: Any) -> Callable[[Inputs], dict[str, Any]]:
    return lambda s: {"data": s.table(table), "model": model, "task": task, "jobs": 1} | settings


def on_people(**arguments: Any) -> Callable[[Inputs], dict[str, Any]]:
    return lambda s: {"data": s.people} | arguments


def on_trials(**arguments: Any) -> Callable[[Inputs], dict[str, Any]]:
    return lambda s: {"data": s.memory} | arguments


def on_fit(name: str, **arguments: Any) -> Callable[[Inputs], dict[str, Any]]:
    return lambda s: {"fit": getattr(s, name)} | arguments


def rated(inputs: Inputs) -> dict[str, Any]:
    rating = pd.qcut(inputs.memory["looking"] + inputs.memory["studied"], 6, labels=False)
    columns = {"participant": "id", "item": "studied", "rating": "rating"}
    return {"data": inputs.memory.assign(rating=rating), "order": list(range(6))} | columns


# The function, what it is asked to do, and its arguments.
CASES: list[tuple[str, str, Callable[[Inputs], dict[str, Any]]]] = [
    ("read_table", "One file", lambda s: {"path": s.folder / "memory.csv"}),
    ("read_table", "A file a person", lambda s: {"path": s.folder / "learning/*.csv"}),
    ("join", "Trials", lambda s: {"data": s.memory, "other": s.table("choices"), "on": ["id", "trial"]}),
    ("fit_learning", "Two rates, binary outcomes", fitting("choices", "rstd", BINARY)),
    ("fit_learning", "Two rates, continuous outcomes", fitting("continuous", "rstd", CONTINUOUS)),
    ("fit_learning", "Kalman filter, estimates", fitting("estimates", "kalman", ESTIMATES)),
    ("fit_learning", "Hierarchical, 2 chains of 300", fitting("choices", "rstd", BINARY, **SHORT_CHAINS)),
    ("compare_learning", "2 models", lambda s: {"fits": s.learners}),
    ("winning_models", "2 models, 2 groups", lambda s: {"fits": s.hierarchies}),
    (
        "simulate_learning",
        "",
        lambda s: {"data": s.table("choices"), "model": "td", "task": BINARY, "parameters": {"alpha": 0.3, "beta": 5}},
    ),
    ("parameter_reliability", "Split-half", lambda s: {"fits": s.rstd, "jobs": 1}),
    (
        "model_selection",
        "2 models",
        lambda s: {"data": s.rstd.details["participants"], "columns": ["bic", "aic"], "measure": "bic"},
    ),
    ("predictive_check", "100 simulations", on_fit("rstd")),
    (
        "simulate_recovery",
        "2 models, as many people",
        lambda s: {"fits": s.learners, "people": len(s.people), "jobs": 1},
    ),
    ("parameter_recovery", "", lambda s: {"data": s.recovery}),
    ("model_recovery", "", lambda s: {"data": s.recovery}),
    (
        "trial_learning_rates",
        "",
        lambda s: (
            {"data": s.table("estimates"), "participant": "id", "estimate": "guess", "outcome": "seen"}
            | {"trial": "trial", "block": "block", "by": "group", "trim": [1, 99]}
        ),
    ),
    ("mixed_model", "Logistic", on_trials(formula=MEMORY, family="binomial")),
    ("mixed_model", "Linear", on_trials(formula=SPEED)),
    ("marginal_means", "Linear, 6 cells", on_fit("linear", factors=["kind", "group"])),
    ("marginal_contrasts", "Linear, 15 pairs", on_fit("linear", factors=["kind", "group"])),
    ("simple_slopes", "Linear", on_fit("linear", predictor="size", by="kind")),
    ("compare_models", "2 linear", lambda s: {"fits": s.nested}),
    ("explained_variance", "Logistic", on_fit("logistic")),
    ("parametric_bootstrap", "Linear, 100 resamples", on_fit("linear", resamples=100, jobs=1)),
    ("permutation_test", "Logistic, 39 permutations", on_fit("logistic", predictor="trait", permutations=39, jobs=1)),
    ("influence", "Linear", on_fit("linear", jobs=1)),
    ("power", "Logistic, 20 studies", on_fit("logistic", simulations=20, jobs=1)),
    ("pipeline_model", "Logistic", lambda s: s.steps),
    (
        "pipeline_power",
        "20 studies, a third as large",
        lambda s: {"fit": s.pipeline, "people": len(s.people) // 3, "simulations": 20, "jobs": 1},
    ),
    ("parameter_uncertainty", "10 draws", on_fit("pipeline", draws=10, jobs=1)),
    ("corrected_model", "Logistic", on_fit("pipeline", jobs=1)),
    ("describe", "Trials, by person", on_trials(columns=["rt", "old"], by="id")),
    ("d_prime", "", on_trials(participant="id", item="studied", response="old", by="kind")),
    ("t_test", "People", on_people(columns="score", group="group")),
    ("signed_rank_test", "People", on_people(columns="score")),
    ("rank_test", "People", on_people(columns="score", group="group")),
    ("correlation", "People, partial", on_people(x="trait", y="score", covariates="age")),
    ("compare_correlations", "People", on_people(x="score", y=["trait", "anxiety"])),
    ("regression", "People", on_people(formula="score ~ age + I(age^2) + trait")),
    ("compare_regressions", "2 models", lambda s: {"fits": s.regressions}),
    ("two_lines", "People", on_people(formula="score ~ age")),
    ("mediation", "Multilevel", on_trials(x="size", m="looking", y="rt", group="id")),
    ("mediation", "People", on_people(x="age", m="trait", y="score")),
    ("anova", "Linear", on_fit("linear")),
    ("repeated_anova", "Trials", on_trials(column="rt", participant="id", within="kind")),
    ("intraclass_correlation", "Trials", on_trials(column="rt", participant="id", occasion="block")),
    ("bayes_factor", "A correlation", lambda s: {"fit": rlmem.correlation(s.people, "trait", "score")}),
    ("equivalence_test", "Linear", on_fit("linear", bounds=0.1)),
    ("roc", "6 ratings", rated),
    ("unequal_variance", "6 ratings", rated),
    ("meta_analysis", "2 models", lambda s: {"fits": s.regressions, "term": "age"}),
    ("plot", "Coefficients", lambda s: {"source": s.logistic}),
    ("side_by_side", "2 models", lambda s: {"fits": s.nested}),
    (
        "init_study",
        "",
        lambda s: {"files": [s.folder / "learning", s.folder / "memory.csv"], "out": s.new_folder() / "s.toml"},
    ),
    ("check_study", "", lambda s: {"study": s.study}),
    ("run_study", "A fit, a join, 2 analyses", lambda s: {"study": s.study, "out": s.new_folder(), "jobs": 1}),
    ("specification_curve", "4 specifications", lambda s: {"study": s.study, "jobs": 1}),
    ("make_report", "2 results", lambda s: {"results": {"Learning": s.rstd, "Memory": s.logistic}}),
    ("load_results", "That study", lambda s: {"path": s.results}),
    (
        "save_report",
        "That study",
        lambda s: {"report": rlmem.load_results(s.results), "out": s.new_folder(), "jobs": 1},
    ),
]

NOT_TIMED = {
    "cluster": "it only connects to a scheduler",
    "compare_engines": "its time is R's; see benchmark_mixed.py",
    "reproduce": "see benchmark_commands.py",
} | dict.fromkeys(["LearningModel", "Parameter", "Result", "RlmemError", "Task"], "a declaration")
