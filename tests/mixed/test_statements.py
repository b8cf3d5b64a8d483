"""What each result says about itself, and what each analysis refuses without data."""

import re

import pytest

import rlmem
from mixed.studies import study
from rlmem.core.registry import ANALYSES
from rlmem.core.wording import rename_values
from rlmem.mixed.engine import optimiser


def marked(kind):
    """Four people, whose IDs occur nowhere else."""
    data = study(4, 48)
    return data.assign(id=data["id"] + 7701 if kind == "number" else "zq" + (data["id"] + 7701).astype(str))


def unaccounted(result):
    """The texts in which an ID is left once mentions and named values are taken out."""
    texts = [result.method, *result.notes, *(value for value in result.summary.values() if isinstance(value, str))]
    for table in (result.table, *result.details.values()):
        texts += list(table)
        rest = table.drop(columns=["id", "id_against"], errors="ignore")
        texts += [cell for cell in rest.to_numpy(dtype=object).ravel() if isinstance(cell, str)]
    mentions = sorted((each.text for each in result.mentions if each.column == "id"), key=len, reverse=True)
    left = []
    for text in texts:
        text = rename_values(text, lambda word, values: [""] if word == "id" else values)
        for mention in mentions:
            text = text.replace(mention, "")
        if re.search(r"(?<![.\d])770\d(?![.\d])", text):
            left.append(text)
    return left


@pytest.mark.parametrize("kind", ["number", "word"])
def test_every_id_that_is_spelt_out_is_declared(kind):
    data = marked(kind)
    first = data["id"].tolist()[0]
    by_person = rlmem.mixed_model("gaussian ~ factor(id) * x + cond + (1 | item)", data)
    one_person = rlmem.mixed_model(f"gaussian ~ I(id=={first!r}) + (1 | item)", data)
    results = [
        by_person,
        one_person,
        rlmem.compare_models([one_person, by_person]),
        rlmem.marginal_means(by_person, "cond", by="id"),
        rlmem.marginal_means(by_person, "cond", at={"id": first}),
        rlmem.marginal_contrasts(by_person, ["id", "cond"]),
        rlmem.marginal_contrasts(by_person, ["id", "cond"], method="interaction"),
        rlmem.marginal_contrasts(by_person, "id", by="cond", method="mean"),
        rlmem.simple_slopes(by_person, "x", by="id"),
        rlmem.influence(by_person, jobs=1),
        rlmem.influence(rlmem.mixed_model("gaussian ~ x + (1 | id)", data), jobs=1),
        rlmem.mixed_model("id ~ x + (1 | item)", data, "ordinal", order=sorted(set(data["id"]))),
        rlmem.mixed_model("id ~ x + (1 | item)", data, "binomial", success=first),
    ]
    for result in results:
        assert not unaccounted(result), result.kind


def test_the_groups_are_the_id_columns():
    fit = rlmem.mixed_model("gaussian ~ x * factor(item) + (1 | id/block) + (0 + x | item:cond)", study())
    assert set(fit.id_columns) == set(fit.refit(reml=False).id_columns) == {"id", "block", "item", "cond"}
    assert "item_against" in rlmem.marginal_contrasts(fit, "item").id_columns


def test_only_a_models_own_coefficients_are_log_odds_ratios():
    fit = rlmem.mixed_model("binomial ~ x + cond + (1 | id)", study(), "binomial")
    assert fit.scale.log_odds_ratios and fit.refit().kind == "mixed_model"
    check = rlmem.influence(fit, "x", jobs=1)
    assert (check.scale.estimate, check.scale.log_odds_ratios) == ("Log odds", False)
    assert set(check.scale.p_columns) == {name for name in check.table if name.startswith("p_")}
    assert rlmem.marginal_means(fit, "cond").scale.link == "logit"
    assert rlmem.marginal_means(fit, "cond", scale="response").scale.link == "identity"


def test_what_is_computed_from_an_unconverged_fit_says_so(monkeypatch):
    monkeypatch.setattr(optimiser.Search, "climb", lambda self, target: False)
    fit = rlmem.mixed_model("binomial ~ x + cond + (x | id)", study(), "binomial")
    for result in (fit, rlmem.marginal_means(fit, "cond"), rlmem.explained_variance(fit)):
        assert result.unconverged and "not converged" in result.caveats[0]
        assert set(result.caveats) <= set(result.notes)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("mixed_model", {"formula": "y ~ x"}, "no random term"),
        ("mixed_model", {"formula": "y ~ (1 | id)", "family": "binomal"}, "binomial"),
        ("mixed_model", {"formula": "y ~ (1 | id)", "order": [1, 2]}, "ordinal"),
        ("mixed_model", {"formula": "y ~ (1 | id)", "ar1": "trial"}, "ar1"),
        ("power", {"people": 1_000_000_000}, "people"),
        ("power", {"people": 100_000, "trials": 100_000}, "at most"),
        ("power", {"effect": []}, "effect"),
        ("power", {"alpha": 5}, "alpha"),
        ("parametric_bootstrap", {"resamples": -1}, "resamples"),
        ("compare_models", {"resamples": -1}, "resamples"),
        ("permutation_test", {"permutations": 3}, "permutations"),
        ("permutation_test", {"seed": -1}, "seed"),
        ("marginal_means", {"adjust": "tukey"}, "pairwise"),
        ("marginal_means", {"weights": "equl"}, "equal"),
        ("marginal_contrasts", {"reference": "a"}, "reference"),
        ("simple_slopes", {"at": [1]}, "at:"),
    ],
)
def test_a_bad_setting_is_refused_without_data(kind, arguments, message):
    getattr(rlmem, kind)
    with pytest.raises(rlmem.RlmemError, match=message):
        ANALYSES[kind].require_settings(arguments)
