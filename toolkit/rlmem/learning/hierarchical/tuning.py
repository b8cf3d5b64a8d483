"""What warm-up learns from the draws of all chains together. It affects how fast they mix, and nothing else."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, softmax

from rlmem.learning.hierarchical import kernel
from rlmem.learning.hierarchical.convergence import effective_size
from rlmem.learning.loop import Floats, Integers
from rlmem.learning.trials import Mask

GOLDEN = (5**0.5 - 1) / 2
MOST_DRAWS_FITTED = 1000
TIED = 0.85  # the correlation in people's likelihoods above which two parameters are exchanged
EXCHANGES = 0.15  # for each other move of the group


@dataclass(frozen=True)
class Tuning:
    """The sites and lines of `kernel.advance`, the share of the moves that each line gets, (3, 2k), and which
    parameters, (k, k), trade off so closely that they should try each other's roles."""

    sites: Floats
    lines: Floats
    shares: Floats
    exchanged: Mask

    @classmethod
    def untrained(cls, people: int, used: Mask) -> "Tuning":
        """`used` marks the entries of w that the model has."""
        k = len(used) // 2
        sites = np.zeros((people, k + 3, k))
        sites[:, -1] = 1
        return cls(
            sites,
            np.vstack([0.1 * np.diag(used)] * 3),
            np.tile(used / (3 * used.sum()), (3, 1)),
            np.zeros((k, k), dtype=bool),
        )

    def turns(self, first: int, iterations: int) -> Integers:
        """The `turns` of `kernel.advance`, spread evenly in time."""
        exchanges = EXCHANGES * self.exchanged.ravel() / max(self.exchanged.sum(), 1)
        edges = np.cumsum([*self.shares.ravel(), *exchanges])
        places = (np.arange(first, first + iterations) * GOLDEN) % 1
        return np.searchsorted(edges, places * edges[-1] * (1 - 1e-12), side="right")

    def retrained(self, space: Floats, u: Floats, loglik: Floats, w: Floats, steps: Floats) -> "Tuning":
        """From (chains, draws, ...) of u, the log-likelihoods and w, and each chain's step sizes for the group."""
        before = self.shares.sum(axis=0)
        used, k = before > 0, len(space)
        logs = w.copy()
        logs[..., ::2] = log_expit(kernel.place_logit(w[..., ::2]))
        lines = np.vstack([np.diag(w.std(axis=(0, 1)) * used), _lines(w * used), _lines(logs * used)])
        # The slowest entry decides when sampling ends, so turns go to those that lag.
        shares = np.zeros(len(used))
        draws = w.transpose(2, 0, 1)[used]
        sizes = np.fmin(effective_size(draws), effective_size(np.abs(draws - draws.mean(axis=(1, 2), keepdims=True))))
        shares[used] = before[used] / np.nan_to_num(sizes, nan=1.0) ** 0.5
        shares = 0.75 * shares / shares.sum() + 0.25 * used / used.sum()
        # Among an entry's three lines, turns go to those on which the steps are long.
        reach = np.log(np.abs(steps)).mean(axis=0).reshape(3, -1)
        shares = shares * (0.1 + 0.7 * softmax(3 * reach, axis=0))

        every = 1 + u.shape[0] * u.shape[1] // MOST_DRAWS_FITTED
        u, loglik = u[:, ::every].reshape(-1, *u.shape[2:]), loglik[:, ::every].reshape(-1, u.shape[2])
        features = kernel.features(space, u)
        sites = np.array([
            [*_site(features[:, i], loglik[:, i]), np.median(u[:, i], axis=0), u[:, i].std(axis=0) + 1e-3]
            for i in range(u.shape[1])
        ])  # fmt: skip
        precision, beta = np.median(sites[:, :k], axis=0), space[:, kernel.ROOT] == 0
        tied = precision > TIED * np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
        return Tuning(sites, lines, shares, np.triu(tied & np.outer(beta, beta), 1))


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
