"""Readable names for columns and model terms."""

import re
from collections.abc import Mapping

USUAL = {
    "(Intercept)": "Intercept",
    "line1": "Slope up to the breakpoint",
    "line2": "Slope from the breakpoint",
    "c_prime": "c′",
    "d_prime": "d′",
}
SCALED = re.compile(r"scale\(([\w.]+)\)")
_CALLS = {"factor": "{}", "log": "{} (log)", "abs": "{} (absolute)"}


def term_parts(term: str) -> list[str]:
    """The sides of an interaction."""
    return re.findall(r"(?:`[^`]*`|\([^()]*\)|[^:])+", term)


def labelled(name: object, labels: Mapping[str, str]) -> str:
    """The label of a column or term. An interaction, square or difference is put together from its parts."""
    text = str(name)
    if text in labels:
        return labels[text]
    if text in USUAL:
        return USUAL[text]
    if square := re.fullmatch(r"I\((\w+)\^2\)", text):
        return f"{labelled(square[1], labels)}²"
    if scaled := SCALED.fullmatch(text):
        return labels.get(scaled[1], text)
    if (call := re.fullmatch(r"(factor|log|abs)\(([\w.]+)\)", text)) and (call[2] in labels or call[1] == "factor"):
        return _CALLS[call[1]].format(labels.get(call[2], call[2]))
    if len(sides := text.split(" | ")) == 2:
        return " | ".join(labelled(side, labels) for side in sides)
    if len(sides := text.split(" - ")) == 2 and any(side in labels for side in sides):
        return " − ".join(labels.get(side, side) for side in sides)
    if re.fullmatch(r"[\w.]+ = [^,=]+(, [\w.]+ = [^,=]+)*", text):
        return ", ".join(" = ".join(labels.get(side, side) for side in cell.split(" = ")) for cell in text.split(", "))
    if level := re.fullmatch(r'([\w.]+) "([^"]*)"', text):
        return f"{labels.get(level[1], level[1])}: {labels.get(level[2], level[2])}"
    parts = term_parts(text)
    if len(parts) > 1 and not re.search(r": |\d:\d", text):
        return " × ".join(labelled(part, labels) for part in parts)
    return labels.get(text.strip("`"), text)
