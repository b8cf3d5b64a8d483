"""Laying an alternative's settings over a study, and finding the parts of it that one analysis needs.

A study is handled here as the plain tables of its file. Nothing is changed in place, so variants share what they can.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from rlmem.core.errors import RlmemError, require_choice
from rlmem.formula import parse_formula
from rlmem.formula.syntax import Node
from rlmem.study.file.schema import DEFAULT_TASK
from rlmem.study.own_code import REFERENCES

Content = dict[str, Any]
Key = tuple[str, ...]

NAMED_PARTS = ("tables", "joins", "fits", "analyses")
PARTS = (*NAMED_PARTS, "task", "tasks")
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
        table, name, rest = dict(table) if isinstance(table, dict) else {}, key[depth], key[depth + 1 :]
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
    return node.without_brackets().is_operator("|", "||")


def part_of(key: Key) -> Key:
    """The table, task, fit or analysis that a key belongs to."""
    return key[:1] if key[0] == "task" else key[:2]


def needs(content: Content, part: Key) -> dict[Key, Any]:
    """`part` and all that it is computed from, each with its settings."""
    found: dict[Key, Any] = {}
    waiting = [part]
    while waiting:
        if (key := waiting.pop()) not in found:
            found[key] = content[key[0]] if key == ("task",) else content[key[0]][key[1]]
            waiting += _named_by(content, key, found[key]) if isinstance(found[key], dict) else []
    return found


def only(content: Content, parts: Mapping[Key, Any]) -> Content:
    """A study of just these parts."""
    study: Content = {key: content[key] for key in ("participant", "replace_ids") if key in content}
    for key, settings in parts.items():
        study[key[0]] = settings if key == ("task",) else study.get(key[0], {}) | {key[1]: settings}
    return study


def _named_by(content: Content, part: Key, settings: Content) -> list[Key]:
    """Names that the study lacks are left out, to be reported when the part is computed."""
    is_call = part[0] in ("fits", "analyses")
    keys = [key for key in REFERENCES if key != "task"] if is_call else ["table", "inputs"]
    values = [settings.get(key) for key in keys]
    values += [join.get("table") for join in _listed(settings.get("with")) if isinstance(join, dict)]
    names = [name.partition(".")[0] for value in values for name in _listed(value) if isinstance(name, str)]
    found: list[Key] = [(kind, name) for name in names for kind in NAMED_PARTS if name in content.get(kind, {})]
    # An analysis of a formula or of a fit has no task; any other may take the study's only one.
    if is_call and ("task" in settings or not {"formula", "fit"} & settings.keys()):
        task = str(settings.get("task", DEFAULT_TASK))
        found += [("tasks", task)] * (task in content.get("tasks", {}))
        found += [("task",)] * (task == DEFAULT_TASK and "task" in content)
    return found


def _listed(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else list(value) if isinstance(value, list) else [value]
