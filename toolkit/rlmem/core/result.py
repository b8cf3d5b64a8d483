"""The one type that every analysis returns."""

from __future__ import annotations

import html
import textwrap
from dataclasses import dataclass, field

import pandas as pd

from rlmem.core.wording import format_cell

Scalar = bool | int | float | str | None

TERM_COLUMNS = ["term", "estimate", "se", "statistic", "df", "p", "ci_low", "ci_high"]
MOST_ROWS_SHOWN = 60


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """A finished analysis.

    Attributes:
        table: The main tidy table. A table of tests starts with `TERM_COLUMNS`; intervals are 95%, and `df` is
            infinite where the statistic is a z.
        summary: Single values, such as `n` and `loglik`.
        details: Further named tables. Participant IDs stand only in a column named as in the data.
        method: A sentence fit for a Methods section.
        notes: Sentences on rows dropped, convergence and anything else that a reader must know.
    """

    table: pd.DataFrame
    summary: dict[str, Scalar] = field(default_factory=dict)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    method: str = ""
    notes: tuple[str, ...] = ()

    def displayed_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that printing shows, by heading."""
        return {"": self.table}

    def __repr__(self) -> str:
        blocks = [textwrap.fill(self.method, 100)]
        for heading, table in self.displayed_tables().items():
            blocks.append(f"{heading}\n{_as_text(table).to_string(index=False, max_rows=MOST_ROWS_SHOWN)}".strip("\n"))
        blocks.append(textwrap.fill(self._summary_line(), 100, break_long_words=False))
        blocks.append("\n".join(textwrap.fill(f"Note: {note}", 100, subsequent_indent="  ") for note in self.notes))
        return "\n\n".join(block for block in blocks if block)

    def _repr_html_(self) -> str:
        blocks = [f"<p>{html.escape(self.method)}</p>"]
        for heading, table in self.displayed_tables().items():
            blocks.append(f"<p><b>{html.escape(heading)}</b></p>" if heading else "")
            blocks.append(_as_text(table).to_html(index=False, border=0, max_rows=MOST_ROWS_SHOWN))
        blocks.append(f"<p>{html.escape(self._summary_line())}</p>")
        blocks += [f"<p><b>Note:</b> {html.escape(note)}</p>" for note in self.notes]
        return "".join(blocks)

    def _summary_line(self) -> str:
        return ", ".join(f"{name}={format_cell(name, value)}" for name, value in self.summary.items())


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    cells = {name: [format_cell(str(name), value) for value in column] for name, column in table.items()}
    return pd.DataFrame({name: column for name, column in cells.items() if any(column) or not column})
