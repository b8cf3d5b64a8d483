import pytest

import rlmem
from lab import edit


def test_a_no_break_space_is_named(lab):
    edit(lab / "study.toml", "title = ", "title =\xa0")
    with pytest.raises(rlmem.RlmemError, match="is a no-break space"):
        rlmem.run_study(lab / "study.toml")
