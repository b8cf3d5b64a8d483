"""The examples in the docs run, and their links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import rlmem

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and page.stem != "tutorial"], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # As a real file, because compiled examples cache beside their source.
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    assert runpy.run_path(str(script), run_name="__main__")


def test_the_study_file_example_runs(lab):
    (lab / "study.toml").write_text(blocks(ROOT / "docs/study-file.md", "toml")[0], encoding="utf-8")
    assert rlmem.run_study(lab / "study.toml")["recognition"].summary["n"] == 960


def test_the_figure_example_runs(lab):
    parts = [blocks(ROOT / "docs" / page, "toml")[0] for page in ("study-file.md", "figures.md")]
    (lab / "study.toml").write_text("\n".join(parts), encoding="utf-8")
    assert len(rlmem.run_study(lab / "study.toml").figures["recognised"].panels) == 2


def test_the_specification_curve_example_runs(lab):
    parts = [blocks(ROOT / "docs" / page, "toml")[0] for page in ("study-file.md", "robustness.md")]
    (lab / "study.toml").write_text("\n".join(parts), encoding="utf-8")
    assert rlmem.specification_curve(lab / "study.toml", jobs=1).table.converged.tolist() == [True] * 8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", re.sub(r"`[^`]*`", "", page.read_text(encoding="utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
