"""What warm-up learns from the draws of all chains together. It affects how fast they mix, and nothing else."""

import numpy as np
from scipy.special import expit, log_expit

from rlmem.core.array_types import Flags, Floats, Integers, Records
from rlmem.learning.convergence import effective_size
from rlmem.learning.hierarchical.sampler.approximate_moves import fit_approximations, fit_frame
from rlmem.learning.hierarchical.sampler.centred_moves import PILED
from rlmem.learning.hierarchical.sampler.chain import EXCHANGE, LATTICE, LEAP, LINE, REST, Draws, Tuning
from rlmem.learning.hierarchical.sampler.curve_moves import KNOTS, NODES, fit_knots, places
from rlmem.learning.hierarchical.sampler.state import to_logit

MOST_DRAWS_FITTED = 1000
TIED = 0.85  # the correlation in people's likelihoods above which two parameters get a curve, and may trade roles
QUICK = 8.0  # iterations for an independent draw, below which more effort is wasted
APPROXIMATE_TRIES, CURVE_TRIES, PILE_TRIES = 0.8, 0.15, 0.2  # that every person gets
MOST_TRIES, MOST_MEAN_TRIES = 4.0, 1.0  # along one curve; and along all, on average over people
# By kind of move: its cost, in moves of every person; and the mean squared jump, in variances, expected of it untried.
COSTS, HOPES = np.array([1, 1.1, 1.1, 1.1, NODES + 2]), np.array([0, 0.2, 0.2, 0, 1])
MOST_EFFORT = 6.0
SPREAD = 0.2  # of the effort goes evenly to all moves, since short jumps may hide a mode that only one of them reaches
FEWEST_EXCHANGES, MOST_EXCHANGES = 0.05, 0.25  # of the iterations; more, the further they have been seen to go


def used_entries(space: Records) -> Flags:
    """(k, 2): which entries of w the model has. A half-Cauchy has no precision."""
    return np.column_stack([np.ones(len(space), dtype=bool), space["root"] == 0])


def untrained(space: Records, people: int) -> Tuning:
    k, used = len(space), used_entries(space).ravel()
    flat = np.zeros((k + 3, k, people))
    flat[-1] = 1
    curves = _curves(space, flat)
    moves = _moves(used, curves)
    tries = np.tile([*[1 / k] * k, 0.3], (people, 1))
    shares = np.where(moves[:, 0] == LINE, 0.1, moves[:, 0] == REST)
    lines, knots = np.vstack([0.1 * np.diag(used)] * 3), np.tile(KNOTS, (k, people, 1))
    effort = np.where(used, 0.05, 0)
    no_frame = np.empty((3, 0, 2 * k))  # there are no leaps yet
    return Tuning(flat, no_frame, lines, curves, knots, tries, np.zeros(k), moves, shares / shares.sum(), effort)


def retrained(old: Tuning, space: Records, draws: Draws, thin: int) -> Tuning:
    """From draws under the `old` tuning, with the chains as a first axis and their jumps summed."""
    k, used = len(space), used_entries(space).ravel()
    u, w = draws.people[..., :k], draws.group[..., :2].reshape(len(draws.group), -1, 2 * k) * used
    every = 1 + u.shape[0] * u.shape[1] // MOST_DRAWS_FITTED
    pooled = draws.people[:, ::every].reshape(-1, *draws.people.shape[2:])
    approximations = fit_approximations(space, pooled[..., :k], pooled[..., -1])
    curves = _curves(space, approximations)
    drawn = np.array([places(curve, u) for curve in curves])
    knots = np.array([fit_knots(curve, at.reshape(-1, u.shape[2])) for curve, at in zip(curves, drawn, strict=True)])

    logs = w.copy()
    logs[..., ::2] = log_expit(to_logit(w[..., ::2]))
    lines = np.vstack([np.diag(w.std(axis=(0, 1))), _lines(w), _lines(logs)])
    frame = fit_frame(w.reshape(-1, 2 * k), used)

    lags = np.zeros(2 * k)
    lags[used] = thin * _lags(w.transpose(2, 0, 1)[used])
    effort = ((old.effort + 0.05) * (lags / QUICK).clip(0, 8) ** 0.7 - 0.05).clip(0.005) * used
    moves = _moves(used, curves)
    jumps = _carried(_named(old.moves, old.curves), draws.jumps, _named(moves, curves), 0)
    shares, effort = _shares(moves, curves, jumps, w.var(axis=(0, 1)), effort)

    # A person cannot mix faster than their group does, so only those who lag behind it get more tries.
    wanted = np.maximum(lags.reshape(k, 2).max(axis=1)[curves[:, 0]], QUICK)
    own_lags = thin * _lags(drawn.transpose(3, 0, 1, 2).reshape(-1, *u.shape[:2])).reshape(-1, len(curves))
    least = CURVE_TRIES * (1 + effort.sum()) / len(curves)
    tries = _carried(old.curves, old.tries[:, :-1].T, curves, least).T
    more = ((tries + 0.1) * (own_lags / wanted).clip(0, 8) - 0.1 - least).clip(0, MOST_TRIES)
    more /= max(1, more.sum(axis=1).mean() / MOST_MEAN_TRIES)
    tries = np.column_stack([least + more, np.full(len(more), APPROXIMATE_TRIES)])

    # A pile that is seldom there must be left quickly; one that is always there would take all the time.
    piled = (expit(-np.abs(to_logit(w[..., ::2]))) * draws.group[..., 3] < PILED).mean(axis=(0, 1))
    piles = np.where(space["root"] == 0, PILE_TRIES / piled.clip(PILE_TRIES), 0)
    tries = np.ascontiguousarray(tries)
    return Tuning(approximations, frame, lines, curves, knots, tries, piles, moves, shares, effort)


def _curves(space: Records, approximations: Floats) -> Integers:
    """One for each parameter, then one for each pair that trade off closely."""
    k, beta = len(space), space["root"] == 0
    precision = np.median(approximations[:k], axis=2)
    tied = precision > TIED * np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    return np.array([*((j, -1) for j in range(k)), *np.argwhere(np.triu(tied & np.outer(beta, beta), 1))], np.int64)


def _moves(used: Flags, curves: Integers) -> Integers:
    lines = [(LINE, row) for row in np.flatnonzero(np.tile(used, 3))]
    exchanges = [(EXCHANGE, row) for row in np.flatnonzero(curves[:, 1] >= 0)]
    return np.array(
        [(REST, 0), (LEAP, 0), *lines, *exchanges, *((LATTICE, row) for row in range(len(curves)))], np.int64
    )


def _named(moves: Integers, curves: Integers) -> Integers:
    """Moves by their parameters, since the rows of the curves change as pairs come and go."""
    return np.array([(kind, *(curves[row] if kind >= EXCHANGE else (row, 0))) for kind, row in moves])


def _carried(old_keys: Integers, values: Floats, keys: Integers, otherwise: float) -> Floats:
    """The rows of `values` for `keys`."""
    known = dict(zip(map(tuple, old_keys), values, strict=True))
    return np.array([known.get(tuple(key), np.full(values.shape[1], otherwise)) for key in keys])


def _lags(draws: Floats) -> Floats:
    """How many of each quantity's (chains, draws) make an independent one, of its place or of its spread."""
    spread = np.abs(draws - draws.mean(axis=(1, 2), keepdims=True))
    return draws[0].size / np.nan_to_num(np.fmin(effective_size(draws), effective_size(spread)), nan=1.0)


def _lines(draws: Floats) -> Floats:
    """Line j moves entry j by one SD, and the others as they go with it."""
    covariance = np.cov(draws.reshape(-1, draws.shape[2]).T) + 1e-12 * np.eye(draws.shape[2])
    return covariance / np.sqrt(covariance.diagonal())[:, None]


def _shares(
    moves: Integers, curves: Integers, jumps: Floats, variance: Floats, effort: Floats
) -> tuple[Floats, Floats]:
    """Spend each entry's effort, as far as it fits, on the moves that take that entry furthest for their cost."""
    kinds, entries = moves[:, 0], np.arange(len(effort))
    serves = np.zeros((len(moves), len(effort)))
    for served, (kind, row) in zip(serves, moves, strict=True):
        if kind == LEAP:
            served[effort > 0] = 1
        elif kind in (LINE, LATTICE):
            served[entries == row % len(effort) if kind == LINE else np.isin(entries // 2, curves[row])] = 1
    reach = (jumps[:, :-1] / (variance + 1e-300) + HOPES[kinds, None]) / (jumps[:, -1:] + 1)
    breadth = (serves @ (effort > 0)).clip(1)
    breadth[kinds == LEAP] **= 0.5  # it serves all entries, but seldom do all need it
    worth = (serves * reach / COSTS[kinds, None] * breadth[:, None]) ** 2
    parts = (1 - SPREAD) * worth / (worth.sum(axis=0) + 1e-300) + SPREAD * serves / serves.sum(axis=0).clip(1)
    shares = parts @ effort / COSTS[kinds]
    exchanges = reach[:, effort > 0].max(axis=1).clip(FEWEST_EXCHANGES, MOST_EXCHANGES) * (kinds == EXCHANGE)
    exchanges /= max((kinds == EXCHANGE).sum(), 1)
    scale = min(1, MOST_EFFORT / effort.sum(), (1 - exchanges.sum()) / shares.sum())
    shares = scale * shares + exchanges
    shares[REST] = max(1 - shares.sum(), 0)
    return shares, scale * effort
