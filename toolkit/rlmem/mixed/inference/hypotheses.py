"""What a test of several coefficients tests: a whole term (type III), or all that a smaller model leaves out."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from scipy import linalg

from rlmem.core.array_types import Floats
from rlmem.formula import Design
from rlmem.formula.matrices import INTERCEPT, term_plans
from rlmem.mixed.model.model import Model

# A term's variables, by their text, and whether each has a column for every level.
Plan = Mapping[str, bool]


def term_hypotheses(design: Design) -> dict[str, Floats]:
    """For each term, the combinations of the design's columns (k, columns) that are 0 if it has no effect.

    They are orthonormal contrasts of marginal means: every level of the other factors counts equally, and other numeric
    predictors are 0. So they do not depend on how the factors are coded.
    """
    fixed = design.formula.fixed
    plans = {INTERCEPT: dict[str, bool]()} if fixed.intercept else {}
    for label, plan in zip(fixed.labels, term_plans(fixed, design.codings), strict=True):
        plans[label] = {variable.text: full for variable, full in plan}
    hypotheses = {}
    for label in fixed.labels:
        parts = {other: _part(design, plans[label], plan) for other, plan in plans.items()}
        hypotheses[label] = np.zeros((design.terms[label].stop - design.terms[label].start, len(design.names)))
        for other, part in parts.items():
            if part is not None:
                hypotheses[label][:, design.terms[other]] = part
    return hypotheses


def _part(design: Design, tested: Plan, other: Plan) -> Floats | None:
    """What the coefficients of the `other` term add to the hypothesis of the `tested` one, if anything."""
    unshared = tested.keys() ^ other.keys()
    if any(text not in design.codings or tested.get(text) is False for text in unshared):
        return None
    # One axis for each variable of each term. In a term's columns, the first variable varies fastest.
    axes = [*((0, text) for text in reversed(list(tested))), *((1, text) for text in reversed(list(other)))]
    product = np.ones([1] * len(axes))
    for text in {**tested, **other}:
        part = _one_variable(design, text, tested.get(text), other.get(text))
        product = product * part.reshape([part.shape[side] if name == text else 1 for side, name in axes])
    return product.reshape(int(np.prod(product.shape[: len(tested)])), -1)


def _one_variable(design: Design, text: str, full_in_tested: bool | None, full_in_other: bool | None) -> Floats:
    """Its comparisons in one term times its columns in the other. None stands for a term that lacks it."""
    if text not in design.codings:
        return np.eye(design.widths[text])
    contrasts = design.codings[text].contrasts
    size = len(contrasts)
    comparisons = {None: np.full((1, size), 1 / size), True: np.eye(size), False: _orthonormal_contrasts(size)}
    columns = {None: np.ones((size, 1)), True: np.eye(size), False: contrasts}
    product = comparisons[full_in_tested] @ columns[full_in_other]
    return np.where(np.abs(product) > 1e-12 * np.abs(product).max(initial=1e-3), product, 0)


@cache
def _orthonormal_contrasts(size: int) -> Floats:
    return linalg.helmert(size)


def left_out(smaller: Design, larger: Model) -> Floats:
    """The combinations of the larger design's columns (k, columns) that are 0 in the smaller, of the same rows."""
    matrix = larger.design.matrix
    orthonormal = matrix @ larger.arrays.basis.transform / np.sqrt(len(matrix))
    kept = orthonormal.T @ smaller.matrix
    kept = kept / np.maximum(np.linalg.norm(kept, axis=0), 1e-300)
    weights = linalg.null_space(kept.T, rcond=1e-8).T @ (orthonormal.T @ matrix)
    return np.where(np.abs(weights) > 1e-9 * np.linalg.norm(matrix, axis=0), weights, 0)


def estimable_part(model: Model, hypothesis: Floats, null: Floats) -> Floats:
    """The combinations of its rows that do not change along `null` (columns, d), as weights of all `model.names`."""
    moves, sizes = hypothesis @ null, np.linalg.norm(np.abs(hypothesis) @ np.abs(null), axis=0)
    if sizes.any():
        axes, amounts, _ = np.linalg.svd(moves[:, sizes > 0] / sizes[sizes > 0])
        hypothesis = axes[:, np.sum(amounts > 1e-6) :].T @ hypothesis
    return np.hstack([np.zeros((len(hypothesis), len(model.family.own_coefficients))), hypothesis])
