"""What a test of several coefficients tests: all that a smaller model leaves out, and only what can be estimated."""

import numpy as np
from scipy import linalg

from rlmem.core.array_types import Floats
from rlmem.formula import Design
from rlmem.mixed.model.model import Model


def left_out(smaller: Design, larger: Model) -> Floats:
    """The combinations of the larger design's columns (k, columns) that are 0 in the smaller, of the same rows."""
    matrix = larger.design.matrix
    orthonormal = matrix @ larger.arrays.basis.transform / np.sqrt(len(matrix))
    kept = orthonormal.T @ smaller.matrix
    kept = kept / np.maximum(np.linalg.norm(kept, axis=0), 1e-300)
    weights = linalg.null_space(kept.T, rcond=1e-8).T @ (orthonormal.T @ matrix)
    return np.where(np.abs(weights) > 1e-9 * np.linalg.norm(matrix, axis=0), weights, 0)


def estimable_part(model: Model, hypothesis: Floats, null: Floats) -> Floats:
    """The combinations of its rows that do not change along `null` (columns, d), as weights of all `model.names`."""
    moves, sizes = hypothesis @ null, np.linalg.norm(np.abs(hypothesis) @ np.abs(null), axis=0)
    if sizes.any():
        axes, amounts, _ = np.linalg.svd(moves[:, sizes > 0] / sizes[sizes > 0])
        hypothesis = axes[:, np.sum(amounts > 1e-6) :].T @ hypothesis
    return np.hstack([np.zeros((len(hypothesis), len(model.family.own_coefficients))), hypothesis])
