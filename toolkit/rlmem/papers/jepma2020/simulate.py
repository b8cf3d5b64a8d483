"""Made-up adults and adolescents in the paper's two tasks. The generating values are our choice, not its estimates."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import rlmem
from rlmem.core.seeds import DEFAULT_SEED, stream

# How many people have each age: the paper's group sizes, ranges, means and adolescent subgroups.
AGES = {18: 2, 19: 3, 20: 4, 21: 5, 22: 5, 23: 4, 24: 3, 25: 3, 26: 2, 27: 1, 28: 2, 29: 1, 12: 6, 13: 3, 14: 8, 15: 8}
WOMEN = {"adults": 27, "adolescents": 16}
# Each parameter's median in adults and in adolescents, its SD between people, and the scale on which it is normal.
GENERATING = pd.DataFrame(
    [
        ("drift", 0.005, 0.1, 0.8, "log"),
        ("initial_variance", 200, 200, 0.5, "log"),
        ("sigma", 1.2, 1.6, 0.25, "log"),
        ("kappa", 0.8, None, 0.5, "logit"),
        ("eta", 0.3, None, 0.5, "logit"),
        ("initial_associability", 0.8, None, 0.5, "logit"),
        ("alpha_pos", None, 0.5, 0.9, "logit"),
        ("alpha_neg", None, 0.4, 0.9, "logit"),
        ("theta", 0.22, 0.11, 0.4, "logit"),
        ("c", 0.75, 0.45, 0.25, "plain"),
        ("certainty_start", 2.5, 2.5, 0.8, "plain"),
        ("certainty_rise", 5, 5, 1, "plain"),
    ],
    columns=["parameter", "adults", "adolescents", "sd", "scale"],
)
SCALES = {"log": (np.log, np.exp), "logit": (logit, expit), "plain": (np.positive, np.positive)}
DRIFT_PER_YEAR = 0.5  # adolescents' drift halves with each year of age, and has its median at 14
NOISE_EFFECT, RATING_SD, RATING_PHI = 0.1, 1.0, 0.5
# The chance that an estimate is typed as 0 or with a digit too many, and that it loses its first digit.
INVALID = {"adults": 0.003, "adolescents": 0.009}
SHORTENED = 0.001

TASK = {"participant": "id", "trial": "trial", "reset": "block", "outcome": "outcome", "outcome_range": [0, 100]}
ESTIMATION = TASK | {"estimate": "estimate"}
CHOICE = TASK | {"choice": "choice", "choices": ["left", "right"]}
CHOICE_MODELS = {"adults": "pearce_hall", "adolescents": "rstd"}
KINDS = ("true_", "fitted_")
COLUMNS = {
    "participants": ["id", "age", "female"],
    "estimation": ["id", "block", "trial", "noise_sd", "block_mean", "estimate", "certainty", "outcome"],
    "choice": ["id", "block", "trial", "mean_left", "mean_right", "choice", "outcome"],
}


def generating() -> pd.DataFrame:
    return GENERATING


def people(seed: int) -> pd.DataFrame:
    """Each person's age, sex and true parameters."""
    random = stream(seed, "people")
    age = np.repeat(list(AGES), list(AGES.values()))
    table = pd.DataFrame({"id": [f"sim{number:02}" for number in range(1, len(age) + 1)], "age": age})
    table["age_group"] = np.where(age < 18, "adolescents", "adults")
    turn = table.sample(frac=1, random_state=random).groupby("age_group").cumcount().sort_index()
    table["female"] = (turn < table.age_group.map(WOMEN)).astype(int)
    for row in GENERATING.itertuples():
        there, back = SCALES[row.scale]
        table[row.parameter] = back(random.normal(there(np.where(age < 18, row.adolescents, row.adults)), row.sd))
    return table.assign(drift=table.drift * np.where(age < 18, DRIFT_PER_YEAR ** (age - 14), 1))


def estimation(people: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Ten blocks of 15 estimates by a Kalman filter, with certainty ratings and typing errors."""
    random = stream(seed, "estimation")
    trials, person, block = _schedule(people, blocks=10, length=15)
    own = people.iloc[person].reset_index(drop=True)
    trials["noise_sd"] = np.where((trials.block <= 5) == (person % 2 == 0), 4, 8)
    trials["block_mean"] = random.integers(20, 81, block.max() + 1)[block]
    trials["outcome"] = _points(random.normal(trials.block_mean, trials.noise_sd))
    meant = _points(rlmem.simulate_learning(trials, "kalman", ESTIMATION, people, seed=seed).table.estimate)

    chance, limit = random.random(len(trials)), own.age_group.map(INVALID)
    too_long = np.where(meant > 10, 10 * meant + meant % 10, 0)
    slips = [chance < limit / 3, chance < limit, chance < limit + SHORTENED]
    trials["estimate"] = np.select(slips, [0, too_long, meant % 10], meant)
    trials["mistyped"] = np.select(slips[1:], ["invalid", "shortened"], "no")

    rise = own.certainty_rise * np.where(trials.noise_sd == 4, 1 + NOISE_EFFECT, 1 - NOISE_EFFECT)
    trials["true_certainty"] = own.certainty_start + rise * (1 - 1 / np.sqrt(trials.trial))
    lags = np.abs(np.subtract.outer(range(15), range(15)))
    errors = random.multivariate_normal(np.zeros(15), RATING_PHI**lags, block.max() + 1, method="cholesky").ravel()
    trials["certainty"] = (trials.true_certainty + RATING_SD * errors).round().clip(0, 10).astype(int)
    return trials


def choice(people: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Eight blocks of 20 choices, by each age group's winning model with a dynamic softmax."""
    random = stream(seed, "choice")
    trials, _, block = _schedule(people, blocks=8, length=20)
    gaps = random.permuted(np.tile([-20, -10, 10, 20], (len(people), 2)), axis=1).ravel()
    anchors = random.choice([40, 50, 60], len(gaps))
    trials[["mean_left", "mean_right"]] = random.permuted(np.column_stack([anchors, anchors + gaps]), axis=1)[block]
    trials[["left", "right"]] = _points(random.normal(trials[["mean_left", "mean_right"]], 8))
    task = CHOICE | {"payoffs": {"left": "left", "right": "right"}}
    played = [
        rlmem.simulate_learning(
            trials[trials.id.isin(members.id)],
            CHOICE_MODELS[group],
            task,
            members,
            response="dynamic_softmax",
            bounds={"theta": [1e-6, 1]},
            seed=seed,
        ).table
        for group, members in people.groupby("age_group", sort=False)
    ]
    return pd.concat(played, ignore_index=True).astype({"outcome": int})[COLUMNS["choice"]]


def write_files(folder: str | os.PathLike[str], seed: int = DEFAULT_SEED) -> None:
    """Write the simulated people as the files that `--data` reads: a model for laying out real ones."""
    everyone = people(seed)
    for task in (estimation, choice):
        (Path(folder) / task.__name__).mkdir(parents=True)
        for name, trials in task(everyone, seed).groupby("id"):
            trials[COLUMNS[task.__name__]].to_csv(Path(folder) / task.__name__ / f"{name}.csv", index=False)
    everyone[COLUMNS["participants"]].to_csv(Path(folder) / "participants.csv", index=False)


def true_choices(people: pd.DataFrame, choices: pd.DataFrame) -> pd.DataFrame:
    """Each person's mean probability of their own choices, at their true parameters."""
    fits = [
        rlmem.fit_learning(
            choices[choices.id.isin(members.id)],
            CHOICE_MODELS[group],
            CHOICE,
            response="dynamic_softmax",
            bounds={"theta": [1e-6, 1]},
            parameters=members,
        )
        for group, members in people.groupby("age_group", sort=False)
    ]
    return people.merge(pd.concat(fit.details["participants"][["id", "mean_probability"]] for fit in fits))


def true_rates(people: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """The Kalman gain on each trial, at the true parameters."""
    task = ESTIMATION | {"trust": ["estimate"]}  # the slips are simulated, and the gain does not depend on them
    return rlmem.fit_learning(trials, "kalman", task, parameters=people).details["trials"]


def true_certainty_terms(ratings: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """The certainty model's terms, from the ratings before error and rounding."""
    exact = ratings.merge(trials[["id", "block", "trial", "true_certainty"]])
    terms = rlmem.regression("true_certainty ~ (linear + quadratic) * noise * adolescent", exact).table
    return terms[["term", "estimate"]].rename(columns={"estimate": "true"})


def pairs(truth: pd.DataFrame, kalman: pd.DataFrame, pearce_hall: pd.DataFrame, rstd: pd.DataFrame) -> pd.DataFrame:
    """A row for each person and task: `true_` values beside those `fitted_` with the model that generated them."""
    fits = [
        kalman.groupby("id", as_index=False).mean(numeric_only=True).assign(generating="kalman"),  # over noise levels
        pearce_hall[pearce_hall.id.isin(truth.id[truth.age_group == "adults"])].assign(generating="pearce_hall"),
        rstd[rstd.id.isin(truth.id[truth.age_group == "adolescents"])].assign(generating="rstd"),
    ]
    tables = []
    for fit in fits:
        names = [name for name in [*GENERATING.parameter, "mean_probability"] if name in fit]
        true = truth.set_index(["id", "age_group"])[names].add_prefix("true_").reset_index()
        tables.append(true.merge(fit.set_index(["id", "generating"])[names].add_prefix("fitted_").reset_index()))
    return pd.concat(tables, ignore_index=True)


def known(pairs: pd.DataFrame, trials: pd.DataFrame, rated: pd.DataFrame) -> pd.DataFrame:
    """True and recovered values in each age group: medians of parameters, and what the paper prints of them."""
    rows = []
    for group, own in pairs.groupby("age_group", observed=True):
        sides = [own.filter(regex=f"^{kind}").rename(columns=lambda name: name.partition("_")[2]) for kind in KINDS]
        names = [name for name in GENERATING.parameter if name in sides[0] and sides[0][name].notna().any()]
        rows += [(name, group, *(side[name].median() for side in sides)) for name in names]
        rows.append(("Mean choice probability", group, *(side.mean_probability.mean() for side in sides)))
        if "alpha_pos" in names:
            rows.append(
                ("People with α+ above α−", group, *((side.alpha_pos > side.alpha_neg).sum() for side in sides))
            )
            rows.append(
                ("People with α+ below α−", group, *((side.alpha_pos < side.alpha_neg).sum() for side in sides))
            )
        typed, counted = trials[trials.id.isin(own.id)], rated[rated.id.isin(own.id)]
        invalid = [typed.mistyped == "invalid", counted.status == "invalid_estimate"]
        rows.append(("Invalid estimates (%)", group, *(100 * found.mean() for found in invalid)))
    return pd.DataFrame(rows, columns=["quantity", "age_group", "true", "recovered"])


def true_models(fits: dict[str, rlmem.Result]) -> rlmem.Result:
    """Each cell's generating model, beside the winners by DIC and WAIC."""
    estimates, choices = (fit.details["winners"] for fit in fits.values())
    cells = [
        estimates.assign(task="estimates", generated_by="kalman"),
        choices.assign(task="choices", generated_by=[f"{CHOICE_MODELS[group]}_dynamic" for group in choices.age_group]),
    ]
    table = pd.concat(cells, ignore_index=True).rename(columns={"best": "best_by_dic"})
    sentences = []
    for criterion, column in {"DIC": "best_by_dic", "WAIC": "best_by_waic"}.items():
        missed = table[table[column] != table.generated_by]
        sentences.append(f"{criterion} finds the generating model in {len(table) - len(missed)} of {len(table)} cells.")
        sentences += [
            f'For the {row["task"]} of {row["cell"]}, it misses "{row["generated_by"]}" and gives "{row[column]}".'
            for _, row in missed.iterrows()
        ]
    shown = table[["task", "cell", "generated_by", "best_by_dic", "best_by_waic"]]
    return rlmem.Result(table=shown, summary={"conclusion": " ".join(sentences)})


def _schedule(people: pd.DataFrame, blocks: int, length: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Everyone's trials, with each row's person and block counted from 0 over the whole table."""
    levels = [people.id, range(1, blocks + 1), range(1, length + 1)]
    trials = pd.MultiIndex.from_product(levels, names=["id", "block", "trial"]).to_frame(index=False)
    block = np.arange(len(trials)) // length
    return trials, block // blocks, block


def _points(values: np.ndarray) -> np.ndarray:
    return np.clip(np.round(np.asarray(values)), 1, 100).astype(int)
