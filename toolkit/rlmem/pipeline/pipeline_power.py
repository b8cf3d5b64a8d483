"""Power by simulating a whole study: choices, refitted learning parameters, the outcome, and the mixed model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.registry import analysis
from rlmem.core.seeds import DEFAULT_SEED, stream
from rlmem.data.join import partners
from rlmem.learning.checks.simulate import Simulator, simulate_learning
from rlmem.learning.fit_learning import fit_learning
from rlmem.learning.hierarchical.hierarchical_fit import HierarchicalFit
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.map.map_fit import DEFAULT_STARTS
from rlmem.mixed.model.model import specify
from rlmem.mixed.model.other_rows import participant_block, with_matrices
from rlmem.mixed.refit.planned_design import cells_of, even_sample
from rlmem.mixed.refit.power import POWER_FIGURE, Effects, PowerPlan, PowerSettings, Scenario, Sizes, draw_with_effect
from rlmem.mixed.refit.refits import Check, term_tests
from rlmem.pipeline.dependence import as_numbers, changed_columns, columns_note, follows, held_columns
from rlmem.pipeline.pipeline_model import PipelineFit, repeatable, traced
from rlmem.pipeline.recipe import same_rows
from rlmem.pipeline.simulated_people import Cohort, Template

# A column is taken to be a function of some others only if each of their combinations has this many rows on average.
TELLING_REPEATS = 4


@analysis(
    fit_kinds=("mixed_model",),
    check=PowerSettings,
    trace=traced,
    figure=POWER_FIGURE,
    hidden_details=("refits",),
)
def pipeline_power(
    fit: PipelineFit,
    term: str | None = None,
    *,
    people: Sizes = None,
    trials: Sizes = None,
    effect: Effects = None,
    alpha: float = ALPHA,
    simulations: int = 200,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Check:
    """The power of one term's test, allowing for the error in fitted learning parameters.

    Each simulated person copies a real one's schedule and covariates, and has their estimates as true parameters. They
    play the task, and the mixed model draws their outcomes from the true parameters and prediction errors. The study
    is then analysed as the real one was: the learning model is fitted again, joined, and the mixed model refitted.

    Args:
        fit: A result of `pipeline_model`. In a study, the name of any mixed model that uses a learning fit.
        trials: Learning trials for each person. The real schedule is cut short or repeated, and with it every table
            that has a row for each trial.
        effect: The coefficient of the true predictors, in the units of `fit.table`.

    The other arguments and the result are those of `power`. The task needs `payoffs`, as for any simulation.
    """
    fit, learnt = repeatable(fit)
    learning = fit.recipe.learning
    if isinstance(learning, HierarchicalFit):
        raise RlmemError(
            "fit: every simulated study would need its own hierarchical fit, which this check does not run. Base it "
            'on a learning fit with method="map".'
        )
    if trials is not None and not learning.trials.task.trial:
        raise RlmemError("trials: the task has no column of trial numbers, so its trials cannot be cut or repeated.")
    study = _Study(fit)
    usual = len(study.pool), round(np.diff(learning.trials.batch.edges)[study.pool].mean())
    settings = PowerSettings(
        people=people, trials=trials, effect=effect, alpha=alpha, simulations=simulations, seed=seed
    )
    plan = PowerPlan.stated(fit, term, settings, usual, learnt)
    moving = list(dict.fromkeys([*learnt, *study.simulated_columns(fit, stream(seed, "columns"))]))
    study.term = plan.term
    notes = [columns_note(moving, held_columns(fit, moving))]
    notes.append(
        "The real estimates serve as true parameters. The effect is that of the true predictors, so the mean estimate "
        "shows what their error costs."
    )
    how = (
        f"simulated from the {learning.specification.model.name} learning model and the mixed model for "
        f"{fit.model.outcome.name}, and analysed by refitting both"
    )
    return plan.run(fit.model, study, jobs, how, notes)


class _Study:
    """Called with a scenario and a generator, it simulates and analyses one study."""

    term: str

    def __init__(self, fit: PipelineFit) -> None:
        self.recipe, self.model, self.estimates = fit.recipe, fit.model, fit.estimates
        recipe, trials = fit.recipe, fit.recipe.learning.trials
        task = trials.task
        Simulator.of(recipe.learning.specification, trials)  # refuses a simulation that cannot be right
        self.keys = recipe.keys_in(recipe.data)
        self.schedule = Template(trials.data, {key: key for key in task.keys}, trials)
        held = {address: recipe.work.table(address) for address in recipe.held}
        self.held = {address: Template(table, recipe.keys_in(table), trials) for address, table in held.items()}
        column = self.keys[task.participant]
        groups = [block.group for block in fit.design.random if list(block.keys) == [column]]
        if not groups:
            raise RlmemError(f"fit: the model needs a random term for participants, such as (1 | {column}).")
        block = participant_block(fit.design, groups[0])
        people = partners(pd.DataFrame(block.keys), trials.people.to_frame(), {task.participant: column})
        self.pool, self.cells = people[people >= 0], cells_of(fit.design.matrix, block)[people >= 0]

    def __call__(self, scenario: Scenario, generator: np.random.Generator) -> Floats:
        chosen, copies = even_sample(self.cells, scenario.people, generator)
        cohort = Cohort.of(self.recipe.learning.trials.people, self.pool[chosen], copies, scenario.trials)
        tables, refit, truth = self._played(cohort, generator)
        true, fitted = (self.recipe.data_at(refit, parameters, tables) for parameters in (truth, None))

        # The true predictors take the real fit's scaling, in which its coefficients are stated.
        model = specify(self.model.settings, true)
        if model.names != self.model.names:
            raise RlmemError("A level of a factor or of the outcome did not occur in the simulated sample.")
        rows = self.model.design.for_new(model.design.data)
        design = with_matrices(model.design, [rows.matrix, *(block.matrix for block in rows.random)])
        outcome = np.full(len(true) + 1, np.nan)
        outcome[design.rows] = draw_with_effect(
            replace(model, design=design), self.estimates, self.term, scenario.effect, generator
        )
        outcome = outcome[same_rows(fitted, true, list(self.keys.values()))]
        seen = ~np.isnan(outcome)
        model = specify(self.model.settings, fitted[seen])
        return term_tests(self.model, [self.term], model.with_response(outcome[seen][model.design.rows]))

    def _played(
        self, cohort: Cohort, generator: np.random.Generator
    ) -> tuple[dict[str, pd.DataFrame], LearningFit, Floats]:
        """The cohort's tables, the learning model fitted to their simulated trials, and their true parameters."""
        learning = self.recipe.learning
        specification, task = learning.specification, learning.trials.task
        settings: dict[str, Any] = specification.settings | {
            "task": learning.trials.settled_task,
            "seed": int(generator.integers(2**62)),
        }
        truth = learning.estimates[cohort.originals]
        parameters = pd.DataFrame(truth, columns=specification.names).assign(**{task.participant: cohort.ids})
        played = simulate_learning(self.schedule.laid_out(cohort), parameters=parameters, **settings)
        refit = fit_learning(
            played.table,
            priors={parameter.name: parameter.prior for parameter in specification.parameters},
            starts=int(learning.summary.get("starts") or DEFAULT_STARTS),
            jobs=1,
            **settings,
        )
        tables = {name: template.laid_out(cohort) for name, template in self.held.items()}
        order = pd.Index(cohort.ids).get_indexer(pd.Index(refit.trials.people))
        return tables | {self.recipe.task_table: played.table}, refit, truth[order]

    def simulated_columns(self, fit: PipelineFit, generator: np.random.Generator) -> list[str]:
        """The model's columns that change when the real people play again. One that should, but cannot, is refused."""
        recipe, trials = self.recipe, self.recipe.learning.trials
        task = trials.task
        everyone = Cohort(np.arange(len(trials.people)), trials.people, None)
        tables, refit, _ = self._played(everyone, generator)
        played = tables[recipe.task_table]
        at = partners(trials.data, played, {key: key for key in task.keys}) if task.trial else None
        moving = changed_columns(fit, recipe, recipe.data_at(refit, None, {recipe.task_table: played}))
        assert fit.design.formula.response is not None
        if outcomes := [name for name in fit.design.formula.response.columns if name in moving]:
            raise RlmemError(
                f'fit: its outcome "{outcomes[0]}" comes from the learning task, so it cannot be drawn afterwards.'
            )
        if at is None or not set(task.trial) <= set(self.keys):
            return moving
        rows = partners(recipe.data, trials.data, self.keys)
        causes = list(dict.fromkeys([task.response, task.outcome, *task.options, *task.cues]))
        real, new = trials.data[causes].take(rows[rows >= 0]), played[causes].take(at[rows[rows >= 0]])
        for name in held_columns(fit, moving):
            values = as_numbers(recipe.data[name])[rows >= 0]
            if _settles(real, values) and not _settles(new, values):
                raise RlmemError(
                    f'The column "{name}" follows the recorded "{task.response}" or "{task.outcome}", and would keep '
                    "its values when these are simulated. Derive it from the learning trials in columns (in a study, "
                    "in a join after the task's table)."
                )
        return moving


def _settles(causes: pd.DataFrame, values: Floats) -> bool:
    """Whether `values` are a function of the `causes`, of which the first two are the response and the outcome."""
    cells = causes.groupby(list(causes), dropna=False, observed=True).ngroup().to_numpy()
    if (cells.max() + 1) * TELLING_REPEATS <= len(cells):
        return bool(pd.Series(values).groupby(cells).nunique().max() <= 1)
    return any(follows(values, as_numbers(column)) for _, column in causes.iloc[:, :2].items())
