import pandas as pd

import rlmem
from lab import NAMES


def warnings_of(lab):
    table = rlmem.check_study(lab / "study.toml").table
    return [message for message in table.message[table.level == "warning"] if "Most participants" in message]


def test_a_second_attempt_is_pointed_out_and_an_unfinished_one_is_not(lab):
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory[(memory.id != "chen") | (memory.trial < 30)].to_csv(lab / "raw/memory.csv", index=False)
    assert not warnings_of(lab)

    again = memory[memory.id == "chen"].assign(old=lambda t: 1 - t.old, rt=lambda t: t.rt + 0.1)
    pd.concat([memory, again]).to_csv(lab / "raw/memory.csv", index=False)
    (warning,) = warnings_of(lab)
    assert 'have 80 rows, but there are 160 for id "chen"' in warning
    rlmem.save_report(rlmem.run_study(lab / "study.toml", jobs=1), lab / "out")
    page = (lab / "out/report.html").read_text(encoding="utf-8")
    assert "there are 160 for" in page
    assert "chen" not in page


def test_designs_without_a_set_number_of_rows_raise_no_doubt(lab):
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory[memory.trial <= 20 + 5 * memory.id.map(NAMES.index)].to_csv(lab / "raw/memory.csv", index=False)
    assert not warnings_of(lab)
