"""The step that makes a table: from its source, then rename, make long, join, select rows, derive, summarise, keep."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.columns import complete_rows, with_columns
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.id_names import names_people, people_columns
from rlmem.core.own_result import as_table
from rlmem.core.problems import BlockedError
from rlmem.core.registry import settings_taken
from rlmem.core.result import Result
from rlmem.core.shrinkage import remember_derived, remember_shrunken
from rlmem.core.suspects import Suspect, suspects_of, with_suspects
from rlmem.core.wording import count
from rlmem.data.join import Match, join
from rlmem.data.keys import canonical_keys
from rlmem.data.reshape import stack_tables, to_long, wide_columns
from rlmem.data.surplus_rows import surplus_rows
from rlmem.formula import evaluate, expression_columns
from rlmem.formula.syntax import parse
from rlmem.pipeline.real_ids import evaluate_with_ids
from rlmem.pipeline.steps import MAIN_TABLE, ROWS, Made, Step, Work
from rlmem.pipeline.table_spec import JoinSpec, LongSpec, TableSpec, conjuncts


@dataclass(frozen=True, kw_only=True, eq=False)
class TableStep(Step):
    """`function` is the one that the spec names under `python`."""

    spec: TableSpec
    function: Callable[..., pd.DataFrame] | None = None

    @staticmethod
    def of(name: str, spec: TableSpec) -> "TableStep":
        return TableStep(name=name, place=name, reads=spec.reads, spec=spec)

    def make(self, work: Work) -> Made:
        spec, title, at = self.spec, f'"{self.name}"', work.problems.at
        draft = self._from_source(work)
        for old, new in spec.rename.items():
            with at(self.place, [new]):
                require_columns(draft.data, [old], title)
        draft.rename(spec.rename)
        require_columns(draft.data, draft.data.columns[draft.data.columns.duplicated()], title)
        if spec.long is not None:
            draft.lengthen(spec.long)
        for column in sorted(work.id_columns.intersection(draft.data)):
            with at(self.place):
                canonical_keys(draft.data[column], title)
        for other in spec.joined:
            theirs = work.table(other.table)
            with at(self.place, other.columns or theirs.columns.difference(draft.data.columns)):
                draft.join(other, spec.table if isinstance(spec.table, str) else self.name)
        with at(self.place):
            draft.select(spec.where)
        for column, expression in spec.columns.items():
            with at(f"{self.place}.columns.{column}", [column]):
                draft.derive(column, expression)
        if spec.summarise:
            draft.summarise(spec.by, spec.summarise, self.place)
        for column in spec.keep or ():
            with at(self.place, [column]):
                require_columns(draft.data, [column], title)
        if spec.keep:
            draft.data = draft.data[[column for column in dict.fromkeys(spec.keep) if column in draft.data]]
        return draft.finished()

    def _from_source(self, work: Work) -> "Draft":
        if isinstance(self.spec.table, str) and not self.spec.table_column:
            return Draft.of(self.spec.table, work)
        if self.spec.table is not None:
            return Draft.stacked(as_list(self.spec.table), self.spec.table_column, work)
        if self.function is not None:
            return Draft(self._from_function(self.function, work), work)
        if self.name not in work.sources:
            raise BlockedError
        source = work.sources[self.name]
        draft = Draft(source.data, work)
        doubts = [*source.doubts.values(), *surplus_rows(source.data, work.participants)]
        draft.warnings += doubts
        draft.notes += [*source.notes, *doubts]
        return draft

    def _from_function(self, function: Callable[..., pd.DataFrame], work: Work) -> pd.DataFrame:
        inputs = [Draft.of(address, work) for address in self.spec.inputs]
        if any(draft.pending - {ROWS} for draft in inputs):
            raise BlockedError
        # Copies, so that a function cannot change a table that other steps use.
        data = function(*(draft.data.copy() for draft in inputs), **settings_taken(function, work.settings))
        if not isinstance(data, pd.DataFrame):
            raise RlmemError(f"{self.spec.python} must return a DataFrame, not {type(data).__name__}.")
        return as_table(data, "a table")


def _deals_with(expression: str, column: str, data: pd.DataFrame, coded: pd.Series) -> bool:
    """Whether the expression has a test, such as rt > 0, that tells the `coded` rows from all others."""
    for node in parse(expression, "expression").walk():
        if node.is_operator("==", "!=", "<", "<=", ">", ">=", "%in%") and node.columns == (column,):
            truth = evaluate(node.text, data)
            if not truth[coded].isin(truth[~coded].dropna().unique()).any():
                return True
    return False


def _kept_note(truth: pd.Series, rule: str, people: pd.Series | None, in_turn: Sequence[int] = ()) -> str:
    keep = truth.fillna(False).to_numpy(dtype=bool)
    kept = int(keep.sum())
    blanks = f", {truth.isna().sum():,} of them for a blank" if truth.hasnans else ""
    note = f"Kept {kept:,} of {count(len(truth), 'row')}, where {rule}; dropped {len(truth) - kept:,}{blanks}."
    if len(in_turn) > 1 and kept < len(truth):
        note += f" Its conditions in turn dropped {' + '.join(f'{rows:,}' for rows in in_turn)}."
    if people is not None and (lost := people.nunique() - people[keep].nunique()):
        note += f" No row is left of {lost:,} of {count(people.nunique(), 'participant')}."
    return note


class Draft:
    """A table on its way, with what has been noted about it. In a check, some columns are `pending`, as in `Made`."""

    def __init__(self, data: pd.DataFrame, work: Work) -> None:
        self.data, self.work, self.suspects = data, work, suspects_of(data)
        self.pending: set[str] = set()
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.joins: list[Result] = []
        if work.sources:  # a repetition has none, and its estimates are not the real ones
            remember_shrunken(data)

    @staticmethod
    def of(address: str, work: Work) -> "Draft":
        draft = Draft(work.table(address), work)
        draft.pending.update(work.of(address).pending.intersection([*draft.data, ROWS]))
        return draft

    @staticmethod
    def stacked(addresses: list[str], name_column: str | None, work: Work) -> "Draft":
        parts, draft = {address: Draft.of(address, work) for address in addresses}, Draft(pd.DataFrame(), work)
        draft.data = stack_tables({address: part.data for address, part in parts.items()}, name_column, draft.notes)
        for part in parts.values():
            draft.pending |= part.pending
            for column, suspect in part.suspects.items():
                draft._suspect(column, suspect)
        return draft

    def finished(self) -> Made:
        return Made(
            tables={MAIN_TABLE: with_suspects(self.data, self.suspects)},
            notes=tuple(self.notes),
            warnings=tuple(self.warnings),
            joins=tuple(self.joins),
            pending=frozenset(self.pending),
        )

    def rename(self, names: dict[str, str]) -> None:
        if not names:
            return
        self.data = self.data.rename(columns=names)
        self.pending = {names.get(column, column) for column in self.pending}
        self.suspects = {names.get(column, column): suspect for column, suspect in self.suspects.items()}

    def lengthen(self, spec: LongSpec) -> None:
        sources = wide_columns(self.data, spec.values)
        self.data = to_long(self.data, spec.key, sources, self.notes)
        for name, columns in sources.items():
            if self.pending.intersection(columns.values()):
                self.pending.add(name)
            for column in filter(self.suspects.__contains__, columns.values()):
                self._suspect(name, self.suspects.pop(column))

    def join(self, spec: JoinSpec, own_name: str) -> None:
        theirs = Draft.of(spec.table, self.work)
        known = None if self.work.matches is None else self.work.matches.get(id(spec))
        if known is not None and known.holds_for(self.data, theirs.data):
            self.data = known.joined(self.data, theirs.data)
            return
        joined = join(self.data, theirs.data, spec.on, columns=spec.columns, names=(own_name, spec.table))
        origins = spec.columns if isinstance(spec.columns, dict) else {}
        added = joined.table.columns.difference(self.data.columns)
        self.pending.update(column for column in added if origins.get(column, column) in theirs.pending)
        self.suspects |= {
            new: theirs.suspects[old] for new in added if (old := origins.get(new, new)) in theirs.suspects
        }
        self.pending.update(theirs.pending & {ROWS})
        if self.work.matches is not None:
            columns = {name: origins.get(name, name) for name in joined.table if name not in self.data}
            self.work.matches[id(spec)] = Match.of(self.data, theirs.data, spec.on, columns)
        self.data = joined.table
        self.joins.append(joined)
        self.notes += joined.notes
        self.warnings += joined.notes

    def select(self, where: str | None) -> None:
        """Keep the rows for which `where` is true, and count the others."""
        if not where:
            return
        if self._awaits_fit(where):
            self.notes.append("The rows that where keeps depend on a fit; the counts from here on are for all rows.")
            self.pending.add(ROWS)
            return
        remarks: list[str] = []
        truth = evaluate_with_ids(where, self.data, self.work, remarks)
        if not pd.api.types.is_bool_dtype(truth):
            raise RlmemError(f'where: "{where}" must be true or false for each row, as "{where} == 1" is.')
        keep = truth.fillna(False).to_numpy(dtype=bool)
        if not keep.any():
            raise RlmemError(" ".join([f'where: "{where}" is true for no row.', *remarks]))
        before, people, in_turn = np.ones(len(keep), dtype=bool), self._people(), []
        if self._names_people(where):
            # The part of the rule that names nobody can be quoted, and is counted by itself.
            if rest := " & ".join(part for part in conjuncts(where) if not self._names_people(part)):
                held = evaluate(rest, self.data).astype("boolean")
                self.notes.append(_kept_note(held, rest, people, self._dropped_in_turn(rest)))
                before = held.fillna(False).to_numpy(dtype=bool)
            where = "a rule that names participants holds"
            remarks = ["That rule compares with a value that never occurs."] if remarks else []
            people = None if people is None else people[before]
        else:
            in_turn = self._dropped_in_turn(where)
        self.notes += [_kept_note(truth[before], where, people, in_turn), *remarks]
        self.data = self.data[keep].reset_index(drop=True)

    def _people(self) -> pd.Series | None:
        """Who each row belongs to. A repetition keeps no notes, and need not know."""
        if not (self.work.sources or self.work.id_columns):
            return None
        named = [name for name in self.work.participants if name in self.data] or people_columns(self.data)
        return self.data[named[0]] if named else None

    def _dropped_in_turn(self, rule: str) -> list[int]:
        """For a rule `a & b`, the rows that fail a, and then those of the others that fail b."""
        if not (self.work.sources or self.work.id_columns) or len(parts := conjuncts(rule)) < 2:
            return []
        held = [evaluate(f"TRUE & ({part})", self.data).fillna(False).to_numpy(dtype=bool) for part in parts]
        return list(-np.diff([len(self.data), *np.logical_and.accumulate(held).sum(axis=1)]))

    def derive(self, column: str, expression: str) -> None:
        if self._awaits_fit(expression):
            known = self.data[list(expression_columns(expression))].notna().all(axis=1)
            self.data = with_columns(self.data, {column: pd.Series(1.0, self.data.index).where(known)})
            self.pending.add(column)
        else:
            values = self._evaluated(expression)
            self._inherit(column, expression, values)
            if self.work.sources:
                remember_derived(values, self.data, expression_columns(expression))
            self.data = with_columns(self.data, {column: values})
            self.pending.discard(column)

    def summarise(self, by: list[str], expressions: dict[str, str], place: str) -> None:
        """One row for each group of `by`."""
        complete, dropped = complete_rows(self.data, by)
        self.notes += dropped
        groups = list(self.data[complete].groupby(by, observed=True)) if by else [((), self.data)]
        summary = pd.DataFrame([key for key, _ in groups], columns=by).astype(self.data.dtypes[by].to_dict())
        pending = self.pending.intersection([*by, ROWS])
        for column, expression in expressions.items():
            with self.work.problems.at(f"{place}.summarise.{column}", [column]):
                if self._awaits_fit(expression) or self.pending.intersection(by):
                    summary[column] = 1.0
                    pending.add(column)
                    continue
                self._evaluated(expression)  # for its remarks, which concern all rows together
                values = [evaluate(expression, rows).dropna().unique() for _, rows in groups]
                if any(len(distinct) > 1 for distinct in values):
                    raise RlmemError(f'"{expression}" has several values in a group. Summarise it, as mean(x) does.')
                summary[column] = [distinct[0] if len(distinct) else np.nan for distinct in values]
                if self.suspects.keys() & set(expression_columns(expression)):
                    by_row = [evaluate(expression, rows) for _, rows in groups]
                    self._inherit(column, expression, pd.concat(by_row).reindex(self.data.index))
        self.data, self.pending = summary, pending

    def _evaluated(self, expression: str) -> pd.Series:
        return evaluate_with_ids(
            expression, self.data, self.work, None if self._names_people(expression) else self.notes
        )

    def _suspect(self, column: str, suspect: Suspect) -> None:
        earlier = self.suspects.get(column, suspect)
        self.suspects[column] = earlier._replace(values=list(dict.fromkeys([*earlier.values, *suspect.values])))

    def _inherit(self, column: str, expression: str, values: pd.Series) -> None:
        """A column that is computed from a suspected code is suspect too, unless the expression deals with the code."""
        found = []
        for name in filter(self.suspects.__contains__, expression_columns(expression)):
            suspect = self.suspects[name]
            coded = self.data[name].isin(suspect.values)
            taken = values[coded].dropna()
            if len(taken) and not _deals_with(expression, name, self.data, coded):
                found.append(suspect._replace(values=taken.drop_duplicates().tolist()))
        self.suspects.pop(column, None)
        for suspect in found:
            self._suspect(column, suspect)

    def _awaits_fit(self, expression: str) -> bool:
        if not self.pending or not self.pending.intersection(expression_columns(expression)):
            return False
        require_columns(self.data, expression_columns(expression))
        return True

    def _names_people(self, expression: str) -> bool:
        return any(name in self.work.id_columns or names_people(name) for name in expression_columns(expression))
