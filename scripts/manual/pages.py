"""The examples on a page of the manual: how they are found, run and compared with what the page shows.

A page's examples run in order, in one namespace, in a copy of docs/example.

- A block whose first line is `# name.toml` or `# name.py` is that file, and `# add to name.toml` adds to it.
- Any other `python` block is run. A `py` block is only shown.
- A `sh` block is run if it has an output. Its lines must be `rlmem` commands.
- A `text` block right after an example is its output.
- An image in images/ right after an example, or after its output, is the figure in the example's last line.
"""

import ast
import contextlib
import io
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rlmem.cli import app
from rlmem.core.console import STILL

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
# One process is cheapest for examples of this size, and a fixed width wraps the commands' help alike everywhere.
ENVIRONMENT = {"LOKY_MAX_CPU_COUNT": "1", "COLUMNS": "100"}

_LINES = r"(?:(?!```).*\n)*"
_EXAMPLE = re.compile(
    rf"^```(?P<language>python|sh|toml)\n(?P<code>{_LINES})```\n"
    rf"(?:\n```text\n(?P<output>{_LINES})```\n)?"
    r"(?:\n!\[[^]]*\]\((?P<image>images/[^)]+)\))?",
    re.MULTILINE,
)
_FILE = re.compile(r"# (?P<adds>add to )?(?P<name>\w+\.(?:toml|py))\n")
_NUMBER = re.compile(r"(-?\d*\.\d+(?:e[-+]?\d+)?)")


@dataclass(frozen=True)
class Example:
    """`span` is where the page holds the `shown` output."""

    language: str
    code: str
    shown: str | None
    span: tuple[int, int]
    image: str | None


@dataclass(frozen=True)
class Outcome:
    """`value` is that of the example's last line."""

    example: Example
    printed: str
    value: Any


def examples_of(page: Path) -> list[Example]:
    return [
        Example(found["language"], found["code"], found["output"], found.span("output"), found["image"])
        for found in _EXAMPLE.finditer(page.read_text(encoding="utf-8"))
    ]


def run_page(page: Path, folder: Path) -> Iterator[Outcome]:
    shutil.copytree(DOCS / "example", folder, dirs_exist_ok=True)
    namespace: dict[str, Any] = {"__name__": "__main__"}
    for number, example in enumerate(examples_of(page)):
        console = io.StringIO()
        wide_tables = pd.option_context("display.width", 120, "display.max_columns", 20)
        with contextlib.chdir(folder), contextlib.redirect_stdout(console), wide_tables:
            value = _run(example, folder / f"example_{number}.py", namespace)
        # Whether a step is slow enough to say so depends on the machine.
        lines = re.sub(rf"(?m)^{STILL} .*\n", "", console.getvalue()).strip("\n").splitlines()
        yield Outcome(example, "".join(f"{line.rstrip()}\n" for line in lines), value)


def same_output(shown: str, printed: str) -> bool:
    """Whether they agree but for spacing, a path's separators, and 2 in the last digit (or 0.1%) of a decimal."""
    ours, theirs = (_NUMBER.split(text.replace("\\", "/")) for text in (shown, printed))
    if [part.split() for part in ours[::2]] != [part.split() for part in theirs[::2]]:
        return False
    return all(abs(float(a) - float(b)) <= _tolerance(a) for a, b in zip(ours[1::2], theirs[1::2], strict=True))


def _tolerance(number: str) -> float:
    digits, _, exponent = number.partition("e")
    last_digit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    return max(2.01 * last_digit, abs(float(number)) / 1000)


def _run(example: Example, script: Path, namespace: dict[str, Any]) -> Any:
    if file := _FILE.match(example.code):
        with Path(file["name"]).open("a" if file["adds"] else "w", encoding="utf-8") as stream:
            stream.write(f"\n{example.code}")
    elif example.language == "python":
        return _run_python(example.code, script, namespace)
    elif example.language == "sh" and example.shown is not None:
        for line in example.code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program != "rlmem" or app(arguments, prog_name="rlmem", standalone_mode=False):
                raise RuntimeError(f"This command of the manual failed: {line}")
    return None


def _run_python(code: str, script: Path, namespace: dict[str, Any]) -> Any:
    script.write_text(code, encoding="utf-8")  # a learning model is compiled from its source file
    module = ast.parse(code)
    last = module.body.pop().value if isinstance(module.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(module, script, "exec"), namespace)
    return eval(compile(ast.fix_missing_locations(ast.Expression(last)), script, "eval"), namespace)
