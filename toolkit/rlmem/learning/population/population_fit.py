"""Fitting a mixed-effects learning model, and its result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import require_count
from rlmem.core.numerics.p_values import TAILS
from rlmem.core.result import MAIN_EFFECTS, SIMPLE_EFFECTS, Scalar, Scale
from rlmem.core.wording import count, quoted
from rlmem.formula import Formula
from rlmem.learning import fit_quality as diagnostics
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.learning_fit import (
    LearningFit,
    chance_caveats,
    flagged,
    keyed,
    quality_columns,
    response_quality,
    trial_table,
)
from rlmem.learning.methods import describe_fit
from rlmem.learning.models.specification import Specification
from rlmem.learning.population.curves import curve_table
from rlmem.learning.population.effects import Effects, effects_of
from rlmem.learning.population.estimation import MOST_NOISE, TOO_FEW, WANTED_NOISE, Solution
from rlmem.learning.population.likelihood import doubts, solve
from rlmem.learning.population.normal import COEFFICIENT_SD
from rlmem.learning.population.posterior import joint_draws, weighted_points, weighted_quantiles
from rlmem.learning.population.summaries import Summaries
from rlmem.learning.population.widening import WIDENED, widened
from rlmem.learning.task.trials import Trials

MOST_DRAWS = 10_000
POORLY_SAMPLED = "posterior poorly approximated"
HOW_FITTED = (
    "The population was fitted by restricted maximum marginal likelihood, with adaptive importance sampling and weak "
    "priors that keep its covariance from becoming singular"
)
SHRUNKEN = (
    "People's estimates are shrunk towards the mean for their predictors, so a test on them overstates the effects of "
    "those predictors and understates any others. Test a predictor in effects, and a memory model with corrected_model."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PopulationFit(LearningFit):
    """A mixed-effects learning model: see `fit_learning`. `estimates` holds people's posterior medians."""

    formulas: Mapping[str, Formula]
    effects: Effects
    solution: Solution
    seed: int

    @property
    def names(self) -> list[str]:
        """The columns of `estimates` and of `draws`: the parameters at the average trial, then people's own slopes."""
        return [*self.specification.names, *self.effects.slope_names]

    def displayed_tables(self) -> dict[str, pd.DataFrame]:
        headings = {
            "anova": "Terms",
            MAIN_EFFECTS: "Main effects",
            "random": "SDs over people",
            "correlations": "Correlations",
        }
        shown = {heading: self.details[name] for name, heading in headings.items() if name in self.details}
        return {"Effects, on the link scales": self.table} | shown

    def draws(self, number: int = 100) -> Floats:
        """Joint posterior draws (number, people, `names`). People are the rows of `details["participants"]`."""
        require_count("number", number, MOST_DRAWS)
        draws = self.effects.parameters(joint_draws(self.solution, number, self.seed))
        for draw in draws if self.specification.response.profiled else ():
            solve_profiled(self.engine, self.trials, self.effects, draw)
        return draws

    def simulated_parameters(self, copies: Integers, generator: np.random.Generator) -> Floats:
        """A posterior draw for each copy of one person."""
        points, person = self.solution.points, copies[0]
        own = points.owners == person
        values = points.values[own].swapaxes(1, 2).reshape(-1, points.values.shape[1])
        drawn = self.effects.parameters(generator.choice(values, len(copies), p=self.solution.weights[own].ravel()))
        drawn = np.where(np.isnan(drawn), self.estimates[person], drawn)
        if not self.effects.slope_names:
            return drawn
        first, last = self.effects.edges[person : person + 2]
        return np.concatenate(self.effects.at(drawn[:, None], self.effects.within[first:last]))

    def columns_at(self, parameters: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        parameters = parameters.copy()
        own = solve_profiled(self.engine, self.trials, self.effects, parameters)
        by_trial = self.engine.trace(self.trials.batch, own) | self.effects.trial_columns(own)
        return self.effects.person_columns(parameters), by_trial


def solve_profiled(engine: Engine, trials: Trials, effects: Effects, parameters: Floats) -> Floats:
    """Write what the response solves for into everyone's parameter array, and return that array `by_trial`."""
    own, specification = effects.by_trial(parameters), effects.specification
    if specification.response.profiled:
        engine.loglik(trials.batch, own)
        solved = slice(len(specification.parameters), len(specification.names))
        parameters[:, solved] = own[effects.edges[:-1], solved] if effects.slope_names else own[:, solved]
    return effects.by_trial(parameters)


def fit_mixed(
    specification: Specification, trials: Trials, formulas: Mapping[str, Formula], seed: int, jobs: int | None
) -> PopulationFit:
    effects, everyone = effects_of(specification, formulas, trials), np.arange(len(trials.people))
    solution = solve(effects, trials, everyone, seed, jobs, WANTED_NOISE if formulas else None)
    wider, tested, unchecked = widened(effects, solution, trials, seed, jobs)
    summaries = Summaries(effects, wider, tested)
    estimates, people, flags = _people(effects, trials, solution, seed)
    table, (random, correlations) = summaries.table(), summaries.spread()
    details = {
        "anova": summaries.whole_terms(),
        MAIN_EFFECTS: summaries.main_effects(),
        SIMPLE_EFFECTS: summaries.simple_effects(),
        "random": random,
        "correlations": correlations,
        "reliability": summaries.reliability(),
        "effects": curve_table(summaries),
    }
    failures = doubts(solution, trials, everyone)
    caveats = [
        *failures,
        *unchecked,
        *_undetermined(effects, solution),
        *_untested(table, details[MAIN_EFFECTS]),
        *_unsteady(tested),
        *([SHRUNKEN] if formulas else []),
    ]
    caveats += chance_caveats(specification, people["participants"])
    designs = [part.regression.design for part in effects.parts]
    return PopulationFit(
        table=table,
        summary=_summary(specification, trials, solution) | {"converged": not failures, "seed": int(seed)},
        details={name: table for name, table in details.items() if len(table)} | people,
        method=f"The {specification.describe()} was fitted with mixed effects. {describe_fit(specification, trials)} "
        f"{_describe(effects)} {HOW_FITTED}; t tests have Satterthwaite's degrees of freedom. People's estimates are "
        f"posterior medians.{'' if wider is effects else f' {WIDENED}'}",
        notes=tuple(
            dict.fromkeys([*caveats, *trials.notes, *(note for each in designs for note in each.notes), *flags])
        ),
        id_columns=(trials.task.participant,),
        scale=Scale(estimate="b"),
        caveats=tuple(caveats),
        mentions=tuple(dict.fromkeys(mention for design in designs for mention in design.mentions)),
        specification=specification,
        trials=trials,
        estimates=estimates,
        formulas=formulas,
        effects=effects,
        solution=solution,
        seed=seed,
    )


def awaited_columns(effects: Effects) -> tuple[list[str], list[str]]:
    """What a fit will add to the keys of the participants, and to the usual columns of the trials."""
    specification, typical = effects.specification, effects.parameters(np.zeros((1, effects.design.shape[1])))
    names = list(effects.person_columns(typical))
    limits = [f"{name}_ci_{end}" for name in names if name not in specification.unsampled for end in ("low", "high")]
    changing = effects.trial_columns(typical[:, : len(specification.names)])
    return [*names, *limits, "loglik", "n", *quality_columns(specification), "flag"], list(changing)


def _undetermined(effects: Effects, solution: Solution) -> list[str]:
    errors = np.sqrt(solution.slope.covariance.diagonal())
    names = [part.name for part in effects.parts if errors[part.coefficients].max() > COEFFICIENT_SD / 3]
    if not names:
        return []
    return [f"The data say next to nothing about {quoted(names)}, whose estimates therefore rest on the weak priors."]


def _untested(table: pd.DataFrame, main_effects: pd.DataFrame) -> list[str]:
    tests = pd.concat([table, main_effects])
    terms = list(tests.term[tests.se.isna()].unique())
    if not terms:
        return []
    return [
        f"The data leave the size of {quoted(terms)} open, so there is no test or interval, which is no "
        "evidence against an effect. Parameters probably trade off, as a learning rate near 0 does with the inverse "
        "temperature. Fix one of them in bounds, or weigh the predictor as a whole with compare_learning."
    ]


def _unsteady(solution: Solution) -> list[str]:
    if not solution.converged or solution.noise < MOST_NOISE:
        return []
    return [
        f"The estimates depend on the seed, by up to about {solution.noise:.1f} of their standard errors. Compare "
        "several seeds before relying on a p value near .05."
    ]


def _summary(specification: Specification, trials: Trials, solution: Solution) -> dict[str, Scalar]:
    responses, loglik = trials.batch.responses, float(solution.logliks.sum())
    people = trials.responders
    size = solution.population.size + people * len(specification.response.profiled)
    return {
        "model": specification.name,
        "participants": people,
        "n": int(responses.sum()),
        "parameters": size,
        "loglik": loglik,
        "loglik_mcse": solution.loglik_error,
        "aic": 2 * size - 2 * loglik,
        "bic": math.log(people) * size - 2 * loglik,
        "ess": int(solution.effective_sizes.min()),
    }


def _describe(effects: Effects) -> str:
    described = []
    for part in effects.parts:
        text, formula = f"{part.name} ({part.link.describe()})", part.regression.design.formula
        if formula.fixed.terms:
            text += f" {formula}"
        if own := part.regression.within_names:
            text += f", with each person's own effect of {' and '.join(own)}"
        described.append(text)
    return f"The parameters were jointly normal over people: {'; '.join(described)}."


def _people(
    effects: Effects, trials: Trials, solution: Solution, seed: int
) -> tuple[Floats, dict[str, pd.DataFrame], list[str]]:
    """People's posterior medians, the tables `participants` and `trials` at them, and notes on flagged people."""
    specification, batch = effects.specification, trials.batch
    engine, levels = Engine.on(specification, trials), np.array([0.5, *TAILS])
    quantiles = []
    for values, weights in weighted_points(solution, seed):
        columns = effects.person_columns(effects.parameters(values))
        quantiles.append(weighted_quantiles(np.column_stack(list(columns.values())), weights, levels))
    middle, low, high = (dict(zip(columns, each.T, strict=True)) for each in np.swapaxes(quantiles, 0, 1))
    estimates = np.column_stack([middle[name] for name in (*specification.names, *effects.slope_names)])
    own = solve_profiled(engine, trials, effects, estimates)
    output = engine.trace(batch, own)
    n, quality, flags = response_quality(engine, trials, own, output)
    flags[POORLY_SAMPLED] = solution.effective_sizes < TOO_FEW
    incomplete = np.asarray(~effects.complete.all(axis=1))
    flags["lacks a level of a predictor"] = incomplete
    flags, notes = flagged(trials, flags)

    numbers: dict[str, Any] = effects.person_columns(estimates)
    for name in [name for name in numbers if name not in specification.unsampled]:
        numbers |= {f"{name}_ci_low": low[name], f"{name}_ci_high": high[name]}
    numbers = {name: np.where((n > 0) & ~incomplete, values, np.nan) for name, values in numbers.items()}
    measures = {"loglik": np.where(n > 0, solution.logliks, np.nan), "n": n.astype(int), **quality}
    participants = keyed(trials.roster, numbers, measures, {"flag": diagnostics.flag_texts(flags)})
    changing = {name: trials.in_data_order(values) for name, values in effects.trial_columns(own).items()}
    if incomplete.any():
        notes.append(
            f"{count(int(incomplete.sum()), 'person', 'people')} who lack a level count in the tests, and have values "
            "in the table of trials, but none in that of participants."
        )
    return (
        estimates,
        {"participants": participants, "trials": keyed(trial_table(specification, trials, output), changing)},
        notes,
    )
