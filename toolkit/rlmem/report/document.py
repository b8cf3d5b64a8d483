"""Everything that a run found, as plain data. results.json stores it, and the page is drawn from it alone."""

import html
from dataclasses import dataclass, field

import pandas as pd

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.result import Result
from rlmem.report.figures.panel import Figure


@dataclass(frozen=True)
class Entry:
    """A result under its title. `kind` is the function that made it, or "table" for a table that is shown as it is.

    A step that could not be computed is of the kind "failed". Its table is empty, and `summary["failure"]` says why.
    """

    kind: str
    title: str
    result: Result


@dataclass(frozen=True)
class Finding:
    """A claim, and the row of a result that tests it."""

    claim: str
    analysis: str
    term: str | None = None
    direction: str | None = None


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    show: list[str] = field(default_factory=list)
    folded: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Provenance:
    """How the run can be repeated. `inputs` has file, files, sha256; `steps` has step, rows, note."""

    seed: int | None
    full: bool
    versions: dict[str, str]
    inputs: pd.DataFrame
    steps: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Report:
    """A finished study. `report["memory"]` is the Result of that analysis or fit; `tables` has those it built."""

    title: str
    description: str
    simulated: bool
    labels: dict[str, str]
    findings: list[Finding]
    sections: list[Section]
    entries: dict[str, Entry]
    figures: dict[str, Figure]
    provenance: Provenance
    id_columns: list[str]
    pseudonyms: dict[str, str]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    comparison: pd.DataFrame | None = None

    @property
    def failed(self) -> dict[str, Entry]:
        return {name: entry for name, entry in self.entries.items() if entry.kind == "failed"}

    def __getitem__(self, name: str) -> Result:
        require_choice("results", name, self.entries)
        return self.entries[name].result

    def _repr_html_(self) -> str:
        from rlmem.report.outputs import page_of

        return f'<iframe srcdoc="{html.escape(page_of(self))}" style="width: 100%; height: 40rem; border: 0"></iframe>'

    def __repr__(self) -> str:
        return f"<Report {self.title!r}: {', '.join(self.entries)}>"


class UnfinishedError(RlmemError):
    """Something failed after a fit or analysis had finished. `report` has everything else, and so has the folder."""

    def __init__(self, faults: list[str], report: Report, out: object) -> None:
        kept = "in this error's `report`" if out is None else f"saved in {out}"
        outcome = f"Everything else is {kept}." if report.failed else f"Every fit and analysis finished, and is {kept}."
        super().__init__("\n".join([*faults, outcome]))
        self.report, self.outcome = report, outcome
