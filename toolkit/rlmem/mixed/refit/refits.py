"""Refitting a model many times, and keeping the test of some of its terms or the reason for each failure."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.main_effects import setting_sentences
from rlmem.core.numerics.p_values import TAILS
from rlmem.core.numerics.resampling import LARGEST_FAILED_SHARE
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.registry import Rehearsal
from rlmem.core.result import MAIN_EFFECTS, TERM_COLUMNS, Result, Scale
from rlmem.core.wording import format_number
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.fit.estimation import estimate
from rlmem.mixed.fit.mixed_fit import MixedFit, require_fit
from rlmem.mixed.inference.main_effects import main_effect_weights
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.other_rows import participant_block
from rlmem.mixed.native import quiet_arithmetic

CHUNK = 10
MOST_REFITS = 100_000
MEASURES = ("estimate", "se", "statistic", "df", "p", "ci_low", "ci_high")
Terms = str | Sequence[str] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Result):
    """A result whose `summary["conclusion"]` says in plain words what it found."""

    def _summary_line(self) -> str:
        return str(self.summary["conclusion"])


def sound_fit(fit: object, *, corrected: bool = False) -> MixedFit:
    checked = require_fit(fit, corrected=corrected)
    if not checked.estimates.converged:
        raise RlmemError("fit: the model has not converged, so there is no result to check. See its notes.")
    return checked


def rehearse_participant(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    """A model with several groupings must be told which holds the participants."""
    if isinstance(arguments["fit"], Rehearsal):
        known = arguments["fit"].model
        if known.design.random and (known.whole or arguments["participant"] is None):
            participant_block(known.design, arguments["participant"])
    return Rehearsal()


def chosen_terms(fit: MixedFit, term: Terms, using: Sequence[str] | None = None) -> list[str]:
    """The coefficients that `term` names; by default those of the highest order, among those `using` some columns."""
    design, tested = fit.design, set(fit.table.term[fit.table.p.notna()])
    orders = {
        name: len(variables)
        for label, variables in zip(design.formula.fixed.labels, design.formula.fixed.terms, strict=True)
        if using is None or any(column in using for variable in variables for column in variable.columns)
        for name in design.names[design.terms[label]]
        if name in tested
    }
    if term is None:
        if not orders:
            raise RlmemError("term: the model has no such fixed effect with a test. Name the term to follow.")
        return [name for name, order in orders.items() if order == max(orders.values())]
    names: list[str] = []
    for given in map(str, as_list(term) or [term]):
        require_choice("term", given, dict.fromkeys([*design.names, *design.terms]))
        names += design.names[design.terms[given]] if given in design.terms else [given]
    if untested := [name for name in names if name not in tested]:
        raise RlmemError(f'term: "{untested[0]}" has no test in this fit. See its notes.')
    return list(dict.fromkeys(names))


def followed(fit: MixedFit, terms: Sequence[str]) -> tuple[pd.DataFrame, Floats]:
    """The fit's tests of these terms, and their weights. Each is averaged over any factor that it interacts with."""
    tests, weights = fit.averaged_tests().set_index("term").loc[list(terms)], term_weights(fit.model, terms)
    if MAIN_EFFECTS in fit.details:
        averages = dict(zip(fit.details[MAIN_EFFECTS].term, main_effect_weights(fit.model), strict=True))
        weights = np.array([averages.get(term, own) for term, own in zip(terms, weights, strict=True)])
    if tests.p.isna().any():
        raise RlmemError(
            f'term: "{tests.p.isna().idxmax()}" has no average over the levels that it interacts with, because of '
            "separation or an empty cell."
        )
    return tests.reset_index()[TERM_COLUMNS], weights


def converged_estimates(model: Model, is_refit: bool = False) -> Estimates:
    estimates = estimate(model, is_refit)
    if not estimates.converged:
        raise RlmemError("The refit did not converge.")
    return estimates


def term_weights(model: Model, terms: Sequence[str]) -> Floats:
    return np.eye(len(model.names))[[model.names.index(term) for term in terms]]


def term_tests(original: Model, terms: Sequence[str], model: Model, weights: Floats | None = None) -> Floats:
    """Fit `model`, a variant of `original`. Each of `terms` gets a row of `MEASURES`, and whether it is singular.

    The terms are coefficients, unless `weights` make them combinations of these.
    """
    if model.names != original.names:
        raise RlmemError("A level of a factor or of the outcome did not occur, which changes what the terms mean.")
    weights = term_weights(model, terms) if weights is None else weights
    if (model.is_lost(weights) & ~original.is_lost(weights)).any() or not (np.abs(weights) @ model.estimated).all():
        raise RlmemError("The term had no estimate, because of separation or an empty cell.")
    estimates = converged_estimates(model, is_refit=True)
    columns = estimates.tests(terms, weights)
    if not np.isfinite(columns["p"]).all():
        raise RlmemError("The term had no standard error.")
    return np.column_stack([*(columns[name] for name in MEASURES), np.full(len(terms), estimates.singular)])


def run_refits(
    refit: Callable[[Any], Floats], items: Sequence[Any], terms: Sequence[str], jobs: int | None, label: str
) -> pd.DataFrame:
    """A row for each item and term: `term`, `MEASURES`, `singular`, and `failure`, which is "" unless it was refused.

    `refit` gives the `term_tests` of an item.
    """
    answers = try_each(refit, items, jobs, label)
    blank = np.full((len(terms), len(MEASURES) + 1), np.nan)
    values = np.concatenate([blank if isinstance(answer, str) else answer for answer in answers])
    return pd.DataFrame({
        "term": list(terms) * len(answers),
        **dict(zip(MEASURES, values.T, strict=False)),
        "singular": values[:, -1] == 1,
        "failure": [answer if isinstance(answer, str) else "" for answer in answers for _ in terms],
    })  # fmt: skip


def try_each(refit: Callable[[Any], Floats], items: Sequence[Any], jobs: int | None, label: str) -> list[Floats | str]:
    """`refit` of each item, or the reason why it was refused."""
    chunks = [items[start : start + CHUNK] for start in range(0, len(items), CHUNK)]
    parts = run_tasks(partial(_refit_chunk, refit), chunks, jobs=jobs, label=label)
    return [answer for part in parts for answer in part]


def _refit_chunk(refit: Callable[[Any], Floats], chunk: Sequence[Any]) -> list[Floats | str]:
    answers: list[Floats | str] = []
    with quiet_arithmetic():
        for item in chunk:
            try:
                answers.append(refit(item))
            except RlmemError as error:
                answers.append(str(error))
    return answers


def tally(
    refits: pd.DataFrame, noun: str, fate: str, limit: float = LARGEST_FAILED_SHARE
) -> tuple[dict[str, int], list[str]]:
    """The numbers of failed and singular refits, and notes on them."""
    once = refits[refits.term == refits.term.iloc[0]]
    failures, singular = once.failure[once.failure != ""].tolist(), int(once.singular.sum())
    notes = failure_notes(failures, len(once), noun, fate, limit)
    if singular:
        notes.append(f"Singular refits, which are valid and were kept: {singular:,} of {len(once):,}.")
    return {"failed": len(failures), "singular": singular}, notes


def failure_notes(
    failures: list[str], total: int, noun: str, fate: str, limit: float = LARGEST_FAILED_SHARE
) -> list[str]:
    """A note on the refits that failed, given their reasons. A greater share than `limit`, or all, is refused."""
    if not failures:
        return []
    told = f"{len(failures):,} of {total:,} {noun} failed"
    cause = f"The most common cause: {Counter(failures).most_common(1)[0][0]}"
    if len(failures) > limit * total or len(failures) == total:
        allowed = f" (the limit is {limit:.0%})" if limit < 1 else ""
        raise RlmemError(f"{told}, too many to give a result{allowed}. {cause}")
    return [f"{told}, and {fate}. {cause}"]


def share_interval(hits: int, total: int) -> tuple[float, float]:
    """The Clopper-Pearson 95% interval of a share."""
    low = special.betaincinv(hits, total - hits + 1, TAILS[0]) if hits else 0.0
    high = special.betaincinv(hits + 1, total - hits, TAILS[1]) if hits < total else 1.0
    return float(low), float(high)


def conclusion(fit: MixedFit, sentences: dict[str, str]) -> str:
    """One text from a sentence about each term that was `followed`. A single term needs no name."""
    told = [text if len(sentences) == 1 else f"{term}: {text}" for term, text in sentences.items()]
    return " ".join([*setting_sentences(fit, sentences), *told])


def term_scale(model: Model, *p_columns: str) -> Scale:
    """The scale of a check, which gives a logit model's terms as log odds where the fit's report has odds ratios."""
    return Scale(link=model.link, estimate="Log odds" if model.link == "logit" else "", p_columns=p_columns)


def amount(value: float, model: Model) -> str:
    return f"{format_number(value)} log odds" if model.link == "logit" else format_number(value)
