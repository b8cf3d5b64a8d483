"""From the bytes of a delimited text file to its rows of text cells, through Arrow's parser."""

import codecs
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
from rlmem.data.formats.sheet import SAMPLE_ROWS, Grid, NoRowsError, grid_of, readable, require_size

SEPARATORS = "\t;|,"  # where two fit equally well, commas are decimal marks
SAMPLE_BYTES = 200_000
_STRAY = "it is not a well-formed table. Look for a stray quotation mark in line {}."


def as_utf8(content: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """A text file's content. An encoding that had to be assumed is named in `notes`."""
    # ftfy would find valid UTF-8 too, but takes longer over it than parsing does.
    if encoding or not _is_utf8(content):
        content = _decoded(content, encoding, notes).encode(errors="replace")
    if b"\0" in content:
        raise RlmemError('it is not text. Save a table as CSV; for UTF-16 without a mark, set encoding to "utf-16-le".')
    content = content.removeprefix(codecs.BOM_UTF8)
    if not content or content.isspace():
        raise NoRowsError("it is empty.")
    return content


def decode(content: bytes) -> str:
    return as_utf8(content, None, []).decode()


def _is_utf8(content: bytes) -> bool:
    try:
        _as_one_cell(content).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return True


def _as_one_cell(content: bytes) -> pa.Array:
    """Without copying it."""
    ends = pa.py_buffer(np.array([0, len(content)], dtype=np.int32))
    return pa.Array.from_buffers(pa.binary(), 1, [None, ends, pa.py_buffer(content)])


def _decoded(content: bytes, encoding: str | None, notes: list[str]) -> str:
    import ftfy

    if encoding is None and not content.startswith(codecs.BOM_UTF8):
        with readable("text"):
            text, assumed = ftfy.guess_bytes(content)
        if not assumed.startswith("utf"):
            assumed = assumed.removeprefix("sloppy-").title()
            notes.append(f"Assumed {assumed} for text that is not Unicode; if letters look wrong, set encoding.")
        return text
    try:
        return content.decode(encoding or "utf-8")
    except LookupError:
        raise RlmemError(f'encoding: "{encoding}" is unknown. Examples are "cp1251" and "shift_jis".') from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise RlmemError(f"line {line} is not text in {encoding or 'UTF-8'}. Correct it, or set encoding.") from None


def plain_text(text: str) -> str:
    """With one spelling for line ends and for accented letters."""
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def read_grid(content: bytes, skip: int) -> Grid:
    """Every row below the first `skip` lines of UTF-8."""
    if content[:100].lstrip().startswith(b"*** Header Start ***"):
        raise RlmemError("it is a raw E-Prime log, not a table. Export it from E-DataAid as text.")
    declared = re.match(rb'"?sep=([ -~\t])"?[,;\t]*[\r\n]', content, flags=re.IGNORECASE)
    if skip := max(skip, bool(declared)):
        content = b"".join(re.split(rb"\r\n?|\n", content, maxsplit=skip)[skip:])
    if not content or content.isspace():
        raise RlmemError(f"it has nothing below line {skip}.")
    unquoted = re.sub(r'"[^"]*"', '"', plain_text(content[:SAMPLE_BYTES].decode(errors="ignore")))
    sample = [line for line in unquoted.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()] or [""]
    separator = declared[1].decode() if declared else _separator(sample)
    if separator == " " and any(line.count(" ") != len(sample[-1].split()) - 1 for line in sample[1:]):
        # Columns that are lined up with spaces.
        content = re.sub(r'(?m)("[^"\n]*")|^ +| +$|(?<= ) +', r"\1", plain_text(content.decode())).encode()
        sample = [" ".join(line.split()) for line in sample]
    if is_mended := b'"' in content and not _is_well_quoted(content, separator):
        content = _requoted(plain_text(content.decode()), separator, skip).encode()
    width = Counter(line.count(separator) + 1 for line in reversed(sample)).most_common(1)[0][0]
    cells, widths = _parsed(content, separator, width)
    if is_mended and sample[0].endswith(separator) and (widths != width).any():
        raise RlmemError(_STRAY.format(skip + 1 + np.argmax(widths != width)))
    return Grid(cells, np.arange(skip + 1, skip + 1 + len(widths)), widths, separator, content.startswith(b'"'))


def _separator(lines: Sequence[str]) -> str:
    def fit(separator: str) -> tuple[bool, bool, int]:
        split = np.flatnonzero([separator in line for line in lines])
        unbroken = split[-1] - split[0] < len(split)
        return 2 * len(split) > len(lines), unbroken, len(split)

    best = max((sign for sign in SEPARATORS if any(sign in line for line in lines)), key=fit, default=None)
    words = [len(line.split()) for line in lines]
    spaced = min(words) > 1 and len(set(words[1:])) == 1 and words[1] - words[0] in (0, 1)
    return " " if spaced and (best is None or best not in lines[0]) else best or ","


def _is_well_quoted(content: bytes, separator: str) -> bool:
    """Arrow would take a stray mark to run on over the following rows."""
    sep, padding = re.escape(separator), "" if separator == " " else " *"
    cell = rf'(?:"(?:[^"]|"")*"|{padding}(?:[^" \r\n{sep}][^\r\n{sep}]*)?)'
    return pc.match_substring_regex(_as_one_cell(content), rf"\A{cell}(?:[\r\n{sep}]{cell})*\z")[0].as_py()


def _requoted(text: str, separator: str, skip: int) -> str:
    """With standard quoting."""
    sep = re.escape(separator)
    # PsychoPy, which ends each line with a separator, quotes a cell without doubling the marks inside it.
    inside, last = ("(?s:.)", "") if text.partition("\n")[0].endswith(separator) else (".", "|$")
    padding = "" if separator == " " else " *"
    kinds = [
        rf'"(?P<standard>(?:[^"]++|"")*+)"{padding}(?={sep}|$)',
        rf'(?P<bare>(?:"[^"\\\n{sep}]*+"[^"\n{sep}]*+)++)(?={sep}|$)',
        rf'"(?P<undoubled>\[.*?\]|\{{.*?\}}|{inside}*?)"(?={sep}(?! ){last})',
        '"',
    ]

    def standard(found: re.Match[str]) -> str:
        if found["standard"] is not None:
            return f'"{found["standard"]}"'
        content = found["bare"] or found["undoubled"]
        # A cell that holds a whole line of the table is a mark that was never closed.
        if content is None or re.search(f"{sep}\n", content):
            line = skip + text.count("\n", 0, found.start()) + 1
            raise RlmemError(_STRAY.format(line))
        return '"' + content.replace('\\"', '"').replace('"', '""') + '"'

    return re.sub(rf"(?<![^\n{sep}]){padding}(?:{'|'.join(kinds)})", standard, text, flags=re.MULTILINE)


def _parsed(content: bytes, separator: str, width: int) -> tuple[pa.Table, np.ndarray]:
    """The cells, and how many each row had. Arrow reads rows of the usual `width`, and hands over the others."""
    require_size(1, width)
    odd: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    names = [str(position) for position in range(width)]
    # Small blocks are faster, but a row must fit in one, and a quoted cell can hold a whole recording.
    block_size = len(content) + 1 if b'"' in content else 2**21
    with readable("a table"):
        cells = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    widths = np.full(len(cells) + len(odd), width)
    if odd:
        usual_limit = csv.field_size_limit(len(content) + 1)
        rows = list(csv.reader(odd.values(), delimiter=separator))
        csv.field_size_limit(usual_limit)
        widths[list(odd)] = [len(row) for row in rows]
        require_size(len(widths), int(widths.max()))
        places = np.concatenate([np.flatnonzero(widths == width), np.flatnonzero(widths != width)])
        both = pa.concat_tables([cells, grid_of(rows)], promote_options="default").take(np.argsort(places, stable=True))
        cells = pa.table([column.fill_null("") for column in both.columns], both.column_names)
    require_size(*cells.shape)
    return cells, widths
