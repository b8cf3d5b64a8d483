"""The search for a small linear model's optimum, compiled. It serves refits, where NumPy's calls outweigh their work.

The likelihood is that of `linear`. Here the other factors, X and y form one dense part W of w columns, and θ holds
the lower triangles of Λ. The loops are written out because array expressions take several times as long to compile.
"""

import math
from typing import NamedTuple

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine.kernels import compiled, invert_blocks

MOST_STEPS = 200
# In units of log-likelihood: the gain at which the search stops, and a loss that may be only rounding.
TARGET_GAIN = 1e-12
ROUNDING = 1e-9
DIFFERENCE = 1e-7


class SmallProblem(NamedTuple):
    """Cross-products, with Z the leading factor alone.

    Attributes:
        leading: Z'Z (terms, terms, levels); `cross` is W'Z (w, terms, levels) and `dense` W'W.
        effects: The term and the level (m, 2) of each of W's random effects.
        entries: The row and the column (k, 2) in Λ of each θ.
        integrated: How many of W's columns are integrated out: the random effects, and for REML also X.
        freedom: What divides the residual sum of squares.
    """

    leading: Floats
    cross: Floats
    dense: Floats
    effects: Integers
    entries: Integers
    integrated: int
    freedom: int


class SmallPoint(NamedTuple):
    """As a `LinearPoint`, with the `information` summed over levels and the `gradient` in θ."""

    value: float
    gradient: Floats
    factor: Floats
    slope: Floats
    information: Floats
    coefficients: Floats
    covariance: Floats
    variance: float


def search(problem: SmallProblem, start: Floats, rescalings: int) -> tuple[SmallPoint, Floats, Floats]:
    """Where BFGS ends, with the Hessian in θ and the derivatives of the coefficients' covariance there.

    It follows so many `rescalings` of the SDs, which soon come near a peak, though not always the nearest.
    """
    # Plain tuples pass in and out of compiled code several times as fast as named ones.
    point, hessian, jacobian = _search(tuple(problem), start, rescalings)
    return SmallPoint(*point), hessian, jacobian


@compiled
def _search(problem: tuple, start: Floats, rescalings: int) -> tuple[tuple, Floats, Floats]:
    theta, size, rows = start.copy(), len(start), problem[4][:, 0]
    point = _evaluate(problem, theta)
    for _ in range(rescalings):
        # Each SD moves by the ratio of its scores' spread to their expected spread, which is 1 at the optimum.
        for k in range(size):
            ratio = 1 - 2 * point.slope[rows[k], rows[k]] / point.information[rows[k], rows[k]]
            theta[k] *= math.sqrt(max(ratio, 0.01))
        point = _evaluate(problem, theta)
    inverse, step, trial = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for k in range(size):
        inverse[k, k] = 1 / point.information[rows[k], rows[k]]
    share = 1.0
    for _ in range(MOST_STEPS):
        gain = length = reach = 0.0
        for k in range(size):
            step[k] = 0.0
            for j in range(size):
                step[k] -= inverse[k, j] * point.gradient[j]
            gain -= step[k] * point.gradient[k] / 2
            length += step[k] ** 2
            reach += theta[k] ** 2
        if not gain > TARGET_GAIN:
            break
        # A step longer than the SDs themselves could leap over a peak at zero.
        share = min(share, math.sqrt(reach / length))
        for k in range(size):
            step[k] *= share
            trial[k] = theta[k] + step[k]
        moved = _evaluate(problem, trial)
        if moved.value < point.value + ROUNDING:
            _learn(inverse, step, point.gradient, moved.gradient)
            theta, trial, point, share = trial, theta, moved, 1.0
        else:
            share /= 3

    fixed = len(point.coefficients)
    hessian, jacobian = np.zeros((size, size)), np.zeros((size, fixed, fixed))
    for k in range(size):
        trial = theta.copy()
        trial[k] += DIFFERENCE
        moved = _evaluate(problem, trial)
        for j in range(size):
            half = (moved.gradient[j] - point.gradient[j]) / DIFFERENCE / 2
            hessian[k, j] += half
            hessian[j, k] += half
        for i in range(fixed):
            for j in range(fixed):
                jacobian[k, i, j] = (moved.covariance[i, j] - point.covariance[i, j]) / DIFFERENCE
    return point[:], hessian, jacobian


@compiled
def _learn(inverse: Floats, step: Floats, before: Floats, after: Floats) -> None:
    """The BFGS update of an inverse Hessian. Where the likelihood is not concave, the steps only grow."""
    size, along, across = len(step), 0.0, 0.0
    expected = np.zeros(size)
    for k in range(size):
        for j in range(size):
            expected[k] += inverse[k, j] * (after[j] - before[j])
        along += step[k] * (after[k] - before[k])
        across += expected[k] * (after[k] - before[k])
    for k in range(size):
        for j in range(size):
            if along > 0:
                inverse[k, j] += ((1 + across / along) * step[k] - expected[k]) * step[j] / along
                inverse[k, j] -= step[k] * expected[j] / along
            else:
                inverse[k, j] *= 2


@compiled
def _evaluate(problem: tuple, theta: Floats) -> SmallPoint:
    leading, cross, dense, effects, entries, integrated, freedom = problem
    (width, terms, levels), others, size = cross.shape, len(effects), entries[-1, 0] + 1
    factor = np.zeros((size, size))
    for k in range(len(theta)):
        factor[entries[k, 0], entries[k, 1]] = theta[k]

    # Absorb the leading factor. That leaves W'V⁻¹W in `schur`, W'V⁻¹Z in `kept` and Z'V⁻¹Z in `blocks`.
    root, turned = np.zeros(leading.shape), np.zeros(leading.shape)
    for i in range(terms):
        for j in range(terms):
            for level in range(levels):
                root[i, j, level] = turned[j, i, level] = factor[i, j]
    inverse, pivots = _times(_times(leading, turned), turned), np.zeros((terms, levels))
    invert_blocks(inverse, pivots)
    logdet = 0.0
    for i in range(terms):
        for level in range(levels):
            logdet += math.log(pivots[i, level])
    alone = _times(_times(inverse, root), root)
    absorbed, flat = _times(alone, cross), (width, terms * levels)
    schur = np.dot(cross.reshape(flat), absorbed.reshape(flat).T)
    kept, blocks = _times(leading, absorbed), _times(leading, _times(alone, leading))
    _take_from(dense.ravel(), schur.ravel())
    _take_from(cross.ravel(), kept.ravel())
    _take_from(leading.ravel(), blocks.ravel())

    # Solve for the other effects and the coefficients. `root_all` is Λ for the former and 1 for X and y.
    turned_all, root_all = np.zeros((width, width)), np.zeros((width, width))
    for a in range(width):
        turned_all[a, a] = root_all[a, a] = 1.0
    for a in range(others):
        for b in range(others):
            if effects[a, 1] == effects[b, 1]:
                turned_all[b, a] = root_all[a, b] = factor[effects[a, 0], effects[b, 0]]
    system = np.dot(np.dot(turned_all, schur), root_all)
    for a in range(others):
        system[a, a] += 1.0
    logdet += _sweep(system, np.int64(0), integrated)
    conditional = np.zeros((width, width))
    for a in range(integrated):
        for b in range(integrated):
            conditional[a, b] = system[a, b]
    conditional = np.dot(np.dot(root_all, conditional), turned_all)
    _sweep(system, integrated, width - 1)
    variance, fixed = system[-1, -1] / freedom, width - 1 - others
    to_residual = np.zeros((1, width))
    for a in range(width - 1):
        to_residual[0, a] = -system[a, -1]
    to_residual[0, -1] = 1.0
    to_residual = np.dot(to_residual, turned_all)
    coefficients, covariance = np.zeros(fixed), np.zeros((fixed, fixed))
    for i in range(fixed):
        coefficients[i] = system[others + i, -1]
        for j in range(fixed):
            covariance[i, j] = variance * system[others + i, others + j]

    # Sum each factor's information, and the squares of its scores, over its levels.
    information, squares = np.zeros((size, size)), np.zeros((size, size))
    scores = np.dot(to_residual, kept.reshape(flat)).reshape((terms, levels))
    spread = np.dot(conditional, kept.reshape(flat)).reshape(cross.shape)
    for i in range(terms):
        for j in range(terms):
            total = squared = 0.0
            for level in range(levels):
                total += blocks[i, j, level]
                squared += scores[i, level] * scores[j, level]
            for a in range(integrated):
                for level in range(levels):
                    total -= kept[a, i, level] * spread[a, j, level]
            information[i, j], squares[i, j] = total, squared
    scores, used = np.dot(to_residual, schur), np.dot(np.dot(schur, conditional), schur)
    for a in range(others):
        for b in range(others):
            if effects[a, 1] == effects[b, 1]:
                information[effects[a, 0], effects[b, 0]] += schur[a, b] - used[a, b]
                squares[effects[a, 0], effects[b, 0]] += scores[0, a] * scores[0, b]
    slope, gradient = np.zeros((size, size)), np.zeros(len(theta))
    for i in range(size):
        for j in range(size):
            slope[i, j] = (information[i, j] - squares[i, j] / variance) / 2
    for k in range(len(theta)):
        for j in range(size):
            gradient[k] += 2 * slope[entries[k, 0], j] * factor[j, entries[k, 1]]
    value = (logdet + freedom * (1 + math.log(2 * math.pi * variance))) / 2
    return SmallPoint(value, gradient, factor, slope, information, coefficients, covariance, variance)


@compiled
def _times(blocks: Floats, vectors: Floats) -> Floats:
    """Each level's block (terms, terms, levels) times its part of the vectors (k, terms, levels)."""
    count, terms, levels = vectors.shape
    out = np.zeros(vectors.shape)
    for k in range(count):
        for i in range(terms):
            for j in range(terms):
                for level in range(levels):
                    out[k, i, level] += blocks[i, j, level] * vectors[k, j, level]
    return out


@compiled
def _take_from(whole: Floats, part: Floats) -> None:
    """Replace `part` by what it leaves of `whole`."""
    for k in range(len(part)):
        part[k] = whole[k] - part[k]


@compiled
def _sweep(matrix: Floats, first: int, last: int) -> float:
    """Gauss-Jordan elimination on these pivots, which leaves their block inverted. Returns the sum of their logs."""
    logdet = 0.0
    for k in range(first, last):
        pivot, row = matrix[k, k], matrix[k].copy()
        logdet += math.log(pivot)
        row[k] = 1.0
        for i in range(len(row)):
            share = matrix[i, k] / pivot
            matrix[i, k] = 0.0
            for j in range(len(row)):
                matrix[i, j] -= share * row[j]
        for j in range(len(row)):
            matrix[k, j] = row[j] / pivot
    return logdet
