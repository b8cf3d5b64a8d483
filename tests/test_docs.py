"""The manual's examples print what it shows, its links lead somewhere, and it leaves out no name or key."""

import re
import typing

import pytest
from matplotlib.figure import Figure
from pydantic import BaseModel

import rlmem
from manual.pages import DOCS, ENVIRONMENT, PAGES, ROOT, examples_of, run_page, same_output
from rlmem.cli import app
from rlmem.learning.models.learners import MODELS
from rlmem.report.figures.building import PLOTS
from rlmem.report.text.references import REFERENCES
from rlmem.study.file.schema import Study


def text(*pages):
    return "\n".join((DOCS / page).read_text(encoding="utf-8") for page in pages)


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_examples_print_and_draw_what_the_page_shows(page, tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    for outcome in run_page(page, tmp_path):
        example = outcome.example
        if "--help" in example.code:  # its layout changes with the version of typer
            assert re.findall(r"--\w+", outcome.printed) == re.findall(r"--\w+", example.shown)
        elif example.shown is not None and not same_output(example.shown, outcome.printed):
            assert outcome.printed == example.shown, "If the change is meant, run: python scripts/make_manual.py"
        if example.image:
            assert isinstance(outcome.value, Figure)


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("b   0.513  n=40 out\\a", True),
        ("b 0.516 n=40 out/a", False),
        ("b -0.512 n=40 out/a", False),
        ("b 0.512 n=41 out/a", False),
        ("c 0.512 n=40 out/a", False),
        ("b 0.512 n=40 out/a\nNote: 0.1", False),
    ],
)
def test_an_output_may_differ_only_in_spacing_and_last_digits(printed, same):
    assert same_output("b 0.512 n=40 out/a", printed) == same


def test_every_shown_output_belongs_to_an_example():
    for page in PAGES:
        outputs = [example.shown for example in examples_of(page) if example.shown is not None]
        assert len(outputs) == page.read_text(encoding="utf-8").count("```text\n"), page.name
        assert all(outputs), page.name


def test_links_lead_to_files_and_every_image_is_used():
    linked = set()
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
        targets = re.findall(r"\]\((?!http|#)([^)#]+)", re.sub(r"`[^`]*`", "", page.read_text(encoding="utf-8")))
        linked |= {(page.parent / target).resolve() for target in targets}
    assert [file for file in linked if not file.exists()] == []
    assert {image.resolve() for image in (DOCS / "images").iterdir()} <= linked


def test_the_scripts_and_examples_that_it_names_exist():
    named = re.findall(r"\b(?:scripts|examples|tests|toolkit)/[\w/.]*[\w/]", text(*PAGES, ROOT / "CONTRIBUTING.md"))
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_reference_has_every_public_name_once():
    listed = re.findall(r"^::: rlmem\.(\w+)$", text(*(DOCS / "reference").glob("*.md")), flags=re.MULTILINE)
    assert sorted(listed) == sorted(rlmem.__all__)
    assert [name for name in listed if f"`{name}`" not in text("python.md") or not getattr(rlmem, name).__doc__] == []


def test_every_command_panel_learner_and_cited_work_is_shown():
    expected = {
        "command-line.md": [f"rlmem {command.callback.__name__} --help" for command in app.registered_commands],
        "figures.md": [f"`{kind}`" for kind in PLOTS],
        "gallery-models.md": [f"images/model-{name}.png" for name in MODELS],
        "references.md": [work.title for work in REFERENCES],
    }
    for page, phrases in expected.items():
        flowing = " ".join(text(page).split())
        assert [phrase for phrase in phrases if phrase not in flowing] == [], page


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys_of(field.annotation)
    for argument in typing.get_args(annotation):
        yield from keys_of(argument)


def test_every_key_of_a_study_file_is_described():
    prose = re.sub(r"(?s)```.*?```", "", text("study-file.md", "figures.md", "robustness.md"))
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`]+`", prose))))
    assert set(keys_of(Study)) - words == set()
