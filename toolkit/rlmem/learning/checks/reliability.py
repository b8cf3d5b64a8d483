"""How reliable people's fitted parameters are: between two halves of their trials, or two occasions."""

import warnings

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.fisher import fisher_interval
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.core.wording import count, name_values
from rlmem.learning.fit_quality import FLAT, loglik_spread
from rlmem.learning.hierarchical.hierarchical_fit import HierarchicalFit
from rlmem.learning.learning_fit import Fits, LearningFit, keyed, named_fits
from rlmem.learning.map.curvature import estimated_names
from rlmem.learning.map.parts import counted_within_people, levels_of, refit
from rlmem.learning.models.parameter_tables import parameter_columns
from rlmem.learning.population.population_fit import PopulationFit
from rlmem.learning.task.labels import Labels

LEAST_PEOPLE = 4
LEAST_BLOCKS = 4  # two blocks are often two conditions or sessions
SIDES = ("first", "second")


@analysis(fit_kinds=("fit_learning",), hidden_details=("participants",))
def parameter_reliability(fits: LearningFit | Fits, *, by: str | None = None, jobs: int | None = None) -> Result:
    """The split-half or test-retest reliability of each parameter and derived quantity.

    One fit is fitted again to two halves of each person's responses: alternate blocks if everyone has at least four,
    and otherwise alternate trials. Learning goes on through the trials that are not scored.

    Args:
        fits: One fit; or two fits of one model on two occasions, whose people are matched by ID.
        by: With one fit, a column with two levels, such as the occasion, that gives the parts in place of halves.
        jobs: Workers; by default every core. The numbers do not depend on it.

    Returns:
        `table`: for each parameter, `n`, the means of the two parts, Pearson's `r` with its interval, and `icc`, their
        absolute agreement, ICC(2,1). For halves, `spearman_brown` = 2r / (1 + r) is the reliability of the whole.
        `details["participants"]`: `<parameter>_first` and `_second`.
    """
    members = [fits] if isinstance(fits, LearningFit) else fits
    members = list(named_fits(dict(enumerate(members)) if isinstance(members, list | tuple) else members).values())  # type: ignore[arg-type]
    first, halved = members[0], len(members) == 1 and by is None
    if len(members) > 2 or (len(members) == 2 and by is not None):
        raise RlmemError("fits must be one fit, with or without by, or two fits without it.")
    names = [*estimated_names(first.specification), *first.specification.response.profiled]
    if not names:
        raise RlmemError("The fit has no free parameter.")
    parts, how, notes = _occasions(first, members[1]) if len(members) == 2 else _refitted(first, by, jobs)
    pairs = {f"{name}_{side}": part[name].to_numpy() for name in names for side, part in zip(SIDES, parts, strict=True)}
    table = pd.DataFrame(
        [{"parameter": name} | _agreement(*(pairs[f"{name}_{side}"] for side in SIDES)) for name in names]
    )
    if table["n"].max() < LEAST_PEOPLE:
        raise RlmemError(f"Reliability needs at least {LEAST_PEOPLE} people with estimates in both parts.")
    if halved:
        table["spearman_brown"] = 2 * table["r"] / (1 + table["r"].where(table["r"] > 0))
    for name in names:
        if (lost := np.isnan(pairs[f"{name}_first"] + pairs[f"{name}_second"])).any():
            notes.append(f"{name}: left out, with no estimate in one of the parts: {first.trials.name(lost)}.")
    return Result(
        table=table,
        summary={"participants": int(table["n"].max()), "r_min": float(table["r"].min())},
        details={"participants": keyed(first.trials.people.to_frame(), pairs)},
        method=f"The {'split-half' if halved else 'test-retest'} reliability of the {first.specification.describe()} "
        f"is the Pearson correlation and the ICC(2,1) of people's estimates {how}.",
        notes=tuple(notes),
    )


def _occasions(first: LearningFit, second: LearningFit) -> tuple[list[pd.DataFrame], str, list[str]]:
    if (first.specification.name, first.specification.names) != (second.specification.name, second.specification.names):
        raise RlmemError(
            f'fits must be of one model, not "{first.specification.name}" and "{second.specification.name}".'
        )
    if first.trials.by or second.trials.by:
        raise RlmemError("Estimates that were shrunk within cells would agree through their cells. Fit without by.")
    if any(isinstance(fit, PopulationFit) and fit.formulas for fit in (first, second)):
        raise RlmemError(
            "Estimates that were shrunk towards their predictors would agree through those. Fit both occasions at "
            'once, with the occasion in effects, and read details["reliability"].'
        )
    labels, size = Labels(), len(first.trials.people)
    labels.encode(first.trials.people)
    theirs = second.details["participants"].set_axis(labels.encode(second.trials.people))
    others = name_values(second.trials.task.participant, labels.values[size:])
    notes = [f"Left out, being only in the second fit: {others}."] if labels.values[size:] else []
    return [first.details["participants"], theirs.reindex(range(size))], "in two fits", notes


def _refitted(fit: LearningFit, by: str | None, jobs: int | None) -> tuple[list[pd.DataFrame], str, list[str]]:
    if isinstance(fit, HierarchicalFit | PopulationFit):
        raise RlmemError(
            'Parts are fitted person by person. Pass a fit with method="map", or one fit for each occasion.'
        )
    trials, batch = fit.trials, fit.trials.batch
    if by is None:
        block = counted_within_people(trials, np.cumsum(batch.records["position"] == 1))
        blocks = (np.maximum.reduceat(block, batch.edges[:-1]) + 1)[batch.responses > 0]
        by_block = (blocks >= LEAST_BLOCKS).all()
        side = (block if by_block else counted_within_people(trials, np.arange(len(block)))) % 2
        how = f"from odd and from even {'blocks' if by_block else 'trials'}"
    else:
        side = levels_of(trials, "by", by)
        levels = np.unique(side[batch.records["scored"]])
        if len(levels) != 2:
            raise RlmemError(f'by: "{by}" must have two levels, not {len(levels):,}. Keep two occasions.')
        side, how = side == levels[1], f'at the first and the second level of "{by}"'
    parts, failed = [], 0
    for rows in (side == 0, side == 1):
        estimates, converged = refit(fit, rows, jobs)
        uninformed = loglik_spread(fit.engine, batch.scoring(rows), estimates) < FLAT
        parts.append(pd.DataFrame(parameter_columns(fit.specification, np.where(uninformed, np.nan, estimates))))
        failed += int((~converged).sum())
    return parts, how, [f"Counted, though it did not converge: {count(failed, 'fit')}."] if failed else []


def _agreement(first: Floats, second: Floats) -> dict[str, float]:
    import pingouin

    pair = pd.DataFrame(dict(zip(SIDES, (first, second), strict=True))).dropna()
    found = {"n": len(pair), **{f"mean_{side}": pair[side].mean() for side in SIDES}}
    if len(pair) < LEAST_PEOPLE or pair.nunique().min() < 2:
        return found | dict.fromkeys(["r", "ci_low", "ci_high", "icc"], np.nan)
    r = pair["first"].corr(pair["second"])
    low, high = fisher_interval(r, len(pair) - 2)
    with warnings.catch_warnings(action="ignore"):  # of pandas' plans, and of F tests that we do not use
        iccs = pingouin.intraclass_corr(pair.reset_index().melt("index"), "index", "variable", "value")
    return found | {
        "r": r,
        "ci_low": float(low),
        "ci_high": float(high),
        "icc": iccs.set_index("Type")["ICC"]["ICC(A,1)"],
    }
