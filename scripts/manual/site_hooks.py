"""MkDocs hooks. They bring the README, the changelog and the reports into the site, and mend the links to them."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
FROM_ROOT = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "CITATION.cff", "data/README.md"]


def on_files(files: Files, config: Any) -> Files:
    reports = [f"reports/{report.name}" for report in (ROOT / "reports").glob("*.html")]
    for name in [*FROM_ROOT, *reports]:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    # In a table, GitHub needs a backslash before a bar in code, and MkDocs would show that backslash.
    markdown = re.sub(r"(?m)^\|.*", lambda row: re.sub(r"`[^`]*`", _plain_bars, row[0]), markdown)
    # In the site, the files of docs/ lie beside those of the root.
    if page.file.src_uri in FROM_ROOT:
        return markdown.replace("](docs/", "](")
    return markdown if "/" in page.file.src_uri else markdown.replace("](../", "](")


def _plain_bars(code: re.Match[str]) -> str:
    return code[0].replace(r"\|", "|")
