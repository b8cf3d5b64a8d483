"""Text to a tree, by R's grammar and precedence, and back to the text that R would print."""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rlmem.core.errors import RlmemError

MOST_CHARACTERS = 20_000
MOST_NESTING = 50
MOST_CHAINED = 250

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)|(?P<name>{_NAME})|(?P<quoted>`[^`]+`)"
    rf"|(?P<string>{_STRING})|(?P<symbol>%in%|%/%|%%|\*\*|\|\||&&|[<>=!]=|[-+*/^:~|&!<>=(),])|(?P<other>\S)",
    re.DOTALL,
)
_LEVELS = ["~", "| ||", "& &&", "!", "== != < <= > >=", "+ -", "* /", "%in% %% %/%", ":", "sign", "^"]
_POWER = {symbol: power for power, level in enumerate(_LEVELS, 1) for symbol in level.split()}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}
_CONSTANTS = {"TRUE": "TRUE", "FALSE": "FALSE", "True": "TRUE", "False": "FALSE", "NA": "NA", "Inf": "Inf"}
_HINTS = {
    "=": "To compare, write ==.",
    "$": "Name the column alone, without its table.",
    "[": "List values as c(1, 2), and put a column name with odd characters in backticks.",
    "%": "The remainder is written %%.",
    "and": "Write & for and.",
    "or": "Write | for or.",
    "in": "Write x %in% c(1, 2).",
    **dict.fromkeys("\"'`", "This quote is never closed."),
    **dict.fromkeys("“”‘’", "Use straight quotes."),
    **dict.fromkeys("−–—", "Use a plain hyphen for minus."),
}


@dataclass(frozen=True)
class Node:
    """One part of an expression.

    Attributes:
        value: The column name, literal, operator ("(" for brackets) or function name.
        text: The part as R prints it, which is also its name in a table of coefficients.
        keywords: For a call, the name of each argument, or "" where it has none.
    """

    kind: Literal["name", "number", "string", "constant", "operator", "call"]
    value: str
    text: str
    parts: tuple["Node", ...] = ()
    keywords: tuple[str, ...] = ()
    height: int = 1

    def is_operator(self, *symbols: str) -> bool:
        return self.kind == "operator" and self.value in symbols

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def walk(self) -> Iterator["Node"]:
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.parts)

    def without_brackets(self) -> "Node":
        return self.parts[0].without_brackets() if self.is_operator("(") else self

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    @property
    def title(self) -> str:
        """What messages call it: a column by its name in the data, without backticks."""
        return self.value if self.kind == "name" else self.text


def parse(text: str, what: str) -> Node:
    """The tree of a formula or an expression. `what` says which, for messages."""
    if not isinstance(text, str):
        raise RlmemError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text) > MOST_CHARACTERS:
        raise RlmemError(f"The {what} has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}.")
    return _parsed(text, what)


@functools.lru_cache(maxsize=256)  # a pipeline evaluates its expressions for every draw
def _parsed(text: str, what: str) -> Node:
    return _Parser(text, what).whole()


def quote_name(name: str) -> str:
    """A column name as it is written in a formula."""
    return name if re.fullmatch(_NAME, name) and name not in _CONSTANTS else f"`{name}`"


def unquoted_text(text: str) -> str:
    """The text with its strings and backticked names blanked out."""
    return re.sub(rf"{_STRING}|`[^`]*`", "``", text)


def number_text(number: float, digits: int = 15) -> str:
    """A number as R prints it: in scientific form where that is shorter."""
    if np.isinf(number):
        return "Inf" if number > 0 else "-Inf"
    rounded = float(f"{number:.{digits}g}") + 0.0
    plain = np.format_float_positional(rounded, trim="-")
    return min(plain, np.format_float_scientific(rounded, trim="-"), key=len)


def _as_setting(keyword: str, node: Node) -> Node:
    """The names in `FUN = median` and `center = F` are not columns."""
    if node.kind == "name" and keyword == "FUN":
        return Node("string", node.value, node.text)
    if node.text in ("T", "F") and keyword not in ("", "x", "test", "yes", "no"):
        return Node("constant", "TRUE" if node.text == "T" else "FALSE", node.text)
    return node


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Parser:
    """Precedence climbing over the tokens."""

    def __init__(self, text: str, what: str) -> None:
        self.text, self.what = text, what
        self.tokens = [_Token(str(found.lastgroup), found[0], found.start()) for found in _TOKEN.finditer(text)]
        self.tokens += [_Token("end", "", len(text))] * 2
        self.position = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def whole(self) -> Node:
        node = self.expression(0, 0)
        if self.next.kind != "end":
            raise self.unexpected()
        return node

    def expression(self, weakest: int, depth: int) -> Node:
        if depth > MOST_NESTING:
            raise RlmemError(f"The {self.what} is nested more than {MOST_NESTING} deep.")
        left = self.operand(depth)
        while self.next.kind == "symbol":
            symbol = "^" if self.next.text == "**" else self.next.text
            power = _POWER.get(symbol, 0)
            if power <= weakest or symbol == "!":
                break
            if power == _POWER["<"] and left.is_operator(*_LEVELS[power - 1].split()):
                raise self.unexpected("Join two comparisons with &, as in a < x & x < b.")
            self.position += 1
            right = self.expression(power - 1 if symbol == "^" else power, depth + 1)  # ^ groups from the right
            gap = "" if symbol in _UNSPACED else " "
            left = self.branch("operator", symbol, f"{left.text}{gap}{symbol}{gap}{right.text}", (left, right))
        return left

    def operand(self, depth: int) -> Node:
        kind, text, _ = self.next
        if kind in ("end", "other") or (kind == "symbol" and text not in ("(", "-", "+", "!", "~")):
            raise self.unexpected()
        self.position += 1
        if kind == "number":
            digits = text.removesuffix("L")
            return Node("number", digits, number_text(float(digits)))
        if kind == "string":
            # Any other backslash stays, as a regular expression such as "\d+" needs.
            value = re.sub(r"\\([nt\\'\"`])", lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), text[1:-1])
            return Node("string", value, json.dumps(value, ensure_ascii=False))
        if kind == "quoted":
            return Node("name", text[1:-1], quote_name(text[1:-1]))
        if kind == "name":
            if self.next.text == "(":
                return self.call(text, depth)
            if text in _CONSTANTS:
                return Node("constant", _CONSTANTS[text], _CONSTANTS[text])
            return Node("name", text, text)
        if text == "(":
            inner = self.expression(0, depth + 1)
            self.close()
            return self.branch("operator", "(", f"({inner.text})", (inner,))
        inner = self.expression(_POWER["sign" if text in "+-" else text], depth + 1)
        return self.branch("operator", text, text + inner.text, (inner,))

    def call(self, function: str, depth: int) -> Node:
        self.position += 1
        parts: list[Node] = []
        keywords = []
        while self.next.text != ")" and self.next.kind != "end":
            if parts:
                if self.next.text != ",":
                    raise self.unexpected()
                self.position += 1
            named = self.next.kind == "name" and self.tokens[self.position + 1].text == "="
            keywords.append(self.next.text if named else "")
            if named:
                self.position += 2
            parts.append(_as_setting(keywords[-1], self.expression(0, depth + 1)))
        self.close()
        listed = ", ".join(
            f"{key} = {part.text}" if key else part.text for key, part in zip(keywords, parts, strict=True)
        )
        return self.branch("call", function, f"{function}({listed})", tuple(parts), tuple(keywords))

    def close(self) -> None:
        if self.next.text != ")":
            raise self.unexpected("A bracket is never closed." if self.next.kind == "end" else "")
        self.position += 1

    def branch(
        self, kind: Literal["operator", "call"], value: str, text: str, parts: tuple[Node, ...], keywords: tuple = ()
    ) -> Node:
        height = 1 + max((part.height for part in parts), default=0)
        if height > MOST_CHAINED:
            raise RlmemError(f"The {self.what} chains more than {MOST_CHAINED} operations.")
        return Node(kind, value, text, parts, keywords, height)

    def unexpected(self, hint: str = "") -> RlmemError:
        kind, text, start = self.next
        before = self.text[max(0, start - 40) : start].strip()
        if kind == "end":
            problem = f'ends too early, after "{before}"' if before else "is empty"
        else:
            problem = f'has an unexpected "{text[:40]}" ' + (f'after "{before}"' if before else "at its start")
            general = "An operator is missing, or a column name needs backticks, as in `reaction time`."
            hint = hint or _HINTS.get(text, "" if kind == "symbol" and text != "(" else general)
        return RlmemError(f"The {self.what} {problem}. {hint}".strip())
