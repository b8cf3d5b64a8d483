import os

import pytest


def lacking(reason):
    """Skip a test whose outside material is absent. CI provides all of it, so there this is a failure."""
    if os.environ.get("RLMEM_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)
