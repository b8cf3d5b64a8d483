"""Tables and sentences for a manuscript, in Word and LaTeX, with the page's labels and pseudonyms."""

import io
import re
import unicodedata
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from rlmem.core.numerics.p_values import ALPHA
from rlmem.report.document import Document
from rlmem.report.privacy import Mask
from rlmem.report.text import tables
from rlmem.report.text.labels import labelled
from rlmem.report.text.sentences import test_text

if TYPE_CHECKING:
    from docx.document import Document

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\textquotedbl{}", "`": r"\textasciigrave{}"},
    # At the start of a row, [ and * would be read as arguments of the \\ before them.
    **{"[": "{[}", "]": "{]}", "*": "{*}", "\n": "; ", "\r": "", "−": "$-$", "′": "$'$", "×": r"$\times$", "²": "$^2$"},
    **{"≥": r"$\geq$", "≤": r"$\leq$", "Δ": r"$\Delta$"},
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
}
# Word's XML cannot hold these, and LaTeX stops at them.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffe\uffff]")


@dataclass(frozen=True)
class _Exhibit:
    name: str
    title: str
    table: tables.Printed
    note: str
    sentences: list[str]


def manuscript_files(report: Document) -> dict[str, bytes]:
    """Each result's main table as LaTeX, all of them in one Word file, and a sentence for each test."""
    exhibits = _exhibits(report)
    sentences = "\n\n".join("\n".join([exhibit.title, *exhibit.sentences]) for exhibit in exhibits if exhibit.sentences)
    files = {f"{exhibit.name}.tex": _latex(exhibit).encode() for exhibit in exhibits}
    return files | {"tables.docx": _word(exhibits), "sentences.txt": f"{sentences}\n".encode()}


def _exhibits(report: Document) -> list[_Exhibit]:
    mask = Mask(report.id_columns, report.pseudonyms)

    def name_of(name: object) -> str:
        return _CONTROL.sub(" ", mask.text(labelled(name, report.labels)))

    exhibits = []
    for name, entry in report.entries.items():
        result = replace(entry.result, table=mask.table(entry.result.table))
        table = tables.main_table(result, name_of)
        if table.omitted or not table.headings:
            continue
        doubt = " The model did not converge." * (result.summary.get("converged") is False)
        tests = [row for _, row in tables.without_sides(result.table).iterrows() if pd.notna(row.get("p"))]
        exhibits.append(
            _Exhibit(
                name=name,
                title=name_of(entry.title) + " (simulated data)" * report.simulated,
                table=table,
                note=_CONTROL.sub(
                    " ", mask.text(" ".join([tables.table_note(result, report.labels), *result.notes]))
                ).strip(),
                sentences=[_sentence(_subject(row, name_of), row.p, test_text(result, row)) + doubt for row in tests],
            )
        )
    return exhibits


def _subject(row: pd.Series, name_of: Callable[[object], str]) -> str:
    """The row's first cell, and any further text that tells it from its neighbours."""
    first, others = name_of(row.iloc[0]), [name_of(cell) for cell in row.iloc[1:] if isinstance(cell, str) and cell]
    return f"{first} ({', '.join(others)})" if any(others) else first


def _sentence(subject: str, p: float, statistics: str) -> str:
    return f"The test of {subject} was {'' if p < ALPHA else 'not '}significant, {statistics}."


def _escaped(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _latex(exhibit: _Exhibit) -> str:
    table = exhibit.table

    def row(cells: list[str]) -> str:
        return " & ".join(map(_escaped, cells)) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs} and \usepackage[T1]{fontenc}.",
        r"\begin{table}",
        rf"\caption{{{_escaped(exhibit.title)}}}",
        r"\centering\small",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        *[r"\toprule", row(table.headings), r"\midrule", *map(row, table.rows), r"\bottomrule"],
        r"\end{tabular}",
        *(
            [rf"\par\smallskip\raggedright\footnotesize\textit{{Note.}} {_escaped(exhibit.note)}"]
            if exhibit.note
            else []
        ),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _word(exhibits: list[_Exhibit]) -> bytes:
    import docx
    from docx.shared import Inches, Pt

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.sections[0].left_margin = document.sections[0].right_margin = Inches(1)
    style = document.styles["Normal"]
    style.font.name, style.font.size, style.paragraph_format.space_after = "Times New Roman", Pt(10), Pt(2)
    for number, exhibit in enumerate(exhibits, 1):
        heading = document.add_paragraph()
        heading.paragraph_format.space_before, heading.paragraph_format.keep_with_next = Pt(18), True
        heading.add_run(f"Table {number}\n").bold = True
        heading.add_run(exhibit.title).italic = True
        _add_table(document, exhibit.table)
        if exhibit.note:
            note = document.add_paragraph()
            note.add_run("Note. ").italic = True
            note.add_run(exhibit.note)
    saved = io.BytesIO()
    document.save(saved)
    return _undated(saved)


def _add_table(document: "Document", printed: tables.Printed) -> None:
    """APA style: rules above and below the heading and at the foot, and no others."""
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls
    from docx.shared import Inches

    rows = [printed.headings, *printed.rows]
    table = document.add_table(0, len(printed.headings))
    table.autofit = False
    needs = [
        3 + min(24, max(*(len(row[at]) for row in printed.rows), *map(len, heading.split()), 1))
        for at, heading in enumerate(printed.headings)
    ]
    for column, need in zip(table.columns, needs, strict=True):
        column.width = Inches(need * min(0.085, 6.5 / sum(needs)))
    for index, texts in enumerate(rows):
        sides = ["top"] * (index == 0) + ["bottom"] * (index in (0, len(rows) - 1))
        rules = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
        for cell, text, numeric in zip(table.add_row().cells, texts, printed.numeric, strict=True):
            cell.text = text
            cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT if numeric else None
            if rules:
                cell._tc.get_or_add_tcPr().append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{rules}</w:tcBorders>"))


def _undated(saved: io.BytesIO) -> bytes:
    """The same archive without the time of saving, so that the same results give the same bytes."""
    copy = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
    return copy.getvalue()
