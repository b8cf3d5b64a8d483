"""Making predictors uncorrelated and of unit size, so that a fit does not depend on their units."""

from dataclasses import dataclass

import numpy as np

from rlmem.core.array_types import Flags, Floats
from rlmem.core.numerics.least_squares import ALIAS_TOLERANCE, independent_columns

# Cross-products square a matrix's condition. Where less than this share of a column is new, QR takes over.
WELL_CONDITIONED = 1e-4


@dataclass(frozen=True)
class Basis:
    """How a matrix (n, p) becomes one with independent, orthogonal columns of unit mean square.

    Attributes:
        kept: The columns that are not combinations of those to their left.
        transform: (p, kept). The new matrix is `matrix @ transform`, and the old coefficients `transform @ new`.
        null: (p, dropped). The combinations of columns that are zero in every row.
    """

    kept: Flags
    transform: Floats
    null: Floats

    @property
    def logdet(self) -> float:
        return float(np.log(np.abs(self.transform[self.kept].diagonal())).sum())


def basis_of(matrix: Floats) -> Basis:
    rows, size = matrix.shape
    gram = matrix.T @ matrix
    try:
        triangle = np.linalg.cholesky(gram).T
        if (triangle.diagonal() > WELL_CONDITIONED * np.sqrt(gram.diagonal())).all():
            return Basis(np.ones(size, dtype=bool), np.linalg.inv(triangle) * np.sqrt(rows), np.empty((size, 0)))
    except np.linalg.LinAlgError:
        pass
    reduced = np.asarray(np.linalg.qr(matrix, mode="r"))
    kept = independent_columns(reduced)
    axes, triangle = np.linalg.qr(reduced[:, kept])
    transform = np.zeros((size, kept.sum()))
    transform[kept] = np.linalg.inv(triangle)
    null = np.eye(size)[:, ~kept] - transform @ axes.T @ reduced[:, ~kept]
    lengths = np.sqrt(gram.diagonal())
    null[np.abs(null) * lengths[:, None] < ALIAS_TOLERANCE * lengths[~kept]] = 0
    return Basis(kept, transform * np.sqrt(rows), null)


def depends_on(null: Floats, weights: Floats) -> Flags:
    """Which combinations of coefficients (k, p) change along a direction of `null`, and so cannot be estimated."""
    return np.asarray((np.abs(weights @ null) > 1e-6 * (np.abs(weights) @ np.abs(null))).any(axis=1))
