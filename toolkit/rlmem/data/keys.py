"""The rule by which two spellings are the same key: 7, 7.0, "007" and " 7" are, and so are "P3" and "p3"."""

import re
import unicodedata

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.wording import label

RULE = "Keys match whatever their letter case, surrounding spaces or leading zeros; a blank key matches nothing."
_ID_NAME = re.compile(
    r"(?i)p?id|.*[\W_]id|(participant|subject|subj|sub|ppt|pp|vp|person|worker)[\W_]?(id|code|number|num|nr|no)?"
)


def is_id_name(column: object) -> bool:
    """Whether a column's name says that it holds IDs."""
    return bool(_ID_NAME.fullmatch(str(column)))


def canonical(value: object) -> str:
    """One spelling for all that mean the same key."""
    text = unicodedata.normalize("NFKC", label(value)).strip().casefold()
    whole = re.fullmatch(r"0*([0-9]+)(?:\.0*)?", text)
    return whole[1] if whole else text


def canonical_keys(values: pd.Series, table: str) -> pd.Categorical:
    """The canonical spelling of each value, blank where it is blank.

    Two spellings of one key in one column could be two people, or one person typed twice, so they are refused.
    Only surrounding spaces and a final ".0" are known to mean nothing.
    """
    codes, distinct = pd.factorize(values)
    keys = [canonical(value) for value in distinct]
    spelling: dict[str, str] = {}
    for key, value in zip(keys, distinct, strict=True):
        text = label(value).strip().removesuffix(".0")
        if spelling.setdefault(key, text) != text:
            raise RlmemError(
                f'The column "{values.name}" of {table} has both "{spelling[key]}" and "{text}". '
                "Spell them alike if they are the same, or clearly apart if they are not."
            )
    return pd.Categorical([key or None for key in keys] + [None], [key for key in spelling if key])[codes]
