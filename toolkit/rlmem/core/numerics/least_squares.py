"""Least squares on plain arrays, for analyses that would otherwise spend their time importing statsmodels."""

import numpy as np

from rlmem.core.array_types import Flags, Floats

# R's lm calls a column aliased when less than this share of its length is new.
ALIAS_TOLERANCE = 1e-7
# Variation below this share of the values' size is rounding error.
ROUNDING = 1e-13
LARGEST_LEVERAGE = 1 - 1e-10


def is_constant(values: Floats) -> bool:
    """Whether the values differ by no more than rounding error."""
    return bool(np.ptp(values) <= ROUNDING * np.abs(values).max())


def centre(columns: Floats) -> Floats:
    """Each column less its mean. A constant one is exactly zero, so that its rounding error cannot pass for data."""
    return np.where([is_constant(column) for column in columns.T], 0.0, columns - columns.mean(axis=0))


def fits_exactly(residuals: Floats, response: Floats) -> bool:
    """Whether nothing but rounding error is left of `response`."""
    return bool(np.linalg.norm(residuals) <= ROUNDING * np.linalg.norm(response))


def independent_columns(matrix: Floats) -> Flags:
    """Which columns are not combinations of those to their left."""
    keep = np.zeros(matrix.shape[1], dtype=bool)
    basis = np.empty((len(matrix), 0))
    for index, column in enumerate(matrix.T):
        new = column - basis @ (basis.T @ column)
        new -= basis @ (basis.T @ new)
        if np.linalg.norm(new) > ALIAS_TOLERANCE * np.linalg.norm(column):
            keep[index] = True
            basis = np.column_stack([basis, new / np.linalg.norm(new)])
    return keep


def residualise(values: Floats, design: Floats) -> Floats:
    """What least squares on a full-rank `design` leaves of `values`."""
    basis = np.linalg.qr(design)[0]
    return values - basis @ (basis.T @ values)


def robust_fit(design: Floats, responses: Floats) -> tuple[Floats, Floats]:
    """Coefficients and HC3 standard errors, each (columns, responses), of a full-rank design.

    With H = (X'X)⁻¹X', residuals e and leverages h, SE_j² = Σ_i (H_ji e_i / (1 − h_i))². A row with leverage 1
    leaves no residual to judge its noise by, so every coefficient that leans on it gets NaN.
    """
    basis, triangle = np.linalg.qr(design)
    influence = np.linalg.solve(triangle, basis.T)
    coefficients = influence @ responses
    leverage = np.einsum("ij,ij->i", basis, basis)
    alone = leverage > LARGEST_LEVERAGE
    inflated = (responses - design @ coefficients) / np.where(alone, np.inf, 1 - leverage)[:, None]
    se = np.sqrt(influence**2 @ inflated**2)
    if alone.any():
        se[np.abs(influence[:, alone]).max(axis=1) > ALIAS_TOLERANCE * np.abs(influence).max(axis=1)] = np.nan
    return coefficients, se
