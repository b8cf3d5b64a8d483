"""The HTML page: one file with no outside references, drawn from a Document."""

import base64
import gzip
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jinja2

from rlmem.report.analyses import facts_of
from rlmem.report.document import Document
from rlmem.report.export.printed_values import VERDICTS, printed_values
from rlmem.report.figures.pictures import Pictures
from rlmem.report.panel import Panel
from rlmem.report.privacy import shareable
from rlmem.report.text import dropped, overview, tables
from rlmem.report.text.emphasis import runs
from rlmem.report.text.exhibits import Exhibit, exhibits_of, verdict_of
from rlmem.report.text.sentences import is_posterior_difference
from rlmem.report.text.tables import Printed

MOST_COLUMNS_ON_A_PHONE = 3
# On a phone these come first in a table of tests, so that they are in view whatever else it holds.
TEST_COLUMNS = ("estimate", "se", "odds_ratio", "statistic", "df_term", "df", "df1", "df2", "p")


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
    environment.globals |= {"runs": runs, "layout": _layout}
    return environment.get_template("page.html").render(report=report, view=_View(report, pictures), verdicts=VERDICTS)


class _View:
    """What the template shows, as text, with labels applied."""

    def __init__(self, report: Document, pictures: Mapping[str, Pictures]) -> None:
        self.report = report
        self.pictures = pictures
        self.exhibits = exhibits_of(report)
        self.outcome = overview.outcome(report, self.exhibits)
        self.summary = overview.summary(report, self.exhibits)
        self.cautions = overview.further_cautions(report, self.exhibits)
        self.corrections = {each.corrects: each for each in self.exhibits.values() if each.corrects}
        self.dropped_title = dropped.TITLE
        self.dropped = dropped.dropped_table(report)
        self.remarks = dropped.other_remarks(report)
        self.values = printed_values(report.comparison)
        counts = Counter(row["verdict"] for row in self.values)
        self.tally = {verdict: counts[verdict] for verdict in VERDICTS}

    def findings(self) -> list[dict[str, Any]]:
        shown = []
        for finding in self.report.findings:
            cautions = self.exhibits[finding.analysis].cautions
            shown.append({"finding": finding, "cautions": cautions, **vars(verdict_of(finding, self.exhibits))})
        return shown

    def has_posterior_finding(self) -> bool:
        names = [*self.summary, *(finding.analysis for finding in self.report.findings)]
        return any(is_posterior_difference(self.report[name]) for name in names)

    def title(self, name: str) -> str:
        return self.report.figures[name].title if name in self.report.figures else self.exhibits[name].title

    def is_blank(self, name: str) -> bool:
        return name in self.exhibits and self.exhibits[name].is_blank

    def not_run(self, names: list[str]) -> list[Exhibit]:
        return [self.exhibits[name] for name in names if self.is_blank(name)]

    def details(self, exhibit: Exhibit) -> dict[str, Any]:
        """What stands under a result's own tables, in view or folded."""
        result, shown = exhibit.result, [table.name for table in exhibit.tables]
        details = {
            name: tables.printed(table, exhibit.names, result.scale)
            for name, table in result.details.items()
            if 0 < len(table) <= tables.MOST_ROWS and f"{exhibit.name}.{name}" not in shown
        }
        unfolded = facts_of(result.kind).open_details if details else ()
        summary = [
            (tables.heading(name, str), tables.single_value(name, value, result.scale))
            for name, value in result.summary.items()
            if not name.endswith(("_name", "conclusion")) and value is not None and value == value and value != ""
        ]
        return {
            "open": {name: table for name, table in details.items() if name in unfolded},
            "folded": {name: table for name, table in details.items() if name not in unfolded},
            "summary": [(name, text if name == "Formula" else exhibit.names(text)) for name, text in summary],
            "sentences": [each for each in exhibit.sentences if each not in exhibit.brief][: tables.MOST_ROWS],
        }

    def whole_figure(self, name: str) -> str:
        """What the page saves. It is compressed, since its panels are in the page already."""
        return base64.b64encode(gzip.compress(self.pictures[name].whole["svg"], 6, mtime=0)).decode()

    def panels(self, name: str) -> list[dict[str, Any]]:
        figure = self.report.figures[name]
        return [
            {
                "source": base64.b64encode(_compact(self.pictures[name].panels[index])).decode(),
                "alt": _described(panel, figure.title),
            }
            for index, panel in enumerate(figure.panels)
        ]


def _compact(svg: bytes) -> bytes:
    """Without indents, and with places to a hundredth of a point, which is all that a screen can show."""
    places = re.compile(rb'( d="[^"]*"| x="[\d.]*" y="[\d.]*")')
    stretches = places.split(re.sub(rb">\n +<", b"><", svg))
    stretches[1::2] = [re.sub(rb"(?<=\.\d\d)\d+", b"", stretch) for stretch in stretches[1::2]]
    return b"".join(stretches)


def _layout(table: Printed) -> dict[str, Any]:
    """How a table fits a phone: a wide one sets each row's name on a line of its own, above `cells` columns."""
    cells = len(table.headings) - table.naming
    classes = []
    for place, numeric in enumerate(table.numeric):
        names = ["n"] if numeric else []
        if 0 < place < table.naming:
            names.append("naming")
        if place >= table.naming and "p" in table.columns and table.columns[place] not in TEST_COLUMNS:
            names.append("later")
        classes.append(" ".join(names))
    is_wide = len(table.headings) > MOST_COLUMNS_ON_A_PHONE
    return {"cells": cells if is_wide else 0, "classes": classes}


def _described(panel: Panel, figure_title: str) -> str:
    axes = " against ".join(filter(None, [panel.y_label, panel.x_label]))
    return ". ".join(filter(None, [figure_title, panel.title, axes]))
