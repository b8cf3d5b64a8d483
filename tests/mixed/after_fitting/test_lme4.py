"""The second engine. Tests that need R run in the environment that environment.yml builds."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

import rlmem
from after_fitting import FOLDER, R, fitted, table
from needs import lacking
from rlmem.mixed.lme4 import bridge as lme4


@pytest.fixture
def with_r():
    if find_spec("pymer4") is None:
        lacking("engine='lme4' needs R and pymer4; see environment.yml")


def assert_same_fit(theirs, ours):
    assert theirs.table["term"].tolist() == ours.table["term"].tolist()
    assert (np.abs(theirs.table["estimate"] - ours.table["estimate"]) < 0.02 * ours.table["se"]).all()
    for column in ("se", "df"):
        assert theirs.table[column].tolist() == pytest.approx(ours.table[column].tolist(), rel=0.01)
    assert theirs.summary == pytest.approx(ours.summary | {"engine": "lme4"}, abs=0.01)
    assert list(theirs.details) == list(ours.details)
    for name, detail in ours.details.items():
        pd.testing.assert_frame_equal(theirs.details[name], detail, rtol=0.01, atol=0.005)


@pytest.mark.usefixtures("with_r")
@pytest.mark.parametrize("name", [name for name, model in R["models"].items() if model["family"] != "ordinal"])
def test_same_result_as_the_native_engine(name):
    assert_same_fit(fitted(name, engine="lme4"), fitted(name))


@pytest.mark.usefixtures("with_r")
@pytest.mark.parametrize("name", ["logit", "rate"])
def test_quadrature_gives_the_whole_likelihood(name):
    assert_same_fit(fitted(name, engine="lme4", quadrature=15), fitted(name, quadrature=15))


@pytest.mark.usefixtures("with_r")
@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("cbind(wins, tries - wins) ~ x + (1 | id)", {"family": "binomial", "quadrature": 15, "inference": "classic"}),
        ("y ~ x + (x || id) + (1 | item)", {"contrasts": "sum"}),
        ("y ~ cond + x + (x | id)", {"weights": "minutes"}),
        ("errors ~ x + (1 | id)", {"family": "poisson", "weights": "period", "inference": "classic"}),
        ("y ~ cond + (1 | group/id)", {"reference": {"cond": "c"}, "reml": False}),
        ("hit ~ I(x * 1e5 + 1e7) + (1 | id)", {"family": "binomial", "success": 0}),
    ],
)
def test_options_reach_r(formula, arguments):
    assert_same_fit(*(rlmem.mixed_model(formula, table(), engine=engine, **arguments) for engine in ("lme4", "native")))


@pytest.mark.usefixtures("with_r")
def test_two_bars_on_a_factor_mean_the_same_but_lme4_has_no_se_for_an_effect_that_spans_terms():
    theirs, ours = (rlmem.mixed_model("y ~ cond + (cond || id)", table(), engine=each) for each in ("lme4", "native"))
    assert theirs.summary["loglik"] == pytest.approx(ours.summary["loglik"], abs=0.01)
    expected = ours.details["by_id"].eval("se = se.where(term != '(Intercept)')", engine="python")
    pd.testing.assert_frame_equal(theirs.details["by_id"], expected, rtol=0.01, atol=0.005)


@pytest.mark.usefixtures("with_r")
def test_a_large_fit_keeps_its_hessian():
    """Above 10,000 rows lme4 would by default treat the variance as known, which makes the SEs too small."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(10_200) // 6, "x": rng.normal(size=10_200)})
    data["hit"] = rng.logistic(size=10_200) < 2 * data["x"] + rng.normal(0, 2, 1700)[data["id"]]
    both = rlmem.compare_engines(rlmem.mixed_model("hit ~ x + (1 | id)", data, "binomial"))
    assert both.summary["agree"]
    assert "as known" not in " ".join(both.notes)


@pytest.mark.usefixtures("with_r")
def test_a_singular_fit_is_converged_and_explains_its_standard_errors():
    data = pd.DataFrame({"id": np.repeat(range(10), 8), "x": [0, 1] * 40, "hit": [1, 1, 0, 1, 0, 1, 0, 0] * 10})
    fit = rlmem.mixed_model("hit ~ x + (1 | id)", data, "binomial", engine="lme4")
    assert fit.table["estimate"][1] == pytest.approx(2 * np.log(3), abs=1e-4)
    assert (fit.summary["singular"], fit.summary["converged"]) == (True, True)
    assert "treats the variances as known" in rlmem.compare_engines(fit).notes[-1]


@pytest.mark.usefixtures("with_r")
def test_names_and_cells_never_reach_r(monkeypatch, capfd):
    sent, ask = [], lme4._ask_r
    monkeypatch.setattr(lme4, "_ask_r", lambda *arguments: sent.append(arguments) or ask(*arguments))
    data = table().rename(columns={"x": "stop('x')"}).replace({"cond": {"b": 'q")'}})
    with ThreadPoolExecutor(1) as thread:
        fit = thread.submit(rlmem.mixed_model, "y ~ scale(`stop('x')`) + cond + (1 | id)", data, engine="lme4").result()
    assert fit.table["term"].tolist() == ["(Intercept)", "scale(`stop('x')`)", "condc", 'condq")']
    assert sent[0][0] == "y0 ~ 0 + x0 + x1 + x2 + x3 + (0 + z0_0 | g0)"
    assert all(column.dtype.kind in "if" for column in sent[0][1].values())
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("with_r")
def test_what_follows_a_fit_works_with_either_engine():
    theirs, ours = fitted("linear", engine="lme4"), fitted("linear")
    for analysis in (
        lambda fit: rlmem.marginal_contrasts(fit, "cond").table,
        lambda fit: fit.predict(conditional=True),
    ):
        pd.testing.assert_frame_equal(analysis(theirs), analysis(ours), rtol=1e-3, atol=1e-4)
    for fit in (theirs, ours):
        both = rlmem.compare_engines(fit)
        assert both.summary["agree"]
        assert both.table["se_lme4"].tolist() == pytest.approx(theirs.table["se"].tolist(), rel=1e-9)
        assert both.table["estimate_native"].tolist() == ours.table["estimate"].tolist()


@pytest.mark.usefixtures("with_r")
def test_the_papers_model(shared):
    folder = shared / "reference" / "mixed"
    case, expected = (
        json.loads((folder / "cases.json").read_text())[0],
        json.loads((folder / "expected.json").read_text()),
    )
    data = pd.read_csv(folder / case["data"])
    fit = rlmem.mixed_model(case["formula"], data, "binomial", inference="classic", engine="lme4")
    assert fit.table["se"].tolist() == pytest.approx(expected[case["name"]]["se"], rel=0.002)
    assert fit.summary["loglik"] == pytest.approx(expected[case["name"]]["loglik"], abs=0.01)
    assert fit.summary["converged"]


@pytest.mark.usefixtures("with_r")
def test_a_worker_of_the_users_pool_gets_an_r_of_its_own():
    script = f"""
import functools, multiprocessing, pandas, rlmem
data = pandas.read_csv({str(FOLDER / "table.csv")!r})
fit = functools.partial(rlmem.mixed_model, data=data, engine="lme4")
before = fit("y ~ x + (1 | id)")
with multiprocessing.Pool(1) as pool:
    inside = pool.apply(fit, ["y ~ x + (1 | id)"])
print(before.summary == inside.summary == fit("y ~ x + (1 | id)").summary)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert (run.stdout, run.stderr) == ("True\n", "")


@pytest.mark.usefixtures("with_r")
def test_a_broken_r_gives_a_message_and_a_clean_exit(tmp_path):
    script = f"""
import pandas, rlmem
try:
    rlmem.mixed_model("y ~ x + (1 | id)", pandas.read_csv({str(FOLDER / "table.csv")!r}), engine="lme4")
except rlmem.RlmemError as error:
    print(error)
"""
    environment = os.environ | {"R_HOME": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert "environment.yml" in run.stdout
    assert run.stderr == ""


def test_what_lme4_cannot_fit_is_refused():
    with pytest.raises(rlmem.RlmemError, match="lme4 cannot fit ordinal"):
        rlmem.compare_engines(fitted("ordinal"))
    with pytest.raises(rlmem.RlmemError, match=r"lme4 cannot fit AR\(1\)"):
        rlmem.mixed_model("y ~ x + (1 | id)", table(), ar1=("item", "id"), engine="lme4")


def test_without_r_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(lme4, "find_spec", lambda name: None)
    with pytest.raises(rlmem.RlmemError, match=r"environment\.yml"):
        rlmem.compare_engines(fitted("logit"))
