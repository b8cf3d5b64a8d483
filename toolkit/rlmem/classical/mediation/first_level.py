"""The first level of a multilevel mediation: each participant's own regressions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rlmem.classical.mediation.paths import M, X, Y, eliminate, paths_of, residual_squares
from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import ROUNDING


@dataclass(frozen=True)
class Moments:
    """Each participant's `rows`, `means` (variables, people) and centred `products` (variables, variables, people)."""

    rows: Integers
    means: Floats
    products: Floats

    def of(self, people: NDArray) -> "Moments":
        return Moments(self.rows[people], self.means[:, people], self.products[..., people])

    def reduced(self) -> Floats:
        """A covariate column that is constant or redundant for someone, such as a list they never saw, is left out."""
        return eliminate(self.products, len(self.products) - 1, optional=len(self.products) + X)

    def columns_used(self) -> Integers:
        return len(self.products) - np.isinf(self.reduced().diagonal()).sum(axis=1)


def moments_of(values: Floats, person: Integers, people: int) -> Moments:
    """Sum up the rows of each person. A variable that is constant for someone has products of exactly zero."""
    rows = np.bincount(person, minlength=people)

    def total(column: Floats) -> Floats:
        return np.bincount(person, column, minlength=people).astype(float)

    # Measured from one of the person's own rows, a constant is exactly zero however long the sum.
    origin = np.zeros((values.shape[1], people))
    origin[:, person] = values.T
    centred = values.T - origin[:, person]
    shift = np.array([total(column) for column in centred]) / np.maximum(rows, 1)
    centred -= shift[:, person]
    products = np.empty((len(centred), len(centred), people))
    for first, second in zip(*np.triu_indices(len(centred)), strict=True):
        products[first, second] = products[second, first] = total(centred[first] * centred[second])
    varies = rows * (ROUNDING * origin) ** 2 < products.diagonal().T
    return Moments(rows, origin + shift, products * varies * varies[:, None])


def reasons_unusable(moments: Moments, names: list[str], every_covariate: bool) -> NDArray[np.object_]:
    """Why each participant's regressions cannot be fitted; empty text for those whose can."""
    reasons = np.full(len(moments.rows), "", dtype=object)
    needed = np.full(len(reasons), len(names)) if every_covariate else moments.columns_used()
    singular = np.isnan(moments.reduced().diagonal()).any(axis=1) | (moments.columns_used() < needed)
    reasons[singular] = "collinear predictors"
    for index in range(-len(names) if every_covariate else X, Y):
        reasons[moments.products[index, index] == 0] = f'constant "{names[index]}"'
    # A few rows can hide how many columns a person would need, so this is said of the whole model.
    reasons[moments.rows <= needed] = f"fewer than {len(names) + 1} complete rows"
    return reasons


def precision_weights(moments: Moments) -> Floats:
    """The weights (5 paths, people) of the CANlab Mediation Toolbox's empirical Bayes estimator.

    Each regression is one block, with its intercept first, and ab another with Goodman's variance. The toolbox
    leaves the covariates out of the block of y ~ x + m only.
    """
    reduced = moments.reduced()
    a, b, *_ = paths_of(reduced)
    squares = residual_squares(reduced)
    first, first_variance = _regression(moments, M, M, squares[0])
    total, total_variance = _regression(moments, M, Y, squares[1])
    full, full_variance = _regression(moments, Y, Y, squares[2])
    var_a, var_b = first_variance[:, -1, -1], full_variance[:, -1, -1]
    var_ab = b**2 * var_a + a**2 * var_b + var_a * var_b
    block = [0, X + 1, M + 1]
    try:
        with np.errstate(divide="raise", invalid="raise"):
            _, for_c_prime, for_b = _block_weights(full[:, block], full_variance[:, block][:, :, block])
            for_a, for_c = _block_weights(first, first_variance)[-1], _block_weights(total, total_variance)[-1]
            (for_ab,) = _block_weights((a * b)[:, None], var_ab[:, None, None])
    except (np.linalg.LinAlgError, FloatingPointError):
        raise RlmemError('weights: "precision" needs noise in the regressions, and they fit exactly.') from None
    return np.array([for_a, for_b, for_c, for_c_prime, for_ab])


def _regression(moments: Moments, predictors: int, response: int, squares: Floats) -> tuple[Floats, Floats]:
    """Coefficients (people, columns), intercept first, of `response` on `[:predictors]`, and their covariances."""
    products, means = moments.products.transpose(2, 0, 1), moments.means.T
    inverse = np.linalg.inv(products[:, :predictors, :predictors])
    size = inverse.shape[1]
    # Maps slopes to (the intercept less the mean response, slopes).
    uncentre = np.concatenate([-means[:, None, :predictors], np.broadcast_to(np.eye(size), inverse.shape)], axis=1)
    estimates = (uncentre @ inverse @ products[:, :predictors, response, None])[..., 0]
    estimates[:, 0] += means[:, response]
    unscaled = uncentre @ inverse @ uncentre.mT
    unscaled[:, 0, 0] += 1 / moments.rows
    return estimates, unscaled * (squares / (moments.rows - size - 1))[:, None, None]


def _block_weights(estimates: Floats, variances: Floats) -> Floats:
    between = np.atleast_2d(np.cov(estimates.T))
    precision = np.linalg.inv(between + variances)
    pooled = np.linalg.solve(precision.sum(axis=0), (precision @ estimates[..., None]).sum(axis=0))
    shrunken = (between @ precision @ (estimates[..., None] - pooled))[..., 0]
    weights = 1 / (shrunken.var(axis=0, ddof=1) + variances.diagonal(axis1=1, axis2=2))
    return (weights / weights.sum(axis=0)).T
