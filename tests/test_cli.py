import shutil
import subprocess
import sys

import pytest

from lab import command, contents, edit

BAD_INPUTS = {
    "missing file": ("study.toml", "raw/memory.csv", "raw/gone.csv", "gone.csv"),
    "missing column": ("raw/memory.csv", "old", "seen", '"old"'),
    "unknown key": ("study.toml", "family", "famly", "famly"),
    "repeated trial": ("raw/learning_boris.csv", "boris,7,", "boris,6,", "boris"),
    "outcome not binary": ("raw/memory.csv", ",1,0.", ",2,0.", "old"),
}


def test_bad_input_gets_one_message_and_leaves_earlier_outputs_whole(lab):
    assert command("run", lab / "study.toml").returncode == 0
    before = contents(lab / "rlmem-study")
    for file, old, new, named in BAD_INPUTS.values():
        good = (lab / file).read_bytes()
        edit(lab / file, old, new)
        run = command("run", lab / "study.toml")
        assert run.returncode == 2
        assert run.stderr.startswith("Error: ")
        message, *rest = run.stderr.splitlines()
        assert named in message
        # After a fit has finished, further lines say what else is missing and where the fit is.
        assert all("not computed" in line or "unfinished, beside" in line for line in rest)
        after = contents(lab / "rlmem-study")
        assert {name: file for name, file in after.items() if not name.startswith("unfinished/")} == before
        (lab / file).write_bytes(good)
        shutil.rmtree(lab / "rlmem-study/unfinished", ignore_errors=True)  # or the next run would keep it, and say so


@pytest.mark.parametrize("module", ["rlmem", "rlmem.cli"])
def test_importing_loads_nothing_heavy(module):
    code = f"import sys, {module}; sys.exit(bool({{'numpy', 'pandas', 'numba', 'pydantic'}} & sys.modules.keys()))"
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_an_unknown_paper_is_refused_with_the_known_ones():
    run = command("reproduce", "rosenbaum")
    assert run.returncode == 2
    assert 'Did you mean "rosenbaum2022"' in run.stderr
