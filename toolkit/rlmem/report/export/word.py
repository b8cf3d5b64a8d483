"""Tables as a Word file."""

import io
import zipfile
from typing import TYPE_CHECKING

from rlmem.report.text.tables import Exhibit, Printed

if TYPE_CHECKING:
    from docx.document import Document


def word_file(exhibits: list[Exhibit]) -> bytes:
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


def _add_table(document: "Document", printed: Printed) -> None:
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
        sides = {len(rows) - 1: ["bottom"], 0: ["top", "bottom"]}.get(index, [])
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
