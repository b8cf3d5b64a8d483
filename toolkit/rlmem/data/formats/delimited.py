"""From the bytes of a delimited text file to its rows of text cells, through Arrow's parser."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rlmem.core.errors import RlmemError
from rlmem.data.formats.sheet import SAMPLE_ROWS, Grid, grid_of, readable, require_size

SEPARATORS = "\t;|,"  # where two fit equally well, commas are decimal marks
SAMPLE_CHARACTERS = 500_000
_STRAY = "it is not a well-formed table. Look for a stray quotation mark in line {}."


def decode(content: bytes, encoding: str | None = None, notes: list[str] | None = None) -> str:
    """A text file's content. An encoding that had to be assumed is named in `notes`."""
    try:
        text = content.decode(encoding or "utf-8")  # ftfy finds the same, but takes longer than parsing does
    except LookupError:
        raise RlmemError(f'encoding: "{encoding}" is unknown. Examples are "cp1251" and "shift_jis".') from None
    except UnicodeError as error:
        if encoding or content.startswith(b"\xef\xbb\xbf"):
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise RlmemError(f"line {line} is not text in {encoding or 'UTF-8'}. Correct it, or encoding.") from None
        import ftfy

        text, assumed = ftfy.guess_bytes(content)
        if notes is not None and not assumed.startswith("utf"):
            assumed = assumed.removeprefix("sloppy-").title()
            notes.append(f"Assumed {assumed} for text that is not Unicode; if letters look wrong, set encoding.")
    if "\0" in text:
        raise RlmemError('it is not text. Save a table as CSV; for UTF-16 without a mark, set encoding to "utf-16-le".')
    text = text.removeprefix("\ufeff")
    if not text or text.isspace():
        raise RlmemError("it is empty.")
    return text


def plain_text(text: str) -> str:
    """With one spelling for line ends and for accented letters."""
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def read_grid(text: str, skip: int) -> Grid:
    """Every row below the first `skip` lines."""
    if text[:100].lstrip().startswith("*** Header Start ***"):
        raise RlmemError("it is a raw E-Prime log, not a table. Export it from E-DataAid as text.")
    declared = re.match(r'"?sep=([ -~\t])"?[,;\t]*[\r\n]', text, flags=re.IGNORECASE)
    if skip := max(skip, bool(declared)):
        text = "".join(re.split(r"\r\n?|\n", text, maxsplit=skip)[skip:])
    if not text or text.isspace():
        raise RlmemError(f"it has nothing below line {skip}.")
    unquoted = re.sub(r'"[^"]*"', '"', plain_text(text[:SAMPLE_CHARACTERS]))
    sample = [line for line in unquoted.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()] or [""]
    separator = declared[1] if declared else _separator(sample)
    if separator == " " and len({line.count(" ") for line in sample[1:]} - {len(sample[-1].split()) - 1}) > 0:
        # Columns that are lined up with spaces.
        text = re.sub(r'("[^"\n]*")|^ +| +$|(?<= ) +', r"\1", plain_text(text), flags=re.MULTILINE)
        sample = [" ".join(line.split()) for line in sample]
    written, text = text, _well_quoted(text, separator, skip) if '"' in text else text
    width = Counter(line.count(separator) + 1 for line in reversed(sample)).most_common(1)[0][0]
    cells, widths = _parsed(text, separator, width)
    if text is not written and sample[0].endswith(separator) and (widths != width).any():
        raise RlmemError(_STRAY.format(skip + 1 + np.argmax(widths != width)))
    return Grid(cells, np.arange(len(widths)) + skip + 1, widths, separator, text.startswith('"'))


def _separator(lines: Sequence[str]) -> str:
    def fit(separator: str) -> tuple[bool, bool, int]:
        split = np.flatnonzero([separator in line for line in lines])
        unbroken = split[-1] - split[0] < len(split)
        return 2 * len(split) > len(lines), unbroken, len(split)

    best = max((sign for sign in SEPARATORS if any(sign in line for line in lines)), key=fit, default=None)
    words = [len(line.split()) for line in lines]
    spaced = min(words) > 1 and len(set(words[1:])) == 1 and words[1] - words[0] in (0, 1)
    return " " if spaced and (best is None or best not in lines[0]) else best or ","


def _well_quoted(text: str, separator: str, skip: int) -> str:
    """The text with standard quoting. Arrow would take a stray mark to run on over the following rows."""
    sep = re.escape(separator)
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" \r\n{sep}][^\r\n{sep}]*)?)'.replace(" *", "" if separator == " " else " *")
    if pc.match_substring_regex(pa.scalar(text), rf"\A{cell}(?:[\r\n{sep}]{cell})*\z").as_py():
        return text
    text = plain_text(text)
    # PsychoPy, which ends each line with a separator, quotes a cell without doubling the marks inside it.
    inside, last = ("(?s:.)", "") if text.partition("\n")[0].endswith(separator) else (".", "|$")
    padding = "" if separator == " " else " *"
    kinds = [
        rf'"(?P<standard>(?:[^"]++|"")*+)"{padding}(?={sep}|$)',
        rf'(?P<bare>(?:"[^"\\\n{sep}]*+"[^"\n{sep}]*+)++)(?={sep}|$)',
        rf'"(?P<undoubled>\[.*?\]|\{{.*?\}}|{inside}*?)"(?={sep}(?! ){last})',
        '"',
    ]

    def requoted(found: re.Match[str]) -> str:
        if found["standard"] is not None:
            return f'"{found["standard"]}"'
        content = found["bare"] or found["undoubled"]
        # A cell that holds a whole line of the table is a mark that was never closed.
        if content is None or re.search(f"{sep}\n", content):
            line = skip + text.count("\n", 0, found.start()) + 1
            raise RlmemError(_STRAY.format(line))
        return '"' + content.replace('\\"', '"').replace('"', '""') + '"'

    return re.sub(rf"(?<![^\n{sep}]){padding}(?:{'|'.join(kinds)})", requoted, text, flags=re.MULTILINE)


def _parsed(text: str, separator: str, width: int) -> tuple[pa.Table, np.ndarray]:
    """The cells, and how many each row had. Arrow reads rows of the usual `width`, and hands over the others."""
    require_size(1, width)
    odd: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    content, names = text.encode(), [str(position) for position in range(width)]
    # Small blocks are faster, but a row must fit in one, and a quoted cell can hold a whole recording.
    block_size = len(content) + 1 if '"' in text else 2**21
    with readable("a table"):
        cells = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    widths = np.full(len(cells) + len(odd), width)
    if odd:
        usual_limit = csv.field_size_limit(len(text) + 1)
        rows = list(csv.reader(odd.values(), delimiter=separator))
        csv.field_size_limit(usual_limit)
        widths[list(odd)] = [len(row) for row in rows]
        require_size(len(widths), int(widths.max()))
        places = np.concatenate([np.flatnonzero(widths == width), np.flatnonzero(widths != width)])
        both = pa.concat_tables([cells, grid_of(rows)], promote_options="default").take(np.argsort(places, stable=True))
        cells = pa.table([column.fill_null("") for column in both.columns], both.column_names)
    require_size(*cells.shape)
    return cells, widths
