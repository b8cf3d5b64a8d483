"""A mixed model that allows for the error in the learning parameters behind its predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError, require_count
from rlmem.core.registry import UsualFigure, analysis
from rlmem.core.result import ANOVA, MAIN_EFFECTS, P_WITH_SLOPE
from rlmem.core.seeds import DEFAULT_SEED, require_seed
from rlmem.core.wording import count, p_text, quoted
from rlmem.learning.hierarchical.caveats import SHRUNKEN as SHRUNKEN_IN_CELLS
from rlmem.learning.population.congenial import congenial_draws
from rlmem.learning.population.links import links_of
from rlmem.learning.population.population_fit import SHRUNKEN
from rlmem.mixed.fit.estimation import estimate
from rlmem.mixed.fit.missing_slopes import slope_columns, with_slope_column
from rlmem.mixed.fit.mixed_fit import MixedFit, finished
from rlmem.mixed.model.model import Model
from rlmem.mixed.native import quiet_arithmetic
from rlmem.pipeline.added_error import CorrectedEstimates, with_added_error
from rlmem.pipeline.calibration import Columns, calibrate, drawn_columns, people_of, person_predictors
from rlmem.pipeline.pipeline_model import PipelineFit, repeatable, traced
from rlmem.pipeline.recipe import Recipe

USUAL_DRAWS, FEWEST_DRAWS, MOST_DRAWS = 100, 20, 2000
CORRECTED = "corrected for the error in the learning parameters"
NOTABLE_ABSENCE = 0.01
LEAST_AGREEMENT = 0.7  # two versions of a predictor then share half of their variance
NOT_COMPARABLE = ("loglik", "aic", "bic")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CorrectedFit(MixedFit):
    """The result of `corrected_model`. `settled` are the caveats on shrunken estimates and on the plugged-in tests."""

    settled: tuple[str, ...]

    def settled_caveats(self) -> tuple[str, ...]:
        return self.settled


def _check(draws: int, seed: int) -> None:
    require_count("draws", draws, MOST_DRAWS, least=FEWEST_DRAWS)
    require_seed(seed)


@analysis(
    check=_check,
    fit_kinds=("mixed_model",),
    trace=traced,
    figure=UsualFigure("coefficients", "Estimates with 95% intervals; a filled point's interval excludes no effect."),
    plots=("predictions",),
    hidden_details=("odds_ratios",),
)
def corrected_model(
    fit: PipelineFit, *, draws: int = USUAL_DRAWS, seed: int = DEFAULT_SEED, jobs: int | None = None
) -> CorrectedFit:
    """Fit a mixed model again, allowing for the error in the learning parameters that were plugged into it.

    This is regression calibration. The learning model gets a normal population, whose means depend on the mixed model's
    person-level predictors. The joins and derived columns are repeated for joint posterior draws, and each column of
    the design is replaced by its mean over them. The standard errors add what remains unknown about people and about
    the population.

    Args:
        fit: A result of `pipeline_model`. In a study, the name of any mixed model that uses a learning fit.
        draws: More of them lessen the Monte Carlo error of the standard errors.

    Returns:
        A fit like that of `mixed_model`, with the same terms. Its `table` also has the plugged-in estimate and p, as
        `plug_in` and `p_plug_in`, and `details["plug_in"]` is that model's whole table. An estimate's variance grows
        with its size, so `statistic` takes it at 0, and the interval is not symmetric. The fit can predict and give
        marginal means, but cannot be refitted or resampled.
    """
    fit, moving = repeatable(fit)
    correction = Correction(fit.model, fit.recipe, moving, draws, seed, jobs)
    corrected = correction.fit(fit.model)
    richer = [correction.fit(model) for model, _ in fit.with_slopes]
    table, details = corrected.table, dict(corrected.details)
    if richer:
        table = with_slope_column(table, np.max([each.table.p for each in richer], axis=0))
        for name in details.keys() & {ANOVA, MAIN_EFFECTS}:
            details[name] = with_slope_column(details[name], np.max([each.details[name].p for each in richer], axis=0))
    own = fit.table.set_index("term").reindex(table.term)
    caveats = [*_slope_caveats(table, fit, richer), *_caveats(table, correction.absent), *_unsteady(corrected)]
    moved = [
        f'The plugged-in values of "{name}" correlate at only {agreement:.2f} with those that the correction expects, '
        'so the two models can disagree. A learning fit with method="mixed" shows how people differ.'
        for name, agreement in _much_moved(fit.model, correction.columns).items()
    ]
    summary = {name: value for name, value in corrected.summary.items() if name not in NOT_COMPARABLE}
    changes = {
        "table": table.assign(plug_in=own.estimate.to_numpy(), p_plug_in=own.p.to_numpy()),
        "summary": summary | {"draws": int(draws), "seed": int(seed)},
        "details": {"plug_in": fit.table} | details,
        "method": f"{corrected.method} {correction.method}",
        "notes": (*caveats, *moved, *corrected.notes),
        "scale": replace(corrected.scale, p_columns=(*slope_columns(table, fit.table, *details.values()), "p_plug_in")),
        "caveats": (*caveats, *corrected.caveats),
        "with_slopes": tuple((each.model, each.estimates) for each in richer),
    }
    kept = {each.name: getattr(corrected, each.name) for each in fields(MixedFit)}
    return CorrectedFit(**kept | changes, settled=(*fit.slope_caveats, SHRUNKEN, SHRUNKEN_IN_CELLS))


class Correction:
    """The draws for a `model` of `recipe.data`, whose `moving` columns depend on the learning parameters."""

    def __init__(
        self, model: Model, recipe: Recipe, moving: Sequence[str], draws: int, seed: int, jobs: int | None
    ) -> None:
        require_correctable(model, moving)
        learning, person = recipe.learning, people_of(model.design, recipe)
        covariates, predictors = person_predictors(model.design, recipe, moving, person)
        people, firsts = np.unique(person, return_index=True)
        people, firsts = people[people >= 0], firsts[people >= 0]
        with quiet_arithmetic():
            self.draws = congenial_draws(learning, people, covariates[firsts], draws, seed, jobs)
            self.columns = drawn_columns(model.design, recipe, self.draws.parameters)
        moving = list(self.columns[0])
        require_correctable(model, moving)
        self.participant = recipe.keys_in(recipe.data)[learning.trials.task.participant]
        blank = np.any([[column.isna() for column in each.values()] for each in self.columns], axis=1)
        self.absent = float(blank[:, model.design.rows].mean())
        means = f", with means that depend on {', '.join(predictors)}" if predictors else ""
        names = learning.specification.names
        links = "; ".join(f"{names[at]}, {link.describe()}" for at, link in links_of(learning.specification).items())
        self.method = (
            f"The error in {quoted(moving)} was corrected by regression calibration. The parameters of the "
            f"{learning.specification.name} learning model were taken to be normal over the "
            f"{count(len(people), 'participant')} on their link scales ({links}){means}. Each column of the design "
            f"was averaged over {draws:,} joint posterior draws. Standard errors include the uncertainty of people's "
            "parameters and of their population; tests take it at the null hypothesis, and intervals are Fieller's."
        )

    @quiet_arithmetic()
    def fit(self, model: Model) -> MixedFit:
        """Of that model, or of one that differs from it in its random terms."""
        calibrated = calibrate(model, self.columns)
        estimates = with_added_error(calibrated, estimate(calibrated.model), self.participant, self.draws.freedom)
        return finished(calibrated.model, replace(estimates, doubts=(*self.draws.doubts, *estimates.doubts)))


def require_correctable(model: Model, moving: Sequence[str]) -> None:
    formula = model.design.formula
    roles = {
        "outcome": model.response.columns,
        "grouping": [name for factor in formula.groupings for name in factor.columns],
        "weights or series": model.settings.further_columns,
    }
    for role, columns in roles.items():
        if found := [name for name in columns if name in moving]:
            advice = ' To explain a parameter, use fit_learning with method="mixed".' if role == "outcome" else ""
            raise RlmemError(
                f"fit: only predictors can be corrected, but its {role} {quoted(found)} comes from the learning "
                f"fit.{advice}"
            )


def _much_moved(model: Model, drawn: list[Columns]) -> dict[str, float]:
    """The numeric columns whose posterior means hardly resemble the plugged-in values, with their correlation."""
    moved = {}
    for name in drawn[0]:
        if (plugged := model.design.data[name]).dtype.kind not in "iuf":
            continue
        expected = pd.concat([each[name] for each in drawn], axis=1).mean(axis=1).to_numpy(float, na_value=np.nan)
        with quiet_arithmetic():
            agreement = plugged.astype(float).corr(pd.Series(expected[model.design.rows]))
        if agreement < LEAST_AGREEMENT:
            moved[name] = float(agreement)
    return moved


def _slope_caveats(table: pd.DataFrame, fit: MixedFit, richer: list[MixedFit]) -> list[str]:
    if P_WITH_SLOPE not in table:
        return []
    lost = table.dropna(subset=P_WITH_SLOPE)
    tests = "; ".join(f"{term}, {p_text(p)}" for term, p in zip(lost.term, lost[P_WITH_SLOPE], strict=True))
    own = {(block.group, name) for block in fit.design.random for name in block.names}
    added = [(block.group, name) for each in richer for block in each.design.random for name in block.names]
    slopes = ", ".join(f'{name} by "{group}"' for group, name in dict.fromkeys(added) if (group, name) not in own)
    return [
        f"The data support random effects that the model leaves out ({slopes}). With them, these are not significant: "
        f"{tests}. Add them to the formula."
    ]


def _unsteady(corrected: MixedFit) -> list[str]:
    assert isinstance(corrected.estimates, CorrectedEstimates)
    if not (terms := list(compress(corrected.model.names, corrected.estimates.unsteady))):
        return []
    return [
        f"The interval of {', '.join(terms)} rests on a few extreme draws, so its limits depend on the seed. Raise "
        "draws, or take the log of a skewed predictor."
    ]


def _caveats(table: pd.DataFrame, absent: float) -> list[str]:
    caveats = []
    if len(open_ended := table.term[np.isinf(table.ci_high - table.ci_low)]):
        caveats.append(
            f"The learning trials tell people apart too poorly to limit the size of {', '.join(open_ended)}: the "
            "interval has no end, and the estimate means little."
        )
    if absent > NOTABLE_ABSENCE:
        caveats.append(
            f"Which rows are analysed depends on the learning parameters: a posterior draw leaves out {absent:.0%} of "
            "them. The rows stay those of the plugged-in model, and that selection is not corrected."
        )
    return caveats
