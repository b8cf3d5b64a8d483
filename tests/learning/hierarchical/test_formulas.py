"""What is computed from the draws, against closed forms and known distributions. The chains need not converge."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_expit, logsumexp

import rlmem
from rlmem.learning.hierarchical.criteria import assess_cell
from rlmem.learning.hierarchical.group_tables import group_tables
from rlmem.learning.hierarchical.populations import Population
from rlmem.learning.models.priors import Prior

PEOPLE, TRIALS = 6, 12
CHOICE = {"participant": "id", "trial": "trial", "choice": "side", "choices": [0, 1], "outcome": "points"}
ESTIMATION = {"participant": "id", "trial": "trial", "estimate": "guess", "outcome": "points"}
# 400 draws, so that WAIC and the curves use them all.
SHORT = {"method": "hierarchical", "warmup": 200, "max_iterations": 300, "thin": 3, "jobs": 1}


def schedule():
    keys = pd.MultiIndex.from_product([range(PEOPLE), range(1, TRIALS + 1)], names=["id", "trial"])
    return keys.to_frame(index=False).assign(points=np.random.default_rng(1).random(PEOPLE * TRIALS))


@pytest.fixture(scope="module")
def choices():
    """Shuffled, and one person misses every fourth trial."""
    table = schedule().assign(side=np.random.default_rng(2).integers(2, size=PEOPLE * TRIALS))
    table = table.assign(side=table.side.mask((table.id == 2) & (table.trial % 4 == 0)))
    return table.sample(frac=1, random_state=1).reset_index(drop=True)


@pytest.fixture(scope="module")
def dynamic(choices):
    return rlmem.fit_learning(choices, "td", CHOICE, response="dynamic_softmax", **SHORT)


@pytest.fixture(scope="module")
def by_hand(choices, dynamic):
    """The inverse temperature and the log-likelihood of each answered row, with a column for each draw."""
    temperatures, logliks = {}, {}
    for person, rows in choices.dropna().sort_values("trial").groupby("id"):
        alpha, theta, c = dynamic.cells[0].posterior.people[person].reshape(3, -1)
        values = np.full((2, len(alpha)), 0.5)
        for row in rows.itertuples():
            side = int(row.side)
            temperatures[row.Index] = theta * (row.trial / 10) ** c
            logliks[row.Index] = log_expit(temperatures[row.Index] * (values[side] - values[1 - side]))
            values[side] += alpha * (row.points - values[side])
    return pd.DataFrame(temperatures).T, pd.DataFrame(logliks).T


@pytest.fixture(scope="module")
def estimates():
    table = rlmem.simulate_learning(schedule(), "td", ESTIMATION, {"alpha": 0.4, "sigma": 0.03}).table
    return table.assign(age=np.where(table.id < 3, "old", "young"), id=table.id + 8)


@pytest.fixture(scope="module")
def standard(estimates):
    return rlmem.fit_learning(estimates, "td", ESTIMATION, by="age", **SHORT)


def test_each_exported_choice_has_its_own_row_and_likelihood(dynamic, by_hand):
    exported = dynamic.to_arviz().log_likelihood["response"]
    expected = by_hand[1].loc[exported["row"].to_numpy()].to_numpy().T
    np.testing.assert_allclose(exported.to_numpy().reshape(expected.shape), expected, atol=1e-9)


def test_waic_of_choices(choices, dynamic, by_hand):
    loglik = by_hand[1]
    variance = loglik.var(axis=1)
    waic = 2 * variance - 2 * logsumexp(loglik, axis=1, b=1 / loglik.shape[1])
    assert dynamic.summary["waic"] == pytest.approx(waic.sum())
    assert dynamic.summary["waic_penalty"] == pytest.approx(variance.sum())
    assert list(dynamic.details["participants"].waic) == pytest.approx(list(waic.groupby(choices.id).sum()))


def test_responses_that_are_doubtful_for_waic_are_counted(estimates):
    mistyped = estimates.assign(guess=estimates.guess.mask(estimates.index == 5, 0.9))
    fit = rlmem.fit_learning(mistyped, "td", ESTIMATION, **SHORT)
    doubtful = int((fit.to_arviz().log_likelihood["response"].var(["chain", "draw"], ddof=1) > 0.4).sum())
    assert doubtful > 0
    assert any(note.startswith(f"WAIC is approximate for {doubtful} response") for note in fit.notes)


def test_a_curve_is_the_median_of_the_mean_over_those_who_answered(choices, dynamic, by_hand):
    curve = dynamic.details["curves"].query("measure == 'inverse_temperature'")
    expected = by_hand[0].groupby(choices.trial).mean().median(axis=1)
    assert list(curve.position) == list(expected.index)
    assert list(curve["median"]) == pytest.approx(list(expected))


def test_the_regression_response_pays_for_three_coefficients_a_person(estimates):
    """With the rate all but fixed, DIC is the AIC of ordinary regressions. So is WAIC, whose variances vanish."""
    fit = rlmem.fit_learning(
        estimates, "td", ESTIMATION, response="regression", bounds={"alpha": [0.4, 0.400001]}, **SHORT
    )
    deviance = 0
    for _, person in estimates.groupby("id"):
        values = pd.Series([0.5, *person.points[:-1]]).ewm(alpha=0.4, adjust=False).mean()
        errors = person.guess.to_numpy() - np.polyval(np.polyfit(values, person.guess, 1), values)
        deviance -= 2 * stats.norm.logpdf(errors, scale=errors.std()).sum()
    found = [fit.summary[name] for name in ("dic", "waic", "pv", "waic_penalty")]
    assert found == pytest.approx([deviance + 6 * PEOPLE] * 2 + [3 * PEOPLE] * 2, abs=0.01)


def test_dic_and_its_error_for_a_chi_square_deviance(dynamic):
    """With k degrees of freedom, DIC is 2k, and D + (D - k)² / 2 has the variance 2k² + 22k."""
    k, deviance = 10, np.random.default_rng(1).chisquare(10, (1, 4, 20_000))
    posterior = replace(dynamic.cells[0].posterior, loglik=-deviance / 2)
    criteria = assess_cell(dynamic.engine, dynamic.trials.batch, posterior).criteria
    error = np.sqrt((2 * k * k + 22 * k) / deviance.size)
    assert criteria["dic_mcse"] == pytest.approx(error, rel=0.1)
    assert criteria["dic"] == pytest.approx(2 * k, abs=4 * error)


def test_a_comparison_pairs_people_and_follows_from_the_fits(estimates, standard):
    as_text = estimates.astype({"id": str})  # which puts 10 before 8
    fits = {"td": standard, "rstd": rlmem.fit_learning(as_text, "rstd", ESTIMATION, by="age", **SHORT)}
    comparison = rlmem.compare_learning(fits, criterion="dic")
    for age, rows in comparison.table.groupby("age"):
        dic = np.array([fit.details["cells"].set_index("age").dic[age] for fit in fits.values()])
        assert list(rows.dic_difference) == pytest.approx(dic - dic.min())
        assert rows.weight.iloc[0] / rows.weight.iloc[1] == pytest.approx(np.exp((dic[1] - dic[0]) / 2))
        td, rstd = (
            fit.details["participants"].astype({"id": int}).set_index(["age", "id"]).waic[age] for fit in fits.values()
        )
        assert sorted(rows.waic_difference) == pytest.approx([0, abs((td - rstd).sum())])
        assert sorted(rows.waic_difference_se) == pytest.approx([0, len(td) * (td - rstd).sem()])
    assert list(comparison.details["totals"].dic) == pytest.approx([fit.summary["dic"] for fit in fits.values()])


def test_the_difference_of_two_normal_posteriors(standard):
    """N(0.55, 0.03²) - N(0.5, 0.04²) is N(0.05, 0.05²), though the cells have different numbers of draws."""
    random, cells = np.random.default_rng(1), []
    for fitted, (mean, sd, draws) in zip(standard.cells, [(0.55, 0.03, 9000), (0.5, 0.04, 7000)], strict=True):
        group = fitted.posterior.group[..., :1].repeat(draws, axis=3)
        group[:, 0], group[0, 1] = random.normal(mean, sd, (2, 4, draws)), random.uniform(2, 600, (4, draws))
        cells.append(replace(fitted, posterior=replace(fitted.posterior, group=group)))
    details, truth = group_tables(cells)[1], stats.norm(0.05, 0.05)
    row = details["differences"].set_index("term").loc["alpha.mean.old - young"]
    assert [row["median"], row.hdi_low, row.hdi_high] == pytest.approx(truth.ppf([0.5, 0.025, 0.975]), abs=0.005)
    assert [row.share_above_zero, row.share_below_zero] == pytest.approx([truth.sf(0), truth.cdf(0)], abs=0.01)
    curve = details["densities"].query("parameter == 'alpha' and difference")
    assert list(curve.density) == pytest.approx(truth.pdf(curve.x), abs=0.1 * truth.pdf(0.05))  # smoothing takes 4%


@pytest.mark.parametrize("whose", ["group_checks", "people_checks"])
@pytest.mark.parametrize(
    ("checks", "converged"),
    [
        ((1.0099, 400, 400), True),
        ((1.01, 400, 400), False),
        ((1, 399, 400), False),
        ((1, 400, 399), False),
        ((np.nan, 400, 400), False),
    ],
)
def test_one_quantity_decides_convergence(dynamic, whose, checks, converged):
    posterior = dynamic.cells[0].posterior
    all_checks = {name: np.full(getattr(posterior, name).shape, 1000.0) for name in ("group_checks", "people_checks")}
    for values in all_checks.values():
        values[0] = 1
    all_checks[whose][:, -1, -1] = checks
    assert replace(posterior, **all_checks).converged is converged


def test_people_are_described_and_simulated_by_their_own_draws(standard):
    draws, people = standard.draws(400), standard.details["participants"]
    np.testing.assert_allclose(people[["alpha", "sigma"]], np.median(draws, axis=0))
    for person in range(PEOPLE):
        simulated = standard.simulated_parameters(np.full(20, person), np.random.default_rng(1))
        assert np.isin(simulated, draws[:, person]).all()


@pytest.mark.parametrize(
    ("root", "truth"), [(0, stats.beta(15, 5, loc=-2, scale=4)), (1, stats.halfcauchy), (2, stats.halfcauchy)]
)
def test_simulated_people_follow_their_group(root, truth):
    population = Population("x", 0, 0 if root else -2, 2, root, Prior("uniform", ()))
    drawn = population.draw(1.0, 20.0, 5000, np.random.default_rng(1))
    assert stats.kstest(drawn ** max(root, 1), truth.cdf).pvalue > 0.001


def test_recovery_simulates_groups_like_the_real_ones(standard):
    """Everyone has a rate of 0.4 and an error variance of 0.0009. Even a precision of 10 gives an SD of only 0.15."""
    recovery = rlmem.simulate_recovery([standard], people=12, jobs=1)
    ranges = recovery.details["ranges"].set_index("parameter")
    assert 0.0009 / 4 < ranges.low["error_variance"] < 0.0009 < ranges.high["error_variance"] < 0.0009 * 4
    assert recovery.details["participants"].true_alpha.std() < 0.15


@pytest.mark.parametrize("span", [1, 5000])
def test_inverse_temperatures_reach_100_over_the_outcome_range(choices, span):
    task = CHOICE | {"outcome_range": [0, span]}
    fit = rlmem.fit_learning(choices.assign(points=choices.points * span), "td", task, **SHORT)
    assert fit.specification.parameters[1].bounds == pytest.approx((0, 100 / span))
