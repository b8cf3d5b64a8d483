"""Outcomes, factors, names and missing rows."""

import numpy as np
import pandas as pd
import pytest

import rlmem
from mixed.studies import said, study
from rlmem import RlmemError

RECALL = pd.DataFrame({"id": np.repeat(range(6), 8), "cond": list("aaaabbbb") * 6, "hit": [1, 0, 0, 0, 1, 1, 1, 0] * 6})


def recall(values, **arguments):
    return rlmem.mixed_model("y ~ cond + (1 | id)", RECALL.assign(y=values), "binomial", **arguments)


@pytest.mark.parametrize(
    ("miss", "hit", "dtype", "named"),
    [
        (0, 1, "int64", "1"),
        (0, 1, "Float64", "1"),
        (False, True, "bool", "TRUE"),
        (False, True, "boolean", "TRUE"),
        (False, True, "object", "TRUE"),
        ("false", "true", "str", "true"),
        ("0", "1", "category", "1"),
    ],
)
def test_every_spelling_of_a_binary_outcome_gives_the_same_effect(miss, hit, dtype, named):
    fit = recall(RECALL["hit"].map({0: miss, 1: hit}).astype(dtype))
    assert fit.table["estimate"][1] == pytest.approx(np.log(9), abs=1e-4)
    assert said(fit, f'probability of y "{named}"')
    assert fit.details["odds_ratios"]["odds_ratio"][1] == pytest.approx(9, rel=1e-4)


@pytest.mark.parametrize(
    "values", [RECALL["hit"] + 1, RECALL["hit"].replace({0: -1}), RECALL["hit"].where(RECALL.index != 1, 2)]
)
def test_other_codes_need_a_declared_success(values):
    with pytest.raises(RlmemError, match="success="):
        recall(values)
    assert recall(values, success=values[0]).table["estimate"][1] == pytest.approx(np.log(9), abs=1e-4)


def test_success_may_be_a_list_or_the_lower_value_but_must_occur():
    answers = RECALL["hit"].map({0: "new", 1: "know"}).where(RECALL.index != 0, "remember")
    assert recall(answers, success=["know", "remember"]).table["estimate"][1] == pytest.approx(np.log(9), abs=1e-4)
    assert recall(RECALL["hit"], success=False).table["estimate"][1] == pytest.approx(-np.log(9), abs=1e-4)
    with pytest.raises(RlmemError, match='Did you mean "know"'):
        recall(answers, success="knwo")
    with pytest.raises(RlmemError, match="only by spaces or case"):
        recall(answers.replace({"remember": "Know "}), success="know")


def test_classic_double_bars_on_a_factor_give_variances_and_no_correlations():
    fit = rlmem.mixed_model("gaussian ~ cond + (cond || id)", study(), inference="classic")
    assert list(fit.details["random"]["term"]) == ["(Intercept)", "condb", "condc", ""]
    assert fit.details["correlations"].empty
    assert said(fit, "lme4 differs")
    by_hand = study().assign(b=lambda data: 1.0 * (data["cond"] == "b"), c=lambda data: 1.0 * (data["cond"] == "c"))
    same = rlmem.mixed_model("gaussian ~ cond + (1 | id) + (0 + b | id) + (0 + c | id)", by_hand)
    assert fit.summary["loglik"] == pytest.approx(same.summary["loglik"])


def test_awkward_names_work_in_every_position():
    data = study()
    renamed = data.rename(columns={"binomial": "key_resp.corr", "x": "study-time", "id": "my id"})
    renamed = renamed.assign(study=data["w"], time=data["trial"])
    fit = rlmem.mixed_model("key_resp.corr ~ `study-time` + (`study-time` | `my id`)", renamed, "binomial")
    plain = rlmem.mixed_model("binomial ~ x + (x | id)", data, "binomial")
    np.testing.assert_allclose(fit.table["estimate"], plain.table["estimate"])
    assert list(fit.details["by_my id"]["my id"].unique()) == list(range(12))
    assert "study-time" in repr(fit)
    with pytest.raises(RlmemError, match="`study-time`"):
        rlmem.mixed_model("gaussian ~ study-time + (1 | `my id`)", renamed)


def test_crossed_items_are_shared_between_people():
    fit = rlmem.mixed_model("gaussian ~ x + (1 | id) + (1 | item)", study(6, 8))
    assert fit.details["groups"].to_dict("list") == {"group": ["id", "item"], "levels": [6, 8]}
    assert list(fit.displayed_tables()["Random effects"]["levels"][:2]) == [6, 8]


def test_ordinal_labels_need_an_order():
    data, labels = study(), ["low", "medium", "high"]
    data["rank"] = data["ordinal"].clip(upper=3)
    data["y"] = data["rank"].map(dict(enumerate(labels, start=1)))
    for unordered in (data, data.astype({"y": "category"})):
        with pytest.raises(RlmemError, match="order="):
            rlmem.mixed_model("y ~ x + (1 | id)", unordered, "ordinal")
    with pytest.raises(RlmemError, match='"medium" occurs in the data but is not listed'):
        rlmem.mixed_model("y ~ x + (1 | id)", data, "ordinal", order=["low", "mid", "high"])
    numeric = rlmem.mixed_model("I(rank * 5) ~ x + (1 | id)", data, "ordinal")
    assert list(numeric.table["term"]) == ["5|10", "10|15", "x"]
    for fit in (
        rlmem.mixed_model("y ~ x + (1 | id)", data, "ordinal", order=labels),
        rlmem.mixed_model(
            "y ~ x + (1 | id)", data.assign(y=pd.Categorical(data["y"], ["none", *labels], True)), "ordinal"
        ),
    ):
        assert list(fit.table["term"]) == ["low|medium", "medium|high", "x"]
        np.testing.assert_allclose(fit.table["estimate"], numeric.table["estimate"])
        assert fit.table["estimate"][0] < fit.table["estimate"][1]
        assert fit.table["estimate"][2] > 0
        assert said(fit, "A positive coefficient makes higher levels more likely")


@pytest.mark.parametrize("family", ["gaussian", "binomial", "ordinal", "poisson"])
def test_reference_and_contrasts_are_honoured(family):
    def effects(**arguments):
        fit = rlmem.mixed_model(f"{family} ~ cond + (1 | id)", study(), family, **arguments)
        return fit, fit.table.set_index("term")["estimate"]

    usual, (fit, changed) = effects()[1], effects(reference={"cond": "b"})
    assert changed["conda"] == pytest.approx(-usual["condb"], abs=1e-4)
    assert said(fit, 'the reference, cond "b"')
    assert effects(contrasts="sum")[1]["cond1"] == pytest.approx(-(usual["condb"] + usual["condc"]) / 3, abs=1e-4)
    with pytest.raises(RlmemError, match='"a", "b", "c"'):
        effects(reference={"cond": "bb"})


def test_blank_rows_are_counted_and_fitted_values_return_to_their_rows():
    data = pd.DataFrame(
        {
            "y": [1.0, None, 2.5, 3.1, 4.0, 6.2, 5.1, 7.4, 2.0, 1.2, 0.3, 2.2],
            "cond": ["a", "b", "a", "b", "", "b", "a", "b", "a", "b", "a", "b"],
            "id": ["p"] * 4 + ["q"] * 4 + [None] + ["r"] * 3,
            "unused": [0] * 10 + [None, 0],
        },
        index=[7, 7, 3, 9, 1, 1, 0, 4, 4, 8, 2, 5],
    )
    before, lost = data.copy(), np.isin(range(12), [1, 4, 8])
    fit, by_hand = (rlmem.mixed_model("y ~ cond + (1 | id)", rows) for rows in (data, data[~lost]))
    assert fit.summary["n"] == 9
    pd.testing.assert_frame_equal(fit.table, by_hand.table)
    assert said(fit, '1 with no "y", 1 with no "cond", 1 with no "id"')
    for values in (fit.fitted(), fit.residuals(), fit.simulate(), fit.predict()["estimate"]):
        assert values.index.equals(data.index)
        assert list(values.isna()) == list(lost)
    np.testing.assert_allclose((fit.fitted() + fit.residuals())[~lost], data["y"][~lost])
    np.testing.assert_allclose(fit.fitted()[~lost], by_hand.fitted())
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("gaussian ~ x", {}, "no random term"),
        ("~ x + (1 | id)", {}, "needs an outcome"),
        ("gaussian ~ 0 + (1 | id)", {}, "no fixed effect"),
        ("cond ~ x + (1 | id)", {}, 'row 1 holds "a"'),
        ("gaussian ~ x + (1 | id)", {"family": "binomal"}, 'Did you mean "binomial"'),
        ("gaussian ~ x + (1 | id)", {"link": "probit"}, "link"),
        ("gaussian ~ x + (1 | id)", {"engine": "r"}, "engine"),
        ("gaussian ~ x + (1 | id)", {"reml": "no"}, "True or False"),
        ("gaussian ~ x + (1 | id)", {"quadrature": 5}, "exact"),
        ("gaussian ~ x + (1 | id)", {"success": 1}, "success"),
        ("gaussian ~ x + (1 | id)", {"order": [1, 2]}, "order"),
        ("gaussian ~ x + (1 | id)", {"ar1": "trial"}, "name the trial number"),
        ("gaussian ~ x + (1 | id)", {"ar1": ("trail", "id")}, 'Did you mean "trial"'),
        ("gaussian ~ x + (1 | id)", {"ar1": ("x", "id")}, "whole numbers"),
        ("gaussian ~ x + (1 | id)", {"ar1": ("item", "id")}, 'occurs twice for id "0"'),
        ("gaussian ~ x + (1 | id)", {"ar1": ("block", ["id", "trial"])}, "single row"),
        ("gaussian ~ x + (1 | id)", {"family": "poisson"}, "must hold counts"),
        ("gaussian ~ x + (1 | id)", {"family": "ordinal"}, "different values"),
        ("ordinal ~ 0 + x + (1 | id)", {"family": "ordinal"}, "thresholds"),
        ("binomial ~ x + (1 | id)", {"family": "binomial", "ar1": ("trial", "id")}, "linear model"),
        ("binomial ~ x + (x | id)", {"family": "binomial", "quadrature": 5}, "single random effect"),
        ("binomial ~ x + (1 | id)", {"family": "binomial", "quadrature": 0}, "number of points"),
        ("I(0 * binomial) ~ x + (1 | id)", {"family": "binomial"}, "same in every row"),
        ("cbind(poisson, 1 - poisson) ~ x + (1 | id)", {"family": "binomial"}, "must hold counts"),
        ("cbind(poisson, ordinal) ~ x + (1 | id)", {}, 'family="binomial"'),
    ],
)
def test_bad_arguments_are_refused(formula, arguments, message):
    with pytest.raises(RlmemError, match=message):
        rlmem.mixed_model(formula, study(), **arguments)


def test_doubtful_families_are_noted():
    data = study()
    assert said(rlmem.mixed_model("binomial ~ x + (1 | id)", data), 'family="binomial"')
    assert said(rlmem.mixed_model("binomial ~ x + (1 | id)", data, "binomial", reml=True), "REML exists only")
    assert said(rlmem.mixed_model("I(5 * poisson) ~ x + (1 | id)", data, "poisson"), "overdispersion")
    assert not said(rlmem.mixed_model("poisson ~ x + (x | id)", data, "poisson"), "overdispersion")
