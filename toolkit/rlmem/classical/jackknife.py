"""The uncertainty of a correlation over trial rows, from leaving out one participant at a time."""

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.core.numerics.least_squares import centre, independent_columns, residualise
from rlmem.core.numerics.standard_errors import cluster_errors


def leave_one_out(values: Floats, person: Integers) -> Floats:
    """The correlation of the first two columns given the others, without each person in turn."""
    pair, controls = _parts(values)
    columns = np.column_stack([pair, controls])
    members = np.split(np.argsort(person, kind="stable"), np.bincount(person).cumsum()[:-1])
    rest = columns.T @ columns - np.array([columns[own].T @ columns[own] for own in members])
    left = rest[:, :2, :2] - rest[:, :2, 2:] @ np.linalg.pinv(rest[:, 2:, 2:], 1e-10, hermitian=True) @ rest[:, 2:, :2]
    variances = left.diagonal(axis1=1, axis2=2)
    varies = variances > 1e-10 * (pair**2).sum(axis=0)
    return left[:, 0, 1] / np.sqrt(np.where(varies, variances, np.nan).prod(axis=1))


def jackknife_se(estimates: Floats) -> float:
    return np.sqrt((len(estimates) - 1) * estimates.var())


def jackknife_df(values: Floats, person: Integers) -> float:
    """Satterthwaite's df for the slope of either column on the other, whichever is fewer."""
    pair, controls = _parts(values)
    last = np.eye(controls.shape[1] + 1)[-1:]
    found = []
    for column in pair.T:
        basis = np.linalg.qr(np.column_stack([controls, column]))[0]
        found.append(cluster_errors(np.eye(last.size), basis, column, person).of(last)[1][0])
    return np.min(found)


def _parts(values: Floats) -> tuple[Floats, Floats]:
    """What the others leave of the first two columns, and an orthonormal basis of those others with an intercept."""
    centred = centre(values)
    controls = np.column_stack([np.ones(len(values)), centred[:, 2:]])
    controls = np.linalg.qr(controls[:, independent_columns(controls)])[0]
    return residualise(centred[:, :2], controls), controls
