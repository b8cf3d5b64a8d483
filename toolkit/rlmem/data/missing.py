"""Codes that the user declares to mean "no value"."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from rlmem.core.errors import require_choice
from rlmem.core.wording import count, label

Codes = Sequence[str | float]
Missing = Codes | Mapping[str, Codes]


def blanked(data: pd.DataFrame, missing: Missing, blank: object) -> tuple[pd.DataFrame, list[str]]:
    """`blank` in place of each code, counted by column: -1 may be a code in one and real in another."""
    by_column = {name.casefold(): codes for name, codes in missing.items()} if isinstance(missing, Mapping) else None
    changed, notes = {}, []
    for name, values in data.items():
        codes = missing if by_column is None else by_column.get(str(name).casefold(), ())
        keys = {_key(code) for code in ([codes] if isinstance(codes, str | int | float) else codes)}
        hits = values.isin([value for value in values.dropna().unique() if _key(value) in keys]) if keys else None
        if hits is not None and hits.any():
            changed[name] = values.mask(hits, blank)
            notes.append(f'Blanked {count(int(hits.sum()), "cell")} of "{name}" that held a missing code.')
    return data.assign(**changed), notes


def require_named_columns(missing: Missing, columns: pd.Index) -> None:
    for name in missing if isinstance(missing, Mapping) else ():
        if name.casefold() not in columns.str.casefold():
            require_choice("missing", name, columns)


def _key(value: object) -> str:
    """-1, "-1.0" and "-1,00" are one code."""
    return re.sub(r"^(-?[0-9]+)[.,]0{1,2}$", r"\1", label(value).strip())
