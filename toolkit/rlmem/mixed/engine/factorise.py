"""LAPACK, called directly. On a small model's matrices, NumPy's checks take several times as long as the work."""

import numpy as np
from scipy.linalg import lapack

from rlmem.core.array_types import Floats


def cholesky(matrix: Floats) -> Floats:
    """The lower triangle L with LL' = `matrix`."""
    root, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return root


def invert_triangle(root: Floats) -> Floats:
    """The inverse of what `cholesky` gives."""
    return lapack.dtrtri(root, lower=True)[0]


def eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of a symmetric matrix in ascending order, and its eigenvectors as columns."""
    values, vectors, failed = lapack.dsyevd(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return values, vectors
