"""How often the classical analyses find an effect that is not there, by default and in the old way. Prints Markdown.

python scripts/classical_error_rates.py [--studies 1000] [--only WORD] [--jobs N]
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import rlmem
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.seeds import DEFAULT_SEED, stream

CLASSIC, BY_ROW = {"inference": "classic"}, {"participant": False}
NEW_TO_OLD = np.linspace(-0.5, 1.5, 5)  # the criteria between six ratings


class Case(NamedTuple):
    """`errs` says whether the analysis of one simulated study is wrong. `naive` are the options to compare with."""

    topic: str
    name: str
    simulate: Callable[[np.random.Generator], pd.DataFrame]
    errs: Callable[..., bool]
    naive: dict | None = None


def trials(random: np.random.Generator, people: int, fewest: int = 40, most: int = 40) -> pd.DataFrame:
    """Nothing has an effect on average, but people differ in their levels and their slopes."""
    person = np.repeat(np.arange(people), random.integers(fewest, most, people, endpoint=True))
    level, slope, trait, other, usual_x = random.normal(size=(5, people))[:, person]
    x = usual_x / 2 + random.normal(size=len(person))
    y = level + slope * x / 2 + random.normal(size=len(person))
    columns = {"x": x, "y": y, "trait": trait, "other": other, "arm": person % 3 == 0, "site": (person % 3).astype(str)}
    return pd.DataFrame({"id": person, **columns})


def plateau(
    random: np.random.Generator, people: int, knee: float, noise: float, rows: int = 1, within: bool = False
) -> pd.DataFrame:
    person = np.repeat(np.arange(people), rows)
    x = random.uniform(size=len(person)) if within else random.uniform(size=people)[person]
    y = np.minimum(x, knee) + noise * random.normal(size=len(x))
    if rows > 1:
        level, slope = noise * random.normal(size=(2, people))[:, person]
        y += level + (4 * slope * x if within else 0)
    return pd.DataFrame({"id": person, "x": x, "y": y})


def curved(random: np.random.Generator, people: int, rows: int, bend: float) -> pd.DataFrame:
    """m and y each bend over x, and m has no effect on y."""
    person = np.repeat(np.arange(people), rows)
    x = np.tile(np.arange(rows) % 14 + 1.0, people) if rows > 1 else random.uniform(1, 14, people)
    shape = bend * np.exp(-(x - 1) / 2)
    own = random.normal(1, 0.3, (2, people))[:, person] if rows > 1 else (1, 1)
    noise = random.normal(size=(2, len(x)))
    return pd.DataFrame({"id": person, "x": x, "m": x / 5 - own[0] * shape + noise[0], "y": own[1] * shape + noise[1]})


def repeated(random: np.random.Generator, people: int) -> pd.DataFrame:
    """Four levels whose variances grow, in groups of unequal size."""
    y = (random.normal(size=(people, 4)) * [1, 0.3, 1, 3]).cumsum(axis=1)
    person = np.repeat(np.arange(people), 4)
    return pd.DataFrame({"id": person, "time": np.tile(range(4), people), "y": y.ravel(), "arm": person % 3 == 0})


def ratings(random: np.random.Generator, people: int, items: int) -> pd.DataFrame:
    """Old items have a mean strength of 1 and an SD of 1.25."""
    old = np.tile([1, 0], people * items)
    rating = np.searchsorted(NEW_TO_OLD, random.normal(old, 1 + old / 4))
    return pd.DataFrame({"id": np.repeat(range(people), 2 * items), "old": old, "rating": rating})


def rejects(analysis: Callable, *arguments: object, row: int = -1, **settings: object) -> Callable[..., bool]:
    return lambda data, **options: analysis(data, *arguments, **settings, **options).table["p"].iloc[row] < 0.05


def regression(data: pd.DataFrame, formula: str, **options: object) -> rlmem.Result:
    return rlmem.regression(formula, data, **options)


def misses(table: pd.DataFrame, term: str, truth: float) -> bool:
    row = table.set_index("term").loc[term]
    return not row["ci_low"] <= truth <= row["ci_high"]


def on_trial_rows() -> Iterator[Case]:
    def factor(data: pd.DataFrame, **options: object) -> bool:
        return regression(data, "y ~ x + site", **options).details["sequential"]["p"].iloc[-1] < 0.05

    def t_test(data: pd.DataFrame, participant: str | bool = "id") -> bool:
        return rlmem.t_test(data, "y", group="arm", participant=participant).table["p"][0] < 0.05

    tests = {
        "`t_test`, between people": t_test,
        "`regression`, between people": rejects(regression, "y ~ x + arm"),
        "`regression`, within people": rejects(regression, "y ~ trait + x"),
        "`regression`, F of three groups": factor,
        "`correlation`, between people": rejects(rlmem.correlation, "trait", "y"),
        "`correlation`, within people": rejects(rlmem.correlation, "x", "y"),
        "`compare_correlations`": rejects(rlmem.compare_correlations, "y", ["trait", "other"]),
    }
    for name, errs in tests.items():
        yield Case("Trial rows", f"{name}: 12 people, 40 trials", partial(trials, people=12), errs, BY_ROW)
        yield Case(
            "Trial rows", f"{name}: 30 people, 5 to 60 trials", partial(trials, people=30, fewest=5, most=60), errs
        )


def on_other_families() -> Iterator[Case]:
    def outcomes(random: np.random.Generator, people: int, rows: int) -> pd.DataFrame:
        """Counts and successes vary from person to person more than their families allow."""
        data = trials(random, people, rows, rows)
        latent = data["y"] if rows > 1 else random.logistic(size=people)
        own = random.normal(0, 0.6, len(data))
        counts = {"count": random.poisson(5 * np.exp(own)), "hits": random.binomial(40, expit(own))}
        return data.assign(old=latent > 0, rating=np.searchsorted([-1, 0, 1], latent), **counts)

    people, repeated_rows = partial(outcomes, people=30, rows=1), partial(outcomes, people=12, rows=40)
    for name, simulate, formula, family, naive in [
        ("logistic, 30 people", people, "old ~ x", "binomial", None),
        ("ordinal, 30 people", people, "rating ~ x", "ordinal", None),
        ("overdispersed counts, 30 people", people, "count ~ arm", "poisson", CLASSIC),
        ("overdispersed hits out of 40, 30 people", people, "cbind(hits, 40 - hits) ~ arm", "binomial", CLASSIC),
        ("logistic, between 12 people, 40 trials", repeated_rows, "old ~ arm", "binomial", BY_ROW),
        ("ordinal, within 12 people, 40 trials", repeated_rows, "rating ~ x", "ordinal", BY_ROW),
    ]:
        yield Case("Other families", name, simulate, rejects(regression, formula, family=family), naive)


def on_plateaus() -> Iterator[Case]:
    def finds_u(data: pd.DataFrame, **options: object) -> bool:
        return rlmem.two_lines("y ~ x", data, **options).summary["u_shaped"]

    for people, knee, noise in [
        (15, 0.4, 0.03),
        (30, 0.4, 0.07),
        (30, 0.25, 0.03),
        (100, 0.25, 0.04),
        (500, 0.2, 0.04),
    ]:
        simulate = partial(plateau, people=people, knee=knee, noise=noise)
        yield Case("Two lines", f"{people} people, flat from {knee:.0%} of x", simulate, finds_u, CLASSIC)
    for within, words in ((False, "between"), (True, "within")):
        simulate = partial(plateau, people=30, knee=0.4, noise=0.07, rows=20, within=within)
        yield Case("Two lines", f"30 people, 20 trials, x {words} people", simulate, finds_u, CLASSIC | BY_ROW)


def on_curves() -> Iterator[Case]:
    for people, rows, bend in [(30, 1, 4), (100, 1, 2), (100, 1, 4), (30, 14, 1), (30, 14, 3), (30, 140, 3)]:
        errs = rejects(rlmem.mediation, "x", "m", "y", **({"group": "id"} if rows > 1 else {"resamples": 2000}))
        size = f"{people} people, {rows} trials" if rows > 1 else f"{people} people"
        yield Case(
            "Mediation",
            f"{size}, bend of {bend} SD",
            partial(curved, people=people, rows=rows, bend=bend),
            errs,
            CLASSIC,
        )


def others() -> Iterator[Case]:
    twelve = partial(repeated, people=12)
    anova = partial(rejects, rlmem.repeated_anova, "y", participant="id", within="time")
    yield Case("Others", "`repeated_anova`, 12 people, no sphericity", twelve, anova(), {"correction": "none"})
    yield Case("Others", "the same in groups of 4 and 8", twelve, anova(between="arm", row=1), {"correction": "none"})

    def pairs(random: np.random.Generator) -> pd.DataFrame:
        x, noise = random.normal(size=(2, 100))
        return pd.DataFrame({"x": x, "y": 0.4 * x + np.sqrt(1 - 0.4**2) * noise})

    def equivalent(test: Callable) -> Callable[..., bool]:
        return lambda data: rlmem.equivalence_test(test(data), 0.4).table["p"][0] < 0.05

    yield Case(
        "Others", "`equivalence_test`, mean on the bound", pairs, equivalent(lambda d: rlmem.t_test(d + 0.4, "x"))
    )
    yield Case(
        "Others", "`equivalence_test`, r on the bound", pairs, equivalent(lambda d: rlmem.correlation(d, "x", "y"))
    )

    def sessions(random: np.random.Generator) -> pd.DataFrame:
        y = random.normal(size=(20, 1)) + random.normal(size=(20, 2)) + [0, 0.3]
        return pd.DataFrame({"id": np.repeat(range(20), 2), "session": [1, 2] * 20, "y": y.ravel()})

    def icc(data: pd.DataFrame) -> bool:
        return misses(
            rlmem.intraclass_correlation(data, "y", participant="id", occasion="session").table, "ICC(C,1)", 0.5
        )

    yield Case("Others", "the interval of ICC(C,1) misses, 20 people", sessions, icc)
    old, new = (np.diff(ndtr((NEW_TO_OLD - mean) / sd), prepend=0, append=1) for mean, sd in ((1, 1.25), (0, 1)))
    truths = {"AUC": old @ (new.cumsum() - new / 2), "d_a": np.sqrt(2 / (1 + 1.25**2)), "slope": 0.8}
    for analysis, term in ((rlmem.roc, "AUC"), (rlmem.unequal_variance, "d_a"), (rlmem.unequal_variance, "slope")):

        def errs(data: pd.DataFrame, analysis: Callable = analysis, term: str = term) -> bool:
            return misses(
                analysis(data, participant="id", item="old", rating="rating").details["means"], term, truths[term]
            )

        yield Case(
            "Others", f"that of mean {term}, 12 people, 60 + 60 items", partial(ratings, people=12, items=60), errs
        )


def study(case: Case, number: int) -> list[float]:
    """Whether the default and the naive analysis err. A refusal is blank."""
    data, outcomes = case.simulate(stream(DEFAULT_SEED, case.name, number)), [np.nan, np.nan]
    for place, options in enumerate([{}, case.naive]):
        if options is not None:
            with suppress(rlmem.RlmemError):
                outcomes[place] = case.errs(data, **options)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--only", default="", help="the cases with this word in their topic or name")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    topic = None
    for case in (*on_trial_rows(), *on_other_families(), *on_plateaus(), *on_curves(), *others()):
        if arguments.only.lower() not in f"{case.topic} {case.name}".lower():
            continue
        if topic != case.topic:
            topic = case.topic
            print(f"\n| {topic} | Default | Naive | Refused |\n|---|---|---|---|")
        found = pd.DataFrame(
            run_tasks(partial(study, case), range(arguments.studies), jobs=arguments.jobs), dtype=float
        )
        rates = ["" if np.isnan(rate) else f"{rate:.1%}" for rate in found.mean()]
        print(f"| {case.name} | {' | '.join(rates)} | {found[0].isna().sum()} |", flush=True)
    print(f"\nThe Monte Carlo SE at 5% is {np.sqrt(0.05 * 0.95 / arguments.studies):.1%}.")


if __name__ == "__main__":
    main()
