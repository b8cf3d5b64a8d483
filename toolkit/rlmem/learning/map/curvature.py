"""What the curvature of each person's posterior gives: standard errors, and Laplace's approximation of the evidence."""

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit, logit

from rlmem.core.array_types import Flags, Floats
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.map.importance import AT_ONCE, weighted_draws
from rlmem.learning.models.parameter_tables import parameter_columns
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.batch import Batch

Surface = Callable[[Floats], Floats]  # from (people, k) to each person's height
STEP = 0.1  # of the SD along an axis: wide enough to step over a kink, where a prediction error changes sign
MOST_NEWTON_STEPS = 50
# Of the fall that the curvature predicts, what must be there: on average half an SD away, and on either side two away.
LEAST_FALL, LEAST_ON_ONE_SIDE = 0.7, 0.25


def log_posterior(engine: Engine, batch: Batch, parameters: Floats) -> Floats:
    """Each person's, with priors that are not renormalised to the bounds; -inf where there is none."""
    with np.errstate(all="ignore"):
        priors = sum(p.density.log_density(parameters[:, column]) for column, p in engine.specification.free.items())
        height = engine.loglik(batch, parameters) + priors
    return np.where(np.isfinite(height), height, -np.inf)


def standard_errors(engine: Engine, batch: Batch, estimates: Floats, inside: Flags) -> dict[str, Floats]:
    """`<name>_se` for the free parameters and, by the delta method, the derived quantities.

    A parameter that is not `inside` its bounds is held there, and has none. Nor has anyone who is not at a peak.
    Where the posterior is much wider than its curvature says, as it is at a kink, its SD is taken.
    """
    specification, columns = engine.specification, list(engine.specification.free)
    low, high = _bounds(specification)
    x = estimates[:, columns]

    def placed(free: Floats) -> Floats:
        parameters = estimates.copy()
        parameters[:, columns] = free
        return parameters

    def height(free: Floats) -> Floats:
        return log_posterior(engine, batch, placed(free))

    _, precision = _derivatives(height, x, np.where(inside, np.minimum(x - low, high - x) / 4, 0))
    peaked = np.linalg.eigvalsh(precision)[:, 0] > 0
    covariance = np.linalg.inv(np.where(peaked[:, None, None], precision, np.eye(len(columns))))
    at, slopes = parameter_columns(specification, estimates), []
    for nudge in np.diag((high - low) * 1e-8):
        moved = parameter_columns(specification, placed(x + nudge))
        slopes.append({name: (moved[name] - at[name]) / nudge.sum() for name in at})
    errors = {}
    for name in estimated_names(specification):
        slope = np.column_stack([each[name] for each in slopes])
        known = peaked & ~((slope != 0) & ~inside).any(axis=1)
        errors[f"{name}_se"] = np.where(known, np.sqrt(np.einsum("pi,pij,pj->p", slope, covariance, slope)), np.nan)
    wider = np.flatnonzero(peaked & _is_wider(height, x, covariance * inside[:, None], low, high))
    if len(wider):
        theirs = batch.take(wider)[0]
        peaks, _, covariances = _logit_peaks(engine, theirs, estimates[wider])
        for person, peak, spread in zip(wider.tolist(), peaks, covariances, strict=True):
            _, draws, weights = _sampled(engine, batch, estimates, person, peak, spread)
            values = parameter_columns(specification, draws)
            for name in estimated_names(specification):
                sd = np.sqrt(np.nansum(weights * (values[name] - np.nansum(weights * values[name])) ** 2))
                errors[f"{name}_se"][person] = np.maximum(errors[f"{name}_se"][person], sd)
    return errors


def estimated_names(specification: Specification) -> list[str]:
    """What has a standard error."""
    names = [parameter.name for parameter in specification.free.values()]
    return [*names, *(specification.model.derived or ())] if names else []


def log_evidence(engine: Engine, batch: Batch, estimates: Floats) -> Floats:
    """Each person's log marginal likelihood, under priors that are renormalised to the bounds.

    The normal is fitted on the logit of each parameter's place between its bounds. There every posterior has a peak,
    which Newton's method finds from the `estimates`. Where the posterior is much wider than that normal, the integral
    is sampled. A profiled parameter costs what it does in the BIC.
    """
    specification, columns = engine.specification, list(engine.specification.free)
    penalty = len(specification.response.profiled) / 2 * np.log(batch.responses.clip(1))
    if not columns:
        return engine.loglik(batch, estimates.copy()) - penalty
    low, high = _bounds(specification)
    peaks, heights, covariances = _logit_peaks(engine, batch, estimates)
    integrals = heights + np.linalg.slogdet(2 * math.pi * covariances)[1] / 2
    wider = _is_wider(partial(_logit_height, engine, batch, estimates), peaks, covariances, -np.inf, np.inf)
    for person in np.flatnonzero(wider).tolist():
        integrals[person] = _sampled(engine, batch, estimates, person, peaks[person], covariances[person])[0]
    mass = sum(parameter.density.log_mass(*parameter.bounds) for parameter in specification.free.values())
    return integrals + np.log(high - low).sum() - mass - penalty


def _from_logits(specification: Specification, estimates: Floats, u: Floats) -> Floats:
    (low, high), parameters = _bounds(specification), np.broadcast_to(estimates, (len(u), estimates.shape[-1])).copy()
    parameters[:, list(specification.free)] = low + (high - low) * expit(u)
    return parameters


def _logit_height(engine: Engine, batch: Batch, estimates: Floats, u: Floats) -> Floats:
    parameters = _from_logits(engine.specification, estimates, u)
    return log_posterior(engine, batch, parameters) - (np.logaddexp(0, u) + np.logaddexp(0, -u)).sum(axis=1)


def _logit_peaks(engine: Engine, batch: Batch, estimates: Floats) -> tuple[Floats, Floats, Floats]:
    """On the logit scale: each person's peak, its height, and the covariance that its curvature gives."""
    (low, high), columns = _bounds(engine.specification), list(engine.specification.free)
    height = partial(_logit_height, engine, batch, estimates)
    u = logit(((estimates[:, columns] - low) / (high - low)).clip(1e-9, 1 - 1e-9))
    here, moving = height(u), np.ones(len(u), dtype=bool)
    for _ in range(MOST_NEWTON_STEPS):
        gradient, precision = _derivatives(height, u, np.full(u.shape, 0.2))
        sizes, axes = np.linalg.eigh(precision)
        sizes = np.abs(sizes).clip(0.02)
        move = np.einsum("pij,pj,pkj,pk->pi", axes, 1 / sizes, axes, gradient)
        moving &= (move * gradient).sum(axis=1) > 1e-5
        if not moving.any():
            break
        move /= (np.abs(move).max(axis=1, keepdims=True) / 3).clip(1)
        waiting = moving.copy()
        for length in 0.5 ** np.arange(8):
            there = height(u + length * move)
            better = waiting & (there > here)
            u[better], here[better], waiting[better] = (u + length * move)[better], there[better], False
            if not waiting.any():
                break
        moving &= ~waiting
    return u, here, np.einsum("pij,pj,pkj->pik", axes, 1 / sizes, axes)


def _is_wider(height: Surface, x: Floats, covariance: Floats, low: Floats | float, high: Floats | float) -> Flags:
    """Whose surface falls far less than the `covariance` says, along the path on which some parameter is profiled."""
    centre, wider = height(x), np.zeros(len(x), dtype=bool)
    with np.errstate(all="ignore"):
        for at in range(x.shape[1]):
            path = np.nan_to_num(covariance[:, :, at] / np.sqrt(covariance[:, at, at, None]))  # one SD long
            ahead, behind = (
                0.99 * np.fmin.reduce(np.where(way > 0, high - x, x - low) / np.abs(way), axis=1)
                for way in (path, -path)
            )
            near = np.minimum(ahead, behind).clip(max=0.5)
            steps = np.array([near, -near, ahead.clip(max=2), -behind.clip(max=2)])
            shares = np.array([centre - height(x + step[:, None] * path) for step in steps]) / (steps**2 / 2)
            short = (shares[:2].mean(axis=0) < LEAST_FALL) | (shares[2:] < LEAST_ON_ONE_SIDE).any(axis=0)
            wider |= short & path.any(axis=1)
    return wider


def _sampled(
    engine: Engine, batch: Batch, estimates: Floats, person: int, peak: Floats, covariance: Floats
) -> tuple[float, Floats, Floats]:
    """The log integral of one person's posterior on the logit scale, and draws of their parameters with weights."""
    copies = batch.take(np.full(AT_ONCE, person))[0]

    def height(u: Floats) -> Floats:
        parts = u.reshape(-1, AT_ONCE, len(peak))
        return np.concatenate([_logit_height(engine, copies, estimates[person], part) for part in parts])

    integral, draws, weights = weighted_draws(height, peak, covariance)
    return integral, _from_logits(engine.specification, estimates[person], draws), weights


def _bounds(specification: Specification) -> Floats:
    return np.array([parameter.bounds for parameter in specification.free.values()]).T


def _derivatives(height: Surface, x: Floats, room: Floats) -> tuple[Floats, Floats]:
    """The gradient and minus the Hessian, by central differences of at most `room`. An axis with none gets a
    curvature of 1, apart from the others. Anyone whose surface is not finite nearby gets no curvature."""
    k, centre, axes = x.shape[1], height(x)[:, None], np.eye(x.shape[1])
    step = room
    with np.errstate(all="ignore"):
        for last in (False, False, True):
            up, down = (np.column_stack([height(x + sign * step * axis) for axis in axes]) for sign in (1, -1))
            drop = 2 * centre - up - down  # (step / SD) squared
            if not last:
                step = np.minimum(room, step * (STEP / np.sqrt(drop.clip(1e-12))).clip(0.02))
        precision = np.zeros((len(x), k, k))
        for i, j in itertools.combinations(range(k), 2):
            both = step * (axes[i] + axes[j])
            together = 2 * centre[:, 0] - height(x + both) - height(x - both)
            cross = (together - drop[:, i] - drop[:, j]) / (2 * step[:, i] * step[:, j])
            precision[:, i, j] = precision[:, j, i] = np.where((room[:, i] > 0) & (room[:, j] > 0), cross, 0)
        precision[:, range(k), range(k)] = np.where(room > 0, drop / step**2, 1)
        gradient = (up - down) / (2 * step)
    precision[~np.isfinite(precision).all(axis=(1, 2))] = 0
    return np.where(np.isfinite(gradient), gradient, 0), precision
