"""Power by simulating a whole study: choices, refitted learning parameters, the outcome, and the mixed model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError, require_flag
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.registry import analysis
from rlmem.core.seeds import DEFAULT_SEED, stream
from rlmem.data.join import partners
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.population.congenial import whole_people
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.model.model import specify
from rlmem.mixed.model.other_rows import participant_block, with_matrices
from rlmem.mixed.refit.planned_design import cells_of, even_sample
from rlmem.mixed.refit.power import POWER_FIGURE, Effects, PowerPlan, PowerSettings, Scenario, Sizes, draw_with_effect
from rlmem.mixed.refit.refits import MEASURES, Check, sound_fit, term_tests
from rlmem.pipeline.corrected_model import USUAL_DRAWS, Correction
from rlmem.pipeline.dependence import as_numbers, changed_columns, columns_note, columns_of, follows, held_columns
from rlmem.pipeline.pipeline_model import PipelineFit, repeatable, traced
from rlmem.pipeline.recipe import Recipe, same_rows
from rlmem.pipeline.simulated_people import Cohort, Learners, Template, true_parameters

# A column is taken to be a function of some others only if each of their combinations has this many rows on average.
TELLING_REPEATS = 4
OUTCOME = "\0outcome"  # a column that no data can have


@analysis(
    fit_kinds=("mixed_model",),
    check=PowerSettings,
    simulates=True,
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
    corrected: bool = False,
    alpha: float = ALPHA,
    simulations: int = 200,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Check:
    """The power of one term's test, allowing for the error in fitted learning parameters.

    Each simulated person copies a real one's schedule and covariates, and has their estimates as true parameters: or
    a posterior draw, where a population was fitted. They play the task, and the mixed model draws their outcomes from
    the true parameters and prediction errors. The study is then analysed as the real one was: the learning model is
    fitted again, joined, and the mixed model refitted.

    Args:
        fit: A result of `pipeline_model`. In a study, the name of any mixed model that uses a learning fit.
        trials: Learning trials for each person. The real schedule is cut short or repeated, and with it every table
            that has a row for each trial.
        effect: The coefficient of the true predictors, in the units of `fit.table`.
        corrected: Plan for `corrected_model`, which then gives the true coefficients and analyses each study.

    The other arguments and the result are those of `power`. The task needs `payoffs`, as for any simulation.
    """
    fit, learnt = repeatable(fit)
    learning = fit.recipe.learning
    require_flag("corrected", corrected)
    if trials is not None and not learning.trials.task.trial:
        raise RlmemError("trials: the task has no column of trial numbers, so its trials cannot be cut or repeated.")
    generating: MixedFit = fit
    if corrected:
        correction = Correction(fit.model, fit.recipe, learnt, USUAL_DRAWS, seed, jobs)
        generating, truths = sound_fit(correction.fit(fit.model), corrected=True), correction.draws.parameters
    else:
        truths = true_parameters(learning)
    study = _Study(fit.recipe, generating, truths, learnt if corrected else None)
    usual = len(study.pool), round(np.diff(whole_people(learning.trials).batch.edges)[study.pool].mean())
    settings = PowerSettings(
        people=people, trials=trials, effect=effect, alpha=alpha, simulations=simulations, seed=seed
    )
    plan = PowerPlan.stated(generating, term, settings, usual, learnt)
    moving = list(dict.fromkeys([*learnt, *study.simulated_columns(fit, stream(seed, "columns"))]))
    study.term = plan.term
    notes = [columns_note(moving, held_columns(fit, moving))]
    notes.append(
        f"{'The real estimates' if len(truths) == 1 else 'Posterior draws'} serve as true parameters. The effect is "
        "that of the true predictors, so the mean estimate shows what their error costs."
    )
    how = (
        f"simulated from the {learning.specification.model.name} learning model and the mixed model for "
        f"{fit.model.outcome.name}, and analysed by refitting both{', with corrected_model' if corrected else ''}"
    )
    return plan.run(fit.model, study, jobs, how, notes)


class _Study:
    """Called with a scenario and a generator, it simulates and analyses one study."""

    term: str

    def __init__(self, recipe: Recipe, fit: MixedFit, truths: Floats, to_correct: list[str] | None) -> None:
        self.recipe, self.model, self.estimates, self.to_correct = recipe, fit.model, fit.estimates, to_correct
        self.learners, trials = Learners(recipe.learning, truths), whole_people(recipe.learning.trials)
        task, self.people = trials.task, trials.people
        self.keys = recipe.keys_in(recipe.data)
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
        cohort = Cohort.of(self.people, self.pool[chosen], copies, scenario.trials)
        tables, refit, truth = self._played(cohort, generator)
        recipe = self.recipe.followed(refit, None, tables)
        true, fitted = recipe.data_at(refit, truth, {}), recipe.data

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
        if self.to_correct is not None:
            model = specify(self.model.settings, with_columns(fitted, {OUTCOME: outcome}), also_needed=[OUTCOME])
            model, seed = model.with_response(outcome[model.design.rows]), int(generator.integers(2**62))
            return self._test_in(Correction(model, recipe, self.to_correct, USUAL_DRAWS, seed, 1).fit(model))
        seen = ~np.isnan(outcome)
        model = specify(self.model.settings, fitted[seen])
        return term_tests(self.model, [self.term], model.with_response(outcome[seen][model.design.rows]))

    def _played(
        self, cohort: Cohort, generator: np.random.Generator
    ) -> tuple[dict[str, pd.DataFrame], LearningFit, Floats]:
        """The cohort's tables, the learning model fitted to their simulated trials, and their true parameters."""
        played, refit, truth = self.learners.played(cohort, generator)
        tables = {name: template.laid_out(cohort) for name, template in self.held.items()}
        return tables | {self.recipe.task_table: played}, refit, truth

    def _test_in(self, corrected: MixedFit) -> Floats:
        """As `term_tests` gives it."""
        row = corrected.table.loc[corrected.table.term == self.term, list(MEASURES)].dropna()
        if corrected.model.names != self.model.names or row.empty or not corrected.estimates.converged:
            raise RlmemError("The corrected model did not converge, or had no test of the term.")
        return np.append(row.to_numpy(), [[corrected.estimates.singular]], axis=1)

    def simulated_columns(self, fit: PipelineFit, generator: np.random.Generator) -> list[str]:
        """The model's columns that change when the real people play again. One that should, but cannot, is refused."""
        recipe, trials = self.recipe, self.recipe.learning.trials
        task = trials.task
        everyone = Cohort(np.arange(len(self.people)), self.people, None)
        tables, refit, _ = self._played(everyone, generator)
        played = tables[recipe.task_table]
        at = partners(trials.data, played, {key: key for key in task.keys}) if task.trial else None
        moving = changed_columns(columns_of(fit), recipe, recipe.data_at(refit, None, {recipe.task_table: played}))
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
