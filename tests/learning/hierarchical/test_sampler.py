"""The sampler against posteriors that are known exactly, and its diagnostics against ArviZ."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats

import rlmem
from rlmem.learning.convergence import diagnose, intervals
from rlmem.learning.hierarchical import sampling
from rlmem.learning.hierarchical.sampler.chain import EXCHANGE, LATTICE, LEAP, LINE, REST

SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
TASK = {"participant": "id", "trial": "trial", "estimate": "guess", "outcome": "points", "outcome_range": [0, 100]}


def one_trial_each(guesses):
    return pd.DataFrame({"id": range(len(guesses)), "trial": 1, "guess": guesses, "points": 60.0})


def assert_uniform(places, tolerance=0.04):
    assert np.quantile(places, SHARES) == pytest.approx(SHARES, abs=tolerance)


def test_without_information_the_priors_come_back():
    """A first estimate says nothing about learning. Any wrong Jacobian would show here."""
    settings = {"method": "hierarchical", "iterations": 10_000, "priors": {"alpha_neg": "beta(2, 5)"}}
    fit = rlmem.fit_learning(one_trial_each([48, 55, 51]), "rstd", TASK, bounds={"sigma": 3}, **settings)
    draws = fit.cells[0].group_draws
    assert_uniform(draws["alpha_pos", "mean"])
    assert_uniform(stats.beta.cdf(draws["alpha_neg", "mean"], 2, 5))
    assert_uniform(np.log(draws["alpha_pos", "precision"] / 2) / np.log(300))
    assert set(fit.details["participants"].flag.str.contains("alpha_pos comes from the group alone")) == {True}


def test_a_scale_has_the_posterior_that_quadrature_gives():
    guesses = np.array([48.0, 55, 51, 50.5, 38, 53])
    bounds = {"alpha": 0.5, "sigma": [0, 10]}
    fit = rlmem.fit_learning(
        one_trial_each(guesses), "td", TASK, bounds=bounds, method="hierarchical", iterations=10_000
    )
    scales, places = np.linspace(0.01, 100, 2000), (np.arange(1000) + 0.5) / 1000
    sds = np.sqrt(np.outer(scales, stats.halfcauchy.ppf(places)))
    density = np.prod([stats.norm.pdf(guess, 50, sds).mean(axis=1) for guess in guesses], axis=0)
    assert_uniform(
        np.interp(fit.cells[0].group_draws["error_variance", "scale"], scales, density.cumsum() / density.sum())
    )


def lean_on(monkeypatch, *, kind=REST, pair=False, approximate=0.0, slide=0.0, piles=0.0):
    """Make the sampler rely on some of its moves, so that the others cannot hide a fault in them."""
    retrained = sampling.retrained

    def changed(*arguments):
        tuning = retrained(*arguments)
        kinds, rows = tuning.moves.T
        paired = tuning.curves[:, 1] >= 0
        wanted = (kinds == kind) & ((kinds != LATTICE) | (paired[rows % len(paired)] == pair))
        tries = np.tile([*np.where(paired == pair, slide, 0.1), approximate], (len(tuning.tries), 1))
        shares = wanted / wanted.sum() if wanted.any() else tuning.shares  # a pair is found during warm-up
        return tuning._replace(shares=shares, tries=tries, piles=np.full(len(tuning.piles), piles))

    monkeypatch.setattr(sampling, "retrained", changed)


GUESSES = np.array([62.0, 70, 66])


@functools.cache
def ridge_by_importance_sampling():
    random, size = np.random.default_rng(1), 600_000
    means, precisions = np.array([random.beta(3, 2, size), random.random(size)]), 2 * 300 ** random.random((2, size))
    own = random.beta(means * precisions, (1 - means) * precisions, (3, 2, size))
    weights = np.exp(-0.5 * (((GUESSES[:, None] - 50 - 40 * own.prod(axis=1)) / 3) ** 2).sum(axis=0))
    return (means[0], means[1], precisions[0], own[0, 0]), weights / weights.sum()


MOVES = {
    "as tuned": None,
    "approximations": {"approximate": 3.0},
    "slides": {"slide": 3.0},
    "slides on the ridge": {"slide": 3.0, "pair": True},
    "lines": {"kind": LINE, "approximate": 0.5},
    "leaps": {"kind": LEAP, "approximate": 0.5},
    "exchanges": {"kind": EXCHANGE, "approximate": 1.0},
    "lattices": {"kind": LATTICE, "approximate": 2.0},
    "lattices on the ridge": {"kind": LATTICE, "pair": True},
}


@pytest.mark.parametrize("moves", MOVES)
def test_a_ridge_has_the_posterior_that_importance_sampling_gives(monkeypatch, moves):
    """Second estimates reveal only kappa x A, so the two trade roles, and the sampler follows a curved ridge."""
    if MOVES[moves]:
        lean_on(monkeypatch, **MOVES[moves])
    tunings, retrained = [], sampling.retrained
    monkeypatch.setattr(sampling, "retrained", lambda *arguments: tunings.append(retrained(*arguments)) or tunings[-1])
    first = one_trial_each([50.0] * 3).assign(points=90.0)
    trials = pd.concat([first, first.assign(trial=2, guess=GUESSES)])
    iterations = 10_000 if "lattices" in moves else 20_000 if moves in ("as tuned", "lines", "leaps") else 100_000
    settings = {"bounds": {"sigma": 3, "eta": 0.5}, "priors": {"kappa": "beta(3, 2)"}, "thin": iterations // 2000}
    settings |= {"iterations": iterations, "max_iterations": iterations}
    fit = rlmem.fit_learning(trials, "pearce_hall", TASK, method="hierarchical", **settings)
    assert [0, 1] in tunings[-1].curves.tolist()  # else the moves of a pair would go untested

    draws, (priors, weights) = fit.cells[0].group_draws, ridge_by_importance_sampling()
    ours = [draws["kappa", "mean"], draws["initial_associability", "mean"], draws["kappa", "precision"]]
    for found, prior in zip([*ours, fit.cells[0].posterior.people[0, 0]], priors, strict=True):
        shares = [weights[prior < quantile].sum() for quantile in np.quantile(found, SHARES)]
        assert shares == pytest.approx(SHARES, abs=0.03)


def test_people_piled_at_a_bound_have_the_posterior_that_importance_sampling_gives(monkeypatch):
    """Nobody learns, so the beta distribution's first shape is near 0, and most rates are below 1e-10."""
    lean_on(monkeypatch, piles=1.0)
    first = one_trial_each([50.0] * 8).assign(points=90.0)
    trials = pd.concat([first, first.assign(trial=2)])
    fit = rlmem.fit_learning(trials, "td", TASK, method="hierarchical", bounds={"sigma": 0.5}, iterations=20_000)

    random, size = np.random.default_rng(1), 20_000
    mean, precision = np.exp(random.uniform(-16, 0, size)), 2 * 300 ** random.random(size)
    # The likelihood is a sum of steps, one at each of these rates, so its mean is a mean of the beta's CDF.
    edges = 0.5 / 40 * np.sqrt(-2 * np.log((np.arange(100) + 0.5) / 100))
    weights = mean * special.betainc(mean * precision, (1 - mean) * precision, edges[:, None]).mean(axis=0) ** 8
    for found, prior in zip(fit.cells[0].group_draws.values(), (mean, precision), strict=True):
        shares = [weights[prior < quantile].sum() / weights.sum() for quantile in np.quantile(found, SHARES)]
        assert shares == pytest.approx(SHARES, abs=0.03)


def test_diagnostics_are_those_of_arviz():
    from arviz_stats.base import array_stats

    noise = np.random.default_rng(1).normal(size=(4, 1001))
    slow = signal.lfilter([1], [1, -0.9], noise)
    draws = np.array(
        [noise, slow, np.exp(slow), slow.round(), slow + np.arange(4)[:, None], noise * [[1], [1], [1], [3]]]
    )
    rhat, bulk, tail = diagnose(draws)
    assert rhat == pytest.approx(array_stats.rhat(draws), rel=1e-4)
    assert bulk == pytest.approx(array_stats.ess(draws, method="bulk"), rel=0.02)
    assert tail == pytest.approx(array_stats.ess(draws, method="tail", prob=(0.05, 0.95)), rel=0.02)
    found = intervals(draws)
    expected = array_stats.hdi(draws.reshape(len(draws), -1), 0.95)
    assert np.column_stack([found["hdi_low"], found["hdi_high"]]) == pytest.approx(expected)


def test_a_kalman_filter_has_the_posterior_that_quadrature_gives():
    """A fifth of the posterior of the initial variance's scale lies on a plateau that reaches to its bound."""
    trials = pd.read_csv(Path(__file__).with_name("jags_estimation.csv")).query("group == 'varied'")
    logs, log_scales = np.arange(-12, 16, 0.25), np.log(1000) - np.arange(15.9, 0, -0.2)
    grid, weights = np.exp(logs), 1 / np.cosh(logs - log_scales[:, None])
    log_posterior = log_scales[:, None, None] + log_scales[:, None] + log_scales
    for _, person in trials.groupby("id"):
        squares = np.zeros((len(grid), len(grid)))
        for _, block in person.groupby("block"):
            value, variance = block.response.iloc[0], grid
            for response, outcome in zip(block.response, block.outcome, strict=True):
                squares += (response - value) ** 2
                gain = variance / (variance + 1)
                value, variance = value + gain * (outcome - value), (1 - gain) * variance + grid[:, None]
        loglik = -0.5 * ((len(person) - 2) * logs + squares[..., None] / grid)
        likelihood = np.exp((loglik - loglik.max()).clip(-200))
        log_posterior += np.log(np.einsum("abc,ia,jb,kc->ijk", likelihood, weights, weights, weights, optimize=True))
    posterior = np.exp(log_posterior - log_posterior.max())

    task = TASK | {"estimate": "response", "outcome": "outcome", "reset": "block", "start": "first_estimate"}
    fit = rlmem.fit_learning(trials, "kalman", task, method="hierarchical", iterations=8000)
    for axis, draws in enumerate(fit.cells[0].group_draws.values()):
        mass = np.moveaxis(posterior, axis, 0).sum(axis=(1, 2))
        assert_uniform(np.interp(np.log(draws), log_scales + 0.1, mass.cumsum() / mass.sum()))
