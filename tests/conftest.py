"""Fixtures for what a fresh clone may lack: the real data, R and a browser."""

import os
import shutil
from pathlib import Path

import pytest

from lab import make_lab
from needs import lacking

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder with the authors' data (`data/`) and R's answers on them (`reference/`)."""
    folder = Path(os.environ.get("RLMEM_SHARED", REPOSITORY.parent / "shared"))
    if not (folder / "data").is_dir():
        reason = "the authors' data are not ours to ship; set RLMEM_SHARED to a folder that holds them"
        (pytest.skip if os.environ.get("RLMEM_WITHOUT_DATA") else lacking)(reason)
    return folder


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        lacking("the report is tested in Chromium, which is not on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def lab(tmp_path):
    """A small study's folder: raw files and study.toml."""
    return make_lab(tmp_path / "my lab")
