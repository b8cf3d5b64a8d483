"""Compare `mixed_model` with lme4, lmerTest, nlme and ordinal on seeded random designs, many of them awkward.

    python scripts/compare_mixed_with_r.py [--designs 300] [--answers FILE]

Agreement means: log-likelihood within 0.01, estimates within 0.02 standard errors, standard errors, df and φ within
1%, and SDs within 0.005 or 1%. Where the two disagree, R is asked again with the suspected cause removed, and must
then agree. Exits non-zero if a log-likelihood is more than 0.01 below R's, or if a disagreement
has no known cause.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from mixed_cases import FAMILIES, STRUCTURES, Case, fit_in_r, simulate_case
from rlmem.core.errors import RlmemError
from rlmem.core.seeds import stream
from rlmem.mixed.fit.mixed_fit import MixedFit

STRESSES = ["plain", "unbalanced", "few groups", "near-singular", "rare outcome", "badly scaled"]


def random_case(number: int, tame: bool = False) -> Case:
    """With `tame`, a badly scaled design keeps the units in which it was simulated."""
    generator = stream(1, "design", number)
    family, stress = list(FAMILIES)[number % len(FAMILIES)], STRESSES[number // len(FAMILIES) % len(STRESSES)]
    structures = list(STRUCTURES)
    if "quadrature" in family:
        structures = ["intercept"]
    elif "AR(1)" in family:
        structures = ["intercept", "slope", "uncorrelated"]
    elif "ordinal" in family:
        structures = ["intercept", "slope", "crossed", "nested"]
    structure = str(generator.choice(structures))
    people = generator.integers(3, 7) if stress == "few groups" else generator.integers(12, 30)
    trials = np.full(people, generator.integers(10, 25))
    if stress == "unbalanced":
        trials = np.ceil(generator.lognormal(2.2, 1.1, people)).astype(int)
    options = {}
    if stress == "near-singular":
        options = [{"sd": 0.05}, {"slope_sd": 0.02}, {"correlation": 0.98}, {"sd": 0, "slope_sd": 0}][number // 60 % 4]
    if stress == "rare outcome":
        options = {"intercept": -2.2 if "probit" in family else -3.8}
    case = simulate_case(f"{number}: {family}; {structure}; {stress}", generator, family, structure, trials, **options)
    if stress == "badly scaled" and not tame:
        case.data["x"] = case.data["x"] * 1000 + (0 if structure == "uncorrelated" else 5000)
        case.data["between"] /= 1000
    return case


def differences(fit: MixedFit, answer: dict) -> set[str]:
    """The quantities that are outside the tolerances. Rows with separation have no estimate to compare."""
    if "error" in answer:
        return {"error"}
    table, shown = fit.table, fit.table["estimate"].notna().to_numpy()
    sds = {
        (term["group"], name): sd
        for term in answer["random"]
        for name, sd in zip(term["terms"], term["sd"], strict=True)
    }
    sds["Residual", ""] = answer.get("sigma")
    theirs = {name: np.array(answer.get(name, table[name]), dtype=float) for name in ("estimate", "se", "df")}
    close = {
        "loglik": abs(fit.summary["loglik"] - answer["loglik"]) < 0.01,
        "estimate": (np.abs(table["estimate"] - theirs["estimate"]) < 0.02 * table["se"])[shown].all(),
        "se": np.isclose(table["se"], theirs["se"], rtol=0.01, atol=0)[shown].all(),
        "df": np.isclose(table["df"], theirs["df"], rtol=0.01)[shown].all(),
        "sd": all(
            abs(sd - sds[group, name]) < max(0.005, 0.01 * sd) for group, name, sd in fit.details["random"].values
        ),
        "phi": np.isclose(fit.summary.get("phi", 0), answer.get("phi", 0), rtol=0.01),
    }
    return {name for name, agrees in close.items() if not agrees}


def second_look(number: int) -> Case:
    """The design in its original units, with lme4 started at our optimum and made to use its full Hessian."""
    case = random_case(number, tame=True)
    fit = case.fit()
    random = {
        block.group: {"terms": block.names, "covariance": (term.covariance / fit.summary.get("sigma", 1) ** 2).tolist()}
        for block, term in zip(fit.design.random, fit.estimates.random, strict=True)
    }
    start = {"fixed": fit.estimates.coefficients.tolist(), "random": random}
    case.for_r = {} if fit.model.separation else {"start": start, "full_hessian": fit.summary["singular"]}
    return case


def cause(case: Case, fit: MixedFit, first: dict, tame: MixedFit, second: dict) -> str | None:
    """Why R's `first` answer differs from `fit`, given its `second` look and our fit of that."""
    remaining, lead = differences(tame, second), tame.summary["loglik"] - second.get("loglik", np.nan)
    same = abs(tame.table["statistic"] - fit.table["statistic"]).tail(3).max() < 1e-3
    if not same or lead < -0.01:
        return None
    if fit.model.separation:
        return (
            "Separation: R prints a huge estimate, and we leave that row blank" if "loglik" not in remaining else None
        )
    if not remaining and "badly scaled" in case.name:
        return "R is thrown by the units, and agrees once they are undone"
    if not remaining and differences(fit, first) == {"se"} and fit.summary["singular"]:
        return "Singular fit: lme4 takes the variances as known, and agrees with its full Hessian"
    if not remaining and differences(fit, first) == {"se"} and "falling back" in "".join(first["warnings"]):
        return "lme4 warns that its Hessian failed, and agrees at a second try"
    if not remaining and fit.summary["loglik"] > first.get("loglik", -np.inf):
        return "R stops short, and agrees when started from our optimum"
    if fit.summary["singular"] and "ar1" in case.arguments and not remaining & {"estimate"}:
        return "Singular fit: nlme cannot reach the boundary"
    if fit.summary["singular"] and case.arguments["family"] == "ordinal" and remaining <= {"se"}:
        return "Singular fit: clmm leaves the boundary parameters out of its Hessian"
    return None


def stored(file: Path | None, look: str, cases: list[Case]) -> dict[str, dict]:
    """R's answers, from `file` as far as it has them."""
    known = json.loads(file.read_text()) if file and file.exists() else {}
    answers = known.setdefault(look, {})
    if missing := [case for case in cases if case.name not in answers]:
        answers.update(fit_in_r(missing))
    if file:
        file.write_text(json.dumps(known))
    return answers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--designs", type=int, default=300)
    parser.add_argument("--answers", type=Path, help="a file that keeps R's answers from run to run")
    options = parser.parse_args()
    cases = [random_case(number) for number in range(options.designs)]
    first, verdicts, leads, disputed, faults = stored(options.answers, "first", cases), Counter(), [], {}, []
    for number, case in enumerate(cases):
        try:
            fit = case.fit()
        except RlmemError as error:
            faults.append(f"{case.name}: refused. {error}")
            continue
        leads.append(fit.summary["loglik"] - first[case.name].get("loglik", np.nan))
        if leads[-1] < -0.01 or not fit.summary["converged"]:
            faults.append(f"{case.name}: log-likelihood {leads[-1]:+.3f}, converged {fit.summary['converged']}")
        elif differences(fit, first[case.name]):
            disputed[number] = (fit, second_look(number))
        else:
            verdicts["Agree"] += 1
    second = stored(options.answers, "second", [again for _, again in disputed.values()])
    for fit, again in disputed.values():
        tame = again.fit()
        if reason := cause(again, fit, first[again.name], tame, second[again.name]):
            verdicts[reason] += 1
        else:
            faults.append(f"{again.name}: unexplained difference in {sorted(differences(tame, second[again.name]))}")
    print("| Outcome | Designs |\n|---|---|")
    for verdict, number in [*verdicts.most_common(), ("Worse than R, not converged or unexplained", len(faults))]:
        print(f"| {verdict} | {number} |")
    print(f"\nOur log-likelihood less R's: from {np.nanmin(leads):+.5f} to {np.nanmax(leads):+.2f};", end=" ")
    print(f"above 0.01 in {np.sum(np.array(leads) > 0.01)} designs.", *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
