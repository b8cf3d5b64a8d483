"""Sentences for regressions and mixed models, and for what is computed from them."""

import math
import re

import pandas as pd

from rlmem.core.result import MAIN_EFFECTS, SIMPLE_EFFECTS, Result
from rlmem.core.wording import alike, label
from rlmem.report.text.labels import term_parts
from rlmem.report.text.names import Names
from rlmem.report.text.own_notes import modelled_event
from rlmem.report.text.prose.sentence import (
    Sentence,
    described,
    difference_words,
    is_significant,
    listed,
    signed_verdict,
    slope_words,
    tested,
    tests_in,
    verdict,
)
from rlmem.report.text.sentences import main_effect, where_text, whole_terms
from rlmem.report.text.terms import INTERCEPT, Piece, averaged, pieces_of, reference_levels, variables_of

MOST_MEANS = 8
_CURVE = re.compile(r"(?:poly|ns|bs)\(.*")
_SQUARE = re.compile(r"I\((.+)\^2\)")


def model(result: Result, name: Names) -> list[Sentence]:
    """Each effect: by its coefficient, or by the test of its whole term where that is another test."""
    effects, outcome = pieces_of(result), _outcome(result, name)
    rows = {str(row["term"]): row for row in tests_in(result.table)}
    if not effects and INTERCEPT in rows:
        return [tested(f"the intercept of {outcome} {signed_verdict(rows[INTERCEPT])}", result, rows[INTERCEPT])]
    coefficients, places = {}, settings_of(result, name)
    # A claim is about the average, and does not call for the sentence on the reference level.
    replaced = set(result.details[MAIN_EFFECTS]["term"]) if MAIN_EFFECTS in result.details else set()
    for term in filter(rows.__contains__, effects):
        words = _effect(effects[term], rows[term], outcome, effects, name)
        held = places[term]
        effect = " × ".join(_variable(piece, name) for piece in effects[term])
        coefficients[term] = tested(words + held + _halved(effects[term], result), result, rows[term])._replace(
            effect=effect + held, term=None if term in replaced else term
        )
    whole, sentences = whole_terms(result), []
    if whole is None:
        return list(coefficients.values())
    estimates = dict(zip(result.table["term"], result.table["estimate"], strict=True))
    for row in tests_in(whole.table):
        own = [term for term in coefficients if variables_of(effects[term]) == set(term_parts(row["term"]))]
        is_single = len(own) == 1 and not _at_references(effects[own[0]], effects, name)
        if is_single and math.isclose(row["p"], rows[own[0]]["p"], rel_tol=1e-4):
            sentences.append(coefficients.pop(own[0]))
            continue
        way = _direction(effects[own[0]], averaged(own[0], effects, estimates), outcome, name) if len(own) == 1 else ""
        sentences.append(_whole_term(row, whole, outcome, name, way if row["df_term"] == 1 else ""))
        # Where a factor has several levels, its coefficients say which of them differ.
        is_telling = is_significant(row) and len(own) > 1
        sentences += [each._replace(minor=not (is_telling and each.found)) for each in map(coefficients.pop, own)]
    return [*sentences, *coefficients.values()]


def settings_of(result: Result, name: Names) -> dict[str, str]:
    """For each term of a model's table, ` (at cue = gain)` if it is no main effect, and otherwise nothing."""
    if "term" not in result.table or not (result.scale.coefficients or SIMPLE_EFFECTS in result.details):
        return {}
    effects = pieces_of(result) if result.scale.coefficients else {}
    return {
        term: _stated_setting(result, row, name)
        or (_at_references(effects[term], effects, name) if term in effects else "")
        for _, row in result.table.iterrows()
        for term in [str(row["term"])]
    }


def anova(result: Result, name: Names) -> list[Sentence]:
    return [_whole_term(row, result, _outcome(result, name), name) for row in tests_in(result.table)]


def repeated_anova(result: Result, name: Names) -> list[Sentence]:
    """A main effect comes with its means, each the plain mean of its cells."""
    cells, sentences = result.details["means"], []
    for row in tests_in(result.table):
        means = cells.groupby(row["term"], sort=False)["mean"].mean() if row["term"] in cells else pd.Series()
        told = zip(means.index, alike(list(means)), strict=True) if len(means) <= MOST_MEANS else []
        phrases = [f"{mean} for {name.level(row['term'], label(level))}" for level, mean in told]
        detail = f"the mean was {listed(phrases)}" if phrases else ""
        sentences.append(_whole_term(row, result, _outcome(result, name), name, detail))
    return sentences


def marginal_means(result: Result, name: Names) -> list[Sentence]:
    table = result.table.dropna(subset="estimate")
    if not 0 < len(table) <= MOST_MEANS:
        return []
    columns, unit = (
        ["estimate", "ci_low", "ci_high"],
        "" if result.scale.link == "identity" else f" ({result.scale.link})",
    )
    for converted in {"probability", "rate", "geometric_mean"}.intersection(table):
        if f"{converted}_ci_low" in table:
            columns, unit = (
                [converted, f"{converted}_ci_low", f"{converted}_ci_high"],
                f" ({converted.replace('_', ' ')})",
            )
    means = [
        "{} (95% CI [{}, {}]) for {}".format(*alike(list(row[columns])), name(row["term"]))
        for _, row in table.iterrows()
    ]
    return [described(f"estimated {_outcome(result, name)}{unit} was {listed(means)}")]


def marginal_contrasts(result: Result, name: Names) -> list[Sentence]:
    factors = [column for column in result.table if f"{column}_against" in result.table]
    outcome, sentences = _outcome(result, name), []
    for row in tests_in(result.table):
        contrast, _, cell = str(row["term"]).partition(" | ")
        if factors:
            first, second = (
                ", ".join(name.level(factor, row[factor + side]) for factor in factors) for side in ("", "_against")
            )
            words = difference_words(f"estimated {outcome}", first, second, row, row["estimate"])
        else:
            words = f"the contrast “{name(contrast)}” in {outcome} {signed_verdict(row)}"
        sentences.append(tested(words + _where(cell, name), result, row))
    return sentences


def simple_slopes(result: Result, name: Names) -> list[Sentence]:
    sentences = []
    for row in tests_in(result.table):
        predictor, _, cell = str(row["term"]).partition(" | ")
        sentences.append(
            tested(slope_words(_outcome(result, name), name(predictor), row) + _where(cell, name), result, row)
        )
    return sentences


def explained_variance(result: Result, name: Names) -> list[Sentence]:
    marginal, conditional = (result.summary[key] for key in ("r2_marginal", "r2_conditional"))
    return [
        described(
            f"the fixed effects explained {marginal:.1%} of the variance (marginal R²), and fixed and random effects "
            f"together {conditional:.1%} (conditional R²)"
        )
    ]


def parametric_bootstrap(result: Result, name: Names) -> list[Sentence]:
    """The fixed effects. The table has the random ones."""
    rows = [row for row in tests_in(result.table) if row["term"] != INTERCEPT and not row["term"].startswith("cor(")]
    sentences = []
    for row in (main_effect(result, row) for row in rows):
        subject = f"the bootstrapped coefficient of {name(row['term'])}{_stated_setting(result, row, name)}"
        if "over" in row:
            subject += f", averaged over {listed([name(factor) for factor in row['over'].split(' and ')])},"
        if pd.notna(row["p"]):
            sentences.append(tested(f"{subject} {signed_verdict(row)}", result, row))
    return sentences


def _outcome(result: Result, name: Names) -> str:
    """Which way "more" is must be plain, so an outcome such as left or right names its event."""
    outcome = name(result.summary.get("response", "the outcome"))
    event = modelled_event(result)
    if not event:
        return outcome
    return f"{outcome} (the probability of {' or '.join(f'“{name(level)}”' for level in event)})"


def _effect(pieces: list[Piece], row: pd.Series, outcome: str, effects: dict[str, list[Piece]], name: Names) -> str:
    first = pieces[0]
    if len(pieces) > 1:
        return _interaction(pieces, row, outcome, name)
    if first.level is not None:
        sides = (name.level(first.variable, level) for level in (first.level, first.reference))
        return difference_words(outcome, next(sides), next(sides), row, row["estimate"])
    if square := _SQUARE.fullmatch(first.text):
        return f"the quadratic effect of {name(square[1])} on {outcome} {signed_verdict(row)}"
    if f"I({first.text}^2)" in effects:
        return f"the linear effect of {name(first.text)} on {outcome} {signed_verdict(row)}"
    if first.is_factor or _CURVE.fullmatch(first.text):
        return f"the coefficient of {name(first.text)} in the model of {outcome} {signed_verdict(row)}"
    return slope_words(outcome, name(first.text), row)


def _halved(pieces: list[Piece], result: Result) -> str:
    """Two levels that are coded 1 and -1 lie two units apart."""
    halvings = sum(piece.level is not None and not piece.is_dummy for piece in pieces)
    if not halvings:
        return ""
    part = "half" if halvings == 1 else f"1/{2**halvings}"
    coefficient = "the log of the odds ratio" if result.scale.log_odds_ratios else "the coefficient"
    return f" (with sum coding, {coefficient} is {part} of the difference)"


def _interaction(pieces: list[Piece], row: pd.Series, outcome: str, name: Names) -> str:
    subject = f"the {' × '.join(_variable(piece, name) for piece in pieces)} interaction on {outcome}"
    plain = all(piece.level is not None or not (piece.is_factor or _CURVE.fullmatch(piece.text)) for piece in pieces)
    if len(pieces) > 2 or not plain or not is_significant(row):
        # The sign of a term with factors cannot be read without their coding.
        return f"{subject} {verdict(row) if any(piece.is_factor for piece in pieces) else signed_verdict(row)}"
    effect, moderator = sorted(pieces, key=lambda piece: piece.is_factor)
    setting = f"at higher values of {name(moderator.text)}"
    if moderator.level is not None:
        sides = (name.level(moderator.variable, level) for level in (moderator.level, moderator.reference))
        setting = f"for {' than for '.join(sides)}"
    way = "positive" if row["estimate"] > 0 else "negative"
    return f"{subject} was significant: {_contrast(effect, name)} was more {way} {setting}"


def _variable(piece: Piece, name: Names) -> str:
    """With only two levels, a factor's name says enough."""
    return name(piece.variable if piece.level is not None and piece.factor and piece.factor.levels == 2 else piece.text)


def _contrast(piece: Piece, name: Names) -> str:
    if piece.level is None:
        return f"the effect of {name(piece.text)}"
    first, second = (name.level(piece.variable, level) for level in (piece.level, piece.reference))
    return f"the difference of {first} minus {second}"


def _stated_setting(result: Result, row: pd.Series, name: Names) -> str:
    """Where the effect holds, if it is no average over what it interacts with."""
    where = where_text(result, row).removeprefix(" at ")
    return f" (at {listed([name(each).replace(': ', ' = ', 1) for each in where.split(' and ')])})" if where else ""


def _at_references(pieces: list[Piece], effects: dict[str, list[Piece]], name: Names) -> str:
    """The same for a result that does not state it, as far as the coding of its factors tells."""
    held = reference_levels(pieces, effects)
    return f" (at {listed([f'{name(factor)} = {name(level)}' for factor, level in held.items()])})" if held else ""


def _direction(pieces: list[Piece], estimate: float, outcome: str, name: Names) -> str:
    piece = pieces[0]
    if len(pieces) > 1 or math.isnan(estimate) or (piece.is_factor and piece.level is None):
        return ""
    if piece.level is None:
        return f"on average, {outcome} {'increased' if estimate > 0 else 'decreased'} with it"
    first, second = (name.level(piece.variable, level) for level in (piece.level, piece.reference))
    return f"{outcome} was {'higher' if estimate > 0 else 'lower'} for {first} than for {second}"


def _whole_term(row: pd.Series, result: Result, outcome: str, name: Names, detail: str = "") -> Sentence:
    term, setting = name(row["term"]), _stated_setting(result, row, name)
    subject = f"the {'' if setting else 'main '}effect of {term}"
    if len(term_parts(row["term"])) > 1:
        subject = f"the {term} interaction"
    words = f"{subject} on {outcome}{setting} {verdict(row)}" + (
        f": {detail}" if detail and is_significant(row) else ""
    )
    return tested(words, result, row)._replace(effect=term + setting)


def _where(cell: str, name: Names) -> str:
    return f" at {name(cell)}" if cell else ""
