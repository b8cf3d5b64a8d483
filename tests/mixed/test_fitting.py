"""Boundaries, separation, identifiability, and what must not change a fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlmem
from mixed.studies import R_CASES, said, study
from rlmem import RlmemError
from rlmem.mixed.engine import optimiser

FAMILIES = ["gaussian", "binomial", "ordinal", "poisson"]


def test_a_zero_variance_leaves_between_participant_effects_whole():
    data = pd.DataFrame({"id": np.repeat(range(4), 2), "group": list("ccccpppp"), "y": [9, 11] * 2 + [14, 16] * 2})
    fit = rlmem.mixed_model("y ~ group + (1 | id)", data)
    assert list(fit.table["estimate"]) == pytest.approx([10, 5])
    assert fit.table["se"][1] == pytest.approx(np.sqrt(2 / 3))
    assert fit.details["random"]["sd"][0] == 0
    assert fit.summary["singular"]
    assert fit.summary["converged"]
    assert said(fit, 'the variance of (Intercept) by "id" is 0')


@pytest.mark.parametrize("spread", [1, 1000])
def test_a_between_participant_test_is_the_t_test_of_the_means(spread):
    data = study(10, 50)
    data["y"] = data["gaussian"] + spread * np.sin(data["id"])
    row = rlmem.mixed_model("y ~ group + (1 | id)", data).table.iloc[1]
    means = data.groupby(["group", "id"])["y"].mean()
    expected = stats.ttest_ind(means["patient"], means["control"])
    assert row["df"] == pytest.approx(8, rel=1e-3)
    assert [row["statistic"], row["p"]] == pytest.approx([expected.statistic, expected.pvalue], rel=1e-3)
    assert [row["ci_low"], row["ci_high"]] == pytest.approx(expected.confidence_interval(), rel=1e-3)


def test_quadrature_gives_the_matched_pairs_answer():
    pairs = [(1, 1)] * 30 + [(0, 0)] * 30 + [(0, 1)] * 20 + [(1, 0)] * 10
    data = pd.DataFrame({"id": np.repeat(range(90), 2), "cond": ["a", "b"] * 90, "y": np.ravel(pairs)})
    laplace = rlmem.mixed_model("y ~ cond + (1 | id)", data, "binomial", inference="classic")
    assert "Laplace" in laplace.method
    assert said(laplace, "quadrature=25")
    for points in (25, 100):
        fit = laplace.refit(quadrature=points)
        assert f"quadrature, {points} points" in fit.method
        assert list(fit.table.loc[1, ["estimate", "se"]]) == pytest.approx([np.log(2), np.sqrt(0.15)], abs=5e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("random", ["(1 + x + w | id)", "(x | id) + (1 | item)"])
def test_row_order_term_order_labels_and_units_change_nothing(family, random):
    data = study(seed=2)
    fit = rlmem.mixed_model(f"{family} ~ x + w + {random}", data, family, reml=False)
    other = data.assign(x=data["x"] * 1000 + 1e5, w=data["w"] / 1e6, id=[f"p{97 * id % 13}" for id in data["id"]])
    swapped = {"(1 + x + w | id)": "(w + x | id)", "(x | id) + (1 | item)": "(1 | item) + (x | id)"}[random]
    again = rlmem.mixed_model(f"{family} ~ w + x + {swapped}", other.sample(frac=1, random_state=0), family, reml=False)
    assert again.summary["loglik"] == pytest.approx(fit.summary["loglik"], abs=1e-6)
    assert again.summary["singular"] == fit.summary["singular"]
    first, second = (model.table.set_index("term").loc[["x", "w"], ["statistic", "df"]] for model in (fit, again))
    np.testing.assert_allclose(first, second, rtol=2e-3, atol=1e-4)


def test_an_unfinished_search_is_not_called_converged(monkeypatch):
    monkeypatch.setattr(optimiser.Search, "climb", lambda self, target: False)
    fit = rlmem.mixed_model("binomial ~ x + (x | id)", study(), "binomial")
    assert not fit.summary["converged"]
    assert said(fit, "still rising")


@pytest.mark.parametrize(
    ("family", "link", "value"),
    [("binomial", "logit", 1), ("binomial", "probit", 0), ("poisson", "log", 0), ("ordinal", "logit", 4)],
)
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_separated_level_is_named_and_left_blank(family, link, value, level):
    data = study()
    data.loc[data["cond"] == level, family] = value
    fit, rest = (
        rlmem.mixed_model(f"{family} ~ cond + x + (1 | id)", rows, family, link=link)
        for rows in (data, data[data["cond"] != level])
    )
    assert said(fit, "separation")
    assert said(fit, f'Every row with cond "{level}"')
    table = fit.table.set_index("term")
    lost = ["condc"] if level == "c" else table.index[:-1]
    assert table.loc[lost].isna().all(axis=None)
    assert table.drop(lost).notna().all(axis=None)
    np.testing.assert_allclose(table.loc["x"], rest.table.set_index("term").loc["x"], rtol=1e-3)
    assert fit.summary["loglik"] == pytest.approx(rest.summary["loglik"], abs=1e-6)
    new = pd.DataFrame({"cond": [level, "b"], "x": 0.5})
    assert fit.predict(new).loc[[0], ["estimate", "se", "ci_low"]].isna().all(axis=None)
    np.testing.assert_allclose(fit.predict(new).loc[[1]], rest.predict(new[1:]), rtol=1e-3)
    assert (fit.simulate()[data["cond"] == level] == value).all()


def test_a_separated_cell_is_named():
    data = study()
    data.loc[(data["cond"] == "c") & (data["group"] == "patient"), "binomial"] = 1
    fit = rlmem.mixed_model("binomial ~ cond * group + (1 | id)", data, "binomial")
    assert said(fit, 'Every row with cond "c" and group "patient" is a success')
    assert list(fit.table["term"][fit.table["p"].isna()]) == ["condc:grouppatient"]


@pytest.mark.parametrize(
    ("outcome", "family", "predictor"),
    [
        (lambda data: data["x"] > 0, "binomial", "x"),
        (lambda data: data["cond"] == "b", "binomial", "cond"),
        (lambda data: np.digitize(data["x"], [-0.5, 0.5]), "ordinal", "x"),
        (lambda data: data["binomial"] + 2 * data["block"], "ordinal", "block"),
        (lambda data: data["binomial"] + data["block"], "ordinal", "block"),
        (lambda data: data["ordinal"].where(data["cond"] != "c", 5), "ordinal", "cond"),
        (lambda data: data["binomial"] | data["block"], "binomial", "0 + block"),
    ],
)
def test_separation_that_leaves_nothing_to_estimate_is_refused(outcome, family, predictor):
    with pytest.raises(RlmemError, match="separation") as refusal:
        rlmem.mixed_model(f"y ~ {predictor} + (1 | id)", study().assign(y=outcome), family)
    assert predictor == "x" or predictor.removeprefix("0 + ") in str(refusal.value)


def test_an_all_hit_participant_and_a_strong_effect_are_no_separation():
    data = study()
    data.loc[data["id"] == 0, "binomial"] = 1
    data["strong"] = data["x"] + 0.1 * data["w"] > 0
    for outcome in ("binomial", "strong"):
        fit = rlmem.mixed_model(f"{outcome} ~ x + (1 | id)", data, "binomial")
        assert fit.summary["n"] == len(data)
        assert fit.table.notna().all(axis=None)
        assert not said(fit, "separation")


@pytest.mark.parametrize("family", FAMILIES)
def test_aliased_columns_are_dropped_by_name(family):
    data = study().assign(copy=lambda data: 2 * data["x"])
    fit, plain = (
        rlmem.mixed_model(f"{family} ~ {terms} + (1 | id)", data, family) for terms in ("x + copy + w", "x + w")
    )
    assert said(fit, "Dropped copy")
    pd.testing.assert_frame_equal(fit.table, plain.table, rtol=1e-4)
    assert fit.summary["aic"] == pytest.approx(plain.summary["aic"])

    cells = data[(data["block"] == 0) | (data["group"] == "control")]
    fit = rlmem.mixed_model(f"{family} ~ block * group + (1 | id)", cells, family)
    assert said(fit, "Dropped block:grouppatient")
    predicted = fit.predict(pd.DataFrame({"block": [0, 1], "group": "patient"}))["estimate"]
    assert predicted.loc[[0]].notna().all()
    assert predicted.loc[[1]].isna().all()


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("gaussian ~ group + (group | id)", "gaussian", "grouppatient never varies within a level"),
        ("binomial ~ x + (I(id %% 2 - 0.5) || id)", "binomial", "never varies within a level"),
        ("gaussian ~ x + (1 | id) + (1 | id:group)", "gaussian", "split the rows in the same way"),
        ("gaussian ~ x + (1 | id:trial)", "gaussian", "one row per level"),
        ("binomial ~ x + (1 | id:trial)", "binomial", "one row per level"),
        ("gaussian ~ cond + (cond | id:I(trial %/% 3))", "gaussian", "only one row for each level and condition"),
        ("gaussian ~ factor(id) + (1 | id)", "gaussian", "already give every level"),
        ("gaussian ~ x + (1 | I(0 * id))", "gaussian", "only one level"),
        ("gaussian ~ x + (x + I(2 * x) | id)", "gaussian", "combination of the others"),
        ("block ~ x + (1 | id:I(trial < 12))", "gaussian", "never varies within a level"),
        ("I(group == 'patient') ~ x + (1 | id)", "binomial", "never varies within a level"),
        ("copy ~ x + (1 | id)", "gaussian", "exactly"),
        ("exact ~ x + (1 | id)", "gaussian", "residual variance|almost exactly"),
    ],
)
def test_terms_that_the_data_cannot_identify_are_refused(formula, family, message):
    data = study().assign(copy=lambda data: 1 + 2 * data["x"], exact=lambda data: data["x"] + data["id"] % 5)
    with pytest.raises(RlmemError, match=message):
        rlmem.mixed_model(formula, data, family)


@pytest.mark.parametrize(
    ("formula", "note"),
    [
        ("gaussian ~ age + (age | id)", "its random effect is no slope"),
        ("gaussian ~ 1 + (x | id)", "forces its average effect to be 0"),
        ("gaussian ~ I(x + 20) + (I(x + 20) || id)", "uncorrelated at the centre of I(x + 20)"),
        ("gaussian ~ I(x + 20) + (1 | id) + (0 + I(x + 20) | id)", "Centre it"),
        ("gaussian ~ x + (1 | id) + (1 | cond)", "only 3 levels"),
        ("gaussian ~ id + (1 | id)", "takes its labels as amounts"),
    ],
)
def test_terms_that_may_not_be_meant_are_noted(formula, note):
    assert said(rlmem.mixed_model(formula, study().assign(age=lambda data: 20 + data["id"] ** 1.5)), note)


def test_variances_that_only_a_flat_likelihood_reveals_are_reported():
    # With two trials each, a random intercept and AR(1) errors describe the same one correlation.
    fit = rlmem.mixed_model("gaussian ~ x + (1 | id)", study(60, 2), ar1=("trial", "id"))
    assert not fit.summary["converged"]
    assert said(fit, "cannot identify")


def test_phi_is_per_unit_of_time():
    data = study().assign(y=lambda data: data["gaussian"] + data.groupby("id")["w"].cumsum())
    fit, slower = (
        rlmem.mixed_model("y ~ x + (1 | id)", data, ar1=("trial", "id"))
        for data in (data, data.assign(trial=10 * data["trial"]))
    )
    assert slower.summary["phi"] ** 10 == pytest.approx(fit.summary["phi"], rel=1e-4)
    assert said(slower, f"10 apart, where it is {fit.summary['phi']:.2f}")


def test_z_tests_on_few_participants_are_noted():
    few, many = (
        rlmem.mixed_model("binomial ~ group + (1 | id)", study(people), "binomial", inference="classic")
        for people in (10, 30)
    )
    assert not said(few.refit(inference="small_sample"), "too liberal")
    assert said(few, "too liberal")
    assert not said(many, "too liberal")


def test_a_plain_fit_has_no_needless_notes():
    assert rlmem.mixed_model("gaussian ~ x + (x | id) + (1 | item)", study()).notes == ()


def test_designs_past_the_limits_are_refused_at_once():
    generator = np.random.default_rng(0)
    data = pd.DataFrame(generator.integers(0, 30_000, (100_000, 2)), columns=["a", "b"])
    data["y"] = generator.normal(size=len(data))
    with pytest.raises(RlmemError, match="GB of memory"):
        rlmem.mixed_model("y ~ 1 + (1 | a) + (1 | b)", data)
    with pytest.raises(RlmemError, match="the limit is 40"):
        rlmem.mixed_model("gaussian ~ 1 + (factor(trial) | id)", study(4, 50))


def test_many_nested_groups_need_little_memory():
    data = study(20_000, 4)
    data["y"] = data["gaussian"] + np.random.default_rng(1).normal(size=40_000)[2 * data["id"] + data["block"]]
    fit = rlmem.mixed_model("y ~ x + (1 | id/block)", data)
    assert fit.summary["converged"]
    assert list(fit.details["random"]["sd"][:2]) == pytest.approx([1, 0.8], abs=0.1)


@pytest.mark.parametrize(
    ("random", "advice"),
    [("(1 | id)", ""), ("(1 + x || id)", "(fewer slopes)"), ("(1 + x | id)", "(|| in place of |, or fewer slopes)")],
)
def test_a_singular_fit_is_advised_only_what_its_formula_allows(random, advice):
    data = pd.DataFrame({"id": np.repeat(range(12), 4), "x": [-1, -1, 1, 1] * 12})
    own = np.sin(data["id"]) * {"(1 | id)": 0, "(1 + x || id)": 3, "(1 + x | id)": 3 + data["x"]}[random]
    fit = rlmem.mixed_model(f"y ~ x + {random}", data.assign(y=own + np.tile([1, -1], 24) * (1 + data["id"] / 9)))
    (note,) = (note for note in fit.notes if "singular" in note)
    assert note.endswith(f"{advice} may fit as well." if advice else "remain usable.")


def test_a_singular_fits_df_do_not_depend_on_the_axes_of_the_search(monkeypatch):
    data = study(seed=1)
    data["y"] = np.random.default_rng(0).normal(size=len(data)) + np.sin(data["id"]) * (1 + data["x"]) / 3
    fit = rlmem.mixed_model("y ~ x + (1 + x | id)", data)
    assert fit.summary["singular"]
    # The first axis is the one in which the optimum has no variance.
    to_engine = np.linalg.inv(fit.model.arrays.placements[0].transform)
    axes = np.linalg.eigh(to_engine @ fit.estimates.random[0].covariance @ to_engine.T)[1]
    monkeypatch.setattr(optimiser, "_scored_start", lambda *_: (np.empty(0), axes * [0.2, 0.1] @ axes.T, None))
    assert list(fit.refit().table["df"]) == pytest.approx(list(fit.table["df"]), rel=1e-3)


@pytest.mark.parametrize("case", ["unequal", "thin"])
def test_the_higher_of_two_peaks_is_found(case):
    """Simulated tables on which a single search ends at the lower peak, against the likelihood's definition."""
    data = pd.read_csv(R_CASES.with_name("two_peaks.csv")).query("case == @case")
    x, y, n = data["x"].to_numpy(), data["y"].to_numpy(), len(data)
    same, fixed = np.equal.outer(*[data["id"].to_numpy()] * 2), np.column_stack([np.ones(n), x, data["id"] % 2])

    def profile(intercepts, slopes):
        root = np.linalg.cholesky(np.eye(n) + same * (intercepts**2 + slopes**2 * np.outer(x, x)))
        squares = np.linalg.lstsq(np.linalg.solve(root, fixed), np.linalg.solve(root, y))[1][0]
        return -np.log(root.diagonal()).sum() - n / 2 * (1 + np.log(2 * np.pi * squares / n))

    ratios = [0, *np.geomspace(0.1, 10, 40)]
    highest = max(profile(first, second) for first in ratios for second in ratios)
    fit = rlmem.mixed_model("y ~ x + I(id %% 2) + (1 + x || id)", data, reml=False)
    assert highest - 1e-6 < fit.summary["loglik"] < highest + 0.02


def test_a_given_response_is_not_passed_off_as_another_outcome():
    fit = rlmem.mixed_model("gaussian ~ x + (1 | id)", study())
    with pytest.raises(RlmemError, match="cannot be redefined"):
        fit.refit(fit.simulate()).refit(formula="exp(gaussian) ~ x + (1 | id)")


def test_a_column_may_be_called_self():
    data = study().rename(columns={"x": "self"})
    fit = rlmem.mixed_model("gaussian ~ self + (1 | id)", data)
    assert rlmem.simple_slopes(fit, "self").table["estimate"][0] == pytest.approx(fit.table["estimate"][1])


def test_a_simulation_keeps_only_the_groups_that_are_named():
    data = study(30).assign(y=lambda rows: 50 * np.sin(rows["id"]) + 50 * np.cos(rows["item"]) + rows["w"])
    fit = rlmem.mixed_model("y ~ 1 + (1 | id) + (1 | item)", data)
    change = fit.simulate(conditional=["item"]) - data["y"]
    assert change.groupby(data["item"]).mean().std() < 1
    assert change.groupby(data["id"]).mean().std() > 20
    with pytest.raises(RlmemError, match="a number for each"):
        fit.contrast("a")
