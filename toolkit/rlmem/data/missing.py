"""Codes that the user declares to mean "no value"."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rlmem.core.arguments import as_list
from rlmem.core.errors import require_choice
from rlmem.core.wording import label
from rlmem.data.formats.sheet import Record, Sheet

Codes = Sequence[str | float]
Missing = Codes | Mapping[str, Codes]

DECLARED = "Blanked as missing codes"
_GORILLA_MARKS = ("BEGIN TASK", "END TASK", "BEGIN", "END")


def blank_codes(sheet: Sheet, missing: Missing, record: Record) -> None:
    """Blank the codes in each column: -1 may be a code in one and real in another. A value label counts as its code."""
    by_column = {name.casefold(): codes for name, codes in missing.items()} if isinstance(missing, Mapping) else None
    for name, values in sheet.columns.items():
        codes = as_list(missing if by_column is None else by_column.get(name.casefold()))
        if name == "Trial Number" and "Event Index" in sheet.columns:
            codes += _GORILLA_MARKS
        if not (keys := {_key(code) for code in codes}):
            continue
        if isinstance(values, pd.Series):
            labels = sheet.labels[name].by_code if name in sheet.labels else {}
            keys |= {_key(code) for code, text in labels.items() if _key(text) in keys}
            places, distinct = pd.factorize(values)
            hits = np.array([_key(value) in keys for value in distinct] + [False])[places]
            coded = [level for level in getattr(values.dtype, "categories", ()) if _key(level) in keys]
            sheet.columns[name] = values.cat.remove_categories(coded) if coded else values.mask(hits)
        else:
            spelt = pc.replace_substring_regex(pc.utf8_trim_whitespace(values), *_WHOLE)
            hits = pc.is_in(spelt, pa.array(keys)).to_numpy()
            sheet.columns[name] = pc.if_else(hits, "", values)
        record.changed(DECLARED, name, hits.sum())


def as_written(missing: Missing) -> set[str]:
    """The columns, in lower case, that are declared to have no codes."""
    by_column = missing if isinstance(missing, Mapping) else {}
    return {name.casefold() for name, codes in by_column.items() if not as_list(codes)}


def require_named_columns(missing: Missing, columns: pd.Index) -> None:
    if not isinstance(missing, Mapping):
        return
    for name in missing:
        if name.casefold() not in columns.str.casefold():
            require_choice("missing", name, columns)


# -1, "-1.0" and "-1,00" are one code. With three zeros, 1.000 could be a thousand.
_WHOLE = (r"^(-?[0-9]+)[.,](?:0{1,2}|0{4,})$|^(-[0-9]+|0|9+)[.,]000$", r"\1\2")


def _key(value: object) -> str:
    return re.sub(*_WHOLE, label(value).strip())
