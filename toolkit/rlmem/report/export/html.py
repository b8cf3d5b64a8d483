"""The HTML page: one file with no outside references, drawn from a Document."""

import base64
import functools
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jinja2
import pandas as pd

from rlmem.core.wording import true_minus
from rlmem.report.analyses import facts_of
from rlmem.report.document import Document, Entry
from rlmem.report.figures.pictures import Pictures
from rlmem.report.panel import Panel
from rlmem.report.privacy import shareable
from rlmem.report.text import tables
from rlmem.report.text.labels import labelled
from rlmem.report.text.sentences import is_posterior_difference, judge

VERDICTS = {
    "match": "rounds to the printed value, or satisfies the printed bound",
    "close": "within one unit of the last printed digit, or within Monte Carlo error",
    "explained": "differs for a reason that was investigated",
    "differs": "differs, and no known reason accounts for it",
    "no_data": "the files at hand cannot give it",
    "not_computed": "not computed",
}
TALL_PANEL_ROWS = 7


def render(report: Document, pictures: Mapping[str, Pictures]) -> str:
    """The page. A figure without `pictures` is marked as missing."""
    figures = {
        name: figure if name in pictures else replace(figure, panels=[]) for name, figure in report.figures.items()
    }
    report = shareable(replace(report, figures=figures))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rlmem.report.export"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    view = _View(report, pictures)
    environment.filters |= {"named": view.named, "true_minus": true_minus}
    return environment.get_template("page.html").render(report=report, view=view, verdicts=VERDICTS)


class _View:
    """What the template shows, as text, with labels applied."""

    def __init__(self, report: Document, pictures: Mapping[str, Pictures]) -> None:
        self.report = report
        self.pictures = pictures
        self.name_of = functools.cache(lambda name: labelled(name, report.labels))

    def findings(self) -> list[dict[str, Any]]:
        return [
            {"finding": finding, "judgement": judge(finding, self.report[finding.analysis])}
            for finding in self.report.findings
        ]

    def has_posterior_finding(self) -> bool:
        return any(is_posterior_difference(self.report[finding.analysis]) for finding in self.report.findings)

    def named(self, sentence: str) -> str:
        """With labels for the names that it quotes."""
        return re.sub(r'"([^"]+)"', lambda name: f"“{self.report.labels.get(name[1], name[1])}”", sentence)

    def doubts(self) -> dict[str, str]:
        """The titles of the fits that did not converge."""
        return {name: entry.title for name, entry in self.report.entries.items() if entry.result.unconverged}

    def entry(self, entry: Entry) -> dict[str, Any]:
        result = entry.result
        details = {
            name: tables.printed(table, self.name_of, result.scale)
            for name, table in result.details.items()
            if 0 < len(table) <= tables.MOST_ROWS
        }
        unfolded = facts_of(result.kind).open_details if details else ()
        summary = [
            (tables.heading(name, str), tables.single_value(name, value, result.scale))
            for name, value in result.summary.items()
            if not name.endswith(("_name", "conclusion")) and value is not None and value == value and value != ""
        ]
        return {
            "table": tables.main_table(result, self.name_of),
            "open": {name: table for name, table in details.items() if name in unfolded},
            "folded": {name: table for name, table in details.items() if name not in unfolded},
            "summary": summary,
            "method": tables.table_note(result, self.report.labels),
        }

    def panels(self, name: str) -> list[dict[str, Any]]:
        figure = self.report.figures[name]
        return [
            {
                "source": base64.b64encode(self.pictures[name].panels[index]).decode(),
                "tall": len(panel.y_ticks) >= TALL_PANEL_ROWS,
                "alt": _described(panel, figure.title),
            }
            for index, panel in enumerate(figure.panels)
        ]

    def tally(self) -> dict[str, int]:
        counts = self._compared["verdict"].value_counts()
        return {verdict: int(counts.get(verdict, 0)) for verdict in VERDICTS}

    def known(self) -> list[dict[str, str]]:
        """The printed values whose counterpart in a simulation is known."""
        return [row for row in self._rows if row["true"]]

    def compared(self, verdict: str | None = None, analysis: str | None = None) -> list[dict[str, str]]:
        """Rows of the comparison with the paper: all of them, or those of one verdict or one analysis."""
        return [row for row in self._rows if verdict in (None, row["verdict"]) and analysis in (None, row["owner"])]

    @property
    def _compared(self) -> pd.DataFrame:
        return pd.DataFrame({"verdict": []}) if self.report.comparison is None else self.report.comparison

    @functools.cached_property
    def _rows(self) -> list[dict[str, str]]:
        rows = self._compared.to_dict("records")
        for row in rows:
            decimals = int(row["decimals"] or len(row["printed"].partition(".")[2]))
            row["owner"] = row["analysis"].split("|")[0].strip().partition(".")[0]
            row["printed"] = row["printed"] if row["relation"] == "=" else f"{row['relation']} {row['printed']}"
            row["true"] = _beside_printed(row.get("true"), decimals)
            row["computed"] = _beside_printed(row["computed"], decimals)
        return rows


def _described(panel: Panel, figure_title: str) -> str:
    axes = " against ".join(filter(None, [panel.y_label, panel.x_label]))
    return ". ".join(filter(None, [figure_title, panel.title, axes]))


def _beside_printed(value: float, decimals: int) -> str:
    """One digit more than the paper prints, so that the rounding can be seen."""
    if pd.isna(value):
        return ""
    if value == round(value):
        return f"{value:.0f}"
    return f"{value:.1e}" if abs(value) < 1e-4 else f"{value:.{decimals + 1}f}"
