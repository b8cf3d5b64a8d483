"""Run the manual's examples, and write what they print and draw into its pages and docs/images.

python scripts/make_manual.py                  every page, the gallery of models, and the picture of a report
python scripts/make_manual.py docs/data.md     only these pages
python scripts/make_manual.py --data           first simulate the files in docs/example again

Read the changes with `git diff`: the sentences around an output may speak of its numbers.
"""

import argparse
import os
import tempfile
from pathlib import Path

from manual import pictures
from manual.example_data import write_example_data
from manual.pages import DOCS, ENVIRONMENT, PAGES, ROOT, run_page


def refresh(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        outcomes = list(run_page(page, Path(folder)))
    for outcome in reversed(outcomes):  # from the end, so that the earlier places stay valid
        example = outcome.example
        if example.shown is not None:
            text = text[: example.span[0]] + outcome.printed + text[example.span[1] :]
        if example.image:
            pictures.save_figure(outcome.value, page.parent / example.image)
    page.write_text(text, encoding="utf-8", newline="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", nargs="*", type=Path)
    parser.add_argument("--data", action="store_true")
    arguments = parser.parse_args()
    os.environ |= ENVIRONMENT
    if arguments.data:
        write_example_data(DOCS / "example")
    for page in arguments.pages or PAGES:
        print(page.name, flush=True)
        refresh(page.resolve())
    if not arguments.pages:
        pictures.draw_learners(DOCS / "images")
        pictures.photograph(ROOT / "reports/rosenbaum2022.html", DOCS / "report.png")


if __name__ == "__main__":
    main()
