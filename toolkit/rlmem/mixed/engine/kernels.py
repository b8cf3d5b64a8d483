"""The compiled loops over rows. Everything else in the engine is NumPy.

Rows are sorted by the leading grouping factor, whose level g holds the rows `starts[g]:starts[g + 1]`. Matrices have
rows as their last axis and `starts` is unsigned, so that the inner loops compile to vector instructions.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rlmem.core.array_types import Floats, Integers
from rlmem.core.compiling import cached_njit

Offsets = NDArray[np.uint64]

# Sums may be reordered, but infinities and NaN keep their meaning: the optimiser relies on seeing them.
compiled = partial(cached_njit, fastmath={"reassoc", "contract", "nsz"})


@compiled
def collect_leading(z: Floats, starts: Offsets, vectors: Floats, out: Floats) -> None:
    """Z'v for each of the vectors (k, n), into the first terms x levels columns of `out`."""
    levels = len(starts) - 1
    for level in range(levels):
        for vector in range(len(vectors)):
            for term in range(len(z)):
                total = 0.0
                for row in range(starts[level], starts[level + 1]):
                    total += z[term, row] * vectors[vector, row]
                out[vector, term * levels + level] = total


@compiled
def expand_leading(z: Floats, starts: Offsets, effects: Floats, out: Floats) -> None:
    """Add Zb to `out`."""
    levels = len(starts) - 1
    for term in range(len(z)):
        for level in range(levels):
            effect = effects[term * levels + level]
            for row in range(starts[level], starts[level + 1]):
                out[row] += z[term, row] * effect


@compiled
def gram_leading(z: Floats, starts: Offsets, weight: Floats, out: Floats) -> None:
    """Z'WZ of each level, into `out` (terms, terms, levels)."""
    for level in range(len(starts) - 1):
        for i in range(len(z)):
            for j in range(i + 1):
                total = 0.0
                for row in range(starts[level], starts[level + 1]):
                    total += z[i, row] * z[j, row] * weight[row]
                out[i, j, level] = out[j, i, level] = total


@compiled
def variance_leading(z: Floats, starts: Offsets, covariance: Floats, out: Floats) -> None:
    """Add z'Kz of each row to `out`, given K (terms, terms, levels)."""
    for level in range(len(starts) - 1):
        for i in range(len(z)):
            for j in range(i + 1):
                entry = covariance[i, j, level] * (1.0 if i == j else 2.0)
                for row in range(starts[level], starts[level + 1]):
                    out[row] += z[i, row] * z[j, row] * entry


@compiled
def invert_blocks(blocks: Floats, pivots: Floats) -> None:
    """Replace each M (terms, terms, levels) by the inverse of I + M. The pivots multiply to its determinant."""
    size, _, levels = blocks.shape
    for k in range(size):
        for level in range(levels):
            pivots[k, level] = blocks[k, k, level] + 1.0
            blocks[k, k, level] = 1.0
        for j in range(size):
            for level in range(levels):
                blocks[k, j, level] /= pivots[k, level]
        for i in range(size):
            if i != k:
                for j in range(size):
                    if j != k:
                        for level in range(levels):
                            blocks[i, j, level] -= blocks[i, k, level] * blocks[k, j, level]
                for level in range(levels):
                    blocks[i, k, level] *= -blocks[k, k, level]


@compiled
def gram_others(
    z: Floats, cells: Integers, values: Floats, columns: Integers, weight: Floats, cross: Floats, others: Floats
) -> None:
    """Add the other factors' part of Z'WZ to `cross` (terms, cells) and `others` (bins * m, m)."""
    width = others.shape[1]
    for j in range(len(values)):
        for row in range(len(weight)):
            column = columns[j, row]
            first = 0 if len(others) == width else column - column % width
            weighted = values[j, row] * weight[row]
            for term in range(len(z)):
                cross[term, cells[j, row]] += z[term, row] * weighted
            for i in range(len(values)):
                others[column, columns[i, row] - first] += values[i, row] * weighted


@compiled
def subtract_overlap(
    starts: Offsets, places: Offsets, levels: Integers, columns: Integers, pulls: Floats, cross: Floats, out: Floats
) -> None:
    """For each of k cells, take its `pulls` (terms, k) times its level's `cross` from its row of `out` (bins * m, m).

    Level g has the cells `starts[g]:starts[g + 1]`, which lie at these `places` within a row.
    """
    for k in range(len(levels)):
        row = out[columns[k]]
        for term in range(len(cross)):
            pull = pulls[term, k]
            for cell in range(starts[levels[k]], starts[levels[k] + 1]):
                row[places[cell]] -= pull * cross[term, cell]


@compiled
def spread_cells(
    starts: Offsets, places: Offsets, levels: Integers, columns: Integers, cross: Floats, matrix: Floats, out: Floats
) -> None:
    """For each pair of level and column, that level's `cross` times that row of `matrix`, into `out` (terms, k)."""
    for k in range(len(levels)):
        row = matrix[columns[k]]
        for term in range(len(cross)):
            total = 0.0
            for cell in range(starts[levels[k]], starts[levels[k] + 1]):
                total += row[places[cell]] * cross[term, cell]
            out[term, k] = total


_TILE = 16


@compiled
def mirror_upper(matrix: Floats, sums: Floats) -> None:
    """Copy the upper triangle over the lower one, and add each row's off-diagonal products of the two to `sums`."""
    for first in range(0, len(matrix), _TILE):
        for j in range(min(first + _TILE, len(matrix))):
            for i in range(max(first, j + 1), min(first + _TILE, len(matrix))):
                product = matrix[i, j] * matrix[j, i]
                sums[i] += product
                sums[j] += product
                matrix[i, j] = matrix[j, i]


# Taylor coefficients of exp(x) and of atanh(x) / x in x^2, highest power first. Both reach double precision below.
_EXP = np.array([1 / math.factorial(power) for power in range(15, -1, -1)])
_ATANH = np.array([1 / (2 * power + 1) for power in range(15, -1, -1)])
_CERTAIN = 40.0


@compiled
def logistic_rows(eta: Floats, successes: Floats, trials: Floats, out: Floats) -> None:
    """Log-likelihood, score, weight and the weight's slope of each row, into `out` (4, n).

    Calls of exp and log1p would keep the loop from being vectorised and take most of a fit, so both are written out.
    """
    for row in range(len(eta)):
        size = abs(eta[row])
        small = -min(size, _CERTAIN) / 64
        odds = 0.0
        for k in range(len(_EXP)):
            odds = odds * small + _EXP[k]
        for _ in range(6):
            odds *= odds
        ratio = odds / (2.0 + odds)
        series = 0.0
        for k in range(len(_ATANH)):
            series = series * (ratio * ratio) + _ATANH[k]
        likely = 1.0 / (1.0 + odds)
        unlikely = odds * likely
        sign = 1.0 if eta[row] > 0 else -1.0
        surprises = trials[row] - successes[row] if eta[row] > 0 else successes[row]
        weight = trials[row] * likely * unlikely
        out[0, row] = -surprises * size - trials[row] * 2.0 * ratio * series
        out[1, row] = sign * (trials[row] * unlikely - surprises)
        out[2, row] = weight
        out[3, row] = sign * weight * (unlikely - likely)


# Stirling's series for log Γ: the coefficient of 1/x^k. From `_LARGE` up it reaches double precision.
_POWERS = np.array([1.0, 3.0, 5.0, 7.0, 9.0, 11.0])
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])
_LARGE = 10


@compiled
def stirling_remainder(x: Floats, out: Floats) -> None:
    """s(x) = log Γ(x) - (x - 1/2) log x + x - log(2π)/2 and three derivatives in log x, into `out` (4, n).

    SciPy's polygamma takes a microsecond for each value, and differences of log Γ itself lose their digits as x grows.
    """
    for row in range(len(x)):
        at = x[row]
        far = at if at >= _LARGE else at + _LARGE
        power, shrink, ratio = 1 / far, 1 / (far * far), at / far
        value = first = second = third = 0.0
        for k in range(len(_POWERS)):
            term = _STIRLING[k] * power
            value += term
            first -= term * _POWERS[k]
            second += term * _POWERS[k] * (_POWERS[k] + 1)
            third -= term * _POWERS[k] * (_POWERS[k] + 1) * (_POWERS[k] + 2)
            power *= shrink
        # These three are x^k times the kth derivative in x.
        first, second, third = first * ratio, second * ratio**2, third * ratio**3
        if at < _LARGE:
            # Step back down, by Γ(x + 1) = x Γ(x).
            product, ones, squares, cubes = 1.0, 0.0, 0.0, 0.0
            for k in range(_LARGE):
                share = at / (at + k)
                product *= (at + k) / far
                ones += share
                squares += share * share
                cubes += share * share * share
            log_ratio = math.log(ratio)
            value -= (at - 0.5) * log_ratio + math.log(product) + _LARGE
            first += (1 - ratio) / 2 - at * log_ratio - ones
            second += at * (ratio - 1) + (ratio**2 - 1) / 2 + squares
            third += at * (1 - ratio**2) + 1 - ratio**3 - 2 * cubes
        out[0, row], out[1, row] = value, first
        out[2, row], out[3, row] = first + second, first + 3 * second + third
