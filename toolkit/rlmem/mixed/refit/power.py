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
from rlmem.core.main_effects import setting_sentences
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.registry import UsualFigure, analysis
from rlmem.core.result import Scale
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
    rehearse_participant,
    run_refits,
    share_interval,
    sound_fit,
    tally,
    term_tests,
)

FEWEST_SIMULATIONS = 20
FEWEST_PEOPLE, FEWEST_TRIALS = 3, 2
MOST_ROWS = 5_000_000
TARGET = 0.8
Sizes = int | Sequence[int] | None
Effects = float | Sequence[float] | None


class Scenario(NamedTuple):
    """A planned study. With `trials` None, everyone keeps their own."""

    people: int
    trials: int | None
    effect: float


@dataclass(frozen=True, kw_only=True)
class PowerSettings:
    """The arguments of a power analysis that can be checked without its fit."""

    people: Sizes
    trials: Sizes
    effect: Effects
    alpha: float
    simulations: int
    seed: int

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, numbers.Real) and 0 < self.alpha < 1):
            raise RlmemError(f"alpha: {self.alpha!r} must lie between 0 and 1.")
        stream(self.seed)
        require_count("simulations", self.simulations, MOST_REFITS, least=FEWEST_SIMULATIONS)
        # What is too large beside the smallest study is too large beside any.
        self.scenarios(FEWEST_PEOPLE, 1, 0.0)

    def scenarios(self, usual_people: int, usual_trials: int, fitted_effect: float) -> list[Scenario]:
        """Every combination. The real study's values stand in for those that are not given."""
        effects = _listed("effect", fitted_effect if self.effect is None else self.effect)
        for value in effects:
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
                raise RlmemError(f"effect: {value!r} must be a number, in the units of the term's estimate.")
        sizes = _counts("people", usual_people if self.people is None else self.people, FEWEST_PEOPLE)
        lengths: Sequence[int | None] = [None] if self.trials is None else _counts("trials", self.trials, FEWEST_TRIALS)
        if sizes[-1] * (lengths[-1] or usual_trials) > MOST_ROWS:
            raise RlmemError(f"people and trials: a simulated study may have at most {MOST_ROWS:,} rows.")
        effects = list(dict.fromkeys(map(float, effects)))
        if self.simulations * len(effects) * len(lengths) * len(sizes) > 10 * MOST_REFITS:
            raise RlmemError(f"simulations: the combinations may come to at most {10 * MOST_REFITS:,} in all.")
        return [Scenario(n, length, value) for value, length, n in itertools.product(effects, lengths, sizes)]


POWER_FIGURE = UsualFigure(
    "power", "The share of simulated studies with a significant test, with 95% Monte Carlo intervals."
)


@analysis(
    fit_kinds=("mixed_model",),
    check=PowerSettings,
    rehearse=rehearse_participant,
    figure=POWER_FIGURE,
    hidden_details=("refits",),
)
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
    settings = PowerSettings(
        people=people, trials=trials, effect=effect, alpha=alpha, simulations=simulations, seed=seed
    )
    plan = PowerPlan.stated(fit, term, settings, (len(block.levels), usual))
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
    """The checked arguments of a power analysis. `usual_trials` is a real participant's number.

    `where` says at which values of other predictors the term's coefficient holds.
    """

    term: str
    fitted_effect: float
    scenarios: list[Scenario]
    usual_trials: int
    settings: PowerSettings
    where: list[str]

    @staticmethod
    def stated(
        fit: MixedFit,
        term: str | None,
        settings: PowerSettings,
        usual: tuple[int, int],
        using: Sequence[str] | None = None,
    ) -> "PowerPlan":
        """`usual` are the real numbers of people and trials, and `using` the columns of the default term."""
        terms = chosen_terms(fit, term, using)
        if len(terms) > 1:
            raise RlmemError(f"term: power is for one coefficient. Name one, such as {' or '.join(terms)}.")
        if fit.model.separation:
            raise RlmemError("fit: it shows separation, so some effects have no value to simulate. See its notes.")
        fitted = float(fit.estimates.coefficients[fit.model.names.index(terms[0])])
        scenarios = settings.scenarios(*usual, fitted)
        return PowerPlan(terms[0], fitted, scenarios, usual[1], settings, setting_sentences(fit, terms, averaged=False))

    def run(self, model: Model, simulate: Simulator, jobs: int | None, how: str, notes: Sequence[str]) -> Check:
        alpha, simulations, seed = float(self.settings.alpha), int(self.settings.simulations), int(self.settings.seed)
        items = list(itertools.product(self.scenarios, range(simulations)))
        refits = run_refits(partial(_seeded, simulate, seed), items, [self.term], jobs, "Simulating")
        counts, failures = tally(refits, "simulated studies", "count as not significant", limit=1)
        parts = [refits[start : start + simulations] for start in range(0, len(items), simulations)]
        table = pd.DataFrame([self._row(*each) for each in zip(self.scenarios, parts, strict=True)])
        table.insert(0, "scenario", np.arange(len(table)) + 1)
        refits.insert(0, "scenario", np.repeat(table.scenario.to_numpy(), simulations))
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
                "alpha": alpha,
                "simulations": simulations,
                **counts,
                "seed": seed,
                "conclusion": " ".join([*self.where, _in_words(model, table)]),
            },
            details={"refits": refits},
            method=f"For each scenario, {simulations:,} studies were {how} (seed {seed}). Power is the share "
            f"in which {self.term} had a two-sided p below {alpha:g} and the true effect's sign, with its 95% "
            "Monte Carlo interval (Clopper-Pearson). At an effect of 0 it is the rate of false positives.",
            notes=(*failures, *notes),
            scale=Scale(link=model.link),
        )

    def _row(self, scenario: Scenario, refits: pd.DataFrame) -> dict[str, float]:
        significant, wrong = refits.p < self.settings.alpha, refits.estimate * scenario.effect < 0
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


def _counts(argument: str, values: Sizes, least: int) -> list[int]:
    return sorted({require_count(argument, value, MOST_ROWS, least) for value in _listed(argument, values)})


def _in_words(model: Model, table: pd.DataFrame) -> str:
    def share(row: Any) -> str:
        return f"{row.power:.0%} (95% CI {row.power_ci_low:.0%} to {row.power_ci_high:.0%})"

    def size(row: Any) -> str:
        return f"{row.people:,.0f} people and {row.trials:,.0f} trials"

    sentences = []
    for effect, rows in table.groupby("effect", sort=False):
        if effect == 0:
            which = ", at the size with the highest rate" if len(rows) > 1 else ""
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
            if row.power_ci_low < TARGET:
                sentences.append("More simulations would tell whether it really does.")
        else:
            row = rows.loc[rows.power.idxmax()]
            sentences.append(f"{start} no size tried reaches {TARGET:.0%} power; {size(row)} give {share(row)}.")
    if failed := int(table.failed.sum()):
        sentences.append(f"This counts {count(failed, 'failed fit')} as not significant.")
    return " ".join(sentences)
