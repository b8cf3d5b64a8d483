"""The population's numerics, for normal likelihoods, where everything has a closed form."""

import numpy as np
import pytest
from scipy import stats

from rlmem.learning.population.estimation import TOO_FEW, fit_population
from rlmem.learning.population.posterior import joint_draws


def measured(people, q, noise, seed=0):
    """Each person's values are seen once, with normal noise. They depend on one predictor."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(people), rng.normal(size=people)])
    design = np.einsum("qr,ip->iqrp", np.eye(q), x).reshape(people, q, -1)
    true = design @ rng.normal(0, 0.5, 2 * q) + rng.multivariate_normal(np.zeros(q), 0.4 * np.eye(q) + 0.2, people)
    seen = true + rng.normal(0, noise, true.shape)

    def loglik(owners, values):
        return (-0.5 * ((values - seen[owners, :, None]) / noise) ** 2 - np.log(noise * np.sqrt(2 * np.pi))).sum(axis=1)

    return x, seen, fit_population(loglik, design, np.arange(people), 1)


@pytest.mark.parametrize(("people", "q", "noise"), [(30, 1, 0.5), (40, 3, 0.4), (40, 3, 0.01), (60, 12, 0.4)])
def test_it_is_least_squares_on_the_measurements(people, q, noise):
    x, seen, solution = measured(people, q, noise)
    coefficients = np.linalg.lstsq(x, seen)[0]
    residuals = seen - x @ coefficients
    total = residuals.T @ residuals / (people - 2)
    se = np.sqrt(np.outer(total.diagonal(), np.linalg.inv(x.T @ x).diagonal())).ravel()
    population, variances = solution.population, solution.slope.covariance.diagonal()[: 2 * q]
    assert solution.converged
    assert np.abs((population.coefficients - coefficients.T.ravel()) / se).max() < 0.05
    np.testing.assert_allclose(np.sqrt(variances), se, rtol=0.05)
    marginal = population.covariance + noise**2 * np.eye(q)
    np.testing.assert_allclose(marginal, total, atol=0.08)
    df = 2 * variances**2 / np.sum(np.einsum("kii->ki", solution.slope.variation()) ** 2, axis=0)
    np.testing.assert_allclose(df, people - 2, rtol=0.08)
    exact = stats.multivariate_normal.logpdf(seen - population.normals.means, cov=marginal).sum()
    assert solution.logliks.sum() == pytest.approx(exact, abs=2 * solution.loglik_error)


def test_draws_have_the_normal_posterior_and_share_the_error_of_the_mean():
    people, noise = 80, 0.5
    _, seen, solution = measured(people, 1, noise)
    variance, means = solution.population.covariance[0, 0], solution.population.normals.means
    reliability = variance / (variance + noise**2)
    draws = joint_draws(solution, 1000, 1)
    np.testing.assert_allclose(draws.mean(axis=0), means + reliability * (seen - means), atol=0.03)
    assert draws.var(axis=0).mean() == pytest.approx(reliability * noise**2, rel=0.05)
    # Under a flat prior the sample's mean is as uncertain as that of its noise, and not only that times reliability.
    assert draws.mean(axis=1).var() == pytest.approx(noise**2 / people, rel=0.15)


def test_a_likelihood_of_needles_is_seen_to_have_failed():
    def loglik(owners, values):
        return 300 * np.sin(1e4 * values).sum(axis=1)

    solution = fit_population(loglik, np.tile(np.eye(3), (6, 1, 1)), np.arange(6), 1)
    assert (solution.effective_sizes < TOO_FEW).all()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_both_peaks_of_a_likelihood_count(seed):
    """A tenth of the people have a narrower peak of equal mass, far from the broader one."""
    people, q, noises = 60, 4, (0.15, 0.12)
    first = np.random.default_rng(0).normal(size=(people, q))
    peaks = list(zip((first, np.where(np.arange(people)[:, None] < 6, -first, first)), noises, strict=True))

    def loglik(owners, values):
        return np.logaddexp(*(stats.norm.logpdf(values, at[owners, :, None], noise).sum(axis=1) for at, noise in peaks))

    solution = fit_population(loglik, np.tile(np.eye(q), (people, 1, 1)), np.arange(people), seed)
    mean, covariance = solution.population.coefficients, solution.population.covariance
    exact = [stats.multivariate_normal.logpdf(at, mean, covariance + noise**2 * np.eye(q)) for at, noise in peaks]
    # Missing a peak costs about log 2.
    np.testing.assert_allclose(solution.logliks, np.logaddexp(*exact), atol=0.2)
