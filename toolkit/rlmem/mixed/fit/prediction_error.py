"""The uncertainty of a prediction that uses estimated random effects.

Given the coefficients, the random effects have the covariance K. They also move with the coefficients, by -S, so that

    Var(x'β + z'b) = z'Kz + (x - Sz)' Cov(β) (x - Sz).
"""

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.formula import NewRows
from rlmem.mixed.engine.laplace import Laplace
from rlmem.mixed.engine.linear import Linear
from rlmem.mixed.engine.penalised_system import System
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.model.model import Model
from rlmem.mixed.native import family_of


def conditional_parts(
    model: Model, estimates: Estimates, eta: Floats, rows: NewRows, chosen: list[int]
) -> tuple[Floats, Floats]:
    """z'Kz (n) and Sz (n, names) of new rows, for the `chosen` random terms. `eta` is that of the fitted rows."""
    arrays, layout, n = model.arrays, model.arrays.z.layout, len(rows.matrix)
    system, coupling = _system(model, estimates, eta[arrays.order])
    values = [np.zeros((terms, n)) for terms in layout.terms]
    codes = [np.zeros(n, dtype=np.int64) for _ in layout.terms]
    for number in chosen:
        at, block = arrays.placements[number], rows.random[number]
        values[at.factor][at.within], codes[at.factor] = (block.matrix @ at.transform).T, at.levels[block.codes]
    entries = np.concatenate(values)
    places = np.concatenate([layout.positions(factor)[:, levels] for factor, levels in enumerate(codes)])
    sensitivity = system.times_covariance(coupling).T
    carried = np.sum(
        [entry[:, None] * sensitivity[place] for entry, place in zip(entries, places, strict=True)], axis=0
    )
    first = layout.terms[0]
    slot, columns = layout.slots[0][codes[0]], places[first:] - layout.leading_size
    variance = system.new_row_variances(slot, entries[:first], columns, entries[first:])
    return variance * (estimates.sigma or 1) ** 2, carried


def _system(model: Model, estimates: Estimates, eta: Floats) -> tuple[System, Floats]:
    """H at the estimates, from whichever engine, and the cross-derivatives of coefficients and random effects."""
    arrays = model.arrays
    factor = np.zeros((arrays.blocks[-1].stop,) * 2)
    for at, term in zip(arrays.placements, estimates.random, strict=True):
        factor[at.span, at.span] = np.linalg.solve(at.transform, term.factor) / (estimates.sigma or 1)
    x = model.design.matrix.T.take(arrays.order, axis=1)
    if model.family == "gaussian":
        products = Linear(np.zeros(len(eta)), x, arrays.z, model.reml, arrays.gaps).products_at(estimates.phi or 0)
        return System(products.gram, factor), products.mixed[:-1]
    objective = Laplace(family_of(model), x, arrays.z, arrays.offset, estimates.coefficients)
    rows = objective.family.rows(eta, estimates.coefficients[: objective.thresholds])
    return System(arrays.z.gram(rows.weight), factor), objective.second_derivatives(rows)[1]
