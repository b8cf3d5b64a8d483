"""Tables and sentences for a manuscript, in Word and LaTeX, with the page's labels and pseudonyms."""

import re
from collections.abc import Callable

import pandas as pd

from rlmem.core.numerics.p_values import ALPHA
from rlmem.report.document import Document
from rlmem.report.export.latex import latex_table
from rlmem.report.export.word import word_file
from rlmem.report.privacy import shareable
from rlmem.report.text import tables
from rlmem.report.text.labels import labelled
from rlmem.report.text.sentences import test_text
from rlmem.report.text.tables import Exhibit

# Word's XML cannot hold these, and LaTeX stops at them.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffe\uffff]")


def manuscript_files(report: Document) -> dict[str, bytes]:
    """Each result's main table as LaTeX, all of them in one Word file, and a sentence for each test."""
    exhibits = _exhibits(shareable(report))
    sentences = "\n\n".join("\n".join([exhibit.title, *exhibit.sentences]) for exhibit in exhibits if exhibit.sentences)
    files = {f"{exhibit.name}.tex": latex_table(exhibit).encode() for exhibit in exhibits}
    return files | {"tables.docx": word_file(exhibits), "sentences.txt": f"{sentences}\n".encode()}


def _exhibits(report: Document) -> list[Exhibit]:
    def name_of(name: object) -> str:
        return _CONTROL.sub(" ", labelled(name, report.labels))

    exhibits = []
    for name, entry in report.entries.items():
        result = entry.result
        table = tables.main_table(result, name_of)
        if table.omitted or not table.headings:
            continue
        title = f"{name_of(entry.title)} (simulated data)" if report.simulated else name_of(entry.title)
        note = _CONTROL.sub(" ", " ".join([tables.table_note(result, report.labels), *result.notes])).strip()
        doubt = " The model did not converge." if result.unconverged else ""
        tests = [row for _, row in tables.without_sides(result.table).iterrows() if pd.notna(row.get("p"))]
        sentences = [_sentence(_subject(row, name_of), row.p, test_text(result, row)) + doubt for row in tests]
        exhibits.append(Exhibit(name, title, table, note, sentences))
    return exhibits


def _subject(row: pd.Series, name_of: Callable[[object], str]) -> str:
    """The row's first cell, and any further text that tells it from its neighbours."""
    first, others = name_of(row.iloc[0]), [name_of(cell) for cell in row.iloc[1:] if isinstance(cell, str) and cell]
    return f"{first} ({', '.join(others)})" if any(others) else first


def _sentence(subject: str, p: float, statistics: str) -> str:
    return f"The test of {subject} was {'' if p < ALPHA else 'not '}significant, {statistics}."
