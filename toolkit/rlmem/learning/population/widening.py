"""The wider model that tests come from, in which every parameter may depend on every predictor.

People's parameters correlate, and can imitate each other. So where age moves the inverse temperature, a model that
holds that effect at 0 finds one on the learning rate instead.
"""

from dataclasses import replace

import numpy as np

from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import independent_columns
from rlmem.core.wording import quoted
from rlmem.learning.population.effects import Effects, Part, effects_from
from rlmem.learning.population.estimation import WANTED_NOISE, Solution
from rlmem.learning.population.formulas import Regression, changes_within, known_too_late
from rlmem.learning.population.likelihood import doubts, solve
from rlmem.learning.task.trials import Trials

MOST_VALUES = 12  # a fit with more takes minutes
WIDENED = (
    "The tables of effects and of their spread allow every parameter to depend on every predictor, so that an effect "
    "on one is not taken for an effect on another. The likelihood and people's estimates are those of the stated model."
)


def widened(
    stated: Effects, solution: Solution, trials: Trials, seed: int, jobs: int | None
) -> tuple[Effects, Solution, list[str]]:
    """The widest model that can be fitted, with a caveat if that is not the widest of all."""
    everyone, caveats = np.arange(len(trials.people)), list[str]()
    for within in (True, False):
        regressions = {part.name: _widened(part, stated, trials, within) for part in stated.parts}
        if all(regressions[part.name].fixed.shape == part.regression.fixed.shape for part in stated.parts):
            break
        slopes = sum(each.within.shape[1] for each in regressions.values())
        if len(regressions) + slopes <= max(MOST_VALUES, stated.design.shape[1]):
            try:
                effects = effects_from(stated.specification, regressions, stated.edges)
                wider = solve(effects, trials, everyone, seed, jobs, WANTED_NOISE)
                if not doubts(wider, trials, everyone):
                    return effects, wider, caveats
            except RlmemError:  # too few people, or no likelihood
                pass
        caveats = [_held_at_zero(stated, regressions, within and slopes > stated.within.shape[1])]
    return stated, solution, caveats


def _widened(part: Part, stated: Effects, trials: Trials, within: bool) -> Regression:
    """With the other parameters' predictors: all of them, or unless `within` those that belong to the person."""
    own = part.regression
    fixed, slopes, names = [own.fixed], [own.within], list(own.within_names)
    for other in (each.regression for each in stated.parts):
        if within and set(known_too_late(part.name, stated.specification)).isdisjoint(other.conditions):
            fixed.append(other.fixed)
            slopes.append(other.within)
            names += other.within_names
        else:
            fixed += [each[:, None] for each in other.fixed.T if not changes_within(each[:, None], trials.batch.person)]
    all_fixed, all_slopes = np.hstack(fixed), np.hstack(slopes)
    kept = independent_columns(np.column_stack([np.ones(len(all_slopes)), all_slopes]))[1:]
    return replace(
        own,
        fixed=all_fixed[:, independent_columns(all_fixed)],
        within=all_slopes[:, kept],
        within_names=tuple(name for name, keep in zip(names, kept, strict=True) if keep),
    )


def _held_at_zero(stated: Effects, wanted: dict[str, Regression], only_within: bool) -> str:
    lacking = [part.name for part in stated.parts if wanted[part.name].fixed.shape != part.regression.fixed.shape]
    which = "predictors that change within people" if only_within else "predictors"
    return (
        f"A model in which {quoted(lacking)} may depend on the other parameters' {which} was too large for these data "
        "or to fit unasked. So the tests take those effects to be 0, and if they are not, an effect can show up in the "
        "wrong parameter. Name them in effects, or fix a parameter in bounds."
    )
