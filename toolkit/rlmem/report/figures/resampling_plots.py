"""Plots of the checks that refit a model many times: permutations, influence, posterior draws and power."""

import numpy as np
import pandas as pd

from rlmem.core.result import Result
from rlmem.core.wording import format_number
from rlmem.report.panel import Layer, Panel
from rlmem.report.text.sentences import statistic_name

MOST_PANELS = 12
BINS = 30
USUAL_TARGET = 0.8


def permutations(fit: Result) -> list[Panel]:
    """For each term, the statistics of the permutations, with a rule at the real one."""
    return [
        Panel(
            [Layer("bars", _bars(_of(fit.details["refits"], row.term).statistic))],
            title=row.term,
            x_label=f"{statistic_name(fit)} after permuting",
            y_label="Permutations",
            x_reference=row.statistic,
        )
        for _, row in fit.table.head(MOST_PANELS).iterrows()
    ]


def influence(fit: Result) -> list[Panel]:
    """For each term, the estimate and interval without each participant, in order of size. No one is named."""
    panels = []
    for _, row in fit.table.head(MOST_PANELS).iterrows():
        refits = _of(fit.details["participants"], row.term).sort_values("estimate")
        points = _intervals(refits).rename(columns={"x": "y"}).assign(x=np.arange(len(refits)) + 1)
        verdicts = np.where(refits.decisive, "Verdict changes", "Same verdict")
        marked = points.assign(series=verdicts).sort_values("series")
        full = pd.DataFrame({"x": [0, len(refits) + 1], "y": row.estimate, "series": "Everyone"})
        panels.append(
            Panel(
                [Layer("band", points), Layer("points", marked), Layer("line", full)],
                title=row.term,
                x_label="Participant left out, in order of estimate",
                y_label=_estimate(fit),
                y_reference=0,
            )
        )
    return panels


def posterior_draws(fit: Result) -> list[Panel]:
    """For each term, the estimates over the draws, and the plug-in and pooled intervals."""
    panels = []
    for _, row in fit.table.head(MOST_PANELS // 2).iterrows():
        bars = _bars(_of(fit.details["refits"], row.term).estimate)
        estimates = _of(fit.details["estimates"], row.term)
        forest = _intervals(estimates).assign(y=range(len(estimates)), filled=estimates.ci_low * estimates.ci_high > 0)
        left, right = ("Draws", "Intervals") if len(fit.table) == 1 else (row.term, row.term)
        panels += [
            Panel([Layer("bars", bars)], left, _estimate(fit), "Count", x_reference=row.plug_in),
            Panel([Layer("forest", forest)], right, _estimate(fit), y_ticks=list(estimates.approach), x_reference=0),
        ]
    return panels


def power(fit: Result) -> list[Panel]:
    """Power against whichever of people, trials and effect varies first; a line and a panel for the other two."""
    table = fit.table.assign(power=100 * fit.table.power)
    names = {"people": "People", "trials": "Trials for each person", "effect": "True effect"}
    x, line, facet = sorted(names, key=lambda name: table[name].nunique() == 1)

    def text(name: str, value: float) -> str:
        return format_number(value).removesuffix(".000") if name == "effect" else f"{value:,.0f}"

    panels = []
    for level, rows in list(table.groupby(facet, sort=False))[:MOST_PANELS]:
        curves = pd.DataFrame({
            "x": rows[x],
            "y": rows.power,
            "low": 100 * rows.power_ci_low,
            "high": 100 * rows.power_ci_high,
            "series": [text(line, value) for value in rows[line]],
        }).sort_values("x", kind="stable")  # fmt: skip
        null = (rows.effect == 0).all()
        panels.append(
            Panel(
                [Layer("line", curves), Layer("whiskers", curves)],
                title=f"{names[facet]}: {text(facet, level)}",
                x_label=names[x],
                y_label="False positives (%)" if null else "Power (%)",
                legend=names[line],
                y_limits=(0, 100),
                y_reference=100 * (float(fit.summary["alpha"] or 0) if null else USUAL_TARGET),
            )
        )
    return panels


def _estimate(fit: Result) -> str:
    return fit.scale.estimate or "Estimate"


def _of(table: pd.DataFrame, term: str) -> pd.DataFrame:
    return table[table.term == term].dropna(subset="estimate").reset_index(drop=True)


def _intervals(table: pd.DataFrame) -> pd.DataFrame:
    return table[["estimate", "ci_low", "ci_high"]].set_axis(["x", "low", "high"], axis=1)


def _bars(values: pd.Series) -> pd.DataFrame:
    counts, edges = np.histogram(values, bins=min(BINS, max(5, len(values) // 5)))
    return pd.DataFrame({"low": edges[:-1], "high": edges[1:], "y": counts})
