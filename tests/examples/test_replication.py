"""The example that puts one question to four experiments."""

from pathlib import Path

import rlmem

EXAMPLE = Path(__file__).parents[2] / "examples/replication.toml"


def test_it_names_only_what_the_files_have(shared):
    assert rlmem.check_study(EXAMPLE, data=shared / "data").summary["problems"] == 0
