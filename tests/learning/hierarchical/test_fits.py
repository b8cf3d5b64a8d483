"""Hierarchical fits as a user meets them: tables, comparison, simulation, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import rlmem
from rlmem.report.figures import posterior_plots

TASK = {
    "participant": "id",
    "trial": "trial",
    "reset": "block",
    "estimate": "guess",
    "outcome": "points",
    "outcome_range": [0, 100],
    "payoffs": [{"mean": "centre", "sd": 8}],
}
SHORT = {"method": "hierarchical", "warmup": 200, "max_iterations": 100}


@pytest.fixture(scope="module")
def truth():
    alpha = np.concatenate([np.linspace(0.2, 0.4, 6), np.linspace(0.55, 0.75, 6)])
    return pd.DataFrame({"id": range(12), "age": ["old"] * 6 + ["young"] * 6, "alpha": alpha, "sigma": 3})


@pytest.fixture(scope="module")
def trials(truth):
    keys = pd.MultiIndex.from_product([range(12), range(4), range(1, 11)], names=["id", "block", "trial"])
    table = keys.to_frame(index=False).merge(truth[["id", "age"]])
    table = table.assign(centre=20 + 20 * table.block, noise=np.where(table.block % 2, "high", "low"))
    return rlmem.simulate_learning(table, "td", TASK, truth).table


@pytest.fixture(scope="module")
def fits(trials):
    """With drift, a Kalman filter could keep a constant rate, and would be as true as the generating model."""
    rivals = {"td": None, "kalman": {"drift": 0}}
    return {
        model: rlmem.fit_learning(trials, model, TASK, bounds=bounds, method="hierarchical", by="age")
        for model, bounds in rivals.items()
    }


@pytest.fixture(scope="module")
def unfinished(trials):
    return rlmem.fit_learning(trials, "td", TASK, by="age", **SHORT)


def test_groups_and_people_are_recovered(fits, truth):
    fit = fits["td"]
    assert fit.summary["converged"] and fit.summary["rhat"] < 1.01 and fit.summary["ess"] >= 400
    rows = fit.table.set_index("term")
    for age, alpha in truth.groupby("age").alpha.mean().items():
        assert rows.hdi_low[f"alpha.mean.{age}"] < alpha < rows.hdi_high[f"alpha.mean.{age}"]
    people = fit.details["participants"]
    assert truth.alpha.between(people.alpha_hdi_low, people.alpha_hdi_high).sum() >= 10
    difference = fit.details["differences"].set_index("term").loc["alpha.mean.old - young"]
    assert difference.hdi_low < -0.35 < difference.hdi_high
    assert difference.share_above_zero < 0.01
    rates = fit.details["curves"].groupby("age")["median"].mean()
    assert list(rates) == pytest.approx([0.3, 0.65], abs=0.04)


def test_trials_are_those_of_the_posterior_medians(fits, trials):
    fit = fits["td"]
    given = rlmem.fit_learning(trials, "td", TASK, parameters=fit.details["participants"])
    pd.testing.assert_frame_equal(fit.details["trials"].drop(columns="converged"), given.details["trials"])
    draw = next(fit.posterior_tables(2))
    given = rlmem.fit_learning(trials, "td", TASK, parameters=draw["participants"])
    pd.testing.assert_frame_equal(draw["trials"].drop(columns="converged"), given.details["trials"])


def test_row_order_workers_and_other_cells_change_nothing(trials, unfinished):
    shuffled = trials.sample(frac=1, random_state=1)
    again = rlmem.fit_learning(shuffled, "td", TASK, by="age", jobs=1, **SHORT)
    pd.testing.assert_frame_equal(again.table, unfinished.table)
    assert list(again.details["trials"].pe) == list(unfinished.details["trials"].pe[shuffled.index])
    alone = rlmem.fit_learning(trials[trials.age == "old"], "td", TASK, by="age", **SHORT)
    pd.testing.assert_frame_equal(alone.table, unfinished.table.head(3))
    assert not rlmem.fit_learning(trials, "td", TASK, by="age", seed=2, **SHORT).table.equals(unfinished.table)


def test_a_condition_gives_each_person_a_row_in_each_cell(trials):
    fit = rlmem.fit_learning(trials, "td", TASK, by=["age", "noise"], **SHORT)
    people = fit.details["participants"]
    assert (len(people), set(people.n)) == (24, {20})
    joined = trials.merge(people, on=["id", "noise"], how="left")
    assert list(fit.details["trials"].rate) == list(joined.alpha)
    assert set(fit.details["differences"].contrast) == {"old - young", "high - low"}
    assert len(rlmem.predictive_check(fit, simulations=5).details["participants"].groupby(["id", "noise"])) == 24


def test_criteria_follow_from_the_exported_likelihood(fits):
    tree = fits["td"].to_arviz("old")
    assert list(tree.posterior["id"]) == list(range(6))
    assert float(tree.posterior["alpha_mean"].median()) == fits["td"].table["median"][0]
    loglik = tree.log_likelihood["response"].to_numpy().reshape(-1, 240)
    deviance, cell = -2 * loglik.sum(axis=1), fits["td"].details["cells"].iloc[0]
    assert cell.dic == pytest.approx(deviance.mean() + deviance.var(ddof=1) / 2)
    waic = -2 * (logsumexp(loglik, axis=0) - np.log(len(loglik)) - loglik.var(axis=0)).sum()
    assert cell.waic == pytest.approx(waic, abs=1.5)  # ours uses a part of the draws


def test_the_generating_model_wins_each_cell(fits):
    comparison = rlmem.compare_learning(fits)
    assert comparison.summary["best"] == comparison.summary["best_by_waic"] == "td"
    assert list(comparison.table.groupby("age").weight.sum()) == pytest.approx([1, 1])
    assert list(comparison.details["winners"].best) == ["td", "td"]
    mixed = rlmem.winning_models(fits, models={"young": "kalman"})
    assert list(mixed.details["participants"].model) == ["td"] * 6 + ["kalman"] * 6
    assert list(mixed.details["differences"].parameter) == ["error_variance"]
    assert 'though "td" has the lowest marginal deviance' in mixed.notes[-1]


def test_an_unconverged_fit_says_so_everywhere_and_wins_nothing(fits, unfinished):
    assert unfinished.summary["converged"] is False
    assert unfinished.notes[0].startswith("NOT CONVERGED")
    assert not any(table.converged.any() for table in (unfinished.table, *unfinished.details.values()))
    comparison = rlmem.compare_learning({"td": unfinished, "kalman": fits["kalman"]})
    assert (comparison.summary["best"], comparison.summary["converged"]) == ("undecided", False)
    assert set(comparison.details["winners"].best) == {"undecided"}
    assert "not converged" in posterior_plots.criteria(comparison)[0].title
    for plot in (posterior_plots.posteriors, posterior_plots.differences, posterior_plots.curves):
        assert plot(unfinished)[0].layers[0].table.series.str.endswith("(not converged)").all()
    assert rlmem.predictive_check(unfinished, simulations=2).notes[0].startswith("NOT CONVERGED")


def test_a_study_passes_the_caveats_on(trials, tmp_path):
    trials.to_csv(tmp_path / "trials.csv", index=False)
    (tmp_path / "study.toml").write_text("""
        format = 1
        title = "Groups"
        tables.trials = "trials.csv"
        task = {table="trials", participant="id", trial="trial", reset="block", estimate="guess", outcome="points", outcome_range=[0, 100]}
        fits.td = {model="td", method="hierarchical", by="age", warmup=200, max_iterations=100}
        tables.people = {table="td.participants", columns={width="alpha_hdi_high - alpha_hdi_low"}}
        analyses.test = {kind="t_test", data="people", columns="alpha"}
        figures.rates.panels = [{kind="histogram", data="people", x="alpha"}]
    """)  # noqa: E501
    assert "problem" not in set(rlmem.check_study(tmp_path / "study.toml").table.iloc[:, 0])
    report = rlmem.run_study(tmp_path / "study.toml")
    assert report["test"].summary["converged"] is False
    assert any("shrunk" in note for note in report["test"].notes)
    assert "not converged" in report.figures["rates"].panels[0].title


def test_predictive_checks_and_recovery(fits):
    assert rlmem.predictive_check(fits["td"]).summary["covered"] > 0.8
    groups = rlmem.simulate_recovery([fits["td"]], people=24, ranges={"alpha": [0.1, 0.9]})
    assert (groups.summary["groups"], len(groups.details["participants"])) == (4, 24)
    assert rlmem.parameter_recovery(groups).table.set_index("parameter").rmse["alpha"] < 0.12
    assert rlmem.model_recovery(rlmem.simulate_recovery(fits, people=6)).summary["n"] == 2


def decaying_step(values, memory, trial, p):
    pe, rate = trial.outcome - values[trial.chosen], p[0] / trial.position ** p[1]
    values[trial.chosen] += rate * pe
    return pe, rate


def test_a_model_of_ones_own(trials):
    model = rlmem.LearningModel(
        "decay", decaying_step, [rlmem.Parameter("first", (0, 1)), rlmem.Parameter("power", (-0.1, 1))]
    )
    fit = rlmem.fit_learning(trials[trials.age == "old"], model, TASK, method="hierarchical")
    rows = fit.table.set_index("term")
    assert rows.hdi_low["first.mean"] < 0.3 < rows.hdi_high["first.mean"]
    assert rows.hdi_low["power.mean"] < 0 < rows.hdi_high["power.mean"]


def stray_step(values, memory, trial, p):
    return trial.outcome - values[trial.chosen], p[7]


def test_a_wrong_index_in_ones_own_model_is_named(trials):
    model = rlmem.LearningModel("stray", stray_step, [rlmem.Parameter("rate", (0, 1))])
    with pytest.raises(rlmem.RlmemError, match="Check its indices"):
        rlmem.fit_learning(trials, model, TASK, **SHORT)


def test_someone_who_never_moves_and_someone_who_never_answers(trials):
    old = trials[trials.age == "old"]
    old = old.assign(guess=old.guess.mask(old.id == 0, 50.0).mask(old.id == 1))
    fit = rlmem.fit_learning(old, "td", TASK, method="hierarchical")
    people = fit.details["participants"]
    assert fit.summary["converged"]
    assert people.alpha[0] < 0.001 and "always the same response" in people.flag[0]
    assert np.isnan(people.alpha[1]) and people.flag[1] == "no responses"


@pytest.mark.parametrize("model", ["four_lr", "utility"])
def test_choice_models_with_forced_trials(bandit, bandit_task, model):
    fit = rlmem.fit_learning(bandit, model, bandit_task, **SHORT)
    single = rlmem.fit_learning(bandit, model, bandit_task)
    assert list(fit.details["participants"].n) == list(single.details["participants"].n)
    assert fit.summary["mean_probability"] == pytest.approx(
        single.details["participants"].mean_probability.mean(), abs=0.03
    )


def test_the_regression_response_counts_its_coefficients(trials, fits):
    fit = rlmem.fit_learning(trials, "td", TASK, response="regression", method="hierarchical", by="age")
    # An intercept and a slope that are not needed add about 2 each to a person's penalty, and take back half.
    assert fit.summary["waic"] - fits["td"].summary["waic"] == pytest.approx(2 * 12, abs=18)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "bayes"}, 'method: "bayes" is unknown'),
        ({"method": "map", "by": "age"}, "by has no effect"),
        ({"starts": 3}, "starts has no effect"),
        ({"by": "id"}, "by names groups or conditions"),
        ({"by": "agee"}, 'Did you mean "age"'),
        ({"by": "late"}, 'add "late" to task.reset'),
        ({"by": "lonely"}, 'Fewer than two people have responses in lonely "True"'),
        ({"by": "patchy"}, "is blank in row 1"),
        ({"chains": 1}, "at least 2"),
        ({"iterations": 500, "max_iterations": 100}, "exceeds max_iterations"),
        ({"thin": 1.5}, "whole number"),
        ({"bounds": {"alpha": 0.5, "sigma": 3}}, "nothing to sample"),
    ],
)
def test_refusals(trials, settings, message):
    data = trials.assign(late=trials.trial > 5, lonely=trials.id == 0, patchy=trials.age.where(trials.index > 0))
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.fit_learning(data, "td", TASK, **{"method": "hierarchical"} | settings)


def test_unlike_fits_are_not_compared(trials, fits):
    others = {
        "Use one method": rlmem.fit_learning(trials, "td", TASK),
        "different cells": rlmem.fit_learning(trials, "td", TASK, **SHORT),
        "different people or responses": rlmem.fit_learning(trials[trials.trial < 10], "td", TASK, by="age", **SHORT),
    }
    for message, other in others.items():
        with pytest.raises(rlmem.RlmemError, match=message):
            rlmem.compare_learning({"one": fits["td"], "other": other})
