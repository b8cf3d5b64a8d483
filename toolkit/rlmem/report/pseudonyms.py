"""Which columns of a report hold participant IDs, and the pseudonym of each ID."""

import hashlib
import hmac
from collections.abc import Collection, Sequence

import pandas as pd

from rlmem.core.id_names import names_people
from rlmem.core.result import Result
from rlmem.core.wording import label, named_values, names_column
from rlmem.data.keys import canonical

FEWEST_PEOPLE = 3  # a column "patient" of zeros and ones is a group


def evident_id_columns(tables: Sequence[pd.DataFrame], results: Collection[Result]) -> set[str]:
    """The columns whose names say that they hold IDs, though nobody declared it."""
    values: dict[str, set[str]] = {}
    for table in [*tables, *_tables_of(results)]:
        for column in filter(names_people, table):
            values.setdefault(column, set()).update(_spellings(table[column]))
    for mention in (mention for result in results for mention in result.mentions):
        if names_people(mention.column):
            values.setdefault(mention.column, set()).update(mention.values)
    return {column for column, found in values.items() if len(found) >= FEWEST_PEOPLE}


def pseudonyms_of(tables: Sequence[pd.DataFrame], results: Collection[Result], columns: set[str]) -> dict[str, str]:
    """A pseudonym for each spelling of each ID, in the data `tables` or anywhere in the `results`.

    Their order is keyed by the data, so it is the same in every run, yet cannot be worked out from the page.
    """
    holders = [table for table in tables if columns.intersection(table)]
    everywhere = [*holders, *_tables_of(results)]
    spellings = {
        text for table in everywhere for name in columns.intersection(table) for text in _spellings(table[name])
    }
    for word, named in _named(results):
        if any(word == column or names_column(word, column) for column in columns):
            spellings.update(set(named) - {"TRUE", "FALSE"})  # the levels of a comparison with an ID
    secret = hashlib.sha256()
    for table in holders or _tables_of(results):
        secret.update(pd.util.hash_pandas_object(table, index=False).to_numpy().sum().tobytes())
    people = sorted(
        {canonical(text) for text in spellings}, key=lambda key: hmac.digest(secret.digest(), key.encode(), "sha256")
    )
    names = {key: f"anon{number:0{len(str(len(people)))}}" for number, key in enumerate(people, 1)}
    return dict(sorted(((text, names[canonical(text)]) for text in spellings), key=lambda pair: pair[::-1]))


def _tables_of(results: Collection[Result]) -> list[pd.DataFrame]:
    return [table for result in results for table in (result.table, *result.details.values()) if table.size]


def _spellings(values: pd.Series) -> list[str]:
    return [label(value) for value in values.dropna().unique()]


def _named(results: Collection[Result]) -> list[tuple[str, Sequence[str]]]:
    """Each column whose values the results spell out in a term or a sentence, with those values."""
    found: list[tuple[str, Sequence[str]]] = []
    for result in results:
        found += [(mention.column, mention.values) for mention in result.mentions]
        terms = result.table["term"].unique() if "term" in result.table else ()
        found += named_values(" ".join(map(str, [result.method, *result.notes, *result.summary.values(), *terms])))
    return found
