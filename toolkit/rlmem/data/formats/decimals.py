"""The one decimal mark of a text file. A numeral that cannot be read with one mark proves the other, as 0,5 does."""

import numpy as np
import pyarrow.compute as pc

from rlmem.core.errors import RlmemError
from rlmem.data.formats.cell_types import NO_NUMBER, NUMERALS, contains, matches, starts_with_words, trimmed
from rlmem.data.formats.sheet import Cells, Sheet
from rlmem.data.keys import is_id_name

OTHER = {".": ",", ",": "."}


def apply_decimal_mark(sheet: Sheet, decimal: str | None, separator: str) -> None:
    """Fill in the sheet's `respelt`."""
    # Semicolons come from countries where a point marks thousands.
    signs = ",." if separator == ";" or decimal == "," else ","

    def having(signs: str) -> dict[str, Cells]:
        marked = (name for name, cells in sheet.columns.items() if any(contains(cells, sign) for sign in signs))
        unlabelled = (name for name in marked if not is_id_name(name) and not starts_with_words(sheet.columns[name]))
        return {name: trimmed(sheet.columns[name]) for name in unlabelled}

    def example(name: str, rows: np.ndarray) -> str:
        return f'"{marked[name][rows.argmax()]}" (column "{name}", line {sheet.lines[rows.argmax()]})'

    if not having(signs):
        return
    marked = having(",.")
    fits = {name: {mark: matches(marked[name], f"{NUMERALS[mark]}|{NO_NUMBER}") for mark in ".,"} for name in marked}
    fits = {name: fit for name, fit in fits.items() if (fit["."] | fit[","]).all()}
    proof = {
        mark: example(name, ~fits[name][other])
        for mark, other in OTHER.items()
        for name in reversed(fits)
        if not fits[name][other].all()
    }
    if decimal is None and len(proof) == 2:
        raise RlmemError(
            f"it mixes decimal marks: {proof['.']} and {proof[',']}. Use one mark throughout; "
            "or, if one of these columns is text, state the mark with the setting decimal."
        )
    mark = decimal or next(iter(proof), ".")
    for name, fit in fits.items():
        if not decimal and not proof and (rows := matches(marked[name], rf".*\d[{signs}]\d.*")).any():
            found = example(name, rows)
            raise RlmemError(f'the mark in {found} could be for decimals or thousands. Set decimal to "," or ".".')
        if fit[mark].all():
            cells = marked[name]
            for old, new in ((OTHER[mark], ""), (",", ".")):
                cells = pc.replace_substring(cells, old, new) if contains(cells, old) else cells
            sheet.respelt[name] = cells
        elif (fit[mark] & matches(marked[name], rf".*[{mark}]\d.*")).any():
            raise RlmemError(f'it mixes decimal marks: the mark is "{mark}", but there is {example(name, ~fit[mark])}.')
        else:
            sheet.respelt[name] = None
