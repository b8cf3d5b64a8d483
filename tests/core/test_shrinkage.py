"""Estimates that were shrunk within cells are not tested between them."""

import numpy as np
import pandas as pd
import pytest

import rlmem


@pytest.fixture
def people():
    random, late = np.random.default_rng(0), np.arange(40) >= 20
    table = pd.DataFrame({"group": np.where(late, "old", "young"), "age": 20 + 40 * late + random.normal(size=40)})
    table = table.assign(alpha=0.3 + 0.05 * late + random.normal(0, 0.01, 40), score=random.normal(size=40))
    return table.assign(
        alpha_hdi_low=0.1, log_alpha=np.log(table.alpha), shrunk_within=np.where(late, "cell 1", "cell 2")
    )


@pytest.mark.parametrize(
    "test",
    [
        lambda data: rlmem.t_test(data, "alpha", group="group"),
        lambda data: rlmem.rank_test(data, "log_alpha", group="group"),
        lambda data: rlmem.correlation(data, "age", "alpha"),
        lambda data: rlmem.regression("log(alpha) ~ group + score", data),
    ],
)
def test_a_test_between_the_cells_is_refused_unless_the_mark_is_removed(people, test):
    with pytest.raises(rlmem.RlmemError, match="differences"):
        test(people)
    assert test(people.drop(columns="shrunk_within")).table.p.min() < 0.001


def test_other_analyses_of_the_table_go_ahead(people):
    results = [
        rlmem.t_test(people, "score", group="group"),
        rlmem.describe(people, ["alpha", "age"]),
        rlmem.correlation(people, "alpha", "score"),
        rlmem.correlation(people, "alpha", "age", covariates="group"),
        rlmem.correlation(people[people.group == "old"], "alpha", "age"),
        rlmem.regression("score ~ alpha + group", people),
    ]
    assert all(len(result.table) for result in results)
