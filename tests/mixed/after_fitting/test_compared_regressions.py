"""`compare_models` names the test that it made."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlmem
from rlmem.report.text import sentences

PERSON, RANDOM = np.arange(240) // 20, np.random.default_rng(2)
ROWS = pd.DataFrame(
    {"id": PERSON, "group": (PERSON % 3).astype(str), "y": RANDOM.normal(RANDOM.normal(size=12)[PERSON])}
)
ROWS["group"] = "g" + ROWS.group


def pair(**settings):
    return {
        "none": rlmem.regression("y ~ 1", ROWS, **settings),
        "group": rlmem.regression("y ~ group", ROWS, **settings),
    }


def test_independent_rows_get_the_f_of_an_anova():
    result = rlmem.compare_models(pair(participant=False))
    expected = stats.f_oneway(*(own.y for _, own in ROWS.groupby("group")))
    assert list(result.table.loc[1, ["statistic", "df", "df2", "p"]]) == pytest.approx(
        [expected[0], 2, 237, expected[1]]
    )
    assert result.summary["best_by_aic"] == "group"


def test_clustered_rows_get_their_own_f_and_no_criterion():
    result = rlmem.compare_models(pair())
    row = result.table.iloc[1]
    assert row.p == pytest.approx(stats.f.sf(row.statistic, row.df, row.df2))
    assert row.df2 < 12
    assert sentences.test_text(result, row).startswith("F(2, ")
    assert 'clustered by "id"' in result.method
    assert "Likelihood" not in result.method
    assert result.table.aic.isna().all()
    assert "best_by_aic" not in result.summary


def test_each_row_of_a_mixed_set_names_its_statistic():
    result = rlmem.compare_models(pair() | {"mixed": rlmem.mixed_model("y ~ group + (1 | id)", ROWS)})
    assert [sentences.test_text(result, result.table.iloc[row])[:3] for row in (1, 2)] == ["F(2", "χ²("]
