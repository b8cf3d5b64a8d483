"""The marginal likelihood of a cell, by bridge sampling (Meng & Wong, 1996) on the sampler's own scales.

The bridge runs between the posterior of the group's parameters and a t distribution that resembles it. At each of
their points, every person is integrated out by importance sampling. A point from the posterior counts the person's own
draw among those samples, which keeps the estimate consistent however few the samples are.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln, log_expit, logit, logsumexp, softmax

from rlmem.core.array_types import Floats, Records
from rlmem.learning.convergence import effective_size
from rlmem.learning.hierarchical.populations import populations, space_of
from rlmem.learning.hierarchical.sampler import state
from rlmem.learning.hierarchical.sampler.state import GROUP, LEAST_PRECISION, MOST_PRECISION, OWN, State, Walk
from rlmem.learning.hierarchical.sampling import Posterior
from rlmem.learning.kernel import machine_code, people, space
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.kernel.machine_code import compiled, variant
from rlmem.learning.kernel.people import CUBE, MATRIX, MODEL, VECTOR, likelihood_of
from rlmem.learning.kernel.space import SPACE
from rlmem.learning.task.batch import Batch

GROUP_POINTS = 100  # from each end of the bridge
SAMPLES = (16, 64, 256)  # of each person at each point; the next number is tried while the error is too large
WANTED_ERROR = 0.35  # of the log
DRAWS_FITTED = 1000
FREEDOM = 5  # of the t distributions, whose tails are heavier than any posterior's
NEXT_TO_BOUND = 1e-15
LOG_JOINTS = MATRIX(MODEL, SPACE, VECTOR, CUBE, MATRIX, numba.typeof(np.random.default_rng(0)))


class Marginal(NamedTuple):
    """-2 times the log of the marginal likelihood, as DIC is on the scale of a deviance, and its Monte Carlo error."""

    deviance: float
    mcse: float

    @property
    def columns(self) -> dict[str, float]:
        return {"marginal": self.deviance, "marginal_mcse": self.mcse}


class _T(NamedTuple):
    """Multivariate t distributions: `centres` (..., k), and `roots` (..., k, k), the Cholesky factors of precisions."""

    centres: Floats
    roots: Floats

    def draw(self, number: int, generator: np.random.Generator) -> Floats:
        """(..., number, k)"""
        *many, k = self.centres.shape
        z = generator.standard_normal((*many, number, k))
        z /= np.sqrt(generator.chisquare(FREEDOM, (*many, number, 1)) / FREEDOM)
        return self.centres[..., None, :] + z @ np.linalg.inv(self.roots)

    def log_density(self, points: Floats) -> Floats:
        k, z = self.centres.shape[-1], (points - self.centres[..., None, :]) @ self.roots
        constant = gammaln((FREEDOM + k) / 2) - gammaln(FREEDOM / 2) - k / 2 * math.log(FREEDOM * math.pi)
        size = np.log(np.diagonal(self.roots, axis1=-2, axis2=-1)).sum(axis=-1, keepdims=True)
        return constant + size - (FREEDOM + k) / 2 * np.log1p(np.sum(z * z, axis=-1) / FREEDOM)


def marginal_likelihood(engine: Engine, batch: Batch, posterior: Posterior, generator: np.random.Generator) -> Marginal:
    # Proposals are fitted to the first half of each chain, and the bridge rests on the second.
    (chains, draws), half = posterior.loglik.shape[1:], posterior.loglik.shape[2] // 2
    places = np.arange(chains * draws).reshape(chains, draws)
    early, late = _spaced(places[:, :half], DRAWS_FITTED), _spaced(places[:, half:], GROUP_POINTS)
    cell = _Cell(engine, batch, posterior, early, generator)
    w, u = cell.on_own_scales(late)
    for samples in SAMPLES:
        of_posterior = np.array([cell.log_ratio(*draw, samples) for draw in zip(w, u, strict=True)])
        proposed = cell.group_proposal.draw(len(w), generator)
        of_proposal = np.array([cell.log_ratio(point, None, samples) for point in proposed])
        value, error = _bridged(of_posterior, of_proposal)
        if error < WANTED_ERROR:
            break
    # A regression's own coefficients have no proper prior, so each costs what it does in the BIC.
    profiled = len(engine.specification.response.profiled) * np.log(batch.responses.clip(1)).sum()
    return Marginal(float(profiled - 2 * value), 2 * error)


def _spaced(places: np.ndarray, number: int) -> np.ndarray:
    """An even number of them."""
    return places.ravel()[np.linspace(0, places.size - 1, min(number, places.size // 2 * 2)).astype(int)]


class _Cell:
    """The joint density of a cell's parameters, with proposals that are fitted to its draws at the places `fitted`."""

    def __init__(
        self, engine: Engine, batch: Batch, posterior: Posterior, fitted: np.ndarray, generator: np.random.Generator
    ) -> None:
        self.engine, self.batch, self.posterior, self.generator = engine, batch, posterior, generator
        self.space, groups = space_of(engine.specification), populations(engine.specification)
        self.used = np.array([(True, not group.root) for group in groups]).ravel()
        # The sampler leaves out these constants, of the priors and of each person's half-Cauchy densities.
        self.log_normaliser = sum(math.log(g.high - g.low) - g.prior.log_mass(g.low, g.high) for g in groups)
        self.log_normaliser += math.log(2 / math.pi) * len(batch.sizes) * np.count_nonzero(self.space["root"])
        self.results = np.column_stack([engine.specification.at_lower_bounds(len(batch.sizes)), batch.responses * 0.0])
        self.code = compiled(variant(_log_joints, (people, machine_code, space, state)), LOG_JOINTS)

        w, u = self.on_own_scales(fitted)
        spread = np.atleast_2d(np.cov(w.T)) + 1e-8 * np.eye(w.shape[1])
        self.group_proposal = _T(w.mean(axis=0), np.linalg.cholesky(np.linalg.inv(spread)))
        logliks = posterior.loglik.reshape(len(batch.sizes), -1)[:, fitted]
        shapes = [_normal_likelihood(*own) for own in zip(u.swapaxes(0, 1), logliks, strict=True)]
        self.precisions, self.pulls = map(np.array, zip(*shapes, strict=True))

    def on_own_scales(self, places: np.ndarray) -> tuple[Floats, Floats]:
        """These draws as the sampler had them: w (draws, used entries) and u (draws, people, free parameters)."""
        low, high, root, posterior = self.space["low"], self.space["high"], self.space["root"], self.posterior
        location, precision = posterior.group.reshape(len(low), 2, -1)[:, :, places].transpose(1, 2, 0)
        tightness = np.log(precision / LEAST_PRECISION) / math.log(MOST_PRECISION / LEAST_PRECISION)
        w = _unbounded(np.stack([(location - low) / (high - low), tightness], axis=2)).reshape(len(places), -1)
        values = posterior.people.reshape(*posterior.people.shape[:2], -1)[:, :, places][:, self.space["column"]]
        values = values.transpose(2, 0, 1)
        u = np.where(root > 0, root * np.log(values.clip(1e-300)), _unbounded((values - low) / (high - low)))
        return w[:, self.used], u

    def log_ratio(self, point: Floats, own_draws: Floats | None, samples: int) -> float:
        """Of the likelihood times the prior at a `point` of the group, to the proposal's density there."""
        w, k = np.zeros(len(self.used)), len(self.space)
        w[self.used] = point.clip(-30, 30)  # further out, a beta distribution's shapes round to 0
        group = np.recarray(k, GROUP)
        for j in range(k):
            state.set_group(self.space.view(np.recarray), State(w, group, group, self.results), j)
        precisions = self.precisions + np.diag(group.weight)
        centres = np.linalg.solve(precisions, (self.pulls + group.weight * group.middle)[:, :, None])[:, :, 0]
        proposal = _T(centres, np.linalg.cholesky(precisions))
        u = proposal.draw(samples, self.generator)
        if own_draws is not None:
            u[:, 0] = own_draws
        joints = self.engine.call(self.code, self.batch, self.results, self.space, w, u, self.results, self.generator)
        log_ratios = np.where(np.isnan(joints), -np.inf, joints) - proposal.log_density(u)
        loglik = np.sum(logsumexp(log_ratios, axis=1) - math.log(samples))
        return float(loglik + group.prior.sum() + self.log_normaliser - self.group_proposal.log_density(point[None])[0])


def _unbounded(places: Floats) -> Floats:
    return state.from_logit(logit(places.clip(1e-300, 1 - NEXT_TO_BOUND)))


def _normal_likelihood(u: Floats, loglik: Floats) -> tuple[Floats, Floats]:
    """The P and h for which h'u - u'Pu / 2 follows one person's log-likelihood at their draws (draws, k)."""
    centre, sds = u.mean(axis=0), u.std(axis=0).clip(1e-8)
    z, (rows, columns) = (u - centre) / sds, np.triu_indices(u.shape[1])
    design = np.column_stack([np.ones(len(z)), z, z[:, rows] * z[:, columns]])
    _, slopes, squares = np.split(np.linalg.lstsq(design, loglik, rcond=1e-8)[0], [1, 1 + u.shape[1]])
    upper = np.zeros((u.shape[1], u.shape[1]))
    upper[rows, columns] = squares
    curvatures, axes = np.linalg.eigh(-upper - upper.T)
    precision = (axes * curvatures.clip(0)) @ axes.T / np.outer(sds, sds)
    return precision, slopes / sds + precision @ centre


def _log_joints(model: Any, space: Records, w: Floats, u: Floats, results: Floats, rng: Any) -> Floats:
    """(people, samples): the likelihood times the group's density, at each u (people, samples, k)."""
    n, samples, k = u.shape
    now = State(w, np.empty(k, GROUP), np.empty((n, k), OWN), results)
    walk, joints = Walk(likelihood_of(model), space, now, now, rng), np.empty((n, samples))
    for j in range(k):
        state.set_group(space, now, j)
    for i in range(n):
        for sample in range(samples):
            for j in range(k):
                now.people[i, j].u = u[i, sample, j]
            joints[i, sample] = state.evaluate(walk, now, i) + state.log_prior(space, now.group, now.people[i])
    return joints


def _bridged(of_posterior: Floats, of_proposal: Floats) -> tuple[float, float]:
    """The log of the marginal likelihood and its error, from equally many log ratios at each end."""

    def imbalance(value: float) -> float:
        return logsumexp(-np.logaddexp(0, of_posterior - value)) - logsumexp(-np.logaddexp(0, value - of_proposal))

    known = np.concatenate([of_posterior, of_proposal[np.isfinite(of_proposal)]])
    value = brentq(imbalance, known.min() - 50, known.max() + 50)
    # Only their relative spread matters, and scaled so they cannot all round to 0.
    ours, theirs = softmax(log_expit(value - of_posterior)), softmax(log_expit(of_proposal - value))
    independent = min(np.nan_to_num(effective_size(ours.reshape(1, 2, -1))[0], nan=1), len(ours))
    variance = ours.var() / ours.mean() ** 2 / independent + theirs.var() / theirs.mean() ** 2 / len(theirs)
    # If the two ends do not overlap, the value could lie anywhere between them.
    return value, max(math.sqrt(variance), float(of_posterior.min() - of_proposal.max()) / 2)
