"""What a model of one's own can say, each against its equations or a known truth."""

import dataclasses
import math
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

import rlmem
from rlmem import LearningModel, Parameter
from rlmem.learning.models.columns import with_named_columns

TASK = {"participant": "id", "trial": "trial", "choice": "key", "outcome": "won", "choices": ["b", "a"]}
RATE = [Parameter("alpha", (0, 1))]
ROWS = pd.DataFrame(
    {
        "id": 1,
        "trial": range(6),
        "key": ["a", "b", None, "a", "a", "b"],
        "won": [1, 0, None, None, 1, 1],
        "frame": ["gain", "loss", "gain", "gain", "loss", "loss"],
        "room": [1, 1, 1, 2, 2, 2],
        "size": [1.0, 2, 3, 4, 5, 6],
        "late": [False, True, True, True, True, True],
    }
)


def plain(model):
    return dataclasses.replace(model, debug=True)


def worth(outcome, trial):
    return outcome * trial.size if trial.frame == "gain" else outcome - 1


def counting_step(values, memory, trial, p):
    memory.trials += 1
    if trial.missed:
        return None
    memory.seen[trial.chosen] += 1
    if not math.isnan(trial.outcome):
        values[trial.chosen] += p.lambda_ * (worth(trial.outcome, trial) - values[trial.chosen])
    return memory.trials, values[trial.offers[1 - trial.slot]]


def curious(values, memory, trial, p, option):
    return values[option] - memory.seen[option] + (p.bonus if option == trial.option.a else 0)


EVERYTHING = LearningModel(
    "everything",
    counting_step,
    [Parameter("lambda", (0, 1)), Parameter("bonus", (-3, 3))],
    memory={"trials": (), "seen": "options"},
    outputs=["count", "unchosen"],
    derived={"odds": lambda p: np.exp(p.bonus)},
    every_trial=True,
    log_odds=curious,
)


@pytest.mark.parametrize("model", [EVERYTHING, plain(EVERYTHING)], ids=["compiled", "plain"])
def test_a_case_worked_by_hand(model):
    task = TASK | {"covariates": ["frame", "size"], "scored": "late"}
    fit = rlmem.fit_learning(ROWS, model, task, parameters={"lambda": 0.5, "bonus": 2})
    # The log odds of (chosen, other): a is worth 0.75 from the first trial on, and b -0.25 from the second.
    odds = [(0.5, 0.75 - 1 + 2), (0.75 - 1 + 2, -0.25 - 1), (0.75 - 2 + 2, -1.25), (-1.25, 0.375 - 3 + 2)]
    assert fit.summary["loglik"] == pytest.approx(log_softmax(odds, axis=1)[:, 0].sum())
    assert fit.summary["n"] == 4
    expected = [[1, 0.5], [2, 0.75], [np.nan, np.nan], [4, -0.25], [5, -0.25], [6, 0.375]]
    np.testing.assert_allclose(fit.details["trials"][["count", "unchosen"]], expected)
    assert fit.details["participants"].odds[0] == pytest.approx(math.exp(2))


def index_step(values, memory, trial, p):
    return trial.chosen, trial.cue_index


@pytest.mark.parametrize("own", [0, 150], ids=["few", "many"])
def test_an_option_has_one_index_for_everyone(own):
    rows = [(1, "z", "y", "z"), (1, "x", "z", "x"), (2, "x", "y", "y"), (2, "z", "x", "z"), (2, "x", "z", "x")]
    rows += [(person, f"a{person}-{item}", "x", "x") for person in (1, 2) for item in range(own)]
    data = pd.DataFrame(rows, columns=["id", "left", "right", "key"]).assign(won=1)
    task = TASK | {"trial": [], "choices": [], "options": ["left", "right"]}
    model = plain(LearningModel("index", index_step, [], outputs=["index", "cue"]))
    fit = rlmem.fit_learning(data, model, task, parameters={"beta": 1})
    assert fit.details["trials"]["index"][:5].tolist() == [2, 0, 1, 2, 0]
    assert fit.trials.batch.sizes.tolist() == [3 + own] * 2


def test_numbering_a_large_pool_of_options_for_speed_changes_nothing():
    random = np.random.default_rng(0)
    pairs = np.repeat([random.choice(90, 2, replace=False) for _ in range(120)], 5, axis=0)
    data = pd.DataFrame({"id": np.repeat(range(20), 30), "left": pairs[:, 0], "right": pairs[:, 1]})
    data = data.assign(key=pairs[range(600), random.integers(2, size=600)], won=random.integers(2, size=600))
    task = TASK | {"trial": [], "choices": [], "options": ["left", "right"], "choice_coding": "label"}
    own = plain(LearningModel("own", td, RATE))
    quick, common = (rlmem.fit_learning(data, model, task, parameters=GIVEN) for model in ("td", own))
    assert quick.trials.batch.sizes.max() <= 12 < common.trials.batch.sizes.min()
    pd.testing.assert_frame_equal(quick.details["trials"], common.details["trials"])
    restored = with_named_columns(quick.trials, [quick.specification, common.specification]).batch
    for name in ("offers", "chosen"):
        np.testing.assert_array_equal(restored.records[name], common.trials.batch.records[name])
    np.testing.assert_array_equal(restored.sizes, common.trials.batch.sizes)


def test_several_cues_each_have_their_values():
    model = plain(LearningModel("index", index_step, [], outputs=["index", "cue"], every_trial=True))
    fit = rlmem.fit_learning(ROWS, model, TASK | {"cue": ["frame", "room"]}, parameters={"beta": 1})
    assert fit.details["trials"].cue.tolist() == [0, 2, 0, 1, 3, 3]
    assert fit.details["trials"]["index"].drop(2).tolist() == [1, 4, 3, 7, 6]


def td(values, memory, trial, p):
    pe = trial.outcome - values[trial.chosen]
    values[trial.chosen] += p.alpha * pe
    return pe, p.alpha


def two_stages(memory, trial, following):
    if trial.state == "start":
        usual = random.random() < 0.7
        following.state = "A" if (trial.chosen == trial.option.a) == usual else "B"
    else:
        trial.outcome = 1.0 if trial.state == "A" else 0.0


STAGED = LearningModel("staged", td, RATE, environment=two_stages)
STAGES = TASK | {"cue": "state"}
GIVEN = {"alpha": 0.5, "beta": 2}


@pytest.fixture(scope="module")
def staged():
    schedule = pd.MultiIndex.from_product([range(10), range(200)], names=["id", "trial"]).to_frame(index=False)
    schedule["state"] = ["start", "A", "start", "B"] * 500
    return rlmem.simulate_learning(schedule, STAGED, STAGES, GIVEN).table


def test_a_choice_leads_to_the_next_state_and_its_values(staged):
    first, second = staged[::2].reset_index(), staged[1::2].reset_index()
    assert ((first.key == "a") == (second.state == "A")).mean() == pytest.approx(0.7, abs=0.04)
    assert first.won.isna().all() and second.won.equals((second.state == "A") * 1.0)
    again = rlmem.simulate_learning(staged, STAGED, STAGES, GIVEN, seed=2).table
    assert ((again.key[::2] == "a").to_numpy() == (again.state[1::2] == "A")).mean() == pytest.approx(0.7, abs=0.04)
    alone = rlmem.simulate_learning(staged[staged.id == 3], STAGED, STAGES, GIVEN, seed=2).table
    assert alone.key.tolist() == again.key[again.id == 3].tolist()


def test_a_drawn_state_is_played_with_its_own_values(staged):
    # A greedy learner keeps the action that first paid in A, and leaves the one that first failed in B.
    rows = rlmem.simulate_learning(staged, STAGED, STAGES, {"alpha": 1, "beta": 30}).table
    assert (rows[rows.state == "A"].groupby("id").key.nunique() == 1).all()
    assert (rows[rows.state == "B"].groupby("id").head(2).groupby("id").key.nunique() == 2).all()


def test_what_followed_from_a_choice_is_not_replayed(staged):
    task, swapped = STAGES | {"payoffs": [0, 1]}, staged.key.map({"a": "b", "b": "a"})
    counterbalanced = staged.assign(key=staged.key.where(staged.id % 2 == 0, swapped))
    for data in (staged, counterbalanced):
        with pytest.raises(rlmem.RlmemError, match='the state "state" depends on the choice'):
            rlmem.simulate_learning(data, "td", task, GIVEN)
    rlmem.simulate_learning(staged, "td", task | {"trust": "state"}, GIVEN)
    fixed = staged.assign(state=np.random.default_rng(0).permutation(staged.state), won=0.5)
    rlmem.simulate_learning(fixed, "td", task, GIVEN)
    with pytest.raises(rlmem.RlmemError, match='whether "won" is blank depends on the choice'):
        rlmem.simulate_learning(fixed.assign(won=fixed.won.where(fixed.key == "a")), "td", task, GIVEN)


def test_one_order_of_cues_for_everyone_is_replayed():
    cues = np.random.default_rng(1).integers(4, size=160)
    schedule = pd.DataFrame(
        {"id": np.repeat(range(200), 160), "trial": [*range(160)] * 200, "state": np.tile(cues, 200)}
    )
    task = STAGES | {
        "payoffs": [{"values": [1, 0], "probabilities": [0.8]}, {"values": [1, 0], "probabilities": [0.2]}]
    }
    played = rlmem.simulate_learning(schedule, "td", task, {"alpha": 0.3, "beta": 6}).table
    assert rlmem.simulate_learning(played, "td", task, GIVEN).table.state.equals(schedule.state)


def timed(values, memory, trial, p):
    return math.log(0.5 / p.mean) - trial.size / p.mean


def draw_time(values, memory, trial, p):
    trial.chosen, trial.size = trial.offers[random.randrange(2)], random.expovariate(1 / p.mean)


def draw_choice_only(values, memory, trial, p):
    trial.chosen = trial.offers[0]


def nothing(values, memory, trial, p):
    pass


TIMED = LearningModel(
    "timed", nothing, [Parameter("mean", (0.1, 20))], outputs=[], likelihood=timed, responses="size", draw=draw_time
)
TIMES = TASK | {"covariates": "size", "payoffs": [0, 1]}


def test_a_likelihood_of_ones_own_serves_every_fitter_and_check():
    schedule = pd.MultiIndex.from_product([range(6), range(100)], names=["id", "trial"]).to_frame(index=False)
    data = rlmem.simulate_learning(schedule, TIMED, TIMES, pd.DataFrame({"id": range(6), "mean": range(1, 7)})).table
    fit, means = rlmem.fit_learning(data, TIMED, TIMES), data.groupby("id")["size"].mean()
    np.testing.assert_allclose(means, range(1, 7), rtol=0.3)
    np.testing.assert_allclose(fit.details["participants"][["mean", "mean_se"]].T, [means, means / 10], rtol=1e-3)
    assert fit.details["trials"].loglik.sum() == pytest.approx(fit.summary["loglik"])
    assert rlmem.predictive_check(fit, column="size").summary["covered"] == 1
    assert rlmem.parameter_recovery(rlmem.simulate_recovery([fit], 30)).table.r[0] > 0.9
    sampled = rlmem.fit_learning(data, TIMED, TIMES, method="hierarchical", warmup=200, max_iterations=300)
    np.testing.assert_allclose(sampled.details["participants"]["mean"], means, rtol=0.1)
    assert sampled.summary["waic"] == pytest.approx(fit.summary["aic"], abs=4)
    engine = pickle.loads(pickle.dumps(fit.engine))
    assert engine.loglik(fit.trials.batch, fit.estimates).sum() == pytest.approx(fit.summary["loglik"])
    with pytest.raises(rlmem.RlmemError, match="scored different responses"):
        rlmem.compare_learning([fit, rlmem.fit_learning(data, "td", TIMES)])


@pytest.mark.parametrize(
    ("draw", "message"), [(None, "needs its draw"), (draw_choice_only, 'left "size" unset'), (nothing, "trial.chosen")]
)
def test_a_simulation_that_does_not_draw_every_response_is_refused(draw, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.simulate_learning(ROWS, plain(dataclasses.replace(TIMED, draw=draw)), TIMES, {"mean": 1})


def test_an_impossible_response_is_named():
    model = plain(dataclasses.replace(TIMED, likelihood=lambda values, memory, trial, p: np.log(trial.size != 4)))
    with pytest.raises(rlmem.RlmemError, match=r'in row 4 \(id "1", trial 3\)'):
        rlmem.fit_learning(ROWS, model, TIMES, parameters={"mean": 1})


MISTAKES = [
    (lambda v, m, trial, p: (trial.size, 0), {}, r'line \d+.*Add covariates = \["frame", "size"\]'),
    (lambda v, m, trial, p: (trial.outcom, 0), {}, 'Did you mean "outcome"'),
    (lambda v, m, trial, p: (trial.covariates[0], 0), {}, "must hold numbers"),
    (lambda v, m, trial, p: (p.alhpa, 0), {}, 'Did you mean "alpha"'),
    (lambda v, m, trial, p: (p[1], 0), {}, "p has 1 entry"),
    (lambda v, m, trial, p: (m[0, 4], 0), {}, "memory has 4 slots"),
    (lambda v, m, trial, p: (v[trial.option.c], 0), {}, 'does not occur.*"b", "a"'),
    (lambda v, m, trial, p: (v[trial.chosen], 0), {"every_trial": True}, "on trial 3 .* was missed"),
    (lambda v, m, trial, p: (trial.chosen == "a", 0), {}, "that is an index"),
    (lambda v, m, trial, p: (trial.frame == "gian", 0), {}, 'never occurs. Did you mean "gain"'),
    (lambda v, m, trial, p: 0.0, {}, "returned 1 numbers, but its outputs name 2"),
    (lambda v, m, trial, p: (len(pd.Series(v)), 0), {}, "runs as Python, but cannot be compiled"),
    (td, {"log_odds": lambda v, m, trial, p, option: trial.outcome}, "ahead of the response"),
    (td, {"log_odds": lambda v, m, trial, p, option: 1.0 if option else None}, "a number on every path"),
    (td, {"log_odds": td}, r"log_odds must be a plain function of \(values, memory, trial, p, option\)"),
    (td, {"derived": {"x": lambda p: math.log(p.gamma)}}, 'cannot derive "x"'),
    (td, {"memory": {"x": (2, "all")}}, "memory.x"),
]


@pytest.mark.parametrize(("step", "settings", "message"), MISTAKES)
def test_a_mistake_is_named_in_the_users_terms(step, settings, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        model = LearningModel("own", step, RATE, **settings)
        given = {"alpha": 0.5} if model.log_odds else GIVEN
        rlmem.fit_learning(ROWS, model, TASK | {"covariates": "frame"}, parameters=given)


def test_a_model_in_plain_python_can_print_and_leaves_the_random_state_alone(capsys, staged):
    def step(values, memory, trial, p):
        print(trial.state, p)

    before = random.getstate()
    rlmem.simulate_learning(
        staged.head(40), plain(dataclasses.replace(STAGED, step=step)), STAGES | {"trust": "state"}, GIVEN
    )
    assert "p(alpha=" in capsys.readouterr().out and random.getstate() == before
    with pytest.raises(rlmem.RlmemError, match="too slow for a search"):
        rlmem.fit_learning(staged, plain(STAGED), STAGES)
