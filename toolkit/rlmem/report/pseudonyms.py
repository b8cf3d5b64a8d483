"""Which columns of a report hold participant IDs, and the pseudonym of each ID."""

import difflib
import hashlib
import hmac
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.id_names import holds_people, names_people
from rlmem.core.result import Result
from rlmem.core.wording import label, named_values, names_column
from rlmem.data.keys import canonical

TRUTH_VALUES = {"TRUE", "FALSE"}  # the levels of a comparison with an ID
# The pseudonym of a word that only names a level of some grouping factor, such as an item, beside known people.
LEVEL = "level"


def evident_id_columns(tables: Sequence[pd.DataFrame], results: Collection[Result]) -> set[str]:
    """The columns whose names say that they hold IDs, though nobody declared it."""
    values: dict[str, set[str]] = {}
    for table in [*tables, *_tables_of(results)]:
        for column in filter(names_people, table):
            values.setdefault(column, set()).update(_spellings(table[column]))
    for column, named in _named(results):
        if names_people(column):
            values.setdefault(column, set()).update(named)
    return {column for column, found in values.items() if holds_people(column, found)}


def require_known(columns: Collection[str], results: Collection[Result]) -> None:
    """A column that no result shows does no harm, but a misspelt one would leave the real IDs on the page."""
    known = {column for column, _ in _named(results)}.union(*(map(str, table) for table in _tables_of(results)))
    for column in sorted(set(columns) - known):
        if near := difflib.get_close_matches(column.casefold(), {name.casefold() for name in known}, 1, cutoff=0.8):
            meant = next(name for name in known if name.casefold() == near[0])
            raise RlmemError(f'participant: no result has a column "{column}". Did you mean "{meant}"?')


def pseudonyms_of(
    tables: Sequence[pd.DataFrame],
    results: Collection[Result],
    columns: set[str],
    people: Collection[str] = (),
    raw: Sequence[pd.DataFrame] = (),
    stated: Collection[str] = (),
) -> dict[str, str]:
    """A pseudonym for each spelling of each ID, in the data `tables` or anywhere in the `results`.

    Their order is keyed by the data, so it is the same in every run, yet cannot be worked out from the page.
    The IDs in the columns `people` of the `raw` tables, which no analysis has had a hand in, are numbered first and
    keyed by those tables alone. So a change to an analysis leaves their pseudonyms as they were.
    `stated` are the columns that the user called IDs.
    """
    holders = [table for table in tables if columns.intersection(table)]
    in_data: dict[str, set[str]] = {}
    for table in holders:
        for name in columns.intersection(table):
            in_data.setdefault(name, set()).update(_spellings(table[name]))
    by_column = {name: set(found) for name, found in in_data.items()}
    for result in results:
        for table in _tables_of([result]):
            for name in columns.intersection(table):
                found = _spellings(table[name])
                # One of our analyses may have a column of its own that is named like an ID column, such as "source".
                namesake = result.kind and name in in_data and name not in result.id_columns
                if not namesake or not in_data[name].isdisjoint(found):
                    by_column.setdefault(name, set()).update(found)
    for word, named in _named(results):
        for column in (column for column in columns if word == column or names_column(word, column)):
            by_column.setdefault(column, set()).update(set(named) - TRUTH_VALUES)
    spellings, levels = set[str]().union(*by_column.values()), _mere_levels(by_column, results, stated)
    steady = [table for table in raw if set(people).intersection(table)]
    first = {
        canonical(text) for table in steady for name in people if name in table for text in _spellings(table[name])
    }
    secret = hashlib.sha256()
    for table in steady or holders or _tables_of(results):
        secret.update(pd.util.hash_pandas_object(table, index=False).to_numpy().sum().tobytes())
    names: dict[object, str] = {}
    for keys in (first, {canonical(text) for text in spellings} - first):
        order = sorted(keys, key=lambda key: hmac.digest(secret.digest(), key.encode(), "sha256"))
        width = len(str(len(names) + len(order)))
        names |= {
            key: f"{LEVEL if key in levels else 'anon'}{number:0{width}}"
            for number, key in enumerate(order, len(names) + 1)
        }
    return dict(sorted(((text, names[canonical(text)]) for text in spellings), key=lambda pair: pair[::-1]))


def _mere_levels(by_column: Mapping[str, set[str]], results: Collection[Result], stated: Collection[str]) -> set[str]:
    """The words in columns that count as IDs only because they group a model, if other columns hold the people."""
    grouping = {name for result in results if "groups" in result.details for name in result.id_columns}
    grouping -= {name for result in results if result.kind in ("", "fit_learning") for name in result.id_columns}
    people, words = set[str](), set[str]()
    for name, found in by_column.items():
        is_people = name not in grouping or name in stated or names_people(name)
        (people if is_people else words).update(map(canonical, found))
    return set(filter(str.isalpha, words - people)) if people else set()


def _tables_of(results: Collection[Result]) -> list[pd.DataFrame]:
    return [table for result in results for table in (result.table, *result.details.values()) if table.size]


def _spellings(values: pd.Series) -> list[str]:
    return [label(value) for value in values.dropna().unique()]


def _named(results: Collection[Result]) -> list[tuple[str, Sequence[str]]]:
    """Each column whose values the results spell out in a term or a sentence, with those values."""
    found: list[tuple[str, Sequence[str]]] = []
    for result in results:
        found += [(mention.column, mention.values) for mention in result.mentions]
        for table in _tables_of([result]):
            if table.columns.name is not None:
                found.append((str(table.columns.name), [label(name) for name in table.columns[1:]]))
        terms = result.table["term"].unique() if "term" in result.table else ()
        found += named_values(" ".join(map(str, [result.method, *result.notes, *result.summary.values(), *terms])))
    return found
