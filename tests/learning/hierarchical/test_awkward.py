"""Hierarchical fits of awkward models, bounds and people."""

import math

import numpy as np
import pandas as pd
import pytest

import rlmem

TASK = {"participant": "id", "trial": "trial", "estimate": "guess", "outcome": "points", "outcome_range": [0, 100]}
SHORT = {"method": "hierarchical", "warmup": 200, "max_iterations": 300}


def narrow_step(values, memory, trial, p):
    pe = trial.outcome - values[trial.chosen]
    values[trial.chosen] += p[0] * pe if 0.38 < p[0] < 0.42 and 0.8 < p[1] < 0.9 else math.nan
    return pe, p[0]


def learners(rates):
    first = pd.DataFrame({"id": range(len(rates)), "trial": 1, "guess": 50.0, "points": 90.0})
    return pd.concat([first, first.assign(trial=2, guess=50 + 40 * np.array(rates))])


def test_a_model_with_a_likelihood_in_a_small_part_of_its_range():
    model = rlmem.LearningModel("narrow", narrow_step, [rlmem.Parameter(name, (0, 1)) for name in ("alpha", "idle")])
    fit = rlmem.fit_learning(learners([0.39, 0.4, 0.41]), model, TASK, method="hierarchical", bounds={"sigma": 0.05})
    assert list(fit.details["participants"].alpha) == pytest.approx([0.39, 0.4, 0.41], abs=0.001)


def test_people_at_a_bound_are_flagged():
    bounds = {"sigma": 0.01, "alpha": [0.2, 1]}
    fit = rlmem.fit_learning(learners([0.1, 0.4, 0.203, 1]), "td", TASK, method="hierarchical", bounds=bounds)
    flags = fit.details["participants"].flag.str.extract(r"alpha at (\w+) bound")[0]
    assert list(flags.fillna("")) == ["lower", "", "", "upper"]
    assert any("can move a group's mean" in note for note in fit.notes)


def test_bounds_that_shape_a_group_are_noted():
    def notes(**bounds):
        return " ".join(rlmem.fit_learning(learners([0.39, 0.4, 0.41]), "td", TASK, bounds=bounds, **SHORT).notes)

    assert "mean of alpha has too wide an interval" in notes(sigma=0.05, alpha=[-50, 50])
    assert "too wide" not in notes(sigma=0.05, alpha=[0.3, 0.5])
    assert "scale of error_variance lies at its bound, 25" in notes(sigma=[5, 30], alpha=0.4)


def test_a_regression_that_could_fit_someone_exactly_is_refused():
    with pytest.raises(rlmem.RlmemError, match="4 responses or fewer"):
        rlmem.fit_learning(learners([0.3, 0.4]), "td", TASK, response="regression", **SHORT)


def test_levels_that_differ_in_spacing_are_one_cell():
    data = learners([0.3, 0.4, 0.5, 0.6])
    data["age"] = pd.Categorical.from_codes([0, 0, 1, 2] * 2, ["young", "old", "old "])
    cells = rlmem.fit_learning(data, "td", TASK, by="age", **SHORT).details["cells"]
    assert list(zip(cells.cell, cells.participants, strict=True)) == [("young", 2), ("old", 2)]


def test_the_prior_of_the_error_is_stated_for_what_it_governs():
    data = learners([0.3, 0.4, 0.5])
    with pytest.raises(rlmem.RlmemError, match="error_variance"):
        rlmem.fit_learning(data, "td", TASK, priors={"sigma": "normal(3, 0.1)"}, **SHORT)
    fit = rlmem.fit_learning(data, "td", TASK, priors={"error_variance": "normal(9, 0.1)"}, **SHORT)
    assert fit.table.set_index("parameter")["median"]["error_variance"] == pytest.approx(9, abs=0.1)


def test_arviz_has_names_of_its_own():
    data, task = learners([0.3, 0.4]).rename(columns={"id": "chain"}), TASK | {"participant": "chain"}
    with pytest.raises(rlmem.RlmemError, match="Rename"):
        rlmem.fit_learning(data, "td", task, **SHORT).to_arviz()


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_cross_validates_choices_of_which_the_first_is_a_guess(bandit, bandit_task):
    import arviz_stats

    fit = rlmem.fit_learning(
        bandit[bandit.trial <= 30], "td", bandit_task, method="hierarchical", warmup=200, max_iterations=600
    )
    found = arviz_stats.loo(fit.to_arviz())
    assert found.n_data_points == fit.summary["n"]
    assert -2 * found.elpd == pytest.approx(fit.summary["waic"], abs=1)
