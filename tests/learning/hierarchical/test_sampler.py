"""The sampler against posteriors that are known exactly, and its diagnostics against ArviZ."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import rlmem
from rlmem.learning.hierarchical.convergence import diagnose, intervals
from rlmem.learning.hierarchical.tuning import Tuning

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


def test_a_ridge_has_the_posterior_that_importance_sampling_gives(monkeypatch):
    """Second estimates reveal only kappa x A, so the two trade roles, and the sampler follows a curved ridge."""
    tunings, retrained = [], Tuning.retrained
    monkeypatch.setattr(Tuning, "retrained", lambda *arguments: tunings.append(retrained(*arguments)) or tunings[-1])
    guesses = np.array([62.0, 70, 66])
    first = one_trial_each([50.0] * 3).assign(points=90.0)
    trials = pd.concat([first, first.assign(trial=2, guess=guesses)])
    settings = {"bounds": {"sigma": 3, "eta": 0.5}, "priors": {"kappa": "beta(3, 2)"}, "iterations": 20_000}
    fit = rlmem.fit_learning(trials, "pearce_hall", TASK, method="hierarchical", **settings)
    assert tunings[-1].exchanged[0, 1]

    random, size = np.random.default_rng(1), 600_000
    means, precisions = np.array([random.beta(3, 2, size), random.random(size)]), 2 * 300 ** random.random((2, size))
    own = random.beta(means * precisions, (1 - means) * precisions, (3, 2, size))
    weights = np.exp(-0.5 * (((guesses[:, None] - 50 - 40 * own.prod(axis=1)) / 3) ** 2).sum(axis=0))
    draws = fit.cells[0].group_draws
    pairs = [(draws["kappa", "mean"], means[0]), (draws["initial_associability", "mean"], means[1])]
    pairs += [(draws["kappa", "precision"], precisions[0]), (fit.cells[0].posterior.people[0, 0], own[0, 0])]
    for ours, prior in pairs:
        shares = [weights[prior < quantile].sum() / weights.sum() for quantile in np.quantile(ours, SHARES)]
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
