"""F tests of nested least-squares regressions."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.arguments import named_fits
from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import (
    fits_exactly,
    independent_columns,
    residualise,
)
from rlmem.core.numerics.p_values import f_columns
from rlmem.core.numerics.standard_errors import cluster_errors
from rlmem.core.registry import analysis
from rlmem.core.result import Result
from rlmem.formula import Design
from rlmem.formula.design import shared_rows
from rlmem.mixed.fit.mixed_fit import RegressionFit
from rlmem.mixed.regression.generalised import GeneralisedRegression
from rlmem.mixed.regression.linear import Regression


@analysis(fit_kinds=("regression",), quick=True)
def compare_regressions(fits: Mapping[str, Result] | Sequence[Result]) -> Result:
    """F tests of nested regressions, each against the next smaller, as R's `anova`.

    The error term is that of the largest model. If blanks gave the fits different rows, all are refitted to the rows
    that they share. Fits to trial rows get cluster-robust tests, as clubSandwich's `Wald_test`.

    Returns:
        A row for each model but the smallest: `term` (its name, or its formula if `fits` is a list), `statistic`,
        `df1`, `df2`, `p`, and the model that it was tested `against`.
    """
    if any(isinstance(fit, GeneralisedRegression) for _, fit in named_fits(fits, RegressionFit, "regression")):
        raise RlmemError("fits: these F tests are for least squares. For other families, use compare_models.")
    names, regressions = zip(*named_fits(fits, Regression, "regression"), strict=True)
    designs = [fit.design for fit in regressions]
    rows = shared_rows(designs)
    models = [_on_shared_rows(name, design, rows) for name, design in zip(names, designs, strict=True)]
    for model, design in zip(models, designs, strict=True):
        if len(design.source) != len(designs[0].source) or not np.allclose(model.y, models[0].y, rtol=1e-12, atol=0):
            raise RlmemError(f'fits: "{names[0]}" and "{model.name}" differ in their outcome or their table of data.')
    models.sort(key=lambda model: model.matrix.shape[1])
    for smaller, larger in pairwise(models):
        _require_nested(smaller, larger)
    df = len(rows) - np.array([model.matrix.shape[1] for model in models])
    residuals = [residualise(model.y - model.offset, model.matrix) for model in models]
    if df[-1] < 1 or fits_exactly(residuals[-1], models[-1].y):
        raise RlmemError(f'fits: "{models[-1].name}" fits the shared rows exactly, leaving no error to test against.')
    gains = (np.diff(residuals, axis=0) ** 2).sum(axis=1)
    statistic = gains / -np.diff(df) / (residuals[-1] @ residuals[-1] / df[-1])
    df2, assumption = df[-1], "assuming equal variances, with the error term of the largest model"
    if repeats := next((fit.repeats for fit in regressions if fit.repeats), None):
        owner = next(fit.design for fit in regressions if fit.repeats is repeats)
        statistic, df2 = _clustered(models, residuals[-1], pd.factorize(repeats.person[np.isin(owner.rows, rows)])[0])
        assumption = f'clustered by "{repeats.column}" (CR2, Hotelling\'s approximation) in the largest model'
    tests = f_columns([model.name for model in models[1:]], statistic, -np.diff(df), df2)
    notes = []
    if np.isnan(statistic).any():
        notes.append("A blank test adds terms that single participants decide, or too many. Use mixed_model.")
    if (most := max(design.n for design in designs)) > len(rows):
        notes.append(f"The fits had up to {most:,} rows, so all were refitted to the {len(rows):,} that they share.")
    return Result(
        table=pd.DataFrame(tests | {"against": [model.name for model in models[:-1]]}),
        summary={"n": len(rows)},
        method=f"F tests of nested least-squares regressions, {assumption}.",
        notes=tuple(notes),
    )


class _Nested(NamedTuple):
    """A regression on the shared rows, without aliased columns."""

    name: str
    y: Floats
    offset: Floats
    matrix: Floats


def _clustered(models: list[_Nested], residuals: Floats, person: Integers) -> Floats:
    """F and its denominator's df for what each model adds to the one before."""
    together = np.hstack([model.matrix for model in models])
    basis = np.linalg.qr(together[:, independent_columns(together)])[0]
    each = np.eye(basis.shape[1])
    errors = cluster_errors(each, basis, residuals, person)
    tests = [
        errors.joint(each[smaller.matrix.shape[1] : larger.matrix.shape[1]], basis.T @ (larger.y - smaller.offset))
        for smaller, larger in pairwise(models)
    ]
    return np.transpose(tests)


def _on_shared_rows(name: str, design: Design, rows: Integers) -> _Nested:
    shared = np.isin(design.rows, rows)
    offset = np.zeros(design.n) if design.offset is None else design.offset
    matrix = design.matrix[shared]
    y = np.asarray(design.response, dtype=float)
    return _Nested(name, y[shared], offset[shared], matrix[:, independent_columns(matrix)])


def _require_nested(smaller: _Nested, larger: _Nested) -> None:
    together = np.column_stack([larger.matrix, smaller.matrix, smaller.offset - larger.offset])
    if independent_columns(together).sum() > larger.matrix.shape[1]:
        raise RlmemError(f'fits: "{smaller.name}" is not nested in "{larger.name}". Compare their aic or bic.')
    if smaller.matrix.shape == larger.matrix.shape:
        raise RlmemError(f'fits: "{smaller.name}" and "{larger.name}" are the same model, so there is nothing to test.')
