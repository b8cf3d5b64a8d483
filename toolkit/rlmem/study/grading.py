"""Comparing computed values with the ones a paper prints. Printed values are used for nothing else."""

import math
from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import special

from rlmem.core.errors import require_columns
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.result import Result
from rlmem.core.wording import label
from rlmem.report.document import FAILED

Row = Mapping[str, Any]
CHANGES_CONCLUSION = "The two values lead to different conclusions."
NEEDED_COLUMNS = ("id", "relation", "printed", "analysis", "row", "column")
OPTIONAL_COLUMNS = (
    "where",
    "term",
    "statistic",
    "kind",
    "times",
    "decimals",
    "monte_carlo_error",
    "expected",
    "reason",
    "note",
)
SIGNED = ("estimate", "t", "z", "d", "r")
NOT_COMPUTED = "Its analysis could not be computed in this run."


def compare(published: Path, results: Mapping[str, Result], simulated: bool = False) -> pd.DataFrame:
    """Each row of a paper's published.csv, with its `computed` value, `verdict` and `note`.

    A row's `analysis`, `row` and `column` say where its value is; docs/rosenbaum2022.md describes the file.
    Values from `simulated` data are never graded, and gain the `true` value where it is known.
    """
    table = pd.read_csv(published, dtype=str, keep_default_na=False)
    require_columns(table, NEEDED_COLUMNS, str(published))
    table = table.assign(**dict.fromkeys([name for name in OPTIONAL_COLUMNS if name not in table], ""))
    rows = table.to_dict("records")
    if simulated:
        found = pd.DataFrame([_beside_truth(row, results) for row in rows], columns=["computed", "true", "note"])
        return table.assign(verdict="no_data", **found)
    graded = pd.DataFrame([_graded(row, results) for row in rows], columns=["computed", "verdict", "note"])
    table = table.assign(**graded)
    matters = [_changes_conclusion(row, results) for row in table.to_dict("records")]
    table.loc[matters, "note"] = (table.note[matters] + f" {CHANGES_CONCLUSION}").str.strip()
    return table.assign(changes_conclusion=["yes" if changes else "" for changes in matters])


def _beside_truth(row: Row, results: Mapping[str, Result]) -> tuple[float, float, str]:
    """`truth` is "table: row", in a table with the columns `true` and, for what has no address, `recovered`."""
    if _failed(row, results):
        return math.nan, math.nan, NOT_COMPUTED
    table, _, name = row.get("truth", "").partition(": ")
    address = {**row, "analysis": "|".join([table] * len(name.split("|"))), "row": name, "times": ""}
    true, computed = (
        _computed(address | {"column": column}, results) if name else math.nan for column in ("true", "recovered")
    )
    computed = _computed(row, results) if row["analysis"] and not _skipped(row, results) else computed
    notes = [
        "Computed from simulated data, so not graded." if math.isfinite(computed) else "The data are simulated.",
        f"The true value is {true:.4g}." if name else "",
        *_how_printed(row),
        row["note"],
    ]
    return computed, true, " ".join(filter(None, notes))


def _skipped(row: Row, results: Mapping[str, Result]) -> bool:
    """Whether the value's analysis did nothing, as one does that runs only with --full."""
    owner = row["analysis"].partition(".")[0]
    return owner in results and results[owner].table.empty


def _failed(row: Row, results: Mapping[str, Result]) -> bool:
    named = "|".join([row["analysis"], row.get("their_way", ""), row.get("truth", "").partition(": ")[0]])
    owners = {address.strip().partition(".")[0] for address in named.split("|")}
    return any(results[owner].kind == FAILED for owner in owners & results.keys())


def _how_printed(row: Row) -> list[str]:
    notes = []
    if row["relation"] != "=":
        notes.append(f"Printed as {row['relation']} {row['printed']}.")
    if row.get("unsigned"):
        notes.append("Printed without its sign, so this is the absolute value.")
    return notes


def _graded(row: Row, results: Mapping[str, Result]) -> tuple[float, str, str]:
    if not row["analysis"]:
        return math.nan, "no_data" if row["kind"] == "no_data" else "not_computed", row["note"]
    if _failed(row, results):
        return math.nan, "not_computed", NOT_COMPUTED
    if _skipped(row, results):
        return math.nan, "not_computed", row["note"]
    computed = _computed(row, results)
    verdict = _verdict(row, computed, results)
    notes = _how_printed(row)
    if verdict != "match" and row.get("their_way"):
        # A known difference of method explains a value only if the paper's method gives the printed one.
        theirs = _computed({**row, "analysis": row["their_way"]}, results)
        verdict = "explained" if _verdict(row, theirs, results) == "match" else verdict
        notes += [row["reason"], f"The other way gives {theirs:.4g}."]
    elif verdict == "explained":
        notes += [row["reason"], f"Expected {row['expected']}."]
    elif verdict == "differs" and row["expected"]:
        notes.append(f"It also differs from {row['expected']}, the value expected from the authors' files.")
    if math.isnan(computed):
        notes.append("These data give no such value.")
    # With other data, a value is not graded against the paper at all.
    return computed, "no_data" if row["kind"] == "no_data" else verdict, " ".join([*notes, row["note"]]).strip()


def _computed(row: Row, results: Mapping[str, Result]) -> float:
    """The addressed value. A bound that covers several values (`a | b`) is given the one that comes nearest to it."""
    analyses, rows = ([part.strip() for part in row[key].split("|")] for key in ("analysis", "row"))
    values = pd.Series([_look_up(results, *address, row["column"]) for address in zip(analyses, rows, strict=True)])
    values = values.abs() if row.get("unsigned") else values
    nearest = values.max(skipna=False) if row["relation"] == "<" else values.min(skipna=False)
    return float(nearest) * float(row["times"] or 1)


def _look_up(results: Mapping[str, Result], analysis: str, row: str, column: str) -> float:
    """`a / b` is the row whose first cells are a and b. With no `row`: the summary, or a table of one row."""
    name, _, detail = analysis.partition(".")
    table = results[name].details[detail] if detail else results[name].table
    if not row and column in results[name].summary:
        table = pd.DataFrame([results[name].summary])
    for position, key in enumerate(row.split(" / ") if row else []):
        table = table[table.iloc[:, position].map(label) == key]
    return float(table[column].iloc[0]) if len(table) == 1 and column in table else math.nan


def _verdict(row: Row, computed: float, results: Mapping[str, Result]) -> str:
    if not math.isfinite(computed):
        return "differs"
    printed, value, unit = Decimal(row["printed"]), Decimal(f"{computed:.12g}"), _unit(row)
    holds = {"=": _rounded(value, unit) == printed, "<": value < printed, ">": value > printed}
    if holds[row["relation"]]:
        return "match"
    if row["expected"] and abs(value - Decimal(row["expected"])) <= _last_digit(Decimal(row["expected"])):
        return "explained"
    if row["relation"] != "=" or _crosses_threshold(row, computed, results):
        return "differs"
    return "close" if abs(value - printed) <= max(unit, Decimal(row["monte_carlo_error"] or 0)) else "differs"


def _changes_conclusion(row: Row, results: Mapping[str, Result]) -> bool:
    """Whether a value that is no match has another sign than the printed one, or lies across a threshold from it."""
    computed = row["computed"]
    if row["verdict"] not in ("explained", "differs") or math.isnan(computed):
        return False
    # Where only the sign was left out in print, the sizes agree.
    computed = abs(computed) if _verdict(row, abs(computed), results) == "match" else computed
    has_other_sign = row.get("statistic") in SIGNED and computed * float(row["printed"]) < 0
    return has_other_sign or _crosses_threshold(row, computed, results)


def _crosses_threshold(row: Row, computed: float, results: Mapping[str, Result]) -> bool:
    """Whether every value that would be printed so lies on one side of a threshold, and `computed` on the other."""
    printed, half = float(row["printed"]), float(_unit(row)) / 2
    ranges = {"=": (printed - half, printed + half), "<": (-math.inf, printed), ">": (printed, math.inf)}
    low, high = ranges[row["relation"]]
    return any(high <= edge <= computed or computed < edge <= low for edge in _thresholds(row, results))


def _thresholds(row: Row, results: Mapping[str, Result]) -> list[float]:
    """The values of this statistic at which its test turns significant."""
    match row.get("statistic"):
        case "p":
            return [ALPHA]
        case "ci_low" | "ci_high":
            return [1.0 if "odds_ratio" in row["analysis"] + row["column"] else 0.0]
        case "t" | "z":
            df = _computed({**row, "column": "df", "times": ""}, results) if row["statistic"] == "t" else math.nan
            lower = special.stdtrit(df, ALPHA / 2) if math.isfinite(df) else special.ndtri(ALPHA / 2)
            return [lower, -lower]
        case "F":
            df1, df2 = (_computed({**row, "column": key, "times": ""}, results) for key in ("df1", "df2"))
            return [special.fdtri(df1, df2, 1 - ALPHA)]
    return []


def _unit(row: Row) -> Decimal:
    """A bare 0 or 17 in a column of two decimals stands for 0.00 or 17.00."""
    return Decimal(1).scaleb(-int(row["decimals"])) if row["decimals"] else _last_digit(Decimal(row["printed"]))


def _last_digit(number: Decimal) -> Decimal:
    return Decimal(1).scaleb(int(number.as_tuple().exponent))


def _rounded(value: Decimal, unit: Decimal) -> Decimal:
    return (value / unit).to_integral_value(ROUND_HALF_UP) * unit
