"""Checks that repeat the whole analysis, against steps taken by hand and against known truth."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import rlmem
from rlmem.formula import evaluate
from rlmem.learning.map import own_posterior as posterior
from rlmem.learning.map.own_posterior import own_posterior_draws
from rlmem.pipeline.simulated_people import Cohort, Template

TASK = {
    "participant": "id",
    "trial": "trial",
    "choice": "chosen",
    "outcome": "points",
    "choices": ["safe", "risky"],
    "payoffs": {"safe": {"values": [0.3, 0.6]}, "risky": {"values": [0, 0.4, 1]}},
}
PEOPLE, TRIALS = 12, 40
FORMULA, COLUMNS = "rating ~ ai * size + age + (1 | id)", {"size": "scale(abs(pe))"}
STUDY = """
corrected = false
[tables]
learning = "learning.csv"
memory = "memory.csv"
[task]
table = "learning"
participant = "id"
trial = "trial"
choice = "chosen"
outcome = "points"
choices = ["safe", "risky"]
payoffs = { safe = { values = [0.3, 0.6] }, risky = { values = [0, 0.4, 1] } }
[fits]
rstd = { model = "rstd", starts = 3 }
td = { model = "td", starts = 3 }
[joins.people]
table = "rstd.participants"
with = [{ table = "td.participants", on = "id", columns = "alpha" }]
[joins.trials]
table = "memory"
with = [
  { table = "rstd.trials", on = { subject = "id", seen = "trial" } },
  { table = "people", on = { subject = "id" }, columns = ["ai", "alpha"] },
]
columns.size = "scale(abs(pe))"
[analyses]
model = { kind = "mixed_model", data = "trials", formula = "rating ~ ai * size + age + (1 | subject)" }
drawn = { kind = "parameter_uncertainty", fit = "model", draws = 10 }
"""
OTHER_CHECKS = """
permuted = { kind = "permutation_test", fit = "model", predictor = "ai", permutations = 39 }
left_out = { kind = "influence", fit = "model" }
exact = { kind = "power", fit = "model", people = [12, 30], simulations = 20 }
whole = { kind = "pipeline_power", fit = "model", people = 14, trials = 50, effect = 1, simulations = 20 }
"""


@pytest.fixture(scope="module")
def tables():
    rng, ai = np.random.default_rng(0), np.linspace(-0.7, 0.7, PEOPLE)
    people = pd.DataFrame({"id": [f"sub{n:02}" for n in range(PEOPLE)], "beta": 8.0})
    people = people.assign(alpha_pos=0.4 * (1 + ai), alpha_neg=0.4 * (1 - ai))
    keys = pd.MultiIndex.from_product([people.id, range(1, TRIALS + 1)], names=["id", "trial"]).to_frame(index=False)
    choices = rlmem.simulate_learning(keys, "rstd", TASK, people).table
    pe = rlmem.fit_learning(choices, "rstd", TASK, parameters=people).details["trials"].pe
    own = np.repeat([ai, rng.normal(size=PEOPLE), rng.uniform(8, 30, PEOPLE)], TRIALS, axis=1)
    rating = 4 * own[0] * pe.abs() + own[1] + rng.normal(size=len(pe))
    return choices, keys.assign(age=own[2], rating=rating).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def learning(tables):
    return rlmem.fit_learning(tables[0], "rstd", TASK, starts=3)


@pytest.fixture(scope="module")
def fit(tables, learning):
    return rlmem.pipeline_model(FORMULA, tables[1], learning, columns=COLUMNS)


@pytest.fixture(scope="module")
def drawn(fit):
    return rlmem.parameter_uncertainty(fit, draws=10, jobs=1)


def by_hand(tables, parameters):
    given = rlmem.fit_learning(tables[0], "rstd", TASK, parameters=parameters).details
    data = tables[1].merge(given["trials"]).merge(given["participants"][["id", "ai"]])
    return data.assign(size=stats.zscore(data.pe.abs(), ddof=1))


def as_table(learning, values):
    return pd.DataFrame(values, columns=learning.specification.names).assign(id=learning.trials.people)


def write_study(folder, tables, text):
    tables[0].to_csv(folder / "learning.csv", index=False)
    memory = tables[1].rename(columns={"id": "subject", "trial": "seen"})
    memory.assign(trial=np.arange(len(memory))).to_csv(folder / "memory.csv", index=False)
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


def test_the_model_and_each_draw_are_the_steps_taken_by_hand(tables, learning, fit, drawn):
    plain = rlmem.mixed_model(FORMULA, by_hand(tables, learning.details["participants"]))
    pd.testing.assert_frame_equal(fit.table, plain.table, atol=1e-5)
    assert fit.fitted().index.equals(tables[1].index)
    third = rlmem.mixed_model(FORMULA, by_hand(tables, as_table(learning, own_posterior_draws(learning, 10, 1)[0][2])))
    assert drawn.details["refits"].estimate[2] == pytest.approx(third.table.estimate.iloc[-1], abs=1e-6)


def test_a_hierarchical_fit_gives_its_own_draws(tables):
    fixed = {"beta": 8, "alpha_neg": 0.4}
    learning = rlmem.fit_learning(tables[0], "rstd", TASK, method="hierarchical", bounds=fixed, jobs=1)
    fit = rlmem.pipeline_model(FORMULA, tables[1], learning, columns=COLUMNS)
    last = rlmem.mixed_model(FORMULA, by_hand(tables, as_table(learning, learning.draws(10)[-1])))
    refits = rlmem.parameter_uncertainty(fit, draws=10, jobs=1).details["refits"]
    assert refits.estimate.iloc[-1] == pytest.approx(last.table.estimate.iloc[-1], abs=1e-6)


def test_draws_follow_the_posterior_on_a_grid(tables):
    learning = rlmem.fit_learning(tables[0][:TRIALS], "td", TASK)
    alpha, beta = (axis.ravel() for axis in np.meshgrid(np.linspace(0.005, 0.995, 100), np.linspace(0.1, 29.9, 150)))
    batch, _ = learning.trials.batch.take(np.zeros(len(alpha), dtype=np.int64))
    grid = np.column_stack([alpha, beta])
    weights = np.exp(learning.engine.loglik(batch, grid))
    weights *= stats.beta.pdf(alpha, 2, 2) * stats.gamma.pdf(beta, 2, scale=3)
    mean = np.average(grid, axis=0, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, axis=0, weights=weights))
    draws, unsettled = own_posterior_draws(learning, 1000, 1)
    assert not unsettled.any()
    assert (np.abs(draws[:, 0].mean(axis=0) - mean) < 4 * sd / np.sqrt(1000)).all()
    np.testing.assert_allclose(draws[:, 0].std(axis=0), sd, rtol=0.1)


def test_each_person_keeps_their_own_draws_when_only_some_chains_go_on(tables, monkeypatch):
    learning = rlmem.fit_learning(tables[0][: 12 * TRIALS], "td", TASK)
    usual = own_posterior_draws(learning, 150, 1)[0]
    monkeypatch.setattr(posterior, "ROWS_AT_ONCE", 5 * TRIALS)
    monkeypatch.setattr(posterior, "RHAT_BELOW", 1.01)
    (draws, _), (again, _) = (own_posterior_draws(learning, 150, 1, jobs) for jobs in (1, 2))
    np.testing.assert_array_equal(draws, again)
    assert (np.abs(draws.mean(axis=0) - usual.mean(axis=0)) < 4 * usual.std(axis=0) * np.sqrt(2 / 150)).all()


def test_the_pooled_estimate_is_the_corrected_one(fit, drawn):
    corrected = rlmem.corrected_model(fit, jobs=1).table.iloc[-1]
    assert drawn.table.loc[0, ["estimate", "se", "p"]].tolist() == corrected[["estimate", "se", "p"]].tolist()


@pytest.mark.parametrize("old", ["scale(abs(pe))", "pe > 0.05", "round(ai, 3)"])
def test_a_column_derived_beforehand_is_refused(tables, learning, old):
    joined = by_hand(tables, learning.details["participants"])
    data = joined.assign(old=evaluate(old, joined)).drop(columns=["pe", "ai"])
    with pytest.raises(rlmem.RlmemError, match='"old" was computed from the fitted'):
        rlmem.parameter_uncertainty(rlmem.pipeline_model("rating ~ beta + old + (1 | id)", data, learning))


def test_other_ways_to_keep_old_values_are_refused(tables, learning):
    joined = by_hand(tables, learning.details["participants"])
    with pytest.raises(rlmem.RlmemError, match='already has a column "ai"'):
        rlmem.pipeline_model(FORMULA, joined, learning)
    with pytest.raises(rlmem.RlmemError, match="Fit the model with pipeline_model"):
        rlmem.parameter_uncertainty(rlmem.mixed_model(FORMULA, joined))
    recorded = tables[1].assign(risky=tables[0].chosen == "risky")
    with pytest.raises(rlmem.RlmemError, match='"risky" follows the recorded "chosen"'):
        rlmem.pipeline_power(rlmem.pipeline_model("rating ~ ai * risky + (1 | id)", recorded, learning))


def test_a_cohort_repeats_trials_and_lures_under_new_ids(tables, learning):
    lures = pd.DataFrame({"id": "sub01", "trial": [np.nan] * 10})
    template = Template(pd.concat([tables[1], lures]), {"id": "id", "trial": "trial"}, learning.trials)
    table = template.laid_out(Cohort.of(learning.trials.people, np.array([1, 1, 4]), np.array([0, 1, 0]), 60))
    assert table.groupby("id").size().to_dict() == {"sub01": 75, "sub01 copy 1": 75, "sub04": 60}
    assert sorted(table.trial[table.id == "sub01 copy 1"].dropna()) == list(range(1, 61))
    assert table.age[table.id == "sub01 copy 1"].max() == tables[1].age[tables[1].id == "sub01"].max()


def test_the_pipeline_recovers_a_stated_effect_of_simulated_columns(tables, learning):
    data = tables[1].assign(old=np.random.default_rng(1).random(len(tables[1])) < expit(tables[1].rating))
    fit = rlmem.pipeline_model("old ~ points + ai + (1 | id)", data, learning, where="trial > 1", family="binomial")
    result = rlmem.pipeline_power(fit, "points", people=20, trials=60, effect=1.5, simulations=20, jobs=1)
    refits = result.details["refits"]
    assert refits.estimate.mean() == pytest.approx(1.5, abs=3.5 * refits.se.mean() / np.sqrt(20))
    assert result.summary["failed"] == 0 and "ai, points" in " ".join(result.notes)


def test_a_study_follows_its_own_joins_and_reports_every_check(tables, drawn, tmp_path):
    path = write_study(tmp_path, tables, STUDY + OTHER_CHECKS)
    assert rlmem.check_study(path).summary["problems"] == 0
    report = rlmem.run_study(path, tmp_path / "out", jobs=2)
    pd.testing.assert_frame_equal(report["drawn"].table, drawn.table, atol=1e-4)
    assert report["whole"].summary["failed"] == 0
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    checks = ["drawn", "permuted", "left_out", "exact", "whole"]
    assert all(f'<h3><a href="#r-{name}">' in page for name in checks) and "sub0" not in page
    assert {f"{name}.figure" for name in checks} <= set(report.figures)
    assert len(rlmem.make_report({name: report[name] for name in checks}).figures) == 5


@pytest.mark.parametrize(
    ("terms", "message"), [("ai + alpha", 'columns from "rstd" and "td"'), ("age", "comes from a learning fit")]
)
def test_a_study_must_have_one_learning_fit_to_follow(tables, tmp_path, terms, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.run_study(write_study(tmp_path, tables, STUDY.replace("ai * size + age", terms)), jobs=1)


@pytest.mark.parametrize("ids", ["category", "Int64", "float64"])
def test_estimates_in_blocks_with_lures_and_a_rule_on_ids(ids):
    rng = np.random.default_rng(2)
    keys = pd.MultiIndex.from_product([range(1, 9), ["a", "b"], range(10)], names=["id", "block", "trial"])
    schedule = keys.to_frame(index=False).astype({"id": ids}).assign(reward=rng.random(160))
    task = {"participant": "id", "trial": "trial", "reset": "block", "estimate": "guess", "outcome": "reward"}
    truth = pd.DataFrame({"id": range(1, 9), "alpha": np.linspace(0.2, 0.8, 8), "sigma": 0.05})
    guesses = rlmem.simulate_learning(schedule, "td", task, truth).table
    learning = rlmem.fit_learning(guesses, "td", task, response="regression", starts=3)
    memory = pd.concat([schedule[list(keys.names)], schedule[["id"]][::4]])
    memory["rating"] = rng.normal(size=200) + memory.id.astype(float)
    fit = rlmem.pipeline_model("rating ~ alpha + scale(pe) + (1 | id)", memory, learning, where="id != 3")
    assert fit.summary["n"] == 140
    result = rlmem.pipeline_power(fit, "scale(pe)", people=10, trials=30, effect=0.5, simulations=20, jobs=1)
    refits = result.details["refits"]
    assert refits.df.max() == pytest.approx(10 * 30 - 10 - 1, abs=3) and result.summary["failed"] == 0
    assert refits.estimate.mean() == pytest.approx(0.5, abs=3.5 * refits.se.mean() / np.sqrt(20))


def test_the_example_fits_the_papers_model_and_names_only_what_exists(shared, tmp_path):
    example, data = Path(__file__).parents[2] / "examples/rosenbaum2022_checks.toml", shared / "data/rosenbaum2022"
    assert rlmem.check_study(example, data=data).summary["problems"] == 0
    model = example.read_text("utf-8").partition("[analyses.permuted]")[0]
    (tmp_path / "model.toml").write_text(f"corrected = false\n{model}", "utf-8")
    fit = rlmem.run_study(tmp_path / "model.toml", data=data, jobs=1)["memory"]
    assert fit.table.statistic.iloc[-1] == pytest.approx(3.45, abs=0.005)


def surprised(values, memory, trial, p):
    pe = trial.outcome - values[trial.chosen]
    values[trial.chosen] += p.alpha * pe
    return abs(pe)


def test_a_model_with_its_own_outputs_and_extras_goes_through_the_pipeline(tables):
    choices, memory = tables
    model = rlmem.LearningModel(
        "own", surprised, [rlmem.Parameter("alpha", (0, 1), "beta(2, 2)")], outputs=["surprise"]
    )
    learning = rlmem.fit_learning(choices, model, TASK, extras=["stickiness"], starts=2)
    fit = rlmem.pipeline_model("rating ~ surprise + (1 | id)", memory, learning)
    power = rlmem.pipeline_power(fit, "surprise", effect=[0, 4], simulations=20, jobs=1).table.power
    assert power[0] < 0.3 < 0.9 < power[1]
    assert rlmem.parameter_uncertainty(fit, draws=10, jobs=1).table.term.tolist() == ["surprise"]
