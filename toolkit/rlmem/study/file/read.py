"""Reading a study file, with messages that name the key at fault."""

import functools
import operator
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rlmem.core.errors import RlmemError, suggest
from rlmem.core.problems import Problems
from rlmem.core.specs import Part
from rlmem.data.formats.delimited import decode, plain_text
from rlmem.study.file.schema import FORMAT, UNKNOWN, Study

MOST_BYTES = 2**20


def read_study(path: Path, problems: Problems) -> Study | None:
    """The validated study; nothing in it runs yet. None if `problems` collects, and more than stray keys is wrong."""
    content: Any = None
    with problems.at(""):
        content = _parsed(path)
    if unfinished := list(dict.fromkeys(_left_to_fill_in(content, ""))):
        for place in unfinished:
            problems.add(place, f'it still says "{UNKNOWN}". The comment on that line says what it needs.')
        return None
    while content is not None:
        try:
            return Study.model_validate(content)
        except ValidationError as error:
            # A misspelt key also leaves the right one missing, and is the more useful of the two to hear about.
            unknown = [problem for problem in error.errors() if problem["type"] == "extra_forbidden"]
            for problem in unknown or error.errors():
                problems.add(str(path), described(problem))
            for *parents, key in (problem["loc"] for problem in unknown):
                del functools.reduce(operator.getitem, parents, content)[key]
            content = content if unknown else None
    return None


def _left_to_fill_in(value: object, place: str) -> Iterator[str]:
    if value == UNKNOWN or (isinstance(value, dict) and UNKNOWN in value):
        yield place
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _left_to_fill_in(item, f"{place}.{key}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _left_to_fill_in(item, place)


def _parsed(path: Path) -> dict[str, Any]:
    try:
        content = _content(path)
        if isinstance(base := content.get("extends"), str):
            content = _laid_over(_base_content(path, base), content)
        if isinstance(stated := content.get("format"), int) and stated > FORMAT:
            raise RlmemError(f"it has format {stated}, which needs a newer rlmem.")
    except OSError as error:
        raise RlmemError(f"The study file {path} cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise RlmemError(f"{path} is nested too deeply for a study file.") from None
    except RlmemError as error:
        raise RlmemError(f"{path}: {error}") from None
    return content


def _content(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MOST_BYTES:
        raise RlmemError("it is past the limit of 1 MiB for a study file.")
    text = plain_text(decode(path.read_bytes()))
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise RlmemError(f"it is not valid TOML: {error}.{_faulty_line(text, error)}") from None


def _faulty_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    place = re.search(r"at line (\d+), column \d+\)$", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if not line:
        return ""
    hint = " Write paths with /." if "\\" in line.rstrip("\\") else ""
    if "\xa0" in line:
        hint += r" \xa0 is a no-break space, as web pages have. Type a space in its place."
    return f" That line is {line[:200]!r}.{hint}"


def _base_content(path: Path, name: str) -> dict[str, Any]:
    # In one folder, the paths in both files mean the same.
    base = path.parent / name
    if base.parent != path.parent or not base.is_file():
        raise RlmemError(f'extends: "{name}" must be the name of a study file in the same folder.')
    try:
        content = _content(base)
    except RlmemError as error:
        raise RlmemError(f"extends: {name}: {error}") from None
    if "extends" in content:
        raise RlmemError(f"extends: {name} itself extends a study. Name one that does not.")
    return content


def _laid_over(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Findings and sections follow the base's. Any other key, or named part, takes the place of its namesake."""
    merged = base | own
    for key in base.keys() & own.keys():
        if key in ("findings", "sections") and isinstance(base[key], list) and isinstance(own[key], list):
            merged[key] = base[key] + own[key]
        elif key != "task" and isinstance(base[key], dict) and isinstance(own[key], dict):
            merged[key] = base[key] | own[key]
    return merged


def described(problem: ErrorDetails, part: type[Part] = Study) -> str:
    place = [key for key in problem["loc"] if not re.fullmatch(r"\[key\]|(function-\w+|list|dict)\[.*", str(key))]
    where = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in place).lstrip(".")
    if problem["type"] == "extra_forbidden":
        return f"{where} is an unknown key. {suggest(place[-1], _keys_at(place[:-1], part))}"
    if problem["type"] == "missing":
        return f"{where} is missing."
    if problem["type"] == "string_pattern_mismatch":
        return f"{where}: a name holds up to 64 letters, digits, _ and -."
    reason = problem["msg"].removeprefix("Value error, ")
    found = "" if isinstance(problem["input"], dict) else f", not {problem['input']!r}"
    return f"{where}: {reason}{found}." if where else f"{reason}."


def _keys_at(place: list[int | str], part: type[Part]) -> list[str]:
    steps = iter(place)
    for key in steps:
        field = next(field for name, field in part.model_fields.items() if key == (field.alias or name))
        types: list[Any] = [field.annotation, *get_args(field.annotation)]
        part = types[-1]
        if get_origin(field.annotation) in (dict, list):
            next(steps)  # the name or position within that table or list
    return [field.alias or name for name, field in part.model_fields.items()]
