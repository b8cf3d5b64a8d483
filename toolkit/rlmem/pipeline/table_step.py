"""Shaping one of a study's tables: rename, join, select rows, derive columns, summarise, keep."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from rlmem.core.columns import complete_rows, with_columns
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.result import Result
from rlmem.core.wording import count
from rlmem.data.join import join
from rlmem.data.keys import canonical_keys
from rlmem.formula import evaluate, expression_columns
from rlmem.study.file.schema import JoinSpec, TableSpec
from rlmem.study.problems import Problems


class Shaper:
    """Applies the keys of table specs, and keeps each table's joins."""

    def __init__(self, table: Callable[[str], pd.DataFrame], id_columns: set[str], problems: Problems) -> None:
        self.table = table
        self.id_columns = id_columns
        self.problems = problems
        self.joins: dict[str, list[Result]] = {}

    def shape(self, name: str, place: str, data: pd.DataFrame, spec: TableSpec, notes: list[str]) -> pd.DataFrame:
        title = f'"{name}"'
        for old, new in spec.rename.items():
            with self.problems.at(place, [new]):
                require_columns(data, [old], title)
        data = data.rename(columns=spec.rename)
        require_columns(data, data.columns[data.columns.duplicated()], title)
        for column in sorted(self.id_columns.intersection(data)):
            with self.problems.at(place):
                canonical_keys(data[column], title)
        for other in spec.joined:
            theirs = self.table(other.table)
            with self.problems.at(place, other.columns or theirs.columns.difference(data.columns)):
                joined = self.joined(data, theirs, other, spec.table or name)
                self.joins.setdefault(name, []).append(joined)
                notes += joined.notes
                data = joined.table
        if spec.where:
            with self.problems.at(place):
                data = self.subset(data, spec.where, notes)
        for column, expression in spec.columns.items():
            with self.problems.at(f"{place}.columns.{column}", [column]):
                data = with_columns(data, {column: self.derived(column, expression, data, notes)})
        if spec.summarise:
            data = self._summarised(data, spec, place, notes)
        for column in spec.keep or ():
            with self.problems.at(place, [column]):
                require_columns(data, [column], title)
        return data[[column for column in dict.fromkeys(spec.keep) if column in data]] if spec.keep else data

    def joined(self, data: pd.DataFrame, theirs: pd.DataFrame, spec: JoinSpec, name: str) -> Result:
        return join(data, theirs, spec.on, columns=spec.columns, names=(name, spec.table))

    def derived(self, column: str, expression: str, data: pd.DataFrame, notes: list[str]) -> pd.Series:
        return evaluate(expression, data, None if self._names_people(expression) else notes)

    def subset(self, data: pd.DataFrame, where: str, notes: list[str]) -> pd.DataFrame:
        """The rows for which `where` is true, with the others counted in `notes`."""
        remarks: list[str] = []
        truth = evaluate(where, data, remarks)
        if not pd.api.types.is_bool_dtype(truth):
            raise RlmemError(f'where: "{where}" must be true or false for each row, as "{where} == 1" is.')
        keep = truth.fillna(False).to_numpy(dtype=bool)
        if not keep.any():
            raise RlmemError(" ".join([f'where: "{where}" is true for no row.', *remarks]))
        private = self._names_people(where)
        rule = "a rule that names participants holds" if private else where
        dropped = f"dropped {(~keep).sum():,}" + (f", {truth.isna().sum():,} of them for a blank" * truth.hasnans)
        notes.append(f"Kept {keep.sum():,} of {count(len(keep), 'row')}, where {rule}; {dropped}.")
        notes += ["That rule compares with a value that never occurs."] if private and remarks else remarks
        return data[keep].reset_index(drop=True)

    def _names_people(self, expression: str) -> bool:
        return bool(self.id_columns.intersection(expression_columns(expression)))

    def _summarised(self, data: pd.DataFrame, spec: TableSpec, place: str, notes: list[str]) -> pd.DataFrame:
        """One row for each group of `by`."""
        complete, dropped = complete_rows(data, spec.by)
        notes += dropped
        groups = list(data[complete].groupby(spec.by, observed=True)) if spec.by else [((), data)]
        summary = pd.DataFrame([key for key, _ in groups], columns=spec.by).astype(data.dtypes[spec.by].to_dict())
        for column, expression in spec.summarise.items():
            with self.problems.at(f"{place}.summarise.{column}", [column]):
                self.derived(column, expression, data, notes)  # for its remarks, which concern all rows together
                values = [self.derived(column, expression, rows, []).dropna().unique() for _, rows in groups]
                if any(len(distinct) > 1 for distinct in values):
                    raise RlmemError(f'"{expression}" has several values in a group. Summarise it, as mean(x) does.')
                summary[column] = [distinct[0] if len(distinct) else np.nan for distinct in values]
        return summary
