"""The files for a manuscript, in Word and LaTeX, with the page's labels and pseudonyms."""

from collections.abc import Callable, Mapping

from rlmem.report.document import Document
from rlmem.report.export.blocks import CONTROL, TableBlock
from rlmem.report.export.latex import latex_document, latex_table
from rlmem.report.export.paper import RAW_KINDS, Paper
from rlmem.report.export.word import word_file
from rlmem.report.figures.pictures import Pictures
from rlmem.report.privacy import shareable
from rlmem.report.text.exhibits import exhibits_of

WHOLE = "manuscript"


def manuscript_files(
    report: Document, pictures: Mapping[str, Pictures], file_name: Callable[[str], str]
) -> dict[str, bytes]:
    """The whole manuscript, and its parts alone: each table as LaTeX, all of them in Word, and every sentence.

    `file_name` gives the name under which a file will be saved.
    """
    report = shareable(report)
    exhibits, mark = exhibits_of(report), " (simulated data)" if report.simulated else ""
    tables: list[TableBlock] = []
    files, sentences = {}, []
    for exhibit in exhibits.values():
        for table in (
            table for table in exhibit.tables if not (table.printed.omitted or exhibit.result.kind in RAW_KINDS)
        ):
            note = " ".join(filter(None, [exhibit.method, table.note, table.spreads, *exhibit.notes]))
            tables.append(TableBlock(str(len(tables) + 1), table.title + mark, table.printed, note))
            stem = f"{table.name}.table" if table.name.casefold() == WHOLE else table.name
            files[f"{stem}.tex"] = latex_table(table.title + mark, table.printed, note).encode()
        if exhibit.sentences:
            sentences.append("\n".join([exhibit.title + mark, *(each.text for each in exhibit.sentences)]))
    blocks = Paper(report, exhibits, pictures, file_name).blocks()
    return files | {
        f"{WHOLE}.docx": word_file(blocks),
        f"{WHOLE}.tex": latex_document(blocks).encode(),
        "tables.docx": word_file(tables),
        "sentences.txt": CONTROL.sub(" ", "\n\n".join(sentences) + "\n").encode(),
    }
