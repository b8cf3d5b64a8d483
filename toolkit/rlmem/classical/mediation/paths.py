"""The paths of a mediation from cross-products, for many participants or resamples at once.

The batch is the last axis throughout. Variables come in the order covariates, x, m, y.
"""

import numpy as np

from rlmem.core.array_types import Floats

PATHS = ["a", "b", "c", "c_prime", "ab"]
X, M, Y = -3, -2, -1
# A variable is a combination of earlier ones when they leave less than this share of its sum of squares.
SINGULAR = 1e-11


def eliminate(products: Floats, predictors: int, optional: int = 0) -> Floats:
    """Gaussian elimination on the upper triangles of cross-product matrices (variables, variables, batch).

    Row j of the result holds the cross-products of variable j with later ones, given all earlier ones. Where one of
    the first `predictors` is a combination of earlier ones, its diagonal entry and all later rows are NaN. But one of
    the first `optional` is then passed over, and has an infinite diagonal entry.
    """
    reduced = products.copy()
    for row in range(predictors):
        pivot = reduced[row, row]
        pivot[~(pivot > SINGULAR * products[row, row])] = np.inf if row < optional else np.nan
        for later in range(row + 1, len(reduced)):
            reduced[later, later:] -= reduced[row, later] / pivot * reduced[row, later:]
    return reduced


def coefficients(reduced: Floats, response: int) -> Floats:
    """Least-squares coefficients (predictors, batch) of variable `response` on all earlier ones."""
    solved = reduced[:response, response].copy()
    for row in reversed(range(len(solved))):
        solved[row] -= (reduced[row, row + 1 : len(solved)] * solved[row + 1 :]).sum(axis=0)
        solved[row] /= reduced[row, row]
    return solved


def paths_of(reduced: Floats) -> Floats:
    """The `PATHS` (5, batch): a from m ~ x, c from y ~ x, b and c′ from y ~ x + m, all with the covariates."""
    a, c = reduced[X, M] / reduced[X, X], reduced[X, Y] / reduced[X, X]
    b = reduced[M, Y] / reduced[M, M]
    return np.array([a, b, c, c - a * b, a * b])


def residual_squares(reduced: Floats) -> Floats:
    """Residual sums of squares (3, batch) of m ~ x, y ~ x and y ~ x + m."""
    full = np.maximum(reduced[Y, Y], 0)
    return np.array([reduced[M, M], full + reduced[M, Y] ** 2 / reduced[M, M], full])


def upper_products(variables: Floats) -> Floats:
    """For each row, the product of every pair of columns, in the order that `unpack` expects."""
    first, second = np.triu_indices(variables.shape[1])
    return variables[:, first] * variables[:, second]


def unpack(sums: Floats, size: int) -> Floats:
    """Sums of `upper_products` (pairs, batch) as upper triangles (size, size, batch)."""
    products = np.zeros((size, size, sums.shape[-1]))
    products[np.triu_indices(size)] = sums
    return products
