"""The comparison with a paper, as the page lists it."""

from typing import Any

import pandas as pd

VERDICTS = {
    "match": "rounds to the printed value, or satisfies the printed bound",
    "close": "within one unit of the last printed digit, or within Monte Carlo error",
    "explained": "differs for a reason that was investigated",
    "differs": "differs, and no known reason accounts for it",
    "no_data": "the files at hand cannot give it",
    "not_computed": "not computed",
}
_STATISTICS = {
    "ci_low": "lower 95% limit",
    "ci_high": "upper 95% limit",
    "or": "OR",
    "sd": "SD",
    "bic": "BIC",
    "dic": "DIC",
    "delta_bic": "ΔBIC",
    "f2": "f²",
    "f2_ci_low": "lower 95% limit of f²",
    "f2_ci_high": "upper 95% limit of f²",
}


def printed_values(comparison: pd.DataFrame | None) -> list[dict[str, str]]:
    return [] if comparison is None else [_shown(row) for row in comparison.to_dict("records")]


def _shown(row: dict[str, Any]) -> dict[str, str]:
    decimals = int(row["decimals"] or len(row["printed"].partition(".")[2]))
    return {
        "owner": row["analysis"].split("|")[0].strip().partition(".")[0],
        "where": row["where"],
        "term": row["term"].replace(" x ", " × "),
        "key": row["statistic"],
        "statistic": _STATISTICS.get(row["statistic"], row["statistic"].replace("_", " ")),
        "printed": row["printed"] if row["relation"] == "=" else f"{row['relation']} {row['printed']}",
        "true": _beside_printed(row.get("true"), decimals),
        "computed": _beside_printed(row["computed"], decimals),
        "verdict": row["verdict"],
        "reason": _reason(row, 10.0**-decimals),
        "changes_conclusion": row.get("changes_conclusion", ""),
    }


def _reason(row: dict[str, Any], unit: float) -> str:
    """Why a value is not a match."""
    if row["verdict"] == "match":
        return ""
    gap = abs(row["computed"] - float(row["printed"]))
    if row["verdict"] == "close" and gap <= unit * (1 + 1e-9):
        return f"Off by {gap:.2g}, within one unit of the last printed digit. {row['note']}".strip()
    if row["verdict"] == "close":
        return f"Off by {gap:.2g}, within the Monte Carlo error of {row['monte_carlo_error']}. {row['note']}".strip()
    if row["verdict"] == "differs":
        return f"No known reason accounts for the difference. {row['note']}".strip()
    return row["note"] or f"{VERDICTS[row['verdict']].capitalize()}."


def _beside_printed(value: Any, decimals: int) -> str:
    """One digit more than the paper prints, so that the rounding can be seen."""
    if pd.isna(value):
        return ""
    if value == round(value):
        return f"{value:.0f}"
    return f"{value:.1e}" if abs(value) < 1e-4 else f"{value:.{decimals + 1}f}"
