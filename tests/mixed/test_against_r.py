"""R's answers, from scripts/fit_mixed.R: on simulated cases, and on the tables of Rosenbaum et al."""

import json

import numpy as np
import pandas as pd
import pytest

import rlmem
from mixed.studies import R_CASES, assert_agrees, r_case

SIMULATED = sorted(path.stem for path in R_CASES.glob("*.json"))
IN_FULL = [name for name in SIMULATED if '"rows"' in (R_CASES / f"{name}.json").read_text()]
MEMORY = ["", "_risky", "_agency", "_four_way", "_utility", "_probit", "_crossed"]
REAL = [
    *(f"exp1_memory{variant}" for variant in MEMORY),
    *("exp2_memory", "exp2_memory_all", "exp1_accuracy", "exp1_rt", "exp1_rt_ml", "exp1_rt_ar1", "exp1_confidence"),
]


def real_case(shared, name, **changes):
    folder = shared / "reference" / "mixed"
    case = next(case for case in json.loads((folder / "cases.json").read_text()) if case["name"] == name)
    data = pd.read_csv(folder / case["data"])
    for column, value in case.get("where", {}).items():
        data = data[data[column] == value]
    arguments = {key: value for key, value in case.items() if key not in ("name", "data", "where")} | changes
    return rlmem.mixed_model(data=data, inference="classic", **arguments), json.loads(
        (folder / "expected.json").read_text()
    )[name]


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_cases(name):
    fit, _, answer = r_case(name)
    assert_agrees(fit, answer)
    assert fit.summary["aic"] == pytest.approx(answer["aic"], abs=0.02)
    correlations = fit.details["correlations"].set_index("group")["correlation"]
    for term in (term for term in answer["random"] if len(term["terms"]) == 2):
        expected = term["covariance"][0][1] / np.prod(term["sd"])
        assert correlations[term["group"]] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("name", REAL)
def test_real_cases(shared, name):
    assert_agrees(*real_case(shared, name))


def test_the_papers_z_allows_for_uncertain_variances(shared):
    assert round(real_case(shared, "exp1_memory")[0].table["statistic"].iloc[-1], 2) == 3.45


@pytest.mark.parametrize(
    ("slopes", "glmmtmb"), [("abs_pe * valence + test_pos", -7358.40), ("abs_pe + test_pos", -7359.94)]
)
def test_no_stop_at_lme4s_false_singular_optimum(shared, slopes, glmmtmb):
    """The log-likelihoods are from scripts/rosenbaum_checks.R."""
    formula = f"old ~ ai * abs_pe * valence + test_pos + age + I(age^2) + fa + (1 + {slopes} | subject)"
    fit = real_case(shared, "exp1_memory_maximal", formula=formula)[0]
    assert fit.summary["converged"]
    assert fit.summary["loglik"] > glmmtmb - 0.005


@pytest.mark.parametrize("name", IN_FULL)
def test_per_level_estimates_match_ranef(name):
    fit, _, answer = r_case(name)
    for group, expected in pd.DataFrame(answer["rows"]["effects"]).groupby("grpvar"):
        table = fit.details[f"by_{group.replace(':', '_')}"]
        table = table.assign(grp=table[group.split(":")].astype(str).agg(":".join, axis=1))
        both = expected.merge(table, on=["grp", "term"], validate="1:1")
        assert len(both) == len(table)
        np.testing.assert_allclose(both["deviation"], both["condval"], atol=1e-3)
        np.testing.assert_allclose(both["se"], both["condsd"], rtol=1e-3)
        fixed = both["term"].map(fit.table.set_index("term")["estimate"])
        np.testing.assert_allclose(both["estimate"], fixed + both["deviation"])


@pytest.mark.parametrize("name", IN_FULL)
def test_fitted_values_and_conditional_predictions(name):
    fit, data, answer = r_case(name)
    rows = answer["rows"]
    np.testing.assert_allclose(fit.fitted(), rows["fitted"], atol=1e-3)
    # For a linear model, lme4 leaves "pearson" residuals in the outcome's units.
    np.testing.assert_allclose(fit.residuals("pearson") * fit.summary.get("sigma", 1), rows["pearson"], atol=1e-3)
    predicted = fit.predict(data, scale="link", conditional=True)
    np.testing.assert_allclose(predicted["estimate"], rows["link"], atol=1e-3)
    # R's values take the variances as known here, which matters a little outside linear models.
    np.testing.assert_allclose(predicted["se"], rows["link_se"], rtol=1e-3 if "sigma" in answer else 0.03)
