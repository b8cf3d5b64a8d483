"""What warm-up learns from the draws of all chains together. It affects how fast they mix, and nothing else."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from rlmem.learning.hierarchical.convergence import effective_size
from rlmem.learning.loop import Floats, Integers

GOLDEN = (5**0.5 - 1) / 2
MOST_DRAWS_FITTED = 1500


@dataclass(frozen=True)
class Tuning:
    """The sites and lines of `kernel.advance`, and the share of the iterations that each line gets."""

    sites: Floats
    lines: Floats
    shares: Floats

    @classmethod
    def untrained(cls, people: int, used: Floats) -> "Tuning":
        """`used` is 1 for each entry of w that the model has."""
        k = len(used) // 2
        return cls(np.zeros((people, k + 1, k)), np.vstack([0.1 * np.diag(used)] * 2), used / used.sum())

    def turns(self, first: int, iterations: int) -> Integers:
        """The line of each iteration, spread evenly in time."""
        places = (np.arange(first, first + iterations) * GOLDEN) % 1
        edges = np.cumsum(np.tile(self.shares, 2))
        return np.searchsorted(edges, places * edges[-1] * (1 - 1e-12), side="right")

    def retrained(self, u: Floats, loglik: Floats, w: Floats) -> "Tuning":
        """From u (chains, draws, people, k), loglik (chains, draws, people) and w (chains, draws, 2k)."""
        used = self.shares > 0
        logs = w.copy()
        logs[..., ::2] = log_expit(w[..., ::2] * np.sqrt(2.5 + w[..., ::2] ** 2 / 4))
        lines = np.vstack([_lines(w * used), _lines(logs * used)])
        # The slowest entry decides when sampling ends, so turns go to those that lag.
        shares = np.zeros(len(used))
        shares[used] = self.shares[used] / np.nan_to_num(effective_size(w.transpose(2, 0, 1)[used]), nan=1.0) ** 0.7
        shares = 0.9 * shares / shares.sum() + 0.1 * used / used.sum()
        every = 1 + u.shape[0] * u.shape[1] // MOST_DRAWS_FITTED
        people = range(u.shape[2])
        sites = [_site(u[:, ::every, i].reshape(-1, u.shape[3]), loglik[:, ::every, i].ravel()) for i in people]
        return Tuning(np.array(sites), lines, shares)


def _lines(draws: Floats) -> Floats:
    """Line j moves entry j by one SD, and the others as they go with it."""
    covariance = np.cov(draws.reshape(-1, draws.shape[2]).T) + 1e-12 * np.eye(draws.shape[2])
    return covariance / np.sqrt(covariance.diagonal())[:, None]


def _site(u: Floats, loglik: Floats) -> Floats:
    """The concave quadratic that is nearest to one person's log-likelihood where the chains have been."""
    k, finite = u.shape[1], np.isfinite(loglik)
    if finite.sum() < 2:
        return np.zeros((k + 1, k))
    u, loglik = u[finite], loglik[finite]
    mean, sd = u.mean(axis=0), u.std(axis=0) + 1e-9
    x = (u - mean) / sd
    rows, columns = np.triu_indices(k)
    terms = np.column_stack([np.ones(len(x)), x, x[:, rows] * x[:, columns]])
    # Far out, a likelihood levels off, and such draws would flatten the fit where most of them lie.
    weighted = terms.T / (1 + (x * x).sum(axis=1) / (2 * k)) ** 2
    fitted = np.linalg.solve(weighted @ terms + 1e-3 * np.eye(terms.shape[1]), weighted @ (loglik - loglik.mean()))
    curvature = np.zeros((k, k))
    curvature[rows, columns] = -fitted[k + 1 :]
    values, vectors = np.linalg.eigh(curvature + curvature.T)
    precision = (vectors * values.clip(0)) @ vectors.T / np.outer(sd, sd)
    return np.vstack([precision, fitted[1 : k + 1] / sd + precision @ mean])
