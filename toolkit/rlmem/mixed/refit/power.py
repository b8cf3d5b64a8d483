"""Power by simulating a fitted mixed model, and the table that every power analysis gives."""

import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_count
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.registry import UsualFigure, analysis
from rlmem.core.seeds import DEFAULT_SEED, stream
from rlmem.core.wording import count
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.fit.prediction import draw
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.other_rows import participant_block
from rlmem.mixed.refit.planned_design import Planner
from rlmem.mixed.refit.refits import (
    MOST_REFITS,
    Check,
    amount,
    chosen_terms,
    run_refits,
    share_interval,
    sound_fit,
    tally,
    term_tests,
)

FEWEST_SIMULATIONS = 20
MOST_ROWS = 5_000_000
TARGET = 0.8
Sizes = int | Sequence[int] | None
Effects = float | Sequence[float] | None


class Scenario(NamedTuple):
    """A planned study. With `trials` None, everyone keeps their own."""

    people: int
    trials: int | None
    effect: float


POWER_FIGURE = UsualFigure(
    "power", "The share of simulated studies with a significant test, with 95% Monte Carlo intervals."
)


@analysis(fit_kinds=("mixed_model",), figure=POWER_FIGURE, hidden_details=("refits",))
def power(
    fit: MixedFit,
    term: str | None = None,
    *,
    people: Sizes = None,
    trials: Sizes = None,
    effect: Effects = None,
    participant: str | None = None,
    alpha: float = ALPHA,
    simulations: int = 500,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Check:
    """The power of one term's test, from studies simulated by the fitted model and refitted.

    Simulated people take the predictors of real ones, each about equally often, and get new random effects and
    outcomes. The other coefficients and the variances stay as fitted, and the predictors are taken to be exact.

    Args:
        term: By default the term of the highest order, if there is only one.
        people, trials: A number or a list: participants, and rows for each. By default as in the data.
        effect: The term's true coefficient, or a list, in the units of `fit.table`. By default the fitted one; 0 gives
            the rate of false positives.
        participant: The grouping of participants. It is needed if the model has several.
        alpha: The level of the two-sided test.
        simulations: For each combination of people, trials and effect.

    Returns:
        `table`: for each combination `power`, with its 95% Monte Carlo interval; `wrong_sign`, the share that was
        significant in the wrong direction and is no part of `power`; `mean_estimate`; and the number that `failed`,
        which count as not significant. `details["refits"]`: every simulation. `summary`: term, alpha, simulations,
        failed, singular, seed, conclusion.
    """
    block = participant_block(sound_fit(fit).design, participant)
    usual = round(fit.design.n / len(block.levels))
    plan = PowerPlan.stated(fit, term, people, trials, effect, alpha, simulations, seed, (len(block.levels), usual))
    planner = Planner(fit.model, block)
    return plan.run(
        fit.model,
        partial(_simulate, planner, fit.estimates, plan.term),
        jobs,
        f"simulated from the mixed model for {fit.model.outcome.name}, on the real participants' predictors, and "
        "refitted",
        planner.notes(plan.scenarios[-1].trials),
    )


def _simulate(
    planner: Planner, estimates: Estimates, term: str, scenario: Scenario, generator: np.random.Generator
) -> Floats:
    model = planner.sample(scenario.people, scenario.trials, generator)
    outcome = draw_with_effect(model, estimates, term, scenario.effect, generator)
    return term_tests(planner.model, [term], model.with_response(outcome))


def draw_with_effect(
    model: Model, estimates: Estimates, term: str, effect: float, generator: np.random.Generator
) -> Floats:
    """An outcome for the rows and groups of `model`, from the `estimates` of a fit to others."""
    coefficients = estimates.coefficients.copy()
    coefficients[model.names.index(term)] = effect
    random = tuple(
        replace(own, effects=np.zeros((len(block.levels), len(block.names))))
        for own, block in zip(estimates.random, model.design.random, strict=True)
    )
    return draw(model, replace(estimates, coefficients=coefficients, random=random), generator)


Simulator = Callable[[Scenario, np.random.Generator], Floats]


@dataclass(frozen=True)
class PowerPlan:
    """The checked arguments of a power analysis. `usual_trials` is a real participant's number."""

    term: str
    fitted_effect: float
    scenarios: list[Scenario]
    usual_trials: int
    alpha: float
    simulations: int
    seed: int

    @staticmethod
    def stated(
        fit: MixedFit,
        term: str | None,
        people: Sizes,
        trials: Sizes,
        effect: Effects,
        alpha: float,
        simulations: int,
        seed: int,
        usual: tuple[int, int],
        using: Sequence[str] | None = None,
    ) -> "PowerPlan":
        """`usual` are the real numbers of people and trials, and `using` the columns of the default term."""
        terms = chosen_terms(fit, term, using)
        if len(terms) > 1:
            raise RlmemError(f"term: power is for one coefficient. Name one, such as {' or '.join(terms)}.")
        if fit.model.separation:
            raise RlmemError("fit: it shows separation, so some effects have no value to simulate. See its notes.")
        if not (isinstance(alpha, numbers.Real) and 0 < alpha < 1):
            raise RlmemError(f"alpha: {alpha!r} must lie between 0 and 1.")
        stream(seed)
        fitted = float(fit.estimates.coefficients[fit.model.names.index(terms[0])])
        effects = _listed("effect", fitted if effect is None else effect)
        for value in effects:
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
                raise RlmemError(f"effect: {value!r} must be a number, in the units of the term's estimate.")
        sizes = {
            require_count("people", n, MOST_ROWS, least=3)
            for n in _listed("people", usual[0] if people is None else people)
        }
        lengths: Sequence[int | None] = [None]
        if trials is not None:
            lengths = sorted({require_count("trials", n, MOST_ROWS, least=2) for n in _listed("trials", trials)})
        if max(sizes) * (lengths[-1] or usual[1]) > MOST_ROWS:
            raise RlmemError(f"people and trials: a simulated study may have at most {MOST_ROWS:,} rows.")
        combinations = itertools.product(dict.fromkeys(map(float, effects)), lengths, sorted(sizes))
        scenarios = [Scenario(n, length, value) for value, length, n in combinations]
        simulations = require_count("simulations", simulations, MOST_REFITS, least=FEWEST_SIMULATIONS)
        if simulations * len(scenarios) > 10 * MOST_REFITS:
            raise RlmemError(f"simulations: the combinations may come to at most {10 * MOST_REFITS:,} in all.")
        return PowerPlan(terms[0], fitted, scenarios, usual[1], float(alpha), simulations, int(seed))

    def run(self, model: Model, simulate: Simulator, jobs: int | None, how: str, notes: Sequence[str]) -> Check:
        items = list(itertools.product(self.scenarios, range(self.simulations)))
        refits = run_refits(partial(_seeded, simulate, self.seed), items, [self.term], jobs, "Simulating")
        counts, failures = tally(refits, "simulated studies", "count as not significant", limit=1)
        parts = [refits[start : start + self.simulations] for start in range(0, len(items), self.simulations)]
        table = pd.DataFrame([self._row(*each) for each in zip(self.scenarios, parts, strict=True)])
        table.insert(0, "scenario", np.arange(len(table)) + 1)
        refits.insert(0, "scenario", np.repeat(table.scenario.to_numpy(), self.simulations))
        if any(scenario.effect == self.fitted_effect for scenario in self.scenarios):
            notes = [
                *notes,
                "Power at the fitted effect plans a new study; it is no evidence about this one. An effect that was "
                "noticed because it is significant tends to be overestimated, so also try a smaller one.",
            ]
        return Check(
            table=table,
            summary={
                "term": self.term,
                "alpha": self.alpha,
                "simulations": self.simulations,
                **counts,
                "seed": self.seed,
                "conclusion": _in_words(model, table),
            },
            details={"refits": refits},
            method=f"For each scenario, {self.simulations:,} studies were {how} (seed {self.seed}). Power is the share "
            f"in which {self.term} had a two-sided p below {self.alpha:g} and the true effect's sign, with its 95% "
            "Monte Carlo interval (Clopper-Pearson). At an effect of 0 it is the rate of false positives.",
            notes=(*failures, *notes),
        )

    def _row(self, scenario: Scenario, refits: pd.DataFrame) -> dict[str, float]:
        significant, wrong = refits.p < self.alpha, refits.estimate * scenario.effect < 0
        hits = int((significant & ~wrong).sum())
        low, high = share_interval(hits, len(refits))
        return {
            "people": scenario.people,
            "trials": scenario.trials or self.usual_trials,
            "effect": scenario.effect,
            "power": hits / len(refits),
            "power_ci_low": low,
            "power_ci_high": high,
            "wrong_sign": (significant & wrong).mean(),
            "mean_estimate": refits.estimate.mean(),
            "failed": int((refits.failure != "").sum()),
        }


def _seeded(simulate: Simulator, seed: int, item: tuple[Scenario, int]) -> Floats:
    """A scenario's numbers do not depend on which others are run."""
    scenario, number = item
    return simulate(
        scenario, stream(seed, "power", scenario.people, scenario.trials or 0, repr(scenario.effect), number)
    )


def _listed(argument: str, values: Any) -> list[Any]:
    listed = as_list(values)
    if not listed:
        raise RlmemError(f"{argument}: give a number, or a list that is not empty.")
    return listed


def _in_words(model: Model, table: pd.DataFrame) -> str:
    def share(row: Any) -> str:
        return f"{row.power:.0%} (95% CI {row.power_ci_low:.0%} to {row.power_ci_high:.0%})"

    def size(row: Any) -> str:
        return f"{row.people:,.0f} people and {row.trials:,.0f} trials"

    sentences = []
    for effect, rows in table.groupby("effect", sort=False):
        if effect == 0:
            which = ", at the size with the highest rate" * (len(rows) > 1)
            sentences.append(f"With no true effect, {share(rows.loc[rows.power.idxmax()])} were significant{which}.")
            continue
        start, enough = f"For an effect of {amount(rows.effect.iloc[0], model)},", rows[rows.power >= TARGET]
        if len(rows) == 1:
            sentences.append(f"{start} power with {size(rows.iloc[0])} is {share(rows.iloc[0])}.")
        elif len(enough):
            row = enough.sort_values(["people", "trials"]).iloc[0]
            sentences.append(
                f"{start} the smallest sample tried that reaches {TARGET:.0%} power is {size(row)}: {share(row)}."
            )
            sentences += ["More simulations would tell whether it really does."] * bool(row.power_ci_low < TARGET)
        else:
            row = rows.loc[rows.power.idxmax()]
            sentences.append(f"{start} no size tried reaches {TARGET:.0%} power; {size(row)} give {share(row)}.")
    if failed := int(table.failed.sum()):
        sentences.append(f"This counts {count(failed, 'failed fit')} as not significant.")
    return " ".join(sentences)
