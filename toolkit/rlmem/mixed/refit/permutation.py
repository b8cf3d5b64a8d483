"""A permutation test of a participant-level predictor."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError, require_choice, require_count
from rlmem.core.main_effects import settings
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.registry import Rehearsal, UsualFigure, analysis
from rlmem.core.seeds import DEFAULT_SEED, stream
from rlmem.core.wording import format_p, p_text
from rlmem.formula import Design, RandomBlock, build_design
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.model.autocorrelation import Series
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.other_rows import (
    combinations_of,
    fitted_series,
    participant_block,
    with_design,
    with_matrices,
    within,
)
from rlmem.mixed.refit.refits import (
    MOST_REFITS,
    Check,
    Terms,
    chosen_terms,
    conclusion,
    followed,
    run_refits,
    share_interval,
    sound_fit,
    tally,
    term_scale,
    term_tests,
)

FEWEST_PERMUTATIONS = 39
# A permutation that repeats the data gives its statistic again, up to the optimiser's precision.
TIE = 1e-4
EXACT = 1e-6


def _check_permutations(permutations: int, seed: int) -> None:
    require_count("permutations", permutations, MOST_REFITS, least=FEWEST_PERMUTATIONS)
    stream(seed)


def _rehearse(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    if isinstance(arguments["fit"], Rehearsal):
        design = arguments["fit"].model.design
        if design.random and any(arguments["predictor"] in each.columns for each in design.formula.fixed.variables):
            _permuted_block(design, arguments["predictor"], arguments["participant"])
    return Rehearsal()


@analysis(
    fit_kinds=("mixed_model",),
    fit_columns=("predictor",),
    check=_check_permutations,
    rehearse=_rehearse,
    figure=UsualFigure("permutations", "The test statistic in each permutation; the dashed rule is the real one."),
    hidden_details=("refits",),
)
def permutation_test(
    fit: MixedFit,
    predictor: str,
    term: Terms = None,
    *,
    participant: str | None = None,
    permutations: int = 1000,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Check:
    """Test terms of a mixed model by permuting a predictor that has one value for each participant.

    The predictor is regressed, over participants, on the model's other participant-level predictors. Its residuals are
    permuted and added back to the fitted values, every term that uses it is rebuilt, and the model is refitted. The
    predictor's other effects stay with the people who have them. With B refits, of which k have a statistic at least
    as far from 0 as the real one, p = (k + 1) / (B + 1).

    Args:
        predictor: A column of the data: numbers or categories.
        term: A term that uses it, or a list. By default, those of the highest order. One that interacts with a factor
            is averaged over that factor's levels.
        participant: The grouping to permute. By default the coarsest within which the predictor is constant.

    Returns:
        `table`: the fit's estimate, se and statistic, with the permutation `p`, its 95% Monte Carlo interval `p_ci_low`
        to `p_ci_high`, and the fit's own `p_model`. `details["refits"]`: every permutation. `summary`: predictor,
        participants, permutations, failed, singular, seed, conclusion.
    """
    model, design = sound_fit(fit).model, fit.design
    used = [column for variable in design.formula.fixed.variables for column in variable.columns]
    require_choice("predictor", predictor, dict.fromkeys(used))
    terms = chosen_terms(fit, term, [predictor])
    if unrelated := set(terms) - _columns_using(design, predictor):
        raise RlmemError(
            f'term: "{min(unrelated)}" does not use "{predictor}", so permuting that says nothing about it.'
        )
    block = _permuted_block(design, predictor, participant)
    shuffler, covariates, notes = _shuffler(design, predictor, block)

    table, weights = followed(fit, terms)
    nulls = [_null_of(fit, term, row) for term, row in zip(terms, weights, strict=True)]
    refit = partial(_permuted, model, nulls, shuffler, fitted_series(model), seed)
    refits = run_refits(refit, range(permutations), terms, jobs, "Permuting")
    refits.insert(0, "permutation", np.repeat(np.arange(permutations) + 1, len(terms)))
    counts, failures = tally(refits, "permutations", "p comes from the others")
    null = refits.statistic.to_numpy().reshape(permutations, -1)
    beyond = (np.abs(null) >= np.abs(table.statistic.to_numpy()) * (1 - TIE)).sum(axis=0)
    done = permutations - counts["failed"]
    low, high = zip(*(share_interval(int(hits), done) for hits in beyond), strict=True)
    table = table.assign(
        p=(beyond + 1) / (done + 1), ci_low=np.nan, ci_high=np.nan, p_ci_low=low, p_ci_high=high, p_model=table.p
    )
    if counts["failed"]:
        worst = ", ".join(format_p((hits + counts["failed"] + 1) / (permutations + 1)) for hits in beyond)
        failures.append(f"Had every failed permutation been as extreme as the data, p would be {worst}.")
    sentences = {
        row.term: _in_words(row, int(hits), done) for (_, row), hits in zip(table.iterrows(), beyond, strict=True)
    }
    given = f"the residuals of {predictor} given {', '.join(covariates)}" if covariates else predictor
    return Check(
        table=table,
        summary={
            "predictor": predictor,
            "participants": len(block.levels),
            "permutations": int(permutations),
            **counts,
            "seed": int(seed),
            "conclusion": conclusion(fit, sentences),
        },
        details={"refits": refits} | settings(fit, terms),
        method=f"The mixed model for {model.outcome.name} was refitted to {permutations:,} permutations (seed {seed}) "
        f"of {given} over the {len(block.levels):,} levels of {block.group}, with every term that uses it rebuilt. "
        f"Any effects of {predictor} in other terms were estimated under the null hypothesis and kept as an offset. "
        "The two-sided p compares test statistics, and has a 95% Monte Carlo interval.",
        notes=(*failures, *notes),
        scale=term_scale(model, "p_ci_low", "p_ci_high", "p_model"),
    )


@dataclass(frozen=True)
class _Shuffler:
    """A predictor split into what the covariates explain and the rest, with a row for each participant.

    Attributes:
        fitted, residuals: One column for a number; for categories, a 0/1 column for each.
        strata: Participants are exchanged only within these.
        by_level: For categories, the design's matrices if everyone were in each.
    """

    design: Design
    predictor: str
    people: Integers
    fitted: Floats
    residuals: Floats
    strata: Integers
    by_level: list[list[Floats]]

    def permuted(self, generator: np.random.Generator) -> Design:
        order = np.empty(len(self.strata), dtype=np.intp)
        order[np.argsort(self.strata, kind="stable")] = np.lexsort((generator.random(len(order)), self.strata))
        values = (self.fitted + self.residuals[order])[self.people]
        if not self.by_level:
            return with_matrices(self.design, _matrices(self.design, self.predictor, values[:, 0]))
        # Every column is linear in the 0/1 columns, whatever the contrasts, and the weights of a row add up to 1.
        mixed = [
            first + sum(values[:, [level]] * (other - first) for level, other in enumerate(others, 1))
            for first, *others in zip(*self.by_level, strict=True)
        ]
        return with_matrices(self.design, mixed)


@dataclass(frozen=True)
class _Null:
    """The hypothesis that a term is 0: the term's weights, and the design's coefficients if that holds."""

    term: str
    weights: Floats
    coefficients: Floats


def _null_of(fit: MixedFit, term: str, weights: Floats) -> _Null:
    coefficients, along = fit.estimates.coefficients, fit.estimates.covariance @ weights
    restricted = coefficients - along * (weights @ coefficients) / (weights @ along)
    return _Null(term, weights, restricted[-len(fit.design.names) :])


def _permuted(
    model: Model, nulls: list[_Null], shuffler: _Shuffler, series: Series | None, seed: int, at: int
) -> Floats:
    real, design = model.design, shuffler.permuted(stream(seed, "permutation", at))
    tests = []
    for null in nulls:
        # Left out, the predictor's other effects would become noise, shrink the statistic, and make p too small.
        kept = (real.matrix - design.matrix) @ null.coefficients
        with_kept = replace(design, offset=kept if real.offset is None else real.offset + kept)
        permuted = with_design(model, with_kept, series).with_family(model.family)
        tests.append(term_tests(model, [null.term], permuted, null.weights[None]))
    return np.vstack(tests)


def _matrices(design: Design, predictor: str, values: object) -> list[Floats]:
    rows = design.for_new(with_columns(design.data, {predictor: values}))
    matrices = [rows.matrix, *(block.matrix for block in rows.random)]
    if not all(np.isfinite(matrix).all() for matrix in matrices):
        raise RlmemError(f'A function of "{predictor}" was undefined. Make that function a column, and permute it.')
    return matrices


def _columns_using(design: Design, predictor: str) -> set[str]:
    fixed = design.formula.fixed
    return {
        name
        for label, variables in zip(fixed.labels, fixed.terms, strict=True)
        if any(predictor in variable.columns for variable in variables)
        for name in design.names[design.terms[label]]
    }


def _permuted_block(design: Design, predictor: str, participant: str | None) -> RandomBlock:
    values = pd.factorize(design.data[predictor])[0]
    offered = design.random if participant is None else [participant_block(design, participant)]
    constant = [block for block in design.random if within(block, values) is not None]
    if not {block.group for block in offered} & {block.group for block in constant}:
        groups = " and ".join(dict.fromkeys(f'"{block.group}"' for block in offered))
        raise RlmemError(
            f'predictor: "{predictor}" varies within {groups}. This test exchanges whole participants, so it needs a '
            "predictor with one value for each."
        )
    coarsest = min(constant, key=lambda block: len(block.levels))
    if participant is not None and len(offered[0].levels) > len(coarsest.levels):
        raise RlmemError(
            f'participant: "{predictor}" has one value for each "{coarsest.group}", so those are what must be '
            "exchanged. Name that grouping, or leave participant out."
        )
    return coarsest


def _shuffler(design: Design, predictor: str, block: RandomBlock) -> tuple[_Shuffler, list[str], list[str]]:
    """The shuffler, the names of the covariates, and notes."""
    if offsets := [offset.text for offset in design.formula.fixed.offsets if predictor in offset.columns]:
        raise RlmemError(f'predictor: "{predictor}" is also in {offsets[0]}. Give the offset a column of its own.')
    column, size = design.data[predictor], len(block.levels)
    first = np.unique(block.codes, return_index=True)[1]
    codes, levels = pd.factorize(column.iloc[first])
    coded = [design.codings.get(each.text) for each in design.formula.predictors if predictor in each.columns]
    by_level = []
    is_factor = any(coding and len(coding.levels) == len(levels) for coding in coded)
    if len(levels) == 2 or is_factor or not pd.api.types.is_numeric_dtype(column):
        values = np.eye(len(levels))[codes]
        examples = first[np.unique(codes, return_index=True)[1]]
        by_level = [_matrices(design, predictor, column.array.take(np.full(design.n, row))) for row in examples]
    else:
        values = column.to_numpy(dtype=float)[first, None]
    if pd.api.types.is_numeric_dtype(column):
        _refuse_copies(design, predictor)

    covariates = _covariates(design, predictor, block)
    outer = [other for other in design.random if len(other.levels) < size and within(block, other.codes) is not None]
    strata = combinations_of([other.codes[first] for other in outer], size)
    scaled = [(x - x.mean()) / x.std() for x in covariates.values()]
    known = np.column_stack([np.eye(strata.max() + 1)[strata], *scaled])
    residuals = _residuals(known, values)
    if np.linalg.norm(residuals) <= EXACT * np.linalg.norm(values - values.mean(axis=0)):
        raise RlmemError(f'predictor: the other participant-level predictors give "{predictor}" exactly.')
    groups = " and ".join(dict.fromkeys(other.group for other in outer))
    notes = [f"Participants were exchanged only within the same {groups}."] if outer else []
    shuffler = _Shuffler(design, predictor, block.codes, values - residuals, residuals, strata, by_level)
    return shuffler, list(covariates), notes


def _covariates(design: Design, predictor: str, block: RandomBlock) -> dict[str, Floats]:
    """The other columns with one value for each participant, even if the model has them only in an interaction."""
    others = [variable.text for variable in design.formula.fixed.variables if predictor not in variable.columns]
    columns = dict(zip(design.names, design.matrix.T, strict=True))
    for name in _columns_using(design, predictor):
        del columns[name]
    if alone := [text for text in others if text not in design.terms]:
        extra = build_design(f"~ {' + '.join(alone)}", design.data)
        columns |= dict(zip(extra.names, extra.matrix.T, strict=True))
    found = {name: within(block, values) for name, values in columns.items()}
    return {name: values for name, values in found.items() if values is not None and np.ptp(values) > 0}


def _refuse_copies(design: Design, predictor: str) -> None:
    """A square or a product that was made beforehand would keep its real values while the predictor is permuted."""
    used = {column for variable in design.formula.predictors for column in variable.columns}
    numbers = design.data[sorted(used)].select_dtypes(["number", "bool"]).astype(float)
    raw = numbers.pop(predictor).to_numpy()
    x = (raw - raw.mean()) / raw.std()
    curves = [x, x**2, x**3, np.abs(x), np.abs(raw)] if len(np.unique(raw)) > 8 else []
    for name, column in numbers.items():
        values, rest = column.to_numpy(), numbers.drop(columns=name).to_numpy()
        rest = (rest - rest.mean(axis=0)) / np.maximum(rest.std(axis=0), 1e-300)
        plain, limit = np.column_stack([np.ones(len(x)), rest]), EXACT * np.linalg.norm(values - values.mean())
        # One at a time: all products together could fit anything in a small design.
        for made in [curves, *([x, x * other] for other in rest.T)]:
            missed = np.linalg.norm(_residuals(np.column_stack([plain, *made]), values))
            if missed < limit < np.linalg.norm(_residuals(plain, values)):
                raise RlmemError(
                    f'The column "{name}" was computed from "{predictor}", and would not change with it. Write it in '
                    f"the formula instead, as in I({predictor}^2) or {predictor}:x."
                )


def _residuals(known: Floats, values: Floats) -> Floats:
    return values - known @ np.linalg.lstsq(known, values, rcond=None)[0]


def _in_words(row: pd.Series, hits: int, done: int) -> str:
    undecided = row.p_ci_low < ALPHA < row.p_ci_high
    close = " More permutations are needed to tell which side of .05 it is on." if undecided else ""
    agreement = "agrees" if (row.p < ALPHA) == (row.p_model < ALPHA) else "disagrees"
    floor = ", the least that they can give" if not hits else ""
    return (
        f"{hits:,} of {done:,} permutations gave a statistic as extreme as the real one ({p_text(row.p)}{floor})."
        f"{close} The model's own test {agreement} at the .05 level ({p_text(row.p_model)})."
    )
