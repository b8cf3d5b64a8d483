"""Our docstrings are prose in two places where Griffe expects a name and a type. This keeps it from parsing them."""

import re
import textwrap
from typing import Any

import griffe

NO_BREAK_SPACE = "\u00a0"  # after a plain space, Griffe would read the second name as a type


class ProseEntries(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is not None:
            text = re.sub(r"(?m)^    \w+(, \w+)+:", _shared_entry, obj.docstring.value)
            obj.docstring.value = re.sub(r"(?m)^Returns:\n((?:    .*\n?|\n)+)", _returns, text)


def _shared_entry(names: re.Match[str]) -> str:
    """One entry may describe several arguments, as `people, trials: ...`."""
    return names[0].replace(", ", f",{NO_BREAK_SPACE}")


def _returns(section: re.Match[str]) -> str:
    """Plain paragraphs, with a new one wherever a line starts on another of the result's tables."""
    return "**Returns:**\n\n" + textwrap.dedent(section[1]).replace(".\n`details[", ".\n\n`details[")
