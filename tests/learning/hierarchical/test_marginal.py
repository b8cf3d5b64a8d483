"""The marginal likelihood of a hierarchical fit against direct integration, and what it decides."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlmem
from rlmem.learning.hierarchical.marginal import _bridged

TASK = {"participant": "id", "trial": "trial", "estimate": "guess", "outcome": "points", "outcome_range": [0, 100]}
QUICK = {"method": "hierarchical", "chains": 2, "jobs": 1}


def assert_marginal(fit, likelihood):
    found = fit.marginals["all"]
    assert found.mcse < 0.3
    assert found.deviance == pytest.approx(-2 * np.log(likelihood), abs=4 * found.mcse)


def test_a_scale_has_the_marginal_likelihood_that_quadrature_gives():
    guesses = np.array([48.0, 55, 51, 50.5, 38, 53])
    trials = pd.DataFrame({"id": range(6), "trial": 1, "guess": guesses, "points": 60.0})
    fit = rlmem.fit_learning(trials, "td", TASK, bounds={"alpha": 0.5, "sigma": [0, 10]}, **QUICK)
    places = (np.arange(1000) + 0.5) / 1000
    sds = np.sqrt(np.outer(100 * places, stats.halfcauchy.ppf(places)))
    assert_marginal(fit, np.prod([stats.norm.pdf(guess, 50, sds).mean(axis=1) for guess in guesses], axis=0).mean())


def test_a_kalman_filter_has_the_marginal_likelihood_of_draws_from_its_prior():
    guesses, random, size = np.array([62.0, 80, 72]), np.random.default_rng(1), 300_000
    first = pd.DataFrame({"id": range(3), "trial": 1, "guess": 50.0, "points": 90.0})
    trials = pd.concat([first, first.assign(trial=2, guess=guesses)])
    fit = rlmem.fit_learning(trials, "kalman", TASK, bounds={"sigma": 3, "initial_variance": [0, 5]}, **QUICK)
    variances = random.uniform(0, 5, size) * np.abs(random.standard_cauchy((3, size)))
    second = stats.norm.pdf(guesses[:, None], 50 + 40 * variances / (variances + 1), 3)
    assert_marginal(fit, stats.norm.pdf(0, 0, 3) ** 3 * second.prod(axis=0).mean())


def test_a_ridge_under_a_truncated_prior_has_the_marginal_likelihood_of_draws_from_that_prior():
    """Second estimates reveal only kappa x A, and nothing about eta."""
    guesses, random, size = np.array([62.0, 70, 66]), np.random.default_rng(1), 300_000
    first = pd.DataFrame({"id": range(3), "trial": 1, "guess": 50.0, "points": 90.0})
    trials = pd.concat([first, first.assign(trial=2, guess=guesses)])
    settings = {"bounds": {"sigma": 3, "kappa": [0.2, 0.8]}, "priors": {"kappa": "normal(0.8, 0.3)"}}
    fit = rlmem.fit_learning(trials, "pearce_hall", TASK, max_iterations=6000, **settings, **QUICK)

    kappa_means = stats.truncnorm(-2, 0, 0.8, 0.3).rvs(size, random)
    means, precisions = np.array([(kappa_means - 0.2) / 0.6, random.random(size)]), 2 * 300 ** random.random((2, size))
    own = random.beta(means * precisions, (1 - means) * precisions, (3, 2, size))
    second = stats.norm.pdf(guesses[:, None], 50 + 40 * (0.2 + 0.6 * own[:, 0]) * own[:, 1], 3)
    assert_marginal(fit, stats.norm.pdf(0, 0, 3) ** 3 * second.prod(axis=0).mean())


@pytest.fixture(scope="module")
def fits():
    """One group has a single rate, and the other two."""
    random = np.random.default_rng(2)
    people = pd.DataFrame({"id": range(16), "group": ["one", "two"] * 8, "alpha_pos": random.beta(6, 6, 16)})
    people = people.assign(alpha_neg=people.alpha_pos * np.where(people.group == "one", 1, 0.4), sigma=3)
    schedule = people[["id", "group"]].merge(pd.DataFrame({"trial": range(40)}), how="cross")
    trials = rlmem.simulate_learning(schedule.assign(points=random.integers(20, 80, 640)), "rstd", TASK, people).table
    return {name: rlmem.fit_learning(trials, name, TASK, by="group", **QUICK) for name in ("td", "rstd")}


def test_the_marginal_likelihood_decides_by_default(fits):
    comparison = rlmem.compare_learning(fits)
    assert comparison.details["winners"].best.tolist() == ["td", "rstd"]
    assert rlmem.winning_models(fits).details["cells"].model.tolist() == ["td", "rstd"]
    one = comparison.table[comparison.table.group == "one"]
    assert one.weight.iloc[1] / one.weight.iloc[0] == pytest.approx(np.exp(-one.marginal.diff().iloc[1] / 2))
    assert comparison.summary["conclusion"].startswith('The marginal deviance is lowest for "td" in one;')
    leads = sorted(comparison.table.groupby("group").marginal.agg(np.ptp))
    assert f"is {leads[0]:.1f} to {leads[1]:.1f} higher" in comparison.summary["conclusion"]


def test_a_bridge_whose_ends_do_not_meet_is_as_uncertain_as_their_gap():
    spread = np.linspace(0, 1, 40)
    assert _bridged(4000 + spread, -spread) == pytest.approx((2000, 2000), abs=1)


def test_dic_decides_when_it_is_asked_to(fits):
    by_dic = rlmem.compare_learning(fits, criterion="dic")
    assert "marginal" not in by_dic.table
    assert (
        by_dic.details["winners"].best.tolist() == rlmem.compare_learning(fits).details["winners"].best_by_dic.tolist()
    )
    assert by_dic.details["winners"].best.tolist() == by_dic.table.model[by_dic.table.dic_difference == 0].tolist()
