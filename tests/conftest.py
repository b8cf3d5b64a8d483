"""Fixtures for what a fresh clone may lack: the real data, R and a browser."""

import gc
import json
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from lab import make_lab
from needs import lacking

REPOSITORY = Path(__file__).parents[1]
# Compiling and drawing make millions of objects, among which Python would otherwise keep searching for garbage.
gc.set_threshold(100_000)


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


@pytest.fixture(scope="session")
def r_dataset(tmp_path_factory):
    """A function from the name of a dataset in scripts/r_datasets.R to its table, with R's order of levels."""
    rscript = shutil.which("Rscript")
    if rscript is None:
        lacking("this dataset comes with an R package, and Rscript is not on PATH; environment.yml provides both")
    folder = tmp_path_factory.mktemp("r_datasets")
    export = subprocess.run([rscript, REPOSITORY / "scripts/r_datasets.R", folder], capture_output=True, check=False)
    if export.returncode:
        lacking(f"R could not give its datasets; environment.yml lists the packages: {export.stderr!r}")
    levels = json.loads((folder / "levels.json").read_bytes())

    def read(name):
        factors = {column: pd.CategoricalDtype(order) for column, order in levels[name].items()}
        return pd.read_csv(folder / f"{name}.csv", dtype=factors)

    return read


@pytest.hookimpl(tryfirst=True)  # before -m reads the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if {"r_dataset", "with_r"} & set(item.fixturenames):
            item.add_marker("needs_r")
