"""A manuscript as a Word file, in APA style."""

import io
import re
import zipfile
from collections.abc import Iterable
from typing import TYPE_CHECKING
from xml.sax.saxutils import escape

from rlmem.report.export.blocks import (
    CELL_PADDING,
    CONTROL,
    TALLEST_FIGURE,
    TEXT_WIDTH,
    Block,
    FigureBlock,
    Heading,
    Paragraph,
    Strip,
    TableBlock,
    strips,
)
from rlmem.report.text.emphasis import Run, runs
from rlmem.report.text.tables import Printed

if TYPE_CHECKING:
    from docx.document import Document
    from docx.text.paragraph import Paragraph as WordParagraph

FONT = "Times New Roman"
TWIPS = 1440  # in an inch
_RULE = '<w:{} w:val="single" w:sz="6"/>'


def word_file(blocks: Iterable[Block]) -> bytes:
    document = _empty_document()
    for block in blocks:
        match block:
            case Heading(level, text, new_page):
                document.add_heading(CONTROL.sub(" ", text), level).paragraph_format.page_break_before = new_page
            case Paragraph(text, lead, hanging):
                paragraph = document.add_paragraph(style="Reference" if hanging else None)
                if lead:
                    paragraph.add_run(CONTROL.sub(" ", f"{lead} ")).bold = True
                _write(paragraph, text)
            case TableBlock():
                _add_table(document, block)
            case FigureBlock():
                _add_figure(document, block)
    saved = io.BytesIO()
    document.save(saved)
    return _undated(saved)


def _empty_document() -> "Document":
    import docx
    from docx.enum.style import WD_STYLE_TYPE
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Inches, Pt, RGBColor

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.sections[0].left_margin = document.sections[0].right_margin = Inches(1)
    for name in ("Reference", "Note", "Table Text"):
        document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["Normal"]
    # Each style's size, and the space before and after it, in points.
    sizes = {"Normal": (12, 0, 8), "Title": (16, 0, 14), "Heading 1": (14, 18, 8), "Heading 2": (12, 14, 6)}
    sizes |= {"Caption": (12, 20, 6), "Note": (10, 5, 8), "Table Text": (10, 1, 1)}
    for name, (size, before, after) in sizes.items():
        style = document.styles[name]
        for themed in style.element.xpath("w:rPr/w:rFonts | w:pPr/w:pBdr"):  # the template's blue design
            themed.getparent().remove(themed)
        style.font.name, style.font.size, style.font.color.rgb = FONT, Pt(size), RGBColor(0, 0, 0)
        style.font.bold = name.startswith(("Title", "Heading"))
        style.paragraph_format.space_before, style.paragraph_format.space_after = Pt(before), Pt(after)
    for name in ("Title", "Heading 1"):
        document.styles[name].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER
    document.styles["Caption"].paragraph_format.keep_with_next = True
    document.styles["Table Text"].paragraph_format.line_spacing = 1
    hanging = document.styles["Reference"].paragraph_format
    hanging.left_indent, hanging.first_line_indent = Inches(0.5), Inches(-0.5)
    return document


def _write(paragraph: "WordParagraph", text: list[Run]) -> None:
    for run in text:
        paragraph.add_run(CONTROL.sub(" ", run.text)).italic = run.italic or None


def _add_caption(document: "Document", label: str, title: str) -> None:
    caption = document.add_paragraph(style="Caption")
    caption.add_run(f"{label}\n").bold = True
    _write(caption, [Run(title, italic=True)])


def _add_note(document: "Document", note: str) -> None:
    if note:
        _write(document.add_paragraph(style="Note"), [Run("Note. ", italic=True), *runs(note)])


def _add_figure(document: "Document", figure: FigureBlock) -> None:
    from docx.shared import Emu, Inches

    _add_caption(document, f"Figure {figure.number}", figure.title)
    paragraph = document.add_paragraph()
    paragraph.paragraph_format.keep_with_next = bool(figure.caption)
    if figure.png is None:
        paragraph.add_run(f"[Insert {figure.file} here.]")
    else:
        picture = paragraph.add_run().add_picture(io.BytesIO(figure.png))
        shrink = min(1, Inches(TEXT_WIDTH) / picture.width, Inches(TALLEST_FIGURE) / picture.height)
        picture.width, picture.height = Emu(int(picture.width * shrink)), Emu(int(picture.height * shrink))
    _add_note(document, figure.caption)


def _add_table(document: "Document", table: TableBlock) -> None:
    from docx.oxml import parse_xml

    _add_caption(document, f"Table {table.number}", table.title)
    for number, strip in enumerate(strips(table.printed)):
        if number:  # Word joins tables that touch
            between = document.add_paragraph(f"Table {table.number}, continued", style="Note")
            between.paragraph_format.keep_with_next = True
        document.element.body.sectPr.addprevious(parse_xml(_table_xml(table.printed, strip)))
    _add_note(document, table.note)


def _table_xml(table: Printed, strip: Strip) -> str:
    """Rules above and below the heading and at the foot. Built cell by cell, a hundred tables would take seconds."""
    from docx.oxml.ns import nsdecls

    widths = [round(width * TWIPS) for width in strip.widths]
    margins = "".join(f'<w:{side} w:w="{round(CELL_PADDING * TWIPS / 2)}" w:type="dxa"/>' for side in ("left", "right"))
    rows = []
    for index, texts in enumerate([table.headings, *table.rows]):
        border = f'<w:tcBorders>{_RULE.format("bottom")}</w:tcBorders><w:vAlign w:val="bottom"/>' if index == 0 else ""
        cells = [
            f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{border}</w:tcPr>'
            f'<w:p><w:pPr><w:pStyle w:val="TableText"/><w:keepNext/>'
            f'<w:jc w:val="{"right" if table.numeric[column] else "left"}"/></w:pPr>'
            f"{_runs_xml(runs(texts[column], heading=index == 0), strip.points)}</w:p></w:tc>"
            for column, width in zip(strip.columns, widths, strict=True)
        ]
        repeated = "<w:tblHeader/>" if index == 0 else ""
        rows.append(f"<w:tr><w:trPr><w:cantSplit/>{repeated}</w:trPr>{''.join(cells)}</w:tr>")
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f"<w:tblBorders>{_RULE.format('top')}{_RULE.format('bottom')}</w:tblBorders>"
        f'<w:tblLayout w:type="fixed"/><w:tblCellMar>{margins}</w:tblCellMar></w:tblPr>'
        f"<w:tblGrid>{grid}</w:tblGrid>{''.join(rows)}</w:tbl>"
    )


def _runs_xml(text: list[Run], points: int) -> str:
    opened = '<w:t xml:space="preserve">'
    return "".join(
        f'<w:r><w:rPr>{"<w:i/>" if run.italic else ""}<w:sz w:val="{2 * points}"/></w:rPr>{opened}'
        + re.sub("\r?\n", f"</w:t><w:br/>{opened}", escape(CONTROL.sub(" ", run.text)))
        + "</w:t></w:r>"
        for run in text
    )


def _undated(saved: io.BytesIO) -> bytes:
    """The same archive without the time of saving, so that the same results give the same bytes."""
    copy = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            packing = zipfile.ZIP_STORED if name.endswith(".png") else zipfile.ZIP_DEFLATED
            target.writestr(zipfile.ZipInfo(name), source.read(name), packing)
    return copy.getvalue()
