"""A docstring may describe several arguments in one entry, as `people, trials: ...`. This keeps that entry whole."""

import re
from typing import Any

import griffe

NO_BREAK_SPACE = "\u00a0"  # after a plain space, Griffe would read the second name as a type


class SharedEntries(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is not None:
            obj.docstring.value = re.sub(
                r"(?m)^    \w+(, \w+)+:",
                lambda names: names[0].replace(", ", f",{NO_BREAK_SPACE}"),
                obj.docstring.value,
            )
