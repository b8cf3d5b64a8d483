"""Standard errors, evidence, model selection, held-out prediction and reliability, against direct calculations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess

import rlmem


@pytest.fixture(scope="module")
def fits(bandit, bandit_task):
    return {model: rlmem.fit_learning(bandit, model, bandit_task) for model in ("td", "rstd")}


def test_at_a_known_rate_the_temperature_has_the_error_of_a_logistic_slope(bandit, bandit_task):
    rows = bandit[bandit.id == 2]
    fit = rlmem.fit_learning(rows, "td", bandit_task, bounds={"alpha": 0.3}, priors={"beta": "uniform"})
    beta, se = fit.details["participants"].loc[0, ["beta", "beta_se"]]
    advantage = special.logit(fit.details["trials"].probability.dropna()) / beta
    slope = sm.GLM(np.ones(len(advantage)), advantage.to_numpy(), sm.families.Binomial()).fit()
    assert [beta, se] == pytest.approx([slope.params[0], slope.bse[0]], rel=2e-3)


def test_an_estimate_at_a_bound_has_no_error_but_the_others_have(estimation, estimation_task):
    found = rlmem.fit_learning(estimation, "td", estimation_task, bounds={"alpha": [0.6, 1]}).details["participants"]
    assert found.alpha_se.isna().all()
    np.testing.assert_allclose(found.sigma_se, found.sigma / np.sqrt(2 * found.n), rtol=5e-3)


def no_step(values, memory, trial, p):
    return 0.0, 0.0


def kinked(values, memory, trial, p):
    gap = p.peak - 0.5
    return -(max(gap * p.above, -gap * 100) + ((p.other - p.peak) / 0.02) ** 2 / 2) / 90


@pytest.mark.parametrize("above", [100, 20])
def test_error_and_evidence_at_a_kink_are_those_of_the_whole_posterior(estimation, estimation_task, above):
    """Over 90 trials `peak` has an asymmetric Laplace distribution, and `other` is normal around it."""
    parameters = [rlmem.Parameter(name, (0, 1), "uniform") for name in ("peak", "other", "above")]
    model = rlmem.LearningModel("kinked", no_step, parameters, likelihood=kinked)
    fit = rlmem.fit_learning(estimation[estimation.id == 0], model, estimation_task, bounds={"above": above}, starts=2)
    found, sd = fit.details["participants"].loc[0], np.hypot(1 / 100, 1 / above)
    assert [found.peak_se, found.other_se] == pytest.approx([sd, np.hypot(sd, 0.02)], rel=0.1)
    evidence = rlmem.compare_learning({"a": fit, "b": fit}).table.log_evidence[0]
    assert evidence == pytest.approx(np.log((1 / 100 + 1 / above) * 0.02 * np.sqrt(2 * np.pi)), abs=0.1)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("uniform", stats.uniform(0, 30)),
        ("lognormal(1.5, 0.7)", stats.lognorm(0.7, scale=np.exp(1.5))),
        ("exponential(20)", stats.expon(scale=20)),
    ],
)
def test_the_evidence_is_laplaces_on_the_logit_scale(bandit, bandit_task, prior, density):
    rows = bandit[bandit.id == 1]
    fit = rlmem.fit_learning(rows, "td", bandit_task, priors={"beta": prior}, bounds={"beta": [0, 30]})

    def cost(u):
        alpha, share = special.expit(u)
        priors = stats.beta(2, 2).pdf(alpha) * density.pdf(30 * share) / density.cdf(30)
        stretch = alpha * (1 - alpha) * 30 * share * (1 - share)
        return -fit.engine.loglik(fit.trials.batch, np.array([[alpha, 30 * share]]))[0] - np.log(priors * stretch)

    peak = optimize.minimize(cost, [-1, -1])
    expected = np.log(2 * np.pi) - peak.fun - np.linalg.slogdet(approx_hess(peak.x, cost))[1] / 2
    found = rlmem.compare_learning({"a": fit, "b": rlmem.fit_learning(rows, "td", bandit_task)})
    assert found.table.log_evidence[0] == pytest.approx(expected, abs=0.01)


def test_the_evidence_is_near_the_integral(fits):
    fit, found = fits["td"], rlmem.compare_learning(fits).details["participants"].log_evidence_td
    shares = (np.arange(60) + 0.5) / 60
    grid = np.stack(np.meshgrid(stats.beta(2, 2).ppf(shares), stats.gamma(2, scale=3).ppf(shares)), axis=-1).reshape(
        -1, 2
    )
    batches = (fit.trials.batch.take(np.full(len(grid), person))[0] for person in range(len(found)))
    exact = [special.logsumexp(fit.engine.loglik(batch, grid)) - np.log(len(grid)) for batch in batches]
    np.testing.assert_allclose(found, exact, atol=0.2)


def test_selection_has_the_closed_form_where_everyone_is_certain():
    table = pd.DataFrame({"a": [0] * 7 + [-90] * 3, "b": [-90] * 7 + [0] * 3})
    found = rlmem.model_selection(table, ["a", "b"], "log_evidence")
    risk, exceedance = 0.5**10 / (0.5**10 + special.beta(8, 4)), stats.beta(8, 4).sf(0.5)
    expected = [8, 8 / 12, exceedance, (1 - risk) * exceedance + risk / 2]
    assert found.table.iloc[0, 1:].tolist() == pytest.approx(expected, abs=1e-6)
    assert found.summary["conclusion"].startswith("No model is clearly the commonest")
    moved = -2 * table.add(np.arange(10) * 100, axis=0).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(rlmem.model_selection(moved, ["a", "b"], "bic").table, found.table)


def test_a_model_that_wins_by_one_person_is_not_simply_called_the_best(bandit_task):
    schedule = pd.DataFrame({"id": np.repeat(range(9), [3000] + [90] * 8), "left": "safe", "right": "risky"})
    truth = pd.DataFrame({"id": range(9), "alpha_pos": [0.7] + [0.3] * 8, "alpha_neg": [0.1] + [0.3] * 8, "beta": 4})
    task = bandit_task | {"trial": [], "payoffs": {"safe": 0.5, "risky": {"values": [0, 1]}}}
    data = rlmem.simulate_learning(schedule, "rstd", task, truth).table
    found = rlmem.compare_learning([rlmem.fit_learning(data, model, task, starts=3) for model in ("td", "rstd")])
    assert found.summary["best"] == "rstd"
    dissent = found.summary["conclusion"].partition('The measures disagree: "td" is favoured by')[2]
    assert "people fitted best by BIC" in dissent and "random-effects frequency" in dissent


def test_held_out_blocks_are_predicted_from_the_others(estimation, estimation_task):
    data = estimation.assign(late=estimation.block > 2)
    fits = {name: rlmem.fit_learning(data, "td", estimation_task, response=name) for name in ("gaussian", "regression")}
    for held_out in ("late", 2):
        found = rlmem.compare_learning(fits, held_out=held_out).details["participants"]
        for name in fits:
            expected = 0
            for late in (False, True):
                own = rlmem.fit_learning(data[data.late != late], "td", estimation_task, response=name).details[
                    "participants"
                ]
                rows = data[data.late == late].reset_index(drop=True)
                value = rlmem.fit_learning(rows, "td", estimation_task, parameters=own).details["trials"].value
                at = own.set_index("id").loc[rows.id].reset_index()
                mean = at.get("intercept", 0) + at.get("slope", 1) * value
                expected += pd.Series(stats.norm.logpdf(rows.guess, mean, at.sigma)).groupby(rows.id).sum()
            np.testing.assert_allclose(found[f"held_out_loglik_{name}"], expected, atol=1e-3)
    with pytest.raises(rlmem.RlmemError, match="all in one part"):
        rlmem.compare_learning(fits, held_out="id")


@pytest.fixture(scope="module")
def twice(estimation_task):
    """Rates differ between people, and hold over two occasions. Noise does not differ."""
    keys = pd.MultiIndex.from_product([range(40), range(4), range(20)], names=["id", "block", "trial"])
    truth = pd.DataFrame({"id": range(40), "alpha": np.linspace(0.1, 0.9, 40), "sigma": 3})
    schedule = keys.to_frame(index=False).assign(
        mean=lambda rows: 30 + 12 * rows.block, late=lambda rows: rows.block > 1
    )
    return rlmem.simulate_learning(schedule, "td", estimation_task, truth).table


def test_what_differs_between_people_is_reliable_and_what_does_not_is_not(twice, estimation_task):
    found = rlmem.parameter_reliability(rlmem.fit_learning(twice, "td", estimation_task))
    rows = found.table.set_index("parameter")
    assert rows.spearman_brown["alpha"] > 0.97 and rows.ci_low["sigma"] < 0 < rows.ci_high["sigma"]
    assert "even blocks" in found.method


def test_a_retest_by_column_or_by_two_fits(twice, estimation_task):
    fits = [rlmem.fit_learning(rows, "td", estimation_task) for _, rows in twice.groupby("late")]
    apart = rlmem.parameter_reliability(fits).table
    together = rlmem.parameter_reliability(rlmem.fit_learning(twice, "td", estimation_task), by="late").table
    pd.testing.assert_frame_equal(apart, together, atol=1e-4)
    x, y = (fit.details["participants"].alpha for fit in fits)
    people, error, shift = (x + y).var() / 2, (x - y).var() / 2, 20 * (x - y).mean() ** 2
    assert [apart.r[0], apart.icc[0]] == pytest.approx(
        [x.corr(y), (people - error) / (people + error + (shift - error) / 20)]
    )
    fewer = rlmem.parameter_reliability(
        [fits[0], rlmem.fit_learning(twice[twice.late & (twice.id > 2)], "td", estimation_task)]
    )
    assert fewer.table.r[0] == pytest.approx(x[3:].corr(y[3:]))
    assert 'id "0", "1", "2"' in fewer.notes[0]
