"""A model's design matrices, averaged over posterior draws of the learning parameters.

Each column is averaged, and not each predictor: the mean of ai x size is not the product of their means.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.data.join import partners, taken
from rlmem.formula import Design, NewRows
from rlmem.learning.learning_fit import quality_columns
from rlmem.learning.population.congenial import whole_people
from rlmem.learning.population.formulas import changes_within
from rlmem.mixed.model.model import Model, specify
from rlmem.mixed.model.other_rows import fitted_series, with_design, with_matrices
from rlmem.pipeline.recipe import Recipe, same_rows

MOST_NUMBERS = 1_000_000_000
# These follow from the responses that the posterior already rests on, and would count them twice as predictors.
MEASURES_OF_FIT = ("loglik", "log_posterior", "aic", "bic", "waic")

Columns = dict[str, pd.Series]


@dataclass(frozen=True, eq=False)
class Calibrated:
    """Attributes:
    model: On the mean matrices. Its data and scaling are those of typical true predictors.
    columns: Those of the design that differ between draws. The number after the last stands for the offset.
    deviations: (draws, columns, rows) from the mean.
    """

    model: Model
    columns: Integers
    deviations: np.ndarray


def people_of(design: Design, recipe: Recipe) -> Integers:
    """For each row of the design, its person among the `whole_people` of the learning fit, or -1."""
    trials, keys = whole_people(recipe.learning.trials), recipe.keys_in(recipe.data)
    participant = trials.task.participant
    if participant not in keys:
        raise RlmemError("The model's table has no participant column. Keep it, so that its rows can be followed.")
    return partners(recipe.data, trials.people.to_frame(), {participant: keys[participant]})[design.rows]


def person_predictors(
    design: Design, recipe: Recipe, moving: Sequence[str], person: Integers
) -> tuple[Floats, list[str]]:
    """A matrix of the model's predictors that belong to the person, with a row for each row; and their terms.

    Of `age:group:size` that is `age:group`. Without them in the population, people's posteriors would be shrunk towards
    one mean, and the model would put what is left of the differences down to age.
    """
    unusable = {*moving, *MEASURES_OF_FIT, *quality_columns(recipe.learning.specification)}
    unusable &= {*moving, *recipe.learning.details["participants"]} - {*recipe.learning.trials.roster}

    def is_personal(text: str, columns: Sequence[str]) -> bool:
        if not columns or unusable.intersection(columns):
            return False
        matrix = design.matrix_of(text)
        return not changes_within(matrix, person) and np.linalg.matrix_rank(matrix) < len(np.unique(person))

    fixed = design.formula.fixed
    personal = {variable.text for variable in fixed.variables if is_personal(variable.text, variable.columns)}
    terms = [":".join(variable.text for variable in term if variable.text in personal) for term in fixed.terms]
    mixed = [variable for variable in fixed.variables if set(variable.columns).intersection(moving)]
    terms += [f"`{name}`" for variable in mixed for name in variable.columns if is_personal(f"`{name}`", [name])]
    terms = list(dict.fromkeys(filter(None, terms)))
    return design.matrix_of(" + ".join(terms) or "1"), terms


def drawn_columns(design: Design, recipe: Recipe, parameters: Floats) -> list[Columns]:
    """For each draw of the `parameters` (draws, people, columns), the model's columns that change in any of them."""
    if len(parameters) * design.matrix.size > MOST_NUMBERS:
        raise RlmemError(
            f"draws: {len(parameters):,} copies of this design would hold more than {MOST_NUMBERS:,} numbers. Ask for "
            "fewer draws."
        )
    real = {name: recipe.data[name] for name in map(str, design.source) if name in recipe.data}
    keys = list(recipe.keys_in(recipe.data).values())
    recipe = replace(recipe.making_only(real), work=replace(recipe.work, matches={}))
    drawn = [_changed_columns(recipe, real, keys, each) for each in parameters]
    moving = [name for name in real if any(name in each for each in drawn)]
    return [{name: each.get(name, real[name]) for name in moving} for each in drawn]


def calibrate(model: Model, drawn: list[Columns]) -> Calibrated:
    source, formula, moving = model.design.source, model.design.formula, list(drawn[0])
    typical = with_columns(source, {name: _typical(source[name], [each[name] for each in drawn]) for name in moving})
    reference = specify(model.settings, typical, formula, [name for name in source if name not in formula.columns])
    if reference.names != model.names or not np.array_equal(reference.design.rows, model.design.rows):
        # Levels or rows that are defined by the values' range, as by cut(x, 3), stay as they were fitted.
        reference = model
    design = reference.design

    fitted = _stacked(design, design)
    total, counts, kept = np.zeros(fitted.shape), np.zeros(design.n), []
    columns = _moving_terms(design, moving)
    deviations = np.empty((len(drawn), len(columns), design.n), dtype=np.float32)
    for at, values in enumerate(drawn):
        matrix = _stacked(design, design.for_changed(values))
        kept.append(np.isfinite(matrix).all(axis=0))
        matrix -= fitted
        matrix[:, ~kept[-1]] = 0
        total += matrix
        counts += kept[-1]
        deviations[at] = matrix[columns]
    total /= np.maximum(counts, 1)
    deviations -= total[columns].astype(np.float32)
    deviations *= np.array(kept)[:, None]

    widths = np.cumsum([design.matrix.shape[1], 1, *(block.matrix.shape[1] for block in design.random)])
    matrix, offset, *random = (part.T for part in np.split(fitted + total, widths[:-1]))
    averaged = replace(with_matrices(design, [matrix, *random]), offset=None if design.offset is None else offset[:, 0])
    calibrated = with_design(replace(reference, index=model.index), averaged, fitted_series(reference))
    calibrated = replace(calibrated, widened_from=model.widened_from, is_calibrated=True).with_family(model.family)
    return Calibrated(calibrated, columns, deviations)


def _changed_columns(recipe: Recipe, real: Columns, keys: list[str], parameters: Floats) -> Columns:
    """On the rows of the real table; blank where this run has no such row."""
    table = recipe.data_at(recipe.learning, parameters, {})
    rows = same_rows(recipe.data, table, keys)
    if np.array_equal(rows, np.arange(len(table))):
        return {name: table[name].copy() for name, column in real.items() if not column.equals(table[name])}
    found = rows >= 0
    changed = [name for name in real if not real[name][found].array.equals(table[name].take(rows[found]).array)]
    return {name: pd.Series(taken(table[name], rows)) for name in changed}


def _typical(fitted: pd.Series, draws: list[pd.Series]) -> pd.Series:
    """Values in the order of the fitted ones, with the distribution of the true ones (Shen and Louis, 1998).

    So `scale(ai)` divides by the SD of true values, and not by that of their noisy or shrunken estimates.
    """
    if fitted.dtype.kind not in "iuf":
        return fitted
    values = fitted.to_numpy(dtype=float, na_value=np.nan)
    known = ~np.isnan(values)
    drawn = np.array([draw.to_numpy(dtype=float, na_value=np.nan)[known] for draw in draws])
    drawn = np.sort(np.where(np.isnan(drawn), values[known], drawn), axis=1)
    ordered = np.partition(drawn, len(drawn) // 2, axis=0)[len(drawn) // 2]
    _, tie, sizes = np.unique(values[known], return_inverse=True, return_counts=True)
    typical = np.full(len(values), np.nan)
    typical[known] = ordered[np.cumsum(sizes) - (sizes + 1) // 2][tie]
    return pd.Series(typical)


def _stacked(design: Design, rows: Design | NewRows) -> Floats:
    """(columns, rows): the fixed effects, the offset, and each random term."""
    offset = np.zeros(design.n) if rows.offset is None else rows.offset
    return np.vstack([rows.matrix.T, offset, *(block.matrix.T for block in rows.random)])


def _moving_terms(design: Design, moving: Sequence[str]) -> Integers:
    fixed, p = design.formula.fixed, design.matrix.shape[1]
    places = [*(design.terms[label] for label in fixed.labels), slice(p, p + 1)]
    used = [
        np.arange(place.start, place.stop)
        for place, term in zip(places, [*fixed.terms, fixed.offsets], strict=True)
        if any(name in moving for variable in term for name in variable.columns)
    ]
    if not used:
        raise RlmemError(
            "fit: only its random effects depend on the learning parameters, so there is nothing to correct."
        )
    return np.concatenate(used)
