"""A study's `where` in plain words."""

from collections.abc import Callable

from rlmem.core.errors import RlmemError
from rlmem.formula.syntax import Node, parse

# What each comparison says when it holds, and when it does not.
_COMPARISONS = {
    "==": ("is {}", "is not {}"),
    "!=": ("is not {}", "is {}"),
    "<": ("is below {}", "is {} or more"),
    "<=": ("is {} or less", "is above {}"),
    ">": ("is above {}", "is {} or less"),
    ">=": ("is {} or more", "is below {}"),
    "%in%": ("is one of {}", "is none of {}"),
}
_CALLS = {"abs": "the size of {}", "log": "the log of {}", "mean": "the mean of {}", "sd": "the SD of {}", "c": "{}"}
_JOINTS = ("&", "&&", "|", "||")


def in_words(rule: str, name_of: Callable[[object], str], holds: bool = True) -> str:
    """What is so of a row for which the rule `holds`, or does not."""
    try:
        return _condition(parse(rule, "rule"), name_of, holds)
    except RlmemError:  # a rule that names participants is withheld, and is in words already
        return rule if holds else f"it is not the case that {rule}"


def _condition(node: Node, name_of: Callable[[object], str], holds: bool) -> str:
    node = node.without_brackets()
    if node.is_operator("!"):
        return _condition(node.parts[0], name_of, not holds)
    if node.is_operator(*_JOINTS):
        word, other = ("and", "or") if node.value.startswith("&") == holds else ("or", "and")
        sides = [_condition(part, name_of, holds) for part in node.parts]
        grouped = [
            f"({side})" if _is_compound(part) and f", {other} " in side else side
            for part, side in zip(node.parts, sides, strict=True)
        ]
        return f", {word} ".join(grouped)
    if node.is_operator(*_COMPARISONS):
        left, right = (_value(part, name_of) for part in node.parts)
        return f"{left} {_COMPARISONS[node.value][0 if holds else 1].format(right)}"
    if node.is_call("is.na") and len(node.parts) == 1:
        return f"{_value(node.parts[0], name_of)} {'is blank' if holds else 'has a value'}"
    return _value(node, name_of) if holds else f"not {_value(node, name_of)}"


def _is_compound(node: Node) -> bool:
    return any(part.is_operator(*_JOINTS) for part in node.walk())


def _value(node: Node, name_of: Callable[[object], str]) -> str:
    parts = [_value(part, name_of) for part in node.parts]
    if node.kind == "name":
        return name_of(node.value)
    if node.kind == "string":
        return f"“{name_of(node.value)}”"
    if node.is_call(*_CALLS) and not any(node.keywords):
        return _CALLS[node.value].format(", ".join(parts))
    if node.is_operator("("):
        return f"({parts[0]})"
    if node.is_operator(":"):
        return " to ".join(parts)
    if node.kind == "operator" and len(parts) == 2:
        return f" {node.value} ".join(parts)
    return node.text
