"""Joins that cannot add, lose or reorder rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.arguments import Names, as_list
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.core.wording import count, label, name_values
from rlmem.data.keys import RULE, canonical_keys, is_id_name


def _check(on: Names | Mapping[str, str]) -> None:
    if not as_list(on):
        raise RlmemError("on: name at least one key column.")


@analysis(check=_check, quick=True, in_study=False)
def join(
    data: pd.DataFrame,
    other: pd.DataFrame,
    on: Names | Mapping[str, str],
    *,
    columns: Sequence[str] | Mapping[str, str] | None = None,
    names: tuple[str, str] = ("data", "other"),
) -> Result:
    """Add the columns of `other` to each row of `data` that has the same key.

    `table` has the rows of `data` in their order, with blanks where a row has no partner. A key that `other` holds
    twice is refused. `details["unmatched"]` lists the keys of both tables that found no partner. The result's
    `id_columns` are the keys that either table names like an ID, such as "subject", or failing that the first key.

    Args:
        data: The table whose rows are kept, such as the memory trials.
        other: The table to take columns from. It has at most one row for each key.
        on: The key columns, or a mapping from their names in `data` to their names in `other`.
        columns: The columns to take from `other` (default: all), or a mapping from new names to them.
        names: What messages call the two tables.
    """
    keys = _as_mapping(on)
    left_name, right_name = (f'"{name}"' for name in names)
    require_columns(data, keys, left_name)
    require_columns(other, keys.values(), right_name)
    left, right = _key_codes(data, other, keys, (left_name, right_name))
    other_keys = pd.DataFrame({key: other[theirs].array for key, theirs in keys.items()})

    repeated = np.flatnonzero(pd.Index(right).duplicated() & (right >= 0))
    if len(repeated):
        raise RlmemError(
            f"{right_name} has more than one row for {_key_text(other_keys, repeated[0])} "
            f"({count(len(repeated), 'repeated row')} in all). Remove the extra rows, or add a key column to the join."
        )
    positions = _first_partners(left, right)
    matched = positions >= 0
    if not matched.any():
        found = (
            f": one has {_key_text(data[list(keys)], 0)}, the other {_key_text(other_keys, 0)}"
            if len(data) and len(other)
            else ""
        )
        raise RlmemError(f"No row of {left_name} matches a row of {right_name}{found}.")
    unused = np.ones(len(other), dtype=bool)
    unused[positions[matched]] = False

    wanted = _as_mapping([name for name in other if name not in keys.values()] if columns is None else columns)
    require_columns(other, wanted.values(), right_name)
    added = _added_columns(data, other, wanted, positions, (left_name, right_name))
    ids = [ours for ours, theirs in keys.items() if is_id_name(ours) or is_id_name(theirs)] or list(keys)[:1]
    copies = [new for new, theirs in wanted.items() if theirs in [keys[name] for name in ids]]
    sides = [(data[list(keys)], ~matched), (other_keys, unused)]
    lonely = [table[alone] for table, alone in sides]
    fates = (f"{right_name} and got blanks", f"{left_name} and went unused")
    notes = [
        f"{count(int(alone.sum()), 'row')} of {name} found no partner in {fate}: {_name_rows(table, alone)}."
        for (table, alone), name, fate in zip(sides, (left_name, right_name), fates, strict=True)
        if alone.any()
    ]
    unmatched = [
        rows.astype(object).map(label, na_action="ignore").assign(unmatched_in=name)
        for rows, name in zip(lonely, names, strict=True)
    ]
    return Result(
        table=with_columns(data, added),
        summary={"n": len(data), "matched": int(matched.sum()), "unmatched": len(lonely[0]), "unused": len(lonely[1])},
        details={"unmatched": pd.concat(unmatched, ignore_index=True)[["unmatched_in", *keys]]},
        method=f"{right_name} was joined to {left_name} by {' and '.join(keys)}. {RULE}",
        notes=tuple(notes),
        id_columns=(*ids, *copies),
    )


@dataclass(frozen=True, eq=False)
class Match:
    """A join that was checked once, to be repeated on other values. `columns` maps new names to those in `other`."""

    ours: pd.DataFrame
    theirs: pd.DataFrame
    positions: NDArray[np.int64]
    columns: Mapping[str, str]

    @staticmethod
    def of(
        data: pd.DataFrame, other: pd.DataFrame, on: Names | Mapping[str, str], columns: Mapping[str, str]
    ) -> "Match":
        keys = _as_mapping(on)
        positions = _first_partners(*_key_codes(data, other, keys, ("the data",) * 2))
        return Match(data[list(keys)], other[list(dict.fromkeys(keys.values()))], positions, columns)

    def holds_for(self, data: pd.DataFrame, other: pd.DataFrame) -> bool:
        pairs = (self.ours, data), (self.theirs, other)
        return all(keys[name].equals(table[name]) for keys, table in pairs for name in keys)

    def joined(self, data: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
        return with_columns(data, {new: taken(other[name], self.positions) for new, name in self.columns.items()})


def partners(data: pd.DataFrame, other: pd.DataFrame, on: Mapping[str, str]) -> NDArray[np.int64]:
    """For each row of `data`, the first row of `other` with the same keys, or -1. `on` maps their names to ours."""
    return _first_partners(*_key_codes(data, other, {ours: theirs for theirs, ours in on.items()}, ("the data",) * 2))


def _key_codes(
    data: pd.DataFrame, other: pd.DataFrame, keys: dict[str, str], names: tuple[str, str]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """One number for each row's keys, the same in both tables; -1 if a key is blank, or is unknown to `other`."""
    joint, known = np.zeros(len(data) + len(other), dtype=np.int64), np.ones(len(data) + len(other), dtype=bool)
    for ours, theirs in keys.items():
        left, right = canonical_keys(data[ours], names[0]), canonical_keys(other[theirs], names[1])
        codes = np.concatenate([left.set_categories(right.categories).codes, right.codes])
        known &= codes >= 0
        joint = pd.factorize(joint * len(right.categories) + codes)[0]
    joint = np.where(known, joint, -1)
    return joint[: len(data)], joint[len(data) :]


def _first_partners(left: NDArray[np.int64], right: NDArray[np.int64]) -> NDArray[np.int64]:
    rows = np.flatnonzero(~pd.Index(right).duplicated() & (right >= 0))
    return np.append(rows, -1)[pd.Index(right[rows]).get_indexer(left)]


def _as_mapping(names: Names | Mapping[str, str]) -> dict[str, str]:
    return dict(names) if isinstance(names, Mapping) else {name: name for name in as_list(names)}


def _added_columns(
    data: pd.DataFrame, other: pd.DataFrame, wanted: dict[str, str], positions: np.ndarray, names: tuple[str, str]
) -> dict[str, pd.api.extensions.ExtensionArray]:
    """A column that both tables have is kept once if they agree, and refused if they do not."""
    added = {}
    for name, theirs in wanted.items():
        values = taken(other[theirs], positions)
        if name not in data:
            added[name] = values
            continue
        ours, incoming = (pd.Series(column).map(label, na_action="ignore") for column in (data[name].array, values))
        differs = (positions >= 0) & (ours.astype(object).fillna("") != incoming.astype(object).fillna("")).to_numpy()
        if differs.any():
            raise RlmemError(
                f'Both {names[0]} and {names[1]} have a column "{name}", and they differ (first in row '
                f"{differs.argmax() + 1} of {names[0]}). Use columns to leave it out of the join, or to rename it."
            )
    return added


def taken(column: pd.Series, positions: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """Its values at these positions, and a blank for -1."""
    return (column.astype("boolean") if column.dtype == bool else column).array.take(positions, allow_fill=True)


def _key_text(keys: pd.DataFrame, position: int) -> str:
    return ", ".join(name_values(str(name), [column.iloc[position]]) for name, column in keys.items())


def _name_rows(keys: pd.DataFrame, alone: NDArray[np.bool_]) -> str:
    """By the first key. A person who is lost altogether must stand out from those with a few untested trials."""
    first, blank = keys.iloc[:, 0], alone & keys.isna().any(axis=1).to_numpy()
    named, partly = alone & ~blank, first.isin(first[~alone].unique()).to_numpy()
    wholly = "all rows of " if keys.shape[1] > 1 else ""
    groups = {wholly: named & ~partly, "some rows of ": named & partly}
    parts = [share + name_values(str(first.name), first[rows].unique()) for share, rows in groups.items() if rows.any()]
    return "; ".join(parts + ([f"{blank.sum():,} with a blank key"] if blank.any() else []))
