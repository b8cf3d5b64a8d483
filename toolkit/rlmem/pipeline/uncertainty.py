"""How a mixed model's estimate moves over the posterior of the learning parameters."""

from functools import partial

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_count
from rlmem.core.main_effects import settings
from rlmem.core.numerics.p_values import ALPHA, TAILS, term_columns
from rlmem.core.registry import UsualFigure, analysis
from rlmem.core.result import TERM_COLUMNS
from rlmem.core.seeds import DEFAULT_SEED
from rlmem.core.wording import format_number, p_text
from rlmem.learning.hierarchical.hierarchical_fit import HierarchicalFit
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.map.own_posterior import RHAT_BELOW, own_posterior_draws
from rlmem.learning.population.population_fit import PopulationFit
from rlmem.mixed.model.model import Model, specify
from rlmem.mixed.refit.refits import (
    Check,
    Terms,
    amount,
    chosen_terms,
    conclusion,
    followed,
    run_refits,
    tally,
    term_scale,
    term_tests,
)
from rlmem.pipeline.corrected_model import corrected_model
from rlmem.pipeline.dependence import columns_note, held_columns
from rlmem.pipeline.pipeline_model import PipelineFit, repeatable, traced
from rlmem.pipeline.recipe import Recipe

FEWEST_DRAWS, MOST_DRAWS = 10, 2000
READING = (
    "A single draw knows nothing of the outcome, so it adds noise to the predictors and pulls a true effect towards 0. "
    "The draws show how much the result depends on the fitted values; the pooled estimate is the corrected one."
)


def _check_draws(draws: int) -> None:
    require_count("draws", draws, MOST_DRAWS, least=FEWEST_DRAWS)


@analysis(
    check=_check_draws,
    fit_kinds=("mixed_model",),
    trace=traced,
    figure=UsualFigure(
        "posterior_draws",
        "The estimate in each posterior draw, with the plug-in estimate dashed. Beside it, two 95% confidence "
        "intervals, and the spread of the draws, which is not one.",
    ),
    hidden_details=("refits",),
)
def parameter_uncertainty(
    fit: PipelineFit, term: Terms = None, *, draws: int = 100, seed: int = DEFAULT_SEED, jobs: int | None = None
) -> Check:
    """Repeat a model's joins, derived columns and fit for posterior draws of everyone's learning parameters.

    A hierarchical or mixed fit gives its joint draws. For any other, each person's own posterior is sampled, under the
    fit's priors. The pooled test is that of `corrected_model`, since the mean of the refits is biased towards 0.

    Args:
        fit: A result of `pipeline_model`. In a study, the name of any mixed model that uses a learning fit.
        term: A term or a list. By default those of the highest order that depend on the learning fit. One that
            interacts with a factor is averaged over that factor's levels.

    Returns:
        `table`: the pooled test of each term; the fit's own estimate and p, as `plug_in` and `p_plug_in`; and
        `share_significant`, of the draws, in the direction of `plug_in`. `details["refits"]`: every draw.
        `details["estimates"]`: the plug-in and pooled intervals, and the middle 95% of the draws. `summary`: draws,
        failed, singular, seed, conclusion.
    """
    fit, moving = repeatable(fit)
    terms = chosen_terms(fit, term, moving)
    own, weights = followed(fit, terms)
    parameters, source, notes = _posterior(fit.recipe.learning, draws, seed, jobs)
    refits = run_refits(
        partial(_refit, fit.recipe, fit.model, terms, weights), list(parameters), terms, jobs, "Posterior draws"
    )
    refits.insert(0, "draw", np.repeat(np.arange(draws) + 1, len(terms)))
    counts, failures = tally(refits, "refits", "were left out of the pooled test")

    worked = refits[refits.failure == ""]
    estimate, p = (worked[name].to_numpy().reshape(-1, len(terms)) for name in ("estimate", "p"))
    pooled, how, caveats = _pooled(fit, terms, seed, jobs)
    table = pooled.assign(
        plug_in=own.estimate.to_numpy(),
        p_plug_in=own.p.to_numpy(),
        share_significant=((p < ALPHA) & (estimate * own.estimate.to_numpy() > 0)).mean(axis=0),
    )
    low, high = np.quantile(estimate, TAILS, axis=0)
    middle = pd.DataFrame({"term": terms, "estimate": np.median(estimate, axis=0), "ci_low": low, "ci_high": high})
    parts = {"Plug-in": own, "Corrected": table, "Middle 95% of draws": middle}
    estimates = pd.concat([part.assign(approach=name) for name, part in parts.items()], ignore_index=True)
    sentences = {row.term: _in_words(fit.model, row) for _, row in table.iterrows()}
    return Check(
        table=table,
        summary={"draws": draws, **counts, "seed": int(seed), "conclusion": conclusion(fit, sentences)},
        details={"estimates": estimates[["approach", "term", "estimate", "ci_low", "ci_high"]], "refits": refits}
        | settings(fit, terms),
        method=f"The joins, derived columns and mixed model for {fit.model.outcome.name} were repeated for {draws:,} "
        f"draws from {source}. The plug-in estimate takes the fitted parameters as known.{how}",
        caveats=caveats,
        notes=(*caveats, *failures, *notes, READING, columns_note(moving, held_columns(fit, moving))),
        scale=term_scale(fit.model, "p_plug_in"),
    )


def _pooled(
    fit: PipelineFit, terms: list[str], seed: int, jobs: int | None
) -> tuple[pd.DataFrame, str, tuple[str, ...]]:
    """The corrected tests, a sentence for the method, and caveats. The draws are of use even where there are none."""
    try:
        corrected = corrected_model(fit, seed=seed, jobs=jobs)
    except RlmemError as error:
        return (
            pd.DataFrame(term_columns(terms, [np.nan] * len(terms), np.nan, np.nan)),
            "",
            (f"Nothing was pooled: {error}",),
        )
    table = corrected.averaged_tests().set_index("term").loc[terms].reset_index()[TERM_COLUMNS]
    return table, " The pooled estimate is corrected for their error by regression calibration.", corrected.caveats


def _posterior(learning: LearningFit, draws: int, seed: int, jobs: int | None) -> tuple[Floats, str, list[str]]:
    """The draws, where they come from, and notes."""
    model = learning.specification.model.name
    if isinstance(learning, HierarchicalFit):
        if not learning.summary["converged"]:
            raise RlmemError(
                "The hierarchical fit has not converged, so its draws are not its posterior. See its notes."
            )
        return learning.draws(draws), f"the joint posterior of the hierarchical {model} model", []
    if isinstance(learning, PopulationFit):
        return learning.draws(draws), f"the joint posterior of the mixed-effects {model} model", []
    parameters, unsettled = own_posterior_draws(learning, draws, seed, jobs)
    notes = []
    if unsettled.any():
        notes.append(
            f"The chains disagreed (R-hat above {RHAT_BELOW}) for {learning.trials.name(unsettled)}, whose draws are "
            "therefore approximate. A posterior with several peaks does this."
        )
    if "starts" not in learning.summary:
        notes.append("The plug-in parameters were fitted elsewhere, but the draws follow this fit's task and priors.")
    return parameters, f"each participant's own posterior under the {model} model (seed {seed})", notes


def _refit(recipe: Recipe, original: Model, terms: list[str], weights: Floats, parameters: Floats) -> Floats:
    return term_tests(
        original, terms, specify(original.settings, recipe.data_at(recipe.learning, parameters, {})), weights
    )


def _in_words(model: Model, row: pd.Series) -> str:
    own = amount(row.plug_in, model)
    mean, low, high = (format_number(row[key]) for key in ("estimate", "ci_low", "ci_high"))
    corrected = (
        "" if np.isnan(row.p) else f"Corrected for their error it is {mean} (95% CI {low} to {high}, {p_text(row.p)}). "
    )
    return (
        f"With the fitted parameters taken as known, the estimate is {own} ({p_text(row.p_plug_in)}). {corrected}Of "
        f"the single draws, {row.share_significant:.0%} are significant in that direction."
    )
