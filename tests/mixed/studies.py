"""Small simulated studies, and the comparison with R's answers."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlmem

R_CASES = Path(__file__).with_name("r_cases")


def study(people=12, trials=24, seed=0):
    """People by items, with one linear predictor behind an outcome for each family."""
    generator = np.random.default_rng(seed)
    n = people * trials
    data = pd.DataFrame(
        {
            "id": np.repeat(np.arange(people), trials),
            "trial": np.tile(np.arange(trials), people),
            "x": generator.normal(size=n),
            "w": generator.normal(size=n),
        }
    )
    data["item"] = (data["trial"] + data["id"]) % 8
    data["block"] = 2 * data["trial"] // trials
    data["cond"] = np.array(["a", "b", "c"])[data["trial"] % 3]
    data["group"] = np.where(data["id"] % 2, "patient", "control")
    intercepts, slopes = generator.normal(0, 0.8, (2, people))[:, data["id"]]
    eta = intercepts + (0.5 + 0.7 * slopes) * data["x"] + 0.4 * (data["cond"] == "b")
    eta += generator.normal(0, 0.5, 8)[data["item"]]
    data["gaussian"] = eta + generator.normal(size=n)
    data["binomial"] = (eta + generator.logistic(size=n) > 0).astype(int)
    data["poisson"] = generator.poisson(np.exp(eta / 2))
    data["ordinal"] = np.searchsorted([-1, 0.2, 1.3], eta + generator.logistic(size=n)) + 1
    return data


@cache
def r_case(name):
    """Our fit of a stored case, its data, and R's answer."""
    answer = json.loads((R_CASES / f"{name}.json").read_text())
    data = pd.read_csv(R_CASES / f"{name}.csv")
    return rlmem.mixed_model(data=data, inference="classic", **answer["arguments"]), data, answer


def assert_agrees(fit, answer):
    assert list(fit.table["term"]) == answer["terms"]
    assert fit.summary["n"] == answer["n"]
    assert fit.summary["converged"]
    assert fit.summary["loglik"] == pytest.approx(answer["loglik"], abs=0.01)
    if "aic" in answer:
        parameters = round(answer["aic"] / 2 + answer["loglik"])
        assert fit.summary["bic"] == pytest.approx(answer["aic"] + parameters * (np.log(answer["n"]) - 2), abs=0.02)
    assert (np.abs(fit.table["estimate"] - answer["estimate"]) < 0.02 * np.array(answer["se"])).all()
    assert list(fit.table["se"]) == pytest.approx(answer["se"], rel=0.01)
    sds = fit.details["random"].set_index(["group", "term"])["sd"].to_dict()
    for term in answer["random"]:
        for name, sd in zip(term["terms"], term["sd"], strict=True):
            assert sds[term["group"], name] == pytest.approx(sd, rel=0.01, abs=0.005)
    if "df" in answer:
        assert list(fit.table["df"]) == pytest.approx(answer["df"], rel=0.01)
    for name in {"sigma", "phi"} & set(answer):
        assert fit.summary[name] == pytest.approx(answer[name], rel=0.01)
    assert fit.summary["singular"] == answer.get("singular", False)


def said(fit, words):
    return any(words in note for note in fit.notes)
