"""Bias, coverage and false positives of `corrected_model`, beside plugging in, in simulated studies.

    python scripts/corrected_coverage.py                      # every case, with the numbers of studies in the docs
    python scripts/corrected_coverage.py linear_60 --studies 50

To save time each draw's table is made directly, and not by joins. The first study checks that this changes nothing.
"""

import argparse
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import rlmem
from link_cases import COLUMNS, TASK, Case, study
from rlmem.pipeline.recipe import Recipe

FORMULA = "y ~ (ai + age) * size * valence + (1 | id)"
RICH = "y ~ (ai + age) * size * valence + (1 + size:valence || id) + (1 | item)"
EFFECT, AGE = "ai:size:valence", "age:size:valence"
AGED = Case(age=0.5)
CASES = {
    "linear_60": (AGED, FORMULA, 300),
    "linear_300": (replace(AGED, people=300), FORMULA, 600),
    "logistic_150": (replace(AGED, people=150, family="binomial"), FORMULA, 1000),
    "no_effect": (replace(AGED, effect=0), FORMULA, 100),
    "slopes_and_items": (replace(AGED, slope_sd=0.5, item_sd=0.4), RICH, 80),
    "40_trials": (replace(AGED, trials=40), FORMULA, 80),
    "skewed": (replace(AGED, shape="skewed"), FORMULA, 60),
    "two_peaks": (replace(AGED, shape="two_peaks"), FORMULA, 40),
    "sticky_people": (replace(AGED, stickiness=0.5), FORMULA, 40),
    "taste_for_risk": (replace(AGED, taste_sd=1), FORMULA, 40),
    "taste_modelled": (replace(AGED, taste_sd=1, extras=("bias:risky",)), FORMULA, 40),
}


@dataclass(frozen=True, eq=False)
class DirectRecipe(Recipe):
    def data_at(self, fit: Any, parameters: Any, changed: Any) -> pd.DataFrame:
        by_person, by_trial = fit.columns_at(parameters)
        columns = dict(self.data.items())
        person = columns["id"].to_numpy() - 1
        pe = by_trial["pe"][fit.trials.batch.edges[person] + columns["trial"].to_numpy() - 1]
        fresh = {"ai": by_person["ai"][person], "size": np.abs(pe), "valence": np.where(pe > 0, 1.0, -1.0)}
        return pd.DataFrame(columns | fresh, copy=False)


def analysed(case: Case, formula: str, seed: int, check: bool) -> pd.DataFrame:
    learning, memory = study(case, seed)
    fit = rlmem.fit_learning(learning, "rstd", TASK, extras=case.extras, starts=3, jobs=1)
    plugged = rlmem.pipeline_model(
        formula, memory.drop(columns=["true_ai", "true_pe"]), fit, columns=COLUMNS, family=case.family
    )
    plugged = replace(plugged, with_slopes=())
    corrected = rlmem.corrected_model(replace(plugged, recipe=DirectRecipe(**vars(plugged.recipe))), seed=seed, jobs=1)
    if check:
        pd.testing.assert_frame_equal(corrected.table, rlmem.corrected_model(plugged, seed=seed, jobs=1).table)
    tables = [plugged.table.assign(how="plugged in"), corrected.table.assign(how="corrected")]
    return pd.concat(tables).assign(seed=seed, converged=corrected.summary["converged"])


def share(hits: pd.Series) -> str:
    return f"{100 * hits.mean():.1f} ± {100 * hits.sem():.1f}"


def summarised(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    found = {}
    for how, own in rows.groupby("how", sort=False):
        effect, age = own[own.term == EFFECT], own[own.term == AGE]
        found[how] = {
            "mean": f"{effect.estimate.mean():.3f} ± {effect.estimate.sem():.3f}",
            "SE / SD": round(np.sqrt(np.mean(effect.se**2)) / effect.estimate.std(), 2),
            "coverage %": share(effect.ci_low.le(case.effect) & effect.ci_high.ge(case.effect)),
            "significant %": share(effect.p < 0.05),
            "age significant %": share(age.p < 0.05),
            "open": int(np.isinf(effect.ci_high - effect.ci_low).sum()),
            "unconverged": int((~effect.converged).sum()),
        }
    return pd.DataFrame(found).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--studies", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--save", help="a folder for every study's tests")
    arguments = parser.parse_args()
    for name in arguments.cases:
        case, formula, usual = CASES[name]
        first, start = 10_000 * list(CASES).index(name) + arguments.first_seed, time.process_time()
        seeds = range(first, first + (arguments.studies or usual))
        rows = pd.concat([analysed(case, formula, seed, seed == first) for seed in seeds], ignore_index=True)
        if arguments.save:
            rows.to_csv(f"{arguments.save}/{name}_{first}.csv", index=False)
        print(f"{name}: {len(seeds)} studies, {time.process_time() - start:.0f} s of CPU")
        print(summarised(case, rows).to_string(), flush=True)


if __name__ == "__main__":
    main()
