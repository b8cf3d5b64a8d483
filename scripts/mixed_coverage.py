"""How often `mixed_model`'s 95% intervals cover the truth, and how often its tests find an effect that is not there.

    python scripts/mixed_coverage.py [--studies 2000] [--jobs N] [--inference classic] [--only TEXT]

A study has two groups of people with 24 trials each, and the model y ~ group * x. The SD of people is 0.8, that of
their slopes 0.4, and that of the 12 items in a crossed design 0.5. For a Gamma outcome all effects are a quarter.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import rlmem
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.seeds import stream

TRIALS, ITEMS = 24, 12
EFFECTS = {"group": 0.5, "x": 0.4, "group:x": 0.3}
RANDOM = {"intercept": "(1 | id)", "slope": "(1 + x | id)", "crossed": "(1 + x | id) + (1 | item)"}
# The family that is fitted, and how an outcome is drawn from the linear predictor.
OUTCOMES: dict[str, tuple[str, Callable]] = {
    "linear": ("gaussian", lambda eta, draw: draw.normal(eta)),
    "logistic": ("binomial", lambda eta, draw: draw.logistic(eta) > 0),
    "ordinal": ("ordinal", lambda eta, draw: np.searchsorted([-1, 0.2, 1.3], draw.logistic(eta))),
    "Poisson": ("poisson", lambda eta, draw: draw.poisson(np.exp(eta))),
    "overdispersed Poisson": ("poisson", lambda eta, draw: draw.poisson(np.exp(draw.normal(eta, 0.7)))),
    "overdispersed binomial": ("binomial", lambda eta, draw: draw.binomial(10, _shares(eta, 5, draw))),
    "negative binomial": ("negative_binomial", lambda eta, draw: draw.poisson(draw.gamma(2, np.exp(eta) / 2))),
    "Gamma": ("gamma", lambda eta, draw: draw.gamma(8, np.exp(eta / 4) / 8)),
    "beta": ("beta", lambda eta, draw: _shares(eta, 10, draw)),
}
GRID = [
    *((outcome, design, 12) for outcome in ("linear", "logistic", "ordinal", "Poisson") for design in RANDOM),
    *((outcome, design, 12) for outcome in ("negative binomial", "Gamma", "beta") for design in ("slope", "crossed")),
    ("overdispersed Poisson", "intercept", 12),
    ("overdispersed binomial", "intercept", 12),
    *((outcome, "slope", 30) for outcome in ("logistic", "ordinal")),
]


def _shares(eta: np.ndarray, precision: float, draw: np.random.Generator) -> np.ndarray:
    return draw.beta(precision * special.expit(eta), precision * special.expit(-eta)).clip(1e-12, 1 - 1e-12)


def layout(people: int, draw: np.random.Generator) -> pd.DataFrame:
    person, trial = np.divmod(np.arange(people * TRIALS), TRIALS)
    columns = {"id": person, "item": trial % ITEMS, "group": person % 2 - 0.5, "x": draw.normal(size=len(person))}
    return pd.DataFrame(columns | {"cue": np.where(trial < TRIALS / 2, "gain", "loss")})


def covered(cell: tuple[str, str, int], inference: str, draw: np.random.Generator) -> list[bool]:
    outcome, design, people = cell
    data, (family, make) = layout(people, draw), OUTCOMES[outcome]
    level, slope = draw.multivariate_normal([0, 0], [[0.64, 0.096], [0.096, 0.16]], people).T[:, data["id"]]
    eta = (
        0.3 + level + EFFECTS["group"] * data["group"] + (EFFECTS["x"] + EFFECTS["group:x"] * data["group"]) * data["x"]
    )
    if design != "intercept":
        eta += slope * data["x"]
    if design == "crossed":
        eta += draw.normal(0, 0.5, ITEMS)[data["item"]]
    data["y"] = make(eta.to_numpy(), draw)
    left = "cbind(y, 10 - y)" if outcome == "overdispersed binomial" else "y"
    fit = rlmem.mixed_model(f"{left} ~ group * x + {RANDOM[design]}", data, family, inference=inference)
    table, truth = fit.table.set_index("term").loc[list(EFFECTS)], np.array(list(EFFECTS.values()))
    truth = truth / 4 if outcome == "Gamma" else truth
    return [*((table["ci_low"] < truth) & (truth < table["ci_high"])), fit.summary["converged"]]


def null_study(outcome: str, draw: np.random.Generator, first_cue: float = 0, second_cue: float = 0) -> pd.DataFrame:
    """No fixed effect. People's deviations under each cue are these multiples of one standard normal value."""
    data = layout(12, draw)
    level, change = draw.normal(size=(2, 12))[:, data["id"]]
    eta = 0.8 * level + change * np.where(data["cue"] == "gain", first_cue, second_cue)
    return data.assign(y=OUTCOMES[outcome][1](eta, draw))


def compared(outcome: str, inference: str, draw: np.random.Generator) -> list[bool]:
    fit = partial(rlmem.mixed_model, data=null_study(outcome, draw), family=OUTCOMES[outcome][0], inference=inference)
    return [rlmem.compare_models([fit("y ~ 1 + (1 | id)"), fit("y ~ group + (1 | id)")]).table["p"][1] < 0.05]


def three_groups(outcome: str, inference: str, draw: np.random.Generator) -> list[bool]:
    data, family = null_study(outcome, draw), OUTCOMES[outcome][0]
    fit = rlmem.mixed_model("y ~ factor(id %% 3) + (1 | id)", data, family, inference=inference)
    return [rlmem.anova(fit).table["p"][0] < 0.05]


def with_cue(random: str, inference: str, draw: np.random.Generator) -> list[bool]:
    """People differ most under the reference level. A test that a missing slope ends does not count."""
    row = rlmem.mixed_model(f"y ~ cue + {random}", null_study("linear", draw, 0.6, 0), inference=inference).table.loc[1]
    return [row["p"] < 0.05 and "p_with_slope" not in row]


TESTS = {
    "`compare_models`, between people, linear": partial(compared, "linear"),
    "`compare_models`, between people, logistic": partial(compared, "logistic"),
    "`anova` of three groups, logistic": partial(three_groups, "logistic"),
    "`(1 + cue \\|\\| id)` with a text factor": partial(with_cue, "(1 + cue || id)"),
    "`(1 \\| id)` where the slope varies": partial(with_cue, "(1 | id)"),
}


def one_study(study: Callable, name: str, inference: str, number: int) -> list[bool] | None:
    try:
        return study(inference, stream(1, name, number))
    except rlmem.RlmemError:
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--inference", default="small_sample")
    parser.add_argument("--only", default="", help="run the rows that have this text")
    options = parser.parse_args()
    grid = {" | ".join(map(str, cell)): partial(covered, cell) for cell in GRID}
    tables = {
        "Outcome | Random effects | People | Between | Within | Cross-level | Converged": grid,
        "Test, with 12 people | False positives": TESTS,
    }
    for heading, rows in tables.items():
        print(f"\n| {heading} | Refused |\n{'|---' * (heading.count('|') + 2)}|")
        for name in (name for name in rows if options.only in name):
            study = partial(one_study, rows[name], name, options.inference)
            answers = run_tasks(study, range(options.studies), jobs=options.jobs)
            shares = np.mean([answer for answer in answers if answer is not None], axis=0)
            print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} | {answers.count(None)} |", flush=True)
    print(f"\nA true 95% is measured with a standard error of {np.sqrt(0.95 * 0.05 / options.studies):.1%}.")


if __name__ == "__main__":
    main()
