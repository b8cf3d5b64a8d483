"""The native engine: choose the likelihood, maximise it, and bring the optimum back to the data's units."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.worker_state import one_blas_thread
from rlmem.mixed.engine.laplace import Laplace
from rlmem.mixed.engine.linear import Linear, LinearPoint
from rlmem.mixed.engine.objective import Objective
from rlmem.mixed.engine.optimiser import FLAT, Optimum, maximise
from rlmem.mixed.engine.quadrature import Quadrature
from rlmem.mixed.estimates import Estimates, RandomEstimates
from rlmem.mixed.families.likelihoods import Binomial, Family, Ordinal, Poisson
from rlmem.mixed.model.arrays import Arrays, standardised
from rlmem.mixed.model.model import Model

# With so few rows or levels a likelihood can have several peaks.
FEW_ROWS = 2000
FEW_LEVELS = 10
# In simulations a linear model had several only with fewer rows than this, or with more unequal levels: in their
# numbers of rows, or in their sums of squares of a slope's predictor.
ROWS_PER_EFFECT, SIZE_RATIO, SQUARES_RATIO = 5, 3, 10
# Past this ratio of a random effect's SD to the residual SD, rounding takes over.
LARGEST_RATIO = 1e5
# On a logit, probit or log scale, an SD this large means that the groups alone settle the outcome.
LARGEST_LATENT_SD = 200


@contextmanager
def quiet_arithmetic() -> Iterator[None]:
    """One BLAS thread, which is quickest for small matrices, and no warnings from steps that overshoot."""
    with one_blas_thread, np.errstate(all="ignore"):
        yield


def estimate(model: Model) -> Estimates:
    with quiet_arithmetic():
        return _linear(model) if model.family == "gaussian" else _generalised(model)


def family_of(model: Model) -> Family:
    """The outcome's distribution, with rows in the engine's order."""
    outcome, order = model.outcome, model.arrays.order
    if outcome.trials is not None:
        return Binomial(outcome.values[order], outcome.trials[order], model.link)
    return Ordinal(outcome.values[order], model.link) if outcome.levels else Poisson(outcome.values[order])


def _linear(model: Model) -> Estimates:
    arrays = model.arrays
    objective = Linear(model.outcome.values[arrays.order] - arrays.offset, arrays.x, arrays.z, model.reml, arrays.gaps)
    optimum = _maximise(model, objective)
    point, transform = optimum.point, arrays.basis.transform
    assert isinstance(point, LinearPoint)
    if np.abs(optimum.factor).max() > LARGEST_RATIO:
        raise RlmemError(
            f'The random effects leave next to no residual variance in "{model.outcome.name}", so the model has no '
            "finite fit. Remove a random term, or analyse one row per group."
        )
    # With σ² profiled out, what is left of its uncertainty is independent of θ, with relative variance 2/ν.
    through_theta = np.tensordot(_inverse_root(optimum.hessian), optimum.jacobian, axes=1)
    variation = np.concatenate([through_theta, [point.tracked * math.sqrt(2 / objective.freedom)]])
    doubts = _doubts(optimum, optimum.hessian)
    return Estimates(
        coefficients=transform @ point.coefficients,
        covariance=transform @ point.tracked @ transform.T,
        random=_random(arrays, optimum, point.system.information(), math.sqrt(point.variance)),
        loglik=-point.value + (arrays.basis.logdet if model.reml else 0),
        singular=optimum.singular,
        sigma=math.sqrt(point.variance),
        phi=math.tanh(point.free[0]) if len(point.free) else None,
        variation=transform @ variation @ transform.T,
        doubts=doubts,
    )


def _generalised(model: Model) -> Estimates:
    arrays, matrix, family = model.arrays, model.design.matrix, family_of(model)
    x, offset, transform, far = arrays.x, arrays.offset, arrays.basis.transform, np.zeros(matrix.shape[1])
    open_rows = np.ones(len(offset), dtype=bool)
    if model.separation:
        open_rows = ~model.separation.settled[arrays.order]
        transform, far = model.separation.basis.transform, model.separation.far
        x, offset = standardised(matrix, transform, arrays.order), offset + (matrix @ far)[arrays.order]
    if isinstance(family, Ordinal):
        x = x[1:]
        transform, far = _into_thresholds(transform, far, family.thresholds)
    points = model.settings.quadrature
    parts = (family, x, arrays.z, offset, family.start(x * open_rows, arrays.offset))
    objective = Quadrature(*parts, points) if points > 1 else Laplace(*parts)
    optimum = _maximise(model, objective)

    # The coefficients' block of the inverse Hessian, which so allows for the uncertainty of θ.
    point, hessian, free = optimum.point, optimum.hessian, len(optimum.point.free)
    through_theta = _inverse_root(hessian[free:, free:]) @ hessian[free:, :free]
    precision = hessian[:free, :free] - through_theta.T @ through_theta
    doubts = _doubts(optimum, hessian[free:, free:])
    if doubts and np.linalg.eigvalsh(precision)[0] < FLAT:
        precision = objective.curvature(point)  # type: ignore[arg-type]
        doubts += ("The standard errors treat the variances as known, and may be too small.",)
    curvatures, axes = np.linalg.eigh(precision)
    if curvatures[0] < FLAT or np.abs(optimum.factor).max() > LARGEST_LATENT_SD:
        _refuse_unbounded(model, transform @ axes[:, curvatures < FLAT])
    return Estimates(
        coefficients=transform @ point.free + far,
        covariance=transform @ np.linalg.inv(precision) @ transform.T,
        random=_random(arrays, optimum, point.information, 1.0),
        loglik=-point.value,
        singular=optimum.singular,
        doubts=doubts,
    )


def _refuse_unbounded(model: Model, directions: Floats) -> None:
    """Separation that only the fit reveals, along `directions` (names, k) of the coefficients or in a variance."""
    moves = np.abs(directions[len(model.outcome.thresholds) :]).sum(axis=1) * model.design.matrix.std(axis=0)
    names = [name for name, move in zip(model.design.names, moves, strict=True) if move > 0.1 * moves.max()]
    raise RlmemError(
        f'The values of "{model.outcome.name}" are sorted without overlap by {", ".join(names) or "the groups"} '
        "(separation), so the estimates have no finite values. Merge levels of the outcome, or remove that term."
    )


def _into_thresholds(transform: Floats, far: Floats, thresholds: int) -> tuple[Floats, Floats]:
    """Extend the map from fitted to reported coefficients, moving centring's intercept into the thresholds."""
    own = np.eye(thresholds + len(transform), thresholds)
    both = np.column_stack([transform[:, 1:], far])
    moved = np.vstack([np.tile(-both[0], (thresholds, 1)), np.zeros_like(both[0]), both[1:]])
    return np.column_stack([own, moved[:, :-1]]), moved[:, -1]


def _maximise(model: Model, objective: Objective) -> Optimum:
    try:
        return maximise(objective, model.arrays.blocks, thorough=_may_have_several_peaks(model))
    except np.linalg.LinAlgError:
        raise RlmemError(
            f'The likelihood of this model cannot be computed: the predictors and groups give "{model.outcome.name}" '
            "almost exactly, or an offset or a value is extreme. Check the data, or simplify the model."
        ) from None


def _may_have_several_peaks(model: Model) -> bool:
    factors, n = model.arrays.factors, model.design.n
    if max(factor.levels for factor in factors) < FEW_LEVELS:
        return True
    if n > FEW_ROWS:
        return False
    if model.family != "gaussian" or model.ar1 or min(factor.levels for factor in factors) < FEW_LEVELS:
        return True
    sizes = [np.bincount(factor.codes) for factor in factors]
    squares = [np.bincount(factor.codes, term**2) for factor in factors for term in factor.values]
    return (
        n < ROWS_PER_EFFECT * sum(map(len, squares))
        or any(each.max() > SIZE_RATIO * each.min() for each in sizes)
        or any(each.max() > SQUARES_RATIO * each.min() for each in squares)
    )


def _inverse_root(hessian: Floats) -> Floats:
    """R with R'R the inverse of the Hessian, leaving out the directions in which the likelihood is flat."""
    curvatures, axes = np.linalg.eigh(hessian)
    return (axes[:, curvatures > FLAT] / np.sqrt(curvatures[curvatures > FLAT])).T


def _doubts(optimum: Optimum, hessian: Floats) -> tuple[str, ...]:
    """The evidence, if any, that the optimum is not a single peak. `hessian` is in the variance parameters."""
    if not optimum.converged:
        return (
            f"The fit has not converged: the log-likelihood is still rising (by about {optimum.gain:.1g} at the next "
            "step). Do not rely on it; simplify the random effects.",
        )
    if not optimum.singular and np.linalg.eigvalsh(hessian)[0] < 10 * FLAT:
        return (
            "The fit has not converged to a single optimum: other values of the variance parameters fit just as well, "
            "so the data cannot identify them. Simplify the random effects.",
        )
    return ()


def _random(arrays: Arrays, optimum: Optimum, information: list[Floats], sigma: float) -> tuple[RandomEstimates, ...]:
    layout, covariance = arrays.z.layout, optimum.factor @ optimum.factor.T
    effects = layout.by_factor(layout.transform(optimum.point.system.factor, optimum.point.modes))
    terms = []
    for at in arrays.placements:
        slots, span = layout.slots[at.factor][at.levels], layout.spans[at.factor]
        own = at.transform @ covariance[at.span, at.span] @ at.transform.T
        # Given the data, a level's effects have the covariance Σ - ΣTΣ.
        reach = at.transform @ covariance[at.span, span]
        learnt = np.einsum("ij,ijg->gi", reach, np.tensordot(reach, information[at.factor], axes=1))[slots]
        modes = (at.transform @ effects[at.factor][at.within, slots]).T * (own.diagonal() > 0)
        terms.append(RandomEstimates(own * sigma**2, modes, sigma * np.sqrt(np.maximum(own.diagonal() - learnt, 0))))
    return tuple(terms)
