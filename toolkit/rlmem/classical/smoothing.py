"""A penalised cubic regression spline, as mgcv's `gam(y ~ s(x, bs = "cr") + covariates)` fits it (Wood, 2017)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.numerics.least_squares import ROUNDING

MOST_KNOTS = 10
# The settings of mgcv's search, in log smoothing weight.
LONGEST_STEP, STRIDE = 5.0, 2.0
FEWEST_STEPS, MOST_STEPS, MOST_STRIDES = 3, 200, 5
TOLERANCE, NO_GAIN = 1e-7, 1e-14


@dataclass(frozen=True)
class Smooth:
    """A fitted spline, with covariates at their means. `spread @ spread.T` is the Bayesian covariance of `heights`."""

    knots: Floats
    heights: Floats
    spread: Floats

    def at(self, x: Floats) -> tuple[Floats, Floats]:
        """The curve and its standard error, within the range of the data."""
        basis = spline_basis(x, self.knots)
        return basis @ self.heights, np.linalg.norm(basis @ self.spread, axis=1)


def fit_smooth(x: Floats, y: Floats, covariates: Floats) -> Smooth:
    """Fit the spline, with its smoothness chosen by generalised cross-validation (GCV)."""
    knots = knots_for(x)
    basis = spline_basis(x, knots)
    differences, band = _curvature_equations(knots)
    penalty_root = np.linalg.solve(np.linalg.cholesky(band), differences)

    # In these coordinates the design is orthonormal and the penalty diagonal, so a fit is a shrinkage of `scores`.
    orthonormal, triangle = np.linalg.qr(np.hstack([basis, covariates - covariates.mean(axis=0)]))
    to_heights = np.linalg.inv(triangle)[: len(knots)]
    _, singular, rotation = np.linalg.svd(penalty_root @ to_heights)
    stiffness = np.zeros(len(triangle))
    stiffness[: len(singular)] = singular**2 * _starting_weight(basis, penalty_root)
    centred = y - y.mean()
    projection = orthonormal.T @ centred
    scores = rotation @ projection
    unexplained = max(((centred - orthonormal @ projection) ** 2).sum(), ROUNDING**2 * y.var())
    spare = len(y) - len(triangle)

    def log_gcv(log_weight: float) -> tuple[float, float, float]:
        """log GCV, its slope, and the curvature of GCV relative to its height."""
        kept = 1 / (1 + np.exp(log_weight) * stiffness)
        lost = np.exp(log_weight) * stiffness * kept
        moving = lost * kept
        orders = np.array([lost**2, 2 * lost * moving, 2 * lost * moving * (2 * kept - lost)]) @ scores**2
        rss, df = unexplained + orders[0], spare + lost.sum()
        rss_slope, df_slope = orders[1] / rss, moving.sum() / df
        slope = rss_slope - 2 * df_slope
        curvature = orders[2] / rss - rss_slope**2 - 2 * (moving @ (kept - lost) / df - df_slope**2)
        return np.log(rss / df**2), slope, curvature + slope**2

    # mgcv's tolerance depends on the units of y. This is what it comes to for a standardised y.
    tolerance = TOLERANCE * (1 + y.var() / (len(y) * np.exp(log_gcv(0)[0])))
    kept = 1 / (1 + np.exp(_descend(log_gcv, tolerance)) * stiffness)
    variance = (unexplained + (((1 - kept) * scores) ** 2).sum()) / (len(y) - kept.sum())
    to_heights = to_heights @ rotation.T
    return Smooth(knots, y.mean() + to_heights @ (kept * scores), to_heights * np.sqrt(variance * kept))


def knots_for(x: Floats, most: int = MOST_KNOTS) -> Floats:
    """Evenly spaced quantiles of the distinct values."""
    distinct = np.unique(x)
    positions = np.linspace(0, len(distinct) - 1, min(max(most, 0), len(distinct)))
    return np.interp(positions, np.arange(len(distinct)), distinct)


def _curvature_equations(knots: Floats) -> tuple[Floats, Floats]:
    """D and B of a natural spline: B times its second derivatives at the inner knots is D times its heights."""
    gaps = np.diff(knots) / (knots[-1] - knots[0])
    differences = np.diff(np.diff(np.eye(len(knots)), axis=0) / gaps[:, None], axis=0)
    return differences, np.diag(gaps[:-1] + gaps[1:]) / 3 + (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6


def spline_basis(x: Floats, knots: Floats) -> Floats:
    """Column j is the natural spline that is 1 at knot j and 0 at the others."""
    differences, band = _curvature_equations(knots)
    curvature = np.zeros((len(knots), len(knots)))
    curvature[1:-1] = np.linalg.solve(band, differences)
    left = np.searchsorted(knots[1:-1], x)
    gap = np.diff(knots)[left, None]
    after = (x - knots[left])[:, None] / gap
    before = 1 - after
    bend = (before**3 - before) * curvature[left] + (after**3 - after) * curvature[left + 1]
    identity = np.eye(len(knots))
    return before * identity[left] + after * identity[left + 1] + bend * (gap / (knots[-1] - knots[0])) ** 2 / 6


def _starting_weight(basis: Floats, penalty_root: Floats) -> float:
    """Where mgcv starts its search. GCV often has two minima, and the start decides which is found."""
    sum_to_zero = np.linalg.qr(basis.sum(axis=0)[:, None], mode="complete")[0][:, 1:]
    data, penalty = ((basis @ sum_to_zero) ** 2).sum(axis=0), ((penalty_root @ sum_to_zero) ** 2).sum(axis=0)
    weight = data.mean() / penalty.mean()
    while (data / (data + weight * penalty)).mean() > 0.4:
        weight *= 10
    while (data / (data + weight * penalty)).mean() < 0.4:
        weight /= 10
    return weight


def _descend(function: Callable[[float], tuple[float, float, float]], tolerance: float) -> float:
    """The minimum that mgcv finds: Newton's method from 0, then strides that may cross into a deeper valley."""
    at = 0.0
    value, slope, curvature = function(at)
    for steps in range(1, MOST_STEPS):
        step = max(-LONGEST_STEP, min(LONGEST_STEP, -slope / curvature)) if curvature > 0 else -np.sign(slope)
        while abs(slope * step) > NO_GAIN and (tried := function(at + step))[0] >= value:
            step /= 2
        if abs(slope * step) <= NO_GAIN:
            break
        at, gain = at + step, value - tried[0]
        value, slope, curvature = tried
        if steps >= FEWEST_STEPS and gain < tolerance:
            break
    stride = STRIDE if slope < 0 else -STRIDE
    for _ in range(MOST_STRIDES):
        if (further := function(at + stride)[0]) >= value:
            break
        at, value = at + stride, further
    return at
