"""Fitting a learning model: its settings, and the choice between `map`, `population` and `hierarchical`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.registry import Rehearsal, UsualFigure, analysis
from rlmem.core.seeds import DEFAULT_SEED, require_seed
from rlmem.learning.hierarchical.cells import cell_columns
from rlmem.learning.hierarchical.hierarchical_fit import fit_hierarchy
from rlmem.learning.hierarchical.populations import specify_hierarchy
from rlmem.learning.hierarchical.sampling import Sampling
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.map.map_fit import DEFAULT_STARTS, fit_each, require_starts
from rlmem.learning.models.columns import with_named_columns
from rlmem.learning.models.contract import LearningModel
from rlmem.learning.models.parameter_tables import GivenParameters
from rlmem.learning.models.specification import Extras, specify
from rlmem.learning.own_likelihood import require_probabilities
from rlmem.learning.population.formulas import read_formulas
from rlmem.learning.population.population_fit import fit_mixed
from rlmem.learning.rehearsal import rehearse_fit
from rlmem.learning.task.task import Task, as_task
from rlmem.learning.task.trials import read_trials


@dataclass(frozen=True, kw_only=True)
class _Settings:
    """The arguments of `fit_learning` that are not tables. Making this record checks them."""

    model: str | LearningModel
    task: Task | Mapping[str, Any]
    method: str
    response: str | None
    extras: Extras
    priors: Mapping[str, str] | None
    bounds: Mapping[str, Any] | None
    effects: Mapping[str, str] | None
    starts: int | None
    by: str | Sequence[str] | None
    chains: int | None
    warmup: int | None
    iterations: int | None
    thin: int | None
    max_iterations: int | None
    seed: int

    def __post_init__(self) -> None:
        task, lengths = as_task(self.task), {field.name: getattr(self, field.name) for field in fields(Sampling)}
        require_seed(self.seed)
        if self.method != "mixed":
            _refuse_unused({"effects": self.effects}, self.method, "mixed")
        if self.method == "mixed":
            _refuse_unused({"starts": self.starts, "priors": self.priors}, "mixed", "map")
            _refuse_unused(lengths, "mixed", "hierarchical")
            if self.by is not None:
                raise RlmemError('by has no effect with method="mixed". Name groups and conditions in effects.')
            read_formulas(self.effects, specify(self.model, task, self.response, self.extras, bounds=self.bounds))
        elif self.method == "hierarchical":
            _refuse_unused({"starts": self.starts}, "hierarchical", "map")
            specify_hierarchy(self.model, task, self.response, self.extras, self.priors, self.bounds)
            cell_columns(self.by, task)
            Sampling.stated(**lengths)
        elif self.method == "map":
            _refuse_unused({"by": self.by, **lengths}, "map", "hierarchical")
            specify(self.model, task, self.response, self.extras, self.priors, self.bounds)
            require_starts(self.starts)


def _refuse_unused(settings: Mapping[str, Any], method: str, other: str) -> None:
    for name, value in settings.items():
        if value is not None:
            raise RlmemError(f'{name} has no effect with method="{method}". Remove it, or set method="{other}".')


def _check_given(parameters: GivenParameters | None, method: str, starts: int | None) -> None:
    if method != "map":
        _refuse_unused({"parameters": parameters}, method, "map")
    if parameters is not None and starts is not None:
        raise RlmemError("starts has no effect when parameters are given, since nothing is searched. Remove one.")


def _rehearse(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    _check_given(arguments["parameters"], arguments["method"], arguments["starts"])
    return rehearse_fit(arguments, pending)


@analysis(
    check=_Settings,
    rehearse=_rehearse,
    in_study=False,
    figure=UsualFigure("effects", "The learning parameters over their predictors.", needs="effects"),
    plots=("parameters", "posteriors", "differences", "curves"),
    open_details=("differences", "random", "reliability"),
    hidden_details=("trials", "curves", "densities", "effects"),
)
def fit_learning(
    data: pd.DataFrame,
    model: str | LearningModel,
    task: Task | Mapping[str, Any],
    *,
    method: Literal["map", "mixed", "hierarchical"] = "map",
    effects: Mapping[str, str] | None = None,
    response: str | None = None,
    extras: str | Sequence[str] | None = None,
    priors: Mapping[str, str] | None = None,
    bounds: Mapping[str, Any] | None = None,
    parameters: GivenParameters | None = None,
    starts: int | None = None,
    by: str | Sequence[str] | None = None,
    chains: int | None = None,
    warmup: int | None = None,
    iterations: int | None = None,
    thin: int | None = None,
    max_iterations: int | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> LearningFit:
    """Fit a learning model: to each participant, to a population with predictors, or to groups by sampling.

    Args:
        data: One row for each trial, in any order.
        model: "td", "rstd", "four_lr", "confirmation", "utility", "kalman", "pearce_hall", or a `LearningModel`.
        task: A `Task`, or a dict of its settings.
        method: "map", for each participant's maximum a posteriori; "mixed", for a normal population; or
            "hierarchical", where `priors` are those of each group's mean or scale, uniform by default.
        effects: For a mixed fit, the predictors of some parameters: {"alpha": "age + condition"}. They are columns of
            `data`. Each person has their own effect of one that changes within them.
        response: "softmax" or "dynamic_softmax" for choices; "gaussian" or "regression" for estimates.
        extras: Additions to any learner: "stickiness", "lapse", "bias" (towards the first offer, or as "bias:risky"),
            "forgetting", "start_value" and "forgone".
        priors: Replacements by name, in the units of the data: {"beta": "gamma(2, 3)"}.
        bounds: Likewise: {"beta": [0, 50]}. One number fixes a parameter.
        parameters: Values fitted elsewhere, which replace the search: a table with the participant column and one
            column for each parameter, or a dict of values for everyone.
        starts: The number of searches for each person; 30 by default. Whoever has several optima gets more.
        by: For a hierarchical fit, the columns of groups and conditions. Each of their cells is fitted apart.
        chains, warmup, iterations, thin, max_iterations: For a hierarchical fit. After `warmup` (1,000), each of the
            `chains` (4) runs at least `iterations` (3,000) and keeps one in `thin` (3). They go on until every R-hat
            is below 1.01 and every effective size is at least 400, or until `max_iterations` (200,000).
        jobs: Workers; by default every core. The numbers do not depend on it.

    Returns:
        `table`: each parameter's distribution over people, with its bounds and prior.
        `details["participants"]`: the parameters; `ai` = (alpha_pos - alpha_neg) / (alpha_pos + alpha_neg), or whatever
        the model derives; after a search `<name>_se`, from the posterior's curvature and blank at a bound; `loglik`,
        `log_posterior`, `aic` = 2k - 2 loglik, `bic` = k log(n) - 2 loglik and `n`, the responses scored;
        `loglik_chance`, `pseudo_r2` and `mean_probability` for choices, or `r` for estimates; and `flag`. A parameter
        about which a person's data say nothing is blank.
        `details["trials"]`: for every row of `data`, its keys, the `value` of the chosen option or cue before the
        outcome, the model's outputs (`pe`, `rate`), the `probability` of a free choice and, where it changes, the
        `inverse_temperature`. A model with its own likelihood has each trial's `loglik`.

        A mixed fit is a `PopulationFit`. Its `table` has the tests of terms such as "alpha.age", on the link scale:
        logit for a rate, log for an inverse temperature. `participants` has posterior medians, `<parameter>_ci_low` and
        `_ci_high`, and the marginal `loglik`. Further details: `random` (SDs), `correlations`, `anova` for terms with
        several coefficients, `reliability` between conditions, and `effects`, each parameter over its predictors.

        A hierarchical fit is a `HierarchicalFit`, and every table has a column `converged`. Its `table` has the
        posterior `median` and 95% HDI of each group-level quantity. `participants` has a row for each person and
        cell, with medians, `<parameter>_hdi_low` and `_hdi_high`, and `waic` in place of the other criteria; `trials`
        is at these medians. Further details: `differences` between cells, with `share_above_zero`; `cells`, with
        `dic`, `waic` and the worst R-hat; `curves` of learning rate and inverse temperature; and `densities`.
    """
    _check_given(parameters, method, starts)
    task = as_task(task)
    stated = specify_hierarchy if method == "hierarchical" else specify
    specification = stated(model, task, response, extras, priors, bounds)
    trials = with_named_columns(read_trials(data, task), [specification])
    require_probabilities(specification, trials)
    if task.forgone and not specification.learns_forgone and "forgone" not in specification.usage.names:
        unused = 'This model does not learn from forgone outcomes. Add extras=["forgone"] if it should.'
        trials = replace(trials, notes=(*trials.notes, unused))
    if method == "mixed":
        return fit_mixed(specification, trials, read_formulas(effects, specification), seed, jobs)
    if method == "hierarchical":
        sampling = Sampling.stated(
            chains=chains, warmup=warmup, iterations=iterations, thin=thin, max_iterations=max_iterations
        )
        return fit_hierarchy(specification, trials, by, sampling, seed, jobs)
    return fit_each(specification, trials, parameters, starts or DEFAULT_STARTS, seed, jobs)
