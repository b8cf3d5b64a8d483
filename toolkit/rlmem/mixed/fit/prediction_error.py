"""The uncertainty of a prediction that uses estimated random effects.

Given the coefficients, the random effects have the covariance K. They also move with the coefficients, by -S, so that

    Var(x'β + z'b) = z'Kz + (x - Sz)' Cov(β) (x - Sz).
"""

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.formula import NewRows
from rlmem.mixed.engine.problem import Problem
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.model.model import Model


def conditional_parts(model: Model, estimates: Estimates, rows: NewRows, chosen: list[int]) -> tuple[Floats, Floats]:
    """z'Kz (n) and Sz (n, names) of new rows, for the `chosen` random terms."""
    arrays, layout, n = model.arrays, model.arrays.z.layout, len(rows.matrix)
    factor = np.zeros((arrays.blocks[-1].stop,) * 2)
    for at, term in zip(arrays.placements, estimates.random, strict=True):
        factor[at.span, at.span] = np.linalg.solve(at.transform, term.factor)
    problem = Problem(
        x=model.design.matrix.T.take(arrays.order, axis=1), z=arrays.z, offset=arrays.offset, gaps=arrays.gaps
    )
    objective, eta = model.family.objective(problem, arrays.order), estimates.fitted_eta(model.design)[arrays.order]
    system, coupling, unit = objective.given_data(factor, eta, estimates.coefficients, estimates.extras)

    values = [np.zeros((terms, n)) for terms in layout.terms]
    codes = [np.zeros(n, dtype=np.int64) for _ in layout.terms]
    for number in chosen:
        at, block = arrays.placements[number], rows.random[number]
        values[at.factor][at.within], codes[at.factor] = (block.matrix @ at.transform).T, at.levels[block.codes]
    entries = np.concatenate(values)
    places = np.concatenate([layout.positions(number)[:, levels] for number, levels in enumerate(codes)])
    sensitivity = system.times_covariance(coupling).T
    carried = np.sum(
        [entry[:, None] * sensitivity[place] for entry, place in zip(entries, places, strict=True)], axis=0
    )
    first = layout.terms[0]
    slot, columns = layout.slots[0][codes[0]], places[first:] - layout.leading_size
    variance = system.new_row_variances(slot, entries[:first], columns, entries[first:])
    return variance * unit, carried
