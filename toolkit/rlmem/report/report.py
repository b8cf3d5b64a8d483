"""A finished study, as users hold it."""

import html

from rlmem.core.console import printable
from rlmem.core.errors import RlmemError
from rlmem.report.document import Document
from rlmem.report.export.html import render
from rlmem.report.figures.pictures import draw_figures


class Report(Document):
    """A finished study. `report["memory"]` is the Result of that analysis or fit; `tables` has those it built."""

    def _repr_html_(self) -> str:
        page = render(self, draw_figures(self, jobs=1, manuscript=False)[0])
        return f'<iframe srcdoc="{html.escape(page)}" style="width: 100%; height: 40rem; border: 0"></iframe>'

    def __repr__(self) -> str:
        return printable(f"<Report {self.title!r}: {', '.join(self.entries)}>")


class UnfinishedError(RlmemError):
    """Something failed after a fit or analysis had finished. `report` has everything else, and so has the folder."""

    def __init__(self, faults: list[str], report: Report, out: object) -> None:
        kept = "in this error's `report`" if out is None else f"saved in {out}"
        outcome = f"Everything else is {kept}." if report.failed else f"Every fit and analysis finished, and is {kept}."
        super().__init__("\n".join([*faults, outcome]))
        self.report, self.outcome = report, outcome
