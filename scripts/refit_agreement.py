"""Check the short cuts of refitting against full fits, on simulated studies.

    python scripts/refit_agreement.py [--resamples 300] [--only refits|influence]

The first table sets the compiled search for small linear refits against the general one. The second sets the
approximate rows of `influence` against exact refits without each participant. Takes about 4 minutes.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import rlmem
from mixed_cases import simulate_case
from rlmem.core.seeds import stream
from rlmem.mixed import native
from rlmem.mixed.fit.prediction import draw

# Each study's random terms, rows for each person, and SDs of the intercept and the slopes.
SMALL_STUDIES = {
    "Intercept": ("intercept", [15] * 20, 0.7, 0),
    "Intercept near 0": ("intercept", [15] * 20, 0.1, 0),
    "Intercept, large": ("intercept", [15] * 20, 10, 0),
    "Slope": ("slope", [15] * 20, 0.7, 0.3),
    "Slope, both near 0": ("slope", [15] * 20, 0.15, 0.1),
    "Two slopes": ("two slopes", [15] * 20, 0.7, 0.3),
    "Uncorrelated slopes": ("uncorrelated", [15] * 20, 0.7, 0.2),
    "Crossed slopes": ("crossed slopes", [15] * 20, 0.7, 0.3),
    "Nested": ("nested", [15] * 20, 0.4, 0),
    "Slope, 8 unequal people": ("slope", [2, 2, 3, 5, 9, 20, 40, 60], 0.5, 0.4),
    "Slope, 4 rows each": ("slope", [4] * 30, 0.7, 0.4),
}
# Each study's family, random terms, rows for each of its people, and whether one of them is far from the rest.
PEOPLE = 150
LARGE_STUDIES = {
    "Linear, slope": ("linear, REML", "slope", 30, False),
    "Linear, slope, one wild person": ("linear, REML", "slope", 30, True),
    "Linear, nested": ("linear, REML", "nested", 30, False),
    "Linear, crossed": ("linear, REML", "crossed slopes", 30, False),
    "Logistic, quadrature": ("logit", "intercept", 8, False),
    "Logistic, slope": ("logit", "slope", 40, False),
    "Logistic, slope, one wild person": ("logit", "slope", 40, True),
    "Logistic, crossed": ("logit", "crossed", 30, False),
    "Ordinal, slope": ("ordinal, logit", "slope", 20, False),
    "Ordinal, crossed": ("ordinal, logit", "crossed", 20, False),
    "Linear, slope that is absent": ("linear, REML", "intercept", 30, False),
    "Logistic, slope that is absent": ("logit", "intercept", 30, False),
    "Poisson, slope": ("Poisson", "slope", 20, False),
}


def refit_rows(resamples: int) -> Iterator[dict]:
    for title, (structure, trials, sd, slope_sd) in SMALL_STUDIES.items():
        generator = stream(7, title)
        fit = simulate_case(
            title, generator, "linear, REML", structure, np.array(trials), sd=sd, slope_sd=slope_sd
        ).fit()
        weights, gaps = np.eye(len(fit.model.names)), []
        for _ in range(resamples):
            model = fit.model.with_response(draw(fit.model, fit.estimates, generator))
            full, quick = native.estimate(model), native.estimate(model, is_refit=True)
            errors = np.sqrt(full.variances(weights))
            gaps.append({
                "singular": full.singular,
                "differs": (full.singular, full.converged) != (quick.singular, quick.converged),
                "loglik": abs(quick.loglik - full.loglik),
                "estimate": np.abs((quick.coefficients - full.coefficients) / errors).max(),
                "se": np.abs(np.sqrt(quick.variances(weights)) / errors - 1).max(),
                "df": np.abs(quick.df(weights) / full.df(weights) - 1).max(),
            })  # fmt: skip
        table = pd.DataFrame(gaps)
        yield {
            "Study": title,
            "Singular": table.singular.sum(),
            "Other verdict on singular or converged": table.differs.sum(),
            "Largest gap: log-likelihood": f"{table.loglik.max():.0e}",
            "estimate, in SEs": f"{table.estimate.max():.0e}",
            "SE, relative": f"{table.se.max():.0e}",
            "df, relative": f"{table.df.max():.0e}",
        }


def influence_rows() -> Iterator[dict]:
    for title, (family, structure, trials, is_wild) in LARGE_STUDIES.items():
        generator = stream(7, title)
        case = simulate_case(title, generator, family, structure, generator.integers(trials // 2, 2 * trials, PEOPLE))
        data = case.data.assign(trait=generator.normal(size=PEOPLE)[case.data["id"] - 1])
        data["feature"] = generator.normal(size=data["item"].max())[data["item"] - 1]
        if is_wild:
            own = data["id"] == 1
            data.loc[own, "trait"] = 6
            data.loc[own, "y"] = 20 + 15 * data["x"] if family.startswith("linear") else (data["x"] < 0).astype(int)
        formula = case.arguments["formula"].replace("~ x", "~ trait * x + feature")
        arguments = case.arguments | {"formula": formula.replace("(1 |", "(1 + x ||") if "absent" in title else formula}
        fit, terms = rlmem.mixed_model(data=data, **arguments), ["x", "trait", "trait:x", "feature"]
        quick, full = (rlmem.influence(fit, terms, participant="id", exact=each, jobs=1) for each in (False, True))
        ours, truth = quick.details["participants"], full.details["participants"]
        is_over = [table.dfbetas.abs() > 2 / np.sqrt(PEOPLE) for table in (ours, truth)]
        yield {
            "Study": title,
            f"Refits, of {PEOPLE}": quick.summary["exact"],
            "Largest dfbetas": f"{truth.dfbetas.abs().max():.2f}",
            "Largest error: dfbetas": f"{(ours.dfbetas - truth.dfbetas).abs().max():.4f}",
            "SE": f"{(ours.se / truth.se - 1).abs().max():.2%}",
            "p": f"{(ours.p - truth.p).abs().max():.4f}",
            "Other verdicts": (ours.decisive != truth.decisive).sum(),
            "Other side of 2 / √n": (is_over[0] != is_over[1]).sum(),
            "Same table": "yes" if quick.table.equals(full.table) else "no",
        }


def print_table(rows: Iterator[dict]) -> None:
    for number, row in enumerate(rows):
        if number == 0:
            print(f"\n| {' | '.join(row)} |\n|{'---|' * len(row)}")
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--resamples", type=int, default=300)
    parser.add_argument("--only", choices=["refits", "influence"])
    options = parser.parse_args()
    with native.quiet_arithmetic():
        if options.only != "influence":
            print_table(refit_rows(options.resamples))
        if options.only != "refits":
            print_table(influence_rows())


if __name__ == "__main__":
    main()
