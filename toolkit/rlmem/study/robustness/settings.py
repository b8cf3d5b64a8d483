"""Laying an alternative's settings over a study.

A part that is changed is handled as the plain table of its file. Nothing is changed in place, so specifications share
all other parts.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.specs import Part
from rlmem.formula import parse_formula
from rlmem.formula.syntax import Node

Content = dict[str, Any]
Key = tuple[str, ...]

PARTS = ("tables", "joins", "fits", "analyses", "task", "tasks")
FORMULA_PARTS = ("response", "fixed", "random")
MOST_NESTING = 10


class Unset:
    """The value of a key that an alternative removes."""


def settings_of(alternative: Mapping[str, Any]) -> dict[Key, Any]:
    """Each key that the alternative sets or removes, as a path."""
    for name in alternative:
        require_choice("an alternative's keys", name, (*PARTS, "term", "unset"))
    settings = dict(_leaves({key: value for key, value in alternative.items() if key != "unset"}, ()))
    removed = alternative.get("unset", [])
    for name in removed if isinstance(removed, list | tuple) else [removed]:
        if not isinstance(name, str) or name.partition(".")[0] not in PARTS:
            raise RlmemError(f'unset lists keys of the study, such as "analyses.memory.where", not {name!r}.')
        settings[tuple(name.split("."))] = Unset
    for key, value in settings.items():
        if key[0] in PARTS and len(key) < 2:
            raise RlmemError(f'"{key[0]}" cannot be replaced as a whole. Name a key within it.')
        if key[0] == "term" and (len(key) > 1 or not isinstance(value, str)):
            raise RlmemError("term must be text.")
    return settings


def _leaves(table: Mapping[str, Any], above: Key) -> Iterator[tuple[Key, Any]]:
    if len(above) > MOST_NESTING:
        raise RlmemError("it is nested too deeply for a setting.")
    for name, value in table.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, (*above, name))
        else:
            yield (*above, name), value


def with_setting(content: Content, key: Key, value: Any) -> Content:
    def changed(table: Any, depth: int) -> Content:
        table, name, rest = _as_table(table), key[depth], key[depth + 1 :]
        if name == "formula" and depth == 2 and rest and key[0] == "analyses":
            table[name] = _with_formula_part(table.get(name), ".".join(rest), "" if value is Unset else value)
        elif value is Unset and name not in table:
            raise RlmemError(f'unset: the study does not set "{".".join(key)}".')
        elif rest:
            table[name] = changed(table.get(name), depth + 1)
        elif value is Unset:
            del table[name]
        else:
            table[name] = value
        return table

    return changed(content, 0)


def _as_table(value: object) -> Content:
    if isinstance(value, Part):
        return value.model_dump(by_alias=True, exclude_unset=True)
    return dict(value) if isinstance(value, dict) else {}


def _with_formula_part(formula: Any, part: str, text: Any) -> str:
    """The formula with another response, other fixed effects or other random effects."""
    require_choice("formula", part, FORMULA_PARTS)
    if not isinstance(formula, str) or not isinstance(text, str):
        raise RlmemError(f"formula.{part} must be text, and needs an analysis that has a formula.")
    parsed = parse_formula(formula)
    summands = _summands(parsed.tree.parts[-1])
    parts = {
        "response": parsed.response.text if parsed.response else "",
        "fixed": " ".join(f"{sign} {node.text}" for sign, node in summands if not _is_random(node)).removeprefix("+ "),
        "random": " + ".join(node.text for _, node in summands if _is_random(node)),
        part: text.strip(),
    }
    if parse_formula(f"~ {parts['fixed'] or 1}").random:
        raise RlmemError("formula.fixed cannot hold a random effect. Put those in formula.random.")
    if parts["random"] and not all(
        _is_random(node) for _, node in _summands(parse_formula(f"~ {parts['random']}").tree.parts[-1])
    ):
        raise RlmemError('formula.random can hold only terms with a bar, such as "(1 + x | id)".')
    return f"{parts['response']} ~ {' + '.join(filter(None, [parts['fixed'] or '1', parts['random']]))}"


def _summands(node: Node) -> list[tuple[str, Node]]:
    if node.is_operator("+", "-") and len(node.parts) == 2:
        return [*_summands(node.parts[0]), (node.value, node.parts[1])]
    return [("+", node)]


def _is_random(node: Node) -> bool:
    return node.without_brackets().is_operator("|", "||") or node.is_call("diag", "us")


def place_of(key: Key) -> str:
    """The table, task, fit or analysis that a key belongs to, such as `analyses.memory`."""
    return key[0] if key[0] in ("task", "term") else ".".join(key[:2])
