"""A study as a graph of steps, each of which makes tables from those of earlier ones.

Running, checking, trying alternatives and repeating a pipeline on other parameters are loops over one such graph.
"""

import difflib
import hashlib
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from rlmem.core.errors import require_choice
from rlmem.core.problems import BlockedError, Problems
from rlmem.core.registry import Rehearsal
from rlmem.core.result import Result
from rlmem.data.read import Source

MAIN_TABLE = "table"
ROWS = "\0rows"  # as a pending column: which rows the table keeps awaits a fit


def owner_of(address: str) -> str:
    """The step behind a table's address: `rstd` for `rstd.trials`."""
    return address.partition(".")[0]


def part_of(address: str) -> str:
    return address.partition(".")[2] or MAIN_TABLE


@dataclass(frozen=True, kw_only=True, eq=False)
class Made:
    """What a step made or, in a check, what is known of it.

    Attributes:
        tables: Its main table, and a result's details.
        notes: The study's own remarks on the step, such as the rows that it dropped.
        warnings: Those of the notes that deserve a look.
        pending: In a check, the columns that await a fit. They hold 1 wherever they will have a value.
        partial: In a check, the fit will bring further tables.
        rehearsal: In a check, what is known of a model whose rows are.
    """

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    result: Result | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    joins: tuple[Result, ...] = ()
    pending: frozenset[str] = frozenset()
    partial: bool = False
    rehearsal: Rehearsal | None = None

    @property
    def table(self) -> pd.DataFrame:
        return self.tables[MAIN_TABLE]


@dataclass(frozen=True, kw_only=True, eq=False)
class Work:
    """What one walk over a graph has to work with, and what it has `made` so far.

    `settings` are passed to each function that takes them: the seed, and how to run many tasks. `participants` are
    the columns that hold people, while `id_columns` are all that may. In a walk that is repeated many times,
    `matches` remembers each join's partners for as long as its keys stay the same.
    """

    made: dict[str, Made] = field(default_factory=dict)
    sources: Mapping[str, Source] = field(default_factory=dict)
    id_columns: frozenset[str] = frozenset()
    inherited_ids: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    participants: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    problems: Problems = field(default_factory=Problems)
    matches: dict[Hashable, Any] | None = None

    @property
    def real_ids(self) -> dict[str, Mapping[str, object]]:
        """For each column whose IDs were replaced, the ID behind each. A walk without sources inherits them."""
        read = {name: ids for source in self.sources.values() for name, ids in source.real_ids.items()}
        return {**self.inherited_ids, **read}

    def of(self, address: str) -> Made:
        """Something can be absent only in a check, which has gone on past the problem with it."""
        if owner_of(address) not in self.made:
            raise BlockedError
        return self.made[owner_of(address)]

    def table(self, address: str) -> pd.DataFrame:
        made, part = self.of(address), part_of(address)
        # A fit may bring further tables, but none with a name so like that of a known one.
        if made.partial and part not in made.tables and not difflib.get_close_matches(part, made.tables, cutoff=0.8):
            raise BlockedError
        require_choice(f'the tables of "{owner_of(address)}"', part, made.tables)
        return made.tables[part]


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    """One table, fit or analysis.

    Attributes:
        place: Where the study file defines it, such as `analyses.memory`.
        reads: The addresses of the tables and results that it uses.
        settings: Everything else that decides what it makes, as text.
    """

    name: str
    place: str
    reads: tuple[str, ...] = ()
    settings: str = ""

    @property
    def needs(self) -> list[str]:
        return list(dict.fromkeys(map(owner_of, self.reads)))

    def make(self, work: Work) -> Made:
        raise NotImplementedError

    def rehearse(self, work: Work) -> Made:
        """As much as can be known without fitting."""
        return self.make(work)


class Graph:
    """Steps, each after those that it needs."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps = {step.name: step for step in steps}

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps.values())

    def upstream(self, addresses: Iterable[str]) -> "Graph":
        """The steps of these addresses, with all that they are computed from."""
        wanted = set(map(owner_of, addresses))
        for step in reversed(self.steps.values()):
            if step.name in wanted:
                wanted.update(step.needs)
        return Graph(step for step in self if step.name in wanted)

    def downstream(self, addresses: Collection[str]) -> "Graph":
        """The steps that are computed from these addresses, however indirectly."""
        reached = set(map(owner_of, addresses))
        found = []
        for step in self:
            if reached.intersection(step.needs):
                reached.add(step.name)
                found.append(step)
        return Graph(found)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Equal in two graphs exactly when a step, and all that it is computed from, have the same settings."""
        found: dict[str, str] = {}
        for step in self:
            text = repr([step.name, step.settings, *map(found.get, step.needs)])
            found[step.name] = hashlib.sha256(text.encode()).hexdigest()
        return found


@dataclass(frozen=True, eq=False)
class Route:
    """The part of a graph that leads from a learning fit to a model's data.

    Attributes:
        name: That of the learning fit, whose tables are `name.participants` and `name.trials`.
        task_table: The address of the table that it was fitted to.
        graph: The table steps that depend on these three. The last gives the model's data.
        work: The real value of each table that they make or read.
    """

    learning: Result
    name: str
    task_table: str
    graph: Graph
    work: Work
