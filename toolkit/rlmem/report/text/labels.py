"""Readable names for columns and model terms."""

import re
from collections.abc import Mapping

USUAL = {
    "(Intercept)": "Intercept",
    "line1": "Slope up to the breakpoint",
    "line2": "Slope from the breakpoint",
    "c_prime": "c′",
}
SCALED = re.compile(r"scale\(([\w.]+)\)")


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
    if len(sides := text.split(" - ")) == 2 and all(side in labels for side in sides):
        return " − ".join(labels[side] for side in sides)
    parts = re.findall(r"(?:`[^`]*`|\([^()]*\)|[^:])+", text)
    if len(parts) > 1 and not re.search(r": |\d:\d", text):
        return " × ".join(labelled(part, labels) for part in parts)
    return labels.get(text.strip("`"), text)
