"""The one type that every analysis returns."""

import html
import numbers
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import pandas as pd

from rlmem.core.console import printable
from rlmem.core.wording import format_cell, format_p

Scalar = bool | int | float | str | None

TERM_COLUMNS = ["term", "estimate", "se", "statistic", "df", "p", "ci_low", "ci_high"]
MOST_ROWS_SHOWN = 60
# What a model may state beside its table: a detail with the test of each whole term; one that says, by `term` and
# `test`, `where` an effect within an interaction holds; and a column for tests that a missing random slope ends.
ANOVA, SIMPLE_EFFECTS, P_WITH_SLOPE = "anova", "simple_effects", "p_with_slope"
# A further detail has those coefficients as averages `over` the factors that they interact with.
MAIN_EFFECTS = "main_effects"
ANY_COLUMN = "*"
EVENT_NOTE = "The model is for the probability of "


def with_main_effects(table: pd.DataFrame, main: pd.DataFrame | None) -> pd.DataFrame:
    """A table of tests, with the rows of `main` in place of its own for those terms."""
    if main is None:
        return table
    others = main.set_index("term").reindex(index=table["term"], columns=table.columns[1:]).set_axis(table.index)
    is_main = table["term"].isin(main["term"])
    return table.assign(**{name: table[name].mask(is_main, others[name]) for name in others})


def same_term(one: str, other: str) -> bool:
    """An interaction's name follows the order of its formula, and a:b is b:a."""
    return sorted(one.split(":")) == sorted(other.split(":"))


@dataclass(frozen=True, kw_only=True)
class Scale:
    """What the numbers of a result are.

    Attributes:
        link: The scale of `estimate`: "identity" for the units of the data, or "logit", "probit" or "log".
        estimate, statistic: The symbols of those two columns, such as "r" and "H". With none, they are "estimate", and
            t, z or F according to the degrees of freedom.
        coefficients: The rows are a model's own coefficients, so that on the logit scale they are log odds ratios.
        posterior: The numbers summarise posterior draws.
        p_columns: The columns that hold p values, besides `p`.
        share_columns: Those that hold shares of a sample of draws, which cannot show one to be exactly 0 or 1.
    """

    link: str = "identity"
    estimate: str = ""
    statistic: str = ""
    coefficients: bool = False
    posterior: bool = False
    p_columns: tuple[str, ...] = ()
    share_columns: tuple[str, ...] = ()

    @property
    def log_odds_ratios(self) -> bool:
        return self.coefficients and self.link == "logit"

    def cell(self, column: str, value: object) -> str:
        """One value of the result as text."""
        if column in self.share_columns and isinstance(value, numbers.Real):
            return format_p(min(float(value), 0.9999))
        return format_cell("p" if column in self.p_columns else column, value)


class Mention(NamedTuple):
    """A name or phrase that spells out values of a data column, so that a report can put pseudonyms there.

    `parts` are text and values in turn: ("factor(id)", "7") for a term, or ("", "3", " - ", "7") for a contrast.
    With `ANY_COLUMN`, the values are texts that may quote anything, as error messages do.
    """

    column: str
    parts: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def values(self) -> tuple[str, ...]:
        return self.parts[1::2]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """A finished analysis. One of your own needs only the first five fields.

    Attributes:
        table: The main tidy table. A table of tests starts with the columns `term`, `estimate`, `se`, `statistic`,
            `df`, `p`, `ci_low` and `ci_high`. Intervals are 95%, and `df` is infinite where the statistic is a z.
        summary: Single values, such as `n` and `loglik`.
        details: Further named tables.
        method: A sentence fit for a Methods section.
        notes: Sentences on rows dropped, convergence and anything else that a reader must know.
        kind: The analysis that made it, such as "t_test".
        id_columns: The columns, of the data and of these tables, that hold participant IDs.
        scale: What its numbers are. For example, `scale.link` is "logit" if they are log odds.
        caveats: Those of the notes that also hold for whatever is computed from it.
        mentions: Where its terms and formulas spell out values of the data, so that a report can hide IDs there.
    """

    table: pd.DataFrame
    summary: dict[str, Scalar] = field(default_factory=dict)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    method: str = ""
    notes: tuple[str, ...] = ()
    kind: str = ""
    id_columns: tuple[str, ...] = ()
    scale: Scale = Scale()
    caveats: tuple[str, ...] = ()
    mentions: tuple[Mention, ...] = ()

    @property
    def unconverged(self) -> bool:
        return self.summary.get("converged") is False

    def inheriting(self, sources: Sequence["Result"]) -> Self:
        """This result, with the caveats and the IDs of the results that it was computed from."""
        if not sources:
            return self
        everyone: list[Result] = [self, *sources]
        settled = {caveat for each in everyone for caveat in each.settled_caveats()}
        caveats = [caveat for source in sources for caveat in source.caveats if caveat not in settled]
        doubted = any(source.unconverged and source.caveats for source in sources)
        return replace(
            self,
            summary=(self.summary | {"converged": False}) if doubted else self.summary,
            notes=tuple(dict.fromkeys([*caveats, *self.notes])) if caveats else self.notes,
            caveats=tuple(dict.fromkeys([*caveats, *self.caveats])),
            id_columns=tuple(dict.fromkeys(name for each in everyone for name in each.id_columns)),
            mentions=tuple(dict.fromkeys(mention for each in everyone for mention in each.mentions)),
        )

    def settled_caveats(self) -> tuple[str, ...]:
        """Those of its sources that it has dealt with, and so does not inherit."""
        return ()

    def averaged_tests(self) -> pd.DataFrame:
        """The table, with its main effect in place of each coefficient that holds at a factor's reference level."""
        return with_main_effects(self.table, self.details.get(MAIN_EFFECTS))

    def widest_tests(self) -> pd.DataFrame:
        """The `averaged_tests` for a claim that an effect is small, which too narrow an interval would favour."""
        return self.averaged_tests()

    def displayed_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that printing shows, by heading."""
        return {"": self.table}

    def __repr__(self) -> str:
        blocks = [textwrap.fill(self.method, 100)]
        for heading, table in self.displayed_tables().items():
            # Spelt out first, so that the columns are as wide as what is printed.
            cells = self._as_text(table).map(printable).rename(columns=lambda name: printable(str(name)))
            text = cells.to_string(index=False, max_rows=MOST_ROWS_SHOWN)
            blocks.append(f"{heading}\n{text}".strip("\n"))
        blocks.append(textwrap.fill(self._summary_line(), 100, break_long_words=False))
        blocks.append("\n".join(textwrap.fill(f"Note: {note}", 100, subsequent_indent="  ") for note in self.notes))
        return printable("\n\n".join(block for block in blocks if block))

    def _repr_html_(self) -> str:
        blocks = [f"<p>{html.escape(self.method)}</p>"]
        for heading, table in self.displayed_tables().items():
            blocks.append(f"<p><b>{html.escape(heading)}</b></p>" if heading else "")
            blocks.append(self._as_text(table).to_html(index=False, border=0, max_rows=MOST_ROWS_SHOWN))
        blocks.append(f"<p>{html.escape(self._summary_line())}</p>")
        blocks += [f"<p><b>Note:</b> {html.escape(note)}</p>" for note in self.notes]
        return "".join(blocks)

    def _summary_line(self) -> str:
        return ", ".join(f"{name}={self.scale.cell(name, value)}" for name, value in self.summary.items())

    def _as_text(self, table: pd.DataFrame) -> pd.DataFrame:
        cells = {name: [self.scale.cell(str(name), value) for value in column] for name, column in table.items()}
        return pd.DataFrame({name: column for name, column in cells.items() if any(column) or not column})
