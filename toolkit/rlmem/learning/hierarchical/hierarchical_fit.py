"""Fitting a learning model to groups of people, by Markov chain Monte Carlo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.console import progress_bar
from rlmem.core.errors import RlmemError, require_count
from rlmem.core.result import Scalar
from rlmem.core.seeds import DEFAULT_SEED, stream
from rlmem.core.shrinkage import SHRUNK_WITHIN, remember_shrunken
from rlmem.learning import fit_quality as diagnostics
from rlmem.learning.convergence import LEAST_ESS, RHAT_BELOW, intervals
from rlmem.learning.hierarchical.caveats import AT_BOUND, SHRUNKEN, bound_flags, cell_notes
from rlmem.learning.hierarchical.cells import checked_cells
from rlmem.learning.hierarchical.criteria import CRITERIA_TEXT, Criterion, assess_cell
from rlmem.learning.hierarchical.group_tables import POSTERIOR, FittedCell, convergence_note, group_tables
from rlmem.learning.hierarchical.marginal import Marginal, marginal_likelihood
from rlmem.learning.hierarchical.populations import describe_populations, populations
from rlmem.learning.hierarchical.sampling import Sampling, sample
from rlmem.learning.kernel.compiled_model import Engine, Trace
from rlmem.learning.learning_fit import (
    LearningFit,
    chance_caveats,
    flagged,
    keyed,
    no_likelihood,
    response_quality,
    trial_table,
)
from rlmem.learning.methods import describe_fit
from rlmem.learning.models.parameter_tables import parameter_columns
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.trials import Trials

TIE_BREAK = 1e-10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HierarchicalFit(LearningFit):
    """A learning model fitted to groups: see `fit_learning`. `estimates` holds people's posterior medians."""

    cells: tuple[FittedCell, ...]
    sampling: Sampling
    seed: int

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        """For each cell, by its name. They are worked out only if a comparison asks for them."""
        engine, seed = self.engine, self.seed

        def of_cell(fitted: FittedCell) -> Marginal:
            batch, _ = self.trials.batch.take(fitted.cell.members)
            return marginal_likelihood(engine, batch, fitted.posterior, stream(seed, "marginal", fitted.cell.name))

        return {fitted.cell.name: of_cell(fitted) for fitted in self.cells}

    def scores(self, fitted: FittedCell, criterion: Criterion) -> dict[str, float]:
        """One cell's criteria, `criterion` among them, with their Monte Carlo errors."""
        if criterion != "marginal":
            return fitted.assessment.criteria
        return self.marginals[fitted.cell.name].columns | fitted.assessment.criteria

    def displayed_tables(self) -> dict[str, pd.DataFrame]:
        differences = self.details.get("differences")
        return {"": self.table} | ({} if differences is None else {"Differences": differences})

    def draws(self, number: int = 100) -> Floats:
        """Joint posterior draws, evenly spaced over the chains: (number, people, parameters).

        People are the rows of `details["participants"]`, and parameters are `specification.names`.
        """
        require_count("number", number, min(fitted.posterior.loglik[0].size for fitted in self.cells))
        draws = np.empty((number, *self.estimates.shape))
        for fitted in self.cells:
            draws[:, fitted.cell.members] = fitted.posterior.spaced(number)
        return draws

    def posterior_tables(self, number: int = 100) -> Iterator[dict[str, pd.DataFrame]]:
        """For each of `number` joint draws, the tables `participants` (keys, parameters and `ai`) and `trials`."""
        engine, converged = self.engine, self.details["participants"]["converged"].to_numpy()
        return (
            {
                "participants": keyed(
                    self.trials.roster, parameter_columns(self.specification, draw), {"converged": converged}
                ),
                "trials": _trial_table(engine, self.trials, engine.trace(self.trials.batch, draw), converged),
            }
            for draw in self.draws(number)
        )

    def simulated_parameters(self, copies: Integers, generator: np.random.Generator) -> Floats:
        """A posterior draw for each copy of one person."""
        fitted = next(fitted for fitted in self.cells if copies[0] in fitted.cell.members)
        draws = fitted.posterior.people[np.searchsorted(fitted.cell.members, copies[0])]
        return np.ascontiguousarray(generator.choice(draws.reshape(len(draws), -1).T, len(copies)))

    def to_arviz(self, cell: str | None = None, *, log_likelihood: bool = True) -> Any:
        """One cell's draws as ArviZ's `DataTree`. `cell` is a name in `details["cells"]`, if there are several.

        `posterior` has `<parameter>_mean` and `_precision`, or `_scale`, and each parameter by participant.
        `log_likelihood` has each scored response, by its row in the data (from 0). It is blurred by 1e-10, since
        ArviZ's `loo` refuses a response that is equally likely in all draws, as a first choice is.
        """
        import arviz_base

        names = [fitted.cell.name for fitted in self.cells]
        if cell not in names and (cell is not None or len(names) > 1):
            raise RlmemError(f"cell must be one of {names}, since cells are sampled apart.")
        fitted = self.cells[names.index(cell) if cell is not None else 0]
        people, participant = fitted.posterior.people.transpose(2, 3, 0, 1), self.trials.task.participant
        if participant in ("chain", "draw", "row"):
            raise RlmemError(f'ArviZ needs the name "{participant}" itself. Rename the column of participants.')
        own = {parameter.name: people[..., column] for column, parameter in self.specification.free.items()}
        groups = {"posterior": {"_".join(key): draws for key, draws in fitted.group_draws.items()} | own}
        dims = {name: [participant] for name in own}
        coords = {participant: self.trials.people.take(fitted.cell.members).tolist()}
        if log_likelihood:
            engine, (batch, rows) = self.engine, self.trials.batch.take(fitted.cell.members)
            scored, each = batch.records["scored"], people.reshape(-1, *people.shape[2:]).copy()
            logliks = np.empty((len(each), scored.sum()))
            for loglik, draw in zip(logliks, each, strict=True):
                loglik[:] = diagnostics.pointwise_loglik(engine.trace(batch, draw))[scored]
            logliks += stream(DEFAULT_SEED, "ties").uniform(-TIE_BREAK, TIE_BREAK, logliks.shape)
            groups["log_likelihood"] = {"response": logliks.reshape(*people.shape[:2], -1)}
            dims["response"], coords["row"] = ["row"], self.trials.rows[rows][scored].tolist()
        tree = arviz_base.from_dict(groups, coords=coords, dims=dims)
        tree.attrs["converged"] = int(fitted.posterior.converged)
        return tree


def fit_hierarchy(
    specification: Specification,
    trials: Trials,
    by: str | Sequence[str] | None,
    sampling: Sampling,
    seed: int,
    jobs: int | None,
) -> HierarchicalFit:
    trials, cells = checked_cells(specification, trials, by)
    engine, model = Engine.on(specification, trials), specification.name
    fitted: list[FittedCell] = []
    with progress_bar() as progress:
        bar = progress.add_task(model)

        def watch(done: int, total: int) -> None:
            progress.update(bar, completed=done, total=total)

        for cell in cells:
            batch, _ = trials.batch.take(cell.members)
            progress.reset(bar, description=f"Sampling {model}, cell {len(fitted) + 1} of {len(cells)}")
            generators = [stream(seed, "chain", cell.name, chain) for chain in range(sampling.chains)]
            posterior = sample(engine, batch, sampling, generators, jobs, watch)
            if (lost := ~np.isfinite(posterior.loglik).all(axis=(1, 2))).any():
                raise no_likelihood(engine, trials, np.isin(np.arange(len(trials.people)), cell.members[lost]))
            fitted.append(
                FittedCell(cell, populations(specification), posterior, assess_cell(engine, batch, posterior))
            )

    table, details, mentions = group_tables(fitted)
    estimates, people, flags = _people(engine, trials, fitted)
    overview = details["cells"]
    summary: dict[str, Scalar] = {"model": model, "participants": trials.responders, "cells": len(cells)}
    summary |= {"n": int(people["participants"]["n"].sum()), "converged": bool(overview["converged"].all())}
    summary |= {
        "rhat": float(overview["rhat"].max()),
        "ess": int(overview[["ess_bulk", "ess_tail"]].fillna(0).min(axis=None)),
    }
    summary |= {name: float(overview[name].sum()) for name in ("dic", "pv", "waic", "waic_penalty")}
    if specification.response.log_odds:
        probability = people["participants"]["mean_probability"]
        summary["mean_probability"] = float(probability.mean())
        overview.insert(overview.shape[1] - 1, "mean_probability", [probability[cell.members].mean() for cell in cells])
    failures = [convergence_note(each, model) for each in fitted if not each.posterior.converged]
    at_chance = chance_caveats(specification, people["participants"])
    apart = f", separately for each {' and '.join(trials.by)}" if trials.by else ""
    return HierarchicalFit(
        table=table,
        summary=summary | {"chains": sampling.chains, "seed": int(seed)},
        details=people | details,
        method=f"The {specification.describe()} was fitted hierarchically{apart}. "
        f"{describe_fit(specification, trials)} {describe_populations(specification)} "
        f"After {sampling.warmup:,} iterations of warm-up, {sampling.chains} "
        f"chains ran for at least {sampling.iterations:,}, and on until every R-hat was below {RHAT_BELOW} and every "
        f"effective size at least {LEAST_ESS}, up to {sampling.max_iterations:,}. Estimates are posterior medians "
        f"with 95% highest-density intervals. {CRITERIA_TEXT}",
        notes=(*failures, *at_chance, *trials.notes, *flags, *cell_notes(trials, fitted)),
        id_columns=(trials.task.participant,),
        scale=POSTERIOR,
        mentions=mentions,
        caveats=(*failures, *at_chance, *([SHRUNKEN] if len(cells) > 1 else [])),
        specification=specification,
        trials=trials,
        estimates=estimates,
        cells=tuple(fitted),
        sampling=sampling,
        seed=seed,
    )


def _people(
    engine: Engine, trials: Trials, cells: list[FittedCell]
) -> tuple[Floats, dict[str, pd.DataFrame], list[str]]:
    """People's posterior medians, the tables `participants` and `trials` at them, and notes on flagged people."""
    specification, batch, size = engine.specification, trials.batch, len(trials.people)
    estimates, waic, converged = np.empty((size, len(specification.names))), np.empty(size), np.empty(size, dtype=bool)
    limits, within = dict[str, Floats](), np.empty(size, dtype=object)
    for number, fitted in enumerate(cells, 1):
        within[fitted.cell.members] = f"cell {number}"
        members, draws = fitted.cell.members, fitted.posterior.people.reshape(*fitted.posterior.people.shape[:2], -1)
        estimates[members] = np.median(draws, axis=2)
        waic[members], converged[members] = fitted.assessment.waic, fitted.posterior.converged
        for name, values in parameter_columns(specification, draws.transpose(2, 0, 1)).items():
            if name not in specification.unsampled:
                found = intervals(values)
                for end in ("hdi_low", "hdi_high"):
                    limits.setdefault(f"{name}_{end}", np.empty(size))[members] = found[end]

    loglik, output = engine.loglik(batch, estimates), engine.trace(batch, estimates)
    n, quality, flags = response_quality(engine, trials, estimates, output)
    spread = diagnostics.loglik_spread(engine, batch, estimates)
    for column, parameter in specification.free.items():
        flags[f"{parameter.name} comes from the group alone"] = spread[:, column] < diagnostics.FLAT
    bounded = bound_flags(specification, estimates, limits)
    flags, notes = flagged(trials, flags | bounded)
    if any(flags[text].any() for text in bounded):
        notes.append(AT_BOUND)
    flags["not converged"] = ~converged
    numbers = parameter_columns(specification, estimates) | limits | {"loglik": loglik, "waic": waic}
    participants = keyed(
        trials.roster,
        {name: np.where(n > 0, values, np.nan) for name, values in numbers.items()},
        {"n": n.astype(int), **quality},
        {SHRUNK_WITHIN: within} if len(cells) > 1 else {},
        {"flag": diagnostics.flag_texts(flags), "converged": converged},
    )
    remember_shrunken(participants)
    return estimates, {"participants": participants, "trials": _trial_table(engine, trials, output, converged)}, notes


def _trial_table(engine: Engine, trials: Trials, output: Trace, converged: Any) -> pd.DataFrame:
    by_row = trials.in_data_order(converged[trials.batch.person].astype(float))
    return keyed(trial_table(engine.specification, trials, output), {"converged": by_row != 0})
