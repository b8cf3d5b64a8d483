"""The compiled loop against the models' equations, written out plainly."""

import math
import random
import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import rlmem
from rlmem.learning.kernel import softmax
from rlmem.learning.models.priors import Prior

LEARNERS = {
    "td": {"alpha": 0.3},
    "rstd": {"alpha_pos": 0.5, "alpha_neg": 0.2},
    "four_lr": {"alpha_pos": 0.5, "alpha_neg": 0.2, "alpha_pos_forced": 0.1, "alpha_neg_forced": 0.7},
    "utility": {"alpha": 0.3, "rho": 0.7},
    "kalman": {"drift": 0.2, "initial_variance": 5},
    "pearce_hall": {"kappa": 0.8, "eta": 0.3, "initial_associability": 0.9},
}


class PlainLearner:
    def __init__(self, model, p, top):
        self.model, self.p, self.top, self.values, self.extra = model, p, top, {}, {}

    def worth(self, outcome):
        return self.top * (outcome / self.top) ** self.p.get("rho", 1)

    def value(self, option):
        return self.values.get(option, self.worth(self.top / 2))

    def learn(self, option, outcome, forced):
        p, pe = self.p, self.worth(outcome) - self.value(option)
        if self.model == "kalman":
            variance = self.extra.get(option, p["initial_variance"])
            rate = variance / (variance + 1)
            self.extra[option] = (1 - rate) * variance + p["drift"]
        elif self.model == "pearce_hall":
            associability = self.extra.get(option, p["initial_associability"])
            rate = p["kappa"] * associability
            self.extra[option] = p["eta"] * abs(pe) / self.top + (1 - p["eta"]) * associability
        else:
            name = "alpha_pos" if pe > 0 else "alpha_neg"
            rate = p.get("alpha") or p[name + ("_forced" if forced and self.model == "four_lr" else "")]
        self.values[option] = self.value(option) + rate * pe
        return pe, rate


@pytest.mark.parametrize("model", LEARNERS)
@pytest.mark.parametrize(
    ("response", "own"),
    [("softmax", {"beta": 4}), ("dynamic_softmax", {"theta": 3, "c": 0.6})],
    ids=["fixed", "dynamic"],
)
def test_choice_likelihood_follows_the_equations(bandit, bandit_task, model, response, own):
    data, p = bandit[bandit["id"] == 3], LEARNERS[model] | own
    learner, loglik, updates = PlainLearner(model, p, 1), 0, []
    for row in data.itertuples():
        beta = p.get("beta") or p["theta"] * (row.trial / 10) ** p["c"]
        weights = {option: math.exp(beta * learner.value(option)) for option in (row.left, row.right)}
        loglik += math.log(weights[row.chosen] / sum(weights.values()))
        updates.append(learner.learn(row.chosen, row.reward, row.left == row.right))
    fit = rlmem.fit_learning(data, model, bandit_task, response=response, parameters=p)
    assert fit.summary["loglik"] == pytest.approx(loglik, abs=1e-10)
    assert np.log(fit.details["trials"]["probability"]).sum() == pytest.approx(loglik, abs=1e-10)
    np.testing.assert_allclose(fit.details["trials"][["pe", "rate"]], updates, atol=1e-12)


@pytest.mark.parametrize("model", LEARNERS)
def test_estimate_likelihoods_follow_the_equations(estimation, estimation_task, model):
    data, p, values = estimation[estimation["id"] == 0], LEARNERS[model], []
    for _, block in data.groupby("block"):
        learner = PlainLearner(model, p, 100)
        for outcome in block["points"]:
            values.append(learner.value(0))
            learner.learn(0, outcome, False)
    gaussian = rlmem.fit_learning(data, model, estimation_task, parameters=p | {"sigma": 4})
    assert gaussian.summary["loglik"] == pytest.approx(stats.norm.logpdf(data["guess"], values, 4).sum())

    line = stats.linregress(values, data["guess"])
    residuals = data["guess"] - line.intercept - line.slope * np.array(values)
    fit = rlmem.fit_learning(data, model, estimation_task, response="regression", parameters=p)
    found = fit.details["participants"].loc[0, ["intercept", "slope", "r", "loglik"]].tolist()
    loglik = stats.norm.logpdf(residuals, 0, residuals.std(ddof=0)).sum()
    assert found == pytest.approx([line.intercept, line.slope, line.rvalue, loglik])
    assert fit.summary["parameters"] == len(p) + 3


def test_a_steep_softmax_does_not_overflow():
    data = pd.DataFrame({"id": 1, "t": [1, 2, 3], "key": list("aba"), "won": [100, 0, 100]})
    task = rlmem.Task(participant="id", trial="t", choice="key", outcome="won", outcome_range=[0, 100])
    fit = rlmem.fit_learning(data, "td", task, parameters={"alpha": 1, "beta": 30}, bounds={"beta": [0, 30]})
    assert fit.summary["loglik"] == pytest.approx(math.log(0.5) - 30 * 50)


@pytest.mark.parametrize(
    ("text", "density"),
    [
        ("beta(1.2, 3)", stats.beta(1.2, 3)),
        ("gamma(2, 3)", stats.gamma(2, scale=3)),
        ("normal(-1, 2)", stats.norm(-1, 2)),
        ("half_cauchy(5)", stats.halfcauchy(scale=5)),
        ("lognormal(-1, 0.5)", stats.lognorm(0.5, scale=math.exp(-1))),
        ("exponential(4)", stats.expon(scale=4)),
    ],
)
def test_priors_are_scipys(text, density):
    x, prior = np.array([0.1, 0.6]), Prior.parse(text, "x")
    np.testing.assert_allclose(prior.log_density(x), density.logpdf(x))
    if prior.family != "beta":
        np.testing.assert_allclose(prior.times(3).log_density(3 * x), density.logpdf(x) - math.log(3))


OWN_MODEL = """
import rlmem

def step(values, memory, trial, p):
    pe = trial.outcome - values[trial.chosen]
    values[trial.chosen] += p[0] * pe
    return pe, p[0]

model = rlmem.LearningModel("own", step, [rlmem.Parameter("alpha", (0, 1))])
"""
COUNT_COMPILATIONS = """
import pandas, rlmem, own
from numba.core import event
data = pandas.DataFrame({"id": 1, "t": [1, 2, 3], "key": list("aba"), "won": [1, 0, 1]})
with event.install_recorder("numba:compile") as compilations:
    for model in ("td", own.model):
        rlmem.fit_learning(data, model, dict(participant="id", trial="t", choice="key", outcome="won"))
print(len(compilations.buffer))
"""


def test_a_second_process_compiles_nothing_though_the_file_has_another_name(tmp_path):
    (tmp_path / "own.py").write_text(OWN_MODEL.replace("return pe, p[0]", f"return pe, {random.random()}"))  # new code
    (tmp_path / "run.py").write_text(COUNT_COMPILATIONS)
    first = subprocess.run([sys.executable, tmp_path / "run.py"], capture_output=True)
    (tmp_path / "own.py").rename(tmp_path / "moved.py")
    (tmp_path / "run.py").write_text(COUNT_COMPILATIONS.replace("own", "moved"))
    second = subprocess.run([sys.executable, tmp_path / "run.py"], capture_output=True)
    assert int(first.stdout) > 0
    assert (int(second.stdout), first.stderr, second.stderr) == (0, b"", b"")


STALE = """
import pathlib, sys, pandas, rlmem, own
if sys.argv[1:]:  # edited, but not imported again
    pathlib.Path(own.__file__).write_text(pathlib.Path(own.__file__).read_text().replace("0.5", "0.25"))
    own.SHARE = 0.75
data = pandas.DataFrame({"id": 1, "t": [1, 2, 3], "key": list("aba"), "won": [1, 0, 1]})
for step in (own.constant, own.inner):
    model = rlmem.LearningModel("own", step, [rlmem.Parameter("a", (0, 1))])
    task = dict(participant="id", trial="t", choice="key", outcome="won")
    print(rlmem.fit_learning(data, model, task, parameters={"a": 1, "beta": 1}).details["trials"].rate[0])
"""
CHANGING_STEPS = """
SHARE = 0.125

def constant(values, memory, trial, p):
    return 0.0, 0.5 * p[0]

def inner(values, memory, trial, p):
    return 0.0, [SHARE * x for x in p][0]
"""


def test_the_disk_cache_never_holds_other_code_than_the_model_has(tmp_path):
    (tmp_path / "own.py").write_text(CHANGING_STEPS)
    (tmp_path / "run.py").write_text(STALE)
    rates = [subprocess.check_output([sys.executable, tmp_path / "run.py", *edit]).split() for edit in (["edit"], [])]
    assert rates == [[b"0.5", b"0.75"], [b"0.25", b"0.125"]]


def test_losses_keep_their_sign_and_scale():
    data = pd.DataFrame({"id": 1, "t": [1, 2], "guess": [0, -1], "won": [-2, 0]})
    task = rlmem.Task(participant="id", trial="t", estimate="guess", outcome="won", outcome_range=[-8, 8])

    def trials(model, **parameters):
        return rlmem.fit_learning(data, model, task, parameters=parameters | {"sigma": 1}).details["trials"]

    assert trials("utility", alpha=0.5, rho=0.5)["pe"].tolist() == [-4, 2]  # -8 sqrt(2 / 8)
    assert trials("pearce_hall", kappa=1, eta=1, initial_associability=0.5)["rate"].tolist() == [0.5, 2 / 16]


def test_the_likelihood_of_a_long_run_does_not_underflow():
    data = pd.DataFrame({"id": 1, "t": range(3000), "key": list("ab") * 1500, "won": 0.5})
    task = rlmem.Task(participant="id", trial="t", choice="key", outcome="won")
    fit = rlmem.fit_learning(data, "td", task, parameters={"alpha": 0.5, "beta": 1})
    assert fit.summary["loglik"] == pytest.approx(3000 * math.log(0.5))


def test_the_softmaxs_own_exponential_is_the_systems():
    x = np.random.default_rng(1).uniform(-700, 709, 5000)
    x = np.concatenate([x, x / 700, [0, -700, 709]])
    for exp in (softmax.exp, numba.njit(lambda x: softmax.exp(x))):
        np.testing.assert_allclose([exp(each) for each in x], np.exp(x), rtol=5e-16)
        assert (1 + exp(-math.inf), exp(710.0), exp(math.inf)) == (1, math.inf, math.inf)
        assert math.isnan(exp(math.nan))


@pytest.mark.parametrize("spread", [1, 30, 3000])
@pytest.mark.parametrize("lapse", [0, 0.1])
def test_choices_have_scipys_softmax_however_steep(spread, lapse):
    """Among three slots, of which the last is empty on every other trial."""
    log_odds = np.random.default_rng(spread).normal(0, spread, (3, 301))
    log_odds[2, ::2] = -np.inf
    guess = lapse / np.isfinite(log_odds).sum(axis=0)
    table = np.vstack([np.zeros(301), np.full(301, lapse), guess, log_odds[1:] - log_odds[0]])
    with np.errstate(all="ignore"):
        expected = np.logaddexp(np.log1p(-lapse) + special.log_softmax(log_odds, axis=0)[0], np.log(guess))
        assert softmax.choices_loglik(table, 300, lapse > 0) == pytest.approx(expected[:300].sum(), rel=1e-13)
