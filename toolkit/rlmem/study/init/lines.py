"""The lines of a first study file: guesses, and what is left to fill in."""

import json
import re
from typing import NamedTuple

import numpy as np

from rlmem.study.file.schema import UNKNOWN


class Line(NamedTuple):
    key: str
    value: object
    comment: str = ""

    def __str__(self) -> str:
        return f"{self.key} = {toml(self.value)}" + (f"  {comment(self.comment)}" if self.comment else "\n")


def guess(key: str, value: object, meaning: str) -> Line:
    return Line(key, value, f"guess: {meaning}")


def left_open(key: str, question: str) -> Line:
    return Line(key, UNKNOWN, question)


def comment(text: str) -> str:
    """Names of files and columns can hold characters that would end it."""
    return "# " + re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", text) + "\n"


def section(name: str, lines: list[Line]) -> str:
    return f"[{name}]\n" + "".join(map(str, lines))


def toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{key if re.fullmatch('[A-Za-z_]+', key) else toml(key)} = {toml(value[key])}" for key in value)
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str) and re.search(r'["\\]', value) and "'" not in value and value.isprintable():
        return f"'{value}'"
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
