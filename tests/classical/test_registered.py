"""What each classical analysis says of its result, and the settings that it refuses without data."""

import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.core.registry import ANALYSES
from rlmem.core.result import Scale
from rlmem.core.wording import rename_values

MARK = "zq"


@pytest.fixture
def data():
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(160, 3)), columns=["x", "m", "y"])
    person = np.arange(160) // 20
    return data.assign(id=[f"{MARK}{each}" for each in person], person=person, half=np.tile(["a", "b"], 80))


def two_ids(data):
    return data.assign(id=np.where(data.person < 4, "zq1", "zq2"))


def unmentioned(result):
    """Its text and names, less whatever a report is told of: mentions, named values and the ID column itself."""
    tables = [table.drop(columns="id", errors="ignore") for table in (result.table, *result.details.values())]
    cells = [cell for table in tables for cell in [*table.columns, *table.to_numpy().ravel()]]
    text = "\n".join(map(str, [result.method, *result.notes, *result.summary.values(), *cells]))
    for mention in sorted(result.mentions, key=lambda mention: -len(mention.text)):
        if mention.column == "id":
            text = text.replace(mention.text, "anon".join(mention.parts[::2]))
    return rename_values(text, lambda column, values: ["anon"] if column == "id" else values)


@pytest.mark.parametrize(
    "analyse",
    [
        lambda data: rlmem.t_test(data, "y", group="id", levels=["zq3", "zq1"]),
        lambda data: rlmem.signed_rank_test(data.assign(t=data.index % 20)[:40], "y", group="id", participant="t"),
        lambda data: rlmem.rank_test(data, "y", group="id"),
        lambda data: rlmem.describe(data, "id", by="half"),
        lambda data: rlmem.regression("y ~ x * id + I(id == 'zq2')", data),
        lambda data: rlmem.regression("y ~ relevel(factor(id), ref = 'zq4')", data),
        lambda data: rlmem.regression("y ~ ifelse(x > 0, id, 'zq0')", data),
        lambda data: rlmem.two_lines("y ~ x + I(id %in% c('zq1', 'zq5'))", data),
        lambda data: rlmem.compare_regressions([rlmem.regression(f"y ~ {x} + I(id != 'zq1')", data) for x in "1x"]),
        lambda data: rlmem.mediation(two_ids(data).drop(columns="person"), "id", "m", "y", resamples=100),
        lambda data: rlmem.mediation(two_ids(data), "x", "m", "y", group="person", moderator="id"),
        lambda data: rlmem.mediation(two_ids(data), "x", "m", "y", group="person", covariates="id"),
    ],
)
def test_every_value_that_a_result_spells_out_is_mentioned(data, analyse):
    result = analyse(data)
    assert MARK in repr(result) + str(result.details)
    assert MARK not in unmentioned(result)


def test_a_result_states_its_scale_and_its_ids(data):
    paired = rlmem.t_test(data, "y", group="half", participant="id")
    assert (paired.scale, paired.id_columns) == (Scale(estimate="M difference", statistic="t"), ("id",))
    assert rlmem.rank_test(data, "y", group="id").scale.statistic == "H"
    assert rlmem.correlation(data, "x", "y", method="spearman").scale.estimate == "rs"
    assert rlmem.regression("y ~ x", data).scale == Scale(coefficients=True)
    assert rlmem.mediation(data, "x", "m", "y", group="id").id_columns == ("id",)


PATHS = {"x": "x", "m": "m", "y": "y"}


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("t_test", {"columns": "y", "resamples": -1}, "resamples"),
        ("t_test", {"columns": "y", "seed": -1}, "seed"),
        ("t_test", {"columns": "y", "mu": "0"}, "mu"),
        ("t_test", {"columns": "y", "equal_variances": True}, "independent groups"),
        ("t_test", {"columns": "y", "group": "g", "levels": [1, 2, 3]}, "compares two"),
        ("signed_rank_test", {"columns": ["a", "b", "c"]}, "columns"),
        ("rank_test", {"columns": "y", "group": "g", "levels": [1, 1]}, "different levels"),
        ("correlation", {"x": "x", "y": "y", "by": "x"}, "named twice"),
        ("correlation", {"x": "x", "y": "y", "method": "kendall"}, "method"),
        ("compare_correlations", {"x": "x", "y": "y"}, "two columns"),
        ("describe", {"columns": []}, "at least one"),
        ("d_prime", {"participant": "id", "item": "old", "response": "old"}, "named twice"),
        ("regression", {"formula": "y ~ x + (1 | id)"}, "no random terms"),
        ("regression", {"formula": "y ~ lg(x)"}, "not available"),
        ("regression", {"formula": "y ~ 0"}, "nothing to estimate"),
        ("regression", {"formula": "y ~ g", "contrasts": {"g": "summ"}}, "contrasts"),
        ("regression", {"formula": "y ~ g", "reference": "a"}, "name the predictor"),
        ("two_lines", {"formula": "y ~ x + I(x^2)"}, "remove"),
        ("mediation", PATHS | {"resamples": 10**9}, "resamples"),
        ("mediation", PATHS | {"group": "id", "resamples": 500}, "draws none"),
        ("mediation", PATHS | {"ranks": "z"}, "ranks"),
        ("mediation", PATHS | {"jobs": 0}, "jobs"),
        ("mediation", PATHS | {"moderator": "age"}, "multilevel"),
    ],
)
def test_a_bad_setting_is_refused_without_data(kind, settings, message):
    getattr(rlmem, kind)  # loads and registers it
    with pytest.raises(rlmem.RlmemError, match=message):
        ANALYSES[kind].require_settings(settings)
