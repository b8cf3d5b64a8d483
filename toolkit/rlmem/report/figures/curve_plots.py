"""The figure of a specification curve: every estimate above the choices that gave it, and what each choice does."""

import numpy as np
import pandas as pd

from rlmem.report.panel import Figure, Layer, Panel
from rlmem.report.text.curve_summary import Curve, significant, undecided, words

CAPTION = (
    "A: each specification’s estimate and 95% interval, from lowest to highest; the ticks beneath it mark the "
    "alternatives that it takes. The reference takes the first alternative of every choice. B: what switching one "
    "choice from its first alternative does, with the others held fixed: the median change, and its range over "
    "their settings. The diamond is that change when made to the reference."
)


def curve_figure(curve: Curve, title: str) -> Figure:
    return Figure(title, CAPTION, [_specifications(curve), _changes(curve)])


def _specifications(curve: Curve) -> Panel:
    """Those that failed stand at the right, with ticks but no estimate."""
    ranked = curve.rows.reset_index(drop=True).sort_values("estimate", kind="stable")
    kinds = {"failed": ranked.estimate.isna(), "not converged": ~ranked.converged}
    kinds |= {"undecided": undecided(ranked), "p < .05": significant(ranked)}
    points = pd.DataFrame(
        {
            "x": np.arange(1, len(ranked) + 1),
            "y": ranked.estimate,
            "low": ranked.ci_low,
            "high": ranked.ci_high,
            "kind": np.select(list(kinds.values()), list(kinds), "p ≥ .05"),
            "reference": ranked.index == 0,
            "text": curve.estimate_name,
        }
    )
    names: list[str] = []
    ticks, headings = [], []
    for choice, alternatives in curve.varied.items():
        headings.append(len(names))
        names.append(_heading(choice))
        for alternative in alternatives:
            ticks.append(points.loc[ranked[choice] == alternative, ["x", "kind"]].assign(y=len(names)))
            names.append(alternative)
    layers = [
        Layer("curve", points),
        Layer("ticks", pd.concat(ticks)),
        Layer("headings", pd.DataFrame({"y": headings})),
    ]
    return Panel(layers, title="(A) Every specification", x_label="Rank of the estimate", y_ticks=names)


def _changes(curve: Curve) -> Panel:
    names: list[str] = []
    points, single, headings = [], [], []
    for choice, (first, *alternatives) in curve.varied.items():
        headings.append(len(names))
        names.append(_heading(choice))
        for alternative in alternatives:
            moved = curve.changes(choice, alternative, curve.measure)
            points.append((moved.median(), len(names), moved.min(), moved.max(), True))
            single.append((curve.switched(choice, alternative) - curve.switched(choice, first), len(names)))
            names.append(alternative)
    forest = pd.DataFrame(points, columns=["x", "y", "low", "high", "filled"]).dropna()
    diamonds = pd.DataFrame(single, columns=["x", "y"]).dropna()
    layers = [Layer("forest", forest), Layer("diamonds", diamonds), Layer("headings", pd.DataFrame({"y": headings}))]
    label = f"Change in {curve.measure_name}"
    return Panel(layers, title="(B) Which choices matter", x_label=label, y_ticks=names, x_reference=0)


def _heading(choice: str) -> str:
    return words(choice[:1].upper() + choice[1:])
