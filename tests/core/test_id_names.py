import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlmem
from rlmem.report.privacy import shareable

PERSON = np.arange(200) // 20
TRIALS = pd.DataFrame({"group": PERSON % 2, "rt": np.random.default_rng(0).normal(PERSON % 3)})
NAMES = ["child", "Infant", "ID_child", "student", "ResponseId", "response_id", "workerId", "PROLIFIC_PID", "anonID"]
NAMES += ["particip_code"]


@pytest.mark.parametrize("name", NAMES)
def test_people_are_found_counted_and_hidden(name):
    data = TRIALS.assign(**{name: [f"R_2x{number}Kq" for number in PERSON]})
    means = data.groupby(["group", name]).rt.mean()
    expected = stats.ttest_ind(means[0], means[1], equal_var=False).pvalue
    assert rlmem.t_test(data, "rt", group="group").table.p[0] == pytest.approx(expected)
    report = shareable(rlmem.make_report({"means": rlmem.describe(data, "rt", by=name)}))
    assert "R_2x" not in repr(next(iter(report.entries.values())).result)


@pytest.mark.parametrize(("name", "levels"), [("child", 2), ("patient", 2), ("response_id", 4), ("kids", 4)])
def test_a_group_a_button_or_a_count_is_nobody(name, levels):
    data = TRIALS.assign(**{name: np.arange(200) % levels})
    assert rlmem.regression("rt ~ group", data).table.df[1] == 198
    assert rlmem.regression("rt ~ group", data.assign(subject=PERSON)).summary["participants"] == 10
