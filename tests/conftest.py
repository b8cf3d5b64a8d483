"""Fixtures for what a fresh clone may lack: the real data, R and a browser."""

import os
from pathlib import Path

import pytest

from needs import lacking

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder with the authors' data (`data/`) and R's answers on them (`reference/`)."""
    folder = Path(os.environ.get("RLMEM_SHARED", REPOSITORY.parent / "shared"))
    if not (folder / "data").is_dir():
        lacking("the authors' data are not ours to ship; set RLMEM_SHARED to a folder that holds them")
    return folder
