"""What one evaluation knows: the table, the constants learnt from the fitted rows, and what went wrong in which row."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags
from rlmem.core.errors import RlmemError, require_columns, suggest
from rlmem.core.wording import count, name_values
from rlmem.formula.values import Value, as_categories, read_column

Learnt = TypeVar("Learnt")


class Fault(NamedTuple):
    """Rows in which a step has no finite answer. It is an error only if those rows come to be used."""

    rows: Flags
    subject: str
    reason: str

    def among(self, used: Flags) -> Flags:
        """Its rows that are `used`. A fault in a constant or a list touches them all."""
        return used & (self.rows if self.rows.shape == used.shape else self.rows.any())


@dataclass
class Scope:
    """One table under evaluation.

    Attributes:
        learnt: Means, SDs, breaks and the like, by the text of the call that needs them. Evaluating new rows with
            the fitted rows' `learnt` puts them on the same scale.
        is_new: These are such new rows.
        call: The text of the call being evaluated.
    """

    data: pd.DataFrame
    learnt: dict[str, Any] = field(default_factory=dict)
    is_new: bool = False
    call: str = ""
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    columns: dict[str, pd.Series] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_columns(self.data, [])

    def series(self, name: str) -> pd.Series:
        if name not in self.columns:
            if name not in self.data.columns or not self.data.columns.is_unique:
                require_columns(self.data, [name])
            self.columns[name] = self.data[name]
        return self.columns[name]

    def column(self, name: str) -> Value:
        value = read_column(self.series(name), name)
        self.flag(np.isinf(value.data), f'The column "{name}" is infinite', "")
        # New rows often come as plain text or numbers where the fitted column was categorical.
        kind, levels = self.learnt.setdefault(f"`{name}`", (value.kind, value.levels))
        if not self.is_new or kind not in ("factor", "ordered"):
            return value
        value = as_categories(value)
        if unknown := [level for level in value.used_levels() if level not in levels]:
            raise RlmemError(f"The model was not fitted to {name_values(name, unknown)}. {suggest(unknown[0], levels)}")
        return replace(value.with_levels(levels), kind=kind)

    def learn(self, compute: Callable[[], Learnt]) -> Learnt:
        if self.call not in self.learnt:
            self.learnt[self.call] = compute()
        return self.learnt[self.call]

    def flag(self, rows: Flags, subject: str, reason: str) -> None:
        if rows.any():
            self.faults.append(Fault(rows, subject, reason))

    def refuse_faults(self, used: Flags, since: int = 0) -> None:
        """Raise the first fault, from number `since` on, that lies in a `used` row."""
        for fault in self.faults[since:]:
            rows = np.flatnonzero(fault.among(used))
            if len(rows):
                more = f" and {count(len(rows) - 1, 'other row')}" if len(rows) > 1 else ""
                raise RlmemError(
                    f"{fault.subject} in row {rows[0] + 1}{more}{fault.reason}. Correct or leave out such rows, "
                    "or blank them as in where(x > 0, log(x), NA)."
                )
