"""Refits of a small linear model by the compiled search. Whatever is in doubt is left to the general one."""

import math
from typing import NamedTuple

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.mixed.engine import kernels
from rlmem.mixed.engine.algebra.factorise import cholesky, eigen
from rlmem.mixed.engine.covariance import lower_triangles, without_negligible
from rlmem.mixed.engine.optimiser import ACCEPTED_GAIN, FLAT, TARGET_GAIN, further_starts
from rlmem.mixed.engine.problem import Problem
from rlmem.mixed.engine.small_search import SmallPoint, SmallProblem, search

# The compiled search is the quicker one up to this many dense columns, and this many products of them in a row. A
# level's effect costs as much as so many rows.
MOST_COLUMNS, MOST_WORK, LEVEL_COST = 64, 5e7, 300
# Past this ratio of a random effect's SD to the residual SD, its short differences lose too many digits.
LARGEST_RATIO = 30


class SmallOptimum(NamedTuple):
    """As an `Optimum` that has converged."""

    point: SmallPoint
    hessian: Floats
    jacobian: Floats
    factor: Floats
    singular: bool


def is_small(problem: Problem) -> bool:
    layout = problem.z.layout
    width = layout.bins * layout.width + len(problem.x) + 1
    return width <= MOST_COLUMNS and width**2 * (len(problem.offset) + LEVEL_COST * layout.leading_size) <= MOST_WORK


def small_problem(problem: Problem, outcome: Floats, weights: Floats, blocks: list[slice]) -> SmallProblem:
    z, layout, rows = problem.z, problem.z.layout, len(outcome)
    others = layout.bins * layout.width
    columns = np.zeros((others + len(problem.x) + 1, rows))
    columns[others:-1], columns[-1] = problem.x, outcome
    if others:
        columns[z.columns, np.arange(rows)] = z.values
    weighted, shape = columns * weights, layout.leading_shape
    leading, cross = np.empty((shape[0], *shape)), np.empty((len(columns), *shape))
    kernels.gram_leading(z.leading, z.starts, weights, leading)
    kernels.collect_leading(z.leading, z.starts, weighted, cross.reshape(len(columns), -1))
    entries, spent = np.array(lower_triangles(blocks)), len(problem.x) if problem.reml else 0
    return SmallProblem(
        leading, cross, weighted @ columns.T, layout.other_effects, entries, others + spent, rows - spent
    )


def small_optimum(problem: SmallProblem, blocks: list[slice], thorough: bool) -> SmallOptimum | None:
    """The optimum, if it is a clear peak and no further start finds another."""
    rows, columns = problem.entries.T
    point, hessian, jacobian = search(problem, (rows == columns) / 2, rescalings=2)
    if not (math.isfinite(hessian.sum()) and np.vdot(point.factor, point.factor) < LARGEST_RATIO**2):
        return None
    curvatures, axes = eigen(hessian)
    slopes = point.gradient @ axes
    if curvatures[0] < 1000 * FLAT or slopes @ (slopes / curvatures) > TARGET_GAIN:
        return None
    factor, null = without_negligible(blocks, point.factor, point.information)
    singular = bool(np.count_nonzero(null))
    starts = [cholesky(covariance)[rows, columns] for covariance in further_starts(factor, singular, thorough)]
    if thorough and len(factor) > 1:
        # Second peaks tend to lie where one SD is zero.
        starts += [np.where(rows == term, 0.01, 0.5) * (rows == columns) for term in range(len(factor))]
    for start in starts:
        if not abs(search(problem, start, rescalings=0)[0].value - point.value) < ACCEPTED_GAIN:
            return None
    return SmallOptimum(point, hessian, jacobian, factor, singular)
