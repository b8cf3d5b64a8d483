"""A report's results as they are told: sentences, tables and notes, for the page and the manuscript alike."""

from dataclasses import dataclass, field, replace

from rlmem.core.result import ANOVA, Result
from rlmem.report.document import FAILED, Document
from rlmem.report.text import tables
from rlmem.report.text.glossary import definitions
from rlmem.report.text.names import Names
from rlmem.report.text.prose.models import settings_of
from rlmem.report.text.prose.results import in_brief, sentences_of
from rlmem.report.text.prose.sentence import Sentence
from rlmem.report.text.sentences import whole_terms
from rlmem.report.text.tables import Printed


@dataclass(frozen=True)
class Table:
    """`name` is that of its file. A result with several tables tells them apart by `part`."""

    name: str
    title: str
    printed: Printed
    note: str
    part: str = ""


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    """One result. `brief` is what a paper would say of it, and `sentences` has every test."""

    name: str
    title: str
    result: Result
    names: Names
    method: str = ""
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    sentences: list[Sentence] = field(default_factory=list)
    brief: list[Sentence] = field(default_factory=list)

    @property
    def is_blank(self) -> bool:
        """It neither failed nor gave anything, as when it runs only in a full-length run."""
        result = self.result
        return result.kind != FAILED and result.table.empty and not (result.summary or result.details)


def exhibits_of(report: Document) -> dict[str, Exhibit]:
    """Those of a report that is already `shareable`."""
    return {name: _exhibit(name, report) for name in report.entries}


def _exhibit(name: str, report: Document) -> Exhibit:
    entry = report.entries[name]
    result, names = entry.result, Names.of(report, entry.result)
    title = report.labels.get(entry.title, entry.title)
    sentences = sentences_of(result, names)
    claimed = [finding.term for finding in report.findings if finding.analysis == name]
    own = [_table(name, title, result, names)]
    if whole := whole_terms(result):
        terms = _table(f"{name}.{ANOVA}", f"{title}: tests of terms", whole, names)
        note = f"Type III tests, each averaged over the levels of the other factors. {terms.note}"
        own = [replace(terms, part="Tests of terms (type III)", note=note), replace(own[0], part="Coefficients")]
    return Exhibit(
        name=name,
        title=title,
        result=result,
        names=names,
        method=names.prose(result.method),
        notes=[names.prose(note) for note in result.notes],
        tables=[table for table in own if table.printed.rows],
        sentences=sentences,
        brief=in_brief(sentences, claimed),
    )


def _table(name: str, title: str, result: Result, names: Names) -> Table:
    printed = tables.main_table(result, names)
    if any((settings := settings_of(result, names)).values()) and printed.columns[0] == "term":
        rows = zip(printed.rows, result.table["term"], strict=False)
        printed = replace(printed, rows=[[row[0] + settings[str(term)], *row[1:]] for row, term in rows])
    meanings = definitions(result, printed.headings, names)
    note = [tables.table_note(result, names.labels), f"{'; '.join(meanings)}." if meanings else ""]
    return Table(name, title, printed, " ".join(filter(None, note)))
