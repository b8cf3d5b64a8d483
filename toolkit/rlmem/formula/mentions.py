"""Where a formula and the names of its terms spell out values of the data, which may be participant IDs."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from rlmem.core.result import Mention
from rlmem.formula.coding import Coding
from rlmem.formula.syntax import Node
from rlmem.formula.terms import Formula
from rlmem.formula.values import read_categories

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "%in%")
_TAKE_LEVELS = ("relevel", "factor", "ordered")


def formula_mentions(
    formula: Formula, codings: Mapping[str, Coding], columns: Mapping[str, Any]
) -> tuple[Mention, ...]:
    """The values that the formula names, and each term of a factor whose levels are values of one of `columns`."""
    found = list(literal_mentions(formula.tree))
    for variable in formula.predictors:
        if variable.text not in codings:
            continue
        for column in (name for name in variable.columns if name in columns):
            levels = codings[variable.text].levels
            if variable.kind != "name":
                own = set(read_categories(pd.Series(columns[column]), column).levels)
                levels = tuple(level for level in levels if level in own)
            name = _split(variable, column)
            found += [Mention(column, (*name, level)) for level in levels]
            if len(variable.columns) > 1:
                # The note on its coding cannot list these levels under the name of one column.
                found += [Mention(column, ('"', level, '"')) for level in levels]
    return tuple(dict.fromkeys(found))


def literal_mentions(tree: Node) -> Iterator[Mention]:
    """Each comparison of a column with values, such as `id %in% c(3, 7)`, and each call that names its levels."""
    for node in tree.walk():
        if _literals(node):
            yield from (Mention(column, _split(node, column)) for column in node.columns)


def _literals(node: Node) -> list[str]:
    """The values that this node itself sets against a column."""
    if not (node.is_operator(*_COMPARISONS) or node.is_call(*_TAKE_LEVELS)):
        return []
    leaves = [leaf for part in node.parts if not part.columns for leaf in part.walk()]
    return [leaf.text.strip('"') for leaf in leaves if leaf.kind in ("number", "string")]


def _split(node: Node, column: str) -> tuple[str, ...]:
    """The node's text as the parts of a `Mention`: cut at each value that is set against `column` within it."""
    values = {value for inner in node.walk() if column in inner.columns for value in _literals(inner)}
    if not values:
        return (node.text,)
    longest_first = sorted(map(re.escape, values), key=len, reverse=True)
    return tuple(re.split(rf"(?<![\w.])({'|'.join(longest_first)})(?![\w.])", node.text))
