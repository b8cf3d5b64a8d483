"""Results in words: a test as a journal reports it, and whether it supports a claim."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.result import Result
from rlmem.core.wording import format_cell, format_number, p_text
from rlmem.report.document import FAILED, Finding

EFFECT_SIZES = {
    "d": "d",
    "f2": "f²",
    "rank_biserial": "rank-biserial r",
    "epsilon_squared": "ε²",
    "partial_eta2": "partial η²",
}


@dataclass(frozen=True)
class Judgement:
    status: str
    evidence: str


def statistic_name(result: Result) -> str:
    """What the `statistic` column of the result's table holds."""
    if result.scale.statistic:
        return result.scale.statistic
    if "df2" in result.table:
        return "F"
    return "t" if "df" in result.table and result.table.df.lt(math.inf).any() else "z"


def estimate_name(result: Result, term: object) -> str:
    """The symbol of one row's estimate."""
    if result.scale.log_odds_ratios:
        return "OR"
    if result.kind == "mediation" and term == "ab":
        return "ab"
    return result.scale.estimate or ("b" if result.scale.coefficients else "estimate")


def is_posterior_difference(result: Result) -> bool:
    """Whether claims about the result are judged by its posterior differences between cells."""
    return result.scale.posterior and "differences" in result.details


def odds_ratios(log_odds: Any) -> Any:
    """Infinite, without complaint, for a predictor in units so small that one of them is beyond all odds."""
    with np.errstate(over="ignore"):
        return np.exp(log_odds)


def test_text(result: Result, row: pd.Series) -> str:
    """One row of a table of tests: `OR = 1.12, 95% CI [1.05, 1.19], z = 3.45, p < .001`."""
    parts = []
    if pd.notna(row.get("estimate")):
        values = np.array([row.get(key, np.nan) for key in ("estimate", "ci_low", "ci_high")], dtype=float)
        values = odds_ratios(values) if result.scale.log_odds_ratios else values
        estimate, low, high = (format_number(value, 2) for value in values)
        parts.append(f"{estimate_name(result, row.get('term'))} = {estimate}")
        if low:
            parts.append(f"95% CI [{low}, {high}]")
        if pd.notna(row.get("ci90_low")):
            parts.append(f"90% CI [{format_number(row['ci90_low'], 2)}, {format_number(row['ci90_high'], 2)}]")
    if pd.notna(row.get("statistic")):
        df = ", ".join(text for key in ("df", "df1", "df2") if key in row and (text := format_cell(key, row[key])))
        parts.append(f"{statistic_name(result)}{f'({df})' if df else ''} = {row['statistic']:.2f}")
    sizes = [f"{sign} = {row[key]:.2f}" for key, sign in EFFECT_SIZES.items() if pd.notna(row.get(key))]
    return ", ".join([*parts, p_text(row["p"]), *sizes])


def judge(finding: Finding, result: Result) -> Judgement:
    """Whether the result bears the claim out: a two-sided p below .05, with the sign that the claim expects."""
    if result.kind == FAILED:
        return Judgement("Undecided", "The analysis could not be computed.")
    if "conclusion" in result.summary and finding.term is None and finding.direction is None:
        return Judgement("Checked", str(result.summary["conclusion"]))
    if result.kind == "two_lines" and finding.term is None:
        first, second = (row for _, row in result.table.iterrows())
        before, after = (
            f"{format_number(row.estimate, 2)} ({statistic_name(result)} = {row.statistic:.2f}, {p_text(row.p)})"
            for row in (first, second)
        )
        evidence = f"Slope {before} up to {result.summary['breakpoint']:.4g}, then {after}."
        return Judgement(_status(bool(result.summary["u_shaped"]), second.estimate, finding), evidence)
    if is_posterior_difference(result):
        return _judge_difference(finding, result.details["differences"])
    if not {"term", "p"} <= set(result.table):
        raise RlmemError(f'"{finding.analysis}" has no tests, so it cannot support a claim.')
    term = result.table.term.iloc[0] if finding.term is None and len(result.table) == 1 else finding.term
    require_choice("term", term, result.table.term)
    row = result.table[result.table.term == term].iloc[0]
    if result.unconverged:
        return Judgement("Undecided", "The model did not converge; see its notes.")
    if pd.isna(row.p):
        return Judgement("Undecided", "The data give no test of this term; see the notes.")
    if finding.direction and pd.isna(row.get("estimate")):
        raise RlmemError(f'direction: the test of "{term}" has no estimate, and so no sign. Leave direction out.')
    return Judgement(_status(row.p < ALPHA, row.get("estimate", math.nan), finding), f"{test_text(result, row)}.")


def _judge_difference(finding: Finding, differences: pd.DataFrame) -> Judgement:
    """A posterior difference between cells counts if its 95% HDI leaves out zero."""
    require_choice("term", finding.term, differences.term)
    row = differences[differences.term == finding.term].iloc[0]
    if not row.converged:
        return Judgement("Undecided", "The model did not converge; see its notes.")
    median, low, high = (format_number(row[key], 2) for key in ("median", "hdi_low", "hdi_high"))
    side = "above" if row["median"] > 0 else "below"
    share = row[f"share_{side}_zero"]
    evidence = (
        f"{row.contrast.replace(' - ', ' − ')} = {median}, 95% HDI [{low}, {high}]; "
        f"{'over 99.9%' if share > 0.999 else f'{share:.1%}'} of the posterior is {side} zero."
    )
    return Judgement(_status(row.hdi_low > 0 or row.hdi_high < 0, row["median"], finding), evidence)


def _status(significant: bool, estimate: float, finding: Finding) -> str:
    if not significant:
        return "Not supported"
    opposed = {"positive": estimate < 0, "negative": estimate > 0}.get(finding.direction or "", False)
    return "Contradicted" if opposed else "Supported"
