"""Stacking tables, and turning a wide one long."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.wording import count, name_values
from rlmem.data.stacking import concatenated


def stack_tables(tables: Mapping[str, pd.DataFrame], name_column: str | None, notes: list[str]) -> pd.DataFrame:
    """The rows of each in turn, under columns matched by name. `name_column` says which table a row is from."""
    names = list(dict.fromkeys(name for table in tables.values() for name in table))
    if name_column in names:
        raise RlmemError(f'table_column: there already is a column "{name_column}".')
    for title, table in tables.items():
        if lacking := [name for name in names if name not in table]:
            notes.append(f'Blank in the rows of "{title}", which lacks it: {name_values("column", lacking)}.')
    filled = [table.reindex(columns=names) for table in tables.values()]
    data = pd.DataFrame({name: concatenated([table[name] for table in filled]) for name in names})
    if name_column:
        data[name_column] = np.repeat(list(tables), [len(table) for table in filled]).tolist()
    return data


def wide_columns(data: pd.DataFrame, values: Mapping[str, str | Sequence[str]]) -> dict[str, dict[str, str]]:
    """The columns of each new one, by key: what * stands for in a pattern such as "rt_*", or in a list their names."""
    return {name: _by_key(data, given) for name, given in values.items()}


def to_long(data: pd.DataFrame, key: str, sources: Mapping[str, Mapping[str, str]], notes: list[str]) -> pd.DataFrame:
    """Each row becomes one for each `key`. `sources` are the `wide_columns`."""
    keys = list(next(iter(sources.values())))
    for name, columns in sources.items():
        if odd := sorted(set(columns) ^ set(keys)):
            raise RlmemError(f'long: "{name}" and "{next(iter(sources))}" do not both have {name_values(key, odd)}.')
    wide = [column for columns in sources.values() for column in columns.values()]
    kept = data.drop(columns=wide)
    names = pd.Index([*kept, key, *sources])
    if names.has_duplicates:
        raise RlmemError(f'long: there already is a column "{names[names.duplicated()][0]}".')
    numbered = all(text.isdecimal() for text in keys) and len(set(map(int, keys))) == len(keys)
    long = kept.iloc[np.repeat(np.arange(len(data)), len(keys))].reset_index(drop=True)
    long[key] = (list(map(int, keys)) if numbered else keys) * len(data)
    by_row = np.arange(len(long)).reshape(len(keys), -1).T.ravel()
    for name, columns in sources.items():
        long[name] = concatenated([data[columns[text]] for text in keys]).array.take(by_row)
    notes.append(f"Made {count(len(long), 'row')} of {len(data):,}, from {name_values('columns', wide)}.")
    return long


def _by_key(data: pd.DataFrame, given: str | Sequence[str]) -> dict[str, str]:
    if not isinstance(given, str):
        require_columns(data, given)
        found = {name: name for name in given}
    elif given.count("*") == 1:
        pattern = re.compile("(.+)".join(map(re.escape, given.split("*"))))
        found = {match[1]: name for name in data if (match := pattern.fullmatch(name))}
    else:
        raise RlmemError(f'long: "{given}" needs one *, as in "rt_*". Or list the columns.')
    if not found:
        raise RlmemError(f"long: no column matches {given!r}.")
    if 0 < len(words := [found[text] for text in found if not text.isdecimal()]) < len(found) / 2:
        raise RlmemError(
            f'long: "{given}" also matches "{words[0]}", which has no number. Rename it, or list the columns.'
        )
    return found
