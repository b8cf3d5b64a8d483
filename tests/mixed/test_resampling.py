"""Permutation tests, influence and power, against exact answers for balanced designs and refits made by hand."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.regression.linear_model import GLS

import rlmem
from rlmem.core.seeds import stream
from rlmem.mixed.model.other_rows import participant_block
from rlmem.mixed.refit import permutation
from rlmem.mixed.refit.planned_design import Planner


def study(people=16, trials=8, seed=0):
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(people), trials)
    age = rng.normal(size=people)
    data = pd.DataFrame({
        "id": [f"s{number:02}" for number in person],
        "trial": np.tile(np.arange(trials), people),
        "age": age[person],
        "trait": (0.7 * age + 0.7 * rng.normal(size=people))[person],
        "group": np.array(["a", "b"])[person % 2],
        "three": np.array(["u", "v", "w"])[person % 3],
        "x": rng.normal(size=len(person)),
    })  # fmt: skip
    signal = rng.normal(0, 1.5, people)[person] + data.age + 0.5 * data.trait * data.x
    return data.assign(y=signal + rng.normal(size=len(data)), hit=rng.logistic(size=len(data)) < signal / 2)


@pytest.fixture(scope="module")
def fit():
    return rlmem.mixed_model("y ~ trait * x + age + (1 | id)", study())


def test_permuting_two_groups_gives_the_exact_test_of_peoples_means():
    data = study(people=6)
    fit = rlmem.mixed_model("y ~ group + (1 | id)", data)
    means = data.groupby("id").y.mean().to_numpy()
    exact = np.array([
        stats.ttest_ind(means[list(some)], np.delete(means, some)).statistic
        for some in itertools.combinations(range(6), 3)
    ])  # fmt: skip
    test = rlmem.permutation_test(fit, "group", permutations=300, jobs=1)
    distances = np.abs(test.details["refits"].statistic.to_numpy()[:, None] - exact)
    splits, real = distances.argmin(axis=1), stats.ttest_ind(means[1::2], means[::2]).statistic
    assert distances.min(axis=1).max() < 1e-4
    assert stats.chisquare(np.bincount(splits, minlength=20)).pvalue > 0.01
    assert test.table.p[0] == (1 + np.sum(np.abs(exact[splits]) > abs(real) - 1e-12)) / 301


def test_a_permutation_is_the_model_fitted_to_permuted_residuals(fit):
    data = study()
    people = data.groupby("id").first()
    fitted = np.polyval(np.polyfit(people.age, people.trait, 1), people.age)
    order = np.argsort(stream(1, "permutation", 0).random(16))
    new = pd.Series(fitted + (people.trait.to_numpy() - fitted)[order], people.index)
    test = rlmem.permutation_test(fit, "trait", ["trait", "trait:x"], permutations=39, jobs=1)
    first = test.details["refits"].query("permutation == 1").set_index("term")
    # Generalised least squares without the tested term gives the other term's effect under the null.
    columns = pd.DataFrame(
        {"one": 1.0, "x": data.x, "age": data.age, "trait": data.trait, "trait:x": data.trait * data.x}
    )
    same_person = np.equal.outer(data.id.to_numpy(), data.id.to_numpy())
    covariance = fit.estimates.random[0].covariance * same_person + fit.estimates.extras["sigma"] ** 2 * np.eye(
        len(data)
    )
    for term, other in itertools.permutations(["trait", "trait:x"]):
        effect = GLS(data.y, columns.drop(columns=term), covariance).fit().params[other]
        permuted = data.assign(trait=data.id.map(new), y=data.y - effect * columns[other])
        by_hand = fit.refit(data=permuted).table.set_index("term")
        assert first.statistic[term] == pytest.approx(by_hand.statistic[term], abs=1e-5)
    assert test.table.p.min() >= 1 / 40


@pytest.mark.parametrize(
    ("fixed", "predictor", "term", "other_effect"),
    [
        ("trait * cue", "trait", "trait", "trait * (2 * (cue == 'rare') - 1)"),
        ("trait * (x + trial)", "trait", "trait:x", "trait * trial"),
        ("three * x + offset(age)", "three", "threev:x", "(three == 'w') * x"),
    ],
)
def test_the_predictors_other_effects_leave_a_permutation_test_as_it_is(fixed, predictor, term, other_effect):
    data = study().assign(cue=lambda rows: np.where(rows.trial < 2, "rare", "common"))
    fits = [
        rlmem.mixed_model(f"y ~ {fixed} + (1 | id)", data.assign(y=data.y + size * data.eval(other_effect)))
        for size in (0, 3)
    ]
    plain, beside = (rlmem.permutation_test(fit, predictor, term, permutations=39, jobs=1) for fit in fits)
    np.testing.assert_allclose(beside.details["refits"].statistic, plain.details["refits"].statistic, atol=1e-4)
    assert beside.table.p[0] == plain.table.p[0]


@pytest.mark.parametrize("contrasts", ["treatment", "sum"])
def test_a_permuted_factor_keeps_its_relation_to_the_covariates(contrasts):
    design = rlmem.mixed_model("y ~ three * x + age:x + (1 | id)", study(), contrasts=contrasts).design
    shuffler, covariates, _ = permutation._shuffler(design, "three", design.random[0])
    assert covariates == ["age"]
    matrix, x = shuffler.permuted(stream(1)).matrix, design.data.x.to_numpy()
    np.testing.assert_allclose(matrix[:, design.terms["three:x"]], matrix[:, design.terms["three"]] * x[:, None])
    assert np.abs(shuffler.residuals.T @ design.data.groupby("id").age.first()).max() < 1e-10


def test_people_are_exchanged_only_within_their_site():
    data = study(people=18).assign(site=lambda rows: rows.three)
    design = rlmem.mixed_model("y ~ trait + (1 | site) + (1 | id)", data).design
    shuffler, _, notes = permutation._shuffler(design, "trait", participant_block(design, "id"))
    new = pd.Series(shuffler.permuted(stream(1)).matrix[:, 1])
    for _, rows in data.groupby("site"):
        np.testing.assert_allclose(np.sort(new[rows.index]), np.sort(rows.trait))
    assert "within the same site" in notes[0]


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ trait * x", {"predictor": "x"}, 'varies within "id"'),
        ("y ~ trait * x", {"predictor": "trat"}, 'Did you mean "trait"'),
        ("y ~ trait * x", {"predictor": "trait", "term": "x"}, "does not use"),
        ("y ~ trait * x", {"predictor": "trait", "permutations": 10}, "permutations: 10"),
        ("y ~ trait + squared", {"predictor": "trait"}, '"squared" was computed from "trait"'),
        ("y ~ trait + x + product", {"predictor": "trait"}, '"product" was computed from "trait"'),
        ("y ~ log(positive) + age", {"predictor": "positive", "permutations": 39}, "too many to give a result"),
    ],
)
def test_permutations_that_would_mislead_are_refused(formula, arguments, message):
    data = (
        study().eval("squared = trait ** 2\nproduct = trait * x").assign(positive=lambda rows: np.exp(2 * rows.trait))
    )
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.permutation_test(rlmem.mixed_model(f"{formula} + (1 | id)", data), **arguments, jobs=1)


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("hit ~ trait * x + (1 | id)", {"family": "binomial"}),
        ("y ~ trait * x + offset(age) + (1 | id) + (1 | trial)", {}),
        ("y ~ trait * x + (1 | id)", {"ar1": ("trial", "id")}),
    ],
)
def test_influence_is_the_fit_without_that_person(formula, settings):
    data = study().sample(frac=1, random_state=1)
    data.loc[data.index[:3], "x"] = np.nan
    fit = rlmem.mixed_model(formula, data, **settings)
    ours = rlmem.influence(fit, participant="id", jobs=1).details["participants"].set_index("id").loc["s05"]
    rest = fit.refit(data=data[data.id != "s05"]).table.iloc[-1]
    assert [ours.estimate, ours.se, ours.p] == pytest.approx([rest.estimate, rest.se, rest.p], abs=1e-5)
    assert ours.dfbetas == pytest.approx((fit.table.estimate.iloc[-1] - rest.estimate) / rest.se, abs=1e-4)


def test_influence_finds_the_one_person_behind_an_effect():
    data = study().assign(y=lambda rows: rows.y - 0.5 * rows.trait * rows.x + 12 * rows.x * (rows.id == "s03"))
    result = rlmem.influence(rlmem.mixed_model("y ~ x + (1 | id)", data), jobs=1)
    assert result.details["participants"].query("decisive").id.tolist() == ["s03"]
    assert "s03" not in str(result.summary) and 'id "s03"' in " ".join(result.notes)


def test_a_failed_refit_is_listed():
    data = study().assign(rare=lambda rows: rows.id == "s02")
    result = rlmem.influence(rlmem.mixed_model("y ~ rare + (1 | id)", data), jobs=1)
    assert result.summary["failed"] == 1 and "1 refit that failed" in result.summary["conclusion"]
    assert result.details["participants"].query("failure != ''").id.tolist() == ["s02"]


@pytest.mark.parametrize(("people", "trials", "effect"), [(10, 4, 2.0), (40, 12, 1.0), (16, None, 0.0)])
def test_power_of_a_group_difference_is_that_of_the_t_test(people, trials, effect):
    fit = rlmem.mixed_model("y ~ group + (1 | id)", study())
    variance = fit.estimates.random[0].sds[0] ** 2 + fit.summary["sigma"] ** 2 / (trials or 8)
    df = people - 2
    exact = stats.nct.sf(stats.t.isf(0.025, df), df, effect / np.sqrt(4 * variance / people)) if effect else 0.05
    row = rlmem.power(fit, people=people, trials=trials, effect=effect, simulations=400, jobs=1).table.iloc[0]
    hits = round(400 * row.power)
    assert stats.binomtest(hits, 400, exact).pvalue > 0.005
    assert (row.power_ci_low, row.power_ci_high) == pytest.approx(stats.binomtest(hits, 400).proportion_ci())


@pytest.mark.parametrize(("people", "trials"), [(6, 4), (40, 20)])
def test_a_planned_study_stays_balanced_and_crossed(people, trials):
    fit = rlmem.mixed_model("y ~ group * I(trial > 3) + (1 | id) + (1 | trial)", study())
    design = Planner(fit.model, participant_block(fit.design, "id")).sample(people, trials, stream(1)).design
    levels = {block.group: len(block.levels) for block in design.random}
    assert levels == {"id": people, "trial": trials} and design.n == people * trials
    assert design.matrix.mean(axis=0).tolist() == [1, 0.5, 0.5, 0.25]


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("ntile(y, 3) ~ x + (1 | id)", {"family": "ordinal"}),
        ("cbind(trial, 9 - trial + hit) ~ x + (1 | id)", {"family": "binomial"}),
        ("y ~ x + (1 | id)", {"ar1": ("trial", "id")}),
    ],
)
def test_simulated_studies_recover_the_stated_effect(formula, settings):
    fit = rlmem.mixed_model(formula, study(), **settings)
    refits = rlmem.power(fit, people=30, trials=20, effect=0.4, simulations=20, jobs=1).details["refits"]
    assert refits.estimate.mean() == pytest.approx(0.4, abs=3.5 * refits.se.mean() / np.sqrt(20))


def test_failed_simulations_count_against_power():
    fit = rlmem.mixed_model("hit ~ group + (1 | id)", study(), "binomial")
    result = rlmem.power(fit, people=4, trials=4, effect=3, simulations=40, jobs=1)
    refits = result.details["refits"]
    assert len(refits) == 40 and 0 < result.summary["failed"] == (refits.failure != "").sum()
    assert result.table.power[0] == ((refits.p < 0.05) & (refits.estimate > 0)).sum() / 40


@pytest.mark.parametrize(
    "arguments",
    [{"people": 1}, {"people": []}, {"trials": 2.5}, {"effect": "big"}, {"alpha": 5}, {"seed": -1}, {"term": "z"}],
)
def test_bad_settings_are_named(fit, arguments):
    with pytest.raises(rlmem.RlmemError, match=f"^{next(iter(arguments))}"):
        rlmem.power(fit, **arguments)


def test_numbers_depend_on_neither_workers_nor_row_order_nor_other_scenarios(fit):
    shuffled = fit.refit(data=study().sample(frac=1, random_state=2))
    one, two = (rlmem.permutation_test(f, "trait", permutations=39, jobs=j) for f, j in ((fit, 1), (shuffled, 2)))
    pd.testing.assert_frame_equal(one.details["refits"], two.details["refits"], atol=1e-4)
    alone, among = (rlmem.power(fit, people=n, simulations=20, jobs=j) for n, j in ((20, 1), ([10, 20], 2)))
    assert alone.details["refits"].p.tolist() == among.details["refits"].p[20:].tolist()
