"""Everything that a run found, as plain data. results.json stores it, and the page is drawn from it alone."""

from dataclasses import dataclass, field

import pandas as pd

from rlmem.core.errors import require_choice
from rlmem.core.result import Result
from rlmem.report.panel import Figure

# The kinds of result that no analysis makes: a table that is shown as it is, and a step that could not be computed.
# That has an empty table, and `summary["failure"]` says why.
TABLE, FAILED = "table", "failed"


@dataclass(frozen=True)
class Entry:
    """A result under its title."""

    title: str
    result: Result


@dataclass(frozen=True)
class Finding:
    """A claim, and the row of a result that tests it.

    `under_default` says how it fares by rlmem's sounder defaults: the corrected model, and for a paper the inference.
    """

    claim: str
    analysis: str
    term: str | None = None
    direction: str | None = None
    under_default: str = ""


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
class Document:
    """What a study found, and how the page is to show it."""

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
        return {name: entry for name, entry in self.entries.items() if entry.result.kind == FAILED}

    def __getitem__(self, name: str) -> Result:
        require_choice("results", name, self.entries)
        return self.entries[name].result
