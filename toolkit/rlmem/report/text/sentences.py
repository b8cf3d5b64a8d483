"""Results in words: a test as a journal reports it, and whether it supports a claim."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.result import ANOVA, MAIN_EFFECTS, P_WITH_SLOPE, SIMPLE_EFFECTS, Result
from rlmem.core.wording import alike, format_cell, format_number, p_text, quoted
from rlmem.report.document import FAILED, Finding
from rlmem.report.text.labels import term_parts
from rlmem.report.text.terms import pieces_of, variables_of

EFFECT_SIZES = {
    "d": "d",
    "f2_unique": "f²",
    "rank_biserial": "rank-biserial r",
    "epsilon_squared": "ε²",
    "partial_eta2": "partial η²",
}
LINK_UNITS = {"logit": " in log odds", "probit": " in probits", "log": " on the log scale"}
NEAR_ALPHA = (0.03, 0.075)  # the p of a t within 0.2 of the critical one
PATHS = {"a": "a", "b": "b", "c": "c", "c_prime": "c′", "ab": "ab"}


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


def is_rank_sum(result: Result) -> bool:
    return result.scale.statistic in ("V", "W")


def estimate_name(result: Result, term: object) -> str:
    """The symbol of one row's estimate."""
    if result.scale.log_odds_ratios:
        return "OR"
    if result.kind == "mediation" and term in PATHS:
        return PATHS[str(term)]
    if result.kind == "marginal_contrasts":
        return "difference" + LINK_UNITS.get(result.scale.link, "")
    if result.kind == "simple_slopes":
        return f"b{LINK_UNITS.get(result.scale.link, '')} per unit"
    is_slope = result.scale.coefficients or result.kind in ("mediation", "parametric_bootstrap")
    return result.scale.estimate or ("b" if is_slope else "estimate")


def is_posterior_difference(result: Result) -> bool:
    """Whether claims about the result are judged by its posterior differences between cells."""
    return result.scale.posterior and "differences" in result.details


def odds_ratios(log_odds: Any) -> Any:
    """Infinite, without complaint, for a predictor in units so small that one of them is beyond all odds."""
    with np.errstate(over="ignore"):
        return np.exp(log_odds)


def posterior_text(row: pd.Series) -> str:
    """A difference between cells: `0.30, 95% HDI [0.10, 0.50]; 96.0% of the posterior is above zero`."""
    median, low, high = alike([row[key] for key in ("median", "hdi_low", "hdi_high")])
    side = "above" if row["median"] > 0 else "below"
    share = row[f"share_{side}_zero"]
    return (
        f"{median}, 95% HDI [{low}, {high}]; "
        f"{'over 99.9%' if share > 0.999 else f'{share:.1%}'} of the posterior is {side} zero"
    )


def whole_terms(result: Result) -> Result | None:
    """A model's tests of its whole terms, as a result of their own, if it has them."""
    if ANOVA not in result.details:
        return None
    table = result.details[ANOVA]
    scale = replace(result.scale, statistic="F" if table.df.lt(math.inf).any() else "χ²", coefficients=False)
    details = {name: part for name, part in result.details.items() if name in (SIMPLE_EFFECTS, "groups")}
    return replace(result, table=table, details=details, scale=scale)


def main_effect(result: Result, row: pd.Series) -> pd.Series:
    """A coefficient's row or, if that holds at some factor's reference level, the row of its average over the levels.

    Claims are judged by this, since the reference is often only the level that comes first in the alphabet.
    """
    table = result.details.get(MAIN_EFFECTS, pd.DataFrame(columns=["term"]))
    return next((own for _, own in table[table.term == row["term"]].iterrows()), row)


def where_text(result: Result, row: pd.Series) -> str:
    """Where the effect of this row holds, if it is no main effect: ` at cue "gain"`."""
    if MAIN_EFFECTS in result.details and "over" in row:
        return f" at {row['where']}" if row["where"] else ""
    if SIMPLE_EFFECTS not in result.details:
        return ""
    held, test = result.details[SIMPLE_EFFECTS], "anova" if "df_term" in row else "coefficient"
    return "".join(f" at {where}" for where in held["where"][(held.term == row.get("term")) & (held.test == test)])


def slope_text(row: pd.Series) -> str:
    """A further sentence, for a test that a missing random slope ends."""
    if pd.isna(row.get(P_WITH_SLOPE)):
        return ""
    p = p_text(row[P_WITH_SLOPE])
    return f" With a random slope that the data support and the model lacks, it is not significant, {p}."


def test_text(result: Result, row: pd.Series) -> str:
    """One row of a table of tests: `OR = 1.12, 95% CI [1.05, 1.19], z = 3.45, p < .001`."""
    parts = []
    if pd.notna(row.get("estimate")):
        values = np.array([row.get(key, np.nan) for key in ("estimate", "ci_low", "ci_high")], dtype=float)
        values = odds_ratios(values) if result.scale.log_odds_ratios else values
        estimate, low, high = alike(list(values))
        if result.scale.estimate in ("r", "rs"):  # it cannot exceed 1
            estimate, low, high = (re.sub(r"^(-?)0", r"\1", text) for text in (estimate, low, high))
        parts.append(f"{estimate_name(result, row.get('term'))} = {estimate}")
        if low:
            parts.append(f"95% CI [{low}, {high}]")
        if pd.notna(row.get("ci90_low")):
            parts.append("90% CI [{}, {}]".format(*alike([row["ci90_low"], row["ci90_high"]])))
    if pd.notna(row.get("statistic")):
        df = ", ".join(
            text for key in ("df_term", "df", "df1", "df2") if key in row and (text := format_cell(key, row[key]))
        )
        name = statistic_name(result)
        if name == "χ² or F":
            name = "F" if pd.notna(row["df2"]) else "χ²"
        # A chi-square has only its own df, even where its p allows for those of the error.
        df = df.partition(",")[0] if name == "χ²" else df
        value = f"{row['statistic']:z.1f}".removesuffix(".0") if is_rank_sum(result) else f"{row['statistic']:z.2f}"
        parts.append(f"{name}{f'({df})' if df else ''} = {value}")
    sizes = [f"{sign} = {row[key]:z.2f}" for key, sign in EFFECT_SIZES.items() if pd.notna(row.get(key))]
    source = "permutation " if result.kind == "permutation_test" else ""
    return ", ".join([*parts, source + p_text(row["p"]), *sizes])


def judge(finding: Finding, result: Result) -> Judgement:
    """Whether the result bears the claim out: a two-sided p below .05, with the sign that the claim expects."""
    judgement = _judgement(finding, result)
    return replace(judgement, evidence=f"{judgement.evidence} {finding.under_default}".strip())


def with_second_verdict(finding: Finding, result: Result, other: Result, opening: str) -> Finding:
    """The finding, with a further sentence on how it fares in an `other` analysis of the same question."""
    first, second = _judgement(finding, result), _judgement(finding, other)
    verdict = "the verdict is the same" if second.status == first.status else f"it is {second.status.lower()}"
    return replace(finding, under_default=f"{finding.under_default} {opening} {verdict}: {second.evidence}".strip())


def _judgement(finding: Finding, result: Result) -> Judgement:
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
    whole = whole_terms(result)
    _require_answerable(finding, result, term)
    require_choice("term", term, dict.fromkeys([*result.table.term, *([] if whole is None else whole.table.term)]))
    own = [term]
    if whole is not None and not (result.table.term == term).any():
        own = coefficients_of(result, str(term))
        if len(own) != 1 or whole.table.df_term[whole.table.term == term].iloc[0] != 1:
            result, own = whole, [term]
    row = main_effect(result, result.table[result.table.term == own[0]].iloc[0])
    if result.unconverged:
        return Judgement("Undecided", "The model did not converge; see its notes.")
    if pd.isna(row.p):
        return Judgement("Undecided", "The data give no test of this term; see the notes.")
    if finding.direction and pd.isna(row.get("estimate")):
        raise RlmemError(f'direction: the test of "{term}" has no estimate, and so no sign. Leave direction out.')
    if finding.direction and own != [term]:
        raise RlmemError(f'direction: the sign of "{term}" depends on the order of levels. Name the term "{own[0]}".')
    evidence = f"{_compared(result, str(own[0]))}{test_text(result, row)}.{slope_text(row)}"
    if MAIN_EFFECTS in result.details and "over" in row:
        evidence += f" This is the average over the levels of {quoted(row['over'].split(' and '), ' and ')}."
    if where := where_text(result, row):
        evidence += f" This is the effect{where}, and not a main effect."
    if row.get("p_ci_low", 1) < ALPHA < row.get("p_ci_high", 0):
        evidence += " More permutations are needed to tell which side of .05 it is on."
    if result.kind == "corrected_model" and NEAR_ALPHA[0] < row.p < NEAR_ALPHA[1]:
        evidence += " So near .05, the verdict can depend on the random seed."
    if result.kind == "equivalence_test":
        bounds = " and ".join(f"{result.summary[side]:g}" for side in ("lower", "upper"))
        evidence += f" Here a p below .05 shows that the effect lies between {bounds}."
    status = "Undecided" if slope_text(row) else _status(row.p < ALPHA, row.get("estimate", math.nan), finding)
    return Judgement(status, evidence)


def _require_answerable(finding: Finding, result: Result, term: str | None) -> None:
    terms = list(map(str, result.table.term))
    if term is None:
        raise RlmemError(f'term: "{finding.analysis}" has several tests, so name one, such as "{terms[-1]}".')
    if result.kind == "equivalence_test" and finding.direction:
        raise RlmemError(
            "direction: an equivalence test shows that an effect is small, whatever its sign. Leave it out."
        )
    if result.kind == "permutation_test" and term not in terms:
        raise RlmemError(
            f'term: "{finding.analysis}" tested only {quoted(terms)}, and not "{term}". Name a tested coefficient in '
            "the finding, or give that analysis another term."
        )


def coefficients_of(result: Result, term: str) -> list[str | None]:
    """Those of a whole term, if each can say which levels it compares."""
    effects = pieces_of(result) if result.scale.coefficients else {}
    return [
        name
        for name, pieces in effects.items()
        if variables_of(pieces) == set(term_parts(term))
        and all(piece.level is not None or not piece.is_factor for piece in pieces)
    ]


def _compared(result: Result, term: str) -> str:
    """A coefficient's sign means nothing without the levels that it compares."""
    pieces = pieces_of(result).get(term, []) if result.scale.coefficients else []
    sides = [
        f'"{piece.level}" against {"" if piece.is_dummy else "its mean with "}"{piece.reference}"'
        for piece in pieces
        if piece.level is not None
    ]
    slopes = [f'"{piece.text}"' for piece in pieces if not piece.is_factor]
    slope = f"the effect of {' × '.join(slopes)} in " if slopes else ""
    return f"For {slope}{', and '.join(sides)}: " if sides else ""


def _judge_difference(finding: Finding, differences: pd.DataFrame) -> Judgement:
    """A posterior difference between cells counts if its 95% HDI leaves out zero."""
    require_choice("term", finding.term, differences.term)
    row = differences[differences.term == finding.term].iloc[0]
    if not row.converged:
        return Judgement("Undecided", "The model did not converge; see its notes.")
    evidence = f"{row.contrast.replace(' - ', ' − ')} = {posterior_text(row)}."
    return Judgement(_status(row.hdi_low > 0 or row.hdi_high < 0, row["median"], finding), evidence)


def _status(significant: bool, estimate: float, finding: Finding) -> str:
    if not significant:
        return "Not supported"
    opposed = {"positive": estimate < 0, "negative": estimate > 0}.get(finding.direction or "", False)
    return "Contradicted" if opposed else "Supported"
