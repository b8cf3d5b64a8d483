"""How a table is made, as a study file states it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rlmem.core.arguments import as_list
from rlmem.core.specs import Names, Part
from rlmem.formula.syntax import parse

FILE_SETTINGS = ("missing", "decimal", "sheet", "header", "file_column", "encoding", "skip")


class JoinSpec(Part):
    table: str
    on: Names | dict[str, str]
    columns: Names | dict[str, str] | None = None


class LongSpec(Part):
    """`values` are the new columns, each from a pattern or a list of old ones. `key` says which a row is from."""

    key: str
    values: dict[str, str | list[str]] = Field(min_length=1)


class TableSpec(Part):
    """One source, then in this order: `rename`, `long`, `with`, `where`, `columns`, `summarise`, `keep`."""

    title: str = ""
    file: Names | None = None
    missing: list[str | int | float] | dict[str, list[str | int | float]] = []
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    header: list[str] = []
    file_column: str | dict[str, str] | None = None
    encoding: str | None = None
    skip: int | None = Field(None, ge=0)
    python: str | None = None
    inputs: Names = []
    table: str | list[str] | None = None
    table_column: str | None = None
    rename: dict[str, str] = {}
    long: LongSpec | None = None
    joined: list[JoinSpec] = Field([], alias="with")
    where: str | None = None
    columns: dict[str, str] = {}
    by: Names = []
    summarise: dict[str, str] = {}
    keep: Names | None = None

    @property
    def reads(self) -> tuple[str, ...]:
        """The other tables that it is made from."""
        sources = self.inputs if self.table is None else as_list(self.table)
        return (*sources, *(join.table for join in self.joined))

    @property
    def aliases(self) -> list[tuple[str, str]]:
        """The pairs of names that stand for one column, before and after it is renamed or serves as a key."""
        mappings = [self.rename, *(join.on for join in self.joined)]
        return [pair for names in mappings if isinstance(names, dict) for pair in names.items()]

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"file": value} if isinstance(value, str | list) else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.file, self.python, self.table].count(None) != 2:
            raise ValueError("give exactly one of file, python and table")
        for source, keys in (("file", set(FILE_SETTINGS)), ("python", {"inputs"}), ("table", {"table_column"})):
            if getattr(self, source) is None and (stray := keys & self.model_fields_set):
                raise ValueError(f"{stray.pop()} applies only to a table from {source}")
        if isinstance(self.table, list) and not 0 < len(self.table) == len(set(self.table)):
            raise ValueError("table must list each table to stack once")
        if self.by and not self.summarise:
            raise ValueError("by groups the rows for summarise, which is missing")
        return self


def other_names(names: list[str], aliases: list[tuple[str, str]]) -> list[str]:
    """`names`, and then every name that `aliases` lead to from them."""
    names = list(names)
    while more := [name for pair in aliases if set(pair) & set(names) for name in pair if name not in names]:
        names += more
    return names


def conjuncts(rule: str) -> list[str]:
    """The conditions of a rule `a & b`."""
    node = parse(rule, "rule")
    return [text for part in node.parts for text in conjuncts(part.text)] if node.is_operator("&", "&&") else [rule]
