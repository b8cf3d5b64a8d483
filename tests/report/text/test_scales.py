"""A sentence or an axis says which scale, coding and event its number is about."""

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import append
from rlmem.report.document import Finding
from rlmem.report.text import sentences
from rlmem.report.text.names import Names
from rlmem.report.text.prose import models


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(1)
    rows = pd.DataFrame({"id": np.repeat(range(20), 40), "cue": ["dull", "bright"] * 400})
    bright = rows.cue == "bright"
    answer = np.where(random.random(800) < np.where(bright, 0.8, 0.5), "hit", "miss")
    return rows.assign(y=100 * bright + random.normal(0, 5, 800) + random.normal(0, 5, 20)[rows.id], answer=answer)


def test_a_sum_coded_coefficient_is_not_told_as_the_whole_difference(data):
    fit = rlmem.mixed_model("y ~ cue + (1 | id)", data, contrasts="sum")
    assert fit.table.estimate[1] == pytest.approx(50, abs=1)
    assert "the coefficient is half of the difference" in models.model(fit, Names({}, fit))[0].text


def test_what_is_computed_from_a_logistic_model_keeps_its_scale_and_event(data):
    fit = rlmem.mixed_model("answer ~ cue + (1 | id)", data, "binomial", success="miss")
    contrast = rlmem.marginal_contrasts(fit, "cue")
    (sentence,) = models.marginal_contrasts(contrast, Names({}, contrast))
    assert "the probability of “miss”" in sentence.text and "difference in log odds" in sentence.text
    assert rlmem.plot(fit, "predictions", x="cue").axes[0].get_ylabel() == "Probability of “miss”"
    assert sentences.judge(Finding("", "", "cuedull"), fit).evidence.startswith('For "dull" against "bright": OR')
    assert "dull vs. bright" in rlmem.plot(fit).axes[0].get_yticklabels()[0].get_text().replace("\n", " ")


def test_the_effect_size_beside_a_t_is_that_of_the_same_test():
    people = pd.DataFrame(np.random.default_rng(2).normal(size=(30, 3)).cumsum(axis=1), columns=["a", "b", "y"])
    fit = rlmem.regression("y ~ a + b", people)
    row = fit.table.iloc[1]
    assert sentences.test_text(fit, row).endswith(f"f² = {row.statistic**2 / row.df:.2f}")


def test_an_id_in_a_rule_does_not_hide_the_rest_of_it(lab):
    append(lab / "study.toml", """[tables.some]\ntable = "memory"\nwhere = 'id != "anna" & trial > 20'""")
    steps = rlmem.run_study(lab / "study.toml").provenance.steps.set_index("step")
    assert steps.note["some"] == (
        "Kept 720 of 960 rows, where trial > 20; dropped 240. "
        "Kept 660 of 720 rows, where a rule that names participants holds; dropped 60. "
        "No row is left of 1 of 12 participants."
    )
