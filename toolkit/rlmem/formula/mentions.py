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
    for variable in (variable for variable in formula.predictors if variable.text in codings):
        for column in (name for name in variable.columns if name in columns):
            levels = codings[variable.text].levels
            if variable.kind != "name":
                own = set(read_categories(pd.Series(columns[column]), column).levels)
                levels = tuple(level for level in levels if level in own)
            found += [Mention(column, (variable.text, level)) for level in levels]
    return tuple(dict.fromkeys(found))


def literal_mentions(tree: Node) -> Iterator[Mention]:
    """Each comparison of a column with values, such as `id %in% c(3, 7)`, and each call that names its levels."""
    for node in tree.walk():
        names_values = node.is_operator(*_COMPARISONS) or (node.kind == "call" and node.value in _TAKE_LEVELS)
        if not names_values:
            continue
        literals = [leaf for part in node.parts if not part.columns for leaf in part.walk()]
        texts = [leaf.text.strip('"') for leaf in literals if leaf.kind in ("number", "string")]
        if texts:
            longest_first = sorted(map(re.escape, texts), key=len, reverse=True)
            parts = re.split(rf"(?<![\w.])({'|'.join(longest_first)})(?![\w.])", node.text)
            yield from (Mention(column, tuple(parts)) for column in node.columns)
