"""Predictions with intervals, fitted values and simulated outcomes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Flags, Floats
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.numerics.p_values import critical_value
from rlmem.formula import Design, NewRows, RandomBlock
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.likelihoods import inverse_link, inverse_link_slope, link_of
from rlmem.mixed.fit.prediction_error import conditional_parts
from rlmem.mixed.model.autocorrelation import correlate
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.standardising import depends_on


def is_lost(model: Model, weights: Floats, aliased: bool = True) -> Flags:
    """Which combinations of coefficients (k, names) have no estimate, through separation or (if asked) aliasing."""
    thresholds = len(model.outcome.thresholds)
    on_design = weights[:, thresholds:].copy()
    if thresholds:
        on_design[:, 0] = -weights[:, :thresholds].sum(axis=1)
    lost = depends_on(model.arrays.basis.null, on_design) if aliased else np.zeros(len(weights), dtype=bool)
    return lost | depends_on(model.separation.unbounded, on_design) if model.separation else lost


def linear_predictor(model: Model, estimates: Estimates, rows: Design | NewRows, effects: dict[int, Floats]) -> Floats:
    """η of the rows, with the effects (levels, terms) of some random terms, given by their place in the formula."""
    eta = rows.matrix @ estimates.coefficients[len(model.outcome.thresholds) :]
    for number, by_level in effects.items():
        block = rows.random[number]
        eta += np.where(block.codes < 0, np.nan, np.einsum("nj,nj->n", block.matrix, by_level[block.codes]))
    return eta if rows.offset is None else eta + rows.offset


def fitted_eta(model: Model, estimates: Estimates) -> Floats:
    effects = {number: term.effects for number, term in enumerate(estimates.random)}
    return linear_predictor(model, estimates, model.design, effects)


def expected_outcome(model: Model, estimates: Estimates) -> Floats:
    """The mean of the coded outcome in each row kept."""
    eta, outcome = fitted_eta(model, estimates), model.outcome
    if outcome.levels:
        return inverse_link(model.link, eta[:, None] - estimates.coefficients[: len(outcome.thresholds)]).sum(axis=1)
    return inverse_link(model.link, eta) * (1 if outcome.trials is None else outcome.trials)


def outcome_variance(model: Model, estimates: Estimates) -> Floats:
    """The variance of the coded outcome in each row kept, given the random effects."""
    eta, outcome = fitted_eta(model, estimates), model.outcome
    if estimates.sigma is not None:
        return np.full(len(eta), estimates.sigma**2)
    if outcome.levels:
        above = inverse_link(model.link, eta[:, None] - estimates.coefficients[: len(outcome.thresholds)])
        return np.maximum(above @ (2 * np.arange(above.shape[1]) + 1) - above.sum(axis=1) ** 2, 0)
    mean = inverse_link(model.link, eta)
    return mean if outcome.trials is None else outcome.trials * mean * inverse_link(model.link, -eta)


def draw(
    model: Model, estimates: Estimates, generator: np.random.Generator, conditional: bool | Sequence[str] = False
) -> Floats:
    """A simulated coded outcome for the rows kept, with new random effects but for the `conditional` groups."""
    effects, kept = {}, _chosen_terms(model.design, conditional)
    for number, term in enumerate(estimates.random):
        noise = generator.standard_normal(term.effects.shape)
        effects[number] = term.effects if number in kept else noise @ term.factor.T
    eta, outcome, arrays = linear_predictor(model, estimates, model.design, effects), model.outcome, model.arrays
    if estimates.sigma is not None:
        errors = generator.standard_normal(len(eta))
        if arrays.gaps is not None and estimates.phi is not None:
            errors[arrays.order] = correlate(errors, arrays.gaps, estimates.phi)
        return eta + estimates.sigma * errors
    if outcome.levels:
        latent = eta + link_of(model.link, generator.random(len(eta)))
        return np.searchsorted(estimates.coefficients[: len(outcome.thresholds)], latent).astype(float)
    mean = inverse_link(model.link, eta)
    if outcome.trials is None:
        return generator.poisson(np.minimum(mean, 1e18)).astype(float)
    return generator.binomial(outcome.trials.astype(np.int64), mean).astype(float)


def predict(
    model: Model, estimates: Estimates, data: pd.DataFrame, scale: str, conditional: bool | Sequence[str], interval: str
) -> pd.DataFrame:
    require_choice("scale", scale, ("response", "link"))
    require_choice("interval", interval, ("confidence", "prediction"))
    if interval == "prediction" and estimates.sigma is None:
        raise RlmemError("interval: prediction intervals exist only for linear models. Use simulate() for others.")
    chosen = _chosen_terms(model.design, conditional)
    rows = _new_rows(model.design, data, chosen, every_slope=interval == "prediction")
    eta = linear_predictor(model, estimates, rows, {number: estimates.random[number].effects for number in chosen})

    thresholds = len(model.outcome.thresholds)
    weights = np.hstack([np.zeros((len(eta), thresholds)), rows.matrix])
    # An ordinal η has no origin of its own, so it is its distance from a threshold that must be estimable.
    lost = is_lost(model, weights - np.eye(1, weights.shape[1]) if thresholds else weights)
    eta[lost] = np.nan
    df, own_variance = estimates.df(weights), np.zeros(len(eta))
    if chosen:
        own_variance, carried = conditional_parts(model, estimates, fitted_eta(model, estimates), rows, chosen)
        weights = weights - carried
    if thresholds and scale == "response":
        return _category_probabilities(model, estimates, eta, weights, own_variance, data.index)
    if interval == "prediction" and estimates.sigma is not None:
        own_variance = own_variance + estimates.sigma**2
        for number, (block, term) in enumerate(zip(rows.random, estimates.random, strict=True)):
            if number not in chosen:
                own_variance += term.row_variances(block.matrix)
    se = np.sqrt(estimates.variances(weights) + own_variance) + 0 * eta
    margin, link = np.where(se > 0, critical_value(df), 0) * se, model.link if scale == "response" else "identity"
    with np.errstate(over="ignore"):
        columns = {
            "estimate": inverse_link(link, eta),
            "se": se * inverse_link_slope(link, eta),
            "ci_low": inverse_link(link, eta - margin),
            "ci_high": inverse_link(link, eta + margin),
        }
    return pd.DataFrame(columns, index=data.index)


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
        needed |= groups | slopes if number in chosen else slopes if every_slope else set()
        spare |= groups | slopes
    first = design.rows[0]
    stand_ins = {name: design.source[name].iloc[first] for name in spare - needed if name in design.source}
    rows = design.for_new(with_columns(data, stand_ins))
    for number in chosen:
        _refuse_unseen(rows.random[number], data)
    return rows


def _refuse_unseen(block: RandomBlock, data: pd.DataFrame) -> None:
    named = data[[column for column in block.keys if column in data]].notna().all(axis=1).to_numpy()
    for row in np.flatnonzero(named & (block.codes < 0))[:1]:
        raise RlmemError(
            f'conditional: row {row + 1} has a level of "{block.group}" that the fit has not seen. Predict for such '
            "rows without conditioning on this group."
        )


def _category_probabilities(
    model: Model, estimates: Estimates, eta: Floats, weights: Floats, own_variance: Floats, index: pd.Index
) -> pd.DataFrame:
    """P(level) = F(upper - η) - F(lower - η), with its standard error by the delta method."""
    levels = len(model.outcome.levels)
    distances = estimates.coefficients[: levels - 1] - eta[:, None]
    below, above = (inverse_link(model.link, sign * distances) for sign in (1, -1))
    from_below, from_above = np.diff(below, prepend=0, append=1), -np.diff(above, prepend=1, append=0)
    probability = np.where(np.pad(distances, ((0, 0), (1, 0))) > 0, from_above, from_below)
    density = np.pad(inverse_link_slope(model.link, distances), ((0, 0), (1, 1)))
    to_threshold = np.pad(np.eye(levels - 1, weights.shape[1]), ((1, 1), (0, 0)))
    se = np.empty_like(probability)
    for k in range(levels):
        by_eta = density[:, k] - density[:, k + 1]
        gradient = by_eta[:, None] * weights + density[:, k : k + 2] * [-1, 1] @ to_threshold[k : k + 2]
        se[:, k] = np.sqrt(estimates.variances(gradient) + by_eta**2 * own_variance)
    columns = {"level": list(model.outcome.cells) * len(eta), **probability_columns(probability.ravel(), se.ravel())}
    return pd.DataFrame(columns, index=index.repeat(levels))


def probability_columns(probability: Floats, se: Floats) -> dict[str, Floats]:
    """Probabilities with intervals taken on the logit scale, which keeps them between 0 and 1."""
    margin = critical_value(np.inf) * se / np.maximum(probability * (1 - probability), 1e-300)
    logit = link_of("logit", np.clip(probability, 1e-300, 1 - 1e-16))
    low, high = (inverse_link("logit", logit + sign * margin) for sign in (-1, 1))
    return {"estimate": probability, "se": se, "ci_low": low, "ci_high": high}
