"""How numbers and data values are written, the same in console, notes and report."""

import itertools
import json
import math
import numbers
import re
from collections.abc import Callable, Iterable, Sequence

MOST_VALUES_NAMED = 10
COUNT_COLUMNS = ("df", "df1", "df2", "df_term", "n")
_QUOTED = r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
_NAMED = re.compile(rf"(?<!\S)(\S+) ({_QUOTED}(?:, {_QUOTED})*)")


def label(value: object) -> str:
    """A data value as text. Whole numbers lose the ".0" that a blank in their column gave them."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def quoted(names: Iterable[object], between: str = ", ") -> str:
    """Names of columns: `"age", "sex"`."""
    return between.join(f'"{name}"' for name in names)


def name_values(column: str, values: Iterable[object]) -> str:
    """Name values of a column: `subject "3", "7"`.

    A note names participants only through this function, so that a report can find them and show pseudonyms.
    """
    labels = list(dict.fromkeys(label(value) for value in values))
    shown = ", ".join(json.dumps(text, ensure_ascii=False) for text in labels[:MOST_VALUES_NAMED])
    rest = len(labels) - MOST_VALUES_NAMED
    return f"{column} {shown}" + (f" and {rest} more" if rest > 0 else "")


def named_values(text: str) -> list[tuple[str, list[str]]]:
    """Each phrase of `name_values` in `text`: the word before its values, and those values."""
    return [(word, json.loads(f"[{values}]")) for word, values in _NAMED.findall(text)]


def names_column(word: str, column: str) -> bool:
    """Whether the word that `named_values` found stands for `column`, as `factor(id)` or the end of a longer name."""
    return bool(re.search(rf"(?<![\w.]){re.escape(column.rpartition(' ')[2])}(?![\w.])", word))


def rename_values(text: str, rename: Callable[[str, list[str]], list[str]]) -> str:
    """Rewrite those phrases. `rename` is given what `named_values` finds, and returns the new values."""

    def rewrite(named: re.Match[str]) -> str:
        ((word, values),) = named_values(named[0])
        renamed = rename(word, values)
        return named[0] if renamed == values else name_values(word, renamed)

    return _NAMED.sub(rewrite, text) if '"' in text else text


def count(number: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun if number == 1 else (plural or noun + 's')}"


def format_p(p: float) -> str:
    """A p value as journals print it: `.036`, `< .001`, and nothing for a missing one."""
    if math.isnan(p):
        return ""
    if p < 0.001:
        return "< .001"
    return "> .999" if 0.999 < p < 1 else f"{p:.3f}".removeprefix("0")


def p_text(p: float) -> str:
    """`p = .036`, `p < .001`."""
    printed = format_p(p)
    return f"p {printed}" if printed[:1] in ("<", ">") else f"p = {printed or '?'}"


def format_number(value: float, decimals: int = 3) -> str:
    """Fixed decimals, with more where fewer than two digits would be left."""
    if math.isnan(value):
        return ""
    if value != 0 and not 1e-5 <= abs(value) < 1e9:
        return f"{value:.2e}"
    needed = 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value + 0.0:.{max(decimals, needed)}f}"


def alike(values: Sequence[float], decimals: int = 2) -> list[str]:
    """Numbers that are read together, with the same decimals: two digits of the largest, and the sign of each."""
    sizes = [abs(value) for value in values if math.isfinite(value) and value != 0]
    if not sizes or not 1e-5 <= max(sizes) < 1e9:
        return [format_number(value, decimals) for value in values]
    decimals = max(decimals, 1 - math.floor(math.log10(max(sizes))))
    nearest = min([*sizes, *(abs(a - b) for a, b in itertools.combinations(values, 2) if abs(a - b) > 0)])
    decimals = min(decimals + 2, max(decimals, -math.floor(math.log10(2 * nearest))))
    return ["" if math.isnan(value) else f"{value + 0.0:.{decimals}f}" for value in values]


def true_minus(text: str) -> str:
    """For the page, where a hyphen before a number is easy to miss."""
    return re.sub(r"(?<![\w.])-(?=\d|inf)", "−", text)


def format_cell(column: str, value: object) -> str:
    """One cell of a table. The usual columns of a test are written as a p value or as degrees of freedom."""
    if isinstance(value, numbers.Integral) or not isinstance(value, numbers.Real):
        return "" if value is None or str(value) == "<NA>" else str(value)
    number = float(value)
    if column == "p" and not (number < 0 or number > 1):
        return format_p(number)
    if column in COUNT_COLUMNS:
        return f"{number:.1f}".removesuffix(".0") if math.isfinite(number) else ""
    return format_number(number)
