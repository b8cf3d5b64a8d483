"""The classic datasets of R's packages, against the answers that scripts/reference_r_datasets.R stored."""

import json
from pathlib import Path

import pandas as pd
import pytest

import rlmem
from mixed.studies import assert_agrees

R = json.loads(Path(__file__).with_name("r_datasets.json").read_bytes())


@pytest.mark.parametrize("name", R["models"])
def test_mixed_models_and_their_type_iii_tests(r_dataset, name):
    case = R["models"][name]
    fit = rlmem.mixed_model(data=r_dataset(case["dataset"]), **{"inference": "classic"} | case["arguments"])
    assert_agrees(fit, case)
    if expected := case.get("anova"):
        for each in (fit, fit.refit(contrasts="treatment")):
            ours = rlmem.anova(each, test=expected["test"]).table
            assert ours["term"].tolist() == expected["term"]
            assert ours["statistic"].tolist() == pytest.approx(expected["statistic"], rel=0.01)
            assert ours["p"].tolist() == pytest.approx(expected["p"], rel=0.01)


def test_the_textbook_anova_of_maxwell_and_delaney(r_dataset):
    result = rlmem.repeated_anova(r_dataset("md121"), "rt", participant="id", within=["angle", "noise"])
    expected = pd.DataFrame(R["maxwell_delaney"])[list(result.table)]
    pd.testing.assert_frame_equal(result.table, expected, rtol=1e-7, atol=0)
