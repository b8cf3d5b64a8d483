"""Evaluating an expression over a table, by walking its tree. Nothing is ever run as Python."""

import inspect
import re
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError, suggest
from rlmem.formula.categories import CATEGORICAL, on_one_scale
from rlmem.formula.functions import ACROSS_ROWS, FALSE, ROWWISE, TRUE
from rlmem.formula.operators import binary, by_row, unary
from rlmem.formula.scope import Scope
from rlmem.formula.sequences import ALONG_ROWS, KEY_ARGUMENTS
from rlmem.formula.splines import natural_spline
from rlmem.formula.syntax import Node, parse, unquoted_text
from rlmem.formula.values import Value, as_series, as_truth, number


def _choose(scope: Scope, test: Value, yes: Value, no: Value) -> Value:
    truth = as_truth(by_row(test))
    yes, no = on_one_scale([by_row(yes), by_row(no)])
    return replace(yes, data=np.where(np.isnan(truth), np.nan, np.where(truth == 1, yes.data, no.data)))


FUNCTIONS = {**ROWWISE, **ACROSS_ROWS, **ALONG_ROWS, **CATEGORICAL}
FUNCTIONS |= {"ns": natural_spline, "where": _choose, "ifelse": _choose}
_CONSTANTS = {"TRUE": TRUE, "FALSE": FALSE, "NA": Value("logical", np.array(np.nan)), "Inf": number(np.inf)}
# R lets a column hide these.
_DEFAULT_NAMES = {"T": TRUE, "F": FALSE, "pi": number(np.pi)}
_INSTEAD = {
    "C": "Write factor(x), and choose the coding with the arguments contrasts and reference.",
    "offset": "offset() must be a term of its own among the fixed effects.",
    "center": "Write scale(x, scale = FALSE).",
    "Error": "Write a random term instead, such as (1 | id).",
    **dict.fromkeys(["s", "te", "bs", "rcs"], "For a smooth curve, write a natural spline such as ns(x, 4)."),
    **dict.fromkeys(["diag", "us"], "It must be a term of its own around a random term, as in diag(1 + x | id)."),
    **dict.fromkeys(["ar1", "corAR1"], 'For autocorrelated errors, set ar1=("trial", "id").'),
}


def evaluate(expression: str, data: pd.DataFrame, notes: list[str] | None = None) -> pd.Series:
    """The value of an R expression in each row of `data`, such as `where(pe > 0, 1, -1)` or `scale(abs(pe))`.

    Returns a Series on the index of `data`: floats, nullable booleans, text or a categorical. Blanks propagate as in
    R, except that summaries such as `mean` skip them. Remarks, such as that a value looked for never occurs, are
    appended to `notes`.
    """
    tree, scope = parse(expression, "expression"), Scope(data)
    check_spelling(expression, tree, scope)
    if tree.kind == "name" and tree.value in data.columns:
        return scope.series(tree.value).copy()
    value = by_row(value_of(tree, scope))
    scope.refuse_faults(np.broadcast_to(~np.isfinite(value.data), len(data)))
    if notes is not None:
        notes += dict.fromkeys(scope.notes)
    return as_series(value, data.index)


def expression_columns(expression: str) -> tuple[str, ...]:
    """The names that an expression reads."""
    return parse(expression, "expression").columns


def check_spelling(text: str, tree: Node, scope: Scope) -> None:
    """Catch a column name such as `study-time` that was written without its backticks."""
    bare = None
    for name in scope.data.columns.tolist():
        if not isinstance(name, str) or name not in text or re.fullmatch(r"[\w.]*", name.strip()):
            continue
        bare = bare or unquoted_text(text)
        if not re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", bare):
            continue
        lacking = any(column in name and column not in scope.data.columns for column in tree.columns)
        if lacking or "-" in name:
            otherwise = "" if lacking else " To subtract, space the minus sign differently."
            raise RlmemError(
                f'"{name}" is a column, but without backticks it is a calculation. Write `{name}`.{otherwise}'
            )
        scope.notes.append(f"{name} was calculated from its parts. For the column of that name, write `{name}`.")


def value_of(tree: Node, scope: Scope) -> Value:
    # Undefined results are flagged with their rows instead.
    with np.errstate(all="ignore"):
        return _value(tree, scope)


def _value(node: Node, scope: Scope) -> Value:
    if node.kind == "name":
        if node.value not in _DEFAULT_NAMES or node.value in scope.data.columns:
            return scope.column(node.value)
        value = _DEFAULT_NAMES[node.value]
    elif node.kind == "number":
        value = number(float(node.value))
    elif node.kind == "string":
        if not node.value.strip():
            raise RlmemError("Empty text counts as blank. Test for it with is.na(x), and write it as NA.")
        value = Value("text", np.array(0.0), (node.value,))
    elif node.kind == "constant":
        value = _CONSTANTS[node.value]
    elif node.kind == "call":
        value = _call(node, scope)
    elif node.value == "~":
        raise RlmemError(f'"~" has no meaning in {node.text}. For "not", write !.')
    else:
        value = _value(node.parts[0], scope)
        second = _value(node.parts[1], scope) if len(node.parts) == 2 else None
        scope.call = node.text
        if second is not None:
            value = binary(scope, node.value, value, second)
        elif node.value != "(":
            value = unary(scope, node.value, value)
    return Value(value.kind, np.asarray(value.data), value.levels, node.text, value.listed)


def _call(node: Node, scope: Scope) -> Value:
    _require_call(node)
    function = FUNCTIONS[node.value]
    unnamed, named, faults = [], dict[str, Any](), {}
    for keyword, part in zip(node.keywords, node.parts, strict=True):
        if keyword.replace(".", "_") in KEY_ARGUMENTS:
            keys = part.parts if part.is_call("c") and part.parts else [part]
            named[keyword.replace(".", "_")] = tuple(_key(key, node, scope) for key in keys)
            continue
        earlier = len(scope.faults)
        value = _value(part, scope)
        if (node.value in ACROSS_ROWS or node.value in ALONG_ROWS) and not scope.is_new:
            # One bad row would spoil the answer for all the others.
            scope.refuse_faults(~np.isfinite(value.data).ravel(), earlier)
        faults[id(value)] = range(earlier, len(scope.faults))
        if not keyword:
            unnamed.append(value)
        else:
            named[keyword.replace(".", "_")] = value
    arguments = _signature(node.value).bind(scope, *unnamed, **named).arguments
    scope.call = node.text
    value = function(scope, *unnamed, **named)
    if function is _choose:
        # A branch may be undefined in the rows that do not take it.
        for branch, taken in (("yes", 1), ("no", 0)):
            for index in faults[id(arguments[branch])]:
                fault = scope.faults[index]
                takes = np.broadcast_to(as_truth(arguments["test"]) == taken, value.data.shape)
                scope.faults[index] = fault._replace(rows=fault.among(takes))
    return value


def _key(node: Node, call: Node, scope: Scope) -> Value:
    value = _value(node, scope)
    if value.data.ndim == 0:
        raise RlmemError(f"In {call.text}, {node.text} must be a column. Its name goes bare or in backticks.")
    return value


def require_functions(tree: Node) -> None:
    """Refuse, without any data, a call of a function that does not exist or does not take those arguments."""
    for node in tree.walk():
        is_term = tree.is_operator("~") and node.is_call("offset", "diag", "us")
        if node.kind == "call" and not is_term:
            _require_call(node)


def _require_call(node: Node) -> None:
    if node.value not in FUNCTIONS:
        advice = _INSTEAD.get(node.value) or suggest(node.value.rpartition(".")[2], sorted(FUNCTIONS))
        raise RlmemError(f"{node.value}() is not available here. {advice}")
    keywords = [keyword.replace(".", "_") for keyword in node.keywords]
    for at, keyword in enumerate(keywords):
        if keyword and keyword in keywords[:at]:
            raise RlmemError(f"{node.text} gives {node.keywords[at]} twice.")
    signature = _signature(node.value)
    if node.value in ("lag", "lead", "cumsum") and "order_by" not in keywords:
        raise RlmemError(
            f"{node.text} needs the order of the rows, as in {node.value}(x, by = id, order_by = trial). "
            "For the order of the file, write order_by = row_number()."
        )
    try:
        signature.bind(None, *[None] * keywords.count(""), **dict.fromkeys(filter(None, keywords)))
    except TypeError:
        takes = [_in_r(parameter) for parameter in list(signature.parameters.values())[1:]]
        raise RlmemError(f"{node.text} does not fit {node.value}({', '.join(takes)}).") from None


@cache
def _signature(function: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[function])


def _in_r(parameter: inspect.Parameter) -> str:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return "..."
    name = parameter.name if parameter.name in ("ordered_result", "order_by") else parameter.name.replace("_", ".")
    return f"{name} = " if parameter.kind is parameter.KEYWORD_ONLY else name
