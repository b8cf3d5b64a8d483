"""One table from those of several files: columns matched by name, and each given one type."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rlmem.core.errors import RlmemError
from rlmem.core.wording import label, name_values
from rlmem.data.formats.cell_types import BLANK, BLANK_BY_EVIDENCE, UNPADDED, Column, trimmed
from rlmem.data.formats.sheet import Cells, Labels, Record, Sheet, repeated
from rlmem.data.keys import is_id_name

_KEY_NAME = re.compile("(?i)resp|key|choice|press|button|answer")

Places = dict[Path, str]  # how each file that has a column spells its name


def stack(
    sheets: Mapping[Path, Sheet], ids: Collection[str], as_written: Collection[str], record: Record
) -> pd.DataFrame:
    """`ids` are known to be IDs, and no label in the columns `as_written` is a blank. Both are in lower case."""
    by_name: dict[str, Places] = {}
    spelling: dict[str, str] = {}
    for file, sheet in sheets.items():
        tells_case_apart = len({name.casefold() for name in sheet.columns}) < len(sheet.columns)
        for name in sheet.columns:
            first = spelling.setdefault(name.casefold(), name)
            by_name.setdefault(name if tells_case_apart else first, {})[file] = name
    columns: dict[str, np.ndarray | pd.Series | Column] = {}
    lacking: dict[tuple[str, ...], list[str]] = {}
    among_numbers: set[str] = set()
    for name, places in by_name.items():
        if len(places) < len(sheets):
            lacking.setdefault(tuple(file.name for file in sheets if file not in places), []).append(name)
        is_id = is_id_name(name) or name.casefold() in ids
        if any(isinstance(sheets[file].columns[own], pd.Series) for file, own in places.items()):
            columns[name] = _from_values(name, places, sheets, is_id, record)
        else:
            columns[name] = _from_text(name, places, sheets, is_id, among_numbers, record)
    for name, column in columns.items():
        if isinstance(column, Column):
            blanks = [] if name.casefold() in as_written else [*BLANK, *among_numbers.intersection(BLANK_BY_EVIDENCE)]
            columns[name] = column.labels(blanks, space_bar=" " not in among_numbers and bool(_KEY_NAME.search(name)))
            _record_changes(column, record)
    for files, names in lacking.items():
        record.notes.append(
            f"Blank where a file lacks it: {name_values('column', names)} in {name_values('file', files)}."
        )
    return pd.DataFrame(columns, copy=False)


def _joined(parts: list[Cells]) -> Cells:
    chunks = [chunk for part in parts for chunk in part.chunks]
    return pa.chunked_array(chunks if len(parts) == 1 else [pa.concat_arrays(chunks)])


def _record_changes(column: Column, record: Record) -> None:
    for what, cells in column.changes.items():
        record.changed(what, column.name, cells)


def _from_text(
    name: str, places: Places, sheets: Mapping[Path, Sheet], is_id: bool, among_numbers: set[str], record: Record
) -> np.ndarray | Column:
    """Numbers if every file's cells are, and no IDs merge by it. Adds to the spellings of blanks `among_numbers`."""
    parts = {
        file: sheet.columns[places[file]] if file in places else repeated("", len(sheet.lines))
        for file, sheet in sheets.items()
    }
    written = _joined(list(parts.values()))
    respelt = {file: sheets[file].respelt[own] for file, own in places.items() if own in sheets[file].respelt}
    if any(part is None for part in respelt.values()) or (respelt and is_id):
        return Column(name, written)
    numerals = _joined(list((parts | respelt).values())) if respelt else written
    column = Column(name, numerals)
    if (found := column.numbers(is_id)) is None:
        return Column(name, written) if respelt else column
    numbers, blanks = found
    if " " in blanks and np.isnan(numbers).all() and _KEY_NAME.search(name):
        return Column(name, written)
    if UNPADDED in column.changes:
        spellings = {file: part.unique().to_pylist() for file, part in parts.items()}
        if any(map(_rivals, spellings.values())):
            return Column(name, written)
        _check_spellings(name, spellings, is_id, record)
    if respelt:
        changed = pc.sum(pc.not_equal(numerals, trimmed(written))).as_py()
        record.changed("Read with a decimal comma or a mark for thousands", name, changed)
    _record_changes(column, record)
    among_numbers |= blanks
    return numbers


def _rivals(numerals: Iterable[str]) -> tuple[str, str] | None:
    """Two spellings of one number that could be two people, as 007 and 7 could."""
    seen: dict[str, str] = {}
    for text in numerals:
        digits = text.strip().removesuffix(".0")
        first = seen.setdefault(digits.lstrip("0"), text) if digits.isdigit() else text
        if first.strip().removesuffix(".0") != digits:
            return first, text
    return None


def _check_spellings(name: str, spellings: Mapping[Path, list[str]], is_id: bool, record: Record) -> None:
    """Trial 07 is trial 7. But participant 07 could be 7 in another session, or somebody else in another lab."""
    files = {text: file for file, texts in spellings.items() for text in texts}
    if (rivals := _rivals(files)) is None:
        return
    if is_id:
        one, other = (f'"{text}" in {files[text]}' for text in rivals)
        raise RlmemError(
            f'The column "{name}" has {one} and {other}. '
            "Spell them alike if they are the same, or clearly apart if they are not."
        )
    record.doubts[name] = (
        f'The column "{name}" has a number with leading zeros in one file and without them in another, as in 07 and 7. '
        "They were read as the same."
    )


def _from_values(name: str, places: Places, sheets: Mapping[Path, Sheet], is_id: bool, record: Record) -> pd.Series:
    parts, labels = {}, {}
    for file, own in places.items():
        parts[file] = sheets[file].columns[own]
        if not isinstance(parts[file], pd.Series):
            alone = Sheet({name: parts[file]}, sheets[file].lines, {name: sheets[file].respelt.get(own, parts[file])})
            parts[file] = stack({file: alone}, [name.casefold()] if is_id else [], (), record)[name]
        labels[file] = sheets[file].labels.get(own, Labels({}, False))
    if any(own.by_code for own in labels.values()):
        parts = _labelled(name, parts, labels, record)
    return concatenated([parts.get(file, pd.Series(np.nan, sheet.lines)) for file, sheet in sheets.items()])


def _labelled(
    name: str, parts: dict[Path, pd.Series], labels: dict[Path, Labels], record: Record
) -> dict[Path, pd.Series]:
    """Categories in the order of their codes, if every value has a label of its own."""
    used = {file: {code: labels[file].by_code.get(code) for code in parts[file].dropna().unique()} for file in parts}
    pairs = {pair for found in used.values() for pair in found.items()}
    if all(None not in found.values() and len(set(found.values())) == len(found) for found in used.values()):
        levels = list(dict.fromkeys(text for _, text in sorted(pairs)))
        dtype = pd.CategoricalDtype(levels, any(own.ordered for own in labels.values()))
        record.changed(
            "Read by their value labels, in the order of the codes", name, sum(p.count() for p in parts.values())
        )
        return {file: part.map(used[file]).astype(dtype) for file, part in parts.items()}
    named = [code for code, text in pairs if text is not None]
    if len(set(named)) < len(named):
        raise RlmemError(f'The files give one code of "{name}" different labels. Recode them alike.')
    return parts


def concatenated(parts: list[pd.Series]) -> pd.Series:
    """One column from its parts, which can hold numbers in one table, and text or nothing in another."""
    # A part with only blanks has no say in the type.
    tables = [part.to_frame("values") if part.notna().any() else pd.DataFrame(index=part.index) for part in parts]
    given = [table["values"] for table in tables if "values" in table]
    if not given:
        return pd.Series(np.full(sum(map(len, parts)), np.nan))
    values = pd.concat(tables, ignore_index=True)["values"]
    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in given):
        orders = sorted((list(part.cat.categories) for part in given), key=len, reverse=True)
        levels = list(dict.fromkeys(level for order in orders for level in order))
        return pd.Series(pd.Categorical(values.astype(object), levels, all(part.cat.ordered for part in given)))
    if len(parts) == 1 or values.dtype != object:
        return values
    if pd.api.types.infer_dtype(values) == "boolean":
        return values.astype("boolean")
    return values.map(label, na_action="ignore")
