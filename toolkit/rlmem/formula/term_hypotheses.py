"""What it means that a term has no effect, whichever way its factors are coded (type III)."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

from rlmem.core.array_types import Floats
from rlmem.formula.design import Design
from rlmem.formula.matrices import INTERCEPT, term_plans
from rlmem.formula.reference_levels import simple_effects, uncentred_factors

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


class MainEffect(NamedTuple):
    """A term's coefficients as they would be if the factors `over` which they average had sum contrasts.

    They keep their `names` and units. `weights` combine the design's columns, and `where` names any number held at 0.
    """

    names: list[str]
    weights: Floats
    over: str
    where: str


def main_effects(design: Design) -> list[MainEffect]:
    """For each term whose coefficients hold at some factor's reference level."""
    factors = uncentred_factors(design)
    if not factors:
        return []
    hypotheses, found = term_hypotheses(design), []
    held = {each.term: each.where for each in simple_effects(design) if each.test == "anova"}
    for label, over in factors.items():
        own = design.terms[label]
        weights = np.linalg.solve(hypotheses[label][:, own], hypotheses[label]).astype(np.float64)
        weights[np.abs(weights) < 1e-12] = 0
        found.append(MainEffect(list(design.names[own]), weights, " and ".join(over), held.get(label, "")))
    return found
