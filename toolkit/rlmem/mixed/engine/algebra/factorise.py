"""LAPACK, called directly. On a small model's matrices, NumPy's checks take several times as long as the work."""

import numpy as np
from scipy.linalg import lapack

from rlmem.core.array_types import Floats
from rlmem.mixed.engine import kernels

# For many small matrices, NumPy's batched routines are quicker than a loop over LAPACK's.
LARGE, FEW = 32, 3


def cholesky(matrix: Floats) -> Floats:
    """The lower triangle L with LL' = `matrix`."""
    root, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return root


def invert_triangle(root: Floats) -> Floats:
    """The inverse of what `cholesky` gives."""
    return lapack.dtrtri(root, lower=True)[0]


def invert_penalised(matrices: Floats) -> tuple[float, Floats]:
    """Replace each S of `matrices` (k, m, m) by the inverse of I + S, with no copy if they are large.

    Returns the sum of the log determinants, and the diagonals (k, m) of S(I + S)⁻¹. As 1 less those of the inverse,
    they would lose their digits where S is small.
    """
    size = matrices.shape[1]
    if size < LARGE and len(matrices) > FEW:
        pivots = np.einsum("cii->ci", np.linalg.cholesky(matrices + np.eye(size)))
        inverses = np.linalg.inv(matrices + np.eye(size))
        shares = np.einsum("cij,cij->ci", matrices, inverses)
        matrices[:] = inverses
        return 2 * float(np.log(pivots).sum()), shares
    diagonals = np.einsum("cii->ci", matrices)
    logdet, shares = 0.0, diagonals.copy()
    diagonals += 1
    for matrix, diagonal, share in zip(matrices, diagonals, shares, strict=True):
        # LAPACK works in one triangle, and leaves S in the other.
        if lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)[1]:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        logdet += 2 * float(np.log(diagonal).sum())
        lapack.dpotri(matrix.T, lower=True, overwrite_c=True)
        share *= diagonal
        kernels.mirror_upper(matrix, share)
    return logdet, shares


def eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of a symmetric matrix in ascending order, and its eigenvectors as columns."""
    values, vectors, failed = lapack.dsyevd(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return values, vectors
