"""Predictions with intervals and simulated outcomes."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError, require_choice
from rlmem.formula import Design, NewRows, RandomBlock
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.links import IDENTITY
from rlmem.mixed.families.base.response_scale import Predictor
from rlmem.mixed.fit.prediction_error import conditional_parts
from rlmem.mixed.model.autocorrelation import correlate
from rlmem.mixed.model.model import Model

ScaleName = Literal["link", "response"]
Interval = Literal["confidence", "prediction"]


def draw(
    model: Model, estimates: Estimates, generator: np.random.Generator, conditional: bool | Sequence[str] = False
) -> Floats:
    """A simulated coded outcome for the rows kept, with new random effects but for the `conditional` groups."""
    if not np.array_equal(model.family.sizes, model.outcome.trials):
        raise RlmemError(
            "Rows that count several times cannot be simulated, since each would need several outcomes. Repeat the "
            "rows in the data, and leave out weights."
        )
    effects, kept = {}, _chosen_terms(model.design, conditional)
    for number, term in enumerate(estimates.random):
        noise = generator.standard_normal(term.effects.shape)
        effects[number] = term.effects if number in kept else noise @ term.factor.T
    eta, arrays = estimates.linear_predictor(model.design, effects), model.arrays
    values = model.family.draw(eta, estimates, generator)
    if arrays.gaps is not None:
        values[arrays.order] = eta[arrays.order] + correlate(values - eta, arrays.gaps, estimates.extras["phi"])
    return values


def predict(
    model: Model,
    estimates: Estimates,
    data: pd.DataFrame,
    scale: ScaleName,
    conditional: bool | Sequence[str],
    interval: Interval,
) -> pd.DataFrame:
    require_choice("scale", scale, get_args(ScaleName))
    require_choice("interval", interval, get_args(Interval))
    chosen = _chosen_terms(model.design, conditional)
    rows = _new_rows(model.design, data, chosen, every_slope=interval == "prediction")
    eta = estimates.linear_predictor(rows, {number: estimates.random[number].effects for number in chosen})
    eta[model.is_lost(model.gradients(rows.matrix))] = np.nan

    gradients = np.hstack([np.zeros((len(eta), len(model.family.own_coefficients))), rows.matrix])
    df, variance = estimates.df(model.gradients(rows.matrix)), np.zeros(len(eta))
    if chosen:
        variance, carried = conditional_parts(model, estimates, rows, chosen)
        gradients = gradients - carried
    if interval == "prediction":
        sd = model.family.additive_sd(estimates)
        if sd is None:
            raise RlmemError("interval: prediction intervals exist only for linear models. Use simulate() for others.")
        variance = variance + sd**2
        for number, (block, term) in enumerate(zip(rows.random, estimates.random, strict=True)):
            if number not in chosen:
                variance += term.row_variances(block.matrix)
    predictor = Predictor(eta, gradients, variance, df, data.index)
    return predictor.through(IDENTITY, estimates) if scale == "link" else model.family.predictions(predictor, estimates)


def _chosen_terms(design: Design, conditional: bool | Sequence[str]) -> list[int]:
    groups = [block.group for block in design.random]
    if isinstance(conditional, bool | np.bool_):
        return list(range(len(groups))) if conditional else []
    names = as_list(conditional)
    for name in names:
        require_choice("conditional", name, dict.fromkeys(groups))
    return [number for number, group in enumerate(groups) if group in names]


def _new_rows(design: Design, data: pd.DataFrame, chosen: list[int], every_slope: bool) -> NewRows:
    if not isinstance(data, pd.DataFrame):
        raise RlmemError(f"Expected a pandas DataFrame of new rows, not {type(data).__name__}.")
    if not (chosen or every_slope):
        return design.for_new(data, random=False)
    # Columns that only the other random terms use need not be given, so any fitted value stands in for them.
    needed = {column for variable in design.formula.fixed.variables for column in variable.columns}
    spare = set()
    for number, term in enumerate(design.formula.random):
        groups = {column for factor in term.factors for column in factor.columns}
        slopes = {column for variable in term.effects.variables for column in variable.columns}
        if number in chosen:
            needed |= groups | slopes
        elif every_slope:
            needed |= slopes
        spare |= groups | slopes
    first = design.rows[0]
    stand_ins = {name: design.source[name].iloc[first] for name in spare - needed if name in design.source}
    rows = design.for_new(with_columns(data, stand_ins))
    for number in chosen:
        _refuse_unseen(rows.random[number], data)
    return rows


def _refuse_unseen(block: RandomBlock, data: pd.DataFrame) -> None:
    named = data[[column for column in block.keys if column in data]].notna().all(axis=1).to_numpy()
    if (unseen := named & (block.codes < 0)).any():
        raise RlmemError(
            f'conditional: row {unseen.argmax() + 1} has a level of "{block.group}" that the fit has not seen. Predict '
            "for such rows without conditioning on this group."
        )
