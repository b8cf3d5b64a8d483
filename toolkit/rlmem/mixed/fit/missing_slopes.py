"""Trying the random slope that a significant within-group effect lacks.

A model without it takes the effect to be the same for everyone. If it is not, the test counts trials as people. A score
test on the fit says how far the levels differ, and only a slope that could change a verdict is worth a second fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.p_values import ALPHA, critical_value
from rlmem.core.result import P_WITH_SLOPE
from rlmem.core.wording import p_text
from rlmem.formula import Design, RandomBlock
from rlmem.formula.syntax import Node
from rlmem.formula.terms import RandomTerm, Terms
from rlmem.formula.values import read_categories
from rlmem.mixed import native
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.fit.fit_tables import coefficient_columns, parameter_count
from rlmem.mixed.inference.joint_tests import anova_table, variance_p
from rlmem.mixed.model.arrays import TooLargeError
from rlmem.mixed.model.identifiability import FEW_LEVELS
from rlmem.mixed.model.model import Model, specify
from rlmem.mixed.model.other_rows import outermost_blocks, within

# The data support a slope below this p. It is lenient because a slope left out costs more than one kept in vain.
SUPPORTED = 0.1
# In z of the score test: the least that is worth a fit, and a difference that is beyond doubt.
WORTH_TRYING, CLEAR = 0.5, 4.0
# The variance of an estimate is taken to grow at most this many times as much as the score test expects.
MARGIN = 1.4
# A slope for factors with more columns than this is tried as a random intercept for each of their cells.
MOST_COLUMNS = 4
# The time of a crossed fit grows with the cube of its dense part. A slope is not tried unasked if that work would be
# both this many times the model's own, and more than about ten seconds' worth.
MOST_WORK_RATIO, MOST_WORK = 10, 3000**3

Slope = tuple[Node, ...]


class LostTest(NamedTuple):
    """A coefficient's or a whole term's `test` that ends with the `random` term, whose own test has `p_of_slope`."""

    term: str
    test: str
    p: float
    p_with_slope: float
    random: str
    p_of_slope: float


@dataclass
class SlopeFindings:
    """`fits` have the slopes that the data support. `caveats` tell of the `lost` tests, and `notes` of the rest."""

    fits: list[tuple[Model, Estimates]] = field(default_factory=list)
    lost: list[LostTest] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def marked(self, table: pd.DataFrame, test: str) -> pd.DataFrame:
        worst = {
            each.term: each.p_with_slope
            for each in sorted(self.lost, key=attrgetter(P_WITH_SLOPE))
            if each.test == test
        }
        return (
            with_slope_column(table, np.array([worst.get(term, np.nan) for term in table["term"]])) if worst else table
        )


def with_slope_column(table: pd.DataFrame, p_with_slope: Floats) -> pd.DataFrame:
    """A table of tests, with these p values beside those that they would end. If there are none, it has no column."""
    lost = (table["p"] < ALPHA) & (p_with_slope >= ALPHA)
    return table.assign(**{P_WITH_SLOPE: np.where(lost, p_with_slope, np.nan)}) if lost.any() else table


def slope_columns(*tables: pd.DataFrame) -> tuple[str, ...]:
    """For `Scale.p_columns`."""
    return tuple(name for name in (P_WITH_SLOPE, "p_of_slope") if any(name in table for table in tables))


class _Significant(NamedTuple):
    """A coefficient or a whole term. `size` is its t, or the root of its F."""

    test: str
    name: str
    size: float
    p: float


class _Richer(NamedTuple):
    """The fit with a slope, the random term that holds it, and the p of the likelihood ratio."""

    model: Model
    estimates: Estimates
    random: RandomTerm
    p: float


def try_missing_slopes(
    model: Model, estimates: Estimates, coefficients: dict, anova: pd.DataFrame | None, main: pd.DataFrame | None = None
) -> SlopeFindings:
    """A `main` effect can be the reason to try a slope. The caller tests it again in the `fits`."""
    findings, design, rows = SlopeFindings(), model.design, None
    if model.is_classic or not estimates.converged:
        return findings
    significant = _significant_tests(design, coefficients, anova, main)
    for block in outermost_blocks(design):
        for slope, labels in _missing_slopes(design, block, list(significant)).items():
            rows = rows or model.family.scores(estimates.fitted_eta(design), estimates)
            tests = [test for label in labels for test in significant[label]]
            columns = design.matrix[:, design.terms.get(_label(slope), design.terms[labels[0]])]
            z, inflation = _score_test(design, block, columns, *rows)
            needed = critical_value(len(block.levels) - 2) * np.sqrt(MARGIN * inflation)
            in_doubt = z > WORTH_TRYING and min(test.size for test in tests) < needed
            try:
                richer = _supported_fit(model, estimates, block, slope) if in_doubt else None
            except TooLargeError:
                findings.notes.append(
                    f'The effect of {_label(slope)} may differ enough between the levels of "{block.group}" to change '
                    "a test. The model with that random slope is much larger, and was not tried."
                )
                richer = None
            lost = _lost_in(richer, tests) if richer else []
            findings.fits += [(richer.model, richer.estimates)] if richer else []
            findings.lost += lost
            if lost:
                findings.caveats.append(_caveat(block, slope, lost))
            elif z > CLEAR:
                findings.notes.append(
                    f'The effect of {_label(slope)} differs between the levels of "{block.group}", which the model '
                    "leaves out. Its interval is too narrow without a random slope."
                )
    return findings


def _label(slope: Slope) -> str:
    return ":".join(variable.text for variable in slope)


def _significant_tests(
    design: Design, coefficients: dict, anova: pd.DataFrame | None, main: pd.DataFrame | None
) -> dict[str, list[_Significant]]:
    """By the label of their term."""
    owners = {name: label for label in design.formula.fixed.labels for name in design.names[design.terms[label]]}
    found: dict[str, list[_Significant]] = {}
    for test, table in ({"coefficient": coefficients} | ({} if main is None else {"main": dict(main)})).items():
        for name, statistic, p in zip(table["term"], table["statistic"], table["p"], strict=True):
            if p < ALPHA and name in owners:
                found.setdefault(owners[name], []).append(_Significant(test, name, abs(statistic), p))
    if anova is not None:
        for label, statistic, p in zip(anova["term"], anova["statistic"], anova["p"], strict=True):
            if p < ALPHA:
                found.setdefault(label, []).append(_Significant("anova", label, np.sqrt(statistic), p))
    return found


def _missing_slopes(design: Design, block: RandomBlock, labels: list[str]) -> dict[Slope, list[str]]:
    """The part of each of these terms that varies within the block's levels, where that has no random effect."""
    if len(block.levels) < FEW_LEVELS:
        return {}
    terms, present = (
        dict(zip(design.formula.fixed.labels, design.formula.fixed.terms, strict=True)),
        _present(design, block),
    )
    variables = {variable for label in labels for variable in terms[label]}
    varying = {variable for variable in variables if _varies(design, block, variable)}
    missing: dict[Slope, list[str]] = {}
    for label in labels:
        slope = tuple(variable for variable in terms[label] if variable in varying)
        if slope and frozenset(slope) not in present:
            missing.setdefault(slope, []).append(label)
    return missing


def _present(design: Design, block: RandomBlock) -> set[frozenset[Node]]:
    own = [term for term in design.formula.random if term.group == block.group]
    return {frozenset(variables) for term in own for variables in term.effects.terms}


def _varies(design: Design, block: RandomBlock, variable: Node) -> bool:
    if variable.text in design.terms:
        columns = list(design.matrix[:, design.terms[variable.text]].T)
    else:
        columns = [read_categories(design.data[name], name).data for name in variable.columns if name in design.data]
    return any(within(block, column) is None for column in columns)


def _score_test(
    design: Design, block: RandomBlock, slopes: Floats, score: Floats, weight: Floats
) -> tuple[float, float]:
    """How far the levels' own slopes differ, as a z and as a multiple of the variance that the model expects."""
    known = [other.matrix for other in design.random if other.group == block.group]
    columns, first = np.hstack([*known, slopes]).T, sum(matrix.shape[1] for matrix in known)
    sums = np.array([np.bincount(block.codes, column * score) for column in columns])
    products = np.empty((len(columns), len(columns), len(block.levels)))
    for i, j in zip(*np.tril_indices(len(columns)), strict=True):
        products[i, j] = products[j, i] = np.bincount(block.codes, columns[i] * columns[j] * weight)
    sizes = np.abs(np.einsum("iig->ig", products)).copy()
    # Within each level, take out what its present random effects could explain.
    for k in range(first):
        shares = products[:, k] / np.where(products[k, k] > 1e-10 * sizes[k], products[k, k], np.inf)
        sums, products = sums - shares * sums[k], products - shares[:, None] * products[k]
    z, inflation = -np.inf, 1.0
    for k in range(first, len(columns)):
        informed = products[k, k] > 1e-10 * sizes[k]
        if (freedom := informed.sum() - 1) >= FEW_LEVELS - 1:
            squares, expected = sums[k, informed] ** 2, products[k, k, informed]
            ratio = max(np.sum(squares / expected), squares.sum() / expected.mean()) / freedom
            z, inflation = max(z, (ratio - 1) * np.sqrt(freedom / 2)), max(inflation, ratio)
    return float(z), float(inflation)


def _supported_fit(model: Model, estimates: Estimates, block: RandomBlock, slope: Slope) -> _Richer | None:
    settings, too_large = replace(model.settings, quadrature=1, engine="native"), None
    for random, added in _with_slope(model.design, block, slope):
        try:
            formula = replace(model.design.formula, random=random)
            richer = specify(settings, model.design.source, formula).with_family(model.family)
            if _work(richer) > max(MOST_WORK, MOST_WORK_RATIO * _work(model)):
                raise TooLargeError(f"{added} would take too long.")
            other = native.estimate(richer)
            if model.points > 1:
                estimates = native.estimate(replace(model, settings=settings, likelihood_only=True))
        except TooLargeError as error:
            too_large = error
            continue
        except RlmemError:
            continue  # such as with one row for each cell, where the residual already holds the slope
        size = parameter_count(richer, other) - parameter_count(model, estimates)
        p = variance_p(2 * max(other.loglik - estimates.loglik, 0), size)
        return _Richer(richer, other, added, p) if other.converged and p < SUPPORTED else None
    if too_large:
        raise too_large
    return None


def _work(model: Model) -> int:
    layout = model.arrays.z.layout
    return layout.bins * layout.width**3


def _lost_in(richer: _Richer, tests: list[_Significant]) -> list[LostTest]:
    fit = richer.model, richer.estimates
    tables = {"coefficient": coefficient_columns(*fit), "anova": anova_table(*fit)}
    again = {test: dict(zip(table["term"], table["p"], strict=True)) for test, table in tables.items()}
    return [
        LostTest(name, test, p, again[test][name], str(richer.random), richer.p)
        for test, name, _, p in tests
        if test in again and again[test][name] >= ALPHA
    ]


def _with_slope(
    design: Design, block: RandomBlock, slope: Slope
) -> Iterator[tuple[tuple[RandomTerm, ...], RandomTerm]]:
    """The random terms with the slope, and the one that holds it; then a simpler way, in case that cannot be fitted."""
    random = design.formula.random
    own = max((term for term in random if term.group == block.group), key=lambda term: term.effects.intercept)
    parts = [part for size in range(1, len(slope) + 1) for part in combinations(slope, size)]
    new = [part for part in parts if frozenset(part) not in _present(design, block)]
    levels = [len(design.codings[variable.text].levels) for variable in slope if variable.text in design.codings]
    is_cells = len(levels) == len(slope)
    if not is_cells or np.prod(levels) - 1 <= MOST_COLUMNS:
        effects = replace(own.effects, terms=tuple(sorted([*own.effects.terms, *new], key=len)))
        correlated = own.correlated and (len(new) == 1 or bool(own.effects.terms))
        extended = replace(own, effects=effects, correlated=correlated)
        yield tuple(extended if term is own else term for term in random), extended
    if is_cells:
        cells = RandomTerm(Terms(intercept=True, terms=()), (*own.factors, *slope), correlated=True)
        yield (*random, cells), cells


def _caveat(block: RandomBlock, slope: Slope, lost: list[LostTest]) -> str:
    # A term and its only coefficient usually have one test.
    tests = {p_text(each.p_with_slope): each.term for each in lost}
    ended = "; ".join(f"{term}, {p}" for p, term in tests.items())
    return (
        f'The effect of {_label(slope)} differs between the levels of "{block.group}" ({p_text(lost[0].p_of_slope)}), '
        f"which the model leaves out. With the random term {lost[0].random} these tests are not significant: "
        f"{ended}. Use that term."
    )
