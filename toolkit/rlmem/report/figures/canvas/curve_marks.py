"""The marks of a specification curve: rows of ticks under headings, and the estimates in axes of their own above."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

GUIDE: dict[str, Any] = {"color": "#666666", "linewidth": 0.6, "linestyle": (0, (4, 3)), "zorder": 0.5}
# Dark against light, so that they stay apart in grey print.
KINDS = {
    "p < .05": "#005a8f",
    "p ≥ .05": "#8f8f8f",
    "undecided": "#CC79A7",
    "not converged": "#D55E00",
    "failed": "#000000",
}
DIAMOND: dict[str, Any] = {"marker": "D", "ls": "", "color": "#E69F00", "mec": "black", "mew": 0.6, "ms": 4}
KEY: dict[str, Any] = {"frameon": False, "handlelength": 1, "handletextpad": 0.2, "columnspacing": 0.8}
MOST_VECTOR_MARKS = 200


def round_ticks(most: int, whole: bool = False) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=3 if most > 4 else 2, integer=whole)


def curve(above: Axes, part: pd.DataFrame, _: Any) -> None:
    above.set_xlim(0.5 - len(part) / 50, len(part) * 1.02 + 0.5)
    many, keys = len(part) > MOST_VECTOR_MARKS, []
    for kind, colour in KINDS.items():
        if (rows := part[part.kind == kind]).empty:
            continue
        marker = "x" if kind == "not converged" else "o"
        above.vlines(rows.x, rows.low, rows.high, color=colour, alpha=0.3, linewidth=_width(len(part)))
        above.plot(
            rows.x, rows.y, marker, color=colour, ms=1.6 if many and marker == "o" else 3, mew=int(marker == "x")
        )
        keys.append(Line2D([], [], color=colour, marker="|" if kind == "failed" else marker, ls="", ms=4, label=kind))
    first = part[part.reference].dropna(subset="y")
    if len(first):
        keys += above.plot(first.x, first.y, **DIAMOND, label="reference")
    above.axhline(0, **GUIDE)
    above.set_ylabel(part.text.iloc[0])
    above.yaxis.set_major_locator(round_ticks(5))
    above.tick_params(axis="x", bottom=False, labelbottom=False)
    above.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0, **KEY)


def ticks(axes: Axes, part: pd.DataFrame, _: Any) -> None:
    width, many = max(0.5, _width(part.x.max())), len(part) > MOST_VECTOR_MARKS
    axes.vlines(part.x, part.y - 0.35, part.y + 0.35, colors=part.kind.map(KINDS), linewidth=width, rasterized=many)


def diamonds(axes: Axes, part: pd.DataFrame, _: Any) -> None:
    axes.plot(part.x, part.y - 0.25, **DIAMOND, zorder=4)


def headings(axes: Axes, part: pd.DataFrame, _: Any) -> None:
    labels = axes.get_yticklabels()
    for row in part.y:
        labels[row].set_fontweight("bold")
        axes.axhline(row, color="#d5dbe0", linewidth=0.8, zorder=0)
    axes.tick_params(axis="y", length=0)


def _width(specifications: int) -> float:
    """In points: as wide as there is room for."""
    return min(2.4, max(0.25, 130 / specifications))
